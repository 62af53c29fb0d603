"""The displacement of a top's outline from one size to another."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ARM_POSITIONS_CM,
    DELTOID_HEIGHT_CM,
    FINGERTIP_CM,
    SIDE_SIGNS,
    SLEEVE_CAP_CM,
    TORSO_COLUMNS_CM,
    TORSO_ROWS_CM,
)
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.ops.thin_plate_spline import evaluate_thin_plate_spline

PRINT_WIDTH_FRACTION = 0.55  # of the chest; the fabric there keeps its size
CHEST_Y_CM = 16  # a top keeps its length above this
NECKLINE_DEPTH_CM = 7
SHOULDER_SEAM_POSITION_CM = -1
CAP_BASE_POSITION_CM = -5  # a sleeve is not displaced above this
CUFF_DEPTH_CM = 3  # not scaled
MAX_SLEEVE_COMPRESSION = 1.5  # any further shortening removes fabric
NECKLINE_DIRECTIONS = np.array([[-1, 0.45], [1, 0.45], [0, 1]])  # the ends follow the slope of the shoulders


@dataclass(frozen=True)
class Grade:
    """Displacements in body coordinates, valid in any pose. Rows and axial positions are those of the new size.

    Attributes:
        hem: (len(TORSO_COLUMNS_CM),) downward.
        sides: (2, len(TORSO_ROWS_CM)) outward.
        shoulders: (2,) of each seam, outward and down the arm.
        neck: Of the neckline, outward and down.
        cuffs: (2,) along each arm.
        sleeves: (2, len(ARM_POSITIONS_CM)) of each sleeve's edges, away from the arm.
    """

    hem: np.ndarray
    sides: np.ndarray
    shoulders: np.ndarray
    neck: float
    cuffs: np.ndarray
    sleeves: np.ndarray

    @classmethod
    def create_identity(cls) -> "Grade":
        sides = np.zeros((2, len(TORSO_ROWS_CM)))
        sleeves = np.zeros((2, len(ARM_POSITIONS_CM)))
        return cls(np.zeros(len(TORSO_COLUMNS_CM)), sides, np.zeros(2), 0, np.zeros(2), sleeves)

    def compute_torso_displacement(self, torso: Torso, hem: np.ndarray, points: Tensor) -> Tensor:
        """Return the displacement from `points` (..., 2) on the new size to the same fabric on the old size.

        `hem` is the y of the old size's hem at `TORSO_COLUMNS_CM`.
        """
        neckline = np.array([*torso.neck, torso.neck.mean(0) + np.array([0, NECKLINE_DEPTH_CM])])
        yoke = np.concatenate([neckline, torso.shoulders - [0, DELTOID_HEIGHT_CM], torso.shoulders])
        yoke_displacement = np.concatenate([self.neck * NECKLINE_DIRECTIONS, np.zeros((4, 2))])
        yoke_displacement[3:, 0] = np.tile(SIDE_SIGNS * (0.25 * self.shoulders).clip(-0.3), 2)

        level = max(float(hem.mean()), CHEST_Y_CM + 6)
        rows = np.linspace(CHEST_Y_CM - 2, level, 8)[:, None]
        progress = ((rows - CHEST_Y_CM) / (level - CHEST_Y_CM)).clip(0)
        lateral = np.array([-1, -PRINT_WIDTH_FRACTION, 0, PRINT_WIDTH_FRACTION, 1])
        left, right = (np.interp(rows, TORSO_ROWS_CM, side) for side in torso.sides)
        x = (left + right) / 2 + lateral * (right - left) / 2
        y = rows + progress * (np.interp(x, TORSO_COLUMNS_CM, hem) - level)
        new_y = y + progress * np.interp(x, TORSO_COLUMNS_CM, self.hem)
        new_sides = torso.sides + SIDE_SIGNS[:, None] * self.sides
        side_displacement = np.stack(
            [np.interp(new_y[:, -side], TORSO_ROWS_CM, new_sides[side]) - x[:, -side] for side in (0, 1)], 1
        )
        side_weights = np.where(np.abs(lateral) == 1, 1, np.abs(lateral) * progress**3)
        new_x = x + side_weights * side_displacement[:, (lateral > 0).astype(int)]

        old_points = np.concatenate([yoke, np.stack([x, y], -1).reshape(-1, 2)])
        new_points = np.concatenate([yoke + yoke_displacement, np.stack([new_x, new_y], -1).reshape(-1, 2)])
        return evaluate_thin_plate_spline(new_points, old_points - new_points, points, smoothing=1)

    def get_sleeve_knots(self, side: int, cuff: float, outline: bool = True) -> np.ndarray:
        """Return (2, N) axial positions: on the new sleeve, and of the same fabric on the old, which ends at `cuff`.

        The texture follows the seam down the arm. With `outline` the cap stays, since its shape is the shoulder's.
        """
        old_band = max(cuff - CUFF_DEPTH_CM, 5)
        new_band = max(old_band + self.cuffs[side], 3)
        old_seam = 2 if outline else SHOULDER_SEAM_POSITION_CM
        new_seam = old_seam if outline else np.clip(old_seam + self.shoulders[side], -3, new_band / 2)
        last_kept = min(old_band, old_seam + MAX_SLEEVE_COMPRESSION * (new_band - new_seam))
        new = SLEEVE_CAP_CM, CAP_BASE_POSITION_CM, new_seam, new_band - 1e-4, new_band, new_band + 2 * FINGERTIP_CM
        old = SLEEVE_CAP_CM, CAP_BASE_POSITION_CM, old_seam, last_kept, old_band, old_band + 2 * FINGERTIP_CM
        return np.array([new, old])


@dataclass(frozen=True)
class SizeEdit:
    """A size of a top on one target.

    `length_change_cm` lengthens the extracted top, which puts its `hem` (y at `TORSO_COLUMNS_CM`) and `cuffs` (2,) at
    the given positions. `grade` then displaces it.
    """

    length_change_cm: float
    grade: Grade
    hem: np.ndarray
    cuffs: np.ndarray
