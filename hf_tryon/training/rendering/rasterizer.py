"""A depth-buffered triangle rasterizer."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fragments:
    """The nearest triangle at each of N covered pixels."""

    pixels: np.ndarray  # (N,) indices into the flattened image
    vertex_indices: np.ndarray  # (N, 3)
    barycentric_weights: np.ndarray  # (N, 3)

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate vertex `values` (V, C) to the pixels (N, C)."""
        return np.einsum("nk,nkc->nc", self.barycentric_weights, values[self.vertex_indices])


def rasterize_triangles(points: np.ndarray, faces: np.ndarray, width: int, height: int) -> Fragments:
    """Draw both sides of `faces`. `points` are (column, row, depth), with pixel centers at whole numbers."""
    a, b, c = corners = points[faces.T]
    low = np.ceil(corners[..., :2].min(0)).astype(int).clip(min=0)
    high = np.floor(corners[..., :2].max(0)).astype(int).clip(max=(width - 1, height - 1))
    (bx, by, _), (cx, cy, _) = (b - a).T, (c - a).T
    area = bx * cy - by * cx
    columns, rows = np.maximum(high - low + 1, 0).T
    counts = columns * rows * (area != 0)

    face = np.repeat(np.arange(len(faces)), counts)
    row, column = np.divmod(np.arange(len(face)) - np.repeat(counts.cumsum() - counts, counts), columns[face])
    row, column = row + low[face, 1], column + low[face, 0]
    x, y = column - a[face, 0], row - a[face, 1]
    u, v = (x * cy[face] - y * cx[face]) / area[face], (y * bx[face] - x * by[face]) / area[face]
    inside = (u > -1e-6) & (v > -1e-6) & (u + v < 1 + 1e-6)
    pixels = (row * width + column)[inside]
    vertex_indices = faces[face[inside]]
    u = u[inside]
    v = v[inside]

    barycentric_weights = np.stack([1 - u - v, u, v], 1)
    depth = np.einsum("nk,nk->n", barycentric_weights, points[vertex_indices, 2])
    min_depths = np.full(width * height, np.inf)
    fragment_indices = np.full(width * height, -1)
    np.minimum.at(min_depths, pixels, depth)
    nearest_indices = np.flatnonzero(depth == min_depths[pixels])
    np.maximum.at(fragment_indices, pixels[nearest_indices], nearest_indices)
    fragment_indices = fragment_indices[fragment_indices >= 0]
    return Fragments(pixels[fragment_indices], vertex_indices[fragment_indices], barycentric_weights[fragment_indices])
