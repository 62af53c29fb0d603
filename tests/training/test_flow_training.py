"""The flow model's training command."""

import re
from functools import partial

import pytest
from typer.testing import CliRunner

from hf_tryon.cli import app
from hf_tryon.models.flow import FlowModel


def test_the_command_lowers_the_flow_error(tmp_path, monkeypatch):
    pytest.importorskip("anny")
    from hf_tryon.training.flow import train

    monkeypatch.setattr("hf_tryon.training.flow.dataset.SOURCE_YAWS_DEG", (0,))
    monkeypatch.setattr(train, "train_flow", partial(train.train_flow, view_count=3))
    arguments = ["train", "flow", "-o", tmp_path / "model", "--work", tmp_path, "--steps", 25, "--figures", 1]
    output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output
    errors = dict(re.findall(r"(\w+_cm)\s+([\d.]+)", output))
    assert float(errors["learned_cm"]) < float(errors["geometry_cm"])
    assert isinstance(FlowModel.from_pretrained(tmp_path / "model"), FlowModel)
