"""A shop's size chart: the sizes of one garment, by label."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.file_formats import MAX_TEXT_BYTES, read_chart_file
from hf_tryon.sizing.chart_parser.parsing import parse_chart
from hf_tryon.sizing.chart_parser.quantities import (
    CM_PER_UNIT,
    format_cell,
    is_blank,
    normalize_text,
    parse_quantity,
    parse_unit,
)
from hf_tryon.sizing.chart_parser.size_labels import canonicalize_label, split_label
from hf_tryon.sizing.chart_parser.table import quote_text
from hf_tryon.sizing.ease import FitOptions
from hf_tryon.sizing.fit_report import create_wearer
from hf_tryon.sizing.measurements import GIRTHS, BodyMeasurements, GarmentSize, Interval, SizeCategory, infer_category
from hf_tryon.sizing.recommendation import Advice, recommend_size

MAX_SIZE_COUNT = 60
MAX_LABEL_LENGTH = 40
# The columns of the editable table: heading, group, measurement name, and the measurement per unit of the cell.
_COLUMN_SPECS = (
    *((name.title(), "garment", name, 1) for name in ("length", "sleeve", "shoulder")),
    ("Chest (flat)", "garment", "chest", 2),
    *((name.title(), "garment", name, 1) for name in ("neck", "waist", "hip", "inseam")),
    *((f"To fit {name}", "body", name, 1) for name in ("chest", "waist", "hip", "neck", "inseam", "height")),
    ("Stretched chest (flat)", "stretched", "chest", 2),
    *((f"Stretched {name}", "stretched", name, 1) for name in ("waist", "hip")),
)
COLUMNS = ("Size", *(heading for heading, *_ in _COLUMN_SPECS))
Cell = str | float | None


class UnknownSizeError(TryOnError, KeyError):
    """A label that the chart does not have."""

    __str__ = TryOnError.__str__


class SizeChart(Mapping[str, GarmentSize]):
    """Sizes by label, in the chart's order. `chart["2xl"]` also finds XXL or XX-Large.

    Args:
        notes: Sentences on what was inferred or left out.
        aliases: The names of each size in other size systems, by label.
    """

    def __init__(
        self,
        sizes: Mapping[str, GarmentSize],
        *,
        notes: Iterable[str] = (),
        aliases: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if not 0 < len(sizes) <= MAX_SIZE_COUNT:
            raise TryOnError(f"A chart needs from 1 to {MAX_SIZE_COUNT} sizes, and this one has {len(sizes)}.")
        if not all(isinstance(label, str) and isinstance(size, GarmentSize) for label, size in sizes.items()):
            raise TryOnError('A chart maps text labels to sizes, such as {"38": GarmentSize(width=50)}.')
        if len(longest := max(sizes, key=len)) > MAX_LABEL_LENGTH:
            raise TryOnError(
                f"The size label {quote_text(longest)} is over {MAX_LABEL_LENGTH} characters long. Shorten it."
            )
        self._sizes = dict(sizes)
        self.notes = tuple(dict.fromkeys(notes))
        self.aliases = dict(aliases or {})

    @classmethod
    def read(cls, source: str | os.PathLike[str], unit: str | None = None) -> "SizeChart":
        """Read a text file, an .xlsx workbook or pasted text. `unit`, "cm" or "in", is for numbers that state none."""
        if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
            source = read_chart_file(Path(source))
        return cls.parse(source, unit)

    @classmethod
    def parse(cls, text: str, unit: str | None = None) -> "SizeChart":
        """Parse `text`. This never opens a file, so it is safe for untrusted input."""
        if not isinstance(text, str):
            raise TryOnError(f"A chart must be text, not {type(text).__name__}. For a file, call SizeChart.read(path).")
        if len(text) > MAX_TEXT_BYTES:
            raise TryOnError(f"The chart is over the limit of {MAX_TEXT_BYTES:,} characters. Paste only its table.")
        parsed = parse_chart(text, _validate_unit(unit) if unit else None)
        sizes = {
            label: _create_size(label, parsed.garment.get(label, {}), parsed.body.get(label, {}), {})
            for label in parsed.aliases
            if label in (parsed.garment or parsed.body)
        }
        return cls(sizes, notes=parsed.notes, aliases=parsed.aliases)

    @property
    def kind(self) -> Literal["garment", "body"]:
        """Whether any size measures the garment, or all only describe the bodies that they are for."""
        return "garment" if any(size.measurements() for size in self.values()) else "body"

    @property
    def category(self) -> SizeCategory:
        return infer_category(self.values())

    @property
    def fits(self) -> dict[str, Interval]:
        """The range of wearers' chests in cm, for each size that has one."""
        return {label: size.body_ranges["chest"] for label, size in self.items() if "chest" in size.body_ranges}

    def recommend_size(
        self,
        *,
        chest: float | None = None,
        waist: float | None = None,
        hip: float | None = None,
        inseam: float | None = None,
        neck: float | None = None,
        height: float | None = None,
        fit: str = "regular",
        stretch: float | None = None,
    ) -> Advice:
        """Recommend a size for a body. The tightest circumference decides.

        Args:
            chest: A circumference in cm, as are `waist`, `hip` and `neck`.
            inseam: In cm, as is `height`. Both choose among sizes that differ only in length.
            fit: "slim", "regular" or "loose".
            stretch: The fabric's elongation, 0.2 for 20%, for measurements with no stretched value or body range.
        """
        body = BodyMeasurements(chest=chest, waist=waist, hip=hip, inseam=inseam, neck=neck, height=height)
        return recommend_size(self, create_wearer(body), self.category, FitOptions(fit, stretch))

    def to_rows(self, unit: str = "cm") -> list[list[Cell]]:
        """Return one row per size under COLUMNS. A missing value is None, and a body range is text such as 86-92."""
        cm_per_unit = CM_PER_UNIT[_validate_unit(unit)]
        rows: list[list[Cell]] = []
        for label, size in self.items():
            garment_cm = size.measurements() | {"chest": size.get_circumference("chest")}
            row: list[Cell] = [label]
            for _, group, name, factor in _COLUMN_SPECS:
                if group == "body":
                    interval = size.body_ranges.get(name)
                    row.append(Interval(*(end / cm_per_unit for end in interval)).format("-", 2) if interval else None)
                else:
                    value_cm = (garment_cm if group == "garment" else size.stretched).get(name)
                    row.append(None if value_cm is None else round(value_cm / factor / cm_per_unit, 2))
            rows.append(row)
        return rows

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[Cell]], unit: str = "cm") -> "SizeChart":
        """Invert `to_rows`. Cells are numbers or text such as 20 1/2. Empty rows are skipped."""
        unit = _validate_unit(unit)
        sizes: dict[str, GarmentSize] = {}
        for row_number, row in enumerate(rows, 1):
            label, *cells = [format_cell(cell) for cell in row] or [""]
            groups: dict[str, dict[str, Interval]] = {"garment": {}, "body": {}, "stretched": {}}
            for (heading, group, name, factor), cell in zip(_COLUMN_SPECS, cells, strict=False):
                if quantity := parse_quantity(cell):
                    scale = factor * CM_PER_UNIT[quantity.unit or unit]
                    groups[group][name] = Interval(quantity.low * scale, quantity.high * scale)
                elif not is_blank(cell):
                    raise TryOnError(
                        f"Row {row_number}, {heading}: {quote_text(cell)} is not a number. Correct or clear it."
                    )
            if not any(groups.values()):
                continue
            if not label or canonicalize_label(label) in map(canonicalize_label, sizes):
                raise TryOnError(f"Row {row_number} needs a size label of its own.")
            sizes[label] = _create_size(label, **groups)
        return cls(sizes)

    def label(self, name: str) -> str:
        """Return the chart's own spelling of the size `name`, or raise UnknownSizeError."""
        name = str(name)
        if name in self._sizes:
            return name
        query = canonicalize_label(normalize_text(name))
        names = {label: (label, *self.aliases.get(label, ())) for label in self}
        matches = (
            [label for label in self if canonicalize_label(label) == query]
            or [label for label in self if query in map(canonicalize_label, names[label])]
            or [label for label in self if any(query in split_label(alias) for alias in names[label])]
        )
        if len(matches) != 1:
            problem = "more than one size" if matches else "no size"
            raise UnknownSizeError(
                f"The chart has {problem} {quote_text(name)}. Choose from: {', '.join(matches or self)}."
            )
        return matches[0]

    def __getitem__(self, name: str) -> GarmentSize:
        return self._sizes[self.label(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sizes)

    def __len__(self) -> int:
        return len(self._sizes)

    def __repr__(self) -> str:
        return f"SizeChart({self._sizes!r})"


def _is_path(source: str) -> bool:
    if re.search(r"[\r\n]", source) or not source.strip():
        return False
    return os.path.exists(source) or bool(re.search(r"\.[A-Za-z]{2,4}$", source)) or not re.search(r"[ :]\d", source)


def _validate_unit(name: str) -> str:
    if unit := parse_unit(name.strip()):
        return unit
    raise TryOnError(f"The unit must be cm or in, not {quote_text(name)}.")


def _create_size(
    label: str, garment: dict[str, Interval], body: dict[str, Interval], stretched: dict[str, Interval]
) -> GarmentSize:
    """A range for the garment's chest, waist or hip runs from its relaxed to its stretched circumference."""
    values = {name: round(low, 2) for name, (low, _) in garment.items() if name != "chest"}
    if "chest" in garment:
        values["width"] = round(garment["chest"].low / 2, 2)
    ranges = {name: value for name, value in garment.items() if name in GIRTHS and value.high > value.low}
    stretched_cm = {name: round(high, 2) for name, (_, high) in (ranges | stretched).items()}
    body_ranges = {name: Interval(round(low, 2), round(high, 2)) for name, (low, high) in body.items()}
    try:
        return GarmentSize(**values, body_ranges=body_ranges, stretched=stretched_cm)
    except TryOnError as error:
        raise TryOnError(f"Size {quote_text(label)} in the chart: {error}") from None
