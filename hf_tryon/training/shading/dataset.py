"""Log shading maps of real cloth and skin, aligned in the frame of each body part."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.garment.extraction import extract_worn_top
from hf_tryon.garment.structures import Panel, UpperGarment
from hf_tryon.garment.worn.sampler import WornSampler
from hf_tryon.models.shading import ShadingConfig
from hf_tryon.models.shading.configuration_shading import PARTS
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.rendering.part_frames import create_sleeve_frame, create_torso_frame
from hf_tryon.rendering.shading_conditions import compute_sleeve_conditions, compute_torso_conditions, get_shoulder_tilt
from hf_tryon.training.shading.hip_template import extract_hip_relief
from hf_tryon.training.shading.skin_maps import extract_arm, extract_chest, extract_leg
from hf_tryon.training.trainer import Batch

Sample = tuple[Tensor, np.ndarray]  # the (2, H, W) log shading and its validity; the conditions

NECKLINE_MARGIN_CM = 2.5  # ribbing and collars are not shading
HEM_MARGIN_CM = 0.3
PLACKET_HALF_WIDTH_CM = 2.5
LOGO_AREA_CM = 13, -3, 17  # the largest |x| and the range of y
LOGO_CONTRAST = 0.055
LOGO_CONTRAST_FACTOR = 7  # over the median contrast, which is high on a glossy fabric
COLLAR_AREA_CM = 10, 3  # the largest |x| and y


def extract_samples(pipeline: TryOnPipeline, image: np.ndarray, parts: set[str], config: ShadingConfig) -> Batch:
    """Return "PART.maps" (N, 2, H, W) and "PART.conditions" (N, condition_count) for each of `parts` in `image`.

    The part "shirt" is a tucked "torso" whose collar and placket are masked out.
    """
    body = pipeline.person(image).get_body("leg" in parts)
    sizes = dict(zip(PARTS, zip(config.heights, config.widths, strict=True), strict=True))
    no_conditions = np.zeros(config.condition_count)
    samples: dict[str, list[Sample]] = {}
    if "leg" in parts:
        sampler = WornSampler(replace(body.with_legs(), segmentation=body.segmentation.focus_on_lower_garment()))
        samples["leg"] = [(extract_leg(sampler, side, sizes["leg"]), no_conditions) for side in (0, 1)]
    if "hips" in parts:
        samples["hips"] = [(extract_hip_relief(body), no_conditions)]
    if parts & {"torso", "shirt", "sleeve", "chest", "arm"}:
        top = extract_worn_top(image, body, "the training photo", is_own=True)
        sleeves = [
            (side, sleeve) for side, sleeve in enumerate(top.sleeves) if side == 0 or sleeve is not top.sleeves[0]
        ]
        if parts & {"torso", "shirt"}:
            samples["torso"] = [_extract_torso(body, top, sizes["torso"], is_shirt="shirt" in parts)]
        if "sleeve" in parts:
            samples["sleeve"] = [
                _extract_sleeve(body, side, s.cloth, sizes["sleeve"]) for side, s in sleeves if s.cloth
            ]
        if "arm" in parts:
            samples["arm"] = [(extract_arm(WornSampler(body), side, sizes["arm"]), no_conditions) for side in (0, 1)]
        if "chest" in parts:
            samples["chest"] = [(extract_chest(WornSampler(body), sizes["chest"]), no_conditions)]
    batch = {}
    for part, part_samples in samples.items():
        if part_samples:
            maps, conditions = zip(*part_samples, strict=True)
            batch[f"{part}.maps"] = torch.stack(maps).cpu()
            batch[f"{part}.conditions"] = torch.tensor(np.array(conditions)).float()
    return batch


def _extract_torso(body: Body, top: UpperGarment, size: tuple[int, int], is_shirt: bool) -> Sample:
    hem_cm = top.torso_panels.hem.level_cm
    grid = create_torso_frame(body.torso, hem_cm).create_grid_cm(*size, body.image.device)
    px_per_cm = size[1] / float(grid[0].amax() - grid[0].amin())
    layers = WornSampler(body).sample(_to_points(grid))
    level = _compute_level(layers.color)
    x, y = (grid[:1] - float(body.torso.neck[:, 0].mean())).abs(), grid[1:]
    contrast = (level - gaussian_blur(level, 0.8 * px_per_cm)).abs()
    is_logo = contrast > (LOGO_CONTRAST_FACTOR * contrast[layers.garment > 0.9].median()).clamp(min=LOGO_CONTRAST)
    is_logo &= (x < LOGO_AREA_CM[0]) & (y > LOGO_AREA_CM[1]) & (y < LOGO_AREA_CM[2])
    invalid = dilate_mask(1 - layers.garment * (1 - layers.occluded), 0.4 * px_per_cm)
    invalid += dilate_mask(layers.skin, NECKLINE_MARGIN_CM * px_per_cm) + dilate_mask(is_logo.float(), px_per_cm)
    invalid += (y > hem_cm - HEM_MARGIN_CM) | is_shirt & (x < PLACKET_HALF_WIDTH_CM)
    invalid += (x < COLLAR_AREA_CM[0]) & (y < COLLAR_AREA_CM[1] * is_shirt - 2)
    # Below the armpits, the cloth beside the torso is a sleeve.
    invalid += (body.torso.compute_inside_distance(grid, body.torso.sides) < 0.2) & (y > 12)
    maps = torch.cat([level, linear_step(invalid, 0.3, 0.1)])
    return maps.flip(2) if get_shoulder_tilt(body) < 0 else maps, compute_torso_conditions(body, body.torso, is_shirt)


def _extract_sleeve(body: Body, side: int, sleeve: Panel, size: tuple[int, int]) -> Sample:
    pixels = sleeve.sample(create_sleeve_frame(sleeve).create_grid_cm(*size, body.image.device), sleeve.px_per_cm)
    valid = 1 - dilate_mask(1 - pixels[3:4], 1)
    return torch.cat([_compute_level(pixels[:3]), linear_step(valid, 0.9, 1)]), compute_sleeve_conditions(
        body, side, sleeve
    )


def _compute_level(color: Tensor) -> Tensor:
    return to_tone(color).mean(0, keepdim=True)


def _to_points(grid: Tensor) -> np.ndarray:
    return grid.permute(1, 2, 0).cpu().numpy()
