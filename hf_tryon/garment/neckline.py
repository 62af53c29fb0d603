"""A neckline as a curve in polar coordinates: a superellipse, plus the detail that the image supports.

One family spans V, crew, scoop, boat and square necks, and completes whatever hair or the segmentation left ragged.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, minimum_filter1d
from torch import Tensor

from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.outline import antialias_edge
from hf_tryon.garment.source import MAX_COLLAR_HEIGHT_CM, normalize_torso_points
from hf_tryon.ops.active_contour import find_min_cost_path
from hf_tryon.ops.elementwise import interpolate_1d
from hf_tryon.ops.resampling import sample_image

RAY_ANGLES = np.linspace(-np.pi / 2, np.pi / 2, 91)  # from +y toward +x
RAY_STEP_CM = 0.2
RAY_RADII_CM = np.arange(RAY_STEP_CM / 2, 40, RAY_STEP_CM)

# The candidates. Each half has its own width, and a tilt follows a turned torso.
HALF_WIDTH_RATIOS = np.geomspace(1, 4, 20)  # to the radius of the neck
DEPTHS_CM = np.geomspace(1.5, 36, 40)
EXPONENTS = np.array([1, 1.15, 1.35, 1.6, 2, 2.6, 3.7, 7])  # 1 is a V, and 2 an ellipse
TILTS = np.radians(np.arange(-16, 17, 4))

# Costs, in cm of evidence along a ray, of a squared log ratio to a crew neck, and between the halves.
CREW_NECK = 1.2, 7, 2  # half width ratio, depth in cm and exponent
PRIOR_COST = 3
SHALLOW_V_COST = 10  # of the exponent again, at a crew neck's depth
ASYMMETRY_COST = 120
TILT_COST = 60  # per squared radian

MIRROR_WEIGHT = 0.8  # of the other half's evidence, where a half has none
DETAIL_OFFSETS_CM = np.arange(-2, 14, RAY_STEP_CM)  # from the superellipse; a slit extends far beyond it
DETAIL_COST = 0.25
DETAIL_VARIATION_COST = 1.0  # removes a notch that is narrower than about twice this many rays
DETAIL_SIGMAS_RAYS = 0.8, 6  # at a corner, and elsewhere
CORNER_DEVIATION_RANGE_CM = 0.15, 0.35  # between the two results
MAX_SLIT_OFFSET_CM = 2.5  # from the center line; farther out, a narrow notch is hair or a print of the skin's color
MIN_NOTCH_RAYS = 17
MIN_RADIUS_CM = 1
COLLAR_SEARCH_WIDTH_CM = 4  # beside the neck
MIN_COLLAR_WIDTH_CM = 2
STAND_COLLAR_MARGIN_CM = 1.5  # an opening that ends above this depth below the base of the neck is a stand collar's
STAND_COLLAR_SAG_CM = 2.8


@dataclass(frozen=True)
class Neckline:
    """`radii_cm` at `RAY_ANGLES` from `origin_cm` (2,), which is on the neck's axis at the top of the collar."""

    origin_cm: np.ndarray
    radii_cm: np.ndarray

    def create_opening(self, x: Tensor, y: Tensor, px_per_cm: float) -> Tensor:
        """Return the mask of the opening at the body coordinates `x` and `y`. It continues straight upward."""
        x, y = x - self.origin_cm[0], (y - self.origin_cm[1]).clamp(min=0)
        angle = torch.atan2(x, y)
        slopes = np.gradient(np.log(self.radii_cm), RAY_ANGLES)
        radius, obliquity = (interpolate_1d(angle, RAY_ANGLES, row) for row in (self.radii_cm, np.hypot(1, slopes)))
        return antialias_edge((radius - torch.hypot(x, y)) / obliquity, px_per_cm)


def fit_neckline(opening: Tensor, cloth: Tensor, x: Tensor, y: Tensor, torso: Torso, is_symmetric: bool) -> Neckline:
    """Fit the boundary between two masks (1, H, W) on the torso panel. A pixel in neither is unknown.

    `x` and `y` are the panel's body coordinates, and `torso` is the one that wears it.
    """
    center_x, base_y = torso.neck.mean(0)
    neck_radius_cm = float(np.ptp(torso.neck[:, 0])) / 2
    near_neck = (x - center_x).abs() < neck_radius_cm + COLLAR_SEARCH_WIDTH_CM
    has_collar = (cloth * near_neck).sum(2) * (x[0, 0, 1] - x[0, 0, 0]) > MIN_COLLAR_WIDTH_CM
    top_y = float(torch.where(has_collar, y[..., 0], base_y).min())
    origin = np.array([center_x, np.clip(top_y, base_y - MAX_COLLAR_HEIGHT_CM, base_y)])

    rays = origin[:, None, None] + np.array([np.sin(RAY_ANGLES), np.cos(RAY_ANGLES)])[..., None] * RAY_RADII_CM
    points = normalize_torso_points(*opening.new_tensor(rays).split(1))
    evidence = sample_image(opening - cloth, points, padding_mode="zeros")[0].cpu().numpy()
    mirror_weight = 0.5 if is_symmetric else MIRROR_WEIGHT * (1 - np.abs(evidence))
    evidence += mirror_weight * (evidence[::-1] - evidence)
    scores = evidence.cumsum(1) * RAY_STEP_CM  # of ending each ray at each radius
    radii_cm = _fit_superellipse(
        (evidence * np.sqrt(RAY_RADII_CM / CREW_NECK[1])).cumsum(1) * RAY_STEP_CM, neck_radius_cm
    )
    collar_cm = base_y - origin[1]
    if radii_cm[len(radii_cm) // 2] < collar_cm + max(STAND_COLLAR_MARGIN_CM, collar_cm / 2):  # a ring around the neck
        depth_cm = min(collar_cm + STAND_COLLAR_MARGIN_CM, STAND_COLLAR_SAG_CM)
        return Neckline(origin, 1 / np.hypot(np.sin(RAY_ANGLES) / neck_radius_cm, np.cos(RAY_ANGLES) / depth_cm))
    return Neckline(origin, _trace_edge(scores, radii_cm))


def _fit_superellipse(scores: np.ndarray, neck_radius_cm: float) -> np.ndarray:
    """Return the radii of the candidate with the highest sum of `scores` (len(RAY_ANGLES), len(RAY_RADII_CM))."""
    # A search of every second candidate bounds the depth and the tilt.
    _, depth_cm, tilt = _search_superellipses(
        scores, neck_radius_cm, HALF_WIDTH_RATIOS[::2], DEPTHS_CM[::2], TILTS[::2]
    )
    depths_cm, tilts = (
        values[np.argsort(np.abs(values - best))[:3]] for values, best in ((DEPTHS_CM, depth_cm), (TILTS, tilt))
    )
    return _search_superellipses(scores, neck_radius_cm, HALF_WIDTH_RATIOS, depths_cm, tilts)[0]


def _search_superellipses(
    scores: np.ndarray, neck_radius_cm: float, ratios: np.ndarray, depths_cm: np.ndarray, tilts: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """Return the radii, the depth and the tilt of the best candidate on a grid."""
    axes = (values.astype(np.float32) for values in (ratios, depths_cm, EXPONENTS, tilts, RAY_ANGLES))
    ratio, depth, exponent, tilt, angle = np.ix_(*axes)
    lateral = np.abs(np.sin(angle) - tilt * np.cos(angle)) / (ratio * neck_radius_cm)
    radii = (lateral**exponent + np.abs(np.cos(angle) / depth) ** exponent) ** (-1 / exponent)
    ray_scores = scores[np.arange(len(scores)), _get_radius_indices(radii)]
    is_left = angle < tilt
    costs = PRIOR_COST * sum(
        np.log(value / mean) ** 2 for value, mean in zip((ratio, depth, exponent), CREW_NECK, strict=True)
    )
    costs = costs + SHALLOW_V_COST * (np.log(exponent / CREW_NECK[2]) * CREW_NECK[1] / depth) ** 2
    costs = (costs + TILT_COST * tilt**2)[..., 0] / 2
    left, right = ((ray_scores * is_half).sum(-1) - costs for is_half in (is_left, ~is_left))
    totals = left[:, None] + right - ASYMMETRY_COST * np.log(ratio / ratios[:, None, None, None]) ** 2
    left_index, right_index, *shape = np.unravel_index(totals.argmax(), totals.shape)
    best = np.where(is_left[0, 0, 0, shape[-1]], radii[left_index, *shape], radii[right_index, *shape])
    return best, depths_cm[shape[0]], tilts[shape[-1]]


def _trace_edge(scores: np.ndarray, radii_cm: np.ndarray) -> np.ndarray:
    """Return the radii that maximize `scores`, with costs for their offset from `radii_cm` and for its variation."""
    candidates_cm = radii_cm[:, None] + DETAIL_OFFSETS_CM
    costs = DETAIL_COST * np.abs(DETAIL_OFFSETS_CM) - np.take_along_axis(scores, _get_radius_indices(candidates_cm), 1)
    costs[candidates_cm < MIN_RADIUS_CM] = np.inf
    path = find_min_cost_path(costs, DETAIL_VARIATION_COST * np.abs(DETAIL_OFFSETS_CM[:, None] - DETAIL_OFFSETS_CM))
    log_ratios = np.log1p(DETAIL_OFFSETS_CM[path] / radii_cm)
    is_off_center = np.abs(radii_cm * np.exp(log_ratios) * np.sin(RAY_ANGLES)) > MAX_SLIT_OFFSET_CM
    opened = maximum_filter1d(minimum_filter1d(log_ratios, MIN_NOTCH_RAYS), MIN_NOTCH_RAYS)
    log_ratios = np.where(is_off_center, opened, log_ratios)
    fine, smooth = (radii_cm * np.exp(gaussian_filter1d(log_ratios, sigma)) for sigma in DETAIL_SIGMAS_RAYS)
    deviation_cm = gaussian_filter1d(np.abs(fine - smooth), DETAIL_SIGMAS_RAYS[1])
    return smooth + (fine - smooth) * np.interp(deviation_cm, CORNER_DEVIATION_RANGE_CM, [0, 1])


def _get_radius_indices(radii_cm: np.ndarray) -> np.ndarray:
    return (radii_cm / RAY_STEP_CM).clip(0, len(RAY_RADII_CM) - 1).astype(np.intp)
