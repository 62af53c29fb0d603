"""Hips and legs as two strips that meet at the center seam: measured where bare, and estimated under clothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from hf_tryon.body.anthropometry import (
    ANKLE_CM,
    CROTCH_CM,
    HIP_JOINT_OFFSET_CM,
    KNEE_CM,
    LEG_INNER_RADIUS_CM,
    LEG_OUTER_RADIUS_CM,
    LEG_POSITIONS_CM,
    LEG_RADIUS_CM,
    PELVIS_HALF_WIDTH_CM,
    SIDE_SIGNS,
    TORSO_COLUMNS_CM,
    TORSO_HALF_DEPTH_CM,
    TORSO_ROWS_CM,
    project_half_width,
)
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import LegAxis, Skeleton
from hf_tryon.body.torso_fitting import TORSO_REGIONS, Torso
from hf_tryon.ops.curve_fitting import (
    compute_inlier_weights,
    compute_weighted_mean,
    find_nearest_run,
    fit_smooth_curve,
    gather_columns,
)

STEP_CM = 0.4
OFFSETS_CM = np.arange(-24, 24, STEP_CM) + STEP_CM / 2
THIGH_START_CM = 4  # the axial position at which the hip's outline becomes the thigh's
MAX_PELVIS_TILT = 0.15  # radians from the spine
MAX_HIP_GIRTH_EXCESS = 0.22  # over the waist's girth ratio; any more is clothing
MAX_SEAM_SHIFT_CM = 6
MIN_RUN_WIDTH_CM = 2
MAX_RUN_DISTANCE_CM = 5  # from the axis
EDGE_WEIGHTS = 0, 0.15, 1  # by the number of edges that border the background
WIDTH_RATIO_RANGE = 0.5, 0.7  # over which a run of pixels becomes a leg
RADIUS_OUTLIER_SCALE_CM = 4.5
MAX_CENTER_OFFSET_CM = 7
FOOT_REGIONS = [Region.BELOW_GARMENT, Region.SKIN]
IS_NEAR_ANKLE = abs(LEG_POSITIONS_CM - ANKLE_CM - 2) < 10
FOOT_TOP_CM = 4
FOOT_WEIGHTS = (4, 8), (3, 0)  # of a scan line, by the distance along x from the ankle to the toes
LEG_GIRTH_RANGE = 0.7, 1.7  # relative to the average adult
CALF_END_CM = 70
HIP_GIRTH_RANGE = 0.97, 1.6  # only bare skin or tight trousers are evidence of thinner legs
HIP_OFFSET_RANGE_CM = 3, 20
CENTRAL_HALF_WIDTH_CM = 9  # of the part of the waistband that sets its height
WAISTBAND_HALF_WIDTH_CM = 14
MIDRIFF_SAMPLE_HEIGHT_CM = 1.5  # above the waistband
MIN_BARE_SKIN_FRACTION = 0.9
TIGHT_EDGE_WEIGHT = 0.15  # relative to a bare edge
MIN_RADIUS_RATIO = 0.55
SEAM_WEIGHTS = (-1, 1, 3, 9), (1, 0.8, 0.45, 0)  # by the distance in cm below the crotch
GIRTH_WEIGHTS = (20, KNEE_CM, 60, ANKLE_CM), (1.1, 0.85, 0.85, 0.4)  # by axial position

# Maps points (H, W, 2) in body coordinates to each one's `Region`, relative to the lower garment.
LabelSampler = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Legs:
    """Both legs in body coordinates. Profiles (N,) are sampled at `LEG_POSITIONS_CM`.

    Attributes:
        joint_offsets: (2, 4, 2) corrections to the skeleton's joints.
        pelvis_tilt: Radians from the spine.
        edges: (2, 2, N) lateral offsets of each leg's two edges, ordered by x.
        skin_fraction: (2, N) in [0, 1].
        waist_position: Axial position at which the lower garment becomes visible.
        midriff_fraction: In [0, 1], how much skin is visible above that.
        stride_cm: As in `Skeleton`.
    """

    joint_offsets: np.ndarray
    pelvis_tilt: float
    edges: np.ndarray
    skin_fraction: np.ndarray
    waist_position: float
    midriff_fraction: float
    stride_cm: float

    @classmethod
    def create_average(cls) -> Self:
        hip_offsets = PELVIS_HALF_WIDTH_CM - HIP_JOINT_OFFSET_CM
        edges = np.array([_get_prior_edges(1, hip_offsets, side) for side in (0, 1)])
        return cls(np.zeros((2, 4, 2)), 0, edges, np.zeros((2, len(LEG_POSITIONS_CM))), 0, 0, 0)

    @property
    def depth_order(self) -> tuple[int, int]:
        """The two sides, from back to front."""
        return (0, 1) if self.stride_cm >= 0 else (1, 0)

    def get_axes(self, leg_joints: np.ndarray) -> list[LegAxis]:
        """Both axes, for the skeleton's `leg_joints`."""
        return [LegAxis.from_joints(joints, self.pelvis_tilt) for joints in leg_joints + self.joint_offsets]

    def get_outlines(self, leg_joints: np.ndarray) -> np.ndarray:
        """Points (2, 2, N, 2) on both edges of each leg, for the skeleton's `leg_joints`."""
        axes = self.get_axes(leg_joints)
        return join_at_seam(np.array([axes[side].get_offset_curves(self.edges[side]) for side in (0, 1)]))


def get_seam_weights(crotch_cm: float) -> np.ndarray:
    """(N,) in [0, 1]: how far the two legs are joined at each axial position."""
    return np.interp(LEG_POSITIONS_CM - crotch_cm, *SEAM_WEIGHTS)


def join_at_seam(outlines: np.ndarray, crotch_cm: float = CROTCH_CM, yaw: float = 0) -> np.ndarray:
    """Join the inner edges of `outlines` (2, 2, N, 2) above the crotch, at a seam that moves sideways with `yaw`."""
    seam = (outlines[0, 0] + outlines[1, 1]) / 2
    shift = np.clip(0.9 * math.sin(yaw) * TORSO_HALF_DEPTH_CM, -MAX_SEAM_SHIFT_CM, MAX_SEAM_SHIFT_CM)
    seam[:, 0] += shift * math.tanh(4 * math.cos(yaw)) * np.interp(LEG_POSITIONS_CM - crotch_cm, [-12, 4], [1, 0])
    joined = outlines.copy()
    for inner_edge in (joined[0, 1], joined[1, 0]):
        inner_edge += get_seam_weights(crotch_cm)[:, None] * (seam - inner_edge)
    return joined


@dataclass(frozen=True)
class LegScan:
    """A run of some regions along each scan line across a leg's axis.

    Attributes:
        edges: (2, N) lateral offsets of the run's ends.
        borders_background: (2, N) whether each end is next to the background.
        skin_fraction: (N,) of the run.
    """

    edges: np.ndarray
    borders_background: np.ndarray
    skin_fraction: np.ndarray

    @classmethod
    def from_axes(
        cls, axes: list[LegAxis], side: int, sample_labels: LabelSampler, regions: list[Region], width_scale: float = 1
    ) -> Self:
        """Scan along `axes[side]`. With two axes a run ends halfway to the other leg; one axis is for a skirt."""
        axis, offsets = axes[side], width_scale * OFFSETS_CM
        labels = sample_labels(axis.get_points(LEG_POSITIONS_CM, offsets))
        is_inside = select_regions(labels, *regions)
        if len(axes) > 1:
            separation = ((axes[1 - side].points - axis.points) * axis.normals).sum(1, keepdims=True)
            is_inside &= offsets * np.sign(separation) < np.maximum(abs(separation) / 2, 0.8 * LEG_RADIUS_CM[:, None])
        else:  # a slit or a hand does not end a skirt
            is_inside = np.maximum.accumulate(is_inside, 1) & np.maximum.accumulate(is_inside[:, ::-1], 1)[:, ::-1]
        columns = np.arange(len(offsets))
        start, end = find_nearest_run(is_inside, np.full(len(labels), len(columns) // 2))
        in_run = (columns >= start[:, None]) & (columns < end[:, None])
        edges = offsets[0] + (np.array([start, end]) - 0.5) * width_scale * STEP_CM
        is_found = edges[1] - edges[0] > MIN_RUN_WIDTH_CM
        is_found &= (edges[0] < MAX_RUN_DISTANCE_CM) & (edges[1] > -MAX_RUN_DISTANCE_CM)
        outside = np.array([gather_columns(labels, start - 2), gather_columns(labels, end + 1)])
        skin_fraction = (in_run & (labels == Region.SKIN)).sum(1) / np.maximum(end - start, 1)
        return cls(edges, (outside == Region.BACKGROUND) & is_found, skin_fraction * is_found)

    @property
    def half_width(self) -> np.ndarray:
        return (self.edges[1] - self.edges[0]) / 2

    @property
    def confidence(self) -> np.ndarray:
        """(N,) in [0, 1], that the run is one leg and not a skirt."""
        on_leg = (LEG_POSITIONS_CM > CROTCH_CM + 3) & (LEG_POSITIONS_CM < ANKLE_CM + 2)
        edge_weights = np.choose(self.borders_background.sum(0), EDGE_WEIGHTS)
        width_weights = np.interp(self.half_width / LEG_RADIUS_CM, WIDTH_RATIO_RANGE, [0, 1])
        inlier_weights = compute_inlier_weights(self.half_width - LEG_RADIUS_CM, RADIUS_OUTLIER_SCALE_CM)
        return on_leg * edge_weights * width_weights * inlier_weights


def fit_legs(skeleton: Skeleton, torso: Torso, segmentation: Segmentation) -> Legs:
    lower_segmentation = segmentation.focus_on_lower_garment()

    def sample_labels(points_cm: np.ndarray) -> np.ndarray:
        return lower_segmentation.sample_labels(skeleton.to_px(points_cm))[0]

    hips = skeleton.leg_joints[:, 0]
    hip_x, hip_y = skeleton.hip_center
    span_x, span_y = hips[1] - hips[0]
    tilt = float(np.clip(-span_y * span_x / (span_x**2 + 60), -MAX_PELVIS_TILT, MAX_PELVIS_TILT))
    offsets = np.zeros((2, 4, 2))
    offsets[:, 0, 1] = hip_y - math.tan(tilt) * (hips[:, 0] - hip_x) - hips[:, 1]
    axes = [LegAxis.from_joints(joints, tilt) for joints in skeleton.leg_joints + offsets]
    feet_x_cm = skeleton.leg_joints[:, 3, 0] - skeleton.leg_joints[:, 2, 0]
    offsets += [_center_joints(axes, side, feet_x_cm[side], sample_labels) for side in (0, 1)]
    axes = [LegAxis.from_joints(joints, tilt) for joints in skeleton.leg_joints + offsets]
    scans = [LegScan.from_axes(axes, side, sample_labels, TORSO_REGIONS) for side in (0, 1)]

    hip_offsets, hip_girth = _fit_hips(skeleton, torso, axes)
    skin = np.array([scan.skin_fraction for scan in scans])
    ratios = np.array([scan.half_width / LEG_RADIUS_CM for scan in scans]).clip(*LEG_GIRTH_RANGE)
    weights = [scan.confidence for scan in scans] * skin**4 * (LEG_POSITIONS_CM < CALF_END_CM)
    girth = compute_weighted_mean(ratios, np.array(weights), hip_girth, prior_weight=2)
    edges = np.array([_fit_edges(scans[side], _get_prior_edges(girth, hip_offsets[side], side)) for side in (0, 1)])

    is_central = np.abs(TORSO_COLUMNS_CM) < CENTRAL_HALF_WIDTH_CM
    above_waistband = np.stack([TORSO_COLUMNS_CM, torso.waistband - MIDRIFF_SAMPLE_HEIGHT_CM], -1)[None, is_central]
    midriff_fraction = float((segmentation.sample_labels(skeleton.to_px(above_waistband))[0] == Region.SKIN).mean())
    waist_y = float(np.percentile(torso.waistband[is_central], 20))
    # Next to bare skin, the new garment must cover all of the old waistband.
    waist_y += midriff_fraction * (torso.waistband[np.abs(TORSO_COLUMNS_CM) < WAISTBAND_HALF_WIDTH_CM].min() - waist_y)
    skin_fraction = skin * (LEG_POSITIONS_CM > 0)
    return Legs(offsets, tilt, edges, skin_fraction, waist_y - hip_y, midriff_fraction, skeleton.stride_cm)


def _center_joints(axes: list[LegAxis], side: int, foot_x_cm: float, sample_labels: LabelSampler) -> np.ndarray:
    """Lateral offsets (4, 2) that center the joints on the visible leg, and on the top of a forward-pointing foot."""
    leg, foot = (LegScan.from_axes(axes, side, sample_labels, regions) for regions in (TORSO_REGIONS, FOOT_REGIONS))
    is_foot = IS_NEAR_ANKLE & (foot.half_width > MIN_RUN_WIDTH_CM) & (abs(foot.edges.mean(0)) < MAX_CENTER_OFFSET_CM)
    foot_weights = is_foot * (is_foot.cumsum() <= FOOT_TOP_CM) * np.interp(abs(foot_x_cm), *FOOT_WEIGHTS)
    centers = np.where(foot_weights, foot.edges, leg.edges).mean(0).clip(-MAX_CENTER_OFFSET_CM, MAX_CENTER_OFFSET_CM)
    weights = np.maximum(leg.confidence * (0.15 + leg.skin_fraction), foot_weights)
    return axes[side].fit_joint_offsets([0, KNEE_CM, ANKLE_CM], centers, [weights], [4, 0.6, 0.6])[[0, 1, 2, 2]]


def _fit_hips(skeleton: Skeleton, torso: Torso, axes: list[LegAxis]) -> tuple[np.ndarray, float]:
    """Outward offsets (2, N) of the hips from the axes, and their width relative to the average adult's."""
    axis_x, axis_y = np.moveaxis(np.array([axis.points for axis in axes]), -1, 0)
    sides = np.array([np.interp(y, TORSO_ROWS_CM, x) for y, x in zip(axis_y, torso.body_sides, strict=True)])
    prior = project_half_width(PELVIS_HALF_WIDTH_CM, skeleton.yaw)
    ratios = (sides[1] - sides[0]) / 2 / prior
    max_ratio = ratios[(LEG_POSITIONS_CM > -20) & (LEG_POSITIONS_CM < 6)].min() + MAX_HIP_GIRTH_EXCESS
    ease_ratios = gaussian_filter1d((ratios - max_ratio).clip(0), 2) * np.interp(LEG_POSITIONS_CM, [-14, -8], [0, 1])
    offsets = (SIDE_SIGNS[:, None] * (sides - axis_x) - ease_ratios * prior).clip(*HIP_OFFSET_RANGE_CM)
    return offsets, float(np.clip((ratios - ease_ratios)[np.abs(LEG_POSITIONS_CM) < 6].mean(), *HIP_GIRTH_RANGE))


def _get_prior_edges(girth: float, hip_offsets: np.ndarray, side: int) -> np.ndarray:
    """Edges (2, N) of an average leg scaled by `girth`, most at the thigh, and continuous with `hip_offsets`."""
    scale = 1 + (girth - 1) * np.interp(LEG_POSITIONS_CM, *GIRTH_WEIGHTS)
    inner, outer = scale * LEG_INNER_RADIUS_CM, scale * LEG_OUTER_RADIUS_CM
    step = (hip_offsets - outer)[LEG_POSITIONS_CM == THIGH_START_CM]
    outer += step * np.interp(LEG_POSITIONS_CM, [THIGH_START_CM, 32], [1, 0])
    outer = gaussian_filter1d(np.where(LEG_POSITIONS_CM <= THIGH_START_CM, hip_offsets, outer), 2, mode="nearest")
    return np.array([-inner, outer] if side else [-outer, inner])


def _fit_edges(scan: LegScan, prior: np.ndarray) -> np.ndarray:
    """A bare edge follows the scan. A clothed edge follows `prior`, unless the clothing is narrower than that."""
    residuals = scan.edges - prior
    is_valid = scan.borders_background * (LEG_POSITIONS_CM > THIGH_START_CM) * (LEG_POSITIONS_CM < ANKLE_CM + 2)
    is_bare = minimum_filter1d(scan.skin_fraction > MIN_BARE_SKIN_FRACTION, 3)
    bare_weights = is_bare * compute_inlier_weights(residuals, 4)
    tight_weights = TIGHT_EDGE_WEIGHT * (SIDE_SIGNS[:, None] * residuals < 0) * compute_inlier_weights(residuals, 2.5)
    weights = is_valid * np.maximum(bare_weights, tight_weights)
    edges = prior + [fit_smooth_curve(residuals[edge], weights[edge], stiffness=8) for edge in (0, 1)]
    missing_radius = (MIN_RADIUS_RATIO * LEG_RADIUS_CM - (edges[1] - edges[0]) / 2).clip(0)
    return edges + SIDE_SIGNS[:, None] * missing_radius
