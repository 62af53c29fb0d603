"""Frontalization: the mapping from a symmetric torso that faces the camera to the torso in a source image.

The pose model misses most of a turn, so the yaw is the one that makes the garment itself most symmetric.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    DELTOID_HEIGHT_CM,
    SIDE_SIGNS,
    TORSO_HALF_WIDTH_CM,
    TORSO_ROWS_CM,
    project_half_width,
)
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import IS_CHEST_ROW, Torso
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM, create_panel_grid
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import EPSILON, compute_magnitude, interpolate_1d, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.resampling import sample_image

CHEST_DEPTH_RATIO = 0.72  # of its distance from the spine's plane to its half width
CHEST_RISE_CM = 22  # below the shoulder line, where the chest reaches that depth
SHOULDER_TILT_END_Y_CM = 30
NECK_INFLUENCE_X_RANGE_CM = 17, 8  # over which the neck's offset from the shoulders fades in
NECK_INFLUENCE_Y_RANGE_CM = 12, -6
CENTER_SIGMA_ROWS = 2.5
MIN_SHOULDER_SPAN_CM = 15
MIN_FORESHORTENING = 0.7  # source width per frontal width; the far side would be enlarged into streaks below it

# The search.
YAWS = np.radians(np.linspace(-45, 45, 15))
NECK_SHIFTS_CM = np.linspace(-2.4, 2.4, 5)
POSE_YAW_FACTOR = 1.5  # the true yaw over the pose model's
YAW_DEVIATION = math.radians(16)
NECK_DEVIATION_CM = 1.4
SOURCE_ORIGIN_CM, SOURCE_SIZE_CM, SOURCE_PX_PER_CM = np.array([-24.0, -16]), np.array([48.0, 52]), 3
CHEST_ORIGIN_CM, CHEST_SIZE_CM, CHEST_PX_PER_CM = np.array([-12.0, -8]), np.array([24.0, 36]), 1.5
DETAIL_SIGMAS_CM = 0.5, 2.5
OUTLINE_WEIGHT = 5.5  # of the log of the fraction of the skin whose mirror image is cloth
OUTLINE_PRIOR = 0.006, 0.02  # fractions of the chest that are added to its numerator and its denominator
TEXTURE_WEIGHT = 6  # of the correlation between the halves
TEXTURE_NOISE = 0.012
# The same for the mask of a large print, which centers lettering. A small logo is often on one side.
PRINT_WEIGHT = 16
PRINT_NOISE = 0.2
PRINT_CONTRAST_RANGE = 0.08, 0.16
PRINT_AREA_RANGE_CM2 = 130, 220


@dataclass(frozen=True)
class FrontalView:
    """`source` as seen from the front, if its chest is turned by `yaw` radians toward +x.

    Attributes:
        neck_shift_cm: Correction to the x of the neck of `source`.
        is_one_piece: Whether the rotation ends at the waist, where an unrotated skirt continues the top.
    """

    source: Torso
    yaw: float
    neck_shift_cm: float = 0
    is_one_piece: bool = False

    @classmethod
    def from_symmetry(cls, body: Body, is_one_piece: bool = False) -> Self:
        """Return the posterior mean of the view, given the pose and the symmetry of the top that `body` wears."""
        features = _compute_symmetry_features(body)
        grid = create_panel_grid(CHEST_ORIGIN_CM, CHEST_SIZE_CM, CHEST_PX_PER_CM, features.device)
        unshifted = torch.stack([cls(body.torso, yaw).to_source(grid) for yaw in YAWS])
        shifts = torch.stack([_get_neck_influence(*grid), torch.zeros_like(grid[0])])
        points = (unshifted[:, None] + grid.new_tensor(NECK_SHIFTS_CM)[:, None, None, None] * shifts).flatten(0, 1)
        candidates = np.array(list(product(YAWS, NECK_SHIFTS_CM)))
        pose_yaw = math.asin(math.sin(body.skeleton.yaw)) * np.sign(math.cos(body.skeleton.yaw))
        prior = np.clip(POSE_YAW_FACTOR * pose_yaw, YAWS[0], YAWS[-1]), 0
        costs = _compute_asymmetry_costs(_sample_features(features, points)).cpu().numpy()
        costs += np.square((candidates - prior) / (YAW_DEVIATION, NECK_DEVIATION_CM)).sum(1) / 2
        yaw, neck_shift_cm = np.average(candidates, 0, np.exp(costs.min() - costs) ** 2).tolist()
        return cls(body.torso, yaw, neck_shift_cm, is_one_piece)

    @cached_property
    def torso(self) -> Torso:
        """The frontal torso."""
        source = self.source
        neck, shoulders = (
            np.stack([SIDE_SIGNS * np.ptp(pair[:, 0]) / 2 * scale, np.full(2, pair[:, 1].mean())], 1)
            for pair, scale in ((source.neck, 1), (source.shoulders, 1 / math.cos(self.yaw)))
        )
        widening = TORSO_HALF_WIDTH_CM / project_half_width(TORSO_HALF_WIDTH_CM, self.yaw)
        return replace(
            source, neck=neck, shoulders=shoulders, neck_lean=0, sides=(source.sides - self._centers) * widening
        )

    @cached_property
    def _centers(self) -> np.ndarray:
        """The x of the source's axis at `TORSO_ROWS_CM`."""
        return gaussian_filter1d(self.source.sides.mean(0), CENTER_SIGMA_ROWS, mode="nearest")

    def to_source(self, points_cm: Tensor) -> Tensor:
        """Map the axis-aligned grid `points_cm` (2, H, W) on `torso` to the source's body coordinates."""
        x, y = points_cm[0, :1], points_cm[1, :, :1]
        source, torso = self.source, self.torso
        rows = np.r_[0, TORSO_ROWS_CM]
        shoulder_center = source.shoulders[:, 0].mean()
        center = interpolate_1d(y, rows, np.r_[shoulder_center, self._centers])
        neck_x = source.neck[:, 0].mean() + self.neck_shift_cm - shoulder_center
        center = center + neck_x * _get_neck_influence(x, y)

        half_width = interpolate_1d(y, rows, np.r_[torso.shoulders[1, 0], np.ptp(torso.sides, axis=0) / 2])
        shoulder_line = np.array([torso.neck[1], torso.shoulders[1] - (0, DELTOID_HEIGHT_CM)])
        below_shoulders_cm = y - interpolate_1d(x.abs(), np.sort(shoulder_line[:, 0]), shoulder_line[:, 1])
        chest_cm = np.ptp(torso.sides, axis=0)[IS_CHEST_ROW].mean() / 2
        depth_cm = CHEST_DEPTH_RATIO * chest_cm * (1 - linear_step(below_shoulders_cm, CHEST_RISE_CM, 0).square())
        # The cross section is a parabola, which continues along its tangent where it becomes too foreshortened.
        lateral = (x / half_width).clamp(-1, 1) * np.sign(self.yaw)
        tangent_start = (math.cos(self.yaw) - MIN_FORESHORTENING) / (
            2 * CHEST_DEPTH_RATIO * abs(math.sin(self.yaw)) + EPSILON
        )
        depth_cm *= 1 - lateral.square() + (lateral - tangent_start).clamp(min=0).square()
        if self.is_one_piece:
            depth_cm *= linear_step(y, DRESS_WAIST_Y_CM, TORSO_ROWS_CM[0])

        span, drop = np.diff(source.shoulders, axis=0)[0]
        tilt = drop / max(span, MIN_SHOULDER_SPAN_CM) * linear_step(y, SHOULDER_TILT_END_Y_CM, 0)
        foreshortened_x = x * math.cos(self.yaw)
        return torch.stack([center + foreshortened_x + depth_cm * math.sin(self.yaw), y + tilt * foreshortened_x])


def _get_neck_influence(x: Tensor, y: Tensor) -> Tensor:
    return linear_step(x.abs(), *NECK_INFLUENCE_X_RANGE_CM) * linear_step(y, *NECK_INFLUENCE_Y_RANGE_CM)


def _compute_symmetry_features(body: Body) -> Tensor:
    """Return (7, h, w) in body coordinates: the torso's cloth and skin, and the cloth's interior, detail and print."""
    grid = create_panel_grid(SOURCE_ORIGIN_CM, SOURCE_SIZE_CM, SOURCE_PX_PER_CM, body.image.device)
    points = body.skeleton.to_px(grid.permute(1, 2, 0).cpu().numpy()) / body.segmentation.image_size
    mattes = body.mattes
    color, garment, skin, arms, on_arm = (
        sample_image(layer, layer.new_tensor(points).permute(2, 0, 1), padding_mode="zeros")
        for layer in (body.image, mattes.garment, mattes.skin, mattes.arms, body.segmentation.on_arm)
    )
    cloth, skin = garment * (1 - on_arm), skin + arms * (1 - on_arm)
    interior = linear_step(gaussian_blur(cloth, 1), 0.9, 1)
    fine, coarse = (blur_weighted(color, interior, sigma * SOURCE_PX_PER_CM) for sigma in DETAIL_SIGMAS_CM)
    contrast = blur_weighted(compute_magnitude(fine - coarse), interior, DETAIL_SIGMAS_CM[1] / 2 * SOURCE_PX_PER_CM)
    print_mask = linear_step(contrast, *PRINT_CONTRAST_RANGE)
    area_cm2 = (print_mask * interior).sum() / SOURCE_PX_PER_CM**2
    print_mask = (print_mask - compute_mean_color(print_mask, interior)) * linear_step(area_cm2, *PRINT_AREA_RANGE_CM2)
    return torch.cat([cloth, skin, interior, fine - coarse, print_mask])


def _sample_features(features: Tensor, points_cm: Tensor) -> Tensor:
    """Sample `features` (C, H, W) at each of the grids `points_cm` (N, 2, h, w). The result is (N, C, h, w)."""
    origin, size = points_cm.new_tensor(np.array([SOURCE_ORIGIN_CM, SOURCE_SIZE_CM]))[..., None, None]
    samples = sample_image(features, ((points_cm - origin) / size).transpose(0, 1).flatten(1, 2))
    return samples.unflatten(1, (len(points_cm), -1)).transpose(0, 1)


def _compute_asymmetry_costs(samples: Tensor) -> Tensor:
    """Return the (N,) negative log likelihoods that the features `samples` (N, 7, h, w) are left-right symmetric."""
    cloth, skin, interior, detail, print_mask = samples.split([1, 1, 1, 3, 1], 1)
    mismatch, match = ((layer * skin.flip(3)).mean((1, 2, 3)) for layer in (2 * cloth, skin))
    outline = (mismatch + OUTLINE_PRIOR[0]) / (mismatch + match + OUTLINE_PRIOR[1])
    overlap = interior * interior.flip(3)
    costs = OUTLINE_WEIGHT * outline.log()
    for layer, weight, noise in ((detail, TEXTURE_WEIGHT, TEXTURE_NOISE), (print_mask, PRINT_WEIGHT, PRINT_NOISE)):
        covariance, variance = ((layer * other * overlap).mean((1, 2, 3)) for other in (layer.flip(3), layer))
        costs -= weight * covariance / (variance + noise**2)
    return costs
