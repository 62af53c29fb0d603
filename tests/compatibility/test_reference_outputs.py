"""The outputs on the bundled examples match the stored references. references.py describes how to update them."""

import numpy as np
import pytest
from PIL import Image

from tests.compatibility.references import MODEL_OUTPUT_FIELDS, REFERENCE_DIRECTORY, RENDERERS, compute_bundled_outputs

VISIBLE_ERROR = 24  # of 255
# The mean absolute error, and the fraction of pixels above VISIBLE_ERROR. Each is 1.5 times the difference between
# ONNX Runtime's int8 graphs and torch's float32, or more for the small edit of size_xl.
TOLERANCES = {"photo": (0.36, 0.005), "size_xl": (0.1, 0.001), "video": (0.67, 0.01)}


@pytest.mark.parametrize("name", MODEL_OUTPUT_FIELDS)
def test_bundled_model_outputs(name):
    expected = np.load(REFERENCE_DIRECTORY / f"{name}.npz")
    for field, values in compute_bundled_outputs(name).items():
        np.testing.assert_allclose(values, expected[field], rtol=1e-3, atol=1e-3, err_msg=field)


@pytest.mark.parametrize("name", RENDERERS)
def test_rendered_image(pipe, name, tmp_path):
    actual = np.asarray(RENDERERS[name](pipe))
    expected = np.asarray(Image.open(REFERENCE_DIRECTORY / f"{name}.png"))
    error = np.abs(actual.astype(int) - expected)
    comparison_path = tmp_path / "expected_actual_error.png"
    Image.fromarray(np.hstack([expected, actual, error.astype(np.uint8)])).save(comparison_path)
    max_mean_error, max_visible_fraction = TOLERANCES[name]
    assert error.mean() <= max_mean_error, comparison_path
    assert (error.max(axis=2) > VISIBLE_ERROR).mean() <= max_visible_fraction, comparison_path
