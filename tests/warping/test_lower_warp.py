"""Trousers, skirts, dresses and outfits on drawn people."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tryon import TryOnError
from hf_tryon.body.landmarks import (
    KNEES,
    SHOULDERS,
)
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.garment.extraction import extract_outfit
from hf_tryon.garment.flat.lower import observe_flat_lower
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages
from hf_tryon.sizing.lower_grading import grade_lower, measure_lower
from hf_tryon.sizing.scale_calibration import ScaleCalibration
from hf_tryon.video.background_model import BackgroundModel
from tests.garment.drawn_figures import (
    BACKGROUND,
    BLACK,
    BLUE,
    GREEN,
    PX_PER_CM,
    RED,
    SHOE,
    SKIN,
    classify_colors,
    draw_figure,
    extract_drawn_outfit,
    fit_body,
    render_on_figure,
    to_px,
)


@pytest.fixture(scope="module")
def outfits():
    bottoms = {
        name: extract_drawn_outfit("bottom", **{name: BLUE}, top=GREEN) for name in ("trousers", "shorts", "skirt")
    }
    return bottoms | {"dress": extract_drawn_outfit(dress=BLUE), "outfit": extract_drawn_outfit(shorts=BLUE, top=GREEN)}


TARGET_CLOTHES = [
    {"trousers": BLACK, "top": RED},
    {"shorts": BLACK, "top": RED},
    {"skirt": BLACK, "top": RED},
    {"dress": RED},
]
#          chest    hip      thigh     knee      shin       gap      flare     hand      shoe
PROBE_POINTS = [(0, 15), (8, 52), (10, 68), (11, 93), (12, 115), (0, 79), (23, 94), (28, 60), (14, 140)]
EXPECTED = {
    "trousers": [RED, BLUE, BLUE, BLUE, BLUE, BACKGROUND, BACKGROUND, SKIN, SHOE],
    "shorts": [RED, BLUE, BLUE, SKIN, SKIN, BACKGROUND, BACKGROUND, SKIN, SHOE],
    "skirt": [RED, BLUE, BLUE, BLUE, SKIN, BLUE, BLUE, SKIN, SHOE],
    "dress": [BLUE, BLUE, BLUE, SKIN, SKIN, BLUE, BACKGROUND, SKIN, SHOE],
    "outfit": [GREEN, BLUE, BLUE, SKIN, SKIN, BACKGROUND, BACKGROUND, SKIN, SHOE],
}


@pytest.mark.parametrize("clothes", TARGET_CLOTHES, ids=lambda clothes: next(iter(clothes)))
@pytest.mark.parametrize("name", EXPECTED)
def test_result_has_the_shape_of_the_new_garment(outfits, name, clothes):
    result = render_on_figure(outfits[name], **clothes)
    assert classify_colors(result, *PROBE_POINTS) == EXPECTED[name]
    assert (result.max(2) < 40).sum() < 10, "the old lower garment is visible"
    seat = [(x, y) for x in range(-11, 12) for y in range(41, 57)]
    assert not {SKIN, BACKGROUND} & set(classify_colors(result, *seat)), "the groin is exposed"


def test_top_on_a_dress_keeps_its_skirt():
    result = render_on_figure(extract_drawn_outfit("top", trousers=BLUE, top=GREEN), dress=RED)
    assert classify_colors(result, (0, 15), (0, 55), (0, 80)) == [GREEN, RED, RED]


@pytest.mark.parametrize(
    ("clothes", "category"),
    [
        ({"trousers": BLUE, "top": GREEN}, "outfit"),
        ({"skirt": BLUE, "top": GREEN}, "outfit"),
        ({"skirt": BLUE, "top": BLUE}, "dress"),
        ({"dress": BLUE}, "dress"),
        ({"trousers": BLUE, "top": GREEN, "rows_cm": 110}, "top"),
    ],
)
def test_auto_category_follows_fabric_and_framing(clothes, category):
    assert extract_drawn_outfit(**clothes).category == category


def test_bottom_is_rejected_if_out_of_frame():
    with pytest.raises(TryOnError, match=r"No trousers or skirt could be seen in model\.jpg"):
        extract_drawn_outfit("bottom", rows_cm=84, trousers=BLUE, top=GREEN)


def test_cutout_keeps_its_length():
    image, body = fit_body(*draw_figure(shorts=BLUE))
    pixels = torch.from_numpy(image[PX_PER_CM * 71 : PX_PER_CM * 109, PX_PER_CM * 22 : PX_PER_CM * 62]).permute(2, 0, 1)
    cutout = torch.cat([pixels / 255, 1.0 * (pixels[:1] == BLUE[0])])
    outfit = extract_outfit(
        SimpleNamespace(
            kind="cutout",
            category="bottom",
            is_one_piece=False,
            warnings=(),
            light=SceneAppearance.from_image(image, body).light,
            create_preview=lambda: None,
            observe_lower=lambda: observe_flat_lower(cutout, PX_PER_CM, is_divided=True),
        )
    )
    assert classify_colors(render_on_figure(outfit, **TARGET_CLOTHES[0]), *PROBE_POINTS) == EXPECTED["shorts"]


def test_size_moves_the_hem_and_the_sides(outfits):
    image, body = fit_body(*draw_figure(**TARGET_CLOTHES[1]))
    scale, trousers = ScaleCalibration(170, 1), outfits["trousers"]
    inseam, cloth = measure_lower(trousers.lower, body, scale)["inseam"], []
    for changes_cm in ({"inseam": 50 - inseam}, {"inseam": 62 - inseam}, {"inseam": 62 - inseam, "hip": 16}):
        lower = grade_lower(trousers.lower, scale, changes_cm)
        cloth.append(
            render_outfit(
                body, replace(trousers, lower=lower), SceneAppearance.from_image(image, body), Stages()
            ).cloth[0]
            > 0.5
        )
    short, long, _ = (int(mask.any(1).nonzero().max()) / PX_PER_CM for mask in cloth)
    assert long - short == pytest.approx(12, abs=1)
    assert (cloth[2][PX_PER_CM * 114].sum() - cloth[1][PX_PER_CM * 114].sum()) / PX_PER_CM == pytest.approx(5, abs=2)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10_000),
    noise=st.sampled_from([0, 5, 40, 400]),
    scale=st.sampled_from([0, 0.02, 1, 1, -1, 5]),
    name=st.sampled_from(list(EXPECTED)),
)
def test_extreme_landmarks_give_a_finite_image(outfits, seed, noise, scale, name):
    image, pose, probabilities = draw_figure(**TARGET_CLOTHES[seed % len(TARGET_CLOTHES)])
    random = np.random.default_rng(seed)
    points = 100 + scale * (pose.points - 100) + random.normal(0, noise, pose.points.shape)
    pose = Pose(points, random.normal(0, 20, pose.world_points.shape), random.random(39), 1)
    body = fit_body(image, pose, probabilities)[1]
    rendering = render_outfit(body, outfits[name], SceneAppearance.from_image(image, body), Stages())
    assert rendering.image.isfinite().all()
    assert rendering.cloth.any() or scale != 1 or noise > 5  # a plausible pose is dressed


def test_real_jeans_cover_bare_legs(pipe, data):
    person = pipe.person(data / "eval/full_body/sico_man_1.webp")
    result = pipe.photo(person, data / "eval/full_body/cotton_6.webp", "bottom")
    for x, y in person.pose.points[KNEES].astype(int):
        red, _, blue = result.image.getpixel((int(x), int(y)))
        assert blue > red + 15
    x, y = person.pose.get_midpoint(SHOULDERS).astype(int) + np.array([0, 40])
    assert result.image.getpixel((int(x), int(y))) == tuple(person.image[y, x])


def test_short_top_does_not_expose_the_groin():
    image, body = fit_body(*draw_figure(dress=RED))
    body = replace(
        body, segmentation=body.segmentation.with_lower_garment(torch.zeros_like(body.segmentation.lower_garment))
    )
    result = render_outfit(
        body, extract_drawn_outfit("top", top=GREEN, trousers=BLUE), SceneAppearance.from_image(image, body), Stages()
    ).paste_into(image)
    assert SKIN not in classify_colors(result, (0, 50), (8, 58), (-8, 58))


@pytest.mark.parametrize("camera_moved", [False, True])
def test_background_comes_from_earlier_frames_of_a_static_camera(outfits, camera_moved):
    """A blue poster is wholly behind the wide skirt, and shows beside the trousers."""
    before, first = fit_body(*draw_figure(top=RED, trousers=BLACK))
    (left, top), (right, bottom) = to_px([(23, 88), (28, 99)])
    before[top:bottom, left:right] = BLUE
    if camera_moved:
        before[:, : PX_PER_CM * 12] = GREEN
    image, body = fit_body(*draw_figure(top=RED, skirt=BLACK))
    background_model = BackgroundModel()
    background_model.add_frame(before, first)
    appearance = replace(SceneAppearance.from_image(image, body), background=background_model.add_frame(image, body))
    result = render_outfit(body, outfits["shorts"], appearance, Stages()).paste_into(image)
    assert classify_colors(result, (25, 95)) == [BACKGROUND if camera_moved else BLUE]
