"""The stored format of a pair set: `pairs.json`, and for each frame a file of labels and landmarks, with no image."""

import json
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import ON_ARM_CHANNEL
from hf_tryon.body.landmarks import EARS, EYES, HIPS, NOSE, SHOULDERS
from hf_tryon.body.person import PHOTO_PATCH_COUNT, Person
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.errors import TryOnError
from hf_tryon.media import validate_empty_directory, write_file_atomically
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.resampling import resize_image
from hf_tryon.options import Alignment
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.mask_deformation import decode_size
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.sizing.scale_calibration import ScaleCalibration

FORMAT_VERSION = 1
INDEX_FILE_NAME = "pairs.json"
PX_PER_CM = 3  # about that of the labels; `LabelledFrame.body` halves it, for soft edges like the parser's
ALIGNMENT_LANDMARKS = [NOSE, *EYES, *EARS, *SHOULDERS, *HIPS]


@dataclass(frozen=True)
class LabelledFrame:
    """One person in one garment size.

    Args:
        labels: The parser's classes (H, W).
        on_arm: bool (H, W).
        px_per_cm: In true centimeters.
        chest_cm: The wearer's chest girth, or NaN.
    """

    labels: np.ndarray
    on_arm: np.ndarray
    pose: Pose
    px_per_cm: float
    size: GarmentSize
    chest_cm: float = np.nan

    @classmethod
    def from_person(
        cls, person: Person, box: BoundingBox, scale_factor: float, size: GarmentSize, height: float | None
    ) -> "LabelledFrame":
        """Parse `box` of a photo, and resize the labels by `scale_factor`. `height` is the stature in cm."""
        probabilities = person.parser(person.image, box, PHOTO_PATCH_COUNT)
        body = Body.from_class_probabilities(person.image, person.pose, box, probabilities)
        scale = ScaleCalibration.from_pose(person.pose, body, person.image.shape, height)
        columns, rows = 2 * np.round(box.size * scale_factor / 2).astype(int)
        resized = resize_image(probabilities, (rows, columns)).cpu().numpy()
        points = (person.pose.points - box.origin) * (columns, rows) / box.size
        pose = Pose(points, person.pose.world_points, person.pose.visibility, 1.0)
        labels = resized[:ON_ARM_CHANNEL].argmax(0).astype(np.uint8)
        on_arm = resized[ON_ARM_CHANNEL] > 0.5
        return cls(labels, on_arm, pose, pose.px_per_cm / scale.cm_per_unit, size)

    @cached_property
    def mask_frame(self) -> MaskFrame:
        return MaskFrame(self.body, cm_per_unit=self.pose.px_per_cm / self.px_per_cm)

    @cached_property
    def body(self) -> Body:
        planes = np.concatenate([self.labels == np.arange(len(LABELS), dtype=np.uint8)[:, None, None], [self.on_arm]])
        probabilities = F.avg_pool2d(torch.from_numpy(planes).float(), 2)
        image = np.zeros((*self.labels.shape, 3), np.uint8)
        return Body.from_class_probabilities(image, self.pose, BoundingBox.from_shape(image.shape), probabilities)

    def save_file(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        numbers = np.array([self.px_per_cm, self.chest_cm, *astuple(self.size)[:5]], float)
        pose = np.c_[self.pose.points, self.pose.world_points, self.pose.visibility]
        with write_file_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, labels=self.labels, on_arm=self.on_arm, pose=pose, numbers=numbers)

    @classmethod
    def load_file(cls, path: Path) -> "LabelledFrame":
        with np.load(path) as arrays:
            pose = Pose(arrays["pose"][:, :2], arrays["pose"][:, 2:5], arrays["pose"][:, 5], 1.0)
            px_per_cm, chest_cm = arrays["numbers"][:2].tolist()
            size = decode_size(arrays["numbers"][2:])
            return cls(arrays["labels"], arrays["on_arm"], pose, px_per_cm, size, chest_cm)


@dataclass(frozen=True)
class Pair:
    """The file names of two frames. The field names are keys of `pairs.json`.

    Args:
        homography: Maps the reference's pixels to the target's (3, 3).
        let_out_cm: Without a `target`, the changes of length and sleeve, for which grading gives the ground truth.
    """

    reference: str
    target: str | None = None
    homography: list[list[float]] | None = None
    let_out_cm: list[float] | None = None
    held_out: bool = False


def estimate_homography(
    reference: LabelledFrame, target: LabelledFrame, alignment: Alignment
) -> list[list[float]] | None:
    """The paper's ProjDataset fits a projective map to the landmarks; its BaseDataset leaves the frames as filmed."""
    if alignment == "base":
        return None
    matrix, _ = cv2.findHomography(reference.pose.points[ALIGNMENT_LANDMARKS], target.pose.points[ALIGNMENT_LANDMARKS])
    return matrix.tolist()


def initialize_pair_set(directory: Path, source: str) -> None:
    """Create an empty set in `directory`, unless it holds an earlier run with the same `source`."""
    index = directory / INDEX_FILE_NAME
    if not (index.is_file() and json.dumps(source) in index.read_text(errors="replace")):
        validate_empty_directory(directory)
        directory.mkdir(parents=True, exist_ok=True)
        write_pairs(directory, source, [])


def write_pairs(directory: Path, source: str, pairs: list[Pair]) -> None:
    index = {"format": FORMAT_VERSION, "source": source, "pairs": [asdict(pair) for pair in pairs]}
    with write_file_atomically(directory / INDEX_FILE_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(index))


def read_pairs(directory: Path) -> list[Pair]:
    try:
        index = json.loads((directory / INDEX_FILE_NAME).read_text())
        version = index["format"]
        pairs = [Pair(**pair) for pair in index["pairs"]] if version == FORMAT_VERSION else None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise TryOnError(
            f"{directory} has no readable {INDEX_FILE_NAME}. Make the pairs with `hf-tryon pairs`."
        ) from error
    if pairs is None:
        raise TryOnError(f"The pairs in {directory} are in format {version}, not {FORMAT_VERSION}. Make them again.")
    for name in {name for pair in pairs for name in (pair.reference, pair.target) if name}:
        if not (directory / name).is_file():
            raise TryOnError(f"{directory / name} is missing. Make the pairs again.")
    return pairs
