"""Observation of flat trousers, a flat skirt or the skirt of a flat dress, as they lie on an average adult."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, maximum_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ANKLE_CM,
    CROTCH_CM,
    KNEE_CM,
    SIDE_SIGNS,
    STANDING_LEG_JOINTS_CM,
    TORSO_LENGTH_CM,
)
from hf_tryon.body.leg_fitting import Legs
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.garment.limb_profile import compute_limb_profiles
from hf_tryon.garment.source import DRESS_OVERLAP_CM, LowerObservation, SampledLayers, get_panel_scale
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.masks import erode_array, get_mask_bounds, select_largest_component
from hf_tryon.ops.resampling import create_unit_grid, sample_image

WAIST_POSITION_CM = -12  # of a typical waistband
WORN_WIDTHS_CM = 27.5, 35.5  # of the waistband and the seat
EASE_FRACTION = 0.7  # of the excess width; the rest becomes depth and folds when it is worn
MAX_TILT = 0.35  # radians
WAISTBAND_SAGS = np.linspace(0, 0.12, 31)  # candidate depths of its front below its back, over its width
MIN_SAG_CONTRAST = 1.7  # edge strength along the best candidate, over the median
MIN_FLARE = 1.2  # width at the hem over the width halfway down
HEM_LEVELING_FRACTION = 0.85  # a worn hem still curves toward the camera


def extract_upright_cutout(detection: FlatDetection) -> Tensor:
    """Return the (4, H, W) RGBA garment, upright and cropped, without its hanger and the inside of its waistband."""
    cutout = torch.cat([detection.image, detection.alpha])
    points = np.argwhere(_get_solid_mask(cutout)[::3, ::3])[:, ::-1]
    waist, seat = (points[points[:, 1] <= np.quantile(points[:, 1], quantile)].mean(0) for quantile in (0.25, 0.8))
    tilt = np.clip(np.arctan2(*(seat - waist)), -MAX_TILT, MAX_TILT)
    aspect_ratios = detection.size / detection.size[:, None]
    rotation = np.array([[np.cos(tilt), np.sin(tilt)], [-np.sin(tilt), np.cos(tilt)]]) * aspect_ratios
    grid = create_unit_grid(cutout.shape[1], cutout.shape[2], cutout.device) - 0.5
    grid = torch.einsum("ab,bhw->ahw", cutout.new_tensor(rotation), grid) + 0.5
    cutout = sample_image(cutout, grid, "bicubic", "zeros").clamp(0, 1)

    mask = _get_solid_mask(cutout)
    widths = mask.sum(1)
    mask[: np.argmax(widths > 0.3 * np.median(widths[widths > 0]))] = False  # a hanger is much narrower than a waist
    left, top, width, height = get_mask_bounds(mask)
    cutout = cutout[:, top : top + height, left : left + width]
    cutout[3] *= _find_front_of_waistband(cutout)
    return cutout


def observe_flat_lower(
    cutout: Tensor, px_per_cm: float, is_divided: bool, dress_top_y: float | None = None
) -> LowerObservation:
    """Observe an upright RGBA `cutout` (4, H, W) with a vertical scale of `px_per_cm`.

    For a dress, `dress_top_y` is the y of the first row in body coordinates.
    """
    top_y = TORSO_LENGTH_CM + WAIST_POSITION_CM if dress_top_y is None else dress_top_y
    sampler = _CutoutSampler(cutout if is_divided else _level_hem(cutout), px_per_cm, top_y, is_divided)
    joints = sampler.estimate_leg_joints() if is_divided else STANDING_LEG_JOINTS_CM
    profiles = compute_limb_profiles(Legs.create_average(), joints, is_divided)
    if dress_top_y is None:
        return LowerObservation(
            sampler, profiles, WAIST_POSITION_CM, WAIST_POSITION_CM + 0.5, ease_fraction=EASE_FRACTION
        )
    waist = DRESS_WAIST_Y_CM - TORSO_LENGTH_CM
    return LowerObservation(sampler, profiles, waist, waist - DRESS_OVERLAP_CM)


class _CutoutSampler:
    """A `GarmentSampler` of a cutout that is scaled horizontally to fit the waist and cover the seat."""

    def __init__(self, cutout: Tensor, px_per_cm: float, top_y: float, is_divided: bool) -> None:
        self.px_per_cm = get_panel_scale(px_per_cm)
        self._cutout = cutout
        mask = (cutout[3] > 0.5).cpu().numpy()
        rows = (TORSO_LENGTH_CM + np.array([WAIST_POSITION_CM + 3, 3]) - top_y) * px_per_cm
        waist, seat = (np.flatnonzero(mask[int(np.clip(row, 0, len(mask) - 1))]) for row in rows)
        seat = seat if len(seat) else np.array([0, mask.shape[1]])
        waist_scale, seat_scale = np.array([max(len(waist), 1), np.ptp(seat) + 1]) / WORN_WIDTHS_CM
        size = np.array(mask.shape[::-1])
        x_scale = seat_scale if is_divided else np.clip(waist_scale, 0.75 * seat_scale, seat_scale)
        self._scale = np.array([x_scale, px_per_cm]) / size
        self._origin = np.array([(seat[0] + seat[-1] + 1) / 2, -top_y * px_per_cm]) / size

    def sample(self, points_cm: np.ndarray) -> SampledLayers:
        points = self._normalize_points(points_cm)
        garment = sample_image(self._cutout[3:], points, padding_mode="zeros")
        color = sample_image(self._cutout[:3], points, "bicubic").clamp(0, 1)
        return SampledLayers(color, garment, *[torch.zeros_like(garment)] * 8)

    def sample_labels(self, points_cm: np.ndarray) -> np.ndarray:
        alpha = sample_image(self._cutout[3:], self._normalize_points(points_cm), padding_mode="zeros")[0]
        return np.where(alpha.cpu().numpy() > 0.5, Region.GARMENT, Region.BACKGROUND)

    def estimate_leg_joints(self) -> np.ndarray:
        """Return (2, 4, 2) joints along the center of each trouser leg."""
        positions = np.arange(CROTCH_CM + 2.0, ANKLE_CM)
        offsets = np.arange(0.25, 50, 0.5)
        joints = STANDING_LEG_JOINTS_CM.copy()
        for leg, sign in zip(joints, SIDE_SIGNS, strict=True):
            points_cm = np.stack(np.meshgrid(sign * offsets, TORSO_LENGTH_CM + positions), -1)
            cloth = self.sample_labels(points_cm) == Region.GARMENT
            deviations = (cloth * offsets).sum(1) / cloth.sum(1).clip(1) - abs(leg[0, 0])
            weights = cloth.sum(1) * positions
            slope = sign * (weights @ deviations) / (weights @ positions + 1)
            leg[1:, 0] += slope * np.array([KNEE_CM, ANKLE_CM, ANKLE_CM])
        return joints

    def _normalize_points(self, points_cm: np.ndarray) -> Tensor:
        return self._cutout.new_tensor(points_cm * self._scale + self._origin).permute(2, 0, 1)


def _get_solid_mask(cutout: Tensor) -> np.ndarray:
    return select_largest_component(cutout[3].cpu().numpy() > 0.5)


def _find_front_of_waistband(cutout: Tensor) -> Tensor:
    """The front of a waistband sags between its corners. Return the (H, W) mask below such an edge, if there is one."""
    mask = _get_solid_mask(cutout)
    columns = np.flatnonzero(mask[: max(1, mask.shape[1] // 10)].any(0))
    width = len(columns)
    if width < 20:
        return torch.ones_like(cutout[3])
    lateral = np.interp(np.arange(mask.shape[1]), columns[[0, -1]], [-1, 1])
    corner_rows = mask.argmax(0)[columns[[width // 12, -width // 12]]]
    candidates = np.interp(lateral, [-1, 1], corner_rows) + WAISTBAND_SAGS[:, None] * width * (1 - lateral**2)
    image = cutout[:3, : int(candidates.max()) + 9].sqrt().cpu().numpy()
    edges = np.linalg.norm(gaussian_filter1d(gaussian_filter1d(image, 2, axis=2), width / 250, axis=1, order=1), axis=0)
    is_interior = erode_array(np.pad(mask, 1), max(2, width // 70))[1:-1, 1:-1][: len(edges)]
    edges = maximum_filter1d(edges * is_interior, 3, axis=0)
    central = np.flatnonzero(np.abs(lateral) < 0.7)
    scores = np.sqrt(edges[candidates.astype(int).clip(max=len(edges) - 1)[:, central], central]).mean(1) ** 2
    if scores.max() < MIN_SAG_CONTRAST * np.median(scores):
        return torch.ones_like(cutout[3])
    rows = torch.arange(len(mask), device=cutout.device)[:, None]
    return linear_step(rows - cutout.new_tensor(candidates[scores.argmax()]), 0, 2)


def _level_hem(cutout: Tensor) -> Tensor:
    """A flared skirt lies flat as a sector, which is widest at the corners of its hem, and hangs with a level hem."""
    mask = (cutout[3] > 0.5).cpu().numpy()
    widths = mask.sum(1)
    corner_row = int(widths.argmax())
    last_row = int(np.flatnonzero(widths).max(initial=1))
    if widths[corner_row] < max(9, MIN_FLARE * widths[corner_row // 2]) or corner_row < 0.5 * last_row:
        return cutout
    height, width = mask.shape
    columns = np.flatnonzero(mask[corner_row])
    parabola = np.polyfit(columns, height - 1 - mask[::-1].argmax(0)[columns], 2)
    hem_rows = np.polyval(parabola, np.arange(width).clip(columns[0], columns[-1]))
    grid = create_unit_grid(height, width, cutout.device)
    rise = grid.new_tensor((hem_rows.max() - hem_rows).clip(0, last_row - corner_row) / height)
    grid[1] -= HEM_LEVELING_FRACTION * rise * (grid[1] * height / last_row).clamp(max=1) ** 2
    return sample_image(cutout, grid, "bicubic", padding_mode="zeros").clamp_(0, 1)
