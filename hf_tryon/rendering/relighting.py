"""The relighting model's inputs, and its application to the flat skin and cloth of a rendering."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, SIDE_SIGNS, WRIST_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.segmentation import Region
from hf_tryon.models.relighting import RelightingModel
from hf_tryon.models.relighting.modeling_relighting import SIZE_MULTIPLE, LayoutChannel
from hf_tryon.ops.bounding_box import find_mask_box
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.line_segments import project_onto_segments
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import Size, resize_image
from hf_tryon.ops.tone_curve import apply_shading, to_tone
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.output import RenderOutput

EAR_OFFSET_CM = 6.5  # from the center of the head
KNOWN_SKIN_MARGIN_CM = 0.4  # skin this close to its outline is mixed with other colors
CHROMA_SIGMA_CM = 10
FACE_CHROMA_WEIGHT = 0.15  # lips and makeup are redder than the body
MAX_CHROMA_SHIFT = 0.08
REAL_SKIN_FRACTION_RANGE = 0, 0.04
GAP_PROFILE = np.linspace(-0.2, 1.4, 5), np.array([0, 1, 1, 1, 0])  # by the distance in cm outside a forearm
GAP_FRACTION_RANGE = 0.15, 0.4  # along the forearm, over which the gap opens
CLOTH_BLACK_LEVEL = 0.08
FOLD_GAIN = 1.2
FOLD_SIGMAS_CM = 0.2, 2.5
PRINT_CONTRAST_RANGE = 0.5, 0.25  # in tone, from a print to folds
SHEEN = 0.12
SHEEN_SIGMA_CM = 3  # about the radius of a limb
SHEEN_SMOOTHING_CM = 0.25  # grain would sparkle
SHEEN_TONE_RANGE = -0.03, 0.15  # above the mean tone within that radius
RIM_SIGMA_CM = 0.25
RIM_SHADING = 0.16
CLOTH_SHADING_WEIGHT = 1.1
SHADE_PER_CONTRAST = 0.15  # a scene is exposed for its lit surfaces, so more contrast lowers the median
# The model's `lighting` for skin and for cloth is linear in the face's scores, with slopes near the correlations in
# the training photos. The other terms were set by eye, because a median shading looks flat at an average contrast.
LIGHTING_OFFSETS = np.array([[0, 0.2, 0.6], [0, 0.6, 0.4]])
FACE_WEIGHTS = np.array([[0.65, 0, 0.45], [0.6, 0, 0.25]])
CONTRAST_WEIGHTS = np.array([[0, 0.5, 1.2], [0, 1.5, 0.7]])  # of `Light.contrast` above 1
GRADIENT_WEIGHTS = np.array([[4, 0, 0], [0, 0, 0]])  # of `Light.gradient`, which `relight_color` applies to cloth


def apply_relighting(
    model: RelightingModel, rendering: RenderOutput, appearance: SceneAppearance, source_contrast: float
) -> RenderOutput:
    """Shade the generated skin, which has the flat tone of `appearance`, and the new cloth.

    The cloth receives the shading that the scene has in excess of its own `source_contrast`, a `Light.contrast`.
    """
    image, shading = rendering.image, _compute_rim_shading(rendering)
    shades_cloth = appearance.light.contrast > source_contrast
    skin_box = find_mask_box(rendering.skin, rendering.body.px_per_cm)
    if shades_cloth or skin_box:
        inputs = create_relighting_inputs(rendering, appearance, model.config.px_per_cm)
        output = model(**inputs)
        if shades_cloth:
            contrasts = source_contrast, appearance.light.contrast
            shading += rendering.cloth * _compute_cloth_shading(
                rendering, inputs, output.cloth_log_shading[0], *contrasts
            )
        if skin_box:
            skin = match_skin_chroma(output.skin[0], rendering.skin, inputs, model.config.px_per_cm)
            skin_change = resize_image(skin - inputs["skin_color"].T[..., None], image.shape[1:])
            image, window = image.addcmul(skin_change, rendering.skin).clamp_(0, 1), skin_box.window
            image[window] += _compute_sheen(image[window], rendering.skin[window], rendering.body.px_per_cm)
    return replace(rendering, image=apply_shading(image, shading))


def match_skin_chroma(skin: Tensor, generated: Tensor, inputs: dict[str, Tensor], px_per_cm: float) -> Tensor:
    """Shift the chroma of the model's `skin` (3, h, w) in the mask `generated` to that of the real skin near it.

    The model regresses toward the training photos, so its dark skin is grayer than the person's.
    """
    real = inputs["known"][0] * (1 - (1 - FACE_CHROMA_WEIGHT) * inputs["layout"][0, LayoutChannel.FACE, None])
    generated, sigma_px = resize_image(generated, skin.shape[1:]), CHROMA_SIGMA_CM * px_per_cm
    difference = blur_weighted(to_tone(inputs["pixel_values"][0]), real, sigma_px)
    difference -= blur_weighted(to_tone(skin.clamp(0, 1)), generated, sigma_px)
    shift = (difference - difference.mean(0)).clamp_(-MAX_CHROMA_SHIFT, MAX_CHROMA_SHIFT)
    return apply_shading(skin, shift * linear_step(gaussian_blur(real, sigma_px), *REAL_SKIN_FRACTION_RANGE))


def _compute_cloth_shading(
    rendering: RenderOutput, inputs: dict[str, Tensor], log_gain: Tensor, source_contrast: float, contrast: float
) -> Tensor:
    """Return the tone offset (1, H, W) that brings the new cloth from `source_contrast` to the scene's `contrast`."""
    # The model's gain is that of a garment's median luminance, so there it gives the offset for all its colors.
    upper, lower, _ = inputs["luminances"][0]
    luminance = upper.lerp(lower, inputs["layout"][0, LayoutChannel.LOWER_GARMENT, None])
    shaded = ((luminance + CLOTH_BLACK_LEVEL) * log_gain.exp() - CLOTH_BLACK_LEVEL).clamp_(0, 1)
    shading = CLOTH_SHADING_WEIGHT * (contrast - source_contrast) * (to_tone(shaded) - to_tone(luminance))
    shading -= SHADE_PER_CONTRAST * (contrast - max(source_contrast, 1))
    shading = resize_image(shading, rendering.image.shape[1:])
    if source_contrast >= 1:  # a flat garment's folds are sampled at the scene's contrast
        shading += FOLD_GAIN * (contrast / source_contrast - 1) * _extract_folds(rendering)
    return shading


def _extract_folds(rendering: RenderOutput) -> Tensor:
    """Return the tone offset (1, H, W) of the folds in the new cloth. It is 0 near a print, which has more contrast."""
    cloth, tone = linear_step(rendering.cloth, 0.95, 1), to_tone(compute_luminance(rendering.image))
    fine, coarse = (blur_weighted(tone, cloth, sigma * rendering.body.px_per_cm) for sigma in FOLD_SIGMAS_CM)
    contrast = dilate_mask((tone - coarse).abs_() * cloth, FOLD_SIGMAS_CM[1] * rendering.body.px_per_cm)
    is_plain = linear_step(gaussian_blur(contrast, FOLD_SIGMAS_CM[1] * rendering.body.px_per_cm), *PRINT_CONTRAST_RANGE)
    return (fine - coarse) * is_plain * cloth


def _compute_sheen(image: Tensor, skin: Tensor, px_per_cm: float) -> Tensor:
    """Return the white specular reflection (1, H, W) of the ridges in the mask `skin` of `image`.

    It is most visible on dark skin, which the training photos lack.
    """
    luminance = compute_luminance(image)
    tone = blur_weighted(to_tone(luminance), skin, SHEEN_SMOOTHING_CM * px_per_cm)
    highlight = linear_step(tone - blur_weighted(tone, skin, SHEEN_SIGMA_CM * px_per_cm), *SHEEN_TONE_RANGE).square_()
    return SHEEN * highlight * skin.square() * luminance.sqrt() * (1 - image.amax(0))


def _compute_rim_shading(rendering: RenderOutput) -> Tensor:
    """A surface turns away from the light within millimeters of its outline, which the model does not resolve."""
    real = rendering.mattes.person * (1 - rendering.edited)
    surfaces = torch.cat([rendering.cloth, (rendering.cloth + rendering.skin + real).clamp_(max=1)])
    rims = linear_step(gaussian_blur(surfaces, RIM_SIGMA_CM * rendering.body.px_per_cm), 1, 0.5)
    return -RIM_SHADING * (rims[:1] * rendering.cloth + rims[1:] * rendering.skin)


def _outline_forearms(body: Body, shape: Size) -> Tensor:
    """Return the mask (1, *shape) of a gap on both sides of each forearm that is in front of the torso.

    The layout has one channel for all skin, so the model would shade a forearm and a midriff as one surface. An
    occluder in this gap separates them, and casts a shadow.
    """
    grid_cm = body.skeleton.create_grid_cm(body.segmentation.image_size, shape, body.image.device)
    elbows, wrists = grid_cm.new_tensor(body.arm_joints[:, 1:3]).unbind(1)
    fractions, distances_cm = project_onto_segments(grid_cm, elbows, wrists)
    gap = torch.zeros_like(grid_cm[:1])
    for arm, fraction, distance_cm in zip(body.arms, fractions, distances_cm, strict=True):
        position = ELBOW_CM + (WRIST_CM - ELBOW_CM) * fraction
        outside_cm = distance_cm - interpolate_1d(position, ARM_POSITIONS_CM, arm.radius)
        is_gap = interpolate_1d(outside_cm, *GAP_PROFILE) * linear_step(fraction, *GAP_FRACTION_RANGE)
        is_gap *= (fraction < 1) * float(arm.in_front[1])
        gap = (gap * (outside_cm > 0)).maximum(is_gap)
    return gap


def create_relighting_inputs(
    rendering: RenderOutput, appearance: SceneAppearance, px_per_cm: float
) -> dict[str, Tensor]:
    """Return the arguments of `RelightingModel.forward` for the whole of `rendering`."""
    body = rendering.body
    segmentation, skeleton = body.segmentation, body.skeleton
    size = SIZE_MULTIPLE * np.maximum(1, np.round(segmentation.image_size * px_per_cm / body.px_per_cm / SIZE_MULTIPLE))
    shape = int(size[1]), int(size[0])
    layers = rendering.image, rendering.cloth, rendering.lower_cloth, rendering.skin, rendering.edited
    image, cloth, lower_cloth, generated, edited = (resize_image(layer, shape) for layer in layers)

    top = segmentation.probabilities[None, Region.GARMENT]
    groups = [Region.SKIN, Region.ARM, Region.HAND], [Region.FACE], [Region.HAIR, Region.OCCLUDER]
    skin, face, occluder = (segmentation.probabilities[group].sum(0, keepdim=True) for group in groups)
    occluder = occluder + sum_probabilities(segmentation.class_probabilities, "shoes")
    real = torch.cat([skin + segmentation.leg_skin, face, top, segmentation.clothing - top, occluder])
    real = linear_step(resize_image(real, shape), 0.3, 0.7) * (1 - (cloth + generated).clamp(max=1))
    real[LayoutChannel.UPPER_GARMENT] *= 1 - edited[0]
    gap = generated * _outline_forearms(body, shape)
    layout = real + torch.cat([generated - gap, 0 * gap, cloth - lower_cloth, lower_cloth, gap])
    known = real[:2].sum(0, keepdim=True) * (1 - edited)
    regions = torch.cat([layout[2:4], 1 - layout.sum(0, keepdim=True)]).clamp(0, 1)

    legs = skeleton.leg_joints + (body.legs.joint_offsets if body.legs else 0)
    ears = skeleton.head_center + np.outer(SIDE_SIGNS, [EAR_OFFSET_CM, 0])
    joints = skeleton.to_px(np.concatenate([body.arm_joints, legs[:, :3], ears[:, None]], 1))
    joints *= size / segmentation.image_size
    lighting = LIGHTING_OFFSETS + FACE_WEIGHTS * appearance.skin.face_scores[[0, 0, 1]]
    lighting += CONTRAST_WEIGHTS * (appearance.light.contrast - 1)
    inputs = {
        "pixel_values": image,
        "known": linear_step(gaussian_blur(known, KNOWN_SKIN_MARGIN_CM * px_per_cm), 0.8, 0.9),
        "layout": layout,
        "joints": image.new_tensor(joints),
        "skin_color": image.new_tensor(appearance.skin.color),
        "luminances": compute_mean_color(compute_luminance(image), regions[:, None]).flatten(),
        "lighting": image.new_tensor(lighting + GRADIENT_WEIGHTS * appearance.light.gradient),
    }
    return {name: tensor[None] for name, tensor in inputs.items()}
