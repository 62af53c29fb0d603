"""The matting model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig


@strict
class MattingConfig(PreTrainedConfig):
    """The architecture, and the constants of the local color models.

    Args:
        hidden_sizes: The U-Net's channel counts at strides 2, 4, 8 and 16.
        max_px_per_cm: The pipeline reduces a finer image to this resolution.
        color_sigma_px: The radius of the window over which each material's colors are collected.
        color_noise: The smallest standard deviation of a material's log color.
        black_level: The offset that is added to a color before its logarithm.
    """

    model_type = "tryon_matting"

    hidden_sizes: list[int] | tuple[int, ...] = (16, 24, 40, 64)
    max_px_per_cm: float | int = 6.5
    color_sigma_px: float | int = 12
    color_noise: float = 0.025
    black_level: float = 0.15
