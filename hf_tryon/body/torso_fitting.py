"""The torso's outline: measured where it is visible, and taken from an average adult elsewhere."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    DELTOID_HEIGHT_CM,
    NECK_LENGTH_CM,
    NECK_RADIUS_CM,
    SIDE_SIGNS,
    TORSO_COLUMNS_CM,
    TORSO_HALF_DEPTH_CM,
    TORSO_HALF_WIDTH_CM,
    TORSO_ROWS_CM,
    TRAPEZIUS_HEIGHT_CM,
    project_half_width,
)
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.ops.curve_fitting import (
    compute_inlier_weights,
    compute_weighted_mean,
    count_leading_true,
    find_boundary,
    find_nearest_run,
    fit_smooth_curve,
    gather_columns,
)
from hf_tryon.ops.elementwise import interpolate_1d

# Sample positions of the scan lines.
STEP_CM = 0.5
SCAN_X_CM = np.arange(-36, 36, STEP_CM) + STEP_CM / 2
NECK_SCAN_Y_CM = np.arange(-17.0, -6)
DELTOID_SCAN_X_CM = np.arange(0, 11, STEP_CM / 2)  # outward from the shoulder joint
SHOULDER_SCAN_Y_CM = np.arange(3, -18, -STEP_CM / 2)  # upward from the shoulder joint
DELTOID_SCAN_Y_CM = np.arange(0.0, 6)[:, None]  # downward from it
WAISTBAND_SCAN_Y_CM = np.arange(16, 100, STEP_CM)

COLLAR_EASE_CM = 0.9
SHOULDER_EASE_CM = 0.6
DELTOID_WIDTH_CM = 4.4  # from the shoulder joint out to the skin
MAX_HANGING_SLOPE = 0.6  # of an upper arm whose outline locates that joint
MAX_CLOTHED_SHOULDER_OFFSET_CM = 0.3  # the mean of bare shoulders; a wider outline is that of the sleeve
OUTERWEAR_FRACTION_RANGE = 0.2, 0.7  # of the top, from none to a whole jacket
OUTERWEAR_THICKNESS_CM = 1.2  # with the layers under it; BlazePose's shoulders move outward by about as much
MIN_SHOULDER_OFFSET_CM = 14.5  # from the spine; that thickness is not removed from narrower shoulders
RAISED_SHOULDER_DROP_CM = 2.5  # BlazePose puts the shoulder of a horizontal arm near its upper edge
RAISED_COSINE_RANGE = 0.1, 0.6  # of the upper arm against the spine
MIN_SHOULDER_WIDTH_CM = 2.5  # beside the neck; in a side view the joints are within its width
NECK_FILLET_CM = 0.9  # radius of the curve from the neck into the shoulder
PADDING_FRACTION, MAX_PADDING_CM = 0.6, 3  # of a clothed shoulder's height above the average adult's
# Weights in the fit of the shoulder lines, relative to one edge against the background.
SHOULDER_SYMMETRY_WEIGHT = 0.3
SHOULDER_PRIOR_WEIGHT = 0.15
SHOULDER_SLOPE_WEIGHT = 0.3
HAIR_EDGE_WEIGHT = 0.3
SHOULDER_OUTLIER_SCALE_CM = 4  # rejects a hood or a raised arm
SLEEVE_CONE_CM = 2 + 0.5 * (TORSO_ROWS_CM - TORSO_ROWS_CM[0])  # anything farther outside the shoulders is a sleeve
MAX_NECK_LEAN = 0.6
# From the neck's base to the ears, without and with outerwear. In the training photos, 95% of bare necks have the
# first, and their median is 12. A collar or a hood, and the landmarks on a jacket, make a neck appear 2 cm shorter.
MIN_NECK_LENGTHS_CM = 8.6, 11.5
MIN_SOURCE_NECK_LENGTH_CM = 7
MAX_HOOD_HEIGHT_CM = 6
HOOD_SHOULDER_FRACTION = 0.75  # of the correction of the neck, which the shoulder joints follow
MAX_EASE_CM = 5.0
COVERED_EDGE_WEIGHTS = (24, 36, 48), (1, 0.4, 0.03)  # by y, relative to a visible edge of the body
OUTERWEAR_DISCOUNT = 0.8  # of those weights
MIN_FLAP_WIDTH_CM = 1.5
FLAP_EDGE_WEIGHT = 0.1
MAX_ASYMMETRY_CM = 1  # between the excess widths of the two sides
IS_CHEST_ROW = TORSO_ROWS_CM < 34
TORSO_REGIONS = [Region.GARMENT, Region.BELOW_GARMENT, Region.SKIN]
MIN_EXCESS_CM = -8
MIN_HALF_WIDTH_CM = 4
CORE_HALF_WIDTH_CM = 8  # the torso is continuous over this, whatever the labels
OCCLUDED_EDGE_WEIGHT = 0.25
THIGH_Y_CM = 60
SEATED_EXCESS_CM = 2
LAP_Y_RANGE_CM = 16, 30  # below this, the outline of a seated person is that of the arms and the thighs
NECK_HEAD_WEIGHT = 0.4  # the neck's x, as a fraction of the head's
MAX_HEAD_OFFSET_CM = 16
MAX_NECK_OFFSET_CM = 5  # from its base to the ears, along x
NECK_RADIUS_SCALE_CM = 1.5
NECK_CENTER_SCALE_CM = 5
BARE_NECK_WEIGHT = 6
SHOULDER_OFFSET_RANGE_CM = -3, 1.8
SHOULDER_DROP_RANGE_CM = -2, 4
MAX_WAISTBAND_DEVIATION_CM = 8
MAX_WAISTBAND_DROP_CM = 4  # below its highest visible part; a lower boundary is the hem of an open jacket


@dataclass(frozen=True)
class Torso:
    """A torso in body coordinates.

    Attributes:
        neck: (2, 2) points where the neck meets the shoulder line.
        shoulders: (2, 2) shoulder joints.
        neck_lean: Change of the neck's x for each cm of height.
        sides: (2, N) x of the clothed outline, at `TORSO_ROWS_CM`.
        ease: (N,) estimated distance from that outline to the body.
        waistband: y at `TORSO_COLUMNS_CM` where the lower garment begins, or else where the visible top ends.
    """

    neck: np.ndarray
    shoulders: np.ndarray
    neck_lean: float
    sides: np.ndarray
    ease: np.ndarray
    waistband: np.ndarray

    @property
    def body_sides(self) -> np.ndarray:
        """(2, N) x of the unclothed outline."""
        return self.sides - SIDE_SIGNS[:, None] * self.ease

    @property
    def shoulders_beside_neck(self) -> np.ndarray:
        """`shoulders` (2, 2), moved outward to at least `MIN_SHOULDER_WIDTH_CM` from the neck."""
        outward_x = (SIDE_SIGNS * self.shoulders[:, 0]).clip(SIDE_SIGNS * self.neck[:, 0] + MIN_SHOULDER_WIDTH_CM)
        return np.stack([SIDE_SIGNS * outward_x, self.shoulders[:, 1]], 1)

    def compute_inside_distance(self, grid_cm: Tensor, sides: np.ndarray) -> Tensor:
        """Approximate distance (1, H, W) in cm of `grid_cm` (2, H, W) inside the neck, the shoulders and `sides`."""
        x, y = grid_cm
        rows = np.concatenate([[2], TORSO_ROWS_CM[1:]])
        shoulders = self.shoulders_beside_neck
        left, right = (interpolate_1d(y, rows, np.r_[shoulders[side, 0], sides[side, 1:]]) for side in (0, 1))
        shoulder_tips = shoulders - [0, DELTOID_HEIGHT_CM]
        shoulder_line = np.array([shoulder_tips[0], *self.neck, shoulder_tips[1]])
        below_shoulders = y - interpolate_1d(x, *shoulder_line.T)
        neck_x = x - self.neck_lean * (self.neck[:, 1].mean() - 2 - y).clamp(min=0)
        inside_neck = torch.minimum(neck_x - self.neck[0, 0], self.neck[1, 0] - neck_x)
        soft_union = torch.logaddexp(below_shoulders / NECK_FILLET_CM, inside_neck / NECK_FILLET_CM) * NECK_FILLET_CM
        return torch.minimum(soft_union, torch.minimum(x - left, right - x))[None]


def fit_torso(skeleton: Skeleton, segmentation: Segmentation, is_source: bool = False) -> Torso:
    """With `is_source`, the base of the neck is where the worn top rests, and not that of the body under it."""

    def scan_labels(x_cm: np.ndarray, y_cm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return segmentation.sample_labels(skeleton.to_px(np.stack(np.broadcast_arrays(x_cm, y_cm), -1)))

    neck_x = _fit_neck_edges(skeleton, scan_labels(SCAN_X_CM, NECK_SCAN_Y_CM[:, None])[0])
    shoulders = skeleton.arm_joints[:, 0].copy()
    outerwear_weight = float(np.interp(segmentation.outerwear_fraction, OUTERWEAR_FRACTION_RANGE, [0, 1]))
    yaw_cosine = abs(np.cos(skeleton.yaw))
    thickness_cm = (shoulders[1, 0] - MIN_SHOULDER_OFFSET_CM * yaw_cosine).clip(0, OUTERWEAR_THICKNESS_CM * yaw_cosine)
    for side, (shoulder, elbow) in enumerate(skeleton.arm_joints[:, :2]):
        slope = (elbow[0] - shoulder[0]) / max(elbow[1] - shoulder[1], 1)
        x_cm = shoulder[0] + np.clip(slope, -1, 1) * DELTOID_SCAN_Y_CM + SIDE_SIGNS[side] * DELTOID_SCAN_X_CM
        offset = _estimate_shoulder_offset(scan_labels(x_cm, shoulder[1] + DELTOID_SCAN_Y_CM)[0])
        offset = min(offset, (1 - outerwear_weight) * offset - outerwear_weight * thickness_cm)
        shoulders[side, 0] += SIDE_SIGNS[side] * offset * compute_inlier_weights(slope, MAX_HANGING_SLOPE)
        cosine = (elbow[1] - shoulder[1]) / max(np.linalg.norm(elbow - shoulder), 1)
        shoulders[side, 1] += np.interp(cosine, RAISED_COSINE_RANGE, [RAISED_SHOULDER_DROP_CM, 0])
    columns = np.linspace(neck_x + 2 * SIDE_SIGNS, shoulders[:, 0], 8).T[..., None]
    scans = [scan_labels(columns[side], SHOULDER_SCAN_Y_CM + shoulders[side, 1])[0] for side in (0, 1)]
    neck_drop, shoulder_drop = _fit_shoulder_lines(scans).T
    neck_y = 0.5 * shoulders[:, 1] - DELTOID_HEIGHT_CM - TRAPEZIUS_HEIGHT_CM + neck_drop
    min_length_cm = MIN_SOURCE_NECK_LENGTH_CM if is_source else np.interp(outerwear_weight, [0, 1], MIN_NECK_LENGTHS_CM)
    hood_cm = np.clip(skeleton.head_center[1] + min_length_cm - neck_y.mean(), 0, MAX_HOOD_HEIGHT_CM)
    hood_cm *= not skeleton.is_collapsed
    neck_y += hood_cm
    shoulders[:, 1] += shoulder_drop + HOOD_SHOULDER_FRACTION * hood_cm
    lean = np.clip((skeleton.head_center[0] - neck_x.mean()) / NECK_LENGTH_CM, -MAX_NECK_LEAN, MAX_NECK_LEAN)
    sides, ease = _fit_sides(skeleton, *scan_labels(SCAN_X_CM, TORSO_ROWS_CM[:, None]), outerwear_weight)
    waistband = _fit_waistband(*scan_labels(TORSO_COLUMNS_CM[:, None], WAISTBAND_SCAN_Y_CM))
    return Torso(np.stack([neck_x, neck_y], 1), shoulders, float(lean), sides, ease, waistband)


def _fit_neck_edges(skeleton: Skeleton, labels: np.ndarray) -> np.ndarray:
    """x of both edges of the neck. Rows in which bare skin borders the background have the most weight."""
    head_x = float(np.clip(skeleton.head_center[0], -MAX_HEAD_OFFSET_CM, MAX_HEAD_OFFSET_CM))
    prior_center = float(np.clip(NECK_HEAD_WEIGHT * head_x, *(head_x + SIDE_SIGNS * MAX_NECK_OFFSET_CM)))
    seeds = np.full(len(labels), SCAN_X_CM.searchsorted(prior_center))
    start, end = find_nearest_run(select_regions(labels, Region.SKIN, Region.GARMENT), seeds)
    before, first, last, after = (gather_columns(labels, index) for index in (start - 2, start, end - 1, end + 1))
    centers = SCAN_X_CM[0] + (start + end - 1) * STEP_CM / 2
    radii = (end - start) * STEP_CM / 2 - COLLAR_EASE_CM * (first == Region.GARMENT)
    weights = np.exp(
        -(((radii - NECK_RADIUS_CM) / NECK_RADIUS_SCALE_CM) ** 2)
        - ((centers - prior_center) / NECK_CENTER_SCALE_CM) ** 2
    )
    is_bare = (first == Region.SKIN) & (last == Region.SKIN) & (radii < NECK_RADIUS_CM + 1)
    weights *= 1 + BARE_NECK_WEIGHT * (is_bare & (before == Region.BACKGROUND) & (after == Region.BACKGROUND))
    radius = compute_weighted_mean(radii, weights, NECK_RADIUS_CM, prior_weight=1.5)
    return compute_weighted_mean(centers, weights, prior_center, prior_weight=4) + SIDE_SIGNS * radius


def _estimate_shoulder_offset(labels: np.ndarray) -> float:
    """Outward distance from the shoulder landmark to the joint, from the outline of the deltoid."""
    length = count_leading_true(select_regions(labels, *TORSO_REGIONS, Region.ARM))
    offsets = length * STEP_CM / 2 - DELTOID_WIDTH_CM
    is_clothed = gather_columns(labels, length - 2) == Region.GARMENT
    offsets = np.where(is_clothed, np.minimum(offsets - SHOULDER_EASE_CM, MAX_CLOTHED_SHOULDER_OFFSET_CM), offsets)
    weights = 1.0 * (gather_columns(labels, length) == Region.BACKGROUND)
    return compute_weighted_mean(offsets.clip(*SHOULDER_OFFSET_RANGE_CM), weights, prior=0, prior_weight=1.5)


def _fit_shoulder_lines(scans: list[np.ndarray]) -> np.ndarray:
    """(2, 2): how far each shoulder line lies below the average one, at the neck and at the joint.

    The sides are solved jointly, so that a shoulder under hair follows the other.
    """
    difference_penalty = np.array([[1, -1], [-1, 1]])
    matrix = SHOULDER_SYMMETRY_WEIGHT * np.kron(difference_penalty, np.eye(2))
    matrix += np.kron(np.eye(2), SHOULDER_PRIOR_WEIGHT * np.eye(2) + SHOULDER_SLOPE_WEIGHT * difference_penalty)
    targets = []
    for side, labels in enumerate(scans):
        length = count_leading_true(select_regions(labels, *TORSO_REGIONS, Region.ARM))
        toward_neck = np.linspace(0.8, 0, len(labels))
        edge_y = SHOULDER_SCAN_Y_CM[0] - (length - 0.5) * STEP_CM / 2
        offsets = edge_y + DELTOID_HEIGHT_CM + TRAPEZIUS_HEIGHT_CM * toward_neck
        # A garment's outline only bounds the shoulder, and a coat raises it most.
        is_clothed = gather_columns(labels, length - 2) == Region.GARMENT
        offsets += is_clothed * PADDING_FRACTION * (-offsets).clip(0, MAX_PADDING_CM)
        above = gather_columns(labels, length)
        weights = np.select([above == Region.BACKGROUND, (above == Region.HAIR) & (offsets < 1)], [1, HAIR_EDGE_WEIGHT])
        design = np.stack([toward_neck, 1 - toward_neck], 1)
        weighted = design.T * weights * compute_inlier_weights(offsets, SHOULDER_OUTLIER_SCALE_CM)
        block = slice(2 * side, 2 * side + 2)
        matrix[block, block] += weighted @ design
        targets.append(weighted @ offsets)
    return np.linalg.solve(matrix, np.concatenate(targets)).reshape(2, 2).clip(*SHOULDER_DROP_RANGE_CM)


def _fit_sides(
    skeleton: Skeleton, labels: np.ndarray, on_arm: np.ndarray, outerwear_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """`Torso.sides` and `Torso.ease`. An excess is the width by which one side exceeds the average adult's."""
    prior = project_half_width(TORSO_HALF_WIDTH_CM, skeleton.yaw)
    is_torso = _find_torso_runs(labels, on_arm)
    excess, outside = _measure_excess(skeleton, labels, is_torso, prior)
    is_valid = is_torso.any(1) & (excess > MIN_EXCESS_CM) & (outside != Region.OUT_OF_FRAME)
    excess += (SEATED_EXCESS_CM - excess) * skeleton.seated_weight * np.interp(TORSO_ROWS_CM, LAP_Y_RANGE_CM, [0, 1])
    fitted = np.zeros_like(excess)
    for _ in range(3):  # an edge against an arm or hair is only a lower bound
        is_reliable = (outside == Region.BACKGROUND) | (excess > fitted)
        weights = np.where(is_reliable, 1, OCCLUDED_EDGE_WEIGHT * compute_inlier_weights(excess - fitted, 2)) * is_valid
        fitted = _fit_both_sides(excess, weights)
    fitted = np.maximum(fitted, MIN_HALF_WIDTH_CM - prior)

    # The hips give the body's excess. The fronts of an open coat may hang beside them.
    is_top = is_torso & (labels == Region.GARMENT)
    is_covered = is_top.sum(1) > 0.5 * is_torso.sum(1)
    uncovered_excess = np.minimum(excess, _measure_excess(skeleton, labels, is_torso & ~is_top, prior)[0])
    has_flap = ~is_covered & (excess > uncovered_excess + MIN_FLAP_WIDTH_CM)
    excess = np.where(has_flap, uncovered_excess.clip(0, excess), excess)
    is_hip_row = ~is_covered & is_torso.any(1) & (TORSO_ROWS_CM < THIGH_Y_CM)
    hip_excess = np.where(has_flap, excess, fitted).mean(0)
    body_excess = max(compute_weighted_mean(hip_excess, is_hip_row, prior=0, prior_weight=1), 0)
    is_waist_row = is_hip_row & is_valid.all(0) & (outside == Region.BACKGROUND).any(0)
    if is_waist_row.any():  # outerwear says nothing of the body, and a skirt flares, so the narrowest row decides
        body_excess -= outerwear_weight * np.clip(body_excess - excess.mean(0)[is_waist_row].min(), 0, body_excess)
    # A body that faces the camera is symmetric. What only one side of a top adds is not body.
    max_asymmetry_cm = MAX_ASYMMETRY_CM + TORSO_HALF_DEPTH_CM * abs(np.sin(skeleton.yaw))
    asymmetry = (fitted - np.maximum(np.abs(fitted[::-1]), body_excess) - max_asymmetry_cm).clip(0)
    fitted -= gaussian_filter1d(asymmetry * is_covered, 1)

    # Ease is half of what a top adds to the body's excess, and all that outerwear adds.
    ease = ((1 + outerwear_weight) / 2 * (fitted.mean(0) - body_excess)).clip(0, MAX_EASE_CM)
    # Under a top, the body continues the visible hips more than it follows the cloth, which hangs from the chest.
    targets = np.where(is_covered, fitted - ease, excess)
    covered_weights = np.interp(TORSO_ROWS_CM, *COVERED_EDGE_WEIGHTS) * (1 - OUTERWEAR_DISCOUNT * outerwear_weight)
    weights = np.where(is_covered, covered_weights, np.where(has_flap, FLAP_EDGE_WEIGHT, weights))
    body = _fit_both_sides(targets, weights).clip(MIN_HALF_WIDTH_CM - prior, fitted)
    ease = (fitted - body).min(0)
    return SIDE_SIGNS[:, None] * (prior + body + ease), ease


def _fit_both_sides(excess: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.stack([fit_smooth_curve(excess[side], weights[side], stiffness=8) for side in (0, 1)])


def _find_torso_runs(labels: np.ndarray, on_arm: np.ndarray) -> np.ndarray:
    """Mask of the torso samples in each row that are connected to the spine, directly or behind an occluder."""
    is_occluded = on_arm | select_regions(labels, Region.HAIR, Region.FACE, Region.OCCLUDER, Region.OUT_OF_FRAME)
    is_torso = select_regions(labels, *TORSO_REGIONS) & ~on_arm
    columns = np.arange(len(SCAN_X_CM))
    seeds = np.full(len(labels), len(columns) // 2)
    start, end = find_nearest_run(is_torso | is_occluded | (abs(SCAN_X_CM) < CORE_HALF_WIDTH_CM), seeds)
    return is_torso & (columns >= start[:, None]) & (columns < end[:, None])


def _measure_excess(
    skeleton: Skeleton, labels: np.ndarray, is_torso: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The excess (2, N) of both edges of `is_torso` over the half width `prior`, and the labels outside them."""
    edges = np.stack([is_torso.argmax(1), len(SCAN_X_CM) - 1 - is_torso[:, ::-1].argmax(1)])
    max_half_width = SIDE_SIGNS[:, None] * skeleton.arm_joints[:, 0, :1] + SLEEVE_CONE_CM
    excess = np.minimum(SIDE_SIGNS[:, None] * SCAN_X_CM[edges] + STEP_CM / 2, np.maximum(max_half_width, prior)) - prior
    return excess, np.stack([gather_columns(labels, edges[side] + 2 * int(SIDE_SIGNS[side])) for side in (0, 1)])


def _fit_waistband(labels: np.ndarray, on_arm: np.ndarray) -> np.ndarray:
    is_upper = select_regions(labels, Region.GARMENT, Region.SKIN) & ~on_arm
    boundary = find_boundary(is_upper.astype(float) - (labels == Region.BELOW_GARMENT), axis=1)
    below = gather_columns(labels, boundary + 2)
    is_visible = select_regions(below, Region.BELOW_GARMENT, Region.OUT_OF_FRAME) & is_upper.any(1)
    y_cm = WAISTBAND_SCAN_Y_CM[boundary] + STEP_CM / 2
    is_central = is_visible & (np.abs(TORSO_COLUMNS_CM) <= CORE_HALF_WIDTH_CM)
    if is_central.sum() > 2:
        y_cm = np.minimum(y_cm, np.sort(y_cm[is_central])[1] + MAX_WAISTBAND_DROP_CM)
    median = float(np.median(y_cm[is_visible] if is_visible.any() else y_cm))
    residuals = (y_cm - median).clip(-MAX_WAISTBAND_DEVIATION_CM, MAX_WAISTBAND_DEVIATION_CM)
    return median + fit_smooth_curve(residuals, is_visible.astype(float), stiffness=2)
