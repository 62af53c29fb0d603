"""The mapping from each pixel of a target torso to a point on a top's torso panels."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    DELTOID_HEIGHT_CM,
    SIDE_SIGNS,
    TORSO_COLUMNS_CM,
    TORSO_HALF_DEPTH_CM,
    TORSO_ROWS_CM,
)
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.hem import HEM_OVERLAP_CM, MAX_HEM_SLOPE
from hf_tryon.garment.outline import antialias_edge, compute_lateral_position
from hf_tryon.garment.structures import Panel, UpperGarment
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.resampling import upsample_image
from hf_tryon.ops.thin_plate_spline import evaluate_thin_plate_spline
from hf_tryon.warping.drape import Drape, compute_drape
from hf_tryon.warping.folds import apply_fold_shading, sample_folds

GRID_STEP_CM = 1.8  # of the grid that the spline is evaluated on
LATERAL_KNOTS = np.array([-1, -0.5, 0, 0.5, 1])
MIN_HALF_WIDTH_CM = 4
SIDE_STRETCH_RANGE = -0.1, 0.25  # of the sides relative to the center
CHEST_LEVER_CM = [0, 20, 60], [0, 9, 0]  # by y, the lateral shift per unit of tilt; the outline gives the rest
MAX_SLIDE = 0.4  # of the half width
SIDE_WRAP_BY_ROTATION = [0.08, 0.22], [0, 0.3]  # by the difference between the sines of the yaws
SIDE_WRAP_FACING_RANGE = 0.2, 0.5  # the cosine of the yaw; beyond it the torso is a cylinder with two panels
FULL_SIDE_WRAP = 0.02  # a smaller one is faded in, so that a turn is continuous
SIDE_WRAP_Y_RANGE_CM = 5, 24
SIDE_SEAM_Y_RANGE_CM = 11, 14
SEAM_FRACTION = 0.97  # of the outline's x
BACK_SHIFT = 0.45  # the same for the offset of the back that continues there
COLLAR_HEIGHT_CM = 8
MAX_POCKET_LIFT_CM = 14
MAX_POCKET_Y_CM = 45.5  # of its opening, if the old top hid the waistband
MAX_SCALLOP_RISE_CM = 0.3  # folds may lift a tucked edge only this far, so that it still hides the old top's
# The hem of a tail, which the source hides, sags at the center and undulates with the folds that end in it.
TAIL_HEM_X_CM = np.linspace(-24, 24, 97)
TAIL_HEM_SHAPE_CM = (
    0.9 * np.cos(TAIL_HEM_X_CM / 10) + 0.18 * np.sin(TAIL_HEM_X_CM / 1.5) + 0.25 * np.cos(TAIL_HEM_X_CM / 2.6 + 1)
)
MIN_BACK_YAW = math.radians(30)  # no part of the back is visible at a smaller yaw


@dataclass(frozen=True)
class TorsoWarp:
    """A torso panel's position on a target.

    Attributes:
        points: (2, H, W) panel coordinates in cm of each pixel.
        back_weight: (1, H, W), 1 where the back panel is visible; None if it is nowhere.
        hem_cm: The y of the hem on the target.
        cut_distance_cm: (1, H, W) height above the line where the top is tucked under, or None if it hangs freely.
        is_gathered: Whether that line is a waistband, not the end of a tail.
        gain: (1, H, W) shading from the flow model.
        side_wrap: Fabric from behind the side seam that a turn reveals, in half widths; positive on the -x side.
    """

    points: Tensor
    back_weight: Tensor | None
    hem_cm: float
    cut_distance_cm: Tensor | None = None
    is_gathered: bool = False
    gain: Tensor | None = None
    side_wrap: float = 0


def compute_torso_warp(garment: UpperGarment, body: Body) -> TorsoWarp:
    drape = compute_drape(garment, body)
    target_points, source_points = _match_control_points(garment, body, drape)
    stride = max(1, round(GRID_STEP_CM * body.px_per_cm))
    grid = body.create_coarse_grid_cm(BoundingBox.from_shape(body.image.shape[1:]), stride)
    points = (grid + drape.compute_displacement(grid)).permute(1, 2, 0)
    if garment.size_edit:
        points = points + garment.size_edit.grade.compute_torso_displacement(body.torso, garment.size_edit.hem, points)
    points = points + evaluate_thin_plate_spline(target_points, source_points - target_points, points)
    points = points.permute(2, 0, 1)
    if not garment.size_edit and drape.cut_line is None:
        points[1] += _compute_pocket_lift(body, grid, drape.hem_cm)
    points[1] += interpolate_1d(points[1], drape.worn_rows, drape.panel_rows - drape.worn_rows)
    points = body.grid_cm + upsample_image(points - grid, stride, body.image.shape[1:])

    cut_distance_cm = None
    if garment.torso_panels.hem.is_tucked:
        line = garment.torso_panels.hem.line + drape.tail_cm
        line = np.interp(TAIL_HEM_X_CM, TORSO_COLUMNS_CM, line) + TAIL_HEM_SHAPE_CM * (garment.size_edit is None)
        tail_end = interpolate_1d(points[:1], TAIL_HEM_X_CM, line)
        cut_distance_cm = tail_end - points[1:]
    if drape.cut_line is not None:
        cut_distance_cm = interpolate_1d(body.grid_cm[:1], *drape.cut_line) - body.grid_cm[1:]
    rotation = math.sin(body.skeleton.yaw) - math.sin(garment.source_yaw)
    side_wrap = math.copysign(np.interp(abs(rotation), *SIDE_WRAP_BY_ROTATION), rotation)
    side_wrap *= float(np.interp(math.cos(body.skeleton.yaw), SIDE_WRAP_FACING_RANGE, [0, 1]))
    is_gathered = drape.cut_line is not None
    return TorsoWarp(
        points, _compute_back_weight(body), drape.hem_cm, cut_distance_cm, is_gathered, side_wrap=side_wrap
    )


def sample_torso_panels(
    garment: UpperGarment, warp: TorsoWarp, px_per_cm: float, folds: Panel | None = None, gathers: Panel | None = None
) -> Tensor:
    """Return the (5, H, W) color, alpha and coverage of the top's torso, for an image with a scale of `px_per_cm`."""
    front = garment.front_panel
    points, shading = sample_folds(folds, warp.points, px_per_cm)
    if gathers and warp.is_gathered and warp.cut_distance_cm is not None:
        maps = gathers.sample(torch.cat([points[:1], -warp.cut_distance_cm]), px_per_cm)
        points = points + maps[1:]
        shading = maps[:1] if shading is None else shading + maps[:1]
    pixels = front.sample(points, px_per_cm)
    if warp.back_weight is not None:
        pixels.lerp_(garment.torso_panels.back.sample(points, px_per_cm), warp.back_weight)
    if warp.side_wrap:
        weight = min(1, abs(warp.side_wrap) / FULL_SIDE_WRAP)
        pixels[:3].lerp_(_sample_near_side(garment, points, warp.side_wrap, px_per_cm), weight)
    apply_fold_shading(pixels[:3], shading)
    if warp.gain is not None:
        pixels[:3] *= warp.gain
    pixels[3:] *= antialias_edge(float(front.origin_cm[1] + front.size_cm[1]) - warp.points[1:], px_per_cm)
    if warp.cut_distance_cm is not None:
        distance_cm = warp.cut_distance_cm + (warp.points[1:] - points[1:]).clamp_(min=-MAX_SCALLOP_RISE_CM)
        pixels[3:] *= antialias_edge(distance_cm, px_per_cm)
    return pixels


def _sample_near_side(garment: UpperGarment, points: Tensor, side_wrap: float, px_per_cm: float) -> Tensor:
    """Return the color (3, H, W) at `points` (2, H, W), with fabric pulled in from behind the near side seam.

    A turn would otherwise stretch that side. The back is shifted, since a reflection of a pattern is conspicuous.
    """
    x, y = points.split(1)
    seam_x = SEAM_FRACTION * interpolate_1d(y, TORSO_ROWS_CM, garment.source_torso.sides[int(side_wrap < 0)])
    lateral = x / seam_x
    pull = abs(side_wrap) * lateral.clamp(0, 1) ** 3
    back = garment.torso_panels.back.sample(torch.cat([seam_x * (lateral + pull - BACK_SHIFT), y]), px_per_cm)
    lateral += pull * linear_step(y, *SIDE_WRAP_Y_RANGE_CM)
    front = garment.front_panel.sample(torch.cat([seam_x * lateral, y]), px_per_cm)
    is_back = antialias_edge((lateral - 1) * seam_x.abs(), px_per_cm) * linear_step(y, *SIDE_SEAM_Y_RANGE_CM)
    return front[:3].lerp_(back[:3], is_back)


def _match_control_points(garment: UpperGarment, body: Body, drape: Drape) -> tuple[np.ndarray, np.ndarray]:
    """Return corresponding (N, 2) points on the target and on the source, before the length change."""
    target_yoke, source_yoke = _get_yoke_points(body.torso), _get_yoke_points(garment.source_torso)
    source_rows = np.interp(TORSO_ROWS_CM, drape.worn_rows, drape.panel_rows)
    source_sides = np.array([np.interp(source_rows, TORSO_ROWS_CM, side) for side in garment.source_torso.sides])
    half_width = np.maximum((drape.sides[1] - drape.sides[0]) / 2, MIN_HALF_WIDTH_CM)
    center = drape.sides.mean(0)
    width_ratio = _smooth_over_chest((source_sides[1] - source_sides[0]) / 2 / half_width)
    source_center = center + _smooth_over_chest(source_sides.mean(0) - center)

    # On a wider body the sides stretch more than the print. A difference in yaw slides the print around the torso.
    lateral = LATERAL_KNOTS[:, None]
    side_stretch = (0.5 * (1 / width_ratio - 1)).clip(*SIDE_STRETCH_RANGE)
    yaw_difference = math.sin(body.skeleton.yaw) - math.sin(garment.source_yaw)
    slide = np.clip(yaw_difference * TORSO_HALF_DEPTH_CM / half_width, -MAX_SLIDE, MAX_SLIDE)
    slide *= np.interp(TORSO_ROWS_CM, [0, 20], [0, 1])
    source_lateral = lateral + (1 - lateral**2) * (lateral * side_stretch - slide)
    shoulder_drops = (source_yoke - target_yoke)[-2:, 1]
    shoulder_tilt = np.interp(lateral, [-1, 1], shoulder_drops) * np.interp(TORSO_ROWS_CM, [0, 30], [1, 0])
    target = np.stack(np.broadcast_arrays(center + lateral * half_width, TORSO_ROWS_CM), -1)
    source = np.stack([source_center + source_lateral * half_width * width_ratio, TORSO_ROWS_CM + shoulder_tilt], -1)
    # The chest rotates with the shoulders. A tilt of its rows alone would shear a print.
    tilt = np.diff(shoulder_drops) / (2 * half_width[0])
    source[..., 0] -= tilt * np.interp(TORSO_ROWS_CM, *CHEST_LEVER_CM) * (1 - lateral**2)
    if not (garment.is_own or garment.is_flat):  # a steep hem is an effect of the source person's pose
        slope = garment.torso_panels.hem.slope
        excess_slope = slope - np.clip(slope, -MAX_HEM_SLOPE, MAX_HEM_SLOPE)
        leveling = np.interp(TORSO_ROWS_CM, [0, drape.hem_cm], [0, excess_slope])
        source[..., 1] += leveling * (source[..., 0] - source_center)
    target, source = (points[:, 1:30:2].reshape(-1, 2) for points in (target, source))
    return np.concatenate([target_yoke, target]), np.concatenate([source_yoke, source])


def _get_yoke_points(torso: Torso) -> np.ndarray:
    """Return the (8, 2) points where a top rests: the collar, the neck, the tops of the shoulders, and their joints."""
    shoulders = torso.shoulders_beside_neck
    collar = torso.neck + COLLAR_HEIGHT_CM * np.array([0.75 * torso.neck_lean, -1])
    return np.concatenate([collar, torso.neck, shoulders - [0, DELTOID_HEIGHT_CM], shoulders])


def _smooth_over_chest(values: np.ndarray) -> np.ndarray:
    """Smooth a profile over `TORSO_ROWS_CM`: strongly where it would distort a print, and weakly at the hips."""
    strong, weak = (gaussian_filter1d(values, sigma, mode="nearest") for sigma in (2.5, 0.8))
    return strong + (weak - strong) * np.interp(TORSO_ROWS_CM, [26, 40], [0, 1])


def _compute_pocket_lift(body: Body, grid_cm: Tensor, hem_cm: float) -> Tensor:
    """Return the (h, w) distance by which a hand in a trouser pocket pushes the fabric up."""
    x, y = grid_cm
    lift = torch.zeros_like(x)
    for sign, arm, joints in zip(SIDE_SIGNS, body.arms, body.arm_joints, strict=True):
        wrist_x, wrist_y = joints[2]
        waistband_y = np.interp(wrist_x, TORSO_COLUMNS_CM, body.torso.waistband)
        pocket_y = max(wrist_y + 1, min(waistband_y + HEM_OVERLAP_CM, MAX_POCKET_Y_CM))
        if (height := arm.hand_in_trousers * min(hem_cm - pocket_y, MAX_POCKET_LIFT_CM)) > 0:
            falloff = ((sign * (wrist_x - x) - 3).clamp(min=0) / (6 + 0.5 * height)).square().neg().exp()
            lift += height * falloff * linear_step(y, pocket_y - 20, pocket_y).square()
    return lift


def _compute_back_weight(body: Body) -> Tensor | None:
    """The torso is a cylinder: the back starts where the angle around it, minus the yaw, exceeds 90 degrees."""
    if abs(body.skeleton.yaw) < MIN_BACK_YAW:
        return None
    x, y = body.grid_cm
    angle = compute_lateral_position(x, y, body.torso.sides).clamp(-0.85, 0.85).asin()
    return linear_step(torch.cos(angle - body.skeleton.yaw), 0.02, -0.15)[None]
