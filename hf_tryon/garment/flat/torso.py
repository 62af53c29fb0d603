"""Observation of the torso of a flat top, as it lies on an average adult."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARMPIT_Y_CM, TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.flat.body_mapping import NECK_BASE_CM, SHOULDER_JOINT_CM, FlatToBodyMapping
from hf_tryon.garment.flat.layout import get_lace_mask
from hf_tryon.garment.hem import MAX_TUCKED_Y_CM, TAIL_END_Y_CM, Hem
from hf_tryon.garment.neckline import fit_neckline
from hf_tryon.garment.outline import antialias_edge, fit_arc, smooth_outline
from hf_tryon.garment.source import (
    MAX_COLLAR_HEIGHT_CM,
    TORSO_PANEL_ORIGIN_CM,
    TORSO_PANEL_SIZE_CM,
    PanelObservation,
    TorsoObservation,
)
from hf_tryon.garment.straps import complete_straps
from hf_tryon.garment.stretching import stretch_to_outline
from hf_tryon.garment.structures import create_panel_grid
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.curve_fitting import find_boundary, fit_robust_curve
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask

FABRIC_THICKNESS_CM = 0.2  # on the shoulders and around the neck
OUTLINE_SIGMA_CM = 0.6  # smaller features of an armhole are matting errors
CREASE_WIDTH_CM = 1
SLEEVE_GAP_CM = 0.8  # the matte can include a gap this narrow between the torso and a sleeve
CREASE_START_Y_CM = 7, -6  # on a mannequin, and laid down, when a sleeve folds under its whole armhole
BAND_SAG_CM = 1.5  # of the upper edge of a strapless or off-shoulder top
MAX_COLLAR_HALF_WIDTH_CM = 11.5  # a wider neckline has no collar
MIN_GUSSET_DEPTH_CM = 10  # a bodysuit's; no shirt tail hangs this far below its sides
BODYSUIT_WAIST_Y_CM = 37
HEM_Y_RANGE_CM = ARMPIT_Y_CM + 4, TORSO_PANEL_ORIGIN_CM[1] + TORSO_PANEL_SIZE_CM[1] - 1
HEM_OUTLIER_SCALE_CM = 1.5
CORNER_WIDTH_CM = 3  # within which a hem does not descend; what hangs lower there is the edge of a sleeve
MAX_HEM_DEVIATION_CM = 14
# The inside of a longer back shows below the front hem, in its shadow.
MIN_TAIL_DEPTH_CM = 3
FRONT_HEM_STEP_CM = 0.6
MIN_FRONT_HEM_CONTRAST = 0.05  # in luminance
MIN_FRONT_HEM_FRACTION = 0.6  # of the columns


def observe_flat_torso(mapping: FlatToBodyMapping, has_sleeves: bool, px_per_cm: float) -> TorsoObservation:
    torso = mapping.torso
    device = mapping.layout.detection.image.device
    grid = create_panel_grid(TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, px_per_cm, device)
    x, y = grid.split(1)
    sample = mapping.layout.sample(mapping.to_layout(grid))
    inside_cm = torso.compute_inside_distance(grid, torso.sides)
    inside = antialias_edge(inside_cm, px_per_cm)
    on_body = antialias_edge(inside_cm + FABRIC_THICKNESS_CM * (y < 0), px_per_cm)
    half_width = interpolate_1d(y, TORSO_ROWS_CM, torso.sides[1])
    beside_torso = linear_step(y - ARMPIT_Y_CM, -2, 2) * linear_step(x.abs() - half_width, -6, -4)
    not_sleeve = 1 - linear_step(sample.sleeve, 0.3, 0.6) * beside_torso
    columns_cm, rows_cm = grid[0, 0].cpu().numpy(), grid[1, :, 0].cpu().numpy()
    hem_y, hem = _fit_hem((sample.front + sample.neck_opening) * not_sleeve, sample.color, rows_cm, columns_cm, torso)
    end_y = torch.full_like(y, TAIL_END_Y_CM) if hem.is_tucked else interpolate_1d(x, columns_cm, hem_y)
    above_hem = antialias_edge(end_y - y, px_per_cm)

    # The outline is the garment's own on a collar and around bare shoulders, and the torso's where it is `solid`.
    solid = linear_step(y - ARMPIT_Y_CM, 5, 7)
    front = linear_step(gaussian_blur(sample.front, 0.1 * px_per_cm), 0.35, 0.7)
    if mapping.rests_on_shoulders:
        neckline = fit_neckline(sample.neck_opening, sample.front, x, y, torso, is_symmetric=True)
        opening = neckline.create_opening(x, y, px_per_cm)
        yoke = (x.abs() < NECK_BASE_CM[0] + 1) | (sample.neck_opening > 0.01) | has_sleeves
        solid = solid.maximum(yoke * antialias_edge(y - neckline.origin_cm[1], px_per_cm))
    else:
        opening = antialias_edge(mapping.origin_y + BAND_SAG_CM * (1 - (x / SHOULDER_JOINT_CM[0]) ** 2) - y, px_per_cm)
        solid = solid.maximum(torch.full_like(y, has_sleeves))
    solid = solid * (1 - opening) * above_hem
    max_alpha = _compute_max_alpha(mapping, x, y, inside_cm, px_per_cm).lerp(inside, linear_step(y - ARMPIT_Y_CM, 0, 7))
    alpha = (front * max_alpha * above_hem * (1 - opening)).maximum(solid * on_body)
    if not has_sleeves:
        smoothed = smooth_outline(alpha * (1 - sample.transparency), OUTLINE_SIGMA_CM, px_per_cm) * (1 - opening)
        alpha = smoothed.where(y < ARMPIT_Y_CM, alpha)
    outside = linear_step(inside_cm, 0.6, 0.2) * linear_step(x.abs() - NECK_BASE_CM[0], 2, 3) * above_hem
    extrapolated = linear_step(inpaint_push_pull(alpha, linear_step(inside_cm, 0.6, 1.2), 2), 0.5, 0.6)
    coverage = alpha.maximum(solid).maximum(outside * extrapolated)

    # The crease under a mannequin's arm is not where the target's is.
    crease = dilate_mask(linear_step(sample.sleeve, 0.3, 0.6), CREASE_WIDTH_CM * px_per_cm) * has_sleeves
    crease *= linear_step(y - CREASE_START_Y_CM[bool(mapping.layout.detection.casts_shadow)], 0, 1) * linear_step(
        x.abs() - half_width, -6, -4
    )
    known = sample.known * not_sleeve * (1 - crease) * (inside_cm > -2)
    beside_sleeve = (sample.sleeve * sample.front > 0.6).any(2, keepdim=True) & (y > ARMPIT_Y_CM) & has_sleeves
    known *= ~(beside_sleeve & (inside_cm < SLEEVE_GAP_CM))
    if hem.is_tucked:  # the briefs of a bodysuit are not part of its tail
        known *= y < hem.level_cm - 1
    fill_mask = alpha * (y < hem_y.max() + 1)
    if has_sleeves:
        alpha *= 1 - sample.transparency
        coverage *= 1 - get_lace_mask(sample.transparency, px_per_cm) * on_body
    cloth = stretch_to_outline(PanelObservation(sample.color, alpha, coverage, known, fill_mask, known), px_per_cm)
    if not has_sleeves:
        below_neck = on_body * (y > NECK_BASE_CM[1])
        cloth = complete_straps(cloth, sample.front, below_neck, x, y, below_neck, px_per_cm)
    return TorsoObservation(cloth, opening * inside, hem)


def _compute_max_alpha(mapping: FlatToBodyMapping, x: Tensor, y: Tensor, inside_cm: Tensor, px_per_cm: float) -> Tensor:
    """Return the mask of where the yoke can be: on the body, or in a collar that narrows toward its top."""
    height_cm = NECK_BASE_CM[1] - y
    collar = linear_step(x.abs() + 0.45 * height_cm.clamp(min=0) ** 1.3 - mapping.neck_half_width_cm, 2.2, 2)
    collar *= antialias_edge(MAX_COLLAR_HEIGHT_CM - height_cm, px_per_cm) * (y < 0)
    collar *= mapping.neck_half_width_cm < MAX_COLLAR_HALF_WIDTH_CM
    seam_allowance_cm = 0.6 * linear_step(y, 12, 2) * linear_step(y, -2, 2)
    return collar.maximum(antialias_edge(inside_cm + FABRIC_THICKNESS_CM + seam_allowance_cm, px_per_cm))


def _fit_hem(
    cloth: Tensor, color: Tensor, rows_cm: np.ndarray, columns_cm: np.ndarray, torso: Torso
) -> tuple[np.ndarray, Hem]:
    """Return the y of the hem at `columns_cm`, constant beyond the sides, and the `Hem`. Only a bodysuit is tucked."""
    detected_y = rows_cm[find_boundary((cloth[0].cpu().numpy() - 0.5) * (rows_cm > 10)[:, None])]
    half_width = np.interp(torso.waistband[0], TORSO_ROWS_CM, torso.sides[1]) - 1.2
    is_inside = np.abs(columns_cm) < half_width
    side_y = np.median(detected_y[is_inside & (np.abs(columns_cm) > 0.6 * half_width - 0.5)])
    center_y = np.median(detected_y[np.abs(columns_cm) < 2])
    if side_y > BODYSUIT_WAIST_Y_CM - 3 and center_y > side_y + MIN_GUSSET_DEPTH_CM:
        waist_line = np.full(len(TORSO_COLUMNS_CM), float(BODYSUIT_WAIST_Y_CM))
        return np.full(len(columns_cm), BODYSUIT_WAIST_Y_CM), Hem(waist_line, 0)
    corner_cm = max(half_width - CORNER_WIDTH_CM, 0)
    detected_y = np.minimum(detected_y, np.interp(columns_cm.clip(-corner_cm, corner_cm), columns_cm, detected_y))
    level = np.median(detected_y[is_inside])
    weights = 1.0 * is_inside * (np.abs(detected_y - level) < MAX_HEM_DEVIATION_CM)
    stiffness = 0.3 / (columns_cm[1] - columns_cm[0]) ** 3
    curve = fit_robust_curve(detected_y - level, weights, stiffness, HEM_OUTLIER_SCALE_CM, shrinkage=1e-6)
    curve = _find_front_hem(color[..., is_inside], rows_cm, level + curve[is_inside])
    hem_y = np.interp(columns_cm, columns_cm[is_inside], curve).clip(*HEM_Y_RANGE_CM)
    line = np.interp(TORSO_COLUMNS_CM, columns_cm, hem_y)
    level = float(line[len(line) // 2])
    return hem_y, Hem(line, max(0.5, MAX_TUCKED_Y_CM - 4 - level) * (level < MAX_TUCKED_Y_CM))


def _find_front_hem(color: Tensor, rows_cm: np.ndarray, outline_y: np.ndarray) -> np.ndarray:
    """Return the y of the front hem in each column of `color` (3, H, N): a flatter arc above a tail, or `outline_y`."""
    tail_cm = np.median(outline_y) - outline_y[[0, -1]].max()
    if tail_cm < MIN_TAIL_DEPTH_CM:
        return outline_y
    step = round(FRONT_HEM_STEP_CM / (rows_cm[1] - rows_cm[0]))
    gray = dilate_mask(compute_luminance(color), step)[0].cpu().numpy()  # removes the dark lines of a pattern
    is_searched = (rows_cm > outline_y.min() - tail_cm)[:, None] & (rows_cm[:, None] < outline_y - 2)
    contrast = (np.roll(gray, step, 0) - gray) * is_searched
    edge_y = rows_cm[contrast.argmax(0)] - 1.5 * FRONT_HEM_STEP_CM
    is_edge, level = contrast.max(0) > MIN_FRONT_HEM_CONTRAST, np.median(edge_y)
    arc = level + fit_arc(np.linspace(-1, 1, len(edge_y)), edge_y - level, 1.0 * is_edge)
    is_found = (is_edge & (np.abs(edge_y - arc) < FRONT_HEM_STEP_CM)).mean() > MIN_FRONT_HEM_FRACTION
    return np.minimum(arc, outline_y) if is_found and np.ptp(arc) < tail_cm else outline_y
