"""Photos and clips that were saved sideways or upside down, and people who are upside down in a clip."""

from itertools import islice

import numpy as np
import pytest

from hf_tryon import SizeChart
from hf_tryon.body.landmarks import EARS
from hf_tryon.body.person_detection import PersonDetector
from hf_tryon.examples import GARMENT, PERSON
from hf_tryon.media import Frame, VideoReader, read_photo
from hf_tryon.video.tracking import Tracker, TrackingState
from tests.testing_utils import get_orange_mask


@pytest.fixture(scope="module")
def images():
    return [np.ascontiguousarray(read_photo(path)[::3, ::3]) for path in (PERSON, GARMENT)]


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_rotated_person_is_made_upright(pipe, images, quarter_turns):
    assert np.array_equal(pipe.person(np.rot90(images[0], quarter_turns)).image, images[0])


def test_rotated_photos_give_the_upright_result_in_the_input_orientation(pipe, images):
    person, garment = images
    keep_mask = np.zeros(person.shape[:2], bool)
    keep_mask[:130] = True
    expected = pipe.photo(person, garment, "top", stages=True, keep_mask=keep_mask)
    actual = pipe.photo(np.rot90(person), np.rot90(garment, 2), "top", stages=True, keep_mask=np.rot90(keep_mask))
    assert np.array_equal(actual.image, np.rot90(expected.image))
    assert np.array_equal(actual.stages["parsing"], np.rot90(expected.stages["parsing"]))
    assert pipe.parse(np.rot90(person)).mask("top")[np.rot90(get_orange_mask(person))].mean() > 0.95


def test_an_upright_photo_is_searched_once(pipe, images, monkeypatch):
    calls, detect = [], PersonDetector.detect
    monkeypatch.setattr(PersonDetector, "detect", lambda *arguments: calls.append(1) or detect(*arguments))
    assert pipe.person(images[0]).quarter_turns == 0 and len(calls) == 1


def test_sizes_follow_the_input_orientation_and_their_sheet_is_upright(pipe, images):
    chart = SizeChart.parse("Size,Length,Chest\nM,74,108", "cm")
    expected, actual = (pipe.sizes(np.rot90(images[0], quarter_turns), chart) for quarter_turns in (0, 3))
    assert np.array_equal(actual.results["M"].with_guides(), np.rot90(expected.results["M"].with_guides(), 3))
    assert np.array_equal(actual.sheet(), expected.sheet())


@pytest.mark.parametrize("name", ["full_body/cotton_0", "full_body/sico_man_4", "studio/01143_00"])
def test_no_upright_pose_is_fitted_to_an_inverted_frame(pipe, data, name):
    image = np.ascontiguousarray(read_photo(data / "eval" / f"{name}.webp")[::-2, ::-2])
    assert pipe.detector.detect_person(image, name) is None


def test_a_person_with_a_sticker_on_their_head_is_detected(pipe, images):
    pose = pipe.person(images[0]).pose
    distances = np.linalg.norm(np.indices(images[0].shape[:2]).T[..., ::-1] - pose.get_midpoint(EARS), axis=2).T
    covered = np.where(distances[..., None] < 14 * pose.px_per_cm, np.uint8([30, 60, 220]), images[0])
    assert pipe.detector.detect_person(covered, "covered").pose.compute_distance_cm(pose) < 5


def test_an_upright_track_ends_when_the_person_turns_upside_down(pipe, data):
    tracker, state = Tracker(pipe.detector), TrackingState()
    with VideoReader(data / "eval/videos/hard_handstand.mp4", end=0.7) as reader:
        results = [tracker.track_frame(state, frame) for frame in islice(reader, 2, None, 2)]
    assert all(result.frame.quarter_turns for result in results[3:] if result.body or result.motion)


def test_a_rotated_clip_gives_the_upright_result_in_the_input_orientation(pipe, images, example_garment):
    def render_clip(turns):
        frames = [Frame(np.ascontiguousarray(np.rot90(images[0], turns)), index / 30, 1 / 30) for index in range(2)]
        outputs = pipe.video_predictor.render_frames(pipe.video_predictor.init_state(example_garment), frames)
        return [np.rot90(frame.rgb, -turns) for frame, is_dressed in outputs if is_dressed]

    expected = render_clip(0)
    assert len(expected) == 2 and np.array_equal(render_clip(2), expected)


def test_a_live_session_dresses_a_sideways_camera(pipe, images, example_garment):
    upright, sideways = (pipe.mirror(example_garment) for _ in range(2))
    for _ in range(2):
        assert np.array_equal(sideways.dress(np.rot90(images[0])), np.rot90(upright.dress(images[0])))
