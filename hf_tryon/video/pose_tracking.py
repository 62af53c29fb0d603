"""Pose tracking from one keyframe to the next, for a person and their neighbors.

BlazePose returns whoever is in front in its crop. When two tracks converge on one person, that person's colors say
which track is occluded, or else it is the one that jumped. An occluded neighbor is dropped, and the tracked person's
pose is held until they reappear.
"""

from dataclasses import replace

import numpy as np

from hf_tryon.body.landmarks import create_torso_grid
from hf_tryon.body.person_detection import MIN_PERSON_DISTANCE_CM
from hf_tryon.body.pose_estimation import MIN_REVERSAL_SPAN_CM, Pose, estimate_pose, verify_facing_direction
from hf_tryon.media import Frame
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.ops.color import compute_color_descriptor
from hf_tryon.ops.optical_flow import FlowField
from hf_tryon.ops.resampling import sample_array
from hf_tryon.video.body_measurement import BodyObservation
from hf_tryon.video.temporal_smoothing import propagate_pose, smooth_pose

MIN_PRESENCE = 0.3
OVERLAP_DISTANCE_CM = 55  # a closer neighbor disturbs the optical flow at the person's joints
MAX_NEIGHBOR_DISTANCE_CM = 120
CONVERGENCE_RATIO = 0.6  # of the measured distance between two tracks to the predicted one
MIN_SIMILARITY_MARGIN = 0.15  # by which colors identify one of two people
MIN_VISIBLE_SIMILARITY = 0.9  # of a torso that has reappeared


def compute_torso_descriptor(image: np.ndarray, pose: Pose) -> np.ndarray:
    """Color descriptor of the quadrilateral between the shoulders and the hips."""
    grid = create_torso_grid(pose.points, row_count=24, column_count=16)
    return compute_color_descriptor(
        sample_array(image, grid), np.asarray(((grid >= 0) & (grid < image.shape[1::-1])).all(2))
    )


def add_descriptors(image: np.ndarray, pose: Pose) -> Pose:
    """Fill in the `descriptor` of `pose` and of its neighbors, where it is missing."""
    descriptor = compute_torso_descriptor(image, pose) if pose.descriptor is None else pose.descriptor
    neighbors = tuple(add_descriptors(image, neighbor) for neighbor in pose.neighbors)
    return replace(pose, descriptor=descriptor, neighbors=neighbors)


def track_pose(
    model: BlazePoseModel, frame: Frame, previous: BodyObservation, motion: FlowField, predicted: Pose
) -> Pose | None:
    """The pose in `frame`, with its neighbors, or None if the person is lost.

    `motion` leads from `frame` to the `previous` keyframe, and `predicted` is that keyframe's pose, moved along it.
    """
    interval_s = abs(frame.time_s - previous.frame.time_s)
    include_legs = previous.body.legs is not None
    is_crowded = any(
        previous.pose.compute_distance_cm(other) < OVERLAP_DISTANCE_CM for other in previous.pose.neighbors
    )
    prior = previous.pose if is_crowded else predicted
    measured = estimate_pose(model, frame.rgb, prior, allow_back_view=True)
    if measured.facing_span_cm < -MIN_REVERSAL_SPAN_CM:  # after a profile view, this may be the synthetic head's bias
        measured = verify_facing_direction(model, frame.rgb, measured)
    is_occluded = is_crowded and measured.presence < MIN_PRESENCE
    neighbors = []
    descriptor = compute_torso_descriptor(frame.rgb, measured)
    for last_neighbor in previous.pose.neighbors:
        similarity = descriptor @ np.asarray(prior.descriptor)
        margin = similarity - descriptor @ np.asarray(last_neighbor.descriptor)
        neighbor_prior = propagate_pose(last_neighbor, motion)
        if is_crowded and margin < -MIN_SIMILARITY_MARGIN:  # the network has found the neighbor
            is_occluded = True
            neighbors.append(replace(measured, descriptor=last_neighbor.descriptor))
            continue
        neighbor = estimate_pose(model, frame.rgb, neighbor_prior, allow_back_view=True)
        distance_cm = measured.compute_distance_cm(neighbor)
        if neighbor.presence < MIN_PRESENCE or distance_cm > MAX_NEIGHBOR_DISTANCE_CM:
            continue
        if distance_cm < max(MIN_PERSON_DISTANCE_CM, CONVERGENCE_RATIO * prior.compute_distance_cm(neighbor_prior)):
            has_jumped = prior.compute_distance_cm(measured) > neighbor_prior.compute_distance_cm(neighbor)
            is_visible = margin > MIN_SIMILARITY_MARGIN and similarity > MIN_VISIBLE_SIMILARITY
            if is_visible or not (has_jumped or prior.is_occluded):
                continue
            is_occluded = True
        neighbor = smooth_pose(neighbor_prior, neighbor, interval_s, include_legs)
        neighbors.append(replace(neighbor, descriptor=last_neighbor.descriptor))
    if is_occluded and neighbors:
        return replace(previous.pose, neighbors=tuple(neighbors), is_occluded=True)
    if measured.presence < MIN_PRESENCE:
        return None
    pose = smooth_pose(prior, measured, interval_s, include_legs)
    return replace(pose, neighbors=tuple(neighbors), descriptor=prior.descriptor if is_crowded else None)
