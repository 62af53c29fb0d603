"""The relighting model's training data, optimizer and command."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from hf_tryon import TryOnError
from hf_tryon.examples import PERSON
from hf_tryon.models.relighting import RelightingModel
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.relighting.dataset import load_examples
from hf_tryon.training.relighting.sampler import CropSampler
from hf_tryon.training.relighting.train import INPUT_NAMES, train_relighting


@pytest.fixture(autouse=True)
def share_pipeline(pipe, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.person_samples.TryOnPipeline.from_pretrained", lambda **_: pipe)


def test_training_writes_a_model_that_cannot_read_hidden_skin(tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(PERSON, tmp_path / "photos")
    train_relighting(tmp_path / "photos", tmp_path / "model", tmp_path / "work", steps=2, seed=0)
    model = RelightingModel.from_pretrained(tmp_path / "model")
    examples = load_examples(tmp_path / "photos", tmp_path / "work" / "examples", model.config.px_per_cm)
    batch = CropSampler(examples).draw_batch(4, np.random.default_rng(0))
    inputs = {name: batch[name] for name in INPUT_NAMES}
    assert (batch["skin_weight"] * (1 - batch["known"])).sum() > 100
    erased = inputs | {"pixel_values": inputs["pixel_values"] * inputs["known"]}
    assert torch.equal(model(**inputs).skin, model(**erased).skin)


def test_photos_without_a_person_are_rejected(tmp_path):
    Image.new("RGB", (96, 128), "gray").save(tmp_path / "wall.jpg")
    with pytest.raises(TryOnError, match="shows a person's face"):
        load_examples(tmp_path, tmp_path / "cache", 2.5)


def test_muon_takes_equal_steps_in_every_singular_direction():
    kernel, bias = torch.nn.Parameter(torch.zeros(3, 4, 2, 2)), torch.nn.Parameter(torch.zeros(3))
    optimizer = MuonAdamW([{"params": [kernel]}, {"params": [bias]}], lr=0.1)
    kernel.grad = (torch.tensor([[20.0], [4], [1]]) * torch.eye(3, 16)).view_as(kernel)
    bias.grad = torch.ones(3)
    optimizer.step()
    steps = -kernel.flatten(1).diagonal()
    assert steps.min() > 0.5 * steps.max() > 0
    assert bias.tolist() == pytest.approx([-0.1] * 3)
