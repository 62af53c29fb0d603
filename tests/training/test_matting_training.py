"""The matting model's training data and command, and the bundled model's accuracy on such data."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from hf_tryon import TryOnError
from hf_tryon.examples import PERSON
from hf_tryon.models.matting import MattingModel
from hf_tryon.training.matting.composites import create_batch
from hf_tryon.training.matting.textures import TEXTURE_LABELS, TEXTURE_PX, cut_textures, load_textures
from hf_tryon.training.matting.train import train_matting


@pytest.fixture(autouse=True)
def share_pipeline(pipe, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.person_samples.TryOnPipeline.from_pretrained", lambda **_: pipe)


def test_training_writes_a_model_and_the_bundled_one_corrects_coarse_masks(tmp_path, pipe):
    (tmp_path / "photos").mkdir()
    shutil.copy(PERSON, tmp_path / "photos")
    train_matting(tmp_path / "photos", tmp_path / "model", tmp_path / "work", steps=2, seed=0)
    batch = create_batch(
        load_textures(tmp_path / "photos", tmp_path / "work" / "textures"), 16, np.random.default_rng(0)
    )
    alphas = batch.pop("alphas")
    assert torch.allclose(alphas.sum(1), torch.tensor(1.0), atol=1e-4)
    assert MattingModel.from_pretrained(tmp_path / "model")(**batch).logits.shape == alphas.shape
    coarse = torch.nn.functional.interpolate(batch["masks"], scale_factor=2.0, mode="bilinear")
    refined = pipe.parser.matting_model(**batch).logits.softmax(1)
    assert (refined - alphas).abs().mean() < 0.6 * (coarse - alphas).abs().mean()


def test_a_texture_has_only_the_pixels_of_its_own_region():
    labels = np.zeros((200, 200), np.uint8)
    labels[40:160, 70:105] = 1  # hair
    image = np.repeat(200 * labels[..., None], 3, 2)
    textures = cut_textures(image, labels, seed=0)
    assert textures.keys() == {"background", "hair"} < TEXTURE_LABELS.keys()
    assert textures["hair"].shape == (1, TEXTURE_PX, TEXTURE_PX, 3)
    assert (textures["hair"] == 200).all() and (textures["background"] == 0).all()


def test_photos_without_a_person_are_rejected(tmp_path):
    Image.new("RGB", (96, 128), "gray").save(tmp_path / "wall.jpg")
    with pytest.raises(TryOnError, match="shows enough background"):
        load_textures(tmp_path, tmp_path / "cache")
