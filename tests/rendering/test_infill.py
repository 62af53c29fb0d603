"""What the old top hid, on drawn people: the background, the lower clothes and the arms."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from hf_tryon.body.body_model import Body
from hf_tryon.body.matting import find_specks
from hf_tryon.garment.composition import apply_styling
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_array
from hf_tryon.rendering.agnostic_mask import remove_thin_straps
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.canvas import Canvas
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages
from tests.garment.drawn_figures import (
    BACKGROUND,
    BLACK,
    BLUE,
    GREEN,
    RED,
    SKIN,
    classify_colors,
    create_sleeves,
    draw_figure,
    extract_drawn_outfit,
    fit_body,
    to_px,
)


def select_window(left, top, right, bottom):
    """The slices of a rectangle in body coordinates."""
    (left, top), (right, bottom) = to_px([(left, top), (right, bottom)])
    return np.s_[top:bottom, left:right]


def draw_rectangle(image, probabilities, label, color, *edges_cm):
    rows, columns = select_window(*edges_cm)
    image[rows, columns] = color
    cells = probabilities[:-1, rows.start // 2 : rows.stop // 2, columns.start // 2 : columns.stop // 2]
    cells.copy_(torch.eye(len(LABELS))[LABELS.index(label), :, None, None])


def draw_coat(image, probabilities, half_width_cm, length_cm):
    """Cover the torso and the arms with a rectangle of the top class."""
    draw_rectangle(image, probabilities, "top", RED, -half_width_cm, -2, half_width_cm, length_cm)


def render_top(image, pose, probabilities, shape="top", is_video=False):
    image, body = fit_body(image, pose, probabilities)
    appearance = replace(SceneAppearance.from_image(image, body), is_video=is_video)
    outfit = extract_drawn_outfit("top", trousers=BLUE, **{shape: GREEN})
    return render_outfit(body, outfit, appearance, Stages()).paste_into(image)


def test_a_pattern_continues_behind_a_bulky_top():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    rows, columns = np.indices(image.shape[:2])
    wall = np.repeat(np.where((rows // 3 + columns // 3) % 2, 110, 170)[..., None], 3, 2).astype(np.uint8)
    image = np.where((image == BACKGROUND).all(2, keepdims=True), wall, image)
    draw_coat(image, probabilities, 32, 50)
    window = select_window(26, 0, 32, 12)
    assert np.abs(render_top(image, pose, probabilities)[window].astype(int) - wall[window]).mean() < 8


@pytest.mark.parametrize("is_video", [False, True])
def test_a_slanted_edge_continues_behind_a_bulky_top(is_video):
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    rows, columns = np.indices(image.shape[:2])
    column, row = to_px([(32, 4)])[0]
    wall = np.repeat(np.where(rows - row < (columns - column) / 2, 200, 80)[..., None], 3, 2).astype(np.uint8)
    image = np.where((image == BACKGROUND).all(2, keepdims=True), wall, image)
    draw_coat(image, probabilities, 32, 50)
    result = render_top(image, pose, probabilities, is_video=is_video)
    assert result[select_window(29, 4, 31, 5)].mean() < 125  # a horizontal continuation is 200 here


def test_a_speck_beside_a_hand_is_found_and_the_hand_is_not():
    masks = torch.zeros(1, 120, 120)
    masks[:, 20:80, 20:60] = masks[:, 40:48, 66:74] = 1
    specks = find_specks(masks, 1 - masks, px_per_cm=6)
    assert specks[:, 40:48, 66:74].min() > 0.9 and not specks[..., :60].any()


@pytest.mark.parametrize(("is_video", "is_removed"), [(False, True), (True, False)])
def test_the_old_tops_shadow_is_removed_from_a_plain_wall_in_a_photo(is_video, is_removed):
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    image[select_window(30, -2, 32, 30)] = 205
    draw_coat(image, probabilities, 29, 50)
    result = render_top(image, pose, probabilities, is_video=is_video)
    assert (result[select_window(31, 4, 32, 12)].mean() > 220) == is_removed
    assert np.array_equal(result[select_window(-42, 80, 42, 150)], image[select_window(-42, 80, 42, 150)])


def test_hidden_trousers_keep_their_stripes_and_get_a_waistband():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    image[:, ::3][(image[:, ::3] == BLUE).all(2)] = 130, 150, 250
    result = render_top(image, pose, probabilities, "crop_top").astype(float)
    assert classify_colors(result, (6, 34)) == [SKIN]
    assert result[select_window(5, 50, 12, 53)][..., 0].std(1).mean() > 25
    row_levels = result[select_window(5, 42, 11, 49)].mean((1, 2))
    assert row_levels.min() < 0.93 * np.median(row_levels)


def test_a_coat_over_the_thighs_leaves_trousers_with_two_legs():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    draw_coat(image, probabilities, 22, 76)
    result = render_top(image, pose, probabilities, "shirt")
    assert classify_colors(result, (-10, 72), (0, 73), (10, 72)) == [BLUE, BACKGROUND, BLUE]
    assert classify_colors(result, (0, 57))[0] in (BLUE, GREEN)


def test_default_shorts_under_a_coat_have_the_color_and_the_grain_of_denim():
    image, pose, probabilities = draw_figure(shirt=RED)
    draw_coat(image, probabilities, 22, 76)
    pixels = render_top(image, pose, probabilities)[select_window(5, 58, 12, 68)].astype(float)
    assert pixels.mean((0, 1)) == pytest.approx([38, 52, 75], abs=12)
    assert np.abs(np.diff(pixels, axis=1)).mean() > 1


@pytest.mark.parametrize(("coat_length_cm", "expected_color"), [(58, RED), (90, GREEN)])
def test_a_coat_is_cut_at_the_hips_if_it_would_hide_new_shorts(coat_length_cm, expected_color):
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    draw_coat(image, probabilities, 20, coat_length_cm)
    image, body = fit_body(image, pose, probabilities)
    outfit = extract_drawn_outfit("bottom", shorts=GREEN, top=RED)
    result = render_outfit(body, outfit, SceneAppearance.from_image(image, body), Stages()).paste_into(image)
    assert classify_colors(result, (9, 42), (9, 55), (9, 68)) == [RED, expected_color, GREEN]


@pytest.mark.parametrize(("end_y_cm", "expected_color"), [(6, SKIN), (1, BLACK)], ids=["strap", "tattoo"])
def test_a_thin_line_on_a_shoulder_is_removed_only_if_it_continues_the_top(end_y_cm, expected_color):
    image, pose, probabilities = draw_figure(trousers=BLUE)
    draw_rectangle(image, probabilities, "top", RED, -14, 5, 14, 36)
    cv2.line(image, *to_px([(11, -5), (11, end_y_cm)]), BLACK)
    body = fit_body(image, pose, probabilities)[1]
    result = to_array(remove_thin_straps(Canvas.from_body(body, body.mattes)).image)
    assert classify_colors(result, (11, -1)) == [expected_color]


def test_a_real_neck_that_flares_at_the_old_collar_joins_the_shoulder_without_a_stub():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    draw_rectangle(image, probabilities, "top", RED, -13, -10, 13, -2)
    draw_rectangle(image, probabilities, "neck", SKIN, -10, -11, 10, -10)
    result = render_top(image, pose, probabilities)
    assert classify_colors(result, (9, -11), (4, -11)) == [BACKGROUND, SKIN]


def test_the_matting_model_moves_a_misplaced_hem_to_the_color_edge(pipe):
    image, pose, probabilities = draw_figure(trousers=BLUE, crop_top=RED)
    window = select_window(-12, 28, 12, 30)
    image[window] = RED
    box = BoundingBox.from_shape(image.shape)
    alphas = [
        Body.from_class_probabilities(image, pose, box, probabilities, model).mattes.garment[0][window][2:].mean()
        for model in (None, pipe.parser.matting_model)
    ]
    assert alphas[0] < 0.1 and alphas[1] > 0.7


def test_an_eye_in_the_color_of_the_top_or_the_wall_stays_part_of_the_face(pipe):
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    image[select_window(-4, -22, -1, -20)], image[select_window(1, -22, 4, -20)] = RED, BACKGROUND
    box = BoundingBox.from_shape(image.shape)
    mattes = Body.from_class_probabilities(image, pose, box, probabilities, pipe.parser.matting_model).mattes
    assert mattes.occluder[0][select_window(-4, -22, 4, -20)].min() > 0.99


def test_an_arm_that_a_wide_top_hid_is_whole_beside_a_new_outfit(pipe, data):
    result = pipe.photo(data / "eval/shop/17.webp", data / "eval/full_body/upt_bce7ff.webp").image
    red, _, blue = np.asarray(result)[552:558, 140:146].mean((0, 1))
    assert blue + 20 < red < 150  # skin in shadow, where the wall is pale gray


def test_the_cap_of_a_sleeve_stays_off_the_neck_of_a_side_view(pipe, data):
    result = pipe.photo(data / "eval/casual/176.webp", data / "eval/products/studio_03032_00.webp").image
    assert np.asarray(result)[180:184, 354:362, 0].min() > 100  # skin, where the top is black


def test_hair_loses_the_color_of_the_old_top_that_shows_through_it():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    draw_rectangle(image, probabilities, "hair", 40, 5, -20, 15, 20)
    image[select_window(5, 19, 15, 20)] = np.add(RED, 40) // 2
    result = render_top(image, pose, probabilities).astype(int)
    red, green, _ = result[select_window(7, 19, 13, 20)].mean((0, 1))
    assert green > red + 15
    assert np.abs(result[select_window(8, 5, 12, 14)] - 40).max() <= 2


def test_a_fragment_that_only_the_old_skirt_attached_to_the_person_is_erased():
    image, pose, probabilities = draw_figure(skirt=BLUE, top=RED)
    draw_rectangle(image, probabilities, "hand", SKIN, 28, 90, 33, 96)
    image, body = fit_body(image, pose, probabilities)
    outfit = extract_drawn_outfit("bottom", shorts=GREEN, top=RED)
    result = render_outfit(body, outfit, SceneAppearance.from_image(image, body), Stages()).paste_into(image)
    assert classify_colors(result, (31, 93), (28, 60)) == [BACKGROUND, SKIN]


@pytest.mark.parametrize(("outerwear_probability", "expected_color"), [(0, RED), (1, BLUE)])
def test_new_outerwear_leaves_the_hem_of_a_shirt_but_not_of_a_jacket(outerwear_probability, expected_color):
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    probabilities = torch.cat([probabilities, torch.full_like(probabilities[:1], outerwear_probability)])
    image, body = fit_body(image, pose, probabilities)
    outfit = apply_styling(extract_drawn_outfit("top", trousers=BLUE, crop_top=GREEN), layering="over")
    outfit = replace(outfit, top=replace(outfit.top, sleeves=create_sleeves(outfit, 40)))
    result = render_outfit(body, outfit, SceneAppearance.from_image(image, body), Stages()).paste_into(image)
    assert classify_colors(result, (5, 50)) == [expected_color]
