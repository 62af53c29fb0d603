"""The fit map: a garment colored from too small to oversized."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, WAIST_Y_CM
from hf_tryon.body.body_model import Body
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.resampling import resize_image
from hf_tryon.sizing.ease import FitOptions, compute_fit_range, score_looseness
from hf_tryon.sizing.fit_report import Wearer
from hf_tryon.sizing.measurements import GARMENT_LIMITS_CM, GarmentSize, SizeCategory
from hf_tryon.sizing.top_outline import get_arm_points

ZONE_Y_CM = {"shoulder": 0, "chest": 17, "waist": WAIST_Y_CM, "hip": 55}
ZONE_HALF_HEIGHT_CM = 4  # the color is constant over this distance from a zone's row
SHOULDER_THRESHOLDS = (-0.18, -0.1, -0.05, 0.08, 0.2)  # as in `EaseAllowance`, of the width between the seams
SLEEVE_EASE_RANGE_CM = 4, 1  # from the arm's outline, over which the torso's color gives way to the arm's
ARM_ZONE_START_CM = 9


@dataclass(frozen=True)
class Zone:
    """`looseness` is as in `Fit`. `is_inferred` means that the chart has no measurement for this zone."""

    looseness: float
    is_inferred: bool = False


@dataclass(frozen=True)
class FitMap:
    """`cloth_mask` (1, H, W) covers `body.image`, and the sleeves end at the axial position `cuff`."""

    body: Body
    cloth_mask: Tensor
    zones: dict[str, Zone]
    cuff: float

    def compute_looseness(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the looseness and the garment's mask, both of `shape`, over `body.box`."""
        grid = self.body.segmentation_grid_cm
        rows = [(ZONE_Y_CM[name], zone.looseness) for name, zone in self.zones.items() if name != "arm"]
        knots = sorted((y + sign * ZONE_HALF_HEIGHT_CM, looseness) for y, looseness in rows for sign in (-1, 1))
        looseness = interpolate_1d(grid[1:], *np.array(knots).T)
        if "arm" in self.zones:
            in_zone = (ARM_POSITIONS_CM >= ARM_ZONE_START_CM) & (max(self.cuff, ARM_ZONE_START_CM) >= ARM_POSITIONS_CM)
            for side, arm in enumerate(self.body.arms):
                axis = grid.new_tensor(get_arm_points(self.body, side, ARM_POSITIONS_CM[in_zone], np.zeros(1))[:, 0])
                distances = torch.cdist(grid.flatten(1).T, axis) - grid.new_tensor(arm.radius[in_zone])
                weight = linear_step(distances.amin(1).reshape(looseness.shape), *SLEEVE_EASE_RANGE_CM)
                looseness = looseness + weight * (self.zones["arm"].looseness - looseness)
        values, mask = (resize_image(plane, shape)[0].cpu().numpy() for plane in (looseness, self.cloth_mask.float()))
        return values, mask

    def get_label_points(self) -> dict[str, np.ndarray]:
        """Return a point (2,) in body coordinates for each zone's label."""
        points = {name: np.array([0.0, y]) for name, y in ZONE_Y_CM.items()}
        if "chest" not in self.zones:  # a waistband is below the natural waist
            points["waist"][1] = np.median(self.body.torso.waistband)
            points["hip"][1] = points["waist"][1] + ZONE_Y_CM["hip"] - ZONE_Y_CM["waist"]
        points["arm"] = get_arm_points(self.body, 0, np.array([ARM_ZONE_START_CM]), np.zeros(1))[0, 0]
        return {name: points[name] for name in self.zones}


def compute_zones(
    size: GarmentSize,
    wearer: Wearer,
    shoulder_cm: float,
    category: SizeCategory,
    options: FitOptions,
    has_sleeves: bool,
) -> dict[str, Zone]:
    """Score each zone of `size` on `wearer`, whose shoulders are `shoulder_cm` wide.

    A zone that the chart lacks is inferred: a top is taken to be cut straight, and any other zone to fit like the
    first that the chart has.
    """

    def compute_looseness(candidate: GarmentSize, name: str) -> float | None:
        fit_range = compute_fit_range(candidate, name, category, options)
        return fit_range.compute_looseness(wearer[name].mean_cm) if fit_range else None

    names = ["waist", "hip"] if category == "bottom" else ["chest", "waist", "hip"]
    zones = {name: Zone(looseness) for name in names if (looseness := compute_looseness(size, name))}
    if not zones:
        return {}
    fallback = next(iter(zones.values())).looseness
    straight = GarmentSize()
    if category == "top" and size.width and not size.stretched and not size.body_ranges:
        straight = GarmentSize(waist=2 * size.width, hip=max(2 * size.width, GARMENT_LIMITS_CM["hip"][0]))
    zones = {
        name: zones.get(name) or Zone(compute_looseness(straight, name) or fallback, is_inferred=True) for name in names
    }
    if category != "bottom":
        shoulder_looseness = size.shoulder and score_looseness(size.shoulder / shoulder_cm - 1, SHOULDER_THRESHOLDS)
        zones["shoulder"] = Zone(shoulder_looseness or fallback, is_inferred=not shoulder_looseness)
    return zones | ({"arm": Zone(fallback, is_inferred=True)} if has_sleeves else {})
