"""Completion of the sleeve panels, and their adjustment to the torso's fabric."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.garment.outline import compute_armhole_distance
from hf_tryon.garment.print_detection import find_marks, remove_print
from hf_tryon.garment.shadows import compare_tones
from hf_tryon.garment.source import SLEEVE_PANEL_ORIGIN_CM, SLEEVE_PANEL_SIZE_CM, PanelObservation, TopObservation
from hf_tryon.garment.structures import Panel, Sleeve, TorsoPanels, create_panel_grid
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.curve_fitting import interpolate_points
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.tone_curve import apply_shading

PATCH_SIZE_CM = 3.5
MIN_LOGO_CONTRAST = 0.3  # RGB distance
LOGO_MARGIN_CM = 1
MAX_LOGO_AREA_CM2 = 50  # with that margin; more is a stripe or a pattern
MAX_PLAIN_DEVIATION = 0.12  # RGB distance from the mean; a pattern's mean depends on its phase
SHADING_PX_PER_CM = 2
SHADING_SIGMA_CM = 1
ARMHOLE_MARGIN_CM = 3  # on each side, where a sleeve and the torso are compared
ARMHOLE_END_CM = 8  # axial position
FADE_RANGE_CM = 10, 1  # from the armhole
# In tone, between a sleeve and a torso of one fabric.
MAX_SHADING = 0.55
MAX_TONE_RESIDUAL = 0.12
MAX_MIRRORED_SHADING = 0.22


def build_sleeves(observation: TopObservation, torso: TorsoPanels, is_worn: bool) -> tuple[Sleeve, Sleeve]:
    """`is_worn` if the source is another person than the target. A mirrored sleeve then loses its logo."""
    first, second = observations = observation.sleeves
    if first.cloth is None or second.cloth is None:
        return (Sleeve(None, first.arm_radius, np.zeros((2, len(ARM_POSITIONS_CM)))),) * 2
    sleeves = [_complete_sleeve(first.cloth, first.arm_radius, observation.px_per_cm)] * 2
    if second is not first:
        sleeves[1] = _complete_sleeve(second.cloth, second.arm_radius, observation.px_per_cm)
    for side, sleeve in enumerate(sleeves):
        assert sleeve.cloth is not None
        is_mirrored = is_worn and observations[side].side != side
        cloth = _remove_logo(sleeve.cloth) if is_mirrored else sleeve.cloth
        shoulder = observation.source_torso.shoulders[side]
        sleeves[side] = replace(sleeve, cloth=_match_torso(cloth, torso.front, shoulder, is_mirrored))
    return sleeves[0], sleeves[1]


def _complete_sleeve(cloth: PanelObservation, arm_radius: np.ndarray, px_per_cm: float) -> Sleeve:
    pixels = cloth.complete_pixels(px_per_cm, PATCH_SIZE_CM)
    panel = Panel(pixels, SLEEVE_PANEL_ORIGIN_CM, SLEEVE_PANEL_SIZE_CM)
    offset, position = panel.create_grid()
    extents = torch.stack([(pixels[3] * sign * offset).amax(1) for sign in (-1, 1)]).cpu().numpy()
    extents = interpolate_points(ARM_POSITIONS_CM, position[:, 0].cpu().numpy(), extents.T).T
    return Sleeve(panel, arm_radius, (extents - arm_radius).clip(0))


def _is_plain(color: Tensor, mask: Tensor) -> bool:
    deviation = compute_magnitude(color - compute_mean_color(color, mask))
    return bool(compute_mean_color(deviation, mask) < MAX_PLAIN_DEVIATION)


def _remove_logo(panel: Panel) -> Panel:
    """A small print is usually on one sleeve only, and would read backward on its mirror image."""
    color, alpha, coverage = panel.pixels.split([3, 1, 1])
    margin_px = LOGO_MARGIN_CM * panel.px_per_cm
    logo = dilate_mask(find_marks(color, alpha, MIN_LOGO_CONTRAST, panel.px_per_cm), margin_px)
    if logo.sum() > MAX_LOGO_AREA_CM2 * panel.px_per_cm**2 or not _is_plain(color, alpha * (1 - logo)):
        return panel
    return replace(panel, pixels=torch.cat([remove_print(color, alpha, logo, panel.px_per_cm), alpha, coverage]))


def _match_torso(panel: Panel, front: Panel, shoulder_cm: np.ndarray, is_mirrored: bool) -> Panel:
    """Shade a plain sleeve so that it continues `front` at the armhole, if they have one fabric.

    The correction fades down the sleeve, unless that `is_mirrored`, and so has the other side's light throughout.
    """
    grid = create_panel_grid(panel.origin_cm, panel.size_cm, SHADING_PX_PER_CM, panel.pixels.device)
    mirror, origin = grid.new_tensor(np.array([(np.sign(shoulder_cm[0]), 1), shoulder_cm]))[..., None, None]
    cap, yoke = resize_image(panel.pixels, grid.shape[1:]), front.sample(origin + mirror * grid, SHADING_PX_PER_CM)
    armhole_cm = compute_armhole_distance(*grid.split(1))
    is_near = (armhole_cm.abs() < ARMHOLE_MARGIN_CM) & (grid[1:] < ARMHOLE_END_CM)
    sides = [(pixels[:3], (pixels[3:4] > 0.9) * is_near.float()) for pixels in (yoke, cap)]
    shading, residual = compare_tones(*(compute_mean_color(*side) for side in sides[::-1]))
    if shading.abs() > MAX_SHADING or residual > MAX_TONE_RESIDUAL or not all(_is_plain(*side) for side in sides):
        return panel
    yoke_color, cap_color = (inpaint_push_pull(*side) for side in sides)
    local = gaussian_blur(compare_tones(cap_color, yoke_color)[0], SHADING_SIGMA_CM * SHADING_PX_PER_CM)
    weight = linear_step(armhole_cm, *FADE_RANGE_CM)
    shading = (shading.clamp(-MAX_MIRRORED_SHADING, MAX_MIRRORED_SHADING) * is_mirrored).lerp(local, weight)
    shading = resize_image(shading.clamp(-MAX_SHADING, MAX_SHADING), panel.pixels.shape[1:])
    color = apply_shading(panel.pixels[:3], shading)
    return replace(panel, pixels=torch.cat([color, panel.pixels[3:]]))
