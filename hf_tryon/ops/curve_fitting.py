"""Fitting and scanning one-dimensional profiles."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.linalg import solveh_banded

SLOPE_PENALTY = 0.1  # relative to the curvature penalty


def fit_smooth_curve(values: np.ndarray, weights: np.ndarray, stiffness: float, shrinkage: float = 0.01) -> np.ndarray:
    """Penalized least-squares fit (a Whittaker smoother) to `values` (N,), which tends to zero where `weights` are 0.

    `stiffness` weights the penalty on curvature, and `shrinkage` the penalty on magnitude.
    """
    bands = stiffness * _get_penalty_bands(len(values))
    bands[-1] += weights + shrinkage
    return solveh_banded(bands, weights * values, check_finite=False)


def fit_robust_curve(
    values: np.ndarray,
    weights: np.ndarray,
    stiffness: float,
    outlier_scale: float | tuple[float, float],
    iteration_count: int = 2,
    shrinkage: float = 0.01,
) -> np.ndarray:
    """`fit_smooth_curve` with iterative reweighting, which rejects outliers.

    Args:
        values: (N,) samples. Subtract a prior first: the curve tends to zero where `weights` are zero.
        weights: (N,) non-negative initial weights.
        stiffness: Weight of the curvature penalty.
        outlier_scale: Residual that halves a weight in each iteration, or a pair for (negative, positive) residuals.
        iteration_count: Number of fits.
        shrinkage: Weight of the penalty on the curve's magnitude.
    """
    negative_scale, positive_scale = np.broadcast_to(outlier_scale, 2)
    curve = fit_smooth_curve(values, weights, stiffness, shrinkage)
    for _ in range(iteration_count - 1):
        residuals = values - curve
        weights = weights * compute_inlier_weights(residuals, np.where(residuals < 0, negative_scale, positive_scale))
        curve = fit_smooth_curve(values, weights, stiffness, shrinkage)
    return curve


def compute_inlier_weights(residuals: np.ndarray, scale: float | np.ndarray) -> np.ndarray:
    """Weights that are 1 for a zero residual, 0.5 at `scale`, and fall with its fourth power."""
    return 1 / (1 + (residuals / scale) ** 4)


def find_boundary(votes: np.ndarray, axis: int = 0) -> np.ndarray:
    """Index along `axis` of the last element before a boundary, such as a hem or a cuff.

    `votes` are positive for evidence of the side before the boundary, negative for the side after it and zero where
    occluded. The boundary maximizes their cumulative sum, so isolated wrong votes have no effect.
    """
    return np.cumsum(votes, axis).argmax(axis)


def count_leading_true(mask: np.ndarray) -> np.ndarray:
    """Length of the initial run of True along the last axis."""
    return np.cumprod(mask, axis=-1).sum(-1)


def find_nearest_run(mask: np.ndarray, seed_columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `mask` (N, M), the start and exclusive end of the run of True nearest to `seed_columns` (N,)."""
    columns = np.arange(mask.shape[1])
    distances = np.abs(columns - seed_columns[:, None])
    nearest = np.where(mask, distances, np.inf).argmin(1)[:, None]
    start = np.where(~mask & (columns <= nearest), columns, -1).max(1) + 1
    end = np.where(~mask & (columns >= nearest), columns, len(columns)).min(1)
    return start, np.maximum(end, start)


def gather_columns(grid: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """One element of each row of `grid` (N, M). `columns` (N,) are clamped to the grid."""
    return grid[np.arange(len(grid)), np.clip(columns, 0, grid.shape[1] - 1)]


def compute_weighted_mean(values: np.ndarray, weights: np.ndarray, prior: float, prior_weight: float) -> float:
    return float((np.sum(values * weights) + prior * prior_weight) / (np.sum(weights) + prior_weight))


def interpolate_points(positions: np.ndarray, knots: Sequence[float] | np.ndarray, points: np.ndarray) -> np.ndarray:
    """`numpy.interp` for `points` (len(knots), D)."""
    return np.stack([np.interp(positions, knots, coordinate) for coordinate in points.T], -1)


@cache
def _get_penalty_bands(length: int) -> np.ndarray:
    """Upper bands of the matrix that penalizes curvature and slope."""
    size = min(length, 5)  # the bands of a longer curve repeat the middle column
    slope, curvature = (np.diff(np.eye(size), order, axis=0) for order in (1, 2))
    matrix = curvature.T @ curvature + SLOPE_PENALTY * slope.T @ slope
    bands = np.array([np.pad(np.diag(matrix, band), (band, 0)) for band in (2, 1, 0)])
    return bands.repeat([1, 1, length - size + 1, 1, 1][:size], 1)
