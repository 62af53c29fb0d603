"""Shape operations on masks: boolean arrays (H, W), or tensors (1, H, W)."""

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.ops.morphology import dilate_array, label_components


def select_largest_component(mask: np.ndarray) -> np.ndarray:
    """Return the largest 4-connected component of `mask`, which is empty if `mask` is."""
    components, areas = label_components(mask, connectivity=4)
    return mask & (components == areas.argmax())


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Add the regions that `mask` encloses."""
    components = label_components(np.pad(~mask, 1, constant_values=True), connectivity=4)[0]
    return components[1:-1, 1:-1] != components[0, 0]


def fill_rows(mask: Tensor) -> Tensor:
    """Add what lies between two parts of the soft `mask` (1, H, W) in the same row."""
    return mask.cummax(2).values.minimum(mask.flip(2).cummax(2).values.flip(2))


def erode_array(mask: np.ndarray, radius: int) -> np.ndarray:
    """Erode by a square that extends `radius` pixels from its center."""
    return ~dilate_array(~mask, radius)


def get_mask_bounds(mask: np.ndarray) -> tuple[int, int, int, int]:
    """Return the left, top, width and height of the bounding rectangle."""
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    return left, top, width, height


def compute_distance_transform(mask: Tensor) -> Tensor:
    """Return the distance in pixels from each pixel of the bool tensor `mask` (1, H, W) to the nearest false one."""
    distances = cv2.distanceTransform(mask[0].byte().cpu().numpy(), cv2.DIST_L2, 5)
    return torch.from_numpy(distances)[None].to(mask.device)
