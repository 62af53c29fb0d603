"""The region replacing block. It predicts gains and a blur weight at a low resolution, and generates no pixels."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.fusion.configuration_fusion import FusionConfig
from hf_tryon.models.unet import CorrectionModel, Decoder, Encoder, ZeroInitConv2d, resize_bilinear
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.memory_layout import to_channels_last
from hf_tryon.ops.resampling import resize_image

MASK_COUNT = 3
GUIDE_COUNT = 7
REGION_COUNT = 3  # the input's colors are given once for each region
CORRECTION_CHANNELS = (3, 1, 1, 1)  # the log gains of skin, garment and remainder, and the blur weight
INTERIOR_KERNEL_SIZE = 7


class Channel(IntEnum):
    """Indices into the concatenation of `pixel_values`, `masks` and `guides`."""

    GARMENT = 3
    RENDERED_SKIN = 4
    EDIT = 5
    BARE_SKIN = 6
    OCCLUDER = 7
    FACE = 8
    SPINE_DISTANCE = 11
    HEIGHT = 12


@dataclass
class FusionOutput(ModelOutput):
    """
    Args:
        image: (B, 3, H, W). It equals the input on faces and more than 4 cm from the edit.
    """

    image: Tensor


class FusionModel(CorrectionModel):
    config: FusionConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {
        **CorrectionModel.legacy_module_names,
        r"narrow(?!\.\d)": "detail_projection",
        "finest": "input_projection",
    }

    def __init__(self, config: FusionConfig) -> None:
        super().__init__(config)
        in_channels = 3 * REGION_COUNT + MASK_COUNT + GUIDE_COUNT
        out_channels = sum(CORRECTION_CHANNELS)
        self.encoder = Encoder(in_channels, config.widths, stride=2)
        self.decoder = Decoder(config.widths)
        self.head = ZeroInitConv2d(config.widths[0], out_channels, kernel_size=3, padding=1)
        self.detail_encoder = Encoder(in_channels, config.detail_widths, stride=2)
        self.detail_decoder = Decoder(config.detail_widths)
        self.context = nn.Conv2d(config.widths[0], config.detail_widths[-1], kernel_size=1)
        self.detail_projection = nn.Conv2d(config.detail_widths[0], config.full_resolution_width, kernel_size=1)
        self.input_projection = nn.Conv2d(in_channels, config.full_resolution_width, kernel_size=3, padding=1)
        self.detail_head = ZeroInitConv2d(config.full_resolution_width, out_channels, kernel_size=3, padding=1)
        self.post_init()

    def forward(self, pixel_values: Tensor, masks: Tensor, guides: Tensor, detail: bool = False) -> FusionOutput:
        """Harmonize a composite.

        Args:
            pixel_values: (B, 3, H, W), the composite, RGB in 0..1.
            masks: (B, 3, H, W), the masks of the new garment, the rendered skin and the whole edit.
            guides: (B, 7, h, w): bare skin, occluders, face, proximity to the upper arms and to the forearms,
                distance from the spine, and height. At `config.px_per_cm`, or at twice that with `detail`.
            detail: Whether to run the detail pass too.
        """
        resized = [resize_image(tensor, guides.shape[2:]) for tensor in (pixel_values, masks)]
        inputs = torch.cat([*resized, guides], 1)
        coarse_inputs = F.avg_pool2d(inputs, 2) if detail else inputs
        features = self.decoder(self.encoder(self._split_regions(coarse_inputs)))
        logits = self.head(features)
        if detail:
            logits = resize_bilinear(logits, inputs.shape[2:]) + self._predict_detail(inputs, features)

        limits = logits.new_tensor(self.config.correction_limits)[:, None, None]
        corrections = limits * (self.config.head_scale * logits / limits).tanh()
        corrections = self._remove_mean_gains(corrections, coarse_inputs)
        corrections = corrections * resize_bilinear(self._compute_support(coarse_inputs), corrections.shape[2:])
        corrections = resize_bilinear(corrections.contiguous(), pixel_values.shape[2:])
        bare_skin = resize_bilinear(inputs[:, [Channel.BARE_SKIN]], pixel_values.shape[2:])
        return FusionOutput(image=self._apply_corrections(pixel_values, masks, bare_skin, corrections))

    def sample_inputs(self) -> dict[str, Tensor]:
        shapes = {"pixel_values": (3, 64, 48), "masks": (MASK_COUNT, 64, 48), "guides": (GUIDE_COUNT, 32, 24)}
        inputs = {name: torch.rand(1, *shape) for name, shape in shapes.items()}
        inputs["guides"][:, Channel.FACE - Channel.BARE_SKIN] = 0
        return inputs

    def _split_regions(self, inputs: Tensor) -> Tensor:
        """Equations 1 and 2: the colors of clothes and arms, of face and hair, and of the remainder, as channels."""
        config = self.config
        color = (inputs[:, :3] + config.black_level).log_().add_(config.log_color_offset).mul_(config.log_color_scale)
        replaced = _merge_masks(inputs, Channel.GARMENT, Channel.RENDERED_SKIN)
        foreground = _merge_masks(inputs, Channel.OCCLUDER, Channel.FACE) * (1 - replaced)
        channels = [color * replaced, color * foreground, color * (1 - replaced - foreground), 2 * inputs[:, 3:] - 0.5]
        return to_channels_last(torch.cat(channels, 1))

    def _predict_detail(self, inputs: Tensor, coarse_features: Tensor) -> Tensor:
        regions = self._split_regions(inputs)
        *skips, features = self.detail_encoder(regions)
        features = features + resize_bilinear(self.context(coarse_features), features.shape[2:])
        features = self.detail_projection(self.detail_decoder([*skips, features]))
        features = resize_bilinear(features, inputs.shape[2:]) + self.input_projection(regions)
        skin_gain, garment_gain, remainder_gain, blur = self.detail_head(features.relu_()).split(CORRECTION_CHANNELS, 1)
        size = INTERIOR_KERNEL_SIZE
        coverage = F.avg_pool2d(inputs[:, [Channel.GARMENT]], size, stride=1, padding=size // 2)
        boundary_weight = 1 - linear_step(coverage, *self.config.interior_range)  # leaves prints unchanged
        return torch.cat([skin_gain, boundary_weight * garment_gain, remainder_gain, blur], 1)

    def _remove_mean_gains(self, corrections: Tensor, inputs: Tensor) -> Tensor:
        """Center the log gains of skin and garment, so that both keep their mean color."""
        skin_gain, garment_gain, remainder_gain, blur = corrections.split(CORRECTION_CHANNELS, 1)
        skin_gain = skin_gain.mean(1, keepdim=True).lerp(skin_gain, self.config.skin_tint_weight)
        masks = resize_bilinear(inputs[:, [Channel.RENDERED_SKIN, Channel.GARMENT]], corrections.shape[2:])
        centered_gains = [
            gain - (gain * mask).mean((2, 3), keepdim=True) / (mask.mean((2, 3), keepdim=True) + 1e-3)
            for gain, mask in zip((skin_gain, garment_gain), masks.split(1, 1), strict=True)
        ]
        return torch.cat([*centered_gains, remainder_gain, blur], 1)

    def _compute_support(self, inputs: Tensor) -> Tensor:
        """Return each correction's weight at half resolution: 1 near the edit, and 0 on the face.

        The remainder is shaded only over the waist and hips, since a shadow on the background looks like a halo.
        """
        config = self.config
        channels = [Channel.EDIT, Channel.FACE, Channel.SPINE_DISTANCE, Channel.HEIGHT]
        edit, face, spine_distance, height = F.avg_pool2d(inputs[:, channels], 2).split(1, 1)
        edit = F.avg_pool2d(F.max_pool2d(edit, 3, stride=1, padding=1), 3, stride=1, padding=1, count_include_pad=False)
        face = F.max_pool2d(face, 3, stride=1, padding=1)
        support = linear_step(edit, *config.edit_range) * linear_step(face, *config.face_range)
        waist = linear_step(spine_distance, *config.waist_lateral_range)
        waist = waist * linear_step(height, *config.waist_height_range)
        return torch.cat([support.expand(-1, 3, -1, -1), support, support * waist, support], 1)

    def _apply_corrections(self, image: Tensor, masks: Tensor, bare_skin: Tensor, corrections: Tensor) -> Tensor:
        """Apply each layer's gain through its full-resolution mask, so that coarse gains keep edges sharp."""
        config = self.config
        garment, rendered_skin, _ = masks.split(1, 1)
        skin_gain, garment_gain, remainder_gain, blur_weight = corrections.split(CORRECTION_CHANNELS, 1)
        skin = torch.addcmul(rendered_skin, bare_skin, 1 - garment).clamp_(max=1)
        log_gain = torch.addcmul(remainder_gain.lerp(garment_gain, garment), skin, skin_gain - remainder_gain)

        blurred_masks = gaussian_blur(masks[:, :2], config.blur_sigma_px)
        edge_weight = linear_step((blurred_masks - 0.5).abs().amin(1, keepdim=True), *config.edge_range)
        blur_weight = torch.minimum(blur_weight, config.max_blur_weight * edge_weight)
        filtered = image.lerp(gaussian_blur(image, config.blur_sigma_px), blur_weight)

        headroom = linear_step(image.amax(1, keepdim=True), *config.highlight_range)
        relative_change = log_gain.exp() - 1
        relative_change = torch.minimum(relative_change, relative_change * headroom)
        return torch.addcmul(filtered, filtered + config.black_level, relative_change).clamp(0, 1)


def _merge_masks(inputs: Tensor, first: Channel, second: Channel) -> Tensor:
    return (inputs[:, first, None] + inputs[:, second, None]).clamp_(max=1)
