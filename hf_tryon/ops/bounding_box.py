"""Axis-aligned boxes in integer pixels."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import cv2
import numpy as np
from torch import Tensor

ALIGNMENT_PX = 12  # edges are multiples of this, so that a box that barely moves keeps its size
HYSTERESIS_FRACTION = 0.05  # of the longer side
MIN_BILINEAR_SCALE = 0.7  # bilinear interpolation aliases below this scale factor
MAX_GRID_ASPECT_RATIO = 5
MIN_MASK_VALUE = 0.02
SCALE_DECIMALS = 6  # an edge that is integral up to rounding errors must not gain a pixel


@dataclass(frozen=True)
class BoundingBox:
    """A non-empty box inside an image. `right` and `bottom` are exclusive."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_points(
        cls, points: np.ndarray, margin: float | np.ndarray, shape: tuple[int, ...], alignment_px: int = ALIGNMENT_PX
    ) -> Self:
        """Enclose `points` (N, 2) with a `margin` in pixels, scalar or (N,), clipped to an image of `shape`."""
        size = np.array([shape[1], shape[0]])
        margin = np.reshape(margin, (-1, 1))
        low = np.clip((points - margin).min(0), 0, np.maximum(size - alignment_px, 0)) // alignment_px * alignment_px
        high = np.ceil((points + margin).max(0) / alignment_px) * alignment_px
        return cls(*map(int, low), *map(int, np.clip(high, np.minimum(low + alignment_px, size), size)))

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Self:
        """The whole of an image whose `shape` starts with (height, width)."""
        return cls(0, 0, shape[1], shape[0])

    @property
    def origin(self) -> np.ndarray:
        """(left, top)."""
        return np.array([self.left, self.top], float)

    @property
    def size(self) -> np.ndarray:
        """(width, height), in the order of a point's coordinates."""
        return np.array([self.right - self.left, self.bottom - self.top], float)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def window(self) -> tuple[slice, slice, slice]:
        """Index of this box in a (C, H, W) tensor."""
        return slice(None), *self.slices

    def apply_hysteresis(self, previous: Self) -> Self:
        """Return `previous` if it is nearly this box, because a constant sampling grid does not flicker."""
        displacement = np.abs(np.subtract(astuple(self), astuple(previous))).max()
        return previous if displacement < HYSTERESIS_FRACTION * self.size.max() else self

    def scale(self, factors: np.ndarray) -> Self:
        """The smallest box that contains this one after its image is resized by `factors` (x, y)."""
        corners = np.round([self.origin * factors, (self.origin + self.size) * factors], SCALE_DECIMALS)
        return type(self)(*map(math.floor, corners[0]), *map(math.ceil, corners[1]))

    def rotate(self, quarter_turns: int, shape: tuple[int, ...]) -> Self:
        """This box of an image of `shape`, after `numpy.rot90(image, quarter_turns)`."""
        if quarter_turns % 4 == 0:
            return self
        height, width = shape[:2]
        rotated = type(self)(self.top, width - self.right, self.bottom, width - self.left)
        return rotated.rotate(quarter_turns - 1, (width, height))

    def crop_and_resize(self, image: np.ndarray, width: int, height: int) -> np.ndarray:
        """Resize to a power of two times the size, and halve from there: five times faster than `cv2.INTER_AREA`."""
        crop = image[self.slices]
        halving_count = max(0, math.ceil(math.log2(MIN_BILINEAR_SCALE * crop.shape[1] / width)))
        for shift in range(halving_count, -1, -1):
            crop = cv2.resize(crop, (width << shift, height << shift))
        return crop

    def resample_from(self, source: Self, image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """Resample `image`, which covers the box `source`, to this box at `size` (height, width). The rest is zero."""
        if source == self and image.shape[:2] == tuple(size):
            return image
        resolution = image.shape[1::-1] / source.size
        scale = self.size / size[::-1] * resolution
        matrix = np.c_[np.diag(scale), (self.origin - source.origin) * resolution + (scale - 1) / 2]
        return cv2.warpAffine(image, matrix, size[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    def get_cell_centers(self, mask: np.ndarray) -> np.ndarray:
        """Image coordinates (N, 2) of the True cells of `mask` (rows, columns), which tiles the box."""
        return self.origin + (np.argwhere(mask)[:, ::-1] + 0.5) * self.size / mask.shape[::-1]

    def get_grid_size(self, cell_count: int) -> tuple[int, int]:
        """(columns, rows) of about `cell_count` square cells that tile the box."""
        aspect_ratio = float(np.clip(self.size[0] / self.size[1], 1 / MAX_GRID_ASPECT_RATIO, MAX_GRID_ASPECT_RATIO))
        return round(math.sqrt(cell_count * aspect_ratio)), round(math.sqrt(cell_count / aspect_ratio))


def find_mask_box(mask: Tensor, margin_px: float, alignment_px: int = ALIGNMENT_PX) -> BoundingBox | None:
    """Return the box around the nonzero pixels of `mask` (1, H, W), or None if there is none."""
    rows, columns = (np.flatnonzero(mask[0].amax(axis).cpu().numpy() > MIN_MASK_VALUE) for axis in (1, 0))
    if not len(rows):
        return None
    corners = np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]])
    return BoundingBox.from_points(corners, margin_px, mask.shape[1:], alignment_px)
