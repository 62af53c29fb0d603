"""Dimensions of an average adult, in body coordinates.

An axial position is the distance along a limb from its shoulder or hip joint on this adult, whatever the limb's
apparent length in an image.
"""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d


def _interpolate_profile(positions: np.ndarray, values_by_position: dict[int, float]) -> np.ndarray:
    profile = np.interp(positions, list(values_by_position), list(values_by_position.values()))
    return gaussian_filter1d(profile, 2, mode="nearest")


SIDE_SIGNS = np.array([-1.0, 1.0])  # the outward direction in x of each member of a left-right pair

SHOULDER_SPAN_CM = 33.0  # between the shoulder joints
TORSO_LENGTH_CM = 49.0  # from the shoulder joints to the hip joints
UPPER_BODY_AREA_CM2 = 2000  # torso and arms, from the front
ARMPIT_Y_CM = 13.5
WAIST_Y_CM = 38
NAVEL_Y_CM = 39
NAVEL_RADII_CM = 0.45, 0.8  # along x and y
UPPER_CHEST_HALF_WIDTH_CM = 22  # including the shoulders
NECK_RADIUS_CM = 5.4
NECK_LENGTH_CM = 9  # from its base to the ears
DELTOID_HEIGHT_CM = 4.8  # from the shoulder joint up to the skin
TRAPEZIUS_HEIGHT_CM = 4.6  # from there up to the base of the neck
TRAPEZIUS_SLOPE = 0.35

TORSO_ROWS_CM = np.arange(12.0, 79, 2)  # from the armpits to the thighs
TORSO_COLUMNS_CM = np.arange(-16.0, 17, 2)
# At the armpit, chest, waist, hip joint, seat and thighs.
TORSO_HALF_WIDTH_CM = np.interp(TORSO_ROWS_CM, [12, 20, 31, 48, 56, 78], [15, 14.5, 13.8, 17.5, 18.5, 18])
TORSO_HALF_DEPTH_CM = 11.5

SLEEVE_CAP_CM = -10
ELBOW_CM = 29
WRIST_CM = 54
FINGERTIP_CM = 74
RELAXED_HAND_LENGTH_CM = 14  # from the wrist landmark to the tips of slightly bent fingers
ARM_POSITIONS_CM = np.arange(SLEEVE_CAP_CM, FINGERTIP_CM + 1.0)
# From the front, on each side of the line through the joints: the mean outline of bare arms in the training photos,
# with the relief that averaging flattens restored. The deltoid and the forearm bulge outward, and the elbow inward.
ARM_OUTER_RADIUS_CM = _interpolate_profile(
    ARM_POSITIONS_CM, {-1: 4.6, 4: 5.3, 8: 5.1, 13: 4.2, 18: 4.1, 26: 3.3, 34: 4.1, 39: 3.8, 46: 2.8, 53: 2.1, 60: 2.8}
)
ARM_INNER_RADIUS_CM = _interpolate_profile(
    ARM_POSITIONS_CM, {0: 4.6, 11: 4, 18: 4.3, 24: 3.8, 30: 4.1, 36: 3.7, 43: 2.8, 52: 2.1, 60: 2.8}
)
ARM_RADIUS_CM = (ARM_OUTER_RADIUS_CM + ARM_INNER_RADIUS_CM) / 2
ARM_CENTER_CM = (ARM_OUTER_RADIUS_CM - ARM_INNER_RADIUS_CM) / 2

CROTCH_CM = 9
KNEE_CM = 42
ANKLE_CM = 82
TOE_CM = 91
FOOT_HALF_WIDTH_CM = 3.8
HIP_JOINT_OFFSET_CM = 9  # from the spine
LEG_POSITIONS_CM = np.arange(-32.0, 97)  # negative positions continue up the torso
STANDING_LEG_JOINTS_CM = np.array(
    [[(sign * HIP_JOINT_OFFSET_CM, TORSO_LENGTH_CM + y) for y in (0, KNEE_CM, ANKLE_CM, TOE_CM)] for sign in SIDE_SIGNS]
)
# From the front, on each side of the line through the joints. The calf is higher on the outer side.
LEG_OUTER_RADIUS_CM = _interpolate_profile(
    LEG_POSITIONS_CM, {0: 8.3, 10: 8.5, 22: 7.6, 34: 5.8, 42: 4.9, 46: 4.9, 55: 5.7, 63: 5, 74: 3.2, 79: 2.8, 84: 3.2}
)
LEG_INNER_RADIUS_CM = _interpolate_profile(
    LEG_POSITIONS_CM, {0: 8.5, 10: 8.5, 22: 7.4, 34: 5.8, 41: 5.4, 49: 4.5, 58: 5, 65: 4.2, 73: 2.8, 78: 2.6, 83: 3.2}
)
LEG_RADIUS_CM = (LEG_OUTER_RADIUS_CM + LEG_INNER_RADIUS_CM) / 2
PELVIS_HALF_WIDTH_CM = _interpolate_profile(LEG_POSITIONS_CM, {-26: 14.2, -17: 13.6, -8: 15.6, 0: 17.2, 8: 18})

# Proportions that sizing uses. Their centimeters are the person's own, as a tape measures them, and not body
# coordinates. Those per height are medians of ANSUR II.
DEFAULT_HEIGHT_CM = 170
CROWN_ABOVE_EARS_CM = 14
INSEAM_PER_HEIGHT = 0.45
LEG_PER_HEIGHT = 0.44  # from crotch to ankle
CIRCUMFERENCE_PER_BREADTH = 2.9  # at waist and hips
DEPTH_PER_BREADTH = 0.75  # at the chest
# Stature over the distance from the crown to each landmark, and in body coordinates: medians of the labelled street
# photos, less their heels. The ratio for the feet is accurate to 1%, for the knees to 3%, and the other values to 5%.
STATURE_RATIOS = {"feet": 1.017, "knees": 1.41, "hips": 2.05}
STATURE_IN_UNITS = 175
# Distances along a garment, per height.
LANDMARKS_FROM_NECK = {"waist": 0.27, "hip": 0.36, "crotch": 0.396, "knee": 0.59, "ankle": 0.83}
LANDMARKS_FROM_WAIST = {"crotch": 0.12, "knee": 0.32, "ankle": 0.56}
LANDMARKS_FROM_SHOULDER = {"shoulder": 0.0, "elbow": 0.19, "wrist": 0.34}
LANDMARKS_PER_INSEAM = {"crotch": 0.0, "knee": 0.45, "ankle": 1.0}


def project_half_width(half_width_cm: np.ndarray, yaw: float) -> np.ndarray:
    """Apparent half width of elliptical torso cross sections, rotated by `yaw` radians."""
    return np.hypot(half_width_cm * math.cos(yaw), TORSO_HALF_DEPTH_CM * math.sin(yaw))
