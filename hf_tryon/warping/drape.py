"""How a top hangs on a target: its length, its outline, and where a waistband or a lap stops it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import SIDE_SIGNS, TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.segmentation import Region
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.hem import HEM_OVERLAP_CM, UNTUCKED_Y_CM
from hf_tryon.garment.outline import compute_lateral_position
from hf_tryon.garment.structures import Outfit, UpperGarment
from hf_tryon.ops.curve_fitting import gather_columns, interpolate_points
from hf_tryon.ops.elementwise import interpolate_1d, linear_step

ROW_MARGIN_CM = 40  # the row tables extend this far beyond the panel

# The waistband is visible, so the target's own top is tucked in, if that top ends above this y with no skin below it.
MAX_VISIBLE_WAISTBAND_Y_CM = 44
WAISTBAND_HALF_WIDTH_CM = 9  # of the part that arms seldom occlude
WAISTBAND_MARGIN_CM = 2  # the uncertainty of its y
WAISTBAND_DEPTH_CM = 8
MIN_MIDRIFF_FRACTION = 0.3  # of the points above it that are skin
MIN_WAISTBAND_ODDS = 2  # of a lower garment against a dress or a coat, just below it
DEFAULT_WAISTBAND_Y_CM = 42  # where the target's own top hides it
WAISTBAND_SAG_CM = 1.5
BLOUSE_OVERHANG_CM = 0.7  # a tucked top blouses this far over the waistband
BLOUSE_HEIGHT_CM = 9  # over which it is gathered
BLOUSE_TAKE_UP_CM = 2.5  # length of the fabric that rolls under
BLOUSE_BULGE_CM = 1.0
MAX_WAIST_CORRECTION_CM = 3

# A horizontal ring around the torso curves down toward the camera, which is at about the height of the chest.
RING_SAG_CM = [14, 55], [0, 2.0]  # by y, from the sides to the center
VISIBLE_ARC_FRACTION = 0.9  # keeps its slope finite at the sides

HANGING_Y_RANGE_CM = 18, 52  # from the bust to the hips
HANGING_FRACTION = 0.85

LAP_Y_CM = 47


@dataclass(frozen=True)
class Drape:
    """In the target's body coordinates.

    Attributes:
        panel_rows, worn_rows: Corresponding y on the panels and on the target.
        sides: (2, len(TORSO_ROWS_CM)) x of the top's outline.
        hem_cm: The y at which the top ends.
        tail_cm: Visible length of the tail of a top that was tucked in its source.
        cut_line: The x and the y of the line at which the top goes under a waistband, or None if it hangs freely.
        sag_weight: 1 if the panels are flat, and 0 if they already have the curvature of a body.
    """

    panel_rows: np.ndarray
    worn_rows: np.ndarray
    sides: np.ndarray
    hem_cm: float
    tail_cm: float
    cut_line: tuple[np.ndarray, np.ndarray] | None
    sag_weight: float

    def compute_displacement(self, grid_cm: Tensor) -> Tensor:
        """Return the (2, h, w) offset from each point of `grid_cm` to where its fabric would hang flat and untucked."""
        x, y = grid_cm
        lateral = compute_lateral_position(x, y, self.sides).clamp(-1, 1)
        arc = (1 - (1 - VISIBLE_ARC_FRACTION * lateral**2).sqrt()) / (1 - math.sqrt(1 - VISIBLE_ARC_FRACTION))
        rise = self.sag_weight * interpolate_1d(y, *map(np.array, RING_SAG_CM)) * arc
        shift = torch.zeros_like(rise)
        if self.cut_line is not None:
            gathering = linear_step(y - interpolate_1d(x, *self.cut_line), -BLOUSE_HEIGHT_CM, 0)
            rise = rise + BLOUSE_TAKE_UP_CM * gathering**3
            shift -= BLOUSE_BULGE_CM * lateral**3 * torch.sin(math.pi * linear_step(gathering, 0, 0.9) ** 1.5)
        return torch.stack([shift, rise])


def resolve_tuck(outfit: Outfit, body: Body) -> Outfit:
    """Decide `tuck="auto"` for the target `body`: tucked in if their own top is, unless it is outerwear or a size."""
    top = outfit.top
    if top is None or top.tuck != "auto" or top.is_outerwear or top.size_edit:
        return outfit
    if outfit.lower and (outfit.lower.is_one_piece or not outfit.lower.has_waistband):
        return outfit
    return replace(outfit, top=replace(top, tuck="in")) if is_top_tucked(body) else outfit


def is_top_tucked(body: Body) -> bool:
    """Whether the top that `body` wears ends at a visible waistband."""
    is_central = np.abs(TORSO_COLUMNS_CM) < WAISTBAND_HALF_WIDTH_CM
    waistband = np.stack([TORSO_COLUMNS_CM, body.torso.waistband], -1)[is_central]
    above = body.sample_labels(waistband[None] - (0, WAISTBAND_MARGIN_CM))[0]
    waistband_y = float(np.median(waistband[:, 1]))
    if (above == Region.SKIN).mean() >= MIN_MIDRIFF_FRACTION or waistband_y >= MAX_VISIBLE_WAISTBAND_Y_CM:
        return False
    # The lower part of a dress or a coat stays on as a skirt, but it has no waistband.
    x, y = body.segmentation_grid_cm
    depth_cm = y - waistband_y
    is_below = (x.abs() < WAISTBAND_HALF_WIDTH_CM) & (depth_cm > WAISTBAND_MARGIN_CM) & (depth_cm < WAISTBAND_DEPTH_CM)
    separate, continuous = (
        (sum_probabilities(body.segmentation.class_probabilities, *names) * is_below).sum()
        for names in (("trousers", "skirt"), ("top", "dress"))
    )
    return bool(separate > MIN_WAISTBAND_ODDS * continuous + 1)


def compute_drape(garment: UpperGarment, body: Body) -> Drape:
    hem, capacity, torso = garment.torso_panels.hem, garment.torso_panels.stretch_capacity, body.torso
    is_tucked = garment.tuck == "in" and not hem.midriff_cm
    waistband = _get_tuck_line(torso) if is_tucked else torso.waistband
    if garment.size_edit:
        length_change_cm = garment.size_edit.length_change_cm
    else:
        length_change_cm = hem.compute_extension(replace(torso, waistband=waistband + is_tucked * BLOUSE_TAKE_UP_CM))
        if garment.tuck == "out" and hem.is_tucked:
            length_change_cm = max(length_change_cm, UNTUCKED_Y_CM - hem.level_cm)
        lap_y = max(LAP_Y_CM, float(np.median(torso.waistband)) + HEM_OVERLAP_CM)
        length_change_cm -= body.skeleton.seated_weight * max(0, hem.level_cm + length_change_cm - lap_y)
    row_changes, tail_cm = hem.distribute_length_change(capacity, length_change_cm)
    panel_rows = np.arange(-ROW_MARGIN_CM, len(capacity) + ROW_MARGIN_CM, dtype=float)
    worn_rows = panel_rows + np.interp(panel_rows, np.arange(len(capacity)), np.cumsum(row_changes))
    hem_cm = float(np.interp(hem.level_cm + tail_cm, panel_rows, worn_rows))

    ease = np.interp(np.interp(TORSO_ROWS_CM, worn_rows, panel_rows), TORSO_ROWS_CM, garment.source_torso.ease)
    if garment.is_outerwear:
        ease = np.maximum(ease, torso.ease)
    sides = torso.body_sides + SIDE_SIGNS[:, None] * ease
    if not (garment.is_own or garment.size_edit):
        sides += SIDE_SIGNS[:, None] * _compute_hanging_ease(sides, garment.source_torso.sides, hem_cm)
    cut_line = None
    if is_tucked and hem_cm > np.median(waistband):
        hem_cm = float(np.median(waistband)) + BLOUSE_OVERHANG_CM
        waist_x = _measure_waistband(body, waistband)
        gathering = np.interp(TORSO_ROWS_CM - hem_cm, [-2 * BLOUSE_HEIGHT_CM, 0], [0, 1])
        sides += gathering * (waist_x - interpolate_points(np.array(hem_cm), TORSO_ROWS_CM, sides.T))[:, None]
        cut_line = TORSO_COLUMNS_CM, waistband + BLOUSE_OVERHANG_CM
    return Drape(panel_rows, worn_rows, sides, hem_cm, tail_cm, cut_line, float(garment.is_flat))


def _compute_hanging_ease(sides: np.ndarray, source_sides: np.ndarray, hem_cm: float) -> np.ndarray:
    """Return the (N,) ease that keeps a top from following the waist more closely than it does in its source."""
    ends = HANGING_Y_RANGE_CM[0], float(np.clip(hem_cm, *HANGING_Y_RANGE_CM))
    half_widths = (np.ptp(outline, axis=0) / 2 for outline in (sides, source_sides))
    target, source = (np.interp(TORSO_ROWS_CM, ends, np.interp(ends, TORSO_ROWS_CM, row)) - row for row in half_widths)
    is_between = (ends[0] < TORSO_ROWS_CM) & (ends[1] > TORSO_ROWS_CM)
    return gaussian_filter1d(HANGING_FRACTION * (target - source.clip(0)).clip(0) * is_between, 1)


def _get_tuck_line(torso: Torso) -> np.ndarray:
    """Return the y of the waistband at `TORSO_COLUMNS_CM`, or of a typical one if the target's own top hides it."""
    if np.median(torso.waistband) < MAX_VISIBLE_WAISTBAND_Y_CM + WAISTBAND_MARGIN_CM:
        return torso.waistband
    return DEFAULT_WAISTBAND_Y_CM - WAISTBAND_SAG_CM * (TORSO_COLUMNS_CM / TORSO_COLUMNS_CM[-1]) ** 2


def _measure_waistband(body: Body, waistband: np.ndarray) -> np.ndarray:
    """Return the x of both ends of the waistband. A loose top or an arm can make the fitted torso wider."""
    fitted = interpolate_points(np.median(waistband), TORSO_ROWS_CM, body.torso.body_sides.T)
    x = fitted[:, None] - SIDE_SIGNS[:, None] * np.linspace(0, MAX_WAIST_CORRECTION_CM, 13)
    points = np.stack([x, np.interp(x, TORSO_COLUMNS_CM, waistband) + WAISTBAND_MARGIN_CM], -1)
    labels, on_arm = body.sample_labels(points)
    is_inside = np.isin(labels, [Region.BELOW_GARMENT, Region.GARMENT]) & ~on_arm
    return gather_columns(x, is_inside.argmax(1))
