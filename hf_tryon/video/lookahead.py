"""Speculative tracking, which uses the core that is idle while a garment is extracted."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from threading import Event

from hf_tryon.body.person_detection import Identity
from hf_tryon.media import Frame
from hf_tryon.video.inference_state import VideoInferenceState
from hf_tryon.video.prefetch import open_thread_pool
from hf_tryon.video.tracking import Tracker, TrackingState

MAX_LOOKAHEAD_PIXEL_COUNT = 16_000_000  # of the frames that wait for the outfit
PREPARED_OUTFIT_TIMEOUT_S = 0.01  # an outfit that is ready within this time needs no speculation


class Lookahead(ExitStack):
    """Tracks the first of `frames` on another thread until the context ends. It assumes that the outfit is a top."""

    def __init__(self, tracker: Tracker, frames: Iterator[Frame], who: int) -> None:
        super().__init__()
        self._frames = frames
        self._read_frames: list[Frame] = []
        self._tracking = TrackingState(Identity(who))
        self._has_ended = Event()
        task = self.enter_context(open_thread_pool(1)).submit(self._track_frames, tracker)
        self.callback(task.result)
        self.callback(self._has_ended.set)

    def resume_tracking(self, state: VideoInferenceState) -> Iterator[Frame]:
        """Move the results into `state` if they suit its outfit, and return the frames that it has yet to track."""
        tracking, read_frames = self._tracking, self._read_frames
        del self._tracking, self._read_frames  # each frame is released once it is rendered
        if (tracking.include_legs, tracking.replaces_top) != (state.outfit.covers_legs, state.outfit.replaces_top):
            return chain(iter(read_frames), self._frames)  # an exhausted iterator releases its list
        state.tracking = tracking
        return self._frames

    def _track_frames(self, tracker: Tracker) -> None:
        self._has_ended.wait(PREPARED_OUTFIT_TIMEOUT_S)
        pixel_count = 0
        while not self._has_ended.is_set() and pixel_count < MAX_LOOKAHEAD_PIXEL_COUNT:
            if (frame := next(self._frames, None)) is None:
                break
            self._read_frames.append(frame)
            pixel_count += frame.rgb[..., 0].size
            tracker.add_frame(self._tracking, frame)
