"""Where the backdrop shows through a flat garment: in lace, and between thin straps."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.garment.outline import smooth_outline
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.morphology import dilate_mask, erode_mask, label_components

MIN_WEIGHT = 1e-9
THREAD_SIGMA_CM = 1.5  # of the area in which the color farthest from the backdrop's is the thread's
MIN_THREAD_CONTRAST = 0.6  # RGB distance from the backdrop
MAX_MIXTURE_RESIDUAL = 0.15  # RGB distance from a mixture of the two
STRAP_RADIUS_CM = 1.6
MIN_LOOP_FRACTION = 0.3
MESH_SIZE_CM = 0.3
LACE_SIGMA_CM = 0.8
MIN_MESH_CONTRAST = 0.07  # mean difference in transparency across the mesh, in every direction
MIN_LACE_EDGE_CM = 3  # along the outline, which a print does not reach
MAX_PLAIN_CONTRAST = 0.025  # the same difference on the rest of the garment; any higher, the mesh is a pattern
TRANSPARENCY_RANGE = 0.08, 0.75  # of the backdrop's fraction in a pixel: the thread's sheen, and a hole in shadow


def unmix_backdrop(
    image: Tensor, alpha: Tensor, search_mask: Tensor, has_sleeves: bool, px_per_cm: float
) -> tuple[Tensor, Tensor]:
    """Return `image` (3, H, W) without the backdrop inside `search_mask`, and the (1, H, W) transparency."""
    offset = image - compute_mean_color(image, 1 - alpha)
    weight = alpha * compute_magnitude(offset).square_().square_().square_() + MIN_WEIGHT
    thread, total = gaussian_blur(torch.cat([offset * weight, weight]), THREAD_SIGMA_CM * px_per_cm).split([3, 1])
    thread = thread / total.clamp_(min=MIN_WEIGHT)
    contrast = compute_magnitude(thread)
    opacity = (offset * thread).sum(0, keepdim=True) / (contrast.square() + 1e-6)
    residual = compute_magnitude(offset - opacity * thread)
    is_mixture = (contrast > MIN_THREAD_CONTRAST) & (residual < MAX_MIXTURE_RESIDUAL)
    fraction = (1 - opacity).clamp_(0, 1) * is_mixture

    if has_sleeves:
        is_open = _find_lace(fraction, alpha, search_mask, px_per_cm)
    else:
        is_open = _find_strap_loops(fraction, alpha, px_per_cm)
    is_open *= is_mixture * search_mask
    return image + is_open * (thread - offset), is_open * linear_step(fraction, *TRANSPARENCY_RANGE)


def _find_strap_loops(fraction: Tensor, alpha: Tensor, px_per_cm: float) -> Tensor:
    """Find narrow parts of `alpha` in which the backdrop's `fraction` is high: the gap between two thin straps."""
    radius_px = STRAP_RADIUS_CM * px_per_cm
    bodice = dilate_mask(erode_mask(alpha, radius_px), radius_px)
    straps = alpha * (1 - bodice)
    # A pattern on the bodice may have the backdrop's color too.
    excess = blur_weighted(fraction, straps, 2 * radius_px) - blur_weighted(fraction, bodice, 2 * radius_px)
    return dilate_mask(straps * (excess > MIN_LOOP_FRACTION), radius_px)


def _find_lace(fraction: Tensor, alpha: Tensor, search_mask: Tensor, px_per_cm: float) -> Tensor:
    """Find meshes in the backdrop's `fraction` that reach the outline of a garment that is otherwise plain."""
    step = max(1, round(MESH_SIZE_CM * px_per_cm))
    interior = erode_mask(alpha, step + 1)
    shifts = (0, step), (step, 0), (step, step), (step, -step)
    differences = torch.cat([(fraction - fraction.roll(shift, (1, 2))).abs_() * interior for shift in shifts])
    if compute_mean_color(differences, interior * ~search_mask).max() > MAX_PLAIN_CONTRAST:
        return torch.zeros_like(alpha)
    sigma = LACE_SIGMA_CM * px_per_cm
    contrast = gaussian_blur(differences, sigma).amin(0) / gaussian_blur(interior, sigma).clamp_(min=0.1)
    mesh = smooth_outline((contrast > MIN_MESH_CONTRAST).float(), LACE_SIGMA_CM, px_per_cm) * alpha
    components, areas = label_components(mesh[0].cpu().numpy() > 0.5)
    edge_areas = np.bincount(components.ravel(), (alpha - interior).flatten().cpu().numpy())
    is_lace = (areas > 0) & (edge_areas > MIN_LACE_EDGE_CM * MESH_SIZE_CM * px_per_cm**2)
    return dilate_mask(alpha.new_tensor(is_lace[components])[None], sigma) * alpha
