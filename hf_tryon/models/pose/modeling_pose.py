"""BlazePose (Bazarevsky et al., 2020): an inverted-residual encoder, a heatmap and mask decoder, and a regressor."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.models.pose.configuration_pose import BlazePoseConfig
from hf_tryon.models.pose.image_processing_pose import BlazePoseImageProcessor

EXPANSION_RATIO = 6
FIRST_EXPANSION_RATIO = 4
MASK_BLOCK_COUNT = 4


@dataclass
class BlazePoseOutput(ModelOutput):
    """
    Args:
        landmarks: (B, 39, 5): x, y and depth in input pixels, then logits for "visible" and "inside the image".
        world_landmarks: (B, 39, 3), in meters from the hips.
        presence: (B,), the probability that the crop shows a person.
        heatmaps: (B, 39, 64, 64), logits.
        mask_logits: (B, 256, 256), the person's mask, if `output_mask` is True.
    """

    landmarks: Tensor
    world_landmarks: Tensor = None  # type: ignore[assignment]
    presence: Tensor = None  # type: ignore[assignment]
    heatmaps: Tensor = None  # type: ignore[assignment]
    mask_logits: Tensor | None = None


def _create_depthwise_conv(width: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(width, width, kernel, stride, kernel // 2, groups=width)


def _upsample_2x(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2, mode="bilinear")


class SeparableConv(nn.Module):
    def __init__(self, width: int, out_width: int) -> None:
        super().__init__()
        self.depthwise = _create_depthwise_conv(width)
        self.project = nn.Conv2d(width, out_width, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.project(F.relu6(self.depthwise(features), inplace=True))


class InvertedResidual(nn.Module):
    def __init__(self, width: int, hidden_width: int, out_width: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(width, hidden_width, 1)
        self.depthwise = _create_depthwise_conv(hidden_width, kernel, stride)
        self.project = nn.Conv2d(hidden_width, out_width, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = F.relu6(self.depthwise(F.relu6(self.expand(features), inplace=True)), inplace=True)
        out = self.project(hidden)
        return out + features if out.shape == features.shape else out


class BlazeBlock(SeparableConv):
    """A residual separable convolution. With `downsample`, it pads right and bottom only, as TensorFlow does."""

    def __init__(self, width: int, downsample: bool = False) -> None:
        super().__init__(width, width)
        self.downsample = downsample
        if downsample:
            self.depthwise = nn.Conv2d(width, width, 3, 2, groups=width)

    def forward(self, features: Tensor) -> Tensor:
        if self.downsample:
            return F.relu6(F.max_pool2d(features, 2) + super().forward(F.pad(features, (0, 1, 0, 1))))
        return F.relu6(features + super().forward(features))


class BlazePoseModel(TryOnModel):
    config: BlazePoseConfig

    def __init__(self, config: BlazePoseConfig) -> None:
        super().__init__(config)
        self.stem = nn.Conv2d(3, config.stem_width, 3, 2, 1)
        self.first = SeparableConv(config.stem_width, config.first_width)
        self.stages = nn.ModuleList()
        self.laterals = nn.ModuleList()
        width = config.first_width
        shapes = zip(config.stage_widths, config.stage_depths, config.stage_kernels, config.stage_strides, strict=True)
        for index, (out_width, depth, kernel, stride) in enumerate(shapes):
            if stride == 2:
                self.laterals.append(SeparableConv(width, config.decoder_width if index else config.mask_width))
            self.stages.append(stage := nn.Sequential())
            for position in range(depth):
                hidden_width = width * (EXPANSION_RATIO if index or position else FIRST_EXPANSION_RATIO)
                stage.append(InvertedResidual(width, hidden_width, out_width, kernel, 1 if position else stride))
                width = out_width
        neck_width = EXPANSION_RATIO * width
        self.neck_expand = nn.Conv2d(width, neck_width, 1)
        self.neck_depthwise = _create_depthwise_conv(neck_width)
        self.decoder_top = SeparableConv(neck_width, config.decoder_width)
        self.mask_top = SeparableConv(config.decoder_width, config.mask_width)
        self.mask_blocks = nn.ModuleList(BlazeBlock(config.mask_width) for _ in range(MASK_BLOCK_COUNT))
        self.mask_head = nn.Conv2d(config.mask_width, 1, 3, padding=1)
        self.heatmap_head = nn.Conv2d(config.decoder_width, config.num_landmarks, 1)
        self.regressor_top = SeparableConv(neck_width, config.regressor_width)
        downsamples = [position == 0 for depth in config.regressor_depths for position in range(depth)]
        self.regressor = nn.Sequential(*(BlazeBlock(config.regressor_width, downsample) for downsample in downsamples))
        self.landmark_head = nn.Conv2d(config.regressor_width, 5 * config.num_landmarks, 2)
        self.world_head = nn.Conv2d(config.regressor_width, 3 * config.num_landmarks, 2)
        self.presence_head = nn.Conv2d(config.regressor_width, 1, 2)
        self.post_init()

    def forward(self, pixel_values: Tensor, output_mask: bool = False) -> BlazePoseOutput:
        """
        Args:
            pixel_values: (B, 3, 256, 256), RGB in 0..1, centered on the hips.
            output_mask: Whether to run the mask decoder.
        """
        features = self.first(F.relu6(self.stem(pixel_values.contiguous(memory_format=torch.channels_last))))
        skips = []
        for stage, stride in zip(self.stages, self.config.stage_strides, strict=True):
            if stride == 2:
                skips.append(features)
            features = stage(features)
        features = F.relu6(self.neck_depthwise(F.relu6(self.neck_expand(features))))

        decoded = F.relu6(self.decoder_top(features))
        for index in range(len(skips) - 1, 0, -1):
            decoded = _upsample_2x(decoded) + F.relu6(self.laterals[index](skips[index]))
        regressor_features = self.regressor(F.relu6(self.regressor_top(features)))
        return BlazePoseOutput(
            landmarks=self.landmark_head(regressor_features).reshape(len(regressor_features), -1, 5),
            world_landmarks=self.world_head(regressor_features).reshape(len(regressor_features), -1, 3),
            presence=self.presence_head(regressor_features).flatten().sigmoid(),
            heatmaps=self.heatmap_head(decoded),
            mask_logits=self._decode_mask(decoded, skips[0]) if output_mask else None,
        )

    def image_processor(self) -> BlazePoseImageProcessor:
        return BlazePoseImageProcessor(self.config.image_size, self.config.image_size)

    def _decode_mask(self, decoded: Tensor, skip: Tensor) -> Tensor:
        features = _upsample_2x(F.relu6(self.mask_top(decoded))) + F.relu6(self.laterals[0](skip))
        for index, block in enumerate(self.mask_blocks):
            features = block(_upsample_2x(features) if index == 2 else features)
        return self.mask_head(features)[:, 0]
