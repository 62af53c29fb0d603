"""The target photo with its masks, and image operations in centimeters."""

from dataclasses import dataclass, fields
from typing import Self

from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.matting import Mattes
from hf_tryon.ops.bounding_box import find_mask_box
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import downsample_image, upsample_image

Window = tuple[slice, ...]  # an index into (C, H, W) tensors
FULL_WINDOW: Window = (slice(None),)
COARSE_CELL_CM = 0.6  # smooth quantities, such as fills and color gains, are computed at this resolution
EDGE_HALF_WIDTH_PX = 0.8
BLURRED_EDGE_WIDTH_SIGMAS = 2.4  # converts a blurred mask near 0.5 to a distance


@dataclass(frozen=True)
class Canvas:
    """What the layers of one rendering pass are computed from.

    Attributes:
        image: (3, H, W) RGB.
        grid_cm: (2, H, W) body coordinates.
        erased: (1, H, W) mask of the old garment and its traces.
        window: The part of the full canvas that this one is a view of.
    """

    image: Tensor
    grid_cm: Tensor
    erased: Tensor
    mattes: Mattes
    px_per_cm: float
    window: Window = FULL_WINDOW

    @classmethod
    def from_body(cls, body: Body, mattes: Mattes) -> Self:
        return cls(body.image, body.grid_cm, mattes.garment, mattes, body.px_per_cm)

    def crop_around(self, mask: Tensor, margin_cm: float) -> Self | None:
        """Return a view of the box around `mask` (1, H, W), or None if the mask is empty."""
        if (box := find_mask_box(mask, margin_cm * self.px_per_cm)) is None:
            return None
        window = box.window
        mattes = Mattes(*(getattr(self.mattes, field.name)[window] for field in fields(Mattes)))
        return type(self)(self.image[window], self.grid_cm[window], self.erased[window], mattes, self.px_per_cm, window)

    @property
    def stride(self) -> int:
        """The side of a coarse cell in pixels."""
        return max(1, round(COARSE_CELL_CM * self.px_per_cm))

    @property
    def cell_cm(self) -> float:
        return self.stride / self.px_per_cm

    def downsample(self, *images: Tensor) -> list[Tensor]:
        return [downsample_image(image, self.stride) for image in images]

    def upsample(self, coarse: Tensor) -> Tensor:
        return upsample_image(coarse, self.stride, self.image.shape[1:])

    def blur(self, image: Tensor, sigma_cm: float) -> Tensor:
        return gaussian_blur(image, sigma_cm * self.px_per_cm)

    def blur_coarse(self, coarse: Tensor, sigma_cm: float) -> Tensor:
        return gaussian_blur(coarse, sigma_cm / self.cell_cm)

    def threshold_distance(self, distance_cm: Tensor) -> Tensor:
        """Return the antialiased mask of where `distance_cm` is positive."""
        return linear_step(distance_cm * self.px_per_cm, -EDGE_HALF_WIDTH_PX, EDGE_HALF_WIDTH_PX)

    def round_mask(self, mask: Tensor, radius_cm: float, level: Tensor | float = 0.5) -> Tensor:
        """Remove the corners and notches of `mask` below `radius_cm`. A `level` below 0.5 also grows it."""
        return self.threshold_distance((self.blur(mask, radius_cm) - level) * (BLURRED_EDGE_WIDTH_SIGMAS * radius_cm))


def accumulate_mask(mask: Tensor, window: Window, part: Tensor) -> None:
    """Replace `mask[window]` by its union with `part`."""
    mask[window] = mask[window].maximum(part)
