"""An untrained stage is the identity, and the bundled ones change the result within their bounds."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.fusion import SKIN_REGIONS
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages
from hf_tryon.video.memory_bank import MemoryBank


@pytest.fixture(scope="module")
def top(example_garment):
    return example_garment


@pytest.fixture(scope="module")
def person(pipe):
    return pipe.person(Image.open(PERSON).reduce(2))


@pytest.fixture(scope="module")
def rendering(pipe):
    """Short sleeves in place of long ones."""
    target = pipe.person(Image.open(GARMENT).reduce(2))
    return render_outfit(
        target.get_body(), pipe.garment(PERSON), SceneAppearance.from_image(target.image, target.get_body()), Stages()
    )


def create_untrained_stages(pipe):
    return Stages({name: type(model)(model.config).eval() for name, model in pipe.learned_stages.models.items()})


def rotate_body(body, degrees):
    return replace(body, skeleton=replace(body.skeleton, yaw=math.radians(degrees)))


def test_the_flow_slides_a_print_around_a_rotated_torso(pipe, person, top):
    body, frontal = rotate_body(person.get_body(), 25), replace(top.top, source_yaw=0)
    geometric, untrained, learned = (
        stages.compute_warp(frontal, body).points
        for stages in (Stages(), create_untrained_stages(pipe), pipe.learned_stages)
    )
    chest = (body.grid_cm[0].abs() < 5) & ((body.grid_cm[1] - 12).abs() < 6)
    assert torch.allclose(untrained, geometric, atol=1e-4)
    assert (learned - geometric)[0, chest].mean() < -0.5


def test_the_flow_keeps_the_mean_brightness_of_the_torso(pipe, person, top):
    gain = pipe.learned_stages.compute_warp(top.top, rotate_body(person.get_body(), 40)).gain
    assert abs(gain[gain != 1].mean() - 1) < 0.003


@given(st.floats(-60, 60))
def test_the_flow_never_folds_the_chest(pipe, person, top, degrees):
    body = rotate_body(person.get_body(), degrees)
    panel_x = pipe.learned_stages.compute_warp(top.top, body).points[0]
    chest = (body.grid_cm[0].abs() < 9) & ((body.grid_cm[1] - 18).abs() < 12)
    assert panel_x.diff(dim=1)[chest[:, 1:]].min() > 0


@pytest.mark.parametrize("detail", [True, False])
def test_fusion_changes_only_the_edit_and_only_a_little(pipe, rendering, detail):
    untrained = create_untrained_stages(pipe).apply_fusion(rendering, detail)
    assert torch.allclose(untrained.image, rendering.image, atol=1e-5)
    change = (pipe.learned_stages.apply_fusion(rendering, detail).image - rendering.image).abs().amax(0)
    assert 0.002 < change[rendering.skin[0] > 0.5].mean() < 0.06
    assert not change[rendering.body.grid_cm[1] < -22].any()
    real_skin = resize_image(rendering.body.segmentation.probabilities[SKIN_REGIONS].sum(0)[None], change.shape)[0]
    assert change[(real_skin > 0.99) & (rendering.edited[0] == 0)].max() < 0.005


def test_memory_damps_a_flicker_and_keeps_the_cloth_sharp(pipe, rendering):
    cloth = rendering.cloth[0] > 0.99
    brighter = replace(rendering, image=rendering.image + 0.02 * rendering.cloth)

    def refine_brighter_frame(stages):
        memory = MemoryBank(stages.models.get("memory"))
        memory.refine_rendering(rendering)
        return memory.refine_rendering(brighter).image

    untrained, learned = map(refine_brighter_frame, (create_untrained_stages(pipe), pipe.learned_stages))
    steps = [float((image - rendering.image)[:, cloth].mean()) for image in (untrained, learned)]
    edges = [float(image.diff(dim=2)[:, cloth[:, 1:]].abs().mean()) for image in (untrained, learned)]
    assert np.isclose(steps[0], 0.02, atol=0.002) and 0 < steps[1] < 0.8 * steps[0]
    assert edges[1] > 0.95 * edges[0]
