"""The memory model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig


@strict
class MemoryConfig(PreTrainedConfig):
    """
    Args:
        px_per_cm: The resolution of the stored frames. A memory cell is two of these pixels wide.
        frames: The number of stored frames.
        search_radius: The distance in cells, from the position that optical flow gives, within which a cell attends.
        key_width: The channel count of the keys.
        value_width: The channel count of the values.
        widths: The channel count of each scale of the U-Net.
        attention_scale: The inverse temperature of the attention. Keys have unit length.
        max_blend_weight: The limit of the previous result's weight. Below 1, so that old content decays.
        head_scale: The factor on the head's output before `tanh`.
        difference_scale: The factor on color differences before they enter the network as `log1p`.
        detail_sigma_px: The Gaussian sigma that separates low from high frequencies.
        change_range: The color differences at which the previous result's weight is zero, and at which it is full.
        shift_smoothing_size: The odd size, in stored pixels, of the box filter on the shift.
        shift_coverage_range: The local coverage of the edit mask over which the shift fades in.
    """

    model_type = "tryon_memory"
    attribute_map = {"reach": "search_radius"}  # noqa: RUF012

    px_per_cm: float | int = 1.5
    frames: int = 3
    search_radius: int = 1
    key_width: int = 8
    value_width: int = 8
    widths: list[int] | tuple[int, ...] = (16, 24)
    attention_scale: float | int = 10
    max_blend_weight: float | int = 0.8
    head_scale: float | int = 0.25
    difference_scale: float | int = 30
    detail_sigma_px: float | int = 2.0
    change_range: list[float] | tuple[float, ...] = (0.1, 0.04)
    shift_smoothing_size: int = 9
    shift_coverage_range: list[float] | tuple[float, ...] = (0.5, 0.95)
