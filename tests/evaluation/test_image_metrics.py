"""The measures, against SciPy and known answers."""

import json

import cv2
import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.evaluation.image_metrics import (
    ReferenceMotion,
    compute_frechet_distance,
    compute_ssim,
    extract_inception_features,
    measure_detail,
)


def test_ssim_of_flat_images_is_the_luminance_term():
    expected = (2 * 0.2 * 0.6 + 0.01**2) / (0.2**2 + 0.6**2 + 0.01**2)
    assert compute_ssim(torch.full((3, 32, 32), 0.2), torch.full((3, 32, 32), 0.6)) == pytest.approx(expected, abs=1e-3)


def test_the_frechet_distance_agrees_with_scipys_matrix_root():
    random = np.random.default_rng(0)
    first, second = random.normal(0, 1, (40, 6)), random.normal(0.3, 1, (30, 6)) @ random.random((6, 6))
    first_covariance, second_covariance = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(
        first_covariance + second_covariance - 2 * sqrtm(first_covariance @ second_covariance)
    )
    assert compute_frechet_distance(torch.tensor(first), torch.tensor(second)) == pytest.approx(expected.real)


def test_temporal_error_measures_flicker_and_not_motion():
    scene = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 240, (96, 120, 3), np.uint8), (0, 0), 1.5)
    frames, center_mask = [scene[:, 2 * t : 2 * t + 96].copy() for t in range(4)], np.pad(np.ones((64, 64), bool), 16)
    motion = ReferenceMotion.from_frames(frames, [center_mask] * 4)
    assert motion.compute_temporal_error(frames) < 0.3
    flickering = [frame + np.uint8(6 * (t % 2)) for t, frame in enumerate(frames)]
    assert motion.compute_temporal_error(flickering) == pytest.approx(6, abs=0.3)
    assert measure_detail(cv2.blur(frames[0], (5, 5)), center_mask) < 0.8 * measure_detail(frames[0], center_mask)


def test_the_command_scores_a_clip(pipe, short_clip, small_photos, monkeypatch):
    monkeypatch.setattr("hf_tryon.cli.shared.load_pipeline", lambda *_: pipe)
    arguments = ["eval", "video", str(short_clip), "--frames", "2", "--cycles", "2", "--features", "resnet"]
    arguments += ["--garment", str(small_photos[1])]
    scores = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["all stages"]
    assert scores["ssim"] > 0.9 and scores["arrival"] > 0.8 and scores["cts"] > 0 and scores["cycles"] == 2
    with pytest.raises(TryOnError, match="only 8 frames"):
        CliRunner().invoke(app, ["eval", "video", str(short_clip), "--start", "50"], catch_exceptions=False)


def test_inception_gets_299_pixels_in_the_range_of_its_weights(monkeypatch):
    monkeypatch.setattr("hf_tryon.evaluation.image_metrics.load_inception", torch.nn.Identity)
    inputs = extract_inception_features(torch.tensor([0, 0.5, 1])[:, None, None].expand(3, 8, 6))
    assert inputs.shape == (3, 299, 299) and inputs.mean((1, 2)).tolist() == pytest.approx([-1, 0, 1], abs=1e-5)
