"""Outerwear, and the part of a coat or a dress that is retained under a new top."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from hf_tryon import TryOnError
from hf_tryon.body.human_parsing import OUTERWEAR_CHANNEL
from hf_tryon.body.landmarks import ELBOWS, SHOULDERS
from hf_tryon.body.segmentation import Region, Segmentation
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.models.parser import LABELS

ARM_JOINTS = np.array([[[side * 16, y] for y in (0, 29, 54, 62)] for side in (-1, 1)], float)
SKELETON = Skeleton(np.array([30.0, 24]), np.eye(2), ARM_JOINTS, np.array([0, -18.0]), np.ones(2), 0)  # 1 px per cm


@pytest.mark.parametrize(
    ("upper_label", "hem_row", "lower_label", "is_truncated", "expected_hip_region"),
    [
        ("top", 88, "trousers", True, Region.GARMENT),
        ("top", 96, "leg", True, Region.GARMENT),
        ("top", 96, "dress", True, Region.GARMENT),
        ("top", 110, "leg", False, Region.GARMENT),
        ("top", 110, "leg", True, Region.BELOW_GARMENT),
        ("dress", 96, "leg", True, Region.BELOW_GARMENT),
    ],
)
def test_only_a_dress_or_a_truncated_coat_is_retained(
    upper_label, hem_row, lower_label, is_truncated, expected_hip_region
):
    labels = torch.zeros(110, 60, dtype=torch.long)
    labels[20:hem_row, 14:46] = LABELS.index(upper_label)
    labels[hem_row:, 14:46] = LABELS.index(lower_label)
    probabilities = F.one_hot(labels, len(LABELS) + 1).permute(2, 0, 1).float()
    segmentation = Segmentation.from_class_probabilities(probabilities, SKELETON, np.array([60.0, 110]), is_truncated)
    chest, hip, thigh = segmentation.sample_labels(SKELETON.to_px(np.array([[[0, 20], [0, 55], [0, 80]]])))[0][0]
    assert (chest, hip) == (Region.GARMENT, expected_hip_region)
    assert hem_row == 110 or thigh == Region.BELOW_GARMENT


def test_the_hips_under_a_removed_coat_are_clothed(pipe, data):
    person = pipe.person(data / "eval/shop/00.webp")  # a gray coat over bare legs
    result = np.asarray(pipe.photo(person, data / "eval/products/shop_15.webp", "top").image)
    body = person.get_body()
    points_cm = np.array([[x, y] for x in (-8, 0, 8) for y in (54, 58)])
    points = body.box.origin + body.skeleton.to_px(points_cm) * body.box.size / body.segmentation.image_size
    columns, rows = points.astype(int).T
    assert person.image[rows, columns].mean() > 80
    assert np.abs(result[rows, columns] - np.array([36, 50, 72])).max() < 20  # denim


def test_a_jacket_is_outerwear_and_the_sweater_under_it_is_not(pipe, data):
    parsing = pipe.parse(data / "eval/shop/02.webp")
    chest = parsing.pose.get_midpoint(SHOULDERS) + np.array([0, 15 * parsing.pose.px_per_cm])
    columns, rows = np.array([chest, *parsing.pose.points[ELBOWS]]).astype(int).T
    assert parsing.mask("top")[rows, columns].all()
    assert parsing.mask("outerwear")[rows, columns].tolist() == [False, True, True]
    with pytest.raises(TryOnError, match="no outerwear output"):
        replace(parsing, probabilities=parsing.probabilities[:OUTERWEAR_CHANNEL]).mask("outerwear")


def test_trousers_of_the_color_of_the_top_leave_no_remnant_in_front_of_a_new_skirt(pipe, data):
    body = pipe.person(data / "eval/studio/03975_00.webp").get_body(include_legs=True)
    x_cm, y_cm = body.segmentation_grid_cm
    occluder = body.segmentation.focus_on_lower_garment().probabilities[Region.OCCLUDER]
    assert occluder[(x_cm.abs() < 10) & (y_cm > 45) & (y_cm < 70)].mean() < 0.03
