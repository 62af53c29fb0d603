"""The relighting model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig


@strict
class RelightingConfig(PreTrainedConfig):
    """The architecture, and the constants that define the inputs and the outputs.

    Args:
        px_per_cm: The resolution of the inputs and the outputs.
        hidden_sizes: The U-Net's channel counts at strides 2, 4, 8 and 16.
        bone_radius_cm: The distance from a bone at which its input channel reaches 0.
        black_level: The offset that is added to a skin color before its logarithm, without `uses_tone_curve`.
        max_chroma: The limit of the log color by which skin differs from its mean hue, in the inputs and the outputs.
            Under strongly colored light, the weakest channel is mostly noise.
        uses_tone_curve: Whether the network shades skin in the tones of `hf_tryon.ops.tone_curve`, or in log color.
        coordinate_range_cm: The distance from the neck at which the coordinate channels reach 1.
        output_scale: The shading per unit of the last layer's output.
        chroma_scale: The same for the chromatic part of the skin's shading, relative to `output_scale`.
    """

    model_type = "tryon_relighting"

    px_per_cm: float | int = 2.5
    hidden_sizes: list[int] | tuple[int, ...] = (24, 40, 64, 96)
    bone_radius_cm: float | int = 7
    black_level: float = 0.03
    max_chroma: float = 0.2
    uses_tone_curve: bool = False
    coordinate_range_cm: float | int = 20
    output_scale: float = 0.08
    chroma_scale: float = 0.3
