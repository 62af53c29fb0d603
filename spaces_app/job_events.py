"""What a job yields: any number of `GarmentEvent` and `ProgressEvent`, then one result. All are picklable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class GarmentEvent:
    """The category of each extracted garment, and data URIs of their previews."""

    categories: list[str]
    thumbnails: list[str]


@dataclass(frozen=True)
class ProgressEvent:
    """`preview` is a data URI of the latest frame."""

    completed_frames: int
    total_frames: int
    preview: str


@dataclass(frozen=True)
class SizeImages:
    """One size. `path` is the whole photo; `crops`, for the page only, maps an overlay's name to a crop with it."""

    label: str
    path: Path
    crops: dict[str, Path]


@dataclass(frozen=True)
class JobResult:
    """A finished job.

    Attributes:
        path: The photo, the video, or the sheet of all sizes. None for size advice with no photo.
        report: The API's JSON report.
        previews: For the page only: `before`, `after` and `thumbnail`, where they apply.
        stages: For the page only: an image of each stage of the pipeline.
        sizes: The outputs of a sizes job, in the chart's order.
        fit_table: The fit of each size in words, by label and then by column heading.
        start_s: The time in the input video at which the result begins.
    """

    path: Path | None
    report: dict[str, Any]
    previews: dict[str, Path] = field(default_factory=dict)
    stages: dict[str, Path] = field(default_factory=dict)
    sizes: list[SizeImages] = field(default_factory=list)
    fit_table: dict[str, dict[str, str]] = field(default_factory=dict)
    start_s: float = 0


type JobEvent = GarmentEvent | ProgressEvent | JobResult
