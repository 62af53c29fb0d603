"""Morphology, connected components and watershed segmentation."""

import cv2
import numpy as np
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.resampling import apply_per_plane, can_use_opencv, to_batch


def dilate_mask(mask: Tensor, radius: float) -> Tensor:
    """Grayscale dilation by a square that extends `radius` pixels, rounded, from its center."""
    padding = round(radius)
    side = 2 * padding + 1
    if can_use_opencv(mask):
        kernel = np.ones((side, side), np.uint8)
        return apply_per_plane(mask, mask.shape[-2:], lambda plane, output: cv2.dilate(plane, kernel, output))
    rows = F.max_pool2d(to_batch(mask), (side, 1), 1, (padding, 0))
    return F.max_pool2d(rows, (1, side), 1, (0, padding)).reshape(mask.shape)


def erode_mask(mask: Tensor, radius: float) -> Tensor:
    """Grayscale erosion of a mask in [0, 1], by the square of `dilate_mask`."""
    return 1 - dilate_mask(1 - mask, radius)


def dilate_array(mask: np.ndarray, radius: int, connectivity: int = 8) -> np.ndarray:
    """Dilate a bool or grayscale array by `radius` pixels: by a square if `connectivity` is 8, by a diamond if 4."""
    kernel = cv2.getStructuringElement(cv2.MORPH_RECT if connectivity == 8 else cv2.MORPH_CROSS, (3, 3))
    return cv2.dilate(mask.view(np.uint8) if mask.dtype == bool else mask, kernel, iterations=radius).view(mask.dtype)


def label_components(mask: np.ndarray, connectivity: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Find the connected components of a bool array.

    Returns:
        The component index (H, W) of each pixel, and the area in pixels of each index. Index 0 is outside `mask`, and
        its area is 0.
    """
    count, components = cv2.connectedComponents(mask.astype(np.uint8), connectivity=connectivity)
    return components, np.bincount(components[components > 0], minlength=count)


def segment_by_watershed(image: np.ndarray, markers: np.ndarray) -> np.ndarray:
    """Grow the positive int32 `markers` (H, W) up to the edges of a uint8 RGB `image`. Boundary pixels become -1."""
    padded = (cv2.copyMakeBorder(array, 1, 1, 1, 1, cv2.BORDER_REPLICATE) for array in (image, markers))
    return cv2.watershed(*padded)[1:-1, 1:-1]  # OpenCV overwrites the outermost pixels
