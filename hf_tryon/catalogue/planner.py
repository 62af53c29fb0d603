"""Expands manifest rows into tasks: resolves wildcards and size lists, and names each image."""

import glob
import hashlib
import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from hf_tryon.catalogue.manifest import EXTRA_GARMENT_COLUMNS, Row
from hf_tryon.catalogue.tasks import GarmentSpec, Outcome, PersonSpec, Task
from hf_tryon.errors import TryOnError
from hf_tryon.media import IMAGE_SUFFIXES, INPUT_IMAGE_SUFFIXES, MAX_IMAGE_BYTES, validate_input_file
from hf_tryon.options import (
    CATEGORIES,
    LAYERING_MODES,
    TUCK_MODES,
    parse_fraction,
    parse_person_index,
    parse_whole_number,
    validate_option,
)
from hf_tryon.sizing.chart import SizeChart
from hf_tryon.sizing.ease import FitOptions
from hf_tryon.sizing.lengths import parse_length

MAX_IMAGE_COUNT = 200_000
MAX_NAME_PART_BYTES = 56  # four parts, a digest and a suffix fit in a file name of 255 bytes
NAME_DIGEST_LENGTH = 8
WINDOWS_RESERVED_NAMES = r"con|prn|aux|nul|com\d|lpt\d"
PATH_COLUMNS = {"person", "garment", "back", "chart", "keep_mask", *EXTRA_GARMENT_COLUMNS}
SUGGESTED_SIZE = "suggested"


@dataclass
class Entry:
    """A line of the report with its task, which is None for an invalid row.

    Attributes:
        row_key: Identifies the manifest row across runs, even while its other cells are invalid.
        base_name: The file name without a digest, if another task has the same one.
    """

    outcome: Outcome
    row_key: str
    task: Task | None = None
    chart_notes: tuple[str, ...] = ()
    base_name: str | None = None


class Planner:
    """Plans the images of the manifest at `manifest_path`.

    Args:
        suffix: The extension of images whose `name` cell has none.
        is_result: Identifies earlier results, which wildcards skip.

    Attributes:
        input_paths: Every file that the rows refer to, including invalid rows.
    """

    def __init__(self, manifest_path: Path, suffix: str, is_result: Callable[[Path], bool]) -> None:
        self.input_paths = {manifest_path}
        self._manifest_name = manifest_path.name
        self._base_directory = manifest_path.parent
        self._suffix = suffix
        self._is_result = is_result
        self._read_chart = cache(SizeChart.read)
        self._get_paths = cache(self._expand_paths)

    def plan_entries(self, rows: list[Row]) -> list[Entry]:
        entries: list[Entry] = []
        for row in rows:
            for column in row.cells.keys() & PATH_COLUMNS:
                self.input_paths.update(self._get_paths(row.cells[column]))
            person, garment, size = (row.cells.get(column, "") for column in ("person", "garment", "size"))
            row_key = ascii((self._manifest_name, row.cells.get("name") or (person, garment)))
            try:
                entries += list(self._expand_row(row, row_key, MAX_IMAGE_COUNT - len(entries)))
            except TryOnError as error:
                entries.append(Entry(Outcome(row.line, person, garment, size, "failed", message=str(error)), row_key))
        _disambiguate_names(entries)
        return entries

    def _expand_row(self, row: Row, row_key: str, max_image_count: int) -> Iterator[Entry]:
        _validate_row(row)
        cells = row.cells
        chart = self._read_chart(self._get_path(cells["chart"]), cells.get("unit")) if "chart" in cells else None
        worn = chart[cells["worn"]] if chart and "worn" in cells else None
        size_fields = _parse_lengths(cells, "height", "chest")
        back_path = str(self._get_path(cells["back"])) if "back" in cells else None
        keep_mask_path = str(self._get_path(cells["keep_mask"])) if "keep_mask" in cells else None
        who = parse_person_index(cells.get("who", 0))
        category = cells.get("category", "auto").lower()
        people = self._get_image_paths(cells["person"])
        garment_columns = [column for column in ("garment", *EXTRA_GARMENT_COLUMNS) if column in cells]
        if garment_columns:
            validate_option("category", category, CATEGORIES)
        garment_lists = [self._get_image_paths(cells[column]) for column in garment_columns]
        labels = _parse_size_labels(chart, cells.get("size", "all")) if chart else [""]
        options = _parse_options(cells, chart, is_suggested=labels == [SUGGESTED_SIZE])
        counts = len(people), math.prod(map(len, garment_lists)), len(labels)
        if math.prod(counts) > max_image_count:
            raise TryOnError(f"This row exceeds the limit of {MAX_IMAGE_COUNT:,} images a manifest. Split the file.")
        for person, garments, label in product(people, product(*garment_lists), labels):
            garment_source = None
            if garments:
                garment_source = GarmentSpec(str(garments[0]), category, back_path, tuple(map(str, garments[1:])))
            task = Task(PersonSpec(str(person), who, keep_mask_path), garment_source, options=options)
            if chart:
                sizes = {"target": chart[label]} if label in chart else {"candidate_sizes": tuple(chart.items())}
                task = replace(task, worn=worn, **size_fields | sizes)
            parts = zip((person.stem, "-".join(path.stem for path in garments), label), counts, strict=True)
            name_parts = [part for part, count in parts if "name" not in cells or count > 1]
            file_name = self._create_file_name(cells.get("name", ""), name_parts)
            garment_text = " + ".join(map(self._format_path, garments))
            outcome = Outcome(row.line, self._format_path(person), garment_text, label, file=file_name)
            yield Entry(outcome, row_key, task, chart.notes if chart else ())

    def _expand_paths(self, cell: str) -> list[Path]:
        """The file that `cell` names, or else the images in that directory or matching that pattern."""
        if not os.path.exists(self._base_directory / cell):
            cell = os.path.expanduser(cell.replace("\\", "/"))
            # macOS may decompose the accents of a file name, and other file systems tell the two forms apart.
            spellings = cell, unicodedata.normalize("NFC", cell), unicodedata.normalize("NFD", cell)
            cell = next(filter(self._has_match, spellings), cell)
        path = Path(os.path.abspath(self._base_directory / cell))
        if os.path.isdir(path):
            cell = os.path.join(glob.escape(cell), "*")
        elif os.path.exists(path) or not re.search(r"[*?]", cell):
            return [path]
        paths = (Path(os.path.abspath(self._base_directory / match)) for match in self._match_pattern(cell))
        return [path for path in paths if path.suffix.lower() in INPUT_IMAGE_SUFFIXES and not self._is_result(path)]

    def _has_match(self, cell: str) -> bool:
        return os.path.exists(self._base_directory / cell) or any(self._match_pattern(cell))

    def _match_pattern(self, pattern: str) -> list[str]:
        """The extension matches in either case, because cameras write .JPG."""
        stem, suffix = os.path.splitext(pattern)
        if suffix[1:].isalpha():
            suffix = "".join(f"[{letter}{letter.swapcase()}]" for letter in suffix)
        return sorted(glob.glob(stem + suffix, root_dir=self._base_directory, recursive=True))

    def _get_image_paths(self, cell: str) -> list[Path]:
        if not (paths := self._get_paths(cell)):
            raise TryOnError(f"No photo matches {cell}. Paths are relative to the manifest's directory.")
        if len(paths) == 1:
            validate_input_file(paths[0], MAX_IMAGE_BYTES)
        return paths

    def _get_path(self, cell: str) -> Path:
        if len(paths := self._get_paths(cell)) != 1:
            raise TryOnError(f"{cell} must name one file.")
        return paths[0]

    def _format_path(self, path: Path) -> str:
        return str(path.relative_to(self._base_directory) if path.is_relative_to(self._base_directory) else path)

    def _create_file_name(self, name_cell: str, parts: list[str]) -> str:
        stem, suffix = os.path.splitext(name_cell)
        if suffix.lower() not in IMAGE_SUFFIXES:
            stem, suffix = name_cell, self._suffix
        safe_parts = filter(None, map(_sanitize_name, (stem, *parts)))
        stem = "_".join(part.encode()[:MAX_NAME_PART_BYTES].decode(errors="ignore") for part in safe_parts) or "picture"
        return f"{stem}_{suffix}" if re.fullmatch(WINDOWS_RESERVED_NAMES, stem, re.IGNORECASE) else stem + suffix


def _sanitize_name(text: str) -> str:
    """Keep only letters with their accents, digits, - and _, so that no cell can address another directory."""
    text = unicodedata.normalize("NFC", text)
    marks = "".join(character for character in text if unicodedata.category(character) in ("Mn", "Mc"))
    return "-".join(re.findall(rf"[\w-][\w{marks}-]*", text)).strip("-")


def _validate_row(row: Row) -> None:
    if row.error:
        raise TryOnError(row.error)
    if "person" not in row.cells:
        raise TryOnError("The row has no person. Give the path of their photo.")
    if "chart" not in row.cells and row.cells.keys() & {"size", "worn"}:
        raise TryOnError("The row has a size but no chart. Give the path of the size chart.")
    if not row.cells.keys() & {"garment", "chart", *EXTRA_GARMENT_COLUMNS}:
        raise TryOnError("The row has no garment. Give its photo, or a chart and a size.")


def _parse_size_labels(chart: SizeChart, cell: str) -> list[str]:
    if cell in chart and not all(word in chart for word in cell.split()):  # "Extra Large", but not "S M"
        return [chart.label(cell)]
    if cell.lower() == SUGGESTED_SIZE:
        return [SUGGESTED_SIZE]
    if cell.lower() in ("all", "*"):
        return list(chart)
    names = re.split(r"[,;|\n]" if re.search(r"[,;|\n]", cell) else r"[\s/]", cell)
    return list(dict.fromkeys(chart.label(name.strip()) for name in names if name.strip())) or [chart.label(cell)]


def _parse_options(cells: dict[str, str], chart: SizeChart | None, is_suggested: bool) -> tuple[tuple[str, Any], ...]:
    """The pipeline's keyword arguments that the row sets and that apply to it, in a fixed order."""
    options: dict[str, Any] = {"seed": parse_whole_number("seed", cells.get("seed", 0)) or None}
    for column, choices in (("tuck", TUCK_MODES), ("layering", LAYERING_MODES)):
        value = cells.get(column, "auto").lower()
        validate_option(column, value, choices)
        options[column] = None if value == "auto" else value
    if chart:
        options |= _parse_lengths(cells, "waist", "hip", "inseam", "neck")
        options["stretch"] = parse_fraction("stretch", cells["stretch"]) if "stretch" in cells else None
        options["fit"] = cells["fit"].lower() if is_suggested and "fit" in cells else None
        fit_options = FitOptions(options["fit"] or "regular", options["stretch"])
        if not is_suggested:  # a recommendation infers the stretch itself, in order to report that
            options["stretch"] = fit_options.resolve_stretch(chart).stretch
    return tuple((name, value) for name, value in options.items() if value is not None)


def _parse_lengths(cells: dict[str, str], *columns: str) -> dict[str, Any]:
    return {column: parse_length(cells[column], column) for column in columns if column in cells}


def _disambiguate_names(entries: list[Entry]) -> None:
    """Append a digest, independent of the row order, to each file name that different tasks share."""
    tasks_by_name: dict[str, set[Task | None]] = defaultdict(set)
    for entry in entries:
        tasks_by_name[entry.outcome.file.casefold()].add(entry.task)
    for entry in entries:
        if entry.task and len(tasks_by_name[entry.outcome.file.casefold()]) > 1:
            entry.base_name = entry.outcome.file
            stem, suffix = os.path.splitext(entry.base_name)
            digest = hashlib.sha256(entry.task.serialize(Path).encode()).hexdigest()
            entry.outcome.file = f"{stem}_{digest[:NAME_DIGEST_LENGTH]}{suffix}"


def remove_name_digest(file_name: str) -> str:
    return re.sub(rf"_[0-9a-f]{{{NAME_DIGEST_LENGTH}}}(?=\.\w+$)", "", file_name)
