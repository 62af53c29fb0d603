"""The mask deformation network, and the grade that is read off it. `size_pairs` is a held-out simulated wearer."""

from dataclasses import astuple, replace

import numpy as np
import pytest
import torch

from hf_tryon import GarmentSize
from hf_tryon.evaluation.mask_metrics import MaskScorer, compute_sem, compute_torso_zone
from hf_tryon.evaluation.size import evaluate_size
from hf_tryon.garment.grade import Grade
from hf_tryon.models.parser import LABELS
from hf_tryon.models.serialization import BUNDLED
from hf_tryon.models.size import SizeConfig, SizeModel
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.grading import compute_geometric_grade
from hf_tryon.sizing.mask_deformation import MAX_CORRECTION_CM, correct_grade, predict_grade
from hf_tryon.sizing.top_outline import TopOutline
from hf_tryon.training.size.dataset import PairSample
from hf_tryon.training.size.pair_format import read_pairs
from tests.testing_utils import FIXTURES_DIRECTORY

PAIRS = FIXTURES_DIRECTORY / "size_pairs"
WORN = GarmentSize(length=66, sleeve=20, shoulder=45, width=52, neck=44)


@pytest.fixture(scope="module")
def model():
    return SizeModel.from_pretrained(BUNDLED / "size")


@pytest.fixture(scope="module")
def wearer():
    return PairSample.create_reader(PAIRS)(read_pairs(PAIRS)[0]).reference


def flatten_grade(grade):
    return np.concatenate(astuple(grade), None)


def test_training_starts_from_geometric_grading():
    fresh = SizeModel(SizeConfig())
    inputs = fresh.sample_inputs()
    torch.testing.assert_close(fresh(**inputs).mask, inputs["graded"], atol=1e-4, rtol=0)


def test_the_same_size_gives_the_same_mask(model):
    inputs = model.sample_inputs()
    same = model(inputs["pixel_values"], inputs["worn"], inputs["worn"], person=inputs["person"])
    torch.testing.assert_close(same.mask, inputs["pixel_values"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", ["length", "sleeve", "shoulder", "width", "neck"])
def test_each_measurement_acts_and_a_missing_one_does_not(model, wearer, name):
    def compute_grades(worn, target):
        arguments = wearer.mask_frame, worn, target
        return flatten_grade(predict_grade(model, *arguments)), flatten_grade(compute_geometric_grade(*arguments))

    larger = replace(WORN, **{name: getattr(WORN, name) + 5})
    learned, geometric = compute_grades(WORN, larger)
    assert 0.02 < np.abs(learned - geometric).max() < MAX_CORRECTION_CM
    for sizes in ((WORN, WORN), (replace(WORN, **{name: None}), larger), (larger, replace(WORN, **{name: None}))):
        assert not compute_grades(*sizes)[0].any()


def test_a_cuff_behind_the_torso_is_placed_like_the_visible_one(wearer):
    frame = wearer
    expected_cuffs = TopOutline.from_body(frame.body).cuffs
    is_occluded = frame.on_arm & (np.indices(frame.labels.shape)[1] < frame.labels.shape[1] // 2)
    labels = np.where(is_occluded, np.uint8(LABELS.index("top")), frame.labels)
    cuffs = TopOutline.from_body(replace(frame, labels=labels, on_arm=frame.on_arm & ~is_occluded).body).cuffs
    assert 5 < expected_cuffs[1] < 40
    assert cuffs == pytest.approx([expected_cuffs[1]] * 2, abs=1)


def test_a_top_at_the_minimum_length_is_not_shortened(model, wearer, monkeypatch):
    monkeypatch.setattr("hf_tryon.sizing.grading.MIN_GRADED_HEM_Y_CM", 90)
    grade = predict_grade(model, wearer.mask_frame, WORN, replace(WORN, length=62))
    assert np.median(grade.hem) == pytest.approx(0, abs=1.5)


def test_known_displacements_are_recovered_from_a_mask(wearer):
    identity = Grade.create_identity()
    moved = replace(identity, hem=identity.hem + 2, cuffs=np.array([2.0, -1.5]))
    frame = wearer.mask_frame
    recovered = correct_grade(identity, frame, frame.worn_mask[0].numpy(), frame.create_mask(moved)[0].numpy())
    assert np.median(recovered.hem) == pytest.approx(2, abs=0.3)
    assert recovered.cuffs == pytest.approx(moved.cuffs, abs=0.5)


def test_a_change_far_beyond_training_stays_near_geometry(model, wearer):
    arguments = wearer.mask_frame, replace(WORN, length=40), replace(WORN, length=70)
    assert np.median(predict_grade(model, *arguments).hem - compute_geometric_grade(*arguments).hem) == pytest.approx(
        0, abs=1.5
    )


def test_sem_is_a_harmonic_mean_and_zero_when_one_area_is_exact():
    expected, torso = np.zeros((10, 10)), np.repeat([[1.0] * 5 + [0] * 5], 10, 0)
    mask = expected.copy()
    mask[0, :3] = 1
    assert compute_sem(mask, expected, torso) == compute_sem(expected, expected, torso) == 0
    mask[0, -1] = 1
    assert compute_sem(mask, expected, torso) == pytest.approx(2 * 0.03 * 0.01 / 0.04)


def test_the_scorer_measures_centimeters(wearer):
    identity = Grade.create_identity()
    frame = wearer.mask_frame
    scorer = MaskScorer(frame, frame.worn_mask[0].numpy(), compute_torso_zone(frame.person_planes.numpy()))
    errors_cm = scorer(frame.create_mask(replace(identity, hem=identity.hem - 4 / frame.cm_per_unit))[0].numpy())
    assert (errors_cm["hem"], errors_cm["cuff"]) == pytest.approx((-4, 0), abs=0.3)


def test_the_bundled_network_beats_geometry_on_a_held_out_drape(model):
    scores = next(iter(evaluate_size(model, [PAIRS]).values()))
    assert scores["network"]["outline"] < 0.9 * scores["geometry"]["outline"]
    assert scores["product"]["outline"] < scores["geometry"]["outline"] < scores["unchanged"]["outline"]
    assert scores["product"]["sem"] < 0.29 * scores["unchanged"]["sem"]


@pytest.mark.parametrize("name", ["cotton_7", "sico_man_4"])
def test_lengths_alone_move_hem_and_cuff_by_as_much_on_real_people(pipe, model, data, name):
    body = pipe.person(data / "eval" / "full_body" / f"{name}.webp").get_body()
    assert TopOutline.from_body(body).cuffs.all()
    arguments = MaskFrame(body, 1.0), WORN, replace(WORN, length=74, sleeve=24)
    learned, geometric = predict_grade(model, *arguments), compute_geometric_grade(*arguments)
    assert np.median(learned.hem) == pytest.approx(8, abs=1)
    assert learned.cuffs == pytest.approx(geometric.cuffs, abs=1)
