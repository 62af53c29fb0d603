"""Random crops of the examples, in which a random part of the skin is hidden from the model."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import default_collate

from hf_tryon.models.relighting.modeling_relighting import LayoutChannel
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import create_unit_grid, resize_image, sample_image
from hf_tryon.ops.tone_curve import from_tone, to_tone
from hf_tryon.training.cell_sampler import CellSampler
from hf_tryon.training.relighting.dataset import (
    CLOTH_SHADING_CHANNEL,
    CLOTH_SHADING_RANGE,
    CLOTH_VALID_CHANNEL,
    HAND_CHANNEL,
    SKIN_COLOR_CHANNELS,
    SKIN_VALID_CHANNEL,
    describe_lighting,
)
from hf_tryon.training.trainer import Batch

CROP_SIZE = 144, 112
CELL_SIZE_PX = 8  # of the grid from which a crop's center is drawn
CLOTH_WEIGHT = 0.1  # of a cell of plain cloth, relative to a cell of skin
TORSO_SKIN_WEIGHT = 3  # bare shoulders and chests are rare
TORSO_RADIUS_PX = 48  # around the neck
CENTER_DEVIATION_PX = 14
LOG_ZOOM_RANGE = -0.18, 0.18
LOG_WIDTH_RANGE = -0.2, 0.08  # the photos lack broad bodies
ROTATION_DEVIATIONS = 0.1, 0.1, 0.1, 0.35  # in radians; one is drawn for each crop
JOINT_NOISE_PX = 1.5
HOLE_CELL_PX = 56
HOLE_BIAS_RANGE = -0.5, 2.5  # in standard deviations of the random field that selects the hidden skin
HIDDEN_HAND_PROBABILITY = 0.15
DARKER_SKIN_PROBABILITY = 0.35
SKIN_ABSORPTION = 0.45, 0.5, 0.52  # of R, G and B, at the darkest simulated tone
COLORED_LIGHT_PROBABILITY, MAX_LOG_TINT = 0.12, 1.5
SKIN_TONE_NOISE = 0.04
KNOWN_SKIN_WEIGHT = 0.3
MAX_LIGHTING_SCORE = 3


class CropSampler:
    def __init__(self, examples: Sequence[Batch]) -> None:
        self.examples = examples
        self.cells = CellSampler([_compute_cell_weights(example) for example in examples])
        terms = np.array([describe_lighting(example) for example in examples])
        scores = (terms - np.nanmean(terms, 0) * [0, 1, 1]) / (np.nanstd(terms, 0) + 1e-6)
        self.lighting = torch.tensor(np.nan_to_num(scores).clip(-MAX_LIGHTING_SCORE, MAX_LIGHTING_SCORE)).float()

    def draw_batch(self, batch_size: int, random: np.random.Generator) -> Batch:
        """Return the model's arguments, and the targets and weights of the loss."""
        indices = self.cells.draw_indices(batch_size, random)
        return default_collate([self._draw_sample(index, random) for index in indices])

    def _draw_sample(self, index: int, random: np.random.Generator) -> Batch:
        example = self.examples[index]
        x_sign = random.choice([-1.0, 1.0])
        points, joints = _draw_crop(example, self.cells.draw_cell(index, random), x_sign, random)
        maps = sample_image(example["maps"] / 255, points)
        is_inside = ((points > 0) & (points < 1)).all(0, keepdim=True).float()
        layout, hands, valid_skin = maps[: len(LayoutChannel)], maps[HAND_CHANNEL, None], maps[SKIN_VALID_CHANNEL, None]
        skin, face = layout[:2].split(1)
        noise = torch.tensor(random.normal(size=(1, *(side // HOLE_CELL_PX + 2 for side in CROP_SIZE)))).float()
        hidden = (resize_image(noise, CROP_SIZE) + random.uniform(*HOLE_BIAS_RANGE) > 0) * (1 - face)
        hidden *= 1 - hands * (random.random() > HIDDEN_HAND_PROBABILITY)
        hidden_fraction = (hidden * skin).sum() / ((skin * (1 - hands)).sum() + 1)
        skin_color = example["skin_colors"][0].lerp(example["skin_colors"][1], hidden_fraction.clamp(max=1))

        darkness = random.uniform(0.2, 1.1) * (random.random() < DARKER_SKIN_PROBABILITY)
        gain = (1 - darkness * np.array(SKIN_ABSORPTION)) * random.uniform(0.75, 1.1) * random.normal(1, 0.025, 3)
        gain = gain * np.exp(-random.uniform(0, MAX_LOG_TINT, 3) * (random.random() < COLORED_LIGHT_PROBABILITY))
        new_color = (skin_color ** (1 + 0.45 * darkness) * torch.tensor(gain).float()).clamp(max=1)
        tone_offset = (to_tone(new_color) - to_tone(skin_color))[:, None, None]
        low, high = CLOTH_SHADING_RANGE
        near_skin, near_cloth = gaussian_blur(maps[[SKIN_VALID_CHANNEL, CLOTH_VALID_CHANNEL]], 2).split(1)
        return {
            "pixel_values": from_tone(to_tone(maps[SKIN_COLOR_CHANNELS]) + tone_offset).clamp(0, 1),
            "known": (valid_skin * (1 - hidden) > 0.5) * is_inside,
            "layout": layout,
            "joints": joints + torch.tensor(random.normal(0, JOINT_NOISE_PX, joints.shape)).float(),
            "skin_color": from_tone(to_tone(new_color) + random.normal(0, SKIN_TONE_NOISE)),
            "luminances": example["luminances"],
            "lighting": self.lighting[index] * torch.tensor([x_sign, 1, 1]).float(),
            "skin_weight": linear_step(near_skin, 0.02, 0.5)
            * (1 - face)
            * hidden.clamp(min=KNOWN_SKIN_WEIGHT)
            * is_inside,
            "cloth_log_shading": low + (high - low) * maps[CLOTH_SHADING_CHANNEL, None],
            "cloth_weight": linear_step(near_cloth, 0.02, 0.6) * is_inside,
        }


def _compute_cell_weights(example: Batch) -> np.ndarray:
    maps = example["maps"][[LayoutChannel.SKIN, HAND_CHANNEL, CLOTH_VALID_CHANNEL]] / 255
    skin, hands, cloth = F.avg_pool2d(maps, CELL_SIZE_PX).numpy()
    centers = CELL_SIZE_PX * (np.moveaxis(np.indices(skin.shape)[::-1], 0, -1) + 0.5)
    is_torso = np.linalg.norm(centers - example["joints"][:, 0].mean(0).numpy(), axis=2) < TORSO_RADIUS_PX
    weights = (skin - hands).clip(0) * np.where(is_torso, TORSO_SKIN_WEIGHT, 1) + CLOTH_WEIGHT * cloth
    return weights.astype(float) + 1e-9


def _draw_crop(
    example: Batch, cell: tuple[int, int], x_sign: float, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Return the points (2, H, W) at which to sample a random affine crop near `cell`, and the joints in its pixels."""
    center = torch.tensor(
        CELL_SIZE_PX * (np.array(cell[::-1]) + 0.5) + random.normal(0, CENTER_DEVIATION_PX, 2)
    ).float()
    angle = random.normal(0, random.choice(ROTATION_DEVIATIONS))
    scales = np.exp(random.uniform(*LOG_ZOOM_RANGE) + np.array([random.uniform(*LOG_WIDTH_RANGE), 0]))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    axes = torch.tensor(rotation * scales * [x_sign, 1]).float()
    crop_size, photo_size = torch.tensor([CROP_SIZE[::-1], example["maps"].shape[:0:-1]])
    offsets = (create_unit_grid(*CROP_SIZE, center.device).permute(1, 2, 0) - 0.5) * crop_size
    points = ((offsets @ axes.T + center) / photo_size).permute(2, 0, 1)
    joints = (example["joints"] - center) @ axes.inverse().T + crop_size / 2
    return points, joints
