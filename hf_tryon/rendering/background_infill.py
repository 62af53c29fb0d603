"""Inpainting of the background that the old garment hid."""

import torch
from torch import Tensor

from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted
from hf_tryon.ops.inpainting import fill_with_patches, inpaint_along_edges, inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask, erode_mask
from hf_tryon.ops.resampling import create_unit_grid, sample_image
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.canvas import Canvas

PERSON_BLUR_CM = 0.25
MIN_TEXTURE_CONTRAST = 0.012  # a background with less RMS detail is plain
TEXTURE_SIGMA_CM = 1.2  # the coarsest detail that is copied
PATCH_CM = 6
SEARCH_CELL_CM = 0.4
PATCH_MISMATCH_RANGE = 0.3, 0.09  # of a patch's color from the smooth fill, over which its detail fades in
LOST_EDGE_COST = 3  # of a patch that cancels an edge of the smooth fill
MIRROR_SHIFT_RANGE_CM = 44, 28
OUTLINE_CONTRAST_RANGE = 0.16, 0.08  # from an outline, whose reflection is a ghost, to texture
RELAXATION_COUNT = 3
OPEN_FRACTION_RANGE = 0.25, 0.3  # of background around a cell; a narrower gap is darkened or tinted by the person
OPEN_SIGMA_CM = 2
SHADOW_EDGE_CM = 1.5  # detail this near the person belongs to their shadow
SHADOW_SIGMA_CM = 4  # over which the old garment's shadow on a wall is spread
SHADOW_CONTRAST_RANGE = 0.06, 0.04  # from the contrast of an edge in the scene to that of a soft shadow

# Where hair may continue behind the neck.
HAIR_SIGMA_CM = 1.5
HAIR_HALF_WIDTH_RANGE_CM = 13, 11
BEARD_HALF_WIDTH_RANGE_CM = 6, 7.5
HAIR_BOTTOM_Y_RANGE_CM = -2, -3


def inpaint_background(canvas: Canvas, exposed: Tensor, appearance: SceneAppearance) -> tuple[Tensor, Tensor]:
    """Return the (3, H, W) scene behind the person, which will be visible in the mask `exposed`.

    The second value is the mask of the old garment's shadow, in narrow gaps and on a plain wall, which it replaces too.
    """
    is_background = linear_step(canvas.blur(canvas.mattes.person, PERSON_BLUR_CM), 0.03, 0)
    is_open, coarse_exposed = canvas.downsample(is_background, exposed)
    is_open = linear_step(canvas.blur_coarse(is_open, OPEN_SIGMA_CM), *OPEN_FRACTION_RANGE)
    shadow = (1 - is_open) * linear_step(canvas.blur_coarse(coarse_exposed, SHADOW_EDGE_CM), 0.1, 0.2)
    is_visible = is_background * (1 - canvas.erased)
    visible = canvas.image * is_visible
    total, square_total, weight = canvas.downsample(visible, visible * canvas.image, is_visible)
    color, mean_square, weight = total / (weight + 1e-6), square_total / (weight + 1e-6), weight * is_open
    known = erode_mask(linear_step(weight, 0.9, 0.98), 1)

    local_mean = blur_weighted(color, weight, TEXTURE_SIGMA_CM / canvas.cell_cm)
    variance = (mean_square - color.square() + (color - local_mean).square()).amax(0, keepdim=True).clamp_(min=0)
    variance *= known * linear_step(canvas.blur_coarse(known, SHADOW_EDGE_CM), 0.8, 0.95)
    is_plain = variance.sum() < MIN_TEXTURE_CONTRAST**2 * known.sum() + 1e-6
    smooth = inpaint_push_pull(color, weight, 1, RELAXATION_COUNT)
    if not is_plain:
        smooth = inpaint_along_edges(smooth, linear_step(weight, 0.5, 0.9))
    elif not appearance.is_video:
        smooth, wall_shadow = _spread_shadow(canvas, smooth, variance, coarse_exposed)
        shadow = shadow.maximum(wall_shadow)
    image = canvas.upsample(smooth)
    if not is_plain and appearance.is_video:  # the choice of patches would flicker
        is_texture = known * linear_step(dilate_mask(variance, 1).sqrt_(), *OUTLINE_CONTRAST_RANGE)
        detail = (canvas.image - canvas.upsample(local_mean)).mul_(canvas.upsample(is_texture))
        image += mirror_detail(canvas, detail, known, canvas.downsample(canvas.erased)[0], -1)
    elif not is_plain:
        image = _add_patch_detail(canvas, image, is_visible * canvas.upsample(is_open), exposed)
    if appearance.background is not None:
        image = _blend_earlier_frames(canvas, image, appearance.background)
    return _extend_hair(canvas, image.clamp_(0, 1), is_visible), canvas.upsample(shadow) * is_background


def mirror_detail(canvas: Canvas, detail: Tensor, known: Tensor, fill_mask: Tensor, axis: int) -> Tensor:
    """Reflect the `detail` of the `known` cells along `axis`, -1 or -2, into the cells of `fill_mask`."""
    length = known.shape[axis]
    indices = torch.ones_like(known).cumsum(axis)
    before = indices.where(known > 0.9, -9 * length).cummax(axis).values - indices  # to the nearest known cell
    after = indices.where(known > 0.9, 9 * length).flip(axis).cummin(axis).values.flip(axis) - indices
    shift = torch.where(after < -before, 2 * after + 1, 2 * before - 1)
    weight = fill_mask * linear_step(shift.abs() * canvas.cell_cm, *MIRROR_SHIFT_RANGE_CM)
    shift, weight = canvas.upsample(torch.cat([blur_weighted(shift, weight, 1 / canvas.cell_cm), weight]))
    points = create_unit_grid(len(shift), shift.shape[1], shift.device)
    positions = points[-1 - axis].add_(shift, alpha=canvas.stride / shift.shape[axis])
    positions.sub_(1).remainder_(2).sub_(1).abs_()  # reflected at the borders
    return sample_image(detail, points).mul_(weight)


def _add_patch_detail(canvas: Canvas, smooth: Tensor, is_visible: Tensor, exposed: Tensor) -> Tensor:
    """Add texture to `smooth`. A whole patch would leave a block of the wrong color where nothing matches well."""
    prior, hole = smooth.lerp_(canvas.image, is_visible), dilate_mask(exposed, canvas.px_per_cm / 2)
    sources = erode_mask(is_visible, canvas.stride)  # without the ringing around the person
    stride = max(1, round(SEARCH_CELL_CM * canvas.px_per_cm))
    patched = fill_with_patches(prior, is_visible, hole, sources, PATCH_CM * canvas.px_per_cm, stride)
    change, coarse = canvas.downsample(patched - prior, prior)
    mismatch, mean = canvas.blur_coarse(torch.stack([change, coarse]), TEXTURE_SIGMA_CM)
    lost_edges = canvas.blur_coarse((change * (mean - coarse)).sum(0, keepdim=True), TEXTURE_SIGMA_CM).relu_().sqrt_()
    weight = linear_step(compute_magnitude(mismatch) + LOST_EDGE_COST * lost_edges, *PATCH_MISMATCH_RANGE)
    return patched - canvas.upsample(change.lerp(mismatch, weight))


def _blend_earlier_frames(canvas: Canvas, estimate: Tensor, background: Tensor) -> Tensor:
    """Replace `estimate` by `background` (4, H, W), the RGB and the validity of the scene in earlier frames."""
    occupied = canvas.mattes.person + canvas.erased
    image, earlier, is_valid, occupied = canvas.downsample(canvas.image, background[:3], background[3:], occupied)
    is_visible = erode_mask(linear_step(occupied, 0.1, 0.02), 1)
    change = inpaint_push_pull((image - earlier) * is_visible, linear_step(is_valid, 0.9, 1) * is_visible, 2)
    weight = background[3:] * linear_step(canvas.blur(canvas.mattes.hair, HAIR_SIGMA_CM), 0.3, 0.1)
    return estimate.lerp_(background[:3] + canvas.upsample(change), weight)


def _extend_hair(canvas: Canvas, background: Tensor, is_visible: Tensor) -> Tensor:
    """Behind a collar that is surrounded by hair, there is more hair. `background` is changed in place."""
    if (crop := canvas.crop_around(canvas.mattes.hair * canvas.erased, 2 * HAIR_SIGMA_CM)) is None:
        return background
    masks = crop.mattes.person, crop.mattes.hair * (1 - crop.erased), is_visible[crop.window], *crop.grid_cm.split(1)
    image, person, hair, known, x, y = crop.downsample(crop.image, *masks)
    hair = linear_step(hair, 0.8, 1) * linear_step(x.abs(), *BEARD_HALF_WIDTH_RANGE_CM)
    near_hair, near_known = crop.blur_coarse(torch.cat([hair, known]), HAIR_SIGMA_CM).split(1)
    is_hair = linear_step(near_hair / (near_hair + near_known + 0.02), 0.45, 0.55) * linear_step(person, 0.5, 0.8)
    is_hair *= linear_step(x.abs(), *HAIR_HALF_WIDTH_RANGE_CM) * linear_step(y, *HAIR_BOTTOM_Y_RANGE_CM)
    background[crop.window].lerp_(crop.upsample(inpaint_push_pull(image, hair, 3)), crop.upsample(is_hair))
    return background


def _spread_shadow(canvas: Canvas, smooth: Tensor, variance: Tensor, exposed: Tensor) -> tuple[Tensor, Tensor]:
    """Blur the background `smooth` around `exposed`. Return it, and where it replaces the photo. All are coarse."""
    contrast = dilate_mask(variance, 2 * SHADOW_SIGMA_CM / canvas.cell_cm).sqrt_()
    is_near = linear_step(canvas.blur_coarse(exposed, SHADOW_SIGMA_CM), 0.03, 0.15)
    weight = canvas.blur_coarse(is_near * linear_step(contrast, *SHADOW_CONTRAST_RANGE), TEXTURE_SIGMA_CM)
    return smooth.lerp(canvas.blur_coarse(smooth, SHADOW_SIGMA_CM), weight), linear_step(weight, 0.02, 0.3)
