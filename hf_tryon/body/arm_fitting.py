"""Each arm as a generalized cylinder: measured where it is bare, and estimated inside a sleeve."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import minimum_filter1d

from hf_tryon.body import arm_occlusion
from hf_tryon.body.anthropometry import (
    ARM_CENTER_CM,
    ARM_POSITIONS_CM,
    ARM_RADIUS_CM,
    ELBOW_CM,
    FINGERTIP_CM,
    SIDE_SIGNS,
    TORSO_HALF_WIDTH_CM,
    TORSO_ROWS_CM,
    WRIST_CM,
)
from hf_tryon.body.arm_scan import CUFF, SLEEVE_EASE_CM, ArmScan, select_positions
from hf_tryon.body.arm_search import MIN_HAND_AREA_CM2, extend_hidden_forearm, search_arm_joints
from hf_tryon.body.segmentation import Segmentation
from hf_tryon.body.skeleton import ArmAxis, Skeleton
from hf_tryon.body.torso_fitting import IS_CHEST_ROW, Torso
from hf_tryon.ops.curve_fitting import compute_inlier_weights, compute_weighted_mean, fit_smooth_curve

BELOW_ARMPIT = select_positions(10, FINGERTIP_CM + 1)
ABOVE_PALM = select_positions(-math.inf, WRIST_CM + 3)
ABOVE_FINGERS = select_positions(-math.inf, WRIST_CM + 8)
BETWEEN_JOINTS = select_positions(8, WRIST_CM - 4)
IS_HIP_ROW = (TORSO_ROWS_CM > 48) & (TORSO_ROWS_CM < 62)

# Joints, girth and profiles. The weight of a scan line in a sleeve is relative to that of a bare one.
SLEEVE_JOINT_WEIGHT = 0.3
SLEEVE_GIRTH_WEIGHT = 0.03
SLEEVE_EDGE_WEIGHT = 0.02
SLEEVED_WRIST_SHRINKAGE = 1  # toward the prior, because a cuff ends on the hand, which is wider than the wrist
PRIOR_GIRTH_RANGE = 0.97, 1.4  # only bare skin or a tight sleeve is evidence of a thinner arm
MAX_GIRTH_DIFFERENCE = 0.08  # between the parts of one body, relative to the average adult
MAX_SLEEVED_GIRTH_EXCESS = 0.2  # over the prior
MAX_BARE_GIRTH = 1.5
MIN_GIRTH = 0.75
BARE_SKIN_FRACTION_RANGE = 0.7, 0.95
HEM_WINDOW_CM = 7  # around the end of a sleeve, whose shaded inside is parsed as skin
MIN_SLEEVE_EASE_CM = 0.3
MIN_SLEEVED_RADIUS_RATIO = 0.85
EDGE_SCALE_CM = 2  # of outliers
RADIUS_RANGE_CM = 1.5, 10
ELBOW_TIP_CM = 0.8 * np.exp(-(((ARM_POSITIONS_CM - ELBOW_CM + 1) / 4.5) ** 2))  # when the forearm turns inward
ELBOW_TIP_SINE_RANGE = 0.05, 0.45
FOLDED_WRIST_DISTANCE_CM = 17  # from the other elbow, at which the fingers end on that arm
MAX_FOREARM_SHORTENING = 0.6
REAR_HAND_FRACTIONS = np.array([[0.5], [0.1]])  # of the front forearm, at the other wrist and knuckles
BELOW_CAP_WEIGHTS = np.interp(ARM_POSITIONS_CM, [-4, 4], [0, 1])  # the sleeve cap stays with the yoke


@dataclass(frozen=True)
class Arm:
    """An arm in body coordinates. Profiles (N,) are sampled at `ARM_POSITIONS_CM`.

    Attributes:
        joint_offsets: (4, 2) corrections to the skeleton's joints.
        center: (N,) lateral offset of the arm from the axis through the corrected joints.
        radius: (N,) without a sleeve.
        skin_fraction: (N,) in [0, 1].
        visibility: (N,) in [0, 1].
        in_front: (2,) in [0, 1], whether the upper arm and the forearm are in front of the torso.
        hand_in_top: In [0, 1], whether the hand is inside the top's pocket or sleeve.
        hand_in_trousers: In [0, 1], whether it is in a front pocket of the lower garment.
        hand_area_cm2: The visible part of the hand, which is off the axis if the wrist is bent.
    """

    joint_offsets: np.ndarray
    center: np.ndarray
    radius: np.ndarray
    skin_fraction: np.ndarray
    visibility: np.ndarray
    in_front: np.ndarray
    hand_in_top: float
    hand_in_trousers: float
    hand_area_cm2: float


def fit_arms(skeleton: Skeleton, torso: Torso, segmentation: Segmentation) -> tuple[Arm, Arm]:
    locations = [_locate_arm(side, skeleton, torso, segmentation) for side in (0, 1)]
    scans = [ArmScan.from_axis(ArmAxis.from_joints(locations[side], side), skeleton, segmentation) for side in (0, 1)]
    prior_radius = _estimate_girth(scans, torso) * ARM_RADIUS_CM
    arms = []
    for side, (scan, joints) in enumerate(zip(scans, locations, strict=True)):
        hand = arm_occlusion.measure_hand(joints[2], side, skeleton, torso, segmentation)
        in_front = arm_occlusion.estimate_depth_order(scan, skeleton, side, hand.overlap_cm2)
        in_top = arm_occlusion.estimate_hand_in_top(scan, hand.area_cm2)
        in_trousers = in_front[1] * arm_occlusion.estimate_hand_in_trousers(scan, hand)
        if not in_front[1] and hand.area_cm2 < MIN_HAND_AREA_CM2:
            joints = extend_hidden_forearm(joints, skeleton, segmentation)
            scan = ArmScan.from_axis(ArmAxis.from_joints(joints, side), skeleton, segmentation)
        profiles = *_fit_profiles(scan, side, prior_radius), scan.skin_fraction, (2 * scan.confidence).clip(0, 1)
        arms.append(Arm(joints - skeleton.arm_joints[side], *profiles, in_front, in_top, in_trousers, hand.area_cm2))
    return _fold_arms(arms, skeleton.arm_joints)


def _fold_arms(arms: list[Arm], landmarks: np.ndarray) -> tuple[Arm, Arm]:
    """If folded arms hide both hands, rest the second on the other arm, and put the first behind the other forearm.

    A single hidden hand is under the other arm, so none is generated.
    """
    joints = landmarks + np.array([arm.joint_offsets for arm in arms])
    forearms = joints[:, 2] - joints[:, 1]
    overlaps = 1 - np.linalg.norm(joints[:, 2] - joints[::-1, 1], axis=1) / FOLDED_WRIST_DISTANCE_CM
    if overlaps.min() > 0 and all(arm.hand_in_top > 0.5 for arm in arms):
        joints[1, 2:] -= MAX_FOREARM_SHORTENING * overlaps[1] * forearms[1]
        joints[0, 2:] = joints[1, 1] + REAR_HAND_FRACTIONS * forearms[1]
        arms[0] = replace(arms[0], hand_in_top=0, skin_fraction=1.0 * ~ABOVE_PALM)  # no arm is generated on a real hand
    elif overlaps.min() > 0:
        arms = [replace(arm, hand_in_top=0) for arm in arms]
    first, second = (replace(arm, joint_offsets=joints[side] - landmarks[side]) for side, arm in enumerate(arms))
    return first, second


def _locate_arm(side: int, skeleton: Skeleton, torso: Torso, segmentation: Segmentation) -> np.ndarray:
    """The corrected joints (4, 2)."""
    joints = np.array([torso.shoulders[side], *skeleton.arm_joints[side, 1:]])
    joints[1:] += search_arm_joints(joints, skeleton.arm_joints[1 - side, 2], skeleton, segmentation)[[0, 1, 1]]
    joints[1:] += _center_joints(ArmScan.from_axis(ArmAxis.from_joints(joints, side), skeleton, segmentation))
    return joints


def _center_joints(scan: ArmScan) -> np.ndarray:
    """Lateral offsets (3, 2) that move the elbow, wrist and knuckles onto the middle of the visible arm."""
    weights = scan.confidence, SLEEVE_JOINT_WEIGHT + scan.skin_fraction, ABOVE_PALM
    return scan.axis.fit_joint_offsets([0, ELBOW_CM, WRIST_CM], scan.center, weights, penalties=[0.5, 0.5])[[0, 1, 1]]


def _estimate_girth(scans: list[ArmScan], torso: Torso) -> float:
    """Radius of both arms relative to the average adult's. The hips bound it, because a bulky top hides the arms."""
    width_ratios = np.diff(torso.body_sides, axis=0)[0] / 2 / TORSO_HALF_WIDTH_CM
    hip_ratio = width_ratios[IS_HIP_ROW].mean()
    torso_ratio = min(width_ratios[IS_CHEST_ROW].mean(), hip_ratio + MAX_GIRTH_DIFFERENCE)
    prior = float(np.clip(torso_ratio, *PRIOR_GIRTH_RANGE))
    skin = np.array([scan.skin_fraction for scan in scans])
    ratios = ([scan.half_width for scan in scans] - SLEEVE_EASE_CM * (1 - skin)) / ARM_RADIUS_CM
    weights = [scan.confidence for scan in scans] * (SLEEVE_GIRTH_WEIGHT + skin) * BETWEEN_JOINTS
    max_ratios = np.where(skin > 0.5, MAX_BARE_GIRTH, prior + MAX_SLEEVED_GIRTH_EXCESS)
    return compute_weighted_mean(ratios.clip(MIN_GIRTH, max_ratios), np.array(weights), prior, prior_weight=3)


def _fit_profiles(scan: ArmScan, side: int, prior_radius: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Arm.center` and `Arm.radius`."""
    is_bare = minimum_filter1d(np.interp(scan.skin_fraction, BARE_SKIN_FRACTION_RANGE, [0, 1]), HEM_WINDOW_CM)
    bare_weights = scan.confidence * is_bare * ABOVE_FINGERS
    sleeve_weights = SLEEVE_EDGE_WEIGHT * scan.confidence * BELOW_ARMPIT
    sleeve_weights *= 1 - bare_weights[BETWEEN_JOINTS].max()  # bare skin locates an arm better than a sleeve does
    is_measured = bare_weights > sleeve_weights
    weights = bare_weights + sleeve_weights
    min_radius = MIN_SLEEVED_RADIUS_RATIO * prior_radius
    radius_in_sleeve = (scan.half_width - MIN_SLEEVE_EASE_CM).clip(min_radius, prior_radius)
    residuals = np.where(is_measured, scan.half_width, radius_in_sleeve) - prior_radius
    wrist_shrinkage = SLEEVED_WRIST_SHRINKAGE * CUFF * (1 - scan.skin_fraction)
    scale = weights / (weights + wrist_shrinkage + 1e-9)
    radius = prior_radius + fit_smooth_curve(scale * residuals, weights + wrist_shrinkage, stiffness=20)

    upper_arm, forearm = scan.axis.normals[ARM_POSITIONS_CM.searchsorted([ELBOW_CM - 12, ELBOW_CM + 12])]
    flexion = upper_arm[0] * forearm[1] - upper_arm[1] * forearm[0]
    prior_center = ARM_CENTER_CM + ELBOW_TIP_CM * np.interp(SIDE_SIGNS[side] * flexion, ELBOW_TIP_SINE_RANGE, [0, 1])
    center = prior_center + BELOW_CAP_WEIGHTS * fit_smooth_curve(scan.center - prior_center, weights, stiffness=40)

    # A bare edge against the background is certain, also where the other edge is hidden or merges with the forearm.
    residuals = scan.center - center + SIDE_SIGNS[:, None] * (scan.half_width - radius)
    weights = scan.free_edges * is_bare * BELOW_ARMPIT * ABOVE_PALM * compute_inlier_weights(residuals, EDGE_SCALE_CM)
    inner, outer = (fit_smooth_curve(*edge, stiffness=20) for edge in zip(residuals, weights, strict=True))
    return center + (outer + inner) / 2, (radius + (outer - inner) / 2).clip(*RADIUS_RANGE_CM)
