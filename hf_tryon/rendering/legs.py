"""The target's legs under the new lower garment: which skin is covered, and which is generated."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ANKLE_CM,
    CROTCH_CM,
    FOOT_HALF_WIDTH_CM,
    KNEE_CM,
    LEG_POSITIONS_CM,
    LEG_RADIUS_CM,
    SIDE_SIGNS,
)
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import StripCoordinates
from hf_tryon.garment.structures import Panel
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.line_segments import project_onto_segments
from hf_tryon.rendering.arms import OVERLAP_SHADING
from hf_tryon.rendering.canvas import Canvas, accumulate_mask
from hf_tryon.warping.lower_garment_sampling import WarpedLowerPiece

FOOT_MARGIN_CM = 10  # how far a foot extends beside the leg
FOOT_LENGTH_FRACTION = 0.8  # of the distance from the ankle to the toes
HEEL_OFFSET = np.array([-0.15, 0.35])  # from the ankle, as fractions of the offset of the toes along x and y
HEEL_WIDTH_RATIO, FOOT_WIDENING = 0.75, 0.32  # relative to `FOOT_HALF_WIDTH_CM`, at the heel and from there on
INSTEP_RADIUS_CM = 2  # over which a generated foot meets its shoe
INSTEP_LEVEL = 0.46  # of `Canvas.round_mask`
NEAR_LEG_RANGE = 0.2, 0.3  # of the blurred leg; farther away, the rounding would outline the shoe
BELOW_HEM_RANGE = 0.1, 0.02  # of the blurred garment
IS_ABOVE_ANKLE = (LEG_POSITIONS_CM > 4) & (LEG_POSITIONS_CM < ANKLE_CM - 5)
BARE_INSET_CM = 0.6  # keeps a generated leg inside the real outline
HIP_OUTSET_CM = 0.3
LAP_EASE_CM = 1.5
BOOT_FLARE = 1 / 8  # cm of width for each cm below the knee

# Distances outside the fitted leg.
HEM_SHADOW_MARGIN_CM = 2.5
REAL_LEG_RANGE_CM = 2, 1
SHADED_RANGE_CM = 2.5, 1.5
CONTACT_RANGE_CM = 2.5, -1

# Ranges of axial positions.
THIGH_RANGE_CM = CROTCH_CM, CROTCH_CM + 2
SHIN_END_RANGE_CM = ANKLE_CM, ANKLE_CM - 2
SHOE_RANGE_CM = ANKLE_CM - 5, ANKLE_CM - 3
FOOT_RANGE_CM = ANKLE_CM - 5, ANKLE_CM - 1
LEG_END_RANGE_CM = ANKLE_CM + 6, ANKLE_CM + 4


def compute_lap_mask(body: Body) -> Tensor:
    """Return the mask (1, H, W) of the thighs of a seated person, which lie outside the torso's outline."""
    lap = torch.zeros_like(body.image[:1])
    if weight := body.skeleton.seated_weight:
        for hip, knee in body.skeleton.leg_joints[:, :2]:
            fraction, distance_cm = project_onto_segments(body.grid_cm, *body.grid_cm.new_tensor(np.array([hip, knee])))
            radius_cm = weight * interpolate_1d(KNEE_CM * fraction, LEG_POSITIONS_CM, LEG_RADIUS_CM + LAP_EASE_CM)
            lap = lap.maximum(linear_step((radius_cm - distance_cm) * body.px_per_cm, -1, 1))
    return lap


class LegLayout:
    """The legs of `body` in the garment `pieces`, from the axial position `start_cm` down.

    Attributes:
        covered: (1, H, W) mask of where the garment hides legs and boots.
        inside: (1, H, W) mask of the fitted legs.
        hem_shadow: (1, H, W) mask of the skin just below the old hem, which is generated again.
    """

    def __init__(self, body: Body, pieces: list[WarpedLowerPiece], start_cm: float) -> None:
        legs = body.fitted_legs
        self._body = body
        self._start_cm = start_cm
        self._strips = [
            StripCoordinates.from_edges(body, edges, start_cm - 2, LEG_POSITIONS_CM[-1], FOOT_MARGIN_CM)
            for edges in legs.get_outlines(body.skeleton.leg_joints)
        ]
        self._was_bare = gaussian_filter1d(minimum_filter1d(legs.skin_fraction, 7, origin=2), 1)
        *self._coverages, visible, self.inside, self.hem_shadow = body.image.new_zeros(5, 1, *body.image.shape[1:])
        for piece in pieces:
            for side in piece.sides:
                accumulate_mask(self._coverages[side], piece.coordinates.window, piece.coverage)
        for strip, coverage, was_bare in zip(self._strips, self._coverages, self._was_bare, strict=True):
            position = strip.axial_position
            uncovered = (1 - coverage[strip.window]).maximum(linear_step(position, *SHOE_RANGE_CM))
            flare_cm = BOOT_FLARE * (position - KNEE_CM).clamp(min=0)
            is_near = linear_step(strip.outside_distance_cm - flare_cm, *REAL_LEG_RANGE_CM)
            accumulate_mask(visible, strip.window, uncovered * is_near)
            accumulate_mask(self.inside, strip.window, linear_step(strip.outside_distance_cm, 0.2, -0.2))
            was_clothed = IS_ABOVE_ANKLE & (np.maximum.accumulate(was_bare) < 0.5)
            under_hem = interpolate_1d(position, LEG_POSITIONS_CM, 1.0 * was_clothed)
            under_hem *= strip.outside_distance_cm < HEM_SHADOW_MARGIN_CM
            accumulate_mask(self.hem_shadow, strip.window, under_hem)
        self.covered = torch.maximum(*self._coverages) * (1 - visible)

    def generate_skin(self, canvas: Canvas, detail: Panel) -> tuple[Tensor, Tensor]:
        """Return the alpha of what the photo does not show, and the log shading `detail` on it."""
        alpha, log_shading, feet = canvas.erased.new_zeros(3, *canvas.erased.shape)
        for side in self._body.fitted_legs.depth_order:
            strip = self._strips[side]
            window, position = strip.window, strip.axial_position
            leg = self._compute_alpha(canvas, side)
            points = torch.cat([SIDE_SIGNS[side] * strip.lateral_position, position])
            leg_shading = detail.sample(points, 7 * canvas.px_per_cm)
            is_near = linear_step(strip.outside_distance_cm, *SHADED_RANGE_CM) * (1 - alpha[window])
            log_shading[window].lerp_(leg_shading, leg.maximum(is_near))
            contact = linear_step(strip.outside_distance_cm, *CONTACT_RANGE_CM) * (1 - leg) * alpha[window]
            log_shading[window] -= OVERLAP_SHADING * contact
            accumulate_mask(alpha, window, leg)
            below_hem = linear_step(canvas.blur(self._coverages[side][window], INSTEP_RADIUS_CM), *BELOW_HEM_RANGE)
            accumulate_mask(feet, window, linear_step(position, *FOOT_RANGE_CM) * below_hem)
        if crop := canvas.crop_around(feet, 3 * INSTEP_RADIUS_CM):  # leg, foot and shoe have one smooth outline
            solid = (alpha[crop.window] + crop.mattes.below_garment + crop.mattes.skin).clamp_(max=1)
            is_near_leg = linear_step(crop.blur(alpha[crop.window], INSTEP_RADIUS_CM / 2), *NEAR_LEG_RANGE)
            rounded = crop.round_mask(solid, INSTEP_RADIUS_CM, INSTEP_LEVEL) * is_near_leg
            alpha[crop.window].lerp_(rounded, feet[crop.window] * crop.mattes.garment)
        return alpha, log_shading

    def _compute_alpha(self, canvas: Canvas, side: int) -> Tensor:
        """Hips and feet are generated only where the old garment was."""
        strip = self._strips[side]
        erased, position = canvas.erased[strip.window], strip.axial_position
        was_bare = linear_step(interpolate_1d(position, LEG_POSITIONS_CM, self._was_bare[side]), 0.3, 1)
        outset_cm = HIP_OUTSET_CM * linear_step(position, CROTCH_CM, 0) - BARE_INSET_CM * was_bare
        leg = canvas.threshold_distance(outset_cm - strip.outside_distance_cm)
        leg *= linear_step(position, *LEG_END_RANGE_CM)
        between_joints = linear_step(position, *THIGH_RANGE_CM) * linear_step(position, *SHIN_END_RANGE_CM)
        leg *= between_joints.maximum(linear_step(erased, 0, 0.3))
        leg = leg.maximum(canvas.threshold_distance(self._compute_foot_distance(side)) * linear_step(erased, 0.5, 1))
        return leg * (1 - self._coverages[side][strip.window]) * linear_step(position - self._start_cm, 0, 1)

    def _compute_foot_distance(self, side: int) -> Tensor:
        """Return the signed distance in cm inside a capsule from the heel toward the toes."""
        body = self._body
        ankle, toes = (body.skeleton.leg_joints + body.fitted_legs.joint_offsets)[side, 2:]
        ball = ankle + FOOT_LENGTH_FRACTION * (toes - ankle)
        heel = ankle + HEEL_OFFSET * (toes - ankle)
        grid_cm = body.grid_cm[self._strips[side].window]
        fraction, distance_cm = project_onto_segments(grid_cm, *grid_cm.new_tensor(np.array([heel, ball])))
        return FOOT_HALF_WIDTH_CM * (HEEL_WIDTH_RATIO + FOOT_WIDENING * fraction) - distance_cm
