"""The seam between the two halves of a dress or a jumpsuit."""

from dataclasses import replace
from functools import partial

import numpy as np

from hf_tryon.body.anthropometry import LEG_POSITIONS_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM, LowerGarment, Panel, UpperGarment
from hf_tryon.ops.elementwise import linear_step

CROSSFADE_CM = 1.5  # on each side of the waist
OUTLINE_BLEND_CM = 6  # above the waist, over which the top's outline converges on the torso's
EASE_BLEND_RANGE_CM = 2, 18  # below the waist, over which a skirt regains its own width


def join_at_waist(top: UpperGarment, lower: LowerGarment) -> tuple[UpperGarment, LowerGarment]:
    """End `top` at `DRESS_WAIST_Y_CM`, and give both halves the same width there."""
    panels, torso = top.torso_panels, top.source_torso
    panels = replace(
        panels,
        front=_cut_at_waist(panels.front, torso),
        create_back=partial(_cut_back_at_waist, top),
        lined_front=panels.lined_front and _cut_at_waist(panels.lined_front, torso),
    )
    ease_cm = 2 * float(np.interp(DRESS_WAIST_Y_CM, TORSO_ROWS_CM, torso.ease))
    blend = np.interp(LEG_POSITIONS_CM - lower.waist, EASE_BLEND_RANGE_CM, [1, 0])
    pieces = []
    for piece in lower.pieces:
        change_cm = ease_cm - np.interp(lower.waist, LEG_POSITIONS_CM, piece.width - piece.body_width)
        pieces.append(replace(piece, width=piece.width + change_cm * blend))
    return replace(top, torso_panels=panels), replace(lower, pieces=tuple(pieces))


def split_clothing_at(body: Body, y_cm: float) -> Body:
    """Segment all clothing below `y_cm`, except sleeves, as the lower garment, and the rest as the top."""
    segmentation = body.segmentation
    not_sleeve = linear_step(segmentation.on_arm, 0.4, 0.2).maximum(segmentation.lower_garment)
    below = linear_step(body.segmentation_grid_cm[1:] - y_cm, -0.5, 0.5) * not_sleeve
    return replace(body, segmentation=segmentation.with_lower_garment(segmentation.clothing * below))


def _cut_back_at_waist(top: UpperGarment) -> Panel:
    return _cut_at_waist(top.torso_panels.back, top.source_torso)


def _cut_at_waist(panel: Panel, torso: Torso) -> Panel:
    grid = panel.create_grid()
    inside_cm = torso.compute_inside_distance(grid, torso.sides)[0]
    y = grid[1] - DRESS_WAIST_Y_CM
    tolerance_cm = 0.06 * (y + CROSSFADE_CM).clamp(max=0) ** 2
    min_alpha = linear_step(inside_cm - tolerance_cm, -0.1, 0.1) * (y > -OUTLINE_BLEND_CM)
    max_alpha = linear_step(inside_cm + tolerance_cm, -0.1, 0.1)
    pixels = panel.pixels.clone()
    pixels[3] = pixels[3].clamp(min_alpha, max_alpha) * linear_step(y, CROSSFADE_CM, -CROSSFADE_CM)
    pixels[4] *= linear_step(y, -CROSSFADE_CM, -CROSSFADE_CM - 0.5) * max_alpha
    return replace(panel, pixels=pixels)
