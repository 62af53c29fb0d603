"""Flat garment images. They are drawn here, at 6 pixels per centimeter."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from hf_tryon import TryOnError
from hf_tryon.examples import PERSON
from hf_tryon.garment.flat.matting import estimate_alpha
from hf_tryon.garment.flat.transparency import unmix_backdrop
from hf_tryon.garment.straps import THIN_STRAP_WIDTH_CM
from hf_tryon.garment.structures import create_panel_grid
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.filters import gaussian_blur

BLUE, RED, YELLOW, GREEN = (50, 90, 170), (210, 30, 30), (250, 230, 20), (20, 190, 40)
SHORT_SLEEVE = [(22, 4), (35, 19), (27, 27), (23, 23)]
LONG_SLEEVE = [(22, 4), (30, 16), (43, 60), (35, 62), (23, 25)]


def to_px(points):
    return np.round(np.array(points) * 6 + (300, 100)).astype(np.int32)


def mirror_polygon(half):
    return to_px([*half, *[(-x, y) for x, y in half[::-1]]])


def draw_top(sleeve=SHORT_SLEEVE, cloth=BLUE, hanger=False):
    """RGBA, with a red disc on the chest, a yellow label inside the collar, and optionally a green hanger."""
    image = np.full((600, 600, 4), (245, 245, 245, 0), np.uint8)

    def to_rgba(color, shade=1):
        return (*(shade * np.array(color)).tolist(), 255)

    if hanger:
        for line in ([(-12, 2), (0, -4), (12, 2)], [(0, -4), (0, -9), (2, -11), (0, -13), (-2, -11)]):
            cv2.polylines(image, [to_px(line)], False, to_rgba(GREEN), 6, cv2.LINE_AA)
    cv2.fillPoly(image, [mirror_polygon([(0, 1.5), (5, 1.2), (9, 0), *sleeve, (23, 66), (0, 67)])], to_rgba(cloth))
    cv2.ellipse(image, to_px((0, 1.5)), (48, 45), 0, 0, 180, to_rgba(cloth, 0.7), -1, cv2.LINE_AA)
    cv2.ellipse(image, to_px((0, 1.5)), (56, 53), 0, 0, 180, to_rgba(cloth, 0.85), 2, cv2.LINE_AA)
    cv2.polylines(
        image, [to_px([(x, 4), (0.97 * x, 14), (x + np.sign(x), 23)]) for x in (-22, 22)], False, to_rgba(cloth, 0.8)
    )
    cv2.rectangle(image, to_px((-2, 3)), to_px((2, 5)), to_rgba(YELLOW), -1)
    cv2.circle(image, to_px((0, 26)), 42, to_rgba(RED), -1, cv2.LINE_AA)
    return image


def draw_trousers():
    image = np.full((700, 600, 3), 245, np.uint8)
    cv2.fillPoly(image, [mirror_polygon([(0, -8), (18, -8), (23, 12), (23, 90), (6, 90), (0, 20)])], BLUE)
    seams = [[(-18, -4), (18, -4)], [(0, -8), (0, 20)], [(3, -4), (3, 8), (0, 11)]]
    seams += [[(10 * side, -4), (13 * side, 2), (20 * side, 4)] for side in (-1, 1)]
    return cv2.polylines(image, [to_px(seam) for seam in seams], False, (25, 45, 90), 2)


def is_close(image, color):
    return np.abs(np.asarray(image).astype(int) - color).max(-1) < 55


def get_cuff_position(outfit):
    cloth = outfit.top.sleeves[0].cloth
    rows = cloth.pixels[3].amax(1) > 0.5
    return cloth.origin_cm[1] + cloth.size_cm[1] * float(rows.float().nonzero().max()) / len(rows)


@pytest.fixture(scope="module")
def t_shirt(pipe):
    return pipe.garment(draw_top(hanger=True)[..., :3].copy())


def test_source_kind(example_garment, t_shirt):
    assert (t_shirt.source, t_shirt.category) == ("flat", "top")
    assert example_garment.source == "worn"


def test_print_keeps_its_shape_and_label_and_hanger_are_removed(pipe, example_person, t_shirt):
    result, before = pipe.photo(example_person, t_shirt).image, Image.open(PERSON)
    rows, columns = np.nonzero(is_close(result, RED) & ~is_close(before, RED))
    assert len(rows) > 1000 and 0.8 < columns.std() / rows.std() < 1.2
    assert is_close(result, BLUE).sum() > 5 * len(rows)
    for color in (YELLOW, GREEN):
        assert not (is_close(result, color) & ~is_close(before, color)).any()
        assert not is_close(t_shirt.preview, color).any()


def test_sleeve_and_hem_lengths(pipe, t_shirt):
    sweater = pipe.garment(Image.fromarray(draw_top(LONG_SLEEVE)))
    assert sweater.source == "cutout"
    assert 10 < get_cuff_position(t_shirt) < 25 and 50 < get_cuff_position(sweater) < 58
    assert 50 < t_shirt.top.torso_panels.hem.level_cm < 64 and not t_shirt.top.torso_panels.hem.is_tucked


def test_wide_short_sleeve_stays_short(pipe):
    wide_sleeve = [(22, 4), (42, 20), (29, 36), (23, 31)]
    assert 12 < get_cuff_position(pipe.garment(Image.fromarray(draw_top(wide_sleeve)))) < 33


def test_back_image_replaces_the_back_panel(pipe, t_shirt):
    both = pipe.garment(Image.fromarray(draw_top()), back=Image.fromarray(draw_top(cloth=GREEN)))

    def get_back_color(outfit, y):
        patch = create_panel_grid(np.array([-2.0, y]), np.array([4.0, 2]), 2, "cpu")
        return 255 * outfit.top.torso_panels.back.sample(patch, 2)[:3].mean((1, 2)).numpy()

    assert is_close(get_back_color(both, 40), GREEN) and is_close(get_back_color(t_shirt, 18), BLUE)


def test_trousers_are_rejected_as_a_top(pipe):
    outfit = pipe.garment(draw_trousers())
    assert outfit.category == "bottom" and outfit.top is None
    with pytest.raises(TryOnError, match="shows trousers"):
        pipe.garment(draw_trousers(), category="top")


@pytest.mark.parametrize("shape", [(1, 1), (300, 400)])
def test_blank_image_is_rejected_by_name(pipe, tmp_path, shape):
    Image.fromarray(np.full((*shape, 3), 250, np.uint8)).save(tmp_path / "blank.png")
    with pytest.raises(TryOnError, match=r"No garment was found in blank\.png"):
        pipe.garment(tmp_path / "blank.png")


def test_white_on_white_alpha_excludes_the_shadow():
    image, expected = to_tensor(draw_top(cloth=(252, 252, 252))).split([3, 1])
    shadow = gaussian_blur(expected.roll(14, 1), 7)
    matte = estimate_alpha(
        image * (1 - 0.4 * shadow * (1 - expected)), 8 * (gaussian_blur(expected.roll(7, 1), 4) - 0.5)
    )
    assert (matte - expected).abs().sum() < 0.02 * expected.sum()


def test_dark_drop_shadow_is_excluded_although_the_model_includes_it():
    image, expected = to_tensor(draw_top()).split([3, 1])
    shadow = gaussian_blur(expected.roll(22, 1), 9)
    predicted = expected.maximum(expected.roll(18, 1))
    alpha = estimate_alpha(image * (1 - 0.8 * shadow * (1 - expected)), 16 * (gaussian_blur(predicted, 2) - 0.5))
    below_hem = alpha[0, to_px((0, 68))[1] :]
    assert below_hem.sum() < 0.02 * predicted[0, to_px((0, 68))[1] :].sum()
    assert alpha[expected > 0.5].mean() > 0.97


def test_real_cargo_trousers_have_no_pockets_on_the_seat(pipe, data):
    piece = pipe.garment(data / "eval/products/shop_12.webp").lower.pieces[0]
    x, y = piece.back.create_grid()
    seat = (x.abs() < 0.7 * piece.half_width_cm) & (y > -10) & (y < 10)
    front_edges, back_edges = (
        panel.pixels[0].diff(dim=0).abs()[seat[1:]].mean() for panel in (piece.front, piece.back)
    )
    assert back_edges < 0.7 * front_edges


def get_shoulder_coverage(top):
    """The mean alpha on top of both shoulders, 11 to 15 cm from the center line."""
    x, y = top.front_panel.create_grid()
    return float(top.front_panel.pixels[3][((x.abs() - 13).abs() < 2) & ((y + 4).abs() < 1)].mean())


def test_real_off_shoulder_top_is_a_top_with_bare_shoulders(pipe, data):
    outfit = pipe.garment(data / "eval/products/studio_04564_00.webp")
    assert outfit.category == "top" and get_shoulder_coverage(outfit.top) == 0
    assert 15 < get_cuff_position(outfit) < 30


def test_real_halter_is_a_sleeveless_top(pipe, data):
    outfit = pipe.garment(data / "eval/products/studio_04825_00.webp")
    assert outfit.category == "top" and outfit.top.sleeves[0].cloth is None
    assert get_shoulder_coverage(outfit.top) < 0.5
    assert outfit.top.torso_panels.hem.level_cm < 58  # the longer back ends at 62


def test_garment_that_is_equally_likely_a_top_and_a_dress_has_a_warning(pipe, data, monkeypatch):
    """Its probabilities are set, because those of the model vary with the precision of the encoder."""
    kinds = {"top": 0.5, "dress": 0.4, "trousers": 0, "skirt": 0}
    monkeypatch.setattr("hf_tryon.garment.flat.classification._apply_odds", lambda *_: kinds)
    (warning,) = pipe.garment(data / "eval/products/studio_04825_00.webp").warnings
    assert 'category "dress"' in warning


def test_real_long_sleeveless_top_is_a_top(pipe, data):
    outfit = pipe.garment(data / "eval/products/studio_09256_00.webp")
    assert outfit.category == "top" and 48 < outfit.top.torso_panels.hem.level_cm < 60


def test_real_jersey_has_short_sleeves_and_no_shadow_on_its_hem(pipe, data):
    outfit = pipe.garment(data / "eval/products/shop_17.webp")
    assert 20 < get_cuff_position(outfit) < 33 and not outfit.warnings
    panel = outfit.top.front_panel
    x, y = panel.create_grid()
    near_hem = (x.abs() < 10) & (y > outfit.top.torso_panels.hem.level_cm - 2) & (panel.pixels[3] > 0.5)
    assert (panel.pixels[0][near_hem] < 0.65).float().mean() < 0.05


def test_real_oversized_hoodie_is_loose(pipe, data):
    top = pipe.garment(data / "eval/products/shop_02.webp").top
    assert top.source_torso.ease[4:12].mean() > 2.5 and top.sleeves[0].ease[:, 25:35].mean() > 1


def test_real_product_images_are_flat(pipe, data):
    for name, category in (("studio_00055_00", "top"), ("shop_12", "bottom")):
        outfit = pipe.garment(data / "eval" / "products" / f"{name}.webp")
        assert (outfit.source, outfit.category) == ("flat", category)


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_rotated_image_gives_the_upright_panels(pipe, t_shirt, quarter_turns):
    rotated = pipe.garment(np.rot90(draw_top(hanger=True)[..., :3], quarter_turns).copy())
    assert torch.equal(rotated.top.front_panel.pixels, t_shirt.top.front_panel.pixels)


def draw_mesh(image, start_cm, end_cm):
    """Punch holes that show the background, in place."""
    (left, top), (right, bottom) = to_px([start_cm, end_cm])
    holes = np.random.default_rng(0).random(((bottom - top) // 2, (right - left) // 2)) < 0.4
    image[top:bottom, left:right][holes.repeat(2, 0).repeat(2, 1)] = 245, 245, 245, 255


@pytest.mark.parametrize(
    ("meshes", "expected"),
    [([((-20, 6), (-12, 16))], 0), ([((-30, 8), (-20, 18))], 1), ([((-30, 8), (-20, 18)), ((-20, 26), (20, 60))], 0)],
    ids=["print", "lace", "pattern"],
)
def test_only_a_mesh_at_the_outline_of_plain_fabric_is_transparent(meshes, expected):
    image = draw_top(cloth=(20, 20, 20))
    alpha = to_tensor(image)[3:]
    for mesh in meshes:
        draw_mesh(image, *mesh)
    search_mask = torch.arange(600)[None, :, None] < to_px((0, 23))[1]
    color, transparency = unmix_backdrop(to_tensor(image)[:3], alpha, search_mask, True, 6)
    is_hole = (to_tensor(image)[2:3] > 0.9) & (alpha > 0) & search_mask
    assert transparency[is_hole].mean() == pytest.approx(expected, abs=0.1)
    assert color[:1][is_hole].mean() == pytest.approx(1 - expected, abs=0.2)


def test_real_double_straps_become_one_dark_strap_on_each_side(pipe, data):
    panel = pipe.garment(data / "eval/products/shop_16.webp").top.front_panel
    _, y = panel.create_grid()
    is_strap = (panel.pixels[3] > 0.5) & (y > -4) & (y < 0)
    assert is_strap.sum() / panel.px_per_cm**2 / 4 == pytest.approx(2 * THIN_STRAP_WIDTH_CM, abs=0.3)
    assert panel.pixels[0][is_strap].max() < 0.5


def test_real_lace_insert_covers_the_chest(pipe, data):
    panel = pipe.garment(data / "eval/products/studio_00064_00.webp").top.front_panel
    x, y = panel.create_grid()
    assert 0.3 < panel.pixels[3][(x.abs() < 2) & (y.abs() < 3)].mean() < 0.9


def test_real_pattern_in_the_backdrops_color_is_not_unmixed(pipe, data):
    panel = pipe.garment(data / "eval/products/studio_09256_00.webp").top.front_panel  # black spots on white
    x, y = panel.create_grid()
    assert panel.pixels[0][(x.abs() > 13) & (y < 8) & (panel.pixels[3] > 0.9)].mean() > 0.4


def test_real_sleeve_cap_has_the_brightness_of_the_yoke(pipe, data):
    top = pipe.garment(data / "eval/products/shop_02.webp").top
    points = create_panel_grid(np.array([0.0, -2]), np.array([1.0, 4]), 5, "cpu")
    cap = top.sleeves[1].cloth.sample(points, 5)
    yoke = top.front_panel.sample(points + torch.tensor([14.0, 0])[:, None, None], 5)
    assert float(cap[:3].mean()) == pytest.approx(float(yoke[:3].mean()), abs=0.08)


def test_real_three_quarter_sleeve_ends_on_the_forearm(pipe, data):
    assert 36 < get_cuff_position(pipe.garment(data / "eval/products/studio_00151_00.webp")) < 48


@pytest.mark.parametrize(
    ("name", "category", "hem_range"), [("shop_07", "dress", (14, 40)), ("shop_09", "bottom", (55, 85))]
)
def test_real_flat_skirts_have_their_length(pipe, data, name, category, hem_range):
    outfit = pipe.garment(data / "eval" / "products" / f"{name}.webp")
    (piece,) = outfit.lower.pieces
    assert outfit.category == category and hem_range[0] < piece.hem < hem_range[1]


def test_real_bodysuit_is_tucked_and_its_tail_is_striped(pipe, data):
    panels = pipe.garment(data / "eval/products/studio_09266_00.webp").top.torso_panels
    x, y = panels.front.create_grid()
    is_black = panels.front.pixels[0] < 0.3
    chest, tail = (is_black[(x.abs() < 12) & ((y - center).abs() < 5)].float().mean() for center in (22, 44))
    assert panels.hem.is_tucked and float(tail) == pytest.approx(float(chest), abs=0.1)


def test_bodysuit_is_tucked(pipe):
    image = draw_top()
    image[to_px((0, 52))[1] :] = 245, 245, 245, 0
    cv2.fillPoly(image, [mirror_polygon([(0, 50), (23, 50), (23, 52), (5, 66), (4, 76), (0, 76)])], (*BLUE, 255))
    assert pipe.garment(Image.fromarray(image), "top").top.torso_panels.hem.is_tucked


@pytest.mark.parametrize(("name", "expected"), [("shop_00", True), ("shop_01", True), ("shop_19", False)])
def test_real_jackets_are_outerwear(pipe, data, name, expected):
    assert pipe.garment(data / "eval" / "products" / f"{name}.webp").top.is_outerwear == expected


def test_open_collar_ends_in_a_point_and_is_not_a_lapel(pipe, data):
    top = pipe.garment(data / "eval/products/shop_20.webp").top
    x, y = top.front_panel.create_grid()
    is_open = (top.front_panel.pixels[3] < 0.5) & (x.abs() < 8) & (y > 0) & (y < 25)
    tip_y = y[is_open].max()
    assert x[is_open & (y > tip_y - 2)].abs().max() < 2  # a semicircle of radius 5 has 4
    assert not top.is_outerwear


def test_collar_keeps_both_stripes_and_the_hem_its_badge(pipe, data):
    panel = pipe.garment(data / "eval/products/shop_17.webp").top.front_panel
    x, y = panel.create_grid()
    red, _, blue, alpha, _ = panel.pixels
    is_dark = ((red < 0.4) & (alpha > 0.5))[:, (x[0] - 3).abs().argmin()]
    assert (is_dark[y[:, 0] < 3].int().diff() == 1).sum() == 2
    assert ((red - blue > 0.2) * alpha)[(x > 5) & (y > 35)].sum() / panel.px_per_cm**2 > 1
