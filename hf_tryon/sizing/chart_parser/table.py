"""A table's cells, before units and conventions are resolved."""

from dataclasses import dataclass, field
from statistics import median

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import MEASUREMENTS, Heading
from hf_tryon.sizing.chart_parser.quantities import Quantity, is_blank, parse_open_range, parse_quantity
from hf_tryon.sizing.chart_parser.size_labels import add_region
from hf_tryon.sizing.chart_parser.tokenizer import Line

MAX_QUOTED_LENGTH = 60
DELIMITER_HINT = "Put a comma or a tab between the columns, and leave a missing cell empty."


def quote_text(text: str) -> str:
    return f"'{text[:MAX_QUOTED_LENGTH]}{'...' * (len(text) > MAX_QUOTED_LENGTH)}'"


@dataclass(eq=False)
class Series:
    """One row or column of a table. `quantities` and `locations`, which describe the cells, are keyed by size label."""

    heading: Heading
    quantities: dict[str, Quantity] = field(default_factory=dict)
    locations: dict[str, str] = field(default_factory=dict)

    def add_cell(self, label: str, cell: str, line_number: int) -> None:
        """Store `cell`. An invalid cell raises TryOnError only if the heading is one of MEASUREMENTS."""
        quantity = parse_quantity(cell) or parse_open_range(cell)
        if self.heading.kind in MEASUREMENTS and not is_blank(cell):
            location = f"Line {line_number} of the chart: {quote_text(self.heading.text)} for size {quote_text(label)}"
            if quantity is None:
                raise TryOnError(f"{location} is {quote_text(cell)}. Write one number there, or leave it empty.")
            if self.heading.tags >= {"length", "width"} and quantity.high > quantity.low:
                raise TryOnError(f"{location} is {quote_text(cell)}. Give the length and the width a cell each.")
            if self.quantities.get(label, quantity) != quantity:
                raise TryOnError(f"{location} is given twice, with different numbers. Keep one garment's sizes only.")
        if quantity:
            self.quantities[label] = quantity
            self.locations[label] = f"{quote_text(cell)} for size {quote_text(label)} on line {line_number}"

    @property
    def has_ranges(self) -> bool:
        range_count = sum(value.high > value.low or bool(value.open_end) for value in self.quantities.values())
        return range_count > len(self.quantities) / 2

    @property
    def median(self) -> float:
        return median(quantity.low for quantity in self.quantities.values())

    @property
    def unit(self) -> str | None:
        """The unit that the heading or a cell states."""
        return self.heading.unit or next((value.unit for value in self.quantities.values() if value.unit), None)


@dataclass
class Table:
    """A table of any layout.

    Args:
        title: The lines of text above it.
        aliases: Every size label, with its names in other size systems.
        lines: The lines that it was parsed from.
    """

    title: list[str]
    series: list[Series] = field(default_factory=list)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    lines: set[Line] = field(default_factory=set)
    unknown_headings: list[str] = field(default_factory=list)

    def add_label(self, label: str, alias: str = "", alias_heading: str = "") -> None:
        self.aliases.setdefault(label, []).extend([add_region(alias, alias_heading)] if alias else [])

    def get_series(self, *kinds: str | None) -> list[Series]:
        """Return the non-empty series of `kinds`, by default of MEASUREMENTS."""
        return [
            series for series in self.series if series.heading.kind in (kinds or MEASUREMENTS) and series.quantities
        ]
