"""The ONNX graphs agree with their torch modules, and torch runs whatever they cannot."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from hf_tryon.examples import PERSON
from hf_tryon.models.onnx_runtime import OnnxModule, accelerate_networks
from hf_tryon.models.parser.encoder import encode

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.importorskip("onnxruntime")


@pytest.fixture
def graph_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TRYON_CACHE", str(tmp_path))
    return tmp_path / "onnx"


@pytest.fixture
def layer():
    torch.manual_seed(0)
    return nn.Linear(4, 3).requires_grad_(False)


def read_pixel_values(width, height):
    return torch.tensor(np.array(Image.open(PERSON).resize((width, height)))).permute(2, 0, 1)[None] / 255


def test_session_disables_telemetry(graph_directory, layer, monkeypatch, tmp_path_factory):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    OnnxModule(layer, torch.zeros(2, 4))
    home_directory = tmp_path_factory.mktemp("home")
    environment = {"HOME": str(home_directory), "ORT_DISABLE_TELEMETRY": os.environ["ORT_DISABLE_TELEMETRY"]}
    subprocess.run([sys.executable, "-c", "import onnxruntime"], env=environment, check=True)
    assert not list(home_directory.iterdir())


def test_pose_graph_agrees_with_torch(pipe):
    model = pipe.networks.pose
    pixel_values = read_pixel_values(256, 256)
    assert (model(pixel_values).landmarks - model.module(pixel_values).landmarks).abs().max() < 0.05
    assert model(pixel_values, output_mask=True).mask_logits.shape == (1, 256, 256)


def test_int8_encoder_gives_the_same_labels_as_torch(pipe, monkeypatch):
    encoder = pipe.networks.encoder
    parser = pipe.networks.parser
    pixel_values = read_pixel_values(192, 256)

    def predict_labels():
        return parser(pixel_values, encode(encoder, parser.config, pixel_values)).logits[0, :-1].argmax(0)

    labels = predict_labels()
    monkeypatch.setattr(encoder.encoder, "session", None)
    expected = predict_labels()
    assert (labels != expected).sum() < 0.01 * (expected > 0).sum()


def test_a_photo_at_full_resolution_is_encoded_in_float32(pipe, monkeypatch):
    monkeypatch.setattr(pipe.networks.encoder.encoder, "session", "a session that cannot run")
    cell_groups = np.indices((24, 18))[0]
    features = encode(pipe.networks.encoder, pipe.networks.parser.config, read_pixel_values(288, 384), cell_groups)
    assert torch.equal(features[..., 0], features[..., -1])
    assert not torch.equal(features[..., 0, :], features[..., -1, :])


def test_concurrent_first_runs_share_a_graph_and_new_weights_do_not(graph_directory, layer):
    inputs = torch.rand(7, 4)
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: OnnxModule(layer, torch.zeros(2, 4), dynamic_axes=[0]), range(2))
    assert len(list(graph_directory.glob("**/*.onnx"))) == 1
    torch.testing.assert_close([first(inputs), second(inputs)], [layer(inputs)] * 2)
    layer.weight += 1
    torch.testing.assert_close(OnnxModule(layer, torch.zeros(2, 4), dynamic_axes=[0])(inputs), layer(inputs))


def test_other_devices_and_gradients_run_in_torch(graph_directory, layer):
    module = OnnxModule(layer, torch.zeros(2, 4))
    assert module(torch.zeros(2, 4, requires_grad=True)).requires_grad
    assert module.to("meta")(torch.zeros(2, 4, device="meta")).device.type == "meta"


@pytest.mark.parametrize("byte_count", [0, 100])
def test_truncated_graph_is_exported_again(graph_directory, layer, byte_count):
    inputs = torch.rand(2, 4)
    OnnxModule(layer, inputs)
    (graph_path,) = graph_directory.glob("*.onnx")
    graph_path.write_bytes(graph_path.read_bytes()[:byte_count])
    torch.testing.assert_close(OnnxModule(layer, inputs)(inputs), layer(inputs))


def test_only_unused_graphs_are_pruned(graph_directory, layer):
    OnnxModule(layer, torch.zeros(2, 4))
    (used_path,) = graph_directory.glob("*.onnx")
    for name in ("recent.onnx", "old.onnx"):
        (graph_directory / name).touch()
    for path in (used_path, graph_directory / "old.onnx"):
        os.utime(path, (0, 0))
    OnnxModule(layer, torch.zeros(2, 4))
    assert {path.name for path in graph_directory.glob("*.onnx")} == {used_path.name, "recent.onnx"}


def test_unpickled_module_has_a_session(graph_directory, layer):
    inputs = torch.rand(2, 4)
    restored = pickle.loads(pickle.dumps(OnnxModule(layer, inputs)))
    assert restored.session is not None
    torch.testing.assert_close(restored(inputs), layer(inputs))


@pytest.mark.parametrize(("fault", "expected_warning_count"), [("export", 1), ("cache", 1), ("not installed", 0)])
def test_torch_is_the_fallback(pipe, graph_directory, monkeypatch, caplog, fault, expected_warning_count):
    def fail_export(*_, **__):
        raise RuntimeError("The legacy exporter was removed")

    if fault == "export":
        monkeypatch.setattr(torch.onnx, "export", fail_export)
    elif fault == "cache":
        graph_directory.touch()
    else:
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    pose_model = pipe.networks.pose.module
    assert accelerate_networks(pose_model, pipe.networks.encoder) is pose_model
    assert caplog.text.count("torch runs the networks") == expected_warning_count
