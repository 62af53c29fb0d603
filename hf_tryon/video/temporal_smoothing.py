"""Temporal filters for poses and body shapes."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from hf_tryon.body.landmarks import (
    ANKLES,
    EARS,
    ELBOWS,
    HIPS,
    INDEX_FINGERS,
    KNEES,
    MIRRORED_INDICES,
    NOSE,
    SHOULDERS,
    WRISTS,
)
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.ops.optical_flow import FlowField

REFERENCE_FRAME_S = 1 / 30  # the interval for which rates are given
LANDMARK_RATE_RANGE = 0.035, 0.9  # for a landmark that agrees with the flow, and for one that clearly disagrees
WORLD_POINT_RATE = 0.25
FLOW_NOISE_CM = 0.12  # of optical flow on plain fabric
LANDMARK_NOISE_CM = 3.0
# Weights of a motion, by the error that it causes in a propagated frame.
GLOBAL_MOTION_WEIGHT = 0.65  # flow follows a whole body better than a limb
HEAD_MOTION_WEIGHT = 2  # the head drags hair over the collar
HAND_MOTION_WEIGHT = 3  # in front of the chest
CHEST_RADIUS_RANGE_CM = 22, 36


def compute_ema_rate(reference_rate: float, interval_s: float) -> float:
    """The weight of a new sample after `interval_s`, given its weight after `REFERENCE_FRAME_S`."""
    return float(1 - (1 - reference_rate) ** max(interval_s / REFERENCE_FRAME_S, 0.25))


def update_ema(average: Any, sample: Any, rate: float) -> Any:
    """Exponential moving average of numbers and arrays, in any nesting of dataclasses and tuples."""
    if is_dataclass(sample) and not isinstance(sample, type) and average is not None:
        names = [field.name for field in fields(sample)]
        return replace(sample, **{n: update_ema(getattr(average, n), getattr(sample, n), rate) for n in names})
    if isinstance(average, tuple):
        return tuple(update_ema(old, new, rate) for old, new in zip(average, sample, strict=True))
    return sample if average is None else average + rate * (sample - average)


def propagate_pose(pose: Pose, motion: FlowField) -> Pose:
    """Move `pose` from the target frame of `motion` to its source frame. Relative motion within noise is removed."""
    points = motion.find_source_points(pose.points)
    relative_px, relative_cm = _compute_relative_motion(pose, points)
    return replace(
        pose, points=points - relative_px * FLOW_NOISE_CM**2 / (relative_cm[:, None] ** 2 + FLOW_NOISE_CM**2)
    )


def compute_motion_cm(previous: Pose, current: Pose, include_legs: bool) -> float:
    """The largest weighted displacement of a joint relative to the body, or of the whole body."""
    relative_cm = _compute_relative_motion(previous, current.points)[1]
    hands = WRISTS + INDEX_FINGERS
    chest = current.points[SHOULDERS + SHOULDERS + HIPS].mean(0)
    hand_distances_cm = np.linalg.norm(current.points[hands] - chest, axis=1) / current.px_per_cm
    relative_cm[hands] *= np.interp(hand_distances_cm, CHEST_RADIUS_RANGE_CM, [HAND_MOTION_WEIGHT, 1])
    relative_cm[EARS] *= HEAD_MOTION_WEIGHT
    global_cm = np.linalg.norm(current.get_midpoint(SHOULDERS) - previous.get_midpoint(SHOULDERS)) / current.px_per_cm
    joints = EARS + SHOULDERS + ELBOWS + hands + (KNEES + ANKLES if include_legs else [])
    return float(max(GLOBAL_MOTION_WEIGHT * global_cm, *relative_cm[joints]))


def smooth_pose(predicted: Pose, measured: Pose, interval_s: float, include_legs: bool) -> Pose:
    """Complementary filter of a pose `predicted` by optical flow, which drifts, and a `measured` one, which jitters."""
    # Without a face, the network can swap left and right. The limbs must not cross over to follow it.
    joints = SHOULDERS + ELBOWS + HIPS + (KNEES if include_legs else [])
    candidates = predicted.points, predicted.points[MIRRORED_INDICES]
    points = min(candidates, key=lambda points: np.abs(measured.points - points)[joints].sum())
    innovation = measured.points - points
    squared_score = (np.linalg.norm(innovation, axis=1, keepdims=True) / predicted.px_per_cm / LANDMARK_NOISE_CM) ** 2
    min_rate, max_rate = compute_ema_rate(LANDMARK_RATE_RANGE[0], interval_s), LANDMARK_RATE_RANGE[1]
    gain = squared_score / (1 + squared_score) * (0.3 + 0.7 * measured.visibility[:, None])
    world_rate = compute_ema_rate(WORLD_POINT_RATE, interval_s)
    return replace(
        measured,
        points=points + (min_rate + (max_rate - min_rate) * gain) * innovation,
        world_points=update_ema(predicted.world_points, measured.world_points, world_rate),
    )


def _compute_relative_motion(pose: Pose, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each landmark's displacement to `points` minus the body's trimmed mean: vectors in pixels, and lengths in cm."""
    displacements = points - pose.points
    relative = displacements - np.sort(displacements[SHOULDERS + ELBOWS + HIPS + EARS + [NOSE]], axis=0)[2:-2].mean(0)
    return relative, np.linalg.norm(relative, axis=1) / pose.px_per_cm
