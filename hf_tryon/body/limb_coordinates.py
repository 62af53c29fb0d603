"""Per-pixel axial and lateral coordinates around a limb."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ARM_POSITIONS_CM,
    CROTCH_CM,
    ELBOW_CM,
    FINGERTIP_CM,
    LEG_POSITIONS_CM,
    SIDE_SIGNS,
    SLEEVE_CAP_CM,
    WRIST_CM,
)
from hf_tryon.body.body_model import Body
from hf_tryon.body.skeleton import ArmAxis
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.resampling import upsample_image

MAX_SLEEVE_RADIUS_CM = 12
FADE_CM = 2  # at the ends of a segment
BEND_RANGE_DEGREES = 65, 35  # from an arm of two straight segments to an arm that is one curve
CELL_CM = 1.0  # coordinates are computed at this resolution, and then upsampled
IN_FRONT_RANGE = 0.42, 0.47  # of `Arm.in_front`, which a video smooths over time
FAN_LENGTH_CM = 11  # from a bent elbow, over which the cross sections turn toward the bisector of the bend
FAN_ARC_WEIGHT = 0.6  # axial cm for each cm around the point of the elbow
MAX_MITER_SLOPE = 1.4  # in a tighter bend, the forearm overlaps the upper arm
MIN_FAN_BEND = 0.5  # in radians; below it, each segment continues straight past the elbow
MITER_RANGE_CM = -1.1, -0.3  # from the miter, over which a forearm's sleeve fades in


@dataclass(frozen=True)
class ArmSegmentCoordinates:
    """An upper arm or a forearm, over `box` of the body's image.

    Attributes:
        in_front: In [0, 1], whether the segment is in front of the torso.
        axial_position: (1, h, w) in cm.
        lateral_offset: (1, h, w) in cm from the arm's center line.
        radius: (1, h, w) of the arm, in cm.
        weight: (1, h, w), which fades to 0 at the segment's ends.
        bend_weight: From 0 for an arm that is one curve to 1 for one of two straight segments.
        fan_shift: (1, h, w) change of `axial_position` that makes a sleeve's pattern continuous at a bent elbow.
        miter_weight: 0 where, inside a bent elbow, the sleeve of the upper arm replaces that of the forearm.
    """

    side: int
    is_forearm: bool
    in_front: float
    box: BoundingBox
    axial_position: Tensor
    lateral_offset: Tensor
    radius: Tensor
    weight: Tensor
    bend_weight: float
    fan_shift: Tensor
    miter_weight: Tensor

    @property
    def window(self) -> tuple[slice, slice, slice]:
        """Index of `box` in a (C, H, W) tensor."""
        return self.box.window

    def sample_profile(self, profile: np.ndarray) -> Tensor:
        """The value at each pixel of a `profile` over `ARM_POSITIONS_CM`."""
        return interpolate_1d(self.axial_position, ARM_POSITIONS_CM, profile)

    def get_mask(self, margin_cm: float, softness_cm: float) -> Tensor:
        """Mask (1, h, w) of the arm, dilated by `margin_cm`, with an edge that is `softness_cm` wide."""
        edge_range = margin_cm + softness_cm / 2, margin_cm - softness_cm / 2
        return linear_step(self._outside_distance_cm, *edge_range).mul_(self.weight)

    @cached_property
    def from_wrist_cm(self) -> Tensor:
        return self.axial_position - WRIST_CM

    @cached_property
    def _outside_distance_cm(self) -> Tensor:
        return self.lateral_offset.abs() - self.radius


def compute_arm_coordinates(body: Body, margin_cm: float) -> list[ArmSegmentCoordinates]:
    """The four arm segments from back to front, each with `margin_cm` around the skin."""
    segments = [_compute_segment(body, side, is_forearm, margin_cm) for is_forearm in (False, True) for side in (0, 1)]
    return sorted(segments, key=lambda segment: max(segment.in_front, segments[segment.side].in_front) > 0)


def _compute_segment(body: Body, side: int, is_forearm: bool, margin_cm: float) -> ArmSegmentCoordinates:
    """In a bent arm each segment is straight, and the round end of the upper arm fills the outside of the elbow."""
    arm = body.arms[side]
    shoulder, elbow, wrist, knuckles = body.arm_joints[side]
    upper_arm, forearm = elbow - shoulder, wrist - elbow
    cosine = upper_arm @ forearm / (np.linalg.norm(upper_arm) * np.linalg.norm(forearm) + 1e-6)
    outward_sign = SIDE_SIGNS[side] * np.sign(upper_arm[0] * forearm[1] - upper_arm[1] * forearm[0])
    straightening = np.interp(cosine, np.cos(np.radians(BEND_RANGE_DEGREES)), [1, 0])
    if is_forearm:
        shoulder = elbow - (upper_arm + straightening * (forearm - upper_arm))
    else:
        wrist = knuckles = elbow + forearm + straightening * (upper_arm - forearm)
    points = ArmAxis.from_joints(np.array([shoulder, elbow, wrist, knuckles]), side).points
    in_segment = ARM_POSITIONS_CM > ELBOW_CM if is_forearm else ARM_POSITIONS_CM < ELBOW_CM
    extent_cm = min(MAX_SLEEVE_RADIUS_CM, (arm.radius + np.abs(arm.center))[in_segment].max() + margin_cm)
    box, stride, grid_cm = _create_cell_grid(body, points[in_segment], extent_cm)

    tangents = np.gradient(points, axis=0)
    spacings = np.linalg.norm(tangents, axis=1, keepdims=True).clip(0.05)
    tangents /= spacings
    normals = SIDE_SIGNS[side] * tangents[:, ::-1] * (1, -1)
    profiles = np.column_stack([ARM_POSITIONS_CM, arm.center, arm.radius])
    columns = [points, tangents, normals, spacings, profiles, np.gradient(profiles, axis=0)]
    table = grid_cm.new_tensor(np.hstack(columns)[in_segment])
    indices = torch.cdist(grid_cm.flatten(1).T, table[:, :2]).min(1).indices
    nearest = table.T.index_select(1, indices).unflatten(1, grid_cm.shape[1:])
    point, tangent, normal, spacing, values, slopes = nearest.split([2, 2, 2, 1, 3, 3])
    axial, lateral = (((grid_cm - point) * direction).sum(0, keepdim=True) for direction in (tangent, normal))
    fraction = (axial / spacing).clamp_(-1, 1)
    position, center, radius = values.addcmul(slopes, fraction).split(1)
    overshoot, lateral, direction = axial - fraction * spacing, lateral - center, 1 if is_forearm else -1
    from_elbow_cm = direction * ((position - ELBOW_CM) * spacing + overshoot)
    bend = straightening * math.acos(np.clip(cosine, -1, 1))
    shift, from_miter_cm = _fan_elbow(from_elbow_cm, outward_sign * lateral, spacing, bend)
    position = position + direction * from_elbow_cm.clamp(max=0)  # otherwise a texture forms rings around the elbow
    maps = torch.cat([position, lateral, overshoot, radius, direction * shift, from_miter_cm])
    maps = upsample_image(maps, stride, body.image[0][box.slices].shape)
    position, lateral, overshoot, radius, shift, from_miter_cm = maps.split(1)
    # The outer side of a bend continues around the point of the elbow.
    lateral = torch.copysign(torch.hypot(lateral, overshoot), lateral + outward_sign * bend * overshoot.abs())

    if is_forearm:
        weight, miter_weight = linear_step(overshoot, -FADE_CM, -0.3), linear_step(from_miter_cm, *MITER_RANGE_CM)
    else:
        weight = linear_step(position, SLEEVE_CAP_CM, SLEEVE_CAP_CM + FADE_CM)
        miter_weight = weight.new_ones(())
    weight *= linear_step(lateral.abs(), extent_cm, extent_cm - 0.5)
    weight *= linear_step(position, FINGERTIP_CM, FINGERTIP_CM - FADE_CM)
    in_front = float(np.interp(arm.in_front[int(is_forearm)], IN_FRONT_RANGE, [0, 1]))
    return ArmSegmentCoordinates(
        side, is_forearm, in_front, box, position, lateral, radius, weight, float(straightening), shift, miter_weight
    )


def _fan_elbow(from_elbow_cm: Tensor, outward_cm: Tensor, spacing: Tensor, bend: float) -> tuple[Tensor, Tensor]:
    """Make the axial positions of two straight segments agree: in a miter inside a `bend`, and in a fan outside it.

    Args:
        from_elbow_cm: (1, h, w) distance along the segment, which is negative beyond its end at the elbow.
        outward_cm: (1, h, w) lateral offset toward the point of the elbow.
        spacing: (1, h, w) visible cm for each axial cm.
        bend: In radians.

    Returns:
        The shift of the axial position away from the elbow, and the distance along the segment from the miter.
    """
    miter_cm = (-outward_cm).clamp_(min=0) * (MAX_MITER_SLOPE * spacing).clamp_(max=math.tan(bend / 2))
    overshoot = (-from_elbow_cm).clamp_(min=0)
    arc = torch.hypot(outward_cm, overshoot) * (bend / 2 - torch.atan2(overshoot, outward_cm))
    shift = torch.where((outward_cm < 0) & (overshoot == 0), -miter_cm / spacing, FAN_ARC_WEIGHT * arc)
    shift = (shift + overshoot) * min(1, bend / MIN_FAN_BEND)
    from_miter_cm = from_elbow_cm - miter_cm
    return shift * linear_step(from_miter_cm, FAN_LENGTH_CM, 0), from_miter_cm


@dataclass(frozen=True)
class StripCoordinates:
    """A strip between two edges, which may flare or share a seam with another, over `box` of the body's image.

    Attributes:
        axial_position: (1, h, w) in cm.
        lateral_position: (1, h, w), -1 and 1 on the edges.
        outside_distance_cm: (1, h, w), 0 on the edges and negative between them.
    """

    box: BoundingBox
    axial_position: Tensor
    lateral_position: Tensor
    outside_distance_cm: Tensor

    @classmethod
    def from_edges(cls, body: Body, edges: np.ndarray, start_cm: float, end_cm: float, margin_cm: float) -> Self:
        """Interpolate between the cross sections of `edges` (2, N, 2), from axial position `start_cm` to `end_cm`.

        Of the adjacent cross sections that enclose a point, the pair with the nearest center is used.
        """
        is_used = (min(start_cm, 0) <= LEG_POSITIONS_CM) & (max(end_cm, CROTCH_CM) >= LEG_POSITIONS_CM)
        is_used &= LEG_POSITIONS_CM % 2 == 0
        left, right = edges[:, is_used]
        box, stride, grid_cm = _create_cell_grid(body, np.concatenate([left, right]), margin_cm)

        half_widths = np.linalg.norm(right - left, axis=1).clip(1) / 2
        directions = (right - left) / (2 * half_widths[:, None])
        axes = np.array([directions[:, ::-1] * (-1, 1), directions])
        origins = (axes * (left + right) / 2).sum(2)
        axial, lateral = grid_cm.flatten(1).T @ grid_cm.new_tensor(axes).mT - grid_cm.new_tensor(origins)[:, None]
        axial[:, 0].clamp_(min=1e-3)
        axial[:, -1].clamp_(max=-1e-3)
        is_enclosed = (axial[:, :-1] > 0) & (axial[:, 1:] <= 0)
        index = torch.where(is_enclosed, lateral[:, 1:].abs(), math.inf).min(1, keepdim=True).indices
        pair = torch.cat([index, index + 1], 1)
        before, after = axial.gather(1, pair).T
        positions, radii = grid_cm.new_tensor(np.array([LEG_POSITIONS_CM[is_used], half_widths]))[:, pair]
        values = torch.stack([positions, lateral.gather(1, pair), radii])
        maps = values[..., 0].lerp(values[..., 1], (before / (before - after + 1e-9)).clamp_(0, 1))
        maps = upsample_image(maps.unflatten(1, grid_cm.shape[1:]), stride, body.image[0][box.slices].shape)
        position, offset, half_width = maps.split(1)
        return cls(box, position, offset / half_width, offset.abs() - half_width)

    @property
    def window(self) -> tuple[slice, slice, slice]:
        """Index of `box` in a (C, H, W) tensor."""
        return self.box.window


def _create_cell_grid(body: Body, points_cm: np.ndarray, margin_cm: float) -> tuple[BoundingBox, int, Tensor]:
    """The box around `points_cm`, the stride of `CELL_CM` in pixels, and body coordinates (2, h, w) of its cells."""
    box = BoundingBox.from_points(body.skeleton.to_px(points_cm), margin_cm * body.px_per_cm, body.image.shape[1:])
    stride = max(1, round(CELL_CM * body.px_per_cm))
    return box, stride, body.create_coarse_grid_cm(box, stride)
