"""Outfits from several images (a top with its back, a list of garments), and how they are worn."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.errors import TryOnError
from hf_tryon.garment.hem import MAX_TUCKED_Y_CM, Hem
from hf_tryon.garment.outline import antialias_edge
from hf_tryon.garment.source import MIN_SLEEVE_LENGTH_CM, PREVIEW_SIZE_PX
from hf_tryon.garment.structures import Outfit, Panel, Sleeve, UpperGarment
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.thin_plate_spline import evaluate_thin_plate_spline
from hf_tryon.options import LAYERING_MODES, TUCK_MODES, Layering, Tuck, validate_option

YOKE_END_Y_CM = 20  # below this a back takes the front's outline, so that they meet at the side seams and the hem
DISPLACEMENT_GRID_SIZE = 46, 30
SEED_LIMIT = 2**32


@torch.inference_mode()
def replace_back_panel(top: UpperGarment, back_view: UpperGarment) -> UpperGarment:
    """Give `top` the real back, which `back_view` holds as its front panel."""
    generic = top.torso_panels.back
    hem_y = max(top.torso_panels.hem.level_cm, TORSO_ROWS_CM[2])
    back_hem_y = max(back_view.torso_panels.hem.level_cm, TORSO_ROWS_CM[2])
    landmarks = _get_landmarks(back_view, back_hem_y)
    pixels = _transfer_panel(back_view.torso_panels.front, landmarks, generic, _get_landmarks(top, hem_y))
    pixels[3:].lerp_(generic.pixels[3:], linear_step(generic.create_grid()[1:], YOKE_END_Y_CM - 2, YOKE_END_Y_CM))
    return replace(top, torso_panels=replace(top.torso_panels, create_back=partial(replace, generic, pixels=pixels)))


@torch.inference_mode()
def combine_outfits(outfits: Sequence[Outfit]) -> Outfit:
    """Merge `outfits` into one. Outerwear is outermost, and otherwise a later top is worn over an earlier one."""
    if not outfits:
        raise TryOnError("The list of garments is empty. Give at least one garment.")
    if len(outfits) == 1:
        return outfits[0]
    lowers = [outfit.lower for outfit in outfits if outfit.lower]
    if len(lowers) > 1:
        categories = ", ".join(outfit.category for outfit in outfits)
        raise TryOnError(
            f"{len(lowers)} of the garments cover the legs (categories: {categories}), and the maximum is 1. "
            'Remove one, or prepare it with the category "top".'
        )
    # The upper half of a dress is innermost, because it must stay joined to its skirt.
    ordered = sorted(
        outfits, key=lambda outfit: (outfit.category != "dress", bool(outfit.top and outfit.top.is_outerwear))
    )
    top = reduce(_layer_tops, [outfit.top for outfit in ordered if outfit.top])
    category = "top" if not lowers else "dress" if lowers[0].is_one_piece else "outfit"
    warnings = tuple(dict.fromkeys(warning for outfit in outfits for warning in outfit.warnings))
    preview = _tile_previews([outfit.preview for outfit in outfits if outfit.preview])
    return Outfit(category, top, lowers[0] if lowers else None, preview, outfits[0].source, warnings)


def _layer_tops(inner: UpperGarment, outer: UpperGarment) -> UpperGarment:
    """Composite the panels of `outer` over those of `inner`, which is tucked in."""
    inner_panels, outer_panels = inner.torso_panels, outer.torso_panels
    hem = outer_panels.hem
    tucked_y = min(inner_panels.hem.level_cm if inner_panels.hem.midriff_cm else math.inf, MAX_TUCKED_Y_CM + 1)
    if hem.level_cm < tucked_y and not hem.is_tucked:
        hem = Hem(hem.line - hem.level_cm + tucked_y, inner_panels.hem.midriff_cm)
    landmarks, inner_landmarks = (_get_landmarks(top, MAX_TUCKED_Y_CM) for top in (outer, inner))

    def composite_torso(outer_panel: Panel, inner_panel: Panel) -> Panel:
        pixels = _transfer_panel(inner_panel, inner_landmarks, outer_panel, landmarks)
        x, y = outer_panel.create_grid()
        pixels[3:] *= antialias_edge(interpolate_1d(x, TORSO_COLUMNS_CM, hem.line) - 0.5 - y, outer_panel.px_per_cm)
        return _composite_panel(outer_panel, pixels)

    front = composite_torso(outer_panels.front, inner_panels.lined_front or inner_panels.front)
    back = composite_torso(outer_panels.back, inner_panels.back)
    panels = replace(outer_panels, front=front, create_back=partial(replace, back), hem=hem, lined_front=None)
    first, second = map(_layer_sleeves, inner.sleeves, outer.sleeves)
    return replace(outer, torso_panels=panels, sleeves=(first, second), is_outerwear=inner.is_outerwear, tuck="out")


def _layer_sleeves(inner: Sleeve, outer: Sleeve) -> Sleeve:
    """The inner sleeve is visible only below the outer one's cuff."""
    if inner.cloth is None or outer.cloth is None:
        return inner if outer.cloth is None else outer
    grid = outer.cloth.create_grid()
    grid[0] *= interpolate_1d(grid[1], ARM_POSITIONS_CM, inner.arm_radius / outer.arm_radius)
    pixels = inner.cloth.sample(grid, outer.cloth.px_per_cm)
    pixels[3] *= dilate_mask(1 - outer.cloth.pixels[4:], outer.cloth.px_per_cm)[0] * (grid[1] > MIN_SLEEVE_LENGTH_CM)
    return replace(outer, cloth=_composite_panel(outer.cloth, pixels), ease=np.maximum(inner.ease, outer.ease))


def _composite_panel(panel: Panel, under: Tensor) -> Panel:
    """Return `panel` over the pixels `under` (5, H, W)."""
    alpha = panel.pixels[3:4]
    visible = under[3:4] * (1 - alpha)
    color = panel.pixels[:3].lerp(under[:3], visible / (alpha + visible + 1e-6))
    return replace(panel, pixels=torch.cat([color, alpha + visible, panel.pixels[4:].maximum(under[4:])]))


def _transfer_panel(panel: Panel, landmarks: np.ndarray, target: Panel, target_landmarks: np.ndarray) -> Tensor:
    """Resample `panel` onto the pixels of `target`, with a spline that aligns their (N, 2) landmarks."""
    grid = target.create_grid()
    coarse_grid = resize_image(grid, DISPLACEMENT_GRID_SIZE).permute(1, 2, 0)
    displacement = evaluate_thin_plate_spline(target_landmarks, landmarks - target_landmarks, coarse_grid)
    return panel.sample(grid + resize_image(displacement.permute(2, 0, 1), grid.shape[1:]), target.px_per_cm)


def _get_landmarks(top: UpperGarment, end_y: float) -> np.ndarray:
    """Return the neck, the shoulders, and the sides down to `end_y`."""
    rows = np.linspace(TORSO_ROWS_CM[0], end_y, 4)
    sides = [np.stack([np.interp(rows, TORSO_ROWS_CM, side), rows], 1) for side in top.source_torso.sides]
    return np.concatenate([top.source_torso.neck, top.source_torso.shoulders, *sides])


def _tile_previews(previews: list[Image.Image]) -> Image.Image | None:
    tiles = [np.asarray(ImageOps.contain(preview, (PREVIEW_SIZE_PX**2, PREVIEW_SIZE_PX))) for preview in previews]
    return Image.fromarray(np.hstack(tiles)) if tiles else None


def apply_styling(outfit: Outfit, tuck: Tuck = "auto", layering: Layering = "auto", seed: int = 0) -> Outfit:
    """Return `outfit` with its top worn as requested. With the defaults, that is `outfit` itself."""
    validate_option("tuck", tuck, TUCK_MODES)
    validate_option("layering", layering, LAYERING_MODES)
    if not isinstance(seed, Integral) or not 0 <= int(seed) < SEED_LIMIT:
        raise TryOnError(f"seed must be a whole number from 0 to {SEED_LIMIT - 1}, not {seed!r}.")
    outfit = replace(outfit, seed=int(seed)) if seed else outfit
    top = outfit.top
    if top is None or tuck == layering == "auto":
        return outfit
    if tuck != "auto" and outfit.category != "dress":
        top = replace(top, tuck=tuck)
    elif top.is_outerwear:  # also when it replaces the person's top
        top = replace(top, tuck="out")
    return replace(outfit, top=top if layering == "auto" else replace(top, is_outerwear=layering == "over"))
