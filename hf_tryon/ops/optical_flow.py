"""Dense optical flow between two frames, at thumbnail resolution."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.resampling import create_unit_grid, resize_image, sample_image

FLOW_PIXEL_COUNT = 14_000  # about 1.5 pixels per cm over an upper body
# A residual is the mean absolute color difference, in [0, 1], that remains after warping.
MATCH_RESIDUAL = 0.02  # above sensor noise
MISMATCH_RESIDUAL = 0.08
MIN_EXPOSED_LEVEL = 32  # the ratio of darker pixels is mostly rounding error
PREFILTER_KERNEL = np.array([-0.035, 1.07, -0.035])  # cancels the mean blur of bilinear sampling at twice the size


def create_thumbnail(image: np.ndarray, box: BoundingBox, pixel_count: int = FLOW_PIXEL_COUNT) -> np.ndarray:
    return box.crop_and_resize(image, *box.get_grid_size(pixel_count))


def estimate_optical_flow(source: np.ndarray, target: np.ndarray, prior: np.ndarray | None = None) -> np.ndarray:
    """Displacement (h, w, 2) in pixels from each pixel of `source` to its position in `target`. Both are uint8 RGB.

    A `prior` flow is a further candidate for each patch. It recovers a thin limb that has moved far.
    """
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(0)
    estimator.setGradientDescentIterations(8)
    estimator.setVariationalRefinementIterations(2 if prior is None else 1)
    source, target = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (source, target))
    return estimator.calc(source, target, None if prior is None else prior.copy())  # type: ignore[arg-type]


def warp_backward(image: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """Sample an array `image` at each pixel plus `flow` (H, W, 2; dx and dy in pixels). Borders are replicated."""
    return cv2.remap(image, flow, None, interpolation | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)


class SupersampledImage:
    """A uint8 RGB image that is warped several times: as sharply as by bicubic interpolation, and 4 times faster.

    It is enlarged once by `factor`, and then sampled bilinearly with four channels, which OpenCV vectorizes best. An
    image without detail at the scale of its pixels needs only a `factor` of 1.
    """

    def __init__(self, image: np.ndarray, factor: Literal[1, 2]) -> None:
        sharpened = image if factor == 1 else cv2.sepFilter2D(image, -1, PREFILTER_KERNEL, PREFILTER_KERNEL)
        rgba = cv2.cvtColor(sharpened, cv2.COLOR_RGB2RGBA)
        self._pixels = cv2.resize(rgba, None, None, factor, factor, cv2.INTER_CUBIC)
        self._centers = [factor * (np.arange(length, dtype=np.float32) + 0.5) - 0.5 for length in image.shape[1::-1]]

    def warp_backward(self, flow: np.ndarray, cells: BoundingBox) -> np.ndarray:
        """Sample at each pixel plus `flow` (h, w, 2), which has any resolution and is in its own pixels.

        The result covers only the box `cells` of `flow`.
        """
        columns, rows = self._centers
        box = cells.scale(np.divide((len(columns), len(rows)), flow.shape[1::-1]))
        scale = np.float32(np.divide(self._pixels.shape[1::-1], flow.shape[1::-1]))
        size = box.size.astype(int).tolist()
        x, y = (np.asarray(cv2.resize(plane, size), np.float32) for plane in cv2.split(flow[cells.slices] * scale))
        x += columns[box.left : box.right]
        y += rows[box.top : box.bottom, None]
        warped = cv2.remap(self._pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.cvtColor(warped, cv2.COLOR_RGBA2RGB)


def compute_gradients(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sobel derivatives in x and y of a float (H, W) image, per pixel."""
    return cv2.Sobel(image, -1, 1, 0, scale=1 / 8), cv2.Sobel(image, -1, 0, 1, scale=1 / 8)


def compute_color_difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Mean absolute difference (h, w) in [0, 1] over the channels of two uint8 RGB images."""
    return cv2.transform(cv2.absdiff(first, second), np.full((1, 3), 1 / 3)) / np.float32(255)


@dataclass(frozen=True)
class FlowField:
    """Optical flow from a source frame to a target frame.

    Attributes:
        box: The region of both frames that the flow covers.
        thumbnail: (h, w, 3) thumbnail of the source frame.
        flow: (h, w, 2) displacement in thumbnail pixels.
        residual: (h, w) color difference that the flow does not explain.
    """

    box: BoundingBox
    thumbnail: np.ndarray
    flow: np.ndarray
    residual: np.ndarray

    @classmethod
    def from_images(cls, source: np.ndarray, target: np.ndarray, box: BoundingBox) -> Self:
        return cls.from_thumbnails(create_thumbnail(source, box), create_thumbnail(target, box), box)

    @classmethod
    def from_thumbnails(
        cls, source: np.ndarray, target: np.ndarray, box: BoundingBox, prior: Self | None = None
    ) -> Self:
        """`prior` is the flow from an adjacent frame to the same `target`."""
        flow = estimate_optical_flow(source, target, prior.flow if prior else None)
        residual = compute_color_difference(cv2.blur(source, (3, 3)), cv2.blur(warp_backward(target, flow), (3, 3)))
        return cls(box, source, flow, residual)

    @property
    def pixel_size(self) -> np.ndarray:
        """(width, height) of a thumbnail pixel, in frame pixels."""
        return self.box.size / self.flow.shape[1::-1]

    @cached_property
    def confidence(self) -> np.ndarray:
        return 1 / (1 + (self.residual / (2 * MATCH_RESIDUAL)) ** 2) ** 2

    def estimate_exposure_change(self, target: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The diagonal RGBA matrix (4, 4) from the `target` thumbnail to the source: their median ratio in `mask`."""
        warped = warp_backward(target, self.flow)[::3, ::3]
        is_used = mask[::3, ::3] & (warped.min(2) >= MIN_EXPOSED_LEVEL)
        return np.diag([*np.median(np.r_[[[1, 1, 1]], self.thumbnail[::3, ::3][is_used] / warped[is_used]], 0), 1])

    def find_unexplained_pixels(self, target: np.ndarray) -> np.ndarray:
        """Bool mask (h, w) of new content: colors outside the range of their 3x3 neighborhood in the warped `target`
        thumbnail. Slightly misaligned edges and thin disocclusions do not count."""
        warped = warp_backward(target, self.flow)
        kernel = np.ones((3, 3))
        nearest_color = np.clip(self.thumbnail, cv2.erode(warped, kernel), cv2.dilate(warped, kernel))
        is_new = compute_color_difference(self.thumbnail, nearest_color) > 2 * MATCH_RESIDUAL
        return cv2.morphologyEx(is_new.astype(np.uint8), cv2.MORPH_OPEN, kernel) > 0

    def find_source_points(self, target_points: np.ndarray) -> np.ndarray:
        """Invert the flow at `target_points` (N, 2), in frame pixels, by fixed-point iteration."""
        if not len(target_points):
            return target_points
        points, pixel_size = target_points, self.pixel_size
        for _ in range(3):
            indices = np.float32((points[None] - self.box.origin) / pixel_size - 0.5)
            displacement = cv2.remap(self.flow, indices, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            points = target_points - displacement[0] * pixel_size
        return points

    def warp_tensor(self, image: Tensor, image_box: BoundingBox, size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        """Warp `image` (C, H, W), which covers `image_box` of the target frame, to `box` of the source frame.

        Returns:
            The warped image (C, *size), and its confidence (1, *size) in [0, 1].
        """
        field = image.new_tensor(np.dstack([self.flow * self.pixel_size, self.residual])).permute(2, 0, 1)
        flow, residual = resize_image(field, size).split([2, 1])
        boxes = np.array([self.box.origin, self.box.size, image_box.origin, image_box.size])
        origin, extent, image_origin, image_extent = image.new_tensor(boxes)[..., None, None]
        grid = create_unit_grid(size[0], size[1], image.device)
        points = (origin + grid * extent + flow - image_origin) / image_extent
        is_inside = torch.all((points > 0) & (points < 1), dim=0)
        return sample_image(image, points), linear_step(residual, MISMATCH_RESIDUAL, MATCH_RESIDUAL) * is_inside
