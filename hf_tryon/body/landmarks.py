"""Indices of the BlazePose landmarks. A pair is (the person's right, the person's left)."""

import numpy as np

NOSE = 0
EYES = [5, 2]
EARS = [8, 7]
MOUTH = [10, 9]
SHOULDERS = [12, 11]
ELBOWS = [14, 13]
WRISTS = [16, 15]
LITTLE_FINGERS = [18, 17]
INDEX_FINGERS = [20, 19]
HIPS = [24, 23]
KNEES = [26, 25]
ANKLES = [28, 27]
HEELS = [30, 29]
TOES = [32, 31]
CROP_CENTER = 33
CROP_TOP = 34
# For each landmark, the index of its counterpart on the other side.
MIRRORED_INDICES = [0, 4, 5, 6, 1, 2, 3, *(i + 1 if i % 2 else i - 1 for i in range(7, 33)), 33, 34, 36, 35, 38, 37]


def create_torso_grid(points: np.ndarray, row_count: int, column_count: int) -> np.ndarray:
    """Return (row_count, column_count, 2) points between the shoulders and the hips of the landmarks `points`."""
    left, right = np.linspace(points[SHOULDERS], points[HIPS], row_count).swapaxes(0, 1)
    return np.linspace(left, right, column_count, axis=1)


def sample_bones(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points (N, 2) on the arms, and points (M, 2) on the torso, neck and legs, of the landmarks `points`."""
    arms = np.linspace(points[SHOULDERS + ELBOWS + WRISTS], points[ELBOWS + WRISTS + INDEX_FINGERS], 10)
    torso = create_torso_grid(points, row_count=12, column_count=8)
    legs = np.linspace(points[HIPS + KNEES], points[KNEES + ANKLES], 10)
    neck = np.linspace(points[EARS], points[SHOULDERS].mean(0), 5)
    return arms.reshape(-1, 2), np.concatenate([part.reshape(-1, 2) for part in (torso, legs, neck)])
