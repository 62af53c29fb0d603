"""Hair as thin ribbons that grow from the scalp."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from hf_tryon.training.rendering.body_mesh import BodyMesh
from hf_tryon.training.rendering.mesh import Label, SkinnedMesh, compute_vertex_normals, normalize_vectors, smooth_step

STRAND_COUNT = 3500
STRAND_WIDTH_CM = 0.2
PARTING_X_CM = 1.5


def create_hair_mesh(body_mesh: BodyMesh, color: tuple[float, ...], length_cm: float, curl: float = 0.0) -> SkinnedMesh:
    """Grow strands from a side parting. `curl`, from 0 to 1, randomizes their direction."""
    random = np.random.default_rng(0)
    normals = compute_vertex_normals(body_mesh.points, body_mesh.faces)
    center = body_mesh.head_center
    head = body_mesh.faces[(body_mesh.sum_bone_weights("head", "neck")[body_mesh.faces] > 0.5).all(1)]
    a, b, c = body_mesh.points[head.T]
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1)
    corners = body_mesh.points[random.choice(head, 8 * STRAND_COUNT, p=area / area.sum())]
    roots = np.einsum("nk,nkc->nc", random.dirichlet((1, 1, 1), len(corners)), corners)
    tips = roots[body_mesh.compute_hairline_distance(roots) > 0][:STRAND_COUNT]

    step_count = 4 + int(length_cm / 2)
    tree = KDTree(body_mesh.points)
    path = [tips]
    trim_cm = 0.8 * (1 - curl) * (tips[:, 2].max() - tips[:, 2:])
    step_cm = random.uniform(0.85, 1, trim_cm.shape) * (length_cm - trim_cm) / step_count
    side = np.sign(tips[:, 0] - PARTING_X_CM)
    lift_cm = random.uniform(0.3, 2.0 - curl, len(tips))
    wave_phase = 1.2 * np.sin(tips[:, 1])
    for step in range(step_count):
        x, y, z = (tips - center).T
        before_face = smooth_step(y, 0, -5) * smooth_step(np.abs(x), 8.5, 5.5) * (z > -3)
        fall = 1 - 0.7 * np.maximum(before_face, smooth_step(z, 6, 12))
        direction = np.c_[side * (smooth_step(z, 2, 9) + before_face), 0.5 * before_face, -fall]
        direction[:, 0] += 0.22 * np.sin(0.45 * z + wave_phase) * smooth_step(z, 2, -6) - 0.004 * x * (z < 0)
        direction = (1 - curl) * direction + (curl + 0.04) * random.normal(size=tips.shape)
        tips = tips + step_cm * normalize_vectors(direction)
        nearest_indices = tree.query(tips, 6)[1]
        surface_normals = normalize_vectors(normals[nearest_indices].mean(1))
        clearance = np.einsum("nc,nc->n", tips - body_mesh.points[nearest_indices].mean(1), surface_normals)
        displacement = lift_cm * min(1, (step + 1) / 3) - clearance
        tips = tips + surface_normals * np.where(z > 2, displacement, np.maximum(displacement, 0))[:, None]
        path.append(tips)

    centerlines = gaussian_filter1d(np.stack(path, 1), 0.8 - 0.6 * curl, axis=1, mode="nearest")
    half_widths = normalize_vectors(np.cross(np.gradient(centerlines, axis=1), (0, 1, 0))) * STRAND_WIDTH_CM / 2
    half_widths *= np.linspace(1, 0.3, step_count + 1)[:, None]
    points = np.stack([centerlines - half_widths, centerlines + half_widths], 2).reshape(-1, 3)
    first_indices = np.arange(len(points)).reshape(len(centerlines), -1)[:, :-2].ravel()
    strand_shades = random.uniform(0.75, 1.2, len(centerlines)) + 0.1 * np.sin(2 * centerlines[:, 0, 1])
    shade = strand_shades.repeat(2 * step_count + 2)[:, None]
    weights = np.tile(np.array([name == "head" for name in body_mesh.joints], np.float32), (len(points), 1))
    outward = normalize_vectors((points - center) * np.where(points[:, 2:] < center[2], (1, 1, 0), 1) - (0, 4, 0))
    labels = np.full(len(points), Label.HAIR)
    faces = first_indices[:, None] + np.arange(3)
    return SkinnedMesh(points, faces, weights, labels, shade * color, np.asarray, gloss=0.03, normals=outward)
