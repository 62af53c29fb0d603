"""The generated hand that replaces one inside an old sleeve or a pocket."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ARM_RADIUS_CM, WRIST_CM
from hf_tryon.body.arm_fitting import Arm
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import ArmSegmentCoordinates
from hf_tryon.garment.structures import Panel
from hf_tryon.ops.elementwise import linear_step

IS_HAND = ARM_POSITIONS_CM >= WRIST_CM
HAND_LENGTH_BY_AREA = (45, 90), (0, 18)  # cm2 and cm; the part of a hand above a pocket has less
MIN_VISIBLE_HAND_CM = 3
POCKETED_HAND_RANGE_CM = 7, 9  # of visible length; a fist has more
HAND_OPACITY_RANGE = 0.55, 0.6  # of the evidence that the person's own hand is hidden
HAND_WIDTH_RANGE = 0.86, 1  # relative to the template's
HAND_DROOP = 0.2  # the slope of a relaxed hand on a horizontal forearm


def measure_visible_hand_cm(arm: Arm) -> float:
    """Return the distance from the wrist to the last skin, along the axis or in any other direction."""
    axial_cm = float(np.maximum.accumulate(arm.skin_fraction[IS_HAND][::-1]).sum())
    return max(axial_cm, float(np.interp(arm.hand_area_cm2, *HAND_LENGTH_BY_AREA)))


def get_hand_opacity(body: Body, limb: ArmSegmentCoordinates, cloth_alpha: Tensor) -> float:
    """A hand is generated if the old top hid it, or if it is in a pocket whose opening new cloth covers."""
    arm = body.arms[limb.side]
    visible_cm = measure_visible_hand_cm(arm)
    is_cut_off = arm.hand_in_trousers * np.interp(visible_cm, POCKETED_HAND_RANGE_CM, [1, 0])
    if is_cut_off:
        opening = limb.get_mask(0, 1) * linear_step((limb.from_wrist_cm - visible_cm - 1).abs(), 2, 1)
        is_cut_off *= min(1, 2 * float((opening * cloth_alpha[limb.window]).sum() / (opening.sum() + 1)))
    evidence = max(arm.hand_in_top, is_cut_off) * limb.in_front
    return float(np.interp(evidence, HAND_OPACITY_RANGE, [0, 1]))


def sample_hand(body: Body, hand: Panel, limb: ArmSegmentCoordinates) -> Tensor:
    """Return the log shading and the alpha (2, h, w) of the template `hand` at the end of the forearm `limb`."""
    wrist_radius = np.interp(WRIST_CM, ARM_POSITIONS_CM, body.arms[limb.side].radius)
    scale = float(np.clip(wrist_radius / np.interp(WRIST_CM, ARM_POSITIONS_CM, ARM_RADIUS_CM), *HAND_WIDTH_RANGE))
    lateral_gravity = body.arm_axes[limb.side].normals[-1] @ body.skeleton.gravity
    droop_cm = HAND_DROOP * lateral_gravity * limb.from_wrist_cm.clamp(min=0)
    points_cm = torch.cat([(limb.lateral_offset - droop_cm) / scale, WRIST_CM + limb.from_wrist_cm])
    return hand.sample(points_cm, body.px_per_cm)
