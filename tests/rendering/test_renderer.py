"""Rendering on drawn people, whose colors and geometry are known exactly."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hf_tryon import TryOnError
from hf_tryon.body import landmarks
from hf_tryon.body.illumination import Light, relight_color
from hf_tryon.body.matting import Mattes
from hf_tryon.garment.composition import apply_styling
from hf_tryon.media.video_reader import VideoReader
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.rendering.appearance import Camera, SceneAppearance
from hf_tryon.rendering.arms import compute_arm_layout
from hf_tryon.rendering.canvas import Canvas
from hf_tryon.rendering.compositing import Layer, composite_layers
from hf_tryon.rendering.renderer import prepare_outfit, render_outfit
from hf_tryon.rendering.stages import Stages
from tests.garment.drawn_figures import (
    BLUE,
    GREEN,
    RED,
    SKIN,
    classify_colors,
    draw_figure,
    extract_drawn_outfit,
    fit_body,
    to_px,
)

CHEST = np.s_[to_px((0, 18))[1] : to_px((0, 46))[1], to_px((-11, 0))[0] : to_px((11, 0))[0]]


@pytest.fixture(scope="module")
def stages(pipe):
    return Stages({"shading": pipe.learned_stages.models["shading"]})


def create_shirt(color, is_flat=True):
    outfit = extract_drawn_outfit("top", trousers=BLUE, shirt=color)
    return replace(outfit, top=replace(outfit.top, is_flat=is_flat, tuck="out"))


def render(outfit, stages, **clothes):
    image, body = fit_body(*draw_figure(**clothes or {"trousers": BLUE, "shirt": RED}))
    return render_outfit(body, outfit, SceneAppearance.from_image(image, body), stages).paste_into(image)


@pytest.mark.parametrize("color", [GREEN, (250, 250, 250)])
def test_a_flat_top_gains_folds_and_keeps_its_color(stages, color):
    flat, shaded = (render(create_shirt(color), variant)[CHEST].astype(float) for variant in (Stages(), stages))
    assert (shaded - flat)[..., 1].std() > 1.5
    assert np.abs(np.median(shaded - flat, (0, 1))).max() < 8


def test_a_worn_top_gains_folds_only_where_it_has_none(stages):
    body, outfit = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1], create_shirt(GREEN, is_flat=False)
    panels = outfit.top.torso_panels
    pixels, y = panels.front.pixels.clone(), panels.front.create_grid()[1]
    pixels[:3] *= 1 + 0.2 * (y / 0.8).sin() * (y < 30)
    top = replace(outfit.top, torso_panels=replace(panels, front=replace(panels.front, pixels=pixels)))
    folds = prepare_outfit(replace(outfit, top=top), body, stages).shading.torso
    x, y = folds.create_grid()
    assert folds.pixels[0][(x.abs() < 12) & (y > 10) & (y < 28)].abs().max() == 0
    assert folds.pixels[0][(x.abs() < 12) & (y > 40) & (y < 50)].std() > 0.01


def test_a_seed_gives_one_image_and_other_seeds_give_other_folds(stages):
    first, repeated, other = (render(apply_styling(create_shirt(GREEN), seed=seed), stages) for seed in (1, 1, 2))
    assert np.array_equal(first, repeated)
    assert np.abs(first[CHEST].astype(int) - other[CHEST]).max() > 5


@pytest.mark.parametrize("seed", [-1, 2**32, 1.5, "1"])
def test_an_invalid_seed_is_rejected(seed):
    with pytest.raises(TryOnError, match="seed must be a whole number"):
        apply_styling(create_shirt(GREEN), seed=seed)


def test_folds_displace_the_cloth_by_less_than_a_centimeter_on_average(stages):
    body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]
    for seed in range(5):
        folds = prepare_outfit(replace(create_shirt(GREEN), seed=seed), body, stages).shading.torso
        x, y = folds.create_grid()
        assert 0 < folds.pixels[2][(x.abs() < 15) & ((y - 54).abs() < 1)].abs().mean() < 0.5


@pytest.mark.parametrize("seed", [0, 1])
def test_the_folds_of_a_loose_top_are_more_vertical_than_those_of_a_fitted_one(stages, seed):
    body, outfit = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1], create_shirt(GREEN)

    def measure_slope_ratio(ease_cm):
        torso = replace(outfit.top.source_torso, ease=np.full_like(outfit.top.source_torso.ease, ease_cm))
        top = replace(outfit.top, source_torso=torso, tuck="out")
        folds = prepare_outfit(replace(outfit, top=top, seed=seed), body, stages).shading.torso
        x, y = folds.create_grid()
        is_belly = (x.abs() < 12) & (y > 25) & (y < 50)
        along_y, along_x = (slope[is_belly].std() for slope in torch.gradient(folds.pixels[0]))
        return along_x / along_y

    assert measure_slope_ratio(2) > max(2, 1.3 * measure_slope_ratio(0))


@pytest.mark.parametrize(("black_level", "expected"), [(0, 0), (0.1, 0.065), (0.4, 0.078)])
def test_black_cloth_follows_the_black_level_of_the_photo(black_level, expected):
    image, *annotations = draw_figure(trousers=(0, 0, 0), shirt=RED)
    image, body = fit_body(np.maximum(image, round(255 * black_level)), *annotations)
    light, zeros = replace(Light.from_image(image, body), white=np.ones(3), gradient=0), torch.zeros(1, 1, 1)
    color = relight_color(zeros.expand(3, 1, 1), zeros, zeros, replace(light, black=0), light)
    assert color.mean() == pytest.approx(expected, abs=0.01)


def test_outerwear_keeps_the_top_in_its_opening(stages):
    vest = extract_drawn_outfit("top", trousers=BLUE, open_vest=GREEN)
    result = render(apply_styling(vest, layering="over"), stages)
    assert classify_colors(result, (0, 10), (0, 30), (12, 30), (25, 40)) == [RED, RED, GREEN, SKIN]


def test_generated_skin_is_shaded_in_the_tone_of_the_person(pipe):
    stages = Stages({name: pipe.learned_stages.models[name] for name in ("shading", "relighting")})
    shorts = extract_drawn_outfit("bottom", shorts=GREEN, top=RED)
    (left, top), (right, bottom) = to_px([(9, 82), (14, 115)])
    leg = render(shorts, stages, trousers=BLUE, top=RED)[top:bottom, left:right].astype(float)
    assert np.abs(leg.mean((0, 1)) - SKIN).max() < 15
    assert leg[..., 1].mean(1).std() > 1.5  # a knee


@pytest.mark.parametrize("brightness", [1, 0.45])
def test_relighting_rounds_a_generated_leg_and_changes_nothing_outside_the_edit(pipe, brightness):
    image, *annotations = draw_figure(trousers=BLUE, top=RED)
    image[(image == SKIN).all(2)] = np.multiply(SKIN, brightness)
    image, body = fit_body(image, *annotations)
    shorts, appearance = extract_drawn_outfit("bottom", shorts=GREEN, top=RED), SceneAppearance.from_image(image, body)
    flat, relit = (
        render_outfit(body, shorts, appearance, Stages({name: pipe.learned_stages.models[name] for name in names}))
        for names in ([], ["relighting"])
    )
    is_leg = (flat.skin[0] > 0.99) & (body.grid_cm[1] > 82)
    is_middle = gaussian_blur(flat.skin, 2 * body.px_per_cm)[0] > 0.95
    gain = (relit.image / flat.image).mean(0)
    assert 0.8 < gain[is_leg].median() < 1.2
    assert gain[is_leg & is_middle].mean() > 1.03 * gain[is_leg & ~is_middle].mean()
    assert (relit.image == flat.image)[:, flat.edited[0] == 0].all()


def test_an_arm_whose_hand_was_hidden_gets_one_with_a_separate_thumb(stages):
    body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]
    body = replace(body, arms=tuple(replace(arm, hand_in_top=1) for arm in body.arms))
    shading = prepare_outfit(create_shirt(GREEN), body, stages).shading
    mattes = Mattes.from_body(body)
    generated = (
        compute_arm_layout(body, mattes, create_shirt(GREEN).top, shading, 0 * mattes.garment).generated[0] > 0.5
    )
    fingers = generated[:, body.grid_cm[0, 0] > 0][body.grid_cm[1, :, 0] > body.skeleton.arm_joints[1, 2, 1] + 9]
    assert (fingers.int().diff(dim=1) == 1).sum(1).max() >= 2


def test_the_old_top_does_not_tint_the_light():
    def estimate_tint(color):
        image, body = fit_body(*draw_figure(trousers=BLUE, shirt=color))
        image[(image == 235).all(2)] = 120  # the top is now the brightest surface
        white = Light.from_image(image, body).white
        return white / white.mean()

    assert np.allclose(estimate_tint((255, 215, 215)), 1, atol=0.005)


def test_a_layer_shades_only_its_receiver_and_only_nearby():
    body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]
    canvas = Canvas.from_body(body, body.mattes)
    x, y = body.grid_cm.split(1)
    background = torch.full_like(body.image, 0.6)
    result = composite_layers(
        canvas, background, [Layer(torch.zeros_like(background), (y < 40).float(), (x > 0).float())]
    )
    assert result[:1][(x > 0) & (y > 40.2) & (y < 41)].max() < 0.55
    assert (result[:1][(y > 40.2) & (x < 0) | (y > 47)] == 0.6).all()


def test_the_camera_estimate_follows_blur_and_noise():
    body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]
    noise = 0.015 * torch.randn(body.image.shape[1:], generator=torch.Generator().manual_seed(0))
    sharp, blurred, noisy = (
        Camera.from_body(replace(body, image=image))
        for image in (body.image, gaussian_blur(body.image, 2), body.image + noise)
    )
    assert sharp.blur_variance < 0 and sharp.grain == 0
    assert blurred.blur_variance**0.5 == pytest.approx(1.7, abs=0.4)
    assert noisy.grain == pytest.approx(0.015, abs=0.004)


@pytest.mark.parametrize("shape", ["trousers", "skirt"])
def test_only_a_flat_lower_garment_gains_creases(stages, shape):
    worn = extract_drawn_outfit("bottom", top=RED, **{shape: GREEN})
    flat = replace(worn, lower=replace(worn.lower, is_flat=True))
    thighs = np.s_[to_px((0, 50))[1] : to_px((0, 68))[1], to_px((-13, 0))[0] : to_px((-5, 0))[0], 1]
    plain = render(worn, Stages(), trousers=BLUE, top=RED)[thighs].astype(float)
    assert np.array_equal(render(worn, stages, trousers=BLUE, top=RED)[thighs], plain)
    assert np.abs(render(flat, stages, trousers=BLUE, top=RED)[thighs] - plain).max() > 5


def test_a_phone_in_a_mirror_selfie_is_not_dressed(pipe, data, example_garment):
    with VideoReader(data / "eval/videos/hard_mirror_selfie.webm") as reader:
        image = next(iter(reader)).rgb
    result = np.asarray(pipe.photo(image, example_garment).image)
    phone = np.s_[272:360, 238:312]
    assert np.abs(result[phone].astype(int) - image[phone]).mean() < 2


def test_a_forearm_is_generated_where_a_pale_sleeve_was_parsed_as_background(pipe, data):
    person = pipe.person(data / "eval/full_body/upt_b75108.webp")
    result = np.asarray(pipe.photo(person, pipe.garment(data / "eval/shop/18.webp", "top")).image).astype(int)
    elbow, wrist = person.pose.points[[landmarks.ELBOWS[1], landmarks.WRISTS[1]]]
    radius = round(4 * person.pose.px_per_cm)
    for x, y in np.linspace(elbow, wrist, 8)[1:].astype(int):
        red, _, blue = result[y, x - radius : x + radius].T
        assert (red - blue > 25).sum() > 2 * person.pose.px_per_cm
