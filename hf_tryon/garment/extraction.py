"""Extraction of an outfit from any garment source."""

import numpy as np
import torch

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.torso_fitting import IS_CHEST_ROW
from hf_tryon.garment.lower_panel import build_lower_pieces
from hf_tryon.garment.one_piece import join_at_waist
from hf_tryon.garment.sleeve_panel import build_sleeves
from hf_tryon.garment.source import MIN_OUTERWEAR_PROBABILITY, GarmentSource, LowerObservation, TopObservation
from hf_tryon.garment.structures import LowerGarment, Outfit, Sleeve, UpperGarment
from hf_tryon.garment.torso_panel import build_torso_panels
from hf_tryon.garment.worn.source import WornSource

MAX_TUCKABLE_PROBABILITY = 0.35  # of outerwear
FOREARM_POSITION_CM = 40
MIN_JACKET_EASE_CM = 0.7  # at the chest
MIN_VISIBLE_TORSO_FRACTION = 0.62
MIN_VISIBLE_SLEEVE_FRACTION = 0.4


@torch.inference_mode()
def extract_outfit(source: GarmentSource) -> Outfit:
    """Complete the panels that `source` observes, for the parts of the body that its category covers."""
    observation = None if source.category == "bottom" else source.observe_top()
    top = None if observation is None else _build_top(source, observation)
    lower = None if source.category == "top" else _build_lower(source, source.observe_lower(), source.is_one_piece)
    if top and lower and source.is_one_piece:
        top, lower = join_at_waist(top, lower)
    warnings = source.warnings + (_get_completion_warnings(observation) if observation else ())
    return Outfit(source.category, top, lower, source.create_preview(), source.kind, warnings)


def extract_worn_outfit(image: np.ndarray, body: Body, image_name: str, category: str) -> Outfit:
    """Extract the `category` that `body` wears in `image` (H, W, 3). Errors refer to the image as `image_name`."""
    return extract_outfit(WornSource(image, body, image_name, category))


@torch.inference_mode()
def extract_worn_top(
    image: np.ndarray, body: Body, image_name: str, is_own: bool = False, keeps_pose: bool = False
) -> UpperGarment:
    """Extract the top that `body` wears. For `is_own` and `keeps_pose`, see `WornSource`."""
    source = WornSource(image, body, image_name, "top", is_own, keeps_pose)
    return _build_top(source, source.observe_top(), is_own)


def _get_completion_warnings(observation: TopObservation) -> tuple[str, ...]:
    sleeves = [sleeve.cloth.visible_fraction for sleeve in observation.sleeves if sleeve.cloth]
    checks = {
        "front": observation.torso.cloth.visible_fraction < MIN_VISIBLE_TORSO_FRACTION,
        "sleeves": min(sleeves, default=1) < MIN_VISIBLE_SLEEVE_FRACTION,
    }
    parts = " and ".join(part for part, has_failed in checks.items() if has_failed)
    return (f"Much of the garment's {parts} had to be filled in. Use a photo that shows all of it.",) if parts else ()


def _build_top(source: GarmentSource, observation: TopObservation, is_own: bool = False) -> UpperGarment:
    panels = build_torso_panels(observation)
    sleeves = build_sleeves(observation, panels, is_worn=source.kind == "worn" and not is_own)
    is_layer = source.category == "top" and not observation.has_inner_top
    return UpperGarment(
        panels,
        sleeves,
        observation.source_torso,
        observation.source_yaw,
        source.light,
        is_own=is_own,
        is_flat=source.kind != "worn",
        skin_relief=observation.torso.skin_relief,
        is_outerwear=is_layer and (observation.outerwear_probability or 0) > MIN_OUTERWEAR_PROBABILITY,
        tuck="auto" if _can_tuck(observation, sleeves[0], source.kind) else "out",
    )


def _can_tuck(observation: TopObservation, sleeve: Sleeve, kind: str) -> bool:
    """Without a prediction, a top may be a jacket if it has long sleeves and is either worn or loose."""
    if observation.torso.hem.is_tucked:
        return True
    if observation.torso.hem.is_open:
        return False
    if observation.outerwear_probability is not None:
        return observation.outerwear_probability < MAX_TUCKABLE_PROBABILITY
    has_long_sleeves = np.interp(FOREARM_POSITION_CM, ARM_POSITIONS_CM, sleeve.ease.max(0)) > 0
    is_loose = kind == "worn" or observation.source_torso.ease[IS_CHEST_ROW].mean() > MIN_JACKET_EASE_CM
    return not (has_long_sleeves and is_loose)


def _build_lower(source: GarmentSource, observation: LowerObservation, is_one_piece: bool) -> LowerGarment:
    underlayer = _build_lower(source, observation.underlayer, False) if observation.underlayer else None
    pieces = build_lower_pieces(observation)
    return LowerGarment(
        pieces,
        observation.waist,
        is_one_piece,
        source.light,
        underlayer=underlayer,
        has_waistband=observation.has_waistband,
        is_flat=source.kind != "worn",
    )
