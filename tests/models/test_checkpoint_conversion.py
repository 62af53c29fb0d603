"""`hf-tryon convert` finds a model in a raw checkpoint, and accepts only an exact match."""

import pytest
import torch
from transformers import AutoModel
from typer.testing import CliRunner

from hf_tryon import TryOnError, cli
from hf_tryon.models.parser import ParserConfig, ParserModel
from hf_tryon.models.serialization import get_model_classes, load_models
from hf_tryon.training.trainer import TrainingConfig, train_model
from tests.testing_utils import UnpickleSentinel


@pytest.fixture(scope="module")
def models():
    return load_models(None)


@pytest.fixture
def convert(tmp_path):
    def run_command(checkpoint, *options):
        file = tmp_path / "checkpoint.pt"
        if checkpoint is not None:
            file.write_bytes(checkpoint) if isinstance(checkpoint, bytes) else torch.save(checkpoint, file)
        arguments = ["convert", file, "-o", tmp_path / "out", *options]
        assert CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
        return AutoModel.from_pretrained(tmp_path / "out")

    return run_command


def add_prefix(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


@pytest.mark.parametrize("name", get_model_classes())
def test_every_model_is_recognized(convert, models, name):
    assert torch.equal(convert(models[name].state_dict()).sample_output(), models[name].sample_output())


@pytest.mark.parametrize("name", ["flat", "flow", "fusion", "memory", "size"])
def test_legacy_tensor_names_are_accepted(convert, models, name):
    model = models[name]
    legacy_weights = model.state_dict()
    for pattern, current_name in model.legacy_module_names.items():
        legacy_name = pattern.partition("(")[0]
        legacy_weights = {key.replace(current_name, legacy_name): tensor for key, tensor in legacy_weights.items()}
    assert legacy_weights.keys() != model.state_dict().keys()
    assert torch.equal(convert({"model": add_prefix("module.", legacy_weights)}).sample_output(), model.sample_output())
    parent = torch.nn.ModuleDict({"child": type(model)(model.config)}).eval()
    parent.load_state_dict(add_prefix("child.", legacy_weights))
    assert torch.equal(parent.child.sample_output(), model.sample_output())


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: add_prefix("module._orig_mod.", weights),
        lambda weights: {name.replace("blocks.", "blocks._orig_mod."): tensor for name, tensor in weights.items()},
        lambda weights: {
            "state_dict": add_prefix("model.", weights),
            "epoch": 3,
            "optimizer": {"state": {0: {"step": torch.ones(())}}},
        },
        lambda weights: add_prefix("generator.", weights) | {"critic.head2.weight": torch.ones(1)},
    ],
    ids=["parallel and compiled", "partly compiled", "with an optimizer", "with a discriminator"],
)
def test_wrappers_are_removed(convert, models, wrap):
    assert torch.equal(convert(wrap(models["parser"].state_dict())).sample_output(), models["parser"].sample_output())


def test_our_own_checkpoint_gives_what_training_gave(convert, tmp_path):
    torch.manual_seed(0)
    model = ParserModel(ParserConfig(encoder_width=4, width=8, depth=1, context_width=4, detail_widths=(4, 4, 4)))
    batch, schedule = model.sample_inputs(), TrainingConfig(4, 0.1)
    train_model(
        model, lambda *_: dict(batch), lambda net, inputs: net(**inputs).logits.square().mean(), schedule, tmp_path
    )
    with pytest.raises(TryOnError, match="--config"):
        convert(None)
    model.config.save_pretrained(tmp_path)
    assert torch.equal(convert(None, "--config", tmp_path / "config.json").sample_output(), model.cpu().sample_output())


def test_two_copies_need_a_prefix(convert, models):
    weights = models["parser"].state_dict()
    checkpoint = {"model": weights, "ema": weights | {"head2.bias": weights["head2.bias"] + 1}}
    with pytest.raises(TryOnError, match="several models, under ema, model"):
        convert(checkpoint)
    assert torch.equal(convert(checkpoint, "--prefix", "ema").head2.bias, weights["head2.bias"] + 1)


@pytest.mark.parametrize(
    ("corrupt_weights", "expected_message"),
    [
        (
            lambda weights: {name: tensor for name, tensor in weights.items() if name != "head2.bias"},
            'Missing key.*"head2.bias"',
        ),
        (lambda weights: weights | {"head3.bias": torch.ones(1)}, 'Unexpected key.*"head3.bias"'),
        (lambda weights: weights | {"head2.bias": torch.ones(1)}, "size mismatch for head2.bias"),
        (lambda weights: weights | {"head2.bias": weights["head2.bias"] * torch.nan}, "head2.bias is not finite"),
        (lambda weights: weights | {"up2.1.running_var": -1 - weights["up2.1.running_var"]}, "for a sample"),
        (lambda weights: {"classifier.weight": torch.ones(1)}, "holds no"),
        (lambda weights: b"some words", "checkpoint.pt is"),
        (lambda weights: b"PK\x03\x04 and no more", "truncated"),
    ],
)
def test_invalid_checkpoint_is_rejected_without_output(convert, models, corrupt_weights, expected_message, tmp_path):
    with pytest.raises(TryOnError, match=expected_message):
        convert(corrupt_weights(models["parser"].state_dict()))
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.pt"]


def test_a_pickle_is_never_run(convert, tmp_path):
    with pytest.raises(TryOnError, match="nothing else is ever loaded"):
        convert({"model": UnpickleSentinel(tmp_path / "unpickled")})
    assert not (tmp_path / "unpickled").exists()
