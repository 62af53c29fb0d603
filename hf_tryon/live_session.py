"""A live try-on session, which renders camera frames one at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Protocol

import numpy as np

from hf_tryon.body.quality_checks import get_view_problems
from hf_tryon.garment.composition import apply_styling
from hf_tryon.garment.structures import Outfit
from hf_tryon.media import Frame, ImageInput, read_photo
from hf_tryon.options import Layering, Tuck
from hf_tryon.sizing.measurements import BodyMeasurements, GarmentSize, validate_size
from hf_tryon.sizing.size_predictor import SizePredictor, SizeRequest
from hf_tryon.video.temporal_smoothing import REFERENCE_FRAME_S
from hf_tryon.video.video_predictor import VideoPredictor

SIZING_RETRY_INTERVAL = 10  # frames
SIZING_TIMEOUT = 30  # frames; after this, a view with quality warnings is accepted


class SessionPipeline(Protocol):
    """The part of `TryOnPipeline` that a session uses."""

    @property
    def video_predictor(self) -> VideoPredictor: ...

    def garment(self, picture: ImageInput | Outfit, category: str) -> Outfit: ...


@dataclass
class _PendingSize:
    outfit: Outfit
    target: GarmentSize
    details: SizeRequest
    frame_count: int = 0


class LiveSession:
    """The state of one camera. Nothing is queued, so a caller that always passes the newest frame never lags.

    Attributes:
        outfit: The rendered outfit, which any thread may replace at any time.
        dressed: Whether the last frame contained a person.
    """

    def __init__(
        self, pipeline: SessionPipeline, outfit: Outfit, who: int = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.outfit = outfit
        self.dressed = False
        self._pipeline = pipeline
        self._clock = clock
        self._lock = Lock()
        self._state = pipeline.video_predictor.init_state(outfit, who)
        self._frame_shape: tuple[int, ...] = ()
        self._size_request: _PendingSize | None = None

    def wear(
        self,
        garment: ImageInput | Outfit,
        category: str = "auto",
        target: GarmentSize | None = None,
        worn: GarmentSize | None = None,
        height: float | None = None,
        *,
        tuck: Tuck = "auto",
        layering: Layering = "auto",
        seed: int = 0,
    ) -> None:
        """Change the garment. A `target` size is applied on the next frame that shows the person well."""
        outfit = apply_styling(self._pipeline.garment(garment, category), tuck, layering, seed)
        details = SizeRequest(worn, BodyMeasurements(height=height))
        self._size_request = None if target is None else _PendingSize(outfit, validate_size(target, "target"), details)
        self.outfit = outfit

    def dress(self, rgb: ImageInput) -> np.ndarray:
        """Render the outfit in a uint8 frame (H, W, 3). A frame without a person is returned unchanged."""
        rgb = read_photo(rgb)  # a copy, because cameras reuse their buffers
        with self._lock:
            self._apply_size_request(rgb)
            outfit, state = self.outfit, self._state
            if state.outfit is not outfit or self._frame_shape != rgb.shape:
                state.reset(outfit)
                self._frame_shape = rgb.shape
            frame = Frame(rgb, self._clock(), REFERENCE_FRAME_S)
            result, self.dressed = self._pipeline.video_predictor.render_frame(state, frame)
            if not self.dressed:  # the next person may be someone else
                state.tracking.identity = replace(state.tracking.identity, descriptor=None)
            return result.rgb.copy()  # the state refers to a keyframe's pixels

    def _apply_size_request(self, image: np.ndarray) -> None:
        if (request := self._size_request) is None:
            return
        frame_index = request.frame_count
        request.frame_count += 1
        if frame_index % SIZING_RETRY_INTERVAL:
            return
        predictor = self._pipeline.video_predictor
        person = predictor.tracker.detector.detect_person(image, "the camera frame", self._state.tracking.identity.who)
        if person is None or (frame_index < SIZING_TIMEOUT and get_view_problems(person.get_body())):
            return
        size_predictor = SizePredictor(person, request.outfit, request.details, predictor.stages, [request.target])
        outfit = size_predictor.deform_outfit(request.target).outfit
        if self._size_request is request:  # `wear` may have been called meanwhile
            self._size_request = None
            self.outfit = outfit
