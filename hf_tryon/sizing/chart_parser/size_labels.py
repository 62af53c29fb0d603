"""Size labels: their patterns, equivalent spellings (2XL, XXL, XX-Large) and order."""

import re

_LETTERED = (
    r"(?:(?:[2-9] ?-?x|x{1,6}|extra(?:[ -]extra)*)[ -]?)?(?:small|large)|medium|med|sml?|md|lrg|lge?"
    r"|(?:x{0,6}|[1-9]x)[sl]t?|[2-9][ -]x[sl]|[0-9]xl?t?|mt?|p?x?[sml]p|[2-5]?ll?|(?:one|free)[ -]?size|osfa|osfm|o/?s"
)
REGION = r"(?:usa?|uk|eur?|aus?|fr|it|de|jp|w)"
_NUMBERED = rf"(?:{REGION} ?)?\d{{1,3}}(?:[.,]5| 1/2)?(?:[wrlstpab]|x\d\d| ?l\d\d)?"
_END = r"[码碼]?(?![^\W_]|['.]\w)"
_PART = rf"(?:{_LETTERED}|{_NUMBERED}){_END}"
_SUFFIX = rf"(?: ?/ ?{_PART}|-(?:{_LETTERED}){_END})*(?: ?\([^()]{{1,20}}\)| (?:tall|petite|plus){_END})?"
LETTERED_LABEL = rf"(?:{_LETTERED}){_END}{_SUFFIX}"
LABEL = rf"(?:\d{{1,2}}-\d{{1,2}}{_END}|{_PART}){_SUFFIX}"
_CANONICAL_SPELLINGS = (
    (r"^(x*[sml])[ -]+(x*[sml])$", r"\1/\2"),
    (r"[\s_码碼-]|\bsize(?=.)|(?<=\d)\.0$", ""),
    (r"^(\d+)(us|uk|eu)$", r"\2\1"),
    (r"^(eu|us|au)[ras](?=\d)", r"\1"),
    ("extra", "x"),
    ("small|sml?$", "s"),
    ("medium|med$|md$", "m"),
    ("large|lrg$|lge?$", "l"),
    ("tall$", "t"),
    ("^(freesize|osf[am]|os)$", "onesize"),
    (r"^([2-9])x$", r"\1xl"),
)


def is_label(cell: str) -> bool:
    return bool(re.fullmatch(rf"(?:size )?{LABEL}\*?", cell, re.I))


def is_lettered_label(cell: str) -> bool:
    """Return whether `cell` is a label that cannot be a measurement."""
    return is_label(cell) and bool(re.search("[a-z]", cell, re.I))


def canonicalize_label(label: str) -> str:
    """Return the same text for every spelling of one size."""
    text = label.casefold()
    for pattern, replacement in _CANONICAL_SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return re.sub(r"^([2-9])x(?=[sl]t?$)", lambda match: "x" * int(match[1]), text)


def add_region(label: str, heading_text: str) -> str:
    """Return "UK 10" for the label "10" under "UK size", and "UK 10/EU 38" for "10/38" under "UK/EU"."""
    regions = re.findall(rf"(?<![a-z]){REGION}(?![a-z])", heading_text, re.I)
    numbers = [part.strip() for part in label.split("/")]
    if len(regions) == 1:
        regions *= len(numbers)
    if len(regions) != len(numbers) or not all(number[:1].isdigit() for number in numbers):
        return label
    return "/".join(f"{region} {number}" for region, number in zip(regions, numbers, strict=True))


def split_label(label: str) -> set[str]:
    """Return the canonical names in a compound label such as "S (UK 8-10)", with and without their regions."""
    label = re.sub(rf"(?i)({REGION} ?|)(\d+)-(\d+)", r"\1\2/\1\3", label)
    names = {canonicalize_label(part) for part in re.split(rf"(?i)[/(),]| (?={REGION} ?\d)", label) if part.strip()}
    return names | {re.sub(rf"^{REGION}(?=\d)", "", name) for name in names}


def is_plus_size(label: str) -> bool:
    return any(re.fullmatch(r"[01]xl?|x+lt?|\d\dw", name) for name in split_label(label))


def get_size_rank(label: str) -> tuple[str, float] | None:
    """Return a size system and a position in it that grows with the size, or None for a label such as "LT"."""
    name = canonicalize_label(re.split("[/(]", label)[0])
    if re.fullmatch("x*[sl]|m", name):
        return "lettered", {"s": -1, "m": 0, "l": 1}[name[-1]] * len(name)
    if match := re.fullmatch(rf"({REGION}?)(\d+(?:\.5)?)", name):
        return match[1], float(match[2]) or -len(match[2])  # 00 is smaller than 0
    return None
