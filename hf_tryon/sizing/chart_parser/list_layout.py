"""Parses charts written as running text: "S: chest 50 cm, length 70 cm" or "Length: S 70, M 72"."""

import re
from collections import Counter
from itertools import pairwise

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.header_classification import parse_heading
from hf_tryon.sizing.chart_parser.quantities import QUANTITY
from hf_tryon.sizing.chart_parser.size_labels import LABEL, LETTERED_LABEL, REGION
from hf_tryon.sizing.chart_parser.table import Series, Table, quote_text
from hf_tryon.sizing.chart_parser.tokenizer import Line

DEFAULT_LABEL = "One size"
MAX_TITLE_TOKENS = 5  # a longer line without a quantity is a sentence
_TOKEN = re.compile(
    rf"(?:\bsize:? ?|^(?=\d+ ?(?::|-? [a-z]{{4}}))|(?<![\w'])(?=(?:us|uk|eu) ?\d))(?P<label>{LABEL})"
    rf"|(?<![\w'])(?P<lettered_label>{LETTERED_LABEL})"
    rf"|(?<![\d.])(?<!p(?=2p))(?P<quantity>(?!1/2 [a-z]{{3}}){QUANTITY})",
    re.I,
)
_REMARK = re.compile(r"\b(?:models?|wears?|wearing|allow|differ\w*|error|toleran\w+|shrink\w*|vary)\b", re.I)
_OTHER_SIZE_SYSTEM = re.compile(rf"[=/] ?{REGION} (?:size )?{LABEL}", re.I)  # "Asian size M = US XS"
_MEASURING_POSITION = re.compile(rf"{QUANTITY} (?:below|under|down from|from|above) (?:the )?\w+", re.I)


def parse_list(lines: list[Line]) -> list[Table]:
    """Assign each quantity to the nearest heading and label."""
    table = Table([line.text for line in lines if not re.search(r"\d", line.text)])
    series_by_heading: dict[str, Series] = {}
    unknown_counts: Counter[str] = Counter()
    label = DEFAULT_LABEL
    heading = ""
    for line in lines:
        tokens = _tokenize_line(", ".join(line.cells) if line.is_delimited else line.text)
        token_types = [token_type for token_type, _ in tokens]
        if _REMARK.search(line.text) or ("quantity" not in token_types and len(line.cells) > MAX_TITLE_TOKENS):
            continue
        unknown_counts.update(
            text for (kind, text), (after, _) in pairwise(tokens) if (kind, after) == ("other", "quantity")
        )
        heading = heading if token_types[:1] == ["label"] else ""
        expects_quantity = False
        for token_type, text in tokens:
            if token_type == "label":
                label = text
            elif token_type != "quantity":
                heading = text if token_type == "heading" else ""
            elif heading and not expects_quantity:
                raise TryOnError(
                    f"Line {line.number} of the chart, {quote_text(line.text)}, has numbers with no size. "
                    "Start the chart with a line of size labels."
                )
            elif heading:
                table.add_label(label)
                series = series_by_heading.setdefault(heading.casefold(), Series(parse_heading(heading)))
                series.add_cell(label, text, line.number)
            expects_quantity = token_type != "quantity"
    table.series = list(series_by_heading.values())
    table.unknown_headings = [text for text, count in unknown_counts.items() if count >= len(table.aliases)]
    return [table]


def _tokenize_line(text: str) -> list[tuple[str, str]]:
    """Return (type, text) of each label, heading, quantity and other phrase, with each quantity after its names."""
    text = re.sub(r'(?<=[\d"m]) ?\(?W\)?( ?[x\u00d7] ?[\d ./]+(?:"|in|cm)?) ?\(?[LH]\b\)?', r" wide \1 long", text)
    text = _OTHER_SIZE_SYSTEM.sub("", _MEASURING_POSITION.sub("", text))
    text = re.sub(r"\(([^()]*\d[^()]*[a-z]{4}[^()]*|[^()]*[a-z]{4}[^()]*\d[^()]*)\)?", r" \1 ", text)
    tokens = []
    offset = 0
    for match in [*_TOKEN.finditer(text), None]:
        phrase = parse_heading(text[offset : match.start() if match else None].strip(" :;,=-/."))
        if not phrase.is_measurement and (last := parse_heading(re.split("[,;] ", phrase.text)[-1])).is_measurement:
            phrase = last  # the value of the heading before it is blank
        if phrase.kind not in (None, "size"):
            tokens.append(("heading", phrase.text))
        elif re.search(r"[^\W\d]{4}", phrase.text) and not phrase.tags:
            tokens.append(("other", phrase.text))
        if match:
            offset = match.end()
            label = match["label"] or match["lettered_label"]
            tokens.append(("label", label) if label else ("quantity", match[0]))
    for name_type in ("heading", "label"):  # names that follow their quantities: 18" wide, or 70 cm (S)
        indices = [index for index, token in enumerate(tokens) if token[0] in (name_type, "quantity")]
        if indices and tokens[indices[0]][0] == "quantity" and tokens[indices[-1]][0] == name_type:
            for index in indices[1:]:
                if tokens[index][0] == name_type and tokens[index - 1][0] == "quantity":
                    tokens[index - 1], tokens[index] = tokens[index], tokens[index - 1]
    return tokens
