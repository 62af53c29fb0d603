"""The flat-garment model's labels and configuration."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import PreTrainedConfig

KINDS = ("nothing", "worn", "top", "dress", "trousers", "skirt")
# "inside" is the area that a wearer's neck would occlude: the inside of the collar or hood, and the hood above it.
MASKS = ("garment", "sleeve", "inside")
# Keypoint pairs, the image's left first. "neck" is where the shoulder line meets the neckline or the collar.
MARKS = ("neck", "shoulder", "armpit", "outer_cuff", "inner_cuff")


@strict
class FlatConfig(PreTrainedConfig):
    """
    Args:
        encoder_width: The total channel count of the DINOv2 layers that the parser reads, which this model shares.
        width: The channel count of the tokens.
        depth: The number of transformer blocks.
        detail_width: The channel count of the mask decoder.
        rows: The height of the input, in patches.
        columns: The width of the input, in patches.
        vote_radius: The distance in patch widths, from the strongest vote, within which keypoint votes are averaged.
        predicts_outerwear: Whether the output has `outerwear_logit`.
    """

    model_type = "tryon_flat"

    encoder_width: int = 1152
    width: int = 96
    depth: int = 2
    detail_width: int = 24
    rows: int = 20
    columns: int = 16
    vote_radius: float | int = 3
    predicts_outerwear: bool = False

    def __post_init__(self, **kwargs: Any) -> None:
        self.id2label = dict(enumerate(KINDS))
        self.label2id = {label: index for index, label in enumerate(KINDS)}
        super().__post_init__(**kwargs)
