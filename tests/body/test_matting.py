"""Corrections of the mattes, on a drawn person. A cell of the class probabilities is 1 cm."""

import numpy as np
import pytest
import torch

from hf_tryon.body import matting
from hf_tryon.models.parser import LABELS
from tests.garment.drawn_figures import BLUE, RED, draw_figure, fit_body, to_px


def compute_mattes(region=(), **class_probabilities):
    image, pose, probabilities = draw_figure(trousers=BLUE, crop_top=RED)
    if region:
        probabilities[: len(LABELS), *region] = 0
    for label, probability in class_probabilities.items():
        probabilities[LABELS.index(label), *region] = probability
    return fit_body(image, pose, probabilities)[1].mattes


def sample_matte(matte, point_cm):
    x, y = to_px(point_cm)
    return float(matte[0, y, x])


def test_a_translucent_part_of_the_trousers_is_erased_with_the_top():
    mattes = compute_mattes((slice(74, 86), slice(30, 40)), top=0.5, trousers=0.5)
    assert sample_matte(mattes.garment, (-7, 46)) == pytest.approx(1)
    assert sample_matte(mattes.below_garment, (7, 46)) == pytest.approx(1)


@pytest.mark.parametrize("label", ["hand", "arm"])
@pytest.mark.parametrize(("midriff_probability", "expected_alpha"), [(0, 1), (0.25, 0)])
def test_ambiguous_skin_on_the_midriff_is_not_part_of_an_arm(label, midriff_probability, expected_alpha):
    mattes = compute_mattes(np.s_[63:70, 27:38], neck=midriff_probability, **{label: 1 - midriff_probability})
    assert sample_matte(mattes.arms, (-10, 32)) == pytest.approx(expected_alpha, abs=0.01)


def test_the_skin_around_a_hand_on_the_waist_belongs_to_the_torso():
    image, pose, probabilities = draw_figure(trousers=BLUE, crop_top=RED)
    probabilities[: len(LABELS), 62:71, 27:40] = torch.eye(len(LABELS))[LABELS.index("hand"), :, None, None]
    image[128:138, 54:75] = 230, 180, 150  # the hand ends at x = -4.5, and its label at -2
    mattes = fit_body(image, pose, probabilities)[1].mattes
    assert [sample_matte(mattes.hands, (x, 32)) for x in (-7, -3)] == pytest.approx([1, 0], abs=0.05)


def test_the_garment_does_not_extend_into_the_scene(monkeypatch):
    def estimate_only_garment(body, *_):
        return torch.eye(5)[0, :, None, None] * torch.ones_like(body.image[:1])

    monkeypatch.setattr(matting, "_estimate_alphas", estimate_only_garment)
    garment = compute_mattes().garment
    assert [sample_matte(garment, (x_cm, 10)) for x_cm in (0, 30)] == [1, 0]
