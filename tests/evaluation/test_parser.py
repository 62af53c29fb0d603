"""The parser's scores, on figures whose answers are known."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.evaluation.parser import score_photo, summarize_scores

NAMES = ["null", "skin", "coat"]


def score_figure(tone, width, predicted_row_count):
    """Two rows of skin above eight of coat, of which the parser finds `predicted_row_count`."""
    ids = np.zeros((10, 10), np.uint8)
    ids[:2, :width], ids[2:, :width] = 1, 2
    masks = {"person": ids > 0, "top": (ids == 2) & (np.arange(10)[:, None] < 2 + predicted_row_count)}
    return score_photo(np.full((10, 10, 3), tone, np.uint8), ids, NAMES, lambda name: masks.get(name, ids > 9))


def test_each_tercile_has_its_own_scores():
    table = summarize_scores([score_figure(130, 6, 8), score_figure(60, 4, 4), score_figure(220, 2, 6)])
    assert (table["all"]["person"], table["all"]["top"], table["all"]["dress"]) == (1, round(76 / 96, 3), None)
    assert [table[group]["top"] for group in ("darkest skin", "middle skin", "lightest skin")] == [0.5, 1, 0.75]
    assert [table[group]["top"] for group in ("narrowest", "middle build", "broadest")] == [0.75, 0.5, 1]
    assert table["broadest"]["build"] == [0.6, 0.6]


def test_the_command_compares_the_pipelines_masks_with_the_label_maps(tmp_path, monkeypatch):
    arguments = ["eval", "parser", str(tmp_path)]
    with pytest.raises(TryOnError, match="has 0 photos"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    for split in ("train", "eval"):
        (tmp_path / split / "street").mkdir(parents=True)
    (tmp_path / "train/street/label_names.json").write_text(json.dumps(NAMES))
    source_ids = np.repeat(np.uint8([0, 1, 2, 2]), 25 * 100).reshape(100, 100)
    for index in range(3):
        Image.new("RGB", (100, 100), "tan").save(tmp_path / f"eval/street/{index}.jpg")
        Image.fromarray(source_ids).save(tmp_path / f"eval/street/{index}.png")
    parsing = SimpleNamespace(mask=lambda name: np.full((100, 100), name in ("person", "top")))
    monkeypatch.setattr("hf_tryon.cli.shared.load_pipeline", lambda *_: SimpleNamespace(parse=lambda _: parsing))
    scores = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)["all"]
    assert (scores["photos"], scores["person"], scores["top"], scores["dress"]) == (3, 0.75, 0.5, None)
