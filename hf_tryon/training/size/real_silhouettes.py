"""Pairs from real silhouettes. No photo shows a second size, so only lengths change, and grading is the target."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from rich.progress import track

from hf_tryon.body.person_boxes import get_upper_body_box
from hf_tryon.errors import TryOnError
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.data_files import list_labelled_photos, read_label_names
from hf_tryon.training.size.pair_format import PX_PER_CM, LabelledFrame, Pair

TOP_NAMES = {"t-shirt", "shirt", "blouse", "sweater", "sweatshirt", "top", "jumper", "hoodie"}
COVERING_NAMES = {"coat", "jacket", "blazer", "cardigan", "cape", "dress", "suit", "vest", "scarf"}
PAIRS_PER_PHOTO = 6
MIN_LENGTH_CM = 35  # a shorter top or sleeve cannot be shortened by `LENGTH_CHANGE_RANGE_CM`
MIN_SLEEVE_CM = 5
LENGTH_CHANGE_RANGE_CM = (-8, -4), (14, 6)  # the minimum and maximum change of length and sleeve


def create_street_pairs(
    pipe: TryOnPipeline, street_directory: Path, directory: Path, photo_count: int, seed: int = 0
) -> list[Pair]:
    """Create pairs from the first `photo_count` labelled photos that show an uncovered top."""
    names = np.array(read_label_names(street_directory))
    photos = []
    for path in list_labelled_photos(street_directory):
        class_names = set(names[np.unique(np.asarray(Image.open(path.with_suffix(".png"))))])
        if class_names & TOP_NAMES and not class_names & COVERING_NAMES:
            photos.append(path)
    random = np.random.default_rng(seed)
    pairs = []
    for photo in track(photos[:photo_count], "Parsing"):
        name = f"shots/street-{photo.stem}.npz"
        if (directory / name).exists() or _save_frame(pipe, photo, directory / name):
            changes_cm = random.uniform(*LENGTH_CHANGE_RANGE_CM, (PAIRS_PER_PHOTO, 2)).tolist()
            pairs += [Pair(name, let_out_cm=change_cm) for change_cm in changes_cm]
    return pairs


def _save_frame(pipe: TryOnPipeline, photo: Path, path: Path) -> bool:
    try:
        person = pipe.person(photo)
        box = get_upper_body_box(person.pose, person.image.shape)
        frame = LabelledFrame.from_person(person, box, PX_PER_CM / person.pose.px_per_cm, GarmentSize(), None)
        measurements: dict[str, Any] = frame.mask_frame.outline.measure_top(frame.body, frame.mask_frame.cm_per_unit)
        size = GarmentSize(**measurements)
    except TryOnError:  # no person was detected, or the measurements are out of range
        return False
    if is_usable := bool(size.length and size.length > MIN_LENGTH_CM and (size.sleeve or np.inf) > MIN_SLEEVE_CM):
        replace(frame, size=size).save_file(path)
    return is_usable
