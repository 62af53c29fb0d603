"""The edges and the labels of an arm, measured on scan lines across its axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ARM_RADIUS_CM, ELBOW_CM, FINGERTIP_CM, WRIST_CM
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import ArmAxis, Skeleton
from hf_tryon.body.torso_fitting import TORSO_REGIONS
from hf_tryon.ops.curve_fitting import compute_inlier_weights, find_nearest_run, gather_columns, interpolate_points


def select_positions(start_cm: float, end_cm: float) -> np.ndarray:
    return (start_cm < ARM_POSITIONS_CM) & (end_cm > ARM_POSITIONS_CM)


STEP_CM = 0.3
OFFSETS_CM = np.arange(-14, 14, STEP_CM) + STEP_CM / 2
IS_NEAR_AXIS = np.abs(OFFSETS_CM) < 4
BELOW_CAP = select_positions(3, FINGERTIP_CM + 1)
UPPER_ARM = select_positions(12, ELBOW_CM)
FOREARM = select_positions(ELBOW_CM + 6, WRIST_CM + 2)
CUFF = select_positions(WRIST_CM - 9, WRIST_CM - 1)

# A ratio is relative to the average adult's radius.
SLEEVE_EASE_CM = 1.0  # radial, of a regular sleeve
WIDTH_RATIO_RANGE = 0.45, 0.75  # over which a run of pixels becomes an arm
OUTLIER_WIDTH_RATIO = 1.7
MAX_AXIS_DISTANCE_CM = 7
MIN_BARE_WIDTH_RATIO = 1.4
MIN_BARE_EDGE_CM = 1
EDGE_BIAS_CM = 0.2  # by which the parser's outline lies outside the skin
MIN_SKIN_WIDTH_RATIO = 0.15
MAX_SKIN_DISTANCE_CM = 8
MIN_HALF_WIDTH_CM = 0.5
MIN_PARTIAL_SKIN_FRACTION = 0.9
MAX_PARTIAL_RATIO = 0.72  # of the visible part of an arm that is partly behind the torso
PARTIAL_RADIUS_RATIO = 0.9  # assumed for that arm
MAX_NARROW_RATIO = 0.8
OCCLUDED_EDGE_WEIGHT = 0.1
CURVATURE_OUTLIER_SCALE = 0.08  # radians per cm
FOLDED_CURVATURE_RANGE = 0.12, 0.18  # radians per cm at the elbow; a right angle gives about 0.2
MERGED_BONES_RANGE_CM = 9, 11  # between points equally far above and below the elbow


@dataclass(frozen=True)
class ArmScan:
    """Measurements (N,) along the scan lines across an arm's axis."""

    axis: ArmAxis
    center: np.ndarray
    half_width: np.ndarray
    confidence: np.ndarray
    skin_fraction: np.ndarray
    behind_torso: np.ndarray
    top_fraction: np.ndarray
    background_fraction: np.ndarray
    axial_skin_fraction: np.ndarray  # of the samples near the axis
    behind_hip: np.ndarray
    free_edges: np.ndarray  # (2, N), whether the inner and the outer edge border the background

    @classmethod
    def from_axis(cls, axis: ArmAxis, skeleton: Skeleton, segmentation: Segmentation) -> Self:
        labels, on_arm = segmentation.sample_labels(skeleton.to_px(axis.get_points(ARM_POSITIONS_CM, OFFSETS_CM)))
        start, end, skin_fraction = _find_arm_runs(labels, on_arm)
        center = OFFSETS_CM[0] + (start + end - 1) * STEP_CM / 2
        half_width = (end - start) * STEP_CM / 2
        inner, outer = gather_columns(labels, start - 2), gather_columns(labels, end + 1)

        free_edges = np.stack([inner, outer]) == Region.BACKGROUND
        center += EDGE_BIAS_CM * (1.0 * free_edges[0] - free_edges[1]) / 2
        half_width = (half_width - EDGE_BIAS_CM * free_edges.mean(0)).clip(0)

        # Of an arm that is partly behind the torso, only the outer edge is real.
        is_found = half_width > MIN_HALF_WIDTH_CM
        is_partial = is_found & (skin_fraction > MIN_PARTIAL_SKIN_FRACTION) & (ARM_POSITIONS_CM < WRIST_CM)
        is_partial &= (
            (half_width < MAX_PARTIAL_RATIO * ARM_RADIUS_CM) & free_edges[1] & select_regions(inner, *TORSO_REGIONS)
        )
        center = np.where(is_partial, center + half_width - PARTIAL_RADIUS_RATIO * ARM_RADIUS_CM, center)
        half_width = np.where(is_partial, PARTIAL_RADIUS_RATIO * ARM_RADIUS_CM, half_width)

        width_ratio = half_width / (ARM_RADIUS_CM + SLEEVE_EASE_CM * (1 - skin_fraction))
        has_clear_edges = select_regions(np.stack([inner, outer]), Region.BACKGROUND, *TORSO_REGIONS).all(0)
        confidence = np.where(has_clear_edges, 1, OCCLUDED_EDGE_WEIGHT)
        confidence *= np.interp(width_ratio, WIDTH_RATIO_RANGE, [0, 1]) * BELOW_CAP
        confidence *= (start > 0) * (end < len(OFFSETS_CM))
        confidence /= (1 + (width_ratio / OUTLIER_WIDTH_RATIO) ** 8) * (1 + (center / MAX_AXIS_DISTANCE_CM) ** 6)
        confidence *= _compute_bend_weights(axis)
        core = labels[:, IS_NEAR_AXIS]
        is_missing = (width_ratio <= WIDTH_RATIO_RANGE[0]) | (np.abs(center) >= MAX_AXIS_DISTANCE_CM)
        torso_fraction = (select_regions(core, *TORSO_REGIONS) & ~on_arm[:, IS_NEAR_AXIS]).mean(1)
        is_narrow = is_partial | is_found & (half_width < MAX_NARROW_RATIO * ARM_RADIUS_CM)
        is_on_axis = (width_ratio > MIN_SKIN_WIDTH_RATIO) & (np.abs(center) < MAX_SKIN_DISTANCE_CM)
        return cls(
            axis=axis,
            center=center,
            half_width=half_width,
            confidence=confidence,
            skin_fraction=skin_fraction * is_on_axis,
            behind_torso=np.maximum(torso_fraction * is_missing, is_partial),
            top_fraction=(core == Region.GARMENT).mean(1),
            background_fraction=(core == Region.BACKGROUND).mean(1),
            axial_skin_fraction=select_regions(core, Region.ARM, Region.HAND).mean(1),
            behind_hip=is_narrow & (inner == Region.BELOW_GARMENT),
            free_edges=free_edges,
        )


def _find_arm_runs(labels: np.ndarray, on_arm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first and the exclusive last column of the arm on each scan line, and the fraction of skin between them."""
    is_skin = on_arm & (labels != Region.GARMENT)
    skin_width_cm = (is_skin & (np.abs(OFFSETS_CM) < MAX_AXIS_DISTANCE_CM)).sum(1) * STEP_CM
    columns = np.arange(len(OFFSETS_CM))
    seeds = np.full(len(labels), len(columns) // 2)
    # The top can hide most of a bare arm, but not its outer edge.
    has_bare_edge = gather_columns(is_skin, find_nearest_run(on_arm, seeds)[1] - 2) & (skin_width_cm > MIN_BARE_EDGE_CM)
    is_bare = has_bare_edge | (skin_width_cm > MIN_BARE_WIDTH_RATIO * ARM_RADIUS_CM)
    start, end = find_nearest_run(np.where(is_bare[:, None], is_skin, on_arm), seeds)
    in_run = (columns >= start[:, None]) & (columns < end[:, None])
    return start, end, (in_run & (labels != Region.GARMENT)).sum(1) / np.maximum(end - start, 1)


def _compute_bend_weights(axis: ArmAxis) -> np.ndarray:
    """Weights (N,) that are low near a bend, where a scan line also crosses the other bone."""
    opposite = interpolate_points(2 * ELBOW_CM - ARM_POSITIONS_CM, ARM_POSITIONS_CM, axis.points)
    curvature = np.linalg.norm(np.gradient(axis.normals, axis=0), axis=1)
    is_folded = np.interp(curvature[UPPER_ARM | FOREARM].max(), FOLDED_CURVATURE_RANGE, [0, 1])
    is_merged = np.interp(np.linalg.norm(axis.points - opposite, axis=1), MERGED_BONES_RANGE_CM, [1, 0])
    return compute_inlier_weights(curvature, CURVATURE_OUTLIER_SCALE) * (1 - is_merged * is_folded)
