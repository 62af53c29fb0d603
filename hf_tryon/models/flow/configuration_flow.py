"""The flow model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

# The state, in the garment photo, of a point on the target person.
VISIBILITY_LABELS = ("background", "visible", "hidden")


@strict
class FlowConfig(PreTrainedConfig):
    """
    Args:
        widths: The channel count of each scale of the pose encoder.
        appearance_widths: The channel count of each scale of the appearance encoder.
        max_lateral_shift: The limit of a row's shift, in torso half-widths. From 0.5, the caller must prevent folds.
        learned_shift_scale: The lateral shift, in torso half-widths, per unit of the network's output.
        torso_half_width: A torso's half-width, in `grid_sample` units.
        max_vertical_shift: The limit of a row's vertical shift, in `grid_sample` units.
        row_smoothing_size: The odd number of rows over which shifts are averaged.
        max_log_gain: The limit of the logarithm of the shading gain.
        prior_confidence: The highest probability given to the geometric warp's choice of front or back.
        hidden_probability_range: The probabilities of "hidden" over which the back panel fades in.
        hidden_lateral_range: The distances from the torso's axis, in half-widths, over which the back panel fades in.
    """

    model_type = "tryon_flow"

    widths: list[int] | tuple[int, ...] = (16, 24, 32)
    appearance_widths: list[int] | tuple[int, ...] = (8, 12, 16)
    max_lateral_shift: float = 0.45
    learned_shift_scale: float = 0.2
    torso_half_width: float = 0.55
    max_vertical_shift: float = 0.02
    row_smoothing_size: int = 9
    max_log_gain: float = 0.05
    prior_confidence: float = 0.98
    hidden_probability_range: list[float] | tuple[float, ...] = (0.55, 0.8)
    hidden_lateral_range: list[float] | tuple[float, ...] = (0.4, 0.7)
