"""Classifies the heading of a row or a column by what it measures."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from hf_tryon.sizing.chart_parser.quantities import CM_PER_UNIT
from hf_tryon.sizing.chart_parser.vocabulary import PHRASES, STEMS
from hf_tryon.sizing.measurements import GIRTHS

MEASUREMENTS = ("length", "sleeve", "shoulder", "neck", "inseam", *GIRTHS)
PARTS = {*MEASUREMENTS, "detail", "other"} - {"length"}
MAX_HEADING_LENGTH = 200

_TAGS = [tags.split() for tags, _ in (*PHRASES, *STEMS)]
_TERM = re.compile(
    "|".join([*(rf"(?<![a-z])({words})(?![a-z])" for _, words in PHRASES), *(f"({stem})" for _, stem in STEMS)])
)


@dataclass(frozen=True)
class Heading:
    """`kind` is one of MEASUREMENTS, "size", "height", "detail" (an unused part of a garment), "other" or None."""

    text: str
    kind: str | None
    tags: frozenset[str]

    @property
    def unit(self) -> str | None:
        units = self.tags & CM_PER_UNIT.keys()
        return next(iter(units)) if len(units) == 1 else None

    @property
    def is_measurement(self) -> bool:
        return self.kind in (*MEASUREMENTS, "detail")


def fold_text(text: str) -> str:
    """Return `text` in lower case and without accents, as the vocabulary is written."""
    decomposed = unicodedata.normalize("NFD", text.lower().replace("ł", "l"))
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))


def normalize_heading(text: str) -> str:
    """Fold `text`, and separate the words of chest_width or sleeveLength."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=\w{3})(?=(?i:length|width))", " ", text)
    return re.sub(r"[\s_-]+", " ", fold_text(spaced))


def find_terms(text: str) -> list[tuple[int, list[str]]]:
    """Return the offset and the tags of each vocabulary term in folded `text`."""
    return [(match.start(), _TAGS[(match.lastindex or 1) - 1]) for match in _TERM.finditer(text)]


def mask_brackets(text: str) -> str:
    """Replace each character in brackets with #."""
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]", lambda match: "#" * len(match[0]), text)


def find_unknown_words(text: str) -> list[int]:
    """Return the offset of each word of folded `text` that is neither in brackets nor in the vocabulary."""
    remainder = _TERM.sub(lambda match: "_" * len(match[0]), mask_brackets(text))
    return [match.start() for match in re.finditer(r"\b[a-z]{3,}\b", remainder)]


@lru_cache(4096)
def parse_heading(text: str) -> Heading:
    words = normalize_heading(text[:MAX_HEADING_LENGTH])
    words = re.sub(r"\btol\w*\W*\d", "", words)  # "chest (tol. 1 cm)" is not a tolerance column
    tags = [tag for _, term_tags in find_terms(words) for tag in term_tags]
    unknown = ["unknown"] if tags and find_unknown_words(words) else []
    return Heading(text, _classify_tags(tags), frozenset(tags + unknown))


def _classify_tags(ordered_tags: list[str]) -> str | None:
    tags = set(ordered_tags)
    if "tolerance" in tags:
        return "other"
    if part := next((tag for tag in ordered_tags if tag in PARTS), None):  # "chest at armhole" is a chest
        return _classify_part(part, tags, ordered_tags[: ordered_tags.index(part)])
    if "taille" in tags and tags & {"round", "width", "flat", *CM_PER_UNIT}:
        return "waist"
    if tags & {"length", "top"} or (tags & {"long", "spine"} and tags <= {"long", "spine", "back", *CM_PER_UNIT}):
        return "length"
    if "width" in tags or ("body" in tags and tags & {"flat", "round"}):
        return "detail" if "back" in tags else "chest"
    if "height" in tags:
        return "height"
    return "size" if tags & {"size", "region", "taille"} else None


def _classify_part(part: str, tags: set[str], preceding_tags: list[str]) -> str:
    if part != "other" and tags & {"aspect", "height"}:
        return "detail"
    if part in ("sleeve", "inseam"):
        return "detail" if tags & {"width", "round"} and "length" not in tags else part
    if "length" not in tags:
        return part
    is_endpoint = part != "shoulder" or tags & {"top", "detail"}  # "length, shoulder down to hem"
    if "length" in preceding_tags and "filler" not in preceding_tags and is_endpoint:
        return "length"
    return part if part == "shoulder" else "other"
