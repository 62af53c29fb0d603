"""BlazePose in torch against Google's runtime, and the download on first use."""

import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModel

from conversion.convert_blazepose import cache_pose_model
from hf_tryon import TryOnError
from hf_tryon.examples import PERSON
from hf_tryon.models.pose import fetch


@pytest.fixture(scope="module")
def checkpoint():
    return fetch.download_from_package_index()


@pytest.fixture
def served_path(tmp_path, monkeypatch):
    """The file behind the checkpoint URL, on a loopback server. The cache is empty and the package index fails."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("HF_TRYON_POSE_URL", f"http://127.0.0.1:{server.server_port}/pose.tflite")
    monkeypatch.setenv("HF_TRYON_CACHE", str(tmp_path / "cache"))
    stderr = "ERROR: Hashes are required in --require-hashes mode\n    mediapipe==0.10.21\n"
    monkeypatch.setattr(subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 1, "", stderr))
    yield tmp_path / "pose.tflite"
    server.shutdown()
    server.server_close()


def test_outputs_match_litert(checkpoint, tmp_path):
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(model_content=checkpoint)
    pixels = torch.tensor(np.array(Image.open(PERSON).resize((256, 256))))[None] / 255
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], pixels.numpy())
    interpreter.invoke()
    expected = [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
    landmarks, presence, mask, heatmaps, world_landmarks = expected

    fetch.convert_checkpoint(checkpoint).save_pretrained(tmp_path)
    with torch.inference_mode():
        output = AutoModel.from_pretrained(tmp_path)(pixels.permute(0, 3, 1, 2), output_mask=True)
    assert np.abs(output.landmarks.numpy().ravel() - landmarks.ravel()).max() < 0.01
    assert np.abs(output.world_landmarks.numpy().ravel() - world_landmarks.ravel()).max() < 1e-4
    assert output.presence.item() == pytest.approx(presence.item(), abs=1e-4)
    assert (output.heatmaps.permute(0, 2, 3, 1).sigmoid() - torch.tensor(heatmaps).sigmoid()).abs().max() < 1e-3
    assert (output.mask_logits.sigmoid() - torch.tensor(mask[..., 0]).sigmoid()).abs().max() < 0.01


def test_url_is_used_once_and_again_for_a_corrupt_cache(checkpoint, served_path, tmp_path, capfd):
    served_path.write_bytes(checkpoint)
    expected = fetch.load_pose_model().stem.weight.clone()
    (weights_path,) = tmp_path.glob("cache/*/model.safetensors")
    weights_path.write_bytes(b"truncated")
    assert torch.equal(fetch.load_pose_model().stem.weight, expected)
    served_path.unlink()
    capfd.readouterr()
    assert torch.equal(fetch.load_pose_model(local_files_only=True).stem.weight, expected)
    assert capfd.readouterr() == ("", "")


def test_package_index_replaces_a_url_with_wrong_content(checkpoint, served_path, monkeypatch):
    def run_fake_pip(command, **_):
        with zipfile.ZipFile(Path(command[command.index("--dest") + 1], "mediapipe.whl"), "w") as wheel:
            wheel.writestr(fetch.WHEEL_MEMBER, checkpoint)
        return subprocess.CompletedProcess(command, 0)

    served_path.write_text("<html>Log in to use this network</html>")
    monkeypatch.setattr(subprocess, "run", run_fake_pip)
    assert fetch.download_checkpoint() == checkpoint


@pytest.mark.parametrize(("content", "expected_cause"), [(None, "HTTP status 404"), (b"tampered", "checksum")])
def test_failure_names_both_causes_and_caches_nothing(served_path, tmp_path, content, expected_cause):
    if content:
        served_path.write_bytes(content)
    with pytest.raises(TryOnError, match=f"{expected_cause}.*package index: ERROR: Hashes are required"):
        fetch.load_pose_model()
    assert not list(tmp_path.glob("cache/*/"))


def test_conversion_script_fills_the_cache(checkpoint, served_path, tmp_path):
    (tmp_path / "local.tflite").write_bytes(checkpoint)
    cache_pose_model(tmp_path / "local.tflite")
    expected = fetch.convert_checkpoint(checkpoint).stem.weight
    assert torch.equal(fetch.load_pose_model(local_files_only=True).stem.weight, expected)


def test_offline_mode_downloads_nothing(checkpoint, served_path, monkeypatch):
    served_path.write_bytes(checkpoint)
    with pytest.raises(TryOnError, match="local_files_only=True forbids"):
        fetch.load_pose_model(local_files_only=True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(TryOnError, match="HF_HUB_OFFLINE forbids"):
        fetch.load_pose_model()


def test_concurrent_first_runs_download_once(checkpoint, tmp_path, monkeypatch):
    barrier = threading.Barrier(2, timeout=60)
    lock_class = fetch.FileLock

    def create_lock_after_both_cache_misses(path):
        barrier.wait()
        return lock_class(path)

    monkeypatch.setattr(fetch, "FileLock", create_lock_after_both_cache_misses)
    monkeypatch.setattr(fetch, "download_checkpoint", [checkpoint].pop)
    monkeypatch.setattr(fetch.BlazePoseModel, "from_pretrained", lambda path: load_file(path / "model.safetensors"))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(fetch.load_pose_model, [tmp_path] * 2)
    assert torch.equal(first["stem.weight"], second["stem.weight"])
