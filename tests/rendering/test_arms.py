"""The layout of hands and cuffs, on a drawn person."""

from dataclasses import replace

import numpy as np
import pytest

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, WRIST_CM
from hf_tryon.rendering.arms import compute_arm_layout
from hf_tryon.rendering.legs import compute_lap_mask
from hf_tryon.rendering.renderer import prepare_outfit
from hf_tryon.rendering.stages import Stages
from tests.garment.drawn_figures import BLUE, GREEN, RED, create_sleeves, draw_figure, extract_drawn_outfit, fit_body

WRIST_X_CM = 27
WRIST_Y_CM = 52


@pytest.fixture(scope="module")
def body():
    return fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]


@pytest.fixture(scope="module")
def outfit(pipe, body):
    stages = Stages({"shading": pipe.learned_stages.models["shading"]})
    return prepare_outfit(extract_drawn_outfit("top", trousers=BLUE, shirt=GREEN), body, stages)


def compute_layout(body, outfit, **top_changes):
    top = replace(outfit.top, **top_changes)
    return compute_arm_layout(body, body.mattes, top, outfit.shading, 0 * body.mattes.garment)


def compute_sleeve_alpha(body, outfit, end_cm):
    return compute_layout(body, outfit, sleeves=create_sleeves(outfit, end_cm)).sleeve_alpha[0]


@pytest.mark.parametrize(("visible_hand_cm", "expected_cuff_cm"), [(16, 4), (5, -2)])
def test_a_long_sleeve_stops_short_of_a_partly_hidden_hand(body, outfit, visible_hand_cm, expected_cuff_cm):
    skin_fraction = 1.0 * (WRIST_CM + visible_hand_cm > ARM_POSITIONS_CM)
    body = replace(body, arms=tuple(replace(arm, skin_fraction=skin_fraction, hand_area_cm2=0) for arm in body.arms))
    alpha = compute_sleeve_alpha(body, outfit, WRIST_CM + 4)
    x_cm, y_cm = body.grid_cm
    cuff_y_cm = y_cm[(alpha > 0.5) & ((x_cm - WRIST_X_CM).abs() < 1)].max()
    assert cuff_y_cm - WRIST_Y_CM == pytest.approx(expected_cuff_cm, abs=1.2)


@pytest.mark.parametrize(("wrist_offset", "expected_y_cm"), [((0, 0), 30), ((14, -42), 22)])
def test_an_elbow_length_sleeve_ends_above_a_bent_elbow(body, outfit, wrist_offset, expected_y_cm):
    offsets = np.array([(0, 0), (0, 0), wrist_offset, wrist_offset])
    body = replace(body, arms=(body.arms[0], replace(body.arms[1], joint_offsets=offsets)))
    alpha = compute_sleeve_alpha(body, outfit, ELBOW_CM + 2)
    x_cm, y_cm = body.grid_cm
    is_on_axis = (x_cm - 16.5 - y_cm * 6.5 / 28).abs() < 1
    assert y_cm[is_on_axis & (alpha > 0.5)].max() == pytest.approx(expected_y_cm, abs=1.2)


def test_the_sleeve_coverage_includes_a_wider_old_sleeve_but_not_the_hand(body, outfit):
    layout = compute_layout(body, outfit, sleeves=create_sleeves(outfit, WRIST_CM))
    x_cm, y_cm = body.grid_cm
    assert layout.sleeve_coverage[0, (x_cm > 38) & ((y_cm - 28).abs() < 5)].min() == 1
    assert layout.sleeve_coverage[0, ((x_cm - 28).abs() < 2) & ((y_cm - 60).abs() < 2)].max() == 0


def test_a_short_sleeve_is_not_warped_onto_the_forearms(body, outfit):
    layout = compute_layout(body, outfit, sleeves=create_sleeves(outfit, 15))
    assert [sleeve.limb.is_forearm for sleeve in layout.sleeves] == [False, False]


def test_a_forearm_shades_the_one_that_it_crosses(body, outfit):
    offsets = np.array([[0, 0], [0, 0], [34, -10], [40, -14]])
    sleeved = [replace(arm, skin_fraction=0 * arm.skin_fraction, in_front=np.ones(2)) for arm in body.arms]
    arms = tuple(replace(arm, joint_offsets=offsets * (sign, 1)) for arm, sign in zip(sleeved, (1, -1), strict=True))
    flat = replace(outfit.shading.arm, pixels=0 * outfit.shading.arm.pixels)
    outfit = replace(outfit, shading=replace(outfit.shading, arm=flat))
    crossed, apart = (
        compute_layout(replace(body, arms=pair), outfit, sleeves=create_sleeves(outfit, 15)) for pair in (arms, sleeved)
    )
    assert crossed.log_shading.min() < -0.1 and apart.log_shading.min() > -0.01


def test_only_a_seated_person_has_a_lap(body):
    leg_joints = np.array([[[side * x, y] for x, y in [(9, 49), (28, 52), (16, 80), (18, 88)]] for side in (-1, 1)])
    lap = compute_lap_mask(replace(body, skeleton=replace(body.skeleton, leg_joints=1.0 * leg_joints)))
    assert body.grid_cm[:1][lap > 0.5].max() == pytest.approx(34.5, abs=1)
    assert not compute_lap_mask(body).any()


def test_the_far_arm_of_a_side_view_gets_no_sleeve(body, outfit):
    skeleton = replace(body.skeleton, yaw=np.pi / 2, elbow_visibility=np.array([0.02, 1]))
    body = replace(body, skeleton=skeleton, arms=(replace(body.arms[0], in_front=np.zeros(2)), body.arms[1]))
    layout = compute_layout(body, outfit, sleeves=create_sleeves(outfit, WRIST_CM))
    assert [sleeve.limb.side for sleeve in layout.sleeves] == [1, 1]


@pytest.mark.parametrize(
    ("hidden_fraction", "hand_area_cm2", "is_generated"), [(1, 10, True), (0, 10, False), (1, 80, False)]
)
def test_a_hand_behind_the_hip_is_generated_if_removed_clothes_hid_it(
    body, outfit, hidden_fraction, hand_area_cm2, is_generated
):
    hidden = replace(body.arms[1], in_front=np.zeros(2), hand_area_cm2=hand_area_cm2)
    body = replace(body, arms=(body.arms[0], hidden))
    empty = 0 * body.mattes.garment
    layout = compute_arm_layout(body, body.mattes, outfit.top, outfit.shading, empty, empty + hidden_fraction)
    assert ((layout.generated_hands * layout.before_torso).sum() / body.px_per_cm**2 > 80) == is_generated
