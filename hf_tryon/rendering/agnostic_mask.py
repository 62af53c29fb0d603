"""Removal of the old garment: its pixels, its halo, and the color that it spills on its surroundings."""

import math
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_array, dilate_mask, erode_mask, label_components
from hf_tryon.rendering.canvas import Canvas

HALO_CM = 0.55  # blur and compression carry the old garment's color this far beyond its mask
MIN_HALO_PX = 2
BACKGROUND_HALO_CM = 1.8  # for its contact shadow, the ringing of its outline, and what the parser missed
MAX_FRAGMENT_AREA_CM2 = 45  # half of a hand
SPILL_SIGMA_CM = 4
SPILL_BRIGHTNESS_RANGE = 0.3, 0.5  # of the brightest channel; a darker garment reflects too little
NATURAL_CHROMA_VARIATION = 0.03  # of skin
MIN_HUE_CHROMA = 0.1  # a weaker chroma has no reliable hue
SPILL_CHROMA_RANGE = 0.15, 0.35
BLACK_LEVEL = 0.1
STRAP_WIDTH_CM = 1
STRAP_X_RANGE_CM = 6, 17  # nearer to the spine, a thin line is a necklace
STRAP_Y_RANGE_CM = 9, 4  # farther down, it is the crease of an armpit
STRAP_CONTRAST = 0.085  # the RGB distance from the skin on both sides
MIN_STRAP_AREA_CM2 = 2.5
RETAINED_MATTES = "below_garment", "skin", "arms", "hair", "occluder"


def erase_garment(canvas: Canvas, surfaces: Tensor, **covered: Tensor) -> Canvas:
    """Return `canvas` with its garment in `erased`.

    Args:
        surfaces: (1, H, W) mask of the new cloth and skin. A fragment of the person that touches none is erased too.
        covered: By the name of a matte, its part that the new garment covers. It is erased too, so that it does not
            protrude around the new garment.
    """
    mattes, erased = canvas.mattes, canvas.erased
    garment = sum(covered.values(), mattes.garment)
    canvas = replace(canvas, erased=garment)
    remaining = {name: getattr(mattes, name) - mask for name, mask in covered.items()}
    if (is_fragment := _find_fragments(canvas, surfaces)) is not None:
        remaining = {name: remaining.get(name, getattr(mattes, name)) * (1 - is_fragment) for name in RETAINED_MATTES}
        garment = garment.maximum(mattes.person * is_fragment)
        canvas = replace(canvas, erased=garment)
    remaining["hands"] = mattes.hands.minimum(remaining.get("arms", mattes.arms))
    mattes = replace(mattes, garment=garment, **remaining)
    return replace(canvas, image=_remove_spill(canvas), erased=_add_halo(canvas).maximum(erased), mattes=mattes)


def remove_thin_straps(canvas: Canvas) -> Canvas:
    """Inpaint the narrow ridges that continue the old top across the shoulders. They are often parsed as skin."""
    mattes, (x, y) = canvas.mattes, canvas.grid_cm.split(1)
    skin = mattes.skin + mattes.arms - mattes.hands
    skin *= (x.abs() > STRAP_X_RANGE_CM[0]) & (x.abs() < STRAP_X_RANGE_CM[1]) & (y < STRAP_Y_RANGE_CM[0])
    if (crop := canvas.crop_around(skin, 2 * STRAP_WIDTH_CM)) is None:
        return canvas
    skin, top, shift = skin[crop.window], crop.mattes.garment, math.ceil(STRAP_WIDTH_CM * crop.px_per_cm)
    left, right = ((crop.image - crop.image.roll(offset, 2)) * skin.roll(offset, 2) for offset in (shift, -shift))
    is_ridge = (left * right).sum(0, keepdim=True) * (skin + top) > STRAP_CONTRAST**2
    components, areas = label_components(dilate_mask(is_ridge.float(), shift / 3)[0].cpu().numpy() > 0)
    is_strap = np.isin(components, components[dilate_mask(top, shift)[0].cpu() > 0.5])
    is_strap &= areas[components] > MIN_STRAP_AREA_CM2 * crop.px_per_cm**2
    if not is_strap.any():
        return canvas
    straps, image = torch.zeros_like(x), canvas.image.clone()
    straps[crop.window] = linear_step(crop.blur(x.new_tensor(is_strap)[None], STRAP_WIDTH_CM / 5), 0.05, 0.5)
    color = inpaint_push_pull(crop.image, linear_step(skin - straps[crop.window], 0.9, 1), 1)
    straps *= linear_step(y, *STRAP_Y_RANGE_CM)
    image[crop.window].lerp_(color, straps[crop.window] * (skin + top).clamp_(max=1))
    converted = straps.floor() * mattes.garment
    mattes = replace(mattes, garment=mattes.garment - converted, skin=mattes.skin + converted)
    return replace(canvas, image=image, erased=canvas.erased.maximum(straps), mattes=mattes)


def _find_fragments(canvas: Canvas, surfaces: Tensor) -> Tensor | None:
    """Return the mask of the small components that only `canvas.erased` attached to the person, or None."""
    is_retained, is_erased, is_surface = (
        (mask[0] > 0.3).cpu().numpy()
        for mask in canvas.downsample(canvas.mattes.person - canvas.erased, canvas.erased, surfaces)
    )
    components, areas = label_components(is_retained | is_surface)
    is_fragment = (areas * canvas.cell_cm**2 < MAX_FRAGMENT_AREA_CM2)[components] & is_retained
    is_fragment &= np.isin(components, components[is_fragment & dilate_array(is_erased, 1)])
    return canvas.upsample(surfaces.new_tensor(dilate_array(is_fragment, 1))[None]) if is_fragment.any() else None


def _add_halo(canvas: Canvas) -> Tensor:
    """Return `canvas.erased` with a margin, which is wider toward the background."""
    halo_px = max(HALO_CM * canvas.px_per_cm, MIN_HALO_PX)
    erased = gaussian_blur(dilate_mask(linear_step(canvas.erased, 0.08, 0.3), halo_px), halo_px / 2)
    garment, person = canvas.downsample(canvas.erased, canvas.mattes.person)
    margin = dilate_mask(linear_step(garment, 0.1, 0.5), BACKGROUND_HALO_CM / canvas.cell_cm)
    margin *= erode_mask(linear_step(person - garment, 0.2, 0.05), 1)
    return linear_step(erased, 0.1, 0.7).maximum(canvas.upsample(margin))


def _remove_spill(canvas: Canvas) -> Tensor:
    """Return the image without the color that a saturated garment reflects onto nearby skin."""
    skin = canvas.mattes.skin + canvas.mattes.arms - canvas.mattes.hands  # hands are paler
    image, garment, coarse_skin = canvas.downsample(canvas.image, canvas.mattes.garment, skin)
    garment_color = compute_mean_color(image, garment**4)
    garment_chroma = _compute_chroma(garment_color)
    strength = linear_step(garment_chroma.norm(), *SPILL_CHROMA_RANGE)
    if not (strength := strength * linear_step(garment_color.max(), *SPILL_BRIGHTNESS_RANGE)):
        return canvas.image
    proximity = linear_step(canvas.blur_coarse(garment, SPILL_SIGMA_CM), 0.02, 0.12)
    skin_chroma = _compute_chroma(compute_mean_color(image, coarse_skin**4 * (1.02 - proximity)))
    skin_axis = F.normalize(skin_chroma, dim=0, eps=MIN_HUE_CHROMA)  # saturation varies naturally, and hue does not
    direction = F.normalize(garment_chroma - (garment_chroma * skin_axis).sum() * skin_axis, dim=0, eps=MIN_HUE_CHROMA)
    excess = (_compute_chroma(canvas.image) * direction).sum(0, keepdim=True) - NATURAL_CHROMA_VARIATION
    excess = excess.clamp_(min=0) * (compute_luminance(canvas.image) + BLACK_LEVEL) * linear_step(skin, 0, 0.2)
    return canvas.image.addcmul(excess * canvas.upsample(strength * proximity), -direction).clamp_(0, 1)


def _compute_chroma(image: Tensor) -> Tensor:
    gray = compute_luminance(image)
    return (image - gray) / (gray + BLACK_LEVEL)
