"""Segmentation and body fitting."""

from dataclasses import astuple, replace
from itertools import islice

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, TORSO_ROWS_CM
from hf_tryon.body.arm_fitting import fit_arms
from hf_tryon.body.arm_search import extend_hidden_forearm
from hf_tryon.body.body_model import Body, _resolve_facing_direction
from hf_tryon.body.landmarks import MIRRORED_INDICES, SHOULDERS
from hf_tryon.body.mask_refinement import refine_segmentation
from hf_tryon.body.matting import Mattes
from hf_tryon.body.person import PHOTO_PATCH_COUNT
from hf_tryon.body.person_boxes import get_full_body_box
from hf_tryon.body.pose_estimation import verify_facing_direction
from hf_tryon.body.segmentation import Region, Segmentation
from hf_tryon.body.skeleton import ArmAxis, Skeleton
from hf_tryon.body.torso_fitting import Torso, fit_torso
from hf_tryon.examples import PERSON
from hf_tryon.media import VideoReader, read_photo
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.masks import erode_array
from tests.garment.drawn_figures import BLUE, RED, draw_figure, fit_body

ARM_JOINTS = np.array([[[side * 16, y] for y in (0, 29, 54, 62)] for side in (-1, 1)], float)
SKELETON = Skeleton(np.array([30.0, 24]), np.eye(2), ARM_JOINTS, np.array([0, -18.0]), np.ones(2), 0)  # 1 px per cm


@pytest.fixture(scope="module")
def parsing(pipe):
    return pipe.parse(np.ascontiguousarray(read_photo(PERSON)[::4, ::4]))


def draw_segmentation(rectangles, sleeves=(), is_outerwear=False):
    """The refined segmentation of a class map that is drawn from (label, slices) pairs, and the slices of `sleeves`."""
    labels = torch.zeros(110, 60, dtype=torch.long)
    for label, slices in rectangles:
        labels[slices] = LABELS.index(label)
    probabilities = F.one_hot(labels, len(LABELS) + 1).permute(2, 0, 1).float()
    for slices in sleeves:
        probabilities[-1][slices] = 1
    probabilities = torch.cat([probabilities, torch.full_like(probabilities[:1], is_outerwear)])
    segmentation = Segmentation.from_class_probabilities(probabilities, SKELETON, np.array([60.0, 110]))
    return refine_segmentation(segmentation, SKELETON)


def sample_regions(rectangles, points_cm, sleeves=()):
    return draw_segmentation(rectangles, sleeves).sample_labels(SKELETON.to_px(np.array([points_cm])))[0][0].tolist()


def fit_drawn_arms(rectangles, sleeves, skeleton=SKELETON):
    segmentation = draw_segmentation(rectangles, sleeves)
    return fit_arms(skeleton, fit_torso(skeleton, segmentation), segmentation)


@settings(max_examples=20)
@given(seed=st.integers(0, 10_000), noise=st.sampled_from([0, 5, 40, 400]), scale=st.sampled_from([0, 0.02, 1, -1, 5]))
def test_degenerate_landmarks_give_a_valid_body(parsing, seed, noise, scale):
    random = np.random.default_rng(seed)
    points = 100 + scale * (parsing.pose.points - 100) + random.normal(0, noise, parsing.pose.points.shape)
    pose = replace(parsing.pose, points=points, world_points=random.normal(0, 20, (len(points), 3)))
    box = get_full_body_box(pose, parsing.image.shape)
    body = Body.from_class_probabilities(parsing.image, pose, box, parsing.probabilities).with_legs()
    assert all(np.isfinite(value).all() for part in (body.torso, *body.arms, body.legs) for value in astuple(part))
    assert (np.diff(body.torso.sides, axis=0) > 0).all() and (np.diff(body.legs.edges, axis=1) > 0).all()
    with torch.inference_mode():
        assert 0 <= Mattes.from_body(body).person.min() <= 1


def test_the_sleeves_of_a_dress_are_not_retained_with_its_skirt():
    rectangles = [("dress", np.s_[20:100, 10:50]), ("top", np.s_[20:50, 18:42])]
    regions = sample_regions(rectangles, [[0, 45], [-16, 45]], sleeves=[np.s_[20:80, 10:18]])
    assert regions == [Region.BELOW_GARMENT, Region.GARMENT]


def test_a_hand_that_is_bent_off_the_forearm_is_not_generated():
    sleeves = [np.s_[20:78, 10:18], np.s_[20:78, 42:50]]
    hidden, bent = fit_drawn_arms([("top", np.s_[20:100, 10:50]), ("hand", np.s_[75:81, 32:46])], sleeves)
    assert (hidden.hand_in_top, bent.hand_in_top) == (1, 0)
    assert (hidden.hand_area_cm2, bent.hand_area_cm2) == pytest.approx((0, 84), abs=10)


def test_the_far_arm_of_a_turned_person_is_behind_the_torso():
    turned = replace(SKELETON, yaw=0.8, elbow_visibility=np.array([1, 0.55]))
    near, far = fit_drawn_arms([("top", np.s_[20:80, 10:50])], [np.s_[20:80, 10:18], np.s_[20:80, 42:50]], turned)
    assert near.in_front.all() and not far.in_front.any()


def test_a_forearm_on_the_background_moves_to_the_sleeve_and_its_hand():
    joints = ARM_JOINTS.copy()
    joints[1, 2:] = [28, 36], [30, 40]
    sleeves = [np.s_[20:78, 10:18], np.s_[20:78, 42:50]]
    clothes = [("top", np.s_[20:78, 10:50]), ("hand", np.s_[78:94, 11:17]), ("hand", np.s_[78:94, 43:49])]
    located, moved = fit_drawn_arms(clothes, sleeves, replace(SKELETON, arm_joints=joints))
    assert joints[1, 2] + moved.joint_offsets[2] == pytest.approx([16, 53], abs=2.5)
    assert located.joint_offsets[1:3] == pytest.approx(np.zeros((2, 2)), abs=0.5)


def test_an_arm_without_a_hand_at_the_lower_edge_hangs_out_of_the_frame():
    joints = ARM_JOINTS.copy()
    joints[1, 2:] = [0, 40], [-6, 44]
    skeleton = replace(SKELETON, origin=np.array([30.0, 64]), arm_joints=joints)
    arm = fit_drawn_arms([("top", np.s_[60:, 10:50])], [np.s_[60:, 10:18], np.s_[60:, 42:50]], skeleton)[1]
    assert joints[1, 2] + arm.joint_offsets[2] == pytest.approx([16, 54], abs=1)


def test_an_arm_in_a_wide_sleeve_continues_the_outline_of_its_bare_part():
    sleeve = np.s_[20:48, 42:56]
    person = [("top", np.s_[20:80, 18:42]), ("arm", np.s_[48:78, 42:49]), ("top", sleeve)]
    segmentation = draw_segmentation(person, [sleeve])
    torso = fit_torso(SKELETON, segmentation)
    arm = fit_arms(SKELETON, torso, segmentation)[1]
    axis = ArmAxis.from_joints(ARM_JOINTS[1] + arm.joint_offsets, 1)
    outer_x = axis.points[:, 0] + arm.center + arm.radius
    assert outer_x[np.isin(ARM_POSITIONS_CM, [22, 24, 28])] == pytest.approx([19] * 3, abs=0.5)


def test_the_body_under_outerwear_is_narrower_than_under_a_top_of_the_same_outline():
    clothes = [("top", np.s_[19:66, 9:51]), ("trousers", np.s_[66:, 14:46])]
    top, coat = (fit_torso(SKELETON, draw_segmentation(clothes, is_outerwear=flag)) for flag in (False, True))
    assert top.shoulders[:, 0] == pytest.approx([-16, 16], abs=0.3)
    assert coat.shoulders[:, 0] == pytest.approx([-14.8, 14.8], abs=0.1)
    assert (np.diff(coat.body_sides, axis=0) < np.diff(top.body_sides, axis=0) - 2)[0, TORSO_ROWS_CM == 20]


def test_the_waistband_continues_under_an_open_jacket():
    clothes = [("trousers", np.s_[62:, 13:47]), ("top", np.s_[20:62, 13:47])]
    flaps = [("top", np.s_[62:80, 13:25]), ("top", np.s_[62:80, 35:47])]
    waistband = fit_torso(SKELETON, draw_segmentation(clothes + flaps)).waistband
    assert waistband.min() == pytest.approx(38, abs=1) and waistband.max() < 43


def test_the_neck_of_a_side_view_is_wider_than_the_shoulder_joints():
    neck, shoulders = np.array([[-3.0, -10], [8, -8]]), np.array([[-2.0, 0], [2, 0]])
    sides = np.outer([-1, 1], np.full(len(TORSO_ROWS_CM), 12.0))
    torso = Torso(neck, shoulders, 0, sides, 0 * sides[0], np.zeros(17))
    assert torso.compute_inside_distance(torch.tensor([6.0, -9]).view(2, 1, 1), sides) > 1.5


def test_outerwear_does_not_raise_the_base_of_the_neck():
    clothes = [("top", np.s_[14:66, 9:51]), ("trousers", np.s_[66:, 14:46])]
    top, coat = (fit_torso(SKELETON, draw_segmentation(clothes, is_outerwear=flag)) for flag in (False, True))
    assert top.neck[:, 1] - SKELETON.head_center[1] == pytest.approx([8.6] * 2, abs=0.1)
    assert coat.neck[:, 1] - SKELETON.head_center[1] == pytest.approx([11.5] * 2, abs=0.1)
    source = fit_torso(SKELETON, draw_segmentation(clothes, is_outerwear=True), is_source=True)
    assert (source.neck[:, 1] < top.neck[:, 1]).all()


@pytest.mark.parametrize(("torso_columns", "expected_wrist"), [(np.s_[8:52], (6.6, 43.6)), (np.s_[24:36], (12, 24))])
def test_a_short_hidden_forearm_is_extended_unless_it_would_cross_the_background(torso_columns, expected_wrist):
    joints = np.array([[16.0, 0], [22, 24], [12, 24], [8, 24]])
    segmentation = draw_segmentation([("top", np.s_[20:90, torso_columns])])
    assert extend_hidden_forearm(joints, SKELETON, segmentation)[2] == pytest.approx(expected_wrist, abs=0.2)


def test_a_speck_of_a_skirt_at_the_hem_of_a_coat_is_part_of_the_coat():
    coat = [("leg", np.s_[90:, 16:44]), ("top", np.s_[20:90, 12:48]), ("skirt", np.s_[86:90, 12:18])]
    assert sample_regions(coat, [[-15, 64]]) == [Region.GARMENT]


def test_a_button_belongs_to_the_trousers_around_it():
    person = [("top", np.s_[20:70, 14:46]), ("trousers", np.s_[70:, 14:46]), ("carried", np.s_[74:76, 29:31])]
    assert draw_segmentation(person).focus_on_lower_garment().probabilities[Region.GARMENT, 72:78, 27:33].min() == 1


def test_a_small_occluder_on_the_top_stays_only_if_a_hand_holds_it():
    person = [("top", np.s_[20:80, 14:46]), ("hand", np.s_[78:90, 42:48])]
    objects = [("carried", np.s_[50:56, 9:14]), ("carried", np.s_[72:78, 44:49])]
    assert sample_regions(person + objects, [[-18, 29], [17, 51]]) == [Region.GARMENT, Region.OCCLUDER]


def test_a_fur_cuff_is_not_part_of_the_hand(pipe, data):
    person = pipe.person(data / "eval/casual/129.webp")
    box = person.get_body().box
    first = pipe.parser(person.image, box, PHOTO_PATCH_COUNT, person.pose)
    change = person.get_body().segmentation.class_probabilities - first
    cell_cm2 = box.size.prod() / first[0].numel() / person.pose.px_per_cm**2
    assert 10 < change[LABELS.index("top")].sum() * cell_cm2 < 40
    assert change[: len(LABELS)].sum(0).abs().max() < 1e-5


def test_an_open_flap_does_not_widen_the_torso():
    clothes = [("top", np.s_[20:70, 15:45]), ("top", np.s_[44:70, 45:56]), ("trousers", np.s_[70:, 13:47])]
    sides = fit_torso(SKELETON, draw_segmentation(clothes)).sides
    assert sides[:, TORSO_ROWS_CM == 34].ravel() == pytest.approx([-15, 16], abs=1)


def test_the_fronts_of_an_open_coat_do_not_widen_the_hips():
    coat = [("top", np.s_[20:96, 6:54]), ("trousers", np.s_[64:, 14:46])]
    sides = fit_torso(SKELETON, draw_segmentation(coat, is_outerwear=True)).body_sides
    assert sides[:, TORSO_ROWS_CM == 52].ravel() == pytest.approx([-18, 18], abs=1)


def test_the_thighs_of_a_seated_person_do_not_widen_the_torso():
    leg_joints = np.array([[[side * x, y] for x, y in [(9, 49), (28, 52), (16, 80), (18, 88)]] for side in (-1, 1)])
    segmentation = draw_segmentation([("top", np.s_[20:66, 14:46]), ("trousers", np.s_[66:84, 1:59])])
    sides = fit_torso(replace(SKELETON, leg_joints=1.0 * leg_joints), segmentation).body_sides
    assert sides[:, TORSO_ROWS_CM == 48].ravel() == pytest.approx([-19.5, 19.5], abs=0.5)


def test_a_sleeved_arm_has_a_narrow_wrist_next_to_a_wide_hand():
    sleeve = np.s_[20:78, 41:51]
    arm = fit_drawn_arms([("top", np.s_[20:78, 18:51]), ("hand", np.s_[78:92, 42:50])], [sleeve])[1]
    forearm_cm, wrist_cm = np.interp([35, 51], ARM_POSITIONS_CM, arm.radius)
    assert wrist_cm < 0.7 * forearm_cm


@pytest.mark.parametrize(
    ("hand_rectangles", "expected"),
    [([np.s_[69:76, 35:43]], 1), ([np.s_[69:86, 33:42]], 0), ([np.s_[69:75, 36:43], np.s_[72:75, 31:36]], 1)],
    ids=["half_hand", "whole_hand", "thumb_outside"],
)
def test_a_hand_without_fingers_on_the_trousers_is_in_a_pocket(hand_rectangles, expected):
    joints = ARM_JOINTS.copy()
    joints[1, 2:] = [10, 48], [8, 56]
    person = [("top", np.s_[20:66, 14:50]), ("trousers", np.s_[66:, 10:50]), ("arm", np.s_[50:70, 38:45])]
    person += [("hand", rectangle) for rectangle in hand_rectangles]
    arm = fit_drawn_arms(person, [np.s_[20:50, 42:50]], replace(SKELETON, arm_joints=joints))[1]
    assert arm.hand_in_trousers == expected


def test_the_rear_forearm_of_folded_arms_ends_behind_the_front_one():
    joints = np.array([[(side * 16, 0), (side * 19, 29), (-side * 5, 24), (-side * 12, 23)] for side in (-1, 1)], float)
    sleeves = [np.s_[20:58, 7:17], np.s_[20:58, 43:53], np.s_[42:58, 7:53]]
    rear, front = fit_drawn_arms([("top", np.s_[20:80, 7:53])], sleeves, replace(SKELETON, arm_joints=joints))
    assert (rear.hand_in_top, front.hand_in_top) == (0, 1)
    assert joints[0, 2] + rear.joint_offsets[2] == pytest.approx([7, 27], abs=2)
    assert joints[1, 2] + front.joint_offsets[2] == pytest.approx([-3.5, 24.5], abs=0.5)


def test_a_single_hidden_hand_of_folded_arms_is_not_generated():
    joints = np.array([[(side * 16, 0), (side * 19, 29), (-side * 5, 24), (-side * 12, 23)] for side in (-1, 1)], float)
    sleeves = [np.s_[20:58, 7:17], np.s_[20:58, 43:53], np.s_[42:58, 7:53]]
    shapes = [("top", np.s_[20:80, 7:53]), ("hand", np.s_[44:52, 12:25])]
    assert [arm.hand_in_top for arm in fit_drawn_arms(shapes, sleeves, replace(SKELETON, arm_joints=joints))] == [0, 0]


def test_refinement_fills_a_printed_face_and_removes_a_detached_object():
    person = [("top", np.s_[20:80, 14:46]), ("trousers", np.s_[80:, 14:46])]
    errors = [("face", np.s_[38:48, 26:34]), ("carried", np.s_[0:6, 0:6])]
    assert sample_regions(person + errors, [[0, 19], [-27, -21]]) == [Region.GARMENT, Region.BACKGROUND]


@pytest.mark.parametrize(("frame_index", "faces_camera"), [(10, True), (130, False)])
def test_front_and_back_are_distinguished_without_a_head(pipe, data, frame_index, faces_camera):
    with VideoReader(data / "eval/videos/hologarment_striped_cardigan.mp4") as reader:
        frame = next(islice(reader, frame_index, None))
    assert (np.cos(pipe.person(frame.rgb).get_body().skeleton.yaw) > 0) == faces_camera


@pytest.mark.parametrize(("label", "faces_camera"), [("face", True), ("hair", False)])
def test_a_head_without_a_face_is_seen_from_behind(label, faces_camera):
    person = [("top", np.s_[20:80, 14:46]), ("hair", np.s_[0:20, 22:38]), (label, np.s_[6:14, 26:34])]
    assert _resolve_facing_direction(SKELETON, draw_segmentation(person)).faces_camera == faces_camera


def test_a_headless_pose_that_faces_the_wrong_way_is_reversed(pipe):
    image = read_photo(PERSON)[::2, ::2]
    pose = pipe.person(image).pose
    top = int(pose.get_midpoint(SHOULDERS)[1] - 10 * pose.px_per_cm)
    reversed_pose = replace(pose, points=pose.points[MIRRORED_INDICES] - [0, top])
    assert reversed_pose.facing_span_cm < -25
    assert (
        verify_facing_direction(pipe.pose_model, np.ascontiguousarray(image[top:]), reversed_pose).facing_span_cm > 25
    )


def test_a_coarse_background_does_not_change_the_labels(pipe):
    person = pipe.person(read_photo(PERSON)[::2, ::2])
    body = person.get_body()
    expected = pipe.parser(person.image, body.box, PHOTO_PATCH_COUNT)
    actual = body.segmentation.class_probabilities
    expected_labels, labels = (probabilities[: len(LABELS)].argmax(0) for probabilities in (expected, actual))
    assert not torch.equal(actual, expected)
    assert (labels != expected_labels).sum() < 0.01 * (expected_labels > 0).sum()


def test_a_lower_garment_leaves_the_hands_unchanged(pipe, data):
    person = pipe.person(data / "eval/full_body/sico_woman_1.webp")
    result = np.asarray(pipe.photo(person, data / "eval/products/shop_12.webp").image)
    difference = np.abs(result.astype(int) - person.image).max(2)
    interior = erode_array(pipe.parse(person.image).mask("hand"), 3)  # the old garment is unmixed from the edges
    assert interior.sum() > 500 and np.percentile(difference[interior], 90) < 8


def test_an_ankle_under_trousers_moves_at_least_halfway_to_its_shoe():
    image, pose, probabilities = draw_figure(trousers=BLUE, shirt=RED)
    shoes = probabilities[LABELS.index("shoes")].clone()
    moved = shoes.roll(3, 1)  # 3 cm along x
    probabilities[LABELS.index("shoes")] = moved
    probabilities[LABELS.index("background")] += shoes - moved
    offsets = fit_body(image, pose, probabilities)[1].fitted_legs.joint_offsets
    assert offsets[:, 2, 0] == pytest.approx([2.25, 2.25], abs=0.75)
