"""Moving an approximate contour onto nearby image edges, by dynamic programming."""

import cv2
import numpy as np
from scipy import ndimage

BENDING_COST = 0.4  # of a one-pixel step along the normal; a clear edge has a cost of -1
SUBPIXEL_BITS = 4


def find_largest_contour(mask: np.ndarray) -> np.ndarray:
    """Points (N, 2) around the largest component of `mask`, counterclockwise on screen."""
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return max(contours, key=len)[:, 0].astype(float) if contours else np.zeros((1, 2))


def rasterize_contour(contour: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Antialiased mask in [0, 1], of `size` (height, width), inside `contour` (N, 2)."""
    fixed_point = np.round(2**SUBPIXEL_BITS * contour).astype(np.int32)
    return cv2.fillPoly(np.zeros(size, np.uint8), [fixed_point], (255,), cv2.LINE_AA, SUBPIXEL_BITS) / np.float32(255)


def find_min_cost_path(costs: np.ndarray, transition_costs: np.ndarray) -> list[int]:
    """The column in each row of `costs` (N, M) that minimizes their sum plus `transition_costs` (M, M), by Viterbi."""
    total_costs = np.zeros_like(costs[0])
    backpointers = []
    for row_costs in costs:
        candidates = total_costs + transition_costs
        backpointers.append(candidates.argmin(1))
        total_costs = row_costs + candidates.min(1)
    path = [int(total_costs.argmin())]
    for pointers in backpointers[:0:-1]:
        path.append(pointers[path[-1]])
    return path[::-1]


class ContourBand:
    """A band along a closed `contour`: a row for every second point, and a column for each outward offset in pixels."""

    def __init__(self, contour: np.ndarray, offsets: np.ndarray) -> None:
        self.points = ndimage.gaussian_filter1d(contour[::2], 1, axis=0, mode="wrap")
        self.offsets = offsets
        tangents = ndimage.gaussian_filter1d(self.points, 3, axis=0, order=1, mode="wrap")
        self.normals = tangents[:, ::-1] * (-1, 1) / (np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-6)

    def sample_layers(self, layers: np.ndarray) -> np.ndarray:
        """Sample `layers` (C, H, W) over the band: (C, rows, columns)."""
        indices = (self.points[:, None] + self.offsets[:, None] * self.normals[:, None]).transpose(2, 0, 1)[::-1]
        return np.array([ndimage.map_coordinates(layer, indices, order=1, mode="nearest") for layer in layers])

    def compute_normal_gradient(self, image: np.ndarray, sigma: float = 0.8) -> np.ndarray:
        """Outward Gaussian derivative (C, rows, columns) of the square root of `image` (C, H, W)."""
        band = self.sample_layers(np.sqrt(image))
        return ndimage.gaussian_filter(band, (0, 1.2, sigma), order=(0, 0, 1), mode="nearest")

    def find_min_cost_contour(self, costs: np.ndarray, outset: float) -> np.ndarray:
        """The smooth contour that minimizes `costs` (rows, columns), moved outward by `outset` pixels."""
        path = find_min_cost_path(costs, BENDING_COST * (self.offsets[:, None] - self.offsets) ** 2)
        offsets = ndimage.gaussian_filter1d(self.offsets[path].astype(float), 1.2) + outset
        return ndimage.gaussian_filter1d(self.points + offsets[:, None] * self.normals, 1, axis=0, mode="wrap")
