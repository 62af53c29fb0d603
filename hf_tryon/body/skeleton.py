"""The joints of a pose in body coordinates, and the smooth limb axes through them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import ClassVar, Self

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body import landmarks
from hf_tryon.body.anthropometry import (
    ANKLE_CM,
    ARM_POSITIONS_CM,
    CROTCH_CM,
    ELBOW_CM,
    FINGERTIP_CM,
    KNEE_CM,
    LEG_POSITIONS_CM,
    SIDE_SIGNS,
    SLEEVE_CAP_CM,
    STANDING_LEG_JOINTS_CM,
    WRIST_CM,
)
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.ops.curve_fitting import interpolate_points

YAW_NOISE = math.radians(12)  # BlazePose's typical error for people who face the camera
HEADING_PRIOR_CM = 5  # added along the pelvis to a leg bone, which has no heading if it points at the camera
LEG_VISIBILITY_RANGE = 0.05, 0.4  # over which a leg's landmarks replace the standing pose
MIN_LEG_LANDMARK_WEIGHT = 0.15
SEATED_THIGH_DROP_CM = 18, 30  # of the knees below the hips along the spine: seated, and standing with bent legs
CAP_TILT_BY_ABDUCTION = [30, 100, 190, 240], [0, 42, 100, 0]  # in degrees; a raised arm pushes the cap toward the neck
KNUCKLE_WEIGHT = 0.5  # relative to the forearm, in the direction of a hand
ARM_BEND_SIGMA_CM, ARM_NORMAL_SIGMA_CM = 2.2, 3
LEG_BEND_SIGMA_CM, LEG_NORMAL_SIGMA_CM = 2.5, 6
KNEE_ORDER_WEIGHT = 0.2  # relative to the hip, in ordering the legs by x


@dataclass(frozen=True)
class Skeleton:
    """A body coordinate system, and the joints in it.

    Attributes:
        origin: (2,) midpoint of the shoulder joints, in pixels.
        axes: (2, 2) rows are 1 cm along x and along y, in pixels.
        arm_joints: (2, 4, 2) shoulder, elbow, wrist and knuckles.
        head_center: (2,) midpoint of the ears.
        elbow_visibility: (2,) in [0, 1].
        yaw: Radians; 0 when facing the camera, and positive as the chest turns toward +x.
        leg_joints: (2, 4, 2) hip, knee, ankle and toes.
        stride_cm: How much nearer to the camera the +x leg is than the other.
    """

    origin: np.ndarray
    axes: np.ndarray
    arm_joints: np.ndarray
    head_center: np.ndarray
    elbow_visibility: np.ndarray
    yaw: float
    leg_joints: np.ndarray = field(default_factory=STANDING_LEG_JOINTS_CM.copy)
    stride_cm: float = 0

    @classmethod
    def from_pose(cls, pose: Pose, crop_origin: np.ndarray, scale_factor: float) -> Self:
        """The skeleton in an image that was cropped at `crop_origin` and then resized by `scale_factor`."""
        origin = pose.get_midpoint(landmarks.SHOULDERS)
        spine = _normalize_vector(pose.get_midpoint(landmarks.HIPS) - origin)
        axes = np.array([[spine[1], -spine[0]], spine])
        points = (pose.points - origin) @ axes.T / pose.px_per_cm
        knuckles = (points[landmarks.INDEX_FINGERS] + points[landmarks.LITTLE_FINGERS]) / 2
        arms = np.stack([*points[[landmarks.SHOULDERS, landmarks.ELBOWS, landmarks.WRISTS]], knuckles], 1)
        arm_order = np.argsort(arms[:, 0, 0])
        sides = pose.world_points[landmarks.SHOULDERS] + pose.world_points[landmarks.HIPS]
        span = sides[1] - sides[0]
        yaw = math.atan2(span[2], span[:2] @ axes[0])
        leg_indices = np.array([landmarks.HIPS, landmarks.KNEES, landmarks.ANKLES, landmarks.TOES]).T
        leg_indices = leg_indices[np.argsort(points[leg_indices[:, :2], 0] @ [1, KNEE_ORDER_WEIGHT])]
        leg_depths = pose.world_points[leg_indices[:, 1:3], 2].mean(1)
        return cls(
            origin=(origin - crop_origin) * scale_factor,
            axes=axes * pose.px_per_cm * scale_factor,
            arm_joints=arms[arm_order],
            head_center=points[landmarks.EARS].mean(0),
            elbow_visibility=pose.visibility[landmarks.ELBOWS][arm_order],
            yaw=yaw - YAW_NOISE * math.tanh(math.sin(yaw) / YAW_NOISE) * math.cos(yaw),
            leg_joints=_regularize_legs(points[leg_indices], pose.visibility[leg_indices]),
            stride_cm=float(leg_depths[0] - leg_depths[1]),
        )

    @property
    def px_per_cm(self) -> float:
        return math.hypot(*self.axes[0])

    @property
    def hip_center(self) -> np.ndarray:
        return self.leg_joints[:, 0].mean(0)

    @property
    def faces_camera(self) -> bool:
        """Whether `yaw` is within 90 degrees of a front view."""
        return math.cos(self.yaw) > 0

    @property
    def is_collapsed(self) -> bool:
        """Whether the ears lie below the shoulders, as when BlazePose shrinks a cropped person to fit its input."""
        return bool(self.head_center[1] > 0)

    @property
    def gravity(self) -> np.ndarray:
        """The image's downward direction (2,), as a unit vector."""
        return self.axes[:, 1] / self.px_per_cm

    @property
    def seated_weight(self) -> float:
        """0 for a standing person, and 1 if both thighs point forward or sideways."""
        return float(np.interp(np.diff(self.leg_joints[:, :2, 1]).max(), SEATED_THIGH_DROP_CM, [1, 0]))

    @property
    def gravity_angle(self) -> float:
        """Direction of the image's downward axis, in radians from +y toward +x."""
        return math.atan2(*self.axes[:, 1])

    def to_px(self, points_cm: np.ndarray) -> np.ndarray:
        """Convert points (..., 2) from body coordinates to pixels."""
        return (points_cm.reshape(-1, 2) @ self.axes).reshape(points_cm.shape) + self.origin

    def create_grid_cm(self, image_size: np.ndarray, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """Body coordinates (2, *shape) of the cell centers of a grid over `image_size` (width, height) pixels."""
        inverse_axes = self.axes / self.px_per_cm**2
        x_terms, y_terms = (
            inverse_axes[:, axis, None] * ((np.arange(count) + 0.5) * image_size[axis] / count - self.origin[axis])
            for axis, count in enumerate(shape[::-1])
        )
        row, column = (torch.tensor(terms, dtype=torch.float32, device=device) for terms in (x_terms, y_terms))
        return row[:, None] + column[..., None]

    def sample_arm_bones(self, count_per_bone: int) -> np.ndarray:
        """Points (N, 2) along the bones of both arms."""
        return np.linspace(self.arm_joints[:, :-1], self.arm_joints[:, 1:], count_per_bone).reshape(-1, 2)


@dataclass(frozen=True)
class LimbAxis:
    """`points` (N, 2) and unit `normals` (N, 2) of a limb's axis, at each of `axial_positions`."""

    axial_positions: ClassVar[np.ndarray]
    points: np.ndarray
    normals: np.ndarray

    def get_points(self, positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Points (len(positions), len(offsets), 2) at axial `positions` and lateral `offsets`, both in cm."""
        table = interpolate_points(positions, self.axial_positions, np.hstack([self.points, self.normals]))
        return np.stack([table[:, axis, None] + offsets * table[:, 2 + axis, None] for axis in (0, 1)], -1)

    def fit_joint_offsets(
        self, knots: list[int], centers: np.ndarray, weight_factors: Sequence[np.ndarray], penalties: list[float]
    ) -> np.ndarray:
        """Lateral offsets (K, 2) of the last K joints at `knots` that fit the axis to the measured `centers` (N,).

        This is a ridge regression with K `penalties`. The sample weights are the product of `weight_factors`.
        """
        count = len(penalties)
        design = np.stack([np.interp(self.axial_positions, knots, basis) for basis in np.eye(len(knots))[-count:]], 1)
        weighted = reduce(np.multiply, weight_factors, design.T)
        distances = np.linalg.solve(weighted @ design + np.diag(penalties), weighted @ centers)
        return distances[:, None] * self.normals[self.axial_positions.searchsorted(knots[-count:])]


def measure_abduction_degrees(arm_joints: np.ndarray, side: int) -> float:
    """Return the angle of the upper arm from the spine: 0 if it hangs, and up to 270 as it is raised sideways."""
    outward, downward = (arm_joints[1] - arm_joints[0]) * (SIDE_SIGNS[side], 1)
    return 90 - math.degrees(math.atan2(downward, outward)) if outward > 0 or downward < 0 else 0


class ArmAxis(LimbAxis):
    """Starts above the shoulder, so that a sleeve cap moves with the yoke and bends into the arm.

    `normals` point outward on a hanging arm.
    """

    axial_positions = ARM_POSITIONS_CM

    @classmethod
    def from_joints(cls, joints: np.ndarray, side: int) -> Self:
        shoulder, elbow, wrist, knuckles = joints
        hand = _normalize_vector(
            _normalize_vector(wrist - elbow) + KNUCKLE_WEIGHT * _normalize_vector(knuckles - wrist)
        )
        fingertip = wrist + (FINGERTIP_CM - WRIST_CM) * hand
        tilt = math.radians(np.interp(measure_abduction_degrees(joints, side), *CAP_TILT_BY_ABDUCTION))
        cap = shoulder + SLEEVE_CAP_CM * np.array([SIDE_SIGNS[side] * math.sin(tilt), math.cos(tilt)])
        vertices = np.array([cap, shoulder, elbow, wrist, fingertip])
        knots = [SLEEVE_CAP_CM, 0, ELBOW_CM, WRIST_CM, FINGERTIP_CM]
        points = interpolate_points(ARM_POSITIONS_CM, knots, vertices)
        points = _get_smoothing_matrix(len(points), ARM_BEND_SIGMA_CM, keeps_ends=True) @ points
        headings = np.unwrap(np.arctan2(*np.diff(vertices, axis=0).T))
        normals = _compute_normals(
            headings[np.searchsorted(knots[1:-1], ARM_POSITIONS_CM, "right")], ARM_NORMAL_SIGMA_CM
        )
        return cls(points, SIDE_SIGNS[side] * normals)


class LegAxis(LimbAxis):
    """Starts on the torso and continues straight past the ankle. `normals` point toward +x on a standing leg."""

    axial_positions = LEG_POSITIONS_CM

    @classmethod
    def from_joints(cls, joints: np.ndarray, pelvis_tilt: float) -> Self:
        hip, knee, ankle = joints[:3]
        start, end = LEG_POSITIONS_CM[[0, -1]]
        pelvis = np.array([math.sin(pelvis_tilt), math.cos(pelvis_tilt)])
        thigh, shin = np.diff(joints[:3], axis=0) + HEADING_PRIOR_CM * pelvis
        vertices = [hip + start * pelvis, hip, knee, ankle, ankle + (end - ANKLE_CM) * _normalize_vector(shin)]
        points = interpolate_points(LEG_POSITIONS_CM, [start, 0, KNEE_CM, ANKLE_CM, end], np.array(vertices))
        points = _get_smoothing_matrix(len(points), LEG_BEND_SIGMA_CM, keeps_ends=True) @ points
        headings = np.unwrap([pelvis_tilt, math.atan2(*thigh), math.atan2(*shin)])
        bone_indices = np.searchsorted([CROTCH_CM + 3, KNEE_CM], LEG_POSITIONS_CM)
        return cls(points, _compute_normals(headings[bone_indices], LEG_NORMAL_SIGMA_CM))

    def get_offset_curves(self, offsets: np.ndarray) -> np.ndarray:
        """Curves (..., N, 2) at lateral `offsets` (..., N) from the axis."""
        return self.points + offsets[..., None] * self.normals


@cache
def _get_smoothing_matrix(length: int, sigma: float, keeps_ends: bool = False) -> np.ndarray:
    """A Gaussian filter (length, length). Unless it `keeps_ends`, it shortens a curve."""
    matrix = gaussian_filter1d(np.eye(length), sigma, axis=0, mode="nearest")
    is_end = np.minimum(np.arange(length), np.arange(length)[::-1]) < 3 * sigma * keeps_ends
    return np.where(is_end[:, None], np.eye(length), matrix)


def _compute_normals(headings: np.ndarray, sigma: float) -> np.ndarray:
    headings = _get_smoothing_matrix(len(headings), sigma) @ headings
    return np.stack([np.cos(headings), -np.sin(headings)], 1)


def _regularize_legs(joints: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """Blend invisible bones toward a standing pose, because landmarks far out of frame are unreliable."""
    prior = np.diff(STANDING_LEG_JOINTS_CM, axis=1)
    weights = np.interp(visibility[:, 1:, None], LEG_VISIBILITY_RANGE, [MIN_LEG_LANDMARK_WEIGHT, 1])
    bones = prior + (np.diff(joints, axis=1) - prior) * weights
    return np.concatenate([joints[:, :1], bones], 1).cumsum(1)


def _normalize_vector(vector: np.ndarray) -> np.ndarray:
    length = math.hypot(*vector)
    return vector / length if length > 1e-6 else np.array([0.0, 1.0])
