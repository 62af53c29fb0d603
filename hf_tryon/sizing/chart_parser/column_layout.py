"""Parses tables with one size per column."""

import re
from dataclasses import dataclass
from itertools import groupby

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import MEASUREMENTS, Heading, parse_heading
from hf_tryon.sizing.chart_parser.quantities import is_value, parse_unit
from hf_tryon.sizing.chart_parser.size_labels import is_label, is_lettered_label
from hf_tryon.sizing.chart_parser.table import DELIMITER_HINT, Series, Table, quote_text
from hf_tryon.sizing.chart_parser.tokenizer import Line, count_quantities

MAX_HEADING_TOKENS = 12  # a longer heading is a sentence, unless the line ends in several numbers
MAX_NON_LABEL_CELLS = 2  # after the first label of a header, such as a tolerance and a grade
MAX_SIZE_CODE_LENGTH = 3  # of an unknown label in capitals, in a line without delimiters
_CORNER = r"measure|point|pom|desc|location|spec|dimension|style"


@dataclass(frozen=True)
class _Header:
    line: Line
    label_indices: list[int]

    @property
    def labels(self) -> list[str]:
        return [self.line.cells[index] for index in self.label_indices]

    @property
    def corner(self) -> str:
        return " ".join(self.line.cells[: self.label_indices[0]])


def parse_column_tables(lines: list[Line]) -> list[Table]:
    tables: list[Table] = []
    header = None
    title: list[str] = []
    for line in lines:
        heading, values = _split_row(line)
        new_header = _parse_header(line, is_first=header is None)
        if header and tables[-1].series and _repeats_in_other_unit(heading, values, header):
            tables[-1].lines.add(line)
        elif header and new_header and not title and _is_other_size_system(new_header, header, tables[-1]):
            _add_labels(tables[-1], header, new_header)
        elif new_header:
            header = new_header
            tables.append(Table([*title, header.corner]))
            _add_labels(tables[-1], header, header)
            title = []
        elif header and heading.kind and count_quantities(values) >= min(2 - line.is_delimited, len(header.labels)):
            if title and any(series.heading == heading for series in tables[-1].series):  # under "Centimetres", say
                tables.append(Table(title, aliases=tables[-1].aliases))
            elif not tables[-1].series:
                tables[-1].title += title
            title = []
            _add_series(tables[-1], header, line)
        else:
            is_named = heading.text and not is_label(heading.text)
            if header and is_named and count_quantities(values) >= len(header.labels):
                tables[-1].unknown_headings.append(heading.text)
            title.append(line.text)
    return tables


def parse_tables_sized_by_measurement(lines: list[Line]) -> list[Table]:
    """Parse a table whose first row is both a measurement and the labels: a shirt's collar or a trouser waist."""
    for index, line in enumerate(lines):
        heading, values = _split_row(line)
        if len(values) > 2 and heading.kind in MEASUREMENTS:
            if heading.kind not in ("neck", "waist"):
                break
            header = Line(0, ("Size", *(re.sub(r'["a-z ]+$', "", cell) for cell in values)), True)
            return parse_column_tables([*lines[:index], header, *lines[index:]])
    return []


def _parse_header(line: Line, is_first: bool) -> _Header | None:
    """Return the size labels of `line`. Numbers after an unknown word are labels only in the first header."""
    cells = line.cells
    indices = [index for index, cell in enumerate(cells) if is_label(cell)]
    if parse_heading(cells[0]).kind == "size":  # after "Size", unknown labels count too
        start = indices[0] if indices and line.is_delimited and not _is_size_name(cells[1], line) else 1
        indices = [index for index in range(start, len(cells)) if _is_size_name(cells[index], line)]
    if not indices or any(parse_heading(cell).is_measurement for cell in cells[indices[0] :]):
        return None
    header = _Header(line, indices)
    corner = parse_heading(header.corner)
    lettered_count = sum(map(is_lettered_label, header.labels))
    if (
        sum(map(bool, cells[indices[0] :])) > len(indices) + MAX_NON_LABEL_CELLS
        or (corner.is_measurement and lettered_count < max(len(indices), 2))
        or (len(indices) == 1 and not is_label(header.labels[0]))
    ):
        return None
    is_lettered = lettered_count > 1 or (lettered_count == len(indices) and line.is_delimited and not corner.text)
    is_neutral_corner = not corner.kind and (not corner.text or corner.unit or re.match(_CORNER, corner.text, re.I))
    is_unknown_corner = is_first and line.is_delimited and not corner.kind
    is_numbered = (is_neutral_corner or is_unknown_corner) and len(indices) > 1 and not lettered_count
    return header if corner.kind == "size" or is_lettered or is_numbered else None


def _is_size_name(cell: str, line: Line) -> bool:
    if is_label(cell):
        return True
    if not cell or parse_heading(cell).kind or parse_unit(cell) or re.match(rf"unit|\+|±|{_CORNER}", cell, re.I):
        return False
    return line.is_delimited or (cell.isupper() and len(cell) <= MAX_SIZE_CODE_LENGTH)


def _is_other_size_system(candidate: _Header, header: _Header, table: Table) -> bool:
    """Return whether a line such as "EU 36 38 40" names the sizes of `header` again, rather than starting a table."""
    name = candidate.line.cells[0]
    is_region = name != header.line.cells[0] and "region" in parse_heading(name).tags
    return len(candidate.labels) == len(header.labels) and (is_region or not table.series)


def _repeats_in_other_unit(heading: Heading, values: list[str], header: _Header) -> bool:
    """Return whether a line such as "cm 46 51 56" repeats the previous measurement."""
    return bool(parse_unit(heading.text) and values) and not set(values) <= set(header.line.cells)


def _add_labels(table: Table, header: _Header, aliases: _Header) -> None:
    table.lines.add(aliases.line)
    for label, alias in zip(header.labels, aliases.labels, strict=True):
        table.add_label(label, alias, aliases.corner)


def _split_row(line: Line) -> tuple[Heading, list[str]]:
    """Return the longest run of values in `line`, and the other cells as its heading."""
    runs = [(is_numeric, list(run)) for is_numeric, run in groupby(line.cells, _is_numeric)]
    values = max((run for is_numeric, run in runs[:0:-1] if is_numeric), key=len, default=[])
    text = " ".join(cell for _, run in runs if run is not values for cell in run if cell)
    ends_in_values = len(values) > 1 and runs[-1][0]
    is_sentence = not line.is_delimited and len(text.split()) > MAX_HEADING_TOKENS and not ends_in_values
    return parse_heading("" if is_sentence else text), values


def _is_numeric(cell: str) -> bool:
    """Also true for a mistyped number, such as 7O or #REF!, so that it is reported and not skipped."""
    return is_value(cell) or (bool(re.match(r"[\d#<>=]", cell)) and not parse_heading(cell).kind)


def _add_series(table: Table, header: _Header, line: Line) -> None:
    heading, values = _split_row(line)
    indices = header.label_indices
    leading_count, trailing_count = (  # of tolerance and grade columns
        sum("tolerance" in parse_heading(cell).tags or cell in ("+/-", "±") for cell in cells)
        for cells in (header.line.cells[: indices[0]], header.line.cells[indices[-1] :])
    )
    expected_count = leading_count + len(indices) + trailing_count
    values = list(filter(None, values))
    if values[0] == "1/2" and len(values) == expected_count + 1:  # "Chest 1/2 49 52 55"
        heading = parse_heading(f"{heading.text} {values.pop(0)}")
    shift = 0 if indices[0] else 1  # for a header without its corner cell
    is_aligned = line.is_delimited and header.line.is_delimited and len(line.cells) > indices[-1] + shift
    unlabelled = (cell for cell, label in zip(line.cells[1:], header.line.cells[1:], strict=False) if not label)
    if is_aligned and not shift and count_quantities(unlabelled) and len(values) > expected_count:
        raise TryOnError(f"Line {header.line.number} of the chart has a column with no size. Give it a label.")
    if len(values) == expected_count and (not line.is_delimited or expected_count == len(indices)):
        values = values[leading_count : leading_count + len(indices)]
    elif is_aligned and not count_quantities(line.cells[len(header.line.cells) + shift :]):
        values = [line.cells[index + shift] for index in indices]
        heading = parse_heading(" ".join(cell for cell in line.cells[: indices[0] + shift] if not is_value(cell)))
    elif heading.kind in MEASUREMENTS:
        raise TryOnError(
            f"Line {line.number} of the chart, {quote_text(heading.text)}, does not have one number for each of the "
            f"{len(indices)} sizes. {DELIMITER_HINT}"
        )
    else:
        return
    table.series.append(Series(heading))
    table.lines.add(line)
    for label, value in zip(header.labels, values, strict=True):
        table.series[-1].add_cell(label, value, line.number)
