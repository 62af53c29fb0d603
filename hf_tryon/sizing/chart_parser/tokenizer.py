"""Splits text into lines of cells, separated by tabs, bars, semicolons, commas, slashes or spaces."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.quantities import QUANTITY, normalize_text, parse_quantity
from hf_tryon.sizing.chart_parser.size_labels import LABEL, LETTERED_LABEL, REGION, is_label

MAX_LINE_LENGTH = 5000  # a longer line is skipped
MAX_TOKEN_COUNT = 5000  # bounds the parsing time
MAX_RANGE_RATIO = 1.6  # "20 - 52" is two numbers with a missing cell between them
_TOKEN = re.compile(rf"(?:{LETTERED_LABEL}|{QUANTITY}|{LABEL})(?= |$)|\S+", re.I)
_CSV_HEADER = re.compile(r'^(?:[^\s,;|:]+ ){0,2}[^\s,;|]*[^\s\d,;|],"?[^\W\d]', re.M)
_QUOTED_CELL = re.compile(r'(?:^|(?<=[,;\t]))"(?=\w)(?:[^"]|""){0,200}"(?=[,;\t]|$)', re.M)


@dataclass(frozen=True)
class Line:
    """If `is_delimited`, a cell's index is its column. Otherwise the cells are words, quantities and labels."""

    number: int
    cells: tuple[str, ...]
    is_delimited: bool

    @property
    def text(self) -> str:
        return " ".join(filter(None, self.cells))


def count_quantities(cells: Iterable[str]) -> int:
    return sum(parse_quantity(cell) is not None for cell in cells)


def split_tokens(text: str) -> tuple[str, ...]:
    """Split at spaces, except inside a quantity such as 20 1/2 in or a label such as Extra Large."""
    tokens: list[str] = []
    for match in _TOKEN.finditer(text):
        start, _, end = map(parse_quantity, match[0].partition(" - "))
        has_missing_cell = start and end and not start.low < end.low < MAX_RANGE_RATIO * start.low
        tokens += re.split(" (-) ", match[0]) if has_missing_cell else [match[0]]
    regional_indices = [index for index, token in enumerate(tokens) if re.fullmatch(rf"{REGION} \d+", token, re.I)]
    if regional_indices == [0]:  # in "UK 8 10 12", UK is the heading
        tokens[:1] = tokens[0].split()
    return tuple(tokens)


def split_lines(text: str) -> list[Line]:
    """Return the lines that have a letter, a digit or a lone dash."""
    text = "\n".join(text.splitlines())
    if len(re.findall(r"\w{1,20}|[^\w\s]{1,20}", text)) > MAX_TOKEN_COUNT:
        raise TryOnError("The text is too long for a size chart. Keep only the table for your garment.")
    text = _QUOTED_CELL.sub(lambda match: match[0].replace("\n", " "), text)
    is_csv = bool(_CSV_HEADER.search(text))  # then 36,88 is two cells, not a decimal
    lines: list[Line] = []
    for number, raw_text in enumerate(text.split("\n"), 1):
        if len(raw_text) <= MAX_LINE_LENGTH:
            content = re.sub(r"^(?:[•·*>]|#+ |- (?=\D))\s*", "", normalize_text(raw_text))
            column_count = len(lines[-1].cells) if lines and lines[-1].is_delimited else 0
            cells = _split_after_colon(content) or _split_delimited(raw_text, is_csv, column_count)
            lines.append(Line(number, cells or split_tokens(content), is_delimited=bool(cells)))
    return [line for line in lines if re.search(r"[^\W_]", line.text) or line.cells == ("-",)]


def _split_after_colon(text: str) -> tuple[str, ...]:
    """Return the cells of "Chest: 49, 52, 55" or "Size: S/M/L"."""
    name, _, rest = text.partition(":")
    cells = [cell.strip() for cell in re.split(", |;" if re.search(", |;", rest) else "[,/]", rest)]
    is_one_cell = len(cells) == 1 or (len(cells) == 2 and (parse_quantity(rest.strip()) or is_label(rest.strip())))
    return (name, *cells) if not is_one_cell and (all(map(parse_quantity, cells)) or all(map(is_label, cells))) else ()


def _split_delimited(text: str, is_csv: bool, column_count: int) -> tuple[str, ...]:
    """Return the split that yields the most quantities, or () if the line has no delimiter.

    A split into the previous line's `column_count` cells is always valid, so that a mistyped cell is reported.
    """
    candidates = [(text.replace(" | ", " / "), "\t")]  # between tabs, a bar separates the two units of one cell
    candidates += [(text.strip().removeprefix("|").removesuffix("|"), "|"), (text, ";")]
    if is_csv or re.search(r"(?<!\d),|,(?!\d)|\d,[\d.]+,\d", text):  # not only decimal commas
        candidates.append((text, ","))
    if text.count(" / ") > 1 and not re.search(r"[\t|;]| / [^/]*\d[^/]*[a-zA-Z]{5}", text):
        candidates.append((text.replace(" / ", "\t"), "\t"))
    splits = [
        tuple(map(normalize_text, next(csv.reader([candidate], delimiter=delimiter, skipinitialspace=True))))
        for candidate, delimiter in candidates
        if delimiter in candidate
    ]
    splits = [
        cells for cells in splits if len(cells) == column_count or (cells[1:] and not any(map(_contains_row, cells)))
    ]
    return max(splits, key=count_quantities, default=())


def _contains_row(cell: str) -> bool:
    """Return whether `cell` ends in two quantities, which means that the delimiter was only punctuation."""
    last_tokens = split_tokens(cell)[-2:]
    return count_quantities(last_tokens) == 2 and "1/2" not in last_tokens and not parse_quantity(cell)
