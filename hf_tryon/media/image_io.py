"""Reads images as upright sRGB arrays, and writes results without camera metadata."""

import io
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from hf_tryon.errors import TryOnError
from hf_tryon.media.filesystem import (
    FilePath,
    create_decode_error,
    translate_write_errors,
    validate_input_file,
    validate_output_path,
    validate_path_type,
    write_file_atomically,
)
from hf_tryon.media.synthetic_image import SYNTHETIC_XMP, SyntheticImage

ImageInput = str | os.PathLike[str] | Image.Image | np.ndarray

MAX_IMAGE_PIXELS = 80_000_000  # above a phone's 48 and a full-frame camera's 61 megapixels
MAX_IMAGE_BYTES = 500_000_000  # an uncompressed 16-bit TIFF of MAX_IMAGE_PIXELS

# Pillow opens many more formats, some of them by running other programs.
INPUT_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
DECODER_ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, EOFError)  # each Pillow plugin raises its own

_JPEG_OPTIONS = {"format": "JPEG", "quality": 95, "subsampling": "4:4:4"}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"format": "PNG"},
    ".jpg": _JPEG_OPTIONS,
    ".jpeg": _JPEG_OPTIONS,
    ".webp": {"format": "WEBP", "quality": 95},
    ".avif": {"format": "AVIF", "quality": 90, "subsampling": "4:4:4"},
}
IMAGE_SUFFIXES = tuple(_SAVE_OPTIONS)
INPUT_IMAGE_SUFFIXES = (*IMAGE_SUFFIXES, ".tif", ".tiff", ".bmp", ".gif", ".heic", ".heif")

pillow_heif.register_heif_opener()


def get_source_name(image: ImageInput, role: str) -> str:
    """The name of `image` in messages: its file name, or for example "the garment photo" for role="garment"."""
    return Path(image).name if isinstance(image, str | os.PathLike) else f"the {role} photo"


def read_photo(picture: ImageInput) -> np.ndarray:
    """Read a path, a PIL image or an array as a new upright sRGB array, (H, W, 3) uint8."""
    return read_cutout(picture)[0]


def read_cutout(picture: ImageInput) -> tuple[np.ndarray, np.ndarray | None]:
    """Read an image with its transparency.

    Returns:
        The upright sRGB image composited over white, (H, W, 3) uint8, and its alpha channel, (H, W) uint8, or None if
        every pixel is opaque.
    """
    if not isinstance(picture, str | os.PathLike | Image.Image | np.ndarray):
        raise TryOnError(f"A photo must be a path, a PIL image or an RGB array, not {type(picture).__name__}.")
    name = Path(picture).name if isinstance(picture, str | os.PathLike) else "The photo"
    try:
        if isinstance(picture, np.ndarray):
            return _decode_image(_convert_array(picture), name)
        if isinstance(picture, Image.Image):
            return _decode_image(picture, name)
        validate_input_file(Path(picture), MAX_IMAGE_BYTES)
        with Image.open(picture, formats=INPUT_FORMATS) as image:
            return _decode_image(image, name)
    except TryOnError:
        raise
    except Image.DecompressionBombError as error:
        raise _create_size_error(name) from error
    except UnidentifiedImageError as error:
        raise TryOnError(
            f"{name} is not a JPEG, PNG, HEIC, WebP, AVIF, TIFF, BMP or GIF photo, or is truncated. Export it as one."
        ) from error
    except MemoryError as error:
        raise TryOnError(f"{name} does not fit in the available memory. Scale it down.") from error
    except DECODER_ERRORS as error:
        raise create_decode_error(name) from error


def validate_image_output(path: FilePath, inputs: Iterable[object] = (), overwrite: bool = False) -> None:
    """Raise TryOnError if `write_photo` would reject `path`, or if `path` is one of `inputs`."""
    validate_output_path(Path(path), IMAGE_SUFFIXES, _is_result_image, inputs, overwrite)


def write_photo(image: Image.Image | np.ndarray, path: FilePath, overwrite: bool = False) -> None:
    """Write the pixels of `image` atomically, marked as synthetic.

    Args:
        image: A PIL image, or a uint8 array (H, W, 3).
        path: The output file. Its extension selects the format.
        overwrite: Whether to replace a file that is read-only or is not a result of hf-tryon.
    """
    validate_path_type("path", path)
    path = Path(path)
    validate_image_output(path, overwrite=overwrite)
    result = SyntheticImage.from_pixels(read_photo(image))
    with write_file_atomically(path) as temporary_path, translate_write_errors(path):
        try:
            result.save(temporary_path, **_SAVE_OPTIONS[path.suffix.lower()])
        except (ValueError, RuntimeError) as error:  # a panorama may be too wide for WebP or AVIF
            raise TryOnError(f"Cannot write {path}: {error}. Save it as .png.") from error


def _is_result_image(path: Path) -> bool:
    with suppress(Image.DecompressionBombError, *DECODER_ERRORS), Image.open(path, formats=INPUT_FORMATS) as image:
        return image.info.get("xmp") == SYNTHETIC_XMP
    return False


def _convert_array(array: np.ndarray) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise TryOnError(f"A photo array must be uint8 of shape (height, width, 3), not {array.dtype} {array.shape}.")
    return Image.fromarray(array)


def _create_size_error(name: str) -> TryOnError:
    return TryOnError(f"{name} has more than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels. Scale it down.")


def _decode_image(image: Image.Image, name: str) -> tuple[np.ndarray, np.ndarray | None]:
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise _create_size_error(name)
    if image.width * image.height == 0:
        raise TryOnError(f"{name} has no pixels.")
    if image.format == "HEIF" and _is_heif_truncated(image):
        raise create_decode_error(name)
    icc_profile = image.info.get("icc_profile")
    image = image.copy()
    # exif_transpose rotates the pixels and then rewrites the EXIF block, which fails on a tag of the wrong type.
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit gray, which convert() would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))
    elif image.mode == "F":  # floats in [0, 1], which convert() would round to black
        image = Image.fromarray((np.nan_to_num(np.asarray(image)).clip(0, 1) * 255).round().astype(np.uint8))
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    rgb = _convert_to_srgb(image, icc_profile)
    if alpha is None or alpha.getextrema() == (255, 255):
        return np.array(rgb), None
    return np.array(Image.composite(rgb, Image.new("RGB", rgb.size, "white"), alpha)), np.array(alpha)


def _is_heif_truncated(image: Any) -> bool:
    """Whether the `mdat` box extends past the end of the file. libheif fills missing tiles without an error."""
    if image.fp is None:  # already decoded by the caller
        return False
    file_size = image.fp.seek(0, os.SEEK_END)
    offset = 0
    while offset < file_size:
        image.fp.seek(offset)
        box_size, box_type, large_size = struct.unpack(">I4sQ", image.fp.read(16).ljust(16))
        offset += (large_size if box_size == 1 else box_size) or file_size - offset
        if box_type == b"mdat" and offset > file_size:
            return True
    return False


def _convert_to_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    if icc_profile:
        image = image.convert({"L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB"))
        with suppress(ImageCms.PyCMSError):  # browsers also ignore an invalid profile
            srgb_profile = ImageCms.createProfile("sRGB")
            image = ImageCms.buildTransform(io.BytesIO(icc_profile), srgb_profile, image.mode, "RGB").apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")
