"""The `keep_mask` argument: pixels of the person's image that are returned unchanged."""

import numpy as np
from PIL import Image

from hf_tryon.body.person import Person
from hf_tryon.errors import TryOnError
from hf_tryon.media import ImageInput, SyntheticImage, read_cutout


def read_keep_mask(source: ImageInput | None, image_shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the bool mask (H, W) of `source`, which must have the height and width of `image_shape`.

    The values are its alpha if it has transparency, else its gray levels. Those from half of the largest are
    kept, so a colored or a translucent brush counts.
    """
    if source is None:
        return None
    if isinstance(source, np.ndarray) and source.ndim == 2:
        values = source
    else:
        color, alpha = read_cutout(source)
        values = color.mean(2) if alpha is None else alpha
    mask = values >= values.max(initial=1) / 2
    if mask.shape != image_shape[:2]:
        raise TryOnError(
            f"keep_mask is {mask.shape[1]}x{mask.shape[0]} pixels, but the person's image is "
            f"{image_shape[1]}x{image_shape[0]}. Use a mask of the same size."
        )
    return mask


def create_result_image(person: Person, rendered: np.ndarray, keep_mask: ImageInput | None) -> Image.Image:
    """Convert the upright image `rendered` (H, W, 3) to the orientation of the input photo, and apply `keep_mask`."""
    result, original = map(person.restore_orientation, (rendered, person.image))
    return SyntheticImage.from_pixels(restore_pixels(result, original, read_keep_mask(keep_mask, original.shape)))


def restore_pixels(result: np.ndarray, original: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return `result` (H, W, 3) with the pixels of `original` wherever `mask` (H, W) is True."""
    return result if mask is None else np.where(mask[..., None], original, result)
