"""Inpainting of the lower clothes that the old top hid."""

import math

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import CROTCH_CM, KNEE_CM, TORSO_HALF_DEPTH_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.limb_coordinates import StripCoordinates
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.inpainting import inpaint_push_pull, inpaint_texture
from hf_tryon.ops.morphology import erode_mask
from hf_tryon.ops.resampling import resize_image, sample_image
from hf_tryon.ops.tone_curve import apply_shading
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.background_infill import TEXTURE_SIGMA_CM, mirror_detail
from hf_tryon.rendering.canvas import Canvas, accumulate_mask
from hf_tryon.rendering.foreground import sample_noise
from hf_tryon.rendering.part_frames import create_hip_frame

HEM_SHADOW_CM = 2.5
SHADOW_SAMPLE_WEIGHT = 0.01  # in the color of the hidden clothes
CLOTH_PATCH_CM = 5
VISIBLE_CLOTHES_CM2 = 5, 10  # over this range, the visible lower clothes replace the default color
DENIM_COLOR = 0.16, 0.22, 0.32  # under a white light
DENIM_OCTAVES = ((0.1, 0.35), 0.05), ((0.5, 2), 0.035), ((4, 9), 0.07)  # the size (x, y) in cm, and the tone
LOWER_LABELS = ("trousers", "leg"), ("skirt", "dress")
MIN_SKIRT_RATIO = 0.4  # of its area to that of trousers and legs
TROUSER_EASE_CM = 0.6
WAISTBAND_HEIGHT_CM = 3.5
SEAM_WIDTH_CM = 0.15
SEAM_DEPTH = 0.4
EDGE_DARKENING = 0.35  # where the hips turn away
MIN_SEAM_WIDTH_PX = 0.7
RELIEF_FADE_SIGMA_CM = 1.5  # toward the real clothes


def inpaint_lower_clothes(
    canvas: Canvas, body: Body, exposed: Tensor, depth_cm: Tensor, shading: Tensor | None, appearance: SceneAppearance
) -> tuple[Tensor, Tensor]:
    """Extend the lower clothes up to the waistband: a smooth fill, texture from around the old hem, and seams.

    `depth_cm` is the distance below the waistband, and `shading` is `OutfitShading.hips`.

    Returns:
        The color, and the mask of the old hem's shadow on the real clothes next to `exposed`, which it replaces too.
    """
    legs = resize_image(body.segmentation.leg_skin, body.image.shape[1:])[canvas.window]
    is_cloth = canvas.mattes.below_garment * linear_step(legs, 0.2, 0.05)
    image, known, shadow = canvas.downsample(canvas.image, linear_step(is_cloth, 0.9, 1) * (1 - canvas.erased), exposed)
    shadow = linear_step(canvas.blur_coarse(shadow, HEM_SHADOW_CM / 2), 0.05, 0.15)
    visibility = linear_step(known.sum() * canvas.cell_cm**2, *VISIBLE_CLOTHES_CM2)
    smooth = inpaint_push_pull(image, known**4 * (1 - (1 - SHADOW_SAMPLE_WEIGHT) * shadow), 2)
    smooth = image.new_tensor(DENIM_COLOR * appearance.light.white)[:, None, None].lerp(smooth, visibility)
    smooth = canvas.upsample(canvas.blur_coarse(smooth, TEXTURE_SIGMA_CM))

    known = erode_mask(linear_step(known * (visibility > 0.99), 0.9, 1), 1)
    fine_known, shadow = canvas.upsample(known), canvas.upsample(shadow)
    if appearance.is_video or not known.any():  # the choice of patches would flicker
        shadow = torch.zeros_like(exposed)
        detail = (canvas.image - smooth) * fine_known
        limit = 2 * detail.abs().sum() / (3 * fine_known.sum() + 1) + 1e-3  # keeps buttons and seams from repeating
        color = smooth + mirror_detail(canvas, detail.clamp_(-limit, limit), known, 1 - known, -2)
    else:
        hole = shadow.maximum(linear_step(is_cloth * canvas.erased, 0, 0.2))  # with the halo of an old sleeve
        color = inpaint_texture(canvas.image, fine_known * (1 - shadow), hole, canvas.px_per_cm, CLOTH_PATCH_CM)
        color = color + canvas.blur(smooth - color, HEM_SHADOW_CM)
    relief = _compute_relief(canvas, body, depth_cm, shading)
    if not known.any():
        relief += sum(tone * sample_noise(canvas, size_cm) for size_cm, tone in DENIM_OCTAVES)
    return apply_shading(color.clamp_(0, 1), relief), shadow * is_cloth


def cut_between_legs(canvas: Canvas, body: Body, torso: Tensor) -> Tensor:
    """Where a coat hid the thighs, give the mask `torso` (1, H, W) the outline of a pair of trousers or shorts."""
    hip_y = float(body.skeleton.hip_center[1])
    if np.median(body.torso.waistband) < hip_y + CROTCH_CM or _wears_skirt(body):
        return torso
    legs = torch.zeros_like(torso)
    for edges in body.fitted_legs.get_outlines(body.skeleton.leg_joints):
        strip = StripCoordinates.from_edges(body, edges, 0, KNEE_CM + CROTCH_CM, 2 * TROUSER_EASE_CM)
        accumulate_mask(legs, strip.window, TROUSER_EASE_CM * 3 - strip.outside_distance_cm)
    y = canvas.grid_cm[1:]
    hips = body.torso.compute_inside_distance(canvas.grid_cm, body.torso.body_sides).clamp_(max=2)
    legs = (legs - 2 * TROUSER_EASE_CM).minimum(hips + (y - TORSO_ROWS_CM[-1]).clamp(min=0))
    inside_cm = hips.lerp_(legs, linear_step(y - hip_y, 0, CROTCH_CM))
    return torso.where(y < hip_y, canvas.threshold_distance(inside_cm))


def _wears_skirt(body: Body) -> bool:
    legs, skirt = (sum_probabilities(body.segmentation.class_probabilities, *names).sum() for names in LOWER_LABELS)
    return bool(skirt > MIN_SKIRT_RATIO * legs)


def _compute_relief(canvas: Canvas, body: Body, depth_cm: Tensor, hip_shading: Tensor | None) -> Tensor:
    """Return the tone offset of the hips and the waistband's seams, plus `hip_shading` on the front of trousers."""

    def draw_seam(distance_cm: Tensor) -> Tensor:
        """A groove, and the highlight of the edge before it."""
        offset = distance_cm / max(SEAM_WIDTH_CM, MIN_SEAM_WIDTH_PX / canvas.px_per_cm)
        offset.clamp_(-6, 6)  # an exponential that underflows is twelve times slower
        return SEAM_DEPTH * (0.5 * (offset + 2).square_().neg_().exp_() - offset.square_().neg_().exp_())

    x, y = canvas.grid_cm.split(1)
    left, right = (interpolate_1d(y, TORSO_ROWS_CM, side) for side in body.torso.body_sides)
    relief = draw_seam(depth_cm - WAISTBAND_HEIGHT_CM) + draw_seam(SEAM_WIDTH_CM - depth_cm)
    relief -= EDGE_DARKENING * ((2 * x - left - right) / (right - left)).clamp_(-1, 1).abs_().pow_(3)
    if hip_shading is not None and not _wears_skirt(body) and body.skeleton.faces_camera:
        waistband_cm = float((y - depth_cm).median())
        points_cm = torch.cat([x - TORSO_HALF_DEPTH_CM * math.sin(body.skeleton.yaw), waistband_cm + depth_cm])
        points = create_hip_frame(body, waistband_cm + WAISTBAND_HEIGHT_CM).to_unit(points_cm)
        relief += sample_image(hip_shading, points, "bicubic") * (depth_cm > WAISTBAND_HEIGHT_CM)
    return relief * linear_step(canvas.blur(canvas.mattes.below_garment, RELIEF_FADE_SIGMA_CM), 0.45, 0.1)
