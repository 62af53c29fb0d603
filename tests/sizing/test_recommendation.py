"""SizeChart.recommend_size, and the fit in words."""

import json
import random
from dataclasses import asdict
from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tryon import GarmentSize, SizeChart, TryOnError
from hf_tryon.sizing.ease import FIT_PREFERENCES, FitOptions
from hf_tryon.sizing.fit_report import Estimate
from hf_tryon.sizing.recommendation import recommend_size

TEE = SizeChart.parse("Size,Width,Length,Sleeve,Neck\nS,48,67,19,40\nM,52,70,20,41\nL,56,73,21,42\nXL,60,76,22,44")
BODY = SizeChart.parse("Size,Bust,Waist,Hip\nS,82-88,64-70,90-96\nM,88-94,70-76,96-102\nL,94-100,76-82,102-108")
JEANS = SizeChart.parse(
    "Size,Waist,Hip,Inseam,Rise\nW30 L30,78,96,76,24\nW30 L34,78,96,86,24\nW32 L30,83,101,76,25\nW32 L34,83,101,86,25"
)


def test_the_fit_in_words():
    advice = TEE.recommend_size(chest=95, height=178)
    assert (advice.suggested, advice.confidence) == ("M", "high")
    assert advice.fits["M"].ease == 9
    assert str(advice.fits["M"]) == (
        "At the chest it is regular, with 9 cm to spare. The hem falls at the crotch. "
        "The sleeve ends 14 cm above the elbow."
    )
    assert [line.split()[0] for line in str(advice).splitlines()[:5]] == ["Size", *TEE]
    assert json.loads(json.dumps(asdict(advice)))["fits"]["M"]["ease"] == 9


@pytest.mark.parametrize(
    ("width", "expected_words"),
    [(40, "too small, with 15 cm to stretch"), (47.5, "close, with nothing to spare"), (65, "oversized, with 35 cm")],
)
def test_ease_words(width, expected_words):
    advice = SizeChart({"One": GarmentSize(width=width)}).recommend_size(chest=95)
    assert advice.fits["One"].chest_words.startswith(expected_words)


def test_missing_measurements_are_named():
    assert "chest, waist or hip" in SizeChart({"M": GarmentSize(length=70)}).recommend_size(chest=95).reason
    advice = JEANS.recommend_size(chest=95, height=180)
    assert advice.suggested is None
    assert "Give your waist or hip" in advice.reason
    advice = BODY.recommend_size(chest=91)
    assert (advice.suggested, advice.confidence) == ("M", "medium")
    assert "Give your waist and hip" in advice.reason


@pytest.mark.parametrize(("name", "value_cm"), [("chest", 97), ("waist", 79), ("hip", 105)])
def test_the_tightest_measurement_decides(name, value_cm):
    advice = BODY.recommend_size(**{"chest": 91, "waist": 73, "hip": 99, name: value_cm})
    assert advice.suggested == "L"
    assert f"The {name} is the tightest" in advice.reason


def test_a_size_without_a_chest_is_named():
    advice = SizeChart.parse("Size,Width,Length\nS,48,67\nM,,70\nL,56,73").recommend_size(chest=96)
    assert (advice.suggested, advice.confidence) == ("L", "low")
    assert "no chest for M" in advice.reason


def test_a_body_chart_reports_no_ease():
    advice = BODY.recommend_size(chest=91, waist=73)
    assert all(fit.ease is None for fit in advice.fits.values())
    assert advice.columns == ("Size", "Chest", "Hem", "Sleeve", "Waist")
    assert advice.rows()[1] == ["M", "regular, made for 88 to 94 cm", "", "", "regular, made for 70 to 76 cm"]


def test_between_two_sizes():
    advice = BODY.recommend_size(chest=93.7, waist=73, hip=99)
    assert (advice.suggested, advice.alternative, advice.confidence) == ("M", "L", "medium")
    assert "between M and L" in advice.reason


@pytest.mark.parametrize(
    ("chart", "body", "expected_reason"),
    [
        (BODY, {"chest": 107}, "L, 7 cm too small at the chest"),
        (BODY, {"chest": 91, "hip": 112}, "L, 4 cm too small at the hip"),
        (BODY, {"chest": 72}, "S, 10 cm too large at the chest"),
        (TEE, {"chest": 125}, "XL, 5 cm too small at the chest"),
        (JEANS, {"waist": 64, "inseam": 76}, "W30 L30, 7 cm too large at the waist"),
    ],
)
def test_no_size_fits(chart, body, expected_reason):
    advice = chart.recommend_size(**body)
    assert advice.suggested is None
    assert expected_reason in advice.reason


def test_the_shops_range_takes_precedence_over_ease():
    boxy = SizeChart.read("Size,Chest,Length,To fit chest\nS,58,68,84-92\nM,61,70,92-100\nL,64,72,100-108")
    advice = boxy.recommend_size(chest=95)
    assert advice.suggested == "M"
    assert "92 to 100 cm" in advice.reason


def test_fit_preferences():
    assert [TEE.recommend_size(chest=95, fit=fit).suggested for fit in FIT_PREFERENCES] == ["S", "M", "L"]
    assert BODY.recommend_size(chest=99, fit="loose").suggested == "L"  # the largest size still fits


def test_stretch_from_the_chart_the_argument_or_the_labels():
    paired = SizeChart.parse("Size,Bust/stretched,Length\nS,76/92,88\nM,82/98,90\nL,88/104,92\nXL,94/110,94")
    assert paired.recommend_size(chest=84).suggested == "S"
    assert paired.recommend_size(chest=84).fits["S"].chest_words == "close, with 8 cm to stretch"
    assert TEE.recommend_size(chest=125, stretch=0.2).suggested == "XL"
    smocked = SizeChart.parse("Size,Width (cm),Length (cm)\nS,34,82\nM,37,84\nL,40,86\nXL,43,88")
    advice = smocked.recommend_size(chest=90)
    assert (advice.suggested, advice.confidence) == ("M", "low")
    assert "taken to stretch" in advice.reason
    assert smocked.recommend_size(chest=90, stretch=0).suggested is None


def test_the_inseam_or_the_height_chooses_a_length():
    assert JEANS.recommend_size(waist=82, hip=96, inseam=85).suggested == "W32 L34"
    assert JEANS.recommend_size(waist=82, hip=96, height=168).suggested == "W32 L30"
    tall = SizeChart({"LT": GarmentSize(width=52, length=78), "L": GarmentSize(width=52, length=70)})
    assert [tall.recommend_size(chest=95, height=height).suggested for height in (None, 175, 195)] == ["L", "L", "LT"]


def test_a_collar_counts_and_a_t_shirts_neck_does_not():
    shirt = SizeChart.parse("Size,Collar,Chest,Sleeve,Length\nM,40,108,64,78\nL,42,116,65,80")
    assert shirt.recommend_size(chest=98, neck=41.5).suggested == "L"
    assert TEE.recommend_size(chest=95, neck=44).suggested == "M"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"fit": "baggy"}, "slim, regular or loose"),
        ({"stretch": 20}, "0.2 for 20%"),
        ({"waist": 32}, "inches, give 81"),
    ],
)
def test_invalid_arguments(arguments, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        TEE.recommend_size(chest=95, **arguments)


def test_the_chance_matches_a_simulation():
    means_cm = {"chest": 92, "waist": 72, "hip": 101}
    advice = recommend_size(BODY, {name: Estimate(cm, 3, True) for name, cm in means_cm.items()}, "top", FitOptions())
    generator = random.Random(0)
    bodies = [{name: generator.gauss(cm, 3) for name, cm in means_cm.items()} for _ in range(500)]
    frequency = sum(BODY.recommend_size(**body).suggested == advice.suggested for body in bodies) / len(bodies)
    assert advice.chance == pytest.approx(frequency, abs=0.05)


@st.composite
def generate_charts(draw):
    """Return a chart with uneven steps, in shuffled order. Its labels are the indices of the sizes."""
    size_count = draw(st.integers(1, 7))
    steps = st.lists(st.floats(1, 9), min_size=size_count, max_size=size_count)
    chests, waists, hips = (list(accumulate(draw(steps), initial=start))[1:] for start in (80, 64, 86))
    spread = draw(st.floats(0, 8))
    style = draw(st.sampled_from(["top", "bottom", "stretch", "body"]))
    sizes = {}
    for index in draw(st.permutations(range(size_count))):
        girths = {"chest": chests[index], "waist": waists[index], "hip": hips[index]}
        garment = {
            "waist": waists[index],
            "hip": hips[index],
            "width": None if style == "bottom" else chests[index] / 2,
        }
        stretched = {name: cm + 3 * spread for name, cm in girths.items() if style == "stretch"}
        body = GarmentSize(body_ranges={name: (cm, cm + spread) for name, cm in girths.items()})
        sizes[str(index)] = body if style == "body" else GarmentSize(**garment, stretched=stretched)
    return SizeChart(sizes)


BODIES = st.fixed_dictionaries({"chest": st.floats(70, 125), "waist": st.floats(55, 105), "hip": st.floats(75, 125)})


def get_rank(advice):
    """Return the index of the suggested size, or a value beyond either end if no size fits."""
    return int(advice.suggested or (-1 if "too large" in advice.reason else 99))


@settings(max_examples=200)
@given(generate_charts(), BODIES, st.tuples(*[st.floats(0, 12)] * 3), st.sampled_from(FIT_PREFERENCES))
def test_a_larger_body_never_gets_a_smaller_size(chart, body, growths_cm, fit):
    larger = {name: cm + growth for (name, cm), growth in zip(body.items(), growths_cm, strict=True)}
    assert get_rank(chart.recommend_size(**body, fit=fit)) <= get_rank(chart.recommend_size(**larger, fit=fit))


@settings(max_examples=100)
@given(generate_charts(), BODIES)
def test_a_suggested_size_is_never_tight_and_grows_with_the_preference(chart, body):
    recommendations = [chart.recommend_size(**body, fit=fit) for fit in FIT_PREFERENCES]
    ranks = list(map(get_rank, recommendations))
    assert ranks == sorted(ranks)
    for advice in (advice for advice in recommendations if advice.suggested):
        assert not any(word in str(advice.fits[advice.suggested]) for word in ("tight", "too small"))
