"""The background behind a person, accumulated from earlier frames of a static camera."""

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.ops.optical_flow import MISMATCH_RESIDUAL, compute_color_difference

SUBSAMPLED = np.s_[::4, ::4]
PERSON_MARGIN_CM = 2.5  # for motion blur and parser errors
MAX_CHANGED_FRACTION = 0.04  # of the background; more means that the camera has moved
FEATHER_CM = 0.8


class BackgroundModel:
    """One background image, updated with the keyframes of a shot in order. It is cleared when the camera moves."""

    def __init__(self) -> None:
        self.image = np.zeros((0, 0, 3), np.uint8)
        self.known: np.ndarray = np.zeros((0, 0), np.uint8)

    def add_frame(self, frame: np.ndarray, body: Body) -> Tensor | None:
        """Add `frame`, and return the earlier background as RGBA (4, H, W) over `body.image`, if any is now hidden."""
        if self.image.shape != frame.shape:
            self.image = np.zeros_like(frame)
            self.known = np.zeros(frame.shape[:2], np.uint8)
        background, known, crop = (array[body.box.slices] for array in (self.image, self.known, frame))
        visible = _find_visible_background(body)
        has_changed = compute_color_difference(background[SUBSAMPLED], crop[SUBSAMPLED]) > MISMATCH_RESIDUAL
        is_comparable = (known[SUBSAMPLED] & visible[SUBSAMPLED]) > 0
        if has_changed[is_comparable].sum() >= MAX_CHANGED_FRACTION * is_comparable.sum():
            self.known[:] = 0
        layer = _create_layer(background, known, body) if (known[SUBSAMPLED] > visible[SUBSAMPLED]).any() else None
        cv2.copyTo(crop, visible, background)
        known |= visible
        # A passer-by, or a hand that the parser missed, has changed these pixels. Either observation may be wrong.
        changed = dilate_array(has_changed & is_comparable, 1).view(np.uint8) * 255
        known &= ~np.asarray(cv2.resize(changed, known.shape[::-1]), np.uint8)
        return layer


def _create_layer(background: np.ndarray, known: np.ndarray, body: Body) -> Tensor:
    height, width = body.image.shape[1:]
    rgba = BoundingBox.from_shape(known.shape).crop_and_resize(cv2.merge([background, known]), width, height)
    color, alpha = to_tensor(rgba, body.image.device).split([3, 1])
    return torch.cat([color, linear_step(gaussian_blur(alpha, FEATHER_CM * body.px_per_cm), 0.6, 1) * (alpha > 0.99)])


def _find_visible_background(body: Body) -> np.ndarray:
    """uint8 mask over `body.box`, 255 on the background."""
    mask = (body.segmentation.probabilities[Region.BACKGROUND] > 0.9).byte().cpu().numpy() * 255
    margin = round(PERSON_MARGIN_CM * body.px_per_cm * mask.shape[1] / body.image.shape[2])
    mask = cv2.erode(mask, np.ones((2 * margin + 1,) * 2))
    return cv2.resize(mask, body.box.size.astype(int).tolist(), interpolation=cv2.INTER_NEAREST)
