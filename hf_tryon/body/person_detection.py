"""Person detection and re-identification.

BlazePose's own detector needs a face, and its landmark network can report a collapsed skeleton with high confidence.
The parser therefore proposes the crops, and scores each pose against the pixels that it covers.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from hf_tryon.body.human_parsing import HumanParser, sample_foreground_points
from hf_tryon.body.person import Person
from hf_tryon.body.person_instances import HIGH_POSE_AGREEMENT, MIN_POSE_AGREEMENT, PersonInstance
from hf_tryon.body.pose_estimation import Pose, estimate_pose_iteratively, verify_facing_direction
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.morphology import dilate_array

DETECTION_PATCH_COUNT = 300
NEIGHBOR_DISTANCE_PX = 6  # in the parser's output; closer instances may touch at full resolution
MIN_SIMILARITY = 0.6  # of color descriptors; one top in two frames gives about 0.9
MAX_BYSTANDER_COUNT = 16
MIN_PERSON_DISTANCE_CM = 12  # two poses that are closer belong to one person
MAX_ZOOM_AREA_FRACTION = 0.5  # a larger context box gains too little resolution from a second parse
COLLAPSED_POSE_DISCOUNT = 0.7
PRIOR_DISCOUNT = 0.8  # a fresh estimate is preferred to a predicted pose of equal agreement


@dataclass(frozen=True)
class Identity:
    """Which person to detect.

    Attributes:
        who: Rank by size among unknown people, from 0.
        descriptor: Color descriptor of the person, once they have been detected.
        bystanders: Descriptors of the other people, most recent first.
    """

    who: int = 0
    descriptor: np.ndarray | None = None
    bystanders: tuple[np.ndarray, ...] = ()

    def add_bystanders(self, descriptors: list[np.ndarray]) -> Self:
        return replace(self, bystanders=(*descriptors, *self.bystanders)[:MAX_BYSTANDER_COUNT])


@dataclass(frozen=True)
class PersonDetector:
    pose_model: BlazePoseModel
    parser: HumanParser

    def parse_image(self, image: np.ndarray) -> Tensor:
        """Coarse class probabilities of the whole of `image`."""
        return self.parser(image, BoundingBox.from_shape(image.shape), DETECTION_PATCH_COUNT)

    def detect(
        self,
        image: np.ndarray,
        identity: Identity,
        prior: Pose | None = None,
        after_cut: bool = False,
        probabilities: Tensor | None = None,
    ) -> tuple[Pose | None, Identity]:
        """Detect one person whose shoulders are in frame.

        Args:
            image: (H, W, 3) uint8 RGB.
            identity: The person to detect.
            prior: Their predicted pose, which is returned if it fits and no new estimate fits better.
            after_cut: Whether a scene cut makes the position of `prior` useless for identification.
            probabilities: The result of `parse_image`, if the caller has it.

        Returns:
            The pose or None, and the updated identity.
        """
        box = BoundingBox.from_shape(image.shape)
        probabilities = self.parse_image(image) if probabilities is None else probabilities
        instances = PersonInstance.extract_all(probabilities, box)
        if not instances:
            return None, replace(identity, bystanders=())
        descriptors = [instance.compute_descriptor(image) for instance in instances]
        position_prior = None if after_cut else prior
        index = _select_instance(instances, np.array(descriptors), identity, position_prior)
        if index is None:  # if the person has just left, whoever remains is someone else
            return None, identity.add_bystanders(descriptors) if position_prior else identity
        instance = instances.pop(index)
        pose = self._fit_upright_pose(image, instance, prior) or self._fit_zoomed_pose(image, instance)
        if pose is None:
            return None, identity
        pose = replace(verify_facing_direction(self.pose_model, image, pose), detection_score=pose.detection_score)
        identity = replace(identity, descriptor=descriptors.pop(index)).add_bystanders(descriptors)
        vicinity = dilate_array(instance.mask, NEIGHBOR_DISTANCE_PX, connectivity=4)
        neighbors = (self._fit_pose(image, other) for other in instances if (other.mask & vicinity).any())
        foreground_points = sample_foreground_points(probabilities, box)
        return replace(pose, neighbors=tuple(filter(None, neighbors)), foreground_points=foreground_points), identity

    def detect_person(self, image: np.ndarray, name: str, who: int = 0) -> Person | None:
        """The person with rank `who` by size, from 0. `name` identifies `image` in error messages."""
        pose = self.detect(image, Identity(who))[0]
        return Person(image, name, pose, self.parser) if pose else None

    def find_neighbors(
        self,
        image: np.ndarray,
        pose: Pose,
        box: BoundingBox,
        prior: Pose | None = None,
        probabilities: Tensor | None = None,
    ) -> tuple[Pose, ...]:
        """The poses of the people other than `pose` whose upper bodies reach into `box`. `prior` may be one."""
        probabilities = self.parse_image(image) if probabilities is None else probabilities
        instances = PersonInstance.extract_all(probabilities, BoundingBox.from_shape(image.shape))
        remainders = filter(None, (instance.subtract_pose(pose) for instance in instances))
        poses = filter(None, (self._fit_pose(image, other, prior) for other in remainders if other.overlaps_box(box)))
        return tuple(other for other in poses if pose.compute_distance_cm(other) > MIN_PERSON_DISTANCE_CM)

    def _fit_pose(self, image: np.ndarray, instance: PersonInstance, prior: Pose | None = None) -> Pose | None:
        best_pose, best_score = None, MIN_POSE_AGREEMENT
        if prior and (score := PRIOR_DISCOUNT * instance.compute_pose_agreement(prior)) > best_score:
            best_pose, best_score = replace(prior, presence=score), score
        for crop in instance.propose_crops():
            pose = estimate_pose_iteratively(self.pose_model, image, crop)
            score = instance.is_real_person(pose) * instance.compute_pose_agreement(pose) * min(1, 0.3 + pose.presence)
            if Skeleton.from_pose(pose, np.zeros(2), 1).is_collapsed:
                score *= COLLAPSED_POSE_DISCOUNT
            if score > best_score:
                best_pose, best_score = pose, score
            if score > HIGH_POSE_AGREEMENT:
                break
        return best_pose and replace(best_pose, detection_score=instance.compute_detection_score(best_pose))

    def _fit_upright_pose(self, image: np.ndarray, instance: PersonInstance, prior: Pose | None = None) -> Pose | None:
        """`_fit_pose` for the person to dress. A neighbor's head may be hidden, so theirs is not checked."""
        pose = self._fit_pose(image, instance, prior)
        return None if pose and instance.contradicts_pose(pose) else pose

    def _fit_zoomed_pose(self, image: np.ndarray, instance: PersonInstance) -> Pose | None:
        """Parse the surroundings of a small person again, because the first parse can miss their head."""
        box = instance.get_context_box(image.shape)
        if box.size.prod() >= MAX_ZOOM_AREA_FRACTION * instance.box.size.prod():
            return None
        center = instance.points.mean(0)
        candidates = PersonInstance.extract_all(self.parser(image, box, DETECTION_PATCH_COUNT), box)
        nearest = min(candidates, key=lambda other: np.linalg.norm(other.points.mean(0) - center), default=None)
        return self._fit_upright_pose(image, nearest) if nearest else None


def _select_instance(
    instances: list[PersonInstance], descriptors: np.ndarray, identity: Identity, prior: Pose | None
) -> int | None:
    """Index of the instance that matches `identity`: by position, else by color, else by rank among strangers."""
    if identity.descriptor is None:
        return identity.who if 0 <= identity.who < len(instances) else None
    similarity = descriptors @ identity.descriptor
    thresholds = np.max([np.full(len(instances), MIN_SIMILARITY), *(descriptors @ d for d in identity.bystanders)], 0)
    agreement = np.array([instance.compute_pose_agreement(prior) if prior else 0 for instance in instances])
    if agreement.max() > MIN_POSE_AGREEMENT / 2:
        return int(agreement.argmax())
    if (similarity > thresholds).any():
        return int((similarity * (similarity > thresholds)).argmax())
    strangers = np.flatnonzero(thresholds <= MIN_SIMILARITY)
    return int(strangers[identity.who]) if prior is None and identity.who < len(strangers) else None
