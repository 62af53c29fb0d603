"""Normalized coordinates of each body part, in which the shading of different people and garments is aligned."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import (
    CROTCH_CM,
    FINGERTIP_CM,
    LEG_POSITIONS_CM,
    SHOULDER_SPAN_CM,
    TORSO_ROWS_CM,
    UPPER_CHEST_HALF_WIDTH_CM,
    WRIST_CM,
)
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.source import SLEEVE_PANEL_ORIGIN_CM, SLEEVE_PANEL_SIZE_CM
from hf_tryon.garment.structures import Panel, create_panel_grid, get_cuff_position
from hf_tryon.ops.curve_fitting import fit_smooth_curve
from hf_tryon.ops.elementwise import interpolate_1d
from hf_tryon.ops.resampling import create_unit_grid, sample_image

MAP_PX_PER_CM = 8
TORSO_MARGIN = 1.35  # the frame's width over the torso's, which includes the shoulders
LIMB_MARGIN = 1.15
FRAME_TOP_CM = -11  # above the shoulder joints
TORSO_KNOT_CM, TORSO_KNOT_FRACTION = 14, 0.4  # the knot at the armpit: its y, and its fraction of the frame's height
SLEEVE_KNOT_CM = 6  # its axial position on a sleeve
END_FRACTION = 0.97  # of the frame's height, at a hem or a cuff
CROTCH_FRACTION = 0.6  # of the hip frame's height
MIN_RISE_CM = 12
HIP_KNOT_COUNT = 17
CHEST_SCALE_RANGE = 0.5, 1.3
CHEST_ROWS_CM = -8, 28  # below the base of the neck

# A limb's panel has x in radii, positive outward, and y as the axial position in cm.
LIMB_PANEL_RADII = 1.2
ARM_PANEL_ORIGIN = np.array([-LIMB_PANEL_RADII, SLEEVE_PANEL_ORIGIN_CM[1]])
ARM_PANEL_SIZE = np.array([2 * LIMB_PANEL_RADII, SLEEVE_PANEL_SIZE_CM[1]])
LEG_PANEL_ORIGIN = np.array([-LIMB_PANEL_RADII, LEG_POSITIONS_CM[0]])
LEG_PANEL_SIZE = np.array([2 * LIMB_PANEL_RADII, np.ptp(LEG_POSITIONS_CM)])
HAND_PANEL_ORIGIN_CM = np.array([-7.0, WRIST_CM - 4])
HAND_PANEL_SIZE_CM = np.array([14.0, FINGERTIP_CM - WRIST_CM + 4])

# A fold template spans this many half widths of its garment on each side, and this range of its panel's y. The y of a
# tuck is from the waistband.
FOLD_MARGIN = 1.1
FOLD_Y_RANGES_CM = {
    "torso": (0, 68),
    "tight_torso": (0, 68),
    "tuck": (-21, 0),
    "straight_sleeve": (-6, 58),
    "bent_sleeve": (-6, 58),
    "trousers": (-2, 92),
    "skirt": (-14, 92),
}


@dataclass(frozen=True)
class PartFrame:
    """A mapping between centimeters on a panel and the unit square.

    Attributes:
        rows_cm: Increasing y of the knots.
        unit_rows: Their y in the unit square.
        center_cm: The x that maps to 0.5 at each knot.
        half_width_cm: The distance from there to 0 and to 1.
    """

    rows_cm: np.ndarray
    unit_rows: np.ndarray
    center_cm: np.ndarray
    half_width_cm: np.ndarray

    def to_unit(self, points_cm: Tensor) -> Tensor:
        """Convert (2, H, W) points to the unit square."""
        x, y = points_cm
        center, half_width, unit_y = (
            interpolate_1d(y, self.rows_cm, values) for values in (self.center_cm, self.half_width_cm, self.unit_rows)
        )
        return torch.stack([0.5 + 0.5 * (x - center) / half_width, unit_y])

    def resample_map(self, values: Tensor, origin_cm: np.ndarray, size_cm: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the map `values` (1, h, w) over a panel, and the (2, H, W) unit coordinates of the panel's pixels."""
        points = self.to_unit(create_panel_grid(origin_cm, size_cm, MAP_PX_PER_CM, values.device))
        return sample_image(values, points, "bicubic"), points

    def create_grid_cm(self, height: int, width: int, device: torch.device) -> Tensor:
        """Return the (2, height, width) pixel centers of the unit square, in centimeters."""
        unit_x, unit_y = create_unit_grid(height, width, device)
        center, half_width, y = (
            interpolate_1d(unit_y, self.unit_rows, values)
            for values in (self.center_cm, self.half_width_cm, self.rows_cm)
        )
        return torch.stack([center + (2 * unit_x - 1) * half_width, y])


def create_torso_frame(torso: Torso, hem_cm: float) -> PartFrame:
    """Return the frame of a top on `torso` that ends at the y `hem_cm`."""
    rows, unit_rows = _create_knots(TORSO_KNOT_CM, TORSO_KNOT_FRACTION, hem_cm)
    left, right = (np.interp(np.minimum(rows, hem_cm - 2), TORSO_ROWS_CM, side) for side in torso.sides)
    center = (left + right) / 2 * np.interp(rows, [0, TORSO_KNOT_CM], [0, 1])
    return PartFrame(rows, unit_rows, _smooth_profile(center), TORSO_MARGIN * _smooth_profile(right - left) / 2)


def create_sleeve_frame(sleeve: Panel) -> PartFrame:
    """Return the frame of a straightened `sleeve`."""
    cuff_cm = get_cuff_position(sleeve)
    armpit_fraction = END_FRACTION * (SLEEVE_KNOT_CM - FRAME_TOP_CM) / (max(cuff_cm, 10) - FRAME_TOP_CM)
    rows, unit_rows = _create_knots(SLEEVE_KNOT_CM, armpit_fraction, cuff_cm)
    x, y = sleeve.create_grid()
    alpha = sleeve.pixels[3]
    centers = ((alpha * x).sum(1) / (alpha.sum(1) + 1e-3)).cpu().numpy()
    widths = (alpha.sum(1) / sleeve.px_per_cm).cpu().numpy()
    measured_rows = rows.clip(SLEEVE_KNOT_CM - 2, max(SLEEVE_KNOT_CM - 2, cuff_cm - 3))
    center, width = (np.interp(measured_rows, y[:, 0].cpu().numpy(), values) for values in (centers, widths))
    return PartFrame(rows, unit_rows, _smooth_profile(center), LIMB_MARGIN * _smooth_profile(width.clip(5)) / 2)


def create_chest_frame(torso: Torso) -> PartFrame:
    """Return the frame of the neck and the upper chest of `torso`."""
    center_cm, neck_y = torso.neck.mean(0)
    half_width_cm = UPPER_CHEST_HALF_WIDTH_CM * np.clip(
        np.ptp(torso.shoulders[:, 0]) / SHOULDER_SPAN_CM, *CHEST_SCALE_RANGE
    )
    rows_cm = neck_y + np.array(CHEST_ROWS_CM)
    return PartFrame(rows_cm, np.array([0, 1]), np.full(2, center_cm), np.full(2, half_width_cm))


def create_hip_frame(body: Body, top_cm: float) -> PartFrame:
    """Return the frame of trousers on `body`, from their waistband's lower edge at the y `top_cm` to the thighs."""
    crotch_cm = max(float(body.skeleton.hip_center[1]) + CROTCH_CM, top_cm + MIN_RISE_CM)
    rows = np.linspace(top_cm, top_cm + (crotch_cm - top_cm) / CROTCH_FRACTION, HIP_KNOT_COUNT)
    left, right = (np.interp(rows, TORSO_ROWS_CM, side) for side in body.torso.body_sides)
    center = np.full(HIP_KNOT_COUNT, np.mean(left + right) / 2)
    return PartFrame(rows, np.linspace(0, 1, HIP_KNOT_COUNT), center, _smooth_profile(right - left) / 2)


def _create_knots(armpit_cm: float, armpit_fraction: float, end_cm: float) -> tuple[np.ndarray, np.ndarray]:
    end_cm = max(end_cm, armpit_cm + 4)
    unit_rows = np.linspace(0, 1, 33)
    knots_cm = [FRAME_TOP_CM, armpit_cm, end_cm, end_cm + 1.5]
    return np.interp(unit_rows, [0, armpit_fraction, END_FRACTION, 1], knots_cm), unit_rows


def _smooth_profile(profile: np.ndarray) -> np.ndarray:
    return fit_smooth_curve(profile, np.ones_like(profile), stiffness=3)
