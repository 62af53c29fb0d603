"""A flat top in layout coordinates: upright, in centimeters from the center of its neck."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import SIDE_SIGNS
from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.garment.flat.neckline import find_neck_opening
from hf_tryon.garment.flat.scale_estimation import rests_on_shoulders
from hf_tryon.garment.flat.transparency import unmix_backdrop
from hf_tryon.garment.source import remove_fringe
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.curve_fitting import find_nearest_run, fit_robust_curve
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.masks import erode_array, fill_holes
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import resize_image, sample_image

COLUMN_STEP_CM = 0.25
LAYOUT_COLUMNS_CM = np.arange(-60, 60, COLUMN_STEP_CM) + COLUMN_STEP_CM / 2
LAYOUT_ROWS_CM = np.arange(0.0, 150)
CHEST_HALF_WIDTH_CM = 11  # a hole in the mask within this of the center is a print
MIN_HALF_WIDTH_CM = 4
LACE_MARGIN_CM = 0.7
MIN_INSERT_FRACTION = 0.5
COLLAR_DEPTH_CM = 1.5  # of the opening above a lace insert
MAX_LACE_DEPTH_CM = 16  # below the armpits, on a sleeve; the torso is opaque from the armpits down
SIDE_OUTLIER_SCALE_CM = 1.2  # rejects a cuff that touches the side


@dataclass(frozen=True)
class LayoutSample:
    """`color` is (3, H, W). Of the (1, H, W) masks, `front` is visible when worn, and `known` is its interior."""

    color: Tensor
    front: Tensor
    known: Tensor
    sleeve: Tensor
    neck_opening: Tensor
    transparency: Tensor


def get_lace_mask(transparency: Tensor, px_per_cm: float) -> Tensor:
    """Return the area in which the body must be rendered under the garment."""
    return dilate_mask(linear_step(transparency, 0.1, 0.3), LACE_MARGIN_CM * px_per_cm)


class FlatLayout:
    """The top of `detection` at `px_per_cm`, with its length scaled by `length_fraction`.

    Attributes:
        keypoints: The detection's, in layout coordinates.
        center, half_width: Of the torso at `LAYOUT_ROWS_CM`.
        length_cm: The y of the hem.
    """

    def __init__(self, detection: FlatDetection, px_per_cm: float, length_fraction: float = 1) -> None:
        self.detection = detection
        self.px_per_cm = px_per_cm
        self._origin = detection.keypoints["neck"].mean(0)
        self._axes = detection.axes * px_per_cm / [[1], [length_fraction]]
        self.keypoints = {name: self.to_cm(pair) for name, pair in detection.keypoints.items()}
        size = detection.image.shape[1:]
        opening = find_neck_opening(detection, px_per_cm) * rests_on_shoulders(detection)
        on_chest = np.abs(np.arange(size[1]) - self._origin[0]) < CHEST_HALF_WIDTH_CM * px_per_cm
        solid = fill_holes(detection.alpha[0].cpu().numpy() > 0.5) & on_chest
        front = detection.alpha.maximum(opening.new_tensor(erode_array(solid, 2)))
        sleeve = resize_image(detection.sleeve_logits, size).sigmoid()
        self._image, transparency = detection.image, torch.zeros_like(front)
        rows = torch.arange(size[0], device=front.device)[:, None]
        if detection.has_studio_background:
            below_armpits_cm = (rows - detection.keypoints["armpit"][:, 1].mean()) / px_per_cm
            may_be_open = below_armpits_cm < MAX_LACE_DEPTH_CM * (sleeve > 0.4)
            self._image, transparency = unmix_backdrop(
                detection.image, detection.alpha, may_be_open, detection.has_sleeves, px_per_cm
            )
        # Lace that fills the opening and continues beside it is an insert, not the inside of the back.
        lace = get_lace_mask(transparency, px_per_cm) * detection.has_sleeves
        beside_opening = front * (dilate_mask(opening, LACE_MARGIN_CM * px_per_cm) - opening)
        if all(compute_mean_color(lace, mask) > MIN_INSERT_FRACTION for mask in (opening, beside_opening)):
            opening *= rows < self._origin[1] + COLLAR_DEPTH_CM * px_per_cm
        front *= 1 - opening
        self._masks = torch.cat([front, remove_fringe(front, px_per_cm), sleeve, opening, transparency])
        self.center, self.half_width, self.length_cm = self._fit_sides()

    @property
    def cutout(self) -> Tensor:
        """(4, H, W) RGBA of the garment without the inside of its collar."""
        return torch.cat([self.detection.image, self._masks[:1]])

    def to_cm(self, points_px: np.ndarray) -> np.ndarray:
        return (points_px - self._origin) @ np.linalg.inv(self._axes)

    def sample(self, points_cm: Tensor) -> LayoutSample:
        """Sample at `points_cm` (2, H, W)."""
        axes, origin = (points_cm.new_tensor(values / self.detection.size) for values in (self._axes, self._origin))
        points = torch.einsum("ahw,ab->bhw", points_cm, axes) + origin[:, None, None]
        masks = sample_image(self._masks, points, padding_mode="zeros")
        return LayoutSample(sample_image(self._image, points, "bicubic").clamp(0, 1), *masks.split(1))

    def sample_masks(self, points_cm: np.ndarray) -> np.ndarray:
        """Return the first four thresholded masks of a `LayoutSample` at `points_cm` (H, W, 2)."""
        points = self._masks.new_tensor((points_cm @ self._axes + self._origin) / self.detection.size).permute(2, 0, 1)
        return sample_image(self._masks[:4], points, padding_mode="zeros").cpu().numpy() > 0.5

    def _fit_sides(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The sides are fitted from the armpits to where the hem starts to curve, and are constant beyond."""
        rows, columns = LAYOUT_ROWS_CM, LAYOUT_COLUMNS_CM
        front, _, sleeve, opening = self.sample_masks(np.stack(np.meshgrid(columns, rows), -1))
        armpit_x, armpit_y = self.keypoints["armpit"].mean(0)
        half_width = max(np.ptp(self.keypoints["armpit"][:, 0]) / 2, MIN_HALF_WIDTH_CM)
        cloth = front & ~sleeve
        hem_y = len(rows) - cloth[::-1].argmax(0) - 0.5
        lateral = np.abs(columns - armpit_x) / half_width

        def get_hem_level(min_lateral: float, max_lateral: float) -> float:
            selected = cloth.any(0) & (lateral >= min_lateral) & (lateral < max_lateral)
            return float(np.median(hem_y[selected])) if selected.any() else armpit_y + 10

        length_cm = get_hem_level(0, 0.6)
        is_side = (rows > armpit_y) & (rows < min(length_cm, get_hem_level(0.7, 0.9)) - 2)
        is_side[int(np.clip(armpit_y + 1, 0, rows[-1]))] = True
        edges = find_nearest_run(cloth | opening | (lateral < 0.6), np.full(len(rows), columns.searchsorted(armpit_x)))
        sides = []
        for edge, prior in zip(edges, armpit_x + SIDE_SIGNS * half_width, strict=True):
            residuals = columns[0] + (edge - 0.5) * COLUMN_STEP_CM - prior
            curve = fit_robust_curve(
                residuals, 1.0 * is_side, 60, SIDE_OUTLIER_SCALE_CM, iteration_count=3, shrinkage=1e-6
            )
            sides.append(prior + np.interp(rows, rows[is_side], curve[is_side]))
        return (sides[0] + sides[1]) / 2, np.maximum((sides[1] - sides[0]) / 2, MIN_HALF_WIDTH_CM), length_cm
