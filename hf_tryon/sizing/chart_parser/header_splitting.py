"""Produces one heading per column from a header that has no delimiters or that takes two lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, zip_longest

from hf_tryon.sizing.chart_parser.header_classification import (
    MEASUREMENTS,
    PARTS,
    find_terms,
    find_unknown_words,
    mask_brackets,
    normalize_heading,
    parse_heading,
)
from hf_tryon.sizing.chart_parser.quantities import CM_PER_UNIT
from hf_tryon.sizing.measurements import GIRTHS

NOUNS = PARTS | {"length", "width", "height", "size", "region", "taille", "tolerance"}
ADJECTIVES = {"flat", "body", "garment", "front", "back", "qualifier", "long", "top", "spine", "wearer", "lower"}
# The nouns that each noun can follow within one heading: "sleeve length", and "longueur manche" or "width at chest".
COMPOUND_MODIFIERS = {
    "length": {"sleeve", "inseam", "detail", "other"},
    "width": PARTS,
    "height": {"neck"},
    "size": {"region", "neck", *GIRTHS},
}
INVERTED_COMPOUND_MODIFIERS = {"width": PARTS, "length": {"sleeve", "inseam"}}
INVERTED_COMPOUND = r"^(?:long|larg|lungh|compr|anch)|\b(?:of|at|across)\b"
MAX_OPTIONAL_BOUNDARIES = 7
MAX_HEADER_LENGTH = 400


def split_header(text: str, value_count: int) -> list[str]:
    """Return the heading of the size labels, which may be empty, followed by `value_count` headings.

    The result is empty unless the split is unique: "Sleeve Length Shoulder Width" is three columns in two ways.
    """
    text = normalize_heading(text[:MAX_HEADER_LENGTH])
    required, optional = _find_boundaries(text)
    for offsets in (optional, optional + find_unknown_words(text)):
        splits = {
            tuple(parse_heading(name).kind for name in names): names
            for names in _generate_splits(text, required, offsets[:MAX_OPTIONAL_BOUNDARIES], value_count)
        }
        if splits:
            return next(iter(splits.values())) if len(splits) == 1 else []
    return []


def _generate_splits(text: str, required: list[int], optional: list[int], value_count: int) -> Iterator[list[str]]:
    for chosen in (offsets for count in range(len(optional) + 1) for offsets in combinations(optional, count)):
        names = [text[start:end].strip() for start, end in pairwise([*sorted({0, *required, *chosen}), len(text)])]
        first_kind = parse_heading(names[0]).kind
        is_sized_by_measurement = first_kind in ("neck", "waist") and not chosen and len(names) > value_count
        if first_kind not in ("size", None) and not is_sized_by_measurement:
            names = ["", *names]
        keys = [(heading.kind, heading.unit) for heading in map(parse_heading, names) if heading.kind in MEASUREMENTS]
        if len(names) == value_count + 1 and (not chosen or len(set(keys)) == len(keys)):
            yield names


def _find_boundaries(text: str) -> tuple[list[int], list[int]]:
    """Return the offsets at which a heading must start, and those at which one may start."""
    masked = mask_brackets(text)
    required = []
    optional = []
    nouns: list[str] = []  # of the current heading
    noun_offset = 0
    adjectives: list[tuple[int, str]] = []  # since the last noun
    is_terminated = False  # by a unit or a bracket
    starts_with_adjective = False
    for offset, (tag, *other_tags) in find_terms(text):
        if masked[offset] == "#" or tag in CM_PER_UNIT:
            adjectives = []
            is_terminated = True
        elif tag in ADJECTIVES or text.startswith(("tour", "contorno"), offset):
            adjectives.append((offset, tag))
        elif tag in NOUNS:
            is_terminated |= "#" in masked[noun_offset:offset]
            is_girth = tag in (*GIRTHS, "width")
            starts = [start for start, word in adjectives if is_girth or word not in ("flat", "wearer")]
            if nouns == ["length"] == [tag] and adjectives and adjectives[0][1] in ("front", "back"):
                starts = starts if starts_with_adjective else starts[1:]  # "Length Front Length Back"
            if any(word in ("top", "spine") for _, word in adjectives):  # "HPS" may be a heading by itself
                optional.append(offset)
            if starts or is_terminated or not _is_compound(nouns, tag, text[noun_offset:offset]):
                required.append(starts[0] if starts else offset)
                nouns = []
                starts_with_adjective = bool(starts)
            elif text[offset - 1] == " ":
                optional.append(offset)
            nouns += [word for word in (tag, *other_tags) if word in NOUNS]
            adjectives = []
            is_terminated = False
            noun_offset = offset
    optional += [start for start, word in adjectives if word in ("top", "spine")]
    return required[1:] if required and not find_unknown_words(text[: required[0]]) else required, optional


def _is_compound(nouns: list[str], next_noun: str, preceding_text: str) -> bool:
    if len(nouns) != 1:
        return False
    if next_noun in COMPOUND_MODIFIERS:
        return nouns[0] in COMPOUND_MODIFIERS[next_noun]
    is_inverted = bool(re.search(INVERTED_COMPOUND, preceding_text))
    return is_inverted and next_noun in INVERTED_COMPOUND_MODIFIERS.get(nouns[0], ())


def merge_header_rows(upper: Sequence[str], lower: Sequence[str], column_count: int) -> list[str]:
    """Join two header rows, where an upper heading may span several lower ones, such as inches and centimeters."""
    subheadings = list(filter(None, lower))
    if lower[0] and lower[0] != upper[0] and parse_heading(lower[0]).kind != "size":
        # Copying has dropped the cells that span both rows, so the lower row is shifted.
        spanned = [index for index in range(1, len(upper)) if "" in upper[index : index + 2]][: len(subheadings)]
        if len(spanned) < len(subheadings):
            corner, *names = upper
            if not names or len(subheadings) != column_count - 1 or len(subheadings) % len(names):
                return list(upper)
            span = len(subheadings) // len(names)
            return [corner, *(f"{names[index // span]} {text}" for index, text in enumerate(subheadings))]
        lower = [subheadings[spanned.index(index)] if index in spanned else "" for index in range(len(upper))]
    names = []
    parent = ""
    for upper_text, lower_text in zip_longest(upper, lower, fillvalue=""):
        parent = upper_text or parent
        names.append(" ".join(dict.fromkeys((parent, lower_text))).strip() if upper_text or lower_text else "")
    return names
