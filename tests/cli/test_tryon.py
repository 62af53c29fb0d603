"""The command: results, exit statuses and one-line errors."""

import signal
import subprocess
import sys
import types
from unittest.mock import MagicMock

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import SizeChart, TryOnError, cli
from hf_tryon.examples import CHART, GARMENT, PERSON
from hf_tryon.media import VideoReader, read_photo


def run_command(*arguments):
    return subprocess.run([sys.executable, "-m", "hf_tryon.cli", *map(str, arguments)], capture_output=True, text=True)


def invoke_command(*arguments):
    return CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def shared_pipeline(pipe, monkeypatch):
    """Makes the commands use the session's pipeline instead of loading one."""
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)


def test_help_needs_no_heavy_library():
    script = "import sys, hf_tryon.cli; print({'torch', 'transformers', 'numpy', 'av', 'gradio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_photo_replaces_another_file_only_with_overwrite(shared_pipeline, small_photos, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "out.png")
    Image.fromarray(np.indices((512, 384))[1] < 192).save(tmp_path / "left.png")
    arguments = ["photo", *small_photos, "-o", tmp_path / "out.png", "--keep-mask", tmp_path / "left.png"]
    with pytest.raises(TryOnError, match=r"out\.png exists and is not a result"):
        invoke_command(*arguments)
    assert invoke_command(*arguments, "--overwrite").exit_code == 0
    before, after = read_photo(small_photos[0]), read_photo(tmp_path / "out.png")
    assert 0.02 < np.any(before != after, axis=-1).mean() < 0.8
    assert np.array_equal(before[:, :192], after[:, :192])


def test_video_with_a_time_range_replaces_another_file_only_with_overwrite(
    shared_pipeline, short_clip, small_photos, tmp_path
):
    output_path = tmp_path / "out.mp4"
    output_path.write_text("unrelated")
    with VideoReader(short_clip) as reader:
        times_s = [frame.time_s for frame in reader]
    arguments = ["video", short_clip, small_photos[1], "-o", output_path, "--start", times_s[2], "--end", times_s[5]]
    with pytest.raises(TryOnError, match=r"out\.mp4 exists and is not a result"):
        invoke_command(*arguments)
    assert output_path.read_text() == "unrelated"
    assert "3 of 3 frames dressed" in invoke_command(*arguments, "--overwrite").output
    with av.open(str(output_path)) as container:
        assert container.streams.video[0].frames == 3


@pytest.mark.parametrize(("command_name", "output_name"), [("photo", "a.png"), ("video", "a.mp4")])
def test_garments_and_styling_reach_the_pipeline(monkeypatch, short_clip, tmp_path, command_name, output_name):
    result = types.SimpleNamespace(image=Image.new("RGB", (4, 4)), warnings=(), dressed_frames=1, index=0)
    pipe = MagicMock()
    pipe.garment.side_effect = lambda *arguments: arguments
    pipe.photo.return_value = result
    pipe.video_steps.return_value = (step for step in [result])
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)
    person_path = short_clip if command_name == "video" else PERSON
    options = ["--category", "top", "--tuck", "in", "--layering", "over", "--keep-mask", PERSON, "--seed", 7]
    invoke_command(command_name, person_path, GARMENT, PERSON, "-o", tmp_path / output_name, *options)
    call = (pipe.video_steps if command_name == "video" else pipe.photo).call_args
    assert call.args[1] == ([(GARMENT, "top", None), PERSON],)
    assert call.kwargs.items() >= {"tuck": "in", "layering": "over", "keep_mask": PERSON, "seed": 7}.items()


def test_a_missing_person_is_a_one_line_error_after_loading_the_models(pipe, tmp_path):
    Image.new("RGB", (300, 400), "grey").save(tmp_path / "wall.png")
    result = run_command("photo", tmp_path / "wall.png", GARMENT, "-o", tmp_path / "out.png")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1 and "wall.png" in result.stderr
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize(("command_name", "output"), [("photo", "out.png"), ("video", "out.mp4")])
def test_an_unreadable_file_is_a_one_line_error(tmp_path, command_name, output):
    invalid_path = tmp_path / "[red]notes.mp4"
    invalid_path.write_text("some words")
    result = run_command(command_name, invalid_path, GARMENT, "-o", tmp_path / output)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.count("\n") == 1 and result.stderr.startswith("[red]notes.mp4 is not")
    assert list(tmp_path.iterdir()) == [invalid_path]


def test_an_input_is_never_overwritten(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "me.png")
    with pytest.raises(TryOnError, match="one of the inputs"):
        invoke_command("photo", tmp_path / "me.png", GARMENT, "-o", tmp_path / "me.png")


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_command_leaves_nothing(short_clip, tmp_path, stop_signal):
    script = f"""
import signal, types
from hf_tryon import cli, media

def video_steps(clip, garment, output, *arguments, **options):
    with media.VideoReader(clip) as reader, media.VideoWriter(output, reader) as writer:
        for frame in reader:
            writer.write(frame)
            yield types.SimpleNamespace(dressed=True)
            signal.raise_signal({int(stop_signal)})

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
pipe = types.SimpleNamespace(video_steps=video_steps, garment=lambda *arguments: None)
cli.shared.load_pipeline = lambda model, device: pipe
cli.main()
"""
    arguments = ["video", short_clip, GARMENT, "-o", tmp_path / "out.mp4"]
    result = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
    assert not list(tmp_path.iterdir())


def test_a_successful_command_flushes_its_output_and_runs_its_exit_handlers():
    script = """
import atexit
from hf_tryon import cli

cli.app.command("probe")(lambda: atexit.register(print, "exit handler", end=""))
cli.main()
"""
    result = subprocess.run([sys.executable, "-c", script, "probe"], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "exit handler", "")


def test_a_label_that_stdout_cannot_encode_is_escaped(tmp_path, monkeypatch):
    (tmp_path / "chart.csv").write_text("Size,Width,Length\n小,48,68\n大,55,70\n", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    result = run_command("size", "--chart", tmp_path / "chart.csv", "--chest", 100)
    assert result.returncode == 0 and r"Suggested size: \u5927" in result.stdout


def test_measurements_may_have_units():
    expected = invoke_command("size", "--chart", CHART, "--chest", 101.6, "--height", 177.8, "--stretch", 0.2)
    actual = invoke_command("size", "--chart", CHART, "--chest", "40in", "--height", "5'10\"", "--stretch", "20%")
    assert actual.output == expected.output and "Suggested size" in actual.output
    with pytest.raises(TryOnError, match="If that is inches, give 102"):
        invoke_command("size", "--chart", CHART, "--chest", 40)


def test_a_picture_of_a_chart_is_rejected_as_such():
    with pytest.raises(TryOnError, match="is a picture or a PDF"):
        invoke_command("size", "--chart", PERSON, "--chest", 100)


def test_a_video_needs_no_garment_for_a_size(monkeypatch, short_clip, tmp_path):
    pipe = MagicMock()
    pipe.video_steps.return_value = (step for step in [types.SimpleNamespace(warnings=(), dressed_frames=1, index=0)])
    monkeypatch.setattr(cli.shared, "load_pipeline", lambda model, device: pipe)
    arguments = ["video", short_clip, "-o", tmp_path / "out.mp4"]
    assert invoke_command(*arguments).exit_code == 2
    invoke_command(*arguments, "--chart", CHART, "--to", "XL")
    _, garment, _, _, target, *_ = pipe.video_steps.call_args.args
    assert (garment, target) == (None, SizeChart.read(CHART)["XL"])


def test_training_resumes_only_a_run_with_the_same_arguments(tmp_path, monkeypatch):
    def train_memory(data_directory, output_directory, work_directory, *_):
        if data_directory.name != "mistyped":
            (work_directory / "checkpoint.pt").touch()

    def run_training(data_name, *options):
        directories = ["-o", tmp_path / "out", "--work", tmp_path / "work"]
        return invoke_command("train", "memory", tmp_path / data_name, *directories, *options).exit_code

    monkeypatch.setattr("hf_tryon.training.memory.train.train_memory", train_memory)
    assert run_training("mistyped") == run_training("first") == run_training("first", "--steps", 900) == 0
    with pytest.raises(TryOnError, match="other arguments"):
        run_training("second")


def test_training_does_not_replace_the_config_of_a_pipeline(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "tryon"}')
    with pytest.raises(TryOnError, match="Choose another directory"):
        invoke_command("train", "size", tmp_path, "-o", tmp_path, "--work", tmp_path / "work")


def test_training_without_its_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "hf_tryon.training.parser.train", None)
    with pytest.raises(TryOnError, match=r"pip install .*\[train\]"):
        invoke_command("train", "parser", tmp_path, "-o", tmp_path / "out", "--work", tmp_path / "work")
