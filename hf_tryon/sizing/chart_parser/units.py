"""Converts series to centimeters, in the unit that is stated or else in the only one that suits an adult."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import Heading
from hf_tryon.sizing.chart_parser.quantities import CM_PER_UNIT, UNIT_PATTERNS
from hf_tryon.sizing.chart_parser.table import Series
from hf_tryon.sizing.chart_parser.vocabulary import DRESSES
from hf_tryon.sizing.measurements import GIRTHS, Interval

UNIT_NAMES = {"cm": "centimetres", "in": "inches", "mm": "millimetres"}
# The typical and the possible range of a garment's median size, in cm. Girths are circumferences.
GARMENT_MEDIANS_CM = {
    "length": ((36, 140), (24, 175)),
    "dress length": ((70, 160), (24, 175)),
    "sleeve": ((5, 98), (0, 110)),
    "shoulder": ((31, 68), (8, 85)),
    "neck": ((13, 62), (1, 100)),
    "inseam": ((5, 95), (2, 105)),
    "chest": ((74, 160), (56, 200)),
    "waist": ((62, 140), (50, 190)),
    "hip": ((82, 160), (66, 210)),
}
BODY_MEDIANS_CM = {
    "chest": (68, 175),
    "waist": (54, 165),
    "hip": (74, 185),
    "neck": (28, 58),
    "inseam": (55, 105),
    "height": (135, 215),
}


@dataclass
class Measurement:
    """A series in centimeters, by size label. `unit` is the one that the chart uses."""

    series: Series
    intervals: dict[str, Interval]
    unit: str
    notes: list[str] = field(default_factory=list)

    @property
    def heading(self) -> Heading:
        return self.series.heading

    @property
    def minimum(self) -> float:
        return min(low for low, _ in self.intervals.values())

    @property
    def median(self) -> float:
        return median(low for low, _ in self.intervals.values())

    @property
    def median_step(self) -> float:
        return median([abs(second.low - first.low) for first, second in pairwise(self.intervals.values())] or [0])


def convert_series(series: Series, default_unit: str, is_inferred: bool = False) -> Measurement:
    unit = series.unit or default_unit
    intervals = {
        label: Interval(*(end * CM_PER_UNIT[quantity.unit or unit] for end in (quantity.low, quantity.high)))
        for label, quantity in series.quantities.items()
    }
    note = f"The chart states no unit. Its numbers were read as {UNIT_NAMES[unit]}."
    return Measurement(series, intervals, unit, [note] if is_inferred and not series.unit else [])


def find_stated_unit(prose: str) -> str | None:
    """Return the one unit that folded `prose` names. "Allow 2 cm" and "made in Peru" name none."""
    prose = re.sub(r'\d ?(?:cm|mm|inch(?:es)?|in\b)|"|\bin(?= +[^\W\d])', "", prose)
    units = [unit for unit, names in UNIT_PATTERNS.items() if re.search(rf"(?<![a-z])(?:{names})(?![a-z])", prose)]
    return units[0] if len(units) == 1 else None


def infer_body_unit(series: Series, hints: list[str]) -> str | None:
    """Return the first unit, starting with `hints`, in which `series` can measure an adult's body."""
    low, high = BODY_MEDIANS_CM[series.heading.kind or ""]
    units = [series.unit] if series.unit else [*hints, *CM_PER_UNIT]
    return next((unit for unit in units if low <= series.median * CM_PER_UNIT[unit] <= high), None)


def infer_garment_unit(all_series: list[Series], hints: list[str], prose: str) -> str:
    """Return the unit of the series that state none. `hints` are in order of precedence."""
    unitless = [series for series in all_series if not series.unit]
    is_dress = bool(re.search(DRESSES, prose))
    typical, possible = (
        [unit for unit in CM_PER_UNIT if all(_is_plausible(series, unit, strict, is_dress) for series in unitless)]
        for strict in (True, False)
    )
    if hint := next((unit for unit in hints if unit in possible or not possible), None if unitless else "cm"):
        return hint
    if not possible:
        raise TryOnError(
            "The chart states no unit, and its numbers fit no adult's garment in centimetres or in inches. "
            "Check them, and add (cm) or (in) to each heading."
        )
    candidates = typical or possible
    stated_units = {series.unit for series in all_series if series.unit}
    if len(stated_units) == 1 and stated_units <= set(candidates):
        return stated_units.pop()
    has_fractions = any(value.has_fraction for series in unitless for value in series.quantities.values())
    # A girth near 40 with no length or width beside it is a body in inches far more often than a flat width in cm.
    has_girth = any(series.heading.kind in GIRTHS for series in unitless)
    has_garment_cues = any(
        series.heading.kind == "length" or series.heading.tags & {"flat", "width"} for series in all_series
    )
    if "in" in candidates and (has_fractions or (has_girth and not has_garment_cues)):
        return "in"
    if len(candidates) > 1:
        raise TryOnError(
            f"The chart states no unit, and its numbers could be {UNIT_NAMES[candidates[0]]} or "
            f"{UNIT_NAMES[candidates[1]]}. Choose the unit, or add (cm) or (in) to its headings."
        )
    return candidates[0]


def _is_plausible(series: Series, unit: str, strict: bool, is_dress: bool) -> bool:
    kind = series.heading.kind or ""
    typical, possible = GARMENT_MEDIANS_CM["dress length" if is_dress and kind == "length" else kind]
    low, high = typical if strict else possible
    median_cm = series.median * CM_PER_UNIT[unit]
    is_named_flat = kind in GIRTHS and bool(series.heading.tags & {"flat", "width"})
    may_be_flat = is_named_flat or (kind in GIRTHS and "round" not in series.heading.tags)
    return (
        (kind == "sleeve" and median_cm == 0)
        or (low <= median_cm <= high and not (strict and is_named_flat))
        or (low <= 2 * median_cm <= high and may_be_flat)
    )
