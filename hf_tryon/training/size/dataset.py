"""The size model's inputs and targets for a pair of frames."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from rich.progress import track
from torch import Tensor
from torch.utils.data import default_collate

from hf_tryon.media import write_file_atomically
from hf_tryon.sizing.grading import compute_geometric_grade
from hf_tryon.sizing.mask_deformation import encode_size, sample_mask
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.training.size.pair_format import LabelledFrame, Pair

CHANNEL_COUNTS = {"pixel_values": 1, "graded": 1, "target_mask": 1, "person": 4}


@dataclass(frozen=True)
class PairSample:
    pair: Pair
    reference: LabelledFrame
    target: LabelledFrame | None

    @classmethod
    def create_reader(cls, directory: Path) -> Callable[[Pair], "PairSample"]:
        """Return a function that loads a pair. It caches the latest frames, so read pairs in order."""
        load_frame = lru_cache(16)(lambda name: LabelledFrame.load_file(directory / name))
        return lambda pair: cls(pair, load_frame(pair.reference), load_frame(pair.target) if pair.target else None)

    @property
    def sizes(self) -> tuple[GarmentSize, GarmentSize]:
        worn = self.reference.size
        if self.target:
            return worn, self.target.size
        length, sleeve = self.pair.let_out_cm or (0, 0)
        return worn, replace(worn, length=(worn.length or 0) + length, sleeve=worn.sleeve and worn.sleeve + sleeve)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        """The network's arguments, and the ground truth mask as `target_mask`."""
        frame = self.reference.mask_frame
        graded = frame.create_mask(compute_geometric_grade(frame, *self.sizes))
        target_mask = graded
        if self.target:
            target_mask = torch.from_numpy(self.align_to_reference(self.target.mask_frame.worn_mask[0].numpy()))[None]
        worn, target = map(encode_size, self.sizes)
        masks = {"pixel_values": frame.worn_mask, "graded": graded, "target_mask": target_mask}
        return masks | {"person": frame.person_planes, "worn": worn, "target": target}

    def align_to_reference(self, plane: np.ndarray) -> np.ndarray:
        """Resample `plane` (H, W) from the target's coordinates to the reference's."""
        assert self.target
        frame = self.reference.mask_frame
        skeleton = self.target.body.skeleton
        pixels = frame.body.skeleton.to_px(frame.points)
        if self.pair.homography:
            pixels = cv2.perspectiveTransform(pixels, np.array(self.pair.homography))
        points = (pixels - skeleton.origin) @ np.linalg.inv(skeleton.axes)
        return sample_mask(plane, self.target.mask_frame.to_px(points))


def cache_samples(directory: Path, pairs: list[Pair], cache_directory: Path) -> list[Path]:
    """Store each pair's tensors in `cache_directory` unless they are there, and return the paths."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    read_sample = PairSample.create_reader(directory)
    paths = []
    for pair in track(pairs, "Grading"):
        modification_time = (directory / pair.reference).stat().st_mtime_ns
        digest = hashlib.blake2b(repr((pair, modification_time)).encode(), digest_size=10).hexdigest()
        paths.append(cache_directory / f"{digest}.npz")
        if not paths[-1].exists():
            tensors = read_sample(pair).tensors
            planes = (255 * torch.cat([tensors[name] for name in CHANNEL_COUNTS])).round().clamp(0, 255).byte()
            with write_file_atomically(paths[-1]) as temporary_path, temporary_path.open("wb") as file:
                np.savez_compressed(file, planes=planes, sizes=np.stack([tensors["worn"], tensors["target"]]))
    return paths


def load_batch(paths: list[Path]) -> dict[str, Tensor]:
    """Stack the files of `cache_samples`."""
    tensors = default_collate([dict(np.load(path)) for path in paths])
    planes = tensors["planes"]
    sizes = tensors["sizes"]
    batch = dict(zip(CHANNEL_COUNTS, (planes / 255).split(list(CHANNEL_COUNTS.values()), 1), strict=True))
    return batch | {"worn": sizes[:, 0], "target": sizes[:, 1]}
