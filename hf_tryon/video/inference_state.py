"""Everything that a video's result depends on besides its frames."""

from dataclasses import dataclass, field

from hf_tryon.body.body_model import Body
from hf_tryon.garment.structures import Outfit
from hf_tryon.media import Frame
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.video.background_model import BackgroundModel
from hf_tryon.video.keyframes import KeyframeCrop
from hf_tryon.video.memory_bank import MemoryBank
from hf_tryon.video.temporal_smoothing import compute_ema_rate, update_ema
from hf_tryon.video.tracking import TrackingState

APPEARANCE_RATE = 0.08  # lighting and skin tone change slowly within a shot
APPEARANCE_INTERVAL_S = 0.3  # between its measurements, at least


@dataclass
class VideoInferenceState:
    """The state of one video or camera stream, from `VideoPredictor.init_state`.

    Each field is written by one stage only, and each such stage runs in frame order, so the stages need no locks.

    Attributes:
        tracking: Written by `parse_frames`.
        prepared_outfit: `outfit` with the tuck and the folds of the current shot. Written by `parse_frames`.
        appearance: The smoothed lighting and skin tone at `appearance_time_s`. Written by `parse_frames`.
        background: Written by `parse_frames`.
        memory: Written by `refine_with_memory`.
        last_keyframe: Written by `render_frame`.
    """

    outfit: Outfit
    tracking: TrackingState
    memory: MemoryBank
    prepared_outfit: Outfit | None = None
    appearance: SceneAppearance | None = None
    appearance_time_s: float = 0
    background: BackgroundModel = field(default_factory=BackgroundModel)
    last_keyframe: KeyframeCrop | None = None

    def reset(self, outfit: Outfit) -> None:
        """Start a new shot with `outfit` at the next frame. The tracked person's identity is kept."""
        self.outfit = outfit
        self.prepared_outfit = None
        self.tracking = TrackingState(self.tracking.identity, outfit.covers_legs, outfit.replaces_top)

    def update_appearance(self, frame: Frame, body: Body, new_shot: bool) -> SceneAppearance:
        """Add a keyframe, and return the smoothed appearance with the background that earlier keyframes showed."""
        if new_shot:
            self.appearance, self.background = None, BackgroundModel()
        interval_s = frame.time_s - self.appearance_time_s
        if self.appearance is None or interval_s >= APPEARANCE_INTERVAL_S:
            sample = SceneAppearance.from_image(frame.rgb, body)
            self.appearance = update_ema(self.appearance, sample, compute_ema_rate(APPEARANCE_RATE, interval_s))
            self.appearance_time_s = frame.time_s
        return self.appearance.to_video(self.background.add_frame(frame.rgb, body))
