"""The photos and videos that the learned stages train on."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from hf_tryon.errors import TryOnError
from hf_tryon.media import INPUT_IMAGE_SUFFIXES, INPUT_VIDEO_SUFFIXES, VideoReader, list_files, read_photo

VVT_FRAME_DIRECTORY = "lip_train_frames"


@dataclass(frozen=True)
class MediaSource:
    """One person in one outfit: a photo, a video file, or a directory of frames."""

    path: Path

    def __len__(self) -> int:
        if self.path.suffix.lower() in INPUT_VIDEO_SUFFIXES:
            with VideoReader(self.path) as reader:
                return reader.frame_count
        return len(self._list_images())

    def read_frames(self, start: int = 0, count: int = 1) -> list[np.ndarray]:
        """Return up to `count` frames from the index `start`, each uint8 RGB (H, W, 3)."""
        if self.path.suffix.lower() in INPUT_VIDEO_SUFFIXES:
            with VideoReader(self.path) as reader:
                return [frame.rgb for frame in islice(reader, start, start + count)]
        return [read_photo(path) for path in self._list_images()[start : start + count]]

    def _list_images(self) -> list[Path]:
        return list_files(self.path, INPUT_IMAGE_SUFFIXES, recursive=True) if self.path.is_dir() else [self.path]


def find_media_sources(directory: Path) -> list[MediaSource]:
    """Find the photos and videos under `directory`, or the training videos if it has the VVT data set's layout.

    A PNG beside a photo of the same name is its label map, and is omitted.
    """
    if (directory / VVT_FRAME_DIRECTORY).is_dir():
        directories = sorted((directory / VVT_FRAME_DIRECTORY).iterdir())
        paths = [path for path in directories if list_files(path, INPUT_IMAGE_SUFFIXES, recursive=True)]
    else:
        paths = list_files(directory, INPUT_IMAGE_SUFFIXES + INPUT_VIDEO_SUFFIXES, recursive=True)
        label_maps = {path.with_suffix(".png") for path in paths if path.suffix.lower() in (".jpg", ".jpeg", ".webp")}
        paths = [path for path in paths if path not in label_maps]
    if not paths:
        raise TryOnError(f"{directory} has no photos or clips. Give a directory of them, or one laid out as VVT is.")
    return [MediaSource(path) for path in paths]
