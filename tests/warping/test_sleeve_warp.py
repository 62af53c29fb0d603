"""Sleeves on raised and bent arms."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hf_tryon.body.anthropometry import ELBOW_CM
from hf_tryon.body.limb_coordinates import compute_arm_coordinates
from hf_tryon.body.skeleton import measure_abduction_degrees
from hf_tryon.warping.sleeve_warp import warp_sleeve
from hf_tryon.warping.underarm import attach_underarm
from tests.garment.drawn_figures import BLUE, GREEN, draw_figure, fit_body


def pose_arm(upper_direction, forearm_direction):
    """Return a body with its arm at +x along two unit vectors, and the two segments of that arm."""
    body = fit_body(*draw_figure(trousers=BLUE, shirt=GREEN))[1]
    bones = np.array([(0, 0), upper_direction, forearm_direction, forearm_direction]) * [[0], [29], [24], [9]]
    offsets = body.arm_joints[1, 0] + bones.cumsum(0) - body.skeleton.arm_joints[1]
    body = replace(body, arms=[body.arms[0], replace(body.arms[1], joint_offsets=offsets)])
    limbs = [limb for limb in compute_arm_coordinates(body, 4) if limb.side == 1]
    return body, *sorted(limbs, key=lambda limb: limb.is_forearm)


@pytest.mark.parametrize(("elbow", "expected"), [((0, 9), 0), ((-5, 9), 0), ((9, 9), 45), ((9, 0), 90), ((0, -9), 180)])
def test_abduction_is_the_same_on_both_sides(elbow, expected):
    joints = np.array([(0, 0), elbow])
    assert measure_abduction_degrees(joints, 1) == pytest.approx(expected)
    assert measure_abduction_degrees(joints * (-1, 1), 0) == pytest.approx(expected)


def test_a_sleeve_on_a_horizontal_arm_reaches_the_armpit(example_garment):
    body, limb, _ = pose_arm((1, 0), (1, 0))
    x, y = body.grid_cm[limb.window]
    shoulder_x, shoulder_y = body.arm_joints[1, 0]
    is_armpit = ((x - shoulder_x - 2).abs() < 1) & ((y - shoulder_y - 4).abs() < 1)
    limb = attach_underarm(body, limb, example_garment.top.sleeves[1])
    assert warp_sleeve(body, example_garment.top, limb)[3][is_armpit].mean() > 0.5


@pytest.mark.parametrize("forearm_direction", [(-1, 0), (1, 0)])
def test_both_segments_of_a_bent_arm_agree_where_they_are_blended(forearm_direction):
    body, upper_arm, forearm = pose_arm((0, 1), forearm_direction)
    positions = torch.zeros_like(body.image[:1])
    positions[upper_arm.window] = upper_arm.axial_position + upper_arm.fan_shift
    is_blended = (forearm.miter_weight - 0.5).abs() < 0.45
    is_blended &= (forearm.lateral_offset.abs() < forearm.radius) & (forearm.axial_position < ELBOW_CM + 10)
    assert is_blended.sum() > 10
    assert (positions[forearm.window] - forearm.axial_position - forearm.fan_shift)[is_blended].abs().mean() < 1
