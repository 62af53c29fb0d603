"""Classification of the garments that a person wears."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import CROTCH_CM, KNEE_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.curve_fitting import find_boundary
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.masks import fill_rows
from hf_tryon.ops.resampling import resize_image

# Axial positions on the legs, which continue up the torso.
NECK_POSITION_CM = -54
CHEST_RANGE_CM = -32, -24
MIDRIFF_RANGE_CM = -22, -6
HIP_RANGE_CM = -4, 8
THIGH_POSITION_CM = 20
SHIN_POSITION_CM = KNEE_CM + 20
COAT_RANGE_CM = THIGH_POSITION_CM - 4, THIGH_POSITION_CM + 6
SHIN_RANGE_CM = KNEE_CM, SHIN_POSITION_CM + 10
SEAT_RANGE_CM = -5, THIGH_POSITION_CM

VOTE_HALF_WIDTH_CM = 18
MAX_APPEARANCE_DISTANCE = 0.1  # across the waist, within one fabric
# Fractions of the labels in a range of positions. Other decisions take a majority.
MAX_MIDRIFF_FRACTION = 0.12
MIN_TUNIC_FRACTION = 0.8
MIN_COAT_FRACTION = 0.3
MIN_TIGHTS_FRACTION = 0.6
MIN_LOWER_AREA_CM2 = 250
MIN_SLIT_SIZE_CM = 3, 25  # width and length; a rip at the knee is shorter
CLOTHING_LABELS = "top dress skirt trousers"


@dataclass(frozen=True)
class LowerSegment:
    """`mask` (1, h, w) is a lower garment at the segmentation's resolution, and `underlayer` any trousers under it."""

    mask: Tensor
    is_divided: bool
    is_one_piece: bool
    underlayer: Tensor | None


class WornClassifier:
    """The parser's labels are unreliable pixel by pixel, so each decision is a vote over an area of `body`."""

    def __init__(self, body: Body) -> None:
        self.body = body
        grid_cm = body.segmentation_grid_cm
        self.x, self.position = (grid_cm - grid_cm.new_tensor(body.skeleton.hip_center)[:, None, None]).split(1)

    def predict_category(self) -> str:
        """A shop frames an image around the garment that it sells."""
        if not self._is_in_frame(THIGH_POSITION_CM):
            return "top"
        if self._is_one_piece() and self.segment_lower("dress"):
            return "dress"
        if not self._is_in_frame(NECK_POSITION_CM) and self.segment_lower("bottom"):
            return "bottom"
        return "outfit" if self._is_in_frame(SHIN_POSITION_CM) and self.segment_lower("outfit") else "top"

    def segment_lower(self, category: str) -> LowerSegment | None:
        """Return what `category` includes below the waist, or None if too little is visible. A coat is a dress."""
        segmentation = self.body.segmentation
        trousers = self._get_probability("trousers")
        coat_fraction = self._compute_fraction("top", "dress skirt trousers leg", *COAT_RANGE_CM)
        is_coat = category != "bottom" and coat_fraction > MIN_COAT_FRACTION
        is_one_piece = is_coat or category == "dress" or self._is_one_piece()
        mask = segmentation.lower_garment
        if is_one_piece:
            mask = segmentation.clothing * linear_step(segmentation.on_arm, 0.6, 0.4).maximum(trousers)
        is_labeled_trousers = not is_coat and self._compute_fraction("trousers", "skirt dress", *SEAT_RANGE_CM) > 0.5
        is_divided = is_labeled_trousers and not self._has_slit(mask)
        underlayer = None
        if not is_labeled_trousers:  # "trousers" pixels belong to the skirt down to where they become the majority
            rows = self.position.round().clamp(0, 99).long().flatten()
            votes = torch.bincount(rows, (mask - 1.4 * trousers).flatten(), 100)[1:].cpu().numpy()
            mask = mask - mask.minimum(trousers) * (self.position > max(int(find_boundary(votes)), CROTCH_CM) + 1)
            if category == "outfit" and self._compute_fraction("trousers", "leg", *SHIN_RANGE_CM) > MIN_TIGHTS_FRACTION:
                underlayer = trousers
        image_area_cm2 = segmentation.image_size.prod() / self.body.px_per_cm**2
        area_cm2 = float((mask * (self.position > SEAT_RANGE_CM[0])).mean()) * image_area_cm2
        if area_cm2 < MIN_LOWER_AREA_CM2 or not self._is_in_frame(CROTCH_CM + 3):
            return None
        return LowerSegment(mask, is_divided, is_one_piece and category != "bottom", underlayer)

    def _has_slit(self, mask: Tensor) -> bool:
        """Whether a leg is visible between two parts of `mask`. Between the legs of trousers there is background."""
        is_enclosed = fill_rows((mask > 0.5).float())
        cell_cm = self.body.segmentation.image_size[1] / mask.shape[1] / self.body.px_per_cm
        widths_cm = (self.body.segmentation.leg_skin * is_enclosed).sum(2) * cell_cm
        return float((widths_cm > MIN_SLIT_SIZE_CM[0]).sum()) * cell_cm > MIN_SLIT_SIZE_CM[1]

    def _is_in_frame(self, position_cm: float) -> bool:
        return self.body.contains_point(self.body.skeleton.hip_center + np.array([0, position_cm]))

    def _is_one_piece(self) -> bool:
        """Whether the fabric on the chest continues, with no skin in between, to below the crotch."""
        if self._compute_fraction("neck", CLOTHING_LABELS, *MIDRIFF_RANGE_CM) > MAX_MIDRIFF_FRACTION:
            return False
        if self._compute_fraction("dress", "top skirt trousers", CHEST_RANGE_CM[0] - 2, CROTCH_CM + 5) > 0.5:
            return True
        if self._compute_fraction("top dress", "skirt trousers leg", 0, CROTCH_CM + 6) > MIN_TUNIC_FRACTION:
            return self._compute_fraction("leg dress", "trousers skirt", CROTCH_CM, KNEE_CM) > 0.5
        if self._compute_fraction("skirt dress", "trousers", *SEAT_RANGE_CM) <= 0.5:
            return False
        difference = self._describe_fabric(*CHEST_RANGE_CM) - self._describe_fabric(*HIP_RANGE_CM)
        return float(difference.norm()) < MAX_APPEARANCE_DISTANCE

    def _get_probability(self, labels: str) -> Tensor:
        return sum_probabilities(self.body.segmentation.class_probabilities, *labels.split())

    def _get_area(self, start_cm: float, end_cm: float) -> Tensor:
        in_range = (self.position > start_cm) * (self.position < end_cm) * (self.x.abs() < VOTE_HALF_WIDTH_CM)
        return in_range * (1 - self.body.segmentation.on_arm)

    def _compute_fraction(self, labels: str, other_labels: str, start_cm: float, end_cm: float) -> float:
        """Return the probability mass of `labels` between two axial positions, as a fraction of that of both groups."""
        area = self._get_area(start_cm, end_cm)
        mass, other_mass = ((self._get_probability(group) * area).sum() for group in (labels, other_labels))
        return float(mass / (mass + other_mass + 1))

    def _describe_fabric(self, start_cm: float, end_cm: float) -> Tensor:
        """Return the mean log luminance, chroma and local contrast of the clothing between two axial positions."""
        weights = self._get_area(start_cm, end_cm) * self._get_probability(CLOTHING_LABELS) ** 4
        image = resize_image(self.body.image, weights.shape[1:])
        gray = compute_luminance(image)
        level = (gray + 0.08).log()
        features = torch.cat([0.3 * level, (image[::2] - gray) / (gray + 0.2), (level - gaussian_blur(level, 3)).abs()])
        return compute_mean_color(features, weights)
