"""Scenes with the example person in orange and a smaller copy in blue."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from hf_tryon.body.landmarks import SHOULDERS
from hf_tryon.examples import PERSON
from hf_tryon.media import Frame, read_photo
from hf_tryon.ops.optical_flow import FlowField
from hf_tryon.video.pose_tracking import add_descriptors, track_pose
from hf_tryon.video.tracking import TrackingState
from tests.testing_utils import get_orange_mask, get_teal_mask


def get_blue_mask(image):
    return get_orange_mask(image[..., ::-1])


@pytest.fixture(scope="module")
def compose_scene(pipe):
    """A function of the left columns of the two people. A column of None omits that person."""
    image = cv2.resize(read_photo(PERSON), (384, 512), interpolation=cv2.INTER_AREA)
    parsing = pipe.parse(image)
    orange = np.dstack([image, 255 * parsing.soft_mask("person")])
    blue = np.where(parsing.mask("top")[..., None], orange[..., [2, 1, 0, 3]], orange)
    blue = cv2.resize(blue, None, fx=0.85, fy=0.85, interpolation=cv2.INTER_AREA)

    def compose(orange_column, blue_column):
        scene = np.full((512, 720, 3), 205.0)
        for cutout, column in ((blue, blue_column), (orange, orange_column)):
            if column is not None:
                window = scene[-len(cutout) :, column : column + cutout.shape[1]]
                window += (cutout[..., :3] - window) * cutout[..., 3:] / 255
        return scene.astype(np.uint8)

    return compose


def test_either_of_two_touching_people_is_dressed_and_the_other_is_unchanged(pipe, compose_scene, example_garment):
    scene = compose_scene(0, 165)
    for who, (get_target, get_other) in enumerate([(get_orange_mask, get_blue_mask), (get_blue_mask, get_orange_mask)]):
        person = pipe.person(scene, who)
        result = np.asarray(pipe.photo(person, example_garment).image)
        assert person.pose.neighbors
        assert get_target(result).sum() < 0.03 * get_target(scene).sum()
        assert get_teal_mask(result).sum() > 0.8 * get_target(scene).sum()
        assert (result == scene).all(2)[get_other(scene)].mean() > 0.9


def test_a_bystander_is_not_tracked_while_the_person_is_absent(pipe, compose_scene):
    state, neck_columns = TrackingState(), []
    for time_s, columns in enumerate([(0, 380), (None, 380), (None, 380), (330, 0)]):
        body = pipe.video_predictor.tracker.track_frame(state, Frame(compose_scene(*columns), time_s, 1)).body
        neck_columns.append(body and body.box.left + body.skeleton.origin[0])
    assert neck_columns == [pytest.approx(192, abs=40), None, None, pytest.approx(522, abs=40)]


def test_a_track_that_lands_on_a_neighbor_is_recognized_by_color(pipe, compose_scene):
    tracker, state = pipe.video_predictor.tracker, TrackingState()
    tracker.track_frame(state, Frame(compose_scene(None, 180), 0, 1))
    previous = state.reference.measurement
    scene = compose_scene(60, 180)
    neighbor = add_descriptors(scene, pipe.person(compose_scene(60, None)).pose)
    previous = replace(previous, pose=replace(previous.pose, neighbors=(neighbor,)))
    frame = Frame(compose_scene(160, 180), 0.1, 1)
    motion = FlowField.from_images(frame.rgb, frame.rgb, previous.body.box)
    pose = track_pose(pipe.pose_model, frame, previous, motion, previous.pose)
    assert pose.is_occluded and (pose.points == previous.pose.points).all()
    assert pose.neighbors[0].get_midpoint(SHOULDERS)[0] == pytest.approx(160 + 192, abs=25)


def test_the_garment_stays_on_a_person_while_another_passes_in_front(pipe, compose_scene, example_garment):
    columns = [0, 0, 50, 100, 150, 200, 250, 300, 335]  # the person in blue is at 180
    scenes = [compose_scene(column if index else None, 180) for index, column in enumerate(columns)]
    frames = [Frame(scene[::2, ::2].copy(), index / 10, 1 / 10) for index, scene in enumerate(scenes)]
    predictor = pipe.video_predictor
    results = [frame.rgb for frame, _ in predictor.render_frames(predictor.init_state(example_garment), frames)]
    for frame, result in zip(frames[1:], results[1:], strict=True):
        assert get_orange_mask(result).sum() > 0.75 * get_orange_mask(frame.rgb).sum()
    assert get_blue_mask(results[-1]).sum() < 0.1 * get_blue_mask(frames[-1].rgb).sum()
    assert get_teal_mask(results[-1]).sum() > 0.7 * get_blue_mask(frames[-1].rgb).sum()
