"""The base image processor, for using one model outside the pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import Tensor
from transformers import BaseImageProcessor, BatchFeature

from hf_tryon.errors import TryOnError
from hf_tryon.media import ImageInput, read_photo
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.conversion import to_tensor

ImageSize = tuple[int, int]  # (height, width)


class TryOnImageProcessor(BaseImageProcessor):
    """Reads images as the pipeline does, and resizes them to one size.

    Args:
        height: The height of `pixel_values`.
        width: The width of `pixel_values`.
        grey: Whether to return one luminance channel instead of RGB.
        do_pad: Whether to keep the aspect ratio and center the image on black, instead of stretching it.
        size: {"height": ..., "width": ...}, which overrides `height` and `width`.
        do_rescale: Whether to divide by 255. Pass False for float arrays that are already in 0..1.
    """

    def __init__(
        self,
        height: int = 256,
        width: int = 192,
        grey: bool = False,
        do_pad: bool = True,
        size: Mapping[str, int] | None = None,
        do_rescale: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.height, self.width = (height, width) if size is None else _parse_size(size)
        self.grey = grey
        self.do_pad = do_pad
        self.do_rescale = do_rescale

    def preprocess(
        self,
        images: ImageInput | Sequence[ImageInput],
        return_tensors: str | None = "pt",
        size: Mapping[str, int] | None = None,
        do_rescale: bool | None = None,
    ) -> BatchFeature:
        """Return `pixel_values` (B, 3, height, width), RGB in 0..1, for paths, PIL images or (H, W, 3) arrays."""
        height, width = (self.height, self.width) if size is None else _parse_size(size)
        do_rescale = self.do_rescale if do_rescale is None else do_rescale
        image_list: Any = images if isinstance(images, list | tuple) else [images]
        batch = [self._preprocess_image(image, height, width, do_rescale) for image in image_list]
        return BatchFeature({"pixel_values": torch.stack(batch)}, tensor_type=return_tensors)

    def _preprocess_image(self, image: Any, height: int, width: int, do_rescale: bool) -> Tensor:
        is_rescaled = not do_rescale and isinstance(image, np.ndarray) and image.dtype.kind == "f"
        if is_rescaled:
            image = (np.clip(image, 0, 1) * 255).round().astype(np.uint8)
        decoded = Image.fromarray(read_photo(image))
        resized = ImageOps.pad(decoded, (width, height)) if self.do_pad else decoded.resize((width, height))
        pixel_values = to_tensor(np.array(resized))
        if self.grey:
            pixel_values = compute_luminance(pixel_values)
        return pixel_values if do_rescale or is_rescaled else 255 * pixel_values

    def _get_content_extent(self, input_size: Sequence[int], target_size: ImageSize) -> Tensor:
        """Return the fractions (x, y) of an input of `input_size` that an image of `target_size` covers."""
        scales = torch.tensor([target_size[1] / input_size[1], target_size[0] / input_size[0]])
        return scales / scales.max() if self.do_pad else torch.ones(2)

    def _restore_maps(self, maps: Tensor, target_size: ImageSize | None) -> Tensor:
        """Remove the padding from `maps` (C, h, w) and resize them to `target_size`, if it is given."""
        maps = maps.detach().float()
        if target_size is None:
            return maps
        extent = self._get_content_extent(maps.shape[1:], target_size)
        transform = F.pad(extent.diag(), (0, 1)).to(maps.device)
        grid = F.affine_grid(transform[None], [1, 1, *target_size], align_corners=False)
        return F.grid_sample(maps[None], grid, padding_mode="border", align_corners=False)[0]

    def _restore_points(self, points: Tensor, target_size: ImageSize | None) -> Tensor:
        """Map `points` (..., 2), x and y in 0..1 of the input, to pixels of `target_size` or else of the input."""
        input_size = self.height, self.width
        height, width = target_size or input_size
        extent = self._get_content_extent(input_size, (height, width)).to(points.device)
        return ((points.detach().float() - 0.5) / extent + 0.5) * extent.new_tensor([width, height])

    @staticmethod
    def _validate_target_sizes(target_sizes: Any, batch_size: int) -> list[ImageSize | None]:
        if target_sizes is None:
            return [None] * batch_size
        if np.shape(target_sizes) != (batch_size, 2):
            raise TryOnError(f"target_sizes={target_sizes} must list (height, width) for each of {batch_size} images.")
        return [(int(height), int(width)) for height, width in target_sizes]


def _parse_size(size: Mapping[str, int]) -> ImageSize:
    if not isinstance(size, Mapping) or size.keys() != {"height", "width"}:
        raise TryOnError(f'size={size} is not supported. Give {{"height": ..., "width": ...}}.')
    return size["height"], size["width"]
