"""Models and pipelines survive saving and loading, and an invalid directory gives an error that names it."""

import json
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import AutoImageProcessor, AutoModel

import hf_tryon.auto  # noqa: F401
from hf_tryon import TryOnError, TryOnPipeline
from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.media import read_photo
from hf_tryon.models.pose.fetch import load_pose_model
from hf_tryon.models.serialization import BUNDLED, OPTIONAL_MODELS, get_model_classes, load_models
from tests.testing_utils import UnpickleSentinel


@pytest.fixture
def saved_directory(pipe, tmp_path):
    pipe.save_pretrained(tmp_path / "pipeline")
    return tmp_path / "pipeline"


def update_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def get_origins(models):
    return {name: "bundled" if str(BUNDLED) in model.name_or_path else "own" for name, model in models.items()}


@pytest.mark.parametrize("name", ["pose", *get_model_classes()])
def test_a_model_round_trips_through_the_auto_classes(name, tmp_path):
    model = load_pose_model() if name == "pose" else AutoModel.from_pretrained(BUNDLED / name)
    model.save_pretrained(tmp_path)
    reloaded = AutoModel.from_pretrained(tmp_path)
    output = reloaded.sample_output()
    assert torch.equal(output, model.sample_output()) and output.isfinite().all() and output.std() > 0
    if sys.platform == "linux":  # Windows cannot replace a memory-mapped file
        assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1
    pixels = AutoImageProcessor.from_pretrained(tmp_path)([PERSON, Image.new("L", (9, 5), 255)]).pixel_values
    assert pixels.shape[2:] == (model.image_processor().height, model.image_processor().width)
    assert len(pixels) == 2 and pixels.min() >= 0 and pixels.max().item() == pytest.approx(1)
    if name != "pose":
        assert AutoImageProcessor.from_pretrained(BUNDLED / name).to_dict() == model.image_processor().to_dict()


@pytest.mark.parametrize("fault", ["missing", "extra", "reshaped"])
@pytest.mark.parametrize("name", get_model_classes())
def test_wrong_weights_are_an_error_and_never_a_random_layer(name, fault, tmp_path):
    AutoModel.from_pretrained(BUNDLED / name).save_pretrained(tmp_path)
    file = tmp_path / "model.safetensors"
    weights = {key: tensor.clone() for key, tensor in load_file(file).items()}
    key = "stray.weight" if fault == "extra" else max(weights, key=lambda key: weights[key].numel())
    weights[key] = torch.zeros(777)
    save_file(
        {tensor_name: tensor for tensor_name, tensor in weights.items() if (fault, tensor_name) != ("missing", key)},
        file,
    )
    with pytest.raises(TryOnError, match=key):
        AutoModel.from_pretrained(file.parent)


def test_saved_pipeline_gives_the_same_image_through_transformers(pipe, shared_backbones, saved_directory, tmp_path):
    try_on = transformers.pipeline("virtual-try-on", model=saved_directory, device="cpu")
    person, garment = (Image.fromarray(read_photo(path)).reduce(2) for path in (PERSON, GARMENT))
    (result,) = try_on([person], garment=garment)
    assert np.array_equal(result["image"], pipe.photo(person, garment).image)
    with pytest.raises(TryOnError, match='a "person" and a "garment"'):
        try_on(PERSON)
    try_on.save_pretrained(tmp_path / "copy")
    assert not list(tmp_path.rglob("*.py"))
    assert get_origins(load_models(tmp_path / "copy")) == dict.fromkeys(get_model_classes(), "own")


def test_skipped_stages_stay_skipped(saved_directory):
    TryOnPipeline.from_pretrained(saved_directory, "cpu", skip=OPTIONAL_MODELS).save_pretrained(saved_directory)
    assert set(load_models(saved_directory)) == get_model_classes().keys() - set(OPTIONAL_MODELS)


@pytest.mark.parametrize("skip", [["parser"], ["flow", "fusoin"], "pose"])
def test_only_the_optional_stages_can_be_skipped(skip):
    with pytest.raises(
        TryOnError, match=r"cannot be skipped\. Choose among matting, flow, shading, relighting, fusion, memory, size"
    ):
        TryOnPipeline.from_pretrained(skip=skip)


def test_directory_with_fewer_models_gets_the_bundled_ones(saved_directory):
    newer_names = get_model_classes().keys() - {"parser"}
    for name in newer_names:
        shutil.rmtree(saved_directory / name)
    update_json(saved_directory / "config.json", models=["parser"])
    expected = {"parser": "own"} | dict.fromkeys(newer_names, "bundled")
    assert get_origins(load_models(saved_directory)) == get_origins(load_models(saved_directory / "parser")) == expected


def replace_weights_with_pickle(directory):
    (directory / "parser/model.safetensors").unlink()
    torch.save(UnpickleSentinel(directory / "unpickled"), directory / "parser/pytorch_model.bin")


def point_config_at_pickle(directory):
    torch.save(UnpickleSentinel(directory / "unpickled"), directory / "parser/adapter_model.bin")
    update_json(directory / "parser/config.json", transformers_weights="adapter_model.bin")


@pytest.mark.parametrize(
    ("corrupt_directory", "expected_message"),
    [
        (lambda path: shutil.rmtree(path / "parser"), "parser model .* has no config.json"),
        (lambda path: (path / "parser/model.safetensors").write_text("version git-lfs"), "parser model .* truncated"),
        (lambda path: (path / "parser/config.json").write_text("{"), "parser model .* corrupt"),
        (lambda path: update_json(path / "parser/config.json", width="wide"), "parser model .* corrupt"),
        (lambda path: update_json(path / "parser/config.json", width=64), "parser model .* do not fit"),
        (lambda path: update_json(path / "parser/config.json", model_type="bert"), "parser model .* another model's"),
        (lambda path: update_json(path / "config.json", model_type="bert"), "No model of hf-tryon"),
        (lambda path: update_json(path / "config.json", models=7), "config.json .* corrupt"),
        (lambda path: update_json(path / "config.json", format_version=2, models={}), "newer hf-tryon"),
        (lambda path: update_json(path / "config.json", models=["parser", "hats"]), "newer hf-tryon"),
        (replace_weights_with_pickle, "has no model.safetensors"),
        (point_config_at_pickle, "parser model .* corrupt"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_invalid_directory_error_names_the_cause(saved_directory, corrupt_directory, expected_message):
    corrupt_directory(saved_directory)
    with pytest.raises(TryOnError, match=expected_message) as error:
        TryOnPipeline.from_pretrained(saved_directory)
    assert str(saved_directory) in str(error.value) and not (saved_directory / "unpickled").exists()


def test_saving_never_replaces_an_unrelated_config(pipe, tmp_path):
    (tmp_path / "config.json").write_text('{"shop": "acme"}')
    with pytest.raises(TryOnError, match="Choose another directory"):
        pipe.save_pretrained(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"shop": "acme"}']


@pytest.mark.parametrize("name", ["pipeline", "new"])
def test_full_disk_keeps_the_previous_copy(pipe, saved_directory, name):
    before = {path: path.is_file() and path.read_bytes() for path in saved_directory.parent.rglob("*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(TryOnError, match=f"Cannot write .*{name}: .*too large"):
            pipe.save_pretrained(saved_directory.with_name(name))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.is_file() and path.read_bytes() for path in saved_directory.parent.rglob("*")} == before
