"""Readers for the training data directory. docs/training.md gives its layout."""

import csv
import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from hf_tryon.errors import TryOnError
from hf_tryon.media import INPUT_IMAGE_SUFFIXES, list_files, read_text

MAX_TEXT_BYTES = 100_000_000
# The first pattern that matches a catalog name gives the garment's kind. A knee-length kurta is worn as a dress is.
# Kurtis and tunics are between a top and a dress, so their photos are not used.
CATALOG_KINDS = {
    r"kurti|tunic|dupatta": None,
    r"kurta|\bdress(es)?$": "dress",
    r"jacket|blazer|coat|cardigan|shrug": "outerwear",
    r"shirt|top|tee|blouse|sweater|jumper|jersey|hoodie": "top",
}


def list_photos(directory: Path) -> list[Path]:
    return list_files(directory, INPUT_IMAGE_SUFFIXES)


def list_labelled_photos(street_directory: Path) -> list[Path]:
    """List the photos of `street_directory/labelled`. Each must have a label map, which is the PNG of its name."""
    paths = [path for path in list_photos(street_directory / "labelled") if path.suffix.lower() != ".png"]
    if not paths:
        raise TryOnError(f"{street_directory.parent} has no photos in street/labelled. See docs/training.md.")
    for path in paths:
        if not path.with_suffix(".png").is_file():
            raise TryOnError(f"{path} has no label map {path.with_suffix('.png').name}. See docs/training.md.")
    return paths


def read_label_names(street_directory: Path) -> list[str]:
    path = street_directory / "label_names.json"
    if not path.is_file():
        raise TryOnError(f"{path} is missing. It must list the class names. See docs/training.md.")
    try:
        return [name.strip().lower() for name in json.loads(read_text(path, MAX_TEXT_BYTES))]
    except (ValueError, TypeError, AttributeError) as error:
        raise TryOnError(f"{path} must be a JSON list of class names: {error}") from error


def read_label_map(photo_path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Read a photo's grayscale or palette PNG of class indices, and check that it has `shape` (height, width)."""
    path = photo_path.with_suffix(".png")
    try:
        source_ids = np.asarray(Image.open(path))
    except OSError as error:
        raise TryOnError(f"The label map {path} cannot be read: {error}") from error
    if source_ids.shape != shape:
        raise TryOnError(f"The label map {path} has shape {source_ids.shape}. It must have one channel and {shape}.")
    return source_ids.astype(np.uint8)


def read_street_tags(street_directory: Path) -> dict[Path, tuple[str, ...]]:
    tags = _read_columns(street_directory / "unlabelled_tags.csv", "photo", "tags")
    paths = list_photos(street_directory / "unlabelled")
    return {path: tuple(tags[path.stem].lower().split()) for path in paths if tags.get(path.stem)}


def read_catalog_kinds(catalog_directory: Path) -> dict[Path, str]:
    """Return "top", "outerwear" or "dress" for each photo whose name in `index.csv` identifies the garment."""
    kinds = {
        file: next((kind for pattern, kind in CATALOG_KINDS.items() if re.search(pattern, name.strip().lower())), None)
        for file, name in _read_columns(catalog_directory / "index.csv", "file", "name").items()
    }
    return {catalog_directory / file: kind for file, kind in kinds.items() if kind}


def collect_in_threads[Input, Output](function: Callable[[Input], Output], inputs: Iterable[Input]) -> list[Output]:
    with ThreadPoolExecutor(torch.get_num_threads()) as executor:
        return list(executor.map(function, inputs))


def _read_columns(path: Path, key_column: str, value_column: str) -> dict[str, str]:
    """Read two columns of an optional CSV file."""
    if not path.is_file():
        return {}
    reader = csv.DictReader(read_text(path, MAX_TEXT_BYTES).splitlines(), restval="")
    if not {key_column, value_column} <= set(reader.fieldnames or ()):
        raise TryOnError(f"{path} must have the columns {key_column},{value_column}; it has {reader.fieldnames}.")
    return {row[key_column]: row[value_column] for row in reader}
