"""Where a top ends on a target: tucks, laps and curved hems."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hf_tryon.body.anthropometry import TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.body.landmarks import ANKLES, KNEES
from hf_tryon.body.limb_coordinates import compute_arm_coordinates
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.composition import apply_styling
from hf_tryon.garment.grade import Grade, SizeEdit
from hf_tryon.garment.hem import Hem
from hf_tryon.rendering.outfit_shading import sample_outfit_shading
from hf_tryon.warping.drape import compute_drape, resolve_tuck
from hf_tryon.warping.sleeve_warp import find_occluded_side
from hf_tryon.warping.torso_warp import compute_torso_warp, sample_torso_panels
from tests.garment.drawn_figures import (
    BLACK,
    BLUE,
    GREEN,
    PX_PER_CM,
    RED,
    draw_figure,
    extract_drawn_outfit,
    fit_body,
    to_px,
)

TUCKED = {"trousers": BLACK, "top": RED}  # the top ends at y = 39
UNTUCKED = {"trousers": BLACK, "shirt": RED}  # at y = 54
MIDRIFF = {"trousers": BLACK, "crop_top": RED}


@pytest.fixture(scope="module")
def shirt():
    return extract_drawn_outfit("top", trousers=BLUE, shirt=GREEN)


def create_body(clothes):
    return fit_body(*draw_figure(**clothes))[1]


def warp_alpha(outfit, body):
    top = resolve_tuck(outfit, body).top
    return sample_torso_panels(top, compute_torso_warp(top, body), body.px_per_cm)[3]


def get_hem_y(alpha, x=0):
    column, origin_row = to_px((x, 0))
    return (np.flatnonzero(alpha[:, column] > 0.5).max() - origin_row) / PX_PER_CM


@pytest.mark.parametrize(
    ("clothes", "tuck", "expected_y"),
    [
        (TUCKED, "auto", 40),
        (TUCKED, "in", 40),
        (TUCKED, "out", 54),
        (UNTUCKED, "auto", 55),
        (UNTUCKED, "in", 43),
        (MIDRIFF, "auto", 54),
    ],
)
def test_hem_position(shirt, clothes, tuck, expected_y):
    assert get_hem_y(warp_alpha(apply_styling(shirt, tuck), create_body(clothes))) == pytest.approx(expected_y, abs=1.5)


def test_tucked_source_is_extended_by_tuck_out():
    tucked_source = extract_drawn_outfit("top", trousers=BLUE, top=GREEN)
    assert get_hem_y(warp_alpha(apply_styling(tucked_source, "out"), create_body(TUCKED))) == pytest.approx(50, abs=1.5)


def test_outerwear_and_sizes_are_not_tucked_automatically(shirt):
    size_edit = SizeEdit(0, Grade.create_identity(), shirt.top.torso_panels.hem.line, np.zeros(2))
    for outfit in (apply_styling(shirt, layering="over"), replace(shirt, top=replace(shirt.top, size_edit=size_edit))):
        assert get_hem_y(warp_alpha(outfit, create_body(TUCKED))) == pytest.approx(54, abs=1.5)


def test_top_is_not_tucked_into_trousers_whose_waistband_was_hidden():
    body = create_body(TUCKED)
    assert resolve_tuck(extract_drawn_outfit("outfit", trousers=BLUE, shirt=GREEN), body).top.tuck == "auto"
    assert resolve_tuck(extract_drawn_outfit("outfit", trousers=BLUE, top=GREEN), body).top.tuck == "in"


def test_top_is_not_tucked_into_a_dress(shirt):
    assert resolve_tuck(shirt, create_body({"dress": BLUE})).top.tuck == "auto"


def test_crop_top_is_not_lengthened_by_tuck_in():
    crop_top = extract_drawn_outfit("top", trousers=BLUE, crop_top=GREEN)
    assert get_hem_y(warp_alpha(apply_styling(crop_top, "in"), create_body(TUCKED))) == pytest.approx(28, abs=1.5)


def test_tucked_top_is_wider_above_the_waistband_than_at_it(shirt):
    widths_cm = warp_alpha(shirt, create_body(TUCKED)).sum(1) / PX_PER_CM
    waistband_row = to_px((0, 39))[1]
    assert widths_cm[waistband_row - 3 * PX_PER_CM] > widths_cm[waistband_row] + 0.5


def test_only_a_tucked_top_has_gathers_above_the_waistband(pipe, shirt):
    body = create_body(TUCKED)
    gathers = sample_outfit_shading(pipe.learned_stages.models["shading"], shirt, body).gathers
    (left, top_row), (right, bottom_row) = to_px([(-10, 30), (10, 37)])
    tops = [apply_styling(shirt, tuck).top for tuck in ("in", "out")]
    panels = (sample_torso_panels(top, compute_torso_warp(top, body), body.px_per_cm, None, gathers) for top in tops)
    tucked, untucked = (panel[1, top_row:bottom_row, left:right] for panel in panels)
    assert tucked.std() > 0.01 > 3 * untucked.std()


def test_a_top_keeps_its_length_over_a_much_longer_one(shirt):
    hem, torso = shirt.top.torso_panels.hem, create_body(UNTUCKED).torso
    extensions = [hem.compute_extension(replace(torso, waistband=hem.line + gap_cm)) for gap_cm in (3, 14)]
    assert extensions == pytest.approx([4.5, 0])


def test_steep_hem_of_a_worn_top_is_leveled(shirt):
    outfit = apply_styling(shirt, "out")
    panels = outfit.top.torso_panels
    slanted = replace(panels, hem=replace(panels.hem, line=panels.hem.line + 0.3 * TORSO_COLUMNS_CM))
    points = compute_torso_warp(replace(outfit.top, torso_panels=slanted), create_body(TUCKED)).points
    (left, row), (right, _) = to_px([(-10, 53), (10, 53)])
    assert (points[1, row, right] - points[1, row, left]) / 20 == pytest.approx(0.2, abs=0.04)


def test_straight_hem_of_a_flat_top_curves_down_at_the_center(shirt):
    alpha = warp_alpha(replace(shirt, top=replace(shirt.top, is_flat=True, tuck="out")), create_body(TUCKED))
    assert 0.5 <= get_hem_y(alpha) - get_hem_y(alpha, x=15) <= 2.5


def test_hem_stops_at_the_lap_of_a_seated_person(shirt):
    image, pose, probabilities = draw_figure(**TUCKED)
    points = pose.points.copy()
    points[KNEES] = to_px([(-22, 58), (22, 58)])
    points[ANKLES] = to_px([(-20, 98), (20, 98)])
    seated = fit_body(image, replace(pose, points=points), probabilities)[1]
    assert get_hem_y(warp_alpha(apply_styling(shirt, "out"), seated)) == pytest.approx(47, abs=1.5)


def test_straight_top_does_not_follow_a_narrow_waist():
    top = extract_drawn_outfit("top", trousers=BLACK, shirt=GREEN).top
    straight = np.outer([-1, 1], np.full(len(TORSO_ROWS_CM), 17.0))
    top = replace(top, source_torso=replace(top.source_torso, sides=straight, ease=0 * straight[0]), tuck="out")
    body = fit_body(*draw_figure(trousers=BLACK, shirt=RED))[1]
    waisted = np.outer([-1, 1], np.interp(TORSO_ROWS_CM, [18, 34, 52], [17, 13, 17]))
    body = replace(body, torso=replace(body.torso, sides=waisted, ease=0 * waisted[0]))
    assert np.interp(34, TORSO_ROWS_CM, compute_drape(top, body).sides[1]) == pytest.approx(16, abs=0.6)


def test_near_side_of_a_turned_torso_is_not_stretched():
    top = extract_drawn_outfit("top", trousers=BLACK, shirt=GREEN).top
    front = top.front_panel
    pixels = torch.cat([(front.create_grid()[:1] / 60 + 0.5).expand(3, -1, -1), front.pixels[3:]])  # color encodes x
    ramp = replace(front, pixels=pixels)
    top = replace(top, torso_panels=replace(top.torso_panels, front=ramp, create_back=lambda: ramp))
    body = fit_body(*draw_figure(trousers=BLACK, shirt=RED))[1]
    body = replace(body, skeleton=replace(body.skeleton, yaw=np.radians(28)))
    left, row = to_px((-12, 24))
    source_x = 60 * sample_torso_panels(top, compute_torso_warp(top, body), PX_PER_CM)[0, row]
    assert source_x[left : left + 4].diff().abs().median() * PX_PER_CM > 0.6


@pytest.mark.parametrize(("waistband_y", "expected_y"), [(44, 45.5), (53, 54.5), (66, 50)])
def test_tucked_source_reaches_a_waistband_but_not_the_hem_of_a_coat(waistband_y, expected_y):
    hem = Hem(np.full(len(TORSO_COLUMNS_CM), 35.0), 0)
    torso = replace(create_body(TUCKED).torso, waistband=np.full(len(TORSO_COLUMNS_CM), waistband_y))
    assert hem.level_cm + hem.compute_extension(torso) == pytest.approx(expected_y)


@pytest.mark.parametrize("is_behind_torso", [True, False])
def test_inner_side_of_an_arm_is_occluded_where_the_photo_shows_the_torso(is_behind_torso):
    body = create_body(UNTUCKED)
    x = body.segmentation_grid_cm[0]
    probabilities, on_arm = body.segmentation.probabilities.clone(), body.segmentation.on_arm.clone()
    is_covered = (x > 0) & (x < 21) & is_behind_torso
    probabilities[:, is_covered], on_arm[:, is_covered] = 0, 0
    probabilities[Region.GARMENT, is_covered] = 1
    body = replace(body, segmentation=replace(body.segmentation, probabilities=probabilities, on_arm=on_arm))
    [limb] = [limb for limb in compute_arm_coordinates(body, 3) if limb.side == 1 and not limb.is_forearm]
    mask = torch.zeros_like(body.image[:1])
    mask[limb.window] = find_occluded_side(body, limb, cuff_cm=50)
    (inner, row), (outer, _) = to_px([(19, 20), (23, 20)])
    assert mask[0, row, [inner, outer]].tolist() == [is_behind_torso, 0]
