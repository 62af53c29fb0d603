"""Random crops of the training pairs, weighted towards skin and seams."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.training.cell_sampler import CellSampler
from hf_tryon.training.fusion.dataset import INPUT_CHANNELS, MASK_CHANNELS, TARGET_CHANNELS

CELL_SIZE_PX = 8  # pixels
SKIN_WEIGHT, SEAM_WEIGHT, CLOTH_WEIGHT = 3.0, 1.0, 0.25
MAX_MEAN_ERROR = 0.13  # over the edited region; a pair with more is a failed try-on


class CropSampler:
    def __init__(self, pairs: list[Tensor]) -> None:
        self.pairs = pairs
        self.cells = CellSampler([_compute_sampling_weights(pair) for pair in pairs])

    def draw_crop(self, size_px: int, random: np.random.Generator) -> Tensor:
        """Return (16, size_px, size_px) in 0..1, with a random flip, gain and black level."""
        [index] = self.cells.draw_indices(1, random)
        pair, cell = self.pairs[index], self.cells.draw_cell(index, random)
        rows, columns = (
            torch.arange(size_px)
            .add(int(CELL_SIZE_PX * position + random.integers(-CELL_SIZE_PX, 2 * CELL_SIZE_PX)) - size_px // 2)
            .clamp(0, length - 1)
            for position, length in zip(cell, pair.shape[1:], strict=True)
        )
        crop = pair[:, rows][:, :, columns.flip(0) if random.random() < 0.5 else columns] / 255
        gain = torch.tensor(random.uniform(0.8, 1.2) * random.normal(1, 0.03, 3), dtype=torch.float32).repeat(2)
        black_level = random.uniform(0, 0.08)
        crop[: INPUT_CHANNELS.stop] = (
            crop[: INPUT_CHANNELS.stop] * (gain[:, None, None] - black_level) + black_level
        ).clamp(0, 1)
        return crop


def _compute_sampling_weights(pair: Tensor) -> np.ndarray:
    error = (pair[TARGET_CHANNELS] / 255 - pair[INPUT_CHANNELS] / 255).abs().mean(0, keepdim=True)
    cloth, skin, edited, error = F.avg_pool2d(
        torch.cat([pair[MASK_CHANNELS] / 255, error]), CELL_SIZE_PX, ceil_mode=True
    )
    weights = SKIN_WEIGHT * skin + SEAM_WEIGHT * (edited - cloth).clamp(min=0) + CLOTH_WEIGHT * cloth
    is_usable = (error * edited).sum() < MAX_MEAN_ERROR * edited.sum()
    return (weights * is_usable).double().numpy() + 1e-9
