"""Numbers as charts write them: 52,5 or 20 1/2" or 31in / 78cm or 90-94."""

import math
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from hf_tryon.sizing.measurements import CM_PER_INCH

CM_PER_UNIT = {"cm": 1.0, "in": CM_PER_INCH, "mm": 0.1}
UNIT_PATTERNS = {
    "cm": r"centimet(?:er|re|ro|ri)s?|zentimeter|cms?|см|厘米|センチ",
    "in": r'inch(?:es)?|ins?|zoll|pouces?|pulgadas?|pollici|英寸|"',
    "mm": r"millimet(?:er|re)s?|mm",
}
_FRACTION = r"(?:1/2|[12]/3|[1-3]/4|[1-7]/8|(?:1[0-5]|[1-9])/16)(?![\d/])"
_NUMBER = rf"(?:\d{{1,3}}(?: ?- ?| ){_FRACTION}|{_FRACTION}|\d{{1,5}}(?:[.,]\d{{1,20}}(?:e\+0\d)?)?|\.\d{{1,20}})"
_UNIT = rf"(?:{'|'.join(UNIT_PATTERNS.values())})(?![a-z])\.?"
_VALUE = rf"({_NUMBER})(?: ?({_UNIT}|\"))?"
_TOLERANCE = rf" ?\(?(?:±|\+/?-) ?{_NUMBER}(?: ?{_UNIT})?\)?"
_RANGE = rf"{_VALUE}(?:(?: ?(?:-|~|to) ?| (?:bis|tot|[aà]) ){_VALUE})?"
# A value or a range, optionally followed by a second one: the other unit, or the stretched or back measurement.
QUANTITY = rf"(?:(?:[~約约약]|approx\.?|ca\.?|de|von) ?)?{_RANGE}(?: ?/ ?{_RANGE}| ?\({_RANGE}\))?(?:{_TOLERANCE})?\*?"
_INCHES = rf'((?:1[01]|\d)(?:\.\d+| {_FRACTION})?) ?(?:inch(?:es)?|in\.?|")?'
_FEET = rf"\b([3-7](?:\.\d+)?) ?(?:'|ft\.?|feet|foot) ?(?:{_INCHES})?"
_OPEN_RANGE = r"(?P<below>up to|under|[<≤]) ?(\d.*)|(?:over|[>≥]) ?(\d.*)|(\d\S*)\+"
_BLANK = r"|-+|/|x|\?|n/?a|n\.a\.?|none|null|nan|tb[acd]"
_FRONT = r"(?<![a-z])(?:front|f|前|앞)(?![a-z])"
_BACK = r"(?<![a-z])(?:back|b|後ろ?|后|뒤)(?![a-z])"
MAX_CELL_LENGTH = 60
ROUNDING_FRACTION = 0.04


@dataclass(frozen=True)
class Quantity:
    """A number, or a range if `high` > `low`.

    Args:
        unit: A key of CM_PER_UNIT, or None if the cell states no unit.
        has_fraction: Whether it was written with a common fraction, as inches are.
        pair: Both numbers in written order, for a cell such as 68/72.
        open_end: The end that is unbounded, for a cell such as "up to 36" or "42+".
    """

    low: float
    high: float
    unit: str | None
    has_fraction: bool = False
    pair: tuple[float, float] | None = None
    open_end: Literal["low", "high"] | None = None


def normalize_text(text: str) -> str:
    """Return `text` with one spelling for fractions, dashes, inch marks and spaces, and without inline markup."""
    text = re.sub(r"(?i)</?sub>|</sup>", "", text)
    text = re.sub("[\u2018\u2019\u2032\u00b4]", "'", text.replace("\u2033", '"'))  # NFKC would decompose some
    text = unicodedata.normalize("NFKC", re.sub("([¼-¾⅐-⅞]|[¹²³⁴-⁹]+[\u2044/])", r" \1", text))
    text = re.sub("[\u201c\u201d]|''", '"', text).replace("\u2044", "/").replace("&frasl;", "/")
    text = re.sub("[\u2010-\u2015\u2212]", "-", text).replace("\u301c", "~")
    text = re.sub("(?i)[\u200b-\u200f\u2060\ufeff\x00-\x08\x0e-\x1b]|\\*\\*|<br ?/?>|<sup>", " ", text)
    return " ".join(text.split())


def format_cell(value: object) -> str:
    """Return the normalized text of a spreadsheet's cell. None and NaN are empty."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:g}"
    return "" if value is None else normalize_text(str(value))


def parse_unit(word: str) -> str | None:
    word = word.strip("()")
    return next((unit for unit, names in UNIT_PATTERNS.items() if re.fullmatch(rf"(?:{names})\.?", word, re.I)), None)


def is_blank(cell: str) -> bool:
    return bool(re.fullmatch(_BLANK, cell, re.I))


def is_value(cell: str) -> bool:
    """Return whether `cell` can be a table's data cell."""
    return is_blank(cell) or bool(parse_quantity(cell) or parse_open_range(cell))


def are_equivalent(first_cm: float, second_cm: float) -> bool:
    """Return whether two lengths differ by no more than a shop's rounding between inches and centimeters."""
    return abs(first_cm - second_cm) <= ROUNDING_FRACTION * second_cm + 1


def parse_open_range(cell: str) -> Quantity | None:
    match = re.fullmatch(_OPEN_RANGE, cell, re.I)
    quantity = match and parse_quantity(match[match.lastindex or 0])
    return replace(quantity, open_end="low" if match["below"] else "high") if match and quantity else None


@lru_cache(4096)
def parse_quantity(cell: str) -> Quantity | None:
    """Return the quantity in a normalized `cell`, or None. Of two units the centimeters are kept."""
    cell = cell.removeprefix("'")
    if len(cell) > MAX_CELL_LENGTH:
        return None
    if (match := re.fullmatch(r"(.+)[*x\u00d7]2", cell)) and (half := parse_quantity(match[1])):
        return replace(half, low=2 * half.low, high=2 * half.high)
    cell = re.sub(_FEET, lambda match: f'{12 * float(match[1]) + _parse_number(match[2] or "0"):g}"', cell, flags=re.I)
    front, back = re.search(_FRONT, cell, re.I), re.search(_BACK, cell, re.I)
    if front and back:
        values = [_parse_range(match) for match in re.finditer(_RANGE, cell, re.I)]
        return values[back.start() > front.start()] if len(values) == 2 else None
    if not re.fullmatch(rf"{QUANTITY}|{_NUMBER} ?{_UNIT} {_NUMBER} ?{_UNIT}", cell, re.I):
        return None
    first, *others = map(_parse_range, re.finditer(_RANGE, re.sub(_TOLERANCE, "", cell, flags=re.I), re.I))
    if not others:
        return first
    second = others[0]
    smaller, larger = sorted((first, second), key=lambda quantity: quantity.low)
    if are_equivalent(smaller.low * CM_PER_INCH, larger.low):
        return Quantity(larger.low, larger.high, "cm")
    if first.unit and second.unit and first.unit != second.unit:
        return None  # the two units disagree
    return Quantity(smaller.low, larger.high, first.unit or second.unit, pair=(first.low, second.low))


def _parse_range(match: re.Match[str]) -> Quantity:
    start, start_unit, end, end_unit = match.groups()
    low, high = sorted((_parse_number(start), _parse_number(end or start)))
    return Quantity(low, high, parse_unit(start_unit or end_unit or ""), has_fraction="/" in start)


def _parse_number(text: str) -> float:
    parts = [float(part) for part in re.split("[ /-]+", text.replace(",", "."))]
    return parts[0] if len(parts) == 1 else sum(parts[:-2]) + parts[-2] / parts[-1]
