"""The pieces of a lower garment, sampled at the pixels of a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ANKLE_CM, LEG_POSITIONS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import StripCoordinates
from hf_tryon.garment.outline import antialias_edge
from hf_tryon.garment.structures import LowerGarment, LowerPiece, Panel
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.warping.folds import LOWER_HALF_WIDTH_CM, apply_fold_shading, sample_folds
from hf_tryon.warping.lower_warp import LowerGarmentWarp

LEG_MARGIN_CM = 3.5  # how far outside the garment a leg or a boot that it covers can be
INTERIOR_RANGE = 0.99, 0.9  # of the blurred silhouette; under the top's soft edge, cloth would show as an outline
WAISTBAND_SAG_CM = 1.2  # from the sides to the center
DRESS_UNDERLAP_CM = 7  # of a dress's skirt, above its waist
UNDERLAYER_OVERLAP_CM = 14  # above the hem; any higher, an underlayer would protrude at the sides
MIN_YAW = math.radians(20)  # at a smaller yaw of the target, only the front panel is sampled, without rotation


@dataclass(frozen=True)
class WarpedLowerPiece:
    """One trouser leg or skirt of `garment`.

    Attributes:
        pixels: (5, h, w) over `coordinates.window`: RGB, alpha and coverage, as in `Panel.pixels`.
        sides: Indices of the legs inside the piece.
    """

    garment: LowerGarment
    warp: LowerGarmentWarp
    coordinates: StripCoordinates
    pixels: Tensor
    sides: list[int]

    @property
    def coverage(self) -> Tensor:
        """(1, h, w) mask of where no leg may be visible."""
        position = self.coordinates.axial_position
        near_piece = linear_step(self.coordinates.outside_distance_cm, LEG_MARGIN_CM, LEG_MARGIN_CM - 1)
        return (
            self.pixels[4:]
            * near_piece
            * linear_step(position - self.warp.waist, 1, 2)
            * linear_step(position - ANKLE_CM, 3, 2)
        )

    def compute_alpha(self, body: Body, person_mask: Tensor, erased_mask: Tensor) -> Tensor:
        """Return the (1, h, w) alpha. The piece stays inside the target's top, and fills any gap below that top's hem.

        Args:
            person_mask: (1, H, W) silhouette of the target.
            erased_mask: (1, H, W) of the target's own lower garment.
        """
        coordinates, legs, alpha = self.coordinates, body.fitted_legs, self.pixels[3:4]
        below_waist_cm = coordinates.axial_position - self.warp.waist
        if self.garment.is_one_piece:
            underlap_cm = DRESS_UNDERLAP_CM * linear_step(coordinates.outside_distance_cm, 0, -2)
            return alpha * antialias_edge(below_waist_cm + underlap_cm - 0.5, body.px_per_cm)
        seat_x = self.warp.outlines[:, :, LEG_POSITIONS_CM == 0, 0]
        lateral = (body.grid_cm[:1][coordinates.window] - float(seat_x.mean())) / max(float(np.ptp(seat_x)) / 2, 1)
        below_waist = antialias_edge(below_waist_cm - WAISTBAND_SAG_CM * (0.5 - lateral.square_()), body.px_per_cm)
        below_waist = below_waist.maximum(erased_mask[coordinates.window] * float(legs.midriff_fraction < 0.5))
        outside_person = linear_step(
            gaussian_blur(person_mask[coordinates.window], 0.2 * body.px_per_cm), *INTERIOR_RANGE
        )
        return (
            alpha
            * below_waist
            * (1 - linear_step(coordinates.axial_position - legs.waist_position, 0, -1.5) * outside_person)
        )


def warp_lower_garment(
    lower: LowerGarment, body: Body, folds: Sequence[Panel | None] = (None, None)
) -> list[WarpedLowerPiece]:
    """Return the pieces of `lower` and of its underlayer, from back to front."""
    warp = LowerGarmentWarp.from_body(lower, body)
    pieces = warp_lower_garment(lower.underlayer, body) if lower.underlayer else []
    for piece in pieces:
        piece.pixels[3:4] *= linear_step(piece.coordinates.axial_position - warp.hem + UNDERLAYER_OVERLAP_CM, 0, 1)
    for index in body.fitted_legs.depth_order if lower.is_divided else [0]:
        coordinates = StripCoordinates.from_edges(
            body, warp.outlines[index], warp.waist - DRESS_UNDERLAP_CM, warp.hem + 11, LEG_MARGIN_CM
        )
        points = torch.cat([LOWER_HALF_WIDTH_CM * coordinates.lateral_position, coordinates.axial_position])
        points, shading = sample_folds(folds[index], points, body.px_per_cm)
        position = interpolate_1d(points[1:], LEG_POSITIONS_CM, warp.source_positions)
        if not lower.is_one_piece:  # the waistband's color continues up to the top
            position.clamp_(min=lower.waist + 0.4)
        pixels = _sample_piece(
            lower.pieces[index], points[:1] / LOWER_HALF_WIDTH_CM, position, body, is_skirt=not lower.is_divided
        )
        apply_fold_shading(pixels[:3], shading)
        pieces.append(WarpedLowerPiece(lower, warp, coordinates, pixels, [index] if lower.is_divided else [0, 1]))
    return pieces


def _sample_piece(piece: LowerPiece, lateral: Tensor, position: Tensor, body: Body, is_skirt: bool) -> Tensor:
    """Sample the front, or the back where the target's yaw shows it. A skirt's texture rotates within its outline."""
    pixels = piece.front.sample(torch.cat([lateral * piece.half_width_cm, position]), body.px_per_cm)
    yaw = math.remainder(body.skeleton.yaw, math.tau)
    if abs(yaw) < MIN_YAW:
        return pixels
    quarter_turns = lateral.clamp(-1, 1) - math.copysign(np.interp(abs(yaw), [MIN_YAW, math.pi], [0, 2]), yaw)
    if is_skirt:
        lateral = lateral.lerp(((quarter_turns - 1) % 4 - 2).abs() - 1, min(1, abs(yaw) / MIN_YAW - 1))
        lateral *= np.interp(abs(yaw), [MIN_YAW, 2 * MIN_YAW], [1, 0.93])  # avoids the shading at the panel's edge
    points = torch.cat([lateral * piece.half_width_cm, position])
    front, back = (panel.sample(points, body.px_per_cm)[:3] for panel in (piece.front, piece.back))
    pixels[:3] = front.lerp_(back, linear_step(quarter_turns.abs(), 0.95, 1.05))
    return pixels
