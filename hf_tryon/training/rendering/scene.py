"""The camera, the lights and the backdrop."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hf_tryon.training.rendering.mesh import (
    SkinnedMesh,
    apply_skinning,
    compute_vertex_normals,
    normalize_vectors,
    smooth_step,
)
from hf_tryon.training.rendering.rasterizer import rasterize_triangles

CAMERA_DISTANCE_CM = 300
BACKDROP_DEPTH_CM = 60
SUPERSAMPLING_FACTOR = 3
GAMMA = 2.2
HORIZON_ANGLES = np.arange(12) * np.pi / 6
KEY_LIGHT_DIRECTION = normalize_vectors(np.array([-0.6, -0.66, 0.48]))  # towards a softbox above the camera's left
SPECULAR_HALF_VECTOR = normalize_vectors(KEY_LIGHT_DIRECTION - (0, 1, 0))


@dataclass(frozen=True)
class RenderedScene:
    image: np.ndarray  # (H, W, 3) uint8 RGB
    labels: np.ndarray  # (H, W) uint8 values of `Label`


def compute_horizon_slope(depth: np.ndarray, angle: float, px_per_cm: float) -> np.ndarray:
    """Return the steepest slope from each pixel to anything nearer the camera, in the image direction `angle`."""
    slope = np.full_like(depth, -9)
    for distance_cm in (0.4, 0.8, 1.4, 2.2, 3.3, 5, 7):
        distance_px = distance_cm * px_per_cm
        shift = np.array([[1, 0, -np.cos(angle) * distance_px], [0, 1, np.sin(angle) * distance_px]])
        rise = depth - cv2.warpAffine(depth, shift, depth.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        slope = np.maximum(slope, np.minimum(rise, 5) / distance_cm)
    return slope


def compute_horizon_slopes(depth: np.ndarray, px_per_cm: float) -> np.ndarray:
    """Return the slopes (12, H, W) of a depth map's horizon in each direction of `HORIZON_ANGLES`."""
    return np.array([compute_horizon_slope(depth, angle, px_per_cm) for angle in HORIZON_ANGLES])


def compute_concavity(slopes: np.ndarray) -> np.ndarray:
    """Return the mean angle (H, W) by which opposite horizon `slopes` rise. They cancel on a tilted plane."""
    return np.add(*np.split(np.arctan(slopes), 2)).clip(0).mean(0)


def compute_light_visibility(depth: np.ndarray, px_per_cm: float) -> np.ndarray:
    """Return the fractions (H, W, 2) of the ambient light and of the key light that reach a depth map."""
    slopes = compute_horizon_slopes(depth, px_per_cm)
    key = smooth_step(slopes[3:7], 2.2, 0.4).mean(0)
    foreground = (depth < BACKDROP_DEPTH_CM)[..., None]
    planes = np.dstack([np.exp(-0.8 * compute_concavity(slopes)), key, foreground]) * foreground
    blurred = cv2.GaussianBlur(planes, (0, 0), 0.25 * px_per_cm)
    return (blurred[..., :2] + 1e-3) / (blurred[..., 2:] + 1e-3)


def project_points(points: np.ndarray, size: tuple[int, int], top_cm: float, span_cm: float) -> np.ndarray:
    """Return the column, row and depth (V, 3) of posed `points` in an image of `size` (width, height)."""
    x, y, z = points.T
    px_per_cm = size[1] / span_cm * CAMERA_DISTANCE_CM / (CAMERA_DISTANCE_CM + y)
    return np.c_[size[0] / 2 + x * px_per_cm, size[1] / 2 - (z - top_cm + span_cm / 2) * px_per_cm, y]


def render_meshes(
    meshes: Sequence[SkinnedMesh], bone_transforms: np.ndarray, size: tuple[int, int], top_cm: float, span_cm: float
) -> RenderedScene:
    """Render posed `meshes` at `size` (width, height), covering `span_cm` down from the height `top_cm`."""
    posed = []
    normals = []
    for mesh in meshes:
        posed.append(apply_skinning(mesh.points, mesh.weights, bone_transforms))
        if mesh.normals is None:
            normals.append(compute_vertex_normals(posed[-1], mesh.faces))
        else:
            rotation = np.tensordot(mesh.weights[0], bone_transforms[..., :3], 1)
            normals.append(mesh.normals @ rotation.T)
    starts = np.cumsum([0] + [len(points) for points in posed])
    faces = np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)])

    width, height = SUPERSAMPLING_FACTOR * size[0], SUPERSAMPLING_FACTOR * size[1]
    screen = project_points(np.concatenate(posed), (width, height), top_cm, span_cm)
    fragments = rasterize_triangles(screen, faces, width, height)

    albedo = np.zeros((len(fragments.pixels), 3))
    gloss = np.zeros((len(fragments.pixels), 1))
    for mesh, start, end in zip(meshes, starts, starts[1:], strict=False):
        in_mesh = (fragments.vertex_indices[:, 0] >= start) & (fragments.vertex_indices[:, 0] < end)
        vertex_attributes = mesh.attributes[fragments.vertex_indices[in_mesh] - start]
        attributes = np.einsum("nk,nkc->nc", fragments.barycentric_weights[in_mesh], vertex_attributes)
        albedo[in_mesh] = mesh.compute_color(attributes) ** GAMMA
        gloss[in_mesh] = mesh.gloss
    depth = np.full(width * height, BACKDROP_DEPTH_CM, np.float32)
    labels = np.zeros(width * height, np.uint8)
    depth[fragments.pixels] = fragments.interpolate_values(screen[:, 2:])[:, 0]
    labels[fragments.pixels] = np.concatenate([mesh.labels for mesh in meshes])[fragments.vertex_indices[:, 0]]

    coarse_depth = cv2.resize(depth.reshape(height, width), size, interpolation=cv2.INTER_NEAREST)
    visibility = cv2.resize(compute_light_visibility(coarse_depth, size[1] / span_cm), (width, height))
    ambient, key = visibility.reshape(-1, 2)[fragments.pixels].T[..., None]
    normal = normalize_vectors(fragments.interpolate_values(np.concatenate(normals)))
    # Light that has bounced in a concave region has the surface's hue.
    hue = albedo / (albedo.max(1, keepdims=True) + 1e-6)
    fill = ambient ** (1.3 - 0.7 * hue) * (0.3 + normal @ [[0.03], [-0.1], [0.08]])
    lit = albedo * (fill + 0.74 * key * np.maximum(normal @ KEY_LIGHT_DIRECTION, 0)[:, None] * (1, 0.98, 0.95))
    lit += gloss * key * np.maximum(normal @ SPECULAR_HALF_VECTOR, 0)[:, None] ** 24

    rows, columns = np.linspace(-0.4, 0.6, height)[:, None], np.linspace(-0.4, 0.6, width)
    image = np.outer(0.92 - 0.2 * (rows**2 + columns**2), (1, 0.99, 0.975)).astype(np.float32)
    image[fragments.pixels] = np.clip(lit, 0, 1) ** (1 / GAMMA)
    downsampled = cv2.resize(image.reshape(height, width, 3), size, interpolation=cv2.INTER_AREA)
    centers = slice(SUPERSAMPLING_FACTOR // 2, None, SUPERSAMPLING_FACTOR)
    center_labels = labels.reshape(height, width)[centers, centers].copy()
    return RenderedScene((255 * downsampled).round().astype(np.uint8), center_labels)
