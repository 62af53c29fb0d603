"""Rearrangements of feature maps (B, C, H, W). On a CPU, OpenCV does them about five times faster than torch."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.resampling import apply_per_plane, can_use_opencv


def to_channels_last(features: Tensor) -> Tensor:
    """`features` in the channels-last memory format, in which convolutions are fastest."""
    if not (can_use_opencv(features) and features.is_contiguous()):
        return features.contiguous(memory_format=torch.channels_last)
    pixels = apply_per_plane(features.flatten(2), (features[0, 0].numel(), features.shape[1]), cv2.transpose)
    return pixels.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)


def to_channels_first(features: Tensor) -> Tensor:
    """`features` in the contiguous memory format, in which operations on single channels are fastest."""
    if not can_use_opencv(features) or features.is_contiguous():
        return features.contiguous()
    pixels = features.permute(0, 2, 3, 1).flatten(1, 2)
    return apply_per_plane(pixels, pixels.shape[:0:-1], cv2.transpose).unflatten(2, features.shape[2:])


def shuffle_pixels(features: Tensor) -> Tensor:
    """`pixel_shuffle` by a factor of 2."""
    if not can_use_opencv(features):
        return F.pixel_shuffle(features, 2)
    batch_size, _, height, width = features.shape
    pairs = to_channels_first(features).numpy().reshape(-1, 2, 2, height, width)
    output = np.empty((len(pairs), height, 2, width, 2), np.float32)
    for plane, row in np.ndindex(len(pairs), 2):
        cv2.merge(list(pairs[plane, row]), output[plane, :, row])
    return torch.from_numpy(output.reshape(batch_size, -1, 2 * height, 2 * width))
