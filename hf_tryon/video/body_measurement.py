"""Recurrent body fitting on the keyframes of a shot, with temporal smoothing and few passes of the encoder."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import HumanParser, sample_foreground_points
from hf_tryon.body.instance_separation import remove_neighbors
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.media import Frame
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.optical_flow import FlowField
from hf_tryon.ops.resampling import create_unit_grid, downsample_image, sample_image
from hf_tryon.video.temporal_smoothing import REFERENCE_FRAME_S, compute_ema_rate, compute_motion_cm, update_ema

VIDEO_PATCH_COUNT = 320
VIDEO_MAX_PX_PER_CM = 8  # about that of a garment photo; it bounds the time and memory of a keyframe
COORDINATES_PER_PATCH = 4  # along each axis
# The encoder runs again when one of these has accumulated: seconds, cm of joint motion, and cm2 of new content.
MAX_CONTEXT_DRIFT = np.array([1.2, 16, 100])
# The body shape's EMA rate rises with the motion per reference frame, so a still body keeps its shape.
MOTION_RANGE_CM = 0.15, 0.8
SHAPE_RATE_RANGE = 0.1, 0.55
PROBABILITY_RATE = 0.7


@dataclass(frozen=True)
class _ParserContext:
    """The encoder's `features`, and the `coordinates` (2, h, w) in them of each point of the current box.

    Only the coordinates are warped from frame to frame, because repeated warping would blur the features.
    """

    features: Tensor
    coordinates: Tensor
    drift: np.ndarray | float = 0

    @classmethod
    def from_frame(cls, parser: HumanParser, frame: Frame, pose: Pose, box: BoundingBox) -> Self:
        features = parser.encode_context(frame.rgb, box, VIDEO_PATCH_COUNT, pose)
        height, width = (COORDINATES_PER_PATCH * length for length in features.shape[1:])
        return cls(features, create_unit_grid(height, width, features.device))

    def decode_probabilities(self, parser: HumanParser, frame: Frame, pose: Pose, box: BoundingBox) -> Tensor:
        features = sample_image(self.features, downsample_image(self.coordinates, COORDINATES_PER_PATCH))
        return remove_neighbors(parser.decode_probabilities(frame.rgb, box, features), frame.rgb, box, pose)


@dataclass(frozen=True)
class BodyObservation:
    """The `body` in one keyframe, with the recurrent state for the next."""

    frame: Frame
    pose: Pose
    body: Body
    context: _ParserContext
    has_rejected_reversal: bool = False
    motion_cm: float = 0

    @classmethod
    def from_frame(cls, parser: HumanParser, frame: Frame, pose: Pose, box: BoundingBox, include_legs: bool) -> Self:
        context = _ParserContext.from_frame(parser, frame, pose, box)
        probabilities = context.decode_probabilities(parser, frame, pose, box)
        body = _fit_body(parser, frame, pose, box, probabilities)
        return cls(frame, pose, body.with_legs() if include_legs else body, context)

    def measure_next(
        self, parser: HumanParser, frame: Frame, pose: Pose, box: BoundingBox, motion: FlowField, new_area_cm2: float
    ) -> Self:
        """Measure the next keyframe. `motion` leads from `frame` to this one, and leaves `new_area_cm2` unexplained."""
        previous = self.body
        previous_probabilities = previous.segmentation.class_probabilities
        interval_s = max(abs(frame.time_s - self.frame.time_s), REFERENCE_FRAME_S)
        motion_cm = compute_motion_cm(self.pose, pose, previous.legs is not None)
        if motion.box != box:
            motion = FlowField.from_images(frame.rgb, self.frame.rgb, box)
        drift = self.context.drift + np.array([interval_s, motion_cm, new_area_cm2])
        if (drift < MAX_CONTEXT_DRIFT).all() and not (pose.is_occluded or self.pose.is_occluded):
            size = tuple(COORDINATES_PER_PATCH * length for length in box.get_grid_size(VIDEO_PATCH_COUNT)[::-1])
            coordinates = motion.warp_tensor(self.context.coordinates, previous.box, size)[0]
            context = _ParserContext(self.context.features, coordinates, drift)
        else:
            points = motion.find_source_points(sample_foreground_points(previous_probabilities, previous.box))
            context = _ParserContext.from_frame(parser, frame, replace(pose, foreground_points=points), box)
        probabilities = context.decode_probabilities(parser, frame, pose, box)
        warped, confidence = motion.warp_tensor(previous_probabilities, previous.box, probabilities.shape[1:])
        probabilities = probabilities.lerp(warped, confidence * (1 - PROBABILITY_RATE))

        body = _fit_body(parser, frame, pose, box, probabilities)
        skeleton = body.skeleton
        # Nobody turns around between two keyframes. A reversal is accepted when the next keyframe confirms it.
        is_reversed = math.cos(previous.skeleton.yaw) * math.cos(skeleton.yaw) < -0.25
        is_rejected = is_reversed and not self.has_rejected_reversal
        if is_rejected:
            skeleton = replace(skeleton, yaw=math.pi - skeleton.yaw)
        reference_rate = np.interp(motion_cm * REFERENCE_FRAME_S / interval_s, MOTION_RANGE_CM, SHAPE_RATE_RANGE)
        rate = compute_ema_rate(float(reference_rate), interval_s)
        torso, arms = update_ema((previous.torso, previous.arms), (body.torso, body.arms), rate)
        legs = previous.legs and update_ema(previous.legs, body.fitted_legs, rate)
        body = replace(body, skeleton=skeleton, torso=torso, arms=arms, legs=legs)
        return type(self)(frame, pose, body, context, is_rejected, motion_cm)


def _fit_body(parser: HumanParser, frame: Frame, pose: Pose, box: BoundingBox, probabilities: Tensor) -> Body:
    return Body.from_class_probabilities(frame.rgb, pose, box, probabilities, parser.matting_model, VIDEO_MAX_PX_PER_CM)
