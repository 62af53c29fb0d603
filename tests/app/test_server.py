"""The server's settings, file retention, examples and live sessions."""

import os
import shutil
import time
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import typer
from gradio.utils import get_upload_folder
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.examples import CHART, CLIP, GARMENT, PERSON
from spaces_app import live_sessions, server, storage
from spaces_app.examples import find_examples
from spaces_app.job_events import ProgressEvent
from spaces_app.jobs import JobRunner
from spaces_app.request_parsing import TryOnRequest
from spaces_app.thumbnails import decode_data_uri, encode_data_uri
from tests.app.app_utils import call_endpoint, get_corner_color, wait_until


def test_server_is_private_by_default(app):
    assert app.local_url.startswith("http://127.0.0.1:")
    assert not (app.analytics_enabled or app.run_history or app.enable_monitoring)
    assert app.max_file_size == 200 * 2**20
    assert app._queue.max_size == 16
    assert Path(get_upload_folder()).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("arguments", "setting", "expected"), [([], None, "auto"), ([], "cpu", "cpu"), (["--device", "mps"], "cpu", "mps")]
)
def test_device_setting_reaches_the_pipeline(monkeypatch, arguments, setting, expected):
    def refuse_device(device):
        raise TryOnError(f"no {device}")

    monkeypatch.setattr("hf_tryon.TryOnPipeline.from_pretrained", refuse_device)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    command = typer.Typer()
    command.command()(server.run_server)
    result = CliRunner().invoke(command, arguments, env={"HF_TRYON_DEVICE": setting})
    assert (result.exit_code, result.output) == (1, f"no {expected}\n")


def test_files_expire(client, person_path, monkeypatch):
    root = Path(get_upload_folder())

    def list_files_after(elapsed_s):
        storage._delete_replaced_results(root, time.time() + elapsed_s)
        storage._delete_oldest_files(root, time.time() + elapsed_s)
        return sorted(path.name for path in root.rglob("*.*"))

    list_files_after(3600)
    for _ in range(3):
        call_endpoint(client, "/photo", person_path, GARMENT)
    assert list_files_after(-600).count("try-on.png") == 3
    assert list_files_after(120) == ["garment.jpg", "me.jpg", "try-on.png"]
    assert list_files_after(3600 - server.CLEANUP_INTERVAL_S) == []
    call_endpoint(client, "/photo", person_path, GARMENT)
    monkeypatch.setattr(storage, "MAX_TOTAL_BYTES", next(root.rglob("try-on.png")).stat().st_size)
    assert list_files_after(0) == ["try-on.png"]


def test_idle_gradio_session_is_evicted(app, client, person_path):
    call_endpoint(client, "/photo", person_path, GARMENT)
    server.evict_idle_sessions(app, datetime.now() + timedelta(minutes=9))
    assert client.session_hash in app.state_holder
    server.evict_idle_sessions(app, datetime.now() + timedelta(minutes=11))
    assert client.session_hash not in app.state_holder


def test_old_example_and_slow_job_survive_cleanup(app, tmp_path):
    example_path = Path(shutil.copy(GARMENT, tmp_path / "old.jpg"))
    os.utime(example_path, (0, 0))
    upload_path = storage.copy_to_uploads(example_path)
    output_directory = storage.create_output_directory(storage.PAGE_RESULTS, "a visit")
    storage._delete_oldest_files(Path(get_upload_folder()), time.time() + 600)
    assert upload_path.exists()
    assert output_directory.exists()


def test_files_of_a_killed_server_expire(tmp_path):
    directories = [
        tmp_path / name for name in (storage.DIRECTORY_PREFIX + "a", storage.DIRECTORY_PREFIX + "b", "other")
    ]
    for directory in directories:
        directory.mkdir()
        (directory / "me.jpg").touch()
    (tmp_path / (storage.DIRECTORY_PREFIX + "link")).symlink_to(directories[-1])
    storage.delete_expired_files(directories[0], time.time() + 3600)
    assert [(directory / "me.jpg").exists() for directory in directories] == [False, False, True]


def test_locked_file_does_not_delay_older_files(tmp_path, monkeypatch):
    def unlink_unless_locked(path):
        if path.name == "locked.jpg":
            raise PermissionError("open in another process, as Windows reports")
        os.unlink(path)

    root = tmp_path / (storage.DIRECTORY_PREFIX + "a")
    root.mkdir()
    for modified_s, name in enumerate(["older.jpg", "locked.jpg", "newer.jpg"]):
        (root / name).touch()
        os.utime(root / name, (modified_s, modified_s))
    monkeypatch.setattr(Path, "unlink", unlink_unless_locked)
    storage.delete_expired_files(root, time.time())
    assert [path.name for path in root.iterdir()] == ["locked.jpg"]


def test_cancelled_video_leaves_no_file(fake_pipeline, short_clip, tmp_path):
    events = JobRunner(fake_pipeline).run_job("video", TryOnRequest(short_clip, (GARMENT,)), tmp_path, for_page=True)
    with closing(events):
        progress = next(event for event in events if isinstance(event, ProgressEvent))
        assert (progress.completed_frames, progress.total_frames) == (1, 8)
        assert list(tmp_path.iterdir())
    wait_until(lambda: not list(tmp_path.iterdir()))


def test_examples_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TRYON_EXAMPLES", str(tmp_path))
    with pytest.raises(TryOnError, match="contains no example"):
        find_examples()
    (tmp_path / "mine").mkdir()
    shutil.copy(PERSON, tmp_path / "mine" / "Person.JPG")
    assert find_examples() == [
        {"person": PERSON, "clip": CLIP, "garment": GARMENT, "chart": CHART},
        {"person": tmp_path / "mine" / "Person.JPG"},
    ]


def test_live_sessions_are_separate_limited_and_closed_when_idle(fake_pipeline, garment_paths):
    sessions = live_sessions.LiveSessions(fake_pipeline)
    colors = {"a": "red", "b": "green", "c": "blue", "d": "red"}
    frame_uri = encode_data_uri(np.zeros((32, 32, 3), np.uint8), 32)
    for session_id, color in colors.items():
        sessions.set_garment(session_id, TryOnRequest(garments=(garment_paths[color],)))
    for session_id, color in colors.items():
        assert get_corner_color(decode_data_uri(sessions.render_frame(session_id, frame_uri), 32)) == color
    with pytest.raises(TryOnError, match="in use"):
        sessions.set_garment("e", TryOnRequest(garments=(GARMENT,)))

    checkpoint_s = time.monotonic()
    sessions.render_frame("b", frame_uri)
    sessions.close_idle_sessions(checkpoint_s + live_sessions.IDLE_TIMEOUT_S)
    assert [session_id for session_id in colors if sessions.render_frame(session_id, frame_uri)] == ["b"]
