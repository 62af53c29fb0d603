"""A U-Net that infers shading from a layout. It never receives a garment's texture, so it cannot redraw a print."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.models.relighting.configuration_relighting import RelightingConfig
from hf_tryon.models.unet import create_conv_block
from hf_tryon.ops.line_segments import project_onto_segments
from hf_tryon.ops.memory_layout import to_channels_last
from hf_tryon.ops.tone_curve import from_tone, to_tone

SIZE_MULTIPLE = 16
JOINTS = ("shoulder", "elbow", "wrist", "knuckles", "hip", "knee", "ankle", "head")
# Indices into JOINTS. A joint that is paired with itself is joined to its counterpart on the other side.
BONES = ((0, 1), (1, 2), (2, 3), (0, 4), (4, 5), (5, 6))
CROSS_BONES = (0, 7)
POSE_CHANNEL_COUNT = 2 * len(BONES) + len(CROSS_BONES) + 2
LIGHTING_TERMS = "lateral", "falloff", "contrast"
POSE_STRIDE = 4


class LayoutChannel(IntEnum):
    """The channels of `layout`. `SKIN` excludes the face, and `OCCLUDER` is hair, hats, bags and shoes."""

    SKIN = 0
    FACE = 1
    UPPER_GARMENT = 2
    LOWER_GARMENT = 3
    OCCLUDER = 4


@dataclass
class RelightingOutput(ModelOutput):
    """Both maps are valid in their regions of the layout, and about 1 cm beyond.

    Args:
        skin: (B, 3, H, W) RGB of the skin.
        cloth_log_shading: (B, 1, H, W) log luminance of each garment, relative to its median.
    """

    skin: Tensor
    cloth_log_shading: Tensor = None  # type: ignore[assignment]


class ResidualBlocks(nn.ModuleList):
    def __init__(self, channels: int, block_count: int) -> None:
        super().__init__(create_conv_block(channels, channels) for _ in range(block_count))

    def forward(self, hidden_state: Tensor) -> Tensor:
        for block in self:
            hidden_state = hidden_state + block(hidden_state)
        return hidden_state


class RelightingModel(TryOnModel):
    config: RelightingConfig

    def __init__(self, config: RelightingConfig) -> None:
        super().__init__(config)
        sizes = config.hidden_sizes
        self.stem = create_conv_block(len(LayoutChannel) + 7 + len(LIGHTING_TERMS), sizes[0], kernel_size=4, stride=2)
        self.pose_projection = nn.Conv2d(POSE_CHANNEL_COUNT, sizes[1], kernel_size=1)
        self.downsamplers = nn.ModuleList(
            create_conv_block(fine, coarse, kernel_size=4, stride=2) for fine, coarse in pairwise(sizes)
        )
        self.encoder_blocks = nn.ModuleList(ResidualBlocks(size, 3 if size == sizes[-1] else 1) for size in sizes[1:])
        self.projections = nn.ModuleList(nn.Conv2d(coarse, fine, kernel_size=1) for fine, coarse in pairwise(sizes))
        self.decoder_blocks = nn.ModuleList(ResidualBlocks(size, 1 if size == sizes[0] else 2) for size in sizes[:-1])
        self.head = nn.Conv2d(sizes[0], 4 * 2**2, kernel_size=3, padding=1)
        self.post_init()

    def forward(
        self,
        pixel_values: Tensor,
        known: Tensor,
        layout: Tensor,
        joints: Tensor,
        skin_color: Tensor,
        luminances: Tensor,
        lighting: Tensor,
    ) -> RelightingOutput:
        """Predict the shading. Maps are at `config.px_per_cm`, and H and W are multiples of 16.

        Args:
            pixel_values: (B, 3, H, W) RGB in 0..1. Only its `known` pixels are read.
            known: (B, 1, H, W) mask of the real skin, face included, that the result must continue.
            layout: (B, 5, H, W) masks, by `LayoutChannel`.
            joints: (B, 2, len(JOINTS), 2) x and y in pixels, for each side of the body. The "head" is an ear.
            skin_color: (B, 3) RGB of the person's skin in diffuse light.
            luminances: (B, 3) of the upper garment, the lower garment and the background, in 0..1.
            lighting: (B, 2, 3) `LIGHTING_TERMS` for skin and for cloth: how much brighter the +x side of each part is,
                how much darker its outline is, and the contrast. The unit is the standard deviation over the training
                photos, and 0 is their mean.
        """
        reference = skin_color[..., None, None]
        log_ratio = (self._encode_color(pixel_values) - self._encode_color(reference)) * known
        luminance = log_ratio.mean(1, keepdim=True)
        chroma = (log_ratio - luminance).clamp(-self.config.max_chroma, self.config.max_chroma)
        regions = torch.cat([layout[:, 2:4], 1 - layout.sum(1, keepdim=True).clamp(max=1)], 1)
        albedo = (2 * luminances[..., None, None] - 1) * regions
        skin_level = reference.mean(1, keepdim=True) + self.config.black_level
        planes = [layout, known, 3 * luminance + 8 * chroma, albedo[:, :2].sum(1, keepdim=True)]
        planes += [albedo[:, 2:], (skin_level.log() + 0.6) * layout[:, :1]]
        skin_lighting, cloth_lighting = lighting[..., None, None].unbind(1)
        planes.append(0.5 * (skin_lighting * layout[:, :1] + cloth_lighting * layout[:, 2:4].sum(1, keepdim=True)))
        feature_maps = [self.stem(to_channels_last(torch.cat(planes, 1)))]
        for index, (downsampler, blocks) in enumerate(zip(self.downsamplers, self.encoder_blocks, strict=True)):
            hidden_state = downsampler(feature_maps[-1])
            if index == 0:
                hidden_state = hidden_state + self.pose_projection(self._encode_pose(joints, hidden_state.shape[2:]))
            feature_maps.append(blocks(hidden_state))
        for level in reversed(range(len(self.decoder_blocks))):
            coarser = F.interpolate(self.projections[level](feature_maps[level + 1]), scale_factor=2.0, mode="bilinear")
            feature_maps[level] = self.decoder_blocks[level](feature_maps[level] + coarser)
        skin, cloth = (
            (self.config.output_scale * F.pixel_shuffle(self.head(feature_maps[0]), 2)).contiguous().split(3, 1)
        )
        log_gain = skin.mean(1, keepdim=True)
        skin_chroma = self.config.chroma_scale * (skin - log_gain)
        log_gain = log_gain + self.config.max_chroma * (skin_chroma / self.config.max_chroma).tanh()
        return RelightingOutput(self._decode_color(self._encode_color(reference) + log_gain), cloth)

    def sample_inputs(self) -> dict[str, Tensor]:
        shapes = {"pixel_values": (3, 64, 48), "known": (1, 64, 48), "layout": (len(LayoutChannel), 64, 48)}
        shapes_by_name = shapes | {"joints": (2, len(JOINTS), 2), "skin_color": (3,), "luminances": (3,)}
        shapes_by_name["lighting"] = 2, len(LIGHTING_TERMS)
        inputs = {name: torch.rand(1, *shape) for name, shape in shapes_by_name.items()}
        return inputs | {"joints": 48 * inputs["joints"]}

    def _encode_color(self, color: Tensor) -> Tensor:
        return to_tone(color) if self.config.uses_tone_curve else (color + self.config.black_level).log()

    def _decode_color(self, level: Tensor) -> Tensor:
        return from_tone(level) if self.config.uses_tone_curve else level.exp() - self.config.black_level

    def _encode_pose(self, joints: Tensor, size: torch.Size) -> Tensor:
        """Return each bone's proximity, the position along each limb bone, and coordinates from the neck."""
        joints_cm = joints / self.config.px_per_cm
        axes = (torch.arange(length).to(joints) + 0.5 for length in size[::-1])
        grid_cm = torch.stack(torch.meshgrid(*axes, indexing="xy")) * (POSE_STRIDE / self.config.px_per_cm)
        first, second = zip(*BONES, strict=True)
        starts = torch.cat([joints_cm[:, :, first], joints_cm[:, :, CROSS_BONES]], 2)
        ends = torch.cat([joints_cm[:, :, second], joints_cm[:, :, CROSS_BONES].flip(1)], 2)
        fractions, distances = (maps[:, :, :, 0] for maps in project_onto_segments(grid_cm, starts, ends))
        proximity = (1 - distances / self.config.bone_radius_cm).clamp(min=0)
        positions = (proximity * (2 * fractions - 1))[:, :, : len(BONES)].sum(1)
        x, y = ((grid_cm - joints_cm[:, :, 0, :, None, None].mean(1)) / self.config.coordinate_range_cm).split(1, 1)
        channels = [2 * proximity.amax(1), 2 * positions, x.abs().clamp(max=2), y.clamp(-2, 3)]
        return to_channels_last(torch.cat(channels, 1))
