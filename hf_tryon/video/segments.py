"""Segments of a video: the frames from one keyframe to the next, which pass through the stages together."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from hf_tryon.garment.structures import Outfit
from hf_tryon.media import Frame
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.video.frame_propagation import KeyframePair, propagate_keyframe
from hf_tryon.video.keyframes import Keyframe
from hf_tryon.video.tracking import TrackingResult

FAST_MOTION_CM_PER_FRAME = 1.2
MAX_INTERPOLATED_MOTION_CM = 14  # optical flow loses the arms on the way to a keyframe that has moved further

OutputFrame = tuple[Frame, bool]  # a frame, and whether the outfit was rendered in it


@dataclass(frozen=True)
class FrameSegment:
    """The `intermediates` after a keyframe, and the `end_result` after them: a keyframe, an empty frame, or None.

    For a keyframe, the stages of `VideoPredictor` set the other fields in turn. The last releases the others' tensors.
    """

    intermediates: list[TrackingResult]
    end_result: TrackingResult | None = None
    appearance: SceneAppearance | None = None
    outfit: Outfit | None = None
    rendering: RenderOutput | None = None
    keyframe: Keyframe | None = None

    @property
    def has_fast_motion(self) -> bool:
        frame_count = 1 + len(self.intermediates)
        return self.end_result is not None and self.end_result.motion_cm > FAST_MOTION_CM_PER_FRAME * frame_count

    def get_end_output(self) -> OutputFrame:
        assert self.end_result is not None
        frame = self.end_result.frame
        return (replace(frame, rgb=self.keyframe.rendered), True) if self.keyframe else (frame, False)


def split_segments(results: Iterable[TrackingResult]) -> Iterator[FrameSegment]:
    intermediates: list[TrackingResult] = []
    for result in results:
        if result.motion:
            intermediates.append(result)
        else:
            yield FrameSegment(intermediates, result)
            intermediates = []
    yield FrameSegment(intermediates)


def batch_segments(segments: Iterable[FrameSegment], min_frame_count: int) -> Iterator[list[FrameSegment]]:
    """Group `segments` by their number of frames, which bounds the memory however rare keyframes are."""
    batch: list[FrameSegment] = []
    for segment in segments:
        batch.append(segment)
        if sum(1 + len(member.intermediates) for member in batch) >= min_frame_count:
            yield batch
            batch = []
    if batch:
        yield batch


def propagate_keyframes(segments: Iterable[FrameSegment]) -> Iterator[OutputFrame]:
    """Yield every frame of the refined `segments`, in order."""
    crop_keyframe = lru_cache(1)(Keyframe.crop_to_box)  # consecutive segments share a crop, unless the box moves
    earlier, start_s = None, 0.0
    for segment in segments:
        later, end = segment.keyframe, segment.end_result
        if earlier and segment.intermediates:
            crop = crop_keyframe(earlier, earlier.box)
            frames = [result.frame for result in segment.intermediates]
            images = [frame.rgb for frame in frames]
            motions = [result.motion for result in segment.intermediates if result.motion]
            rendered: Iterator[np.ndarray] = map(partial(propagate_keyframe, crop), images, motions)
            if later and end and not end.new_shot and end.motion_cm < MAX_INTERPOLATED_MOTION_CM:
                progresses = [(frame.time_s - start_s) / (end.frame.time_s - start_s) for frame in frames]
                pair = KeyframePair(crop, crop_keyframe(later, earlier.box))
                rendered = pair.interpolate_frames(images, motions, progresses)
            yield from ((replace(frame, rgb=image), True) for frame, image in zip(frames, rendered, strict=True))
        if end:
            earlier, start_s = later, end.frame.time_s
            yield segment.get_end_output()
