"""One server for all of the app's tests. It runs a fake pipeline, unless a test asks for `real_pipeline`."""

import os
import re
import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest
from gradio.utils import get_upload_folder
from gradio_client import Client
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from hf_tryon.examples import CLIP, PERSON
from hf_tryon.media import VideoReader
from spaces_app import serve_app
from tests.app.app_utils import COLORS, TIMEOUT_S, VIEWPORTS, AppPage
from tests.app.fake_pipeline import FakePipeline


@pytest.fixture(scope="session")
def served_pipeline():
    return FakePipeline()


@pytest.fixture(scope="session")
def app(served_pipeline):
    with serve_app(served_pipeline, quiet=True) as app:
        root = Path(get_upload_folder())
        yield app
    assert not root.exists()


@pytest.fixture
def fake_pipeline(served_pipeline):
    served_pipeline.calls.clear()
    yield served_pipeline
    served_pipeline.gate.set()


@pytest.fixture
def real_pipeline(served_pipeline, pipe, monkeypatch):
    for method_name in ("person", "garment", "photo", "sizes", "video_steps", "mirror"):
        monkeypatch.setattr(served_pipeline, method_name, getattr(pipe, method_name))
    return pipe


@pytest.fixture(scope="session")
def connect_client(app, tmp_path_factory):
    directory = tmp_path_factory.mktemp("downloads")
    return lambda: closing(Client(app.local_url, download_files=directory, analytics_enabled=False, verbose=False))


@pytest.fixture(scope="session")
def client(connect_client):
    with connect_client() as client:
        yield client


@pytest.fixture(scope="session")
def person_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("photos") / "me.jpg"
    Image.open(PERSON).reduce(2).save(path, quality=95)
    return path


@pytest.fixture(scope="session")
def garment_paths(tmp_path_factory):
    """An image of each of COLORS, by name."""
    directory = tmp_path_factory.mktemp("garments")
    for name, color in COLORS.items():
        Image.new("RGB", (32, 32), color).save(directory / f"{name}.png")
    return {name: directory / f"{name}.png" for name in COLORS}


@pytest.fixture(scope="session")
def camera_path(tmp_path_factory):
    """The video of Chromium's fake camera: real webcam footage with HF_TRYON_DATA, else the example clip."""
    data_directory = os.environ.get("HF_TRYON_DATA")
    source = Path(data_directory, "eval/videos/intel_webcam_book.mkv") if data_directory else CLIP
    path = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    with VideoReader(source) as reader, path.open("wb") as file:
        for frame in islice(reader, 30):
            Image.fromarray(frame.rgb).save(file, "JPEG", quality=90)
    return path


@pytest.fixture(scope="module")  # Playwright's event loop would block other tests' `asyncio.run`
def browser(camera_path):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not installed")
    arguments = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_path}",
    ]
    expect.set_options(timeout=1000 * TIMEOUT_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture(scope="module")
def browser_context(browser):
    with browser.new_context(reduced_motion="reduce", permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(1000 * TIMEOUT_S)
        yield context


@pytest.fixture
def page(app, browser_context, fake_pipeline, request):
    """A new visit, at the parameter's viewport. It must raise no script error and contact no other host."""
    errors = []
    allowed_url = re.compile(f"{re.escape(app.local_url)}|data:|blob:")
    with browser_context.new_page() as page:
        page.set_viewport_size(VIEWPORTS[getattr(request, "param", "desktop")])
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda sent: allowed_url.match(sent.url) or errors.append(sent.url))
        page.goto(app.local_url)
        yield AppPage(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not errors
