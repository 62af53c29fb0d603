"""Gradient images. `python -m tests.media.sample_images` writes the HEIC fixtures from them."""

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from tests.media.color_profiles import DISPLAY_P3, convert_to_display_p3
from tests.testing_utils import FIXTURES_DIRECTORY

ROWS, COLUMNS = np.mgrid[:37, :51]
GRADIENT = np.stack([COLUMNS * 5, ROWS * 6, 200 - ROWS - COLUMNS], axis=-1).astype(np.uint8)
LARGE_GRADIENT = cv2.resize(GRADIENT, (200, 150))
HEIC_DIRECTORY = FIXTURES_DIRECTORY / "heic"


def write_heic(name, pixels, orientation, **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(HEIC_DIRECTORY / name, exif=exif.tobytes(), quality=75, **options)


if __name__ == "__main__":
    pillow_heif.register_heif_opener()
    # An iPhone in portrait orientation stores the image rotated, tiled and in Display P3.
    write_heic(
        "portrait.heic", np.rot90(convert_to_display_p3(LARGE_GRADIENT)), 6, icc_profile=DISPLAY_P3, tile_size=64
    )
    write_heic("mirrored.heic", LARGE_GRADIENT.swapaxes(0, 1), 5)
