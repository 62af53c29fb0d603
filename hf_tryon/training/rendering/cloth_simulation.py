"""Draping of a sewing pattern on a posed body, by position-based dynamics on Warp.

The cloth collides with the body, with friction, and not with itself.
"""

from dataclasses import dataclass
from typing import Any, no_type_check

import numpy as np
import warp as wp
from scipy.spatial import KDTree

from hf_tryon.training.rendering.body_mesh import ARM_BONES, BodyMesh
from hf_tryon.training.rendering.mesh import apply_skinning, compute_vertex_normals, normalize_vectors
from hf_tryon.training.rendering.sewing_pattern import PatternPiece, SewingPattern

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False, "fast_math": True})

STEP_S = 0.0015
GRAVITY_CM_PER_S2 = 981.0
ROUND_COUNT = 26  # contacts are updated once per round
SEWING_ROUND_COUNT = 10  # over which the links reach their rest lengths
STEPS_PER_ROUND = 45
DAMPING = 0.985
SKIN_CLEARANCE_CM = 0.45  # between the skin and the cloth's outer face
COLLISION_RADIUS_CM = 4.5  # of the search for the nearest skin
MAX_SECONDARY_CORRECTION_CM = 0.04  # per step, of the torso panels by an arm or of a sleeve by the torso
FRICTION = 0.25
# Skinning weights that select the two collision meshes, which overlap at the shoulders.
ARM_WEIGHT_OVERLAP = 0.25, 0.6
MIN_EXCLUDED_WEIGHT = 0.8  # of the head and the lower legs
MAX_FINGER_WEIGHT = 0.9
UPPER_ARM_CM = 30  # along a sleeve, from the top of its cap
TAPED_LINK_MULTIPLIER = 3  # neckline and shoulder seams are taped, so their links count this many times more


@dataclass(frozen=True)
class Fabric:
    """The fraction of its error that each kind of link corrects per step. The defaults are for jersey."""

    weft: float = 0.4
    shear: float = 0.015
    bend: float = 0.0015


@wp.kernel
@no_type_check
def _find_contact_planes(
    points: wp.array[wp.vec3], mesh: wp.uint64, normals: wp.array[wp.vec3], planes: wp.array[wp.vec4]
):
    """The plane of the skin nearest to each point. Past the rim of an open mesh there is none."""
    i = wp.tid()
    planes[i] = wp.vec4(0.0, 0.0, 0.0, -1.0)
    hit = wp.mesh_query_point_no_sign(mesh, points[i], COLLISION_RADIUS_CM)
    if hit.result:
        skin = wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v)
        normal = hit.u * normals[wp.mesh_get_index(mesh, 3 * hit.face)]
        normal += hit.v * normals[wp.mesh_get_index(mesh, 3 * hit.face + 1)]
        normal = wp.normalize(normal + (1.0 - hit.u - hit.v) * normals[wp.mesh_get_index(mesh, 3 * hit.face + 2)])
        offset = points[i] - skin
        if wp.length(offset) < 1.5 * wp.abs(wp.dot(offset, normal)) + 0.2:
            planes[i] = wp.vec4(normal[0], normal[1], normal[2], wp.dot(skin, normal) + SKIN_CLEARANCE_CM)


@wp.func
@no_type_check
def _resolve_collision(point: wp.vec3, previous: wp.vec3, plane: wp.vec4, max_depth: float, friction: float):
    normal = wp.vec3(plane[0], plane[1], plane[2])
    depth = wp.min(plane[3] - wp.dot(point, normal), max_depth)
    if depth <= 0.0:
        return point
    slide = point - previous - normal * wp.dot(point - previous, normal)
    return point + depth * normal - slide * wp.min(1.0, friction * depth / (wp.length(slide) + 1e-9))


@wp.kernel
@no_type_check
def _simulate_round(
    points: wp.array[wp.vec3],
    previous: wp.array[wp.vec3],
    links: wp.array[wp.vec2i],
    springs: wp.array[wp.vec2],
    primary_planes: wp.array[wp.vec4],
    secondary_planes: wp.array[wp.vec4],
    max_corrections: wp.array[float],
    centered_indices: wp.array[int],
    center_x: float,
    friction: float,
):
    """Run one round of Gauss-Seidel steps, in one thread. Each of `springs` is a rest length and a stiffness."""
    for _step in range(STEPS_PER_ROUND):
        for i in range(points.shape[0]):
            point = points[i]
            points[i] = point + DAMPING * (point - previous[i]) - wp.vec3(0.0, 0.0, GRAVITY_CM_PER_S2 * STEP_S * STEP_S)
            previous[i] = point
        for k in range(links.shape[0]):
            link, spring = links[k], springs[k]
            span = points[link[1]] - points[link[0]]
            correction = span * (0.5 * spring[1] * (1.0 - spring[0] / (wp.length(span) + 1e-6)))
            points[link[0]] = points[link[0]] + correction
            points[link[1]] = points[link[1]] - correction
        for k in range(centered_indices.shape[0]):
            point = points[centered_indices[k]]
            points[centered_indices[k]] = wp.vec3(center_x, point[1], point[2])
        for i in range(points.shape[0]):  # between arm and torso, the part that the cloth covers has priority
            point = _resolve_collision(points[i], previous[i], secondary_planes[i], max_corrections[i], 0.0)
            points[i] = _resolve_collision(point, previous[i], primary_planes[i], COLLISION_RADIUS_CM, friction)


class Mannequin:
    """A posed body. The torso and the arms are separate collision meshes, because hanging arms intersect the torso."""

    def __init__(self, body_mesh: BodyMesh, bone_transforms: np.ndarray) -> None:
        self.body_mesh = body_mesh
        self.bone_transforms = bone_transforms
        self.points = apply_skinning(body_mesh.points, body_mesh.weights, bone_transforms)
        arm = body_mesh.sum_bone_weights(*ARM_BONES)
        is_excluded = body_mesh.sum_bone_weights("head", "eye", "lowerleg", "foot", "toe") > MIN_EXCLUDED_WEIGHT
        is_arm = (arm > ARM_WEIGHT_OVERLAP[0]) & (body_mesh.sum_bone_weights("finger") < MAX_FINGER_WEIGHT)
        parts = (arm < ARM_WEIGHT_OVERLAP[1]) & ~is_excluded, is_arm
        self._normals = _to_warp_array(compute_vertex_normals(self.points, body_mesh.faces), wp.vec3)
        points = _to_warp_array(self.points, wp.vec3)
        part_faces = [body_mesh.faces[part[body_mesh.faces].all(1)] for part in parts]
        self._meshes = [wp.Mesh(points, _to_warp_array(faces.ravel(), wp.int32)) for faces in part_faces]
        self._tree = KDTree(body_mesh.points)

    def drape_pattern(self, pattern: SewingPattern, fabric: Fabric) -> np.ndarray:
        """Return the rest positions (V, 3) of the pattern's vertices."""
        start = pattern.compute_initial_points(self.body_mesh)
        weights = self.body_mesh.weights[self._tree.query(start, 4)[1]].mean(1)
        start = apply_skinning(start, weights, self.bone_transforms)
        pairs, lengths, stiffness = _create_links(pattern, fabric)
        first_ends, second_ends = start[pairs.T]
        initial_lengths = np.linalg.norm(first_ends - second_ends, axis=1)
        points = _to_warp_array(start, wp.vec3)
        previous = _to_warp_array(start, wp.vec3)
        links = _to_warp_array(pairs, wp.vec2i)
        collar = np.array([piece.index[0, piece.index.shape[1] // 2] for piece in (pattern.front, pattern.back)])
        max_corrections = np.where(pattern.on_shoulder, COLLISION_RADIUS_CM, MAX_SECONDARY_CORRECTION_CM)
        constraints = _to_warp_array(max_corrections, wp.float32), _to_warp_array(collar, wp.int32)
        center_x = float(start[collar, 0].mean())
        planes = [wp.empty(len(start), wp.vec4, device="cpu") for _ in self._meshes]
        for round_index in range(ROUND_COUNT):
            for mesh, results in zip(self._meshes, planes, strict=True):
                wp.launch(_find_contact_planes, len(start), [points, mesh.id, self._normals, results], device="cpu")
            torso, arms = (results.numpy() for results in planes)
            contact_planes = np.where(pattern.on_sleeve[:, None], [arms, torso], [torso, arms])
            contacts = [_to_warp_array(values, wp.vec4) for values in contact_planes]  # primary, then secondary
            rest_lengths = initial_lengths + min(1, round_index / SEWING_ROUND_COUNT) * (lengths - initial_lengths)
            springs = _to_warp_array(np.c_[rest_lengths, stiffness], wp.vec2)
            friction = FRICTION * (round_index > SEWING_ROUND_COUNT + 2)
            arguments = [points, previous, links, springs, *contacts, *constraints, center_x, friction]
            wp.launch(_simulate_round, 1, arguments, device="cpu")
        return points.numpy().astype(float)

    def get_joint_position(self, name: str) -> np.ndarray:
        """Return the posed position (3,) of the joint at the start of the bone `name`."""
        return self.bone_transforms[list(self.body_mesh.joints).index(name)] @ [*self.body_mesh.joints[name], 1]

    def sleeves_enclose_arms(self, pattern: SewingPattern, cloth_points: np.ndarray) -> bool:
        """Return whether each sleeve encloses its arm with the seam inward. A very tight sleeve passes through it."""
        center_x = self.get_joint_position("spine01")[0]
        for sleeve, side in zip(pattern.sleeves, "RL", strict=True):
            bone_names = (f"{name}.{side}" for name in ("upperarm01", "lowerarm01", "wrist"))
            bones = np.array([self.get_joint_position(name) for name in bone_names])
            axis = np.linspace(bones[:-1], bones[1:], 30).reshape(-1, 3)
            ring_index = int(np.count_nonzero(sleeve.coordinates[:, 0, 1] < UPPER_ARM_CM)) - 1
            ring = cloth_points[sleeve.index[ring_index]]
            directions = normalize_vectors(ring - axis[np.linalg.norm(axis - ring.mean(0), axis=1).argmin()])
            if np.linalg.norm(np.cross(directions[:-1], directions[1:]).sum(0)) < np.pi:
                return False
            underarm = cloth_points[sleeve.index[:3, 0]]
            arm_points = axis[np.abs(axis[:30, 2] - underarm[:, 2:]).argmin(1)]
            if (np.abs(underarm[:, 0] - center_x) > np.abs(arm_points[:, 0] - center_x)).any():
                return False
        return True


def _create_links(pattern: SewingPattern, fabric: Fabric) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of vertices, with their lengths at rest and their stiffness. Links that skip a vertex resist bending."""
    stiffness_by_offset = {(2, 0): fabric.bend, (0, 2): fabric.bend, (1, 1): fabric.shear, (1, -1): fabric.shear}
    stiffness_by_offset |= {(0, 1): fabric.weft, (1, 0): 1.0}
    top_rows = [PatternPiece(panel.index[:1], panel.coordinates[:1]) for panel in (pattern.front, pattern.back)]
    groups = [(*seam.get_links(0, 2), fabric.bend) for seam in pattern.side_seams]
    groups += [(*row.get_links(0, 1), 1.0) for row in top_rows] * TAPED_LINK_MULTIPLIER
    for offset, stiffness in stiffness_by_offset.items():
        groups += [(*piece.get_links(*offset), stiffness) for piece in pattern.pieces]
    pair_groups, length_groups, stiffnesses = zip(*groups, strict=True)
    pairs = np.concatenate(pair_groups)
    lengths = np.concatenate(length_groups)
    order = np.random.default_rng(0).permutation(len(pairs))  # in any regular order the cloth drifts to one side
    return pairs[order], lengths[order], np.repeat(stiffnesses, list(map(len, pair_groups)))[order]


def _to_warp_array(values: np.ndarray, dtype: Any) -> Any:
    return wp.array(values, dtype=dtype, device="cpu")
