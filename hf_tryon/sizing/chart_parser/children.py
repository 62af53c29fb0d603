"""Detects children's charts, whose centimeters could be mistaken for an adult's inches."""

import re
from itertools import pairwise

from hf_tryon.sizing.chart_parser.header_classification import fold_text
from hf_tryon.sizing.chart_parser.table import Table, quote_text
from hf_tryon.sizing.chart_parser.vocabulary import ADULTS, AGE_LABEL, CHILDREN

MIN_AGE_LABEL_COUNT = 2
MAX_MEDIAN_AGE = 15
CHILD_HEIGHT_CM = (86, 145)  # a smaller number may be an adult's height in inches
HEIGHT_LABEL_STEPS_CM = {6, 10, 12}  # European and East Asian children's sizes are heights
MIN_LARGEST_HEIGHT_LABEL = 122  # smaller labels may be chests


def format_rejection(evidence: str) -> str:
    return f"This is a children's size chart: {evidence}. Only adults' charts are supported."


def find_age_labels(text: str) -> str | None:
    """Return the evidence if `text` labels sizes by age, as in "2-3 years", "6M" or "4T"."""
    lines = fold_text(text).splitlines()
    first_column = [match[0] for line in lines if (match := re.match(AGE_LABEL, line.lstrip('|" ')))]
    rows = (re.findall(AGE_LABEL, line) for line in lines)
    labels = max([first_column, *(row for row in rows if len(row) > MIN_AGE_LABEL_COUNT)], key=len)
    return f"it has the size {quote_text(labels[0])}" if len(set(labels)) >= MIN_AGE_LABEL_COUNT else None


def find_child_evidence(table: Table, title: str) -> str | None:
    """Return the evidence if `table`, under the folded `title`, is for children."""
    if (match := re.search(CHILDREN, title)) and not re.search(ADULTS, title):
        return f"its title says {quote_text(match[0])}"
    if all(re.fullmatch(r"y(?:x*[sl]|m)|youth.*", label, re.I) for label in table.aliases):
        return "it has only youth sizes"
    if any("age" in series.heading.tags and series.median <= MAX_MEDIAN_AGE for series in table.get_series("other")):
        return "it lists ages"
    low, high = CHILD_HEIGHT_CM
    if any(low <= series.median <= high for series in table.get_series("height")):
        return f"it lists heights under {high} cm"
    heights = [int(match[1]) for label in table.aliases if (match := re.fullmatch(r"(\d{2,3}) ?(?:cm)?", label))]
    steps = {second - first for first, second in pairwise(heights)}
    if steps and steps <= HEIGHT_LABEL_STEPS_CM and heights[0] <= high and heights[-1] >= MIN_LARGEST_HEIGHT_LABEL:
        return f"its sizes are heights from {heights[0]} cm"
    return None
