"""Clips through the public interface."""

import threading
from dataclasses import replace
from itertools import islice
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest

from hf_tryon import TryOnError
from hf_tryon.body.person_detection import Identity
from hf_tryon.examples import CLIP, GARMENT
from hf_tryon.media import Frame, VideoReader
from hf_tryon.video.tracking import Tracker, TrackingState
from tests.testing_utils import get_orange_mask, get_teal_mask


def write_video(path, images):
    with av.open(str(path), "w") as clip:
        stream = clip.add_stream("libx264", rate=24, options={"crf": "10"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")))
        clip.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def outfit(example_garment):
    return example_garment


def read_frames(path, count=None):
    with VideoReader(path) as reader:
        return list(islice(reader, count))


def test_empty_frames_pass_through_and_a_late_detection_is_tracked_backward(pipe, outfit, tmp_path):
    person = [frame.rgb for frame in read_frames(CLIP, 4)]
    background = [np.full_like(person[0], 120)] * 2
    clip = write_video(tmp_path / "in.mp4", background + person + background)
    steps, before = list(pipe.video_steps(clip, outfit, tmp_path / "out.mp4")), read_frames(clip)
    assert [step.dressed for step in steps] == [False] * 2 + [True] * 4 + [False] * 2
    for step, frame in zip(steps, before, strict=True):
        assert (
            get_teal_mask(step.image).sum() > 0.8 * get_orange_mask(frame.rgb).sum()
            if step.dressed
            else (step.image == frame.rgb).all()
        )
    assert [frame.time_s for frame in read_frames(tmp_path / "out.mp4")] == pytest.approx(
        [frame.time_s for frame in before]
    )


def test_an_empty_scene_is_searched_rarely_until_something_moves(pipe):
    empty_parse = pipe.detector.parse_image(np.full((160, 160, 3), 90, np.uint8))
    detector = Mock(**{"detect.return_value": (None, Identity()), "parse_image.return_value": empty_parse})
    tracker, state, times_s = Tracker(detector), TrackingState(), []
    for index in range(40):
        image = np.full((160, 160, 3), 90, np.uint8)
        image[:16, :16] += np.uint8(100 * (index >= 30))
        tracker.track_frame(state, Frame(image, index / 8, 1 / 8))
        times_s.append(state.last_detection_frame.time_s)
    assert sorted(set(times_s)) == [0, 17 / 8, 30 / 8]


def test_the_print_is_stable_under_a_panning_camera(pipe, outfit, tmp_path):
    still = np.pad(read_frames(CLIP, 1)[0].rgb, ((0, 0), (0, 24), (0, 0)), "edge")
    noise = np.random.default_rng(0).normal(0, 2, (10, 512, 384, 3))
    images = [(still[:, 2 * i : 2 * i + 384] + noise[i]).clip(0, 255).astype(np.uint8) for i in range(10)]
    steps = pipe.video_steps(write_video(tmp_path / "in.mp4", images), outfit, tmp_path / "out.mp4")
    centroids = []
    for step in steps:
        chest = step.image[175:290, 140 - 2 * step.index : 245 - 2 * step.index, 0].clip(100) - 100
        centroids.append([np.average(axis, weights=chest) for axis in np.indices(chest.shape)])
    assert np.linalg.norm(np.diff(centroids, axis=0), axis=1).mean() < 0.25


def test_propagated_frames_match_rendered_frames(pipe, outfit):
    frames, results, keyframe_counts = read_frames(CLIP, 7), [], []
    for tracker in (Tracker(pipe.detector), Tracker(pipe.detector, max_intermediate_frame_count=0)):
        predictor = replace(pipe.video_predictor, tracker=tracker)
        state = predictor.init_state(outfit)
        results.append([frame.rgb for frame, _ in predictor.render_frames(state, frames)])
        keyframe_counts.append(state.tracking.keyframe_count)
    assert keyframe_counts[0] < 5 and keyframe_counts[1] == 7
    for frame, propagated, full in zip(frames, *results, strict=True):
        assert get_orange_mask(propagated).sum() < 0.005 * get_orange_mask(frame.rgb).sum()
        assert (get_teal_mask(propagated) ^ get_teal_mask(full)).sum() < 0.08 * get_teal_mask(full).sum()
        assert measure_detail(propagated) > 0.9 * measure_detail(full)
        assert (propagated[:40] == frame.rgb[:40]).all() and (propagated[-60:] == frame.rgb[-60:]).all()


def test_batch_sizes_1_and_16_give_the_same_frames(pipe, outfit):
    predictor, tracking = pipe.video_predictor, TrackingState()
    frames = [replace(frame, rgb=cv2.resize(frame.rgb, (192, 256))) for frame in read_frames(CLIP, 5)]
    tracked = [
        Tracker(pipe.detector, max_intermediate_frame_count=int(index == 1)).track_frame(tracking, frame)
        for index, frame in enumerate(frames)
    ]

    def render_tracked_frames(batch_size):
        state = predictor.init_state(outfit)
        state.tracking.queued_results += tracked
        return list(replace(predictor, batch_size=batch_size).render_frames(state, []))

    sample_counts = []
    relighting = predictor.stages.models["relighting"]
    with relighting.register_forward_hook(lambda model, inputs, output: sample_counts.append(len(output.skin))):
        single, batched = map(render_tracked_frames, (1, 16))
    assert sample_counts[:4] == [1] * 4 and max(sample_counts) > 1
    for (expected, is_dressed), (actual, _) in zip(single, batched, strict=True):
        assert is_dressed and cv2.absdiff(actual.rgb, expected.rgb).mean() < 0.01


def test_a_clip_gets_a_lower_garment_and_keeps_its_top(pipe, tmp_path):
    trousers = pipe.garment(GARMENT, "bottom")
    clip = write_video(tmp_path / "in.mp4", [frame.rgb for frame in read_frames(CLIP, 3)])
    for step, frame in zip(pipe.video_steps(clip, trousers, tmp_path / "out.mp4"), read_frames(clip), strict=True):
        is_changed = cv2.absdiff(step.image, frame.rgb).max(2) > 20
        assert is_changed[380:].sum() > 2000 and not is_changed[:260].any()


def measure_detail(rgb):
    return np.abs(np.diff(rgb[175:290, 140:245].astype(int), axis=1)).mean()


def test_a_cut_never_shows_the_old_top(pipe, outfit):
    wide = read_frames(CLIP, 1)[0].rgb
    close = cv2.resize(wide[20:360, 50:305], wide.shape[1::-1])
    frames = [Frame(rgb, index / 30, 1 / 30) for index, rgb in enumerate([wide, wide, close, close])]
    outputs = list(pipe.video_predictor.render_frames(pipe.video_predictor.init_state(outfit), frames))
    assert len(outputs) == len(frames)
    for frame, dressed in outputs:
        assert dressed and get_orange_mask(frame.rgb).sum() < 0.01 * get_orange_mask(wide).sum()


def test_a_cut_to_a_close_up_of_a_black_top_is_not_an_occlusion(pipe, data, monkeypatch):
    monkeypatch.setattr("hf_tryon.video.tracking.MAX_NEIGHBOR_SIMILARITY", 1)  # as if the colors had changed too
    black_top = pipe.garment(data / "eval/studio/01982_00.webp", "top")
    wide, close = (
        Frame(np.array(pipe.photo(frame.rgb, black_top).image), frame.time_s, 1 / 24)
        for frame in read_frames(data / "eval/videos/vvt_c1821d04o-a11.mp4", 89)[-2:]
    )
    results = list(pipe.video_predictor.tracker.track_frames(TrackingState(), [wide, close]))
    assert results[1].new_shot and results[1].body.px_per_cm > 2 * results[0].body.px_per_cm


def test_a_cut_within_a_white_studio_starts_a_new_shot(pipe, data):
    frames = read_frames(data / "eval/videos/vvt_c1821d04o-a11.mp4", 156)[-8:]
    results = list(pipe.video_predictor.tracker.track_frames(TrackingState(), frames))
    assert [result.new_shot for result in results] == [True] + 6 * [False] + [True]
    assert results[-1].body.px_per_cm < 0.5 * results[0].body.px_per_cm


def test_a_very_small_person_gets_a_warning(pipe, outfit, tmp_path):
    clip = write_video(
        tmp_path / "in.mp4", [cv2.resize(read_frames(CLIP, 1)[0].rgb, (120, 160), interpolation=cv2.INTER_AREA)] * 2
    )
    assert any("very small" in warning for warning in pipe.video(clip, outfit, tmp_path / "out.mp4").warnings)


def test_the_mirror_follows_a_change_of_outfit_and_of_camera(pipe, outfit):
    mirror, buffer = pipe.mirror(outfit), read_frames(CLIP, 1)[0].rgb
    old_top_area = get_orange_mask(buffer).sum()
    for frame in read_frames(CLIP, 2):
        buffer[:] = frame.rgb
        assert get_teal_mask(mirror.dress(buffer)).sum() > 0.8 * old_top_area and mirror.dressed
    mirror.outfit = pipe.garment(buffer, "top")
    assert get_teal_mask(mirror.dress(buffer)).sum() < 0.05 * old_top_area
    background = np.full((90, 160, 3), 120, np.uint8)
    assert (mirror.dress(background) == background).all() and not mirror.dressed
    assert (mirror.dress(cv2.cvtColor(background, cv2.COLOR_RGB2RGBA)) == background).all()
    with pytest.raises(TryOnError, match="must be uint8"):
        mirror.dress(background / 255)


def test_a_video_without_a_person_is_an_error_and_leaves_no_file(pipe, outfit, tmp_path):
    clip = write_video(tmp_path / "wall.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 3)
    with pytest.raises(TryOnError, match=r"No person was found in wall\.mp4"):
        pipe.video(clip, outfit, tmp_path / "out.mp4")
    assert list(tmp_path.iterdir()) == [clip]


def test_stopping_midway_leaves_no_file_and_no_thread(pipe, outfit, tmp_path):
    threads = set(threading.enumerate())
    steps = pipe.video_steps(CLIP, outfit, tmp_path / "out.mp4")
    next(steps)
    steps.close()
    assert not list(tmp_path.iterdir())
    assert set(threading.enumerate()) <= threads
