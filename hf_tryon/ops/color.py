"""Color statistics and histograms."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from hf_tryon.ops.elementwise import EPSILON

MAX_LOG_ODDS = 5.0
HISTOGRAM_PRIOR = 0.03  # probability mass that keeps empty bins finite
DESCRIPTOR_BIN_COUNT = 8  # per channel


def compute_luminance(image: Tensor) -> Tensor:
    """Rec. 601 luma (..., 1, H, W) of an RGB image. Colors of shape (3,) or (3, N) are accepted too."""
    red, green, blue = image.split(1, max(image.ndim - 3, 0))[:3]
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def compute_mean_color(image: Tensor, weight: Tensor) -> Tensor:
    """Mean (..., C, 1, 1) of `image`, weighted by `weight` (..., 1, H, W)."""
    return (image * weight).sum((-2, -1), keepdim=True) / (weight.sum((-2, -1), keepdim=True) + EPSILON)


def compute_histogram_log_odds(image: Tensor, bin_count: int, foreground: Tensor, background: Tensor) -> Tensor:
    """Log ratio of each pixel's frequency in the foreground's histogram to that in the background's.

    Args:
        image: (..., C, H, W) in [0, 1], with at most 3 channels.
        bin_count: Bins per channel.
        foreground: (..., 1, H, W) weights of the pixels in the first histogram.
        background: (..., 1, H, W) weights of the pixels in the second histogram.

    Returns:
        (..., 1, H, W), clamped to +-`MAX_LOG_ODDS`.
    """
    channel_count, height, width = image.shape[-3:]
    bins = (image * bin_count).floor_().clamp_(0, bin_count - 1).reshape(-1, channel_count, height * width)
    strides = bin_count ** torch.arange(channel_count, device=image.device)[:, None]
    indices = bins.mul_(strides).sum(1, keepdim=True).long()  # float arithmetic is vectorized, and exact here
    weights = torch.stack([mask.reshape(-1, height * width) for mask in (foreground, background)], 1).to(image.dtype)
    counts = image.new_zeros(len(bins), 2, bin_count**channel_count).scatter_add_(2, indices.expand(-1, 2, -1), weights)
    histograms = counts / (weights.sum(2, keepdim=True) + EPSILON)
    histograms = histograms.unflatten(2, (1,) * (3 - channel_count) + (bin_count,) * channel_count)
    smoothed = F.avg_pool3d(F.pad(histograms, (1,) * 6), 3, 1)
    histograms = (histograms + smoothed + HISTOGRAM_PRIOR / bin_count ** min(channel_count, 2)).flatten(2)
    log_odds = (histograms[:, :1] / histograms[:, 1:]).log().clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS)
    return log_odds.gather(2, indices).reshape(*image.shape[:-3], 1, height, width)


def compute_color_descriptor(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Unit vector that describes the colors of a uint8 RGB `image` inside `mask`.

    The dot product of two descriptors is the Bhattacharyya coefficient of their histograms.
    """
    counts = cv2.calcHist([image], [0, 1, 2], mask.astype(np.uint8), [DESCRIPTOR_BIN_COUNT] * 3, [0, 256] * 3)
    counts = ndimage.gaussian_filter(counts, 0.5).ravel()
    return np.sqrt(counts / max(counts.sum(), EPSILON))
