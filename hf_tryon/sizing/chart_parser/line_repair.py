"""Restores table rows that copying from a web page has split or concatenated."""

import re
from itertools import groupby

from hf_tryon.sizing.chart_parser.header_classification import parse_heading
from hf_tryon.sizing.chart_parser.header_splitting import split_header
from hf_tryon.sizing.chart_parser.quantities import is_value, parse_quantity
from hf_tryon.sizing.chart_parser.size_labels import is_label, is_lettered_label
from hf_tryon.sizing.chart_parser.tokenizer import Line, count_quantities

MAX_HEADING_TOKENS = 8
MIN_QUANTITY_LINE_FRACTION = 0.25  # of the lines are a lone number if a table has one cell per line
MIN_CONCATENATED_QUANTITIES = 4  # a line with fewer is a sentence


def join_split_rows(lines: list[Line]) -> list[Line]:
    quantity_line_count = count_quantities(line.text for line in lines)
    has_one_cell_per_line = quantity_line_count > max(2, MIN_QUANTITY_LINE_FRACTION * len(lines))
    return _join_single_cells(lines) if has_one_cell_per_line else _join_headings(lines)


def _join_single_cells(lines: list[Line]) -> list[Line]:
    """Join a table with one cell per line: a row is a name and the values that follow it."""
    runs = [list(run) for _, run in groupby(lines, _is_value_line)]
    runs = runs[1:] if _is_value_line(runs[0][0]) else runs
    rows: list[list[Line]] = []
    for names, values in zip(runs[::2], runs[1::2], strict=False):
        corners = [index for index, name in enumerate(names[:-1]) if parse_heading(name.text).kind == "size"]
        if corners and not any(is_label(name.text) for name in names) and parse_heading(names[-1].text).is_measurement:
            width = len(names) - corners[-1]  # with numbered sizes, only the header gives the length of a row
            rows += [*([name] for name in names[:-width]), names[-width:]]
            rows += [values[start : start + width] for start in range(0, len(values), width)]
        else:
            *preceding, name = names
            header = preceding[-len(values) :] if len(preceding) >= len(values) else []
            rows += [[line] for line in preceding[: len(preceding) - len(header)]]
            rows += [[Line(header[0].number, (), False), *header]] if header else []
            rows.append([name, *values])
    rows += [[line] for line in runs[-1]] if len(runs) % 2 else []
    return [Line(row[0].number, tuple(cell.text for cell in row), True) if row[1:] else row[0] for row in rows]


def _is_value_line(line: Line) -> bool:
    """Also true for a mistyped number, such as 5O or 51..5, so that it is reported and does not end the table."""
    return is_value(line.text) or bool(re.fullmatch(r"O?\d[\dO., ]*", line.text) and not is_label(line.text))


def _join_headings(lines: list[Line]) -> list[Line]:
    """Join each line of values to a heading or label that is alone on the previous line."""
    joined: list[Line] = []
    for line in lines:
        if joined and all(map(is_value, line.cells)) and _is_row_name(joined[-1]):
            name = joined.pop()
            values = line.cells[1:] if line.is_delimited and not line.cells[0] else line.cells
            line = Line(name.number, (name.text, *values), line.is_delimited)
        joined.append(line)
    return joined


def _is_row_name(line: Line) -> bool:
    if len(line.cells) > MAX_HEADING_TOKENS or count_quantities(line.cells[1:]):
        return False
    heading = parse_heading(line.text)
    is_one_heading = heading.is_measurement and "size" not in heading.tags and split_header(line.text, 1)
    return bool(is_one_heading) or is_lettered_label(line.text)


def split_concatenated_rows(lines: list[Line]) -> list[Line]:
    """Split a table that is on one line: "Size S M Chest 49 52 Length 68 70"."""
    result = []
    for line in lines:
        if line.is_delimited or count_quantities(line.cells) < MIN_CONCATENATED_QUANTITIES:
            result.append(line)
            continue
        rows: list[list[str]] = []
        previous_type = None
        follows_corner = False
        for cell in line.cells:
            is_mistyped = previous_type == "label" and cell[0].isdigit() and not is_lettered_label(cell)
            is_number = is_mistyped or parse_quantity(cell)
            token_type = "number" if is_number else "label" if is_lettered_label(cell) else "word"
            is_corner = parse_heading(cell).kind == "size"
            if is_corner or (previous_type, token_type) == ("word", "label"):
                starts_row = not follows_corner
            else:
                starts_row = token_type not in (previous_type, "number")
            if starts_row or not rows:
                rows.append([])
            rows[-1].append(cell)
            previous_type = token_type
            follows_corner = is_corner
        result += [Line(line.number, tuple(row), False) for row in rows]
    return result
