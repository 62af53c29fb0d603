"""Downscaled images, and the JPEG data URIs that carry them to and from the page without touching the disk."""

import base64
import io
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from hf_tryon.media import VideoReader, read_photo

DATA_URI_PREFIX = "data:image/jpeg;base64,"
JPEG_QUALITY = 88
UPLOAD_THUMBNAIL_PX = 600


def downscale_image(image: Image.Image | np.ndarray, max_side_px: int) -> Image.Image:
    """Return `image`, downscaled if its longer side exceeds `max_side_px`."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image)
    if max(image.size) <= max_side_px:
        return image
    return ImageOps.contain(image, (max_side_px, max_side_px), Image.Resampling.HAMMING)


def encode_data_uri(image: Image.Image | np.ndarray, max_side_px: int) -> str:
    """Encode `image` as a JPEG data URI. Transparent pixels are composited on white."""
    image = downscale_image(image, max_side_px)
    if image.mode != "RGB":
        image = Image.fromarray(read_photo(image))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY)
    return DATA_URI_PREFIX + base64.b64encode(buffer.getvalue()).decode()


def decode_data_uri(uri: str, max_side_px: int) -> np.ndarray:
    """Decode a JPEG data URI to (H, W, 3) uint8 RGB, with no side longer than `max_side_px`."""
    image = Image.open(io.BytesIO(base64.b64decode(uri.removeprefix(DATA_URI_PREFIX))), formats=["JPEG"])
    image.thumbnail((max_side_px, max_side_px))
    return read_photo(image)


def read_video_frame(video_path: Path, index: int = 0, start_s: float | None = None) -> np.ndarray:
    """Return the frame (H, W, 3) at `index`, counted from the time `start_s`."""
    with VideoReader(video_path, start_s) as reader:
        return next(islice(reader, index, None)).rgb


def create_thumbnail(path: Path, is_video: bool) -> str:
    """Return a data URI of a photo or of a video's first frame. Browsers cannot decode HEIC or most HEVC."""
    return encode_data_uri(read_video_frame(path) if is_video else read_photo(path), UPLOAD_THUMBNAIL_PX)
