"""The mask deformation network's batches, losses and schedule, and the paper's ablations of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_tryon.errors import TryOnError
from hf_tryon.models.size import SizeConfig, SizeModel
from hf_tryon.models.size.modeling_size import compute_boundary_weight, smooth_labels
from hf_tryon.training.discriminators import PatchDiscriminator, compute_adversarial_loss
from hf_tryon.training.size.dataset import cache_samples, load_batch
from hf_tryon.training.size.pair_format import read_pairs
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

BATCH_SIZE = 8
DISCRIMINATOR_BATCH_SIZE = 2
# The lambdas of equation 1.
MASK_WEIGHT = 10.0
RESIDUAL_WEIGHT = 1.0
ADVERSARIAL_WEIGHT = 0.01
OFF_BOUNDARY_WEIGHT = 0.1  # of a pixel that is not near the outline
DICE_SMOOTHING_CM2 = 150  # keeps the Dice loss of a very small residual from being noise
# The worn size is less certain than the difference between two sizes, so both get the same noise.
WORN_NOISE_CM = 2.0, 1.5, 1.5, 2.0, 2.0
MISSING_MEASUREMENT_PROBABILITY = 0.3


@dataclass(frozen=True)
class Ablation:
    config_overrides: dict[str, bool] = field(default_factory=dict)  # of `SizeConfig`
    mask_loss: Literal["weighted", "bce", "dice"] = "weighted"
    residual_loss: Literal["dice", "mae", "mse"] = "dice"
    adversarial: bool = True


ABLATIONS = {
    "none": Ablation(),
    **{f"no-{part}": Ablation({part: False}) for part in ("grading", "refiner", "person")},
    "no-residual": Ablation({"grading": False, "residual": False}),
    "bce": Ablation(mask_loss="bce"),
    "dice": Ablation(mask_loss="dice"),
    "mae": Ablation(residual_loss="mae"),
    "mse": Ablation(residual_loss="mse"),
    "no-critic": Ablation(adversarial=False),
}


def _compute_pixel_weights(graded: Tensor) -> Tensor:
    """Return the weights of L_W. They favor the band around the outline, where both classes are equally frequent.

    Weighting the garment class would also balance them, but would bias uncertain edges outward.
    """
    weight = compute_boundary_weight(graded).clamp(min=OFF_BOUNDARY_WEIGHT)
    return weight / weight.mean()


def compute_dice_loss(prediction: Tensor, ground_truth: Tensor) -> Tensor:
    """L_D in Milletari's squared form, which also holds for the signed residual."""
    overlap = (2 * prediction * ground_truth).sum((1, 2, 3))
    total = (prediction.square() + ground_truth.square()).sum((1, 2, 3))
    return (1 - (overlap + DICE_SMOOTHING_CM2) / (total + DICE_SMOOTHING_CM2)).mean()


RESIDUAL_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "dice": compute_dice_loss,
    "mae": F.l1_loss,
    "mse": F.mse_loss,
}


def compute_size_loss(
    model: nn.Module, batch: Batch, settings: Ablation, discriminator: nn.Module | None = None
) -> Tensor:
    """Equation 1."""
    ground_truth = batch["target_mask"]
    worn = batch["pixel_values"]
    output = model(worn, batch["worn"], batch["target"], batch["graded"], batch["person"])
    batch["prediction"] = output.mask
    if settings.mask_loss == "dice":
        mask_loss = compute_dice_loss(output.logits.sigmoid(), smooth_labels(ground_truth))
    else:
        weight = _compute_pixel_weights(batch["graded"]) if settings.mask_loss == "weighted" else None
        mask_loss = F.binary_cross_entropy_with_logits(output.logits, smooth_labels(ground_truth), weight)
    residual_loss = RESIDUAL_LOSSES[settings.residual_loss](output.residual, ground_truth - worn)
    loss = MASK_WEIGHT * mask_loss + RESIDUAL_WEIGHT * residual_loss
    if discriminator:
        for name, mask in (("real", ground_truth), ("fake", output.mask)):
            batch[name] = torch.cat([mask, worn], 1)[:DISCRIMINATOR_BATCH_SIZE]
        loss = loss + ADVERSARIAL_WEIGHT * compute_adversarial_loss(discriminator(batch["fake"]), real=True)
    return loss


def augment_batch(batch: Batch, random: np.random.Generator) -> Batch:
    """Flip at random, and add noise to the sizes. The coordinates follow the spine, so there is no rotation."""
    if random.random() < 0.5:
        batch = {name: values.flip(3) if values.ndim == 4 else values for name, values in batch.items()}
    noise = random.normal(0, WORN_NOISE_CM, batch["worn"].shape)
    is_unchanged = (batch["worn"] == batch["target"]).numpy()
    noise[is_unchanged & (random.random(noise.shape) < MISSING_MEASUREMENT_PROBABILITY)] = np.nan
    return batch | {name: batch[name] + torch.from_numpy(noise).float() for name in ("worn", "target")}


def train_size(
    directories: list[Path], output_directory: Path, work_directory: Path, steps: int, seed: int, ablation: str
) -> None:
    """Train on the pairs in `directories` that are not held out. Their tensors are cached in `work_directory`."""
    if ablation not in ABLATIONS:
        raise TryOnError(f"There is no ablation {ablation!r}. Choose from {', '.join(ABLATIONS)}.")
    pair_sets = {path: [pair for pair in read_pairs(path) if not pair.held_out] for path in directories}
    paths = [path for pair_set in pair_sets.items() for path in cache_samples(*pair_set, work_directory / "pairs")]
    if not paths:
        raise TryOnError("All of these pairs are held out, so there is nothing to train on. Add another directory.")
    torch.manual_seed(seed)
    settings = ABLATIONS[ablation]
    model = SizeModel(SizeConfig.from_dict(settings.config_overrides))
    discriminator = PatchDiscriminator(2, width=8) if settings.adversarial else None

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        indices = random.integers(len(paths), size=BATCH_SIZE)
        return augment_batch(load_batch([paths[index] for index in indices]), random)

    def get_previews(batch: Batch) -> list[Tensor]:
        return [torch.cat([batch[name], *[batch["target_mask"]] * 2], 1) for name in ("graded", "prediction")]

    compute_loss = partial(compute_size_loss, settings=settings, discriminator=discriminator)
    config = TrainingConfig(steps, learning_rate=1.5e-3, seed=seed, decay_fraction=0.6, checkpoint_interval=250)
    if train_model(model, get_batch, compute_loss, config, work_directory / ablation, discriminator, get_previews):
        model.save_pretrained(output_directory)
