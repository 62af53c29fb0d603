"""MV-TON's memory refinement: attention over past frames sets the previous result's weight and cancels drift."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.memory.configuration_memory import MemoryConfig
from hf_tryon.models.unet import CorrectionModel, Decoder, Encoder, ZeroInitConv2d, resize_bilinear
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import resize_image

FRAME_CHANNEL_COUNT = 4  # RGB and a mask
CUE_CHANNEL_COUNT = 7  # the attention offset (2), color change, noise, drift, confidence and the garment mask


@dataclass
class MemoryOutput(ModelOutput):
    """
    Args:
        image: (B, 3, H, W), the refined frame. It equals the input outside the edit mask.
        shift: (B, 2, h, w), the backward flow to apply to `image` to cancel drift, in the units of `drift`.
        key_maps: (B, 1 + T, C, h/2, w/2), the memory keys, with the current frame's first.
    """

    image: Tensor
    shift: Tensor = None  # type: ignore[assignment]
    key_maps: Tensor = None  # type: ignore[assignment]


class MemoryModel(CorrectionModel):
    config: MemoryConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {
        **CorrectionModel.legacy_module_names,
        "embed": "key_value_projection",
        "mixer": "fusion_encoder",
    }

    def __init__(self, config: MemoryConfig) -> None:
        super().__init__(config)
        width = config.widths[0]
        self.encoder = Encoder(FRAME_CHANNEL_COUNT, [width], stride=2)
        self.key_value_projection = nn.Conv2d(width, config.key_width + config.value_width, kernel_size=3, padding=1)
        self.fusion_encoder = Encoder(2 * config.value_width + CUE_CHANNEL_COUNT, config.widths)
        self.decoder = Decoder(config.widths)
        self.head = ZeroInitConv2d(width, 3, kernel_size=3, padding=1)
        self.post_init()

    def forward(self, pixel_values: Tensor, masks: Tensor, last: Tensor, memory: Tensor, drift: Tensor) -> MemoryOutput:
        """Refine one frame.

        Args:
            pixel_values: (B, 3, H, W), the rendered frame, RGB in 0..1.
            masks: (B, 2, H, W), the masks of the new garment and of the whole edit.
            last: (B, 3, H, W), the previous result, warped onto this frame.
            memory: (B, T, 4, h, w), the warped past results, newest first: RGB and the confidence of the warp.
            drift: (B, 2, h, w), the garment's motion on the body since the previous result, as fractions of (w, h).
        """
        config = self.config
        downsampled = resize_image(torch.cat([pixel_values, masks.flip(1)], 1), memory.shape[3:])
        current, garment_mask = downsampled.split([FRAME_CHANNEL_COUNT, 1], 1)
        color, edit_mask = current.split([3, 1], 1)
        keys, values = self._encode_frames(torch.cat([current[:, None], memory], 1))
        readout, offset = self.read_memory(keys[:, 0], keys[:, 1:], values[:, 1:])

        previous_color, confidence = memory[:, 0].split([3, 1], 1)
        change = (previous_color - color).abs().amax(1, keepdim=True)
        noise = (color - gaussian_blur(color, 1)).abs().mean(1, keepdim=True)
        drift_px = (drift * drift.new_tensor(drift.shape[:1:-1])[:, None, None]).norm(dim=1, keepdim=True)
        magnitudes = torch.cat([config.difference_scale * change, config.difference_scale * noise, drift_px], 1)
        cues = F.avg_pool2d(torch.cat([magnitudes.log1p(), confidence, garment_mask], 1), 2)
        logits = self.head(self.decoder(self.fusion_encoder(torch.cat([values[:, 0], readout, offset, cues], 1))))
        weights = config.max_blend_weight * (config.head_scale * logits).tanh()
        blend_weights, drift_weight = (resize_bilinear(weights, memory.shape[3:]) * confidence).split([2, 1], 1)

        size = config.shift_smoothing_size
        shift = F.avg_pool2d(drift_weight * drift, (size, 1), stride=1, padding=(size // 2, 0))
        shift = F.avg_pool2d(shift, (1, size), stride=1, padding=(0, size // 2))
        shift = shift * linear_step(F.avg_pool2d(edit_mask, 3, stride=1, padding=1), *config.shift_coverage_range)
        blend_weights = blend_weights * linear_step(F.max_pool2d(change, 3, stride=1, padding=1), *config.change_range)
        blend_weights = resize_bilinear(blend_weights.contiguous(), pixel_values.shape[2:])
        image = self._blend_frames(pixel_values, last, masks, blend_weights)
        return MemoryOutput(image=image, shift=shift, key_maps=keys)

    def read_memory(self, query: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The memory read of equations 3 to 5, over each cell's neighborhood in space and time.

        Args:
            query: (B, C, h, w), the current frame's keys.
            keys: (B, T, C, h, w).
            values: (B, T, C, h, w).

        Returns:
            The attended values (B, C, h, w), and the attention's mean offset (B, 2, h, w) in cells.
        """
        radius = self.config.search_radius
        height, width = query.shape[2:]
        positions = [(x, y) for y in range(2 * radius + 1) for x in range(2 * radius + 1)]
        padded = F.pad(torch.cat([keys, values], 2).contiguous(), (radius,) * 4)
        neighbors = torch.cat([padded[..., y : y + height, x : x + width] for x, y in positions], 1)
        neighbor_keys, neighbor_values = neighbors.split([keys.shape[2], values.shape[2]], 2)
        attention = (self.config.attention_scale * (query.contiguous()[:, None] * neighbor_keys).sum(2)).softmax(1)
        offsets = (query.new_tensor(positions) - radius).repeat_interleave(keys.shape[1], 0)
        return (attention[:, :, None] * neighbor_values).sum(1), torch.einsum("bnhw,nc->bchw", attention, offsets)

    def sample_inputs(self) -> dict[str, Tensor]:
        shapes = {"pixel_values": (3, 64, 48), "masks": (2, 64, 48), "last": (3, 64, 48), "memory": (2, 4, 24, 18)}
        inputs = {name: torch.rand(1, *shape) for name, shape in shapes.items()}
        return inputs | {"drift": 0.01 * torch.rand(1, 2, 24, 18)}

    def _encode_frames(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Map `frames` (B, T, 4, h, w) to unit-length keys and values, each (B, T, C, h/2, w/2)."""
        (features,) = self.encoder(4 * frames.flatten(0, 1) - 2)
        embeddings = self.key_value_projection(features).unflatten(0, frames.shape[:2])
        keys, values = embeddings.split([self.config.key_width, self.config.value_width], 2)
        return F.normalize(keys, dim=2), values

    def _blend_frames(self, current: Tensor, previous: Tensor, masks: Tensor, weights: Tensor) -> Tensor:
        """Blend low and high frequencies with separate `weights`. The garment keeps its current high frequencies."""
        garment_mask, edit_mask = masks.split(1, 1)
        low_weight, high_weight = weights.split(1, 1)
        difference = previous - current
        low_frequencies = gaussian_blur(difference, self.config.detail_sigma_px)
        high_frequency_change = high_weight * (1 - garment_mask) * (difference - low_frequencies)
        return current + edit_mask * (low_weight * low_frequencies + high_frequency_change)
