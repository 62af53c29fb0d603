"""Converts measurements to the conventions of GarmentSize: flat or around, and from which seam."""

import re
from dataclasses import replace
from itertools import pairwise

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import find_terms, normalize_heading
from hf_tryon.sizing.chart_parser.size_labels import get_size_rank, is_plus_size
from hf_tryon.sizing.chart_parser.table import quote_text
from hf_tryon.sizing.chart_parser.units import Measurement
from hf_tryon.sizing.chart_parser.vocabulary import FLAT, SLEEVE_FROM_SPINE, TROUSERS
from hf_tryon.sizing.measurements import GARMENT_LIMITS_CM, GIRTHS, Interval

MIN_CIRCUMFERENCE_CM = {"chest": 56, "waist": 52, "hip": 70}  # a smaller value in the smallest size is a flat width
MAX_FLAT_CM = 90  # a larger median is a circumference
TYPICAL_MIN_CHEST_CM = 76  # a smaller median may be an oversized top laid flat
MIN_MEDIAN_CHEST_CM = 64  # a smaller median is flat
MAX_FLAT_GIRTH_PER_CHEST = 1.3
MAX_FLAT_STEP_CM = 3.5  # circumferences grow by 4 to 6 cm a size, and flat widths by 2 to 3
MAX_FLAT_CHEST_PER_SHOULDER = 1.65  # a flat chest is 1.0 to 1.4 shoulder widths
TIGHT_TOP_RATIOS = {"length": 0.8, "waist": 0.95}  # per chest: a shorter or more shaped top is a tight one
MAX_SLEEVE_CM = 72  # median, from the shoulder seam
SHORT_SPINE_SLEEVE_CM = (33, 51)  # a short sleeve from the center back, or a three-quarter sleeve
MIN_SPINE_SLEEVE_STEP_CM = 1.8  # a sleeve grows by about 1 cm a size, and by twice that from the center back
SHOULDER_PER_WIDTH = 0.9  # of a plain T-shirt
INSEAM_RANGE_CM = (68, 87)  # a trouser "length" of L27 to L34 is an inseam
OPEN_RANGE_FRACTION = 0.06  # the extent of "42+" or of the first "up to": about one size
MAX_GIRTH_STEP_RATIO = 1.3  # between two sizes; a larger step gives a note
MAX_DECREASE_FRACTIONS = {"girth": 0.03, "other": 0.1}  # from one size to the next; a smaller one gives a note


def validate_order(measurement: Measurement) -> list[str]:
    """Raise TryOnError if a larger size has a much smaller value, which is a typo. Return notes on other outliers."""
    labels = {label: rank for label in measurement.intervals if (rank := get_size_rank(label))}
    if len(set(labels.values())) < len(labels):  # several lengths of one size
        return []
    notes = []
    for smaller, larger in pairwise(sorted(labels, key=labels.__getitem__)):
        smaller_cm, larger_cm = (measurement.intervals[label].low for label in (smaller, larger))
        is_girth = measurement.heading.kind in GIRTHS
        is_jump = is_girth and larger_cm > MAX_GIRTH_STEP_RATIO * smaller_cm
        if labels[smaller][0] == labels[larger][0] and (larger_cm < smaller_cm or is_jump):
            start, end = (measurement.series.locations[label] for label in (smaller, larger))
            problem = f"{quote_text(measurement.heading.text)} {'jumps' if is_jump else 'falls'} from {start} to {end}."
            if larger_cm < (1 - MAX_DECREASE_FRACTIONS["girth" if is_girth else "other"]) * smaller_cm:
                raise TryOnError(f"{problem} Correct the mistyped cell, or leave it empty.")
            notes.append(f"{problem} One of them may be mistyped.")
    return notes


def normalize_body_measurement(measurement: Measurement) -> Measurement:
    """Close open ranges: "up to 91" starts where the previous size ends."""
    intervals = {}
    for label, (low, high) in measurement.intervals.items():
        open_end = measurement.series.quantities[label].open_end
        if open_end == "low" or ("maximum" in measurement.heading.tags and low == high):
            smaller_ends = (other.high for other in measurement.intervals.values() if other.high < high)
            low = max(smaller_ends, default=high * (1 - OPEN_RANGE_FRACTION))
        elif open_end == "high":
            high *= 1 + OPEN_RANGE_FRACTION
        intervals[label] = Interval(low, high)
    return replace(measurement, intervals=intervals)


def normalize_garment_measurements(measurements: list[Measurement], prose: str) -> list[tuple[str, Measurement]]:
    """Return each measurement with its name. A girth becomes a relaxed and a stretched circumference."""
    by_kind: dict[str, Measurement] = {}
    for measurement in measurements:
        by_kind.setdefault(measurement.heading.kind or "", measurement)
    stretched = {
        kind: measurement
        for measurement in measurements
        if "stretched" in measurement.heading.tags - by_kind[kind := measurement.heading.kind or ""].heading.tags
    }
    results = []
    for measurement in (measurement for measurement in measurements if measurement not in stretched.values()):
        name = measurement.heading.kind or ""
        heading = quote_text(measurement.heading.text)
        tags = measurement.heading.tags
        intervals = measurement.intervals
        notes = list(measurement.notes)
        if name == "length" and any(value.pair for value in measurement.series.quantities.values()):
            intervals = _select_back_length(measurement)
            notes.append(f"{heading} has two numbers in a cell, read as front and back. The back was kept.")
        elif measurement.series.has_ranges:
            meaning = "read as relaxed and stretched" if name in GIRTHS else "and their lower ends were taken"
            notes.append(f"{heading} gives ranges, {meaning}.")
        if name in GIRTHS:
            factor = 2 if _is_flat(measurement, by_kind, prose) else 1
            if not tags & ({"flat", "width"} if factor == 2 else {"round"}):
                notes.append(f"{heading} was read as {'a flat width' if factor == 2 else 'a circumference'}.")
            maxima = intervals | stretched.get(name, measurement).intervals
            intervals = {
                label: Interval(factor * low, factor * maxima[label].high) for label, (low, _) in intervals.items()
            }
        elif name == "sleeve":
            intervals, sleeve_notes = _measure_from_shoulder(measurement, by_kind, prose)
            notes += sleeve_notes
        elif name == "length" and _is_inseam(measurement, by_kind, prose):
            name = "inseam"
            notes.append(f"{heading} was read as the inside leg.")
        elif name == "neck" and ("width" in tags or measurement.median < GARMENT_LIMITS_CM["neck"][0]):
            intervals = {}
            notes.append(f"{heading} was left out: it is not a circumference.")
        elif name == "shoulder" and measurement.median < GARMENT_LIMITS_CM["shoulder"][0]:
            intervals = {}
            notes.append(f"{heading} was left out: it is too short to run from seam to seam.")
        quantities = measurement.series.quantities
        intervals = {label: value for label, value in intervals.items() if not quantities[label].open_end}
        results.append((name, replace(measurement, intervals=intervals, notes=notes)))
    return results


def _select_back_length(length: Measurement) -> dict[str, Interval]:
    """The heading gives the order of front and back. Without it, the back is the longer."""
    terms = find_terms(normalize_heading(length.heading.text))
    sides = [tag for _, tags in terms for tag in tags if tag in ("front", "back")]
    intervals = {}
    for label, (low, high) in length.intervals.items():
        pair = length.series.quantities[label].pair
        is_back_shorter = pair and sorted(sides) == ["back", "front"] and pair[sides.index("back")] < max(pair)
        intervals[label] = Interval(low, low) if is_back_shorter else Interval(high, high)
    return intervals


def _is_flat(girth: Measurement, by_kind: dict[str, Measurement], prose: str) -> bool:
    """Return whether a chest, waist or hip is a flat width. The numbers take precedence over the words."""
    tags = girth.heading.tags
    if "round" in tags and "flat" not in tags:
        return False
    if girth.minimum < MIN_CIRCUMFERENCE_CM[girth.heading.kind or ""]:
        return True
    if girth.median > MAX_FLAT_CM:
        return False
    if "flat" in tags:
        return True
    if girth.heading.kind == "chest":
        return _is_flat_chest(girth, by_kind, prose)
    if chest := by_kind.get("chest"):
        return _is_flat(chest, by_kind, prose) and girth.median < MAX_FLAT_GIRTH_PER_CHEST * chest.median
    return "width" in tags and girth.median < TYPICAL_MIN_CHEST_CM


def _is_flat_chest(chest: Measurement, by_kind: dict[str, Measurement], prose: str) -> bool:
    """From 56 to 90 cm, a chest may be a loose top laid flat or the circumference of a tight one."""
    if shoulder := by_kind.get("shoulder"):
        return chest.median < MAX_FLAT_CHEST_PER_SHOULDER * shoulder.median
    if chest.heading.tags & {"relaxed", "stretched"}:
        return False
    is_named_width = "width" in chest.heading.tags
    has_small_steps = 0 < chest.median_step < MAX_FLAT_STEP_CM
    if chest.median >= TYPICAL_MIN_CHEST_CM and not all(map(is_plus_size, chest.intervals)):
        return is_named_width and has_small_steps
    if is_named_width or has_small_steps or chest.median < MIN_MEDIAN_CHEST_CM or re.search(FLAT, prose):
        return True
    if any(kind in by_kind and by_kind[kind].median < ratio * chest.median for kind, ratio in TIGHT_TOP_RATIOS.items()):
        return False
    raise TryOnError(
        f"The chart's {quote_text(chest.heading.text)}, about {chest.median:.0f} cm, may be a flat width or a "
        "circumference. Rename it 'Chest width' or 'Chest circumference'."
    )


def _is_inseam(length: Measurement, by_kind: dict[str, Measurement], prose: str) -> bool:
    is_ambiguous = not by_kind.keys() & {"chest", "inseam"} and "top" not in length.heading.tags
    return is_ambiguous and INSEAM_RANGE_CM[0] < length.median < INSEAM_RANGE_CM[1] and bool(re.search(TROUSERS, prose))


def _measure_from_shoulder(
    sleeve: Measurement, by_kind: dict[str, Measurement], prose: str
) -> tuple[dict[str, Interval], list[str]]:
    """Return sleeves from the shoulder seam, and notes. A chart may measure them from the center back."""
    shoulder = by_kind.get("shoulder")
    note = f"{quote_text(sleeve.heading.text)} was read as running from the"
    if "spine" not in sleeve.heading.tags and sleeve.median <= MAX_SLEEVE_CM:
        if "top" in sleeve.heading.tags or not SHORT_SPINE_SLEEVE_CM[0] < sleeve.minimum < SHORT_SPINE_SLEEVE_CM[1]:
            return sleeve.intervals, []
        if not re.search(SLEEVE_FROM_SPINE, prose) and (shoulder or sleeve.median_step < MIN_SPINE_SLEEVE_STEP_CM):
            return sleeve.intervals, [f"{note} shoulder seam."]
    if shoulder and shoulder.median >= GARMENT_LIMITS_CM["shoulder"][0]:
        shoulders_cm = {label: low for label, (low, _) in shoulder.intervals.items()}
        source = ""
    elif chest := by_kind.get("chest"):
        factor = SHOULDER_PER_WIDTH / (1 if _is_flat(chest, by_kind, prose) else 2)
        shoulders_cm = {label: factor * low for label, (low, _) in chest.intervals.items()}
        source = ", estimated from the chest,"
    else:
        return {}, [f"{note} centre back, and left out because the chart has no shoulder width."]
    intervals = {
        label: Interval(*(max(0.0, end - shoulders_cm[label] / 2) for end in interval))
        for label, interval in sleeve.intervals.items()
        if label in shoulders_cm
    }
    return intervals, [f"{note} centre back, so half the shoulder width{source} was taken off."]
