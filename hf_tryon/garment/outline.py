"""Regularized outlines. A garment's edges are smooth curves, whatever noise its segmentation has."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_ROWS_CM
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.curve_fitting import compute_inlier_weights, fit_robust_curve
from hf_tryon.ops.elementwise import compute_magnitude, interpolate_1d, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import downsample_image, upsample_image

ARC_PRIOR_WEIGHTS = 1e-4, 0.02, 0.02  # of a zero level, slant and sag, against all of the samples
ARC_ITERATION_COUNT = 5
HEM_INSET_CM = 0.2  # of a cuff or a lower garment's hem, to exclude the pixels that mix with skin
HEM_OUTLIER_SCALE_CM = 1.2
HEM_DETAIL_LENGTH_CM = 3  # the shortest undulation of a hem
MAX_EDGE_DETAIL_CM = 2.5
EDGE_BAND_FRACTION = 0.85  # of that band, which must be visible and contain the edge
EDGE_DETAIL_SIGMA_CM = 0.35
EDGE_NOISE_RANGE_CM = 0.15, 0.3  # of the offsets' deviation; less is the matte's error on a straight edge
EDGE_CONTRAST_RANGE = 0.15, 0.3  # RGB distance
ARMHOLE_SLOPE = 0.55  # inward distance of the armhole from the arm's axis per unit length
# The corner where a sleeve leaves the shoulder line.
CAP_HEIGHT_CM = 4.7  # of that line above the joint
CAP_SLOPE = 0.45
CAP_TAPER_CM = 1.0  # from the side of the sleeve inward to that corner
CAP_CORNER_RADIUS_CM = 0.75
CAP_EXPONENT = 1.6
CAP_RANGE_CM = 11, -4  # axial positions over which the sleeve narrows to it


def antialias_edge(distance_cm: Tensor, px_per_cm: float) -> Tensor:
    """Convert a signed distance to a mask that is 1 where it is positive, with an edge 1.4 pixels wide."""
    return linear_step(distance_cm * px_per_cm, -0.7, 0.7)


def compute_inside_distance(torso: Torso, grid: Tensor) -> Tensor:
    """Return the distance (1, H, W) in cm inside `torso` of a panel's `grid` (2, H, W), from every second pixel."""
    return upsample_image(torso.compute_inside_distance(downsample_image(grid, 2), torso.sides), 2, grid.shape[1:])


def compute_lateral_position(x: Tensor, y: Tensor, sides: np.ndarray) -> Tensor:
    """Return -1 on the left and 1 on the right of a torso's `sides` (2, len(TORSO_ROWS_CM)), and linear in `x`."""
    left, right = (interpolate_1d(y, TORSO_ROWS_CM, side) for side in sides)
    return (2 * x - left - right) / (right - left).clamp(min=1)


def fit_arc(lateral: np.ndarray, offsets_cm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit a parabola, the image of a ring around the body, to the (N,) `offsets_cm` of an edge, rejecting outliers.

    `lateral` is -1 and 1 at the sides, beyond which the arc is constant. Without `weights` it is zero.
    """
    design = np.vander(lateral.clip(-1, 1), 3, increasing=True)
    prior = np.diag(ARC_PRIOR_WEIGHTS) * (weights.sum() + 1)
    arc = np.zeros_like(offsets_cm)
    for scale_cm in HEM_OUTLIER_SCALE_CM * np.geomspace(4, 1, ARC_ITERATION_COUNT):
        weighted = design.T * weights * compute_inlier_weights(offsets_cm - arc, scale_cm)
        arc = design @ np.linalg.solve(weighted @ design + prior, weighted @ offsets_cm)
    return arc


def fit_hem_curve(x_cm: np.ndarray, half_width_cm: float, offsets_cm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return an arc, plus the undulations that are near it, through `offsets_cm` (N,) at the evenly spaced `x_cm`."""
    arc = fit_arc(x_cm / half_width_cm, offsets_cm, weights)
    residuals = offsets_cm - arc
    weights = weights * compute_inlier_weights(residuals, HEM_OUTLIER_SCALE_CM)
    stiffness = (HEM_DETAIL_LENGTH_CM / (x_cm[1] - x_cm[0])) ** 3
    return arc + fit_robust_curve(residuals, weights, stiffness, HEM_OUTLIER_SCALE_CM)


def trace_edge(color: Tensor, cloth: Tensor, outside: Tensor, below_cm: Tensor, px_per_cm: float) -> Tensor:
    """Return how many cm (1, 1, W) the real edge of `cloth`, with its scallops or ruffles, is below a fitted one.

    `below_cm` is the distance below the fitted edge. The result is zero where neither `cloth` nor `outside` shows, and
    if their colors are too similar for the masks to be exact.
    """
    is_near = below_cm.abs() < MAX_EDGE_DETAIL_CM
    cloth, outside = cloth * is_near, outside * is_near
    contrast = compute_magnitude(compute_mean_color(color, cloth) - compute_mean_color(color, outside))
    offsets_cm = cloth.where(below_cm > 0, -outside).sum(1, keepdim=True) / px_per_cm
    is_valid = (cloth + outside).sum(1) > EDGE_BAND_FRACTION * is_near.sum(1)
    is_valid = is_valid & (offsets_cm.abs() < EDGE_BAND_FRACTION * MAX_EDGE_DETAIL_CM)
    offsets_cm *= linear_step(gaussian_blur(is_valid.float(), px_per_cm), 0.5, 1)
    offsets_cm = gaussian_blur(offsets_cm, EDGE_DETAIL_SIGMA_CM * px_per_cm)
    offsets_cm *= linear_step(offsets_cm.std(), *EDGE_NOISE_RANGE_CM)
    return offsets_cm * linear_step(contrast, *EDGE_CONTRAST_RANGE)


def smooth_outline(mask: Tensor, sigma_cm: float, px_per_cm: float) -> Tensor:
    """Return `mask` (1, H, W) without features smaller than `sigma_cm`, with an edge about 1.4 pixels wide."""
    sigma_px = sigma_cm * px_per_cm
    return linear_step((gaussian_blur(mask, sigma_px) - 0.5) * sigma_px, -0.3, 0.3)


def compute_armhole_distance(offset: Tensor, position: Tensor) -> Tensor:
    """Return the lateral distance in cm outside the armhole of points on the sleeve panel."""
    return offset + ARMHOLE_SLOPE * (position - 1).clamp(min=0)


def create_armhole_mask(offset: Tensor, position: Tensor, px_per_cm: float) -> Tensor:
    """Return the part of the sleeve panel that is outside the armhole. The torso panel shows the rest."""
    return antialias_edge(compute_armhole_distance(offset, position), px_per_cm)


def create_sleeve_alpha(
    offset: Tensor,
    position: Tensor,
    radius_cm: Tensor,
    px_per_cm: float,
    corner_radius_cm: float = CAP_CORNER_RADIUS_CM,
) -> Tensor:
    """Return the mask of a tube of `radius_cm` on the sleeve panel, which hangs straight from the shoulder's corner."""
    below_shoulder_cm = position + CAP_HEIGHT_CM - CAP_SLOPE * offset
    narrowing = linear_step(position, *CAP_RANGE_CM) ** CAP_EXPONENT * (offset > 0)
    radius_cm = radius_cm - CAP_TAPER_CM * narrowing
    outside = -torch.stack([below_shoulder_cm, radius_cm - offset.abs()]) / corner_radius_cm
    return antialias_edge(-corner_radius_cm * outside.logsumexp(0), px_per_cm)
