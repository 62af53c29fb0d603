"""The mapping from each pixel of a target arm to a point on a sleeve panel."""

import math

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ARMPIT_Y_CM, ELBOW_CM, SIDE_SIGNS
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import MAX_SLEEVE_RADIUS_CM, ArmSegmentCoordinates
from hf_tryon.body.segmentation import select_regions
from hf_tryon.body.torso_fitting import TORSO_REGIONS
from hf_tryon.garment.outline import antialias_edge
from hf_tryon.garment.structures import Panel, Sleeve, UpperGarment
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.warping.folds import apply_fold_shading, sample_folds

PROFILE_SIGMA_CM = 2.5
TAUT_ELBOW_RANGE_CM = 6, 1  # from a bent elbow, over which its point pulls the folds flat
MIN_INNER_EASE_CM = 0.4  # that a sleeve keeps in front of the torso
OCCLUSION_OFFSETS_CM = np.linspace(-10, 2, 49)  # from the arm's center, at which the torso is searched for
HANGING_COSINE_RANGE = 0.6, 0.85  # of an arm against the spine, and of the yaw
# By axial position: how much of the chest the parser labels as sleeve, and the width of the blend into the yoke.
SLEEVE_LABEL_BIAS_CM = [16, 32], [2.2, 0.6]
ARMPIT_SOFTNESS_CM = [6, 14], [1.2, 0]
GRAVITY_SAG_FRACTION = 0.75  # of its ease, by which a sleeve drops onto a horizontal arm


def warp_sleeve(body: Body, garment: UpperGarment, limb: ArmSegmentCoordinates, folds: Panel | None = None) -> Tensor:
    """Return the (5, h, w) color, alpha and coverage over `limb.window` of the sleeve, which `garment` must have.

    The sleeve stretches around the target's arm, and keeps its own ease beyond that.
    """
    sleeve, size_edit = garment.sleeves[limb.side], garment.size_edit
    assert sleeve.cloth is not None
    arm_radius = body.arms[limb.side].radius
    position = outline_position = texture_position = limb.axial_position + limb.fan_shift
    growth_cm = torch.zeros_like(outline_position)
    if size_edit:
        outline_position, texture_position = (
            interpolate_1d(position, *size_edit.grade.get_sleeve_knots(limb.side, size_edit.cuffs[limb.side], outline))
            for outline in (True, False)
        )
        growth_cm = (limb.radius - interpolate_1d(outline_position, ARM_POSITIONS_CM, arm_radius)).clamp_(min=0)
        growth_cm += limb.sample_profile(_smooth_profile(size_edit.grade.sleeves[limb.side]))
    growth_cm += interpolate_1d(outline_position, ARM_POSITIONS_CM, _smooth_profile(arm_radius - sleeve.arm_radius))
    offset = limb.lateral_offset - growth_cm * (limb.lateral_offset / limb.radius).clamp(-1, 1)
    if garment.is_flat:  # a worn sleeve already hangs
        offset -= limb.sample_profile(_compute_sag(sleeve, body, limb.side))
    from_elbow_cm = (limb.axial_position - ELBOW_CM) * (1 if limb.is_forearm else -1)
    fold_amplitude = 1 - limb.bend_weight * linear_step(from_elbow_cm, *TAUT_ELBOW_RANGE_CM)
    points, shading = sample_folds(folds, torch.cat([offset, outline_position]), body.px_per_cm, fold_amplitude)
    pixels = sleeve.cloth.sample(points, body.px_per_cm)
    if size_edit:
        points[1:] += texture_position - outline_position
        pixels[:3] = sleeve.cloth.sample(points, body.px_per_cm)[:3]
    apply_fold_shading(pixels[:3], shading)
    pixels[3:] *= limb.weight
    pixels[3:4] *= limb.miter_weight
    return pixels


def _compute_sag(sleeve: Sleeve, body: Body, side: int) -> np.ndarray:
    """Return the lateral shift in cm, at `ARM_POSITIONS_CM`, that rests the sleeve's upper edge on the arm."""
    angle = body.skeleton.gravity_angle
    lateral_gravity = body.arm_axes[side].normals @ (math.sin(angle), math.cos(angle))
    upper_ease = np.where(lateral_gravity > 0, *sleeve.ease)
    return _smooth_profile(GRAVITY_SAG_FRACTION * lateral_gravity * upper_ease)


def find_occluded_side(body: Body, limb: ArmSegmentCoordinates, cuff_cm: float) -> Tensor:
    """Return the mask (1, h, w) of the inner side of a hanging `limb` that is behind the torso in the photo.

    Below `cuff_cm`, the axial position at which the new sleeve ends, the arm itself is never occluded.
    """
    arm, axis = body.arms[limb.side], body.arm_axes[limb.side]
    offsets = arm.center[:, None] + OCCLUSION_OFFSETS_CM
    labels, on_arm = body.sample_labels(axis.get_points(ARM_POSITIONS_CM, offsets))
    is_torso = select_regions(labels, *TORSO_REGIONS) & ~on_arm
    edge_cm = OCCLUSION_OFFSETS_CM[0] + np.ptp(OCCLUSION_OFFSETS_CM) * is_torso.mean(1) - MIN_INNER_EASE_CM
    sleeve_edge_cm = edge_cm + (1 - arm.skin_fraction) * np.interp(ARM_POSITIONS_CM, *SLEEVE_LABEL_BIAS_CM)
    edge_cm = np.where(cuff_cm > ARM_POSITIONS_CM, sleeve_edge_cm, np.minimum(edge_cm, -arm.radius - MIN_INNER_EASE_CM))
    edge_cm[ARM_POSITIONS_CM < ARMPIT_Y_CM] = np.interp(ARMPIT_Y_CM, ARM_POSITIONS_CM, edge_cm)
    is_hanging = np.interp(SIDE_SIGNS[limb.side] * axis.normals[:, 0], HANGING_COSINE_RANGE, [0, 1])
    is_hanging *= np.interp(abs(math.cos(body.skeleton.yaw)), HANGING_COSINE_RANGE, [0, 1])
    edge_cm = is_hanging * (edge_cm + MAX_SLEEVE_RADIUS_CM) - MAX_SLEEVE_RADIUS_CM
    distance_cm = limb.sample_profile(_smooth_profile(edge_cm)) - limb.lateral_offset
    softness_px = 1 + body.px_per_cm * limb.sample_profile(np.interp(ARM_POSITIONS_CM, *ARMPIT_SOFTNESS_CM))
    return antialias_edge(distance_cm / softness_px, body.px_per_cm)


def _smooth_profile(profile: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(profile, PROFILE_SIGMA_CM, mode="nearest")
