"""The mapping from the torso of an average adult to the layout of a flat top."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ARMPIT_Y_CM,
    DELTOID_HEIGHT_CM,
    SIDE_SIGNS,
    TORSO_COLUMNS_CM,
    TORSO_HALF_WIDTH_CM,
    TORSO_ROWS_CM,
)
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.flat.layout import LAYOUT_ROWS_CM, FlatLayout
from hf_tryon.garment.flat.scale_estimation import rests_on_shoulders
from hf_tryon.ops.elementwise import interpolate_1d, linear_step

# Of the average adult, on the +x side.
NECK_BASE_CM = np.array([5.6, -8.8])
SHOULDER_JOINT_CM = np.array([16.0, 0.2])
SHOULDER_SEAM_X_CM = 15.5
ARMHOLE_X_CM = 13.5  # the top of a sleeveless one
BAND_Y_CM = 1.5  # the upper edge of a strapless or off-shoulder top

MAX_STRAP_WIDTH_CM = 4
MAX_STRAP_SLACK_CM = 9
MAX_DROPPED_SHOULDER_CM = 3
MAX_SHOULDER_CORRECTION_CM = 4
MAX_EASE_CM = 6.0
EASE_PER_EXCESS = 0.45  # of the fabric's half width over the body's; the rest goes around the sides
MAX_SIDE_STRETCH_CM = 1.2  # a narrower top stretches at its sides first, so that its print is not magnified
YOKE_TAKE_UP_CM = 2  # length of the fabric that lies on top of the shoulders, where it is foreshortened
YOKE_DEPTH_CM = 7  # as worn
CHEST_HALF_WIDTH_RANGE_CM = 17.5, 22  # on a mannequin, and laid flat
CENTER_COMPRESSION_FRACTION = 0.3  # of the excess width that is removed uniformly, which narrows a print
MANNEQUIN_COMPRESSION = 1.07  # a shop pins a top behind its mannequin, which enlarges the front
NECK_HALF_WIDTHS_CM = [0, 6, 9.5, 14, 30], [0, 7, 8.5, 13, 30]  # in the layout, and pulled around a neck
MAX_FORESHORTENED_FRACTION = 0.22  # of the half width; any further fabric is out of sight


class FlatToBodyMapping:
    """Maps body coordinates on `torso`, an average adult's in this top, to the coordinates of `layout`.

    Attributes:
        flatness: 0 for a top on a mannequin, and 1 for one laid flat.
        origin_y: The y in body coordinates of the layout's origin.
        neck_half_width_cm, shoulder_x: In body coordinates; `shoulder_x` (2,) is measured outward.
    """

    def __init__(self, layout: FlatLayout) -> None:
        self.layout = layout
        neck, shoulder, armpit = (layout.keypoints[name] for name in ("neck", "shoulder", "armpit"))
        armpit_y = float(armpit[:, 1].mean())
        chest_cm = float(np.interp(armpit_y + 3, LAYOUT_ROWS_CM, layout.half_width))
        self.flatness = float(np.interp(chest_cm, CHEST_HALF_WIDTH_RANGE_CM, [0, 1]))
        excess_fraction = chest_cm / float(_compute_worn_half_width(chest_cm, TORSO_HALF_WIDTH_CM[2])) - 1
        self.compression = max(MANNEQUIN_COMPRESSION, 1 + CENTER_COMPRESSION_FRACTION * excess_fraction)
        layout_neck_cm = float(np.ptp(neck[:, 0]) / 2 / self.compression)
        self.neck_half_width_cm = float(np.interp(layout_neck_cm, *NECK_HALF_WIDTHS_CM))
        self._neck_excess_cm = layout_neck_cm - self.neck_half_width_cm
        self.rests_on_shoulders = rests_on_shoulders(layout.detection)
        neckline_y = float(_get_shoulder_y(self.neck_half_width_cm) if self.rests_on_shoulders else BAND_Y_CM)
        # Straps are photographed at full length, and shortened to fit.
        slack_cm = 0 if layout.detection.has_sleeves else min(armpit_y + neckline_y - ARMPIT_Y_CM, MAX_STRAP_SLACK_CM)
        self._take_up_cm = max(slack_cm, YOKE_TAKE_UP_CM) * self.rests_on_shoulders
        self.origin_y = neckline_y - self._take_up_cm

        self._rows = LAYOUT_ROWS_CM + self.origin_y
        hem_y = layout.length_cm + self.origin_y
        fabric_cm = layout.half_width / np.interp(self.flatness, [0, 1], [MANNEQUIN_COMPRESSION, 1])
        body_cm = np.interp(np.minimum(self._rows, hem_y), TORSO_ROWS_CM, TORSO_HALF_WIDTH_CM)
        # Loose fabric hangs straight down from the chest, and does not follow the waist.
        hanging_cm = np.minimum(fabric_cm, np.maximum.accumulate(_compute_worn_half_width(fabric_cm, body_cm)))
        self._half_width = np.maximum(hanging_cm, np.minimum(body_cm, fabric_cm + MAX_SIDE_STRETCH_CM))
        half_width = np.interp(TORSO_ROWS_CM, self._rows, self._half_width)
        neck_points, joints = (np.array([point * (-1, 1), point]) for point in (NECK_BASE_CM, SHOULDER_JOINT_CM))
        ease = (half_width - TORSO_HALF_WIDTH_CM).clip(0)
        hem_line = np.full(len(TORSO_COLUMNS_CM), hem_y)
        self.torso = Torso(neck_points, joints, 0, SIDE_SIGNS[:, None] * half_width, ease, hem_line)

        # Each shoulder is narrowed and tilted to the average adult's.
        shoulder_x = np.maximum(
            SIDE_SIGNS * shoulder[:, 0] / self.compression, self.neck_half_width_cm + MAX_STRAP_WIDTH_CM
        )
        self._seam_x = SHOULDER_SEAM_X_CM if layout.detection.has_sleeves else ARMHOLE_X_CM
        self._shoulder_excess_cm = float(np.clip(shoulder_x.mean() - self._seam_x, 0, MAX_DROPPED_SHOULDER_CM))
        self.shoulder_x = shoulder_x - self._shoulder_excess_cm
        is_wide = SIDE_SIGNS * (shoulder[:, 0] - neck[:, 0]) > MAX_STRAP_WIDTH_CM
        drops_cm = np.where(is_wide, shoulder[:, 1] + neckline_y - _get_shoulder_y(self.shoulder_x), neck[:, 1])
        max_drop_cm = MAX_SHOULDER_CORRECTION_CM * self.rests_on_shoulders
        self._shoulder_drops = drops_cm.clip(-max_drop_cm, max_drop_cm)

    def to_layout(self, points_cm: Tensor) -> Tensor:
        """Map `points_cm` (2, H, W) from body coordinates to layout coordinates."""
        x, y = points_cm
        excess = np.minimum(
            self.layout.half_width - self.compression * self._half_width, MAX_FORESHORTENED_FRACTION * self._half_width
        )
        centers = gaussian_filter1d(self.layout.center, 8, mode="nearest") * np.interp(LAYOUT_ROWS_CM, [0, 22], [0, 1])
        half_width, excess_cm, center = (
            interpolate_1d(y, self._rows, values) for values in (self._half_width, excess, centers)
        )
        below_yoke_weight = linear_step(y, -2, ARMPIT_Y_CM)
        # Excess fabric is foreshortened at the outline. A shortfall is spread out, or it would smear the sides.
        lateral = (x / half_width).clamp(-1, 1)
        profile = torch.where(excess_cm > 0, lateral**5, lateral * lateral.abs())
        layout_x = center + self.compression * x + excess_cm * profile * below_yoke_weight
        layout_x += self._shoulder_excess_cm * (x / self._seam_x).clamp(-1, 1) ** 5 * (1 - below_yoke_weight)
        knots = np.array([-self.shoulder_x[0], -self.neck_half_width_cm, self.neck_half_width_cm, self.shoulder_x[1]])
        neck_shifts_cm = self._neck_excess_cm * np.array([0, -1, 0, 1, 0])
        layout_x += interpolate_1d(x, np.insert(knots, 2, 0), neck_shifts_cm) * linear_step(y, 6, -5)
        drop = interpolate_1d(x, knots, np.array([self._shoulder_drops[0], 0, 0, self._shoulder_drops[1]]))
        shoulder_y = interpolate_1d(x, knots, _get_shoulder_y(knots))
        take_up = self._take_up_cm * linear_step(y - shoulder_y, YOKE_DEPTH_CM, 0)
        return torch.stack([layout_x, y - self.origin_y + drop * linear_step(y, 24, -2) - take_up])


def _get_shoulder_y(x: np.ndarray | float) -> np.ndarray:
    run, rise = SHOULDER_JOINT_CM - (0, DELTOID_HEIGHT_CM) - NECK_BASE_CM
    return NECK_BASE_CM[1] + rise / run * (np.abs(x) - NECK_BASE_CM[0]).clip(0)


def _compute_worn_half_width(flat_cm: np.ndarray | float, body_cm: np.ndarray | float) -> np.ndarray:
    """Return the half width of fabric on a body."""
    excess_cm = np.maximum(flat_cm - body_cm, 0)
    return np.minimum(flat_cm, body_cm + MAX_EASE_CM * np.tanh(EASE_PER_EXCESS * excess_cm / MAX_EASE_CM))
