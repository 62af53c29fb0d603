import pytest

from hf_tryon import SizeChart, TryOnError
from hf_tryon.examples import CHART
from spaces_app.chart_table import convert_table, import_chart
from spaces_app.request_parsing import parse_request


@pytest.mark.parametrize(
    "text", [177.8, "177,8", "177.8 CM", "1.778m", "70 in", "5'10\"", "5\u201910\u201d", "5 ft 10", "5 feet 10 inches"]
)
def test_height_with_a_unit(text):
    assert parse_request({"height": text}).height == pytest.approx(177.8)


@pytest.mark.parametrize(
    ("text", "expected_cm"),
    [("5 ft. 10 in.", 177.8), ("5'10½\"", 179.07), ("5\u00b410", 177.8), ("5.5 ft", 167.64), ("1.78 metres", 178)],
)
def test_other_spellings_of_a_height(text, expected_cm):
    assert parse_request({"height": text}).height == pytest.approx(expected_cm)


@pytest.mark.parametrize("unit", ["cm", "in"])
@pytest.mark.parametrize(
    ("text", "expected_cm"),
    [("6", 182.88), ("5.10", 177.8), ("5.1", 154.94), ("5.75", 175.26), ("1m78", 178), ("1,78", 178), ("70", 177.8)],
)
def test_height_typed_in_the_page(text, expected_cm, unit):
    assert parse_request({"height": text, "selected_unit": unit}).height == pytest.approx(expected_cm)


@pytest.mark.parametrize(
    ("text", "unit", "expected_cm"),
    [("40", "in", 101.6), ("40", "cm", 101.6), ("100", "in", 100), ("70", "cm", 70), ("70", "in", 177.8)],
)
def test_chest_is_in_the_selected_unit_unless_that_is_impossible(text, unit, expected_cm):
    assert parse_request({"chest": text, "selected_unit": unit}).advice_options == pytest.approx({"chest": expected_cm})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("height", "tall"),
        ("height", "5'14"),
        ("chest", "-5"),
        ("hip", 500),
        ("who", -1),
        ("who", "me"),
        ("start", "soon"),
        ("end", 0),
        ("seed", 1.5),
    ],
)
def test_invalid_value_is_refused_by_name(name, value):
    with pytest.raises(TryOnError, match=name):
        parse_request({name: value})


def test_chart_text_is_not_taken_for_a_path():
    assert list(parse_request({"chart": CHART.read_text()}).chart) == list(SizeChart.read(CHART))
    with pytest.raises(TryOnError):
        parse_request({"chart": str(CHART)})


def test_charts_own_unit_overrides_the_selected_one():
    assert import_chart("Size,Length (cm)\nM,71.12", "in")["rows"][0][:2] == ["M", 28]


def test_table_is_converted_whole_or_not_at_all():
    assert convert_table([["M", "20 1/2", "-", "", "20"]], "in", "cm") == {"rows": [["M", 52.07, "-", "", 50.8]]}
    response = convert_table([["S", "60"], ["M", "6x"]], "cm", "in")
    assert response["invalid_cells"] == [(1, 1)]
    assert "rows" not in response


def test_table_typed_in_the_other_unit_is_not_converted():
    rows = [["M", "28", "", "", "20"]]
    assert convert_table(rows, "cm", "in")["rows"] == rows
