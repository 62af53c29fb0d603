"""Each warning, on modifications of the example person."""

from dataclasses import replace

import numpy as np
import pytest

from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import OUTERWEAR_CHANNEL
from hf_tryon.body.quality_checks import get_quality_warnings, get_source_warnings
from hf_tryon.models.parser import LABELS
from tests.garment.drawn_figures import BLUE, RED, draw_figure, fit_body


@pytest.fixture(scope="module")
def person(small_person):
    return small_person


def relabel_body(person, old_labels, new_label):
    body = person.get_body()
    probabilities = body.segmentation.class_probabilities.clone()
    old_indices = [LABELS.index(label) for label in old_labels]
    probabilities[LABELS.index(new_label)] += probabilities[old_indices].sum(0)
    probabilities[old_indices] = 0
    return Body.from_class_probabilities(person.image, person.pose, body.box, probabilities)


def test_a_standing_frontal_person_has_no_warning(person):
    assert get_quality_warnings(person.get_body(), "") == get_source_warnings(person.get_body()) == ()


def test_a_profile_and_a_seated_pose_are_reported(person):
    body = person.get_body()
    profile = replace(body, skeleton=replace(body.skeleton, yaw=np.pi / 2))
    seated = replace(body, skeleton=replace(body.skeleton, leg_joints=body.skeleton.leg_joints.clip(max=55)))
    assert [warning[:13] for warning in get_quality_warnings(profile, "He")] == ["He is side on"]
    assert [warning[:12] for warning in get_quality_warnings(seated, "He")] == ["He is seated"]
    assert "turned aside" in get_source_warnings(profile)[0]


def test_an_occluded_torso_is_reported(person):
    body = relabel_body(person, ["top"], "carried")
    assert "mostly hidden" in get_quality_warnings(body, "")[0]
    assert "hidden in its photo" in get_source_warnings(body)[0]


def test_the_retained_part_of_a_coat_is_reported_unless_it_is_replaced(person):
    body = relabel_body(person, ["top", "trousers"], "dress")
    assert get_quality_warnings(body, "") == ()  # the lower part of a dress is a plausible skirt
    probabilities = body.segmentation.class_probabilities.clone()
    probabilities[OUTERWEAR_CHANNEL] = 1
    body = replace(body, segmentation=replace(body.segmentation, class_probabilities=probabilities))
    assert "its lower part stays" in get_quality_warnings(body, "")[0]
    assert get_quality_warnings(body, "", include_legs=True) == ()


def test_a_hidden_elbow_is_reported_only_if_the_top_is_replaced(person):
    body = person.get_body()
    turned = replace(body, skeleton=replace(body.skeleton, elbow_visibility=np.array([1, 0.2])))
    assert [warning[:25] for warning in get_quality_warnings(turned, "He")] == ["He has an arm that is har"]
    assert get_quality_warnings(turned, "", replaces_top=False) == ()


def test_a_sleeve_far_outside_the_fitted_arm_is_reported():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    body = fit_body(image, pose, probabilities)[1]
    assert get_quality_warnings(body, "") == ()
    region = np.s_[40:70, 4:20]  # beside the arm at -x, in cells of 1 cm
    probabilities[:, *region] = 0
    probabilities[[LABELS.index("top"), -1], *region] = 1
    widened = replace(body, segmentation=fit_body(image, pose, probabilities)[1].segmentation)
    assert ["bulky clothes" in warning for warning in get_quality_warnings(widened, "")] == [True]


def test_a_crop_below_the_neck_is_reported_only_if_the_top_is_replaced():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    body = fit_body(image[66:], replace(pose, points=pose.points - [0, 66]), probabilities[:, 33:])[1]
    assert ["below the neck" in warning for warning in get_quality_warnings(body, "")] == [True]
    assert get_quality_warnings(body, "", include_legs=True, replaces_top=False) == ()


@pytest.mark.parametrize(("wrist_offset_cm", "is_reported"), [(27, True), (18, False)])
def test_crossed_forearms_are_reported_but_not_joined_hands(wrist_offset_cm, is_reported):
    body = fit_body(*draw_figure(trousers=BLUE, shirt=RED))[1]
    offsets = np.array([[0, 0], [0, 0], [wrist_offset_cm, -10], [wrist_offset_cm + 8, -16]])
    arms = tuple(replace(arm, joint_offsets=offsets * (sign, 1)) for arm, sign in zip(body.arms, (1, -1), strict=True))
    assert any("crossed" in warning for warning in get_quality_warnings(replace(body, arms=arms), "")) == is_reported


def test_a_top_that_hides_the_shorts_is_reported_unless_they_are_replaced():
    image, pose, probabilities = draw_figure(shorts=BLUE, shirt=RED)
    top, trousers = (probabilities[LABELS.index(label), :104] for label in ("top", "trousers"))  # down to y = 70 cm
    top += trousers
    trousers.zero_()
    body = fit_body(image, pose, probabilities)[1]
    assert ["hides the clothes below it" in warning for warning in get_quality_warnings(body, "")] == [True]
    assert get_quality_warnings(body, "", include_legs=True) == ()
    (warning,) = get_quality_warnings(body, "", include_legs=True, replaces_top=False)
    assert "hides the new lower garment" in warning


def test_outerwear_is_reported_only_as_a_source(person):
    body = person.get_body()
    probabilities = body.segmentation.class_probabilities.clone()
    probabilities[OUTERWEAR_CHANNEL] = 1
    body = replace(body, segmentation=replace(body.segmentation, class_probabilities=probabilities))
    assert ["a jacket or a coat" in warning for warning in get_source_warnings(body)] == [True]
    assert get_quality_warnings(body, "") == ()


def test_a_pose_with_the_head_below_the_shoulders_is_reported(person):
    body = person.get_body()
    collapsed = replace(body, skeleton=replace(body.skeleton, head_center=np.array([0.0, 8])))
    assert "the pose is guessed" in get_quality_warnings(collapsed, "")[0]
