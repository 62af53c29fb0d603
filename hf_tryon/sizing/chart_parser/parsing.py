"""Runs the parser's steps and merges all tables into one chart. Values that are given twice must agree."""

from collections import defaultdict
from dataclasses import dataclass, field

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser import children
from hf_tryon.sizing.chart_parser.column_layout import parse_column_tables, parse_tables_sized_by_measurement
from hf_tryon.sizing.chart_parser.file_formats import strip_markup
from hf_tryon.sizing.chart_parser.header_classification import fold_text, parse_heading
from hf_tryon.sizing.chart_parser.line_repair import join_split_rows, split_concatenated_rows
from hf_tryon.sizing.chart_parser.list_layout import parse_list
from hf_tryon.sizing.chart_parser.normalization import (
    normalize_body_measurement,
    normalize_garment_measurements,
    validate_order,
)
from hf_tryon.sizing.chart_parser.quantities import are_equivalent
from hf_tryon.sizing.chart_parser.row_layout import parse_row_tables, parse_size_row
from hf_tryon.sizing.chart_parser.size_labels import canonicalize_label
from hf_tryon.sizing.chart_parser.table import Table, quote_text
from hf_tryon.sizing.chart_parser.table_classification import (
    classify_table,
    find_subject,
    get_title,
    merge_bounds,
    resolve_heights,
)
from hf_tryon.sizing.chart_parser.tokenizer import Line, split_lines
from hf_tryon.sizing.chart_parser.units import Measurement, find_stated_unit
from hf_tryon.sizing.measurements import BODY_LIMITS_CM, Interval

MAX_TABLE_COUNT = 20
SAME_UNIT_TOLERANCE_CM = 0.5
ESSENTIAL_MEASUREMENTS = ("chest", "length", "sleeve")  # a conflict in any other is a note, not an error
NO_CHART_MESSAGE = (
    "Found no size chart. It needs size labels and named measurements, "
    "such as the lines 'Size, Chest width, Length' and 'M, 52, 70'."
)
NO_HEADER_MESSAGE = "The chart has no header to name its numbers. Add a first line such as 'Size, Chest width, Length'."

IntervalsByLabel = dict[str, dict[str, Interval]]


@dataclass
class ParsedChart:
    """`garment` and `body` hold intervals in cm, by size label and then by name. Girths are circumferences."""

    garment: IntervalsByLabel = field(default_factory=dict)
    body: IntervalsByLabel = field(default_factory=dict)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _spellings: dict[str, str] = field(default_factory=dict)

    def resolve_label(self, label: str) -> str:
        """Return the first spelling of the size `label`."""
        return self._spellings.setdefault(canonicalize_label(label), label)


def parse_chart(text: str, unit: str | None) -> ParsedChart:
    """Parse `text`, or raise TryOnError. `unit` applies to numbers that state none."""
    text = strip_markup(text)
    lines = join_split_rows(split_lines(text))
    if evidence := children.find_age_labels(text):
        raise TryOnError(children.format_rejection(evidence))
    tables = _find_tables(lines)
    table_lines = set().union(*(table.lines for table in tables))
    prose = fold_text("\n".join(line.text for line in lines if line not in table_lines))
    chart = ParsedChart()
    garment = defaultdict(list)
    body = defaultdict(list)
    adult_tables = _select_adult_tables(tables, chart.notes)
    for table in adult_tables:
        context = "\n".join([prose, *(fold_text(series.heading.text) for series in table.series)])
        hints = list(filter(None, [unit, find_stated_unit(fold_text("\n".join(table.title))), find_stated_unit(prose)]))
        classified = classify_table(table, find_subject(prose) if len(tables) == 1 else None, hints, context)
        for label, aliases in table.aliases.items():
            chart.aliases.setdefault(chart.resolve_label(label), []).extend(aliases)
        for measurement in classified.garment + classified.body:
            chart.notes += validate_order(measurement)
        for name, measurement in normalize_garment_measurements(classified.garment, context):
            garment[name].append(measurement)
        for measurement in classified.body:
            body[measurement.heading.kind or ""].append(normalize_body_measurement(measurement))
        unknown = [*table.unknown_headings, *(series.heading.text for series in table.get_series(None))]
        chart.notes += classified.notes
        chart.notes += [f"{quote_text(text)} was left out: it is not a known measurement." for text in unknown if text]
    for name, measurements in garment.items():
        for label, interval in _merge_measurements(chart, name, measurements).items():
            chart.garment.setdefault(label, {})[name] = interval
    for name, measurements in body.items():
        for label, interval in _merge_measurements(chart, name, measurements).items():
            if BODY_LIMITS_CM[name][0] <= interval.low <= interval.high <= BODY_LIMITS_CM[name][1]:
                chart.body.setdefault(label, {})[name] = interval
            else:
                chart.notes.append(f"The wearer's {name} for size {quote_text(label)} was left out: it fits no adult.")
    if not chart.garment and not chart.body:
        raise TryOnError(" ".join([NO_CHART_MESSAGE, *chart.notes[-1:]]))
    return chart


def _find_tables(lines: list[Line]) -> list[Table]:
    tables = (
        _find_grids(lines)
        or _drop_empty(parse_tables_sized_by_measurement(lines))
        or _find_grids(split_concatenated_rows(lines))
        or _drop_empty(parse_list(lines))
    )
    if len(tables) > MAX_TABLE_COUNT:
        raise TryOnError(f"The text holds {len(tables)} tables. Keep only the one for your garment.")
    if not tables:
        has_sizes = sum(bool(parse_size_row(line)) for line in lines) > 1
        has_headings = any(parse_heading(line.text).tags for line in lines)
        raise TryOnError(NO_HEADER_MESSAGE if has_sizes and not has_headings else NO_CHART_MESSAGE)
    return tables


def _find_grids(lines: list[Line]) -> list[Table]:
    tables = _drop_empty(parse_column_tables(lines))
    table_lines = set().union(*(table.lines for table in tables))
    return tables + _drop_empty(parse_row_tables([line for line in lines if line not in table_lines]))


def _drop_empty(tables: list[Table]) -> list[Table]:
    return [table for table in tables if table.get_series()]


def _select_adult_tables(tables: list[Table], notes: list[str]) -> list[Table]:
    """Return the tables that are not for children, and append to `notes`. Raise TryOnError if there is none."""
    adult_tables = []
    for table in tables:
        merge_bounds(table)
        notes += resolve_heights(table)
        if evidence := children.find_child_evidence(table, get_title(table)):
            notes.append(f"A children's table was left out: {evidence}.")
        else:
            adult_tables.append(table)
    if not adult_tables:
        raise TryOnError(children.format_rejection(evidence or ""))
    return adult_tables


def _merge_measurements(chart: ParsedChart, name: str, measurements: list[Measurement]) -> dict[str, Interval]:
    """Return one interval per size. Centimeters take precedence over inches, which shops round more coarsely."""
    merged: dict[str, tuple[Interval, Measurement]] = {}
    for measurement in sorted(measurements, key=lambda measurement: measurement.unit == "in"):
        for label, interval in measurement.intervals.items():
            previous, source = merged.setdefault(chart.resolve_label(label), (interval, measurement))
            is_conversion = source.unit != measurement.unit and are_equivalent(interval.low, previous.low)
            if abs(interval.low - previous.low) > SAME_UNIT_TOLERANCE_CM and not is_conversion:
                headings = " and ".join(dict.fromkeys(quote_text(item.heading.text) for item in (source, measurement)))
                values = f"{previous.low:.4g} and {interval.low:.4g} cm"
                conflict = f"The chart gives size {quote_text(label)} two values under {headings}: {values}."
                if name in ESSENTIAL_MEASUREMENTS:
                    raise TryOnError(f"{conflict} Keep only the table or column for your garment.")
                chart.notes.append(f"{conflict} The {name} was left out.")
                return {}
    sources = [source for _, source in merged.values()] or measurements
    chart.notes += [note for source in sources for note in source.notes]
    return {label: interval for label, (interval, _) in merged.items()}
