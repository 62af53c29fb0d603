"""Classification of a flat garment, from the model's prediction and the garment's geometry."""

import math

import numpy as np

from hf_tryon.errors import TryOnError
from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.garment.flat.lower import extract_upright_cutout
from hf_tryon.garment.flat.scale_estimation import (
    estimate_top_scale,
    measure_side_length,
    measure_waistband,
    rests_on_shoulders,
)
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude
from hf_tryon.ops.masks import get_mask_bounds, select_largest_component

CATEGORY_KINDS = {"top": ("top", "dress"), "dress": ("dress", "top"), "bottom": ("trousers", "skirt")}
KIND_CATEGORIES = {"top": "top", "dress": "dress", "trousers": "bottom", "skirt": "bottom"}
KIND_NAMES = {"top": "a top", "dress": "a dress", "trousers": "trousers", "skirt": "a skirt"}
MIN_RELATIVE_PROBABILITY = 0.1  # of the requested category, against the most probable kind
MIN_AMBIGUOUS_ODDS = 0.25
DRESS_THRESHOLD_CM = 80  # the length over the hips at which a dress and a top are equally likely
DRESS_LOG_ODDS_PER_CM = 0.5
MAX_LENGTH_LOG_ODDS = 5
STRAPLESS_SKIRT_ODDS = 4  # skirts are more common than strapless dresses
LEG_GAP_ODDS = 20
MAX_LOWER_ASPECT_RATIO = 4.5  # length over waistband; a narrower top edge is a collar


def classify_flat_garment(detection: FlatDetection, category: str, image_name: str) -> tuple[str, tuple[str, ...]]:
    """Return a key of `KIND_NAMES`, and a warning if `category` is "auto" and another category is nearly as likely.

    Raises `TryOnError` if the garment is unlikely to be of `category`.
    """
    probabilities = dict(detection.probabilities)
    length_cm = measure_side_length(detection) / estimate_top_scale(detection, None)
    log_odds = np.clip(
        (length_cm - DRESS_THRESHOLD_CM) * DRESS_LOG_ODDS_PER_CM, -MAX_LENGTH_LOG_ODDS, MAX_LENGTH_LOG_ODDS
    )
    probabilities |= _apply_odds(probabilities, "dress", "top", math.exp(log_odds))
    if not rests_on_shoulders(detection):
        probabilities["skirt"] *= STRAPLESS_SKIRT_ODDS
    probabilities |= _apply_odds(probabilities, "trousers", "skirt", _compute_trouser_odds(detection))
    if _is_too_long_for_waistband(detection):
        probabilities |= dict.fromkeys(CATEGORY_KINDS["bottom"], 0)
    predicted = max(KIND_NAMES, key=probabilities.__getitem__)
    kind = max(CATEGORY_KINDS.get(category, KIND_NAMES), key=probabilities.__getitem__)
    if probabilities[kind] < MIN_RELATIVE_PROBABILITY * probabilities[predicted]:
        raise TryOnError(
            f'{image_name} shows {KIND_NAMES[predicted]}, but the category is "{category}". '
            'Choose the category "auto" or another photo.'
        )
    runner_up_kind = max(
        (other for other in KIND_NAMES if KIND_CATEGORIES[other] != KIND_CATEGORIES[kind]),
        key=probabilities.__getitem__,
    )
    if category != "auto" or probabilities[runner_up_kind] < MIN_AMBIGUOUS_ODDS * probabilities[kind]:
        return kind, ()
    return kind, (
        f"The garment was taken for {KIND_NAMES[kind]}, but it may be {KIND_NAMES[runner_up_kind]}. "
        f'If so, choose the category "{KIND_CATEGORIES[runner_up_kind]}".',
    )


def _apply_odds(probabilities: dict[str, float], kind: str, other_kind: str, odds: float) -> dict[str, float]:
    """Return the probabilities of two kinds after multiplying the odds between them by `odds`."""
    total = probabilities[kind] + probabilities[other_kind]
    fraction = odds * probabilities[kind] / (odds * probabilities[kind] + probabilities[other_kind] + 1e-9)
    return {kind: total * fraction, other_kind: total * (1 - fraction)}


def _is_too_long_for_waistband(detection: FlatDetection) -> bool:
    mask = (extract_upright_cutout(detection)[3] > 0.5).cpu().numpy()
    return len(mask) > MAX_LOWER_ASPECT_RATIO * measure_waistband(mask)


def _compute_trouser_odds(detection: FlatDetection) -> float:
    """Odds of trousers against a long skirt. In a studio image, some background is visible between two legs."""
    left, top, width, height = get_mask_bounds((detection.alpha[0] > 0.5).cpu().numpy())
    cloth_color = compute_mean_color(detection.image, detection.alpha)
    background_color = compute_mean_color(detection.image, 1 - detection.alpha)
    if not detection.has_studio_background or height < 1.5 * width or (cloth_color - background_color).norm() < 0.5:
        return 1
    center = detection.image[:, top + height // 2 : top + height * 9 // 10, left + width // 3 : left + width * 2 // 3]
    is_background = (
        (compute_magnitude(center - background_color) < compute_magnitude(center - cloth_color))[0].cpu().numpy()
    )
    gap_height = get_mask_bounds(select_largest_component(is_background))[3]
    return LEG_GAP_ODDS if gap_height > 0.3 * len(is_background) else 1 / LEG_GAP_ODDS
