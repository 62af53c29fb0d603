"""A head on DINOv2 that classifies an unworn garment, segments its parts and locates its keypoints."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.backbone_utils import EncoderHeadModel
from hf_tryon.models.flat.configuration_flat import KINDS, MARKS, MASKS, FlatConfig
from hf_tryon.models.flat.image_processing_flat import FlatImageProcessor
from hf_tryon.models.parser import ParserConfig
from hf_tryon.models.parser.modeling_parser import CELL_SIZE_PX, ContextBlock, normalize_pixels
from hf_tryon.ops.resampling import create_unit_grid

STRIDE = 4  # input pixels per mask pixel
POINTS = 2 * len(MARKS)  # the keypoint count


@dataclass
class FlatOutput(ModelOutput):
    """
    Args:
        kinds: (B, 6), logits over `KINDS`.
        masks: (B, 3, H/4, W/4), a logit for each of `MASKS`.
        marks: (B, 10, 2), x and y in 0..1 of each keypoint pair of `MARKS`.
        votes: (B, 10, H/16 * W/16), the log weight of each patch in each keypoint.
        outerwear_logit: (B,), positive for a jacket or a coat. None without `config.predicts_outerwear`.
    """

    kinds: Tensor
    masks: Tensor = None  # type: ignore[assignment]
    marks: Tensor = None  # type: ignore[assignment]
    votes: Tensor = None  # type: ignore[assignment]
    outerwear_logit: Tensor | None = None


class FlatModel(EncoderHeadModel):
    config: FlatConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {
        "place": "position_embedding",
        "kind_head": "classifier",
        "mark_head": "keypoint_head",
        "widen": "upsampling_projection",
        "edges": "detail_stem",
    }

    def __init__(self, config: FlatConfig) -> None:
        super().__init__(config)
        width = config.width
        detail_width = config.detail_width
        self.project = nn.Linear(config.encoder_width, width)
        self.position_embedding = nn.Linear(2, width)
        self.blocks = nn.Sequential(*(ContextBlock(width) for _ in range(config.depth)))
        self.norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, len(KINDS))
        self.outerwear_head = nn.Linear(width, 1) if config.predicts_outerwear else None
        self.keypoint_head = nn.Linear(width, 3 * POINTS)
        self.upsampling_projection = nn.Conv2d(width, 4 * detail_width, kernel_size=1)
        self.detail_stem = nn.Sequential(
            nn.Conv2d(3, detail_width, kernel_size=STRIDE, stride=STRIDE, bias=False),
            nn.BatchNorm2d(detail_width),
            nn.ReLU(),
        )
        self.refine = nn.Sequential(nn.Conv2d(detail_width, detail_width, kernel_size=3, padding=1), nn.ReLU())
        self.mask_head = nn.Conv2d(detail_width, len(MASKS), kernel_size=1)
        self.post_init()

    def forward(self, pixel_values: Tensor, encoder_features: Tensor | None = None) -> FlatOutput:
        """
        Args:
            pixel_values: (B, 3, H, W), RGB in 0..1. H and W are multiples of 16.
            encoder_features: (B, encoder_width, H/16, W/16), from `encode`. Computed if omitted.
        """
        if encoder_features is None:
            encoder_features = self.compute_encoder_features(pixel_values)
        row_count, column_count = encoder_features.shape[2:]
        positions = create_unit_grid(row_count, column_count, pixel_values.device).permute(1, 2, 0)
        tokens = self.project(encoder_features.permute(0, 2, 3, 1)) + self.position_embedding(2 * positions - 1)
        tokens = self.norm(self.blocks(tokens.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
        keypoints, votes = self._decode_keypoints(tokens, positions.flatten(0, 1))
        masks = self._decode_masks(tokens, pixel_values)
        pooled = tokens.mean((1, 2))
        outerwear_logit = self.outerwear_head(pooled)[:, 0] if self.outerwear_head else None
        return FlatOutput(self.classifier(pooled), masks, keypoints, votes, outerwear_logit)

    def get_encoder_config(self) -> ParserConfig:
        return ParserConfig()

    def image_processor(self) -> FlatImageProcessor:
        height, width = self.config.rows * CELL_SIZE_PX, self.config.columns * CELL_SIZE_PX
        return FlatImageProcessor(height=height, width=width, do_pad=False)

    def sample_inputs(self) -> dict[str, Tensor]:
        features = torch.randn(1, self.config.encoder_width, 5, 4)
        return {"pixel_values": torch.rand(1, 3, 5 * CELL_SIZE_PX, 4 * CELL_SIZE_PX), "encoder_features": features}

    def _decode_keypoints(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """Each patch votes with a weight and an offset from its position, which gives sub-patch precision."""
        column_count = tokens.shape[2]
        predictions = self.keypoint_head(tokens).unflatten(3, (POINTS, 3)).flatten(1, 2).transpose(1, 2)
        votes = predictions[..., 0].log_softmax(2)
        distances = (positions - positions[votes.argmax(2)][:, :, None]).norm(dim=3)
        weights = votes.masked_fill(distances >= self.config.vote_radius / column_count, -torch.inf).softmax(2)
        return (weights[..., None] * (positions + predictions[..., 1:] / column_count)).sum(2), votes

    def _decode_masks(self, tokens: Tensor, pixel_values: Tensor) -> Tensor:
        features = F.pixel_shuffle(self.upsampling_projection(tokens.permute(0, 3, 1, 2)), 2)
        features = features.contiguous(memory_format=torch.channels_last)
        features = F.interpolate(features, scale_factor=CELL_SIZE_PX / STRIDE / 2, mode="bilinear")
        return self.mask_head(features + self.refine(features + self.detail_stem(normalize_pixels(pixel_values))))
