"""Tracking of one person, and selection of the keyframes on which their body is fitted."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.landmarks import SHOULDERS
from hf_tryon.body.orientation import detect_upright_person
from hf_tryon.body.person_boxes import get_full_body_box, get_upper_body_box
from hf_tryon.body.person_detection import Identity, PersonDetector
from hf_tryon.body.person_instances import MIN_POSE_AGREEMENT, PersonInstance
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.body.quality_checks import get_quality_warnings
from hf_tryon.body.segmentation import Region
from hf_tryon.media import Frame
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.ops.optical_flow import MISMATCH_RESIDUAL, FlowField, compute_color_difference, create_thumbnail
from hf_tryon.video.body_measurement import BodyObservation
from hf_tryon.video.pose_tracking import add_descriptors, compute_torso_descriptor, track_pose
from hf_tryon.video.temporal_smoothing import compute_motion_cm, propagate_pose

# A frame becomes a keyframe when one of these limits is reached since the last keyframe.
MAX_INTERMEDIATE_FRAME_COUNT = 14
MAX_MOTION_CM = 5
MAX_NEW_AREA_CM2 = 40  # about a third of a hand, within `CLOTHING_MARGIN_CM` of the clothing
CLOTHING_MARGIN_CM = 4

DETECTION_INTERVAL_S = 0.3  # while nobody is tracked
STATIC_DETECTION_INTERVAL_S = 2.0  # while nothing moves either
NEIGHBOR_SEARCH_INTERVALS_S = 0.05, 1.0  # minimum and maximum, while an untracked person seems to be in the box
MIN_ORIENTATION_SCORE = 0.75  # of a detection that decides the orientation
ORIENTATION_SEARCH_INTERVAL_S = 2.0  # while the parse shows someone who has no pose
MAX_OCCLUSION_S = 3.0
MAX_POSE_JUMP_CM = 12  # from the prediction
MAX_LOG_SCALE_JUMP = 0.22
MIN_UNCHANGED_FRACTION = 0.3  # of a person who has stayed in place
MAX_NEIGHBOR_SIMILARITY = 0.8
MIN_SCENE_CHANGE = 0.04  # mean color difference that triggers detection before the interval ends
SCENE_CUT_RESIDUAL = 0.06  # mean of `FlowField.residual`; fast dancing gives about half of this
MAX_PASSER_BY_DIFFERENCE = 0.25  # of the thumbnails; more is a cut, even if a plain top still covers the same pixels
MAX_BACKTRACK_FRAME_COUNT = 20
TRACKED_SCORE_TOLERANCE = 0.15  # arms can cover the head of a person who is already tracked
EXIT_MARGIN_CM = 12  # from the neck to the side of the frame


@dataclass(frozen=True)
class TrackingResult:
    """A keyframe has a `body`, an intermediate frame has its `motion` to the last keyframe, and an empty frame neither.

    `new_shot` marks a keyframe whose body was detected anew, without temporal state. `motion_cm` is how far the
    joints of any other keyframe have moved since the last one.
    """

    frame: Frame
    body: Body | None = None
    motion: FlowField | None = None
    new_shot: bool = False
    motion_cm: float = 0


@dataclass(frozen=True)
class _Reference:
    """The last keyframe. `clothing_zone` is the part of its `thumbnail` in which new content affects the result."""

    measurement: BodyObservation
    thumbnail: np.ndarray
    clothing_zone: np.ndarray
    clothing_mask: np.ndarray

    @classmethod
    def from_measurement(cls, measurement: BodyObservation) -> Self:
        body = measurement.body
        thumbnail = create_thumbnail(measurement.frame.rgb, body.box)
        probabilities = body.segmentation.probabilities.cpu().numpy()
        regions = [Region.GARMENT, Region.ARM, Region.HAND] + ([Region.BELOW_GARMENT] if body.legs else [])
        clothing = cv2.resize(probabilities[regions].sum(0), thumbnail.shape[1::-1])
        face = cv2.resize(probabilities[Region.FACE], thumbnail.shape[1::-1])
        margin = round(CLOTHING_MARGIN_CM * measurement.pose.px_per_cm * thumbnail.shape[1] / body.box.size[0])
        return cls(measurement, thumbnail, dilate_array(clothing > 0.5, margin) & (face < 0.5), clothing > 0.5)

    def measure_unchanged_fraction(self, motion: FlowField) -> float:
        """The fraction of the clothing that has kept its position and its color."""
        difference = compute_color_difference(motion.thumbnail, self.thumbnail)
        return float((difference[self.clothing_mask] < MISMATCH_RESIDUAL).sum() / max(self.clothing_mask.sum(), 1))

    def measure_new_area_cm2(self, motion: FlowField) -> float:
        pixel_count = (motion.find_unexplained_pixels(self.thumbnail) & self.clothing_zone).sum()
        return float(pixel_count * motion.pixel_size.prod() / self.measurement.pose.px_per_cm**2)


@dataclass
class TrackingState:
    """The tracker's state for one video. `track_frame` only replaces fields, so it can run on a shallow copy."""

    identity: Identity = field(default_factory=Identity)
    include_legs: bool = False
    replaces_top: bool = True
    reference: _Reference | None = None
    quarter_turns: int = 0  # counterclockwise, applied to each frame so that the person is upright
    is_upright: bool = False  # whether a detection has confirmed `quarter_turns == 0`, which ends the search
    last_orientation_search_s: float = -math.inf
    intermediate_frame_count: int = 0
    last_motion: FlowField | None = None  # of the last frame, if that was an intermediate one
    last_detection_frame: Frame | None = None
    last_visible_s: float = 0
    last_neighbor_search_s: float = 0
    neighbor_search_interval_s: float = 0
    keyframe_count: int = 0
    warning_counts: Counter[str] = field(default_factory=Counter)
    queued_results: deque[TrackingResult] = field(default_factory=deque)
    empty_frames: deque[Frame] = field(default_factory=deque)  # follow the results, and await a late detection

    @property
    def warnings(self) -> tuple[str, ...]:
        """The quality warnings that apply to most of the keyframes so far."""
        return tuple(warning for warning, count in self.warning_counts.items() if 2 * count > self.keyframe_count)


@dataclass(frozen=True)
class Tracker:
    """With `max_intermediate_frame_count=0`, every frame that shows the person is a keyframe."""

    detector: PersonDetector
    max_intermediate_frame_count: int = MAX_INTERMEDIATE_FRAME_COUNT

    def track_frames(self, state: TrackingState, frames: Iterable[Frame]) -> Iterator[TrackingResult]:
        """Yield the results that are queued in `state`, and then one for each of `frames`, in order."""
        yield from _pop_all(state.queued_results)
        for frame in frames:
            self.add_frame(state, frame)
            yield from _pop_all(state.queued_results)
        yield from map(TrackingResult, _pop_all(state.empty_frames))

    def add_frame(self, state: TrackingState, frame: Frame) -> None:
        """Track `frame`, and queue the results that are final. A late detection is tracked backward to the entry."""
        result = self.track_frame(state, frame)
        if result.body or result.motion:
            state.queued_results += [*self._track_backward(replace(state), state.empty_frames), result]
            state.empty_frames.clear()
            return
        state.empty_frames.append(frame)
        if len(state.empty_frames) > MAX_BACKTRACK_FRAME_COUNT:
            state.queued_results.append(TrackingResult(state.empty_frames.popleft()))

    @torch.inference_mode()
    def track_frame(self, state: TrackingState, frame: Frame) -> TrackingResult:
        """Track the next frame, using earlier frames only."""
        frame = frame.rotate_to(state.quarter_turns)
        if state.reference is None:
            return self._detect_orientation(state, frame) if _is_detection_due(state, frame) else TrackingResult(frame)
        previous = state.reference.measurement
        box = previous.body.box
        thumbnail = create_thumbnail(frame.rgb, box)
        motion = FlowField.from_thumbnails(thumbnail, state.reference.thumbnail, box, state.last_motion)
        predicted = propagate_pose(previous.pose, motion)
        if motion.residual.mean() > SCENE_CUT_RESIDUAL and not previous.pose.is_occluded:
            return self._recover_track(state, frame, motion, predicted, after_cut=True)
        new_area_cm2 = state.reference.measure_new_area_cm2(motion)
        if (
            previous.pose.is_occluded
            or state.intermediate_frame_count >= self.max_intermediate_frame_count
            or new_area_cm2 >= MAX_NEW_AREA_CM2
            or compute_motion_cm(previous.pose, predicted, state.include_legs) >= MAX_MOTION_CM
        ):
            return self._track_keyframe(state, frame, previous, motion, predicted, new_area_cm2)
        state.intermediate_frame_count += 1
        state.last_motion = motion
        return TrackingResult(frame, motion=motion)

    def _track_keyframe(
        self,
        state: TrackingState,
        frame: Frame,
        previous: BodyObservation,
        motion: FlowField,
        predicted: Pose,
        new_area_cm2: float,
    ) -> TrackingResult:
        pose = track_pose(self.detector.pose_model, frame, previous, motion, predicted)
        # The network may find no pose for a person who is half out of frame, so the prediction is used there.
        width, neck_x = frame.rgb.shape[1], predicted.get_midpoint(SHOULDERS)[0]
        is_exiting = min(neck_x, width - neck_x) < EXIT_MARGIN_CM * predicted.px_per_cm
        pose = pose or (replace(predicted, neighbors=()) if is_exiting else None)
        if pose is None:
            return self._recover_track(state, frame, motion, predicted)
        # A cut within one pale studio leaves a small residual, but it changes the person's size.
        has_rescaled = abs(math.log(pose.px_per_cm / predicted.px_per_cm)) > MAX_LOG_SCALE_JUMP
        if has_rescaled and motion.residual.mean() > SCENE_CUT_RESIDUAL / 2 and not pose.neighbors:
            return self._recover_track(state, frame, motion, pose, after_cut=True)
        # During an occlusion, the flow follows the neighbor and predicts nothing.
        is_predictable = not (pose.is_occluded or (previous.pose.is_occluded and pose.neighbors))
        if is_predictable and predicted.compute_distance_cm(pose) > MAX_POSE_JUMP_CM:
            return self._recover_track(state, frame, motion, pose)
        if pose.is_occluded and abs(frame.time_s - state.last_visible_s) > MAX_OCCLUSION_S:
            return self._detect_person(state, frame)
        box = _get_box(state, pose, frame).apply_hysteresis(previous.body.box)
        measurement = previous.measure_next(self.detector.parser, frame, pose, box, motion, new_area_cm2)
        if pose.is_occluded:
            return _store_keyframe(state, measurement)

        instances = PersonInstance.extract_all(measurement.body.segmentation.class_probabilities, box)
        instance = max(instances, key=partial(PersonInstance.compute_pose_agreement, pose=pose), default=None)
        if instance is None or (not is_exiting and instance.contradicts_pose(pose, TRACKED_SCORE_TOLERANCE)):
            return self._recover_track(state, frame, motion, pose)
        is_interior_side = [box.left > 0, box.right < width]
        if any((other.touches_sides & is_interior_side).any() or other.subtract_pose(pose) for other in instances):
            if neighbors := self._find_neighbors(state, frame, pose, box):
                pose = replace(pose, neighbors=neighbors)
                measurement = previous.measure_next(self.detector.parser, frame, pose, box, motion, new_area_cm2)
                return _store_keyframe(state, measurement)
        else:
            state.neighbor_search_interval_s = 0
        if instance.compute_pose_agreement(pose) > MIN_POSE_AGREEMENT or (is_exiting and instance.touches_sides.any()):
            return _store_keyframe(state, measurement)
        return self._recover_track(state, frame, motion, pose)

    def _find_neighbors(self, state: TrackingState, frame: Frame, pose: Pose, box: BoundingBox) -> tuple[Pose, ...]:
        """Search with exponential backoff, because wide clothing looks like a neighbor for a whole shot."""
        if abs(frame.time_s - state.last_neighbor_search_s) < state.neighbor_search_interval_s:
            return ()
        state.last_neighbor_search_s = frame.time_s
        state.neighbor_search_interval_s = np.clip(2 * state.neighbor_search_interval_s, *NEIGHBOR_SEARCH_INTERVALS_S)
        return self.detector.find_neighbors(frame.rgb, pose, box)

    def _recover_track(
        self, state: TrackingState, frame: Frame, motion: FlowField, prior: Pose, after_cut: bool = False
    ) -> TrackingResult:
        """Continue after a tracking failure. If a passer-by caused it the pose is held, and otherwise detected anew."""
        assert state.reference is not None
        previous = state.reference.measurement
        pose, box = previous.pose, previous.body.box
        probabilities = self.detector.parse_image(frame.rgb)
        difference = compute_color_difference(motion.thumbnail, state.reference.thumbnail)  # flow can explain a zoom
        is_gradual = not after_cut or difference.mean() < MAX_PASSER_BY_DIFFERENCE
        if is_gradual and state.reference.measure_unchanged_fraction(motion) > MIN_UNCHANGED_FRACTION:
            descriptor = compute_torso_descriptor(previous.frame.rgb, pose)
            neighbors = tuple(
                other
                for other in self.detector.find_neighbors(frame.rgb, pose, box, prior, probabilities)
                # After a cut to a closer view, the person seems to be their own neighbor.
                if not after_cut or compute_torso_descriptor(frame.rgb, other) @ descriptor < MAX_NEIGHBOR_SIMILARITY
            )
            if neighbors:
                pose = replace(pose, neighbors=neighbors, is_occluded=True)
                return _store_keyframe(state, previous.measure_next(self.detector.parser, frame, pose, box, motion, 0))
        return self._detect_person(state, frame, prior, after_cut, probabilities)

    def _detect_orientation(self, state: TrackingState, frame: Frame) -> TrackingResult:
        """Detect the person. If that is inconclusive, try whether the video was recorded sideways or upside down."""
        identity, probabilities = state.identity, self.detector.parse_image(frame.rgb)
        result = self._detect_person(state, frame, probabilities=probabilities)
        if state.reference and state.reference.measurement.pose.detection_score > MIN_ORIENTATION_SCORE:
            state.is_upright = state.is_upright or not state.quarter_turns  # a rotated camera may be turned back
            return result
        is_due = frame.time_s - state.last_orientation_search_s > ORIENTATION_SEARCH_INTERVAL_S
        box = BoundingBox.from_shape(frame.rgb.shape)
        if not state.is_upright and (result.body or (is_due and PersonInstance.extract_all(probabilities, box))):
            state.last_orientation_search_s = frame.time_s
            person = detect_upright_person(self.detector, frame.rgb, "")
            if person and person.quarter_turns and person.pose.detection_score > MIN_ORIENTATION_SCORE:
                state.identity, state.quarter_turns = identity, (state.quarter_turns + person.quarter_turns) % 4
                return self._detect_person(state, frame.rotate_to(state.quarter_turns))
        return result

    def _detect_person(
        self,
        state: TrackingState,
        frame: Frame,
        prior: Pose | None = None,
        after_cut: bool = False,
        probabilities: Tensor | None = None,
    ) -> TrackingResult:
        state.reference = None
        state.last_detection_frame = frame
        pose, state.identity = self.detector.detect(frame.rgb, state.identity, prior, after_cut, probabilities)
        if pose is None:
            return TrackingResult(frame)
        box = _get_box(state, pose, frame)
        measurement = BodyObservation.from_frame(self.detector.parser, frame, pose, box, state.include_legs)
        return _store_keyframe(state, measurement, new_shot=True)

    def _track_backward(self, state: TrackingState, frames: deque[Frame]) -> list[TrackingResult]:
        """Results for the `frames` that directly precede the reference of `state`."""
        tracker = replace(self, max_intermediate_frame_count=0)
        results = [
            tracker.track_frame(state, frame) if state.reference else TrackingResult(frame)
            for frame in reversed(frames)
        ]
        return results[::-1]


def _pop_all[T](queue: deque[T]) -> Iterator[T]:
    while queue:
        yield queue.popleft()


def _is_detection_due(state: TrackingState, frame: Frame) -> bool:
    if (last_frame := state.last_detection_frame) is None:
        return True
    difference = compute_color_difference(frame.rgb[::16, ::16], last_frame.rgb[::16, ::16])
    interval_s = DETECTION_INTERVAL_S if difference.max() > MISMATCH_RESIDUAL else STATIC_DETECTION_INTERVAL_S
    return bool(frame.time_s - last_frame.time_s > interval_s or difference.mean() > MIN_SCENE_CHANGE)


def _get_box(state: TrackingState, pose: Pose, frame: Frame) -> BoundingBox:
    return (get_full_body_box if state.include_legs else get_upper_body_box)(pose, frame.rgb.shape)


def _store_keyframe(state: TrackingState, measurement: BodyObservation, new_shot: bool = False) -> TrackingResult:
    measurement = replace(measurement, pose=add_descriptors(measurement.frame.rgb, measurement.pose))
    state.reference = _Reference.from_measurement(measurement)
    state.intermediate_frame_count = 0
    state.last_motion = None
    if not measurement.pose.is_occluded:
        state.last_visible_s = measurement.frame.time_s
    state.keyframe_count += 1
    warnings = get_quality_warnings(measurement.body, "The person", state.include_legs, state.replaces_top)
    state.warning_counts = state.warning_counts + Counter(warnings)
    return TrackingResult(measurement.frame, measurement.body, new_shot=new_shot, motion_cm=measurement.motion_cm)
