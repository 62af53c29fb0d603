"""Landmarks of one person, estimated by BlazePose from a square crop."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import SHOULDER_SPAN_CM, TORSO_LENGTH_CM
from hf_tryon.body.landmarks import CROP_CENTER, CROP_TOP, EARS, HIPS, SHOULDERS
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.drawing import draw_ellipse
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.resampling import crop_affine

CROP_SCALE = 2.5  # a crop's side over the distance between its two landmarks, as in MediaPipe
HEATMAP_WINDOW_PX = 14  # as in MediaPipe
HEATMAP_CONFIDENCE_RANGE = 0.3, 0.7
PROFILE_SHOULDER_SPAN_CM = 14  # with a smaller apparent span, the person is in profile or faces away
MIN_REVERSAL_SPAN_CM = 22

type Ellipse = tuple[tuple[float, float], tuple[float, float], tuple[int, int, int]]  # center and radii in cm, color
HEAD_ELLIPSES: list[Ellipse] = [
    ((0, -10), (5, 8), (190, 140, 115)),
    ((0, -21), (8.5, 10.5), (50, 35, 25)),
]  # neck, hair
FACE_ELLIPSES: list[Ellipse] = [
    ((0, -18), (7, 10), (205, 155, 130)),  # skin
    ((-3, -20), (1.5, 0.7), (30, 25, 25)),  # eyes
    ((3, -20), (1.5, 0.7), (30, 25, 25)),
    ((0, -16), (1.4, 0.5), (150, 100, 85)),  # nose
    ((0, -13), (2.3, 0.7), (150, 70, 70)),  # mouth
]


@dataclass(frozen=True)
class PoseCrop:
    """A rotated square, in image pixels. `up` is the vector from its center to the middle of its top edge."""

    center: np.ndarray
    up: np.ndarray

    def get_transform(self, side: int) -> np.ndarray:
        """The (2, 3) transform from a rendering of the crop with `side` pixels to the image."""
        axes = np.array([[-self.up[1], -self.up[0]], [self.up[0], -self.up[1]]])
        return np.column_stack([axes * 2 / side, self.center - axes.sum(1)])


@dataclass(frozen=True)
class Pose:
    """The landmarks of one person, indexed as in `landmarks`.

    Attributes:
        points: (39, 2) in image pixels.
        world_points: (39, 3) in cm from the hips, with z pointing away from the camera.
        visibility: (39,) probability that a landmark is visible.
        presence: Probability that the crop contains a person.
        neighbors: The people who are close enough to be confused with this one.
        detection_score: In [0, 1], how well a detected pose is supported by the parse of an upright person.
        is_occluded: Whether a neighbor is in front, so that the landmarks are held from an earlier frame.
        foreground_points: (N, 2) image pixels that cover this person and any others, if they have been segmented.
        descriptor: In a video, the color descriptor of the torso from before it overlapped a neighbor.
    """

    points: np.ndarray
    world_points: np.ndarray
    visibility: np.ndarray
    presence: float
    neighbors: tuple["Pose", ...] = ()
    detection_score: float = 1
    is_occluded: bool = False
    foreground_points: np.ndarray | None = None
    descriptor: np.ndarray | None = None

    def get_midpoint(self, pair: list[int]) -> np.ndarray:
        return self.points[pair].mean(0)

    def compute_distance_cm(self, other: "Pose") -> float:
        """Mean distance to `other` of the head, neck and hip centers, which a left-right swap does not change."""
        offsets = (other.points - self.points)[[EARS, SHOULDERS, HIPS]].mean(1)
        return float(np.linalg.norm(offsets, axis=1).mean() / self.px_per_cm)

    @property
    def next_crop(self) -> PoseCrop:
        center = self.points[CROP_CENTER]
        up = (self.points[CROP_TOP] - center) * CROP_SCALE / 2
        return PoseCrop(center, up if math.hypot(*up) > 1 else np.array([0.0, -1]))

    @property
    def spine_cosine(self) -> float:
        """1 for an upright torso, and -1 for an inverted one."""
        x, y = self.get_midpoint(HIPS) - self.get_midpoint(SHOULDERS)
        return math.cos(math.atan2(x, y))

    @property
    def facing_span_cm(self) -> float:
        """Apparent shoulder span: positive when facing the camera, and negative when facing away."""
        up = self.next_crop.up
        right, left = self.points[SHOULDERS]
        return float((left - right) @ (-up[1], up[0]) / math.hypot(*up) / self.px_per_cm)

    @cached_property
    def px_per_cm(self) -> float:
        """Scale for an average adult. If one of shoulder span and torso length is foreshortened, the other is used."""
        shoulder_scale = math.dist(*self.points[SHOULDERS]) / SHOULDER_SPAN_CM
        torso_scale = math.dist(self.get_midpoint(SHOULDERS), self.get_midpoint(HIPS)) / TORSO_LENGTH_CM
        return max((shoulder_scale + torso_scale) / 2, 0.95 * torso_scale, 0.9 * shoulder_scale, 1e-2)


def estimate_pose(
    model: BlazePoseModel, image: np.ndarray, prior: PoseCrop | Pose, allow_back_view: bool = False
) -> Pose:
    """Run the network once.

    Args:
        model: BlazePose.
        image: (H, W, 3) uint8 RGB.
        prior: The crop to use, or a previous estimate, which predicts one.
        allow_back_view: Whether a person whose head is out of frame may face away, once `prior` shows them in profile.
    """
    faces_away = allow_back_view and isinstance(prior, Pose) and prior.facing_span_cm < PROFILE_SHOULDER_SPAN_CM
    return _run_network(model, image, prior, HEAD_ELLIPSES + ([] if faces_away else FACE_ELLIPSES))


def verify_facing_direction(model: BlazePoseModel, image: np.ndarray, pose: Pose) -> Pose:
    """Reverse a headless `pose` if a pass without the synthetic head, which biases the network, clearly disagrees."""
    if pose.get_midpoint(EARS)[1] > 0:
        return pose
    unbiased = _run_network(model, image, pose, [])
    if unbiased.facing_span_cm * np.sign(pose.facing_span_cm) > -MIN_REVERSAL_SPAN_CM:
        return pose
    return estimate_pose(model, image, unbiased, allow_back_view=True)


@torch.inference_mode()
def _run_network(model: BlazePoseModel, image: np.ndarray, prior: PoseCrop | Pose, head: list[Ellipse]) -> Pose:
    side = model.config.image_size
    transform = (prior.next_crop if isinstance(prior, Pose) else prior).get_transform(side)
    crop = crop_affine(image, transform, side)
    if isinstance(prior, Pose):
        _draw_synthetic_head(crop, transform, prior, head)
    output = model(to_tensor(crop, model.device)[None])
    landmarks = output.landmarks[0]
    columns = [
        _refine_with_heatmaps(landmarks[:, :2], output.heatmaps[0], side),
        output.world_landmarks[0],
        landmarks[:, 3:4].sigmoid(),
        output.presence.expand(len(landmarks), 1),
    ]
    values = torch.cat(columns, 1).cpu().numpy().astype(float)  # one transfer from the device
    linear, translation = transform[:, :2], transform[:, 2]
    world_points = 100 * values[:, 2:5]
    world_points[:, :2] = world_points[:, :2] @ linear.T / max(math.hypot(*linear[:, 0]), 1e-9)
    return Pose(values[:, :2] @ linear.T + translation, world_points, values[:, 5], float(values[0, 6]))


def estimate_pose_iteratively(model: BlazePoseModel, image: np.ndarray, crop: PoseCrop, passes: int = 3) -> Pose:
    """Start from an approximate `crop`, and let each pass predict the crop of the next."""
    pose = estimate_pose(model, image, crop)
    for _ in range(passes - 1):
        pose = estimate_pose(model, image, pose)
    return pose


def _draw_synthetic_head(crop: np.ndarray, transform: np.ndarray, prior: Pose, ellipses: list[Ellipse]) -> None:
    """Draw a head on the part of `crop` that lies above the image.

    Without a head the network often averages the front and the back view into a collapsed skeleton.
    """
    centers = np.arange(len(crop)) + 0.5
    is_above_image = np.add.outer(transform[1, 1] * centers, transform[1, 0] * centers) + transform[1, 2] < 0
    if not is_above_image.any():
        return
    px_per_cm = prior.px_per_cm / math.hypot(*transform[:, 0])
    right, left = np.linalg.solve(transform[:, :2], (prior.points[SHOULDERS] - transform[:, 2]).T).T
    head = np.full_like(crop, 128)
    for center, radii, color in ellipses:
        draw_ellipse(head, (right + left) / 2 + np.multiply(center, px_per_cm), np.multiply(radii, px_per_cm), color)
    crop[is_above_image] = head[is_above_image]


def _refine_with_heatmaps(points: Tensor, heatmap_logits: Tensor, side: int) -> Tensor:
    """Move each regressed point toward the local centroid of its heatmap, in proportion to the heatmap's peak."""
    positions = torch.arange(heatmap_logits.shape[-1], device=points.device) * side / heatmap_logits.shape[-1]
    windows = torch.exp(-(((positions - points[..., None]) / HEATMAP_WINDOW_PX) ** 4))
    heatmaps = heatmap_logits.sigmoid() * windows[:, 0, None, :] * windows[:, 1, :, None]
    moments = torch.stack([heatmaps.sum(1) @ positions, heatmaps.sum(2) @ positions], 1)
    centroids = moments / (heatmaps.sum((1, 2))[:, None] + 1e-9)
    return points.lerp(centroids, linear_step(heatmaps.amax((1, 2)), *HEATMAP_CONFIDENCE_RANGE)[:, None])
