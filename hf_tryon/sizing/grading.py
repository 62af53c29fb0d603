"""Geometric grading of a top: from two sets of measurements to displacements of its outline."""

from dataclasses import replace

import numpy as np

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, TORSO_COLUMNS_CM, TORSO_ROWS_CM, WRIST_CM
from hf_tryon.garment.grade import CHEST_Y_CM, Grade
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.sizing.top_outline import MAX_CUFF_POSITION_CM, get_arm_positions_per_unit

# Displacement per cm of flat width, by row and by axial position. Folds take up the rest of the circumference.
SIDE_GROWTH = 0.27 * np.interp(TORSO_ROWS_CM, [6, 24], [0.2, 1])
SLEEVE_GROWTH = 0.16 * np.interp(ARM_POSITIONS_CM, [-3, 17, ELBOW_CM + 10, WRIST_CM], [0, 1, 1, 0.3])
# As in the simulated drapes, a wider shoulder first takes up slack, and a wider body lets the sleeve sink.
CUFF_DROP_PER_SHOULDER = 0.5
CUFF_DROP_PER_WIDTH = 0.13
NECKLINE_GROWTH = 0.2  # per cm of circumference
CLING_CM = 0.6  # a small size pulls this much closer than the estimated ease
OVERHANG_FRACTION = 0.7  # of the old hem's overhang, by which new fabric clears the hips
HIP_CLEARANCE_RANGE_CM = 0.3, 3
MAX_SLEEVE_CLING_FRACTION = 0.85  # of the sleeve's ease
MIN_GRADED_HEM_Y_CM = CHEST_Y_CM + 6
MIN_CUFF_POSITION_CM = 4
MAX_CUFF_ASYMMETRY_CM = 1  # both sleeves are cut alike, so any more is an error in the arms' apparent lengths
# Limp fabric cannot stand far off the body. Each pair is the limit of linear growth, and the asymptote.
SIDE_GROWTH_LIMITS_CM = 2.0, 3.5
SLEEVE_GROWTH_LIMITS_CM = 0.8, 1.5


def compute_geometric_grade(frame: MaskFrame, worn: GarmentSize, target: GarmentSize) -> Grade:
    """Return the grade from `worn` to `target`. A measurement that either lacks is unchanged."""

    def get_change(name: str) -> float:
        old, new = getattr(worn, name), getattr(target, name)
        return 0.0 if old is None or new is None else (new - old) / frame.cm_per_unit

    body = frame.body
    outline = frame.outline
    hem_y = outline.hem.level_cm
    length_change = max(get_change("length"), min(0.0, MIN_GRADED_HEM_Y_CM - hem_y))
    width_change = get_change("width")
    sides = np.tile(np.maximum(SIDE_GROWTH * width_change, -body.torso.ease - CLING_CM), (2, 1))
    # Below the old hem the outline is that of the hips, which the new fabric clears and does not shrink into.
    half_widths = np.abs(body.torso.sides)
    overhang = np.array([[np.interp(hem_y - 2, TORSO_ROWS_CM, side)] for side in half_widths]) - half_widths
    below_hem = np.interp(TORSO_ROWS_CM - hem_y, [-2, 2], [0, 1])
    sides += (OVERHANG_FRACTION * overhang).clip(*HIP_CLEARANCE_RANGE_CM) * below_hem * np.clip(length_change / 3, 0, 1)
    sides += np.interp(TORSO_ROWS_CM - hem_y, [-4, 0], [0, 1]) * (sides.clip(0) - sides)

    has_sleeve = outline.cuffs > 0
    shoulders = np.full(2, get_change("shoulder") / 2)
    cuffs = get_change("sleeve") + CUFF_DROP_PER_SHOULDER * shoulders + CUFF_DROP_PER_WIDTH * width_change
    cuffs *= get_arm_positions_per_unit(body)
    cuffs = cuffs.clip(cuffs.mean() - MAX_CUFF_ASYMMETRY_CM, cuffs.mean() + MAX_CUFF_ASYMMETRY_CM).clip(
        np.minimum(0, MIN_CUFF_POSITION_CM - outline.cuffs), np.maximum(0, MAX_CUFF_POSITION_CM - outline.cuffs)
    )
    sleeves = np.maximum(SLEEVE_GROWTH * width_change, -MAX_SLEEVE_CLING_FRACTION * outline.sleeve_ease)
    return Grade(
        hem=np.full(len(TORSO_COLUMNS_CM), length_change),
        sides=sides,
        shoulders=shoulders,
        neck=NECKLINE_GROWTH * get_change("neck"),
        cuffs=cuffs * has_sleeve,
        sleeves=sleeves * has_sleeve[:, None],
    )


def limit_growth(grade: Grade) -> Grade:
    """Return `grade` with the growth of sides and sleeves limited, so that a large size hangs instead of inflating."""
    return replace(
        grade,
        sides=saturate_growth(grade.sides, *SIDE_GROWTH_LIMITS_CM),
        sleeves=saturate_growth(grade.sleeves, *SLEEVE_GROWTH_LIMITS_CM),
    )


def saturate_growth(values: np.ndarray, threshold: float, limit: float) -> np.ndarray:
    """Keep `values` below `threshold`, and compress larger ones smoothly so that they tend to `limit`."""
    headroom = limit - threshold
    return np.minimum(values, threshold) + headroom * np.tanh((values - threshold).clip(0) / headroom)
