"""Inpainting of occluded pixels: by diffusion for smooth content, and by patch matching for texture."""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.morphology import erode_mask
from hf_tryon.ops.resampling import create_unit_grid, downsample_array, downsample_image, sample_image, upsample_image

SEARCH_PX_PER_CM = 4  # enough to align stripes
SEARCH_RADIUS_PATCHES = 2.2  # around the nearest source
MIN_PLAIN_AREA_CM2 = 120  # with less plain fabric, patches may also come from a print
WEAVE_CM = 0.3
CONTRAST_RANGE = 0.06, 0.035  # from the contrast of a pattern to that of folds in plain fabric
PRIOR_WEIGHT = 0.12  # of the smooth fill inside a hole; it keeps a logo from being copied into plain fabric
MAX_COLOR_OFFSET = 0.06  # added to a patch to match its surroundings
TAPER_SLOPE = 2.5  # times a Hann window, up to 1
MIN_COVERED_WEIGHT = 0.7  # of the patches over a pixel
RELAXATION_SIGMA_PX = 1.1
EDGE_CONTRAST = 0.15  # a weaker gradient has no reliable orientation
ORIENTATION_SIGMA_PX = 5
HORIZONTAL_PRIOR = 0.003  # in the structure tensor, whose trace is at most 1
TRANSPORT_STEPS_PX = 1, 2, 4, 7, 12, 20
TRANSPORT_DECAY = 0.6  # of a known pixel's weight, per pixel
SMOOTH_FILL_WEIGHT = TRANSPORT_DECAY**28  # that of a known pixel at this distance


def inpaint_push_pull(image: Tensor, known: Tensor, stride: int = 1, relaxation_count: int = 0) -> Tensor:
    """Interpolate `image` smoothly from the pixels with weight `known` (..., 1, H, W), at a resolution of `stride`.

    With a `relaxation_count` of smoothing steps at each level, the result is nearly harmonic: it meets the known pixels
    without a step.
    """
    pyramid = [downsample_image(torch.cat([image * known, known], -3), stride)]
    while max(pyramid[-1].shape[-2:]) > 1:
        pyramid.append(downsample_image(pyramid[-1], 2))
    levels = [level.split([image.shape[-3], 1], -3) for level in reversed(pyramid)]
    result = levels[0][0] / (levels[0][1] + 1e-12)
    for total, weight in levels[1:]:
        mean, confidence = total / (weight + 1e-12), (3 * weight).clamp(max=1)
        result = upsample_image(result, 2, weight.shape[-2:]).lerp(mean, confidence)
        for _ in range(relaxation_count):
            result = gaussian_blur(result, RELAXATION_SIGMA_PX).lerp(mean, confidence)
    return upsample_image(result, stride, image.shape[-2:])


def estimate_edge_direction(image: Tensor, weight: Tensor, sigma: float, contrast: float, prior: float) -> Tensor:
    """Return a step (2, H, W) of one pixel along the edges of `image`, in the coordinates of `sample_image`.

    Gradients below `contrast` count less. A positive `prior` favors horizontal edges, and a negative one vertical.
    """
    dy, dx = torch.gradient(F.pad(image, (0, 1, 0, 1), "replicate"), dim=(1, 2))
    xx, yy, xy = torch.stack([dx * dx, dy * dy, dx * dy]).sum(1)[:, :-1, :-1]
    cosine, sine = gaussian_blur(torch.stack([yy - xx, -2 * xy]) * (weight / (xx + yy + contrast**2)), sigma)
    angle = torch.atan2(sine, cosine + prior) / 2
    return torch.stack([angle.cos() / angle.shape[1], angle.sin() / angle.shape[0]])


def inpaint_along_edges(smooth: Tensor, known: Tensor) -> Tensor:
    """Continue the edges of the `known` pixels (1, H, W) into the holes of the smoothly filled image `smooth`."""
    step = estimate_edge_direction(smooth, erode_mask(known, 1), ORIENTATION_SIGMA_PX, EDGE_CONTRAST, HORIZONTAL_PRIOR)
    points = create_unit_grid(step.shape[1], step.shape[2], step.device)
    totals, unknown = torch.cat([smooth * known, known]), 1 - known
    for length in TRANSPORT_STEPS_PX:
        neighbors = sample_image(totals, points + length * step) + sample_image(totals, points - length * step)
        totals.addcmul_(unknown, neighbors, value=TRANSPORT_DECAY**length)
    return (totals[:-1] + SMOOTH_FILL_WEIGHT * smooth) / (totals[-1:] + SMOOTH_FILL_WEIGHT)


def inpaint_coverage(
    coverage: Tensor, known: Tensor, px_per_cm: float, mirrored: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """Complete a mask where it is occluded.

    Args:
        coverage: (..., 1, H, W) mask in [0, 1].
        known: (..., 1, H, W) weight of the pixels at which `coverage` is valid.
        px_per_cm: Resolution of the masks.
        mirrored: `coverage` and `known` of the symmetric side, which are used far from any known pixel.
    """
    if mirrored is not None:
        mirrored_weight = mirrored[1] * linear_step(gaussian_blur(known, 1.2 * px_per_cm), 0.15, 0.03)
        coverage = (coverage * known + mirrored[0] * mirrored_weight) / (known + mirrored_weight + 1e-6)
        known = (known + mirrored_weight).clamp(max=1)
    coverage = inpaint_push_pull(coverage, known, max(1, round(px_per_cm / 3)))
    uncertainty = linear_step(gaussian_blur(known, 0.5 * px_per_cm), 0.9, 0.5)
    smoothed = gaussian_blur(coverage, 0.3 * px_per_cm).lerp(gaussian_blur(coverage, 0.9 * px_per_cm), uncertainty)
    return linear_step(smoothed, 0.44, 0.56)


def inpaint_texture(
    image: Tensor,
    known: Tensor,
    fill_mask: Tensor,
    px_per_cm: float,
    patch_cm: float,
    source_mask: Tensor | None = None,
    print_mask: Tensor | None = None,
) -> Tensor:
    """Complete one fabric texture with matching patches. The search is sequential and runs on the CPU.

    Args:
        image: (3, H, W) texture.
        known: (1, H, W) pixels that are kept.
        fill_mask: (1, H, W) region to fill with patches. The remainder is filled smoothly.
        px_per_cm: Resolution of `image`.
        patch_cm: Side of a patch.
        source_mask: (1, H, W) pixels that may be copied; by default `known`.
        print_mask: (1, H, W) prints, which are neither copied nor diffused.
    """
    source_mask = known if source_mask is None else source_mask
    plain = known
    if print_mask is not None and (source_mask * (print_mask < 0.5)).sum() > MIN_PLAIN_AREA_CM2 * px_per_cm**2:
        source_mask = source_mask * (print_mask < 0.5)
        plain = known * linear_step(print_mask, 0.6, 0.4)
    prior = inpaint_push_pull(image, plain, 2).lerp(image, known)
    stride = max(1, round(px_per_cm / SEARCH_PX_PER_CM))
    patched = fill_with_patches(prior, known, fill_mask, source_mask, patch_cm * px_per_cm, stride)
    # A copied fold is conspicuous on plain fabric, so patches contribute only high frequencies there.
    sigma = WEAVE_CM * px_per_cm
    folds = gaussian_blur(patched - prior, sigma) * linear_step(gaussian_blur(known, sigma), 0.6, 0.1)
    return (patched - folds * _estimate_plainness(prior, plain, px_per_cm) * (1 - known)).clamp(0, 1)


def fill_with_patches(prior: Tensor, known: Tensor, hole: Tensor, sources: Tensor, side: float, stride: int) -> Tensor:
    """Cover `hole` of the smooth fill `prior` with patches of `side` pixels, which are matched at `stride`."""
    patch_radius = math.ceil(max(2, round(side / 2)) / stride)
    margin = patch_radius * stride
    padding = [(margin, margin), (margin, margin), (0, 0)]
    padded = np.pad(prior.permute(1, 2, 0).cpu().numpy(), padding, "edge")
    masks = np.pad(torch.cat([known, hole * (1 - known), sources]).permute(1, 2, 0).cpu().numpy(), padding)
    _copy_patches(padded, masks, stride, patch_radius)
    return torch.from_numpy(padded[margin:-margin, margin:-margin]).to(prior.device).permute(2, 0, 1)


def _estimate_plainness(image: Tensor, known: Tensor, px_per_cm: float) -> Tensor:
    """1 where the nearest `known` fabric has no pattern."""
    stride = max(1, round(px_per_cm / 3))
    coarse, weight = downsample_image(image, stride), downsample_image(known, stride)
    cells_per_cm = px_per_cm / stride
    contrast = compute_magnitude(coarse - gaussian_blur(coarse, 1.2 * cells_per_cm))
    contrast = inpaint_push_pull(blur_weighted(contrast, weight, 2 * cells_per_cm), weight)
    return upsample_image(linear_step(contrast, *CONTRAST_RANGE), stride, known.shape[1:])


def _match_template(planes: np.ndarray, is_source: np.ndarray, template: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the corner (row, column) in `is_source` of the patch with the least weighted squared difference.

    `planes` (4, H, W) are the RGB channels and the sum of their squares.
    """
    kernels = *cv2.split(-2 * template * weights[..., None]), weights
    costs = np.sum([cv2.matchTemplate(*pair, cv2.TM_CCORR) for pair in zip(planes, kernels, strict=True)], 0)
    costs[~is_source[: costs.shape[0], : costs.shape[1]]] = np.inf
    return np.array(np.unravel_index(costs.argmin(), costs.shape))


def _copy_patches(image: np.ndarray, masks: np.ndarray, stride: int, radius: int) -> None:
    """Fill `image` in place, from the boundary of each hole inward.

    `masks` (H, W, 3) are the known pixels, the holes and the sources. Patches are matched after downsampling by
    `stride`, and their `radius` is in downsampled pixels.
    """
    side, search_radius = 2 * radius, round(2 * radius * SEARCH_RADIUS_PATCHES)
    coarse = downsample_array(image, stride)
    known = masks[..., 0]
    is_filled, is_hole, is_source = np.moveaxis(downsample_array(masks, stride) > (0.9, 0.5, 0.9), -1, 0)
    is_source = cv2.erode(is_source.astype(np.uint8), np.ones((side, side)), anchor=(0, 0), borderValue=0) > 0
    is_source[-side:] = is_source[:, -side:] = False
    is_hole[-radius - 1 :] = is_hole[:, -radius - 1 :] = False
    if not is_source.any():
        return
    source, total_weight = image.copy(), known.copy()
    coarse_source, planes = coarse.copy(), np.stack([*cv2.split(coarse), np.square(coarse).sum(2)])
    taper = np.minimum(1, TAPER_SLOPE * np.hanning(side * stride + 2)[1:-1]).astype(np.float32)
    patch_weight = np.outer(taper, taper)
    depth = cv2.distanceTransform((~is_filled).astype(np.uint8), cv2.DIST_L2, 3)
    nearest_source = ndimage.distance_transform_cdt(~is_source, return_distances=False, return_indices=True)
    for row, column in np.argwhere(is_hole)[np.argsort(depth[is_hole], kind="stable")].tolist():
        if not is_hole[row, column]:
            continue
        target = np.s_[row - radius : row + radius, column - radius : column + radius]
        weights = np.where(is_filled[target], np.float32(1), np.float32(PRIOR_WEIGHT))
        top, left = corner = np.maximum(nearest_source[:, row - radius, column - radius] - search_radius, 0)
        search = np.s_[..., top : top + 2 * search_radius + side, left : left + 2 * search_radius + side]
        y, x = corner + _match_template(planes[search], is_source[search], coarse[target], weights)

        differences = coarse[target] - coarse_source[y : y + side, x : x + side]
        color_offset = weights.ravel() @ differences.reshape(-1, 3) / weights.sum()
        patch = source[y * stride : (y + side) * stride, x * stride : (x + side) * stride]
        patch = cv2.add(patch, color_offset.clip(-MAX_COLOR_OFFSET, MAX_COLOR_OFFSET)[None].astype(float))
        window = tuple(slice(axis.start * stride, axis.stop * stride) for axis in target)
        weight = patch_weight * (1 - total_weight[window])
        alpha = weight / (weight + (total_weight[window] - known[window]) + 1e-4) * (1 - known[window])
        image[window] += cv2.merge([alpha] * 3) * (patch - image[window])
        total_weight[window] += weight
        coarse[target] = downsample_array(image[window], stride)
        is_covered = downsample_array(total_weight[window], stride) > MIN_COVERED_WEIGHT
        is_filled[target] |= is_covered
        is_hole[target] &= ~is_covered
        is_hole[row, column] = False
