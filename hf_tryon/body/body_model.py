"""The fitted body of one person in one image."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import SIDE_SIGNS, TORSO_ROWS_CM
from hf_tryon.body.arm_fitting import Arm, fit_arms
from hf_tryon.body.arm_occlusion import MIN_TURNED_YAW_SINE, VISIBLE_HAND_AREA_RANGE_CM2
from hf_tryon.body.leg_fitting import Legs, fit_legs
from hf_tryon.body.mask_refinement import refine_segmentation
from hf_tryon.body.matting import Mattes
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import ArmAxis, Skeleton
from hf_tryon.body.torso_fitting import Torso, fit_torso
from hf_tryon.models.matting import MattingModel
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_tensor

MAX_PX_PER_CM = 16  # finer than a garment photo, so a larger person is rendered at this scale
MIN_FACING_COSINE = 0.5  # of the yaw; in profile, a reversal changes little
MIN_FACING_EVIDENCE_CM2 = 12
MIN_HANGING_DROP_CM, MAX_HANGING_INSET_CM = 18, 5.5  # of a wrist: below its elbow, and inside the torso's outline
HEAD_POINTS_CM = np.stack(np.meshgrid(np.arange(-4.0, 5), np.arange(-4.0, 7)), -1)  # from between the ears
NECK_POINTS_CM = np.stack(np.meshgrid(np.arange(-3.0, 4), np.arange(-16.0, 4)), -1)


@dataclass(frozen=True)
class Body:
    """`image` (3, H, W) is the crop of `box`, and defines the skeleton's pixels.

    Only lower garments need `legs`. Without a `matting_model`, the mattes keep the parser's edges.
    """

    box: BoundingBox
    image: Tensor
    segmentation: Segmentation
    skeleton: Skeleton
    torso: Torso
    arms: tuple[Arm, Arm]
    legs: Legs | None = None
    matting_model: MattingModel | None = None

    @classmethod
    @torch.inference_mode()
    def from_class_probabilities(
        cls,
        image: np.ndarray,
        pose: Pose,
        box: BoundingBox,
        probabilities: Tensor,
        matting_model: MattingModel | None = None,
        max_px_per_cm: float = MAX_PX_PER_CM,
    ) -> Self:
        """Fit a body to `pose` and to the parser's `probabilities` (C, h, w) for `box` of the uint8 RGB `image`."""
        scale_factor = min(1, max_px_per_cm / pose.px_per_cm)
        size = np.maximum(np.round(box.size * scale_factor), 1)
        skeleton = Skeleton.from_pose(pose, box.origin, scale_factor)
        segmentation = Segmentation.from_class_probabilities(probabilities, skeleton, size, box.bottom < len(image))
        segmentation = refine_segmentation(segmentation, skeleton)
        skeleton = _resolve_facing_direction(skeleton, segmentation)
        torso = fit_torso(skeleton, segmentation)
        crop = to_tensor(box.crop_and_resize(image, *map(int, size)), probabilities.device)
        arms = fit_arms(skeleton, torso, segmentation)
        return cls(box, crop, segmentation, skeleton, torso, arms, matting_model=matting_model)

    def with_legs(self) -> Self:
        return self if self.legs else replace(self, legs=self.fitted_legs)

    @property
    def fitted_legs(self) -> Legs:
        return self.legs or fit_legs(self.skeleton, self.torso, self.segmentation)

    @property
    def px_per_cm(self) -> float:
        return self.skeleton.px_per_cm

    @cached_property
    def mattes(self) -> Mattes:
        return Mattes.from_body(self)

    @property
    def arm_joints(self) -> np.ndarray:
        """`Skeleton.arm_joints` (2, 4, 2) with the corrections of `arms`."""
        return self.skeleton.arm_joints + np.stack([arm.joint_offsets for arm in self.arms])

    @cached_property
    def arm_axes(self) -> list[ArmAxis]:
        return [ArmAxis.from_joints(joints, side) for side, joints in enumerate(self.arm_joints)]

    @cached_property
    def grid_cm(self) -> Tensor:
        """Body coordinates (2, H, W) of the pixels of `image`."""
        return self.skeleton.create_grid_cm(self.segmentation.image_size, self.image.shape[1:], self.image.device)

    @cached_property
    def segmentation_grid_cm(self) -> Tensor:
        """Body coordinates (2, h, w) of the cells of `segmentation`."""
        shape = self.segmentation.probabilities.shape[1:]
        return self.skeleton.create_grid_cm(self.segmentation.image_size, shape, self.image.device)

    def create_coarse_grid_cm(self, box: BoundingBox, stride: int) -> Tensor:
        """Body coordinates (2, h, w) of the blocks of `stride` pixels in `box` of `image`."""
        columns, rows = np.ceil(box.size / stride).astype(int)
        skeleton = replace(self.skeleton, origin=self.skeleton.origin - box.origin)
        return skeleton.create_grid_cm(stride * np.array([columns, rows]), (rows, columns), self.image.device)

    def sample_labels(self, points_cm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `Region` at each of `points_cm` (H, W, 2), and whether the point lies on an arm or a sleeve."""
        return self.segmentation.sample_labels(self.skeleton.to_px(points_cm))

    def has_hand_behind_hip(self, side: int) -> bool:
        """Whether an arm hangs beside the torso, with most of its hand behind the hip or in a side pocket."""
        arm, (elbow, wrist) = self.arms[side], self.arm_joints[side, 1:3]
        inset_cm = SIDE_SIGNS[side] * (np.interp(wrist[1], TORSO_ROWS_CM, self.torso.body_sides[side]) - wrist[0])
        is_hanging = wrist[1] - elbow[1] > MIN_HANGING_DROP_CM and inset_cm < MAX_HANGING_INSET_CM
        is_hidden = arm.in_front[1] < 0.5 and arm.hand_area_cm2 < VISIBLE_HAND_AREA_RANGE_CM2[0]
        return bool(is_hanging and is_hidden and abs(math.sin(self.skeleton.yaw)) < MIN_TURNED_YAW_SINE)

    def contains_point(self, point_cm: np.ndarray) -> bool:
        """Whether a point in body coordinates is inside `image`."""
        point = self.skeleton.to_px(point_cm)
        return bool(((point >= 0) & (point < self.segmentation.image_size)).all())


def _resolve_facing_direction(skeleton: Skeleton, segmentation: Segmentation) -> Skeleton:
    """The pose may be reversed. A head without a face is seen from behind, and so is a headless neck under hair."""
    if abs(math.cos(skeleton.yaw)) < MIN_FACING_COSINE:
        return skeleton
    if skeleton.to_px(skeleton.head_center)[1] > 0:
        labels = segmentation.sample_labels(skeleton.to_px(skeleton.head_center + HEAD_POINTS_CM))[0]
        is_reversed = skeleton.faces_camera and Region.FACE not in labels and (labels == Region.HAIR).mean() > 0.5
    else:
        labels = segmentation.sample_labels(skeleton.to_px(NECK_POINTS_CM))[0]
        back_evidence = (labels == Region.HAIR).sum() - select_regions(labels, Region.FACE, Region.SKIN).sum()
        is_reversed = back_evidence * np.sign(math.cos(skeleton.yaw)) > MIN_FACING_EVIDENCE_CM2
    return replace(skeleton, yaw=math.pi - skeleton.yaw) if is_reversed else skeleton
