"""The flow model's batches, loss and schedule."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from rich.console import Console
from torch import Tensor, nn
from torch.utils.data import default_collate

from hf_tryon.models.flow import VISIBILITY_LABELS, FlowConfig, FlowModel
from hf_tryon.models.pose.fetch import load_pose_model
from hf_tryon.ops.resampling import sample_image
from hf_tryon.training.discriminators import PatchDiscriminator, compute_adversarial_loss
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.flow.dataset import SyntheticSubject
from hf_tryon.training.losses import ADVERSARIAL_WEIGHT, CROSS_ENTROPY_WEIGHT, PerceptualLoss
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model
from hf_tryon.warping.flow_refinement import GRID_SIZE_CM

BATCH_SIZE = 8
LEARNING_RATE = 2e-3
INPUT_NAMES = ("pixel_values", "poses", "source", "backness", "reach")
FLOW_WEIGHT = 0.05  # for each centimeter of error; the paper uses a pretrained flow and gives no weight
HELD_OUT_INTERVAL = 5  # one body in this many is held out
SIGNED_CHANNELS = {"poses": [0, 2, 4, 6, 9], "source": [0], "points": [0]}  # negated by a horizontal flip
MAX_LATERAL_SHIFT = 0.9  # in torso half-widths; `refine_warp` prevents a fold at the side seam


def train_flow(
    output_directory: Path, work_directory: Path, steps: int, body_count: int, seed: int = 0, view_count: int = 14
) -> dict[str, float]:
    """Train on `view_count` views of each of `body_count` bodies. Return the errors on the held-out bodies."""
    pose_model = load_pose_model()

    def render_pairs(index: int) -> Batch:
        pairs = list(SyntheticSubject(pose_model, np.random.default_rng([seed, index])).generate_pairs(view_count))
        return {name: torch.stack([pair[name] for pair in pairs]).half() for name in (pairs[0] if pairs else ())}

    names = [f"{seed}-{view_count}-{index}" for index in range(body_count)]
    pair_sets = load_or_compute_samples(work_directory / "bodies", names, render_pairs, "Rendering bodies")
    held_out = _concatenate_pairs(pair_sets[HELD_OUT_INTERVAL - 1 :: HELD_OUT_INTERVAL] or pair_sets)
    pairs = _concatenate_pairs(
        [pair_set for index, pair_set in enumerate(pair_sets) if (index + 1) % HELD_OUT_INTERVAL]
    )
    torch.manual_seed(seed)
    model = FlowModel(FlowConfig(max_lateral_shift=MAX_LATERAL_SHIFT))
    discriminator = PatchDiscriminator(3, 8)
    compute_loss = partial(compute_flow_loss, PerceptualLoss(), discriminator)

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        indices = random.integers(len(pairs["poses"]), size=BATCH_SIZE)
        samples = [{name: values[index] for name, values in pairs.items()} for index in indices]
        samples = [_recolor_pair(_flip_pair(pair) if random.random() < 0.5 else pair, random) for pair in samples]
        return default_collate(samples)

    def get_previews(batch: Batch) -> list[Tensor]:
        return [batch["pixel_values"], batch["fake"], batch["real"], batch["classes"] / 2]

    config = TrainingConfig(steps, LEARNING_RATE, seed, weight_decay=0.3, decay_fraction=0.7, optimizer_class=MuonAdamW)
    if train_model(model, get_batch, compute_loss, config, work_directory / "flow", discriminator, get_previews):
        model.save_pretrained(output_directory)
    errors = compute_flow_errors(model.cpu(), held_out)
    Console(stderr=True).print(", ".join(f"{name} {value:.3f}" for name, value in errors.items()))
    return errors


def compute_flow_loss(perceptual: PerceptualLoss, discriminator: nn.Module, model: nn.Module, batch: Batch) -> Tensor:
    """The flow's endpoint error, plus equation 8 on the warped garment."""
    output = model(*(batch[name] for name in INPUT_NAMES))
    warped = sample_image(batch["pixel_values"], (batch["source"] + output.flow.detach() + 1) / 2)
    prediction = batch["fake"] = warped * output.gain * batch["is_visible"]
    target = batch["real"] = batch["target"] * batch["is_visible"]
    return (
        FLOW_WEIGHT * _compute_error_cm(batch, output.flow)
        + ADVERSARIAL_WEIGHT * compute_adversarial_loss(discriminator(prediction), real=True)
        + perceptual(prediction, target)
        + F.l1_loss(prediction, target)
        + CROSS_ENTROPY_WEIGHT * F.cross_entropy(output.visibility, batch["classes"][:, 0].long())
    )


@torch.no_grad()
def compute_flow_errors(model: FlowModel, pairs: Batch) -> dict[str, float]:
    """Return the endpoint error in cm and the visibility error rate, of the geometric warp and of the model."""
    output = model(*(pairs[name] for name in INPUT_NAMES))
    errors, is_cloth = {}, pairs["classes"] > 0
    for name, flow_scale in (("geometry", 0), ("learned", 1)):
        hidden = pairs["backness"] + flow_scale * output.hidden > 0.5
        errors[f"{name}_cm"] = float(_compute_error_cm(pairs, flow_scale * output.flow))
        errors[f"{name}_visibility"] = float((hidden != (pairs["classes"] == 2))[is_cloth].float().mean())
    return errors


def _compute_error_cm(batch: Batch, flow: Tensor) -> Tensor:
    offset_cm = (batch["source"] + flow - batch["points"]) * flow.new_tensor(GRID_SIZE_CM)[:, None, None] / 2
    is_visible = batch["classes"][:, 0] == VISIBILITY_LABELS.index("visible")
    return (offset_cm.square().sum(1) + 0.01).sqrt()[is_visible].mean()


def _concatenate_pairs(pair_sets: list[Batch]) -> Batch:
    pair_sets = [pair_set for pair_set in pair_sets if pair_set]
    return {name: torch.cat([pair_set[name] for pair_set in pair_sets]).float() for name in pair_sets[0]}


def _flip_pair(pair: Batch) -> Batch:
    pair = {name: values.flip(2) for name, values in pair.items()}
    for name, channels in SIGNED_CHANNELS.items():
        pair[name][channels] *= -1
    return pair


def _recolor_pair(pair: Batch, random: np.random.Generator) -> Batch:
    order, gain = random.permutation(3).tolist(), random.uniform(0.4, 1.1)
    return pair | {name: pair[name][order] * gain for name in ("pixel_values", "target")}
