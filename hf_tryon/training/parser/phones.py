"""Simulated phones. Mirror selfies show one before the chest or the face, and the training photos almost never do."""

import cv2
import numpy as np

HALF_SIZE_CM = np.array([3.6, 7.4])
HALF_SIZE_FACTOR_RANGE = 0.85, 1.15
CORNER_RADIUS_RANGE_CM = 0.5, 1.4
RIM_WIDTH_RANGE_CM = 0.15, 0.5
CAMERA_CENTER_CM = np.array([-1.8, -5.5])
LENS_OFFSETS_CM = np.array([[-0.8, -0.8], [-0.8, 0.8], [0.7, 0]])
LENS_RADIUS_RANGE_CM = 0.35, 0.7
LENS_GRAY = 0.06


def draw_phone(
    grid_cm: np.ndarray, color: np.ndarray, px_per_cm: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the colors (3, H, W) and the alpha (H, W) of a phone's back, with a case of `color`.

    Args:
        grid_cm: (2, H, W) coordinates from the phone's center, with y along it.
    """

    def draw_box(center_cm: np.ndarray, half_size_cm: np.ndarray | float, radius_cm: float) -> np.ndarray:
        corner = np.abs(grid_cm - center_cm[:, None, None]) - np.reshape(half_size_cm, (-1, 1, 1)) + radius_cm
        distance_cm = np.hypot(*corner.clip(0)) + corner.max(0).clip(max=0) - radius_cm
        return (0.5 - distance_cm * px_per_cm).clip(0, 1)

    def paint_box(center_cm: np.ndarray, half_size_cm: float, radius_cm: float, ink: np.ndarray | float) -> np.ndarray:
        return colors + draw_box(center_cm, half_size_cm, radius_cm) * (ink - colors)

    center_cm, half_size_cm = np.zeros(2), HALF_SIZE_CM * random.uniform(*HALF_SIZE_FACTOR_RANGE, 2)
    radius_cm, rim_cm = random.uniform(*CORNER_RADIUS_RANGE_CM), random.uniform(*RIM_WIDTH_RANGE_CM)
    colors = color + np.tensordot(random.normal(0, 0.008, 2), grid_cm, 1)
    colors = colors + (1 - draw_box(center_cm, half_size_cm - rim_cm, radius_cm)) * random.normal(0, 0.18)
    logo_cm = random.uniform(0.5, 1)
    colors = paint_box(random.uniform((0, -3), (0, 0)), logo_cm, logo_cm, colors + random.normal(0, 0.2))
    camera_cm = CAMERA_CENTER_CM * half_size_cm / HALF_SIZE_CM * (int(random.choice([-1, 1])), 1)
    lens_cm, lens_count = random.uniform(*LENS_RADIUS_RANGE_CM), random.integers(1, len(LENS_OFFSETS_CM) + 1)
    if lens_count > 1:
        colors = paint_box(camera_cm, 1.7, 0.8, colors * random.uniform(0.3, 1.3))
    for offset_cm in LENS_OFFSETS_CM[:lens_count]:
        colors = paint_box(camera_cm + offset_cm, lens_cm + 0.12, lens_cm + 0.12, random.uniform(0.2, 0.8))
        colors = paint_box(camera_cm + offset_cm, lens_cm, lens_cm, LENS_GRAY)
    colors = np.stack([cv2.GaussianBlur(plane, (0, 0), 0.6) for plane in colors.astype(np.float32)])
    return colors, draw_box(center_cm, half_size_cm, radius_cm)
