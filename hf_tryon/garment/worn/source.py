"""The `GarmentSource` of a worn garment."""

import math
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, sum_probabilities
from hf_tryon.body.illumination import Light, estimate_garment_shading
from hf_tryon.body.segmentation import Region
from hf_tryon.body.torso_fitting import fit_torso
from hf_tryon.errors import TryOnError
from hf_tryon.garment.frontalization import FrontalView
from hf_tryon.garment.limb_profile import compute_limb_profiles
from hf_tryon.garment.one_piece import split_clothing_at
from hf_tryon.garment.source import DRESS_OVERLAP_CM, PREVIEW_SIZE_PX, LowerObservation, TopObservation
from hf_tryon.garment.structures import DRESS_WAIST_Y_CM
from hf_tryon.garment.worn.classification import LowerSegment, WornClassifier
from hf_tryon.garment.worn.sampler import WornSampler
from hf_tryon.garment.worn.sleeves import observe_worn_sleeves
from hf_tryon.garment.worn.torso import WornTorso
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.conversion import to_array
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.tone_curve import apply_shading

MIN_CHEST_COVERAGE = 0.25
INNER_TOP_HALF_WIDTH_CM = 8
MIN_INNER_TOP_AREA_CM2 = 120
SHADING_REMOVAL_FRACTION = 0.5  # of the low-frequency shading on the source person
DRESS_TOP_END_Y_CM = 48  # a dress is extracted as a top down to here
MAX_TOP_HEM_Y_CM = 71
MAX_WAIST_POSITION_CM = -6  # a lower edge is the hem of a top, which hides the waistband
DEFAULT_WAIST_POSITION_CM = -11
CHEST_POINTS_CM = np.stack(np.meshgrid(np.arange(-14.0, 15), np.arange(4.0, 34)), -1)
# Areas over that of a long top: clothing below its hem, and clothing of another class.
MAX_BELOW_HEM_FRACTION = 0.01
MAX_OTHER_CLOTHING_FRACTION = 0.15


class WornSource:
    """The garments of `category`, which may be "auto", that `body` wears in `image` (H, W, 3).

    Args:
        image_name: How errors refer to the image.
        is_own: Whether the top will be rendered on the same person, so that it keeps its pose, shading and sleeves.
        keeps_pose: Whether the top stays in the source's body coordinates, instead of being rotated to the front.
    """

    kind = "worn"
    warnings: tuple[str, ...] = ()

    def __init__(
        self,
        image: np.ndarray,
        body: Body,
        image_name: str,
        category: str,
        is_own: bool = False,
        keeps_pose: bool = False,
    ) -> None:
        if not is_own:
            body = replace(body, torso=fit_torso(body.skeleton, body.segmentation, is_source=True))
        classifier = WornClassifier(body)
        self.category = classifier.predict_category() if category == "auto" else category
        self._image_name = image_name
        self._is_own = is_own
        self._keeps_pose = keeps_pose or is_own
        self._lower = None if self.category == "top" else classifier.segment_lower(self.category)
        if self.category == "top":
            self._body = body if is_own else _merge_long_top(body)
        elif self._lower:
            self._body = body.with_legs()
        else:
            raise TryOnError(
                f"No {'dress' if self.category == 'dress' else 'trousers or skirt'} could be seen in {image_name}. "
                'Use a photo that includes the hem, or choose the category "top".'
            )
        self.is_one_piece = bool(self._lower and self._lower.is_one_piece)
        self.light = Light.from_image(image, self._body)

    def observe_top(self) -> TopObservation:
        body = split_clothing_at(self._body, DRESS_TOP_END_Y_CM) if self.is_one_piece else self._body
        chest_coverage = (body.sample_labels(CHEST_POINTS_CM)[0] == Region.GARMENT).mean()
        if chest_coverage < MIN_CHEST_COVERAGE:
            raise TryOnError(
                f"No top was found in {self._image_name}: clothing covers {chest_coverage:.0%} of the chest, and the "
                f"minimum is {MIN_CHEST_COVERAGE:.0%}. Use a photo of someone wearing it, with their chest in view."
            )
        sampler = WornSampler(body if self._is_own else _remove_shading(body, self.light))
        view = None if self._keeps_pose else FrontalView.from_symmetry(sampler.body, self.is_one_piece)
        sleeves = observe_worn_sleeves(sampler, self._is_own, view.yaw if view else 0)
        cuff_cm = max(sleeve.cuff_cm for sleeve in sleeves)
        is_separate = not (self.is_one_piece or self._is_own)
        outerwear_probability = _estimate_outerwear_probability(body) if is_separate else 0
        torso = WornTorso(sampler, view, cuff_cm, is_separate, outerwear_probability or 0)
        yaw = body.skeleton.yaw
        return TopObservation(
            torso.observe_torso(),
            sleeves,
            torso.torso,
            yaw if self._keeps_pose else math.pi * round(yaw / math.pi),
            sampler.px_per_cm,
            outerwear_probability,
            _measure_inner_top(body) > MIN_INNER_TOP_AREA_CM2,
        )

    def observe_lower(self) -> LowerObservation:
        assert self._lower is not None
        lower = self._lower
        underlayer = None
        if lower.underlayer is not None:
            underlayer = self._observe_segment(LowerSegment(lower.underlayer, True, False, None))
        return replace(self._observe_segment(lower), underlayer=underlayer)

    def create_preview(self) -> Image.Image:
        """Return the source image with everything but the garment faded."""
        segmentation = self._body.segmentation
        masks = {"top": segmentation.probabilities[None, Region.GARMENT], "bottom": segmentation.lower_garment}
        scale = min(1, PREVIEW_SIZE_PX / max(self._body.image.shape))
        size = tuple(max(1, round(scale * side)) for side in self._body.image.shape[1:])
        image = resize_image(self._body.image, size)
        mask = linear_step(resize_image(masks.get(self.category, segmentation.clothing), size), 0.4, 0.6)
        return Image.fromarray(to_array(fade_image(image).lerp(image, mask)))

    def _observe_segment(self, segment: LowerSegment) -> LowerObservation:
        legs, skeleton = self._body.fitted_legs, self._body.skeleton
        segmentation = self._body.segmentation.focus_on_lower_garment(segment.mask)
        sampler = WornSampler(replace(self._body, segmentation=segmentation))
        is_waistband_visible = legs.waist_position < MAX_WAIST_POSITION_CM or legs.midriff_fraction > 0.5
        waist = legs.waist_position if is_waistband_visible else DEFAULT_WAIST_POSITION_CM
        if segment.is_one_piece:
            waist = DRESS_WAIST_Y_CM - float(skeleton.hip_center[1])
        profiles = compute_limb_profiles(legs, skeleton.leg_joints, segment.is_divided, skeleton.gravity_angle)
        first_position = waist - DRESS_OVERLAP_CM * segment.is_one_piece
        return LowerObservation(sampler, profiles, waist, first_position, skeleton.yaw, is_waistband_visible)


def fade_image(image: Tensor) -> Tensor:
    """Return a pale gray copy of `image` (3, H, W), as a background for what is highlighted on it."""
    return (0.78 + 0.18 * compute_luminance(image)).expand_as(image)


def _estimate_outerwear_probability(body: Body) -> float | None:
    """Average the parser's outerwear channel over the sleeves, where no inner top shows, if it has that channel."""
    segmentation = body.segmentation
    sleeves = segmentation.probabilities[None, Region.GARMENT] * segmentation.on_arm
    outerwear = segmentation.class_probabilities[ON_ARM_CHANNEL + 1 :]
    return float(compute_mean_color(outerwear, sleeves)) if len(outerwear) else None


def _measure_inner_top(body: Body) -> float:
    """Return the area in cm2 of the top that is not outerwear, in the middle of the chest."""
    segmentation = body.segmentation
    x = body.segmentation_grid_cm[0]
    is_inner = segmentation.class_probabilities[ON_ARM_CHANNEL + 1 :] < 0.5
    inner = is_inner * segmentation.probabilities[Region.GARMENT] * (x.abs() < INNER_TOP_HALF_WIDTH_CM)
    return float(inner.sum() / x.numel() * segmentation.image_size.prod() / body.px_per_cm**2)


def _remove_shading(body: Body, light: Light) -> Body:
    top = resize_image(body.segmentation.probabilities[None, Region.GARMENT], body.image.shape[1:])
    shading = SHADING_REMOVAL_FRACTION * top * estimate_garment_shading(body, light)[0]
    return replace(body, image=apply_shading(body.image, -shading))


def _merge_long_top(body: Body) -> Body:
    """A tunic or a long jacket over bare legs is segmented as a dress and split at the waist. Undo that split."""
    segmentation = body.segmentation
    top = sum_probabilities(segmentation.class_probabilities, "top", "dress")
    below_hem = segmentation.clothing * (body.segmentation_grid_cm[1:] > MAX_TOP_HEM_Y_CM)
    is_hem_visible = body.contains_point(np.array([0, MAX_TOP_HEM_Y_CM]))
    is_hem_visible &= bool(below_hem.sum() < MAX_BELOW_HEM_FRACTION * top.sum())
    other_clothing = (segmentation.clothing - top).clamp(min=0)
    if not is_hem_visible or other_clothing.sum() >= MAX_OTHER_CLOTHING_FRACTION * top.sum():
        return body
    segmentation = segmentation.with_lower_garment(torch.zeros_like(top))
    return replace(body, segmentation=segmentation, torso=fit_torso(body.skeleton, segmentation, is_source=True))
