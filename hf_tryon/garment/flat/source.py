"""The `GarmentSource` of a flat garment."""

import numpy as np
import torch
from PIL import Image

from hf_tryon.body.illumination import Light
from hf_tryon.garment.flat.body_mapping import FlatToBodyMapping
from hf_tryon.garment.flat.classification import CATEGORY_KINDS, classify_flat_garment
from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.garment.flat.illumination import normalize_illumination
from hf_tryon.garment.flat.layout import LAYOUT_ROWS_CM, FlatLayout
from hf_tryon.garment.flat.lower import extract_upright_cutout, observe_flat_lower
from hf_tryon.garment.flat.scale_estimation import (
    estimate_lower_scale,
    estimate_top_scale,
    estimate_worn_length_fraction,
)
from hf_tryon.garment.flat.sleeves import observe_flat_sleeves
from hf_tryon.garment.flat.torso import observe_flat_torso
from hf_tryon.garment.source import (
    PREVIEW_SIZE_PX,
    TORSO_PANEL_ORIGIN_CM,
    LowerObservation,
    TopObservation,
    get_panel_scale,
)
from hf_tryon.garment.structures import create_panel_grid
from hf_tryon.ops.conversion import to_array
from hf_tryon.ops.elementwise import interpolate_1d
from hf_tryon.ops.morphology import dilate_mask

PRODUCT_WHITE_LEVEL = 0.915  # a product photo is exposed slightly brighter than one of a person
MIN_DRESS_LENGTH_CM = 84
MAX_SKIRT_PX_PER_CM = 10
CUFF_MARGIN_CM = 5
SKIRT_MARGIN_CM = 12
PREVIEW_BACKGROUND_LEVEL = 0.87
MIN_LAPEL_DEPTH_Y_CM = 12  # without a prediction, a sleeved top that is open below this is outerwear
MIN_LAPEL_AREA_CM2 = 3  # of that opening; the tip of a shirt's V is smaller


class FlatSource:
    """The garment of `detection`, as the `category` requested, which may be "auto".

    Args:
        image_name: How errors refer to the image.
        kind: "flat", or "cutout" if the image file had transparency.
    """

    light = Light(np.full(3, PRODUCT_WHITE_LEVEL), black=0.02, gradient=0)

    def __init__(self, detection: FlatDetection, image_name: str, category: str, kind: str = "flat") -> None:
        self.kind = kind
        self._garment_kind, self.warnings = classify_flat_garment(detection, category, image_name)
        detection = normalize_illumination(detection)
        if self._garment_kind in CATEGORY_KINDS["bottom"]:
            self.category = "bottom"
            self._cutout = extract_upright_cutout(detection)
        else:
            self.category = category if category in ("top", "dress") else self._garment_kind
            px_per_cm = estimate_top_scale(detection, "dress" if self.category == "dress" else self._garment_kind)
            length_fraction = 1 if self.category == "dress" else estimate_worn_length_fraction(detection, px_per_cm)
            self._mapping = FlatToBodyMapping(FlatLayout(detection, px_per_cm, length_fraction))
            self._cutout = self._mapping.layout.cutout
        self.is_one_piece = self.category == "dress"

    def observe_top(self) -> TopObservation:
        px_per_cm = get_panel_scale(self._mapping.layout.px_per_cm)
        sleeves = observe_flat_sleeves(self._mapping, px_per_cm)
        has_sleeves = sleeves[0].cloth is not None
        torso = observe_flat_torso(self._mapping, has_sleeves, px_per_cm)
        outerwear_probability = 0 if self.is_one_piece else self._mapping.layout.detection.outerwear_probability
        lapel_row = round((MIN_LAPEL_DEPTH_Y_CM - TORSO_PANEL_ORIGIN_CM[1]) * px_per_cm)
        lapel_area_cm2 = torso.neck_opening[:, lapel_row:].sum() / px_per_cm**2
        if outerwear_probability is None and has_sleeves and lapel_area_cm2 > MIN_LAPEL_AREA_CM2:
            outerwear_probability = 1
        return TopObservation(torso, sleeves, self._mapping.torso, 0, px_per_cm, outerwear_probability)

    def observe_lower(self) -> LowerObservation:
        if self.category == "bottom":
            is_divided = self._garment_kind == "trousers"
            return observe_flat_lower(
                self._cutout, estimate_lower_scale((self._cutout[3] > 0.5).cpu().numpy(), is_divided), is_divided
            )
        layout = self._mapping.layout
        size_cm = np.array([2 * (layout.half_width.max() + SKIRT_MARGIN_CM), layout.length_cm + SKIRT_MARGIN_CM])
        px_per_cm = min(layout.px_per_cm, MAX_SKIRT_PX_PER_CM)
        grid = create_panel_grid(size_cm * (-0.5, 0), size_cm, px_per_cm, self._cutout.device)
        sample = layout.sample(grid)
        # A wide cuff that touches the skirt is partly labeled as skirt.
        center, half_width = (
            interpolate_1d(grid[1:], LAYOUT_ROWS_CM, row) for row in (layout.center, layout.half_width)
        )
        has_sleeve = dilate_mask((sample.sleeve * sample.front).amax(2, keepdim=True), CUFF_MARGIN_CM * px_per_cm) > 0.5
        is_cuff = has_sleeve & ((grid[:1] - center).abs() > half_width)
        cutout = torch.cat([sample.color, sample.front * (sample.sleeve < 0.5) * ~is_cuff])
        return observe_flat_lower(
            cutout, px_per_cm * min(1, layout.length_cm / MIN_DRESS_LENGTH_CM), False, self._mapping.origin_y
        )

    def create_preview(self) -> Image.Image:
        color, alpha = self._cutout.split([3, 1])
        preview = Image.fromarray(to_array(PREVIEW_BACKGROUND_LEVEL + alpha * (color - PREVIEW_BACKGROUND_LEVEL)))
        preview.thumbnail((PREVIEW_SIZE_PX, PREVIEW_SIZE_PX))
        return preview
