"""The layers of a lower garment, from back to front: background, legs, shoes, cloth, and the upper body.

The mattes come from `Segmentation.focus_on_lower_garment`, so `below_garment` is the shoes.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.illumination import estimate_garment_shading, relight_color
from hf_tryon.body.matting import Mattes
from hf_tryon.garment.one_piece import split_clothing_at
from hf_tryon.garment.structures import LowerGarment, OutfitShading
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.rendering.agnostic_mask import erase_garment
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.background_infill import inpaint_background
from hf_tryon.rendering.canvas import Canvas, accumulate_mask
from hf_tryon.rendering.compositing import Layer, composite_layers
from hf_tryon.rendering.foreground import create_occluder_layer
from hf_tryon.rendering.legs import LegLayout
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.skin import SkinLayer, join_limbs
from hf_tryon.warping.lower_garment_sampling import warp_lower_garment

LOWER_CLOTH_SHADING_WEIGHT = 0.6  # of the broad shading on the old garment
LEG_SHADING_WEIGHT = 0.4
MIDRIFF_HEIGHT_CM = 6  # skin is generated this far above the new waistband, where the old one was
MIN_MIDRIFF_Y_CM = 24
MAX_JOIN_GROWTH_CM = 0.25
MIN_VISIBLE_CM, MIN_LENGTH_CM = 4, 10  # of the new garment in the frame: below the old top, and in all
SHORTENED_HIDDEN_FRACTION, MAX_SHORTENED_CM = 0.25, 14  # of that length, and below the waistband


@dataclass(frozen=True)
class Underlayer:
    """A rendered lower body with nothing in front of it. If it `is_one_piece` with the top, that casts no shadow.

    `erased` is the mask of the old clothes that it replaced.
    """

    color: Tensor
    alpha: Tensor
    is_one_piece: bool
    erased: Tensor


def shorten_top(body: Body, garment: LowerGarment) -> Body:
    """Return `body` with its top or coat cut at the hips or the waist, if that would hide `garment`."""
    hip_y, torso = float(body.skeleton.hip_center[1]), body.torso
    waist_y, frame_y = hip_y + garment.waist, float(body.grid_cm[1, -1].mean())
    length_cm = min(frame_y, hip_y + max(piece.hem for piece in garment.pieces)) - waist_y
    if waist_y + length_cm - np.median(torso.waistband) > MIN_VISIBLE_CM or length_cm < MIN_LENGTH_CM:
        return body
    hem_y = waist_y + min(SHORTENED_HIDDEN_FRACTION * length_cm, MAX_SHORTENED_CM)
    return replace(split_clothing_at(body, hem_y), torso=replace(torso, waistband=torso.waistband.clip(max=hem_y)))


def render_lower_body(
    body: Body, garment: LowerGarment, shading: OutfitShading, appearance: SceneAppearance, keeps_top: bool = True
) -> tuple[RenderOutput, Underlayer]:
    """Render `garment` on `body`. Unless the person `keeps_top`, the old top is left for the next pass to remove."""
    pieces = warp_lower_garment(garment, body, shading.lower)
    layout = LegLayout(body, pieces, pieces[-1].warp.waist - MIDRIFF_HEIGHT_CM * keeps_top)
    lower_view = replace(body, segmentation=body.segmentation.focus_on_lower_garment())
    mattes = Mattes.from_body(lower_view, MIN_MIDRIFF_Y_CM)
    covered_skin = mattes.skin * layout.covered.maximum(layout.hem_shadow)
    covered_shoes = mattes.below_garment * layout.covered
    surfaces = layout.inside.maximum(layout.covered)
    canvas = Canvas.from_body(lower_view, mattes)
    canvas = erase_garment(canvas, surfaces, skin=covered_skin, below_garment=covered_shoes)
    mattes = canvas.mattes
    old_shading = estimate_garment_shading(lower_view, appearance.light)[0]
    alphas = [piece.compute_alpha(body, mattes.person, canvas.erased) for piece in pieces]
    exposed = canvas.erased * (1 - layout.inside)
    for piece, alpha in zip(pieces, alphas, strict=True):
        exposed[piece.coordinates.window] *= 1 - alpha
    background, shadow = inpaint_background(canvas, exposed, appearance)
    layers: list[Layer | None] = [Layer(background, canvas.erased.maximum(shadow))]

    leg_color, legs, flatness = _create_bare_legs(canvas, layout, shading, old_shading, appearance)
    layers += [Layer(leg_color, legs), create_occluder_layer(canvas, mattes.below_garment)[0]]

    cloth = torch.zeros_like(legs)
    for piece, alpha in zip(pieces, alphas, strict=True):
        window = piece.coordinates.window
        below_crotch = linear_step(piece.coordinates.axial_position - piece.warp.crotch, -1, 5)  # no shadow on the seam
        shadow_receiver = legs[window].maximum(mattes.below_garment[window]).lerp_(below_crotch, cloth[window])
        cloth_shading, x_cm = LOWER_CLOTH_SHADING_WEIGHT * old_shading[window], body.grid_cm[:1][window]
        color = relight_color(piece.pixels[:3], cloth_shading, x_cm, garment.light, appearance.light)
        layers.append(Layer(color, alpha, shadow_receiver, window))
        accumulate_mask(cloth, window, alpha)
    lower_skin = legs * linear_step(body.grid_cm[1:] - MIN_MIDRIFF_Y_CM, 0, 1) * (1 - mattes.below_garment)
    color = composite_layers(canvas, canvas.image, layers)
    underlayer = Underlayer(color, cloth.maximum(lower_skin), garment.is_one_piece, canvas.erased)

    upper_body = (mattes.occluder + mattes.arms + mattes.hair).clamp_(max=1)
    front_layer, front = create_occluder_layer(canvas, upper_body, cloth if keeps_top else None)
    image = composite_layers(canvas, underlayer.color, [front_layer])
    cloth *= 1 - front
    skin = legs * flatness * (1 - mattes.below_garment) * (1 - cloth) * (1 - front)
    edited = (cloth + skin).maximum(canvas.erased * (1 - front - mattes.below_garment))
    rendering = RenderOutput(body, image, cloth, skin, edited, cloth, mattes)
    return appearance.camera.degrade_rendering(rendering), underlayer


def _create_bare_legs(
    canvas: Canvas, layout: LegLayout, shading: OutfitShading, old_shading: Tensor, appearance: SceneAppearance
) -> SkinLayer:
    """Return the real legs, joined to the generated ones without closing the gap between them."""
    real, (generated, log_detail) = canvas.mattes.skin, layout.generate_skin(canvas, shading.leg)
    log_detail = log_detail + LEG_SHADING_WEIGHT * old_shading
    legs = join_limbs(canvas, real, generated, layout.inside * layout.covered, log_detail, appearance.skin)
    limit = dilate_mask(generated.maximum(real), MAX_JOIN_GROWTH_CM * canvas.px_per_cm)
    return legs._replace(alpha=legs.alpha.minimum(limit))
