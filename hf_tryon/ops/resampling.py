"""Resizing and sampling of images.

A float32 CPU tensor without gradients is processed plane by plane with OpenCV, which gives the same values as torch
and is several times faster for few channels.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from hf_tryon.ops.conversion import to_array

Size = tuple[int, ...] | torch.Size
MAX_CROP_STRIDE = 2.5  # source pixels per crop pixel; from this on, the source is halved first
CUBIC_RADIUS_PX = 2
BELOW_ONE = 1 - 2**-23  # in float32
INTERPOLATIONS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
BORDER_MODES = {"border": cv2.BORDER_REPLICATE, "zeros": cv2.BORDER_CONSTANT}


def resize_image(image: Tensor, size: Size) -> Tensor:
    """Resize bilinearly to `size` (height, width), with antialiasing."""
    height, width = size
    if (height, width) == image.shape[-2:]:
        return image
    if width == 1 < height:  # torch's antialiasing fills a single column with its first value
        return resize_image(image.mT, (1, height)).mT
    is_downscale = height < image.shape[-2] or width < image.shape[-1]
    if not can_use_opencv(image):
        resized = F.interpolate(to_batch(image), (height, width), mode="bilinear", antialias=is_downscale)
        return resized.reshape(*image.shape[:-2], height, width)
    if not is_downscale:
        return apply_per_plane(image, size, lambda plane, output: cv2.resize(plane, (width, height), output))
    rows, columns = _get_resize_matrix(image.shape[-2], height), _get_resize_matrix(image.shape[-1], width)
    return apply_per_plane(
        image, size, lambda plane, output: cv2.transpose(columns @ cv2.transpose(rows @ plane), output)
    )


@lru_cache(maxsize=256)
def _get_resize_matrix(length: int, new_length: int) -> csr_array:
    """The (new_length, length) weights of an antialiased resize: a triangle that is as wide as two coarser pixels."""
    radius = max(length / new_length, 1)
    centers = (np.arange(new_length)[:, None] + 0.5) * length / new_length - 0.5
    indices = np.ceil(centers - radius).astype(np.int32) + np.arange(math.floor(2 * radius) + 1, dtype=np.int32)
    weights = (radius - np.abs(indices - centers)).clip(0) * ((indices >= 0) & (indices < length))
    weights /= weights.sum(1, keepdims=True)
    row_starts = np.arange(new_length + 1, dtype=np.int32) * indices.shape[1]
    entries = weights.astype(np.float32).ravel(), indices.clip(0, length - 1).ravel(), row_starts
    return csr_array(entries, (new_length, length))


def downsample_image(image: Tensor, stride: int) -> Tensor:
    """Average each block of `stride` x `stride` pixels. The last row and column are replicated to fill their blocks."""
    if stride == 1:
        return image
    height, width = math.ceil(image.shape[-2] / stride), math.ceil(image.shape[-1] / stride)
    if not can_use_opencv(image):
        bottom, right = (-length % stride for length in image.shape[-2:])
        pooled = F.avg_pool2d(F.pad(to_batch(image), (0, right, 0, bottom), "replicate"), stride)
        return pooled.reshape(*image.shape[:-2], height, width)
    return apply_per_plane(image, (height, width), lambda plane, output: downsample_array(plane, stride, output))


def downsample_array(image: np.ndarray, stride: int, output: np.ndarray | None = None) -> np.ndarray:
    """`downsample_image` for an array image. The result is written to `output`, if it is given."""
    bottom, right = -image.shape[0] % stride, -image.shape[1] % stride
    padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_REPLICATE) if bottom or right else image
    size = padded.shape[1] // stride, padded.shape[0] // stride
    return cv2.resize(padded, size, output, interpolation=cv2.INTER_AREA)


def upsample_image(image: Tensor, stride: int, size: Size) -> Tensor:
    """Invert `downsample_image` for an original of `size` (height, width)."""
    if stride == 1:
        return image
    padded = resize_image(image, (stride * image.shape[-2], stride * image.shape[-1]))
    return padded[..., : size[0], : size[1]]


def sample_image(image: Tensor, points: Tensor, mode: str = "bilinear", padding_mode: str = "border") -> Tensor:
    """Sample `image` (..., C, H, W) at `points` (..., 2, h, w), which run from 0 to 1 between the image's edges."""
    if image.ndim == 3 and can_use_opencv(image) and can_use_opencv(points) and padding_mode in BORDER_MODES:
        return _remap_planes(image, points, INTERPOLATIONS[mode], BORDER_MODES[padding_mode])
    grid = (2 * to_batch(points)).sub_(1).permute(0, 2, 3, 1)
    sampled = F.grid_sample(to_batch(image), grid, mode, padding_mode, align_corners=False)
    return sampled.reshape(*image.shape[:-2], *points.shape[-2:])


def _remap_planes(image: Tensor, points: Tensor, interpolation: int, border: int) -> Tensor:
    """Points are clamped, also NaNs, as far as that changes no value: OpenCV is 3 times slower outside the image."""
    margin_px = 0 if (interpolation, border) == (cv2.INTER_LINEAR, cv2.BORDER_REPLICATE) else CUBIC_RADIUS_PX
    x, y = (
        cv2.patchNaNs(plane * length - 0.5).clip(-margin_px, (length - 1 + margin_px) * BELOW_ONE)
        for plane, length in zip(points.contiguous().numpy(), image.shape[:0:-1], strict=True)
    )
    return apply_per_plane(image, x.shape, lambda plane, output: cv2.remap(plane, x, y, interpolation, output, border))


def create_unit_grid(height: int, width: int, device: torch.device) -> Tensor:
    """Pixel centers (2, height, width), in the coordinates of `sample_image`."""
    x, y = (torch.arange(0.5, length, device=device) / length for length in (width, height))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"))


def sample_array(image: np.ndarray, points: np.ndarray, fill_value: float = 0, mode: str = "nearest") -> np.ndarray:
    """Sample an array image at `points` (h, w, 2), whose integers are pixel centers.

    `mode` is "nearest" or "bilinear". Points outside the image give `fill_value`.
    """
    x, y = np.moveaxis(points.astype(np.float32), -1, 0)
    return cv2.remap(image, x, y, INTERPOLATIONS[mode], borderValue=(fill_value,) * 4)


def crop_affine(image: np.ndarray, transform: np.ndarray, side: int) -> np.ndarray:
    """Antialiased square crop of an array image, with replicated borders.

    Args:
        image: (H, W, C) array.
        transform: (2, 3) similarity transform from crop to image coordinates, whose integers are pixel corners.
        side: Width and height of the crop in pixels.
    """
    stride = math.hypot(*transform[:, 0])
    if stride >= MAX_CROP_STRIDE and min(image.shape[:2]) > 1:
        return crop_affine(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), transform / 2, side)
    supersampling = 2 if stride >= 1.5 else 1
    axes = transform[:, :2] / supersampling
    matrix = np.column_stack([axes, transform[:, 2] + axes.sum(1) / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, matrix, (side * supersampling,) * 2, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)


def enlarge_edit(photo: np.ndarray, original: Tensor, edited: Tensor, alpha: Tensor) -> np.ndarray:
    """Apply an edit that was made at a lower resolution to the uint8 `photo` (H, W, 3).

    Args:
        original: (3, h, w), the reduced `photo`.
        edited: (3, h, w), its edited version.
        alpha: (1, h, w) mask of new content. Elsewhere only the change is enlarged, so `photo` keeps its detail.
    """
    before, after = (
        cv2.resize(to_array(image), photo.shape[1::-1], interpolation=cv2.INTER_CUBIC) for image in (original, edited)
    )
    changed = cv2.add(photo, cv2.subtract(after, before, dtype=cv2.CV_16S), dtype=cv2.CV_8U)
    weight = resize_image(alpha, photo.shape[:2])[0].cpu().numpy()
    return cv2.blendLinear(changed, after, 1 - weight, weight)


def rotate_array(image: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Rotate an array image counterclockwise by multiples of 90 degrees."""
    return np.ascontiguousarray(np.rot90(image, quarter_turns))


def to_batch(image: Tensor) -> Tensor:
    """Reshape (..., C, H, W) to (B, C, H, W)."""
    return image[None] if image.ndim == 3 else image.flatten(0, -4)


def can_use_opencv(image: Tensor) -> bool:
    return image.is_cpu and image.dtype == torch.float32 and not image.requires_grad


def apply_per_plane(image: Tensor, size: Size, operation: Callable[[np.ndarray, np.ndarray], object]) -> Tensor:
    """Call `operation(plane, output)` for each (H, W) plane of a CPU tensor. Each `output` has `size`."""
    planes = image.numpy()
    outputs = np.empty((*planes.shape[:-2], int(size[0]), int(size[1])), np.float32)
    for index in product(*map(range, planes.shape[:-2])):
        operation(planes[index], outputs[index])
    return torch.from_numpy(outputs)
