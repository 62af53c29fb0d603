"""The human parser. `encode_context` classifies DINOv2 patches, and `decode_masks` finds the edges in the image.

A video runs `decode_masks` on every keyframe, and `encode_context`, with its expensive encoder, on only some.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from transformers.utils import ModelOutput

from hf_tryon.models.backbone_utils import EncoderHeadModel
from hf_tryon.models.parser.configuration_parser import LABELS, ParserConfig
from hf_tryon.models.parser.image_processing_parser import ParserImageProcessor
from hf_tryon.models.unet import create_conv_block
from hf_tryon.ops.memory_layout import to_channels_last

CELL_SIZE_PX = 16  # input pixels per side of one context cell
CLASS_COUNT = len(LABELS)


@dataclass
class ParserOutput(ModelOutput):
    """The parser's output.

    Args:
        logits: (B, 16 or 17, H/2, W/2). The first 15 channels are a softmax over `LABELS`. The others are sigmoids:
            "on an arm", which marks sleeves, and with `config.predicts_outerwear`, "the top is outerwear".
        context: (B, 16 + context_width, H/16, W/16). Its first channels are the same logits at that resolution.
    """

    logits: Tensor
    context: Tensor = None  # type: ignore[assignment]


def normalize_pixels(pixel_values: Tensor) -> Tensor:
    """Normalize RGB (B, 3, H, W) in 0..1 with ImageNet's statistics."""
    mean, std = pixel_values.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
    return (pixel_values - mean) / std


def _upsample(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2, mode="bilinear")


class ContextBlock(nn.Module):
    """A depthwise convolution, then global attention: only distant cells distinguish a dress from a top."""

    def __init__(self, width: int, head_count: int = 2) -> None:
        super().__init__()
        self.head_count = head_count
        self.local = nn.Conv2d(width, width, kernel_size=5, padding=2, groups=width)
        self.norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))

    def forward(self, features: Tensor) -> Tensor:
        tokens = (features + self.local(features)).flatten(2).transpose(1, 2)
        projections = self.query_key_value(self.norm(tokens)).unflatten(2, (3, self.head_count, -1))
        query, key, value = projections.permute(2, 0, 3, 1, 4)
        tokens = tokens + self.merge(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        tokens = tokens + self.mlp(self.mlp_norm(tokens))
        return tokens.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)


def compute_prototype_similarity(embeddings: Tensor, probabilities: Tensor, sharpness: int) -> Tensor:
    """Compare each pixel with the mean embedding of each class in the same image.

    Args:
        embeddings: (B, C, H, W).
        probabilities: Coarse class probabilities (B, K, h, w).
        sharpness: Their exponent, as weights of the mean.

    Returns:
        (B, K, H, W) in 0..1.
    """
    weights = probabilities.flatten(2) ** sharpness
    cells = F.avg_pool2d(embeddings, embeddings.shape[2] // probabilities.shape[2]).flatten(2).transpose(1, 2)
    prototypes = weights @ cells / (weights.sum(2, keepdim=True) + 1e-3)
    pixels = embeddings.flatten(2).transpose(1, 2)
    distances = pixels.square().sum(2, keepdim=True) - 2 * pixels @ prototypes.mT + prototypes.square().sum(2)[:, None]
    return (1 / (1 + distances.clamp(min=0))).unflatten(1, embeddings.shape[2:]).permute(0, 3, 1, 2)


class ParserModel(EncoderHeadModel):
    config: ParserConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {"look": "pixel_embedding", "narrow": "reduce4"}

    def __init__(self, config: ParserConfig) -> None:
        super().__init__(config)
        context_width = CLASS_COUNT + 1 + config.context_width
        output_count = CLASS_COUNT + 1 + config.predicts_outerwear
        self.project = nn.Conv2d(config.encoder_width * len(config.encoder_layers), config.width, kernel_size=1)
        self.blocks = nn.Sequential(*(ContextBlock(config.width, config.head_count) for _ in range(config.depth)))
        self.context_head = nn.Conv2d(config.width, context_width, kernel_size=1)

        # The number in a name is the stride of the module's output.
        width2, width4, width8 = config.detail_widths
        self.down2 = create_conv_block(3, width2, kernel_size=4, stride=2)
        self.down4 = nn.Sequential(
            create_conv_block(width2, width4, kernel_size=4, stride=2),
            create_conv_block(width4, width4, kernel_size=1),
        )
        self.down8 = create_conv_block(width4, width8, kernel_size=2, stride=2)
        self.pixel_embedding = nn.Conv2d(width4, config.embedding_width, kernel_size=1)
        self.up8 = nn.Sequential(
            create_conv_block(width8 + context_width, width8, kernel_size=1),
            create_conv_block(width8, width8),
        )
        self.up4 = nn.Sequential(
            create_conv_block(width4 + width8 + CLASS_COUNT, width4, kernel_size=1),
            create_conv_block(width4, width4),
            create_conv_block(width4, width4),
        )
        self.head4 = nn.Conv2d(width4, output_count, kernel_size=1)
        self.reduce4 = nn.Conv2d(width4, width2, kernel_size=1)
        self.up2 = create_conv_block(width2, width2)
        self.head2 = nn.Conv2d(width2, output_count, kernel_size=1)
        self.post_init()

    def forward(self, pixel_values: Tensor, encoder_features: Tensor | None = None) -> ParserOutput:
        """Label each pixel.

        Args:
            pixel_values: RGB (B, 3, H, W) in 0..1. H and W are multiples of 16.
            encoder_features: (B, C, H/16, W/16), from `encode`. Computed if omitted.
        """
        if encoder_features is None:
            encoder_features = self.compute_encoder_features(pixel_values)
        context = self.encode_context(encoder_features)
        return ParserOutput(logits=self.decode_masks(pixel_values, context), context=context)

    def image_processor(self) -> ParserImageProcessor:
        return ParserImageProcessor(height=384, width=288)

    def sample_inputs(self) -> dict[str, Tensor]:
        features = torch.randn(1, self.project.in_channels, 3, 2)
        return {"pixel_values": torch.rand(1, 3, 3 * CELL_SIZE_PX, 2 * CELL_SIZE_PX), "encoder_features": features}

    def encode_context(self, encoder_features: Tensor) -> Tensor:
        """Return `ParserOutput.context`."""
        return self.context_head(self.blocks(self.project(encoder_features)))

    def decode_masks(self, pixel_values: Tensor, context: Tensor) -> Tensor:
        """Return `ParserOutput.logits`."""
        features2 = self.down2(normalize_pixels(pixel_values).contiguous(memory_format=torch.channels_last))
        features4 = self.down4(features2)
        similarity = self.config.similarity_gain * compute_prototype_similarity(
            self.pixel_embedding(features4),
            context[:, :CLASS_COUNT].detach().softmax(1),
            self.config.prototype_sharpness,
        )
        context = _upsample(to_channels_last(context))
        features = self.up8(torch.cat([self.down8(features4), context], 1))
        features = self.up4(torch.cat([features4, _upsample(features), similarity], 1))
        logits = _upsample(context[:, : self.head4.out_channels]) + self.head4(features)
        return _upsample(logits) + self.head2(self.up2(features2 + _upsample(self.reduce4(features))))
