"""Sampling the shading model for one outfit on one target, and converting its maps to panel coordinates."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import NAVEL_RADII_CM, NAVEL_Y_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.body.torso_fitting import Torso
from hf_tryon.garment.source import TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM
from hf_tryon.garment.structures import Outfit, OutfitShading, Panel, create_panel_grid
from hf_tryon.models.shading import ShadingModel, ShadingOutput
from hf_tryon.models.shading.configuration_shading import PARTS
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.cloth_folds import FoldSampler
from hf_tryon.rendering.part_frames import (
    ARM_PANEL_ORIGIN,
    ARM_PANEL_SIZE,
    HAND_PANEL_ORIGIN_CM,
    HAND_PANEL_SIZE_CM,
    LEG_PANEL_ORIGIN,
    LEG_PANEL_SIZE,
    MAP_PX_PER_CM,
    create_chest_frame,
)
from hf_tryon.rendering.shading_conditions import compute_sleeve_conditions, compute_torso_conditions

SKIN_TEXTURE = (0.08, 0.016), (0.35, 0.005), (1.5, 0.005)  # the size in cm and the amplitude of each octave
SKIN_DETAIL_SIGMA_CM = 1.5  # the relighting model supplies broader shading
# Muscle shading varies along the arm's axis. Cylindrical shading does not, and the relighting model supplies it.
ARM_DETAIL_WEIGHT, MUSCLE_WEIGHT, MUSCLE_LENGTH_CM = 0.5, 0.75, 14
MUSCLE_RANGE_CM = 3, 10  # above it, the shoulder continues the chest
NAVEL_DEPTH = 0.45
NAVEL_SEARCH_OFFSETS_CM = np.arange(-6.0, 9)
MIN_BARE_NAVEL_FRACTION = 0.4


def create_shading_inputs(model: ShadingModel, outfit: Outfit, body: Body) -> dict[str, Tensor]:
    """Return the arguments of `ShadingModel.forward`. The batch has a sample for each side of the body."""
    conditions = np.zeros((2, len(PARTS), model.config.condition_count))
    if top := outfit.top:
        conditions[:, PARTS.index("torso")] = compute_torso_conditions(body, top.source_torso, top.tuck == "in")
        for side, sleeve in enumerate(top.sleeves):
            if sleeve.cloth is not None:
                conditions[side, PARTS.index("sleeve")] = compute_sleeve_conditions(body, side, sleeve.cloth)
    return {"conditions": body.image.new_tensor(conditions), "noise": model.create_noise(2, outfit.seed)}


def sample_outfit_shading(model: ShadingModel | None, outfit: Outfit, body: Body) -> OutfitShading:
    """Sample folds for the cloth, and detail for generated skin. Without a `model`, both are smooth."""
    zeros = body.image.new_zeros(2, 1, 2, 2)
    maps = model(**create_shading_inputs(model, outfit, body)) if model else ShadingOutput(*[zeros] * len(PARTS))
    torso = outfit.top.source_torso if outfit.top else body.torso
    shading = OutfitShading(
        torso=None,
        sleeves=(None, None),
        chest=_create_skin_detail(_create_chest_prior(maps.chest[0].float(), torso, body)),
        arm=_create_arm_detail(maps.arm[0].float()),
        leg=_create_skin_detail(Panel(maps.leg[0].float(), LEG_PANEL_ORIGIN, LEG_PANEL_SIZE)),
    )
    if top := outfit.top:
        if top.skin_relief and body.skeleton.faces_camera:
            relief, weight = top.skin_relief.sample(shading.chest.create_grid(), MAP_PX_PER_CM).split(1)
            shading = replace(shading, chest=replace(shading.chest, pixels=shading.chest.pixels.lerp(relief, weight)))
        if model and model.hand_template is not None:
            shading = replace(
                shading, hand=Panel(model.hand_template.float(), HAND_PANEL_ORIGIN_CM, HAND_PANEL_SIZE_CM)
            )
        if model and model.hip_template is not None:
            shading = replace(shading, hips=model.hip_template.float())
    return _add_cloth_folds(shading, maps, outfit, FoldSampler(model, body, outfit)) if model else shading


def _add_cloth_folds(shading: OutfitShading, maps: ShadingOutput, outfit: Outfit, folds: FoldSampler) -> OutfitShading:
    """The person's own top and a worn lower garment keep their folds, and gain others only from a tuck or a size."""
    top, lower = outfit.top, outfit.lower
    if top:
        shading = replace(shading, gathers=folds.create_gathers(top))
    if top and (not top.is_own or outfit.tightness):
        shading = replace(shading, torso=folds.create_torso_folds(maps.torso[0].float(), top))
    if top and (not top.is_own or outfit.tightness > 0):
        sleeves = tuple(folds.create_sleeve_folds(maps.sleeve[side].float(), top, side) for side in (0, 1))
        shading = replace(shading, sleeves=sleeves)
    if lower and (lower.is_flat or outfit.tightness > 0):
        pieces = tuple(folds.create_lower_folds(lower, index) for index in range(len(lower.pieces)))
        shading = replace(shading, lower=pieces)
    return shading


def _create_chest_prior(values: Tensor, torso: Torso, body: Body) -> Panel:
    """The training photos show no midriffs, so below the chest there is only a navel. A back has neither."""
    frame = create_chest_frame(torso)
    log_shading, points = frame.resample_map(values, TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM)
    x, y = create_panel_grid(TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, MAP_PX_PER_CM, values.device)
    navel_radius = torch.hypot((x - frame.center_cm[0]) / NAVEL_RADII_CM[0], (y - NAVEL_Y_CM) / NAVEL_RADII_CM[1])
    navel_depth = 0 if _shows_navel(body) else NAVEL_DEPTH
    log_shading = log_shading * linear_step(points[1:], 1, 0.7) - navel_depth / (1 + navel_radius**2) ** 1.5
    return Panel(log_shading * body.skeleton.faces_camera, TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM)


def _shows_navel(body: Body) -> bool:
    points_cm = np.stack(np.meshgrid([0.0], NAVEL_Y_CM + NAVEL_SEARCH_OFFSETS_CM), -1)
    return bool((body.sample_labels(points_cm)[0] == Region.SKIN).mean() > MIN_BARE_NAVEL_FRACTION)


def _create_arm_detail(sample: Tensor) -> Panel:
    detail = _create_skin_detail(Panel(ARM_DETAIL_WEIGHT * sample, ARM_PANEL_ORIGIN, ARM_PANEL_SIZE))
    cylinder = resize_image(sample, (round(ARM_PANEL_SIZE[1] / MUSCLE_LENGTH_CM), sample.shape[2]))
    weight = MUSCLE_WEIGHT * linear_step(detail.create_grid()[1:], *MUSCLE_RANGE_CM)
    return replace(detail, pixels=detail.pixels + weight * (sample - resize_image(cylinder, sample.shape[1:])))


def _create_skin_detail(prior: Panel) -> Panel:
    """Keep the high frequencies of the sampled `prior`, and add the fine texture that the training photos lack."""
    px_per_cm = prior.pixels.shape[1] / float(prior.size_cm[1])
    pixels = prior.pixels - gaussian_blur(prior.pixels, SKIN_DETAIL_SIGMA_CM * px_per_cm)
    noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0)).to(pixels.device)
    for size_cm, amplitude in SKIN_TEXTURE:
        octave = gaussian_blur(noise, size_cm * px_per_cm)
        pixels = pixels + octave * (amplitude / octave.std())
    return replace(prior, pixels=pixels)
