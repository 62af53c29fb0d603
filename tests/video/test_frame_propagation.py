"""Warping only the edited part of a keyframe."""

import cv2
import numpy as np
import pytest

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.optical_flow import FlowField
from hf_tryon.video.frame_propagation import propagate_keyframe
from hf_tryon.video.keyframes import Keyframe
from hf_tryon.video.memory_bank import MemoryState

SHIFT_PX = 3


@pytest.mark.parametrize("px_per_cm", [4, 16])
@pytest.mark.parametrize("side", [60, 250])
def test_the_edit_follows_the_motion_and_distant_pixels_are_unchanged(side, px_per_cm):
    noise = np.random.default_rng(0).random((side + 9, side + 20, 3), np.float32)
    image = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 3), None, 0, 200, cv2.NORM_MINMAX, cv2.CV_8U)
    box = BoundingBox(7, 5, side + 7, side + 5)
    edit = np.zeros((side, side), np.float32)
    edit[side // 3 : -side // 3, side // 3 : -side // 3] = 1
    rendered = image.copy()
    rendered[box.slices][edit > 0] += 50
    masks = edit, edit, edit, 0 * edit, np.ones_like(edit)
    keyframe = Keyframe(image, rendered, box, masks, np.zeros((3, 2)), px_per_cm).crop_to_box(box)

    frame, expected = (np.roll(array, SHIFT_PX, axis=1) for array in (image, rendered))
    result = propagate_keyframe(keyframe, frame, FlowField.from_images(frame, image, box))
    is_edited = (expected != frame).any(2).astype(np.uint8)
    kernel = np.ones((side // 10,) * 2)
    assert cv2.absdiff(result, expected)[cv2.erode(is_edited, kernel) > 0].mean() < 1.5
    assert (result == frame)[cv2.dilate(is_edited, kernel) == 0].all()


def test_propagated_and_remembered_pixels_follow_the_exposure_of_the_unedited_ones():
    image, rendered = (np.full((48, 48, 3), level, np.uint8) for level in (100, 200))
    edit = np.pad(np.ones((36, 36), np.float32), 6)
    frame, box = image - 6, BoundingBox.from_shape(image.shape)
    frame[edit > 0] = 104  # the old top has turned toward the light
    keyframe = Keyframe(image, rendered, box, (edit,) * 5, np.zeros((3, 2)), 1)
    propagated = propagate_keyframe(keyframe.crop_to_box(box), frame, FlowField.from_images(frame, image, box))
    thumbnail = np.dstack([rendered, 255 * edit.astype(np.uint8)])
    memory = MemoryState(box, rendered, image, [thumbnail]).warp_to_frame(box, frame, thumbnail, (48, 48))
    for result in (propagated, memory.last_result, memory.thumbnails[0]):
        assert result[24, 24, :3].tolist() == [188] * 3
