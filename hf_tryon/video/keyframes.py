"""A rendered keyframe, and the flow of its new garment to the next keyframe."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist

from hf_tryon.body.anthropometry import TORSO_HALF_DEPTH_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.ops.optical_flow import (
    FLOW_PIXEL_COUNT,
    SupersampledImage,
    compute_gradients,
    create_thumbnail,
    warp_backward,
)
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.video.body_measurement import VIDEO_MAX_PX_PER_CM

MIN_CHANGE = 1.5  # gray levels; a smaller change is not propagated
GUARD_MARGIN_CM = 5  # how far from the edit the old garment can appear in an intermediate frame
OUTLINE_MARGIN_CM = 1.5  # of background that moves with the new garment, so that its outline does
FLOW_CELL_COUNT = 900
ANCHOR_RADIUS_CM = 3
DETAIL_PIXEL_COUNT = 4 * FLOW_PIXEL_COUNT  # enough for narrow stripes
MAX_SUPERSAMPLED_PX_PER_CM = 1.5 * VIDEO_MAX_PX_PER_CM  # above this, pasting the edit has already enlarged it
MATCH_WINDOW_CM = 3
MATCH_DAMPING = 30  # a squared gradient, in gray levels


@dataclass(frozen=True)
class KeyframeCrop:
    """A keyframe inside one box. Masks, `anchors` and `px_per_cm` are at the resolution of `thumbnail`.

    Attributes:
        rendered: The result.
        detail: The result in grayscale, with `DETAIL_PIXEL_COUNT` pixels.
        colors: A thumbnail of the result.
        thumbnail: The input frame.
        edit: Pixels that rendering changed.
        guard: `edit` with a margin of `GUARD_MARGIN_CM`.
        torso: New fabric and skin on the torso.
        limbs: New fabric and skin on the arms.
        unoccluded: Pixels into which `torso` and `limbs` may move: all but the rest of the person.
        anchors: (N, 2) corresponding points on the body.
    """

    rendered: SupersampledImage
    detail: np.ndarray
    colors: np.ndarray
    thumbnail: np.ndarray
    edit: np.ndarray
    guard: np.ndarray
    torso: np.ndarray
    limbs: np.ndarray
    unoccluded: np.ndarray
    anchors: np.ndarray
    px_per_cm: float

    def estimate_garment_flow(self, later: Self) -> np.ndarray:
        """Flow (h, w, 2) of the new garment to `later`: interpolated from the anchors, and refined on its texture.

        Optical flow alone is undetermined on plain fabric, and can be off by a period on stripes.
        """
        size = np.array(self.thumbnail.shape[1::-1])
        displacements = later.anchors - self.anchors
        columns, rows = BoundingBox(0, 0, *size).get_grid_size(FLOW_CELL_COUNT)
        centers = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) * size / (columns, rows)
        squared_distances_cm2 = cdist(centers, self.anchors, "sqeuclidean") / self.px_per_cm**2
        weights = 1 / (squared_distances_cm2 + ANCHOR_RADIUS_CM**2) ** 2
        flow = (weights @ displacements / weights.sum(1, keepdims=True)).reshape(rows, columns, 2).astype(np.float32)
        mask = cv2.resize(self.torso + self.limbs, (columns, rows), interpolation=cv2.INTER_AREA)
        for blur_size in (5, 3, 1):
            flow += self._compute_flow_update(later, flow, mask, blur_size)
        return cv2.resize(flow, size.tolist())

    def _compute_flow_update(self, later: Self, flow: np.ndarray, mask: np.ndarray, blur_size: int) -> np.ndarray:
        """One Lucas-Kanade step, with windows that are wide enough to keep the fabric from crumpling."""
        scale = len(self.detail) / len(self.thumbnail)
        warped = warp_backward(later.detail, cv2.resize(flow * scale, self.detail.shape[::-1]))
        x, y = compute_gradients(cv2.blur((self.detail + warped) / 2, (blur_size, blur_size)))
        error = cv2.blur(self.detail - warped, (blur_size, blur_size))
        sigma = MATCH_WINDOW_CM * self.px_per_cm * len(flow) / len(self.thumbnail)
        xx, xy, yy, xe, ye = (
            cv2.GaussianBlur(mask * cv2.resize(product, mask.shape[::-1], interpolation=cv2.INTER_AREA), (0, 0), sigma)
            for product in (x * x, x * y, y * y, x * error, y * error)
        )
        damping = MATCH_DAMPING + 0.05 * (xx + yy)
        xx, yy = xx + damping, yy + damping
        return np.dstack([yy * xe - xy * ye, xx * ye - xy * xe]) / (scale * (xx * yy - xy**2))[..., None]


@dataclass(frozen=True, eq=False)
class Keyframe:
    """An input `frame` and its `rendered` result. `masks` cover `box`, in the order of the masks of `KeyframeCrop`."""

    frame: np.ndarray
    rendered: np.ndarray
    box: BoundingBox
    masks: tuple[np.ndarray, ...]
    anchors: np.ndarray
    px_per_cm: float

    @classmethod
    def from_rendering(cls, frame: np.ndarray, rendering: RenderOutput) -> Self:
        body, rendered = rendering.body, rendering.paste_into(frame)
        change = cv2.absdiff(frame[body.box.slices], rendered[body.box.slices])
        change = np.max(cv2.split(create_thumbnail(change, BoundingBox.from_shape(change.shape))), 0)
        probabilities = body.segmentation.probabilities
        fine_masks = torch.cat([rendering.edited, rendering.cloth + rendering.skin])
        on_arm = probabilities[Region.ARM] + body.segmentation.on_arm
        coarse_masks = torch.cat([probabilities[[Region.FACE, Region.BACKGROUND]], on_arm])
        resized = torch.cat([resize_image(masks, change.shape) for masks in (fine_masks, coarse_masks)])
        edited, new_content, face, background, arms = resized.cpu().numpy()

        def dilate_by_cm(mask: np.ndarray, radius_cm: float) -> np.ndarray:
            radius = max(1, round(radius_cm * body.px_per_cm * len(mask) / body.image.shape[1]))
            return dilate_array(mask.astype(np.float32), radius)

        edit = dilate_by_cm((change > MIN_CHANGE) | (edited > 0.02), 0)
        guard = dilate_by_cm(edit, GUARD_MARGIN_CM) * (face < 0.5)
        unoccluded = (background + edited).clip(0, 1)
        limbs = dilate_by_cm(new_content * arms.clip(0, 1), OUTLINE_MARGIN_CM) * unoccluded
        torso = (dilate_by_cm(new_content, OUTLINE_MARGIN_CM) * unoccluded - limbs).clip(0)
        scale = body.box.size / body.segmentation.image_size
        anchors = body.box.origin + body.skeleton.to_px(_get_anchors_cm(body)) * scale
        masks = edit, guard, torso, limbs, unoccluded
        return cls(frame, rendered, body.box, masks, anchors, body.px_per_cm * scale[0])

    def crop_to_box(self, box: BoundingBox) -> KeyframeCrop:
        thumbnail = create_thumbnail(self.frame, box)
        size = thumbnail.shape[:2]
        pixel_size = box.size / size[::-1]
        edit, guard, torso, limbs, unoccluded = (box.resample_from(self.box, mask, size) for mask in self.masks)
        colors = create_thumbnail(self.rendered, box, DETAIL_PIXEL_COUNT)
        detail = cv2.cvtColor(colors, cv2.COLOR_RGB2GRAY).astype(np.float32)
        factor: Literal[1, 2] = 1 if self.px_per_cm > MAX_SUPERSAMPLED_PX_PER_CM else 2
        images = SupersampledImage(self.rendered[box.slices], factor), detail, cv2.resize(colors, size[::-1]), thumbnail
        anchors = (self.anchors - box.origin) / pixel_size
        return KeyframeCrop(*images, edit, guard, torso, limbs, unoccluded, anchors, self.px_per_cm / pixel_size[0])


def _get_anchors_cm(body: Body) -> np.ndarray:
    """Points on the torso's sides, on its front, which moves sideways with the yaw, and along the limbs."""
    rows = np.s_[:22:3]
    left, right = body.torso.body_sides[:, rows]
    front = (left + right) / 2 + TORSO_HALF_DEPTH_CM * math.sin(body.skeleton.yaw)
    anchors = [np.c_[x, TORSO_ROWS_CM[rows]] for x in (left, front - 5, front + 5, right)]
    anchors += [body.torso.neck, body.torso.shoulders, *(axis.points[14:70:5] for axis in body.arm_axes)]
    if body.legs:
        anchors += [axis.points[30::6] for axis in body.legs.get_axes(body.skeleton.leg_joints)]
    return np.concatenate(anchors)
