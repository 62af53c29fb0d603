"""The parser's training photos and their target maps. docs/training.md gives the file layout."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from hf_tryon.body import landmarks
from hf_tryon.body.pose_estimation import PoseCrop, estimate_pose_iteratively
from hf_tryon.errors import TryOnError
from hf_tryon.media import read_photo
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.training.data_files import read_label_map
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.parser.labels import create_target_map, refine_label_edges
from hf_tryon.training.trainer import Batch

MAX_SIDE_PX = 832
MIN_PERSON_FRACTION = 0.05  # of a label map; below this it is taken to be blank
POSE_CROP_RADIUS = 0.65  # in person heights


@dataclass(frozen=True)
class ParserSample:
    """A photo with its target map and the person's position.

    Args:
        targets: uint8 (H, W); see `labels.LABEL_BITS`.
        neck: x and y of the midpoint of the shoulders, in pixels.
    """

    path: Path
    targets: np.ndarray
    neck: np.ndarray
    px_per_cm: float

    @property
    def y_range_cm(self) -> np.ndarray:
        """(2,): the person's first and last row, relative to the neck."""
        return (np.flatnonzero(self.targets.any(1))[[0, -1]] - self.neck[1]) / self.px_per_cm


def read_image(path: Path) -> np.ndarray:
    """Read a photo (H, W, 3) at the size of its `ParserSample.targets`."""
    return _limit_size(read_photo(path), Image.Resampling.BOX)


def load_samples(
    paths: Sequence[Path], create_sample: Callable[[Path], ParserSample | None], cache_directory: Path
) -> list[ParserSample]:
    """Return the samples that `create_sample` gives for `paths`. Each is computed once for `cache_directory`."""

    def compute_fields(index: int) -> Batch:
        sample = create_sample(paths[index])
        names = ("targets", "neck", "px_per_cm") if sample else ()
        return {name: torch.tensor(getattr(sample, name)) for name in names}

    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    records = load_or_compute_samples(cache_directory, digests, compute_fields, f"Labelling {cache_directory.name}")
    return [
        ParserSample(path, fields["targets"].numpy(), fields["neck"].numpy(), float(fields["px_per_cm"]))
        for path, fields in zip(paths, records, strict=True)
        if fields
    ]


def create_labelled_sample(pose_model: BlazePoseModel, source_names: Sequence[str], path: Path) -> ParserSample | None:
    """Convert the label map of the photo at `path`, which indexes `source_names`. A blank map gives None."""
    image = read_photo(path)
    source_ids = read_label_map(path, image.shape[:2])
    if source_ids.max() >= len(source_names):
        raise TryOnError(f"The label map of {path} has class {source_ids.max()}, which label_names.json lacks.")
    if (source_ids > 0).mean() < MIN_PERSON_FRACTION:
        return None
    image = _limit_size(image, Image.Resampling.BOX)
    source_ids = _limit_size(source_ids, Image.Resampling.NEAREST)
    points = np.argwhere(source_ids)[:, ::-1]
    crop = PoseCrop((points.min(0) + points.max(0)) / 2, np.array([0, -POSE_CROP_RADIUS * np.ptp(points[:, 1])]))
    pose = estimate_pose_iteratively(pose_model, image, crop, 2)
    targets = refine_label_edges(create_target_map(source_ids, source_names, pose), image)
    return ParserSample(path, targets, pose.get_midpoint(landmarks.SHOULDERS), pose.px_per_cm)


def _limit_size(array: np.ndarray, resample: Image.Resampling) -> np.ndarray:
    image = Image.fromarray(array)
    image.thumbnail((MAX_SIDE_PX, MAX_SIDE_PX), resample, reducing_gap=None)
    return np.array(image)
