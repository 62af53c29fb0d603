"""The relighting model's loss and schedule."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hf_tryon.models.relighting import RelightingConfig, RelightingModel
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.relighting.dataset import load_examples
from hf_tryon.training.relighting.sampler import CropSampler
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

INPUT_NAMES = "pixel_values", "known", "layout", "joints", "skin_color", "luminances", "lighting"
BATCH_SIZE = 12
LEARNING_RATE = 5e-3
VALIDATION_INTERVAL = 40  # one example in this many is held out
CHROMA_WEIGHT = 2
CLOTH_WEIGHT = 0.45
GRADIENT_WEIGHTS = {1: 1.0, 3: 1.2}  # by the distance in pixels over which a difference is taken


def train_relighting(data_directory: Path, output_directory: Path, work_directory: Path, steps: int, seed: int) -> None:
    """Train on the photos of people under `data_directory`, and save the model in `output_directory`."""
    examples = load_examples(data_directory, work_directory / "examples", RelightingConfig.px_per_cm)
    torch.manual_seed(seed)
    model = RelightingModel(RelightingConfig(uses_tone_curve=True))
    sampler = CropSampler([example for index, example in enumerate(examples, 1) if index % VALIDATION_INTERVAL])

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        return sampler.draw_batch(BATCH_SIZE, random)

    config = TrainingConfig(
        steps, LEARNING_RATE, seed, decay_fraction=0.7, checkpoint_interval=200, optimizer_class=MuonAdamW
    )
    if train_model(model, get_batch, compute_relighting_loss, config, work_directory, None, _get_previews):
        model.save_pretrained(output_directory)


def compute_relighting_loss(model: nn.Module, batch: Batch) -> Tensor:
    """Sum the L1 errors of shading and of its spatial differences, for skin and for plain cloth."""
    output = model(**{name: batch[name] for name in INPUT_NAMES})
    batch |= {"predicted_skin": output.skin, "predicted_cloth": output.cloth_log_shading}
    skin_error = to_tone(output.skin) - to_tone(batch["pixel_values"])
    luminance_error = skin_error.mean(1, keepdim=True)
    return (
        _compute_shading_loss(luminance_error, batch["skin_weight"])
        + CHROMA_WEIGHT * _compute_weighted_mean((skin_error - luminance_error).abs(), batch["skin_weight"])
        + CLOTH_WEIGHT
        * _compute_shading_loss(output.cloth_log_shading - batch["cloth_log_shading"], batch["cloth_weight"])
    )


def _compute_shading_loss(error: Tensor, weight: Tensor) -> Tensor:
    loss = _compute_weighted_mean(error.abs(), weight)
    for distance, factor in GRADIENT_WEIGHTS.items():
        for axis in (2, 3):
            length = error.shape[axis] - distance
            difference = error.narrow(axis, distance, length) - error.narrow(axis, 0, length)
            pair_weight = weight.narrow(axis, distance, length).minimum(weight.narrow(axis, 0, length))
            loss = loss + factor * _compute_weighted_mean(difference.abs(), pair_weight)
    return loss


def _compute_weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).mean() / (weight.mean() + 1e-4)


def _get_previews(batch: Batch) -> list[Tensor]:
    skin, face, upper, lower, _ = batch["layout"].split(1, 1)
    rest = 1 - batch["layout"].sum(1, keepdim=True)
    pairs = [
        (batch["pixel_values"].lerp(batch["skin_color"][..., None, None], 1 - batch["known"]), 0 * skin),
        (batch["predicted_skin"], batch["predicted_cloth"]),
        (batch["pixel_values"], batch["cloth_log_shading"]),
    ]
    return [
        skin * color + face * batch["pixel_values"] + (0.55 * upper + 0.4 * lower) * shading.exp() + rest
        for color, shading in pairs
    ]
