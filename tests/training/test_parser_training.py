"""The parser's labels, pseudo-labels, augmentation and training command."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.examples import PERSON
from hf_tryon.models.loading import BUNDLED
from hf_tryon.models.parser import LABELS, ParserConfig, ParserModel
from hf_tryon.training.data_files import read_catalog_kinds
from hf_tryon.training.model_utils import initialize_model
from hf_tryon.training.parser.augmentation import Augmenter
from hf_tryon.training.parser.dataset import ParserSample
from hf_tryon.training.parser.framing import FRAMINGS, crop_sample
from hf_tryon.training.parser.labels import (
    LABEL_BITS,
    LABEL_IDS,
    ON_ARM_FLAG,
    OUTERWEAR_FLAG,
    UNKNOWN_LAYER_FLAG,
    create_target_map,
    refine_label_edges,
)
from hf_tryon.training.parser.loss import ParserLoss
from hf_tryon.training.parser.pseudo_labels import apply_tags, create_tagged_sample
from hf_tryon.training.parser.train import ARCHITECTURE
from hf_tryon.training.parser.views import draw_views, plan_batches
from tests.testing_utils import FIXTURES_DIRECTORY

STORED_PARSER = FIXTURES_DIRECTORY / "version_0_1/pipeline/parser"


def run_training(data_directory, *options):
    paths = [data_directory, "-o", data_directory / "model", "--work", data_directory / "work"]
    CliRunner().invoke(app, ["train", "parser", *map(str, [*paths, *options])], catch_exceptions=False)


def get_value_at(array, point):
    return array[int(point[1]), int(point[0])]


@pytest.fixture
def block_sample(tmp_path):
    """A sleeveless red top over blue trousers, on white."""
    targets = np.zeros((192, 128), np.uint8)
    image = np.full((192, 128, 3), 255, np.uint8)
    for slices, value, color in (
        (np.s_[30:90, 38:82], LABEL_IDS["arm"] | ON_ARM_FLAG, (200, 200, 150)),
        (np.s_[30:90, 45:75], LABEL_IDS["top"], (255, 0, 0)),
        (np.s_[90:180, 45:75], LABEL_IDS["trousers"], (0, 0, 255)),
    ):
        targets[slices], image[slices] = value, color
    Image.fromarray(image).save(tmp_path / "blocks.png")
    return ParserSample(tmp_path / "blocks.png", targets, np.array([60.0, 35]), 1)


def test_the_pose_splits_skin_into_parts(labelled_example):
    parsing, source_ids, names = labelled_example
    targets = create_target_map(source_ids, names, parsing.pose)
    points = parsing.pose.points
    assert get_value_at(targets, points[0]) == LABEL_IDS["face"]
    assert get_value_at(targets, points[[13, 15]].mean(0)) == LABEL_IDS["arm"] | ON_ARM_FLAG
    assert get_value_at(targets, points[[15, 19]].mean(0)) == LABEL_IDS["hand"] | ON_ARM_FLAG


@pytest.mark.parametrize(
    ("top_name", "bottom_name", "expected_top", "expected_bottom"),
    [
        ("jacket", "jeans", LABEL_IDS["top"] | OUTERWEAR_FLAG, LABEL_IDS["trousers"]),
        ("jeans", "jeans", LABEL_IDS["top"] | UNKNOWN_LAYER_FLAG, LABEL_IDS["trousers"]),
        ("t-shirt", "dress", LABEL_IDS["top"], LABEL_IDS["skirt"]),
        ("dress", "dress", LABEL_IDS["dress"], LABEL_IDS["dress"]),
    ],
)
def test_garments_are_labelled_by_name_and_position(
    labelled_example, top_name, bottom_name, expected_top, expected_bottom
):
    parsing, source_ids, names = labelled_example
    targets = create_target_map(source_ids, [*names[:3], top_name, bottom_name], parsing.pose)
    assert get_value_at(targets, parsing.pose.points[[11, 12, 23, 24]].mean(0)) == expected_top
    assert np.median(targets[source_ids == 4]) == expected_bottom


def test_label_edges_move_to_color_edges(block_sample):
    shifted = np.roll(block_sample.targets, (2, 2), (0, 1))
    refined = refine_label_edges(shifted, np.asarray(Image.open(block_sample.path)))
    assert (refined != block_sample.targets).sum() < 0.1 * (shifted != block_sample.targets).sum()


@pytest.mark.parametrize(
    ("tags", "expected_labels"),
    [
        (["dress"], ["dress", "dress"]),
        (["blouse", "skirt"], ["top", "skirt"]),
        (["coat", "jeans"], ["top", "trousers"]),
    ],
)
def test_tags_decide_between_garments(tags, expected_labels):
    probabilities = torch.zeros(len(LABELS), 3, 1)
    garment_ids = [LABEL_IDS[name] for name in ("top", "dress", "trousers", "skirt")]
    probabilities[garment_ids, :2, 0] = torch.tensor([[0.6, 0.02], [0.3, 0.18], [0.05, 0.5], [0.05, 0.3]])
    probabilities[LABEL_IDS["hair"], 2] = 1
    result = apply_tags(probabilities, tags)[..., 0]
    assert [LABELS[index] for index in result.argmax(0)] == [*expected_labels, "hair"]
    assert result.sum(0).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("tags", "expected_flag"), [(["shirt"], 0), (["coat"], OUTERWEAR_FLAG), (["coat", "shirt"], UNKNOWN_LAYER_FLAG)]
)
def test_pseudo_labels_locate_the_person_and_follow_the_tags(pipe, labelled_example, tmp_path, tags, expected_flag):
    parsing, path = labelled_example[0], tmp_path / "person.png"
    Image.fromarray(parsing.image).save(path)
    sample = create_tagged_sample(pipe.parser, {path: [*tags, "jeans"]}, path)
    assert (
        get_value_at(sample.targets, parsing.pose.points[[11, 12, 23, 24]].mean(0)) == LABEL_IDS["top"] | expected_flag
    )
    assert ((sample.targets > 0) == parsing.mask("person")).mean() > 0.97
    assert sample.px_per_cm == pytest.approx(parsing.pose.px_per_cm, rel=0.25)
    assert np.linalg.norm(sample.neck - parsing.pose.points[[11, 12]].mean(0)) < 8 * sample.px_per_cm


def test_a_photo_without_a_person_gets_no_pseudo_labels(pipe, tmp_path):
    path = tmp_path / "empty.png"
    Image.new("RGB", (200, 300), "white").save(path)
    assert create_tagged_sample(pipe.parser, {path: ["shirt"]}, path) is None


@pytest.mark.parametrize("framing", FRAMINGS)
def test_crops_keep_images_and_targets_aligned(block_sample, framing):
    crop = crop_sample(block_sample, framing, np.random.default_rng(0))
    is_red = (crop.image[0] > 0.5) & (crop.image[1] < 0.45)
    is_top = crop.targets == LABEL_IDS["top"]
    assert crop.image.shape == (3, 16 * framing.rows, 16 * framing.columns)
    assert (is_red & is_top).sum() > 0.97 * (is_red | is_top).sum()


def test_painted_straps_are_labelled_as_the_top(block_sample):
    random = np.random.default_rng(1)
    augmenter = Augmenter(crop_sample(block_sample, FRAMINGS[1], random), [block_sample], random)
    augmenter._expose_shoulders()
    shoulders = (np.abs(augmenter.x_cm) < 14) & (np.abs(augmenter.y_cm) < 3)
    is_strap = augmenter.targets[shoulders] == LABEL_IDS["top"]
    is_skin_color = np.abs(augmenter.image[:, shoulders].T - np.array([200, 200, 150]) / 255).max(1) < 0.25
    assert 0.01 < is_strap.mean() < 0.15
    assert is_skin_color[~is_strap].mean() > 0.9 and is_skin_color[is_strap].mean() < 0.1


def test_a_simulated_phone_is_labelled_as_carried_and_held_by_a_hand(block_sample, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.parser.augmentation.PHONE_CENTER_RANGE_CM", ((0, 20), (1, 21)))
    random = np.random.default_rng(1)
    augmenter = Augmenter(crop_sample(block_sample, FRAMINGS[1], random), [block_sample], random)
    augmenter.targets[:] = LABEL_IDS["top"]
    augmenter.targets[np.hypot(augmenter.x_cm - 12, augmenter.y_cm - 60) < 4.5] = LABEL_IDS["hand"]
    image, targets = augmenter.image.copy(), augmenter.targets.copy()
    augmenter._add_phone()
    is_phone = augmenter.targets == LABEL_IDS["carried"]
    is_new_hand = (augmenter.targets != targets) & ~is_phone
    assert 40 < is_phone.sum() / augmenter.px_per_cm**2 < 250
    assert is_new_hand.any() and (augmenter.targets[is_new_hand] & LABEL_BITS == LABEL_IDS["hand"]).all()
    assert np.abs(augmenter.image - image)[:, is_phone].mean() > 0.05


def test_an_epoch_has_each_view_in_a_full_batch_of_one_framing(block_sample):
    random = np.random.default_rng(0)
    views = draw_views([block_sample], 30, random)
    batches = plan_batches(views, 4, random)
    assert {view.seed for batch in batches for view in batch} == {view.seed for view in views}
    assert all(len(batch) == 4 and len({view.framing for view in batch}) == 1 for batch in batches)


def create_tiny_model():
    config = ParserConfig(encoder_width=4, width=8, depth=1, context_width=4, detail_widths=(4, 4, 4))
    return initialize_model(ParserModel, config, None, {"predicts_outerwear": True})


def test_the_loss_falls_on_an_augmented_crop(block_sample):
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    crop = Augmenter(crop_sample(block_sample, FRAMINGS[4], random), [block_sample], random).augment_crop()
    batch = {
        "images": torch.from_numpy(255 * crop.image).byte()[None],
        "targets": torch.from_numpy(crop.targets)[None, None],
        "encoder_features": torch.randn(1, 12, 18, 14).half(),
    }
    model = ParserLoss(create_tiny_model(), freeze_statistics=False).train()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    losses = []
    for _ in range(12):
        optimizer.zero_grad()
        losses.append(model(batch))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < 0.7 * losses[0]


def test_added_blocks_and_outputs_leave_the_initial_model_unchanged():
    initial_model = ParserModel.from_pretrained(STORED_PARSER)
    model = initialize_model(ParserModel, ParserConfig(), STORED_PARSER, ARCHITECTURE).eval()
    inputs = initial_model.sample_inputs()
    assert len(model.blocks) > len(initial_model.blocks)
    torch.testing.assert_close(model(**inputs).logits[:, :-1], initial_model(**inputs).logits)


def test_the_command_fine_tunes_on_labelled_and_catalog_photos(data_directory, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.parser.views.FRAMINGS", FRAMINGS[4:5])
    (data_directory / "catalog").mkdir()
    Image.open(PERSON).reduce(4).save(data_directory / "catalog/a.png")
    (data_directory / "catalog/index.csv").write_text("\ufefffile,name\r\na.png,Blue T-Shirt\r\n")
    run_training(data_directory, "--init", BUNDLED / "parser", "--steps", 2, "--batch-size", 1, "--views", 2)
    initial, trained = (ParserModel.from_pretrained(path) for path in (BUNDLED / "parser", data_directory / "model"))
    assert trained.config.predicts_outerwear
    assert torch.load(data_directory / "work/checkpoint.pt")["model"].keys() == trained.state_dict().keys()
    assert torch.equal(trained.down2[1].running_mean, initial.down2[1].running_mean)
    assert {path.name.split("-")[0] for path in (data_directory / "work/views").glob("*.safetensors")} == {"1", "a"}
    assert 0 < (trained.project.weight - initial.project.weight).abs().max() < 1e-2


def test_catalog_names_give_kinds(tmp_path):
    names = ["Red Dress", "Dress Shirt", "Denim Jackets", "Printed Kurti", "Socks"]
    (tmp_path / "index.csv").write_text(
        "file,name\n" + "".join(f"{index},{name}\n" for index, name in enumerate(names))
    )
    assert read_catalog_kinds(tmp_path) == {tmp_path / "0": "dress", tmp_path / "1": "top", tmp_path / "2": "outerwear"}


def save_label_map(array, directory):
    Image.fromarray(array.astype(np.uint8)).save(directory / "street/labelled/1.png")


@pytest.mark.parametrize(
    ("corrupt_data", "expected_message"),
    [
        (lambda directory: (directory / "street/labelled/1.jpg").unlink(), "no photos in street/labelled"),
        (lambda directory: (directory / "street/labelled/1.png").unlink(), "no label map 1.png"),
        (lambda directory: (directory / "street/label_names.json").unlink(), "label_names.json is missing"),
        (lambda directory: (directory / "street/label_names.json").write_text("null, hair"), "JSON list"),
        (lambda directory: (directory / "street/label_names.json").write_text('["null"]'), "has class 4"),
        (partial(save_label_map, np.ones((8, 8))), r"shape \(8, 8\)"),
        (lambda directory: (directory / "street/unlabelled_tags.csv").write_text("a,b"), "columns photo,tags"),
    ],
)
def test_invalid_data_is_named(data_directory, corrupt_data, expected_message):
    corrupt_data(data_directory)
    with pytest.raises(TryOnError, match=expected_message):
        run_training(data_directory)


@pytest.mark.parametrize("init_directory", [BUNDLED / "flat", BUNDLED.parent])
def test_init_must_be_a_parser(data_directory, init_directory):
    with pytest.raises(TryOnError, match="--init"):
        run_training(data_directory, "--init", init_directory)
