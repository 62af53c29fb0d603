"""The hem and the cuffs of the top that a person wears, and its measurements in the image."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hf_tryon.body import anthropometry
from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, TORSO_COLUMNS_CM, TORSO_ROWS_CM, WRIST_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import MAX_SLEEVE_RADIUS_CM
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.hem import Hem
from hf_tryon.garment.source import MIN_SLEEVE_LENGTH_CM
from hf_tryon.ops.curve_fitting import count_leading_true, find_boundary, fit_smooth_curve
from hf_tryon.sizing.measurements import GARMENT_LIMITS_CM

STEP_CM = 0.25
HEM_SCAN_Y_CM = np.arange(0, 90, STEP_CM)
MIN_UNCOVERED_Y_CM = 20  # higher skin is a neckline, not evidence of a hem
MAX_CUFF_POSITION_CM = WRIST_CM + 8  # a longer sleeve bunches up on the hand
CUFF_SCAN_POSITIONS_CM = np.arange(0, MAX_CUFF_POSITION_CM, STEP_CM)
CUFF_SCAN_OFFSETS_CM = np.linspace(-2, 2.5, 7)
SLEEVE_SCAN_OFFSETS_CM = np.arange(0, MAX_SLEEVE_RADIUS_CM, STEP_CM)
CUFF_SYMMETRY_WEIGHT = 0.2  # relative to the vote of a fully visible part of an arm
SLEEVE_START_CM = 4  # above this axial position, the cloth beside an arm is the yoke
MIN_SLEEVE_RADIUS_FRACTION = 0.7  # of the arm's; a narrower run of cloth is partly occluded
CHEST_Y_RANGE_CM = 14, 22
LENGTH_PER_DROP = 1.04  # a top runs over the shoulder blades
SHOULDER_SEAM_MARGIN_CM = 9  # the seams are this much farther apart than the joints
SLEEVE_CAP_HEIGHT_CM = 3  # from the seam to the level of the joint
WIDTH_PER_BREADTH = 1.55  # half of the chest's circumference over its frontal breadth, plus 5% in folds
MIN_SHOULDER_PROJECTION = 0.6
MAX_ARM_LENGTH_DEVIATION = 0.15  # from the average adult's; any more is foreshortening


@dataclass(frozen=True)
class TopOutline:
    """The lower edges of a worn top, in body coordinates.

    Attributes:
        cuffs: (2,) axial position of each cuff, or 0 without sleeves.
        sleeve_ease: (2, len(ARM_POSITIONS_CM)) distance from each arm to the outline of its sleeve.
    """

    hem: Hem
    is_hem_visible: bool
    cuffs: np.ndarray
    sleeve_ease: np.ndarray

    @classmethod
    def from_body(cls, body: Body) -> Self:
        points = np.stack(np.broadcast_arrays(TORSO_COLUMNS_CM[:, None], HEM_SCAN_Y_CM), -1)
        labels, on_arm = body.sample_labels(points)
        cloth, skin, lower = (
            1.0 * (labels == region) * ~on_arm for region in (Region.GARMENT, Region.SKIN, Region.BELOW_GARMENT)
        )
        uncovered_cm = (skin + lower)[:, HEM_SCAN_Y_CM > MIN_UNCOVERED_Y_CM].sum(1).mean() * STEP_CM
        cuffs = _find_cuffs(body)
        ease = np.array([_measure_sleeve_ease(body, side, cuff) for side, cuff in enumerate(cuffs)])
        has_sleeves = cuffs.max() > MIN_SLEEVE_LENGTH_CM
        return cls(Hem.from_masks(cloth, skin, lower, HEM_SCAN_Y_CM), bool(uncovered_cm > 1), cuffs * has_sleeves, ease)

    def measure_top(self, body: Body, cm_per_unit: float) -> dict[str, float]:
        """Return the visible measurements in true cm, by field name of `GarmentSize`."""
        values = {
            "shoulder": measure_shoulder_cm(body, cm_per_unit),
            "width": WIDTH_PER_BREADTH * measure_breadth(body, body.torso.sides, CHEST_Y_RANGE_CM) * cm_per_unit,
        }
        if self.is_hem_visible:
            values["length"] = compute_length_cm(body, self.hem.level_cm, cm_per_unit)
        if self.cuffs.any():
            values["sleeve"] = compute_sleeve_cm(body, float(self.cuffs.max()), cm_per_unit)
        return clip_to_limits(values)


def clip_to_limits(values_cm: dict[str, float]) -> dict[str, float]:
    return {name: float(np.clip(value, *GARMENT_LIMITS_CM[name])) for name, value in values_cm.items()}


def get_arm_points(body: Body, side: int, positions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return points (len(positions), len(offsets), 2) at lateral `offsets` from the center line of one arm."""
    centers = np.interp(positions, ARM_POSITIONS_CM, body.arms[side].center)[:, None]
    return body.arm_axes[side].get_points(positions, centers + offsets)


def _find_cuffs(body: Body) -> np.ndarray:
    """Return (2,) axial positions. Both sleeves are cut alike, so an occluded cuff is placed like the other one."""
    votes = np.zeros((len(CUFF_SCAN_POSITIONS_CM), 2))
    for side in (0, 1):
        labels, on_arm = body.sample_labels(get_arm_points(body, side, CUFF_SCAN_POSITIONS_CM, CUFF_SCAN_OFFSETS_CM))
        is_sleeve = (labels == Region.GARMENT) & on_arm  # other cloth is the torso, in front of the arm
        is_same_hand = (labels == Region.HAND) & (CUFF_SCAN_POSITIONS_CM[:, None] > ELBOW_CM)
        votes[:, side] = is_sleeve.mean(1) - (np.isin(labels, [Region.ARM, Region.SKIN]) | is_same_hand).mean(1)
    common_cuff = CUFF_SCAN_POSITIONS_CM[find_boundary(votes.sum(1))]
    prior = CUFF_SYMMETRY_WEIGHT * np.where(common_cuff < CUFF_SCAN_POSITIONS_CM, -1, 1)
    return CUFF_SCAN_POSITIONS_CM[find_boundary(votes + prior[:, None])]


def _measure_sleeve_ease(body: Body, side: int, cuff: float) -> np.ndarray:
    labels, _ = body.sample_labels(get_arm_points(body, side, ARM_POSITIONS_CM, SLEEVE_SCAN_OFFSETS_CM))
    radius = count_leading_true(labels == Region.GARMENT) * STEP_CM
    arm_radius = body.arms[side].radius
    is_on_sleeve = (ARM_POSITIONS_CM > SLEEVE_START_CM) & (cuff - 1 > ARM_POSITIONS_CM)
    is_visible = is_on_sleeve & (radius > MIN_SLEEVE_RADIUS_FRACTION * arm_radius) & (radius < MAX_SLEEVE_RADIUS_CM)
    return fit_smooth_curve(radius - arm_radius, 1.0 * is_visible, stiffness=10, shrinkage=0.002).clip(0)


def measure_breadth(body: Body, sides: np.ndarray, y_range: tuple[float, float]) -> float:
    """Return the mean frontal breadth of `sides` (2, len(TORSO_ROWS_CM)) over `y_range`, corrected for the yaw."""
    is_in_range = (y_range[0] <= TORSO_ROWS_CM) & (y_range[1] >= TORSO_ROWS_CM)
    projection = math.hypot(math.cos(body.skeleton.yaw), anthropometry.DEPTH_PER_BREADTH * math.sin(body.skeleton.yaw))
    return float((sides[1] - sides[0])[is_in_range].mean()) / projection


def measure_shoulder_span(body: Body) -> float:
    """Return the distance between the shoulder joints in body coordinates, corrected for the yaw."""
    return float(np.ptp(body.torso.shoulders[:, 0])) / max(abs(math.cos(body.skeleton.yaw)), MIN_SHOULDER_PROJECTION)


def measure_shoulder_cm(body: Body, cm_per_unit: float) -> float:
    """Return the distance between shoulder seams that sit at the tips of the shoulders."""
    return measure_shoulder_span(body) * cm_per_unit + SHOULDER_SEAM_MARGIN_CM


def compute_length_cm(body: Body, y: float, cm_per_unit: float) -> float:
    """Return the length of a top that ends at `y` in body coordinates."""
    return LENGTH_PER_DROP * (y - float(body.torso.neck[:, 1].mean())) * cm_per_unit


def compute_sleeve_cm(body: Body, position: float, cm_per_unit: float) -> float:
    """Return the length of a sleeve that ends at the axial `position`."""
    return SLEEVE_CAP_HEIGHT_CM + position / float(get_arm_positions_per_unit(body).mean()) * cm_per_unit


def get_arm_positions_per_unit(body: Body) -> np.ndarray:
    """Return (2,) axial positions per unit of body coordinates along each upper arm."""
    indices = ARM_POSITIONS_CM.searchsorted([0, ELBOW_CM])
    lengths = np.array([np.linalg.norm(np.diff(axis.points[indices], axis=0)) for axis in body.arm_axes])
    return 1 / np.clip(lengths / ELBOW_CM, 1 - MAX_ARM_LENGTH_DEVIATION, 1 + MAX_ARM_LENGTH_DEVIATION)
