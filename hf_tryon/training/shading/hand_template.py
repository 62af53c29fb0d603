"""The template of a relaxed hand, ray-traced from a signed distance field. The training photos do not resolve fingers.

Points are in cm from the wrist: x toward the little finger, y toward the fingertips, and z out of the back of the hand.
A sphere is a point and its radius, and a bone is the convex hull of two spheres.
"""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from hf_tryon.body.anthropometry import WRIST_CM
from hf_tryon.garment.structures import create_panel_grid
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.rendering.part_frames import HAND_PANEL_ORIGIN_CM, HAND_PANEL_SIZE_CM, MAP_PX_PER_CM

# From the index finger to the little finger.
CARPALS = np.array([[-1, 1.8, 0.1, 1.25], [-0.2, 1.8, 0.2, 1.2], [0.5, 1.8, 0.1, 1.2], [1.2, 1.8, -0.2, 1.25]])
KNUCKLES = np.array([[-2.4, 8.4, 0.2, 1.15], [-0.5, 8.6, 0.5, 1.15], [1.3, 8.2, 0.3, 1.05], [2.85, 7.5, -0.2, 1]])
PHALANX_LENGTHS_CM = np.array([[4.2, 2.4, 1.6], [4.6, 2.7, 1.7], [4.3, 2.6, 1.7], [3.4, 1.9, 1.5]])
FLEXION_DEGREES = np.array([[8, 18, 10], [12, 26, 12], [16, 32, 14], [16, 36, 16]])  # at each joint
SPREAD_DEGREES = np.array([0, 0.5, 1, 4])
FINGER_TAPER = np.array([0.82, 0.69, 0.58])  # the radius of each further joint and of the tip, over the knuckle's
THUMB = np.array([[-1.3, 2.2, -0.5, 1.35], [-3, 5.6, -1.2, 1], [-3.9, 8.5, -1.7, 0.96], [-4.5, 10.7, -1.9, 0.74]])
FOREARM_AND_PALM = np.array([
    [[-0.9, -7, 0, 1.9], [-1.1, 0.2, 0, 1.35]],
    [[0, -7, 0.1, 1.9], [0, 0.2, 0.1, 1.35]],
    [[0.9, -7, 0, 1.8], [1.1, 0.2, 0, 1.3]],
    [[-1.9, 3.6, -0.1, 1.2], [-2.7, 6.6, -0.5, 1.05]],  # the muscle between thumb and index finger
    [[1.6, 2.6, -0.6, 1.3], [2.6, 6, -0.7, 1.1]],  # the edge of the palm
])  # fmt: skip
PALM_BLEND_CM, WEB_BLEND_CM, FINGER_BLEND_CM = 0.3, 0.15, 0.05  # of the smooth union

VIEW_DEGREES = 28  # about the forearm, from the back of the hand toward the thumb
LIGHT_DIRECTION = 0.15, -0.35, 0.92
AMBIENT_LIGHT = 0.45
OCCLUSION_DISTANCES_CM = 0.3, 0.7, 1.4
CAMERA_DISTANCE_CM = 4
RAY_STEP_COUNT = 20
ANTIALIASING_SIGMA_PX = 0.6
WRINKLE_RADIUS_CM, WRINKLE_PERIOD_CM, WRINKLE_DEPTH = 0.45, 0.4, 0.17
NAIL_RADIUS_CM, NAIL_SHADING = 0.55, 0.13


def render_hand_template() -> Tensor:
    """Return the log shading and the alpha (2, H, W) over the hand's panel."""
    fingers = torch.tensor(_pose_fingers()).float()
    rotation = torch.tensor(Rotation.from_euler("y", VIEW_DEGREES, degrees=True).as_matrix()).float()
    x, y = create_panel_grid(HAND_PANEL_ORIGIN_CM, HAND_PANEL_SIZE_CM, MAP_PX_PER_CM, fingers.device)
    points = torch.stack([x, y - WRIST_CM, torch.full_like(x, CAMERA_DISTANCE_CM)], -1) @ rotation
    for _ in range(RAY_STEP_COUNT):
        points -= _compute_distance(points, fingers).clamp(max=1)[..., None] * rotation[2]
    distance = _compute_distance(points.requires_grad_(), fingers)
    normals = F.normalize(torch.autograd.grad(distance.sum(), points)[0], dim=-1)
    points, alpha = points.detach(), (distance < FINGER_BLEND_CM).float()[None]

    diffuse = (normals @ (rotation.new_tensor(LIGHT_DIRECTION) @ rotation)).clamp(min=0)
    visibility = torch.stack(
        [_compute_distance(points + cm * normals, fingers) / cm for cm in OCCLUSION_DISTANCES_CM]
    ).sum(0)
    light = (AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * diffuse) * (1 + visibility.clamp(min=0))
    shading = (light.log() + _compute_markings(points, fingers))[None]
    shading = inpaint_push_pull(shading, alpha).lerp(shading, alpha)
    return gaussian_blur(torch.cat([shading - compute_mean_color(shading, alpha), alpha]), ANTIALIASING_SIGMA_PX)


def _pose_fingers() -> np.ndarray:
    """Return the spheres (5, 4, 4) at the joints and the tip of the thumb and of each finger."""
    flexion, spread = np.radians(FLEXION_DEGREES.cumsum(1)), np.radians(SPREAD_DEGREES)[:, None]
    directions = np.stack([np.sin(spread) * np.cos(flexion), np.cos(spread) * np.cos(flexion), -np.sin(flexion)], -1)
    joints = KNUCKLES[:, None, :3] + (PHALANX_LENGTHS_CM[..., None] * directions).cumsum(1)
    spheres = np.dstack([joints, KNUCKLES[:, 3:] * FINGER_TAPER])
    return np.concatenate([THUMB[None], np.concatenate([KNUCKLES[:, None], spheres], 1)])


def _compute_distance(points: Tensor, fingers: Tensor) -> Tensor:
    """Return the signed distance of `points` (..., 3) from the hand. Only the palm is blended widely."""
    palm_bones = np.concatenate([FOREARM_AND_PALM, np.stack([CARPALS, KNUCKLES], 1), THUMB[None, :2]])
    palm = _blend_distances(_compute_bone_distances(points, *points.new_tensor(palm_bones).unbind(1)), PALM_BLEND_CM)
    phalanges = _compute_bone_distances(points, fingers[:, :-1].flatten(0, 1), fingers[:, 1:].flatten(0, 1))
    return _blend_distances(torch.stack([palm, _blend_distances(phalanges, FINGER_BLEND_CM)], -1), WEB_BLEND_CM)


def _compute_bone_distances(points: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
    """Return the signed distances (..., N) of `points` (..., 3) from the bones between the spheres (N, 4)."""
    offsets, axes = points[..., None, :] - starts[:, :3], (ends - starts)[:, :3]
    fractions = ((offsets * axes).sum(-1) / axes.square().sum(-1)).clamp(0, 1)
    return (offsets - fractions[..., None] * axes).norm(dim=-1) - starts[:, 3].lerp(ends[:, 3], fractions)


def _blend_distances(distances: Tensor, width_cm: float) -> Tensor:
    return -width_cm * (-distances / width_cm).logsumexp(-1)


def _compute_markings(points: Tensor, fingers: Tensor) -> Tensor:
    """Return the log albedo of the wrinkles on the back of each finger joint, and of the nails."""
    tangents = F.normalize(fingers[:, 1:, :3] - fingers[:, :-1, :3], dim=-1)
    backs = F.normalize(torch.linalg.cross(points.new_tensor([1, 0, 0]).expand_as(tangents), tangents), dim=-1)
    offsets = points[..., None, None, :] - fingers[:, 1:, :3] - fingers[:, 1:, 3:] * backs
    distances, along = offsets.norm(dim=-1), (offsets * tangents).sum(-1)
    wrinkles = (-(distances / WRINKLE_RADIUS_CM).square() / 2).exp() * (torch.pi * along / WRINKLE_PERIOD_CM).cos() ** 2
    nails = linear_step(distances[..., -1], NAIL_RADIUS_CM, 0.8 * NAIL_RADIUS_CM)
    return NAIL_SHADING * nails.sum(-1) - WRINKLE_DEPTH * wrinkles[..., :-1].sum((-2, -1))
