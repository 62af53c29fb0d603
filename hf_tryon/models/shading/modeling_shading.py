"""A conditional Gaussian mixture in a principal subspace, for each body part.

A single Gaussian, like a network trained for reconstruction, averages folds into streaks. A mixture keeps them sharp.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.modeling_utils import TryOnModel
from hf_tryon.models.shading.configuration_shading import PARTS, ShadingConfig


@dataclass
class ShadingOutput(ModelOutput):
    """Log shading maps (B, 1, H, W), each over the unit square of its part's frame."""

    torso: Tensor
    sleeve: Tensor = None  # type: ignore[assignment]
    chest: Tensor = None  # type: ignore[assignment]
    arm: Tensor = None  # type: ignore[assignment]
    leg: Tensor = None  # type: ignore[assignment]


class PartMixture(nn.Module):
    """The distribution of one part's shading. The rows of `basis` are scaled so that latents have unit variance."""

    def __init__(self, config: ShadingConfig, index: int) -> None:
        super().__init__()
        size = config.heights[index], config.widths[index]
        component_count = config.component_counts[index]
        self.mean = nn.Parameter(torch.zeros(size))
        self.basis = nn.Parameter(torch.zeros(config.ranks[index], *size))
        self.component_latents = nn.Parameter(torch.zeros(component_count, config.ranks[index]))
        self.component_conditions = nn.Parameter(torch.zeros(component_count, config.condition_count))
        self.latent_deviation = config.latent_deviation
        self.selection_temperature = config.selection_temperature

    def forward(self, conditions: Tensor, noise: Tensor) -> Tensor:
        component_count, rank = self.component_latents.shape
        logits = -(conditions[:, None] - self.component_conditions).square().sum(2) / 2
        components = (logits + self.selection_temperature * noise[:, 0, :component_count]).argmax(1)
        latents = self.component_latents[components] + self.latent_deviation * noise[:, 1, :rank]
        return (self.mean + (latents @ self.basis.flatten(1)).unflatten(1, self.mean.shape))[:, None]


class ShadingModel(TryOnModel):
    """`hand_template` (2, H, W) is the log shading and the alpha of a relaxed hand.

    `hip_template` (1, H, W) is the log shading of plain trousers, from the waistband to the thighs.
    `fold_templates` (N, 3, H, W), by name, are the tone offset and the displacement in cm of simulated folds.
    """

    config: ShadingConfig
    main_input_name = "conditions"

    def __init__(self, config: ShadingConfig) -> None:
        super().__init__(config)
        self.mixtures = nn.ModuleDict({part: PartMixture(config, index) for index, part in enumerate(PARTS)})
        self.hand_template = nn.Parameter(torch.zeros(2, *config.hand_size)) if config.hand_size else None
        self.hip_template = nn.Parameter(torch.zeros(1, *config.hip_size)) if config.hip_size else None
        self.fold_templates = nn.ParameterDict(
            {name: torch.zeros(count, 3, *size) for name, (count, *size) in (config.fold_sizes or {}).items()}
        )
        self.post_init()

    def forward(self, conditions: Tensor, noise: Tensor) -> ShadingOutput:
        """Sample a shading map for each of `PARTS`.

        Args:
            conditions: (B, len(PARTS), condition_count) descriptors of pose, ease and tuck, in kernel widths.
            noise: Standard normal values from `create_noise`.
        """
        return ShadingOutput(
            *(self.mixtures[part](conditions[:, index], noise[:, index]) for index, part in enumerate(PARTS))
        )

    def create_noise(self, batch_size: int, seed: int) -> Tensor:
        """Return the `noise` for `seed`, which is the same on every device."""
        shape = batch_size, len(PARTS), 2, max(*self.config.component_counts, *self.config.ranks)
        return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(self.device)

    def sample_inputs(self) -> dict[str, Tensor]:
        return {"conditions": torch.randn(1, len(PARTS), self.config.condition_count), "noise": self.create_noise(1, 0)}
