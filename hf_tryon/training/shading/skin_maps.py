"""Maps of bare skin in the frame of each body part: the normalized log shading, and the mask of where it is valid."""

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ANKLE_CM,
    ARM_POSITIONS_CM,
    CROTCH_CM,
    KNEE_CM,
    LEG_POSITIONS_CM,
    SIDE_SIGNS,
    WRIST_CM,
)
from hf_tryon.garment.source import remove_fringe
from hf_tryon.garment.worn.sampler import WornSampler
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.curve_fitting import interpolate_points
from hf_tryon.ops.filters import blur_weighted
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.rendering.part_frames import (
    ARM_PANEL_ORIGIN,
    ARM_PANEL_SIZE,
    LEG_PANEL_ORIGIN,
    LEG_PANEL_SIZE,
    create_chest_frame,
)

SKIN_CONTRAST = 0.19  # the standard deviation of log luminance on light skin in soft light
MAX_CONTRAST_GAIN = 1.3
MAX_LATERAL_RADII = 0.95
CAST_SHADOW_PX = 5  # of a hand or of hair on an arm
HEM_SHADOW_PX = 10
LEG_HAIR_SIGMA_PX = 1.5  # away from the knee, most finer detail is hair
LEG_DETAIL_WEIGHT = 0.3


def extract_chest(sampler: WornSampler, size: tuple[int, int]) -> Tensor:
    grid = create_chest_frame(sampler.body.torso).create_grid_cm(*size, sampler.body.image.device)
    layers = sampler.sample(grid.permute(1, 2, 0).cpu().numpy())
    return _compute_shading(layers.color, _find_interior(sampler, (layers.skin + layers.arms) * (1 - layers.occluded)))


def extract_arm(sampler: WornSampler, side: int, size: tuple[int, int]) -> Tensor:
    arm = sampler.body.arms[side]
    radii, positions = _get_cell_centers(ARM_PANEL_ORIGIN, ARM_PANEL_SIZE, size)
    profiles = np.stack([arm.center, arm.radius, minimum_filter1d(arm.visibility, 5)], 1)
    center, radius, visibility = interpolate_points(positions, ARM_POSITIONS_CM, profiles).T[..., None]
    layers = sampler.sample(sampler.body.arm_axes[side].get_points(positions, center + radius * radii))
    is_usable = ((visibility > 0.4) | (positions < 8)[:, None]) & (positions < WRIST_CM - 2)[:, None]
    visible = (1 - dilate_mask(layers.occluded, CAST_SHADOW_PX)) * (1 - layers.forearms[1 - side])
    valid = _find_interior(sampler, (layers.arms + layers.skin) * visible)
    return _compute_shading(layers.color, valid * valid.new_tensor(is_usable & (np.abs(radii) < MAX_LATERAL_RADII)))


def extract_leg(sampler: WornSampler, side: int, size: tuple[int, int]) -> Tensor:
    """The segmentation of `sampler` must come from `focus_on_lower_garment`."""
    legs = sampler.body.fitted_legs
    radii, positions = _get_cell_centers(LEG_PANEL_ORIGIN, LEG_PANEL_SIZE, size)
    left, right = interpolate_points(positions, LEG_POSITIONS_CM, legs.edges[side].T).T[..., None]
    axis = legs.get_axes(sampler.body.skeleton.leg_joints)[side]
    layers = sampler.sample(axis.get_points(positions, left + (right - left) * (SIDE_SIGNS[side] * radii + 1) / 2))
    is_usable = ((positions > CROTCH_CM) & (positions < ANKLE_CM - 2))[:, None] & (np.abs(radii) < MAX_LATERAL_RADII)
    valid = _find_interior(sampler, layers.skin * (1 - layers.occluded)) * layers.skin.new_tensor(is_usable)
    shading, valid = _compute_shading(layers.color, valid.minimum(valid.roll(HEM_SHADOW_PX, 1))).split(1)
    smooth_shading = blur_weighted(shading, valid, LEG_HAIR_SIGMA_PX)
    detail_weight = np.interp(np.abs(positions - KNEE_CM), [4, 8], [1, LEG_DETAIL_WEIGHT])
    return torch.cat([smooth_shading.lerp(shading, shading.new_tensor(detail_weight)[:, None]), valid])


def _get_cell_centers(origin: np.ndarray, extent: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    return [origin[axis] + extent[axis] * (np.arange(count) + 0.5) / count for axis, count in enumerate(size[::-1])]


def _compute_shading(color: Tensor, valid: Tensor) -> Tensor:
    shading = to_tone(color).mean(0, keepdim=True)
    shading = shading - compute_mean_color(shading, valid)
    gain = SKIN_CONTRAST / (compute_mean_color(shading.square(), valid).sqrt() + 1e-3)
    return torch.cat([gain.clamp(max=MAX_CONTRAST_GAIN) * shading, valid])


def _find_interior(sampler: WornSampler, mask: Tensor) -> Tensor:
    return remove_fringe((mask > 0.7).float(), sampler.px_per_cm)
