"""Joining the torso panel and the sleeves, which are warped separately, into one outline."""

import torch
from torch import Tensor

from hf_tryon.body.limb_coordinates import ArmSegmentCoordinates
from hf_tryon.ops.bounding_box import MIN_MASK_VALUE
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.rendering.arm_sleeves import WarpedSleeve
from hf_tryon.rendering.canvas import BLURRED_EDGE_WIDTH_SIGMAS, Canvas, accumulate_mask

SHOULDER_RADIUS_CM = 1.8  # the tightest concave bend in a shoulder line
CORNER_RADIUS_CM = 0.9  # and the tightest convex one
FLARE_RADIUS_CM = 3  # over which the sides widen to the hips
MAX_CRACK_CM = 0.35  # a narrower gap looks like a defect
MAX_ARMHOLE_GAP_CM = 1  # between the torso and the cap of a sleeve
PANEL_PROXIMITY_SIGMA_CM = 1.2
HIP_SIGMA_CM = 0.9
NECK_MARGIN_RANGE_CM = 1.5, 2.5

ARMHOLE_RANGE_CM = -1, 0  # lateral offsets at the top of a sleeve; farther inward is the neckline

# Levels of blurred masks.
CRACK_LEVEL = 0.66
CRACK_PROXIMITY_RANGE = 0.2, 0.3
HIP_LEVEL_RANGE = 0.41, 0.5
HIP_PROXIMITY_RANGE = 0.02, 0.04
FLARE_ONSET_RANGE = 0.02, 0  # where no hips protrude, the panel keeps the notches of its outline
THIN_SKIN_RANGE = 0.5, 0.4
NEAR_CLOTH_RANGE = 0.05, 0.1

# Where each correction fades from 0 to 1: in y, or for the first two in axial position.
UPPER_SLEEVE_RANGE_CM = 19, 17
CAP_RANGE_CM = 5, 3
GAP_Y_RANGE_CM = 3, 5
FLARE_Y_RANGE_CM = 26, 30
HIP_Y_RANGE_CM = 16, 17
SHOULDER_Y_RANGE_CM = 16, 15
DELTOID_Y_RANGE_CM = 4, 3
SLIVER_Y_RANGE_CM = 9, 7
ROUNDING_Y_RANGE_CM = 6, 3


def close_torso_gaps(
    canvas: Canvas, panel: Tensor, sleeves: list[WarpedSleeve], body_behind: Tensor, arms: Tensor, arms_behind: Tensor
) -> Tensor:
    """Return the torso panel's alpha, extended over the hips and shoulders that it covers and up to the arms.

    Args:
        panel: (2, H, W) alpha and coverage of the warped torso panel.
        body_behind: The mask of the torso where the old garment was.
        arms: The mask of bare arms, of which `arms_behind` are behind the panel.
    """
    alpha, coverage = panel.split(1)
    y = canvas.grid_cm[1:]
    solid = alpha.maximum(arms)
    has_sleeve = torch.zeros_like(arms)
    for limb, pixels in sleeves:
        accumulate_mask(solid, limb.window, pixels[3:4])
        if not limb.is_forearm:
            near_armpit = linear_step(limb.axial_position, *UPPER_SLEEVE_RANGE_CM)
            near_armpit *= linear_step(limb.lateral_offset + limb.axial_position.clamp(min=0), *ARMHOLE_RANGE_CM)
            accumulate_mask(has_sleeve, limb.window, pixels[4:] * near_armpit)
    proximity = canvas.blur(alpha, PANEL_PROXIMITY_SIGMA_CM)
    cracks = canvas.round_mask(solid, MAX_CRACK_CM, CRACK_LEVEL) * linear_step(proximity, *CRACK_PROXIMITY_RANGE)
    gaps = cracks * (1 - arms) * linear_step(y, *GAP_Y_RANGE_CM)
    hips = _cover_hips(canvas, alpha, coverage, proximity)

    armholes = canvas.round_mask(solid, MAX_ARMHOLE_GAP_CM, CRACK_LEVEL) * linear_step(y, *SLIVER_Y_RANGE_CM)
    deltoids = armholes * has_sleeve + arms_behind * has_sleeve.maximum(linear_step(y, *DELTOID_Y_RANGE_CM))
    shoulders = body_behind.maximum(deltoids) * linear_step(y, *SHOULDER_Y_RANGE_CM)
    extension = (hips + gaps + shoulders * bool(sleeves)).clamp_(max=1)
    caps = shoulders * has_sleeve * linear_step(y, 0, -1)  # beside a wide neckline, only the sleeve has coverage
    return alpha.maximum(coverage * extension).maximum(caps)


def _cover_hips(canvas: Canvas, alpha: Tensor, coverage: Tensor, proximity: Tensor) -> Tensor:
    """Return the mask of the lower clothes that protrude beside the panel, and of a flare that leads to them."""
    y = canvas.grid_cm[1:]
    hips = linear_step(canvas.blur(canvas.mattes.below_garment, HIP_SIGMA_CM), *HIP_LEVEL_RANGE)
    hips = hips.mul_(linear_step(proximity, *HIP_PROXIMITY_RANGE)).mul_(coverage).sub_(alpha).clamp_(min=0)
    coarse = canvas.blur_coarse(torch.cat(canvas.downsample(hips, alpha, coverage)), FLARE_RADIUS_CM)
    near_hips, near_panel, near_coverage = coarse.split(1)
    level = (near_hips + near_panel) / (near_coverage + MIN_MASK_VALUE) - 0.5
    level = level.clamp_(max=0.5) - linear_step(near_hips, *FLARE_ONSET_RANGE)
    distance_cm = level * BLURRED_EDGE_WIDTH_SIGMAS * FLARE_RADIUS_CM
    flare = canvas.threshold_distance(canvas.upsample(distance_cm)) * linear_step(y, *FLARE_Y_RANGE_CM)
    return (hips + alpha).maximum(flare) * linear_step(y, *HIP_Y_RANGE_CM)


def smooth_shoulders(
    canvas: Canvas, alpha: Tensor, sleeves: list[WarpedSleeve], skin: Tensor, neck_distance_cm: Tensor
) -> tuple[Tensor, Tensor]:
    """Remove spikes, notches and slivers of `skin` from the line where the torso panel's `alpha` meets the sleeves.

    Returns:
        The new `alpha`, and the factor (1, H, W) for the alpha of the sleeves' caps.
    """
    cloth, cap_weight = alpha.clone(), torch.zeros_like(alpha)
    if (crop := canvas.crop_around(canvas.grid_cm[1:] < SLIVER_Y_RANGE_CM[0], 4 * SHOULDER_RADIUS_CM)) is None:
        return alpha, 1 - cap_weight
    for limb, pixels in sleeves:
        accumulate_mask(cloth, limb.window, pixels[3:4] * linear_step(limb.lateral_offset, -1, 0))
        cap_weight[limb.window] += linear_step(limb.axial_position, *CAP_RANGE_CM)
    window, y = crop.window, crop.grid_cm[1:]
    cloth = cloth[window]
    skin = skin[window].maximum(crop.mattes.skin + crop.mattes.arms) * (1 - cloth)
    near_skin, near_cloth = crop.blur(torch.cat([skin, cloth]), SHOULDER_RADIUS_CM).split(1)
    is_thin = linear_step(dilate_mask(near_skin, SHOULDER_RADIUS_CM * crop.px_per_cm), *THIN_SKIN_RANGE)
    is_thin *= linear_step(neck_distance_cm[window], *NECK_MARGIN_RANGE_CM)
    slivers = skin * is_thin * linear_step(near_cloth, *NEAR_CLOTH_RANGE) * linear_step(y, *SLIVER_Y_RANGE_CM)
    rounded = crop.round_mask(crop.round_mask(cloth + slivers, SHOULDER_RADIUS_CM).maximum(cloth), CORNER_RADIUS_CM)
    weight = is_thin * linear_step(y, *ROUNDING_Y_RANGE_CM)
    alpha, cap_alpha = alpha.clone(), torch.ones_like(alpha)
    alpha[window] = alpha[window].lerp(rounded, weight).maximum(slivers)
    cap_alpha[window] -= weight * cap_weight[window].clamp_(max=1) * (1 - rounded)
    return alpha, cap_alpha


def compute_cap_weight(limb: ArmSegmentCoordinates, torso_alpha: Tensor, torso_coverage: Tensor) -> Tensor:
    """Return the factor that fades the inner side of a sleeve's cap into the yoke. Under a raised arm it is 1."""
    offset, position = limb.lateral_offset, limb.axial_position
    over_yoke = linear_step(offset + 0.5 * (position - 2).clamp(min=0), -3.5, -0.5)
    alone = linear_step(offset + 2 * torso_coverage, 1, 2).maximum(linear_step(position + 4 * torso_coverage, 6, 8))
    return alone.lerp(over_yoke, torso_alpha)
