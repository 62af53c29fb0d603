"""A U-Net that corrects coarse masks, given how well each pixel fits the nearby colors of each material."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.matting.configuration_matting import MattingConfig
from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.models.unet import create_conv_block
from hf_tryon.ops.filters import gaussian_blur, invert_symmetric_3x3
from hf_tryon.ops.memory_layout import shuffle_pixels, to_channels_first, to_channels_last
from hf_tryon.ops.resampling import resize_image

SIZE_MULTIPLE = 16
COLOR_CELL_PX = 8  # the pixels of one cell share their color models
MIN_PROBABILITY = 2e-3
# The color channels whose products are the second moments, in the order of a symmetric matrix's upper triangle.
MOMENT_ROWS, MOMENT_COLUMNS = [0, 0, 0, 1, 1, 2], [0, 1, 2, 1, 2, 2]


class Material(IntEnum):
    """The channels of the masks. The model treats the three kinds of cloth alike."""

    BACKGROUND = 0
    GARMENT = 1
    OTHER_CLOTHING = 2
    OCCLUDER = 3
    SKIN = 4
    HAIR = 5


@dataclass
class MattingOutput(ModelOutput):
    """
    Args:
        logits: (B, 6, H, W). Their softmax is the visible fraction of each `Material` in a pixel.
    """

    logits: Tensor


class MattingModel(TryOnModel):
    config: MattingConfig

    def __init__(self, config: MattingConfig) -> None:
        super().__init__(config)
        sizes, count = config.hidden_sizes, len(Material)
        self.stem = create_conv_block(4 * (3 + count) + count, sizes[0], kernel_size=1)
        self.encoder_blocks = nn.ModuleList(create_conv_block(size, size) for size in sizes)
        self.downsamplers = nn.ModuleList(
            create_conv_block(fine, coarse, kernel_size=4, stride=2) for fine, coarse in pairwise(sizes)
        )
        self.projections = nn.ModuleList(nn.Conv2d(coarse, fine, kernel_size=1) for fine, coarse in pairwise(sizes))
        self.decoder_blocks = nn.ModuleList(create_conv_block(size, size) for size in sizes[:-1])
        self.head = nn.Conv2d(sizes[0], 6 * count, kernel_size=1)
        self.post_init()

    def forward(self, pixel_values: Tensor, masks: Tensor) -> MattingOutput:
        """Refine `masks` (B, 6, H/2, W/2), which sum to 1 over `Material`.

        `pixel_values` is RGB (B, 3, H, W) in 0..1, and H and W are multiples of 16.
        """
        with torch.no_grad():
            color = F.pixel_unshuffle(pixel_values + self.config.black_level, 2).log_()
            similarity = self._compute_color_similarity(color, masks)
            inputs = torch.cat([color + 0.5, similarity, 2 * masks], 1)
        hidden_state = to_channels_last(self.stem(inputs))
        feature_maps = [hidden_state + self.encoder_blocks[0](hidden_state)]
        for level, downsampler in enumerate(self.downsamplers, 1):
            hidden_state = downsampler(feature_maps[-1])
            feature_maps.append(hidden_state + self.encoder_blocks[level](hidden_state))
        hidden_state = feature_maps.pop()
        for level in reversed(range(len(feature_maps))):
            coarser = F.interpolate(self.projections[level](hidden_state), scale_factor=2.0, mode="bilinear")
            hidden_state = feature_maps[level] + coarser
            hidden_state = hidden_state + self.decoder_blocks[level](hidden_state)

        # For each material: a coarse logit, the weight of its color similarity, and a residual for each of 2x2 pixels.
        outputs = self.head(to_channels_first(hidden_state)).unflatten(1, (len(Material), 6))
        coarse, weight, residual = outputs.split([1, 1, 4], 2)
        detail = residual.addcmul(weight, similarity.unflatten(1, (len(Material), 4)))
        coarse = resize_image(coarse[:, :, 0] + (masks + MIN_PROBABILITY).log(), pixel_values.shape[2:])
        return MattingOutput(shuffle_pixels(detail.flatten(1, 2)).add_(coarse))

    def sample_inputs(self) -> dict[str, Tensor]:
        return {"pixel_values": torch.rand(1, 3, 48, 32), "masks": torch.randn(1, len(Material), 24, 16).softmax(1)}

    def _compute_color_similarity(self, color: Tensor, masks: Tensor) -> Tensor:
        """Fit (B, 6 * 4, h, w) in 0..3 of the unshuffled `color` to a Gaussian of each material's nearby interior."""
        batch_size, _, height, width = color.shape
        side = COLOR_CELL_PX // 2
        rows, columns = height // side, width // side

        def split_cells(maps: Tensor) -> Tensor:
            """(B, C, h, w) to (B, rows, columns, C, side * side)."""
            return maps.unflatten(3, (columns, side)).unflatten(2, (rows, side)).permute(0, 2, 4, 1, 3, 5).flatten(4)

        channels = split_cells(color).unflatten(3, (3, 4)).flatten(4).unbind(3)
        products = [channels[row] * channels[column] for row, column in zip(MOMENT_ROWS, MOMENT_COLUMNS, strict=True)]
        terms = torch.stack([*products, *channels, torch.ones_like(channels[0])], 3)
        interior = gaussian_blur(masks, 1.5).square().square().square()
        block_sums = terms.unflatten(4, (4, -1)).sum(4)  # over the 2x2 pixels of a mask's pixel
        moments = (split_cells(interior) @ block_sums.mT).permute(0, 3, 4, 1, 2).contiguous()
        sigma = self.config.color_sigma_px / COLOR_CELL_PX
        moments = gaussian_blur(moments, sigma) + 0.02 * gaussian_blur(moments, 3 * sigma)
        second, mean, total = moments.split([6, 3, 1], 2)
        mean = mean / (total + 1e-6)
        covariance = second / (total + 1e-6) - mean[:, :, MOMENT_ROWS] * mean[:, :, MOMENT_COLUMNS]
        # Shading changes all channels together, so that direction has more variance than the samples show.
        noise = self.config.color_noise**2
        rr, rg, rb, gg, gb, bb = (covariance + 4 * noise).unbind(2)
        inverse = invert_symmetric_3x3([rr + noise, rg, rb, gg + noise, gb, bb + noise], noise**3).movedim(0, 2)
        linear = (inverse[:, :, [0, 1, 2, 1, 3, 4, 2, 4, 5]].unflatten(2, (3, 3)) * mean[:, :, None]).sum(3)
        constant = (linear * mean).sum(2, keepdim=True) + 1 / (total + 1e-6)  # an absent material fits nothing
        quadratic = inverse * inverse.new_tensor([1, 2, 2, 1, 2, 1])[:, None, None]
        coefficients = torch.cat([quadratic, -2 * linear, constant], 2).permute(0, 3, 4, 1, 2).contiguous()
        distance = (coefficients @ terms).clamp_(min=0).sqrt_()
        similarity = distance.add_(3).reciprocal_().mul_(9).view(batch_size, rows, columns, -1, side, side)
        return similarity.permute(0, 3, 1, 4, 2, 5).reshape(batch_size, -1, height, width)
