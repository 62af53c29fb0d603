"""Conversion between uint8 arrays and float tensors."""

import cv2
import numpy as np
import torch
from torch import Tensor


def to_tensor(image: np.ndarray, device: torch.device | str = "cpu") -> Tensor:
    """Convert a uint8 array (..., H, W, C) to a float tensor (..., C, H, W) in [0, 1] on `device`."""
    planes = np.moveaxis(image, -1, -3).copy() if image.ndim > 3 else np.stack(cv2.split(image))  # the latter is faster
    return torch.from_numpy(planes).to(device).float().div_(255)


def to_array(image: Tensor) -> np.ndarray:
    """Convert a float tensor (..., C, H, W) in [0, 1] to a uint8 array (..., H, W, C)."""
    rows = image.detach().float().flatten(0, -2).cpu().numpy()
    planes = cv2.addWeighted(rows, 255, rows, 0, 0, dtype=cv2.CV_8U).reshape(image.shape)  # rounds and saturates
    return np.moveaxis(planes, -3, -1).copy() if planes.ndim > 3 else np.atleast_3d(cv2.merge(list(planes)))
