"""The public endpoints, through gradio_client."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import httpx
import numpy as np
import pytest
from gradio.processing_utils import ssrf_protected_download
from gradio_client import handle_file
from gradio_client.exceptions import AppError, ValidationError
from PIL import ExifTags, Image

from hf_tryon import SizeChart
from hf_tryon.examples import CHART, GARMENT, PERSON
from hf_tryon.media import VideoReader, read_photo
from tests.app.app_utils import TIMEOUT_S, call_endpoint, wait_until
from tests.app.fake_pipeline import WARNING, paint_corner
from tests.testing_utils import FIXTURES_DIRECTORY

PIXELS = np.random.default_rng(0).integers(0, 256, (49, 37, 4), np.uint8)
RELEASED_PARAMETERS = {
    "/photo": ["person", "garment", "category", "back", "who"],
    "/video": ["person", "garment", "category", "back", "who", "chart", "size", "worn", "height", "unit"],
    "/size": ["person", "chart", "worn", "height", "garment", "chest", "unit", "category", "who"],
}


def test_parameters_keep_their_order_and_only_two_are_required(client):
    endpoints = client.view_api(return_format="dict")["named_endpoints"]
    assert endpoints.keys() == RELEASED_PARAMETERS.keys()
    for name, expected in RELEASED_PARAMETERS.items():
        parameters = endpoints[name]["parameters"]
        assert [parameter["parameter_name"] for parameter in parameters[: len(expected)]] == expected
        assert [item["parameter_name"] for item in parameters if not item["parameter_has_default"]] == expected[:2]


def test_options_reach_the_pipeline(client, fake_pipeline, short_clip):
    _, report = call_endpoint(client, "/photo", PERSON, GARMENT, category="dress", back=handle_file(PERSON), who=1)
    assert fake_pipeline.get_last_call("garment") == {"category": "dress", "back": "person.jpg"}
    assert fake_pipeline.get_last_call("person") == {"who": 1}
    assert report == {"category": "dress", "warnings": [WARNING]}

    call_endpoint(client, "/video", short_clip, None, chart=handle_file(CHART), size="xl", worn="M", height=170)
    chart = SizeChart.read(CHART)
    expected = {"who": 0, "target": chart["XL"], "worn": chart["M"], "height": 170}
    assert fake_pipeline.get_last_call("video_steps").items() >= expected.items()


@pytest.mark.parametrize(("endpoint", "method"), [("/photo", "photo"), ("/video", "video_steps"), ("/size", "sizes")])
def test_style_and_mask_reach_the_pipeline(client, fake_pipeline, person_path, short_clip, endpoint, method):
    paths = (short_clip if endpoint == "/video" else person_path, CHART if endpoint == "/size" else GARMENT)
    call_endpoint(client, endpoint, *paths, tuck="in", layering="over", seed=7, keep_mask=handle_file(PERSON))
    options = fake_pipeline.get_last_call(method)
    assert options["seed"] == 7
    assert (options["tuck"], options["layering"], options["keep_mask"].name) == ("in", "over", "person.jpg")


def test_several_garments_and_part_of_a_video(client, short_clip, garment_paths):
    extra_garments = [handle_file(garment_paths["blue"])]
    with VideoReader(short_clip) as reader:
        times_s = [frame.time_s for frame in reader]
    options = {"extra_garments": extra_garments, "start": times_s[2], "end": times_s[5]}
    result, report = call_endpoint(client, "/video", short_clip, garment_paths["red"], **options)
    assert (report["category"], report["frames"]) == ("outfit", 3)
    with VideoReader(result) as reader:
        assert next(iter(reader)).rgb[4, 4].tolist() == pytest.approx(
            [120, 20, 120], abs=10
        )  # the mean of both garments
    with pytest.raises(AppError, match="at most 2"):
        call_endpoint(client, "/photo", PERSON, GARMENT, extra_garments=extra_garments * 3)


def test_advice_needs_no_photo(client):
    chart_text = "Size,To fit waist (cm)\nS,70-78\nM,78-86\nL,86-94"
    sheet, images, report = client.predict(None, chart_text, waist=82, api_name="/size")
    assert (sheet, images, report["suggested"]) == (None, [], "M")
    with pytest.raises(AppError, match="or your measurements"):
        client.predict(None, chart_text, api_name="/size")


def test_unit_applies_to_the_chart_and_not_to_the_body(client, fake_pipeline):
    client.predict(handle_file(PERSON), "Size,Length\nM,28", chest=70, unit="in", api_name="/size")
    arguments = fake_pipeline.get_last_call("sizes")
    assert arguments["chart"]["M"].length == pytest.approx(71.12)
    assert arguments["chest"] == 70


@pytest.mark.parametrize("name", ["Côte d'Azur.JPG", "cut-out.png", "a.webp", "a.avif", "a.tiff", "portrait.heic"])
def test_photos_reach_the_pipeline_unchanged(client, tmp_path, name):
    path = tmp_path / name
    if name.endswith("heic"):
        shutil.copy(FIXTURES_DIRECTORY / "heic" / name, path)
    else:
        exif = Image.Exif()
        exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Make: "Snapper"})
        Image.fromarray(PIXELS).convert("CMYK" if name.endswith("JPG") else "RGBA").save(path, exif=exif)
    result, _ = call_endpoint(client, "/photo", path, path)
    assert np.array_equal(read_photo(result), paint_corner(read_photo(path), read_photo(path)))
    assert b"Snapper" not in Path(result).read_bytes()
    assert "xmp" in Image.open(result).info


@pytest.mark.parametrize(
    ("name", "codec"), [("a.MOV", "libx265"), ("a.webm", "libvpx"), ("a.mkv", "libx264"), ("a.gif", "gif")]
)
def test_videos_are_returned_as_mp4(client, tmp_path, name, codec):
    with av.open(tmp_path / name, "w", format=name[2:].lower().replace("mkv", "matroska")) as file:
        stream = file.add_stream(codec, 10, width=64, height=48, pix_fmt="rgb8" if codec == "gif" else "yuv420p")
        for _ in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((48, 64, 3), np.uint8), format="rgb24")))
        file.mux(stream.encode())
    result, report = call_endpoint(client, "/video", tmp_path / name, GARMENT)
    with VideoReader(result) as reader:
        assert [frame.rgb.shape for frame in reader] == [(48, 64, 3)] * 3
    assert result.endswith(".mp4")
    assert report["frames"] == report["dressed_frames"] == 3


@pytest.mark.parametrize("endpoint", ["/video", "/photo"])
def test_invalid_and_missing_uploads_are_explained(client, tmp_path, endpoint):
    (tmp_path / "notes.png").write_text("some words")
    with pytest.raises(AppError, match=r"notes\.png"):
        call_endpoint(client, endpoint, tmp_path / "notes.png", GARMENT)
    with pytest.raises(AppError, match="of yourself first"):
        call_endpoint(client, endpoint, None, GARMENT)


@pytest.mark.parametrize("value", [str(PERSON), {"path": str(PERSON)}])
def test_client_cannot_name_a_file_of_the_server(client, value):
    with pytest.raises(AppError, match="Upload the file itself"):
        client.predict(value, handle_file(GARMENT), api_name="/photo")


def test_url_is_never_fetched(app, client, monkeypatch, tmp_path):
    fetched_paths = []

    class GarmentHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched_paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(GARMENT.read_bytes())

    async def fetch_url(requested_url, *_, **__):
        """Replaces Gradio's downloader, which refuses loopback and so would pass this test by itself."""
        assert requested_url == url
        return httpx.get(url, trust_env=False)

    monkeypatch.setattr("gradio.processing_utils.async_ssrf_protected_get", fetch_url)
    monkeypatch.setattr("gradio.routes.secure_url_stream_response", fetch_url)
    with HTTPServer(("127.0.0.1", 0), GarmentHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/top.jpg"
        ssrf_protected_download(url, str(tmp_path))
        assert fetched_paths.pop() == "/top.jpg"  # Gradio alone would fetch it

        for options in ({"garment": handle_file(url)}, {"garment": None, "category": handle_file(url)}):
            with pytest.raises(ValidationError, match="does not fetch web addresses"):
                client.predict(handle_file(PERSON), **options, api_name="/photo")
        with pytest.raises(AppError, match="Upload the file itself"):
            client.predict(url, url, api_name="/photo")
        with httpx.Client(base_url=app.local_url + "gradio_api", trust_env=False, timeout=TIMEOUT_S) as http_client:
            assert http_client.get(f"/file={url}").status_code == 422
            for route in ("/call/photo", "/run/photo"):
                assert http_client.post(route, json={"data": [handle_file(url)] * 2}).status_code == 422
            for person in (handle_file(url), {"path": url}, {"url": url}, url):
                call = http_client.post("/call/v2/photo", json={"person": person, "garment": person})
                assert call.is_error or "error" in http_client.get(f"/call/photo/{call.json()['event_id']}").text
        server.shutdown()
    assert not fetched_paths


def test_eight_clients_each_get_their_own_result(connect_client, tmp_path):
    def check_results(index):
        path = tmp_path / str(index) / "me.png"
        path.parent.mkdir()
        Image.fromarray(PIXELS[..., :3] // (index + 1)).save(path)
        with connect_client() as client:
            results = [read_photo(call_endpoint(client, "/photo", path, path)[0]) for _ in range(2)]
        return all(np.array_equal(result, paint_corner(read_photo(path), read_photo(path))) for result in results)

    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(check_results, range(8)))


def test_cancelled_video_stops(client, fake_pipeline, short_clip):
    fake_pipeline.gate.clear()
    job = client.submit(handle_file(short_clip), handle_file(GARMENT), api_name="/video")
    wait_until(job.outputs)
    assert job.outputs()[0] == (None, {"done": 1, "frames": 8})
    job.cancel()
    wait_until(lambda: fake_pipeline.open_video_count == 0)
