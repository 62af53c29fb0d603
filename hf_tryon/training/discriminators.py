"""The discriminators of adversarial training. Each returns one logit map per scale.

The attribute names are the tensor names of stored checkpoints.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _create_downsampling_layers(*widths: int) -> nn.Sequential:
    layers = [(nn.Conv2d(in_width, out_width, 4, 2, 1), nn.LeakyReLU(0.2)) for in_width, out_width in pairwise(widths)]
    return nn.Sequential(*(layer for pair in layers for layer in pair))


class PatchDiscriminator(nn.Module):
    """Classifies each patch of an image (B, channels, H, W) in 0..1. With several `scales` it is pix2pixHD's.

    Each side must have at least 8 pixels at the coarsest scale.
    """

    def __init__(self, channels: int, width: int = 16, scales: int = 1) -> None:
        super().__init__()
        self.judges = nn.ModuleList(
            nn.Sequential(
                _create_downsampling_layers(channels, width, 2 * width, 4 * width), nn.Conv2d(4 * width, 1, 3, 1, 1)
            )
            for _ in range(scales)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        image = (4 * image - 2).contiguous(memory_format=torch.channels_last)
        return [network(F.avg_pool2d(image, 2**scale) if scale else image) for scale, network in enumerate(self.judges)]


class MatchingDiscriminator(nn.Module):
    """MV-TON's equations 6 and 7: how well each patch of one image's clothes is matched anywhere in another's."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            _create_downsampling_layers(3, width, 2 * width), nn.Conv2d(2 * width, 2 * width, 3, 2, 1)
        )
        self.gain = nn.Parameter(torch.tensor(5.0))
        self.threshold = nn.Parameter(torch.tensor(0.8))

    def forward(self, clothes: Tensor, reference: Tensor) -> list[Tensor]:
        """Both are images (B, 3, H, W) multiplied by their clothes' masks; their sizes may differ."""
        features, reference_features = (F.normalize(self.embed(4 * image - 2), dim=1) for image in (clothes, reference))
        correlation = torch.einsum("bchw,bcn->bnhw", features, reference_features.flatten(2))
        return [self.gain * (correlation.amax(1, keepdim=True) - self.threshold)]


def compute_adversarial_loss(logits: list[Tensor], real: bool) -> Tensor:
    """Return the cross entropy of `logits` with the label `real`. A generator uses `real=True`."""
    return torch.stack([F.softplus(-scale if real else scale).mean() for scale in logits]).mean()


def compute_discriminator_loss(discriminator: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    """Return the sum of the cross entropies on `batch["real"]` and on `batch["fake"]`."""
    real_loss = compute_adversarial_loss(discriminator(batch["real"]), real=True)
    return real_loss + compute_adversarial_loss(discriminator(batch["fake"]), real=False)
