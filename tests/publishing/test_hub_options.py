"""transformers' standard options, on single models and whole pipelines."""

import copy
import pickle
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from transformers import AutoConfig, AutoModel, Dinov2Config, Dinov2Model

from hf_tryon import TryOnError, TryOnPipeline
from hf_tryon.auto import VirtualTryOnModel
from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.models.pose.fetch import get_model_directory
from hf_tryon.models.serialization import BUNDLED, get_model_classes, load_models
from tests.publishing.fake_hub import read_directory

FLOW_FILES = read_directory(BUNDLED / "flow")


@pytest.fixture(params=["model", "pipeline", "whole model", "task"])
def uploadable(request, pipe):
    networks = pipe.networks
    small_networks = type(networks)(networks.pose, networks.encoder, networks.parser, {"parser": networks.parser})
    if request.param == "model":
        return networks.parser
    if request.param == "pipeline":
        return TryOnPipeline(small_networks)
    model = VirtualTryOnModel(small_networks)
    return model if request.param == "whole model" else transformers.pipeline("virtual-try-on", model, device="cpu")


def test_save_pretrained_pushes_only_what_it_saves(uploadable, hub, tmp_path):
    output_directory = tmp_path / "saved"
    output_directory.mkdir()
    (output_directory / "me.jpg").write_text("private")
    uploadable.save_pretrained(
        output_directory, push_to_hub=True, repo_id="acme/shop", private=True, token="hf_given", commit_message="Hello"
    )
    uploaded = dict(hub.files["model", "acme/shop"])
    assert b"library_name: hf-tryon" in uploaded.pop("README.md")
    assert uploaded | {"me.jpg": b"private"} == read_directory(output_directory)
    assert "me.jpg" not in uploaded
    assert hub.settings["model", "acme/shop"]["visibility"] == "private"
    assert hub.commit_messages == ["Hello"]
    assert {authorization for method, _, authorization in hub.requests if method == "POST"} == {"Bearer hf_given"}
    assert "acme--shop" in load_models("acme/shop")["parser"].name_or_path


def test_push_to_hub_keeps_the_card_and_creates_the_branch(uploadable, hub):
    hub.files["model", "user/shop"] = {"README.md": b"---\ntags: [mine]\n---\nMy text"}
    assert "user/shop/commit/" in uploadable.push_to_hub("shop", revision="trial", tags=["new"])
    card = huggingface_hub.ModelCard(hub.files["model", "user/shop"]["README.md"].decode())
    assert (card.text, card.data.tags) == ("My text", ["mine", "new"])
    assert any(path.endswith("user/shop/commit/trial") for _, path, _ in hub.requests)


def test_cache_token_and_subfolder_options_reach_every_download(pipe, hub, tmp_path):
    cache_directory = tmp_path / "cache"
    pipe.save_pretrained(tmp_path / "repository/v2")
    encoder_config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=28)
    Dinov2Model(encoder_config).save_pretrained(tmp_path / "encoder")
    hub.files["model", "acme/shop"] = read_directory(tmp_path / "repository")
    hub.files["model", "facebook/dinov2-small"] = read_directory(tmp_path / "encoder")
    options = {"cache_dir": cache_directory, "token": "hf_given"}

    with pytest.raises(TryOnError, match=r"acme/shop.* local_files_only=True forbids"):
        TryOnPipeline.from_pretrained("acme/shop", subfolder="v2", local_files_only=True, **options)
    with pytest.raises(TryOnError, match=r"pose model .* local_files_only=True forbids"):
        TryOnPipeline.from_pretrained(local_files_only=True, **options)
    shutil.copytree(get_model_directory(), get_model_directory(cache_directory))
    with pytest.raises(TryOnError, match=r"dinov2-small .* local_files_only=True forbids"):
        TryOnPipeline.from_pretrained(local_files_only=True, **options)
    with pytest.raises(TryOnError, match=r"dinov2-small .* local_files_only=True forbids"):
        AutoModel.from_pretrained(BUNDLED / "parser", local_files_only=True, **options)(torch.zeros(1, 3, 32, 32))
    assert hub.requests == []

    networks = AutoModel.from_pretrained("acme/shop", subfolder="v2", **options).networks
    assert networks.encoder.config.hidden_size == 8
    assert all(model.name_or_path.startswith(str(cache_directory)) for model in (networks.pose, networks.parser))
    encoder_requests = [request for request in hub.requests if request[0] == "HEAD" and "dinov2" in request[1]]
    assert {authorization for _, _, authorization in encoder_requests} == {"Bearer hf_given"}
    assert not (tmp_path / "hub").exists()
    hub.requests.clear()
    AutoModel.from_pretrained("acme/shop", subfolder="v2", local_files_only=True, **options)
    assert hub.requests == []


def test_download_errors_name_the_cause(hub, monkeypatch):
    hub.files["model", "acme/flow"] = FLOW_FILES
    with pytest.raises(TryOnError, match=r"acme/absent, which is not a local directory.* 404.* Check the name"):
        load_models("acme/absent")
    with pytest.raises(TryOnError, match=r"revision does not exist"):
        load_models("acme/flow", revision="v9")
    hub.failures = {"/api/models/acme/flow": [(503, {}, {})] * 2}
    assert "acme--flow" in load_models("acme/flow")["flow"].name_or_path
    assert not any(hub.failures.values())


def test_weights_of_an_unrelated_repository_are_not_downloaded(hub):
    hub.files["model", "acme/bert"] = {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"large"}
    with pytest.raises(TryOnError, match=r"No model of hf-tryon is in acme/bert"):
        load_models("acme/bert")
    assert {path.rpartition("/")[2] for _, path, _ in hub.requests if "/resolve/" in path} == {"config.json"}


@pytest.mark.parametrize("name", get_model_classes())
def test_model_runs_in_bfloat16(name):
    model = AutoModel.from_pretrained(BUNDLED / name, dtype=torch.bfloat16)
    expected = AutoModel.from_pretrained(BUNDLED / name).sample_output()
    assert model.dtype == torch.bfloat16
    assert (model.sample_output() - expected).abs().mean() < 0.02 * expected.abs().mean()


def test_whole_model_follows_device_map_and_reports_loading_info():
    model, loading_info = AutoModel.from_pretrained(
        BUNDLED, device_map={"": "meta"}, output_loading_info=True, skipped=["flow"]
    )
    assert {parameter.device.type for parameter in model.parameters()} == {"meta"}
    assert "flow" not in model.networks.trained
    assert not loading_info["missing_keys"]


@pytest.mark.parametrize("options", [{"dtype": torch.bfloat16}, {"device_map": {"pose": "cpu"}}, {"variant": "fp16"}])
def test_whole_model_rejects_an_option_that_it_cannot_apply(options):
    with pytest.raises(TryOnError, match=f"{next(iter(options))}"):
        AutoModel.from_pretrained(BUNDLED, **options)


def test_unsupported_calls_are_rejected(pipe, tmp_path):
    with pytest.raises(TryOnError, match=r"Use from_pretrained"):
        AutoModel.from_config(AutoConfig.from_pretrained(BUNDLED))
    with pytest.raises(TryOnError, match=r"variant"):
        pipe.save_pretrained(tmp_path, variant="fp16")
    with pytest.raises(TryOnError, match=r"not both"):
        TryOnPipeline.from_pretrained(device="cpu", device_map="cpu")


def test_used_pipeline_can_be_pickled_and_copied(pipe):
    person, garment = (Image.open(path).reduce(3) for path in (PERSON, GARMENT))
    expected = pipe.photo(person, garment).image
    restored = copy.deepcopy(pickle.loads(pickle.dumps(pipe)))
    assert np.array_equal(restored.photo(person, garment).image, expected)
