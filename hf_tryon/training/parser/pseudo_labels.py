"""Pseudo-labels for photos that have only garment tags: a trained parser's output, restricted to those garments."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, HumanParser
from hf_tryon.body.segmentation import compute_labels
from hf_tryon.models.parser import CELL_SIZE_PX, LABELS
from hf_tryon.models.parser.encoder import encode, group_background_cells
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.masks import select_largest_component
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.ops.resampling import resize_image
from hf_tryon.training.parser.dataset import ParserSample, read_image
from hf_tryon.training.parser.labels import (
    CHEST_DEPTH_CM,
    GARMENT_LABELS,
    LABEL_IDS,
    MAX_CHEST_TROUSERS_AREA_CM2,
    MIN_BODICE_AREA_CM2,
    ON_ARM_FLAG,
    OUTERWEAR_FLAG,
    OUTERWEAR_NAMES,
    SOURCE_LABEL_IDS,
    UNKNOWN_LAYER_FLAG,
    refine_label_edges,
)

CATALOG_TAGS = {  # the garments that a catalog photo of each kind may show
    "top": ("top", "trousers", "skirt"),
    "outerwear": ("outerwear", "top", "trousers", "skirt"),
    "dress": ("dress", "trousers"),
}
DETECTION_PATCH_COUNT = 88
PERSON_PATCH_COUNT = 220  # on the person, in the second pass
MARGIN_CELLS = 1.5  # around the person, in the second pass

TAGGED_LABELS = (*GARMENT_LABELS, "scarf")
MIN_GARMENT_FRACTION = 0.12  # of the clothing's area, for a tagged dress or skirt
TAG_GAIN = 2.5  # multiplies the odds of a dress or skirt that is below that fraction, in each iteration
TAG_ITERATION_COUNT = 4
MIN_CONFIDENCE = 0.85  # the mean probability of the predicted label, over the person
OPENING_HALF_WIDTH_CM = 13  # an inner top shows only this near to the midline

MAX_BACKDROP_DEVIATION = 0.01  # a backdrop that varies less than this is plain
BACKDROP_DISTANCE_RANGE = (0.015, 0.1)  # from a plain backdrop's color
BACKDROP_LOG_ODDS_RANGE = (2.5, -4.0)  # for "background", at those distances
MAX_BACKDROP_COLOR_FRACTION = 0.06  # of the person

FACE_AREA_CM2 = 195  # the median area of the "face" label
FACE_HEIGHT_CM = 19  # the median distance from its centroid down to the shoulders
MIN_FACE_FRACTION = 0.8  # of the face pixels, in the largest face
PERSON_HEIGHT_RANGE_CM = (55, 230)


@torch.inference_mode()
def create_tagged_sample(teacher: HumanParser, tags: Mapping[Path, Sequence[str]], path: Path) -> ParserSample | None:
    """Label the photo at `path` with the garments in `tags[path]`. Return None without exactly one confident person."""
    image = read_image(path)
    if (prediction := _parse_largest_person(teacher, image)) is None:
        return None
    box, probabilities = prediction
    probabilities = apply_tags(probabilities, tags[path])
    if probabilities[1:ON_ARM_CHANNEL].amax(0).sum() < MIN_CONFIDENCE * (1 - probabilities[0]).sum():
        return None
    crop = image[box.slices]
    probabilities = resize_image(probabilities, crop.shape[:2])
    classes = probabilities[:ON_ARM_CHANNEL]
    classes[0] *= _compute_backdrop_log_odds(to_tensor(crop), classes[0] < 0.5).exp()
    labels = compute_labels(classes / classes.sum(0))
    labels *= select_largest_component(dilate_array(labels > 0, 4))
    if (location := _locate_person(labels)) is None:
        return None
    neck, px_per_cm = location

    chest = labels[: int(neck[1] + CHEST_DEPTH_CM * px_per_cm)]
    if (chest == LABEL_IDS["trousers"]).sum() > MAX_CHEST_TROUSERS_AREA_CM2 * px_per_cm**2:
        return None
    if (chest == LABEL_IDS["dress"]).sum() < MIN_BODICE_AREA_CM2 * px_per_cm**2:
        labels[labels == LABEL_IDS["dress"]] = LABEL_IDS["skirt"]
    on_arm = (probabilities[ON_ARM_CHANNEL].numpy() > 0.5) & (labels > 0)
    flags = on_arm * np.uint8(ON_ARM_FLAG)
    groups = _get_tag_groups(tags[path])
    if "outerwear" in groups:
        is_opening = ~on_arm & (np.abs(np.arange(labels.shape[1]) - neck[0]) < OPENING_HALF_WIDTH_CM * px_per_cm)
        layer_flags = np.where(is_opening & ("top" in groups), UNKNOWN_LAYER_FLAG, OUTERWEAR_FLAG).astype(np.uint8)
        flags |= layer_flags * (labels == LABEL_IDS["top"])
    targets = np.zeros(image.shape[:2], np.uint8)
    targets[box.slices] = refine_label_edges(labels | flags, crop)
    return ParserSample(path, targets, box.origin + neck, px_per_cm)


def apply_tags(probabilities: Tensor, tags: Sequence[str]) -> Tensor:
    """Redistribute the clothing in class `probabilities` (C, h, w) among the garments that `tags` name."""
    groups = _get_tag_groups(tags)
    allowed = groups | {"top"} if "outerwear" in groups else groups
    # Catalog photos allow both trousers and a skirt, and need not show either.
    required = groups & ({"dress"} if "trousers" in groups else {"dress", "skirt"})
    is_allowed, is_required = probabilities.new_tensor(
        [[name in names for name in TAGGED_LABELS] for names in (allowed, required)]
    )
    label_ids = [LABEL_IDS[name] for name in TAGGED_LABELS]
    odds = probabilities[label_ids] + 1e-12
    clothing = odds.sum(0)
    if "skirt" not in groups:  # the data set tags many skirts as dresses, which are separated again by position
        odds[TAGGED_LABELS.index("dress")] += odds[TAGGED_LABELS.index("skirt")]
    weights = is_allowed + 1e-6
    for _ in range(TAG_ITERATION_COUNT + 1):
        garments = odds * weights[:, None, None]
        garments *= clothing / garments.sum(0)
        weights = weights * TAG_GAIN ** (is_required * (F.normalize(garments.sum((1, 2)), 1, 0) < MIN_GARMENT_FRACTION))
    return probabilities.index_copy(0, torch.tensor(label_ids), garments)


def _get_tag_groups(tags: Sequence[str]) -> set[str]:
    """Map class names of `labels.SOURCE_NAMES` or `LABELS` to `LABELS` and "outerwear"."""
    return {"outerwear" if tag in OUTERWEAR_NAMES else LABELS[SOURCE_LABEL_IDS.get(tag, 0)] for tag in tags}


def _parse_largest_person(teacher: HumanParser, image: np.ndarray) -> tuple[BoundingBox, Tensor] | None:
    """Return a box of `image` and its class probabilities, on the CPU. A first pass finds the box."""
    frame = BoundingBox.from_shape(image.shape)
    is_person = select_largest_component((teacher(image, frame, DETECTION_PATCH_COUNT)[0] < 0.5).cpu().numpy())
    if is_person.mean() * DETECTION_PATCH_COUNT < 1:
        return None
    cell_px = math.sqrt(is_person.mean() * frame.size.prod() / PERSON_PATCH_COUNT)
    points = frame.get_cell_centers(is_person)
    box = BoundingBox.from_points(points, MARGIN_CELLS * cell_px, image.shape)
    columns, rows = np.maximum(np.round(box.size / cell_px), 1).astype(int)
    x, y = ((points - box.origin) / box.size).T
    is_foreground = np.histogram2d(y, x, bins=[rows, columns], range=[(0, 1), (0, 1)])[0] > 0
    resized_crop = box.crop_and_resize(image, columns * CELL_SIZE_PX, rows * CELL_SIZE_PX)
    pixel_values = to_tensor(resized_crop, teacher.model.device)[None]
    cell_groups = group_background_cells(dilate_array(is_foreground, 1, connectivity=4))
    features = encode(teacher.encoder, teacher.model.config, pixel_values, cell_groups, math.inf)
    return box, teacher.decode_probabilities(image, box, teacher.model.encode_context(features)[0]).cpu()


def _compute_backdrop_log_odds(image: Tensor, is_person: Tensor) -> Tensor:
    """Return the evidence (H, W) for "background" that a plain backdrop in `image` (3, H, W) gives, or else 0."""
    border = image[:, : image.shape[1] // 2, [0, -1]].flatten(1)
    if border.std(1).max() > MAX_BACKDROP_DEVIATION:
        return torch.zeros(is_person.shape)
    distance = linear_step((image - border.mean(1)[:, None, None]).abs().amax(0), *BACKDROP_DISTANCE_RANGE)
    # The backdrop's color is no evidence if the clothing has it too.
    near_odds = BACKDROP_LOG_ODDS_RANGE[0] * ((1 - distance)[is_person].mean() < MAX_BACKDROP_COLOR_FRACTION)
    return near_odds + (BACKDROP_LOG_ODDS_RANGE[1] - near_odds) * distance


def _locate_person(labels: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Estimate the `neck` and `px_per_cm` of a sample from the face in `labels` (H, W), if it has exactly one."""
    faces = labels == LABEL_IDS["face"]
    face = select_largest_component(faces)
    if face.sum() <= MIN_FACE_FRACTION * faces.sum():
        return None
    px_per_cm = math.sqrt(face.sum() / FACE_AREA_CM2)
    if not PERSON_HEIGHT_RANGE_CM[0] < labels.any(1).sum() / px_per_cm < PERSON_HEIGHT_RANGE_CM[1]:
        return None
    return np.argwhere(face).mean(0)[::-1] + np.array([0, FACE_HEIGHT_CM * px_per_cm]), px_per_cm
