"""The values of the pipeline's options, and their parsing from text. Importing this module does not load torch."""

import math
import re
from contextlib import suppress
from typing import Literal, get_args

from hf_tryon.errors import TryOnError

Category = Literal["auto", "top", "bottom", "dress", "outfit"]
Tuck = Literal["auto", "in", "out"]
Layering = Literal["auto", "over", "replace"]
Alignment = Literal["base", "proj"]  # of the two frames of a size pair

CATEGORIES: tuple[str, ...] = get_args(Category)
TUCK_MODES: tuple[str, ...] = get_args(Tuck)
LAYERING_MODES: tuple[str, ...] = get_args(Layering)


def validate_option(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise `TryOnError` unless `value`, the argument called `name`, is one of `choices`."""
    if value not in choices:
        raise TryOnError(f"Unknown {name} {value!r}. Use one of {', '.join(choices)}.")


def parse_whole_number(name: str, value: object) -> int:
    """Parse the option `name` from text or a number. A spreadsheet's 2.0 is accepted."""
    if not (match := re.fullmatch(r"([0-9]{1,18})(?:[.,]0+)?", str(value).strip())):  # 18 digits fit an int64
        raise TryOnError(f"The {name} must be a whole number, 0 or more, not {value}.")
    return int(match[1])


def parse_person_index(who: object) -> int:
    return parse_whole_number("person index `who`", who)


def parse_number(name: str, value: object) -> float:
    """Parse the non-negative option `name` from a number, or from text with a decimal point or comma."""
    with suppress(ValueError):
        if 0 <= (number := float(str(value).replace(",", "."))) < math.inf:
            return number
    raise TryOnError(f"The {name} must be a number, 0 or more, not {value}.")


def parse_fraction(name: str, value: object) -> float:
    """Parse the option `name` from a fraction or a percentage: 0.2 or 20%."""
    text = str(value).strip()
    return parse_number(name, text.removesuffix("%")) / (100 if text.endswith("%") else 1)
