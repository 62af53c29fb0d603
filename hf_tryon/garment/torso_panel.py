"""Completion of the torso panels: the front, a back, the tail of a tucked top, and an underlayer."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.hem import MAX_TUCKED_Y_CM, Hem, estimate_stretch_capacity
from hf_tryon.garment.outline import antialias_edge, compute_inside_distance, compute_lateral_position
from hf_tryon.garment.print_detection import detect_print, find_marks, measure_pattern_coverage, remove_print
from hf_tryon.garment.source import (
    TORSO_PANEL_ORIGIN_CM,
    TORSO_PANEL_SIZE_CM,
    PanelObservation,
    TopObservation,
    normalize_torso_points,
)
from hf_tryon.garment.structures import Panel, TorsoPanels, create_panel_grid, split_grid
from hf_tryon.garment.symmetric_completion import complete_by_symmetry
from hf_tryon.ops.elementwise import EPSILON, compute_magnitude, interpolate_1d, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask, erode_mask
from hf_tryon.ops.resampling import sample_image
from hf_tryon.ops.tone_curve import apply_shading

PATCH_SIZE_CM = 5
PRINT_HALF_WIDTH_CM = 9  # prints seldom reach farther from the center line
MAX_MARGIN_PRINT_FRACTION = 0.7  # of the fabric beyond that; more is a pattern
COLLAR_RADIUS_RANGE_CM = 11, 9  # from the base of the neck
MIN_PRINT_Y_CM = -1  # above it, another color is a yoke or a raglan sleeve, which continues under hair
MIN_HIDDEN_YOKE_CM2 = 20
PRINT_TOP_Y_CM = 4  # beyond that half width
MIN_MARGIN_PATTERN_COVERAGE = 0.85
MIN_PERIPHERY_AREA_CM2 = 60
MIN_LETTERING_CONTRAST = 0.15  # RGB distance
MIN_SEAM_LENGTH_CM = 10
MIN_SEAM_FRACTION = 0.9
MARK_MARGIN_CM = 1.2
MARK_CLOSING_CM = 2  # fills the strokes of large letters
MIN_BAND_FRACTION = 0.97  # of a row that has one color, which continues around the back
MIN_BAND_PRINT_FRACTION = 0.9
SIDE_MARGIN_CM = 3  # excluded from the estimate of stretch capacity
TAIL_PERIOD_RANGE_CM = 6, 15  # depth of the cloth that is repeated to extend a tucked top
TAIL_CROSSFADE_CM = 3
GATHER_DEPTH_CM = 3  # cloth this close to the waistband is gathered and in its shadow
FABRIC_SAMPLE_QUANTILE = 0.25  # of the unprinted fabric, nearest the hem, which gives the color and the weave
MAX_FABRIC_DISTANCE = 0.25  # RGB distance from that color
TAIL_SHADING_SCALE_CM = 3
WEAVE_SIGMA_CM = 1.2
INK_FRACTION_RANGE = 0.04, 0.01  # of the surroundings, from lettering to the highlights of a weave
WEAVE_QUANTILE = 0.2  # of the local contrast at that scale
MAX_WEAVE_CONTRAST_RATIO = 2  # to that quantile
MAX_EXTRUDED_RATIO = 0.3  # of the vertical gradient to the lateral one
PERIOD_SAMPLE_STRIDE = 7
MIN_TAIL_SOURCE_Y_CM = 9
NECKLINE_MARGIN_CM = 1.5  # removed from the back, which has a neckline of its own
BACK_YOKE_HALF_WIDTHS_CM = 11, 15  # without and with sleeves
NECKLINE_CURVATURE = 0.04  # 1/cm, of the back neckline and the underlayer's

# The part of the chest that must be clothed: distances from the center line, and y.
BUST_X_RANGE_CM = 5, 12
BUST_Y_RANGE_CM = 12, 19
COVERED_Y_RANGE_CM = 10, 21  # the least extent of a very short top
MIN_STRETCHED_HEIGHT_CM = 8  # of its fabric
MIN_BUST_COVERAGE = 0.8
MAX_NECKLINE_Y_CM = 17  # a sleeved top that is open below this is worn over another
MAX_LAPEL_Y_CM = 7  # the same for a jacket
MIN_OPENING_AREA_CM2 = 8
UNDERLAYER_Y_RANGE_CM = 4, 24  # from its neckline to its highest hem
UNDERLAYER_SHADING = -0.4  # in tone, from the top's median color
SHOULDER_X_RANGE_CM, SHOULDER_Y_RANGE_CM = (7, 13), (-5, -2)
MIN_SHOULDER_COVERAGES = 0.6, 0.2  # for a high back neckline, without and with sleeves


def build_torso_panels(observation: TopObservation) -> TorsoPanels:
    """Fill what the source hides of the front: from its other half, by inpainting, and below a tuck by repetition."""
    cloth, torso, px_per_cm = observation.torso.cloth, observation.source_torso, observation.px_per_cm
    grid = create_panel_grid(TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, px_per_cm, cloth.color.device)
    cloth, hem = _stretch_over_bust(cloth, observation.torso.hem, grid)
    x, y = split_grid(grid)
    inside_cm = compute_inside_distance(torso, grid)
    inside = antialias_edge(inside_cm, px_per_cm)
    lateral_cm = x.abs()
    has_sleeves = observation.sleeves[0].cloth is not None

    fabric = cloth.known * inside
    margins = fabric * (lateral_cm > PRINT_HALF_WIDTH_CM)
    shoulders = cloth.known * (lateral_cm > PRINT_HALF_WIDTH_CM) * (y < PRINT_TOP_Y_CM)
    is_patterned = _is_patterned(cloth.color, fabric, [margins, shoulders], px_per_cm)
    print_mask = torch.zeros_like(fabric) if is_patterned else _find_prints(cloth.color, fabric, margins, px_per_cm)
    collar = linear_step(torch.hypot(lateral_cm, y - float(torso.neck[:, 1].mean())), *COLLAR_RADIUS_RANGE_CM)
    reflected = complete_by_symmetry(cloth, print_mask, collar, px_per_cm)
    is_yoke_hidden = (cloth.get_holes(px_per_cm) * (y < MIN_PRINT_Y_CM)).sum() > MIN_HIDDEN_YOKE_CM2 * px_per_cm**2
    front = reflected.complete_pixels(px_per_cm, PATCH_SIZE_CM, print_mask * ~(is_yoke_hidden & (y < MIN_PRINT_Y_CM)))
    above_hem_cm = interpolate_1d(x, TORSO_COLUMNS_CM, hem.line) - y
    above_hem = antialias_edge(above_hem_cm, px_per_cm)
    if hem.is_tucked:
        shading, repeated = front.new_zeros(()), front[:3]
        near_hem = above_hem_cm < TAIL_PERIOD_RANGE_CM[1]
        if not (is_patterned or _is_patterned(cloth.color, fabric * near_hem * (1 - print_mask), [], px_per_cm)):
            shading, repeated = _separate_weave(front[:3], fabric, print_mask, above_hem_cm, px_per_cm)
        tail, weight = _create_tail(repeated, x, y, torso, hem, px_per_cm)
        kept_prints = print_mask * cloth.known * linear_step(above_hem_cm, 1, GATHER_DEPTH_CM + 1)
        front[:3] = front[:3].lerp(tail + shading, weight * (1 - kept_prints))

    back_yoke = _create_back_yoke(cloth.coverage, lateral_cm, y, torso, has_sleeves) * inside * above_hem
    row_color = (front[:3] * fabric).sum(2, keepdim=True) / (fabric.sum(2, keepdim=True) + EPSILON)
    is_outlier = compute_magnitude(front[:3] - row_color) > MAX_FABRIC_DISTANCE
    is_band = (is_outlier * fabric).sum(2, keepdim=True) < (1 - MIN_BAND_FRACTION) * fabric.sum(2, keepdim=True)
    is_band &= (print_mask * fabric).sum(2, keepdim=True) > MIN_BAND_PRINT_FRACTION * fabric.sum(2, keepdim=True)
    opening = observation.torso.neck_opening
    create_back = partial(_create_back, front, cloth.known, print_mask * ~is_band, opening, back_yoke)
    interior = cloth.alpha * (inside_cm > SIDE_MARGIN_CM)
    stretch_capacity = estimate_stretch_capacity(front[:3], interior, print_mask, y[0, :, 0].cpu().numpy(), hem)
    lined_front = None
    is_jacket = (observation.outerwear_probability or 0) > 0.5 and not observation.has_inner_top
    max_neckline_y = MAX_LAPEL_Y_CM if is_jacket else MAX_NECKLINE_Y_CM
    if hem.is_open or _exposes_chest(
        cloth.alpha, lateral_cm, y, inside, hem, max_neckline_y if has_sleeves else math.inf
    ):
        lined_front = _create_panel(_add_underlayer(front, lateral_cm, y, inside, above_hem, hem, px_per_cm))
    return TorsoPanels(_create_panel(front), create_back, hem, stretch_capacity, lined_front)


def _stretch_over_bust(cloth: PanelObservation, hem: Hem, grid: Tensor) -> tuple[PanelObservation, Hem]:
    """Stretch the rows of a very short top until it spans `COVERED_Y_RANGE_CM`, so that it keeps its own edges."""
    top_y, hem_y = COVERED_Y_RANGE_CM
    source_hem_y = hem.line[np.abs(TORSO_COLUMNS_CM) < BUST_X_RANGE_CM[1]].mean()
    if source_hem_y >= hem_y:
        return cloth, hem
    x, y = grid.split(1)
    edge_y = y.where(cloth.alpha > 0.5, top_y + hem_y).amin(1)[x[:, 0].abs() < BUST_X_RANGE_CM[1]].median()
    source_knots = np.array([0, min(max(float(edge_y), top_y), source_hem_y - MIN_STRETCHED_HEIGHT_CM), source_hem_y])
    knots = np.array([0, min(top_y, source_knots[1]), hem_y])
    points = normalize_torso_points(x, y + interpolate_1d(y, knots, source_knots - knots))
    layers = {name: sample_image(layer, points) for name, layer in vars(cloth).items() if layer is not None}
    return PanelObservation(**layers), replace(hem, line=hem.line + hem_y - source_hem_y)


def _is_patterned(color: Tensor, cloth: Tensor, peripheries: list[Tensor], px_per_cm: float) -> bool:
    """A pattern, unlike a large print, covers all of `cloth` and each of its `peripheries` that is visible."""
    return measure_pattern_coverage(color, cloth, px_per_cm) > 1 and all(
        measure_pattern_coverage(color, mask, px_per_cm) > MIN_MARGIN_PATTERN_COVERAGE
        for mask in peripheries
        if mask.sum() > MIN_PERIPHERY_AREA_CM2 * px_per_cm**2
    )


def _find_prints(color: Tensor, cloth: Tensor, margins: Tensor, px_per_cm: float) -> Tensor:
    """Return the (1, H, W) mask of what must not be copied to hidden fabric or to the back."""
    print_mask = detect_print(color, cloth, margins, px_per_cm)
    print_mask *= (print_mask * margins).sum() < MAX_MARGIN_PRINT_FRACTION * margins.sum()
    marks = find_marks(color, cloth, MIN_LETTERING_CONTRAST, px_per_cm)
    # The seam of a side panel is a long vertical edge, unlike those of letters.
    run = round(MIN_SEAM_LENGTH_CM * px_per_cm)
    seams = uniform_filter1d((marks * margins)[0].cpu().numpy(), run, axis=0) > MIN_SEAM_FRACTION
    marks *= 1 - marks.new_tensor(maximum_filter1d(seams, run, axis=0))
    closed = erode_mask(dilate_mask(marks, (MARK_MARGIN_CM + MARK_CLOSING_CM) * px_per_cm), MARK_CLOSING_CM * px_per_cm)
    return print_mask.maximum(gaussian_blur(closed, px_per_cm / 3))


def _create_panel(pixels: Tensor) -> Panel:
    return Panel(pixels, TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM)


def _create_back(front: Tensor, known: Tensor, print_mask: Tensor, neck_opening: Tensor, yoke: Tensor) -> Panel:
    """Return the pixels `front` (5, H, W) without their print and neckline, and with the back's `yoke`."""
    px_per_cm = _create_panel(front).px_per_cm
    front_only = print_mask.maximum(dilate_mask(neck_opening * yoke, NECKLINE_MARGIN_CM * px_per_cm))
    return _create_panel(torch.cat([remove_print(front[:3], known, front_only, px_per_cm), front[3:].maximum(yoke)]))


def _separate_weave(
    color: Tensor, known: Tensor, print_mask: Tensor, above_hem_cm: Tensor, px_per_cm: float
) -> tuple[Tensor, Tensor]:
    """Split the plain fabric above a hem into a smooth color, which is extrapolated, and fine detail.

    Both are (3, H, W). The detail is attenuated on prints and strong folds, which would be conspicuous if repeated.
    """
    is_fabric = (known > 0.5) & (print_mask < 0.5)
    is_fabric = is_fabric if is_fabric.any() else known > 0.5
    if not is_fabric.any():
        return color, torch.zeros_like(color)
    is_sampled = is_fabric & (above_hem_cm <= above_hem_cm[is_fabric].quantile(FABRIC_SAMPLE_QUANTILE))
    fabric_color = color[:, is_sampled[0]].median(1).values[:, None, None]
    distance = compute_magnitude(color - fabric_color)
    plain = known * (distance < MAX_FABRIC_DISTANCE) * (above_hem_cm > GATHER_DEPTH_CM)
    ink = gaussian_blur(print_mask * (distance > 2 * MAX_FABRIC_DISTANCE), WEAVE_SIGMA_CM * px_per_cm)
    detail = color - gaussian_blur(color, WEAVE_SIGMA_CM * px_per_cm)
    contrast = gaussian_blur(compute_magnitude(detail), WEAVE_SIGMA_CM * px_per_cm) + EPSILON
    max_contrast = MAX_WEAVE_CONTRAST_RATIO * contrast[is_sampled][::PERIOD_SAMPLE_STRIDE].quantile(WEAVE_QUANTILE)
    smooth = inpaint_push_pull(color, plain + EPSILON * known, round(TAIL_SHADING_SCALE_CM * px_per_cm))
    return smooth, detail * (max_contrast / contrast).clamp_(max=1).square_() * linear_step(ink, *INK_FRACTION_RANGE)


def _create_tail(
    color: Tensor, x: Tensor, y: Tensor, torso: Torso, hem: Hem, px_per_cm: float
) -> tuple[Tensor, Tensor]:
    """Continue a tucked top by repeating its last rows, with the period that continues its pattern best.

    Returns:
        The color (3, H, W) of the tail, and its weight (1, H, W).
    """
    start_y = interpolate_1d(x, TORSO_COLUMNS_CM, hem.line) - GATHER_DEPTH_CM
    lateral = (1 + compute_lateral_position(x, y, torso.sides)) / 2
    weight = linear_step(y - start_y, -TAIL_CROSSFADE_CM, 0)

    is_sampled = (weight > 0) & (weight < 1) & (lateral > 0.1) & (lateral < 0.9)
    _, rows, columns = is_sampled.nonzero()[::PERIOD_SAMPLE_STRIDE].T
    available_cm = hem.level_cm - GATHER_DEPTH_CM - TAIL_CROSSFADE_CM - MIN_TAIL_SOURCE_Y_CM
    shortest, longest = TAIL_PERIOD_RANGE_CM[0], np.clip(available_cm, *TAIL_PERIOD_RANGE_CM)
    shifts = range(round(shortest * px_per_cm), round(longest * px_per_cm) + 1)
    errors = [(color[:, rows, columns] - color[:, rows - shift, columns]).abs().sum() / shift**0.5 for shift in shifts]
    period_cm = shifts[int(torch.stack(errors).argmin())] / px_per_cm

    def sample_rows(source_y: Tensor) -> Tensor:
        source_left, source_right = (interpolate_1d(source_y, TORSO_ROWS_CM, side) for side in torso.sides)
        return sample_image(color, normalize_torso_points(source_left.lerp(source_right, lateral), source_y))

    vertical, lateral_change = (color.diff(dim=axis)[:, rows, columns].abs().sum() for axis in (1, 2))
    if vertical < MAX_EXTRUDED_RATIO * lateral_change:  # vertical stripes would not line up when repeated
        return sample_rows(y.minimum(start_y)), weight
    source_y = start_y - TAIL_CROSSFADE_CM - period_cm + (y - start_y + TAIL_CROSSFADE_CM) % period_cm
    previous_weight = linear_step(source_y - start_y + period_cm, 0, -TAIL_CROSSFADE_CM)
    return sample_rows(source_y).lerp(sample_rows(source_y + period_cm), previous_weight), weight


def _create_back_yoke(coverage: Tensor, lateral_cm: Tensor, y: Tensor, torso: Torso, has_sleeves: bool) -> Tensor:
    """The back neckline is high, whatever the front's, unless the shoulders are bare or have only straps."""
    on_shoulders = (y == y.clamp(*SHOULDER_Y_RANGE_CM)) & (lateral_cm == lateral_cm.clamp(*SHOULDER_X_RANGE_CM))
    covers_shoulders = coverage[on_shoulders].mean() > MIN_SHOULDER_COVERAGES[has_sleeves]
    neckline_y = float(torso.neck[:, 1].mean()) + 2 - NECKLINE_CURVATURE * lateral_cm**2
    half_width_cm = BACK_YOKE_HALF_WIDTHS_CM[has_sleeves]
    return linear_step(y - neckline_y, -0.1, 0.1) * (lateral_cm < half_width_cm) * covers_shoulders


def _exposes_chest(
    alpha: Tensor, lateral_cm: Tensor, y: Tensor, inside: Tensor, hem: Hem, max_neckline_y: float
) -> bool:
    bust = inside * (lateral_cm > BUST_X_RANGE_CM[0]) * (lateral_cm < BUST_X_RANGE_CM[1])
    bust *= (y > BUST_Y_RANGE_CM[0]) * (y < BUST_Y_RANGE_CM[1])
    end_y = min(hem.level_cm - 3, COVERED_Y_RANGE_CM[1])
    below_neckline = (lateral_cm < BUST_X_RANGE_CM[0]) * (y > max_neckline_y) * (y < end_y)
    opening_cm2 = ((1 - alpha) * below_neckline).mean() * TORSO_PANEL_SIZE_CM.prod()
    return bool((alpha * bust).sum() < MIN_BUST_COVERAGE * bust.sum() or opening_cm2 > MIN_OPENING_AREA_CM2)


def _add_underlayer(
    front: Tensor, lateral_cm: Tensor, y: Tensor, inside: Tensor, above_hem: Tensor, hem: Hem, px_per_cm: float
) -> Tensor:
    """Composite `front` over a plain camisole in a darker shade of its color."""
    color, alpha = front[:3], front[3:4]
    neckline_y, hem_y = UNDERLAYER_Y_RANGE_CM
    rise_cm = NECKLINE_CURVATURE * lateral_cm.clamp(max=BUST_X_RANGE_CM[0]) ** 2
    above_hems = torch.maximum(above_hem * (lateral_cm < BUST_X_RANGE_CM[1]), antialias_edge(hem_y - y, px_per_cm))
    underlayer = antialias_edge(y - neckline_y + rise_cm, px_per_cm) * inside * above_hems
    if hem.is_open:
        underlayer *= antialias_edge(MAX_TUCKED_Y_CM - y, px_per_cm)
    fabric = color.flatten(1)[:, alpha.flatten() >= alpha.max()].median(1).values[:, None, None]
    color = color.lerp(apply_shading(fabric, fabric.new_tensor(UNDERLAYER_SHADING)), underlayer * (1 - alpha))
    return torch.cat([color, torch.maximum(front[3:], underlayer)])
