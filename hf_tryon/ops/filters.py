"""Gaussian, box and guided filters."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.resampling import (
    apply_per_plane,
    can_use_opencv,
    downsample_image,
    resize_image,
    to_batch,
    upsample_image,
)

MIN_STRIDED_SIGMA = 1.2  # a Gaussian's sigma after downsampling, in pixels
MIN_TOTAL_WEIGHT = 1e-3  # added to the denominator of a weighted mean
MIN_GUIDED_SCALE = 3.3  # below this scale factor, bilinear mask edges are within two pixels of the true ones
GUIDED_FILTER_SIGMA = 1.1  # in mask pixels
GUIDED_FILTER_NOISE = 0.035  # above a camera's sensor noise
GUIDED_FILTER_STRENGTH = 0.5  # 0 is bilinear upsampling
BLUR_PROBE_SIGMAS = 0.9, 2.2  # in pixels


def gaussian_blur(image: Tensor, sigma: float) -> Tensor:
    """Blur with a kernel radius of 2 * `sigma` pixels. A large `sigma` is applied after downsampling, at equal cost."""
    stride = max(1, int(sigma / MIN_STRIDED_SIGMA))
    kernel = _get_gaussian_kernel(round(max(sigma, 0.1) / stride, 2), stride > 1)
    coarse = downsample_image(image, stride)

    def blur_plane(plane: np.ndarray, output: np.ndarray) -> None:
        cv2.sepFilter2D(plane, -1, kernel, kernel, output, borderType=cv2.BORDER_REPLICATE)

    if can_use_opencv(image):
        blurred = apply_per_plane(coarse, coarse.shape[-2:], blur_plane)
    else:
        weights = coarse.new_tensor(kernel[:, 0])
        padded = F.pad(to_batch(coarse), (len(kernel) // 2,) * 4, "replicate")
        blurred = ((padded.unfold(2, len(kernel), 1) @ weights).unfold(3, len(kernel), 1) @ weights).view_as(coarse)
    return upsample_image(blurred, stride, image.shape[-2:])


def blur_weighted(image: Tensor, weight: Tensor, sigma: float) -> Tensor:
    """Normalized convolution: the local mean of `image` (C, H, W), weighted by `weight` (1, H, W) and a Gaussian."""
    blurred = gaussian_blur(torch.cat([image * weight, weight]), sigma)
    return blurred[:-1] / (blurred[-1:] + MIN_TOTAL_WEIGHT)


def invert_symmetric_3x3(upper_triangle: Sequence[Tensor], min_determinant: float = -math.inf) -> Tensor:
    """Invert a symmetric matrix at each pixel. Input and result (6, ...) hold its upper triangle, row by row."""
    rr, rg, rb, gg, gb, bb = upper_triangle
    adjugate = [gg * bb - gb * gb, rb * gb - rg * bb, rg * gb - rb * gg, rr * bb - rb * rb, rg * rb - rr * gb]
    determinant = rr * adjugate[0] + rg * adjugate[1] + rb * adjugate[2]
    return torch.stack([*adjugate, rr * gg - rg * rg]) / determinant.clamp(min=min_determinant)


def box_blur_array(image: np.ndarray, kernel_size: int) -> np.ndarray:
    return cv2.blur(image, (kernel_size, kernel_size))


def upsample_guided(guide: Tensor, masks: Tensor) -> Tensor:
    """Resize `masks` (..., K, h, w) onto the edges of the RGB `guide` (He and Sun, Fast Guided Filter, 2015)."""
    size = guide.shape[-2:]
    if size[0] < MIN_GUIDED_SCALE * masks.shape[-2]:
        return resize_image(masks, size)
    sigma, noise, strength = GUIDED_FILTER_SIGMA, GUIDED_FILTER_NOISE, GUIDED_FILTER_STRENGTH
    colors = resize_image(guide, masks.shape[-2:]).split(1, -3)
    means = [gaussian_blur(color, sigma) for color in colors]
    mask_mean = gaussian_blur(masks, sigma)
    rr, rg, rb, gg, gb, bb = (
        gaussian_blur(colors[i] * colors[j], sigma) - means[i] * means[j] for i in range(3) for j in range(i, 3)
    )
    inverse = invert_symmetric_3x3([rr + noise**2, rg, rb, gg + noise**2, gb, bb + noise**2])
    covariance = [gaussian_blur(masks * colors[i], sigma) - mask_mean * means[i] for i in range(3)]
    offset, slopes = mask_mean, []
    for mean, (i, j, k) in zip(means, [(0, 1, 2), (1, 3, 4), (2, 4, 5)], strict=True):
        slope = inverse[i] * covariance[0] + inverse[j] * covariance[1] + inverse[k] * covariance[2]
        offset = offset - slope * mean
        slopes.append(gaussian_blur(slope * strength, sigma / 2))
    result = resize_image(masks.lerp(gaussian_blur(offset, sigma / 2), strength), size)
    for slope, channel in zip(slopes, guide.split(1, -3), strict=True):
        result.addcmul_(resize_image(slope, size), channel)
    return result.clamp_(0, 1)


@lru_cache(maxsize=512)
def _get_gaussian_kernel(sigma: float, is_strided: bool) -> np.ndarray:
    radius = round(2 * sigma - 0.3) if is_strided else math.ceil(2 * sigma)  # downsampling adds to the radius
    return cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)


def estimate_blur_and_noise(gray: Tensor) -> tuple[float, float]:
    """Estimate the blur of the sharpest edges of `gray` (1, H, W) in pixels, and its noise, as standard deviations.

    A blurred edge is almost as steep after a narrow Gaussian as after a wide one.
    """
    plane = gray[0].cpu().numpy()
    fine, coarse = (cv2.GaussianBlur(plane, (0, 0), sigma) for sigma in BLUR_PROBE_SIGMAS)
    fine_slope, coarse_slope = (
        cv2.magnitude(cv2.Scharr(image, -1, 1, 0), cv2.Scharr(image, -1, 0, 1))[::2, ::2] for image in (fine, coarse)
    )
    flat_limit, edge_limit = np.percentile(coarse_slope, [40, 98.5])
    ratio = np.percentile((fine_slope / (coarse_slope + 1e-6))[coarse_slope >= edge_limit], 80) ** 2
    variance = (BLUR_PROBE_SIGMAS[1] ** 2 - ratio * BLUR_PROBE_SIGMAS[0] ** 2) / max(ratio - 1, 0.01)
    noise = 1.7 * np.median(np.abs(plane - fine)[::2, ::2][coarse_slope <= flat_limit])
    return math.sqrt(max(variance, 0)), float(noise)
