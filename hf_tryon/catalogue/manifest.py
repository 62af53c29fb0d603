"""Parses the manifest, a CSV file as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hf_tryon.errors import TryOnError
from hf_tryon.media import read_text
from hf_tryon.sizing.measurements import BODY_LIMITS_CM

MAX_MANIFEST_BYTES = 10_000_000
MAX_TITLE_LINES = 50  # above the header
DELIMITERS = ",;\t|"
EXTRA_GARMENT_COLUMNS = ("garment2", "garment3")
COLUMNS = (
    "person", "garment", *EXTRA_GARMENT_COLUMNS, "name", "category", "back", "who", "tuck", "layering", "keep_mask",
    "seed", "chart", "unit", "size", "worn", "height", "chest", "waist", "hip", "inseam", "neck", "fit", "stretch",
)  # fmt: skip
COLUMN_SYNONYMS = {
    "people": "person",
    "garment1": "garment",
    "keepmask": "keep_mask",
    "sizechart": "chart",
    "to": "size",
    "target": "size",
    "output": "name",
}
HEADING_UNIT = re.compile(r"[\W_]+(?:in[ _])?(c?m|in|inch(?:es)?)\W*$", re.I)
EMPTY_VALUES = ("", "-", "n/a", "na", "none", "null", "nan")


@dataclass(frozen=True)
class Row:
    """The non-empty `cells` of a row, by column. `error` is set if the row is malformed."""

    line: int
    cells: dict[str, str]
    error: str = ""


def read_manifest(path: Path) -> tuple[list[Row], list[str]]:
    """Return the rows below the header, and the headings that match no column."""
    lines = io.StringIO(read_text(path, MAX_MANIFEST_BYTES), newline=None).readlines()
    header_index, delimiter = _find_header(lines, path.name)
    (_, headings), *records = _parse_records(lines, header_index, delimiter, path.name)
    columns = [_match_column(heading) for heading in headings]
    for column in COLUMNS:
        if columns.count(column) > 1:
            raise TryOnError(f"{path.name} has more than one {column} column. Keep one.")
    extra_cells_error = f"The row has more cells than the header. Quote any cell that contains {delimiter!r}."
    rows = []
    for line, cells in records:
        values = {
            column: _append_unit(cell, column, heading)
            for heading, column, cell in zip(headings, columns, cells, strict=False)
            if column and cell.casefold() not in EMPTY_VALUES
        }
        is_comment = cells[:1] and re.match(r"#(?: |$)|```", cells[0])
        if values and cells != headings and not is_comment:
            rows.append(Row(line, values, extra_cells_error if any(cells[len(headings) :]) else ""))
    if not rows:
        raise TryOnError(f"{path.name} has no rows under its header.")
    return rows, [heading for heading, column in zip(headings, columns, strict=True) if heading and not column]


def _match_column(heading: str) -> str | None:
    """For example, "Person photo", "Height (cm)" and "sizes" match person, height and size."""
    word = re.sub(r"[\W_]", "", HEADING_UNIT.sub("", heading).casefold())
    word = re.sub(r"(?:photo|image|picture|file|path|cm)s?$", "", word)
    candidates = (word, word.removesuffix("s"), COLUMN_SYNONYMS.get(word))
    return next((candidate for candidate in candidates if candidate in COLUMNS), None)


def _append_unit(cell: str, column: str, heading: str) -> str:
    """Give a measurement that has no unit the unit of its `heading`, as in "Chest (in)"."""
    unit = column in BODY_LIMITS_CM and HEADING_UNIT.search(heading)
    return cell + unit[1] if unit and re.fullmatch(r"[\d.,/ ¼-¾]+", cell) else cell


def _find_header(lines: list[str], file_name: str) -> tuple[int, str]:
    """Return the index of the header line and its delimiter."""
    for index, line in enumerate(lines[:MAX_TITLE_LINES]):
        for delimiter in DELIMITERS:
            columns = set(map(_match_column, line.split(delimiter)))
            if "person" in columns and columns & {"garment", "chart"}:
                return index, delimiter
    raise TryOnError(f"{file_name} has no header. Start it with the column names: person,garment,chart,size")


def _parse_records(lines: list[str], start: int, delimiter: str, file_name: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each record from `lines[start]` on."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip().strip('"\u200b\ufeff') for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise TryOnError(f"Cannot read line {line} of {file_name}: {error}. Check its quotation marks.") from error
