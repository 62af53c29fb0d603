"""The Mirror tab's live sessions, one for each page whose camera is on. Frames and tracking state stay in memory."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hf_tryon import TryOnError
from spaces_app.job_events import GarmentEvent
from spaces_app.jobs import extract_garment
from spaces_app.request_parsing import TryOnRequest
from spaces_app.thumbnails import decode_data_uri, encode_data_uri

if TYPE_CHECKING:
    from hf_tryon import TryOnPipeline

MAX_SESSIONS = 4
IDLE_TIMEOUT_S = 30
MAX_FRAME_SIDE_PX = 960
MAX_FRAME_URI_LENGTH = 2_000_000


@dataclass
class SessionEntry:
    session: Any  # the return value of `TryOnPipeline.mirror`
    last_used_s: float = field(default_factory=time.monotonic)


class LiveSessions:
    """A registry of live sessions. Each `session_id` is a random string that the page generates."""

    def __init__(self, pipeline: TryOnPipeline) -> None:
        self._pipeline = pipeline
        self._entries: dict[str, SessionEntry] = {}

    def set_garment(self, session_id: str, request: TryOnRequest) -> GarmentEvent:
        """Open a session, or change its garment and size. Calls are serialized by the image queue."""
        entry = self._entries.get(session_id)
        if entry is None and len(self._entries) >= MAX_SESSIONS:
            raise TryOnError(f"All {MAX_SESSIONS} mirrors are in use. Try again in a minute.")
        garment, garment_event = extract_garment(self._pipeline, request)
        session = entry.session if entry else self._pipeline.mirror(garment)
        session.wear(garment, **request.get_size_arguments(), **request.style_options)
        self._entries[session_id] = SessionEntry(session)
        return garment_event

    def render_frame(self, session_id: str, frame_uri: str) -> str | None:
        """Dress one frame. It is a JPEG data URI, as is the return value, which is None if the session is not open."""
        entry = self._entries.get(session_id)
        if entry is None or len(frame_uri) > MAX_FRAME_URI_LENGTH:
            return None
        entry.last_used_s = time.monotonic()
        return encode_data_uri(entry.session.dress(decode_data_uri(frame_uri, MAX_FRAME_SIDE_PX)), MAX_FRAME_SIDE_PX)

    def close_session(self, session_id: str) -> None:
        self._entries.pop(session_id, None)

    def close_idle_sessions(self, now_s: float) -> None:
        """`now_s` is a value of `time.monotonic`."""
        for session_id, entry in list(self._entries.items()):
            if now_s - entry.last_used_s > IDLE_TIMEOUT_S:
                self.close_session(session_id)
