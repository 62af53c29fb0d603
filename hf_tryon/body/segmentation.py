"""The parser's classes, grouped by their role in a try-on."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import KNEE_CM, TORSO_LENGTH_CM, WAIST_Y_CM
from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, OUTERWEAR_CHANNEL, sum_probabilities
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.ops.elementwise import EPSILON, linear_step
from hf_tryon.ops.morphology import dilate_array, erode_mask, label_components
from hf_tryon.ops.resampling import resize_image, sample_array

# Ranges of y in body coordinates, over which the classes are compared.
CHEST_RANGE_CM = 5, 22
HIP_RANGE_CM = WAIST_Y_CM, 70
CROTCH_RANGE_CM = 58, 70
SHIN_RANGE_CM = TORSO_LENGTH_CM + KNEE_CM + 8, TORSO_LENGTH_CM + KNEE_CM + 30
MAX_TOP_LENGTH_CM = 103
BELOW_CHEST_RANGE_CM = 20, 24  # a dress under a jacket is retained from here down
BELOW_CROTCH_RANGE_CM = 66, 68  # and one under a coat from here
MAJORITY_RANGE = 0.45, 0.55  # soft, so that a close vote does not flicker in a video
VOTE_PRIOR_CELLS = 10  # a range that is out of frame votes no
OFF_SLEEVE_RANGE = 0.6, 0.4  # of `on_arm`
ARM_REACH_RANGE_CM = 8, 4  # below the lowest arm joint
AMBIGUOUS_CLOTH_RANGE = 0.15, 0.3  # of the probability that cloth is the lower garment
MAX_FRAGMENT_AREA_RATIO = 0.2  # to the largest component of the top


class Region(IntEnum):
    """A pixel's role relative to the garment that is replaced or extracted.

    That garment is the top, or the lower garment after `Segmentation.focus_on_lower_garment`.
    """

    BACKGROUND = 0
    GARMENT = 1
    BELOW_GARMENT = 2  # below a top: lower garments, legs and shoes; below a lower garment: shoes and tights
    SKIN = 3  # other than arms, hands and face
    ARM = 4
    HAND = 5
    HAIR = 6
    FACE = 7
    OCCLUDER = 8  # stays in front: bags, hats, other people, and the top over a lower garment
    OUT_OF_FRAME = 9


@dataclass(frozen=True)
class Segmentation:
    """Soft masks at the parser's resolution, over an image of `image_size` (width, height) pixels.

    Attributes:
        probabilities: (9, h, w), indexed by `Region`.
        on_arm: (1, h, w) arms and sleeves.
        leg_skin: (1, h, w) bare legs.
        lower_garment: (1, h, w) the clothing that new trousers replace.
        class_probabilities: (C, h, w) the parser's output.
    """

    probabilities: Tensor
    on_arm: Tensor
    leg_skin: Tensor
    image_size: np.ndarray
    lower_garment: Tensor
    class_probabilities: Tensor

    @classmethod
    def from_class_probabilities(
        cls, class_probabilities: Tensor, skeleton: Skeleton, image_size: np.ndarray, is_truncated: bool = False
    ) -> Self:
        """Group the parser's output. `is_truncated` means that the photo continues below it."""

        def get_mask(*labels: str) -> Tensor:
            return sum_probabilities(class_probabilities, *labels)

        y_cm = skeleton.create_grid_cm(image_size, class_probabilities.shape[1:], class_probabilities.device)[1:]
        lowest_joint_cm = float(skeleton.arm_joints[..., 1].max())
        # In profile, the parser confuses legs with sleeves.
        on_arm = class_probabilities[ON_ARM_CHANNEL, None] * linear_step(y_cm - lowest_joint_cm, *ARM_REACH_RANGE_CM)
        top, dress, leg_skin = get_mask("top", "scarf"), get_mask("dress"), get_mask("leg")
        below = get_mask("trousers", "skirt", "leg", "shoes")
        retained, lower_garment = _split_at_waist(top, dress, below, on_arm, y_cm, is_truncated)
        masks = [get_mask("background"), top + dress - retained, below + retained]
        masks += [*map(get_mask, ("neck", "arm", "hand", "hair", "face")), get_mask("carried", "hat")]
        lower_garment = lower_garment + get_mask("trousers", "skirt")
        return cls(torch.cat(masks), on_arm, leg_skin, image_size, lower_garment, class_probabilities)

    @cached_property
    def clothing(self) -> Tensor:
        """(1, h, w): all garments, without legs and shoes."""
        garment, below = self.probabilities[Region.GARMENT], self.probabilities[Region.BELOW_GARMENT]
        legs_and_shoes = self.leg_skin + sum_probabilities(self.class_probabilities, "shoes")
        return garment + below - torch.minimum(legs_and_shoes, below)

    @cached_property
    def outerwear_fraction(self) -> float:
        """The part of the top that is a jacket or a coat. It is 0 if the parser has no such output."""
        garment = self.probabilities[Region.GARMENT, ::2, ::2]
        return float((garment * self.class_probabilities[OUTERWEAR_CHANNEL:, ::2, ::2]).sum() / (garment.sum() + 1))

    def with_lower_garment(self, lower_garment: Tensor) -> Self:
        """Use the mask `lower_garment` (1, h, w), and treat all other clothing as the top."""
        probabilities = self.probabilities.clone()
        probabilities[Region.GARMENT] = (self.clothing - lower_garment)[0]
        probabilities[Region.BELOW_GARMENT] += self.probabilities[Region.GARMENT] - probabilities[Region.GARMENT]
        return replace(self, probabilities=probabilities, lower_garment=lower_garment)

    def focus_on_lower_garment(self, garment_mask: Tensor | None = None) -> Self:
        """Assign the roles relative to `garment_mask` (1, h, w), which by default is `lower_garment`."""
        probabilities, clothing = self.probabilities.clone(), self.clothing[0]
        unclothed = probabilities[Region.GARMENT] + probabilities[Region.BELOW_GARMENT] - clothing
        lower_garment = torch.minimum(self.lower_garment[0], clothing)
        leg_skin = torch.minimum(self.leg_skin[0], unclothed)
        if garment_mask is None:
            # Ambiguous cloth is replaced: a remnant on the new garment shows more than a shorter top does.
            is_ambiguous = linear_step(lower_garment / (clothing + EPSILON), *AMBIGUOUS_CLOTH_RANGE)
            is_ambiguous = erode_mask(is_ambiguous[None], 2)[0] * (1 - self.on_arm[0])  # a hem's soft edge stays
            garment = lower_garment.lerp(clothing, self._top_fragments.maximum(is_ambiguous))
        else:
            garment = torch.minimum(garment_mask[0], clothing)
        tights = (lower_garment - garment).clamp(min=0)
        probabilities[Region.GARMENT] = garment
        probabilities[Region.SKIN] += leg_skin
        probabilities[Region.BELOW_GARMENT] = unclothed - leg_skin + tights
        probabilities[Region.OCCLUDER] += clothing - garment - tights
        return replace(self, probabilities=probabilities, on_arm=torch.zeros_like(self.on_arm))

    def sample_labels(self, points_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The `Region` at each of `points_px` (H, W, 2), and whether the point lies on an arm or a sleeve."""
        points = points_px * (self._label_codes.shape[::-1] / self.image_size) - 0.5
        codes = sample_array(self._label_codes, points, fill_value=2 * Region.OUT_OF_FRAME)
        return codes // 2, codes % 2 == 1

    @cached_property
    def _label_codes(self) -> np.ndarray:
        """2 * region + on_arm, at twice the resolution, because soft edges locate a boundary within a pixel."""
        height, width = self.probabilities.shape[1:]
        masks = resize_image(torch.cat([self.probabilities, self.on_arm]), (2 * height, 2 * width))
        labels = compute_labels(masks[:-1])
        is_sleeve = (masks[-1] > 0.5).cpu().numpy() & (labels == Region.GARMENT)
        return 2 * labels + (is_sleeve | (labels == Region.ARM) | (labels == Region.HAND))

    @cached_property
    def _top_fragments(self) -> Tensor:
        """(h, w): small components of the top class that lie on the lower garment."""
        masks = torch.cat([self.clothing - self.lower_garment, self.on_arm, self.lower_garment])
        is_top, on_arm, is_lower_garment = (masks > 0.5).cpu().numpy()
        components, areas = label_components(is_top)
        is_small = areas[components] < MAX_FRAGMENT_AREA_RATIO * areas.max()
        fragments = is_top & is_small & ~np.isin(components, components[on_arm])
        fragments[: is_lower_garment.any(1).argmax() + 1] = False
        return masks.new_tensor(dilate_array(fragments, 2))


def select_regions(labels: np.ndarray, *regions: Region) -> np.ndarray:
    """`numpy.isin` for uint8 `labels`, as a test of one bit, which is several times faster."""
    return np.uint16(sum(1 << region for region in regions)) >> labels & 1 > 0


def compute_labels(probabilities: Tensor) -> np.ndarray:
    """uint8 argmax (h, w) over at most 16 channels, as a maximum with the index in the low bits, which is faster."""
    indices = torch.arange(len(probabilities), dtype=torch.int16, device=probabilities.device)[:, None, None]
    return ((probabilities * 1000).short() * 16 + indices).amax(0).cpu().numpy().astype(np.uint8) & 15


def _split_at_waist(
    top: Tensor, dress: Tensor, below: Tensor, on_arm: Tensor, y_cm: Tensor, is_truncated: bool
) -> tuple[Tensor, Tensor]:
    """Find the parts of `top` and `dress` that cover the lower body. Each decision is a vote over a range of rows.

    A coat or a long top is removed whole, and the renderer paints plain clothes on the hips that it covered.

    Returns:
        The part that is retained under a new top, and the part that a new lower garment replaces.
    """

    def is_majority(mask: Tensor, alternative: Tensor, range_cm: tuple[float, float]) -> Tensor:
        area = (y_cm > range_cm[0]) * (y_cm < range_cm[1]) * (1 - on_arm)
        fraction = (mask * area).sum() / (((mask + alternative) * area).sum() + VOTE_PRIOR_CELLS)
        return linear_step(fraction, *MAJORITY_RANGE)

    upper = top + dress
    is_dress = is_majority(dress, top, HIP_RANGE_CM) * (1 - is_majority(below, upper, CROTCH_RANGE_CM))
    is_under_top = is_majority(top, dress, CHEST_RANGE_CM)
    off_sleeve = linear_step(on_arm, *OFF_SLEEVE_RANGE)
    below_waist = linear_step(y_cm, WAIST_Y_CM - 0.5, WAIST_Y_CM + 0.5) * off_sleeve
    skirt = upper * below_waist
    retained = is_dress * skirt.lerp(dress * linear_step(y_cm, *BELOW_CHEST_RANGE_CM) * off_sleeve, is_under_top)
    retained = retained.maximum(dress * is_under_top * linear_step(y_cm, *BELOW_CROTCH_RANGE_CM) * off_sleeve)
    if is_truncated:  # a coat that continues below the masks cannot be removed whole
        retained = retained.lerp(skirt, is_majority(top[:, -1:], (dress + below)[:, -1:], HIP_RANGE_CM))
    covers_shins = torch.maximum(is_majority(top, below + dress, SHIN_RANGE_CM), 1.0 * (y_cm > MAX_TOP_LENGTH_CM))
    return retained, (dress + top * torch.maximum(is_dress * (1 - is_under_top), covers_shins)) * below_waist
