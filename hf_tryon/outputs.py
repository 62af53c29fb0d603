"""The results of the pipeline. In each, `warnings` are sentences that say why the result may be poor."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class PhotoResult:
    """`image` is RGB, the size of the person's image. `stages` holds intermediate images, if they were requested."""

    image: Image.Image
    category: str
    warnings: tuple[str, ...] = ()
    stages: dict[str, Image.Image] = field(default_factory=dict)


@dataclass(frozen=True)
class VideoStep:
    """Frame `index` of `total`, as it is written. `warnings` cover the frames so far.

    Attributes:
        image: uint8 (H, W, 3).
        dressed: False if no person was detected in the frame.
        dressed_frames: The number of dressed frames so far.
    """

    index: int
    total: int
    image: np.ndarray
    dressed: bool
    warnings: tuple[str, ...] = ()
    dressed_frames: int = 0


@dataclass(frozen=True)
class VideoResult:
    """The video at `path` has `frames` frames, of which `dressed_frames` show the garment."""

    path: Path
    frames: int
    dressed_frames: int
    warnings: tuple[str, ...] = ()
