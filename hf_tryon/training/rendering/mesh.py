"""Skinned triangle meshes with procedural colors."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import sparse

Label = IntEnum("Label", "BACKGROUND HAIR FACE NECK ARM HAND LEG TOP TROUSERS SHOES", start=0)


@dataclass(frozen=True)
class SkinnedMesh:
    """A mesh in the rest pose. `compute_color` maps `attributes`, interpolated at each pixel, to sRGB in 0..1."""

    points: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    weights: np.ndarray  # (V, bones)
    labels: np.ndarray  # (V,)
    attributes: np.ndarray  # (V, any)
    compute_color: Callable[[np.ndarray], np.ndarray]
    gloss: float = 0.0
    normals: np.ndarray | None = None  # (V, 3); computed from the faces if None


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale `vectors` (..., 3) to unit length. A zero vector stays zero."""
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-9)


def smooth_step(value: np.ndarray, start: float | np.ndarray, end: float | np.ndarray) -> np.ndarray:
    """Rise smoothly from 0 at `start` to 1 at `end`, which may be the lower of the two."""
    t = np.clip((value - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def lerp(start: np.ndarray, end: np.ndarray | tuple[float, ...], fraction: np.ndarray) -> np.ndarray:
    """Interpolate linearly from `start` to `end`, both (N, C) or (C,), by `fraction` (N,)."""
    return start + (np.asarray(end) - start) * fraction[..., None]


def apply_skinning(points: np.ndarray, weights: np.ndarray, bone_transforms: np.ndarray) -> np.ndarray:
    """Transform the rest-pose `points` (V, 3) by `bone_transforms` (bones, 3, 4), blended by `weights` (V, bones)."""
    transforms = (weights @ bone_transforms.reshape(-1, 12).astype(weights.dtype)).reshape(-1, 3, 4)
    return np.einsum("vij,vj->vi", transforms[..., :3], points) + transforms[..., 3]


def compute_vertex_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Return the area-weighted unit normals (V, 3) of the mesh with `points` (V, 3) and `faces` (F, 3)."""
    a, b, c = points[faces.T]
    sums = [np.bincount(faces.ravel(), component.repeat(3), len(points)) for component in np.cross(b - a, c - a).T]
    return normalize_vectors(np.stack(sums, 1))


def create_smoothing_matrix(faces: np.ndarray, vertex_count: int) -> sparse.csr_array:
    """Return the matrix that moves each vertex to the mean of its triangles' centroids."""
    pairs = faces.repeat(3, 1).ravel(), np.tile(faces, 3).ravel()
    adjacency = sparse.csr_array((np.ones(faces.size * 3), pairs), (vertex_count, vertex_count))
    adjacency += 1e-9 * sparse.eye_array(vertex_count)
    return sparse.diags_array(1 / adjacency.sum(1)) @ adjacency


def subdivide_faces(faces: np.ndarray, vertex_count: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Split each triangle in four. Return the new faces, and the matrix that interpolates vertex values."""
    edges, index = np.unique(np.sort(faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0, return_inverse=True)
    (a, b, c), (ab, bc, ca) = faces.T, index.reshape(-1, 3).T + vertex_count
    new_faces = np.stack([a, ab, ca, b, bc, ab, c, ca, bc, ab, bc, ca], 1).reshape(-1, 3)
    identity = sparse.eye_array(vertex_count, format="csr")
    interpolation = sparse.vstack([identity, (identity[edges[:, 0]] + identity[edges[:, 1]]) / 2])
    return new_faces, create_smoothing_matrix(new_faces, vertex_count + len(edges)) @ interpolation
