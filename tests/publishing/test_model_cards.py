"""Every model has a card with valid metadata, and the snippets of the cards and the manual work on the examples."""

import re
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard
from PIL import Image, ImageOps

from hf_tryon.examples import CHART, CLIP, GARMENT, PERSON
from hf_tryon.media import VideoReader, VideoWriter
from hf_tryon.models.serialization import get_model_classes
from tests.testing_utils import REPOSITORY_ROOT, get_orange_mask, get_teal_mask

CARD_DIRECTORY = REPOSITORY_ROOT / "model_cards"
CARD_NAMES = sorted({"pose", "pipeline", *get_model_classes(), *(path.stem for path in CARD_DIRECTORY.glob("*.md"))})
# For each page, an image in which its snippets show the example garment: a file or a variable.
MANUAL_OUTPUTS = {
    "README.md": "result.png",
    "docs/garments.md": "extracted.png",
    "docs/hub.md": "image",
    "docs/python.md": "result.png",
    "docs/sizes.md": "sizes.png",
}
HUB_TASKS = {"image-to-image", "image-segmentation", "keypoint-detection", "image-classification", "video-to-video"}


@pytest.fixture(scope="module")
def input_directory(pipe, tmp_path_factory):
    """The files that the snippets name."""
    directory = tmp_path_factory.mktemp("inputs")
    Image.open(PERSON).reduce(2).save(directory / "me.jpg")
    garment_image = Image.open(GARMENT).reduce(2)
    garment_image.save(directory / "model.jpg")
    parsing = pipe.parse(garment_image)
    for mask_name, file_name in (("top", "shirt.jpg"), ("trousers", "trousers.jpg")):
        mask = np.asarray(parsing.mask(mask_name))
        cutout = Image.fromarray(np.where(mask[..., None], garment_image, np.uint8(255)))
        ImageOps.expand(cutout.crop(Image.fromarray(mask).getbbox()), 20, "white").save(directory / file_name)
    for file_name in ("model-back.jpg", "jacket.jpg", "cardigan.jpg"):
        shutil.copy(directory / "shirt.jpg", directory / file_name)
    person_image = Image.open(directory / "me.jpg")
    group_image = Image.fromarray(np.hstack([person_image, garment_image.resize(person_image.size)]))
    group_image.save(directory / "group.jpg")
    for file_name, image in (("bag.png", person_image), ("bag-mask.png", group_image)):
        Image.new("L", image.size).save(directory / file_name)
    rows = [row for row in CHART.read_text().splitlines() if row.startswith(("Size,", "M,", "XL,"))]
    (directory / "chart.csv").write_text("\n".join(rows))
    with VideoReader(CLIP) as reader, VideoWriter(directory / "me.mp4", reader) as writer:
        writer.write(next(iter(reader)))
    return directory


@pytest.fixture
def run_snippets(shared_backbones, input_directory, tmp_path, monkeypatch):
    """Runs a page's snippets in a copy of `input_directory`, and returns their variables."""
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run_page(page):
        snippets = re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / page).read_text("utf-8"), re.DOTALL)
        assert snippets
        variables = {}
        for snippet in snippets:
            exec(snippet, variables)
        return variables

    return run_page


def compute_recall(predicted_mask, expected_mask):
    return np.asarray(predicted_mask)[expected_mask].mean()


@pytest.mark.parametrize("name", CARD_NAMES)
def test_card_has_metadata_sections_and_a_snippet_test(name):
    card = ModelCard.load(CARD_DIRECTORY / f"{name}.md")
    # With library_name "transformers", the Hub would suggest `pipeline(pipeline_tag)`, which cannot load these models.
    assert (card.data.license, card.data.library_name) == ("apache-2.0", "hf-tryon")
    assert card.data.pipeline_tag in HUB_TASKS and "virtual-try-on" in card.data.tags
    assert {"Training data", "Results", "Limits"} <= set(re.findall(r"^## (.+)", card.text, re.MULTILINE))
    assert f"test_{name}_snippet" in globals()


def test_parser_snippet(run_snippets):
    variables = run_snippets("model_cards/parser.md")
    orange_mask = get_orange_mask(np.array(variables["image"]))
    assert compute_recall(variables["top_mask"], orange_mask) > 0.9
    assert variables["top_mask"].sum() < 2 * orange_mask.sum()
    assert variables["model"].config.id2label[int(variables["label_map"][0, 0])] == "background"


def test_pose_snippet(run_snippets):
    variables = run_snippets("model_cards/pose.md")
    rows, columns = np.nonzero(get_orange_mask(np.array(variables["image"])))
    nose, shoulders = variables["keypoints"][0], variables["keypoints"][11:13]
    assert variables["pose"]["presence"] > 0.9
    assert nose[1] < np.percentile(rows, 1)
    assert all(columns.min() < x < columns.max() and rows.min() < y < np.median(rows) for x, y in shoulders)


def test_flat_snippet(run_snippets):
    variables = run_snippets("model_cards/flat.md")
    garment, image = variables["garment"], variables["image"]
    assert garment["label"] == "top"
    assert compute_recall(garment["masks"]["garment"], get_teal_mask(np.array(image))) > 0.9
    assert not garment["masks"]["garment"][:5].any()
    left, right = garment["keypoints"]["shoulder"]
    assert left[0] < image.width / 2 < right[0] and max(left[1], right[1]) < image.height / 2


def test_flow_snippet(run_snippets):
    variables = run_snippets("model_cards/flow.md")
    assert variables["flow_cm"].shape == (2, 48, 32) and variables["flow_cm"].abs().max() < 6
    assert (variables["visibility"][16:32, 12:20] == 1).all()  # the chest
    assert (variables["visibility"] == 0).any()


def test_shading_snippet(run_snippets):
    variables = run_snippets("model_cards/shading.md")
    gain, model = variables["gain"], variables["model"]
    assert gain.shape == (192, 144) and 0.8 < gain.median() < 1.2 and 0.01 < gain.std() < 0.5
    other_outputs = model(**variables["processor"]("me.jpg", "model.jpg", seed=2))
    assert not torch.allclose(other_outputs.torso, variables["outputs"].torso, atol=0.01)


def test_relighting_snippet(run_snippets):
    variables = run_snippets("model_cards/relighting.md")
    inputs = variables["inputs"]
    skin = np.array(variables["skin"])[inputs["layout"][0, 0] > 0.9] / 255
    assert np.abs(np.median(skin, 0) - inputs["skin_color"][0].numpy()).max() < 0.15
    assert 0.01 < variables["cloth_gain"][inputs["layout"][0, 2] > 0.9].std() < 0.3


def test_matting_snippet(run_snippets):
    variables = run_snippets("model_cards/matting.md")
    coarse = torch.nn.functional.interpolate(variables["inputs"]["masks"], scale_factor=2.0)[0, 1] > 0.5
    garment = variables["alphas"]["garment"] > 0.5
    assert 0.9 < (garment & coarse).sum() / (garment | coarse).sum() < 1


def test_fusion_snippet(run_snippets):
    image = np.array(run_snippets("model_cards/fusion.md")["image"])
    assert get_teal_mask(image).mean() > 0.1 and get_orange_mask(image).mean() < 0.01


def test_memory_snippet(run_snippets):
    shutil.copy(CLIP, "me.mp4")
    image = np.array(run_snippets("model_cards/memory.md")["image"])
    assert get_teal_mask(image).mean() > 0.1 and get_orange_mask(image).mean() < 0.01


def test_size_snippet(run_snippets):
    variables = run_snippets("model_cards/size.md")
    worn_mask = variables["inputs"].pixel_values[0, 0] > 0.5
    worn_hem, target_hem = (torch.nonzero(mask[:, 48]).max().item() for mask in (worn_mask, variables["mask"]))
    assert target_hem - worn_hem == pytest.approx(variables["target"].length - variables["worn"].length, abs=2)
    variables["model"](**variables["inputs"]).mask.sum().backward()  # the inputs can be used for training


def test_pipeline_snippet(run_snippets):
    run_snippets("model_cards/pipeline.md")
    with VideoReader("result.mp4") as reader:
        images = [np.array(Image.open("result.png")), next(iter(reader)).rgb]
    for image in images:
        assert get_teal_mask(image).sum() > 20 * get_orange_mask(image).sum()


@pytest.mark.parametrize(("page", "output_name"), MANUAL_OUTPUTS.items())
def test_manual_snippets_show_the_garment(run_snippets, page, output_name):
    image = run_snippets(page).get(output_name) or Image.open(output_name)
    pixels = np.array(image.convert("RGB"))
    assert get_teal_mask(pixels).mean() > 0.05 and get_orange_mask(pixels).mean() < 0.005
