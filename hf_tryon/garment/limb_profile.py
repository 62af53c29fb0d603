"""The part of a body that one piece of a lower garment surrounds."""

from dataclasses import dataclass

import numpy as np

from hf_tryon.body.anthropometry import LEG_POSITIONS_CM
from hf_tryon.body.leg_fitting import Legs, join_at_seam
from hf_tryon.body.skeleton import LegAxis

SEAT_POSITION_CM = 5  # a skirt hangs freely below this axial position
MIN_COVERED_POSITION_CM = 14  # every lower garment reaches this, so that it covers groin and buttocks
GRAVITY_ANGLE_RANGE = 0.3, 0.9  # radians off vertical, over which a skirt's hem turns from level to following the legs


@dataclass(frozen=True)
class LimbProfile:
    """Lateral offsets (2, len(LEG_POSITIONS_CM)) from `axis`.

    Attributes:
        edges: The outline that the garment's ease is measured from.
        extent: The outline that the garment must contain.
    """

    axis: LegAxis
    edges: np.ndarray
    extent: np.ndarray

    @property
    def width(self) -> np.ndarray:
        """The distance in cm between the `edges`, at `LEG_POSITIONS_CM`."""
        return self.edges[1] - self.edges[0]


def compute_limb_profiles(
    legs: Legs, joints: np.ndarray, is_divided: bool, gravity_angle: float = 0
) -> list[LimbProfile]:
    """Return a profile for each leg if `is_divided`, else one that hangs from the hips around both.

    Args:
        joints: (2, 4, 2) `Skeleton.leg_joints`.
        gravity_angle: Direction of gravity in radians, from +y toward +x.
    """
    if is_divided:
        return [LimbProfile(axis, edges, edges) for axis, edges in zip(legs.get_axes(joints), legs.edges, strict=True)]
    both_legs = joints + legs.joint_offsets
    center = both_legs.mean(0)
    center[1:, 1] = 0.25 * center[1:, 1] + 0.75 * both_legs[:, 1:, 1].max(0)  # the lower leg sets the length
    center[1, 0] = 0.6 * center[1, 0] + 0.2 * (center[0, 0] + center[2, 0])  # knees bend a skirt less than the legs
    axis = LegAxis.from_joints(center, legs.pelvis_tilt)
    angle = np.arctan2(-axis.normals[:, 1], axis.normals[:, 0]) - gravity_angle
    angle_weight = np.interp(np.abs(angle), GRAVITY_ANGLE_RANGE, [0.3, 1]) ** np.interp(
        LEG_POSITIONS_CM, [0, 30], [0, 1]
    )
    heading = gravity_angle + angle * angle_weight
    axis = LegAxis(axis.points, np.stack([np.cos(heading), -np.sin(heading)], 1))
    offsets = ((legs.get_outlines(joints) - axis.points) * axis.normals).sum(-1)
    extent = np.array([offsets.min((0, 1)), offsets.max((0, 1))])
    seat = extent[:, LEG_POSITIONS_CM == SEAT_POSITION_CM]
    hanging = seat - seat.mean() * np.interp(LEG_POSITIONS_CM, [SEAT_POSITION_CM, 50], [0, 1])
    return [LimbProfile(axis, np.where(LEG_POSITIONS_CM < SEAT_POSITION_CM, extent, hanging), extent)]


def compute_piece_outlines(
    profiles: list[LimbProfile], offsets: list[np.ndarray], crotch: float, yaw: float
) -> np.ndarray:
    """Return the (piece_count, 2, len(LEG_POSITIONS_CM), 2) edges, in cm, at `offsets` from each profile's axis."""
    outlines = np.array(
        [profile.axis.get_offset_curves(edges) for profile, edges in zip(profiles, offsets, strict=True)]
    )
    return join_at_seam(outlines, crotch, yaw) if len(profiles) > 1 else outlines
