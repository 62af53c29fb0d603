"""Conversion of Clothing Co-Parsing's label maps to the parser's targets."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from scipy import ndimage

from hf_tryon.body import landmarks
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.morphology import dilate_array

LABEL_IDS = {name: index for index, name in enumerate(LABELS)}
# A target map is uint8: the label id in the low four bits, and these flags above it.
LABEL_BITS = 15
ON_ARM_FLAG = 16
OUTERWEAR_FLAG = 32
UNKNOWN_LAYER_FLAG = 64  # a top that may or may not be outerwear

OUTERWEAR_NAMES = ("blazer", "cape", "cardigan", "coat", "jacket", "suit", "outerwear")
SOURCE_NAMES = {  # the data set's class names for each label
    "background": ("null",),
    "hair": ("hair",),
    "hat": ("hat",),
    "face": ("glasses", "sunglasses"),
    "neck": ("skin",),  # split by the pose
    "hand": ("gloves",),
    "top": (
        *OUTERWEAR_NAMES, "blouse", "bodysuit", "bra", "hoodie", "intimate", "jumper", "shirt", "sweater", "sweatshirt",
        "swimwear", "t-shirt", "tie", "top", "vest",
    ),
    "dress": ("dress", "romper"),
    "trousers": ("jeans", "leggings", "panties", "pants", "shorts", "stockings", "tights"),
    "skirt": ("skirt",),
    "shoes": ("boots", "clogs", "flats", "heels", "loafers", "pumps", "sandals", "sneakers", "socks", "wedges"),
    "carried": ("bag", "purse", "wallet"),
    "scarf": ("scarf",),
}  # fmt: skip
SOURCE_LABEL_IDS = {name: LABEL_IDS[label] for label, names in SOURCE_NAMES.items() for name in names} | LABEL_IDS
GARMENT_LABELS = ("top", "dress", "trousers", "skirt")
SKIN_LABELS = ("face", "neck", "arm", "hand", "leg")
UNMAPPED_ID = 255  # jewellery and belts, which take the label of an adjacent pixel

CHEST_DEPTH_CM = 24  # below the shoulders; a "dress" that begins lower is a skirt
MIN_BODICE_AREA_CM2 = 20  # of a dress between the lapels of a coat
MAX_CHEST_TROUSERS_AREA_CM2 = 250
BARE_ARM_MARGIN_CM = 4  # cloth this close beside a bare arm is near its bones, but is not its sleeve
DISTANCE_STRIDE_PX = 3
VOTE_RADIUS = 2  # in neighbors
VOTE_DILATIONS_PX = (3, 1)  # the spacing of the neighbors, in each pass
VOTE_COLOR_SIGMA = 0.05

# Capsules around the bones of an average adult.
FACE_RADIUS_CM = 6.6
EAR_RADIUS_CM = 4
NECK_RADIUS_CM = 4
ARM_RADIUS_CM = 4.5
SLEEVE_RADIUS_CM = 4.8
HAND_RADIUS_CM = 5.5
THIGH_RADIUS_CM = 5
CALF_RADIUS_CM = 6
HIDDEN_LIMB_PENALTY_CM = 6


def create_target_map(source_ids: np.ndarray, source_names: Sequence[str], pose: Pose) -> np.ndarray:
    """Convert `source_ids` (H, W), which index `source_names`, to a target map (H, W).

    The pose splits the data set's one skin class into `SKIN_LABELS`, and marks sleeves with `ON_ARM_FLAG`.
    """
    label_ids = np.array([SOURCE_LABEL_IDS.get(name, UNMAPPED_ID) for name in source_names], np.uint8)
    targets = (label_ids | np.isin(source_names, OUTERWEAR_NAMES) * np.uint8(OUTERWEAR_FLAG))[source_ids]
    is_belt = np.isin(source_names, "belt")[source_ids]
    for row in np.flatnonzero(is_belt[:-1].any(1))[::-1]:  # a belt belongs to the garment below it
        columns = is_belt[row] & select_labels(targets[row + 1] & LABEL_BITS, *GARMENT_LABELS)
        targets[row, columns] = targets[row + 1, columns]
    is_unmapped = targets == UNMAPPED_ID
    nearest = ndimage.distance_transform_edt(is_unmapped | (targets == 0), return_distances=False, return_indices=True)
    targets[is_unmapped] = targets[tuple(nearest[:, is_unmapped])]

    labels = targets & LABEL_BITS
    distances_cm = _compute_part_distances_cm(pose, labels.shape)
    is_skin = np.isin(source_names, "skin")[source_ids] | (is_unmapped & (labels == LABEL_IDS["neck"]))
    nearest_part = np.argmin([distances_cm[name][is_skin] for name in SKIN_LABELS], 0)
    labels[is_skin] = np.array([LABEL_IDS[name] for name in SKIN_LABELS])[nearest_part]
    chest_row = max(int(pose.points[landmarks.SHOULDERS, 1].mean() + CHEST_DEPTH_CM * pose.px_per_cm), 0)
    is_dress = labels == LABEL_IDS["dress"]
    if is_dress[:chest_row].sum() < MIN_BODICE_AREA_CM2 * pose.px_per_cm**2:
        labels[is_dress] = LABEL_IDS["skirt"]

    # The data set labels denim shirts and jackets as jeans.
    is_trousers = labels == LABEL_IDS["trousers"]
    if is_trousers[:chest_row].sum() > MAX_CHEST_TROUSERS_AREA_CM2 * pose.px_per_cm**2:
        is_above_hips = np.arange(len(labels))[:, None] < pose.points[landmarks.HIPS, 1].mean()
        is_denim_top = is_trousers & (is_above_hips | (distances_cm["sleeve"] < 0))
        labels[is_denim_top] = LABEL_IDS["top"]
        targets[is_denim_top] |= UNKNOWN_LAYER_FLAG

    is_bare_arm = select_labels(labels, "arm", "hand")
    is_sleeve = select_labels(labels, "top", "dress") & (distances_cm["sleeve"] < distances_cm["torso"].clip(0))
    is_sleeve &= ~ndimage.maximum_filter1d(is_bare_arm, 2 * round(BARE_ARM_MARGIN_CM * pose.px_per_cm) + 1)
    return (
        labels | (is_bare_arm | is_sleeve) * np.uint8(ON_ARM_FLAG) | (targets & (OUTERWEAR_FLAG | UNKNOWN_LAYER_FLAG))
    )


def refine_label_edges(targets: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Move the edges of `targets` (H, W), which follow blocky superpixels, to the color edges of `image` (H, W, 3).

    Each pixel near an edge takes the most frequent value among its neighbors of similar color.
    """
    height, width = targets.shape
    colors = image.reshape(-1, 3).T / np.float32(255 * VOTE_COLOR_SIGMA)
    values = np.flatnonzero(np.bincount(targets.ravel())).astype(np.uint8)
    indices = np.searchsorted(values, np.arange(256)).astype(np.uint8)[targets]
    for dilation in VOTE_DILATIONS_PX:
        garments = values[indices] & (LABEL_BITS | OUTERWEAR_FLAG)
        rows, columns = np.nonzero(dilate_array(garments, dilation + 1) != ~dilate_array(~garments, dilation + 1))
        own_colors = colors.take(rows * width + columns, 1)
        votes = np.zeros((len(rows), len(values)), np.float32)
        first_votes = np.arange(len(rows)) * len(values)
        for row_offset, column_offset in product(dilation * np.arange(-VOTE_RADIUS, VOTE_RADIUS + 1), repeat=2):
            neighbors = (rows + row_offset).clip(0, height - 1) * width + (columns + column_offset).clip(0, width - 1)
            weights = np.exp(-np.square(colors.take(neighbors, 1) - own_colors).mean(0) / 2)
            votes.ravel()[first_votes + indices.take(neighbors)] += weights
        indices[rows, columns] = votes.argmax(1)
    return values[indices]


def select_labels(labels: np.ndarray, *names: str) -> np.ndarray:
    return np.logical_or.reduce([labels == LABEL_IDS[name] for name in names])


def _compute_part_distances_cm(pose: Pose, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Return each pixel's signed distance (H, W) from each body part's capsules. Negative is inside."""
    points = pose.points / pose.px_per_cm
    rows, columns = np.indices((shape[0] // DISTANCE_STRIDE_PX, shape[1] // DISTANCE_STRIDE_PX), np.float32)
    grid = (np.stack([columns, rows], -1) + 0.5) * DISTANCE_STRIDE_PX / pose.px_per_cm

    def measure_capsule(start: np.ndarray, end: np.ndarray, radius_cm: float) -> np.ndarray:
        axis = end - start
        fraction = np.clip((grid - start) @ axis / (axis @ axis + 1e-6), 0, 1)
        return np.linalg.norm(grid - start - fraction[..., None] * axis, axis=-1) - radius_cm

    shoulders, hips, eyes, mouth, ears = (
        points[pair].mean(0)
        for pair in (landmarks.SHOULDERS, landmarks.HIPS, landmarks.EYES, landmarks.MOUTH, landmarks.EARS)
    )
    down = (hips - shoulders) / np.linalg.norm(hips - shoulders)
    shoulder_span_cm = np.linalg.norm(np.diff(points[landmarks.SHOULDERS], axis=0)).clip(25, 40)
    torso = measure_capsule(shoulders + 6 * down, hips, 0.4 * shoulder_span_cm)
    face = measure_capsule((eyes + ears) / 2 - (mouth - eyes), 0.7 * mouth + 0.3 * ears, FACE_RADIUS_CM)
    face = np.minimum(face, measure_capsule(points[landmarks.EARS[0]], points[landmarks.EARS[1]], EAR_RADIUS_CM))
    # Skin below the shoulders is torso skin only where no arm capsule covers it.
    torso_skin = (torso + 1).clip(0) + ((grid - shoulders) @ down / 6).clip(0, 3)
    parts = {
        "torso": [torso],
        "face": [np.where(face < 0, face, face + 3)],
        "neck": [measure_capsule(ears, shoulders, NECK_RADIUS_CM).clip(0), torso_skin],
        **{name: [] for name in ("arm", "sleeve", "hand", "leg")},
    }
    for side in (0, 1):
        shoulder, elbow, wrist, hip, knee, ankle = points[
            [
                landmarks.SHOULDERS,
                landmarks.ELBOWS,
                landmarks.WRISTS,
                landmarks.HIPS,
                landmarks.KNEES,
                landmarks.ANKLES,
            ],
        ][:, side]
        knuckles = points[[landmarks.INDEX_FINGERS[side], landmarks.LITTLE_FINGERS[side]]].mean(0)
        hand_axis = (knuckles - wrist) / (np.linalg.norm(knuckles - wrist) + 1e-6)
        upper_arm = measure_capsule(0.85 * shoulder + 0.15 * elbow, elbow, ARM_RADIUS_CM)
        elbow_penalty_cm = HIDDEN_LIMB_PENALTY_CM * (pose.visibility[landmarks.ELBOWS[side]] <= 0.3)
        wrist_penalty_cm = HIDDEN_LIMB_PENALTY_CM * (pose.visibility[landmarks.WRISTS[side]] <= 0.5)
        parts["arm"] += [upper_arm, measure_capsule(elbow, wrist - 3 * hand_axis, ARM_RADIUS_CM)]
        parts["sleeve"] += [
            upper_arm + elbow_penalty_cm,
            measure_capsule(elbow, wrist, SLEEVE_RADIUS_CM) + wrist_penalty_cm,
        ]
        parts["hand"] += [measure_capsule(wrist + 4 * hand_axis, wrist + 13 * hand_axis, HAND_RADIUS_CM)]
        parts["leg"] += [
            measure_capsule(hip + 14 * down, knee, THIGH_RADIUS_CM).clip(-0.5),
            measure_capsule(knee, ankle + 10 * down, CALF_RADIUS_CM).clip(-0.5),
        ]
    return {name: cv2.resize(np.min(maps, 0).astype(np.float32), shape[::-1]) for name, maps in parts.items()}
