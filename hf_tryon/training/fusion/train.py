"""The fusion model's batches, loss and schedule."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_tryon.models.fusion import FusionConfig, FusionModel
from hf_tryon.training.discriminators import PatchDiscriminator, compute_adversarial_loss
from hf_tryon.training.fusion.crop_sampler import CropSampler
from hf_tryon.training.fusion.dataset import GUIDE_CHANNELS, INPUT_CHANNELS, MASK_CHANNELS, TARGET_CHANNELS, PairDataset
from hf_tryon.training.losses import ADVERSARIAL_WEIGHT, PerceptualLoss
from hf_tryon.training.model_utils import initialize_model
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

BATCH_SIZE = 4
CROP_SIZE_PX = 112
LEARNING_RATE = 2e-3
SKIN_WEIGHT = 3  # generated skin is a small but conspicuous region
SKIN_TINT_WEIGHT = 0.0  # otherwise the model tints skin with the color of adjacent cloth
SHARPNESS_WEIGHT = 2
SHARPNESS_CELL_PX = 16
BATCH_KINDS = ("photo", "frame", "photo", "distant frame", "frame")  # in rotation


def train_fusion(
    data_directory: Path,
    output_directory: Path,
    work_directory: Path,
    steps: int,
    source_count: int,
    seed: int,
    init_directory: Path | None,
) -> None:
    """Train on pairs from `source_count` photos and videos, from random weights or from `init_directory`."""
    torch.manual_seed(seed)
    model = initialize_model(FusionModel, FusionConfig(skin_tint_weight=SKIN_TINT_WEIGHT), init_directory, {})
    crops = CropSampler(PairDataset(data_directory, work_directory / "pairs", source_count, seed).load_pairs())
    discriminator = PatchDiscriminator(4)
    compute_loss = partial(compute_fusion_loss, PerceptualLoss(), discriminator)

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        return draw_fusion_batch(crops, BATCH_KINDS[step % len(BATCH_KINDS)], random)

    def get_previews(batch: Batch) -> list[Tensor]:
        return [batch["rendered"], batch["prediction"], batch["target"]]

    config = TrainingConfig(steps, LEARNING_RATE, seed, decay_fraction=0.7, optimizer_class=MuonAdamW)
    if train_model(model, get_batch, compute_loss, config, work_directory / "fusion", discriminator, get_previews):
        model.save_pretrained(output_directory)


def draw_fusion_batch(crops: CropSampler, kind: str, random: np.random.Generator) -> Batch:
    """A "photo" has the pairs' scale. A "frame" has guides at half that, and a "distant frame" is at half that."""
    stride = 2 if kind == "distant frame" else 1
    layers = torch.stack([crops.draw_crop(stride * CROP_SIZE_PX, random) for _ in range(BATCH_SIZE)])
    layers = F.avg_pool2d(layers, stride)
    return {
        "target": layers[:, TARGET_CHANNELS],
        "rendered": layers[:, INPUT_CHANNELS],
        "masks": layers[:, MASK_CHANNELS],
        "guides": F.avg_pool2d(layers[:, GUIDE_CHANNELS], 2 if kind == "frame" else 1),
        "detail": torch.tensor(kind == "photo"),
    }


def compute_fusion_loss(perceptual: PerceptualLoss, discriminator: nn.Module, model: nn.Module, batch: Batch) -> Tensor:
    """Equation 8, with a term against blur, and without the cross entropy, which belongs to the flow model."""
    prediction = model(batch["rendered"], batch["masks"], batch["guides"], bool(batch["detail"])).image
    target, skin = batch["target"], batch["masks"][:, 1:2]
    batch |= {"prediction": prediction, "real": torch.cat([target, skin], 1), "fake": torch.cat([prediction, skin], 1)}
    return (
        ADVERSARIAL_WEIGHT * compute_adversarial_loss(discriminator(batch["fake"]), real=True)
        + perceptual(prediction, target)
        + ((prediction - target).abs() * (1 + SKIN_WEIGHT * skin)).mean()
        + SHARPNESS_WEIGHT * F.l1_loss(_measure_sharpness(prediction), _measure_sharpness(target))
    )


def _measure_sharpness(images: Tensor) -> Tensor:
    """Return the mean high-frequency amplitude of each cell. Blur lowers it, and a small displacement does not."""
    gray = images.mean(1, keepdim=True)
    return F.avg_pool2d((gray[..., 1:-1, 1:-1] - F.avg_pool2d(gray, 3, 1)).abs(), SHARPNESS_CELL_PX, ceil_mode=True)
