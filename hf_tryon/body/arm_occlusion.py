"""What hides an arm or a hand: the torso, a sleeve or a pocket."""

import math
from typing import NamedTuple

import numpy as np

from hf_tryon.body.anthropometry import (
    ELBOW_CM,
    FINGERTIP_CM,
    RELAXED_HAND_LENGTH_CM,
    SIDE_SIGNS,
    TORSO_ROWS_CM,
    WRIST_CM,
)
from hf_tryon.body.arm_scan import CUFF, FOREARM, UPPER_ARM, ArmScan, select_positions
from hf_tryon.body.arm_search import MIN_HAND_AREA_CM2
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.body.torso_fitting import Torso

ELBOW_TO_CUFF = select_positions(ELBOW_CM, WRIST_CM - 3)
CUFF_AND_HAND = select_positions(WRIST_CM - 3, FINGERTIP_CM)
PALM = select_positions(WRIST_CM + 2, WRIST_CM + 12)
FINGERS = select_positions(WRIST_CM + 9, WRIST_CM + 17)

# Hidden hands. A whole hand has about 90 cm2.
HAND_GRID_CM = np.stack(np.meshgrid(*[np.arange(-RELAXED_HAND_LENGTH_CM, RELAXED_HAND_LENGTH_CM + 1.0)] * 2), -1)
CUFF_DEPTH_CM = 4  # above the wrist
TORSO_INSET_CM = 2
VISIBLE_HAND_AREA_RANGE_CM2 = 45, 55
HALF_HAND_AREA_RANGE_CM2 = 60, 68
INWARD_SINE_RANGE = 0.18, 0.24  # of a forearm that points into a pocket
IN_TOP_FRACTION_RANGE = 0.6, 0.8  # of the cuff that the top covers
MISSING_PALM_RANGE = 0.25, 0.4  # of the palm's area that is top or background
IN_TOP_SKIN_RANGE_CM = 4, 7  # of skin along the hand
POCKET_WIDTH_RANGE_CM = 3, 5  # over which the lower edge of a hand borders the lower garment
FINGER_CONTACT_CM = 60  # of that width, for each unit of skin in the area of the fingers: a thumb has 0.1
POCKET_Y_RANGE_CM = 40, 43  # of the knuckles; a hand that is higher rests on the waist

# Depth order.
MIN_TURNED_YAW_SINE = 0.4
MIN_VISIBILITY_DIFFERENCE = 0.3  # between the elbows of a turned person, at which the torso hides the far arm
STRAIGHT_ARM_COSINE = 0.93
MIN_HIDDEN_FOREARM_CM = 4  # with this much behind the hip, a straight arm is entirely behind the torso
MIN_IN_FRONT_SCORE = 0.48
MIN_COVERED_FRACTION = 0.6  # of a part of the arm, at which it counts as hidden
HIDDEN_PALM_FRACTIONS = 0.6, 0.2  # the same of a palm, after a sleeve, which may hide it, and after a bare wrist
MIN_VISIBLE_PALM_CM = 6
MIN_FRONT_HAND_AREA_CM2 = 32  # over the torso


class VisibleHand(NamedTuple):
    area_cm2: float
    overlap_cm2: float  # of the hand and the cuff, inside the torso's outline or across it
    contact_cm: float  # the width over which the lower garment is right below it


def estimate_depth_order(scan: ArmScan, skeleton: Skeleton, side: int, overlap_cm2: float) -> np.ndarray:
    """`Arm.in_front`. `overlap_cm2` is the area of the hand that is visible over the torso."""
    visibility_difference = skeleton.elbow_visibility[1 - side] - skeleton.elbow_visibility[side]
    if abs(math.sin(skeleton.yaw)) > MIN_TURNED_YAW_SINE and visibility_difference > MIN_VISIBILITY_DIFFERENCE:
        return np.zeros(2)  # the scan has found the near arm, which lies over this one
    upper_arm, forearm = np.diff(skeleton.arm_joints[side, :3], axis=0)
    is_straight = upper_arm @ forearm > STRAIGHT_ARM_COSINE * np.linalg.norm(upper_arm) * np.linalg.norm(forearm)
    visibility = skeleton.elbow_visibility[side]
    bones = UPPER_ARM, FOREARM
    scores = [min(1 - scan.behind_torso[bone].mean(), visibility + scan.skin_fraction[bone].mean()) for bone in bones]
    is_behind_hip = is_straight and scan.behind_hip[ELBOW_TO_CUFF].sum() > MIN_HIDDEN_FOREARM_CM
    in_front = (np.where(is_straight, np.mean(scores), scores) > MIN_IN_FRONT_SCORE) & (not is_behind_hip)

    # A forearm is on the same side of the torso as its hand.
    is_hand_behind = (
        scan.behind_torso[PALM].mean() > np.interp(scan.skin_fraction[CUFF].mean(), [0, 1], HIDDEN_PALM_FRACTIONS)
        and scan.skin_fraction[PALM].sum() < MIN_VISIBLE_PALM_CM
        and overlap_cm2 < MIN_HAND_AREA_CM2
    )
    is_forearm_in_front = overlap_cm2 > MIN_FRONT_HAND_AREA_CM2 or (in_front[1] and not is_hand_behind)
    return np.array([in_front[0] and (is_forearm_in_front or not is_straight), is_forearm_in_front], float)


def estimate_hand_in_top(scan: ArmScan, area_cm2: float) -> float:
    """A sleeve ends without a hand, and nothing but the top could hide one."""
    is_covered = np.interp(scan.top_fraction[CUFF].mean(), IN_TOP_FRACTION_RANGE, [0, 1])
    is_covered *= np.interp((scan.top_fraction + scan.background_fraction)[PALM].mean(), MISSING_PALM_RANGE, [0, 1])
    is_covered *= np.interp(scan.skin_fraction[CUFF_AND_HAND].sum(), IN_TOP_SKIN_RANGE_CM, [1, 0])
    return float(is_covered * np.interp(area_cm2, VISIBLE_HAND_AREA_RANGE_CM2, [1, 0]))


def estimate_hand_in_trousers(scan: ArmScan, hand: VisibleHand) -> float:
    """A hand at the height of a pocket ends on the lower garment, without fingers. Unlike a fist, it points inward."""
    is_fist = np.interp(hand.area_cm2, HALF_HAND_AREA_RANGE_CM2, [0, 1])
    is_fist *= np.interp(scan.axis.normals[CUFF][0, 1], INWARD_SINE_RANGE, [1, 0])
    opening_cm = hand.contact_cm - FINGER_CONTACT_CM * scan.axial_skin_fraction[FINGERS].mean()
    is_at_pocket = np.interp(scan.axis.points[FINGERS][0, 1], POCKET_Y_RANGE_CM, [0, 1])
    return float(np.interp(opening_cm, POCKET_WIDTH_RANGE_CM, [0, 1]) * is_at_pocket * (1 - is_fist))


def measure_hand(
    wrist: np.ndarray, side: int, skeleton: Skeleton, torso: Torso, segmentation: Segmentation
) -> VisibleHand:
    points = wrist + HAND_GRID_CM
    x, y = points[..., 0], points[..., 1]
    labels, on_arm = segmentation.sample_labels(skeleton.to_px(points))
    to_other_wrist = skeleton.arm_joints[1 - side, 2] - wrist
    is_own_hand = (labels == Region.HAND) & (HAND_GRID_CM @ to_other_wrist < to_other_wrist @ to_other_wrist / 2)
    left, right = (np.interp(y, TORSO_ROWS_CM, edge) for edge in torso.sides)
    is_inside = np.minimum(x - left, right - x) > TORSO_INSET_CM
    has_crossed = (labels != Region.GARMENT) & (SIDE_SIGNS[side] * x < 0)
    overlap = on_arm & (is_inside | has_crossed) & (HAND_GRID_CM[..., 1] >= -CUFF_DEPTH_CM)
    is_contact = select_regions(labels[:-2], Region.ARM, Region.HAND) & (labels[2:] == Region.BELOW_GARMENT)
    return VisibleHand(float(is_own_hand.sum()), float(overlap.sum()), float(is_contact.any(0).sum()))
