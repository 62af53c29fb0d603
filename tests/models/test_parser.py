"""The parser as a transformers model."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from hf_tryon import TryOnError, TryOnPipeline
from hf_tryon.models.parser import LABELS, ParserConfig, ParserModel


@pytest.fixture
def tiny():
    torch.manual_seed(0)
    config = ParserConfig(encoder_width=4, width=8, depth=1, context_width=4, detail_widths=(4, 4, 4))
    return ParserModel(config).eval()


def test_round_trip(tiny, tmp_path):
    inputs = torch.rand(2, 3, 48, 32), torch.randn(2, 12, 3, 2)
    tiny.save_pretrained(tmp_path)
    logits = AutoModel.from_pretrained(tmp_path)(*inputs).logits
    assert logits.shape == (2, len(LABELS) + 1, 24, 16)
    assert torch.equal(logits, tiny(*inputs).logits)


def test_a_missing_layer_is_an_error(tiny, tmp_path):
    tiny.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({name: w for name, w in weights.items() if name != "head2.weight"}, tmp_path / "model.safetensors")
    with pytest.raises(TryOnError, match=r"head2\.weight"):
        ParserModel.from_pretrained(tmp_path)


def test_the_pipeline_loads_a_directory(pipe, tmp_path):
    pipe.parser.model.save_pretrained(tmp_path / "parser")
    loaded = TryOnPipeline.from_pretrained(tmp_path, device="cpu").parser.model
    assert torch.equal(loaded.head2.weight, pipe.parser.model.head2.weight)


def test_an_empty_directory_or_unknown_device_is_named(tmp_path):
    with pytest.raises(TryOnError, match="No model"):
        TryOnPipeline.from_pretrained(tmp_path)
    with pytest.raises(TryOnError, match="abacus"):
        TryOnPipeline.from_pretrained(device="abacus")
