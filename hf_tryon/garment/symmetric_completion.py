"""Completion of a torso panel by reflection, which keeps stripes, color blocks and trim aligned."""

from dataclasses import replace

import torch
from torch import Tensor

from hf_tryon.garment.source import MIN_PATCHED_AREA_CM2, PanelObservation
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import EPSILON, compute_magnitude, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.resampling import downsample_image, upsample_image

CELL_SIZE_CM = 0.5
SHADING_SIGMA_CM = 3
MAX_SHADING_DIFFERENCE = 0.2  # between the two halves, in each color channel
MISMATCH_RANGE = 0.09, 0.16  # RGB distance between the two halves, from folds to a different pattern
MATCH_SIGMA_CM = 2
MATCH_FRACTION_RANGE = 0.6, 0.7
MIN_INK_CONTRAST = 0.25  # RGB distance from the fabric
MIN_PRINT_SUPPORT = 0.01  # fraction of the surroundings in which a print is visible in both halves
CROSSFADE_SIGMA_CM = 0.4


def complete_by_symmetry(
    cloth: PanelObservation, print_mask: Tensor, collar: Tensor, px_per_cm: float
) -> PanelObservation:
    """Fill each hole of a torso panel from its other half, if the two match around it.

    `print_mask` and `collar` are (1, H, W). A print is copied only if it is symmetric, and a collar always.
    """
    if cloth.get_holes(px_per_cm).sum() < MIN_PATCHED_AREA_CM2 * px_per_cm**2:
        return cloth
    stride = max(1, round(CELL_SIZE_CM * px_per_cm))
    cells_per_cm = px_per_cm / stride
    copy_color, copy_known, copy_print = (layer.flip(2) for layer in (cloth.color, cloth.known, print_mask))
    layers = cloth.color - copy_color, cloth.known * copy_known, print_mask.maximum(copy_print)
    difference, overlap, either_print = downsample_image(torch.cat(layers), stride).split([3, 1, 1])
    overlap = (overlap > 0.95).float()
    shading = inpaint_push_pull(difference, overlap * (1 - either_print), round(SHADING_SIGMA_CM * cells_per_cm))
    shading = shading.clamp(-MAX_SHADING_DIFFERENCE, MAX_SHADING_DIFFERENCE)
    matches = linear_step(compute_magnitude(difference - shading), *MISMATCH_RANGE[::-1])
    fabric_match = inpaint_push_pull(matches, overlap * (1 - either_print), round(MATCH_SIGMA_CM * cells_per_cm))
    # The plain margin of a print is no evidence that the print itself continues.
    color = downsample_image(copy_color, stride)
    fabric_color = compute_mean_color(color, overlap * (1 - either_print))
    is_ink = (compute_magnitude(color - fabric_color) > MIN_INK_CONTRAST) | (matches < 0.5)
    print_overlap = overlap * either_print * is_ink
    total, support = gaussian_blur(torch.cat([matches * print_overlap, print_overlap]), MATCH_SIGMA_CM * cells_per_cm)
    print_match = (total / (support + MIN_PRINT_SUPPORT))[None]
    is_match = linear_step(fabric_match.lerp(print_match, either_print), *MATCH_FRACTION_RANGE)
    offset = inpaint_push_pull(difference, overlap * matches, 2).clamp(-MAX_SHADING_DIFFERENCE, MAX_SHADING_DIFFERENCE)
    offset, is_match = upsample_image(torch.cat([offset, is_match]), stride, cloth.known.shape[1:]).split([3, 1])

    available = copy_known * is_match.maximum(collar) * (cloth.fill_mask > 0)
    if cloth.context_mask is not None:
        available *= 1 - cloth.context_mask
    interior = linear_step(gaussian_blur(cloth.known, CROSSFADE_SIGMA_CM * px_per_cm), 0.5, 0.95)
    observed = cloth.known * (1 - available * (1 - interior.maximum(print_mask)))
    added = available * (1 - observed)
    color = cloth.color.lerp((copy_color + offset).clamp_(0, 1), added / (observed + added + EPSILON))
    return replace(cloth, color=color, known=cloth.known.maximum(available))
