"""The alpha of a flat garment, from the model's coarse mask and the image's colors."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from hf_tryon.ops.active_contour import ContourBand, find_largest_contour, rasterize_contour
from hf_tryon.ops.color import MAX_LOG_ODDS, compute_histogram_log_odds, compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.masks import erode_array, fill_holes, select_largest_component
from hf_tryon.ops.morphology import dilate_array, dilate_mask, erode_mask, label_components
from hf_tryon.ops.resampling import resize_image

WORKING_SIZE_PX = 560  # longer side of the image that the edge is found in; the pixel sizes below refer to it
MASK_UNCERTAINTY_PX = 9
MAX_SOFT_SHADOW_PX = 40
MAX_STRAP_RADIUS_PX = 4
SHADOW_GAP_RADIUS_PX = 10
MIN_SHADOW_LEVEL = 0.2  # of the background; anything darker is black fabric
MAX_SHADOW_CHROMA = 0.08  # RGB distance from the darkened background
MAX_SHADOW_SHARPNESS = 0.022  # RGB distance from the blurred image
COLOR_BIN_COUNT = 20
CONTRAST_BIN_COUNT = 24
GRAY_LEVEL = 1 / 255
SHARPNESS_RANGE = 0.004, 0.016  # of a soft shadow, and of a clear edge


def estimate_alpha(image: Tensor, logits: Tensor) -> Tensor:
    """Return the (1, H, W) alpha of the one garment in `image` (3, H, W), given the model's `logits` (1, h, w)."""
    size = tuple(round(side * WORKING_SIZE_PX / max(image.shape)) for side in image.shape[1:])
    small = resize_image(image, size)
    logits = resize_image(logits, size)
    mask = select_largest_component(compute_garment_log_odds(small, logits, MASK_UNCERTAINTY_PX)[0].cpu().numpy() > 0)
    holes, areas = label_components(fill_holes(mask) & ~mask, connectivity=4)
    is_garment = np.bincount(holes.ravel(), logits.flatten().cpu().numpy()) > 0.5 * areas
    mask |= is_garment[holes] & (holes > 0)
    alpha = image.new_tensor(mask * (1 - _find_soft_shadow(small.cpu().numpy(), mask)))[None]
    alpha *= 1 - _find_drop_shadow(small, alpha)
    return linear_step(resize_image(gaussian_blur(alpha, 1), image.shape[1:]), 0.35, 0.75)


def compute_garment_log_odds(image: Tensor, logits: Tensor, uncertainty_px: float) -> Tensor:
    """Refine `logits` (1, H, W), whose edges are off by up to `uncertainty_px`, with the colors of `image` (3, H, W).

    The evidence is a pixel's color and its contrast with the nearby background, which separates white from white.
    """
    inside, outside = (1 - dilate_mask((side < 0).float(), uncertainty_px) for side in (logits, -logits))
    if inside.sum() < 9 or outside.sum() < 9:
        return logits
    background = outside * (0.2 + dilate_mask(1 - outside, 3 * uncertainty_px))
    contrast = (image - inpaint_push_pull(image, outside, 4)).abs().amax(0, keepdim=True)
    log_contrast = (contrast / GRAY_LEVEL).log1p() / math.log1p(1 / GRAY_LEVEL)
    color_evidence = compute_histogram_log_odds(image.sqrt(), COLOR_BIN_COUNT, inside, background)
    contrast_evidence = compute_histogram_log_odds(log_contrast, CONTRAST_BIN_COUNT, inside, background)
    evidence = gaussian_blur(0.7 * color_evidence + 0.5 * contrast_evidence, 0.6)
    # Far from the edge the model decides, because a print can have the background's color.
    interior = linear_step(gaussian_blur(inside, uncertainty_px), 0.7, 1) * linear_step(logits, 3, 5)
    exterior = linear_step(gaussian_blur(outside, 2 * uncertainty_px), 0.9, 1)
    return evidence + 0.7 * logits.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS) + MAX_LOG_ODDS * (interior - exterior)


def _find_soft_shadow(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the area between the contour of `mask` and the first sharp edge inside it. Straps are excluded."""
    opened = dilate_array(erode_array(mask, MAX_STRAP_RADIUS_PX), MAX_STRAP_RADIUS_PX)
    contour = find_largest_contour(opened)
    if len(contour) < 20:
        return np.zeros(mask.shape)
    band = ContourBand(contour, np.arange(-MAX_SOFT_SHADOW_PX, MASK_UNCERTAINTY_PX))
    gradient = band.compute_normal_gradient(image, 0.7)
    magnitude = np.linalg.norm(gradient, axis=0)
    sharpness = np.linalg.norm(gradient - band.compute_normal_gradient(image, 2), axis=0)
    edges = np.interp(sharpness, SHARPNESS_RANGE, [0, 1]) * (band.offsets < 3)
    edges *= (magnitude / (maximum_filter1d(magnitude, 11, axis=1) + 1e-6)) ** 2
    # A shadow contains no edge and darkens toward the garment. Crossing anything else is penalized.
    not_shadow = np.maximum(edges, np.interp(-gradient.mean(0), [0.002, 0.005], [0, 1]) * (band.offsets < 0))
    crossed = np.maximum.accumulate(np.pad(not_shadow, ((0, 0), (0, 4)))[:, :3:-1], 1)[:, ::-1]
    contour = band.find_min_cost_contour(0.006 * np.abs(band.offsets) - edges + 1.1 * crossed, 0)
    return select_largest_component(opened) * (1 - rasterize_contour(contour, mask.shape))


def _find_drop_shadow(image: Tensor, alpha: Tensor) -> Tensor:
    """Find vertical ramps of the background's hue that start at a sharp edge and brighten smoothly out of `alpha`."""
    background = compute_mean_color(image, 1 - alpha)
    gray = compute_luminance(image)
    shading = gray / compute_luminance(background)
    is_shaded_background = (compute_magnitude(image - background * shading) < MAX_SHADOW_CHROMA) & (shading < 0.97)
    is_sharp = compute_magnitude(image - gaussian_blur(image, 1.5)) > MAX_SHADOW_SHARPNESS
    is_ramp = (is_shaded_background & ~is_sharp & (gray < gray.roll(-2, 1) + 6 * GRAY_LEVEL))[0].cpu().numpy()
    rows = np.arange(len(is_ramp))[:, None]
    start_rows = np.maximum.accumulate(np.where(is_ramp, 0, rows))  # of the ramp that each pixel is in
    end_rows = np.minimum.accumulate(np.where(is_ramp, rows[-1], rows)[::-1])[::-1]
    is_inside = alpha[0].cpu().numpy() > 0.5
    leaves_garment = ~np.take_along_axis(is_inside, np.maximum(end_rows - 3, 0), 0)
    starts_at_edge = np.take_along_axis(dilate_array(is_sharp[0].cpu().numpy(), 4), start_rows, 0)
    shadow = alpha.new_tensor(is_ramp & leaves_garment & starts_at_edge & (rows - start_rows < MAX_SOFT_SHADOW_PX))[
        None
    ]
    # Noise interrupts the ramps of some columns, so the gaps between their neighbors are closed.
    closed = erode_mask(dilate_mask(shadow.maximum(1 - alpha), SHADOW_GAP_RADIUS_PX), SHADOW_GAP_RADIUS_PX)
    shadow = shadow.maximum(
        closed
        * is_shaded_background
        * (shading > MIN_SHADOW_LEVEL)
        * dilate_mask(shadow * alpha, 2 * SHADOW_GAP_RADIUS_PX)
    )
    return linear_step(gaussian_blur(dilate_mask(shadow, 2), 4), 0.45, 0.55)
