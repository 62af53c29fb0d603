"""Removal of the shadows that hair and limbs cast on a garment, which would be stains without their occluder."""

from dataclasses import replace

from torch import Tensor

from hf_tryon.garment.source import PanelObservation
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import downsample_image, upsample_image
from hf_tryon.ops.tone_curve import to_tone

CELL_SIZE_CM = 0.4
SHADOW_WIDTH_CM = 2.5  # beside an occluder
SHADOW_SIGMA_CM = 0.35  # finer detail is the weave
# Of the tones from those of the median color: their mean offset, and their residual. A print or a pattern has more.
MAX_SHADOW_DEPTH = 1.0
MAX_TONE_RESIDUAL = 0.35
PRINT_MARGIN_CM = 1
MAX_REFERENCE_DISTANCE = 0.2  # RGB distance from that color, of the fabric that gives the unshadowed color
MIN_REFERENCE_WEIGHT = 0.05  # inside a shadow, which may cover all of a sleeve
HUE_ERROR_RANGE = 0.2, 0.12  # in tone, that a change of light does not explain


def remove_occluder_shadows(cloth: PanelObservation, occluded: Tensor, px_per_cm: float) -> PanelObservation:
    """Make the plain fabric beside the holes of `cloth` that are `occluded` as bright as that farther from them."""
    stride = max(1, round(CELL_SIZE_CM * px_per_cm))
    cells_per_cm = px_per_cm / stride
    visible = cloth.known if cloth.context_mask is None else cloth.known.maximum(cloth.context_mask)
    layers = cloth.color, visible, cloth.get_holes(px_per_cm) * (1 - visible) * occluded, cloth.alpha
    color, known, holes, alpha = (downsample_image(layer, stride) for layer in layers)
    shadow = gaussian_blur(dilate_mask(holes, SHADOW_WIDTH_CM * cells_per_cm), cells_per_cm)
    is_known = known > 0.95
    is_sampled = is_known & (shadow * alpha > 0.1)
    if not is_sampled.any():
        return cloth
    fabric = color[:, is_sampled[0]].median(1).values[:, None, None]
    depth, residual = compare_tones(color, fabric)
    is_print = is_known & ((depth.abs() > MAX_SHADOW_DEPTH) | (residual > MAX_TONE_RESIDUAL))
    plain = 1 - dilate_mask(is_print.float(), PRINT_MARGIN_CM * cells_per_cm)
    is_reference = is_known & (compute_magnitude(color - fabric) < MAX_REFERENCE_DISTANCE)
    reference = plain * is_reference * (1 - shadow).clamp(min=MIN_REFERENCE_WEIGHT).square()
    expected = blur_weighted(inpaint_push_pull(color, reference), alpha, SHADOW_WIDTH_CM * cells_per_cm)
    local = gaussian_blur(inpaint_push_pull(color, is_known.float()), SHADOW_SIGMA_CM * cells_per_cm)
    is_shadow = linear_step(compare_tones(local, expected)[1], *HUE_ERROR_RANGE)
    correction = (expected - local).clamp(min=0) * shadow * is_shadow * gaussian_blur(plain, 1) * dilate_mask(known, 1)
    color = cloth.color + upsample_image(correction, stride, cloth.known.shape[1:])
    return replace(cloth, color=color.clamp_(max=1))


def compare_tones(color: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    """Return the shading (1, H, W) that best maps `color` to `reference`, and the magnitude of its residual."""
    difference = to_tone(reference) - to_tone(color)
    shading = difference.mean(0, keepdim=True)
    return shading, compute_magnitude(difference - shading)
