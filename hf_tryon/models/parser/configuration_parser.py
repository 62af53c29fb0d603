"""The parser's classes and shape."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

# "neck" is all the skin of the trunk: neck, chest and midriff.
LABELS = (
    "background", "hair", "hat", "face", "neck", "arm", "hand", "leg",
    "top", "dress", "trousers", "skirt", "shoes", "carried", "scarf",
)  # fmt: skip


@strict
class ParserConfig(PreTrainedConfig):
    """The parser's architecture.

    Args:
        encoder: The frozen DINOv2. Its weights are not saved with the parser's.
        encoder_layers: The hidden states that are concatenated, each of `encoder_width` channels.
        width, depth: The channels and the number of the attention blocks.
        context_width: The feature channels that they pass to the mask decoder, besides their logits.
        detail_widths: The mask decoder's channels at strides 2, 4 and 8.
        predicts_outerwear: Whether the logits have a channel that separates outerwear from the inner top.
        head_count: The attention heads of each block.
        embedding_width, prototype_sharpness, similarity_gain: The decoder compares each pixel's embedding with a mean
            for each class, weighted by this power of its probability, and scales the similarity by this gain.
    """

    model_type = "tryon_parser"

    encoder: str = "facebook/dinov2-small"
    encoder_layers: list[int] | tuple[int, ...] = (4, 8, 12)
    encoder_width: int = 384
    width: int = 128
    depth: int = 2
    context_width: int = 48
    detail_widths: list[int] | tuple[int, ...] = (16, 32, 48)
    predicts_outerwear: bool = False
    head_count: int = 2
    embedding_width: int = 8
    prototype_sharpness: int = 4
    similarity_gain: int = 4

    def __post_init__(self, **kwargs: Any) -> None:
        self.id2label = dict(enumerate(LABELS))
        self.label2id = {label: index for index, label in enumerate(LABELS)}
        super().__post_init__(**kwargs)
