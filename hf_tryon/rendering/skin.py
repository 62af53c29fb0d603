"""Generated skin before relighting: the person's tone with fine detail, blended into their real skin."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.elementwise import EPSILON, linear_step
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.tone_curve import apply_shading, from_tone, to_tone
from hf_tryon.rendering.canvas import Canvas

DEFAULT_SKIN_COLOR = 0.72, 0.55, 0.46  # for a person who shows no skin
DETAIL_WEIGHTS = 0.8, 1.05, 1.15  # red light scatters farthest under the skin, so a crease is reddish
MIN_FACE_PIXEL_COUNT = 20
FACE_FEATURE_MEANS = np.array([0, -2.5])  # over the relighting model's training photos
FACE_FEATURE_STDS = np.array([0.03, 0.56])
MAX_FACE_SCORE = 2.5
# For limbs, face, hands and torso skin: an arm's median tone minus theirs in the training photos, and their weight.
ARM_TONE_OFFSETS = (0, 0, 0), (0, 0, -0.01), (0.01, 0.03, -0.03), (0.05, 0.02, 0.03)
REGION_WEIGHTS = 3, 1, 1, 0.6
SMALL_REGION_FRACTION = 0.1  # of all visible skin; it halves a region's weight

CONTEXT_CM = 4  # of real skin around generated skin
FEATHER_CM = 1.8
HAND_WEIGHT = 2  # shortens the fade on a hand, whose detail would be lost
SEAM_SIGMA_CM = 1  # the real skin next to generated skin has the shadow of the old garment's edge
SEAM_RANGE = 0.02, 0.17
LIMB_JOIN_CM = 1.4  # over which a generated limb's outline meets the real one's
JOINT_SIGMA_CM = 2.4  # of the area around that joint
CONFIDENT_PROBABILITY_RANGE = 0.85, 0.97
MIDTONE_QUANTILE = 0.58
MIDTONE_QUANTILE_WIDTH = 0.25
GENERATED_FRACTION_RANGE = 0.33, 0.02  # of the nearby skin, over which real skin fades in


@dataclass(frozen=True)
class SkinTone:
    """A person's skin.

    Attributes:
        color: RGB in diffuse light.
        face_scores: The slope along x and the log variance of the face's log luminance, as standard scores.
    """

    color: np.ndarray
    face_scores: np.ndarray

    @classmethod
    def from_body(cls, body: Body) -> Self:
        segmentation = body.segmentation
        masks = segmentation.probabilities[[Region.ARM, Region.FACE, Region.HAND, Region.SKIN], ::2, ::2]
        masks[0] += segmentation.leg_skin[0, ::2, ::2]
        masks = linear_step(masks, *CONFIDENT_PROBABILITY_RANGE)
        if masks.sum() < 1:
            return cls(np.array(DEFAULT_SKIN_COLOR), np.zeros(2))
        image = resize_image(body.image, masks.shape[1:])
        color = estimate_skin_color(image, masks).cpu().numpy()
        return cls(color, _compute_face_scores(image, masks[1], body.segmentation_grid_cm[0, ::2, ::2]))

    def apply_detail(self, detail: Tensor) -> Tensor:
        """Return the RGB (3, H, W) of this skin with the tone offset `detail` (1, H, W)."""
        color, weights = detail.new_tensor(np.array([self.color, DETAIL_WEIGHTS]))[..., None, None]
        return apply_shading(color, weights * detail)


class SkinLayer(NamedTuple):
    color: Tensor
    alpha: Tensor
    flatness: Tensor  # the weight in `color` of the flat tone, which relighting replaces


def estimate_skin_color(image: Tensor, masks: Tensor) -> Tensor:
    """Return the RGB of the midtones of a bare arm, from the `masks` (4, H, W) of limbs, face, hands and torso skin."""
    is_skin = masks.amax(0) > 0
    pixels, masks = image[:, is_skin], masks[:, is_skin]
    order = compute_luminance(pixels).flatten().argsort()
    pixels, masks = pixels[:, order], masks[:, order]
    areas = masks.sum(1)
    quantiles = masks.cumsum(1) / (areas[:, None] + EPSILON)
    midtones = masks * torch.exp(-(((quantiles - MIDTONE_QUANTILE) / MIDTONE_QUANTILE_WIDTH) ** 2))
    tones = midtones @ to_tone(pixels).T / (midtones.sum(1, keepdim=True) + EPSILON) + areas.new_tensor(
        ARM_TONE_OFFSETS
    )
    weights = areas.new_tensor(REGION_WEIGHTS) * areas / (areas + SMALL_REGION_FRACTION * areas.sum())
    return from_tone(weights @ tones / weights.sum()).clamp(0, 1)


def _compute_face_scores(image: Tensor, face: Tensor, x_cm: Tensor) -> np.ndarray:
    if (face > 0.5).sum() <= MIN_FACE_PIXEL_COUNT:
        return np.zeros(2)
    level = to_tone(image).mean(0)
    (x_variance, covariance), (_, variance) = (
        torch.stack([x_cm, level]).flatten(1).cov(aweights=face.flatten()).tolist()
    )
    features = np.array([covariance / (x_variance + 1e-3), np.log(variance + 1e-4)])
    return ((features - FACE_FEATURE_MEANS) / FACE_FEATURE_STDS).clip(-MAX_FACE_SCORE, MAX_FACE_SCORE)


def blend_skin(
    canvas: Canvas, real: Tensor, generated: Tensor, detail: Tensor, tone: SkinTone
) -> tuple[Tensor, Tensor]:
    """Join the photo's skin in the mask `real` to flat skin with `detail` in the mask `generated`.

    Real skin fades out over about twice `FEATHER_CM`, because it is in the old garment's shadow there.

    Returns:
        The `color` and the `flatness` of a `SkinLayer`.
    """
    mattes = canvas.mattes
    coarse_masks = torch.cat(canvas.downsample(generated * mattes.garment, real))
    near_generated, near_real = canvas.blur_coarse(coarse_masks, FEATHER_CM).split(1)
    generated_fraction = near_generated / (near_generated + near_real + 0.05)
    mix_weight = canvas.erased.maximum(generated) * linear_step(real, 1, 0.5)
    mix_weight = mix_weight.maximum(linear_step(canvas.blur(generated * (1 - real), SEAM_SIGMA_CM), *SEAM_RANGE))
    real_weight = canvas.upsample(linear_step(generated_fraction, *GENERATED_FRACTION_RANGE))
    real_weight = real_weight.mul_(1 + HAND_WEIGHT * mattes.hands).clamp_(max=1) * (1 - mix_weight)
    color = tone.apply_detail(detail).lerp_(canvas.image, real_weight)
    return color, 1 - real_weight


def join_limbs(
    canvas: Canvas, real: Tensor, generated: Tensor, hidden: Tensor, detail: Tensor, tone: SkinTone
) -> SkinLayer:
    """`blend_skin` for limbs, whose outlines must also meet without a step, and continue into the `hidden` limb."""
    color, alpha, flatness = canvas.image.clone(), (real + generated).clamp_(max=1), torch.zeros_like(real)
    if crop := canvas.crop_around(generated + real * canvas.erased, 2 * CONTEXT_CM):
        real, generated = real[crop.window], generated[crop.window]
        masks = torch.cat(crop.downsample(real, generated * (1 - real) * crop.mattes.garment))
        joint_weight = crop.upsample(linear_step(crop.blur_coarse(masks, JOINT_SIGMA_CM).amin(0, True), 0.003, 0.03))
        rounded = crop.round_mask(alpha[crop.window].maximum(hidden[crop.window]), LIMB_JOIN_CM)
        change = joint_weight * (rounded - alpha[crop.window])
        alpha[crop.window] = (alpha[crop.window] + change).maximum(real * linear_step(crop.erased, 0.5, 0))
        generated = generated.maximum(linear_step(change, 0, 0.1))
        color[crop.window], flatness[crop.window] = blend_skin(crop, real, generated, detail[crop.window], tone)
    return SkinLayer(color, alpha, flatness)
