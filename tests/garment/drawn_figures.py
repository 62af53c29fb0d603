"""Drawn people whose pose and segmentation are known exactly."""

from dataclasses import replace

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.landmarks import (
    ANKLES,
    EARS,
    ELBOWS,
    HIPS,
    INDEX_FINGERS,
    KNEES,
    LITTLE_FINGERS,
    SHOULDERS,
    TOES,
    WRISTS,
)
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.garment.extraction import extract_worn_outfit
from hf_tryon.garment.source import SLEEVE_PANEL_SIZE_CM
from hf_tryon.garment.structures import Panel
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages

PX_PER_CM, ORIGIN, SIZE = (
    2,
    np.array([42, 34]),
    (84, 186),
)  # the origin is between the shoulders; origin and size are in cm
BACKGROUND, SKIN, SHOE = (235, 235, 235), (200, 150, 120), (90, 90, 90)
RED, GREEN, BLUE, BLACK = (200, 30, 30), (30, 170, 60), (30, 50, 190), (15, 15, 15)
JOINTS = [
    (EARS, 7, -18),
    (SHOULDERS, 16.5, 0),
    (ELBOWS, 23, 28),
    (WRISTS, 27, 52),
    (INDEX_FINGERS, 28, 61),
    (LITTLE_FINGERS, 28, 61),
    (HIPS, 9, 49),
    (KNEES, 11, 91),
    (ANKLES, 13, 131),
    (TOES, 14, 140),
]
# The right half of each garment, as (x, y) in body coordinates.
GARMENT_SHAPES = {
    "top": ("top", [(0, -4), (6, -9), (19, -3), (15, 14), (14, 39), (0, 39)]),
    "shirt": ("top", [(0, -4), (6, -9), (19, -3), (15, 14), (16, 39), (18, 54), (0, 54)]),
    "crop_top": ("top", [(0, -4), (6, -9), (19, -3), (15, 14), (14, 28), (0, 28)]),
    "open_vest": ("top", [(9, 54), (9, -7), (19, -3), (15, 14), (16, 39), (18, 54)]),
    "dress": ("dress", [(0, -4), (6, -9), (19, -3), (15, 14), (14, 36), (26, 84), (0, 84)]),
    "trousers": ("trousers", [(0, 37), (14, 37), (18, 52), (19, 130), (7, 130), (1, 60), (0, 58)]),
    "shorts": ("trousers", [(0, 37), (14, 37), (18, 52), (19, 74), (2, 74), (0, 58)]),
    "skirt": ("skirt", [(0, 37), (14, 37), (18, 50), (30, 100), (0, 100)]),
}
BODY_SHAPES = [
    ("leg", SKIN, [(0, 40), (14, 40), (17, 52), (16, 91), (17, 104), (16, 133), (10, 133), (6, 104), (6, 91), (0, 58)]),
    ("shoes", SHOE, [(9, 132), (17, 132), (19, 143), (9, 143)]),
    ("arm", SKIN, [(14, -3), (21, -2), (27, 28), (30, 53), (24, 53), (19, 29)]),
    ("hand", SKIN, [(24, 53), (30, 53), (31, 66), (25, 66)]),
    ("neck", SKIN, [(0, -14), (5, -14), (6, -9), (18, -3), (14, 14), (13, 40), (0, 40)]),
    ("face", SKIN, [(0, -29), (7, -27), (6, -13), (0, -12)]),
]


def to_px(points):
    return PX_PER_CM * (np.array(points) + ORIGIN)


def draw_figure(rows_cm=SIZE[1], **clothes):
    """Return the image, pose and class probabilities of a person in `clothes`, which map shapes to colors."""
    image = np.full((PX_PER_CM * SIZE[1], PX_PER_CM * SIZE[0], 3), BACKGROUND, np.uint8)
    labels = np.zeros(image.shape[:2], np.uint8)
    worn = [(GARMENT_SHAPES[name][0], color, GARMENT_SHAPES[name][1]) for name, color in clothes.items()]
    for label, color, half in BODY_SHAPES[:3] + BODY_SHAPES[4:] + worn + BODY_SHAPES[3:4]:
        for side in (-1, 1):
            shape = [to_px(np.array(half) * (side, 1)).astype(np.int32)]
            cv2.fillPoly(image, shape, color), cv2.fillPoly(labels, shape, LABELS.index(label))
    image, labels = image[: PX_PER_CM * rows_cm], torch.from_numpy(labels[: PX_PER_CM * rows_cm]).long()
    probabilities = F.one_hot(labels, len(LABELS) + 1).permute(2, 0, 1).float()
    probabilities[-1] = probabilities[LABELS.index("arm")] + probabilities[LABELS.index("hand")]
    points = np.zeros((39, 2))
    for pair, x, y in JOINTS:
        points[pair] = [[-x, y], [x, y]]
    return image, Pose(to_px(points), np.pad(points, ((0, 0), (0, 1))), np.ones(39), 1), F.avg_pool2d(probabilities, 2)


def fit_body(image, pose, probabilities):
    return image, Body.from_class_probabilities(image, pose, BoundingBox.from_shape(image.shape), probabilities)


def extract_drawn_outfit(category="auto", **clothes):
    return extract_worn_outfit(*fit_body(*draw_figure(**clothes)), "model.jpg", category)


def render_on_figure(outfit, **clothes):
    image, body = fit_body(*draw_figure(**clothes))
    return render_outfit(body, outfit, SceneAppearance.from_image(image, body), Stages()).paste_into(image)


def classify_colors(image, *points_cm):
    """Return the nearest palette color at each point."""
    palette = [BACKGROUND, SKIN, SHOE, RED, GREEN, BLUE, BLACK]
    pixels = [image[y, x].astype(float) for x, y in to_px(points_cm)]
    return [palette[np.linalg.norm(np.array(palette) - pixel, axis=1).argmin()] for pixel in pixels]


def create_sleeves(outfit, end_cm):
    pixels = torch.ones(5, *SLEEVE_PANEL_SIZE_CM[::-1])
    pixels[3:, end_cm - int(ARM_POSITIONS_CM[0]) :] = 0
    cloth = Panel(pixels, np.array([-SLEEVE_PANEL_SIZE_CM[0] / 2, ARM_POSITIONS_CM[0]]), SLEEVE_PANEL_SIZE_CM)
    return tuple(replace(sleeve, cloth=cloth) for sleeve in outfit.top.sleeves)
