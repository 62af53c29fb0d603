"""GarmentSize and SizeChart: limits, labels, file formats, the editable table and generated layouts."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tryon import TryOnError
from hf_tryon.examples import CHART
from hf_tryon.sizing.chart import COLUMNS, SizeChart
from hf_tryon.sizing.chart_parser.file_formats import MAX_TEXT_BYTES
from hf_tryon.sizing.measurements import BodyMeasurements, GarmentSize
from tests.testing_utils import REPOSITORY_ROOT

SMALL_CHART = "Size,Chest,Length\nS,49,68\nM,52,70\n"


@pytest.mark.parametrize(
    ("create", "expected_message"),
    [
        (lambda: GarmentSize(length=700), "length is 700 cm"),
        (lambda: GarmentSize(sleeve=-1), "sleeve is -1 cm"),
        (lambda: GarmentSize(width=20), "If that is inches, give 51"),
        (lambda: GarmentSize(width=120), "halve a circumference"),
        (lambda: GarmentSize(neck=float("nan")), "neck is nan"),
        (lambda: GarmentSize(hip="100"), "hip must be a number"),
        (lambda: BodyMeasurements(height=1.78), "If that is metres, give 178"),
        (lambda: BodyMeasurements(height=70), "If that is inches, give 178"),
        (lambda: BodyMeasurements(height=float("inf")), "height is inf"),
        (lambda: BodyMeasurements(height="tall"), "height must be a number"),
        (lambda: BodyMeasurements(chest=40), "chest is 40 cm"),
    ],
)
def test_impossible_measurements_are_rejected_by_name(create, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        create()


def test_the_example_has_five_measurements_and_needs_no_inference():
    chart = SizeChart.read(CHART)
    assert list(chart) == ["XS", "S", "M", "L", "XL", "XXL"] and not chart.notes
    assert chart["M"] == GarmentSize(length=59, sleeve=20, shoulder=42.5, width=47.5, neck=41)


@pytest.mark.parametrize(("typed", "label"), [(" m ", "M"), ("Medium", "M"), ("2xl", "XXL"), ("Extra large", "XL")])
def test_a_size_is_found_under_any_spelling(typed, label):
    assert SizeChart.read(CHART).label(typed) == label


def test_an_unknown_label_lists_the_sizes_and_is_a_missing_key():
    chart = SizeChart.read(SMALL_CHART)
    with pytest.raises(TryOnError) as error:
        chart["XL"]
    assert str(error.value) == "The chart has no size 'XL'. Choose from: S, M."
    assert "XL" not in chart and chart.get("XL") is None
    with pytest.raises(TryOnError, match=r"more than one size 'M'\. Choose from: S/M, M/L"):
        SizeChart.read("Size Chest Length\nS/M 49 68\nM/L 52 70")["M"]


def test_what_was_inferred_is_noted():
    notes = " ".join(SizeChart.read("Size Chest Length Sleeve\nS 38 28 33\nM 42 29 34").notes)
    assert "as inches" in notes and "as a circumference" in notes and "centre back" in notes


def test_the_unit_settles_an_ambiguous_chart_but_overrides_no_heading():
    text = "Size Chest Length\nS 40 42\nM 42 43"
    assert SizeChart.read(text, "cm")["M"].length == 43
    assert SizeChart.read(text, "inches")["M"].length == 109.22
    assert SizeChart.read(CHART, "in") == SizeChart.read(CHART)
    with pytest.raises(TryOnError, match="cm or in"):
        SizeChart.read(text, "feet")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(tmp_path, encoding, newline):
    path = tmp_path / "my chart 2"
    path.write_bytes("Größe;Brustbreite;Länge\nS;19½”;28”\nM;20½”;29”\n".replace("\n", newline).encode(encoding))
    assert SizeChart.read(str(path))["M"] == GarmentSize(width=52.07, length=73.66)


@pytest.mark.parametrize(
    ("encoding", "header"),
    [("shift_jis", "サイズ,身幅,着丈"), ("gbk", "尺码,胸宽,衣长"), ("cp949", "사이즈,가슴단면,총길이")],
)
def test_east_asian_encodings(tmp_path, encoding, header):
    (tmp_path / "chart.csv").write_text(f"{header}\nS,49,68\nM,52,70\n", encoding)
    assert SizeChart.read(tmp_path / "chart.csv")["M"] == GarmentSize(width=52, length=70)


def test_utf8_labels_are_kept(tmp_path):
    (tmp_path / "chart.csv").write_text("Size,Width,Length\nMédio,49,68\n加大,52,70\n", "utf-8")
    assert list(SizeChart.read(tmp_path / "chart.csv")) == ["Médio", "加大"]


def test_a_workbook_with_a_title_and_a_hidden_sheet(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Classic tee"], [], ["Size", "Chest", "Length"], [10, 49, 68.5], [12, 52, None], [14, 55, 72]):
        workbook.active.append([None, *row])
    hidden = workbook.create_sheet("Draft")
    hidden.sheet_state = "hidden"
    for row in (["Size", "Chest", "Length"], [10, 40, 60]):
        hidden.append(row)
    workbook.save(tmp_path / "chart.XLSX")
    assert SizeChart.read(tmp_path / "chart.XLSX") == SizeChart.read("Size,Chest,Length\n10,49,68.5\n12,52,\n14,55,72")


def test_unreadable_files_are_named(tmp_path):
    for name, expected_message in (("chart.xlsx", "Cannot read the workbook chart"), ("chart.xls", "not a text file")):
        (tmp_path / name).write_bytes(b"PK\x03\x04\x14\x00\x06\x00\x00")
        with pytest.raises(TryOnError, match=expected_message):
            SizeChart.read(tmp_path / name)
    with pytest.raises(TryOnError, match="Cannot read"):
        SizeChart.read(str(tmp_path / "chart 2.csv"))


def test_a_file_over_the_limit_is_rejected_unread(tmp_path, monkeypatch):
    (tmp_path / "long.csv").write_text(SMALL_CHART + " " * MAX_TEXT_BYTES)
    monkeypatch.delattr(Path, "read_bytes")
    with pytest.raises(TryOnError, match="limit of 100 kB"):
        SizeChart.read(tmp_path / "long.csv")
    with pytest.raises(TryOnError, match="limit of 100,000 characters"):
        SizeChart.read(SMALL_CHART + " " * MAX_TEXT_BYTES)


def test_parse_never_opens_a_file():
    with pytest.raises(TryOnError, match="Found no size chart"):
        SizeChart.parse(str(CHART))


@pytest.mark.parametrize("unit", ["cm", "in"])
def test_the_editable_table_round_trips(unit):
    chart = SizeChart.read("Size,Chest,Length,To fit chest\nS,49,68,86-92\nM,52.5,,92-98")
    rows = chart.to_rows(unit)
    assert {len(row) for row in rows} == {len(COLUMNS)}
    restored = SizeChart.from_rows([*rows, ["", float("nan"), None]], unit)
    assert list(restored) == ["S", "M"] and restored.fits["M"] == pytest.approx((92, 98), abs=0.02)
    assert restored["M"].measurements() == pytest.approx({"width": 52.5}, abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "Size,Bust/stretched,Length\nS,70/90,88\nM,74/96,90",
        "Size,Height,Waist,Hip,Inseam\nS,160-165,66-70,92-96,76\nM,165-170,70-74,96-100,78",
    ],
)
def test_the_editable_table_keeps_stretch_and_body_ranges(text):
    chart = SizeChart.read(text)
    assert chart["M"].stretched or chart["M"].body_ranges
    assert SizeChart.from_rows(chart.to_rows()) == chart


def test_the_repr_that_batch_journals_hash_is_stable():
    assert repr(GarmentSize(length=70)) == (
        "GarmentSize(length=70.0, sleeve=None, shoulder=None, width=None, neck=None, waist=None, hip=None, inseam=None)"
    )


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ([["M", "long"]], "Row 1, Length: 'long'"),
        ([["M", 70], ["medium", 72]], "Row 2 needs a size label"),
        ([["", 70]], "Row 1 needs a size label"),
        ([["M", 7]], "Size 'M' in the chart: No garment's length"),
        ([], "from 1 to 60 sizes"),
    ],
)
def test_an_invalid_row_is_named(rows, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        SizeChart.from_rows(rows)


NAMES = {
    "length": ["Length", "Body Length", "BACK LENGTH", "Total length", "HPS Length", "Length (shoulder to hem)"],
    "width": ["Chest", "Bust", "Chest Width", "1/2 Chest", "Pit to pit", "Body width", "Half chest"],
    "round": ["Chest", "Bust", "Chest circumference", "BUST"],
    "shoulder": ["Shoulder", "Shoulders", "Shoulder Width", "Across shoulder"],
    "sleeve": ["Sleeve Length", "SLEEVE LENGTH", "Arm length"],
}
LABELS = [
    ["S", "M", "L", "XL"],
    ["Small", "Medium", "Large", "X-Large"],
    ["8", "10", "12", "14"],
    ["M", "L", "XL", "2XL"],
]


def format_number(value, style):
    whole, part = divmod(Fraction(value), 1)
    if not part:
        return str(whole)
    glyph = "¼½¾"[int(part * 4) - 1]
    return {"point": f"{value}", "comma": f"{value}".replace(".", ","), "slash": f"{whole} {part}"}.get(
        style, f"{whole}{glyph}"
    )


@st.composite
def generate_chart(draw):
    """A top's sizes, and one of the many ways to write them."""
    unit, cm_per_unit = draw(st.sampled_from([("cm", 1), ("in", 2.54)]))
    delimiter = draw(st.sampled_from([",", ";", "\t", " | ", " ", "\n"]))
    style = draw(st.sampled_from(["point", "slash", "glyph"] + ["comma"] * (delimiter != ",")))
    unit_position = draw(st.sampled_from(["heading", "cell", "title", "none"]))
    labels = draw(st.sampled_from(LABELS))
    width = draw(st.integers(44, 54))
    smallest = {"length": draw(st.integers(64, 76)), "width": width, "shoulder": width - draw(st.integers(2, 8))}
    smallest["sleeve"] = draw(st.integers(15, 24) | st.integers(56, 64))
    extras = draw(st.lists(st.sampled_from(["shoulder", "sleeve"]), unique=True))
    table, expected = [["Size", *labels]], {label: {} for label in labels}
    for field in draw(st.permutations(["length", "width", *extras])):
        factor = draw(st.integers(1, 2)) if field == "width" else 1
        name = draw(st.sampled_from(NAMES["round" if factor == 2 else field]))
        values = [round((smallest[field] + 2 * step) * factor / cm_per_unit * 4) / 4 for step in range(len(labels))]
        mark = {"cm": " cm", "in": '"'}[unit] * (unit_position == "cell")
        table.append(
            [
                name + f" ({unit})" * (unit_position == "heading"),
                *(format_number(value, style) + mark for value in values),
            ]
        )
        for label, value in zip(labels, values, strict=True):
            expected[label][field] = value * cm_per_unit / factor
    rows = zip(*table, strict=True) if draw(st.booleans()) else table
    title = f"Classic tee\nSize chart ({unit})\n\n" * (unit_position == "title")
    return title + draw(st.sampled_from(["\n", "\r\n", "\n\n"])).join(map(delimiter.join, rows)), expected


@settings(max_examples=150)
@given(generate_chart())
def test_every_layout_gives_the_same_sizes(case):
    text, expected = case
    chart = SizeChart.read(text)
    assert list(chart) == list(expected)
    for label, cm in expected.items():
        assert chart[label].measurements() == pytest.approx(cm, abs=0.01)


WORDS = "Size Chest Length Sleeve waist cm in S M 2XL 0 1/2 52 70.5 ½ UK tol <td>"
TOKENS = [*',;|\t\n\n\n  -/:()"x', *WORDS.split()]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(TOKENS)), st.integers(0, len(SMALL_CHART)), st.sampled_from(", \t"))
def test_corrupted_text_gives_a_chart_or_an_error(tokens, offset, delimiter):
    text = SMALL_CHART.replace(",", delimiter)
    with suppress(TryOnError):
        chart = SizeChart.parse(text[:offset] + "".join(tokens) + text[offset:])
        assert all(size.measurements() or size.body_ranges for size in chart.values())


def test_published_charts(data):
    cases = json.loads((data / "eval/cases.json").read_text())
    for case in cases["charts"]:
        size = SizeChart.read(data / "eval" / case["file"])[case["size"]]
        assert {name: getattr(size, name) for name in case["cm"]} == pytest.approx(case["cm"], abs=0.1)
    paths = [path for path in (data / "eval/charts").iterdir() if path.name not in ("index.csv", "sirmoney_polo.txt")]
    assert len(paths) == 17
    for path in paths:
        assert SizeChart.read(path).recommend_size(chest=104, waist=86, hip=104).suggested, path.name
    with pytest.raises(TryOnError, match="no header"):
        SizeChart.read(data / "eval/charts/sirmoney_polo.txt")


def test_charts_and_advice_do_not_import_torch():
    code = f"import sys, hf_tryon; hf_tryon.SizeChart.read({str(CHART)!r}).recommend_size(chest=90)"
    subprocess.run([sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)"], check=True)


def test_the_documented_examples():
    page = (REPOSITORY_ROOT / "docs/size-charts.md").read_text("utf-8")
    namespace = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), namespace)
    assert namespace["chart"]["M"].width == 52.07
    assert namespace["advice"].suggested == "M"
    assert namespace["advice"].reason in page


@pytest.mark.parametrize(
    ("create_object", "expected_message"),
    [
        (lambda: SizeChart({38: GarmentSize(width=50)}), "text labels"),
        (lambda: SizeChart({"M": {"width": 50}}), "GarmentSize"),
        (lambda: GarmentSize(body_ranges={"bust": (88, 92)}), "body_ranges key 'bust'. Use one of chest"),
        (lambda: GarmentSize(stretched={"bust": 120}), "stretched key 'bust'. Use one of chest"),
    ],
)
def test_a_chart_built_in_code_is_validated(create_object, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        create_object()


@pytest.mark.parametrize(
    "text",
    [
        "Size,Width,Length\nS,4 8,68\nM,51,70",
        "Size;Width;Length\n38;48;68\n40;51;70\n42;5 4;72",
        "Size,S,M,L\nWidth,48,5 1,54\nLength,68,70,72",
        "Size\nWidth\nLength\n38\n48\n68\n40\n5 1\n70\n42\n54\n72",
    ],
)
def test_a_space_inside_a_number_is_reported_and_drops_no_size_or_measurement(text):
    with pytest.raises(TryOnError, match=r"'Width' for size '\w+' is '\d \d'"):
        SizeChart.parse(text)


def test_a_girth_that_jumps_gets_a_note():
    [note] = SizeChart.parse("Size,Width,Length\nS,48,68\nM,51,70\nL,84,72", "cm").notes
    assert note.startswith("'Width' jumps from '51' for size 'M' on line 3 to '84'")


@pytest.mark.parametrize("source", [None, SMALL_CHART.encode()])
def test_a_source_that_is_neither_a_path_nor_text_is_rejected(source):
    with pytest.raises(TryOnError, match=f"must be text, not {type(source).__name__}"):
        SizeChart.read(source)


def test_a_blank_value_in_a_list_keeps_the_other_measurements_of_its_size():
    chart = SizeChart.parse("S: chest cm, length 68\nM: chest 100 cm, length 70\nL: chest 104 cm, length 72", "cm")
    assert (chart["S"].length, chart["S"].width, chart["M"].width) == (68, None, 50)


def test_a_mistyped_first_size_of_a_one_line_chart_is_reported():
    with pytest.raises(TryOnError, match="for size 'S' is '96x'"):
        SizeChart.parse("Size Chest Length S 96x 68 M 100 70 L 104 72", "cm")
