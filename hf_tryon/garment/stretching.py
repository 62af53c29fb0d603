"""Completion of narrow gaps along a panel's outline, by stretching the visible fabric over them.

Unlike copied patches, a smooth warp keeps stripes, seams and the shading of the real edge continuous.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.garment.source import PanelObservation
from hf_tryon.ops.elementwise import EPSILON, compute_magnitude, interpolate_1d
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.masks import compute_distance_transform
from hf_tryon.ops.morphology import dilate_mask, erode_mask
from hf_tryon.ops.resampling import create_unit_grid, downsample_image, sample_image, upsample_image

CELL_SIZE_CM = 0.5  # of the displacement field
SCAN_STEP_CM = 0.15
NORMAL_SIGMA_CM = 1
NORMAL_EXPONENT = 3  # turns the displacement toward the nearest axis, along which stripes run
GAP_SIGMAS_CM = 3, 1.5, 1.2  # of the displacement in each iteration; a less smooth one bends stripes visibly
# The depth inside the outline at which the displacement has fallen to zero. A deeper one would move the print.
MIN_FALLOFF_CM = 3
FALLOFF_PER_GAP = 3
FALLOFF_EXPONENT = 1.5
MAX_STRAIN_BY_CONTRAST = np.array([[0.11, 0.2], [0.6, 0.15]])  # RGB distance per cm; more smears letters and patterns
STRAIN_SIGMA_CM = 2
MAX_GAP_CM = 7
MAX_OCCLUDED_GAP_CM = 2.5
EDGE_WEIGHT = 8  # without it, the one-cell outline is outweighed by the opposite one at coarse levels of push-pull
MAX_CORRECTION_CM = 1.5
MAX_OVERHANG_CM = 2  # fabric that continues farther belongs to a neighboring panel


def stretch_to_outline(cloth: PanelObservation, px_per_cm: float, occluded: Tensor | None = None) -> PanelObservation:
    """Warp `cloth` so that the edge of its visible pixels lies on its outline, wherever the two are near each other.

    In `occluded` (1, H, W), where a collar or a strap may be hidden, only a narrower gap is covered.
    """
    context_mask = torch.zeros_like(cloth.known) if cloth.context_mask is None else cloth.context_mask
    stride = max(1, round(CELL_SIZE_CM * px_per_cm))
    alpha = downsample_image(cloth.alpha, stride)
    depth = compute_distance_transform(alpha > 0.5)
    is_edge = depth == 1
    if not is_edge.any():
        return cloth
    height, width = cloth.known.shape[1:]
    size_cm = alpha.new_tensor([width, height])[:, None, None] / px_per_cm
    cells_per_cm = px_per_cm / stride
    max_gap_cm = is_edge * float(MAX_GAP_CM)
    if occluded is not None:
        max_gap_cm[is_edge & (downsample_image(occluded, stride) > 0.5)] = MAX_OCCLUDED_GAP_CM
    displacement_cm = _fit_displacement(cloth.known.maximum(context_mask), size_cm, alpha, max_gap_cm, cells_per_cm)
    falloff_cm = MIN_FALLOFF_CM + FALLOFF_PER_GAP * compute_magnitude(displacement_cm)
    displacement_cm *= (1 - (depth - 1).clamp(min=0) / cells_per_cm / falloff_cm).clamp_(min=0) ** FALLOFF_EXPONENT
    color, known = (downsample_image(layer, stride) for layer in (cloth.color, erode_mask(cloth.known, stride)))
    strain, contrast = (_measure_gradients(layer) * cells_per_cm for layer in (displacement_cm, color))
    contrast = blur_weighted(contrast, (known > 0.95).float(), cells_per_cm / 2)
    contrast = 2 * contrast - contrast.flip(0).maximum(contrast)  # a stretch along slanted stripes goes unnoticed
    contrast = dilate_mask(contrast, MIN_FALLOFF_CM * cells_per_cm)  # the gaps of a sparse pattern are not plain
    excess = gaussian_blur(strain * (depth > 1), cells_per_cm) / interpolate_1d(contrast, *MAX_STRAIN_BY_CONTRAST)
    excess = dilate_mask(excess.amax(0, keepdim=True), MIN_FALLOFF_CM * cells_per_cm).clamp_(min=1)
    displacement_cm *= gaussian_blur(1 / excess, STRAIN_SIGMA_CM * cells_per_cm)
    points = create_unit_grid(height, width, alpha.device)
    points += upsample_image(displacement_cm / size_cm, stride, (height, width))
    masks = sample_image(torch.cat([cloth.known, cloth.source_mask, context_mask]), points)
    known, source_mask, context = masks.split(1)
    color = sample_image(cloth.color, points, "bicubic").clamp_(0, 1)
    return replace(cloth, color=color, known=known, source_mask=source_mask, context_mask=context)


def _measure_gradients(layer: Tensor) -> Tensor:
    """Return the (2, h, w) magnitudes of the change of `layer` (C, h, w) per cell, along y and along x."""
    return torch.cat([compute_magnitude(gradient) for gradient in torch.gradient(layer, dim=(1, 2))])


def _fit_displacement(
    visible: Tensor, size_cm: Tensor, alpha: Tensor, max_gap_cm: Tensor, cells_per_cm: float
) -> Tensor:
    """Return a smooth field (2, h, w), in cm, that leads from the outline of `alpha` to the edge of `visible`.

    `visible` (1, H, W) and the coarser `alpha` and `max_gap_cm` (1, h, w) span a panel of `size_cm` (2, 1, 1).
    `max_gap_cm` is zero off the outline.
    """
    normals = torch.cat(torch.gradient(gaussian_blur(alpha, NORMAL_SIGMA_CM * cells_per_cm), dim=(2, 1)))
    normals = (normals / (compute_magnitude(normals) + EPSILON)) ** NORMAL_EXPONENT
    normals /= compute_magnitude(normals) + EPSILON
    _, rows, columns = max_gap_cm.nonzero().T
    steps_cm = torch.arange(0, MAX_OVERHANG_CM + MAX_GAP_CM, SCAN_STEP_CM, device=alpha.device)
    rays_cm = normals[:, rows, columns, None] * (steps_cm - MAX_OVERHANG_CM - 0.5 / cells_per_cm)
    rays_cm += (torch.stack([columns, rows])[..., None] + 0.5) / cells_per_cm
    displacement_cm = torch.zeros_like(normals)
    distances_cm, weight = torch.zeros_like(normals).split(1)
    for iteration, sigma_cm in enumerate(GAP_SIGMAS_CM):
        is_visible = sample_image(visible, (rays_cm + displacement_cm[:, rows, columns, None]) / size_cm)[0] > 0.9
        first_cm = steps_cm[is_visible.byte().argmax(1)]
        distances_cm[0, rows, columns] = first_cm.masked_fill(is_visible[:, 0], MAX_OVERHANG_CM)
        if iteration == 0:
            is_near = is_visible.any(1) & (first_cm - MAX_OVERHANG_CM < max_gap_cm[0, rows, columns])
            weight[0, rows, columns] = EDGE_WEIGHT * is_near.float()
        residuals_cm = (distances_cm - MAX_OVERHANG_CM).clamp_(max=MAX_CORRECTION_CM if iteration else MAX_GAP_CM)
        displacement_cm += gaussian_blur(inpaint_push_pull(residuals_cm * normals, weight), sigma_cm * cells_per_cm)
    return displacement_cm
