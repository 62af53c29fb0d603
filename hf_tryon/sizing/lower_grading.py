"""Measuring and grading trousers, a skirt, or the lower half of a dress."""

from dataclasses import replace

import numpy as np

from hf_tryon.body import anthropometry
from hf_tryon.body.anthropometry import ANKLE_CM, CROTCH_CM, KNEE_CM, LEG_POSITIONS_CM, SIDE_SIGNS
from hf_tryon.body.body_model import Body
from hf_tryon.garment.limb_profile import SEAT_POSITION_CM
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM, LowerGarment
from hf_tryon.ops.curve_fitting import interpolate_points
from hf_tryon.sizing.fit_report import describe_position
from hf_tryon.sizing.grading import saturate_growth
from hf_tryon.sizing.scale_calibration import ScaleCalibration
from hf_tryon.sizing.top_outline import compute_length_cm
from hf_tryon.warping.lower_warp import LowerGarmentWarp

CROTCH_SEAM_DROP_CM = 2  # below the body's crotch
WAISTBAND_CENTER_CM = 2
VISIBLE_GROWTH_FRACTION = 0.8  # of a change in circumference; folds take up the rest
GROWTH_LIMITS_CM = 4.0, 7.0  # of the breadth, as in `grading.saturate_growth`
THIGH_POSITION_CM = 25
LEG_GROWTH = 0.6, 0.3  # at each thigh and each ankle, per unit of growth at the seat
LEG_LANDMARKS_CM = {"crotch": CROTCH_CM, "knee": KNEE_CM, "ankle": ANKLE_CM}


def measure_lower(lower: LowerGarment, body: Body, scale: ScaleCalibration) -> dict[str, float]:
    """Return true cm by field name of `GarmentSize`. The length starts at a dress's neck, or at the waistband."""
    warp = LowerGarmentWarp.from_body(lower, body)
    cm_per_position = _get_cm_per_position(scale)
    breadths_cm = scale.cm_per_unit * np.linalg.norm(warp.outlines[-1, 1] - warp.outlines[0, 0], axis=1)
    values = {
        name: anthropometry.CIRCUMFERENCE_PER_BREADTH * float(np.interp(position, LEG_POSITIONS_CM, breadths_cm))
        for name, position in (("waist", warp.waist + WAISTBAND_CENTER_CM), ("hip", SEAT_POSITION_CM))
    }
    values["length"] = (warp.hem - warp.waist) * cm_per_position
    if lower.is_one_piece:
        values["length"] += compute_length_cm(body, DRESS_WAIST_Y_CM, scale.cm_per_unit)
    if lower.is_divided:
        values["inseam"] = (warp.hem - CROTCH_CM) * cm_per_position - CROTCH_SEAM_DROP_CM
    return values


def grade_lower(lower: LowerGarment, scale: ScaleCalibration, changes_cm: dict[str, float]) -> LowerGarment:
    """Apply `changes_cm`, by field name of `GarmentSize`. The inseam sets the hem, or else the length does.

    The warp keeps fabric outside the body, so a small size clings.
    """
    hip_change_cm = changes_cm.get("hip", changes_cm.get("waist", 0))
    girth_changes_cm = np.array([changes_cm.get("waist", hip_change_cm), hip_change_cm])
    breadth_changes = (
        VISIBLE_GROWTH_FRACTION * girth_changes_cm / anthropometry.CIRCUMFERENCE_PER_BREADTH / scale.cm_per_unit
    )
    waist, hip = saturate_growth(breadth_changes, *GROWTH_LIMITS_CM)
    thigh, ankle = hip * np.array(LEG_GROWTH if lower.is_divided else (1, 1))
    positions = [min(lower.waist + WAISTBAND_CENTER_CM, 0), SEAT_POSITION_CM, THIGH_POSITION_CM, ANKLE_CM]
    growth = np.interp(LEG_POSITIONS_CM, positions, [waist, hip, thigh, ankle])
    length_change = changes_cm.get("inseam", changes_cm.get("length", 0)) / _get_cm_per_position(scale)
    pieces = tuple(replace(piece, width=piece.width + growth) for piece in lower.pieces)
    return replace(lower, pieces=pieces, length_change_cm=lower.length_change_cm + length_change)


def get_lower_hem_line(lower: LowerGarment, body: Body, margin_cm: float) -> np.ndarray:
    """Return the ends (2, 2) of a line across the hem, in body coordinates."""
    warp = LowerGarmentWarp.from_body(lower, body)
    edges = warp.outlines[0, 0], warp.outlines[-1, 1]
    ends = np.array([interpolate_points(np.array(warp.hem), LEG_POSITIONS_CM, edge) for edge in edges])
    return ends + np.outer(SIDE_SIGNS, [margin_cm, 0])


def describe_lower_hem(lower: LowerGarment, body: Body, scale: ScaleCalibration) -> str:
    cm_per_position = _get_cm_per_position(scale)
    hem = LowerGarmentWarp.from_body(lower, body).hem
    return describe_position(hem * cm_per_position, LEG_LANDMARKS_CM, cm_per_position)


def _get_cm_per_position(scale: ScaleCalibration) -> float:
    """The leg's length comes from the height, because a high camera foreshortens it."""
    return anthropometry.LEG_PER_HEIGHT * scale.height_cm / (ANKLE_CM - CROTCH_CM)
