"""Paths and helpers for all test directories: `from tests.testing_utils import ...`."""

from pathlib import Path

import numpy as np

TESTS_DIRECTORY = Path(__file__).parent
REPOSITORY_ROOT = TESTS_DIRECTORY.parent
FIXTURES_DIRECTORY = TESTS_DIRECTORY / "fixtures"


def get_orange_mask(image):
    """Pixels of `image` (H, W, 3) that have the color of the example person's T-shirt."""
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return (red > 150) & (red > 1.7 * green) & (blue < 50)


def get_teal_mask(image):
    """Pixels of `image` (H, W, 3) that have the color of the example garment."""
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return (green > red + 25) & (blue > red + 25) & (blue < green + 25)


class UnpickleSentinel:
    """Creates the file at `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
