"""Alpha mattes at image resolution, from the parser's coarse masks."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.body.anthropometry import WAIST_Y_CM
from hf_tryon.body.mask_refinement import MIDRIFF_Y_CM
from hf_tryon.models.matting import Material
from hf_tryon.models.matting.modeling_matting import SIZE_MULTIPLE
from hf_tryon.ops.bounding_box import find_mask_box
from hf_tryon.ops.conversion import to_array
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import dilate_array, dilate_mask, label_components, segment_by_watershed
from hf_tryon.ops.resampling import downsample_image, resize_image, upsample_image

if TYPE_CHECKING:
    from hf_tryon.body.body_model import Body

ALPHA_RANGE = 0.04, 0.96  # a softmax never reaches 0 or 1
CHIN_Y_CM = -12
CONTEXT_CM = 3
EDGE_UNCERTAINTY_CM = 1.0  # of the parser's edges
SPECK_DISTANCE_CM = 2.4
SPECK_AREA_RANGE_CM2 = 8, 5  # from a finger to a speck
FAINT_RADIUS_CM, FAINT_ALPHA_RANGE = 0.3, (0.85, 0.6)  # only hair is translucent this far from an opaque pixel
MIN_COMPONENT_ALPHA = 0.2
CELL_CM = 0.3  # at which specks are found
INTERIOR_RANGE = 0.6, 0.85  # of a mask that is blurred by that uncertainty
NEAR_PERSON_RANGE = 0.03, 0.1  # likewise
MIN_CONTACT_CM = 5  # along y, of a hand and the midriff
HAND_CORE_INSET_CM = 3
MIDRIFF_RANGE = 0.02, 0.2  # of its probability; the parser takes the skin beside an arm or a hand for them


@dataclass(frozen=True)
class Mattes:
    """Alpha mattes (1, H, W) by `Region`. `arms` includes `hands`, and `occluder` includes the face.

    `skin` is that of the neck and torso, and also of the legs after `Segmentation.focus_on_lower_garment`.
    """

    garment: Tensor
    below_garment: Tensor
    skin: Tensor
    arms: Tensor
    hands: Tensor
    hair: Tensor
    occluder: Tensor

    @classmethod
    def from_body(cls, body: "Body", top_y_cm: float = CHIN_Y_CM) -> Self:
        """Refine the parser's masks around the garment, and around the arms and the torso's skin below `top_y_cm`."""
        background, garment, below, torso, arms, hands, hair, face, occluder = body.segmentation.probabilities.split(1)
        legs = body.segmentation.leg_skin.minimum(below)
        is_midriff = linear_step(torso, *MIDRIFF_RANGE) * (body.segmentation_grid_cm[1] > MIDRIFF_Y_CM)
        limbs = torch.cat([arms, hands])
        parts = torch.cat([torso + (arms + hands) * is_midriff, limbs * (1 - is_midriff), face, legs])
        materials = torch.cat([background, garment, below - legs, occluder, parts.sum(0, keepdim=True), hair])
        cells_per_cm = body.px_per_cm * parts.shape[2] / body.image.shape[2]
        interiors = gaussian_blur(torch.cat([face, hair]), EDGE_UNCERTAINTY_CM * cells_per_cm)
        in_face, in_hair = resize_image(linear_step(interiors, *INTERIOR_RANGE), body.image.shape[1:]).split(1)
        near_person = gaussian_blur(1 - background, EDGE_UNCERTAINTY_CM * cells_per_cm)
        near_person = resize_image(linear_step(near_person, *NEAR_PERSON_RANGE), body.image.shape[1:])
        is_needed = garment + (torso + arms + hands) * (body.segmentation_grid_cm[1] > top_y_cm)
        # The model has seen no eyes or teeth, and cannot tell dark hair from dark cloth. There the parser decides.
        alphas = _estimate_alphas(body, materials, is_needed).mul_(1 - in_face)
        garment, clothing, occluder, skin, hair = alphas.split(1)
        garment *= near_person  # the model follows the garment's color into the scene
        false_garment = in_hair * garment * (1 - garment.square())
        garment, skin, hair = garment - false_garment, skin + in_face, hair + false_garment

        # Each pixel of skin belongs to the most probable body part, or else to the nearest.
        weights = gaussian_blur(parts, EDGE_UNCERTAINTY_CM * cells_per_cm).add_(parts, alpha=0.5)
        weights[0] += 1e-4
        weights = resize_image(weights.div_(weights.amax(0)), skin.shape[1:])  # before the argmax, which would alias
        weights = weights.clamp_(min=0.02).square_().square_().square_()  # soft, without underflow
        torso, arms, hands, face, legs = weights.mul_(skin / weights.sum(0)).split(1)
        if (parts[2] * dilate_mask(parts[:1], 2)).max() > 0.25:  # a hand touches the torso's skin
            torso, hands = _separate_hands(body, torso, hands)
        arms, below = arms + hands, clothing + legs
        retained = torch.cat([arms, below, hair])
        specks = find_specks(retained, garment, body.px_per_cm)
        is_faint = linear_step(dilate_mask(retained[:2], FAINT_RADIUS_CM * body.px_per_cm), *FAINT_ALPHA_RANGE)
        specks[:2].lerp_(retained[:2], is_faint.mul_(garment > MIN_COMPONENT_ALPHA))
        arms, below, hair = retained.sub_(specks).split(1)
        return cls(garment + specks.sum(0), below, torso, arms, hands.minimum(arms), hair, occluder + face)

    @cached_property
    def person(self) -> Tensor:
        return (self.garment + self.below_garment + self.skin + self.arms + self.hair + self.occluder).clamp(max=1)


def find_specks(masks: Tensor, garment: Tensor, px_per_cm: float) -> Tensor:
    """Return the small components of `masks` (K, H, W) at the `garment`, which are misclassified parts of it."""
    stride = max(1, round(px_per_cm * CELL_CM))
    coarse, cells_per_cm = downsample_image(masks, stride), px_per_cm / stride
    components = map(label_components, (coarse > MIN_COMPONENT_ALPHA).cpu().numpy())
    areas = dilate_mask(coarse.new_tensor(np.stack([areas[labels] for labels, areas in components])), 1)
    near_garment = gaussian_blur(downsample_image(garment, stride), SPECK_DISTANCE_CM * cells_per_cm)
    is_speck = linear_step(areas / cells_per_cm**2, *SPECK_AREA_RANGE_CM2) * linear_step(near_garment, 0.05, 0.1)
    return upsample_image(is_speck, stride, masks.shape[1:]).mul_(masks)


def _separate_hands(body: "Body", torso: Tensor, hands: Tensor) -> tuple[Tensor, Tensor]:
    """Move the skin around the fingers of a hand on a bare waist from the matte `hands` to `torso`."""
    is_waist = (body.grid_cm[1] > MIDRIFF_Y_CM) & (body.grid_cm[1] < WAIST_Y_CM)
    contact = (dilate_mask(torso, 1) * hands * is_waist > 0.3).any(2, keepdim=True) & (hands > 0.5)
    is_long = contact.any(2).sum() > MIN_CONTACT_CM * body.px_per_cm
    if is_long and (box := find_mask_box(contact, 2 * CONTEXT_CM * body.px_per_cm)):
        is_torso, is_hand = (matte[box.window][0].cpu().numpy() > 0.5 for matte in (torso, hands))
        is_core = ~dilate_array(~is_hand, round(HAND_CORE_INSET_CM * body.px_per_cm), 4)
        is_torso &= is_core.any()  # a narrow hand has no marker, and would be flooded
        labels = segment_by_watershed(to_array(body.image[box.window]), np.int32(is_torso + 2 * is_core))
        moved = gaussian_blur(hands.new_tensor(labels == 1)[None], 1) * hands[box.window]
        torso[box.window] += moved
        hands[box.window] -= moved
    return torso, hands


def _estimate_alphas(body: "Body", materials: Tensor, is_needed: Tensor) -> Tensor:
    """Return the coarse masks `materials` (6, h, w), by `Material`, at the resolution of `body.image`.

    The model refines only the box around the mask `is_needed` (1, h, w).
    """
    materials = materials.square().mul_(materials)  # a doubtful region would be blended with its own infill
    materials /= materials.sum(0)
    if model := body.matting_model:
        scale = min(1, model.config.max_px_per_cm / body.px_per_cm)
        height, width = (2 * max(1, round(scale * side / 2)) for side in body.image.shape[1:])
        masks = resize_image(torch.cat([materials, is_needed]), (height // 2, width // 2))
        materials = resize_image(masks[:-1], (height, width))
        # The box is aligned, so the model's cells stay in place from frame to frame.
        if box := find_mask_box(masks[-1:] > 0.5, CONTEXT_CM * scale * body.px_per_cm / 2, SIZE_MULTIPLE // 2):
            masks = masks[:-1][box.window][None]
            window = np.s_[:, 2 * box.top : 2 * box.bottom, 2 * box.left : 2 * box.right]
            image = resize_image(body.image, (height, width))[window]
            bottom, right = (-side % SIZE_MULTIPLE for side in image.shape[1:])  # faster and sharper than resizing
            padded = F.pad(image[None], (0, right, 0, bottom), "replicate")
            logits = model(padded, F.pad(masks, (0, right // 2, 0, bottom // 2), "replicate")).logits
            materials[window] = logits[0, :, : image.shape[1], : image.shape[2]].softmax(0)
    return linear_step(resize_image(materials[Material.GARMENT :], body.image.shape[1:]), *ALPHA_RANGE)
