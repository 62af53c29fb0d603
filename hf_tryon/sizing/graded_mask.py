"""The mask of a top after a grade, as the mask deformation network sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, TORSO_COLUMNS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.grade import Grade
from hf_tryon.models.size.modeling_size import ABOVE_SHOULDERS, HEIGHT, WIDTH
from hf_tryon.ops.curve_fitting import interpolate_points
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.resampling import sample_image
from hf_tryon.sizing.top_outline import TopOutline, get_arm_points

ORIGIN_PX = np.array([WIDTH / 2, ABOVE_SHOULDERS]) - 0.5
YOKE_RANGE_CM = 2, 6  # the y over which the yoke gives way to the sleeves
MIN_OCCLUDED_Y_CM = 10
MAX_SLEEVE_EASE_CM = 9
MIN_SLEEVE_INDEX = 5  # into ARM_POSITIONS_CM


@dataclass(frozen=True)
class MaskFrame:
    """The network's view of `body`: upright along the spine, at one pixel per true centimeter."""

    body: Body
    cm_per_unit: float

    @property
    def points(self) -> np.ndarray:
        """(HEIGHT, WIDTH, 2) body coordinates of the pixels."""
        return (np.indices((WIDTH, HEIGHT)).T - ORIGIN_PX) / self.cm_per_unit

    def to_px(self, points: np.ndarray) -> np.ndarray:
        """Convert body coordinates (..., 2) to pixels, whose centers are integers."""
        return points * self.cm_per_unit + ORIGIN_PX

    @cached_property
    def outline(self) -> TopOutline:
        return TopOutline.from_body(self.body)

    @cached_property
    def worn_mask(self) -> Tensor:
        return self.create_mask(Grade.create_identity())

    @cached_property
    def person_planes(self) -> Tensor:
        """(4, HEIGHT, WIDTH) masks of the silhouette, bare skin, arms and lower body."""
        segmentation = self.body.segmentation
        probabilities = segmentation.probabilities
        silhouette = 1 - probabilities[Region.BACKGROUND]
        skin = probabilities[[Region.SKIN, Region.ARM, Region.HAND]].sum(0)
        planes = [silhouette, skin, segmentation.on_arm[0] * silhouette, probabilities[Region.BELOW_GARMENT]]
        return sample_at_body_coordinates(self.body, torch.stack(planes), self._create_grid())

    @torch.inference_mode()
    def create_mask(self, grade: Grade) -> Tensor:
        """Return the (1, HEIGHT, WIDTH) mask of the top after `grade`, including what arms and hair occlude."""
        outline = self.outline
        torso = self.body.torso
        segmentation = self.body.segmentation
        regions = [Region.GARMENT, Region.SKIN, Region.BACKGROUND, Region.BELOW_GARMENT]
        planes = torch.cat([segmentation.probabilities[regions], segmentation.on_arm])
        grid = self._create_grid()
        displacement = grade.compute_torso_displacement(torso, outline.hem.line, grid.permute(1, 2, 0))
        source = grid + displacement.permute(2, 0, 1)
        x, y = source.split(1)
        top, skin, background, lower, on_arm = sample_at_body_coordinates(self.body, planes, source).split(1)
        sleeve = top * on_arm * linear_step(y, *YOKE_RANGE_CM)
        inside = linear_step(torso.compute_inside_distance(source, torso.sides), -0.5, 0.5)
        inside *= linear_step(interpolate_1d(x, TORSO_COLUMNS_CM, outline.hem.line) - y, -0.5, 0.5)
        occluded = (1 - top + sleeve - skin - background - lower).clamp(0, 1) * (y > MIN_OCCLUDED_Y_CM)
        mask = top - sleeve + inside * torch.maximum(occluded, sleeve)
        for side in np.flatnonzero(outline.cuffs).tolist():
            source, is_near_arm = _map_to_source_sleeve(self.body, grade, side, outline.cuffs[side], grid)
            top, *_, on_arm = sample_at_body_coordinates(self.body, planes, source).split(1)
            on_yoke = 1 - linear_step(source[1:], *YOKE_RANGE_CM)
            mask = torch.maximum(mask, top * torch.maximum(on_arm, on_yoke) * is_near_arm)
        return mask.clamp(0, 1)

    def _create_grid(self) -> Tensor:
        return self.body.image.new_tensor(self.points).permute(2, 0, 1)


def sample_at_body_coordinates(body: Body, planes: Tensor, grid: Tensor) -> Tensor:
    """Sample `planes` (C, h, w), which cover `body.image`, at the body coordinates `grid` (2, H, W)."""
    skeleton = body.skeleton
    affine = grid.new_tensor(np.c_[skeleton.axes.T, skeleton.origin] / body.segmentation.image_size[:, None])
    return sample_image(planes, torch.einsum("ij,jhw->ihw", affine[:, :2], grid) + affine[:, 2, None, None])


def _map_to_source_sleeve(body: Body, grade: Grade, side: int, cuff: float, grid: Tensor) -> tuple[Tensor, Tensor]:
    """Return where each point of `grid` (2, H, W) was on a sleeve before `grade`, and whether it is near the arm."""
    radius = body.arms[side].radius
    normals = body.arm_axes[side].normals
    axis = get_arm_points(body, side, ARM_POSITIONS_CM, np.zeros(1))[:, 0]
    source_positions = np.interp(ARM_POSITIONS_CM, *grade.get_sleeve_knots(side, cuff))
    source_axis, source_normals = (interpolate_points(source_positions, ARM_POSITIONS_CM, xy) for xy in (axis, normals))
    growth = grade.sleeves[side] + (radius - np.interp(source_positions, ARM_POSITIONS_CM, radius)).clip(0)
    tangents, source_tangents = (np.gradient(line, axis=0) for line in (axis, source_axis))
    columns = np.c_[axis, normals, tangents, source_axis, source_normals, source_tangents, growth, radius]
    table = grid.new_tensor(columns)
    points = grid.flatten(1).T
    distances, indices = torch.cdist(points, table[:, :2]).min(1)
    center, normal, tangent, source_center, source_normal, source_tangent, profile = table[indices].split(2, 1)
    point_growth, point_radius = profile.split(1, 1)
    lateral = ((points - center) * normal).sum(1, keepdim=True)
    axial = ((points - center) * tangent).sum(1, keepdim=True) / tangent.square().sum(1, keepdim=True).clamp(min=0.05)
    lateral = lateral - point_growth * (lateral / point_radius).clamp(-1, 1)
    source = source_center + lateral * source_normal + axial * source_tangent
    is_near_arm = (distances < point_radius[:, 0] + MAX_SLEEVE_EASE_CM) & (indices >= MIN_SLEEVE_INDEX)
    return source.T.reshape(grid.shape), is_near_arm.reshape(1, *grid.shape[1:])
