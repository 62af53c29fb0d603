"""The flat-garment model's synthetic data, loss and training command."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import default_collate
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.examples import PERSON
from hf_tryon.models.flat import FlatConfig, FlatModel
from hf_tryon.models.loading import BUNDLED
from hf_tryon.training.flat.dataset import ViewGenerator
from hf_tryon.training.flat.sources import GarmentPhoto, create_masks
from hf_tryon.training.flat.synthetic_shapes import draw_garment_shape
from hf_tryon.training.flat.train import compute_flat_loss, flip_batch


def create_garment_image():
    image = np.full((320, 256, 3), 200, np.uint8)
    image[60:260, 60:200] = (200, 30, 30)
    return image


def run_training(data_directory, *options):
    paths = [data_directory, "-o", data_directory / "model", "--work", data_directory / "work"]
    CliRunner().invoke(app, ["train", "flat", *map(str, [*paths, *options])], catch_exceptions=False)


@pytest.fixture
def views(data_directory):
    image = create_garment_image()
    snapshot = GarmentPhoto(image, "trousers", create_masks(image[..., 1] < 100))
    catalog = {"product": [], "worn": [], "cutout": []}
    generator = ViewGenerator([snapshot], catalog, [data_directory / "street/labelled/1.jpg"], seed=0)
    return default_collate([generator.create_view(index) for index in range(24)])


def test_synthetic_keypoints_are_pairs_from_left_to_right():
    for seed in range(100):
        keypoints = draw_garment_shape(np.random.default_rng(seed), on_mannequin=seed % 2 == 0).keypoints
        assert (keypoints[::2, 0] < 0).all() and (keypoints[1::2, 0] > 0).all()


@pytest.mark.parametrize("transform", [dict, flip_batch])
def test_armpits_enclose_the_garment_mask(views, transform):
    batch = transform(views)
    has_keypoints = batch["keypoints"][:, 0, 0] >= 0
    assert 3 < has_keypoints.sum() < len(has_keypoints)
    assert (batch["keypoints"][~has_keypoints] == -1).all()
    for masks, keypoints in zip(batch["masks"][has_keypoints], batch["keypoints"][has_keypoints], strict=True):
        left, right = keypoints[4:6] * torch.tensor(masks.shape[:0:-1])
        assert left[0] < right[0]
        assert masks[0, int(max(left[1], right[1])), int(left[0]) + 2 : int(right[0]) - 1].mean() > 0.9


def test_unlabelled_targets_get_no_gradient(views):
    model = FlatModel(FlatConfig(encoder_width=8, width=8, depth=1, detail_width=4, predicts_outerwear=True))
    for has_keypoints in (False, True):
        batch = {name: values[(views["keypoints"][:, 0, 0] >= 0) == has_keypoints] for name, values in views.items()}
        batch |= {"pixel_values": batch["image"] / 255, "encoder_features": torch.randn(len(batch["kind"]), 8, 20, 16)}
        compute_flat_loss(model, batch).backward()
        gradients = model.keypoint_head.weight.grad, model.outerwear_head.weight.grad
        assert [bool(gradient.any()) for gradient in gradients] == [has_keypoints] * 2
        assert model.classifier.weight.grad.any()


def test_the_command_fine_tunes_on_a_shops_photos(data_directory):
    with pytest.raises(TryOnError, match="no photos in KIND"):
        run_training(data_directory)
    for name in ("garments/jacket", "catalog"):
        (data_directory / name).mkdir(parents=True)
    Image.fromarray(create_garment_image()).save(data_directory / "garments/jacket/a.JPG")
    (data_directory / "catalog/index.csv").write_text(f"file,name\n{PERSON},T-shirt\n")
    run_training(data_directory, "--init", BUNDLED / "flat", "--steps", 2, "--batch-size", 2)
    initial, trained = (FlatModel.from_pretrained(path) for path in (BUNDLED / "flat", data_directory / "model"))
    assert trained(**trained.sample_inputs()).outerwear_logit.shape == (1,)
    assert 0 < (trained.project.weight - initial.project.weight).abs().max() < 0.01
