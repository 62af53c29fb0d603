"""The small U-Net from which the correction models are built."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from operator import le
from typing import Any, ClassVar, cast

import torch.nn.functional as F
from torch import Tensor, nn
from transformers import initialization as init

from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.ops.memory_layout import to_channels_last
from hf_tryon.ops.resampling import can_use_opencv, resize_image

RESIDUAL_SCALE = 0.5
KAIMING_SLOPE = 0.5  # lowers the initial gain, since the network has no normalization


class ZeroInitConv2d(nn.Conv2d):
    """An output layer that is initialized to zero, so that an untrained model changes nothing."""


class CorrectionModel(TryOnModel):
    """A model that predicts a correction to a geometric result."""

    legacy_module_names: ClassVar[Mapping[str, str]] = {r"narrow(?=\.\d)": "projections", "mix": "residual_blocks"}

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Conv2d) and module.bias is not None:
            init.zeros_(module.bias)
            if isinstance(module, ZeroInitConv2d):
                init.zeros_(module.weight)
            else:
                init.kaiming_normal_(module.weight, a=KAIMING_SLOPE)


class ResidualConv2d(nn.Conv2d):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, kernel_size=3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return features.add(super().forward(features).relu_(), alpha=RESIDUAL_SCALE)


class Encoder(nn.Module):
    """Returns a feature map for each of `widths`. The first has `stride`, and each later one half the resolution."""

    def __init__(self, in_channels: int, widths: Sequence[int], stride: int = 1) -> None:
        super().__init__()
        self.stem = nn.Conv2d(in_channels, widths[0], kernel_size=2 + stride, stride=stride, padding=1)
        self.levels = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(fine_width, coarse_width, kernel_size=3, stride=2, padding=1),
                nn.ReLU(inplace=True),
                ResidualConv2d(coarse_width),
            )
            for fine_width, coarse_width in pairwise(widths)
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """Map `inputs` (B, in_channels, H, W) to feature maps (B, width, h, w), finest first."""
        feature_maps = [self.stem(to_channels_last(inputs)).relu_()]
        for level in self.levels:
            feature_maps.append(level(feature_maps[-1]))
        return feature_maps


class Decoder(nn.Module):
    """Merges the feature maps of an `Encoder` into one at the finest resolution."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.projections = nn.ModuleList(
            nn.Conv2d(coarse_width, fine_width, kernel_size=1) for fine_width, coarse_width in pairwise(widths)
        )
        self.residual_blocks = nn.ModuleList(ResidualConv2d(width) for width in widths[:-1])

    def forward(self, feature_maps: Sequence[Tensor]) -> Tensor:
        *skips, features = feature_maps
        for skip, projection, block in reversed(list(zip(skips, self.projections, self.residual_blocks, strict=True))):
            features = block(skip + resize_bilinear(projection(features), skip.shape[2:]))
        return features


class ConvBlock(nn.Sequential):
    """Convolution, batch normalization and ReLU. CPU inference folds the normalization into the kernel."""

    def forward(self, features: Tensor) -> Tensor:
        convolution, norm, _ = cast(tuple[Any, ...], self)
        if norm.training or not can_use_opencv(convolution.weight):
            return super().forward(features)
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight, bias = convolution.weight * scale.view(-1, 1, 1, 1), norm.bias - norm.running_mean * scale
        return F.conv2d(features, weight, bias, convolution.stride, convolution.padding).relu_()


def create_conv_block(in_width: int, out_width: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_width, out_width, kernel_size, stride, padding=(kernel_size - 1) // 2, bias=False)
    return ConvBlock(convolution, nn.BatchNorm2d(out_width), nn.ReLU(inplace=True))


def resize_bilinear(feature_map: Tensor, size: Sequence[int]) -> Tensor:
    """Resize `feature_map` (B, C, h, w) to `size` (height, width), without antialiasing."""
    if feature_map.shape[2:] == tuple(size):
        return feature_map
    if can_use_opencv(feature_map) and feature_map.is_contiguous() and all(map(le, feature_map.shape[2:], size)):
        return resize_image(feature_map, tuple(size))
    return F.interpolate(feature_map, tuple(size), mode="bilinear")
