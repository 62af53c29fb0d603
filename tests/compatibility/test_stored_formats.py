"""Files that version 0.1.0 (commit f295793) wrote still open. Never regenerate these fixtures.

The models have small configs and random weights; outputs/ holds what that version computed from them. The catalogue
in shop/ was rendered in ORIGINAL_SHOP_DIRECTORY, from inputs whose modification time was 0.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoImageProcessor, AutoModel
from typer.testing import CliRunner

from hf_tryon import TryOnPipeline, cli
from hf_tryon.catalogue.tasks import Task
from hf_tryon.examples import PERSON
from hf_tryon.media import validate_image_output, validate_video_output
from tests.catalogue.recording_pipeline import read_colors, run_job
from tests.compatibility.references import compute_model_outputs
from tests.testing_utils import FIXTURES_DIRECTORY

STORED_DIRECTORY = FIXTURES_DIRECTORY / "version_0_1"
PIPELINE_DIRECTORY = STORED_DIRECTORY / "pipeline"
STORED_MODEL_NAMES = ("parser", "flat", "flow", "fusion", "memory", "size")
ORIGINAL_SHOP_DIRECTORY = Path("/tmp/shop")


def assert_stored_outputs(name, model_directory, outputs_name=None):
    expected = np.load(STORED_DIRECTORY / "outputs" / f"{outputs_name or name}.npz")
    for field, values in compute_model_outputs(name, AutoModel.from_pretrained(model_directory)).items():
        np.testing.assert_allclose(values, expected[field], rtol=1e-3, atol=1e-5, err_msg=f"{name}.{field}")


@pytest.mark.parametrize("name", STORED_MODEL_NAMES)
def test_a_model_directory_gives_the_same_outputs(name):
    assert_stored_outputs(name, PIPELINE_DIRECTORY / name)
    pixel_values = AutoImageProcessor.from_pretrained(PIPELINE_DIRECTORY / name)(PERSON).pixel_values
    assert pixel_values.ndim == 4 and 0 <= pixel_values.min() < pixel_values.max() <= 1


def test_a_pipeline_directory_loads_every_model(tmp_path):
    TryOnPipeline.from_pretrained(PIPELINE_DIRECTORY, "cpu").save_pretrained(tmp_path / "saved")
    for name in STORED_MODEL_NAMES:
        assert_stored_outputs(name, tmp_path / "saved" / name)


def test_a_training_checkpoint_converts_to_its_averaged_weights(tmp_path):
    checkpoint = STORED_DIRECTORY / "memory_checkpoint.pt"
    arguments = ["convert", checkpoint, "-o", tmp_path / "model", "--config", PIPELINE_DIRECTORY / "memory/config.json"]
    assert CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    assert_stored_outputs("memory", tmp_path / "model", "memory_checkpoint")


def test_stored_results_may_be_replaced():
    assert validate_video_output(STORED_DIRECTORY / "result.mp4") is None
    assert validate_image_output(STORED_DIRECTORY / "shop/out/ann_S.png") is None


def test_a_batch_journal_resumes(tmp_path, monkeypatch):
    directory = shutil.copytree(STORED_DIRECTORY / "shop", tmp_path / "shop")
    expected_colors = read_colors(directory / "out")
    original_serialize = Task.serialize

    def serialize_with_original_paths(task, identify_file):
        if identify_file is not Path:
            return original_serialize(task, identify_file)
        return original_serialize(task, lambda path: ORIGINAL_SHOP_DIRECTORY / Path(path).relative_to(directory))

    for path in directory.rglob("*.png"):
        os.utime(path, ns=(0, 0))
    with monkeypatch.context() as patch:
        patch.setattr(Task, "serialize", serialize_with_original_paths)
        report, pipe = run_job(directory)
    assert not pipe.calls and {Path(row["file"]).stem for row in report} == set(expected_colors)
    assert report[2]["fit"] == "regular" and report[2]["message"].startswith("An assumption.")

    # The keys have been migrated, so the directory no longer needs its original location.
    moved_report, pipe = run_job(directory)
    assert not pipe.calls and moved_report == report and read_colors(directory / "out") == expected_colors
