"""Completion of a worn garment where its image is occluded or its segmentation is wrong."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hf_tryon.garment.extraction import extract_worn_outfit, extract_worn_top
from hf_tryon.garment.frontalization import FrontalView
from hf_tryon.garment.neckline import fit_neckline
from hf_tryon.garment.outline import fit_arc
from hf_tryon.garment.source import TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, PanelObservation
from hf_tryon.garment.stretching import stretch_to_outline
from hf_tryon.garment.structures import Outfit, Panel, create_panel_grid
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import label_components
from hf_tryon.rendering.canvas import Canvas
from hf_tryon.rendering.seams import close_torso_gaps
from tests.garment.drawn_figures import (
    BACKGROUND,
    BLACK,
    BLUE,
    GREEN,
    RED,
    SKIN,
    classify_colors,
    draw_figure,
    fit_body,
    render_on_figure,
    to_px,
)


def paint_rectangle(figure, start_cm, end_cm, label=None, color=None):
    """Overwrite the image with `color` and the segmentation with `label`, in place."""
    image, _, probabilities = figure
    (left, top), (right, bottom) = to_px([start_cm, end_cm])
    if color:
        image[top:bottom, left:right] = color
    if label:
        probabilities[:, top // 2 : bottom // 2, left // 2 : right // 2] = 0
        probabilities[LABELS.index(label), top // 2 : bottom // 2, left // 2 : right // 2] = 1


def extract_figure(figure, category="top"):
    return extract_worn_outfit(*fit_body(*figure), "model.jpg", category)


def label_as_outerwear(figure):
    """Return `figure` with an outerwear channel on its top, whose outer columns become sleeves."""
    image, pose, probabilities = figure
    top = probabilities[LABELS.index("top")]
    probabilities[-1] += top * ((torch.arange(top.shape[1]) - top.shape[1] // 2).abs() > 14)
    return image, pose, torch.cat([probabilities, top[None]])


def sample_front(outfit, x, y):
    return outfit.top.front_panel.sample(torch.tensor([x, y], dtype=torch.float32)[:, None, None], 5).flatten()


@pytest.mark.parametrize("exponent", [1, 2], ids=["v_neck", "scoop_neck"])
def test_neckline_is_completed_under_hair_and_ignores_a_pendant(exponent):
    torso = fit_body(*draw_figure(trousers=BLACK, top=RED))[1].torso
    x, y = create_panel_grid(TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, 4, "cpu").split(1)
    depth_cm = y - torso.neck[:, 1].mean()
    expected = (x.abs() / 9) ** exponent + (depth_cm.clamp(min=0) / 15) ** exponent < 1
    is_visible = (depth_cm > 0) & ~((x < -3) & (depth_cm < 16))
    skin = expected & (torch.hypot(x, depth_cm - 8) > 1)
    neckline = fit_neckline(1.0 * (skin & is_visible), 1.0 * (~skin & is_visible), x, y, torso, is_symmetric=False)
    is_wrong = (neckline.create_opening(x, y, 4) > 0.5) != expected
    assert is_wrong[depth_cm > 0].sum() < 0.08 * expected[depth_cm > 0].sum()


@pytest.mark.parametrize("has_straps", [True, False])
def test_unlabeled_thin_straps_are_found(has_straps):
    figure = draw_figure(trousers=BLACK, top=RED)
    paint_rectangle(figure, (-19, -10), (19, 7), "neck", SKIN)
    for x in (-10, 10) if has_straps else ():
        cv2.line(figure[0], to_px((x, -8)), to_px((x, 8)), RED, 1)
    outfit = extract_figure(figure)
    alphas = [max(sample_front(outfit, x + offset, 0)[3] for offset in np.arange(-1, 1.1, 0.25)) for x in (-10, 10)]
    assert [alpha > 0.5 for alpha in alphas] == [has_straps] * 2


def test_halter_top_gets_straps_if_none_is_visible():
    figure = draw_figure(trousers=BLACK, top=RED)
    for start_cm, end_cm in (((-19, -10), (19, -3)), ((-19, -3), (-8, 8)), ((8, -3), (19, 8))):
        paint_rectangle(figure, start_cm, end_cm, "neck", SKIN)
    outfit = extract_figure(figure)
    assert all(max(sample_front(outfit, sign * x, -6)[3] for x in np.arange(3, 8, 0.25)) > 0.5 for sign in (-1, 1))


def test_wide_strap_above_a_buckle_keeps_its_width():
    figure = draw_figure(trousers=BLACK, top=RED)
    paint_rectangle(figure, (-19, -10), (19, 5), "neck", SKIN)
    for x in (-13, 10):
        paint_rectangle(figure, (x, -5), (x + 3, 3), "top", RED)
    outfit = extract_figure(figure)
    for y in (0, 4):
        assert sum(sample_front(outfit, x, y)[3] for x in np.arange(7, 16, 0.25)) / 4 == pytest.approx(3, abs=0.7)


def test_very_short_top_is_stretched_over_the_bust_with_its_own_hem():
    figure = draw_figure(trousers=BLACK, top=RED)
    paint_rectangle(figure, (-15, 15), (15, 17), color=GREEN)
    paint_rectangle(figure, (-16, 17), (16, 37), "neck", SKIN)
    outfit = extract_figure(figure)
    assert outfit.top.torso_panels.lined_front is None
    assert outfit.top.torso_panels.hem.level_cm == pytest.approx(21, abs=0.5)
    assert [int(sample_front(outfit, 8, y)[:3].argmax()) for y in (16, 20)] == [0, 1]
    assert sample_front(outfit, 8, 20)[3] > 0.99


def test_scalloped_hem_keeps_its_outline():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-19, 54), (19, 56), "trousers", BLUE)
    for x in range(-13, 13, 6):
        paint_rectangle(figure, (x, 52), (x + 2, 54), "trousers", BLUE)
    outfit = extract_figure(figure)
    assert [bool(sample_front(outfit, x, 53)[3] > 0.5) for x in (-3, 0, 3, 6)] == [True, False, True, False]


def test_buttons_of_the_skins_color_stay(pipe, data):
    panel = pipe.garment(data / "eval/studio/09133_00.webp", "top").top.front_panel  # five, brown on white
    x, y = panel.create_grid()
    is_button = (panel.pixels[2] < 0.65) & (x.abs() < 4) & (y > 10) & (y < 47)
    areas_cm2 = label_components(is_button.numpy())[1] / panel.px_per_cm**2
    assert (areas_cm2 > 0.7).sum() == 5


def test_pale_zipper_at_the_seam_of_trousers_stays():
    figure = draw_figure(trousers=BLUE, crop_top=GREEN)
    paint_rectangle(figure, (-1, 39), (1, 52), color=BACKGROUND)
    result = render_on_figure(extract_figure(figure, "bottom"), trousers=BLACK, crop_top=RED)
    assert classify_colors(result, (-3, 46), (0, 46), (3, 46)) == [BLUE, BACKGROUND, BLUE]


def test_cropped_jacket_is_not_taken_for_a_tucked_top():
    figure = draw_figure(trousers=BLUE, top=GREEN)
    assert extract_figure(figure).top.torso_panels.hem.is_tucked
    assert sample_front(extract_figure(label_as_outerwear(figure)), 0, 44)[3] == 0


def test_cloth_does_not_flare_where_no_hips_protrude():
    body = fit_body(*draw_figure())[1]
    x, y = body.grid_cm.split(1)
    alpha, coverage = (1.0 * ((x.abs() < width) & (y > 0) & (y < end)) for width, end in ((12, 38), (14, 34)))
    zeros = torch.zeros_like(alpha)
    closed = close_torso_gaps(Canvas.from_body(body, body.mattes), torch.cat([alpha, coverage]), [], *[zeros] * 3)
    assert closed[(x.abs() > 13) & (y > 20)].max() < 0.1


def test_balloon_sleeve_narrows_to_its_cuff(pipe, data):
    sleeve = pipe.garment(data / "eval/shop/13.webp", "top").top.sleeves[0]
    widths_cm = sleeve.cloth.pixels[3].sum(1) / sleeve.cloth.px_per_cm
    positions = sleeve.cloth.create_grid()[1, :, 0].numpy()
    balloon_cm, cuff_cm = np.interp(sleeve.cuff_cm - np.array([12, 2]), positions, widths_cm)
    assert cuff_cm < 0.75 * balloon_cm


def test_print_of_a_torso_that_hides_the_arm_is_not_on_the_sleeve(pipe, data):
    for sleeve in pipe.garment(data / "eval/shop/17.webp").top.sleeves:  # white, with dark letters and cuffs
        positions = sleeve.cloth.create_grid()[1]
        is_dark = (sleeve.cloth.pixels[2] < 0.5) & (sleeve.cloth.pixels[3] > 0.5)
        assert not is_dark[(positions > 8) & (positions < sleeve.cuff_cm - 5)].any()


def test_deep_neckline_of_a_shirt_gets_no_camisole(pipe, data):
    assert pipe.garment(data / "eval/shop/19.webp").top.torso_panels.lined_front is None


def test_stripes_continue_below_a_tuck():
    figure = draw_figure(trousers=BLACK, top=GREEN)
    for y in range(1, 37, 4):
        paint_rectangle(figure, (-14, y), (14, y + 2), color=RED)
    outfit = extract_figure(figure)
    assert [int(sample_front(outfit, 0, y)[:3].argmax()) for y in range(42, 58, 2)] == [0, 1] * 4


def test_slanted_vertical_stripes_continue_below_a_tuck_without_a_break():
    figure = draw_figure(trousers=BLACK, top=GREEN)
    rows, columns = np.indices(figure[0].shape[:2])
    figure[0][(figure[0] == GREEN).all(2) & ((columns + rows // 8) % 16 < 8)] = RED
    panel = extract_figure(figure).top.front_panel
    x, y = panel.create_grid()
    tail = panel.pixels[0][(y[:, 0] > 40) & (y[:, 0] < 55)][:, x[0].abs() < 4]
    assert tail.std() > 0.2
    assert float((tail - tail[0]).abs().mean()) < 0.06  # 0.075 if the last rows are repeated


def test_hem_ignores_a_mislabeled_patch_below_it():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (5, 53), (10, 58), "top", GREEN)
    outfit = extract_figure(figure)
    assert [bool(sample_front(outfit, 7.5, y)[3] > 0.5) for y in (52.5, 55.5)] == [True, False]


def test_real_cuff_ends_inside_the_sleeve_panel(pipe, data):
    for sleeve in pipe.garment(data / "eval/shop/04.webp").top.sleeves:
        assert not sleeve.cloth.pixels[3, -1].any()


def test_arc_follows_a_slanted_ring_and_rejects_outliers():
    lateral = np.linspace(-1, 1, 41)
    expected = 0.5 + 1.5 * lateral - lateral**2
    offsets = expected + 4 * (np.abs(lateral - 0.4) < 0.15)
    assert np.abs(fit_arc(lateral, offsets, np.ones(41)) - expected).max() < 0.4
    assert not fit_arc(lateral, offsets, np.zeros(41)).any()


def test_hair_strand_is_removed_and_a_detached_logo_is_kept():
    figure = draw_figure(trousers=BLUE, shirt=(230, 230, 120))
    paint_rectangle(figure, (-12, -20), (-7, 6), "hair", BLACK)
    paint_rectangle(figure, (-10, 6), (-9, 13), color=BLACK)
    paint_rectangle(figure, (-2, 12), (2, 14), color=BLACK)
    paint_rectangle(figure, (-7, 4), (-4, 6), color=RED)
    outfit = extract_figure(figure)
    assert sample_front(outfit, -5, 5)[1] < 0.3  # it touches the hair, but has another color
    assert sample_front(outfit, -9.5, 11)[0] > 0.7 and sample_front(outfit, 0, 13)[0] < 0.3


def test_necklace_leaves_no_hole_and_no_color():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-3, 16), (3, 18), color=RED)
    image, body = fit_body(*figure)
    (left, top), (right, bottom) = to_px([(-3, 16), (3, 17)])
    with torch.inference_mode():
        body.mattes.garment[:, top:bottom, left:right] = 0  # only its upper half is detected
    pixel = sample_front(Outfit("top", extract_worn_top(image, body, "model.jpg", is_own=True)), 0, 17.5)
    assert pixel[3] > 0.99 and pixel[:3].argmax() == 1


def test_hidden_front_is_reported():
    figure = draw_figure(trousers=BLACK, top=RED)
    assert not extract_figure(figure).warnings
    paint_rectangle(figure, (-16, 14), (16, 32), "carried", BLUE)
    (warning,) = extract_figure(figure).warnings
    assert "front had to be filled in" in warning


def test_real_denim_skirt_with_a_slit_is_a_skirt(pipe, data):
    outfit = pipe.garment(data / "eval/shop/08.webp")
    assert outfit.category == "bottom" and not outfit.lower.is_divided


def test_a_print_that_fills_a_tucked_top_is_not_repeated_on_its_tail_or_back(pipe, data):
    panels = pipe.garment(data / "eval/studio/04743_00.webp", "top").top.torso_panels  # a cartoon on white
    x, y = panels.front.create_grid()
    is_dark = [(panel.pixels[:3].amin(0) < 0.4) & (x.abs() < 10) for panel in (panels.front, panels.back)]
    assert is_dark[0][(y > 5) & (y < 30)].float().mean() > 0.1
    assert not is_dark[0][y > panels.hem.level_cm + 5].any()
    assert not is_dark[1][y > 0].any()


def draw_turned_figure(yaw_deg):
    """Return a figure whose V-neck and chest print are displaced as on a torso with a yaw that its pose lacks."""
    figure = image, _, probabilities = draw_figure(trousers=BLUE, shirt=GREEN)
    shift = 9 * np.sin(np.radians(yaw_deg))
    is_skin = np.zeros(image.shape[:2], np.uint8)
    cv2.fillPoly(is_skin, [to_px([(-6, -9), (6, -9), (0.85 * shift, 8)]).astype(np.int32)], 1)
    image[is_skin > 0] = SKIN
    skin = F.avg_pool2d(torch.from_numpy(is_skin)[None].float(), 2)[0]
    probabilities *= 1 - skin
    probabilities[LABELS.index("neck")] += skin
    paint_rectangle(figure, (round(shift) - 3, 14), (round(shift) + 3, 20), color=RED)
    return figure


@pytest.mark.parametrize("yaw_deg", [-25, 0, 25])
def test_turned_top_is_frontalized(yaw_deg):
    outfit = extract_figure(draw_turned_figure(yaw_deg))
    x, y = outfit.top.front_panel.create_grid()
    red, green, _, alpha, _ = outfit.top.front_panel.pixels
    assert outfit.top.source_yaw == 0
    assert x[(red > green) & (y > 12) & (alpha > 0.5)].mean() == pytest.approx(0, abs=1)
    assert x[(alpha < 0.5) & (y > 2) & (y < 8) & (x.abs() < 10)].mean() == pytest.approx(0, abs=1)


@pytest.mark.parametrize(
    ("name", "expected_deg"), [("06914_00", -30), ("03697_00", 28), ("02824_00", 0), ("06659_00", -13)]
)
def test_yaw_that_the_pose_misses_is_estimated(pipe, data, name, expected_deg):
    body = pipe.person(data / f"eval/studio/{name}.webp").get_body()
    assert np.degrees(FrontalView.from_symmetry(body).yaw) == pytest.approx(expected_deg, abs=12)


def test_unlabeled_slit_in_a_neckline_is_opened():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-5, -9), (5, 0), "neck", SKIN)
    paint_rectangle(figure, (-1, 0), (1, 7), color=SKIN)
    outfit = extract_figure(figure)
    assert [bool(sample_front(outfit, x, 4)[3] > 0.5) for x in (-3, 0, 3)] == [True, False, True]


def test_hidden_half_gets_the_other_halfs_side_panel_but_not_its_logo():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    for x in (-15, 10):
        paint_rectangle(figure, (x, 4), (x + 5, 50), color=RED)
    paint_rectangle(figure, (3, 20), (6, 23), color=BLACK)
    paint_rectangle(figure, (-16, 16), (-1, 30), "carried", BLUE)
    outfit = extract_figure(figure)
    assert sample_front(outfit, -12, 23)[:3].numpy() == pytest.approx(np.array(RED) / 255, abs=0.15)
    assert sample_front(outfit, -4.5, 21.5)[:3].numpy() == pytest.approx(np.array(GREEN) / 255, abs=0.15)


def test_enlarged_panel_has_a_steeper_edge_and_no_halo():
    step = gaussian_blur(0.2 + 0.6 * (torch.arange(40) >= 20).float().expand(5, 40, 40), 1)
    panel = Panel(step, np.zeros(2), np.full(2, 8.0))
    points = create_panel_grid(np.zeros(2), np.full(2, 8.0), 10, "cpu")
    native, enlarged = (panel.sample(points, px_per_cm)[0, 40] for px_per_cm in (5, 10))
    assert enlarged.diff().max() > 1.2 * native.diff().max()
    assert (enlarged.min(), enlarged.max()) == pytest.approx((0.2, 0.8), abs=0.01)


def observe_stripes(known_half_width_cm):
    """Return a 30 cm wide panel with slanted stripes at 4 px/cm, whose color is black where it is not known."""
    x, y = create_panel_grid(np.array([-20.0, 0]), np.array([40.0, 40]), 4, "cpu").split(1)
    alpha, known = (1.0 * (x.abs() < half_width) for half_width in (15, known_half_width_cm))
    color = ((0.6 + 0.3 * torch.sin(y + x / 4)) * known).expand(3, -1, -1)
    return PanelObservation(color, alpha, alpha, known, alpha, known)


def test_stretching_covers_a_narrow_gap_without_a_seam():
    cloth = observe_stripes(known_half_width_cm=12)
    stretched = stretch_to_outline(cloth, 4)
    assert not stretched.get_holes(4).any()
    color = stretched.complete_pixels(4, 5)[:3]
    assert color[..., 22:138].diff(dim=2).abs().max() < 0.06
    assert torch.allclose(color[..., 76:84], cloth.color[..., 76:84], atol=1e-3)


def test_stretching_leaves_a_wide_gap_to_inpainting():
    cloth = observe_stripes(known_half_width_cm=8)
    assert torch.allclose(stretch_to_outline(cloth, 4).known, cloth.known, atol=1e-3)


def test_keyhole_does_not_keep_the_source_skin():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-5, -9), (5, -2), "neck", SKIN)
    paint_rectangle(figure, (-2, 1), (2, 5), color=SKIN)
    red, green, _, alpha, _ = sample_front(extract_figure(figure), 0, 3)
    assert alpha < 0.5 or green > red


@pytest.mark.parametrize(("category", "expected_is_outerwear"), [("top", True), ("outfit", False)])
def test_open_jacket_keeps_its_gap_and_its_length(category, expected_is_outerwear):
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-5, 18), (5, 38), "neck", SKIN)
    paint_rectangle(figure, (-5, 38), (5, 55), "trousers", BLUE)
    top = extract_figure(label_as_outerwear(figure), category).top
    alphas = top.torso_panels.front.sample(torch.tensor([[[0.0, 10]], [[45, 45]]]), 5)[3, 0]
    assert alphas.tolist() == pytest.approx([0, 1], abs=0.05)
    assert top.torso_panels.hem.level_cm == pytest.approx(54, abs=1.5)
    assert top.is_outerwear == expected_is_outerwear
    assert top.torso_panels.lined_front.sample(torch.tensor([[[0.0]], [[30]]]), 5)[3] > 0.99


def test_jacket_that_shows_an_inner_top_replaces_the_targets_top():
    figure = label_as_outerwear(draw_figure(trousers=BLUE, shirt=GREEN))
    assert extract_figure(figure).top.is_outerwear
    figure[2][-1, :, 37:47] = 0  # 5 cm on each side of the center line
    top = extract_figure(figure).top
    assert (top.is_outerwear, top.tuck) == (False, "out")


def test_hem_is_at_the_edge_of_the_cloth():
    figure = draw_figure(trousers=BLUE, shirt=GREEN)
    paint_rectangle(figure, (-19, 54), (19, 56), "trousers", BLUE)
    assert extract_figure(figure).top.torso_panels.hem.level_cm == pytest.approx(54, abs=0.25)


def test_fabric_between_letters_is_not_taken_for_hair(pipe, data):
    panel = pipe.garment(data / "eval/shop/13.webp").top.front_panel  # white letters on navy, beside dark hair
    x, y = panel.create_grid()
    is_letter = (panel.pixels[0] > 0.7) & (y > 8) & (y < 26)
    assert is_letter[(x > -3) & (x < 3)].sum() > 0.6 * is_letter[(x > 3) & (x < 9)].sum()


def test_chest_logo_is_not_mirrored_onto_the_far_side(pipe, data):
    panel = pipe.garment(data / "eval/studio/06914_00.webp", "top").top.front_panel  # white on black, turned
    x, y = panel.create_grid()
    is_logo = (panel.pixels[0] > 0.5) & (panel.pixels[3] > 0.99) & (y > 5) & (y < 20)
    assert is_logo[x > 0].sum() > 0.5 * panel.px_per_cm**2
    assert not is_logo[x < 0].any()


def test_hair_shadow_on_plain_fabric_is_removed():
    figure = draw_figure(trousers=BLUE, shirt=(240, 240, 160))
    paint_rectangle(figure, (-13, 0), (-3, 14), color=(222, 222, 148))
    paint_rectangle(figure, (-10, -20), (-6, 11), "hair", BLACK)
    assert sample_front(extract_figure(figure), -8, 12.5)[0] == pytest.approx(240 / 255, abs=0.03)


def test_shadow_removal_does_not_spread_a_pale_print():
    figure = draw_figure(trousers=BLUE, shirt=(20, 20, 70))
    paint_rectangle(figure, (-5, 4), (8, 24), color=(250, 250, 250))
    paint_rectangle(figure, (-13, -20), (-10, 12), "hair", (200, 170, 90))
    assert sample_front(extract_figure(figure), -7.5, 8)[0] == pytest.approx(20 / 255, abs=0.03)


def test_wide_print_is_on_neither_the_tail_nor_the_back():
    figure = draw_figure(trousers=BLACK, top=GREEN)
    paint_rectangle(figure, (-11, 18), (11, 39), color=(250, 250, 250))
    panels = extract_figure(figure).top.torso_panels
    x, y = panels.front.create_grid()
    assert panels.front.pixels[0][(x.abs() < 9) & (y > 45) & (y < 55)].max() < 0.4
    assert panels.back.pixels[0][(x.abs() < 9) & (y > 5) & (y < 55)].max() < 0.4


def test_bare_forearm_hides_no_lettering_beside_it(pipe, data):
    panel = pipe.garment(data / "eval/studio/01874_00.webp", "top").top.front_panel  # green on black, from side to side
    x, y = panel.create_grid()
    is_letter = (panel.pixels[1] > panel.pixels[0] + 0.1) & (panel.pixels[1] > 0.6) & (y > 25)
    assert is_letter[x < -11].sum() > 0.5 * is_letter[x > 11].sum() > 0


def test_logo_on_one_sleeve_is_not_mirrored(pipe, data):
    sleeves = pipe.garment(data / "eval/studio/04191_00.webp", "top").top.sleeves  # white lettering on black
    areas_cm2 = [((s.cloth.pixels[0] > 0.5) * s.cloth.pixels[3]).sum() / s.cloth.px_per_cm**2 for s in sleeves]
    assert areas_cm2[0] < 0.05 and areas_cm2[1] > 1


def test_stretching_does_not_widen_a_letter_beside_the_gap():
    x, y = create_panel_grid(np.array([-20.0, 0]), np.array([40.0, 40]), 4, "cpu").split(1)
    letter = 1.0 * (((x - 10).abs() < 1) & ((y - 20).abs() < 3))
    cloth = replace(observe_stripes(known_half_width_cm=12), color=letter.expand(3, -1, -1))
    assert stretch_to_outline(cloth, 4).color[0].sum() == pytest.approx(letter.sum(), rel=0.25)


def test_tail_keeps_a_faint_weave():
    figure = draw_figure(trousers=BLACK, top=GREEN)
    for x in range(-13, 13, 3):
        paint_rectangle(figure, (x, 2), (x + 1, 39), color=(30, 150, 60))
    panel = extract_figure(figure).top.front_panel
    x, y = panel.create_grid()
    chest, tail = (panel.pixels[1][(x.abs() < 9) & ((y - level).abs() < 3)].std() for level in (20, 48))
    assert tail > 0.6 * chest > 0.01
