"""The outline of a lower garment on a target."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from hf_tryon.body.anthropometry import CROTCH_CM, LEG_POSITIONS_CM, SIDE_SIGNS
from hf_tryon.body.body_model import Body
from hf_tryon.garment.limb_profile import (
    MIN_COVERED_POSITION_CM,
    SEAT_POSITION_CM,
    LimbProfile,
    compute_limb_profiles,
    compute_piece_outlines,
)
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM, LowerGarment, LowerPiece

WAISTBAND_OVERLAP_CM = 0.6  # under the hem that it meets
MAX_WAISTBAND_DROP_CM = 5  # to be visible below a tucked top
UNTUCKED_POSITION_CM = -5  # a top that ends below this hangs over the waistband
BAND_DEPTH_CM = 4  # of a waistband or a cuff, which is not scaled
EASE_RECOVERY_CM = 11  # below the waistband, over which the garment regains its own ease
MIN_EASE_CM = 0.25
MAX_WAIST_POSITION_CM = CROTCH_CM - 2 * BAND_DEPTH_CM


@dataclass(frozen=True)
class LowerGarmentWarp:
    """`waist`, `hem` and `crotch` are axial positions on the target.

    Attributes:
        outlines: (piece_count, 2, len(LEG_POSITIONS_CM), 2) edges in body coordinates.
        source_positions: The axial position on the panels for each of `LEG_POSITIONS_CM`.
    """

    outlines: np.ndarray
    source_positions: np.ndarray
    waist: float
    hem: float
    crotch: float

    @classmethod
    def from_body(cls, lower: LowerGarment, body: Body) -> "LowerGarmentWarp":
        """Fit `lower` around the legs of `body`."""
        legs, skeleton = body.fitted_legs, body.skeleton
        waist = min(_compute_waist_position(lower, body), MAX_WAIST_POSITION_CM)
        source_hem = max(*(piece.hem for piece in lower.pieces), MIN_COVERED_POSITION_CM)
        hem = float(np.clip(source_hem + lower.length_change_cm, MIN_COVERED_POSITION_CM, LEG_POSITIONS_CM[-1] - 3))
        target_knots, source_knots = (
            [start - 99, start + BAND_DEPTH_CM, CROTCH_CM, end - BAND_DEPTH_CM, end + 99]
            for start, end in ((waist, hem), (min(lower.waist, MAX_WAIST_POSITION_CM), source_hem))
        )
        source_positions = np.interp(LEG_POSITIONS_CM, target_knots, source_knots)
        crotch = float(np.interp(lower.pieces[0].crotch, source_knots, target_knots))
        ease_weights = np.interp(
            LEG_POSITIONS_CM - max(waist, legs.waist_position), [0, EASE_RECOVERY_CM], [lower.is_one_piece, 1]
        )
        profiles = compute_limb_profiles(legs, skeleton.leg_joints, lower.is_divided, skeleton.gravity_angle)
        offsets = [
            _compute_edges(piece, profile, source_positions, ease_weights, hem)
            for piece, profile in zip(lower.pieces, profiles, strict=True)
        ]
        return cls(
            compute_piece_outlines(profiles, offsets, crotch, skeleton.yaw), source_positions, waist, hem, crotch
        )


def _compute_waist_position(lower: LowerGarment, body: Body) -> float:
    """The rise changes so that the waistband meets a tucked top. It may cover a midriff, and never exposes one."""
    if lower.is_one_piece:
        return DRESS_WAIST_Y_CM - float(body.skeleton.hip_center[1])
    legs = body.fitted_legs
    tucked_weight = np.interp(legs.waist_position - UNTUCKED_POSITION_CM, [-2, 2], [1, 0]) * (1 - legs.midriff_fraction)
    return min(legs.waist_position - WAISTBAND_OVERLAP_CM, lower.waist + float(tucked_weight) * MAX_WAISTBAND_DROP_CM)


def _compute_edges(
    piece: LowerPiece, profile: LimbProfile, source_positions: np.ndarray, ease_weights: np.ndarray, hem: float
) -> np.ndarray:
    """The piece grows with the body, keeps its own shape beyond that, and widens where a leg would protrude."""
    source_width, source_body_width = (
        np.interp(source_positions, LEG_POSITIONS_CM, widths) for widths in (piece.width, piece.body_width)
    )
    looseness = np.interp(source_width - source_body_width, [0.5, 5], [0, 1]) * np.interp(
        LEG_POSITIONS_CM, [0, 2 * CROTCH_CM], [0, 1]
    )

    def smooth_where_loose(values: np.ndarray) -> np.ndarray:
        weak, strong = (gaussian_filter1d(values, sigma, mode="nearest") for sigma in (1.5, 10))
        return weak + looseness * (strong - weak)

    width = profile.width + ease_weights * (
        source_width + smooth_where_loose(profile.width - source_body_width) - profile.width
    )
    edges = smooth_where_loose(profile.edges.mean(0)) + SIDE_SIGNS[:, None] * width / 2
    protrusion = (SIDE_SIGNS[:, None] * (profile.extent - edges) + MIN_EASE_CM).clip(0) * (hem + 2 > LEG_POSITIONS_CM)
    if profile.extent is not profile.edges:  # a skirt runs straight from the hip to a raised knee, and hangs from there
        below_seat = (LEG_POSITIONS_CM - SEAT_POSITION_CM).clip(1e-3)
        ramps = (
            protrusion[:, None] * (LEG_POSITIONS_CM > SEAT_POSITION_CM) * (below_seat[:, None] / below_seat).clip(max=1)
        )
        protrusion = np.maximum(protrusion, ramps.max(2))
    return edges + SIDE_SIGNS[:, None] * gaussian_filter1d(protrusion, 1.5, mode="nearest")
