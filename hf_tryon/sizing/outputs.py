"""The results of `TryOnPipeline.size` and `TryOnPipeline.sizes`."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from hf_tryon.media import SyntheticImage
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.sizing.fit_map import FitMap
from hf_tryon.sizing.fit_report import Fit
from hf_tryon.sizing.recommendation import Advice
from hf_tryon.sizing.visualization import create_sheet, draw_fit_map, draw_guides


@dataclass(frozen=True)
class SizeResult:
    """`image` has the size of the person's photo. `assumptions` and `warnings` are sentences."""

    image: Image.Image
    fit: Fit
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    _guides: list[np.ndarray] = field(repr=False)
    _original_guides: list[np.ndarray] = field(repr=False)
    _fit_map: FitMap = field(repr=False)
    _quarter_turns: int = field(default=0, repr=False)  # from `image` to the upright one, which the overlays refer to

    def with_guides(self) -> Image.Image:
        """Return `image` with lines at the hem and the cuffs, and dashed lines where they were in the photo."""
        return self._restore_orientation(self._draw_upright(guides=True))

    def with_fit_map(self) -> Image.Image:
        """Return `image` with the garment colored from too small to oversized, and a legend."""
        return self._restore_orientation(self._draw_upright(fit_map=True))

    def _draw_upright(self, guides: bool = False, fit_map: bool = False) -> Image.Image:
        upright = self.image.rotate(90 * self._quarter_turns, expand=True)
        if fit_map:
            return draw_fit_map(upright, self._fit_map)
        return draw_guides(upright, self._guides, self._original_guides) if guides else upright

    def _restore_orientation(self, upright: Image.Image) -> Image.Image:
        return SyntheticImage.from_pixels(upright.rotate(-90 * self._quarter_turns, expand=True))


@dataclass(frozen=True)
class SizeComparison:
    """Every size of a chart, by label. `box` is the part of each image that contains the garment."""

    results: dict[str, SizeResult]
    advice: Advice
    box: BoundingBox = field(repr=False)

    def sheet(self, guides: bool = True, fit_map: bool = False) -> Image.Image:
        """Return all sizes side by side. With `fit_map` they are fit maps, which have no guides."""
        first = next(iter(self.results.values()))
        images = {label: result._draw_upright(guides, fit_map) for label, result in self.results.items()}
        box = self.box.rotate(first._quarter_turns, first.image.size[::-1])
        return SyntheticImage.from_pixels(create_sheet(images, box, self.advice.suggested))
