"""Random crops of training samples, framed as the pipeline and as shops frame people."""

from dataclasses import dataclass

import cv2
import numpy as np

from hf_tryon.body.anthropometry import TORSO_LENGTH_CM
from hf_tryon.models.parser import CELL_SIZE_PX
from hf_tryon.training.parser.dataset import ParserSample, read_image

MIN_FULL_BODY_HEIGHT_CM = 125
MIN_CROP_HEIGHT_CM = 45
HEADROOM_RANGE_CM = (0, 10)
FOOTROOM_RANGE_CM = (-5, 10)
HEAD_CROP_PROBABILITY = 0.2
HEAD_CROP_RANGE_CM = (-26, -4)  # the crop's top edge, relative to the shoulders
WIDTH_SCALE_RANGE = (0.92, 1.28)  # the photos lack broad bodies


@dataclass(frozen=True)
class Framing:
    """A crop of `rows` x `columns` patches.

    Args:
        weight: Its frequency, relative to that of the other framings that accept a sample.
        bottom_range_cm: The bottom edge relative to the hips, or None for the full body.
        shift_cm, rotation_degrees: Standard deviations.
        has_same_background: Whether background cells share encoder tokens, as they do once a person has been detected.
    """

    rows: int
    columns: int
    weight: float
    bottom_range_cm: tuple[float, float] | None
    shift_cm: float = 3
    rotation_degrees: float = 4
    has_same_background: bool = True

    def accepts_sample(self, sample: ParserSample) -> bool:
        return self.bottom_range_cm is not None or np.ptp(sample.y_range_cm) > MIN_FULL_BODY_HEIGHT_CM


# Each batch uses one of these. Photos use about 600 patches, and video frames and person detection about 300.
FRAMINGS = (
    Framing(30, 19, 3, (3, 38)),
    Framing(36, 15, 2.5, None),
    Framing(22, 15, 2, (-3, 45)),
    Framing(27, 12, 1.5, None),
    Framing(18, 14, 0.6, (-10, 32), has_same_background=False),
    Framing(17, 19, 0.8, (-20, 60), shift_cm=10, rotation_degrees=12, has_same_background=False),
)


@dataclass(frozen=True)
class Crop:
    """`image` (3, H, W) in 0..1, its `targets` (H, W), and `grid_cm` (2, H, W), x and y relative to the neck."""

    image: np.ndarray
    targets: np.ndarray
    grid_cm: np.ndarray


def crop_sample(sample: ParserSample, framing: Framing, random: np.random.Generator) -> Crop:
    """Crop `sample` at random, and flip it with a probability of 0.5."""
    height, width = framing.rows * CELL_SIZE_PX, framing.columns * CELL_SIZE_PX
    top_cm, bottom_cm = sample.y_range_cm
    top_cm -= random.uniform(*HEADROOM_RANGE_CM)
    if framing.bottom_range_cm is None:
        bottom_cm += random.uniform(*FOOTROOM_RANGE_CM)
    else:
        bottom_cm = min(bottom_cm, TORSO_LENGTH_CM + random.uniform(*framing.bottom_range_cm))
        if random.random() < HEAD_CROP_PROBABILITY:
            top_cm = random.uniform(*HEAD_CROP_RANGE_CM)
    center_cm = np.array([random.normal(0, framing.shift_cm), (top_cm + bottom_cm) / 2])
    px_per_cm = height / max(bottom_cm - top_cm, MIN_CROP_HEIGHT_CM)
    body_to_crop = cv2.getRotationMatrix2D((0, 0), random.normal(0, framing.rotation_degrees), px_per_cm)
    body_to_crop[0] *= random.choice([-1, 1]) * random.uniform(*WIDTH_SCALE_RANGE)
    body_to_crop[:, 2] = (width / 2, height / 2) - body_to_crop[:, :2] @ center_cm
    x_axis, y_axis, origin = cv2.invertAffineTransform(body_to_crop).T[..., None, None]
    grid_cm = (x_axis * np.arange(width) + (y_axis * np.arange(height)[:, None] + origin)).astype(np.float32)
    return resample_sample(sample, grid_cm)


def resample_sample(sample: ParserSample, grid_cm: np.ndarray) -> Crop:
    """Sample the photo and the target map of `sample` at `grid_cm` (2, H, W)."""
    x, y = (grid_cm * sample.px_per_cm + sample.neck[:, None, None]).astype(np.float32)
    image = cv2.remap(read_image(sample.path), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    targets = cv2.remap(sample.targets, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return Crop(np.ascontiguousarray(image.transpose(2, 0, 1)) / np.float32(255), targets, grid_cm)
