"""Per-pixel functions of tensors."""

import numpy as np
import torch
from torch import Tensor

EPSILON = 1e-6
LOOKUP_TABLE_SIZE = 4096
LOOKUP_INDICES = np.arange(LOOKUP_TABLE_SIZE, dtype=float)


def compute_magnitude(vectors: Tensor) -> Tensor:
    """Euclidean norm (..., 1, H, W) over the channels. On a CPU this is many times faster than `Tensor.norm`."""
    return vectors.square().sum(-3, keepdim=True).sqrt_()


def linear_step(values: Tensor, start: float, end: float) -> Tensor:
    """Soft threshold: 0 at `start`, 1 at `end`, linear between and clamped outside. `end` may be below `start`."""
    return torch.rsub(values, start / (start - end), alpha=1 / (start - end)).clamp_(0, 1)  # one multiply-add


def interpolate_1d(positions: Tensor, knots: np.ndarray, values: np.ndarray) -> Tensor:
    """`numpy.interp` for a tensor of `positions`, approximated by the nearest entry of a lookup table."""
    scale = (LOOKUP_TABLE_SIZE - 1) / max(float(knots[-1] - knots[0]), EPSILON)
    table = torch.from_numpy(np.interp(LOOKUP_INDICES / scale + knots[0], knots, values)).to(positions)
    indices = torch.rsub(positions, 0.5 - float(knots[0]) * scale, alpha=-scale).clamp_(0, LOOKUP_TABLE_SIZE - 1)
    return table.index_select(0, indices.int().flatten()).reshape(positions.shape)
