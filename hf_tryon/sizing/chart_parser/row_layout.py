"""Parses tables with one size per row."""

import re
from itertools import takewhile

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import MEASUREMENTS, parse_heading
from hf_tryon.sizing.chart_parser.header_splitting import merge_header_rows, split_header
from hf_tryon.sizing.chart_parser.quantities import is_value, parse_open_range, parse_quantity, parse_unit
from hf_tryon.sizing.chart_parser.size_labels import LABEL, is_label, is_lettered_label
from hf_tryon.sizing.chart_parser.table import DELIMITER_HINT, Series, Table, quote_text
from hf_tryon.sizing.chart_parser.tokenizer import Line, count_quantities, split_tokens

MAX_HEADER_DISTANCE = 3  # lines above the first size
MAX_LABEL_TOKENS = 3
_SENTENCE = re.compile(r"[a-z]{5}\.(?: |$)|\b(?:is|are|the|please)\b", re.I)


def parse_row_tables(lines: list[Line]) -> list[Table]:
    tables: list[Table] = []
    pending: list[Line] = []  # the lines since the last size
    for line in lines:
        row = parse_size_row(line)
        heading_counts = [_count_headings(other) for other in pending[-MAX_HEADER_DISTANCE:]] if row else []
        if any(heading_counts):
            header_index = len(pending) - 1 - heading_counts[::-1].index(max(heading_counts))
            header = pending[header_index]
            names = _get_column_names(pending, header_index, line, row)
            title = [*(other.text for other in pending if other is not header), names[0]]
            tables.append(Table(title, [Series(parse_heading(name)) for name in names], lines={header}))
        elif not row or not tables or (pending and not _continues_table(tables[-1], row)):
            if tables and not pending and _is_malformed_row(line):
                _reject_skipped_rows([line])
            pending.append(line)
            continue
        elif pending and row[_find_label_index(tables[-1], row)] in tables[-1].aliases:  # same sizes, new title
            tables.append(Table([other.text for other in pending], [Series(old.heading) for old in tables[-1].series]))
        else:
            _reject_skipped_rows(pending)
        pending = []
        _add_size(tables[-1], line, row)
    return tables


def parse_size_row(line: Line) -> list[str]:
    """Return the cells of `line` if it is a size and its values, and otherwise []."""
    if line.is_delimited:
        is_heading = parse_heading(line.cells[0]).is_measurement and not is_label(line.cells[0])
        has_values = count_quantities(line.cells[1:]) or any(map(parse_open_range, line.cells[1:]))
        has_typo = is_label(line.cells[0]) and any(cell[:1].isdigit() and not is_label(cell) for cell in line.cells)
        return list(line.cells) if (has_values or has_typo) and not is_heading else []
    if match := re.match(rf"(?:size:? )?({LABEL})(?::| [-=](?= \d))? (.*)", line.text, re.I):
        label = match[1]
        values = split_tokens(match[2])
    else:
        tokens = list(takewhile(lambda cell: not is_value(cell), line.cells))
        label = " ".join(tokens).rstrip(":")
        values = line.cells[len(tokens) :]
        is_custom_label = 0 < len(tokens) <= MAX_LABEL_TOKENS and not parse_heading(label).kind
        if not is_custom_label or len(values) < 2 or not all(map(is_value, values)):
            return []
    if len(values) > 2 and set(values[1::2]) <= {"x", "X", "\u00d7"}:
        values = values[::2]
    has_heading = any(parse_heading(cell).is_measurement for cell in values)
    is_prose = has_heading or sum(map(is_value, values)) < len(values) / 2
    return [label, *values] if count_quantities(values) and not is_prose else []


def _reject_skipped_rows(lines: list[Line]) -> None:
    """Between two sizes, a line with several numbers is a size that would otherwise be dropped."""
    for line in lines:
        if len(re.findall(r"\d[\d.]*", line.text)) > 1:
            raise TryOnError(f"Cannot read line {line.number} of the chart, {quote_text(line.text)}. {DELIMITER_HINT}")


def _is_malformed_row(line: Line) -> bool:
    label, _, rest = re.sub("[,;|]", " ", line.text).partition(" ")
    is_empty = line.cells[0] == label and all(map(is_value, line.cells[1:]))
    return is_lettered_label(label) and not is_empty and not re.search(r"[^\W\d]{3}", rest)


def _continues_table(table: Table, row: list[str]) -> bool:
    heading_count = sum(bool(series.heading.text) for series in table.series)
    return len(row) >= heading_count and is_label(row[_find_label_index(table, row)])


def _count_headings(line: Line) -> int:
    if count_quantities(line.cells) if line.is_delimited else _SENTENCE.search(line.text):
        return 0
    return sum(parse_heading(cell).is_measurement for cell in line.cells) or parse_heading(line.text).is_measurement


def _get_column_names(lines: list[Line], header_index: int, first_line: Line, first_row: list[str]) -> list[str]:
    header = lines[header_index]
    column_count = len(first_row)
    subheader = next(filter(_is_subheader, lines[header_index + 1 : header_index + 2]), None)
    if header.is_delimited and first_line.is_delimited:
        names = list(header.cells)
        groups = lines[header_index - 1].cells if header_index else ()
        has_spans = "" in groups or len(set(groups)) < len(groups)
        if subheader:
            names = merge_header_rows(names, subheader.cells, column_count)
        elif any(groups[1:]) and has_spans and len(groups) >= len(names) - 1:
            names = merge_header_rows(groups, names, column_count)
        if _lacks_corner_cell(names, first_row):
            names = ["", *names]
    else:
        names = split_header(header.text, column_count - 1)
        if subheader and (names := names or split_header(header.text, (column_count - 1) // 2)):
            names = merge_header_rows(names, list(filter(None, subheader.cells)), column_count)
        if len(names) != column_count:
            raise TryOnError(
                f"Cannot match the headings on line {header.number} of the chart, {quote_text(header.text)}, to the "
                f"{column_count - 1} numbers on line {first_line.number}. {DELIMITER_HINT}"
            )
    # Taille is the size in French, and the waist in any later column.
    return [names[0], *(f"{name} (waist)" if parse_heading(name).tags == {"taille"} else name for name in names[1:])]


def _is_subheader(line: Line) -> bool:
    cells = list(filter(None, line.cells))
    return len(cells) > 1 and (line.is_delimited or all(map(parse_unit, cells)))


def _lacks_corner_cell(names: list[str], row: list[str]) -> bool:
    if not parse_heading(names[0]).is_measurement or any("size" in parse_heading(name).tags for name in names):
        return False
    return is_lettered_label(row[0]) or sum(map(bool, names)) < sum(map(bool, row))


def _find_label_index(table: Table, row: list[str]) -> int:
    """Return the index of the "Size" column, or else of the first column with a heading or just before it."""
    headings = [series.heading for series in table.series[: len(row)]]
    first = next((index for index, heading in enumerate(headings) if heading.text), 0)
    default = first - 1 if first and row[first - 1] else first
    size_index = next((index for index, heading in enumerate(headings) if heading.kind == "size"), default)
    return 0 if is_lettered_label(row[0]) else size_index


def _add_size(table: Table, line: Line, row: list[str]) -> None:
    label_index = _find_label_index(table, row)
    label = row[label_index]
    label_heading = table.series[label_index].heading
    cells = list(zip(table.series, row, strict=False))
    if "tolerance" in parse_heading(label).tags or label.lower() in ("+/-", "±", "total"):
        return
    if not label or label_heading.kind in ("length", "sleeve", "shoulder"):
        if any(series.heading.kind in MEASUREMENTS and parse_quantity(cell) for series, cell in cells):
            raise TryOnError(f"Line {line.number} of the chart has measurements but no size. Give it a label.")
        return
    # In a short row, any cell may be the missing one.
    is_short = any(
        not line.is_delimited or series.heading.kind in MEASUREMENTS or series.quantities
        for series in table.series[len(row) :]
    )
    if is_short or count_quantities(row[len(table.series) :]):
        raise TryOnError(
            f"Line {line.number} of the chart, size {quote_text(label)}, has {len(row) - 1} cells under "
            f"{len(table.series) - 1} headings. {DELIMITER_HINT}"
        )
    table.lines.add(line)
    table.add_label(label)
    for index, (series, cell) in enumerate(cells):
        heading = series.heading
        if heading.kind == "size":
            table.add_label(label, cell, heading.text)
        elif index != label_index or heading.kind == "neck" or (heading.kind and "size" not in heading.tags):
            series.add_cell(label, cell, line.number)
