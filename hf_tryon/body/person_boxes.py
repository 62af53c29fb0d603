"""Bounding boxes of a pose, with margins for hair and loose clothing."""

import numpy as np

from hf_tryon.body.landmarks import ANKLES, EARS, ELBOWS, HIPS, INDEX_FINGERS, KNEES, SHOULDERS
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.ops.bounding_box import BoundingBox

UPPER_BODY_LANDMARKS = EARS + SHOULDERS + ELBOWS + INDEX_FINGERS
UPPER_BODY_MARGINS_CM = np.repeat([20, 15, 13, 12], 2)
THIGH_MARGIN_CM = 19
LEG_MARGIN_CM = 27


def get_upper_body_box(pose: Pose, shape: tuple[int, ...]) -> BoundingBox:
    """From the head to the middle of the thighs, in an image of `shape`."""
    return _get_box(pose, 0.65 * pose.points[HIPS] + 0.35 * pose.points[KNEES], THIGH_MARGIN_CM, shape)


def get_full_body_box(pose: Pose, shape: tuple[int, ...]) -> BoundingBox:
    return _get_box(pose, pose.points[HIPS + KNEES + ANKLES], LEG_MARGIN_CM, shape)


def _get_box(pose: Pose, leg_points: np.ndarray, leg_margin_cm: float, shape: tuple[int, ...]) -> BoundingBox:
    points = np.concatenate([pose.points[UPPER_BODY_LANDMARKS], leg_points])
    margins_cm = np.r_[UPPER_BODY_MARGINS_CM, [leg_margin_cm] * len(leg_points)]
    return BoundingBox.from_points(points, margins_cm * pose.px_per_cm, shape)
