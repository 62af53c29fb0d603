"""The deformation of a sleeve on a raised arm, whose underarm seam stays attached to the torso panel."""

from dataclasses import replace

import numpy as np

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ARMPIT_Y_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import ArmSegmentCoordinates
from hf_tryon.body.skeleton import measure_abduction_degrees
from hf_tryon.garment.structures import Sleeve
from hf_tryon.ops.elementwise import linear_step

# By the upper arm's abduction, how far the lower end of the armhole moves in the arm's coordinates.
ABDUCTIONS_DEGREES = 20, 50, 90, 150, 200, 240
AXIAL_SHIFTS_CM = 0, 4.5, 9, 10, 10, 0
LATERAL_SHIFTS_CM = 0, 2, 3, 1, 0, 0
SHIFT_WEIGHT_BY_LENGTH_CM = [8, 20], [0.35, 1]  # a short underarm seam cannot stretch as far
SEAM_RANGE_CM = 26, 3  # axial positions over which the shifts fade in
CHEST_RANGE_CM = -4, 2  # and out, so that the sleeve is not drawn onto the chest
CUFF_MARGIN_CM = 3  # on a shorter sleeve, they start this far beyond the cuff
SEAM_EXPONENT = 1.5


def attach_underarm(body: Body, limb: ArmSegmentCoordinates, sleeve: Sleeve) -> ArmSegmentCoordinates:
    """Return `limb` with the coordinates of each pixel on `sleeve` as it hangs."""
    abduction = measure_abduction_degrees(body.arm_joints[limb.side], limb.side)
    if limb.is_forearm or abduction < ABDUCTIONS_DEGREES[0]:
        return limb
    axial_cm, lateral_cm = (
        np.interp(abduction, ABDUCTIONS_DEGREES, shifts) * np.interp(sleeve.cuff_cm, *SHIFT_WEIGHT_BY_LENGTH_CM)
        for shifts in (AXIAL_SHIFTS_CM, LATERAL_SHIFTS_CM)
    )
    inner_ease_cm = sleeve.ease[0, ARM_POSITIONS_CM.searchsorted(ARMPIT_Y_CM)]
    lateral_cm = np.maximum(lateral_cm - inner_ease_cm, 0)
    start_cm, end_cm = SEAM_RANGE_CM
    weight = linear_step(limb.axial_position, min(start_cm, max(sleeve.cuff_cm, end_cm) + CUFF_MARGIN_CM), end_cm)
    weight.pow_(SEAM_EXPONENT).mul_(linear_step(limb.axial_position, *CHEST_RANGE_CM))
    weight *= linear_step(limb.lateral_offset / (limb.radius + lateral_cm * weight), 0.5, -1).square_()
    offset, position = limb.lateral_offset + lateral_cm * weight, limb.axial_position + axial_cm * weight
    return replace(limb, lateral_offset=offset, axial_position=position)
