"""Figure 6 of Size-Variable VTON: size feature extractor, residual mask deformation network and mask refiner."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import initialization as init
from transformers.utils import ModelOutput

from hf_tryon.models.image_processing import TryOnImageProcessor
from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.models.size.configuration_size import MEASUREMENTS, SizeConfig
from hf_tryon.ops.resampling import create_unit_grid

# The input frame, which pair sets share. A pixel is 1 cm, and the shoulders' midpoint is centered horizontally.
HEIGHT = 104
WIDTH = 96
ABOVE_SHOULDERS = 18  # rows above the shoulders' midpoint
PERSON_CHANNEL_COUNT = 4
BOUNDARY_STRIDE = 4


@dataclass
class SizeOutput(ModelOutput):
    """
    Args:
        mask: (B, 1, H, W), the mask of the target size, in 0..1.
        logits: (B, 1, H, W), the logits of `smooth_labels(mask)`.
        residual: (B, 1, H, W), the target mask minus the worn mask, before the refiner.
    """

    mask: Tensor
    logits: Tensor = None  # type: ignore[assignment]
    residual: Tensor = None  # type: ignore[assignment]


def smooth_labels(mask: Tensor, smoothing: float = SizeConfig.label_smoothing) -> Tensor:
    """Map `mask` from 0..1 to `smoothing`..1 - `smoothing`."""
    return smoothing + (1 - 2 * smoothing) * mask


def compute_boundary_weight(mask: Tensor) -> Tensor:
    """Return 1 within about 6 cm of the boundary of `mask` (B, 1, H, W), falling to 0 at about 10 cm."""
    coverage = F.avg_pool2d(F.avg_pool2d(mask, BOUNDARY_STRIDE), 3, stride=1, padding=1)
    return F.interpolate((16 * coverage * (1 - coverage)).clamp(max=1), mask.shape[2:], mode="bilinear")


class SizeFeatureExtractor(nn.Module):
    """Maps the worn size and the size change to a gain for each channel of the deformation encoder."""

    def __init__(self, config: SizeConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Linear(3 * len(MEASUREMENTS), config.size_width),
            nn.ReLU(),
            nn.Linear(config.size_width, config.size_width),
            nn.ReLU(),
            nn.Linear(config.size_width, sum(config.widths) + config.widths[-1]),
        )

    def forward(self, worn_cm: Tensor, change_cm: Tensor) -> Tensor:
        """Map `worn_cm` and `change_cm`, both (B, len(MEASUREMENTS)), to gains (B, channel count)."""
        config = self.config
        statistics = [config.measurement_means_cm, config.measurement_scales_cm, config.change_scales_cm]
        means, scales, change_scales = worn_cm.new_tensor(statistics)
        normalized = ((worn_cm - means) / scales).nan_to_num()
        return self.layers(torch.cat([normalized, worn_cm.isnan(), change_cm / change_scales], 1))


class ResidualMaskDeformation(nn.Module):
    """A U-Net whose decoder has no biases, so that gains of zero give an output of zero."""

    def __init__(self, config: SizeConfig) -> None:
        super().__init__()
        self.activation = nn.LeakyReLU(config.negative_slope)
        fine_width, middle_width, coarse_width = config.widths
        self.encoder = nn.ModuleList(
            nn.Conv2d(in_width, out_width, kernel_size=4, stride=2, padding=1)
            for in_width, out_width in pairwise([PERSON_CHANNEL_COUNT + 4, *config.widths])  # two masks, x and y
        )
        self.encoder.append(nn.Conv2d(coarse_width, coarse_width, kernel_size=3, padding=2, dilation=2))
        self.global_context = nn.Linear(coarse_width, coarse_width)
        self.decoder = nn.ModuleList(
            nn.Conv2d(in_width, out_width, kernel_size=3, padding=1, bias=False)
            for in_width, out_width in pairwise([coarse_width, coarse_width, middle_width, fine_width, fine_width, 3])
        )

    def forward(self, features: Tensor, gains: Tensor) -> Tensor:
        """Return (B, 3, H, W): the mask's displacement in x and y, and a residual to add to it."""
        levels = []
        for layer in self.encoder:
            features = self.activation(layer(features))
            levels.append(features)
        levels[-1] = features + self.global_context(features.mean((2, 3)))[..., None, None]
        level_gains = gains[..., None, None].split([level.shape[1] for level in levels], 1)
        *skips, features = (level * gain for level, gain in zip(levels, level_gains, strict=True))
        *upsampling_layers, hidden_layer, output_layer = self.decoder
        for layer, skip in zip(upsampling_layers, reversed(skips), strict=True):
            features = F.interpolate(self.activation(layer(features)), skip.shape[2:], mode="bilinear") + skip
        features = output_layer(self.activation(hidden_layer(features)))
        return F.interpolate(features.contiguous(), scale_factor=2, mode="bilinear")


class SizeModel(TryOnModel):
    """Corrects the mask that geometric grading gives a top in another size."""

    config: SizeConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {"overall": "global_context"}

    def __init__(self, config: SizeConfig) -> None:
        super().__init__(config)
        self.size_features = SizeFeatureExtractor(config)
        self.deformation = ResidualMaskDeformation(config)
        self.refiner = nn.Sequential(
            nn.Conv2d(2, config.refiner_width, kernel_size=3, padding=1),
            nn.ReLU(),
            nn.Conv2d(config.refiner_width, 1, kernel_size=3, padding=1),
        )
        self.post_init()

    def forward(
        self,
        pixel_values: Tensor,
        worn: Tensor,
        target: Tensor,
        graded: Tensor | None = None,
        person: Tensor | None = None,
    ) -> SizeOutput:
        """Predict the mask of the top in the `target` size.

        Args:
            pixel_values: (B, 1, H, W), the mask of the worn top.
            worn: (B, 5), its `MEASUREMENTS` in cm, with NaN for unknown values.
            target: (B, 5), those of the target size.
            graded: (B, 1, H, W), the worn mask after geometric grading.
            person: (B, 4, H, W), the masks of the silhouette, bare skin, arms and lower body.
        """
        config = self.config
        batch_size, _, height, width = pixel_values.shape
        change_cm = (target - worn).nan_to_num()
        initial_mask = graded if graded is not None and config.grading else pixel_values
        if person is None or not config.person:
            person = pixel_values.new_zeros(batch_size, PERSON_CHANNEL_COUNT, height, width)
        grid = (2 * create_unit_grid(height, width, pixel_values.device) - 1).expand(batch_size, -1, -1, -1)
        inputs = torch.cat([2 * pixel_values - 1, 3 * (initial_mask - pixel_values), 2 * person - 1, 2 * grid], 1)

        boundary_weight = compute_boundary_weight(initial_mask) if config.grading else 1
        gains = self.size_features(worn, change_cm)
        if config.residual:
            gains = gains - self.size_features(worn, torch.zeros_like(change_cm))
        inputs = inputs.contiguous(memory_format=torch.channels_last)
        flow, residual = self.deformation(inputs, config.gain_scale * gains).split(2, 1)
        if config.residual:
            flow_scale = grid.new_tensor([2 * config.flow_scale_cm / width, 2 * config.flow_scale_cm / height])
            source_grid = grid.permute(0, 2, 3, 1) - flow.permute(0, 2, 3, 1) * flow_scale
            warped_mask = F.grid_sample(initial_mask, source_grid, padding_mode="border", align_corners=False)
            coarse_mask = warped_mask + boundary_weight * residual
        else:
            coarse_mask = residual.sigmoid()

        smoothing = config.label_smoothing
        logits = smooth_labels(coarse_mask.clamp(-smoothing / 2, 1 + smoothing / 2), smoothing).logit()
        if config.refiner:
            change_weight = change_cm.norm(dim=1).tanh()[:, None, None, None]
            refiner_inputs = torch.cat([coarse_mask, coarse_mask - initial_mask], 1)
            refinement = self.refiner(refiner_inputs.contiguous(memory_format=torch.channels_last))
            logits = logits + change_weight * boundary_weight * refinement
        mask = ((logits.sigmoid() - smoothing) / (1 - 2 * smoothing)).clamp(0, 1)
        return SizeOutput(mask=mask, logits=logits, residual=coarse_mask - pixel_values)

    def image_processor(self) -> TryOnImageProcessor:
        return TryOnImageProcessor(HEIGHT, WIDTH, grey=True)

    def sample_inputs(self) -> dict[str, Tensor]:
        worn = torch.tensor([self.config.measurement_means_cm], dtype=torch.float32)
        masks = torch.rand(1, 1 + PERSON_CHANNEL_COUNT, HEIGHT, WIDTH)
        sizes = {"worn": worn, "target": worn + 5 * torch.rand(worn.shape)}
        return super().sample_inputs() | sizes | {"graded": masks[:, :1], "person": masks[:, 1:]}

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.deformation.decoder[-1] or module is self.refiner[-1]:
            for parameter in module.parameters():  # an untrained model returns the graded mask
                init.zeros_(parameter)
            return
        super()._init_weights(module)
        if isinstance(module, nn.Conv2d):
            init.kaiming_normal_(module.weight, self.config.negative_slope)
