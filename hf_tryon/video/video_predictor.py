"""MV-TON's video pipeline. `VideoPredictor.render_frames` is the paper's figure."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from hf_tryon.body.person_detection import Identity
from hf_tryon.garment.structures import Outfit
from hf_tryon.media import Frame
from hf_tryon.rendering.renderer import prepare_outfit, render_outfit
from hf_tryon.rendering.stages import Stages
from hf_tryon.video.frame_propagation import propagate_keyframe
from hf_tryon.video.inference_state import VideoInferenceState
from hf_tryon.video.keyframes import Keyframe
from hf_tryon.video.memory_bank import MemoryBank
from hf_tryon.video.scheduler import StageScheduler
from hf_tryon.video.segments import FrameSegment, OutputFrame, propagate_keyframes, split_segments
from hf_tryon.video.tracking import Tracker, TrackingState

MIN_MATTING_PX_PER_CM = 3.5  # the parser's own masks have half of this resolution


@dataclass(frozen=True)
class VideoPredictor:
    """Stateless, so one predictor serves any number of videos and threads.

    The keyframes among `batch_size` frames share their calls to the networks. That changes the result only by rounding.
    """

    tracker: Tracker
    stages: Stages
    batch_size: int = 1

    def init_state(self, outfit: Outfit, who: int = 0) -> VideoInferenceState:
        """The state for rendering `outfit` on the person with rank `who` by size."""
        tracking = TrackingState(Identity(who), outfit.covers_legs, outfit.replaces_top)
        return VideoInferenceState(outfit, tracking, MemoryBank(self.stages.models.get("memory")))

    def render_frames(self, state: VideoInferenceState, frames: Iterable[Frame]) -> Generator[OutputFrame, None, None]:
        """Render every frame, in order: parse -> warp -> fuse -> memory refinement -> propagation.

        Only keyframes pass through the first four stages. The others are interpolated from the keyframes on both sides.
        """
        with StageScheduler(self.batch_size) as scheduler:
            parsed = self.parse_frames(state, frames)
            fused = scheduler.map_stages(parsed, self.warp_outfit, self.fuse_content)
            refined = map(partial(self.refine_with_memory, state), fused)
            yield from scheduler.prefetch_frames(map(_restore_orientation, propagate_keyframes(refined)))

    def render_frame(self, state: VideoInferenceState, frame: Frame) -> OutputFrame:
        """Render the next frame of a live stream, from earlier frames only."""
        tracked = self.tracker.track_frame(state.tracking, frame)
        if tracked.motion and state.last_keyframe:
            image = propagate_keyframe(state.last_keyframe, tracked.frame.rgb, tracked.motion)
            return _restore_orientation((replace(tracked.frame, rgb=image), True))
        parsed = self._prepare_keyframe(state, FrameSegment([], tracked))
        refined = self.refine_with_memory(state, self.fuse_content(self.warp_outfit(parsed)))
        keyframe = refined.keyframe
        state.last_keyframe = keyframe.crop_to_box(keyframe.box) if keyframe else None
        return _restore_orientation(refined.get_end_output())

    def parse_frames(self, state: VideoInferenceState, frames: Iterable[Frame]) -> Iterator[FrameSegment]:
        """Track the person and select the keyframes. Yield a segment for each, with its pose, parsing and body."""
        segments = split_segments(self.tracker.track_frames(state.tracking, frames))
        return map(partial(self._prepare_keyframe, state), segments)

    def warp_outfit(self, segment: FrameSegment) -> FrameSegment:
        """Warp the outfit onto the body, and replace the old garment's region. Segments are independent here."""
        if not (segment.end_result and (body := segment.end_result.body) and segment.appearance and segment.outfit):
            return segment
        return replace(segment, rendering=render_outfit(body, segment.outfit, segment.appearance, self.stages))

    def fuse_content(self, segment: FrameSegment) -> FrameSegment:
        """Apply the fusion model, except in fast motion: it changes about one gray level, which shows only at rest."""
        if segment.rendering is None or segment.has_fast_motion:
            return segment
        return replace(segment, rendering=self.stages.apply_fusion(segment.rendering, detail=False))

    def refine_with_memory(self, state: VideoInferenceState, segment: FrameSegment) -> FrameSegment:
        """Make the rendering consistent with the earlier keyframes of its shot."""
        if not ((tracked := segment.end_result) and segment.rendering):
            return segment
        if tracked.new_shot:
            state.memory = MemoryBank(state.memory.model)
        keyframe = Keyframe.from_rendering(tracked.frame.rgb, state.memory.refine_rendering(segment.rendering))
        return FrameSegment(segment.intermediates, replace(tracked, body=None), keyframe=keyframe)

    def _prepare_keyframe(self, state: VideoInferenceState, segment: FrameSegment) -> FrameSegment:
        """Attach the scene's appearance and the outfit, which is prepared once per shot so that its folds are fixed."""
        if not ((tracked := segment.end_result) and (body := tracked.body)):
            return segment
        if body.px_per_cm < MIN_MATTING_PX_PER_CM:
            body = replace(body, matting_model=None)
        if tracked.new_shot or state.prepared_outfit is None:
            state.prepared_outfit = prepare_outfit(state.outfit, body, self.stages)
        appearance = state.update_appearance(tracked.frame, body, tracked.new_shot)
        return FrameSegment(segment.intermediates, replace(tracked, body=body), appearance, state.prepared_outfit)


def _restore_orientation(output: OutputFrame) -> OutputFrame:
    """Undo the rotation by which the tracker made the person upright."""
    frame, is_dressed = output
    return frame.rotate_to(0), is_dressed
