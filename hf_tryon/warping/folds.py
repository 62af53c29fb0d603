"""The effect of sampled folds on a panel: they displace its texture and outline, and shade it."""

from torch import Tensor

from hf_tryon.garment.structures import Panel
from hf_tryon.ops.tone_curve import apply_shading

LOWER_HALF_WIDTH_CM = 10  # of a piece of a lower garment, in the coordinates of its folds


def sample_folds(
    folds: Panel | None, points_cm: Tensor, px_per_cm: float, weight: Tensor | float = 1
) -> tuple[Tensor, Tensor | None]:
    """Return the panel coordinates `points_cm` (2, H, W) as `folds` displace them, and the tone offset (1, H, W)."""
    if folds is None:
        return points_cm, None
    shading, displacement = folds.sample(points_cm, px_per_cm).mul_(weight).split([1, 2])
    return points_cm + displacement, shading


def apply_fold_shading(color: Tensor, shading: Tensor | None) -> None:
    """Shade the RGB `color` (3, H, W) in place."""
    if shading is not None:
        color.copy_(apply_shading(color, shading))
