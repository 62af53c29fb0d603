"""Converts chart files, workbooks and HTML to plain text."""

import re
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path
from zipfile import ZipFile

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import find_terms, fold_text
from hf_tryon.sizing.chart_parser.quantities import format_cell

MAX_TEXT_BYTES = 100_000
MAX_WORKBOOK_BYTES = 20_000_000  # compressed or not
MAX_ROW_COUNT = 500
MAX_COLUMN_COUNT = 80
EAST_ASIAN_ENCODINGS = ("cp932", "gb18030", "cp949")
HIDDEN_ATTRIBUTE = r"display: ?none|\shidden\b"
FIRST_EAST_ASIAN_CHARACTER = "\u2e80"


def read_chart_file(path: Path) -> str:
    """Return the text of an .xlsx workbook or of a text file."""
    from hf_tryon import media  # loads FFmpeg, which parsing pasted text does not need

    if path.suffix.lower() in (*media.INPUT_IMAGE_SUFFIXES, ".pdf"):
        raise TryOnError(f"{path.name} is a picture or a PDF. Copy or type the chart's table as text.")
    if path.suffix.lower() != ".xlsx":
        return media.read_text(path, MAX_TEXT_BYTES, EAST_ASIAN_ENCODINGS, _score_decoding)
    media.validate_input_file(path, MAX_WORKBOOK_BYTES)
    return _read_workbook(path)


def _score_decoding(text: str) -> float:
    """Count the known terms, since a chart has too few letters for language statistics. Latin text wins a tie."""
    return len(find_terms(fold_text(text))) - 0.5 * (max(text, default="") >= FIRST_EAST_ASIAN_CHARACTER)


def _read_workbook(path: Path) -> str:
    """Return every visible sheet as its title followed by tab-separated rows."""
    import openpyxl  # slow to import

    lines = []
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise ValueError(f"it expands to over {MAX_WORKBOOK_BYTES // 10**6} MB")
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            for sheet in (sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"):
                rows = list(sheet.iter_rows(max_row=MAX_ROW_COUNT + 1, max_col=MAX_COLUMN_COUNT, values_only=True))
                if len(rows) > MAX_ROW_COUNT and any(rows[-1]):
                    raise ValueError(f"a sheet has over {MAX_ROW_COUNT} rows")
                columns = [column for column in zip(*rows, strict=True) if any(cell is not None for cell in column)]
                lines += [sheet.title, *("\t".join(map(format_cell, row)) for row in zip(*columns, strict=True))]
    except Exception as error:  # openpyxl has no exception class of its own for a corrupt workbook
        raise TryOnError(f"Cannot read the workbook {path.name}: {error}. Save its table as CSV.") from error
    return "\n".join(lines)


def strip_markup(text: str) -> str:
    """Return HTML tables as tab-separated lines, JSON without its punctuation, and other text unchanged."""
    if re.match(r'[\s\[]*\{\s*"', text):
        return re.sub(r'["{}\[\]]', " ", text)
    if not re.search(r"<(?:t[dh]|div|li|p)\b", text, re.I):
        return text
    parser = _TableParser()
    parser.feed(f"{text}</table>")
    return "\n".join(parser.lines)


class _TableParser(HTMLParser):
    """Collects one line per table row or text block. A merged cell's text is repeated in each position it covers."""

    BLOCK_TAGS = frozenset({"p", "div", "li", "br", "caption", "h1", "h2", "h3", "h4", "h5", "h6"})

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._fragments: list[str] = []  # of the open cell or text block
        self._is_in_cell = False
        self._hidden_tag: str | None = None  # the open element of a cell that holds the value in the other unit
        self._row: dict[int, tuple[list[str], int]] = {}  # column index: text fragments and remaining row count

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("td", "th"):
            spans = {name: int(value) for name, value in attrs if value and re.fullmatch(r"[1-9]\d{0,3}", value)}
            start = next(index for index in range(len(self._row) + 1) if index not in self._row)
            self._fragments = []
            self._is_in_cell = True
            for index in range(start, min(start + spans.get("colspan", 1), MAX_COLUMN_COUNT)):
                self._row[index] = self._fragments, spans.get("rowspan", 1)
        elif self._is_in_cell and re.search(HIDDEN_ATTRIBUTE, self.get_starttag_text() or ""):
            self._hidden_tag = tag
        else:
            self._fragments.append(" " if tag == "sup" else "")
            self._end_line(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in (self._hidden_tag, "td", "th"):
            self._hidden_tag = None
        self._end_line(tag)

    def handle_data(self, data: str) -> None:
        if not (self.cdata_elem or self._hidden_tag):  # `cdata_elem` is a script or a style sheet
            self._fragments.append(data)

    def _end_line(self, tag: str) -> None:
        if self._is_in_cell and tag in ("tr", "table"):
            cells = [self._row.get(index, ([], 0))[0] for index in range(max(self._row) + 1)]
            is_title = all(cell is cells[0] for cell in cells)
            self.lines.append("\t".join(" ".join("".join(cell).split()) for cell in cells[: 1 if is_title else None]))
            self._row = {index: (cell, count - 1) for index, (cell, count) in self._row.items() if count > 1}
            self._fragments = []
            self._is_in_cell = False
        elif self._is_in_cell:
            self._fragments.append(" " if tag in self.BLOCK_TAGS else "")
        elif tag in ("tr", "table") or tag in self.BLOCK_TAGS:
            self.lines += filter(None, [" ".join("".join(self._fragments).split())])
            self._fragments = []
        if tag == "table":
            self._row = {}
