"""The background that earlier keyframes showed."""

from types import SimpleNamespace

import numpy as np
import torch

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.video.background_model import BackgroundModel

WALL = np.full((96, 96, 3), 200, np.uint8)


def create_body(person_row_count):
    segmentation = SimpleNamespace(probabilities=torch.ones(1, 96, 96))
    segmentation.probabilities[:, :person_row_count] = 0
    box = BoundingBox.from_shape(WALL.shape)
    return SimpleNamespace(box=box, image=torch.zeros(3, 96, 96), segmentation=segmentation, px_per_cm=1)


def test_a_hand_that_was_parsed_as_background_is_not_stored():
    with_hand = WALL.copy()
    with_hand[40:52, 40:52] = 90
    model = BackgroundModel()
    for frame in (WALL, with_hand):
        model.add_frame(frame, create_body(0))
    alpha = model.add_frame(WALL, create_body(64))[3]
    assert alpha[40:52, 40:52].max() == 0
    assert alpha[:24].min() > 0.99
