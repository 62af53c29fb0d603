"""The app on the real `spaces` package, against a fake of ZeroGPU's scheduler on loopback. No GPU is involved."""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from urllib.parse import parse_qsl, urlsplit

import av
import httpx
import numpy as np
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from hf_tryon.examples import CHART, CLIP, GARMENT
from hf_tryon.media import read_photo
from tests.app.app_utils import TIMEOUT_S, call_endpoint, get_corner_color, wait_until
from tests.testing_utils import REPOSITORY_ROOT

pytestmark = pytest.mark.skipif(find_spec("spaces") is None, reason="spaces has no build for this Python")

IP_TOKEN = "e30.e30.e30"  # a JWT with an empty payload


class FakeSchedulerHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        parameters = dict(parse_qsl(url.query))
        self.server.calls.append((url.path, parameters))
        status, body = 200, {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "fake", "allowToken": "fake"}
        if url.path == "/schedule" and int(parameters["durationSeconds"]) > self.server.quota_s:
            status, body = 429, {"left": self.server.quota_s, "wait": 3600}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class FakeScheduler(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), FakeSchedulerHandler)
        self.reset_state()

    def reset_state(self):
        self.calls = []
        self.quota_s = 120

    def get_calls(self, path):
        return [parameters for called_path, parameters in self.calls if called_path == path]


@pytest.fixture(scope="module")
def running_scheduler():
    with FakeScheduler() as scheduler:
        threading.Thread(target=scheduler.serve_forever, daemon=True).start()
        yield scheduler
        scheduler.shutdown()


@pytest.fixture
def scheduler(running_scheduler):
    running_scheduler.reset_state()
    return running_scheduler


@pytest.fixture(scope="module")
def lock_path(tmp_path_factory):
    return tmp_path_factory.mktemp("zero_gpu") / "lock"


@pytest.fixture(scope="module")
def client(running_scheduler, lock_path):
    directory = lock_path.parent
    (directory / "cgroup").write_text("0::/fake")
    environment = os.environ | {
        "SPACES_ZERO_GPU": "true",
        "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{running_scheduler.server_port}",
        "ZEROGPU_OFFLOAD_DIR": str(directory / "tensors"),
        "ZEROGPU_PROC_SELF_CGROUP_PATH": str(directory / "cgroup"),
        "GRADIO_TEMP_DIR": str(directory),
    }
    command = [sys.executable, "-m", "tests.app.zero_gpu_server", lock_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=REPOSITORY_ROOT, env=environment, text=True, **pipes) as process:
        url = process.stdout.readline().strip()
        options = {"headers": {"X-IP-Token": IP_TOKEN}, "analytics_enabled": False, "verbose": False}
        with closing(Client(url, download_files=directory / "downloads", **options)) as client:
            yield client
        process.stdin.close()
        assert process.wait(TIMEOUT_S) == 0


def test_requested_duration_follows_the_work(client, scheduler, person_path, garment_paths, short_clip):
    result, _ = call_endpoint(client, "/photo", person_path, garment_paths["green"])
    assert get_corner_color(read_photo(result)) == "green"
    call_endpoint(client, "/size", person_path, CHART)
    assert call_endpoint(client, "/video", short_clip, GARMENT)[1]["frames"] == 8
    assert call_endpoint(client, "/video", CLIP, GARMENT)[1]["frames"] == 48
    requests = scheduler.get_calls("/schedule")
    assert [int(request["durationSeconds"]) for request in requests] == [12, 22, 11, 13]
    assert {request["token"] for request in requests} == {IP_TOKEN}
    assert [release["fail"] for release in scheduler.get_calls("/release")] == ["false"] * 4


def test_long_video_and_missing_input_spend_no_quota(client, scheduler, person_path, tmp_path):
    with av.open(tmp_path / "long.mp4", "w") as file:
        stream = file.add_stream("libx264", 30, width=16, height=16)
        for _ in range(1800):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")))
        file.mux(stream.encode())
    with pytest.raises(AppError, match=r"60 seconds long.*can dress 46 seconds"):
        call_endpoint(client, "/video", tmp_path / "long.mp4", GARMENT)
    with pytest.raises(AppError, match="photo of the garment"):
        call_endpoint(client, "/photo", person_path, None)
    assert scheduler.get_calls("/schedule") == []
    assert call_endpoint(client, "/video", tmp_path / "long.mp4", GARMENT, start=50, end=51)[1]["frames"] == 30


def test_errors_reach_the_visitor(client, scheduler, person_path):
    with pytest.raises(AppError, match=r"chart\.csv"):  # raised in the worker
        call_endpoint(client, "/photo", person_path, CHART)
    scheduler.quota_s = 5
    expected_message = "quota (12s requested vs. 5s left). Try again in 1:00:00"
    with pytest.raises(AppError) as error:
        call_endpoint(client, "/photo", person_path, GARMENT)
    assert expected_message in str(error.value)

    # The page gets the same message as an event, and has no Mirror tab.
    with httpx.Client(base_url=client.src_prefixed, headers=client.headers, trust_env=False, timeout=TIMEOUT_S) as http:
        [path] = http.post("upload", files={"files": ("me.jpg", person_path.read_bytes())}).json()
        form = {"person": {"path": path}, "garment": {"path": path}, "visit_id": "a visit"}
        event_id = http.post("call/page_photo", json={"data": [form]}).json()["event_id"]
        stream = http.get(f"call/page_photo/{event_id}").text
    assert '"type": "error"' in stream
    assert expected_message in stream
    assert "mirror-tab" not in json.dumps(client.config)


def test_cancelling_does_not_block_the_server(client, scheduler, lock_path, person_path, short_clip):
    job = client.submit(handle_file(short_clip), handle_file(GARMENT), who=1, api_name="/video")
    wait_until(job.outputs)
    threading.Thread(target=job.cancel).start()
    wait_until(lock_path.exists)
    try:
        photo_job = client.submit(handle_file(person_path), handle_file(GARMENT), api_name="/photo")
        assert photo_job.result(TIMEOUT_S)[1]["category"] == "top"
    finally:
        lock_path.unlink()
    wait_until(lambda: len(scheduler.get_calls("/release")) == 2)
