"""Completion of the straps of a top, which hair occludes and a segmentation misses."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.garment.outline import antialias_edge, smooth_outline
from hf_tryon.garment.source import FRINGE_CM, PanelObservation
from hf_tryon.ops.masks import select_largest_component
from hf_tryon.ops.morphology import dilate_mask, erode_mask

THIN_STRAP_WIDTH_CM = 0.7
MAX_STRAP_WIDTH_CM = 4.5
TAPER_FRACTION, TAPER_LENGTH_CM = 0.5, 3  # a wide strap narrows upward from where it leaves the bodice
STRAP_X_RANGE_CM = 5, 15  # from the center line
STRAP_Y_RANGE_CM = -6, 13
STRAP_SLOPES = np.linspace(-0.15, 0.6, 16)  # outward distance per unit length down the chest
TYPICAL_STRAP_SLOPE = 0.1
MIN_STRAPLESS_Y_CM = -1  # a bodice that reaches higher hangs from straps, even if none is visible
HALTER_STRAP_SLOPE = 0.35
MIN_VISIBLE_FRACTION = 0.7  # of the unoccluded length of a thin strap
MIN_VISIBLE_LENGTH_CM = 3
BODICE_SIGMA_CM = 1  # thinner cloth is not part of the bodice
TIP_DEPTH_CM = 2
RIDGE_TOLERANCE_CM = 0.2  # a strap is not quite straight


def complete_straps(
    cloth: PanelObservation, evidence: Tensor, skin: Tensor, x: Tensor, y: Tensor, on_body: Tensor, px_per_cm: float
) -> PanelObservation:
    """Continue the bodice over the shoulders with straps of equal width, unless it is strapless or on one shoulder.

    Args:
        cloth: The torso panel. The other tensors are (1, H, W) on it.
        evidence: 1 where a pixel may be a strap.
        skin: 1 where a strap would be visible.
        x: Distance in cm from the center line.
    """
    bodice = smooth_outline(cloth.alpha, BODICE_SIGMA_CM, px_per_cm)
    is_bodice = bodice.new_tensor(select_largest_component(bodice[0].cpu().numpy() > 0.5))[None] > 0
    is_ridge = dilate_mask(evidence, RIDGE_TOLERANCE_CM * px_per_cm) > 0.5
    is_exposed = (skin * on_body > 0.5) & (y > STRAP_Y_RANGE_CM[0])
    offsets_cm, depths_cm, widths_cm, tips = [], [], [], []
    for outward_x in (-x, x):
        is_side = is_bodice & (outward_x > STRAP_X_RANGE_CM[0]) & (outward_x < STRAP_X_RANGE_CM[1])
        below_tip_cm = y - torch.where(is_side, y, STRAP_Y_RANGE_CM[1]).min()
        is_tip = is_side & (below_tip_cm < TIP_DEPTH_CM)
        if not is_tip.any():
            return cloth
        offset_cm = outward_x - outward_x[is_tip].mean()
        line = None
        if is_exposed[is_tip.roll(-round(TIP_DEPTH_CM * px_per_cm), 1)].float().mean() < 0.5:
            widths_cm.append(min(float(is_tip.sum()) / px_per_cm**2 / TIP_DEPTH_CM, MAX_STRAP_WIDTH_CM))
        elif line := _find_line(is_ridge, is_exposed & (below_tip_cm < 0), is_tip, offset_cm, below_tip_cm, px_per_cm):
            widths_cm.append(THIN_STRAP_WIDTH_CM)
        elif y[is_tip].min() < MIN_STRAPLESS_Y_CM:
            line = 0, HALTER_STRAP_SLOPE
            widths_cm.append(THIN_STRAP_WIDTH_CM)
        intercept_cm, slope = line or (0, TYPICAL_STRAP_SLOPE)
        offsets_cm.append(offset_cm - intercept_cm - slope * below_tip_cm)
        tips.append(is_tip)
        depths_cm.append(below_tip_cm)
    is_thin = THIN_STRAP_WIDTH_CM in widths_cm
    if not is_thin and len(widths_cm) < 2:
        return cloth

    width_cm = min(widths_cm)
    flare = ((torch.cat(depths_cm) - TIP_DEPTH_CM / 2) / TAPER_LENGTH_CM).clamp(max=1).expm1()
    taper = 1 if is_thin else 1 + TAPER_FRACTION * flare
    straps = antialias_edge(taper * width_cm / 2 - torch.cat(offsets_cm).abs(), px_per_cm)
    straps *= on_body * ((straps * bodice).sum(2, keepdim=True).cumsum(1) < TIP_DEPTH_CM * width_cm * px_per_cm**2)
    straps = straps.amax(0, keepdim=True)
    if not is_thin:
        return replace(cloth, alpha=cloth.alpha.maximum(straps))
    # Every pixel of a thin strap is mixed with its surroundings, so it takes the color of the bodice below it.
    outside = 1 - erode_mask(bodice, FRINGE_CM * px_per_cm)
    context_mask = dilate_mask(straps, FRINGE_CM * px_per_cm) * outside
    color = cloth.color.lerp(cloth.color[:, torch.cat(tips).any(0)].median(1).values[:, None, None], context_mask)
    alpha = straps.maximum(bodice * dilate_mask(is_bodice.float(), 1))
    return replace(cloth, color=color, alpha=alpha, context_mask=context_mask)


def _find_line(
    is_ridge: Tensor, is_searched: Tensor, is_tip: Tensor, x: Tensor, y: Tensor, px_per_cm: float
) -> tuple[float, float] | None:
    """Return the parameters of a line `x = intercept + slope * y` along `is_ridge` that enters `is_tip`."""
    bins = np.arange(-MAX_STRAP_WIDTH_CM, MAX_STRAP_WIDTH_CM, 1 / px_per_cm)

    def measure_lengths(mask: Tensor) -> np.ndarray:
        x_cm, y_cm = (values[mask].cpu().numpy() for values in (x, y))
        return np.array([np.histogram(x_cm - slope * y_cm, bins)[0] for slope in STRAP_SLOPES]) / px_per_cm

    visible, total, in_tip = map(measure_lengths, (is_searched & is_ridge, is_searched, is_tip))
    scores = visible * (visible > MIN_VISIBLE_FRACTION * total) * (in_tip > TIP_DEPTH_CM / 4)
    slope_index, bin_index = np.unravel_index(scores.argmax(), scores.shape)
    return (float(bins[bin_index]), float(STRAP_SLOPES[slope_index])) if scores.max() > MIN_VISIBLE_LENGTH_CM else None
