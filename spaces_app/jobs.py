"""The jobs behind the page and the API. Each is a generator of `JobEvent`; closing it cancels the job."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from hf_tryon import TryOnError
from hf_tryon.media import read_photo, write_photo
from hf_tryon.sizing.measurements import BODY_LIMITS_CM
from spaces_app import zero_gpu
from spaces_app.job_events import GarmentEvent, JobEvent, JobResult, ProgressEvent, SizeImages
from spaces_app.request_parsing import TryOnRequest, require_input
from spaces_app.thumbnails import downscale_image, encode_data_uri, read_video_frame

if TYPE_CHECKING:
    from hf_tryon import TryOnPipeline
    from hf_tryon.sizing.recommendation import Advice

PROGRESS_INTERVAL_S = 0.4  # also the latency of a cancellation: Gradio stops a generator only where it yields
THUMBNAIL_PX = 240
PREVIEW_PX = 720
DISPLAY_PX = 1600
MASK_THRESHOLD = 127
STAGES_FRAME_OFFSET = 30  # frames after the first dressed one; a person who walks in is fully visible by then

# Arguments of `gr.api`. Videos have a queue of their own, so that a long one delays no photo.
IMAGE_QUEUE: dict[str, Any] = {"concurrency_id": "images", "concurrency_limit": 1}
VIDEO_QUEUE: dict[str, Any] = {"concurrency_id": "videos", "concurrency_limit": 1}


class JobRunner:
    """Binds the jobs to a pipeline, and on a ZeroGPU Space to its scheduler."""

    def __init__(self, pipeline: TryOnPipeline) -> None:
        self._jobs: dict[str, Callable[..., Generator[JobEvent]]] = {}
        for name, render, estimate_duration in (
            ("photo", run_photo_job, zero_gpu.estimate_photo_duration),
            ("size", run_sizes_job, zero_gpu.estimate_sizes_duration),
            ("video", run_video_job, zero_gpu.estimate_video_duration),
        ):
            job = partial(_extract_and_render, render, pipeline)
            self._jobs[name] = zero_gpu.schedule_on_zero_gpu(job, estimate_duration) if zero_gpu.IS_ZERO_GPU else job

    def run_job(self, name: str, request: TryOnRequest, output_directory: Path, for_page: bool) -> Generator[JobEvent]:
        """Run the job `name`: "photo", "size" or "video". With `for_page`, it also writes the page's previews."""
        if name == "size" and request.person is None:
            yield recommend_size(request)
            return
        require_input(request.person, "a clip of yourself" if name == "video" else "a photo of yourself")
        if name == "photo" or (name == "video" and request.size is None):  # a size alone grades their own garment
            require_input(request.garments, "a photo of the garment")
        events = self._jobs[name](request, output_directory, for_page)
        try:
            for event in events:  # noqa: UP028 (`yield from` would close `events` in the caller's thread)
                yield event
        except GeneratorExit:
            # Gradio closes generators on its event loop, and closing waits for worker threads or a ZeroGPU process.
            threading.Thread(target=copy_context().run, args=(events.close,)).start()
            raise


def _extract_and_render(
    render: Callable[..., Generator[JobEvent]], pipeline: TryOnPipeline, request: TryOnRequest, *arguments: Any
) -> Generator[JobEvent]:
    garment = None
    if request.garments:
        garment, garment_event = extract_garment(pipeline, request)
        yield garment_event
    yield from render(pipeline, request, garment, *arguments)


def extract_garment(pipeline: TryOnPipeline, request: TryOnRequest) -> tuple[Any, GarmentEvent]:
    """Return the prepared garment, and the event that describes it."""
    first_path, *other_paths = require_input(request.garments, "a photo of the garment")
    garments = [pipeline.garment(first_path, request.category, request.back), *map(pipeline.garment, other_paths)]
    thumbnails = [encode_data_uri(garment.preview, THUMBNAIL_PX) for garment in garments if garment.preview]
    event = GarmentEvent([garment.category for garment in garments], thumbnails)
    return pipeline.garment(garments) if other_paths else garments[0], event


def get_render_options(request: TryOnRequest, read_image: Callable[[Any], np.ndarray]) -> dict[str, Any]:
    """Return the keyword arguments that all jobs share. The page's mask is scaled to `read_image(request.person)`."""
    keep_mask = request.keep_mask
    if isinstance(keep_mask, np.ndarray):
        height, width = read_image(request.person).shape[:2]
        keep_mask = np.asarray(Image.fromarray(keep_mask).convert("L").resize((width, height))) > MASK_THRESHOLD
    return request.style_options if keep_mask is None else {**request.style_options, "keep_mask": keep_mask}


def run_photo_job(
    pipeline: TryOnPipeline, request: TryOnRequest, garment: Any, output_directory: Path, for_page: bool
) -> Generator[JobEvent]:
    assert request.person is not None
    person = pipeline.person(request.person, request.who)
    result = pipeline.photo(person, garment, stages=for_page, **get_render_options(request, read_photo))
    path = _write_image(result.image, output_directory / ("try-on.jpg" if for_page else "try-on.png"))
    previews = {}
    if for_page:
        images = {"before": Image.fromarray(read_photo(request.person)), "after": result.image}
        previews = _write_previews(images, output_directory, DISPLAY_PX)
        previews |= _write_previews({"thumbnail": result.image}, output_directory, THUMBNAIL_PX)
    report = {"category": result.category, "warnings": list(result.warnings)}
    yield JobResult(path, report, previews, _write_previews(result.stages, output_directory, PREVIEW_PX))


def run_sizes_job(
    pipeline: TryOnPipeline, request: TryOnRequest, garment: Any, output_directory: Path, for_page: bool
) -> Generator[JobEvent]:
    assert request.person is not None
    chart = require_input(request.chart, "a size chart")
    person = pipeline.person(request.person, request.who)
    options = request.advice_options | get_render_options(request, read_photo)
    comparison = pipeline.sizes(person, chart, request.worn, request.height, garment, **options)
    box = comparison.box
    sizes = []
    for number, (label, result) in enumerate(comparison.results.items(), 1):  # a label is not a safe file name
        crops = {}
        if for_page:
            images = {"none": result.image, "guides": result.with_guides(), "fit_map": result.with_fit_map()}
            for overlay, image in images.items():
                crop = downscale_image(image.crop((box.left, box.top, box.right, box.bottom)), DISPLAY_PX)
                crops[overlay] = _write_image(crop, output_directory / f"size-{number}-{overlay}.jpg")
        path = _write_image(result.image, output_directory / f"size-{number}.{'jpg' if for_page else 'png'}")
        sizes.append(SizeImages(label, path, crops))
    results = comparison.results.values()
    assumptions = [*chart.notes, *(text for result in results for text in result.assumptions)]
    warnings = [text for result in results for text in result.warnings]
    sheet_path = _write_image(comparison.sheet(), output_directory / "sizes.jpg")
    yield replace(_describe_advice(comparison.advice, assumptions, warnings), path=sheet_path, sizes=sizes)


def recommend_size(request: TryOnRequest) -> JobResult:
    """Give advice from the visitor's measurements alone, which runs no model."""
    require_input(request.advice_options.keys() & BODY_LIMITS_CM, "a photo of yourself, or your measurements,")
    chart = require_input(request.chart, "a size chart")
    return _describe_advice(chart.recommend_size(height=request.height, **request.advice_options), chart.notes, [])


def _describe_advice(advice: Advice, assumptions: Iterable[str], warnings: Iterable[str]) -> JobResult:
    notes = {"assumptions": list(dict.fromkeys(assumptions)), "warnings": list(dict.fromkeys(warnings))}
    fit_table = {label: fit.get_descriptions() for label, fit in advice.fits.items()}
    return JobResult(None, asdict(advice) | notes, fit_table=fit_table)


def run_video_job(
    pipeline: TryOnPipeline, request: TryOnRequest, garment: Any, output_directory: Path, for_page: bool
) -> Generator[JobEvent]:
    assert request.person is not None
    path = output_directory / "try-on.mp4"
    last_report_s = -math.inf
    render_options = get_render_options(request, read_video_frame)
    options = {"who": request.who, "start": request.start, "end": request.end, **request.get_size_arguments()}
    with closing(pipeline.video_steps(request.person, garment, path, **options, **render_options)) as steps:
        for step in steps:
            if step.dressed and step.dressed_frames <= STAGES_FRAME_OFFSET:
                sample_step = step
            if time.monotonic() - last_report_s >= PROGRESS_INTERVAL_S:
                yield ProgressEvent(step.index + 1, step.total, encode_data_uri(step.image, PREVIEW_PX))
                last_report_s = time.monotonic()
    report = {
        "category": garment and garment.category,
        "warnings": list(step.warnings),
        "frames": step.index + 1,
        "dressed_frames": step.dressed_frames,
    }
    previews = {}
    stages = {}
    if for_page:
        previews = {"before": request.person}
        previews |= _write_previews({"thumbnail": sample_step.image}, output_directory, THUMBNAIL_PX)
    if for_page and garment:
        with suppress(TryOnError):  # detection can miss a person whom tracking followed through the frame
            person = pipeline.person(read_video_frame(request.person, sample_step.index, request.start), request.who)
            stage_images = pipeline.photo(person, garment, stages=True, **render_options).stages
            stages = _write_previews(stage_images, output_directory, PREVIEW_PX)
    yield JobResult(path, report, previews, stages, start_s=request.start or 0)


def _write_image(image: Image.Image, path: Path) -> Path:
    write_photo(image, path)
    return path


def _write_previews(
    images: Mapping[str, Image.Image | np.ndarray], output_directory: Path, max_side_px: int
) -> dict[str, Path]:
    return {
        name: _write_image(downscale_image(image, max_side_px), output_directory / f"{name}.jpg")
        for name, image in images.items()
    }
