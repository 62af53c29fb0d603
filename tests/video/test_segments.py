"""Which keyframes an intermediate frame is propagated from."""

import numpy as np
import pytest

from hf_tryon.media import Frame
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.optical_flow import FlowField
from hf_tryon.video.keyframes import Keyframe
from hf_tryon.video.segments import FrameSegment, propagate_keyframes
from hf_tryon.video.tracking import TrackingResult

IMAGE = np.full((48, 48, 3), 128, np.uint8)
BOX = BoundingBox.from_shape(IMAGE.shape)


def create_segment(time_s, gray_level, intermediates=(), motion_cm=0, image=IMAGE):
    masks = (np.ones((48, 48), np.float32),) * 5
    keyframe = Keyframe(image, np.full_like(IMAGE, gray_level), BOX, masks, np.full((3, 2), 24.0), px_per_cm=1)
    end = TrackingResult(Frame(image, time_s, 1), motion_cm=motion_cm)
    return FrameSegment(list(intermediates), end, keyframe=keyframe)


@pytest.mark.parametrize(("motion_cm", "expected_level"), [(6, 44), (30, 40)])
def test_a_frame_before_a_jump_uses_the_earlier_keyframe_only(motion_cm, expected_level):
    intermediate = TrackingResult(Frame(IMAGE, 1, 1), motion=FlowField.from_images(IMAGE, IMAGE, BOX))
    segments = [create_segment(0, 40), create_segment(4, 56, [intermediate], motion_cm)]
    levels = [frame.rgb[24, 24, 0] for frame, _ in propagate_keyframes(segments)]
    assert levels == [40, pytest.approx(expected_level, abs=1), 56]


def test_pixels_in_which_the_keyframes_differ_fade_only_in_the_middle_of_the_interval():
    motion = FlowField.from_images(IMAGE, IMAGE, BOX)
    intermediates = [TrackingResult(Frame(IMAGE, time_s, 1), motion=motion) for time_s in (1, 2, 3)]
    segments = [create_segment(0, 40), create_segment(4, 40, intermediates)]
    segments[1].keyframe.rendered[20:28, 20:28] = 200
    levels = [frame.rgb[24, 24, 0] for frame, _ in propagate_keyframes(segments)]
    assert levels == pytest.approx([40, 40, 120, 200, 200], abs=2)


def test_misaligned_keyframes_are_not_blended_and_each_frame_uses_the_more_similar_one():
    noise = np.random.default_rng(0).integers(-9, 10, IMAGE.shape)
    images = [(IMAGE + index * noise).astype(np.uint8) for index in range(4)]
    intermediates = [
        TrackingResult(Frame(images[index], index, 1), motion=FlowField.from_images(images[index], IMAGE, BOX))
        for index in (1, 2)
    ]
    segments = [create_segment(0, 40), create_segment(3, 200, intermediates, image=images[3])]
    levels = [frame.rgb[24, 24, 0] for frame, _ in propagate_keyframes(segments)]
    assert levels == pytest.approx([40, 40, 200, 200], abs=2)


@pytest.mark.parametrize(("intermediate_count", "expected"), [(0, True), (9, False)])
def test_the_same_motion_is_fast_only_in_a_short_segment(intermediate_count, expected):
    assert create_segment(0, 40, [None] * intermediate_count, motion_cm=5).has_fast_motion == expected
