"""The evaluation of estimated measurements and size advice."""

import numpy as np
import pytest

from hf_tryon.evaluation.size_advice import RenderedSubject, evaluate_advice, fit_estimator
from hf_tryon.sizing.measurements import GIRTHS, BodyMeasurements
from hf_tryon.sizing.size_predictor import SizeRequest, estimate_body


def test_the_fit_recovers_a_known_regression():
    generator = np.random.default_rng(0)
    features = np.c_[generator.normal(size=(400, 5)), np.ones(400)]
    regression = generator.normal(size=(6, 3))
    constants = fit_estimator(features, np.exp(features @ regression + generator.normal(0, 0.05, (400, 3))))
    np.testing.assert_allclose(constants["REGRESSION"], regression, atol=0.01)
    np.testing.assert_allclose(constants["RESIDUAL_COVARIANCE"], 0.05**2 * np.eye(3), atol=5e-4)


def test_a_known_error_is_reported_in_its_band(pipe, example_person):
    person = example_person
    _, wearer = estimate_body(person, SizeRequest(body=BodyMeasurements(height=170)))
    girths_cm = {name: wearer[name].mean_cm + 20 for name in GIRTHS}
    report = evaluate_advice(pipe, iter([RenderedSubject(person, girths_cm, 170, bmi=31)]))
    assert report["girths"]["30 to 35"]["bias_cm"] == pytest.approx(dict.fromkeys(GIRTHS, -20))
    assert {row["right"] for key, row in report["advice"].items() if key.startswith("photo:")} == {0}
