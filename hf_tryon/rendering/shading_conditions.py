"""What the shading model is conditioned on. Each value is divided by the difference at which folds stop matching."""

import math

import numpy as np

from hf_tryon.body.anthropometry import SIDE_SIGNS, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.structures import Panel, get_cuff_position

TORSO_SCALES = np.array([0.35, 1.2, 1.5, 0.12])  # tucked or not; ease and shoulder tilt in cm; hip over chest width
SLEEVE_SCALES = np.array([5, 0.6, 0.6, 2.5])  # length in cm; elbow bend and abduction in radians; width in cm
LONG_SLEEVE_CM = 46  # all longer sleeves fold alike
MAX_ANGLE = 1.0  # the training photos have few larger ones
CHEST_AND_HIP_Y_CM = 18, 46
EASE_Y_CM = 30
MAX_SHOULDER_TILT_CM = 4


def get_shoulder_tilt(body: Body) -> float:
    """Return how many cm lower the +x shoulder is. The model's torso maps are mirrored so that this is positive."""
    return float(np.diff(body.torso.shoulders[:, 1])[0])


def compute_torso_conditions(body: Body, garment_torso: Torso, is_tucked: bool) -> np.ndarray:
    """Return the conditions for a top with the ease of `garment_torso` on `body`."""
    chest_cm, hip_cm = np.interp(CHEST_AND_HIP_Y_CM, TORSO_ROWS_CM, np.diff(body.torso.body_sides, axis=0)[0])
    ease_cm = np.interp(EASE_Y_CM, TORSO_ROWS_CM, garment_torso.ease)
    return (
        np.array(
            [is_tucked, ease_cm, min(abs(get_shoulder_tilt(body)), MAX_SHOULDER_TILT_CM), hip_cm / max(chest_cm, 1)]
        )
        / TORSO_SCALES
    )


def compute_arm_angles(body: Body, side: int) -> tuple[float, float]:
    """Return the abduction of the arm `side` and the bend of its elbow, in radians."""
    upper_arm, forearm = np.diff(body.skeleton.arm_joints[side, :3], axis=0)
    abduction, forearm_angle = (math.atan2(SIDE_SIGNS[side] * x, y) for x, y in (upper_arm, forearm))
    return abduction, abs(math.remainder(forearm_angle - abduction, math.tau))


def compute_sleeve_conditions(body: Body, side: int, sleeve: Panel) -> np.ndarray:
    """Return the conditions for `sleeve` on the arm `side` of `body`."""
    abduction, bend = compute_arm_angles(body, side)
    length_cm = get_cuff_position(sleeve)
    width_cm = float(sleeve.pixels[3].sum()) / sleeve.px_per_cm**2 / (max(length_cm, 0) + 5)
    return (
        np.array([min(length_cm, LONG_SLEEVE_CM), min(bend, MAX_ANGLE), min(abs(abduction), MAX_ANGLE), width_cm])
        / SLEEVE_SCALES
    )
