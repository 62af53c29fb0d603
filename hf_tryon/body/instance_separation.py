"""Separating a person from neighbors who touch them. The parser has no instances, so the skeletons decide."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor

from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, sum_probabilities
from hf_tryon.body.landmarks import sample_bones
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.color import compute_histogram_log_odds
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import box_blur_array, gaussian_blur
from hf_tryon.ops.morphology import segment_by_watershed

MARKER_MARGIN_CM = 9  # a pixel that is this much nearer to one skeleton is a watershed marker for it
BONE_MISMATCH_CM = 12  # added to the distance from an arm pixel to a torso bone, and vice versa
OCCLUSION_PENALTY_CM = MARKER_MARGIN_CM + 1  # where two skeletons overlap, the pixels belong to the one in front
TARGET_MARKER = 1
NEIGHBOR_MARKER = 2
BACKGROUND_CHANNEL = LABELS.index("background")
# Far apart, so that an edge between classes outweighs any edge within a pattern.
CLASS_COLORS = 85 * np.indices((3, 3, 3), np.uint8).reshape(3, -1).T[: len(LABELS)]


def remove_neighbors(
    probabilities: Tensor, image: np.ndarray, box: BoundingBox, pose: Pose, label: str = "carried"
) -> Tensor:
    """Assign the pixels of `pose.neighbors` to the class `label`, which by default is never rendered over.

    `probabilities` (C, h, w) are the parser's class probabilities for `box` of `image`.
    """
    if not pose.neighbors:
        return probabilities
    height, width = probabilities.shape[1:]
    is_person = (probabilities[BACKGROUND_CHANNEL] < 0.5).cpu().numpy()
    points = box.get_cell_centers(is_person)
    on_arm = probabilities[ON_ARM_CHANNEL] + sum_probabilities(probabilities, "arm", "hand")[0]
    arm_weights = on_arm.clamp(max=1).cpu().numpy()[is_person]
    target_distances_cm, neighbor_distances_cm = (
        _compute_bone_distances(poses, points, arm_weights, pose.px_per_cm) for poses in ([pose], pose.neighbors)
    )
    target_distances_cm += OCCLUSION_PENALTY_CM * pose.is_occluded
    markers = np.zeros((height, width), np.int32)
    margins_cm = neighbor_distances_cm - target_distances_cm
    is_certain = np.abs(margins_cm) > MARKER_MARGIN_CM
    markers[is_person] = is_certain * np.where(margins_cm > 0, TARGET_MARKER, NEIGHBOR_MARKER)
    crop = box.crop_and_resize(image, width, height)
    features = box_blur_array(crop, 3) // 3 + CLASS_COLORS[probabilities[: len(LABELS)].argmax(0).cpu().numpy()]
    features[~is_person] = 255 * (np.argwhere(~is_person).sum(1, keepdims=True) % 2)  # a checkerboard floods last
    neighbor_mask = probabilities.new_tensor(segment_by_watershed(features, markers) == NEIGHBOR_MARKER)
    neighbor_mask *= 1 - _compute_target_top_mask(probabilities, crop, markers)
    result = probabilities * (1 - neighbor_mask)
    result[BACKGROUND_CHANNEL] = probabilities[BACKGROUND_CHANNEL]
    result[LABELS.index(label)] += neighbor_mask * (1 - probabilities[BACKGROUND_CHANNEL])
    return result


def _compute_target_top_mask(probabilities: Tensor, crop: np.ndarray, markers: np.ndarray) -> Tensor:
    """(h, w): pixels with the colors of the target's top and not of the neighbors, such as under a neighbor's arm."""
    top = sum_probabilities(probabilities, "top", "dress")
    target = top * top.new_tensor(markers == TARGET_MARKER)
    neighbors = top.new_tensor(markers == NEIGHBOR_MARKER)[None]
    log_odds = compute_histogram_log_odds(to_tensor(crop, top.device).sqrt(), 10, target, neighbors)
    return (linear_step(gaussian_blur(linear_step(log_odds, 2, 3), 1), 0.4, 0.6) * (top > 0.3) * (1 - neighbors))[0]


def _compute_bone_distances(
    poses: Sequence[Pose], points: np.ndarray, arm_weights: np.ndarray, px_per_cm: float
) -> np.ndarray:
    """Distance in cm to the nearest bone of the matching kind, so that a chest is not assigned to an arm over it."""
    arm_cm, torso_cm = (
        KDTree(np.concatenate(bones)).query(points)[0] / px_per_cm
        for bones in zip(*(sample_bones(pose.points) for pose in poses), strict=True)
    )
    return np.minimum(arm_cm + BONE_MISMATCH_CM * (1 - arm_weights), torso_cm + BONE_MISMATCH_CM * arm_weights)
