"""Sizes on the example's wearer, whose short-sleeved orange top is untucked, measured with a ruler on the picture."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import GarmentSize, SizeChart, TryOnError, cli
from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.body.landmarks import ANKLES, ELBOWS, HIPS, KNEES, SHOULDERS
from hf_tryon.examples import CHART, PERSON
from hf_tryon.garment.grade import Grade
from hf_tryon.garment.hem import Hem
from hf_tryon.media import VideoReader, read_photo
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.measurements import GARMENT_LIMITS_CM, BodyMeasurements
from hf_tryon.sizing.scale_calibration import ScaleCalibration
from hf_tryon.sizing.size_predictor import SizeRequest, estimate_body
from hf_tryon.sizing.strain import compute_tightness
from hf_tryon.sizing.top_sizing import TopSizer
from hf_tryon.sizing.visualization import FIT_COLORS, create_sheet
from tests.garment.drawn_figures import BLUE, extract_drawn_outfit
from tests.testing_utils import get_orange_mask, get_teal_mask

WORN = GarmentSize(length=62, sleeve=18, shoulder=40, width=46, neck=42)
HEIGHT = 168


@pytest.fixture(scope="module")
def person(example_person):
    return example_person


@pytest.fixture(scope="module")
def px_per_cm(person):
    return (
        person.pose.px_per_cm
        / ScaleCalibration.from_pose(person.pose, person.get_body(), person.image.shape, HEIGHT).cm_per_unit
    )


def render_change(pipe, person, **changes):
    target = replace(WORN, **{name: getattr(WORN, name) + cm for name, cm in changes.items()})
    return np.asarray(pipe.size(person, WORN, target, HEIGHT).image)


def find_hem_row(image, pose, get_mask=get_orange_mask):
    x = int(pose.get_midpoint(HIPS)[0] * image.shape[1] / 768)
    return np.nonzero(get_mask(image[:, x - 9 : x + 9]).mean(1) > 0.5)[0].max()


def find_cuff_px(image, pose):
    shoulder, elbow = pose.points[SHOULDERS[0]], pose.points[ELBOWS[0]]
    x, y = np.linspace(shoulder, elbow, int(np.linalg.norm(elbow - shoulder))).astype(int).T
    return np.cumsum(2 * get_orange_mask(image[y, x]) - 1).argmax()


def test_the_same_size_is_unchanged(pipe, person):
    assert np.array_equal(render_change(pipe, person), person.image)


@pytest.mark.parametrize(("hem", "cuff"), [(7, 4), (-4, -3)])
def test_hem_and_cuff_move_by_the_requested_centimeters(pipe, person, px_per_cm, hem, cuff):
    result = render_change(pipe, person, length=hem, sleeve=cuff)
    for find_edge, cm in ((find_hem_row, hem), (find_cuff_px, cuff)):
        assert (find_edge(result, person.pose) - find_edge(person.image, person.pose)) / px_per_cm == pytest.approx(
            cm, abs=1.2
        )


@pytest.mark.parametrize(("name", "cm", "sign"), [("width", 10, 1), ("shoulder", 10, 1), ("neck", 14, -1)])
def test_each_other_measurement_acts(pipe, person, name, cm, sign):
    more, less = (get_orange_mask(render_change(pipe, person, **{name: change})).sum() for change in (cm, -2))
    assert sign * (more - less) > 0.004 * less


def test_a_tucked_top_is_shown_untucked(pipe, person, px_per_cm):
    longer = replace(WORN, length=85)
    result = pipe.size(person, longer, longer, HEIGHT)
    assert "tucked" in " ".join(result.assumptions)
    assert find_hem_row(np.asarray(result.image), person.pose) > find_hem_row(person.image, person.pose) + 8 * px_per_cm


def test_missing_measurements_are_estimated_and_reported(pipe, person):
    result = pipe.size(person, target=WORN)
    assert (
        "170 cm was assumed" in result.assumptions[0] and "top was measured from the picture" in result.assumptions[2]
    )
    assert pipe.size(person, target=WORN, chest=80).fit.ease == 12
    assert not np.array_equal(result.with_guides(), result.image)


def test_another_garment_in_two_sizes(pipe, person, example_garment, px_per_cm):
    chart = SizeChart({"S": GarmentSize(length=62, width=50), "L": GarmentSize(length=70, width=56)})
    comparison = pipe.sizes(person, chart, height=HEIGHT, garment=example_garment, chest=102)
    short, long = (
        find_hem_row(np.asarray(result.image), person.pose, get_teal_mask) for result in comparison.results.values()
    )
    assert (long - short) / px_per_cm == pytest.approx(8, abs=1.2)
    assert comparison.advice.suggested == "L"
    assert comparison.sheet().width > 2 * 300


def test_a_clip_takes_a_size(pipe, person, short_clip, px_per_cm, tmp_path):
    result = pipe.video(short_clip, None, tmp_path / "o.mp4", target=replace(WORN, length=70), worn=WORN, height=HEIGHT)
    with VideoReader(short_clip) as before, VideoReader(result.path) as after:
        shifts_px = [
            find_hem_row(new.rgb, person.pose) - find_hem_row(old.rgb, person.pose)
            for old, new in zip(before, after, strict=True)
        ]
    assert np.array(shifts_px) * 2 / px_per_cm == pytest.approx(8, abs=1.5)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"height": 1.78}, "height"),
        ({"chest": 20}, "chest"),
        ({"stretch": 20}, "stretch"),
        ({"tuck": "half"}, "tuck"),
        ({"target": "XL"}, "target"),
        ({"worn": GarmentSize()}, "worn"),
    ],
)
def test_invalid_arguments_are_named(pipe, person, arguments, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        pipe.size(person, **{"target": WORN} | arguments)


def test_the_command(pipe, monkeypatch, tmp_path):
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)
    arguments = ["size", PERSON, "--chart", CHART, "--worn", "S", "--to", "xl", "--height", 168]
    arguments += ["-o", tmp_path / "o.png"]
    assert "The hem falls" in CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False).output
    assert get_orange_mask(read_photo(tmp_path / "o.png")).sum() > 1.1 * get_orange_mask(read_photo(PERSON)).sum()


def test_every_entry_point_infers_the_stretch_of_a_chart(pipe, person, monkeypatch, tmp_path):
    (tmp_path / "chart.csv").write_text("Size,Width (cm),Length (cm)\nM,37,62")
    chart = SizeChart.read(tmp_path / "chart.csv")
    comparison = pipe.sizes(person, chart, chest=88)
    advice = pipe.recommend_size(person, chart, chest=88)
    assert advice.summary == comparison.advice.summary and advice.suggested == "M" and "to stretch" in advice.reason
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)
    arguments = ["size", PERSON, "--chart", tmp_path / "chart.csv", "--to", "M", "--chest", 88]
    arguments += ["-o", tmp_path / "o.png"]
    assert str(comparison.results["M"].fit) in CliRunner().invoke(cli.app, list(map(str, arguments))).output


@given(seed=st.integers(0, 999), level=st.floats(25, 65), change_cm=st.floats(-10, 30), midriff=st.sampled_from([0, 5]))
def test_the_distributed_length_change_is_exact(seed, level, change_cm, midriff):
    stretch_capacity = np.random.default_rng(seed).uniform(0, 1.6, 72) * (np.arange(72) < level - 1)
    row_changes_cm, extension_cm = Hem(np.full(17, level), midriff).distribute_length_change(
        stretch_capacity, change_cm
    )
    assert row_changes_cm.sum() + extension_cm == pytest.approx(change_cm, abs=0.5)
    assert row_changes_cm.min() > -1 and extension_cm >= 0


@given(seed=st.integers(0, 999))
def test_any_size_gives_a_finite_monotonic_warp(person, seed):
    generator = np.random.default_rng(seed)
    target = {name: generator.uniform(*GARMENT_LIMITS_CM[name]) for name in WORN.measurements()}
    sizer = TopSizer.from_frame(MaskFrame(person.get_body(), 1.0), WORN.measurements(), 85, is_dress=False)
    grade = sizer.compute_grade(target, None)
    x, y = torch.meshgrid(torch.linspace(-5, 5, 3), torch.linspace(16, 20, 3), indexing="xy")
    chest = torch.stack([x, y], -1)
    source = chest + grade.compute_torso_displacement(sizer.frame.body.torso, sizer.frame.outline.hem.line, chest)
    assert (source[..., 0].diff(dim=1) > 0).all() and (source[..., 1].diff(dim=0) > 0).all()
    knots = grade.get_sleeve_knots(0, sizer.frame.outline.cuffs[0], outline=False)
    assert (np.diff(np.interp(ARM_POSITIONS_CM, *knots)) > 0).all()


def test_a_chart_for_trousers_is_not_taken_for_a_top(pipe, person, example_garment):
    with pytest.raises(TryOnError, match="trousers or a skirt, but the garment is a top"):
        pipe.size(person, target=GarmentSize(waist=80, inseam=80), garment=example_garment)


def test_a_live_session_takes_a_size(pipe, person, px_per_cm):
    frame = person.image[::2, ::2].copy()
    session = pipe.mirror(frame, "top")
    hem_rows = []
    for length_cm in (62, 70):
        session.wear(session.outfit, target=GarmentSize(length=length_cm), height=HEIGHT)
        hem_rows.append(find_hem_row(session.dress(frame), person.pose))
    assert 2 * np.diff(hem_rows)[0] / px_per_cm == pytest.approx(8, abs=2)


def test_a_longer_dress_has_a_lower_hem(pipe, person):
    dress = extract_drawn_outfit(dress=BLUE)
    short, long = (pipe.size(person, None, GarmentSize(length=cm), HEIGHT, dress).fit for cm in (95, 110))
    assert (short.hem, long.hem) == pytest.approx((95, 110), abs=2)


def test_trousers_in_a_shorter_inseam(pipe, data):
    person, worn = pipe.person(data / "eval/full_body/cotton_7.webp"), GarmentSize(waist=82, inseam=78)
    result = pipe.size(person, worn, replace(worn, inseam=58), height=182)
    changed = np.nonzero((np.abs(np.asarray(result.image, int) - person.image).max(2) > 40).mean(1) > 0.03)[0]
    knees, ankles = (person.pose.get_midpoint(pair)[1] for pair in (KNEES, ANKLES))
    assert knees < np.median(changed) < ankles and "above the ankle" in str(result.fit)


def test_a_size_that_is_too_small_rides_up_and_creases(pipe, person, px_per_cm):
    target = replace(WORN, width=33)
    rigid, elastic = (pipe.size(person, WORN, target, HEIGHT, chest=88, stretch=stretch) for stretch in (0, 0.5))
    assert rigid.fit.chest_words.startswith("too small") and elastic.fit.chest_words.startswith("close")
    images = [np.asarray(result.image) for result in (rigid, elastic)]
    rise_cm = (find_hem_row(images[1], person.pose) - find_hem_row(images[0], person.pose)) / px_per_cm
    assert rise_cm > 6
    assert elastic.fit.hem - rigid.fit.hem == pytest.approx(rise_cm, abs=1.5)
    x, y = person.pose.get_midpoint(SHOULDERS).astype(int)
    rows = slice(y + int(16 * px_per_cm), y + int(32 * px_per_cm))
    rigid_contrast, elastic_contrast = (np.abs(np.diff(image[rows, x, 0].astype(int))).mean() for image in images)
    assert rigid_contrast > 2 * elastic_contrast


def test_only_a_wider_size_hangs_in_folds():
    wider = replace(Grade.create_identity(), sides=np.full_like(Grade.create_identity().sides, 1.25))
    assert [compute_tightness(0, grade) for grade in (None, Grade.create_identity(), wider)] == [0, 0, -0.5]
    assert compute_tightness(0.5, wider) == 1


def test_a_very_large_size_hangs_instead_of_inflating(person):
    sizer = TopSizer.from_frame(MaskFrame(person.get_body(), 1.0), WORN.measurements(), 85, is_dress=False)
    large, huge = (sizer.compute_grade({"width": WORN.width + change_cm}, None) for change_cm in (6, 40))
    assert large.sides.max() == pytest.approx(0.27 * 6)
    assert large.sides.max() < huge.sides.max() < 3.5
    assert large.sleeves.max() < huge.sleeves.max() < 1.5


def test_a_body_chart_gives_images_and_no_ease(pipe, person):
    chart = SizeChart.parse("Size,To fit chest (cm)\n小,84-90\n特大,102-108")
    comparison = pipe.sizes(person, chart, "小", HEIGHT, chest=87)
    worn, large = comparison.results.values()
    assert comparison.advice.suggested == "小"
    assert np.array_equal(worn.image, person.image)
    assert get_orange_mask(np.asarray(large.image)).sum() > 1.1 * get_orange_mask(person.image).sum()
    assert large.fit.ease is None and "graded by its steps" in " ".join(large.assumptions)
    assert comparison.advice.fits["特大"] == large.fit


def test_east_asian_labels_have_glyphs():
    image = Image.new("RGB", (50, 100))
    sheets = [create_sheet({label: image}, BoundingBox.from_shape((100, 50)), None) for label in "小中フ소"]
    assert len({sheet.tobytes() for sheet in sheets}) == 4  # a missing glyph is the same box for each


def test_the_fit_map_colors_each_zone(pipe, person, px_per_cm):
    result = pipe.size(person, WORN, replace(WORN, waist=130), HEIGHT, chest=104, waist=80)
    pixels = np.asarray(result.with_fit_map()).astype(int)
    x, y = person.pose.get_midpoint(SHOULDERS).astype(int)
    chest, waist = (pixels[y + int(y_cm * px_per_cm), x] for y_cm in (13, 33))
    assert chest[0] > 3 * chest[2] and waist[2] > 1.5 * waist[0]  # red and blue
    assert all((pixels == color).all(2).sum() > 500 for color in FIT_COLORS)  # the legend
    assert np.array_equal(pixels[: y // 2], person.image[: y // 2])


def test_the_garments_warnings_and_the_keep_mask_apply(pipe, person, example_garment):
    garment = replace(example_garment, warnings=("The garment is very small.",))
    keep_mask = np.indices(person.image.shape[:2])[1] < person.image.shape[1] // 2
    result = pipe.size(person, target=WORN, garment=garment, keep_mask=keep_mask)
    assert "The garment is very small." in result.warnings
    is_changed = (np.asarray(result.image) != person.image).any(2)
    assert is_changed.any() and not is_changed[keep_mask].any()


def test_given_measurements_override_and_update_the_estimates(pipe, person):
    chart = SizeChart.parse("Size,Bust,Waist\nS,82-88,64-70\nM,88-94,70-76\nL,94-100,76-82\nXL,100-112,82-104")
    measurements = {"chest": 91, "waist": 73, "height": HEIGHT}
    assert pipe.recommend_size(person, chart, **measurements) == chart.recommend_size(**measurements)
    assert "From the photo" in pipe.recommend_size(person, chart, height=HEIGHT).reason
    unknown, small, large = (
        estimate_body(person, SizeRequest(body=BodyMeasurements(height=HEIGHT, chest=chest)))[1]["waist"]
        for chest in (None, 80, 110)
    )
    assert small.mean_cm < unknown.mean_cm < large.mean_cm
    assert small.std_cm < unknown.std_cm


def test_a_numbered_size_may_be_given_as_a_number(pipe, person):
    chart = SizeChart.parse("UK size,Bust\n8,82\n10,87\n12,92")
    assert pipe.recommend_size(person, chart, 10) == pipe.recommend_size(person, chart, chart["10"])


def test_the_command_gives_advice_without_a_photo():
    arguments = ["size", "--chart", str(CHART), "--chest", "86"]
    assert "Suggested size: M" in CliRunner().invoke(cli.app, arguments, catch_exceptions=False).output
    assert CliRunner().invoke(cli.app, [*arguments, str(PERSON)]).exit_code == 2
