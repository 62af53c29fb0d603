"""Pairs from videos of one person in several sizes of one top, by the paper's posture matching."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from hf_tryon.body.landmarks import SHOULDERS
from hf_tryon.body.person import Person
from hf_tryon.body.person_boxes import get_upper_body_box
from hf_tryon.body.pose_estimation import Pose, estimate_pose
from hf_tryon.errors import TryOnError
from hf_tryon.media import VideoReader
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.options import Alignment
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.size.pair_format import PX_PER_CM, LabelledFrame, Pair, estimate_homography

HEAD_AND_SHOULDER_LANDMARKS = slice(max(SHOULDERS) + 1)  # of BlazePose's landmarks; the others differ between videos
SAMPLING_INTERVAL_S = 0.1  # between analyzed frames
MIN_MATCH_INTERVAL_S = 0.5
MAX_POSE_ERROR_CM = 8  # the root of the mean squared error, beyond which two postures are not the same
MIN_PRESENCE = 0.5


@dataclass(frozen=True)
class PoseSequence:
    """The poses in one video, by time in seconds. `shape` is that of its frames."""

    path: Path
    shape: tuple[int, ...]
    poses: dict[float, Pose]

    @classmethod
    def from_video(cls, pipe: TryOnPipeline, path: Path) -> "PoseSequence":
        poses: dict[float, Pose] = {}
        pose = None
        next_time_s = -np.inf
        with VideoReader(path) as reader:
            for frame in reader:
                if frame.time_s < next_time_s:
                    continue
                if pose:
                    pose = estimate_pose(pipe.pose_model, frame.rgb, pose)
                elif person := pipe.detector.detect_person(frame.rgb, path.name):
                    pose = replace(person.pose, presence=1.0)
                pose = pose if pose and pose.presence > MIN_PRESENCE else None
                next_time_s = frame.time_s + (SAMPLING_INTERVAL_S if pose else MIN_MATCH_INTERVAL_S)
                if pose:
                    poses[frame.time_s] = pose
        if not poses:
            raise TryOnError(f"No person was found in {path.name}. Film them standing, from head to feet.")
        return cls(path, frame.rgb.shape, poses)


def match_postures(first: PoseSequence, second: PoseSequence, max_match_count: int) -> list[tuple[float, float]]:
    """The times of the frames whose landmarks above the shoulders differ least in mean squared error, best first."""
    times = [np.array(list(sequence.poses)) for sequence in (first, second)]
    first_points, second_points = (
        [pose.points[HEAD_AND_SHOULDER_LANDMARKS].ravel() for pose in sequence.poses.values()]
        for sequence in (first, second)
    )
    px_per_cm = np.median([pose.px_per_cm for pose in first.poses.values()])
    errors = cdist(first_points, second_points, "sqeuclidean") / HEAD_AND_SHOULDER_LANDMARKS.stop
    matches: list[tuple[float, float]] = []
    while len(matches) < max_match_count and errors.min() < (MAX_POSE_ERROR_CM * px_per_cm) ** 2:
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        matches.append((float(times[0][row]), float(times[1][column])))
        errors[np.abs(times[0] - times[0][row]) < MIN_MATCH_INTERVAL_S] = np.inf
        errors[:, np.abs(times[1] - times[1][column]) < MIN_MATCH_INTERVAL_S] = np.inf
    return matches


def create_filmed_pairs(
    pipe: TryOnPipeline,
    video_sizes: Mapping[Path, GarmentSize],
    height: float,
    directory: Path,
    alignment: Alignment = "proj",
    max_match_count: int = 8,
) -> list[Pair]:
    """Pair up to `max_match_count` frames of each two videos in both directions, and save them in `directory`."""
    sequences = [PoseSequence.from_video(pipe, path) for path in video_sizes]
    if len({sequence.shape for sequence in sequences}) > 1:
        raise TryOnError("These clips differ in width or height. Film them all with one camera, from one place.")
    matches = [
        ((first, first_time_s), (second, second_time_s))
        for first, second in combinations(range(len(sequences)), 2)
        for first_time_s, second_time_s in match_postures(sequences[first], sequences[second], max_match_count)
    ]
    if not matches:
        raise TryOnError("No posture is the same in two of these clips. Stand on one spot, and leave the camera still.")
    poses = {(index, time_s): sequences[index].poses[time_s] for match in matches for index, time_s in match}
    boxes = [get_upper_body_box(pose, sequences[0].shape) for pose in poses.values()]
    corners = np.array([corner for box in boxes for corner in (box.origin, box.origin + box.size)])
    box = BoundingBox.from_points(corners, 0, sequences[0].shape)
    scale_factor = PX_PER_CM / float(np.median([pose.px_per_cm for pose in poses.values()]))

    frames = {}
    names = {key: f"shots/{index:04}.npz" for index, key in enumerate(poses)}
    for video_index, sequence in enumerate(sequences):
        with VideoReader(sequence.path) as reader:
            for frame in reader:
                if (key := (video_index, frame.time_s)) in poses:
                    person = Person(frame.rgb, sequence.path.name, poses[key], pipe.parser)
                    size = video_sizes[sequence.path]
                    frames[key] = LabelledFrame.from_person(person, box, scale_factor, size, height)
                    frames[key].save_file(directory / names[key])
    directed_matches = [match[::order] for match in matches for order in (1, -1)]
    return [
        Pair(names[reference], names[target], estimate_homography(frames[reference], frames[target], alignment))
        for reference, target in directed_matches
    ]
