"""Body measurements as users type them: 178, 178,5 cm, 1.78, 1m78, 38 1/2 in, 6, 5.10 or 5'10"."""

import re

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.quantities import CM_PER_UNIT, normalize_text, parse_quantity
from hf_tryon.sizing.measurements import BODY_LIMITS_CM, validate_body_measurement

CM_PER_METER = 100
INCHES_PER_FOOT = 12
MAX_TEXT_LENGTH = 40

# A height with no unit is in meters, feet, inches or cm, by its magnitude: adults' ranges do not overlap.
MAX_HEIGHT_M = 3
MAX_HEIGHT_FEET = 8
MAX_HEIGHT_INCHES = 96

METERS_PATTERN = re.compile(r"(\d+(?:\.\d+)?) ?m(?:et(?:er|re)s?)?(?: ?(\d\d) ?(?:cm)?)?")


def parse_length(value: str | float, name: str, unit: str | None = None) -> float:
    """Convert a measurement to centimeters, or raise TryOnError if it is unreadable or impossible for an adult.

    Args:
        value: A number, or text with or without a unit.
        name: A key of BODY_LIMITS_CM.
        unit: The unit selected in the page, "cm" or "in". A number with no unit is in it, unless only the other unit
            gives a possible value. With None, as in the API and in manifests, such a number is in cm.
    """
    return validate_body_measurement(name, _convert_to_cm(value, name, unit))


def _convert_to_cm(value: str | float, name: str, unit: str | None) -> float:
    text = normalize_text(str(value)[:MAX_TEXT_LENGTH]).lower().replace(",", ".")
    if match := METERS_PATTERN.fullmatch(text):
        return float(match[1]) * CM_PER_METER + int(match[2] or 0)
    quantity = parse_quantity(text)
    if quantity is None or quantity.high > quantity.low:
        example = "170 cm or 5'7\"" if name == "height" else "80 cm or 32 in"
        raise TryOnError(f"The {name}, {str(value)[:MAX_TEXT_LENGTH]}, is not a length. Write it like {example}.")
    number = quantity.low
    if quantity.unit:
        return number * CM_PER_UNIT[quantity.unit]
    if unit is None:
        return number
    if name == "height":
        return _infer_height(number, text)
    low_cm, high_cm = BODY_LIMITS_CM[name]
    candidates_cm = [number * CM_PER_UNIT[candidate] for candidate in (unit, "cm", "in")]
    return next((length_cm for length_cm in candidates_cm if low_cm <= length_cm <= high_cm), candidates_cm[0])


def _infer_height(number: float, text: str) -> float:
    if number < MAX_HEIGHT_M:
        return number * CM_PER_METER
    if number < MAX_HEIGHT_FEET:
        digits = text.partition(".")[2]  # 5.10 is 5 ft 10 in, whereas 5.75 can only be a decimal fraction
        has_inches = digits.isdecimal() and int(digits) < INCHES_PER_FOOT
        inches = int(number) * INCHES_PER_FOOT + int(digits) if has_inches else number * INCHES_PER_FOOT
        return inches * CM_PER_UNIT["in"]
    return number * CM_PER_UNIT["in" if number < MAX_HEIGHT_INCHES else "cm"]


def format_length(length_cm: float, name: str) -> str:
    """Format a measurement in both unit systems, so that the user can check how it was read."""
    total_inches = length_cm / CM_PER_UNIT["in"]
    if name == "height":
        feet, inches = divmod(round(total_inches), INCHES_PER_FOOT)
        return f"{length_cm:.0f} cm, {feet} ft {inches} in"
    return f"{length_cm:.0f} cm, {round(total_inches, 1):g} in"
