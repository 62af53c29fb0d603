"""Every name that the documentation of version 0.1.0 shows still works, with its arguments in the same positions."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch
import transformers
import typer
from PIL import Image

import hf_tryon.auto  # noqa: F401
from hf_tryon import GarmentSize, SizeChart, TryOnError, TryOnPipeline, cli
from hf_tryon.catalogue import Catalogue
from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.media import read_cutout, read_photo, write_photo
from hf_tryon.models.flat import KINDS
from hf_tryon.models.loading import BUNDLED
from hf_tryon.models.parser import LABELS, ParserConfig
from hf_tryon.models.parser.encoder import encode, load_encoder
from hf_tryon.models.pose.fetch import load_pose_model
from hf_tryon.sizing.chart import COLUMNS
from tests.catalogue.recording_pipeline import RecordingPipeline

CHART_TEXT = "Size,Width,Length\nM,52,70\nXL,58,76\n"
MASK_NAMES = (
    "person background hair hat face neck arm left_arm right_arm hand left_hand right_hand leg top scarf dress skirt "
    "trousers shoes carried"
)
PHOTO_OPTIONS = "-o --output --category --who --model --device"
SIZE_OPTIONS = "--chart --unit --to --worn --height"
COMMAND_OPTIONS = {
    "photo": f"{PHOTO_OPTIONS} --back",
    "video": f"{PHOTO_OPTIONS} --back {SIZE_OPTIONS}",
    "size": f"{PHOTO_OPTIONS} {SIZE_OPTIONS} --chest --garment --guides",
    "batch": "-o --format --ray --workers --model",
    "convert": "-o --config --prefix",
    "publish": "--dry-run --public --zero-gpu",
    "train parser": "-o --work --steps --views --seed",
    "train flat": "-o --work",
    "train flow": "-o --steps --seed --work --figures",
    "train fusion": "-o --steps --seed --work --takes --init",
    "train memory": "-o --steps --seed --work --takes --no-matching --no-flow-loss",
    "train size": "-o --work --steps --ablation",
    "pairs simulate": "-o --wearers --photos --retakes",
    "pairs film": "-o --chart --height --align --matches --held-out",
    "eval gallery": "--garments --count --seed -o",
    "eval speed": "--garment --device",
    "eval video": "--ablate",
    "eval size": "",
    "eval parser": "",
}


@pytest.fixture(scope="module")
def person(pipe):
    return pipe.person(PERSON, 0)


@pytest.fixture(scope="module")
def garment(pipe):
    return pipe.garment(GARMENT, "top", None)


@pytest.fixture(scope="module")
def chart():
    return SizeChart.parse(CHART_TEXT, "cm")


def assert_saved_with_mark(image, path):
    image.save(path)
    with Image.open(path) as saved:
        assert b"compositeWithTrainedAlgorithmicMedia" in saved.info.get("xmp", b"")


def test_importing_the_package_does_not_load_torch():
    script = "import sys; from hf_tryon import TryOnError; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
    assert issubclass(TryOnError, ValueError)


def test_photo(pipe, person, garment, tmp_path):
    assert (garment.category, garment.source) == ("top", "worn") and isinstance(garment.preview, Image.Image)
    result = pipe.photo(person, garment, "auto", True)
    assert (result.category, result.warnings) == ("top", ())
    assert {"parsing", "warp", "visibility", "fusion"} <= result.stages.keys()
    assert_saved_with_mark(result.image, tmp_path / "result.png")
    write_photo(result.image, tmp_path / "result.png")
    pixels, alpha = read_cutout(tmp_path / "result.png")
    assert np.array_equal(pixels, result.image) and alpha is None


def test_parse(pipe):
    parsing = pipe.parse(Image.open(PERSON).reduce(2))
    for name in MASK_NAMES.split():
        mask, soft_mask = parsing.mask(name), parsing.soft_mask(name)
        assert mask.dtype == bool and soft_mask.dtype.kind == "f" and mask.shape == soft_mask.shape
    assert parsing.mask("top").any() and not (parsing.mask("top") & parsing.mask("background")).any()


def test_video(pipe, garment, chart, short_clip, tmp_path):
    result = pipe.video(short_clip, garment, tmp_path / "a.mp4", "auto", chart["XL"], chart["M"], 178, 0, end=0.05)
    assert result.path == tmp_path / "a.mp4" and result.frames == result.dressed_frames > 0 and result.warnings == ()
    step = next(pipe.video_steps(short_clip, garment, tmp_path / "a.mp4", "auto", None, None, None, 0))
    assert (step.index, step.total, step.dressed, step.image.shape) == (0, 8, True, (512, 384, 3))


def test_mirror(pipe, garment, chart):
    frame = np.asarray(Image.open(PERSON).reduce(2))
    session = pipe.mirror(garment, "auto", 0)
    session.wear(garment, "auto", chart["XL"], chart["M"], 178)
    dressed = session.dress(frame)
    assert dressed.shape == frame.shape and not np.array_equal(dressed, frame)


def test_sizes(pipe, person, chart, tmp_path):
    comparison = pipe.sizes(person, chart, "M", 178, None, 96)
    advice = comparison.advice
    assert list(comparison.results) == [row[0] for row in advice.rows()] == ["M", "XL"]
    assert advice.suggested == "M" and advice.confidence in ("high", "medium", "low") and 0 < advice.chance <= 1
    assert advice.reason in str(advice)
    result = pipe.size(person, chart["M"], chart["XL"], 178, None, 96)
    assert result.fit.ease == pytest.approx(20) and result.fit.hem > result.fit.cuff > 0 and "loose" in str(result.fit)
    assert all(isinstance(sentence, str) for sentence in (*result.assumptions, *result.warnings))
    for image in (result.image, result.with_guides(), comparison.sheet()):
        assert_saved_with_mark(image, tmp_path / "result.jpg")


def test_size_chart(chart, tmp_path):
    (tmp_path / "chart.csv").write_text(CHART_TEXT)
    assert SizeChart.read(tmp_path / "chart.csv", "cm")["M"] == chart["M"] == GarmentSize(length=70, width=52)
    assert not chart.notes and not chart.fits
    rows = chart.to_rows("cm")
    assert len(rows[0]) == len(COLUMNS) and SizeChart.from_rows(rows, "cm")["XL"] == chart["XL"]
    size = GarmentSize(length=70, sleeve=20, shoulder=45, width=52, neck=40, waist=90, hip=100, inseam=80)
    assert (size.sleeve, size.shoulder, size.neck, size.waist, size.hip, size.inseam) == (20, 45, 40, 90, 100, 80)


def test_catalogue(tmp_path):
    (tmp_path / "manifest.csv").write_text(f"person,garment\n{PERSON},{GARMENT}\n")
    with Catalogue(tmp_path / "manifest.csv", tmp_path / "out") as catalogue:
        assert [(outcome.status, outcome.file) for outcome in catalogue.make(RecordingPipeline())] == [
            ("done", "person_garment.jpg")
        ]
        assert not list(catalogue.make_on_ray("auto"))


def test_loading_and_the_transformers_task(person, garment, tmp_path):
    TryOnPipeline.from_pretrained(None, "cpu", ["flow", "fusion", "memory", "size"], None, None).save_pretrained(
        tmp_path
    )
    task = transformers.pipeline("virtual-try-on", model=str(tmp_path), model_kwargs={"skip": ["memory"]})
    result = task({"person": person, "garment": garment}, category="top")
    assert result["category"] == "top" and np.shape(result["image"]) == read_photo(PERSON).shape


def test_model_building_blocks():
    parser = transformers.AutoModel.from_pretrained(BUNDLED, subfolder="parser")
    assert isinstance(parser.config, ParserConfig) and {"background", "top"} <= set(LABELS) and "dress" in KINDS
    pixel_values = parser.image_processor()(PERSON).pixel_values
    pose_model = load_pose_model()
    with torch.no_grad():
        features = encode(load_encoder(parser.config), parser.config, pixel_values)
        assert parser(pixel_values, features).logits.shape[1] > len(LABELS)
        assert pose_model(pose_model.image_processor()(PERSON).pixel_values).landmarks.shape[1] >= 33


@pytest.mark.parametrize("path", COMMAND_OPTIONS)
def test_command_options(path):
    command = typer.main.get_command(cli.app)
    for name in path.split():
        command = command.commands[name]
    options = {option for parameter in command.params for option in (*parameter.opts, *parameter.secondary_opts)}
    assert options >= set(COMMAND_OPTIONS[path].split())


@pytest.mark.parametrize(
    "name",
    ["hf_tryon.cli.__main__", "hf_tryon.training.rendering.__main__", "benchmarks.app_speed", "benchmarks.visitors"],
)
def test_runnable_modules_exist(name):
    assert find_spec(name)
