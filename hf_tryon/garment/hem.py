"""The hem of a top, and how far the top can be lengthened."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_COLUMNS_CM
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.outline import fit_hem_curve
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.curve_fitting import find_boundary, gather_columns
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import resize_image

MAX_TUCKED_Y_CM = 43  # a higher hem with no skin below it continues under the waistband
UNTUCKED_Y_CM = 50  # the hem of a typical top; assumed if the real one is hidden
TAIL_END_Y_CM = 69  # a tucked top's panel continues to here, for the largest sizes
MAX_EXTENSION_CM = 6  # of a visible hem, to reach the target's waistband
HEM_OVERLAP_CM = 1.5
MIN_HEM_Y_CM = 10
MIN_MIDRIFF_CM = 2
CENTRAL_HALF_WIDTH_CM = 11  # arms seldom occlude the hem within this
OPEN_HALF_WIDTH_CM = 7  # of the gap in an open jacket
MIN_OPENING_HEIGHT_CM = 20  # a half-tucked shirt has a lower notch
WAISTBAND_CURVATURE = 0.006  # 1/cm
MAX_HEM_SLOPE = 0.1

# Extra length per unit length that goes unnoticed.
PLAIN_STRETCH = 1.6
PATTERN_STRETCH = 0.3
PRINT_STRETCH = 0.04
TUCKED_STRETCH_FRACTION = 0.25  # of these, for a top whose tail can supply the length
MAX_PLAIN_COMPRESSION = 0.5
MIN_PLAIN_WEIGHT = 0.03  # of any row, once the capacity of the plain ones is used
YOKE_DEPTH_CM = 6  # never changes its length
EDGE_HEIGHT_CM = 0.7
EDGE_CONTRAST_RANGE = 0.05, 0.15  # in luminance, across that height
# The fraction of a row that has such edges, from plain fabric to a pattern or a print.
PATTERN_FRACTION_RANGE = 0.1, 0.3
PRINT_FRACTION_RANGE = 0.03, 0.1


@dataclass(frozen=True)
class Hem:
    """`line` is the hem's y at `TORSO_COLUMNS_CM`, and `midriff_cm` the height of any bare skin below it.

    If it `is_open`, the two halves of the front hang apart, and `line` bridges the gap between them. One that
    `is_outerwear` is never tucked in.
    """

    line: np.ndarray
    midriff_cm: float
    is_open: bool = False
    is_outerwear: bool = False

    @classmethod
    def from_masks(
        cls, cloth: np.ndarray, skin: np.ndarray, lower: np.ndarray, rows_cm: np.ndarray, is_outerwear: bool = False
    ) -> "Hem":
        """Fit a hem to three masks of shape (len(TORSO_COLUMNS_CM), len(rows_cm)). A point in none is occluded."""
        columns = TORSO_COLUMNS_CM
        step_cm = rows_cm[1] - rows_cm[0]
        below = (skin + lower) * (rows_cm > MIN_HEM_Y_CM)
        indices = find_boundary(cloth - 3 * below, axis=1)
        detected_y = rows_cm[indices] + step_cm / 2
        just_below = gather_columns(maximum_filter1d(below, round(3 / step_cm)), indices + round(1.5 / step_cm))
        is_visible = (just_below > 0.5) & (detected_y > MIN_HEM_Y_CM)
        is_central = np.abs(columns) < CENTRAL_HALF_WIDTH_CM
        if not (is_visible & is_central).any():
            return cls(np.full(len(columns), max(UNTUCKED_Y_CM, np.median(detected_y[is_central]))), 0)

        flank_y = min(detected_y[is_visible & (sign * columns > OPEN_HALF_WIDTH_CM)].max(initial=0) for sign in (-1, 1))
        gap_y = np.median(detected_y[np.abs(columns) < OPEN_HALF_WIDTH_CM / 2])
        if flank_y > max(gap_y + MIN_OPENING_HEIGHT_CM, MAX_TUCKED_Y_CM):
            return cls(np.full(len(columns), flank_y), 0, is_open=True)

        level = float(np.median(detected_y[is_visible & is_central]))
        residuals = detected_y - level
        skin_heights = (skin * (rows_cm > detected_y[:, None])).sum(1) * step_cm
        midriff_cm = float(np.median(skin_heights[is_visible & is_central]))
        line = level + fit_hem_curve(columns, columns[-1], residuals, 1.0 * is_visible)
        hem = cls(line, midriff_cm * (midriff_cm > MIN_MIDRIFF_CM), is_outerwear=is_outerwear)
        if not hem.is_tucked:
            return hem
        # The detected edge has the shape of the source person's waistband, so only its slope is kept.
        slope = np.clip(hem.slope, -MAX_HEM_SLOPE, MAX_HEM_SLOPE)
        return cls(level + slope * columns - WAISTBAND_CURVATURE * columns**2, 0)

    @property
    def level_cm(self) -> float:
        """The y at the center line."""
        return float(self.line[len(self.line) // 2])

    @property
    def slope(self) -> float:
        """The change of y per unit of x."""
        return float(np.polyfit(TORSO_COLUMNS_CM, self.line, 1)[0])

    @property
    def is_tucked(self) -> bool:
        """Whether `line` is a waistband that hides the real hem."""
        return not (self.midriff_cm or self.is_outerwear) and self.level_cm < MAX_TUCKED_Y_CM

    def compute_extension(self, torso: Torso) -> float:
        """Return the length in cm to add, within the limit for this kind of hem, to reach the waistband of `torso`."""
        if self.midriff_cm:
            return 0.0
        needed_cm = np.percentile((torso.waistband - self.line)[1:-1], 90) + HEM_OVERLAP_CM
        hidden_cm = self.is_tucked * (UNTUCKED_Y_CM - self.level_cm)
        # A much longer old top leaves infill below the hem in any case, so the true length is kept.
        limit_cm = np.interp(needed_cm - hidden_cm, [MAX_EXTENSION_CM, 2 * MAX_EXTENSION_CM], [MAX_EXTENSION_CM, 0])
        return float(np.clip(needed_cm, 0, hidden_cm + limit_cm))

    def distribute_length_change(
        self, stretch_capacity: np.ndarray, length_change_cm: float
    ) -> tuple[np.ndarray, float]:
        """Distribute `length_change_cm` over 1 cm rows: first by `stretch_capacity` (row_count,), then to the tail of
        a tucked top, then to the plainest rows.

        Returns:
            The change of each row in cm, and the length in cm of the tail that becomes visible.
        """
        is_longer = length_change_cm > 0
        fraction = TUCKED_STRETCH_FRACTION if self.is_tucked else 1
        capacity = stretch_capacity * (fraction if is_longer else -MAX_PLAIN_COMPRESSION / PLAIN_STRETCH)
        changes = capacity * min(1, abs(length_change_cm) / (abs(capacity.sum()) + 1e-6))
        remainder_cm = length_change_cm - changes.sum()
        tail_cm = float(np.clip(remainder_cm, 0, TAIL_END_Y_CM - self.level_cm)) if self.is_tucked else 0.0
        rows = np.arange(len(capacity))
        is_adjustable = (rows > YOKE_DEPTH_CM) & (rows < max(self.level_cm - 2, YOKE_DEPTH_CM + 3))
        weights = is_adjustable * (MIN_PLAIN_WEIGHT + capacity**2 * is_longer)
        return (changes + weights * (remainder_cm - tail_cm) / weights.sum()).clip(-0.9), tail_cm


def estimate_stretch_capacity(
    color: Tensor, cloth: Tensor, print_mask: Tensor, rows_cm: np.ndarray, hem: Hem
) -> np.ndarray:
    """Return, for each 1 cm row below the shoulders, the length in cm that can be added unnoticed.

    Args:
        color: (3, H, W) torso panel.
        cloth: (1, H, W) mask of the pixels to consider.
        print_mask: (1, H, W).
        rows_cm: (H,) y of the panel's rows.
    """
    px_per_cm = 1 / (rows_cm[1] - rows_cm[0])
    gray = gaussian_blur(compute_luminance(color), 0.15 * px_per_cm)
    edges = linear_step((gray - gray.roll(round(EDGE_HEIGHT_CM * px_per_cm), 1)).abs(), *EDGE_CONTRAST_RANGE)
    fractions = (torch.cat([print_mask * edges, edges]) * cloth).sum(2) / (cloth.sum(2) + px_per_cm)
    fractions = resize_image(fractions[..., None], (round(len(rows_cm) / px_per_cm), 1))[:, round(-rows_cm[0]) :, 0]
    print_fraction, pattern_fraction = maximum_filter1d(fractions.cpu().numpy(), 3, axis=1)
    capacity = np.interp(pattern_fraction, PATTERN_FRACTION_RANGE, [PLAIN_STRETCH, PATTERN_STRETCH])
    capacity += (PRINT_STRETCH - capacity) * np.interp(print_fraction, PRINT_FRACTION_RANGE, [0, 1])
    rows, level = np.arange(len(capacity)), hem.level_cm
    between_chest_and_hem = np.interp(rows, [8, 0.5 * level + 4, level - 3, level - 1], [0, 1, 1, 0])
    return gaussian_filter1d(capacity, 1) * between_chest_and_hem * (rows < level - 1)
