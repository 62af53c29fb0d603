"""Distances from pixels to line segments."""

from torch import Tensor

from hf_tryon.ops.elementwise import compute_magnitude


def project_onto_segments(grid: Tensor, starts: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
    """Find the nearest point of each segment, from `starts` to `ends` (..., 2), to each point of `grid` (2, H, W).

    Returns:
        Its fraction of the way along the segment and its distance, both (..., 1, H, W).
    """
    offsets, directions = grid - starts[..., None, None], (ends - starts)[..., None, None]
    fractions = (offsets * directions).sum(-3, keepdim=True) / (directions.square().sum(-3, keepdim=True) + 1e-3)
    fractions = fractions.clamp(0, 1)
    return fractions, compute_magnitude(offsets - fractions * directions)
