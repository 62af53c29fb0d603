"""The folds of a garment: the shading model's simulated templates, plus its sample of real, softer shading.

Each result is a panel of a tone offset and a displacement (x, y) in cm, which `warping.folds` applies.
"""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import CROTCH_CM, LEG_POSITIONS_CM, TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.illumination import estimate_contrast
from hf_tryon.garment.source import TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM
from hf_tryon.garment.structures import LowerGarment, Outfit, Panel, UpperGarment, create_panel_grid
from hf_tryon.models.shading import ShadingModel
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.elementwise import compute_magnitude, interpolate_1d, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.morphology import erode_mask
from hf_tryon.ops.resampling import Size, resize_image, sample_image
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.rendering.part_frames import (
    FOLD_MARGIN,
    FOLD_Y_RANGES_CM,
    LIMB_MARGIN,
    MAP_PX_PER_CM,
    TORSO_MARGIN,
    create_sleeve_frame,
    create_torso_frame,
)
from hf_tryon.rendering.shading_conditions import EASE_Y_CM, compute_arm_angles, get_shoulder_tilt
from hf_tryon.warping.drape import BLOUSE_TAKE_UP_CM, compute_drape
from hf_tryon.warping.folds import LOWER_HALF_WIDTH_CM

SAMPLE_SIGMA_CM = 1.2  # on a torso, where its own folds would cross those of a template
SAMPLE_WEIGHT = 0.35  # at more contrast, the sample makes any fabric look like satin
CONTRAST_EXPONENT = 0.25  # a fold is in shadow under any light
OUTERWEAR_WEIGHT = 0.5  # it is stiffer than jersey
FLUTE_WEIGHT = 1.6  # of the folds of a loose top, on its largest size
MIN_LOOSE_EASE_CM = 0.05  # at each side of the waist; such a top hangs from the bust, and does not bunch up
MIN_LOOSE_SLEEVE_EASE_CM = 1.8
MIN_BENT_ELBOW_ANGLE = 0.6
CUFF_FADE_RANGE_CM = 0, 5  # a cuff is doubled cloth, and stays straight
GATHER_RANGE_CM = 22, 10  # above a waistband, over which its gathers replace the folds of hanging cloth
ROLL_HEIGHT_CM = 2  # over which a tucked top rolls under, and turns away from the light
ROLL_SHADING = 0.2
ROLL_INSET_CM = 0.9
TIGHT_HIP_OFFSET_CM = 25  # from y on a lower garment to y on the torso's template, which it borrows
INSEAM_SHADING = 0.3  # each leg shades the inner side of the other
INSEAM_LATERAL_RANGE, INSEAM_RANGE_CM = (0.55, 1), (CROTCH_CM, CROTCH_CM + 6)
DETAIL_PX_PER_CM = 2
DETAIL_SIGMA_CM = 4
# The weight of a template, by the mean step in tone between those pixels.
FLAT_DETAIL_WEIGHTS = np.array([0.012, 0.035]), np.array([1, 0.55])
WORN_DETAIL_WEIGHTS = np.array([0.009, 0.03]), np.array([0.9, 0])
LOWER_ORIGIN_CM = np.array([-FOLD_MARGIN * LOWER_HALF_WIDTH_CM, LEG_POSITIONS_CM[0]])
LOWER_SIZE_CM = np.array([-2 * LOWER_ORIGIN_CM[0], np.ptp(LEG_POSITIONS_CM)])


class FoldSampler:
    """Selects the templates of `model` by `outfit` and the pose of `body`, and maps them to a garment's panels."""

    def __init__(self, model: ShadingModel, body: Body, outfit: Outfit) -> None:
        self.templates = model.fold_templates
        self.body = body
        self.contrast = estimate_contrast(body)
        self.tightness, self.looseness = max(outfit.tightness, 0), max(-outfit.tightness, 0)
        tilt_cm = get_shoulder_tilt(body)
        self.is_mirrored = tilt_cm < 0
        self.variant = outfit.seed + int(abs(tilt_cm))

    def create_torso_folds(self, sample: Tensor, top: UpperGarment) -> Panel:
        """Return the folds of the torso panels of `top`, with the model's `sample` (1, h, w)."""
        origin_cm, size_cm = TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM
        drape = compute_drape(top, self.body)
        is_tucked = drape.cut_line is not None
        hem_cm = float(np.interp(drape.hem_cm + BLOUSE_TAKE_UP_CM * is_tucked, drape.worn_rows, drape.panel_rows))
        frame = create_torso_frame(top.source_torso, hem_cm)
        shading, points = frame.resample_map(sample.flip(2) if self.is_mirrored else sample, origin_cm, size_cm)
        y = create_panel_grid(origin_cm, size_cm, MAP_PX_PER_CM, sample.device)[1:]
        x = TORSO_MARGIN * (2 * points[:1] - 1)
        maps = x.new_zeros(3, *x.shape[1:])
        if not top.is_own:
            maps = self._sample_template("torso", x, y, self.is_mirrored, is_loose=_is_loose(top))
            maps *= (1 - self.tightness - self.looseness) * _compute_template_weight(top, top.front_panel, y.shape[1:])
        if self.tightness:
            maps += self.tightness * self._sample_template("tight_torso", x, y, self.is_mirrored)
        if self.looseness:
            flutes = self._sample_template("torso", x, y, self.is_mirrored, is_loose=True)
            maps[:2] += FLUTE_WEIGHT * self.looseness * flutes[:2]  # the hem must stay where the size puts it
        if is_tucked:
            maps *= linear_step(hem_cm - y, *GATHER_RANGE_CM[::-1])
        if top.is_flat:
            maps[:1] += SAMPLE_WEIGHT * self.contrast * gaussian_blur(shading, SAMPLE_SIGMA_CM * MAP_PX_PER_CM)
        return Panel(maps * (OUTERWEAR_WEIGHT if top.is_outerwear else 1), origin_cm, size_cm)

    def create_gathers(self, top: UpperGarment) -> Panel:
        """Return the folds of `top` above a waistband, from which y is measured."""
        left, right = (np.interp(EASE_Y_CM, TORSO_ROWS_CM, side) for side in top.source_torso.sides)
        size_cm = np.array([FOLD_MARGIN * (right - left), np.ptp(FOLD_Y_RANGES_CM["tuck"])])
        origin_cm = np.array([(left + right - size_cm[0]) / 2, FOLD_Y_RANGES_CM["tuck"][0]])
        x, y = create_panel_grid(origin_cm, size_cm, MAP_PX_PER_CM, self.body.image.device).split(1)
        lateral = (2 * x - left - right) / (right - left)
        maps = self._sample_template("tuck", lateral, y, self.is_mirrored, is_loose=_is_loose(top))
        roll = linear_step(y, -ROLL_HEIGHT_CM, 0).square()
        maps[:2] += roll * torch.cat([torch.full_like(x, -ROLL_SHADING), ROLL_INSET_CM * lateral**3])
        return Panel(maps, origin_cm, size_cm)

    def create_sleeve_folds(self, sample: Tensor, top: UpperGarment, side: int) -> Panel | None:
        """Return the folds of the sleeve of `top` on the arm `side`, with the model's `sample` (1, h, w)."""
        if (sleeve := top.sleeves[side].cloth) is None:
            return None
        origin_cm, size_cm = sleeve.origin_cm, sleeve.size_cm
        frame = create_sleeve_frame(sleeve)
        shading, points = frame.resample_map(sample, origin_cm, size_cm)
        y = create_panel_grid(origin_cm, size_cm, MAP_PX_PER_CM, sample.device)[1:]
        name = "bent_sleeve" if compute_arm_angles(self.body, side)[1] > MIN_BENT_ELBOW_ANGLE else "straight_sleeve"
        is_loose = top.sleeves[side].max_ease_cm > MIN_LOOSE_SLEEVE_EASE_CM and not self.tightness
        maps = self._sample_template(name, LIMB_MARGIN * (2 * points[:1] - 1), y, side=side, is_loose=is_loose)
        maps *= 1 if top.is_flat else _compute_template_weight(top, sleeve, y.shape[1:]).clamp_(min=self.tightness)
        maps *= linear_step(top.sleeves[side].cuff_cm - y, *CUFF_FADE_RANGE_CM)
        maps[:1] += SAMPLE_WEIGHT * self.contrast * top.is_flat * shading
        return Panel(maps * (OUTERWEAR_WEIGHT if top.is_outerwear else 1), origin_cm, size_cm)

    def create_lower_folds(self, lower: LowerGarment, index: int) -> Panel:
        """Return the folds of the piece `index` of `lower`, for which the model has no sample."""
        x, y = create_panel_grid(LOWER_ORIGIN_CM, LOWER_SIZE_CM, MAP_PX_PER_CM, self.body.image.device).split(1)
        name = "trousers" if lower.is_divided else "skirt"
        x, is_mirrored = x / LOWER_HALF_WIDTH_CM, index == 0
        maps = self._sample_template(name, x, y, is_mirrored, index) * (lower.is_flat * (1 - self.tightness))
        if self.tightness:
            maps += self.tightness * self._sample_template("tight_torso", x, y + TIGHT_HIP_OFFSET_CM, is_mirrored)
        if lower.is_divided and lower.is_flat:
            inner_weight = linear_step(x if is_mirrored else -x, *INSEAM_LATERAL_RANGE).square_()
            maps[:1] -= INSEAM_SHADING * inner_weight * linear_step(y, *INSEAM_RANGE_CM)
        return Panel(maps, LOWER_ORIGIN_CM, LOWER_SIZE_CM)

    def _sample_template(
        self, name: str, x: Tensor, y_cm: Tensor, is_mirrored: bool = False, side: int = 0, is_loose: bool | None = None
    ) -> Tensor:
        """Return the maps (3, H, W) of the template `name` at `x`, in half widths, and `y_cm`, both (1, H, W).

        `is_loose` selects the first or the second half of its variants.
        """
        if name not in self.templates:
            return x.new_zeros(3, *x.shape[1:])
        templates, sign, (top_cm, bottom_cm) = self.templates[name], -1 if is_mirrored else 1, FOLD_Y_RANGES_CM[name]
        templates = templates if is_loose is None else templates.tensor_split(2)[is_loose]
        points = torch.cat([0.5 + sign * x / (2 * FOLD_MARGIN), (y_cm - top_cm) / (bottom_cm - top_cm)])
        maps = sample_image(templates[(self.variant + side) % len(templates)].float(), points, "bicubic")
        return maps * maps.new_tensor([self.contrast**CONTRAST_EXPONENT, sign, 1])[:, None, None]


def _is_loose(top: UpperGarment) -> bool:
    return bool(np.interp(EASE_Y_CM, TORSO_ROWS_CM, top.source_torso.ease) > MIN_LOOSE_EASE_CM)


def _compute_template_weight(top: UpperGarment, panel: Panel, size: Size) -> Tensor:
    """Return a weight (1, *size) that is low where `panel` of `top` has folds, which a template's would cross.

    On a product photo those are vertical folds, pleats or a placket. A worn top gains folds only where it has no
    detail at all: where its photo is overexposed, or hid the fabric. The person's own top gains none.
    """
    pixels = resize_image(panel.pixels[:4], tuple(round(side * DETAIL_PX_PER_CM) for side in panel.size_cm[::-1]))
    steps = torch.cat(torch.gradient(to_tone(compute_luminance(pixels[:3])), dim=2 if top.is_flat else (1, 2)))
    mask, sigma_px = erode_mask(pixels[3:], DETAIL_PX_PER_CM), DETAIL_SIGMA_CM * DETAIL_PX_PER_CM
    detail = blur_weighted(compute_magnitude(steps), mask, sigma_px)
    weight = interpolate_1d(detail, *(FLAT_DETAIL_WEIGHTS if top.is_flat else WORN_DETAIL_WEIGHTS))
    return resize_image(weight, size) * (not top.is_own)
