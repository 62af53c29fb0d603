"""Splines, boxes and one-dimensional fits."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.curve_fitting import find_boundary, find_nearest_run, fit_robust_curve, fit_smooth_curve
from hf_tryon.ops.thin_plate_spline import evaluate_thin_plate_spline

SEEDS = st.integers(0, 10_000)


@given(SEEDS)
def test_a_thin_plate_spline_reproduces_an_affine_map(seed):
    random = np.random.default_rng(seed)
    control_points, points = random.uniform(-30, 30, (12, 2)), random.uniform(-40, 40, (5, 2))
    matrix = random.normal(size=(2, 2))
    actual = evaluate_thin_plate_spline(control_points, control_points @ matrix + 3, torch.tensor(points))
    assert np.allclose(actual, points @ matrix + 3, atol=0.02)


@given(SEEDS)
def test_a_box_is_inside_the_image_and_contains_the_points_in_the_image(seed):
    random = np.random.default_rng(seed)
    shape, points = random.integers(1, 300, 2), random.normal(100, 200, (3, 2))
    box = BoundingBox.from_points(points, 5, shape)
    assert 0 <= box.left < box.right <= shape[1] and 0 <= box.top < box.bottom <= shape[0]
    inside = points[((points >= 0) & (points <= shape[::-1])).all(1)]
    assert ((inside >= box.origin) & (inside <= box.origin + box.size)).all()


def test_the_nearest_run_is_found_and_an_empty_row_has_an_empty_run():
    mask = np.array([[1, 1, 0, 0, 1, 1, 1, 0], [0] * 8], bool)
    assert np.array_equal(find_nearest_run(mask, np.array([3, 3])), [[4, 1], [7, 1]])


def test_an_outlier_is_ignored_if_it_has_no_weight_or_the_fit_is_robust():
    values = np.r_[np.full(10, 2.0), 12, np.full(10, 2.0)]
    assert fit_smooth_curve(values, np.ones(21), stiffness=5).max() > 4
    assert fit_smooth_curve(values, 1.0 * (values < 12), stiffness=5) == pytest.approx(2, abs=0.05)
    assert fit_robust_curve(values, np.ones(21), stiffness=5, outlier_scale=2) == pytest.approx(2, abs=0.1)


def test_a_boundary_is_not_moved_by_isolated_votes():
    assert find_boundary(np.array([1, 1, -1, 1, 1, -1, -1, 1, -1])) == 4
