"""Clothes as smoothed offset surfaces of the body."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from hf_tryon.training.rendering.body_mesh import ARM_BONES, MAX_TORSO_ARM_WEIGHT, BodyMesh
from hf_tryon.training.rendering.mesh import (
    Label,
    SkinnedMesh,
    compute_vertex_normals,
    create_smoothing_matrix,
    lerp,
    normalize_vectors,
    smooth_step,
    subdivide_faces,
)

PRINT_SIDE_CM = 26  # side of the square chest print
MIN_SLEEVE_ARM_WEIGHT = 0.3  # of a vertex's skinning weights
MAX_COLLAR_HEAD_WEIGHT = 0.2
MAX_SIDE_NORMAL_Z = 0.9  # a steeper normal belongs to the top or the bottom of a hull
CUT_MARGIN_CM = 4  # of the surface that is subdivided beyond a garment's edge
BLACK = 0.1, 0.08, 0.07
VISIBLE_SKIN_MARGIN_CM = 3  # of the skin that is kept inside that edge
BAND_WIDTH_CM = 1.9  # width of a collar, cuff or hem


def sample_noise(points: np.ndarray, size_cm: tuple[float, ...]) -> np.ndarray:
    """Smooth values in about -1..1, with features of `size_cm` along each axis."""
    grid = np.random.default_rng(1).uniform(-1, 1, (16, 16, 16))
    return ndimage.map_coordinates(grid, (points / size_cm).T, mode="grid-wrap")


def compute_offset_surface(body_mesh: BodyMesh, ease_cm: float | np.ndarray) -> np.ndarray:
    """Return a smooth surface (V, 3) that spans the body's concavities and stays `ease_cm` from it."""
    smoothing = create_smoothing_matrix(body_mesh.faces, len(body_mesh.points))
    body_points = body_mesh.points
    normals = compute_vertex_normals(body_points, body_mesh.faces)
    points = body_points
    for _ in range(6):
        normals = normalize_vectors(smoothing @ normals)
    for _ in range(40):
        distances = np.maximum(ease_cm, ((points - body_points) * normals).sum(1))
        points = smoothing @ (body_points + normals * distances[:, None])
    return points


def expand_to_convex_hull(points: np.ndarray, torso: np.ndarray, chest_z: float) -> np.ndarray:
    """Move `points` below `chest_z` from the spine towards the convex hull of `torso`, as hanging cloth lies."""
    planes = ConvexHull(torso).equations
    planes = planes[np.abs(planes[:, 2]) < MAX_SIDE_NORMAL_Z]
    axis = points * (0, 0, 1) + torso.mean(0) * (0, 1, 0)
    plane_distances = -(axis @ planes[:, :3].T + planes[:, 3])
    point_distances = (points - axis) @ planes[:, :3].T
    scale = np.clip((plane_distances / np.maximum(point_distances, 1e-6)).min(1), 1, 2) - 1
    waist = 1 - 0.2 * normalize_vectors(points - axis)[:, 0] ** 2
    return points + (points - axis) * (scale * waist * smooth_step(points[:, 2], chest_z + 6, chest_z))[:, None]


def flatten_chest(points: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """Move `points` by the fraction `amount` (V,) onto one polynomial surface that faces the camera."""
    x, y, z = (points - points[amount > 0].mean(0)).T
    terms = np.polynomial.polynomial.polyvander2d(x**2 / 100, z / 10, (2, 3))
    sheet = terms @ np.linalg.lstsq(terms[amount > 0], y[amount > 0])[0]
    return points + np.outer(amount * (sheet - y), (0, 1, 0))


def cut_garment_mesh(
    body_mesh: BodyMesh,
    points: np.ndarray,
    attributes: np.ndarray,
    label: Label,
    compute_color: Callable[[np.ndarray], np.ndarray],
) -> SkinnedMesh:
    """Cut the surface `points` where the first attribute, the distance inside the garment's edge, is 0. Add folds."""
    faces = body_mesh.faces[(attributes[body_mesh.faces, 0] > -CUT_MARGIN_CM).any(1)]
    values = np.c_[points, attributes, body_mesh.weights]
    for _ in range(2):
        used_indices, faces = np.unique(faces, return_inverse=True)
        faces, subdivision = subdivide_faces(faces, len(used_indices))
        values = subdivision @ values[used_indices]
    faces = faces[(values[faces, 3] > 0).any(1)]
    edge = values[:, 3]
    pairs = faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    inner, outer = pairs[(edge[pairs[:, 0]] > 0) & (edge[pairs[:, 1]] <= 0)].T
    values[outer] = lerp(values[outer], values[inner], edge[outer] / (edge[outer] - edge[inner]))
    used_indices, faces = np.unique(faces, return_inverse=True)
    points, attributes, weights = np.split(values[used_indices], [3, 3 + attributes.shape[1]], 1)

    slanted = points + np.outer(0.35 * points[:, 2] + 2 * sample_noise(points, (12, 12, 12)), (1, 0, 0))
    folds = 0.65 * sample_noise(slanted, (2.8, 14, 26))
    folds += 0.3 * sample_noise(slanted, (9, 9, 2.2)) * sample_noise(points, (9, 9, 9))
    fold_amplitude = smooth_step(points[:, 2], body_mesh.joints["neck01"][2], body_mesh.joints["spine03"][2])
    fold_amplitude *= 0.3 + 0.7 * smooth_step(attributes[:, 0], 0, 7)
    normals = compute_vertex_normals(points, faces)
    smoothing = create_smoothing_matrix(faces, len(points))
    for _ in range(10):
        normals = smoothing @ normals
    band = 0.12 * smooth_step(attributes[:, 0], BAND_WIDTH_CM, BAND_WIDTH_CM - 0.5)
    points = points + normals * (fold_amplitude * (folds + 0.3) + band)[:, None]
    return SkinnedMesh(points, faces, weights, np.full(len(points), label), np.c_[attributes, points], compute_color)


def compute_cloth_color(color: tuple[float, ...], attributes: np.ndarray) -> np.ndarray:
    """Return the color (N, 3) of fabric with a band at its edges and a seam where the second attribute is 0."""
    edge, seam, *_, x, _, z = attributes.T
    edge_stitch = smooth_step(np.abs(edge - BAND_WIDTH_CM), 0.25, 0.05)
    stitch = np.maximum(edge_stitch, 0.7 * smooth_step(np.abs(seam), 0.25, 0.05))
    grain = np.sin(x * 37 + 9 * np.sin(z * 23)) * np.sin(z * 31 + x * 7)
    return np.outer(1 - 0.16 * stitch - 0.04 * (edge < BAND_WIDTH_CM) + 0.02 * grain, color)


def create_top_mesh(
    body_mesh: BodyMesh, color: tuple[float, ...], sleeve_cm: float, artwork: np.ndarray | None = None
) -> SkinnedMesh:
    """Create a crew-necked top that ends at the hips. `artwork` is a square RGBA print in 0..1."""
    neck, shoulder, elbow, wrist = itemgetter("neck01", "upperarm01.L", "lowerarm01.L", "wrist.L")(body_mesh.joints)
    mirrored_points = np.c_[np.abs(body_mesh.points[:, 0]), body_mesh.points[:, 1:]]
    lateral, _, height = mirrored_points.T
    arm = body_mesh.sum_bone_weights(*ARM_BONES)
    hem_z = body_mesh.joints["root"][2] + 1
    upper = (mirrored_points - shoulder) @ normalize_vectors(elbow - shoulder)
    lower = (mirrored_points - elbow) @ normalize_vectors(wrist - elbow)
    arm_position_cm = upper + (lower + np.linalg.norm(elbow - shoulder) - upper) * smooth_step(upper, 20, 28)
    is_sleeve = arm > MIN_SLEEVE_ARM_WEIGHT
    cuff = np.where(is_sleeve, sleeve_cm - arm_position_cm, 20)
    x, y, z = (body_mesh.points - neck).T
    above_collar = z - 0.45 * y - 3.5
    collar = np.linalg.norm([x, 0.85 * (y + 2), np.minimum(above_collar, 0)], axis=0) - 0.42 * shoulder[0]
    collar = np.where(
        body_mesh.sum_bone_weights("head") > MAX_COLLAR_HEAD_WEIGHT, -9, collar - 2 * above_collar.clip(0)
    )
    hem = np.where(is_sleeve, 20, body_mesh.points[:, 2] - hem_z)

    flare = arm * (0.3 * smooth_step(arm_position_cm, 2, 14) - 0.55 * smooth_step(arm_position_cm, 25, 50))
    ease_cm = 0.45 + 0.5 * smooth_step(collar, 3, 16) + flare + 0.9 * smooth_step(hem, 18, 8)
    points = compute_offset_surface(body_mesh, ease_cm)
    torso = (arm < MAX_TORSO_ARM_WEIGHT) & (hem > -8)
    chest_z = body_mesh.joints["spine01"][2]
    is_supporting = torso & (points[:, 2] < chest_z + 10) & ((lateral < 13) | (hem < 20))
    points[torso] = expand_to_convex_hull(points[torso], points[is_supporting], chest_z)
    chest_distance = np.hypot(x / shoulder[0], (height - chest_z + 7) / 19)
    points = flatten_chest(points, smooth_step(chest_distance, 0.95, 0.7) * (y < -5))
    hem = np.where(is_sleeve, 20, points[:, 2] - hem_z - 0.005 * x**2 + 0.6 * sample_noise(points, (14, 14, 14)))
    armhole = np.where(z > -18, lateral - shoulder[0] + 0.12 * (shoulder[2] - height), 20 * arm - 10)

    def compute_color(attributes: np.ndarray) -> np.ndarray:
        cloth_color = compute_cloth_color(color, attributes)
        if artwork is None:
            return cloth_color
        print_cm = np.stack([neck[2] - 13 - attributes[:, -1], attributes[:, -3] + PRINT_SIDE_CM / 2])
        print_px = print_cm * len(artwork) / PRINT_SIDE_CM
        ink = np.stack([ndimage.map_coordinates(plane, print_px, order=1) for plane in artwork.transpose(2, 0, 1)], 1)
        return lerp(cloth_color, ink[:, :3], ink[:, 3] * (attributes[:, -2] < neck[1]))

    edge = np.minimum.reduce([collar, cuff, hem])
    return cut_garment_mesh(body_mesh, points, np.c_[edge, armhole], Label.TOP, compute_color)


def create_trousers_mesh(body_mesh: BodyMesh, color: tuple[float, ...]) -> SkinnedMesh:
    x, _, z = body_mesh.points.T
    hip_z, ankle_z = body_mesh.joints["root"][2], body_mesh.joints["foot.L"][2]
    is_arm = body_mesh.sum_bone_weights("lowerarm", "wrist", "finger", "meta") > 0
    edge = np.where(is_arm, -9, np.minimum(hip_z + 8 - z, z - ankle_z))
    points = compute_offset_surface(body_mesh, 0.3 + 1.6 * smooth_step(z, hip_z - 10, ankle_z + 10))
    return cut_garment_mesh(body_mesh, points, np.c_[edge, x], Label.TROUSERS, partial(compute_cloth_color, color))


def create_shoes_mesh(body_mesh: BodyMesh, color: tuple[float, ...]) -> SkinnedMesh:
    edge = body_mesh.joints["foot.L"][2] + 2 - body_mesh.points[:, 2]
    points = compute_offset_surface(body_mesh, 1.0)
    return cut_garment_mesh(body_mesh, points, np.c_[edge, edge - 7], Label.SHOES, partial(compute_cloth_color, color))


def remove_covered_skin(skin: SkinnedMesh, clothes: list[SkinnedMesh]) -> list[SkinnedMesh]:
    """Return `skin` without the faces well inside `clothes`, which a pose could push through them, and `clothes`."""
    tree = KDTree(np.concatenate([piece.points for piece in clothes]))
    _, nearest = tree.query(skin.points, distance_upper_bound=5)
    edge = np.concatenate([piece.attributes[:, 0] for piece in clothes] + [[0]])
    return [replace(skin, faces=skin.faces[(edge[nearest] < VISIBLE_SKIN_MARGIN_CM)[skin.faces].any(1)]), *clothes]


def dress_body(body_mesh: BodyMesh, skin: SkinnedMesh, top: SkinnedMesh, color: tuple[float, ...]) -> list[SkinnedMesh]:
    """Return the visible `skin`, `top`, trousers of `color` and black shoes."""
    return remove_covered_skin(skin, [top, create_trousers_mesh(body_mesh, color), create_shoes_mesh(body_mesh, BLACK)])
