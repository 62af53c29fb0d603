"""A discrete search for the elbow and the wrist, where BlazePose's landmarks contradict the segmentation."""

import numpy as np
from scipy.spatial.distance import cdist

from hf_tryon.body.anthropometry import ELBOW_CM, WRIST_CM
from hf_tryon.body.segmentation import Region, Segmentation, select_regions
from hf_tryon.body.skeleton import Skeleton


def _create_offsets(radius_cm: float, step_cm: float) -> np.ndarray:
    steps = np.arange(-radius_cm, radius_cm + step_cm / 2, step_cm)
    return np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)


ELBOW_OFFSETS_CM = _create_offsets(21, 3)
HAND_STEP_CM = 1.5
HAND_OFFSETS_CM = _create_offsets(33, HAND_STEP_CM)
EDGE_OFFSETS_CM = _create_offsets(12, 3).reshape(9, 9, 2)
BONE_LENGTHS_CM = np.array([ELBOW_CM, WRIST_CM - ELBOW_CM])
BONE_FRACTIONS = np.linspace(0.2, 0.9, 6)[:, None]
MAX_CUFF_LENGTH_CM = 4  # between the wrist and the visible hand
MIN_HAND_AREA_CM2 = 8
OTHER_WRIST_MARGIN_CM = 6  # a hand must be this much nearer to its own wrist
HAND_END_DEPTH_CM = 3  # of the part of a hand that locates its wrist
MAX_BONE_LENGTH_RATIO = 1.15
SACRUM_CM = np.array([0, 52])
FOREARM_POSITIONS_CM = np.arange(5, BONE_LENGTHS_CM[1] + 6, 5)[:, None]  # the last two are the wrist and the knuckles
SHORT_FOREARM_RANGE_CM = 12, 22

# A cost of 1 is that of 1 cm of bone on the background.
HIDDEN_BONE_COST = 0.15  # per cm that is behind something, or out of frame
MISSING_HAND_COST = 7
MIN_SEARCH_COST = 12  # an arm that is entirely hidden costs less
DISPLACEMENT_SCALE_CM = 8
ELBOW_DISPLACEMENT_COST = 6
WRIST_DISPLACEMENT_COST = 4


def search_arm_joints(
    joints: np.ndarray, other_wrist: np.ndarray, skeleton: Skeleton, segmentation: Segmentation
) -> np.ndarray:
    """Offsets (2, 2) of the elbow and the wrist in `joints` (4, 2) that put the bones on an arm that ends in a hand.

    The cost of a displacement is logarithmic, because a landmark is either nearly right or anywhere.
    """
    shoulder, elbow, wrist = joints[:3]
    candidates: list[tuple[np.ndarray, np.ndarray | float]] = [(np.zeros(2), 0.0)]
    if (offset := _find_hand(wrist, other_wrist, skeleton, segmentation)) is not None:
        candidates.append((offset, WRIST_DISPLACEMENT_COST * _compute_displacement_cost(offset) - MISSING_HAND_COST))
    elif _is_hand_below_frame(wrist, skeleton, segmentation):
        return np.array([np.zeros(2), np.add(elbow - wrist, (0, BONE_LENGTHS_CM[1]))])
    elif _compute_bone_costs(shoulder, elbow[None], wrist, skeleton, segmentation)[0] < MIN_SEARCH_COST:
        return np.zeros((2, 2))
    elbow_costs = ELBOW_DISPLACEMENT_COST * _compute_displacement_cost(ELBOW_OFFSETS_CM)
    costs = [
        cost
        + elbow_costs
        + _compute_bone_costs(shoulder, elbow + ELBOW_OFFSETS_CM, wrist + offset, skeleton, segmentation)
        for offset, cost in candidates
    ]
    wrist_index, elbow_index = divmod(int(np.argmin(costs)), len(ELBOW_OFFSETS_CM))
    return np.array([ELBOW_OFFSETS_CM[elbow_index], candidates[wrist_index][0]])


def extend_hidden_forearm(joints: np.ndarray, skeleton: Skeleton, segmentation: Segmentation) -> np.ndarray:
    """Return `joints` (4, 2) with a short forearm continued to the sacrum, unless that path crosses the background.

    BlazePose puts a wrist that is behind the back at the point where the forearm disappears.
    """
    elbow, wrist = joints[1:3]
    direction = (SACRUM_CM - elbow) / max(np.linalg.norm(SACRUM_CM - elbow), 1)
    points = elbow + FOREARM_POSITIONS_CM * direction
    labels = segmentation.sample_labels(skeleton.to_px(points[None]))[0]
    weight = np.interp(np.linalg.norm(wrist - elbow), SHORT_FOREARM_RANGE_CM, [1, 0])
    weight *= Region.BACKGROUND not in labels
    return joints + weight * (np.array([*joints[:2], *points[-2:]]) - joints)


def _find_hand(
    wrist: np.ndarray, other_wrist: np.ndarray, skeleton: Skeleton, segmentation: Segmentation
) -> np.ndarray | None:
    """Offset from `wrist` to the cuff of the nearest free hand, or None if there is none or `wrist` is on skin."""
    points = wrist + HAND_OFFSETS_CM
    labels = segmentation.sample_labels(skeleton.to_px(points[None]))[0][0]
    distances, other_distances = cdist([wrist, other_wrist], points)
    is_hand = (labels == Region.HAND) & (distances < other_distances - OTHER_WRIST_MARGIN_CM)
    if is_hand.sum() * HAND_STEP_CM**2 < MIN_HAND_AREA_CM2:
        return None
    if distances[is_hand | (labels == Region.ARM)].min() < MAX_CUFF_LENGTH_CM:
        return None
    offset = HAND_OFFSETS_CM[is_hand & (distances < distances[is_hand].min() + HAND_END_DEPTH_CM)].mean(0)
    return offset * (1 - MAX_CUFF_LENGTH_CM / max(np.linalg.norm(offset), MAX_CUFF_LENGTH_CM))


def _is_hand_below_frame(wrist: np.ndarray, skeleton: Skeleton, segmentation: Segmentation) -> bool:
    """BlazePose bends an arm that hangs out of the frame, so that its wrist lies on the top at the frame's edge."""
    labels = segmentation.sample_labels(skeleton.to_px(wrist + EDGE_OFFSETS_CM))[0]
    is_at_edge = (
        labels[len(labels) // 2, len(labels) // 2] == Region.GARMENT and (labels[-1] == Region.OUT_OF_FRAME).all()
    )
    return bool(is_at_edge and not select_regions(labels, Region.ARM, Region.HAND).any())


def _compute_bone_costs(
    shoulder: np.ndarray, elbows: np.ndarray, wrist: np.ndarray, skeleton: Skeleton, segmentation: Segmentation
) -> np.ndarray:
    """Cost (N,) of the two bones through each of `elbows` (N, 2): where they lie, and their excess length."""
    costs = np.zeros(len(elbows))
    for start, bones, length_cm in zip(
        (shoulder, wrist), (elbows - shoulder, elbows - wrist), BONE_LENGTHS_CM, strict=True
    ):
        labels, on_arm = segmentation.sample_labels(skeleton.to_px(start + BONE_FRACTIONS * bones[:, None]))
        costs += length_cm * np.where(labels == Region.BACKGROUND, 1, HIDDEN_BONE_COST * ~on_arm).mean(1)
        costs += (np.linalg.norm(bones, axis=1) - MAX_BONE_LENGTH_RATIO * length_cm).clip(0)
    return costs


def _compute_displacement_cost(offsets: np.ndarray) -> np.ndarray:
    return np.log1p(np.square(offsets / DISPLACEMENT_SCALE_CM).sum(-1))
