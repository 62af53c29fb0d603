"""The public interface. The example person wears short orange sleeves, and the example garment has long teal ones."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from hf_tryon import TryOnError
from hf_tryon.body.landmarks import ELBOWS, HIPS, INDEX_FINGERS, NOSE, SHOULDERS, WRISTS
from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.keep_mask import read_keep_mask
from hf_tryon.media import VideoReader, read_photo
from hf_tryon.models.parser.encoder import encode
from tests.encoder_cache import patch_encode
from tests.testing_utils import get_orange_mask, get_teal_mask


def get_median_color(image, point):
    x, y = point.astype(int)
    return np.median(image[y - 4 : y + 5, x - 4 : x + 5], (0, 1))


def get_forearm_points(pose):
    return (pose.points[ELBOWS] + pose.points[WRISTS]) / 2


@pytest.fixture(scope="module")
def parsing(pipe, example_person):
    return pipe.parse(example_person)


@pytest.fixture(scope="module")
def garment_wearer(pipe):
    return pipe.person(GARMENT)


@pytest.fixture(scope="module")
def result_image(pipe):
    return np.asarray(pipe.photo(PERSON, GARMENT).image)


def test_masks_contain_their_landmarks(parsing):
    pose = parsing.pose
    points = {
        "face": pose.points[NOSE],
        "top": (pose.get_midpoint(SHOULDERS) + pose.get_midpoint(HIPS)) / 2,
        "right_arm": get_forearm_points(pose)[0],
        "left_arm": get_forearm_points(pose)[1],
        "background": np.array([5, 5]),
    }
    masks = {name: parsing.mask(name) for name in points}
    for name, (x, y) in points.items():
        assert [other for other, mask in masks.items() if mask[int(y), int(x)]] == [name]
    assert masks["top"].dtype == bool and masks["top"].shape == parsing.image.shape[:2]
    assert masks["top"][get_orange_mask(parsing.image)].mean() > 0.97
    with pytest.raises(TryOnError, match="trousers"):
        parsing.mask("pants")


def test_old_top_is_removed_and_sleeves_are_new(result_image, parsing):
    print_rows = slice(*(parsing.pose.get_midpoint(SHOULDERS)[1] + np.array([0, 170])).astype(int))
    left = get_orange_mask(result_image)
    left[print_rows, 300:470] = False  # the new print has an orange sun
    assert left.sum() < 0.002 * get_orange_mask(parsing.image).sum()
    assert all(get_teal_mask(get_median_color(result_image, point)) for point in get_forearm_points(parsing.pose))


def test_face_hands_legs_and_background_are_unchanged(result_image, parsing):
    same = (result_image == parsing.image).all(-1)
    x, y = parsing.pose.points[NOSE].astype(int)
    assert same[: y + 30, x - 40 : x + 40].all()
    assert same[int(parsing.pose.get_midpoint(INDEX_FINGERS)[1]) :].all()
    assert same[:, :60].all() and same[:, -60:].all()


def test_uncovered_arms_have_the_target_skin_tone(pipe, parsing, garment_wearer):
    person = pipe.parse(garment_wearer)
    result = np.asarray(pipe.photo(garment_wearer, PERSON).image)
    expected, source_color = (np.median(p.image[p.mask("hand")], 0) for p in (person, parsing))
    for point in get_forearm_points(person.pose):
        assert np.linalg.norm(get_median_color(result, point) - expected) < 0.25 * np.linalg.norm(
            source_color - expected
        )


def test_prepared_inputs_give_the_same_image(pipe, result_image, example_person, example_garment):
    prepared_image = np.asarray(pipe.photo(example_person, example_garment).image)
    assert np.abs(prepared_image.astype(int) - result_image).mean() < 0.01  # rounding depends on the thread count


def test_large_image_keeps_its_size_and_background(pipe, example_garment):
    large = np.asarray(Image.open(PERSON).resize((2304, 3072)))
    result = np.asarray(pipe.photo(large, example_garment).image)
    assert np.array_equal(result[:500], large[:500]) and np.array_equal(result[2800:], large[2800:])
    assert get_teal_mask(result).sum() > 0.8 * get_orange_mask(large).sum()


def test_cropped_person(pipe, example_garment):
    cropped = read_photo(PERSON)[250:700]
    assert (
        get_teal_mask(np.asarray(pipe.photo(cropped, example_garment).image)).sum()
        > 0.8 * get_orange_mask(cropped).sum()
    )


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 900, 3), (200, 150, 3)])
def test_no_person(pipe, shape):
    noise = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    with pytest.raises(TryOnError, match="No person was found in the person photo"):
        pipe.parse(noise)


def test_contrasting_collar_is_transferred_and_removed(pipe, parsing, garment_wearer, example_garment):
    def get_white_mask(image):
        return (np.asarray(image).min(2) > 200) & chest

    collared, px_per_cm = read_photo(PERSON), parsing.pose.px_per_cm
    chest = ndimage.binary_erosion(parsing.mask("person"), iterations=round(px_per_cm))
    collar = parsing.mask("top") & (ndimage.distance_transform_edt(~parsing.mask("neck")) < 1.5 * px_per_cm)
    collared = np.where(collar[..., None], np.uint8(240), collared)
    assert (
        get_white_mask(pipe.photo(garment_wearer, collared, "top").image).sum()
        - get_white_mask(read_photo(GARMENT)).sum()
        > 0.5 * collar.sum()
    )
    assert (get_white_mask(pipe.photo(collared, example_garment).image) & collar).sum() < 0.02 * collar.sum()


def test_no_garment(pipe):
    with pytest.raises(TryOnError, match="the garment photo"):
        pipe.photo(PERSON, read_photo(GARMENT)[:280:2, ::2])


def test_top_without_a_person_is_flat(pipe, parsing):
    empty = np.where(get_orange_mask(parsing.image)[..., None], parsing.image, 245).astype(np.uint8)
    assert pipe.garment(empty).source == "flat"


def test_unknown_category(pipe, example_person, example_garment):
    for garment in (GARMENT, example_garment):
        with pytest.raises(TryOnError, match="Use one of auto, top"):
            pipe.photo(example_person, garment, category="hat")


def test_real_tops_are_parsed(pipe, data):
    cases = json.loads((data / "eval" / "cases.json").read_text())
    for case in cases["swap"][:3]:
        points = {name: np.array(xy) for name, xy in case["person"]["points"].items()}
        x, y = (0.6 * points["neck"] + 0.4 * points["hips"]).astype(int)
        parsing = pipe.parse(data / "eval" / case["person"]["file"])
        assert parsing.mask("top")[y, x] and parsing.mask("face")[*points["nose"][::-1]]


@pytest.fixture(scope="module")
def person(small_person):
    return small_person


@pytest.fixture(scope="module")
def garment(example_garment):
    return example_garment


@pytest.mark.parametrize("options", [{"tuck": "half"}, {"layering": None}])
def test_unknown_option(pipe, person, garment, options):
    with pytest.raises(TryOnError, match=f"Unknown {next(iter(options))} .* Use one of auto, "):
        pipe.photo(person, garment, **options)


def test_tuck_in_is_shorter_than_tuck_out(pipe, person, garment):
    tucked, untucked = (
        get_teal_mask(np.asarray(pipe.photo(person, garment, tuck=tuck).image)) for tuck in ("in", "out")
    )
    column = int(person.pose.get_midpoint(HIPS)[0])
    difference_px = np.flatnonzero(untucked[:, column]).max() - np.flatnonzero(tucked[:, column]).max()
    assert 1.5 < difference_px / person.pose.px_per_cm < 20


@pytest.mark.parametrize(
    ("garments", "category", "message"), [([], "auto", "is empty"), ([GARMENT, GARMENT], "top", "not to a list")]
)
def test_invalid_garment_list(pipe, garments, category, message):
    with pytest.raises(TryOnError, match=message):
        pipe.garment(garments, category)


def test_threads_that_share_a_pipeline_give_the_sequential_results(pipe, person, garment):
    def render_photo(tuck):
        return np.asarray(pipe.photo(person.image, garment, tuck=tuck).image, int)

    with patch_encode(encode), ThreadPoolExecutor(2) as executor:
        concurrent_results = list(executor.map(render_photo, ("in", "out")))
    for result, tuck in zip(concurrent_results, ("in", "out"), strict=True):
        assert np.abs(result - render_photo(tuck)).max() <= 1


def test_keep_mask_restores_exactly_its_pixels(pipe, person, garment):
    mask = np.zeros(person.image.shape[:2], bool)
    mask[:, : mask.shape[1] // 2] = True
    result = np.asarray(pipe.photo(person, garment, keep_mask=mask).image)
    assert np.array_equal(result[mask], person.image[mask])
    assert get_teal_mask(result)[~mask].sum() > 0.8 * get_orange_mask(person.image)[~mask].sum()


def test_keep_mask_applies_to_every_frame(pipe, short_clip, garment, tmp_path):
    with VideoReader(short_clip) as reader:
        originals = [frame.rgb for frame in reader]
    mask = np.zeros(originals[0].shape[:2], bool)
    mask[:, : mask.shape[1] // 2] = True
    steps = list(pipe.video_steps(short_clip, garment, tmp_path / "result.mp4", keep_mask=mask))
    for step, original in zip(steps, originals, strict=True):
        assert np.array_equal(step.image[mask], original[mask])
        assert get_teal_mask(step.image).any()


@pytest.mark.parametrize(
    "convert",
    [
        lambda mask: mask.astype(np.float32),
        lambda mask: mask.astype(np.uint8),
        lambda mask: mask.astype(np.uint8) * 255,
        Image.fromarray,
        lambda mask: Image.fromarray(mask.astype(np.uint8)),
        lambda mask: Image.fromarray((mask[..., None] * (0, 0, 0, 255)).astype(np.uint8)),
        lambda mask: (mask[..., None] * (255, 0, 0)).astype(np.uint8),
        lambda mask: (mask[..., None] * (255, 0, 0, 100)).astype(np.uint8),
    ],
    ids=["float", "zero_one", "uint8", "bilevel_image", "zero_one_image", "transparency", "red", "translucent"],
)
def test_keep_mask_formats(convert):
    expected = np.eye(6, 8, dtype=bool)
    assert np.array_equal(read_keep_mask(convert(expected), (6, 8, 3)), expected)


def test_keep_mask_of_another_size_is_rejected():
    with pytest.raises(TryOnError, match="keep_mask is 6x8 pixels, but the person's image is 8x6"):
        read_keep_mask(np.ones((8, 6), bool), (6, 8, 3))


def test_a_label_or_a_path_in_place_of_a_size_or_a_chart_is_rejected(pipe, person, garment, short_clip, tmp_path):
    with pytest.raises(TryOnError, match="`target` must be a GarmentSize"):
        pipe.video(short_clip, garment, tmp_path / "result.mp4", target="XL")
    with pytest.raises(TryOnError, match="must be a SizeChart, not str"):
        pipe.sizes(person, "chart.csv")


def test_a_negative_person_index_is_rejected(pipe, garment, short_clip, tmp_path):
    for method, *arguments in [
        (pipe.person, PERSON),
        (pipe.mirror, garment),
        (pipe.video, short_clip, garment, tmp_path),
    ]:
        with pytest.raises(TryOnError, match="`who` must be a whole number"):
            method(*arguments, who=-1)


def test_a_person_index_from_a_spreadsheet_is_reported_as_an_integer(pipe):
    with pytest.raises(TryOnError, match="fewer than 2 people"):
        pipe.person(np.zeros((8, 8, 3), np.uint8), who="1.0")


def test_a_video_needs_paths(pipe, garment, short_clip):
    for clip, output, name in (([read_photo(PERSON)], "result.mp4", "clip"), (short_clip, None, "output")):
        with pytest.raises(TryOnError, match=f"`{name}` must be the path of a file"):
            pipe.video(clip, garment, output)


def test_a_back_photo_applies_to_a_prepared_garment(pipe, person, garment):
    back = pipe.garment(garment, back=person.image).top.torso_panels.back.pixels
    red, _, blue = back[:3, back[3] > 0.9].median(1).values
    assert red > blue


def test_a_video_never_replaces_a_garment_in_a_list(pipe, short_clip, tmp_path):
    (tmp_path / "result.mp4").symlink_to(GARMENT)
    with pytest.raises(TryOnError, match="one of the inputs"):
        pipe.video(short_clip, [PERSON, GARMENT], tmp_path / "result.mp4", overwrite=True)
