import threading
import weakref
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest

from hf_tryon.media import Frame
from hf_tryon.video.lookahead import Lookahead
from hf_tryon.video.tracking import Tracker, TrackingResult
from hf_tryon.video.video_predictor import VideoPredictor

TIMEOUT_S = 60


@dataclass(frozen=True)
class RecordingTracker(Tracker):
    detector: None = None
    calls: list = field(default_factory=list)
    has_started: threading.Event = field(default_factory=threading.Event)

    def track_frame(self, state, frame):
        self.calls.append((frame.time_s, state.include_legs))
        self.has_started.set()
        return TrackingResult(frame, motion=True)


def track_with_lookahead(tracker, frame_count, covers_legs):
    frames = (Frame(np.zeros((10, 10, 3), np.uint8), index, 1) for index in range(frame_count))
    with Lookahead(tracker, frames, who=1) as lookahead:
        assert tracker.has_started.wait(TIMEOUT_S)
    outfit = SimpleNamespace(covers_legs=covers_legs, replaces_top=True)
    state = VideoPredictor(tracker, SimpleNamespace(models={})).init_state(outfit, who=1)
    remaining_frames = lookahead.resume_tracking(state)
    return lookahead, state.tracking, tracker.track_frames(state.tracking, remaining_frames)


@pytest.fixture(autouse=True)
def limit_lookahead(monkeypatch):
    monkeypatch.setattr("hf_tryon.video.lookahead.MAX_LOOKAHEAD_PIXEL_COUNT", 300)


@pytest.mark.parametrize("covers_legs", [False, True])
def test_every_frame_is_tracked_once_for_the_extracted_outfit(covers_legs):
    tracker = RecordingTracker()
    _, state, results = track_with_lookahead(tracker, 8, covers_legs)
    assert 1 <= len(tracker.calls) <= 3
    assert [result.frame.time_s for result in results] == list(range(8))
    assert [time_s for time_s, include_legs in tracker.calls if include_legs == covers_legs] == list(range(8))
    assert (state.include_legs, state.identity.who) == (covers_legs, 1)


@pytest.mark.parametrize("covers_legs", [False, True])
def test_tracked_frames_are_released(covers_legs):
    _lookahead, _state, results = track_with_lookahead(RecordingTracker(), 20, covers_legs)
    references = [weakref.ref(next(results).frame) for _ in range(10)]
    assert all(reference() is None for reference in references[:-2])


def test_an_extraction_error_stops_the_thread():
    threads = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), Lookahead(RecordingTracker(), iter([]), who=0):
        raise ZeroDivisionError
    assert set(threading.enumerate()) <= threads


def test_a_decoding_error_reaches_the_caller():
    has_read = threading.Event()

    def decode_frames():
        has_read.set()
        yield 1 / 0

    with pytest.raises(ZeroDivisionError), Lookahead(RecordingTracker(), decode_frames(), who=0):
        assert has_read.wait(TIMEOUT_S)
