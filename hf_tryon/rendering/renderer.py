"""The rendering interface that photos, sizes, videos and catalogues share."""

from dataclasses import replace

import numpy as np
import torch

from hf_tryon.body.anthropometry import CROTCH_CM, LEG_POSITIONS_CM, SIDE_SIGNS, TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.one_piece import split_clothing_at
from hf_tryon.garment.structures import LowerGarment, Outfit, OutfitShading, UpperGarment
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.lower_body import render_lower_body, shorten_top
from hf_tryon.rendering.outfit_shading import sample_outfit_shading
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.relighting import apply_relighting
from hf_tryon.rendering.stages import Stages
from hf_tryon.rendering.upper_body import UpperBodyPass
from hf_tryon.warping.drape import resolve_tuck
from hf_tryon.warping.lower_warp import WAISTBAND_OVERLAP_CM, LowerGarmentWarp

FLAT_GARMENT_CONTRAST = 0.5  # a product photo has about half the form of a worn garment
SKIN_OVERLAP_CM = 0.7  # by which a bare midriff continues under the waistband
HEM_OVERLAP_CM = 0.6  # by which the lower garment continues above it, under a hem
OUTLINE_BLEND_RANGE_CM = -6, 2  # below the waist, over which the lower garment's outline replaces the torso's


@torch.inference_mode()
def prepare_outfit(outfit: Outfit, body: Body, stages: Stages) -> Outfit:
    """Decide what must not change during a shot: whether the top is tucked in, and the folds and skin shading."""
    outfit = resolve_tuck(outfit, body)
    return replace(outfit, shading=sample_outfit_shading(stages.models.get("shading"), outfit, body))


@torch.inference_mode()
def render_outfit(body: Body, outfit: Outfit, appearance: SceneAppearance, stages: Stages) -> RenderOutput:
    """Dress `body` in `outfit`, which is prepared for it unless it comes from `prepare_outfit`."""
    if outfit.shading is None:
        outfit = prepare_outfit(outfit, body, stages)
    top, lower, shading = outfit.top, outfit.lower, outfit.shading
    assert shading is not None
    if top and lower:
        rendering = _render_full_body(body, top, lower, shading, appearance, stages)
    elif lower:
        target = body if appearance.is_video else shorten_top(body, lower)  # in a clip, the cut would flicker
        rendering = render_lower_body(target.with_legs(), lower, shading, appearance)[0]
    else:
        assert top is not None
        rendering = UpperBodyPass(body, top, stages.compute_warp(top, body), shading, appearance).render_layers()
    if "relighting" not in stages.models:
        return rendering
    garment = top or lower
    assert garment is not None
    source_contrast = FLAT_GARMENT_CONTRAST if garment.is_flat else garment.light.contrast
    return apply_relighting(stages.models["relighting"], rendering, appearance, source_contrast)


def _render_full_body(
    body: Body,
    top: UpperGarment,
    lower: LowerGarment,
    shading: OutfitShading,
    appearance: SceneAppearance,
    stages: Stages,
) -> RenderOutput:
    """Render the lower garment at its own waist, behind the old top, and then the top over it."""
    legs = replace(body.fitted_legs, waist_position=lower.waist + WAISTBAND_OVERLAP_CM, midriff_fraction=1)
    target = replace(body, legs=legs)
    lower_warp = LowerGarmentWarp.from_body(lower, target)
    waist_cm = float(body.skeleton.hip_center[1]) + lower_warp.waist
    target = split_clothing_at(target, waist_cm + 2)
    first, underlayer = render_lower_body(target, lower, shading, appearance, keeps_top=False)
    target = _update_body(target, first, lower_warp, waist_cm, is_cropped=top.torso_panels.hem.midriff_cm > 0)
    warp = stages.compute_warp(top, target)
    second = UpperBodyPass(target, top, warp, shading, appearance, underlayer).render_layers()
    uncovered = (1 - second.cloth - second.skin).clamp_(min=0)
    cloth = second.cloth + uncovered * first.cloth.maximum(second.edited * underlayer.alpha * (1 - first.skin))
    skin = second.skin + first.skin * uncovered
    lower_cloth = (cloth - second.cloth) * (not lower.is_one_piece)
    edited = second.edited.maximum(first.edited)
    return RenderOutput(body, second.image, cloth, skin, edited, lower_cloth, first.mattes)


def _update_body(
    body: Body, rendering: RenderOutput, warp: LowerGarmentWarp, waist_cm: float, is_cropped: bool
) -> Body:
    """Return `body` with the image, the segmentation and the outline of the `rendering` of its lower half."""
    probabilities = body.segmentation.probabilities
    masks = torch.cat([rendering.edited, rendering.cloth + rendering.skin])
    edited, added = resize_image(masks, probabilities.shape[1:])
    probabilities = probabilities * (1 - edited)
    probabilities[Region.BACKGROUND] += (edited - added).clamp(min=0)
    probabilities[Region.BELOW_GARMENT] += added

    torso = body.torso
    is_upper = LEG_POSITIONS_CM < 3 * CROTCH_CM
    outer_edges = warp.outlines[0, 0, is_upper], warp.outlines[-1, 1, is_upper]
    sides = np.array([np.interp(TORSO_ROWS_CM, np.maximum.accumulate(edge[:, 1]), edge[:, 0]) for edge in outer_edges])
    weight = np.interp(TORSO_ROWS_CM - waist_cm, OUTLINE_BLEND_RANGE_CM, [0, 1])
    ease = torso.ease * (1 - weight)
    sides = torso.body_sides + weight * (sides - torso.body_sides) + SIDE_SIGNS[:, None] * ease
    waistband = np.full(len(TORSO_COLUMNS_CM), waist_cm + (SKIN_OVERLAP_CM if is_cropped else -HEM_OVERLAP_CM))
    return replace(
        body,
        image=rendering.image,
        segmentation=replace(body.segmentation, probabilities=probabilities),
        torso=replace(torso, sides=sides, ease=ease, waistband=waistband),
    )
