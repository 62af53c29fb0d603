"""The parser's pixel IoU against Clothing Co-Parsing's labels: overall, by skin tone and by build."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from hf_tryon.training.parser.labels import SOURCE_NAMES

CLASSES = ("person", "top", "trousers", "hair", "skirt", "dress")
TERCILE_NAMES = {
    "skin_lightness": ("darkest skin", "middle skin", "lightest skin"),
    "build": ("narrowest", "middle build", "broadest"),
}


@dataclass(frozen=True)
class PhotoScore:
    """One photo. `overlap` is (classes, 2): the intersection and the union in pixels.

    The data records neither skin tone nor body size, so both are read from the labelled pixels: the skin's median
    CIE L*, which the light affects too, and the silhouette's area over its height squared, which the clothes affect.
    """

    overlap: np.ndarray
    skin_lightness: float
    build: float


def score_photo(
    image: np.ndarray, source_ids: np.ndarray, names: Sequence[str], get_mask: Callable[[str], np.ndarray]
) -> PhotoScore:
    """Compare `get_mask(class_name)` with the label map `source_ids`, which indexes `names`."""
    person = source_ids > 0
    skin = source_ids == names.index("skin")
    overlap = np.zeros((len(CLASSES), 2), int)
    for index, name in enumerate(CLASSES):
        expected = person if name == "person" else np.isin(names, SOURCE_NAMES[name])[source_ids]
        predicted = get_mask(name)
        overlap[index] = (expected & predicted).sum(), (expected | predicted).sum()
    lightness = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[..., 0]
    return PhotoScore(overlap, float(np.median(lightness[skin])), float(person.sum() / person.any(1).sum() ** 2))


def summarize_scores(scores: Sequence[PhotoScore]) -> dict[str, dict[str, float | list[float] | None]]:
    """The IoU of each class, None where it does not occur, for all the photos and for each third of them."""
    table = {"all": _summarize_group(scores)}
    for attribute, labels in TERCILE_NAMES.items():
        values = np.array([getattr(score, attribute) for score in scores])
        for label, tercile in zip(labels, np.array_split(values.argsort(), 3), strict=True):
            value_range = [round(float(end(values[tercile])), 3) for end in (np.min, np.max)]
            table[label] = _summarize_group([scores[index] for index in tercile]) | {attribute: value_range}
    return table


def _summarize_group(scores: Sequence[PhotoScore]) -> dict[str, float | list[float] | None]:
    totals = np.sum([score.overlap for score in scores], 0).tolist()
    ious = [round(intersection / union, 3) if union else None for intersection, union in totals]
    return {"photos": len(scores), **dict(zip(CLASSES, ious, strict=True))}
