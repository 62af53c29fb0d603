"""Making pairs, by draping and from clips, and training on them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from hf_tryon import GarmentSize, TryOnError, cli
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.models.parser import LABELS
from hf_tryon.models.size import SizeConfig, SizeModel
from hf_tryon.training.discriminators import PatchDiscriminator
from hf_tryon.training.rendering.sewing_pattern import (
    ARMHOLE_CELL_COUNT,
    SHOULDER_CELL_COUNT,
    PatternStyle,
    SewingPattern,
)
from hf_tryon.training.size.dataset import PairSample
from hf_tryon.training.size.pair_format import LabelledFrame, estimate_homography, read_pairs
from hf_tryon.training.size.pose_matching import PoseSequence, match_postures
from hf_tryon.training.size.train import ABLATIONS, compute_size_loss
from tests.testing_utils import FIXTURES_DIRECTORY

PAIRS = FIXTURES_DIRECTORY / "size_pairs"
SIZE = GarmentSize(length=66, sleeve=20, shoulder=45, width=54, neck=46)


def invoke_command(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def example():
    return PairSample.create_reader(PAIRS)(read_pairs(PAIRS)[0])


def test_the_pattern_has_the_five_measurements():
    def measure_length(line):
        return np.linalg.norm(np.diff(line, axis=0), axis=1).sum()

    pattern = SewingPattern.from_size(SIZE, PatternStyle())
    back, front, sleeve = pattern.back.coordinates, pattern.front.coordinates, pattern.sleeves[0].coordinates
    assert measure_length(back[:, back.shape[1] // 2]) == pytest.approx(SIZE.length)
    assert measure_length(sleeve[:, ARMHOLE_CELL_COUNT]) == pytest.approx(SIZE.sleeve)
    assert (np.ptp(back[0, :, 0]), measure_length(back[ARMHOLE_CELL_COUNT])) == pytest.approx(
        (SIZE.shoulder, SIZE.width)
    )
    assert measure_length(back[0, SHOULDER_CELL_COUNT:-SHOULDER_CELL_COUNT]) + measure_length(
        front[0, SHOULDER_CELL_COUNT:-SHOULDER_CELL_COUNT]
    ) == pytest.approx(SIZE.neck, rel=0.03)


def test_a_draped_top_hangs_on_the_body_by_its_length():
    pytest.importorskip("anny")
    from hf_tryon.training.rendering.body_mesh import BodyMesh
    from hf_tryon.training.rendering.cloth_simulation import Fabric, Mannequin

    body_mesh = BodyMesh.from_phenotype(gender=0, age=0.7, height=0.42)
    mannequin, hems = Mannequin(body_mesh, body_mesh.compute_standing_transforms(12)), []
    for length in (60, 68):
        pattern = SewingPattern.from_size(replace(SIZE, length=length), PatternStyle())
        drape = mannequin.drape_pattern(pattern, Fabric())
        assert mannequin.sleeves_enclose_arms(pattern, drape)
        assert drape[:, 2].max() == pytest.approx(mannequin.get_joint_position("neck01")[2], abs=5)
        hems.append(drape[pattern.back.index[-1], 2].mean())
    assert hems[0] - hems[1] == pytest.approx(8, abs=0.7)


def test_postures_are_matched_above_the_shoulders_alone(example):
    pose = example.reference.pose

    def create_sequence(*shifts):
        moves = [np.repeat([[head, 0], [hands, 0]], [13, 26], 0) for head, hands in shifts]
        return PoseSequence(
            Path(), (), {float(t): replace(pose, points=pose.points + move) for t, move in enumerate(moves)}
        )

    first, second = create_sequence((0, 0), (60, 0), (500, 0)), create_sequence((-300, 0), (62, 40), (66, 0), (5, 0))
    assert match_postures(first, second, max_match_count=5) == [(1, 1), (0, 3)]


def test_projective_alignment_undoes_a_translation(example):
    source, step = example.reference, np.array([[1.0, 0, 10], [0, 1, 4]])
    labels, on_arm = (
        cv2.warpAffine(plane.astype(np.uint8), step, plane.shape[::-1]) for plane in (source.labels, source.on_arm)
    )
    pose = Pose(source.pose.points + step[:, 2], source.pose.world_points, source.pose.visibility, 1.0)
    moved = replace(source, labels=labels, on_arm=on_arm > 0, pose=pose)

    def measure_difference(alignment):
        pair = replace(example.pair, homography=estimate_homography(source, moved, alignment))
        tensors = PairSample(pair, example.reference, moved).tensors
        return (tensors["target_mask"] - tensors["pixel_values"]).abs().sum()

    assert measure_difference("proj") < 0.1 * measure_difference("base")


@pytest.mark.parametrize("name", ABLATIONS)
def test_every_ablation_learns(example, name):
    torch.manual_seed(0)
    model = SizeModel(SizeConfig.from_dict(ABLATIONS[name].config_overrides))
    batch = {key: values[None].clone() for key, values in example.tensors.items()}
    optimizer, losses = torch.optim.Adam(model.parameters(), 3e-4), []
    discriminator = PatchDiscriminator(2, width=8) if ABLATIONS[name].adversarial else None
    for _ in range(4):
        optimizer.zero_grad()
        losses.append(compute_size_loss(model, batch, ABLATIONS[name], discriminator))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


def test_clips_become_pairs_that_train_a_model(pipe, short_clip, tmp_path, monkeypatch):
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)
    monkeypatch.chdir(tmp_path)
    Path("chart.csv").write_text("Size,Length (cm),Width (cm)\nM,66,50\nL,69,54\n")
    shutil.copy(short_clip, "large.mp4")
    film_arguments = (
        "pairs",
        "film",
        f"M={short_clip}",
        "L=large.mp4",
        "--chart",
        "chart.csv",
        "--height",
        170,
        "-o",
        "mine",
    )
    assert "2 pairs" in invoke_command(*film_arguments).output
    forward, back = read_pairs(Path("mine"))
    assert (forward.reference, forward.target) == (back.target, back.reference)
    assert LabelledFrame.load_file(Path("mine", forward.target)).size == GarmentSize(length=69, width=54)
    with pytest.raises(TryOnError, match="not an empty directory"):
        invoke_command(*film_arguments)
    with pytest.raises(TryOnError, match="held out"):
        invoke_command("eval", "size", "mine")

    invoke_command("train", "size", "mine", "-o", "model", "--steps", 2)
    trained = SizeModel.from_pretrained("model").state_dict()
    torch.manual_seed(0)
    changes = [(trained[name] - value).abs().max() for name, value in SizeModel(SizeConfig()).named_parameters()]
    assert np.median([change.item() for change in changes]) > 0 and max(changes) < 0.01
    assert "geometry" in invoke_command("eval", "size", PAIRS, "--model", "model").output


def test_filming_needs_two_sizes_and_two_clips(tmp_path):
    (tmp_path / "chart.csv").write_text("Size,Length (cm),Width (cm)\nM,66,50\nL,69,54\n")
    for clips in (["M=a.mp4", "M=b.mp4"], ["M=a.mp4", "L=a.mp4"], ["a.mp4", "b.mp4"]):
        with pytest.raises(TryOnError, match="two or more sizes"):
            invoke_command(
                "pairs", "film", *clips, "--chart", tmp_path / "chart.csv", "--height", 170, "-o", tmp_path / "out"
            )


def test_an_interrupted_save_leaves_no_frame_for_a_resumed_run_to_accept(example, tmp_path, monkeypatch):
    monkeypatch.setattr(np.lib.format, "write_array", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        example.reference.save_file(tmp_path / "frame.npz")
    assert not list(tmp_path.iterdir())


def test_an_invalid_pair_set_is_rejected_with_the_cause(tmp_path):
    index = json.loads((PAIRS / "pairs.json").read_text())
    for text, cause in (
        ("[", "no readable"),
        (json.dumps(index | {"format": 2}), "format 2"),
        (json.dumps(index), "missing"),
    ):
        (tmp_path / "pairs.json").write_text(text)
        with pytest.raises(TryOnError, match=cause):
            read_pairs(tmp_path)
    with pytest.raises(TryOnError, match=r"Cannot write .*pairs\.json"):
        invoke_command("train", "size", PAIRS, "-o", tmp_path / "model", "--work", tmp_path / "pairs.json")
    with pytest.raises(TryOnError, match="nothing to train on"):
        invoke_command("train", "size", PAIRS, "-o", tmp_path / "model", "--work", tmp_path)


def test_the_command_simulates_pairs_with_the_labelled_lengths(tmp_path, monkeypatch):
    pytest.importorskip("anny")
    arguments = "pairs", "simulate", tmp_path, "-o", tmp_path / "pairs", "--wearers", 1, "--photos", 0
    with pytest.raises(TryOnError, match="no CSV files"):
        invoke_command(*arguments)
    row_mm = {"stature": 1750, "weightkg": 750, "biacromialbreadth": 410, "neckcircumferencebase": 420}
    row_mm |= {"sleeveoutseam": 590, "chestcircumference": 990, "waistcircumference": 850, "buttockcircumference": 980}
    row_mm |= {"chestheight": 1290, "waistheightomphalion": 1060, "buttockheight": 890}
    rows = [",".join(map(str, [*row_mm.values(), gender])) for gender in ["Female"] * 8 + ["Male"] * 8]
    (tmp_path / "ansur2").mkdir()
    (tmp_path / "ansur2/survey.csv").write_text("a,b\n1,2\n")
    with pytest.raises(TryOnError, match="needs ANSUR II's columns stature"):
        invoke_command(*arguments)
    (tmp_path / "ansur2/survey.csv").write_text("\n".join([",".join([*row_mm, "Gender"]), *rows]))
    assert "24 pairs" in invoke_command(*arguments).output
    frames = [LabelledFrame.load_file(path) for path in sorted(tmp_path.glob("pairs/shots/0-0000-0-*.npz"))]
    hems_cm = [np.flatnonzero((frame.labels == LABELS.index("top")).any(1)).max() / frame.px_per_cm for frame in frames]
    assert len(frames) == 5
    assert np.corrcoef(hems_cm, [frame.size.length for frame in frames])[0, 1] > 0.9
