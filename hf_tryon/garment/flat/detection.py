"""Detection of a garment in a flat image: its class, alpha, parts and keypoints."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from hf_tryon.body.anthropometry import SIDE_SIGNS
from hf_tryon.garment.flat.matting import estimate_alpha
from hf_tryon.models.flat import KINDS, MARKS, FlatOutput
from hf_tryon.models.loading import Networks
from hf_tryon.models.parser import CELL_SIZE_PX
from hf_tryon.models.parser.encoder import encode
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.masks import get_mask_bounds, select_largest_component
from hf_tryon.ops.resampling import resize_image, rotate_array

CROP_MARGIN = 0.06  # of the garment's longer side
MAX_ASPECT_DISTORTION = 1.3  # of the model's training images
CROP_SIDE_RANGE_PX = 560, 1100  # of the longer side
MIN_IMAGE_FRACTION = 0.004
MIN_CROP_FRACTION = 0.03
MIN_STUDIO_LEVEL = 0.75
MAX_STUDIO_DEVIATION = 0.03
SHADOW_DEPTH_FRACTION = 0.03  # of the crop's height
MIN_SHADOW_CONTRAST = 0.04  # of the background below the garment against the background above it
MIN_SLEEVE_LOGIT = 2  # the model is less certain of the edge of an armhole
MIN_SLEEVE_FRACTION = 0.015  # of the garment's area
MAX_SIDE_SLOPE = 0.3  # an outline that widens faster than this is still the armhole

# Terms of the orientation score.
TORSO_KEYPOINT_COUNT = 6  # neck, shoulders and armpits
TYPICAL_SHARPNESS = -1.4  # log of a keypoint's peak weight; used for lower garments, which have no keypoints
SLOPE_PENALTY = 5
UNROTATED_SCORE_BONUS = 0.25
CONCLUSIVE_SCORE = -1.35  # no other rotation is tried


@dataclass(frozen=True)
class FlatDetection:
    """A crop around one garment.

    Attributes:
        image: (3, H, W).
        alpha: (1, H, W) of the garment.
        sleeve_logits: (1, h, w).
        inside_logits: (1, h, w) of the inside of the collar, which the wearer's neck hides.
        keypoints: For each name, the (2, 2) left and right points in pixels.
        probabilities: For each class of the model.
        frame_mask: (1, H, W), 1 inside the uncropped image.
        outerwear_probability: None if the model does not predict it.
    """

    image: Tensor
    alpha: Tensor
    sleeve_logits: Tensor
    inside_logits: Tensor
    keypoints: dict[str, np.ndarray]
    probabilities: dict[str, float]
    frame_mask: Tensor
    outerwear_probability: float | None

    @property
    def size(self) -> np.ndarray:
        """Width and height in pixels."""
        return np.array(self.image.shape[:0:-1], float)

    @cached_property
    def has_studio_background(self) -> bool:
        """Whether the background is light and uniform."""
        background = self.image[:, ::4, ::4][:, self.alpha[0, ::4, ::4] < 0.01]
        if not background.numel():
            return True
        median = background.median(1, keepdim=True).values
        return bool(median.min() > MIN_STUDIO_LEVEL and (background - median).abs().median() < MAX_STUDIO_DEVIATION)

    @cached_property
    def casts_shadow(self) -> bool:
        """Whether the garment lies on a surface. One on a ghost mannequin is cut out and has no shadow."""
        depth = round(SHADOW_DEPTH_FRACTION * self.size[1])
        is_background = self.alpha[0] < 0.01
        below, above = (
            self.image[:, is_background & (self.alpha[0].roll(shift, 0) > 0.5)] for shift in (depth, -depth)
        )
        return bool(above.nanmedian() - below.nanmedian() > MIN_SHADOW_CONTRAST)

    @cached_property
    def has_sleeves(self) -> bool:
        alpha = resize_image(self.alpha, self.sleeve_logits.shape[1:])
        return bool((alpha * (self.sleeve_logits > MIN_SLEEVE_LOGIT)).sum() > MIN_SLEEVE_FRACTION * alpha.sum())

    @cached_property
    def torso_points(self) -> np.ndarray:
        """(N, 2) pixel coordinates of a coarse grid over the garment without its sleeves. N is at least 1."""
        size = self.sleeve_logits.shape[1:]
        torso = (resize_image(self.alpha, size) * (self.sleeve_logits < 0))[0].cpu().numpy()
        return (np.argwhere(torso >= min(0.5, torso.max()))[:, ::-1] + 0.5) * self.size / size[::-1]

    @cached_property
    def axes(self) -> np.ndarray:
        """(2, 2) unit vectors across and down the garment."""
        lateral = np.diff([self.keypoints[name] for name in ("neck", "shoulder", "armpit")], axis=1).sum((0, 1))
        down = self.torso_points.mean(0) - self.keypoints["neck"].mean(0)
        angle = (np.arctan2(lateral[1], lateral[0]) + np.arctan2(-down[0], down[1])) / 2
        angle -= 0.02 * np.tanh(angle / 0.02)  # a product photo is straighter than the model can measure
        return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


@torch.inference_mode()
def encode_image(networks: Networks, image: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return the model's inputs for the whole of a uint8 `image` (H, W, 3): its pixels and the encoder's features."""
    config = networks.trained["flat"].config
    width, height = config.columns * CELL_SIZE_PX, config.rows * CELL_SIZE_PX
    resized = BoundingBox.from_shape(image.shape).crop_and_resize(image, width, height)
    pixel_values = to_tensor(resized, networks.trained["flat"].device)[None]
    return pixel_values, encode(networks.encoder, networks.parser.config, pixel_values)


@torch.inference_mode()
def run_flat_model(networks: Networks, image: np.ndarray) -> FlatOutput:
    return networks.trained["flat"](*encode_image(networks, image))


def find_upright_rotation(networks: Networks, image: np.ndarray, output: FlatOutput) -> tuple[int, FlatOutput]:
    """Return the counterclockwise quarter turns that make the garment in `image` upright, and the output for them.

    `output` is the result of `run_flat_model` for `image`.
    """
    best_turns, best_score = 0, _score_orientation(output) + UNROTATED_SCORE_BONUS
    for quarter_turns in (1, 3, 2) if best_score < CONCLUSIVE_SCORE else ():
        candidate = run_flat_model(networks, rotate_array(image, quarter_turns))
        if (score := _score_orientation(candidate)) > best_score:
            best_turns, best_score, output = quarter_turns, score, candidate
    return best_turns, output


def _score_orientation(output: FlatOutput) -> float:
    """On an upright garment, as in training, the model's class is certain and its keypoints sharp and level."""
    probabilities = get_class_probabilities(output)
    upper = probabilities["top"] + probabilities["dress"]
    lower = max(probabilities["trousers"], probabilities["skirt"])
    total = upper + probabilities["trousers"] + probabilities["skirt"]
    sharpness = float(output.votes[0, :TORSO_KEYPOINT_COUNT].amax(1).mean()) if upper > lower else TYPICAL_SHARPNESS
    left_y, right_y = output.marks[0, :TORSO_KEYPOINT_COUNT, 1].reshape(-1, 2).T
    tilt = float((left_y - right_y).abs().mean())
    return math.log((max(upper, lower) + 1e-6) / (total + 1e-6)) + sharpness - SLOPE_PENALTY * tilt


def get_class_probabilities(*outputs: FlatOutput) -> dict[str, float]:
    """Return the softmax of the mean class logits of `outputs`."""
    return dict(zip(KINDS, torch.cat([output.kinds for output in outputs]).mean(0).softmax(0).tolist(), strict=True))


@torch.inference_mode()
def detect_flat_garment(
    networks: Networks, image: np.ndarray, alpha: np.ndarray | None, coarse_output: FlatOutput
) -> FlatDetection | None:
    """Run the model again on a crop around the garment. Returns None if there is none.

    Args:
        image: uint8 (H, W, 3).
        alpha: uint8 (H, W) transparency of the image file, which replaces the model's mask.
        coarse_output: The result of `run_flat_model` for `image`.
    """
    mask = select_largest_component(coarse_output.masks[0, 0].cpu().numpy() > 0 if alpha is None else alpha > 127)
    if mask.sum() < (MIN_IMAGE_FRACTION * mask.size if alpha is None else 9):
        return None
    corners = np.reshape(get_mask_bounds(mask), (2, 2)).cumsum(0) * np.divide(image.shape[1::-1], mask.shape[::-1])
    crop = _crop_around(image, corners, "edge")
    output = run_flat_model(networks, crop)
    garment_logits, sleeve_logits, inside_logits = output.masks[0].split(1)
    pixels = to_tensor(crop, garment_logits.device)
    opacity = np.full(image.shape[:2], 255, np.uint8) if alpha is None else alpha
    matte = to_tensor(_crop_around(opacity[..., None].repeat(3, 2), corners, "constant"), pixels.device)[:1]
    frame_mask = matte if alpha is None else torch.ones_like(matte)
    if alpha is None:
        matte = matte * estimate_alpha(pixels, garment_logits)
    if matte.mean() < MIN_CROP_FRACTION:
        return None
    points_px = output.marks[0].cpu().numpy().reshape(-1, 2, 2).astype(float) * crop.shape[1::-1]
    keypoints = dict(zip(MARKS, points_px, strict=True))
    probabilities = get_class_probabilities(output, coarse_output)
    outerwear_probability = None if output.outerwear_logit is None else float(output.outerwear_logit.sigmoid())
    detection = FlatDetection(
        pixels, matte, sleeve_logits, inside_logits, keypoints, probabilities, frame_mask, outerwear_probability
    )
    return detection if detection.has_sleeves else _snap_armpits_to_outline(detection)


def _snap_armpits_to_outline(detection: FlatDetection) -> FlatDetection:
    """Without sleeves, an armpit is on the outline, at the corner between the armhole and the side."""
    origin = detection.keypoints["neck"].mean(0)
    points = (np.argwhere(detection.alpha[0].cpu().numpy() > 0.5)[:, ::-1] - origin) @ detection.axes.T
    armpits = (detection.keypoints["armpit"] - origin) @ detection.axes.T
    depth = armpits[:, 1].mean()
    candidates = points[(points[:, 1] >= depth) & (points[:, 1] < 1.3 * depth)]
    if not len(candidates):
        return detection
    corners = candidates[(candidates @ [SIDE_SIGNS, [-MAX_SIDE_SLOPE] * 2]).argmax(0)]
    return replace(detection, keypoints=detection.keypoints | {"armpit": corners @ detection.axes + origin})


def _crop_around(image: np.ndarray, corners: np.ndarray, padding_mode: Literal["edge", "constant"]) -> np.ndarray:
    """Crop to `corners` (2, 2) with a margin, at about the model's aspect ratio."""
    size = corners[1] - corners[0]
    size = size + 2 * CROP_MARGIN * size.max()
    size = np.maximum(size, size[::-1] * (0.8, 1.25) / MAX_ASPECT_DISTORTION)
    start, end = (np.round(corners.mean(0) + sign * size / 2).astype(int)[::-1] for sign in (-1, 1))
    padding = np.stack([-start, end - image.shape[:2]], 1).clip(0)
    crop = np.pad(image[max(start[0], 0) : end[0], max(start[1], 0) : end[1]], [*padding, (0, 0)], padding_mode)
    scale = np.clip(size.max(), *CROP_SIDE_RANGE_PX) / size.max()
    width, height = (round(side * scale) for side in crop.shape[1::-1])
    return np.array(Image.fromarray(crop).resize((width, height), Image.Resampling.BICUBIC))
