"""The shading model's configuration."""

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

PARTS = ("torso", "sleeve", "chest", "arm", "leg")


@strict
class ShadingConfig(PreTrainedConfig):
    """The first four arguments have one entry for each of `PARTS`.

    Args:
        heights: The height of each shading map.
        widths: Its width.
        component_counts: The number of mixture components.
        ranks: The number of principal components.
        condition_count: The length of a condition vector.
        latent_deviation: The standard deviation of a mixture component, relative to that of the data.
        selection_temperature: The standard deviation of the noise on the components' logits.
        hand_size: The height and the width of the hand template, or None for a model without one.
        hip_size: The same for the hip template.
        fold_sizes: By name, the count, the height and the width of the fold templates.
    """

    model_type = "tryon_shading"

    heights: list[int] | tuple[int, ...] = (192, 192, 144, 160, 256)
    widths: list[int] | tuple[int, ...] = (144, 48, 192, 32, 40)
    component_counts: list[int] | tuple[int, ...] = (2, 2, 2, 2, 2)
    ranks: list[int] | tuple[int, ...] = (1, 1, 1, 1, 1)
    condition_count: int = 4
    latent_deviation: float = 0.2
    selection_temperature: float = 0.8
    hand_size: list[int] | tuple[int, ...] | None = None
    hip_size: list[int] | tuple[int, ...] | None = None
    fold_sizes: dict[str, list[int]] | None = None
