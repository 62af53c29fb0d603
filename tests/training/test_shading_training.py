"""Fitting the shading model."""

import csv

import numpy as np
import pytest
import torch

from hf_tryon import TryOnError
from hf_tryon.models.shading import ShadingConfig, ShadingModel
from hf_tryon.training.shading import fold_templates
from hf_tryon.training.shading.train import BUNDLED_PHOTO_LIST, fit_mixture, train_shading
from hf_tryon.training.shading.tube_simulation import Slack, Tube, simulate_tube

COARSE_TUBE = Tube((-30, 0), (5.3, 5.3), (5, 5), (Slack(2.5, -8, 3),), cell_cm=1, thickness_cm=0.04, friction=1e-3)


def test_conditions_select_the_map_that_was_fitted_with_them():
    maps = torch.randn(3, 8, 6, generator=torch.Generator().manual_seed(0))
    conditions = 10 * torch.eye(3, 4)
    config = ShadingConfig(heights=[8] * 5, widths=[6] * 5, component_counts=[3] * 5, ranks=[2] * 5)
    mixture = ShadingModel(config).mixtures["torso"]
    mixture.load_state_dict(fit_mixture(maps, conditions))
    assert torch.allclose(mixture(conditions, torch.zeros(3, 2, 3))[:, 0], maps, atol=1e-5)


def test_a_list_without_the_columns_is_rejected(tmp_path):
    (tmp_path / "photos.csv").write_text("name\na.jpg\n")
    with pytest.raises(TryOnError, match="columns file and parts"):
        train_shading(tmp_path, tmp_path / "model", tmp_path / "work", tmp_path / "photos.csv")


def test_real_photos_give_a_model_with_folds(data, tmp_path, monkeypatch):
    monkeypatch.setattr(fold_templates, "TUBES", {"tuck": [COARSE_TUBE]})
    rows = list(csv.DictReader(BUNDLED_PHOTO_LIST.read_text().splitlines()))
    selected = [next(row for row in rows if row["parts"] == parts) for parts in ("torso sleeve", "chest arm", "leg")]
    (tmp_path / "photos.csv").write_text(
        "file,parts\n" + "".join(f"{row['file']},{row['parts']}\n" for row in selected)
    )
    train_shading(data / "train", tmp_path / "model", tmp_path / "work", tmp_path / "photos.csv")
    model = ShadingModel.from_pretrained(tmp_path / "model")
    outputs = model(**model.sample_inputs())
    assert list(model.config.component_counts) == [1, 2, 1, 2, 2]
    assert model.fold_templates["tuck"].shape[:2] == (1, 3) and model.fold_templates["tuck"].any()
    assert 70 < model.hand_template[1].sum() / 8**2 < 160  # the area in cm2
    assert all(0.02 < log_shading.std() < 0.3 for log_shading in outputs.values())


def test_simulated_cloth_keeps_its_length_and_folds_where_its_slack_is():
    points, smooth = simulate_tube(COARSE_TUBE, 0)
    lengths_cm = np.linalg.norm(np.diff(points, axis=1), axis=0).sum(0)
    assert lengths_cm.mean() == pytest.approx(np.ptp(smooth[1]) + COARSE_TUBE.slack[0].length_cm, abs=1)
    radii_cm = np.hypot(points[0], points[2])
    assert radii_cm.min() > 4.9
    assert radii_cm[-15:].std() > 3 * radii_cm[:10].std()
