"""Drawing on array images."""

from collections.abc import Sequence

import cv2
import numpy as np

MAX_COORDINATE = 999  # OpenCV's fixed-point drawing overflows on much larger values


def draw_ellipse(image: np.ndarray, center: np.ndarray, radii: np.ndarray, color: Sequence[int]) -> None:
    """Fill an antialiased, axis-aligned ellipse in place. `center` and `radii` are (x, y) in pixels."""
    x, y, radius_x, radius_y = np.r_[center, radii].clip(-MAX_COORDINATE, MAX_COORDINATE)
    cv2.ellipse(image, ((x, y), (2 * radius_x, 2 * radius_y), 0), color, cv2.FILLED, cv2.LINE_AA)
