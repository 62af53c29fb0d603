"""The server side of the page's size chart table. A table is a list of rows under `COLUMNS`, with a label first."""

from typing import Any

from hf_tryon import SizeChart, TryOnError
from hf_tryon.sizing.chart import COLUMNS
from spaces_app.request_parsing import read_chart

UNIT_NAMES = {"cm": "cm", "in": "inches"}
PLACEHOLDER_LABEL = "M"


def import_chart(source: Any, unit: str) -> dict[str, Any]:
    """Read pasted text or an upload, and return the table's `rows` in `unit` and a `note` for the visitor."""
    notes = []
    try:
        chart = read_chart(source, None)
    except TryOnError:  # `unit` may be only the page's default, so it applies only to a chart that needs one
        chart = read_chart(source, unit)
        notes = [f"The numbers were read as {UNIT_NAMES[unit]}. If they are not, switch the unit and add it again."]
    return {"rows": chart.to_rows(unit), "note": " ".join([f"Sizes read: {len(chart)}.", *notes, *chart.notes])}


def convert_table(rows: list[list[str]], source_unit: str, target_unit: str) -> dict[str, Any]:
    """Convert every cell, or none.

    Returns:
        The converted `rows`; or `invalid_cells`, as (row index, column index), and a `note` that names the first.
        A table that is valid only in `target_unit` was typed in that unit, and is returned unchanged.
    """
    converted_rows, invalid_cells = _convert_cells(rows, source_unit, target_unit)
    if not invalid_cells:
        return {"rows": converted_rows}
    if not _convert_cells(rows, target_unit, target_unit)[1]:
        return {"rows": rows, "note": f"These numbers make sense only in {UNIT_NAMES[target_unit]}, so they were kept."}
    row_index, column_index = invalid_cells[0]
    note = (
        f"Row {row_index + 1}, {COLUMNS[column_index]}: \u201c{rows[row_index][column_index]}\u201d is not a possible "
        f"measurement in {UNIT_NAMES[source_unit]}. Correct it, then switch the unit."
    )
    return {"invalid_cells": invalid_cells, "note": note}


def _convert_cells(
    rows: list[list[str]], source_unit: str, target_unit: str
) -> tuple[list[list[Any]], list[tuple[int, int]]]:
    """Read each cell as a chart of its own, so that an error identifies the cell."""
    converted_rows: list[list[Any]] = [list(row) for row in rows]
    invalid_cells = []
    for row_index, row in enumerate(rows):
        for column_index, cell in enumerate(row[1:], 1):
            if not any(character.isalnum() for character in cell):  # empty, or a dash
                continue
            try:
                chart = SizeChart.from_rows([[PLACEHOLDER_LABEL, *[None] * (column_index - 1), cell]], source_unit)
                converted_rows[row_index][column_index] = chart.to_rows(target_unit)[0][column_index]
            except TryOnError:
                invalid_cells.append((row_index, column_index))
    return converted_rows, invalid_cells
