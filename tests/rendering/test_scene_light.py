"""New cloth and skin follow the exposure, the color cast and the contrast of the scene."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hf_tryon.garment.extraction import extract_worn_outfit
from hf_tryon.garment.worn.skin_relief import extract_skin_relief
from hf_tryon.ops.tone_curve import apply_shading, to_tone
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.renderer import prepare_outfit, render_outfit
from hf_tryon.rendering.skin import estimate_skin_color
from hf_tryon.rendering.stages import Stages
from tests.garment.drawn_figures import (
    BACKGROUND,
    BLUE,
    GREEN,
    RED,
    SKIN,
    draw_figure,
    extract_drawn_outfit,
    fit_body,
    to_px,
)


def create_scene(background=BACKGROUND, skin=SKIN):
    image, *annotations = draw_figure(trousers=BLUE, shirt=RED)
    is_background, is_skin = ((image == color).all(2) for color in (BACKGROUND, SKIN))
    image[is_background], image[is_skin] = background, skin
    return fit_body(image, *annotations)


def estimate_light(**scene):
    return SceneAppearance.from_image(*create_scene(**scene)).light


@pytest.mark.parametrize("skin", [(240, 215, 200), SKIN, (130, 85, 60), (70, 45, 35)])
def test_no_skin_tone_changes_the_light_of_a_studio(skin):
    light = estimate_light(skin=skin)
    assert np.allclose(light.white, 0.9, atol=0.005)
    assert light.contrast == 1


def test_a_cast_counts_only_if_skin_and_background_share_it():
    def estimate_red_ratio(**scene):
        red, green, _ = estimate_light(**scene).white
        return red / green

    red_wall, red_skin = (200, 30, 20), (200, 70, 45)
    assert estimate_red_ratio(background=red_wall, skin=red_skin) > 1.3
    assert estimate_red_ratio(background=red_wall) == pytest.approx(1, abs=0.03)
    assert estimate_red_ratio(skin=red_skin) == pytest.approx(1, abs=0.03)


def test_folds_are_deeper_in_dark_surroundings(pipe):
    outfit = extract_drawn_outfit("top", trousers=BLUE, shirt=GREEN)
    outfit = replace(outfit, top=replace(outfit.top, is_flat=True))
    stages = Stages({"shading": pipe.learned_stages.models["shading"]})
    bright, dark = (
        prepare_outfit(outfit, create_scene(background)[1], stages).shading.torso.pixels[0].std()
        for background in (BACKGROUND, (70, 70, 70))
    )
    assert float(dark / bright) == pytest.approx(1.3, abs=0.1)  # 1.7 for the sample, and 1.14 for the template


def test_the_skin_relief_keeps_a_collarbone_and_omits_a_tattoo():
    shading = torch.zeros(1, 460, 300)
    shading[:, 100:110] = -0.15
    color = apply_shading(torch.tensor([0.8, 0.6, 0.5])[:, None, None], shading)
    color[:, 200:210, 100:120] = 0.15
    relief, weight = extract_skin_relief(color, torch.ones_like(shading), 5).pixels
    assert relief[105, 150] < -0.07 and weight[105, 150] == 1
    assert relief[190:220, 90:130].abs().max() < 0.01 and weight[205, 110] == 0


def test_a_navel_is_generated_only_on_a_front_whose_own_is_hidden():
    def get_navel_shading(clothes, yaw=0.0):
        body = fit_body(*draw_figure(**clothes))[1]
        body = replace(body, skeleton=replace(body.skeleton, yaw=yaw))
        chest = prepare_outfit(extract_drawn_outfit("top", trousers=BLUE, shirt=GREEN), body, Stages()).shading.chest
        return chest.sample(torch.tensor([0.0, 39.0])[:, None, None], 8).item()

    assert get_navel_shading({"trousers": BLUE, "shirt": RED}) < -0.2
    assert get_navel_shading({"trousers": BLUE, "shirt": RED}, yaw=np.pi) > -0.06
    assert get_navel_shading({"crop_top": RED}) > -0.06


def test_a_worn_tops_own_folds_deepen_in_dark_surroundings_and_its_print_does_not(pipe):
    image, *annotations = draw_figure(trousers=BLUE, shirt=GREEN)
    (left, fold_row), (right, print_row) = to_px([(-10, 36), (10, 14)])
    image[fold_row : fold_row + 2, left:right] = np.multiply(GREEN, 0.9)
    image[print_row : print_row + 2, left:right] = 0
    outfit = extract_worn_outfit(*fit_body(image, *annotations), "the drawing", "top")
    image, body = create_scene((70, 70, 70))
    appearance = SceneAppearance.from_image(image, body)
    flat, relit = (
        to_tone(render_outfit(body, outfit, appearance, stages).image[1, :, (left + right) // 2])
        for stages in (Stages(), Stages({"relighting": pipe.learned_stages.models["relighting"]}))
    )
    fold_gain, print_gain = (
        relit[row - 4 : row + 6].diff().abs().max() / flat[row - 4 : row + 6].diff().abs().max()
        for row in (fold_row, print_row)
    )
    assert fold_gain > 1.4
    assert 0.85 < print_gain < 1.15


def test_an_arm_is_less_pink_than_the_hands_and_as_dark_as_the_skin():
    image = torch.tensor([0.4, 0.26, 0.21])[:, None, None].expand(3, 8, 8)
    limb, hand = (torch.eye(4)[index, :, None, None].expand(4, 8, 8) for index in (0, 2))
    assert torch.allclose(estimate_skin_color(image, limb), image[:, 0, 0], atol=1e-3)
    red, green, blue = estimate_skin_color(image, hand) - image[:, 0, 0]
    assert green > 0 > blue and abs(red + green + blue) < 0.02
