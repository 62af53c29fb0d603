"""Classifies each series of a table as a measurement of the garment or of the body that it is made for."""

import re
from dataclasses import dataclass, field, replace

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import fold_text
from hf_tryon.sizing.chart_parser.normalization import MIN_CIRCUMFERENCE_CM, SHORT_SPINE_SLEEVE_CM, TYPICAL_MIN_CHEST_CM
from hf_tryon.sizing.chart_parser.table import Series, Table, quote_text
from hf_tryon.sizing.chart_parser.units import (
    BODY_MEDIANS_CM,
    Measurement,
    convert_series,
    infer_body_unit,
    infer_garment_unit,
)
from hf_tryon.sizing.chart_parser.vocabulary import BODY_STATEMENT, BODY_TITLE, GARMENT_TITLE, INSTRUCTIONS, STRETCH
from hf_tryon.sizing.measurements import GIRTHS

MAX_TITLE_LINES = 4
MIN_STATURE_CM = 160  # a larger median "length" is the wearer's height
MAX_GARMENT_HEIGHT_CM = 86  # a smaller "height" beside a larger chest is the garment's length
MAX_HEIGHT_METERS = 2.3
MAX_LENGTH_INCHES = 62
MIN_FLAT_RANGE_CM = 42  # a smaller range of chests is more likely a body in inches
PREFERRED_TAGS = {"top", "back", "spine", "relaxed", "natural"}  # among several series of one kind
SECONDARY_TAGS = {"front", "stretched", "unknown"}
BODY_NOTE = (
    "The chart has no garment length or flat width, so it was read as body measurements. If it measures the garment, "
    "put the line 'Garment measurements' above it."
)
TROUSER_NOTE = (
    "The waist and inseam were read as the garment's. If they measure the wearer, put the line 'Body measurements' "
    "above the chart."
)


@dataclass
class ClassifiedTable:
    garment: list[Measurement]
    body: list[Measurement]
    notes: list[str] = field(default_factory=list)


def get_title(table: Table) -> str:
    return fold_text("\n".join(table.title[-MAX_TITLE_LINES:]))


def find_subject(text: str, body_pattern: str = BODY_STATEMENT) -> str | None:
    """Return "body" or "garment" if folded `text` names one and not the other."""
    text = "\n".join(line for line in text.splitlines() if not re.search(INSTRUCTIONS, line))
    is_body, is_garment = (bool(re.search(pattern, text, re.M)) for pattern in (body_pattern, GARMENT_TITLE))
    return None if is_body == is_garment else "body" if is_body else "garment"


def merge_bounds(table: Table) -> None:
    """Replace each pair of series such as "Chest min" and "Chest max" with one series of ranges."""
    for lower in (series for series in table.get_series() if "minimum" in series.heading.tags):
        candidates = (series for series in table.get_series(lower.heading.kind) if "stretched" in series.heading.tags)
        if upper := next(candidates, None):
            for label in lower.quantities.keys() & upper.quantities.keys():
                lower.quantities[label] = replace(lower.quantities[label], high=upper.quantities[label].high)
            table.series.remove(upper)


def resolve_heights(table: Table) -> list[str]:
    """Reclassify a "height" that is the garment's length and a "length" that is the wearer's height. Return notes."""
    notes = []
    chests = table.get_series("chest")
    for series in table.get_series("length"):
        if series.heading.tags <= {"length", "cm"} and MIN_STATURE_CM <= series.median <= BODY_MEDIANS_CM["height"][1]:
            series.heading = replace(series.heading, kind="height")
    for series in table.get_series("height"):
        is_length = not series.has_ranges and any(
            chest.heading.tags & {"width", "flat"} or series.median < min(chest.median, MAX_GARMENT_HEIGHT_CM)
            for chest in chests
        )
        is_in_range = MAX_HEIGHT_METERS < series.median < BODY_MEDIANS_CM["height"][0]
        if is_length and is_in_range and not table.get_series("length"):
            series.heading = replace(series.heading, kind="length")
            notes.append(f"{quote_text(series.heading.text)} was read as the garment's length.")
    return notes


def classify_table(table: Table, default_subject: str | None, unit_hints: list[str], prose: str) -> ClassifiedTable:
    """Split the series of `table` and convert them to centimeters.

    Args:
        default_subject: "body" or "garment" if a footnote says so. The table's title takes precedence.
        unit_hints: Units for the series that state none, in order of precedence.
        prose: The folded text around the table, with its headings.
    """
    title_subject = find_subject(get_title(table), f"{BODY_TITLE}|{BODY_STATEMENT}")
    subject = title_subject or default_subject
    has_chest = bool(table.get_series("chest"))  # then a skirt's length is not the garment's
    all_series = [series for series in table.get_series() if not (has_chest and "lower" in series.heading.tags)]
    # Where a top's length is in ranges too, the ranges are tolerances.
    has_length_ranges = any(series.has_ranges for series in table.get_series("length"))
    has_tolerances = has_length_ranges and len(table.get_series(*GIRTHS)) == 1
    has_garment_ranges = title_subject == "garment" or has_tolerances or bool(re.search(STRETCH, prose))
    body = [series for series in all_series if _is_body_series(series, table, subject, has_garment_ranges)]
    others = [series for series in all_series if series not in body]

    garment = []
    # Beside a body's girth, an arm, a neck or an inseam alone is the body's too.
    headings = [series.heading for series in others]
    if not body or any(heading.kind in ("length", *GIRTHS) or "garment" in heading.tags for heading in headings):
        preferred = _select_preferred(others)
        girths = [series for series in others if series.heading.kind in GIRTHS and series not in preferred]
        preferred += [series for series in girths if "stretched" in series.heading.tags]
        unit = infer_garment_unit(preferred, unit_hints, prose)
        garment = [convert_series(series, unit, unit not in unit_hints) for series in preferred]
    notes = []
    has_details = any(not series.has_ranges for series in table.get_series("detail"))
    if garment and (subject == "garment" or has_details or any(map(_is_garment_measurement, garment))):
        notes += [f"{quote_text(series.heading.text)} measures the wearer, not the garment." for series in body]
    elif not body and {heading.kind for heading in headings} == {"waist", "inseam"}:
        notes.append(TROUSER_NOTE)
    else:
        notes += [] if body else [BODY_NOTE]
        body += [series for series in others if series.heading.kind not in {known.heading.kind for known in body}]
        garment = []
    usable = [series for series in _select_preferred(body) if series.heading.kind in BODY_MEDIANS_CM]
    measurements = []
    for series in usable + table.get_series("height"):
        if body_unit := infer_body_unit(series, unit_hints):
            measurements.append(convert_series(series, body_unit, body_unit not in unit_hints and not garment))
        elif series.heading.kind in GIRTHS and not garment:
            raise TryOnError(
                f"The chart's {quote_text(series.heading.text)} fits no adult's body. Check its numbers and unit."
            )
        else:
            notes.append(f"{quote_text(series.heading.text)} was left out: it fits no adult's body.")
    return ClassifiedTable(garment, measurements, notes)


def _is_body_series(series: Series, table: Table, subject: str | None, has_garment_ranges: bool) -> bool:
    kind = series.heading.kind
    tags = series.heading.tags
    if tags & {"garment", "flat", "stretched", "relaxed"}:
        return False
    if tags & {"wearer", "maximum"} or ("body" in tags and not tags & {"length", "width"}):
        return True
    is_chest_width = kind == "chest" and "width" in tags
    if subject == "body":
        return not (tags >= {"body", "length"} or is_chest_width)
    if not series.has_ranges or has_garment_ranges or kind in ("sleeve", "shoulder"):
        return False
    if kind == "length" and not tags & {"back", "spine"}:  # a back length may run to the wearer's waist
        return False
    if kind in GIRTHS and _is_flat_range(series, table):
        return False
    # A waist alone in ranges is elastic. With the other girths in ranges too, it is the wearer's.
    girths = table.get_series(*GIRTHS)
    return kind in ("chest", "hip") or all(other.has_ranges and not _is_flat_range(other, table) for other in girths)


def _is_flat_range(series: Series, table: Table) -> bool:
    """Return whether ranges of a girth are too small for a body, such as 19-20 in or 50-52 cm."""
    has_length_in_cm = any(length.median > MAX_LENGTH_INCHES for length in table.get_series("length"))
    unit = infer_body_unit(series, [])
    is_flat_cm = not series.unit and has_length_in_cm and series.median >= MIN_FLAT_RANGE_CM
    is_small_width = "width" in series.heading.tags and series.median < TYPICAL_MIN_CHEST_CM
    return unit is None or (unit == "in" and is_flat_cm) or is_small_width


def _is_garment_measurement(measurement: Measurement) -> bool:
    """Girths, a neck, an arm and an inseam are also measured on bodies, so only their heading or size can tell."""
    kind = measurement.heading.kind or ""
    tags = measurement.heading.tags
    if kind == "length" or tags & {"garment", "flat", "relaxed", "stretched"}:
        return True
    if kind in GIRTHS:
        return measurement.median < (TYPICAL_MIN_CHEST_CM if "width" in tags else MIN_CIRCUMFERENCE_CM[kind])
    return kind == "sleeve" and measurement.median < SHORT_SPINE_SLEEVE_CM[0]


def _select_preferred(all_series: list[Series]) -> list[Series]:
    """Of several series of one kind, keep those that are closest to the conventions of GarmentSize."""

    def get_rank(series: Series) -> int:
        tags = series.heading.tags
        if series.heading.kind == "sleeve":
            return -("spine" in tags)
        return len(tags & PREFERRED_TAGS) - len(tags & SECONDARY_TAGS)

    best_ranks = {series.heading.kind: get_rank(series) for series in sorted(all_series, key=get_rank)}
    return [series for series in all_series if get_rank(series) == best_ranks[series.heading.kind]]
