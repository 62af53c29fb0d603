"""Training examples from single photos: the layout is the input, and the photo's own shading is the target."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body import landmarks
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.person import Person
from hf_tryon.errors import TryOnError
from hf_tryon.models.relighting import RelightingConfig
from hf_tryon.models.relighting.modeling_relighting import LayoutChannel
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.tone_curve import to_tone
from hf_tryon.rendering.relighting import CLOTH_BLACK_LEVEL
from hf_tryon.rendering.skin import estimate_skin_color
from hf_tryon.training.person_samples import load_person_samples
from hf_tryon.training.trainer import Batch

LAYOUT_LABELS = (  # by LayoutChannel
    ("neck", "arm", "hand", "leg"),
    ("face",),
    ("top", "dress"),
    ("trousers", "skirt"),
    ("hair", "hat", "carried", "scarf", "shoes"),
)
# An example's "maps" are uint8 (12, H, W): the layout, then these channels.
HAND_CHANNEL, SKIN_COLOR_CHANNELS, SKIN_VALID_CHANNEL, CLOTH_SHADING_CHANNEL, CLOTH_VALID_CHANNEL = (
    5,
    slice(6, 9),
    9,
    10,
    11,
)
CLOTH_SHADING_RANGE = -1.2, 0.8
MIN_RESOLUTION_RATIO = 0.8  # of a photo to the model
MIN_SKIN_AREA_PX = 60
MIN_GARMENT_AREA_PX = 1500
SKIN_FORM_SIGMA_PX, CLOTH_FORM_SIGMA_PX = 5, 10
CLOTH_CONTRAST_OFFSET = 1.4  # the contrast of folds is about proportional to this minus the luminance
MIN_PLAIN_FRACTION = 0.6
MAX_SKIN_CHROMA_ERROR = 0.22, 0.32  # in log color, from the person's mean; beyond it are watches and mislabelled cloth


def load_examples(data_directory: Path, cache_directory: Path, px_per_cm: float) -> list[Batch]:
    """Return an example for each usable photo, or first frame of a video, under `data_directory`."""
    examples = load_person_samples(data_directory, cache_directory, lambda person: _annotate_person(person, px_per_cm))
    if not examples:
        raise TryOnError(f"No photo in {data_directory} shows a person's face and some of their skin.")
    return examples


def _annotate_person(person: Person, px_per_cm: float) -> Batch:
    if person.pose.px_per_cm < MIN_RESOLUTION_RATIO * px_per_cm:
        return {}
    body = person.get_body(include_legs=True)
    width, height = np.round(body.box.size * px_per_cm / person.pose.px_per_cm).astype(int).tolist()
    probabilities = resize_image(body.segmentation.class_probabilities.cpu(), (height, width))
    points = (person.pose.points - body.box.origin) * (width, height) / body.box.size
    return create_example(resize_image(body.image.cpu(), (height, width)), probabilities, points)


def create_example(image: Tensor, probabilities: Tensor, points: np.ndarray) -> Batch:
    """Return the example for one person, or an empty dictionary if they show no skin.

    Args:
        image: (3, H, W) RGB at the model's resolution.
        probabilities: The parser's (C, H, W) for it.
        points: (33, 2) BlazePose landmarks in its pixels.
    """
    layout = torch.cat([sum_probabilities(probabilities, *labels) for labels in LAYOUT_LABELS])
    hands, neck = (sum_probabilities(probabilities, label) for label in ("hand", "neck"))
    skin, face = (_erode_mask(layout[channel, None]) for channel in (LayoutChannel.SKIN, LayoutChannel.FACE))
    if skin.sum() < MIN_SKIN_AREA_PX or face.sum() < MIN_SKIN_AREA_PX:
        return {}
    log_color = (image + RelightingConfig.black_level).log()
    chroma = log_color - log_color.mean(0)
    chroma_error = compute_magnitude(chroma - compute_mean_color(chroma, skin + face))
    valid_skin = _erode_mask(layout[:2].sum(0, keepdim=True)) * linear_step(chroma_error, *MAX_SKIN_CHROMA_ERROR[::-1])
    skin_image = inpaint_push_pull(image, valid_skin).lerp(image, valid_skin)  # no background in the outline

    garments = [_decompose_garment(image, mask) for mask in layout[2:4].split(1)]
    shadings, plain_masks, luminances = (torch.stack(values) for values in zip(*garments, strict=True))
    is_upper = gaussian_blur(layout[2:3] - layout[3:4], 2) > 0
    background = compute_mean_color(compute_luminance(image), 1 - layout.sum(0, keepdim=True).clamp(max=1))
    maps = [layout, hands, skin_image, valid_skin]
    maps += [linear_step(shadings[0].where(is_upper, shadings[1]), *CLOTH_SHADING_RANGE), plain_masks.amax(0)]
    # The skin color as it is estimated with all skin visible, and under long sleeves and trousers.
    regions = torch.cat([skin * (1 - hands - neck).clamp(min=0), face, skin * hands, skin * neck])
    visible = regions, torch.cat([0 * skin, regions[1:]])
    knuckles = (points[landmarks.INDEX_FINGERS] + points[landmarks.LITTLE_FINGERS]) / 2
    arms = points[[landmarks.SHOULDERS, landmarks.ELBOWS, landmarks.WRISTS]]
    others = points[[landmarks.HIPS, landmarks.KNEES, landmarks.ANKLES, landmarks.EARS]]
    return {
        "maps": (255 * torch.cat(maps).clamp(0, 1)).round().byte(),
        "joints": torch.tensor(np.stack([*arms, knuckles, *others], 1)).float(),
        "skin_colors": torch.stack([estimate_skin_color(image, masks) for masks in visible]),
        "luminances": torch.cat([luminances, background.flatten()]),
    }


def describe_lighting(example: Batch) -> Tensor:
    """Return the `LIGHTING_TERMS` (2, 3) of the skin and of the cloth, unscaled, or NaN where there is too little."""
    maps = example["maps"] / 255
    skin_weight = maps[SKIN_VALID_CHANNEL, None] * (maps[:1] - maps[HAND_CHANNEL]).clamp(min=0)
    skin_shading = to_tone(maps[SKIN_COLOR_CHANNELS]).mean(0, keepdim=True)
    low, high = CLOTH_SHADING_RANGE
    luminance = example["luminances"][0].lerp(example["luminances"][1], maps[LayoutChannel.LOWER_GARMENT])
    cloth_shading = (low + (high - low) * maps[CLOTH_SHADING_CHANNEL, None]) / (CLOTH_CONTRAST_OFFSET - luminance)
    cloth = maps[2:4].sum(0, keepdim=True)
    return torch.stack([
        _fit_lighting_terms(skin_shading, maps[:1], skin_weight, SKIN_FORM_SIGMA_PX),
        _fit_lighting_terms(cloth_shading, cloth, maps[CLOTH_VALID_CHANNEL, None], CLOTH_FORM_SIGMA_PX),
    ])  # fmt: skip


def _fit_lighting_terms(log_shading: Tensor, mask: Tensor, weight: Tensor, sigma_px: float) -> Tensor:
    """Regress `log_shading` on the slope and the height of the blurred `mask`, which approximates its relief."""
    if weight.sum() < MIN_SKIN_AREA_PX:
        return torch.full((3,), torch.nan)
    relief = gaussian_blur(mask, sigma_px)
    terms = torch.cat([-3 * sigma_px * torch.gradient(relief, dim=2)[0], 3 * relief, log_shading])
    covariance = terms.flatten(1).cov(correction=0, aweights=weight.flatten())
    coefficients = torch.linalg.solve(covariance[:2, :2] + 0.02 * torch.eye(2), covariance[:2, 2])
    return torch.cat([coefficients, (covariance[2, 2:] + 1e-4).log()])


def _erode_mask(mask: Tensor) -> Tensor:
    return linear_step(gaussian_blur(mask, 0.8), 0.8, 0.92)


def _decompose_garment(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the garment's log shading, the mask of its plain fabric, where that is valid, and its median luminance."""
    interior, luminance = _erode_mask(mask), compute_luminance(image)
    is_interior = interior[0] > 0.5
    if is_interior.sum() < MIN_GARMENT_AREA_PX:
        return 0 * mask, 0 * mask, compute_mean_color(luminance, mask).flatten()[0]
    log_color = (image + CLOTH_BLACK_LEVEL).log()
    shading = (luminance + CLOTH_BLACK_LEVEL).log()
    chroma = log_color - shading
    dominant_chroma = chroma[:, is_interior].median(1).values[:, None, None]
    shading = shading - shading[0, is_interior].median()
    tolerance = 0.1 + 0.25 * dominant_chroma.norm() + 0.15 * shading.abs()
    contrast = (shading - blur_weighted(shading, interior, 1.2)).abs()
    is_print = (compute_magnitude(chroma - dominant_chroma) > tolerance) | (contrast > 0.2) | (shading > 0.6)
    plain = interior * linear_step(gaussian_blur(is_print * interior, 1.5), 0.25, 0.08)
    plain = plain * (plain.sum() > MIN_PLAIN_FRACTION * interior.sum())
    return inpaint_push_pull(shading, plain).lerp(shading, plain), plain, luminance[0, is_interior].median()
