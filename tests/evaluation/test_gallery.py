"""Contact sheets."""

from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.evaluation.gallery import sample_pairings


def test_pairings_are_seeded_and_use_every_file_before_repeating_one():
    files = [Path(str(n)) for n in range(5)]
    pairings = sample_pairings(files, files, 5, seed=1)
    assert pairings == sample_pairings(files, files, 5, seed=1) != sample_pairings(files, files, 5, seed=2)
    assert {pair.person for pair in pairings} == {pair.garment for pair in pairings} == set(files)


def test_the_command_reports_a_refused_pairing_and_continues(pipe, small_photos, tmp_path, monkeypatch):
    person, garment = small_photos
    monkeypatch.setattr("hf_tryon.cli.shared.load_pipeline", lambda *_: pipe)
    Image.new("RGB", (99, 99), "gray").save(tmp_path / "blank.png")
    arguments = ["eval", "gallery", person, "--garments", tmp_path, "--garments", garment, "--count", 2]
    arguments = list(map(str, [*arguments, "--category", "top", "-o", tmp_path / "gallery"]))
    lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()[:2]
    [success] = [line for line in lines if line.endswith("garment.png. top")]
    assert sorted(line.count("blank.png") for line in lines) == [0, 2]
    assert {path.name for path in (tmp_path / "gallery").iterdir()} == {f"{success[:3]}.png", "sheet-1.png"}
    with pytest.raises(TryOnError, match="not an empty directory"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
