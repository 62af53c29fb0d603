"""Person instances from a low-resolution parse: crop proposals for pose estimation, and a score for each pose."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_LENGTH_CM, UPPER_BODY_AREA_CM2
from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, sum_probabilities
from hf_tryon.body.landmarks import EARS, ELBOWS, KNEES, SHOULDERS, WRISTS, create_torso_grid
from hf_tryon.body.pose_estimation import Pose, PoseCrop
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.color import compute_color_descriptor
from hf_tryon.ops.morphology import dilate_array, label_components

MIN_AREA_FRACTION = 0.002  # of the image; a smaller upper body is noise, or too small to render
MIN_POSE_AGREEMENT = 0.45
HIGH_POSE_AGREEMENT = 0.8
CROP_RADIUS_CM = 100  # from the hips to the edge of BlazePose's crop
CROP_SCALES = (0.9, 1.25, 0.65)
HEAD_RADIUS_CM = 25  # from the shoulders
MIN_HEAD_AREA_CM2 = 20
SKULL_RADIUS_CM = 14  # from between the ears
MIN_VISIBLE_EAR_DEPTH_CM = 8  # below the top edge of the box; a higher head may be cropped
MIN_CHEST_DEPTH_CM = 10  # below the shoulders
MIN_MISPLACED_FACE_AREA_CM2 = 60
# Detection scores above which a pose is accepted against the parse of the head.
MIN_COVERED_HEAD_SCORE = 0.7  # upright people with a sticker on their head score more
MIN_MISPLACED_FACE_SCORE = 0.85  # the face is a print, or a child's
MIN_ARM_AREA_CM2 = 50
MIN_NEIGHBOR_AREA_CM2 = 300
HEADLESS_FACTOR = 0.8
MIN_SPINE_COSINE = 0.25  # against the vertical; the parser is trained on upright people
MAX_BONE_DISTANCE_CM = 16  # of clothing
MIN_FACE_AREA_RATIO = 0.4  # to the largest face; smaller ones are fragments or prints
MIN_FACE_SPACING = 1.3  # in face widths
MIN_EDGE_CONTACT_FRACTION = 0.1  # of the box's height
CONTEXT_MARGIN_FRACTION = 0.35  # of the upper body's size
PIXEL_STRIDE = 17  # a prime, so that all columns are sampled
TORSO_GRID_SHAPE = 6, 5
CHEST_POINT_COUNT = 15  # the grid's first three rows
MIN_CHEST_FRACTION = 0.6  # of those points, on the upper body; pose agreement falls below this
MIN_EXPLAINED_FRACTION = 0.9  # of the upper body, near the skeleton; likewise
MIN_SHOULDER_DEPTH_CM = 5  # below the top edge of a box that shows no head
NECK_ROW_PERCENTILE = 8  # of the upper body's rows
WHOLE_BOX_CROP_RADIUS = 0.6  # of the box's longer side


@dataclass(frozen=True)
class PersonInstance:
    """Bool masks (h, w) of one person, over `box` of an image.

    `all_upper_bodies` also has the upper bodies of others whom `mask` failed to exclude. `arm_skin` includes the hands.
    `confidence` is the parser's mean top-class probability inside `mask`.
    """

    box: BoundingBox
    mask: np.ndarray
    upper_body: np.ndarray
    all_upper_bodies: np.ndarray
    head: np.ndarray
    face: np.ndarray
    neck: np.ndarray
    arm_skin: np.ndarray
    confidence: float

    @classmethod
    def extract_all(cls, probabilities: Tensor, box: BoundingBox) -> list[Self]:
        """All instances in the class `probabilities` of `box`, largest first."""
        probabilities = probabilities.cpu()

        def get_mask(*labels: str) -> np.ndarray:
            return sum_probabilities(probabilities, *labels)[0].numpy() > 0.5

        busts = get_mask("top", "dress", "scarf", "neck", "face", "hair")
        face, heads, neck = get_mask("face"), get_mask("face", "hair", "hat"), get_mask("neck")
        arms, arm_skin = get_mask("arm"), get_mask("arm", "hand")
        groups = _find_components(~get_mask("background"))
        masks = [mask for group in groups for mask in _split_by_faces(group, group & face)]
        confidences = probabilities[:ON_ARM_CHANNEL].amax(0).numpy()
        instances = []
        for mask in sorted(masks, key=lambda mask: -mask.sum()):
            bust = next(iter(_find_components(mask & busts)), mask & busts)
            upper_body = bust & ~heads | mask & arms
            if upper_body.mean() >= MIN_AREA_FRACTION:
                all_upper_bodies, confidence = mask & (busts & ~heads | arms), float(confidences[mask].mean())
                parts = mask & heads, mask & face, mask & neck, mask & arm_skin
                instances.append(cls(box, mask, upper_body, all_upper_bodies, *parts, confidence))
        return instances

    @property
    def touches_sides(self) -> np.ndarray:
        """(2,): whether an upper body reaches the left and the right edge of `box`."""
        return self.all_upper_bodies[:, [0, -1]].mean(0) > MIN_EDGE_CONTACT_FRACTION

    @property
    def points(self) -> np.ndarray:
        """(N, 2): the upper body's pixels, in image coordinates."""
        return self.box.origin + np.argwhere(self.upper_body)[:, ::-1] * self.box.size / self.mask.shape[::-1]

    def get_context_box(self, shape: tuple[int, ...]) -> BoundingBox:
        """A box around the upper body with a margin for the head, in an image of `shape`."""
        return BoundingBox.from_points(self.points, CONTEXT_MARGIN_FRACTION * np.ptp(self.points, axis=0).max(), shape)

    def overlaps_box(self, box: BoundingBox) -> bool:
        offsets = self.points - box.origin
        return bool(((offsets >= 0) & (offsets < box.size)).all(1).any())

    def compute_descriptor(self, image: np.ndarray) -> np.ndarray:
        """Color descriptor of the upper body, for re-identification."""
        return compute_color_descriptor(self.box.crop_and_resize(image, *self.mask.shape[::-1]), self.upper_body)

    def compute_pose_agreement(self, pose: Pose) -> float:
        """Score in [0, 1]: how far the skeleton lies inside the instance, and accounts for its upper body."""
        bones = _sample_torso_and_upper_arms(self._to_mask_coordinates(pose)[0])
        pixels = np.argwhere(self.upper_body)[::PIXEL_STRIDE]
        explained_fraction = self._is_near_pose(pixels, pose).sum() / max(len(pixels), 1)
        chest_fraction = _get_inside_fraction(self.upper_body, bones[:CHEST_POINT_COUNT])
        shortfalls = np.maximum([MIN_CHEST_FRACTION - chest_fraction, MIN_EXPLAINED_FRACTION - explained_fraction], 0)
        return _get_inside_fraction(self.mask, bones) * float((1 - shortfalls).prod())

    def subtract_pose(self, pose: Pose) -> Self | None:
        """The part of the upper body that is too far from `pose` to belong to it, if that could be another person."""
        remainder = self.all_upper_bodies.copy()
        remainder[self.all_upper_bodies] = ~self._is_near_pose(np.argwhere(remainder), pose)
        is_large = remainder.sum() > MIN_NEIGHBOR_AREA_CM2 * self._to_mask_coordinates(pose)[1] ** 2
        return replace(self, upper_body=remainder) if is_large else None

    def is_real_person(self, pose: Pose) -> bool:
        """Whether `pose` is upright and skin is visible. BlazePose also finds skeletons in unworn clothing and legs."""
        points, px_per_cm = self._to_mask_coordinates(pose)
        has_shoulders = points[SHOULDERS, 1].mean() > MIN_SHOULDER_DEPTH_CM * px_per_cm
        has_arms = has_shoulders and self.arm_skin.sum() > MIN_ARM_AREA_CM2 * px_per_cm**2
        return bool(pose.spine_cosine > MIN_SPINE_COSINE and (has_arms or self._has_head(pose)))

    def contradicts_pose(self, pose: Pose, tolerance: float = 0) -> bool:
        """Whether `pose` is not upright, or the parse has no head at its ears, or has the face below its shoulders.

        BlazePose finds an upright skeleton in a person who is upside down, and a top would then bare their groin.
        `tolerance` is added to the detection score, which can outweigh the head.
        """
        if pose.spine_cosine < MIN_SPINE_COSINE:
            return True
        points, px_per_cm = self._to_mask_coordinates(pose)
        ears = points[EARS].mean(0)
        head_cm2 = _count_pixels_near(self.head, ears, SKULL_RADIUS_CM * px_per_cm) / px_per_cm**2
        chest_row = points[SHOULDERS, 1].mean() + MIN_CHEST_DEPTH_CM * px_per_cm
        misplaced_face_cm2 = (np.nonzero(self.face)[0] > chest_row).sum() / px_per_cm**2
        score = self.compute_detection_score(pose) + tolerance
        if misplaced_face_cm2 > max(head_cm2 / 2, MIN_MISPLACED_FACE_AREA_CM2):
            return score < MIN_MISPLACED_FACE_SCORE
        is_in_frame = ears[1] > MIN_VISIBLE_EAR_DEPTH_CM * px_per_cm
        return bool(is_in_frame and head_cm2 < MIN_HEAD_AREA_CM2 and score < MIN_COVERED_HEAD_SCORE)

    def compute_detection_score(self, pose: Pose) -> float:
        """`Pose.detection_score`. In a rotated image, at least one of its factors is low."""
        head_factor = 1 if self._has_head(pose) else HEADLESS_FACTOR
        return self.compute_pose_agreement(pose) * pose.presence * pose.spine_cosine * self.confidence * head_factor

    def propose_crops(self) -> list[PoseCrop]:
        """Candidates for the crop that BlazePose expects, most probable first."""
        pixel_size = self.box.size[0] / self.mask.shape[1]
        y, x = pixel_size * np.array(np.nonzero(self.upper_body))
        px_per_cm = pixel_size * np.sqrt(len(x) / UPPER_BODY_AREA_CM2)
        neck = self.box.origin + np.array([np.median(x), np.percentile(y, NECK_ROW_PERCENTILE)])
        down = np.array([0.0, 1])
        crops = [
            PoseCrop(neck + TORSO_LENGTH_CM * scale * down, -CROP_RADIUS_CM * scale * down)
            for scale in px_per_cm * np.array(CROP_SCALES)
        ]
        whole_box = PoseCrop(self.box.origin + self.box.size / 2, -WHOLE_BOX_CROP_RADIUS * self.box.size.max() * down)
        return [*crops, whole_box]

    def _is_near_pose(self, indices: np.ndarray, pose: Pose) -> np.ndarray:
        points, px_per_cm = self._to_mask_coordinates(pose)
        bones = np.concatenate([_sample_torso_and_upper_arms(points), points[WRISTS + KNEES]])
        return cdist(indices[:, ::-1], bones).min(1) < MAX_BONE_DISTANCE_CM * px_per_cm

    def _has_head(self, pose: Pose) -> bool:
        points, px_per_cm = self._to_mask_coordinates(pose)
        pixel_count = _count_pixels_near(self.head | self.neck, points[SHOULDERS].mean(0), HEAD_RADIUS_CM * px_per_cm)
        return pixel_count > MIN_HEAD_AREA_CM2 * px_per_cm**2

    def _to_mask_coordinates(self, pose: Pose) -> tuple[np.ndarray, float]:
        """The pose's points and its pixels per cm."""
        scale = self.mask.shape[::-1] / self.box.size
        return (pose.points - self.box.origin) * scale, pose.px_per_cm * scale[0]


def _sample_torso_and_upper_arms(points: np.ndarray) -> np.ndarray:
    """Rows of points on the torso, from the shoulders down, and then points on the upper arms."""
    torso = create_torso_grid(points, *TORSO_GRID_SHAPE)
    return np.concatenate([torso.reshape(-1, 2), np.linspace(points[SHOULDERS], points[ELBOWS], 4).reshape(-1, 2)])


def _count_pixels_near(mask: np.ndarray, point: np.ndarray, radius: float) -> int:
    return int((np.linalg.norm(np.argwhere(mask)[:, ::-1] - point, axis=1) < radius).sum())


def _get_inside_fraction(mask: np.ndarray, points: np.ndarray) -> float:
    """The fraction of the in-frame `points` that lie on `mask`."""
    x, y = points[((points >= 0) & (points < mask.shape[::-1])).all(1)].astype(int).T
    return float(mask[y, x].mean()) if len(x) > 2 else 0.0


def _find_components(mask: np.ndarray) -> list[np.ndarray]:
    """Masks of the components above `MIN_AREA_FRACTION`, largest first. Gaps of two pixels are bridged."""
    components = label_components(dilate_array(mask, 1, connectivity=4), connectivity=4)[0] * mask
    areas = np.bincount(components.ravel())[1:]
    return [components == 1 + index for index in np.argsort(-areas) if areas[index] >= MIN_AREA_FRACTION * mask.size]


def _split_by_faces(group: np.ndarray, faces: np.ndarray) -> list[np.ndarray]:
    """Split the mask of people who touch along the vertical lines halfway between their `faces`."""
    components, areas = label_components(faces, connectivity=4)
    face_columns: list[float] = []
    for index in np.argsort(-areas)[: (areas > MIN_FACE_AREA_RATIO * areas.max()).sum()]:
        column = np.nonzero(components == index)[1].mean()
        if all(abs(column - other) > MIN_FACE_SPACING * np.sqrt(areas.max()) for other in face_columns):
            face_columns.append(column)
    if len(face_columns) < 2:
        return [group]
    nearest_face = np.abs(np.arange(group.shape[1])[:, None] - face_columns).argmin(1)
    return [group & (nearest_face == index) for index in range(len(face_columns))]
