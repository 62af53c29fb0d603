"""`hf-tryon eval speed`, without assertions on times."""

import json
import subprocess
from itertools import islice

import pytest
import torch
from typer.testing import CliRunner

from hf_tryon import cli
from hf_tryon.evaluation.call_counter import CallCounter
from hf_tryon.evaluation.speed import time_command
from hf_tryon.examples import CLIP, GARMENT
from hf_tryon.media import VideoReader, VideoWriter


def test_the_report_has_every_stage_of_a_letterboxed_video(pipe, example_garment, tmp_path, monkeypatch):
    with VideoReader(CLIP) as reader, VideoWriter(tmp_path / "in.mp4", reader) as writer:
        for frame in islice(reader, 1):
            writer.write(frame)
    monkeypatch.setattr(pipe, "garment", lambda *_: example_garment)
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda *_: pipe)
    monkeypatch.setattr(cli.eval_speed, "FULL_HD_SIZE", (320, 256))
    monkeypatch.setattr("hf_tryon.evaluation.speed.MIRROR_SIZE", (320, 256))
    monkeypatch.setattr("hf_tryon.evaluation.speed.RESNET_RUN_COUNT", 1)
    result = CliRunner().invoke(
        cli.app, ["eval", "speed", str(tmp_path / "in.mp4"), "--full-hd", "--loops", "2"], catch_exceptions=False
    )
    report = json.loads(result.stdout)
    assert (report["size"], report["frames"], report["key_frames"]) == ("320x256", 2, 1)
    assert report["calls_a_keyframe"]["operators"] > report["calls_a_keyframe"]["host_synchronizations"] > 0
    assert list(report["stage_ms_a_frame"]) == ["decode", "track", "render", "refine", "propagate", "encode", "extract"]


def test_the_counter_tells_synchronizations_from_other_operators():
    values = torch.arange(4.0)
    with CallCounter() as counter:
        assert values.shape == (4,) and not values.is_cpu
        float(values[values > 1][0])
    assert (counter.operator_count, counter.synchronization_count) == (4, 2)


def test_a_failed_command_gives_no_time():
    with pytest.raises(subprocess.CalledProcessError):
        time_command("photo", GARMENT, GARMENT, ["--unknown-option"])
