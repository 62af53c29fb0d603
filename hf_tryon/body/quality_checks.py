"""Warnings about inputs that probably give a poor result. The messages are for end users."""

import math
from collections.abc import Iterable
from itertools import islice

import numpy as np
from scipy.spatial.distance import cdist
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, CROTCH_CM, ELBOW_CM, WRIST_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.person import Person
from hf_tryon.body.segmentation import Region, select_regions

MIN_PX_PER_CM = 2.0
MIN_TARGET_VISIBILITY = 0.5  # fractions of the torso
MIN_SOURCE_VISIBILITY = 0.67
MAX_TARGET_YAW = math.radians(55)
MAX_SOURCE_YAW = math.radians(30)
MAX_LEAN = math.radians(40)
MAX_RETAINED_AREA_CM2 = 400
MIN_LOWER_GARMENT_AREA_CM2 = 450  # less is a hem or a trim, which does not show the fabric above it
MIN_ELBOW_VISIBILITY = 0.3
ARM_MARGIN_CM = 1.5  # around the fitted arms, which explain what lies within it
MAX_UNEXPLAINED_SLEEVE_AREA_CM2 = 200  # a regular pair of sleeves has under 80
MIN_FOREARM_DISTANCE_CM = 12  # between the axes of the forearms
IS_FOREARM = (ARM_POSITIONS_CM > ELBOW_CM + 5) & (ARM_POSITIONS_CM <= WRIST_CM)
ARM_STEP_CM = 2
ARM_POINTS_CM = np.stack(np.meshgrid(np.arange(-60.0, 61, ARM_STEP_CM), np.arange(-40.0, 80, ARM_STEP_CM)), -1)
MAX_OUTERWEAR_FRACTION = 0.5  # of the top
MAX_VIEW_COUNT = 6
MAX_GOOD_VIEW_COST = 0.1
TORSO_POINTS_CM = np.stack(np.meshgrid(np.arange(-13.0, 14), np.arange(0.0, 36)), -1)
THROAT_POINT_CM = np.array([0, -3.0])
FRAMING_POINTS_CM = np.array([[-25.0, 20], [25, 20], [0, 56]])  # both upper arms, and the seat


def get_quality_warnings(
    body: Body, subject: str, include_legs: bool = False, replaces_top: bool = True
) -> tuple[str, ...]:
    """Warnings about the target person. Each starts with `subject`.

    `include_legs` is for a lower garment, and `replaces_top` for an outfit that removes the person's own top.
    """
    hips, knees = body.skeleton.leg_joints[:, :2].mean(0)
    segmentation = body.segmentation
    is_retained = sum_probabilities(segmentation.class_probabilities, "top", "dress")[0] > 0.5
    is_retained &= segmentation.probabilities[Region.BELOW_GARMENT] > 0.5
    hides_lower_clothes = (
        np.median(body.torso.waistband) > hips[1] + CROTCH_CM
        and _measure_area_cm2(body, body.segmentation.lower_garment) < MIN_LOWER_GARMENT_AREA_CM2
    )
    checks = {
        "is seated or crouching, so the garment may not follow the lap. Use a standing picture.": (
            body.contains_point(knees) and body.skeleton.seated_weight > 0.5
        ),
        "is cut off above the hips, so little of the lower garment shows. Use a full-length picture.": (
            include_legs and not body.contains_point(hips)
        ),
        "wears a long coat, and its lower part stays. Add trousers or a skirt to replace it.": (
            not include_legs
            and segmentation.outerwear_fraction > MAX_OUTERWEAR_FRACTION
            and _measure_area_cm2(body, is_retained) > MAX_RETAINED_AREA_CM2
        ),
        "wears a top that hides the clothes below it, so they are guessed. Add trousers or a skirt to replace them.": (
            hides_lower_clothes and not include_legs
        ),
        "wears a long top or coat, which is cut short or hides the new lower garment. Add a top to replace it.": (
            hides_lower_clothes and include_legs and not replaces_top
        ),
    }
    messages = get_view_problems(body) or (_get_occlusion_problems(body) if replaces_top else [])
    messages += [message for message, has_failed in checks.items() if has_failed]
    return tuple(f"{subject} {message}" for message in messages)


def get_view_problems(body: Body) -> list[str]:
    """The warnings, without a subject, that make a view of the upper body unsuitable for any garment."""
    skeleton = body.skeleton
    checks = {
        "is very small, so the garment will lack detail. Use a closer picture.": body.px_per_cm < MIN_PX_PER_CM,
        "is mostly hidden or out of frame, so much is guessed. Use a picture with the chest in view.": (
            _compute_torso_visibility(body) < MIN_TARGET_VISIBILITY
        ),
        "is side on, so part of the garment is guessed. Use a picture from the front.": (
            abs(math.cos(skeleton.yaw)) < math.cos(MAX_TARGET_YAW)
        ),
        "has their shoulders out of frame or hidden, so the pose is guessed. Use a picture with the head in view.": (
            skeleton.is_collapsed
        ),
        "is not upright, so the garment will not hang as it should. Use a standing picture.": (
            abs(skeleton.gravity_angle) > MAX_LEAN
        ),
    }
    return [message for message, has_failed in checks.items() if has_failed]


def get_source_warnings(body: Body) -> tuple[str, ...]:
    """Warnings about the person who wears the garment in its photo."""
    checks = {
        "Much of the garment is hidden in its photo": _compute_torso_visibility(body) < MIN_SOURCE_VISIBILITY,
        "The garment's model is turned aside": abs(math.cos(body.skeleton.yaw)) < math.cos(MAX_SOURCE_YAW),
        "The garment is a jacket or a coat on a model": body.segmentation.outerwear_fraction > MAX_OUTERWEAR_FRACTION,
    }
    advice = "so part of it is guessed. Use a clear product photo of its front."
    return tuple(f"{message}, {advice}" for message, has_failed in checks.items() if has_failed)


def select_best_view(views: Iterable[Person]) -> Person | None:
    """The first frontal view without warnings, or else the best of the first `MAX_VIEW_COUNT`."""
    best_view, best_cost = None, math.inf
    for view in islice(views, MAX_VIEW_COUNT):
        body = view.get_body()
        out_of_frame_count = sum(not body.contains_point(point) for point in FRAMING_POINTS_CM)
        cost = len(get_view_problems(body)) + out_of_frame_count + 1 - math.cos(body.skeleton.yaw)
        if cost < best_cost:
            best_view, best_cost = view, cost
        if cost < MAX_GOOD_VIEW_COST:
            break
    return best_view


def _get_occlusion_problems(body: Body) -> list[str]:
    """The warnings, without a subject, about hidden parts of the body that a new top must generate or pass behind."""
    has_elbow, has_wrist = np.array([[body.contains_point(joint) for joint in arm[1:3]] for arm in body.arm_joints]).T
    checks = {
        "is cut off below the neck, so the top's position is guessed. Use a picture with the head in view.": (
            not body.contains_point(THROAT_POINT_CM)
        ),
        "has an arm that is hard to locate, so its position is guessed. Use a picture with both arms in view.": (
            (has_wrist.any() and not has_elbow.any())
            or (body.skeleton.elbow_visibility[has_elbow] < MIN_ELBOW_VISIBILITY).any()
        ),
        "wears bulky clothes, so the body under them is guessed. Use a picture in a close-fitting top.": (
            _measure_unexplained_sleeves_cm2(body) > MAX_UNEXPLAINED_SLEEVE_AREA_CM2
        ),
        "has crossed forearms, which may merge. Use a picture with the arms apart.": (
            all(arm.in_front[1] > 0.5 for arm in body.arms)
            and cdist(*(axis.points[IS_FOREARM] for axis in body.arm_axes)).min() < MIN_FOREARM_DISTANCE_CM
        ),
    }
    return [message for message, has_failed in checks.items() if has_failed]


def _measure_unexplained_sleeves_cm2(body: Body) -> float:
    """The area of the sleeves that lies more than `ARM_MARGIN_CM` outside the fitted arms."""
    labels, on_arm = body.sample_labels(ARM_POINTS_CM)
    points = ARM_POINTS_CM[on_arm & (labels == Region.GARMENT)]
    distances_cm = [
        (cdist(points, axis.points + arm.center[:, None] * axis.normals) - arm.radius).min(1)
        for arm, axis in zip(body.arms, body.arm_axes, strict=True)
    ]
    return float((np.min(distances_cm, 0) > ARM_MARGIN_CM).sum() * ARM_STEP_CM**2)


def _measure_area_cm2(body: Body, mask: Tensor) -> float:
    return float(mask.float().mean()) * body.segmentation.image_size.prod() / body.px_per_cm**2


def _compute_torso_visibility(body: Body) -> float:
    labels, on_arm = body.sample_labels(TORSO_POINTS_CM)
    is_unoccluded = select_regions(labels, Region.GARMENT, Region.SKIN, Region.BELOW_GARMENT, Region.BACKGROUND)
    return float((is_unoccluded & ~on_arm).mean())
