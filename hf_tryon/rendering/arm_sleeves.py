"""Where a new sleeve ends on an arm: short of a bent elbow, a partly hidden hand, or the neck."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, SIDE_SIGNS, WRIST_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import ArmSegmentCoordinates
from hf_tryon.garment.structures import Panel, UpperGarment
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.rendering.hands import MIN_VISIBLE_HAND_CM, measure_visible_hand_cm
from hf_tryon.warping.sleeve_warp import warp_sleeve
from hf_tryon.warping.underarm import attach_underarm

FAR_SLEEVE_RANGE_CM = 1, 2  # outward from the neck, which hides the far shoulder of a turned person
ELBOW_SLEEVE_RANGE_CM = ELBOW_CM - 6, ELBOW_CM + 8  # on a bent arm, a sleeve that ends here slides to the start
MAX_SHORT_SLEEVE_CM = ELBOW_CM - 8  # no part of it reaches the forearm
MIN_UNCOVERED_HAND_CM = 8  # of a partly hidden hand; a long sleeve is pushed up the arm to leave this visible
MAX_CUFF_SETBACK_CM = 2  # above the wrist
PUSHED_SLEEVE_LENGTH_CM = 17  # over which it is compressed


class WarpedSleeve(NamedTuple):
    limb: ArmSegmentCoordinates
    pixels: Tensor  # (5, h, w) color, alpha and coverage over `limb.window`


def place_sleeve(
    body: Body, garment: UpperGarment, limb: ArmSegmentCoordinates, folds: Panel | None, hand_opacity: float
) -> WarpedSleeve | None:
    """Return the part of the sleeve that lies on `limb`, or None if there is none."""
    if garment.sleeves[limb.side].cloth is None:
        return None
    end_cm = garment.sleeves[limb.side].cuff_cm
    limb = sleeve_limb = attach_underarm(body, limb, garment.sleeves[limb.side])
    if not garment.size_edit:
        if limb.is_forearm and end_cm < MAX_SHORT_SLEEVE_CM:
            return None
        sleeve_limb = _push_up_sleeve(body, limb, end_cm, hand_opacity)
    pixels = warp_sleeve(body, garment, sleeve_limb, folds)
    if not limb.is_forearm and limb.in_front < 1:
        outward_cm = SIDE_SIGNS[limb.side] * (body.grid_cm[:1][limb.window] - body.torso.neck[limb.side, 0])
        pixels[3:] *= linear_step(outward_cm, *FAR_SLEEVE_RANGE_CM).clamp_(min=limb.in_front)
    return WarpedSleeve(limb, pixels)


def _push_up_sleeve(
    body: Body, limb: ArmSegmentCoordinates, end_cm: float, hand_opacity: float
) -> ArmSegmentCoordinates:
    """Return `limb` with the axial positions of a sleeve that stops short of a bent elbow or a partly hidden hand."""
    if end_cm < ELBOW_SLEEVE_RANGE_CM[1]:
        limit_cm: float = ELBOW_SLEEVE_RANGE_CM[0]
        weight = limb.bend_weight
    else:
        visible_cm = measure_visible_hand_cm(body.arms[limb.side])
        knuckles = body.arm_axes[limb.side].points[ARM_POSITIONS_CM.searchsorted(WRIST_CM + MIN_UNCOVERED_HAND_CM)]
        limit_cm = WRIST_CM + max(visible_cm - MIN_UNCOVERED_HAND_CM, -MAX_CUFF_SETBACK_CM)
        weight = min(visible_cm / MIN_VISIBLE_HAND_CM, 1) * body.contains_point(knuckles) * (1 - hand_opacity)
    if (shift_cm := weight * (end_cm - limit_cm)) <= 0:
        return limb
    shift = shift_cm * linear_step(limb.axial_position, limit_cm - PUSHED_SLEEVE_LENGTH_CM, limit_cm)
    return replace(limb, axial_position=limb.axial_position + shift)
