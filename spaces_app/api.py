"""The public endpoints, for gradio_client. Each returns its files, then a report.

Gradio takes the endpoints' parameter names, their order and their descriptions from these functions.
"""

from collections import deque
from collections.abc import Generator
from pathlib import Path
from typing import Any

import gradio as gr
from gradio import FileData

from hf_tryon import TryOnError
from spaces_app.job_events import JobEvent, JobResult, ProgressEvent
from spaces_app.jobs import IMAGE_QUEUE, VIDEO_QUEUE, JobRunner
from spaces_app.request_parsing import parse_request
from spaces_app.storage import API_RESULTS, create_output_directory


def register_api(runner: JobRunner) -> None:
    def stream_events(job_name: str, arguments: dict[str, Any]) -> Generator[JobEvent]:
        """Run a job on an endpoint's `locals()`. A TryOnError reaches the client with its message."""
        try:
            output_directory = create_output_directory(API_RESULTS, f"{arguments['request'].session_hash}/{job_name}")
            yield from runner.run_job(job_name, parse_request(arguments), output_directory, for_page=False)
        except TryOnError as error:
            raise gr.Error(str(error), print_exception=False) from error

    def wait_for_result(job_name: str, arguments: dict[str, Any]) -> JobResult:
        result = deque(stream_events(job_name, arguments), maxlen=1).pop()
        assert isinstance(result, JobResult)
        return result

    def dress_photo(
        request: gr.Request,
        person: FileData,
        garment: FileData,
        category: str = "auto",
        back: FileData | None = None,
        who: int = 0,
        extra_garments: list[FileData] | None = None,
        tuck: str = "auto",
        layering: str = "auto",
        keep_mask: FileData | None = None,
        seed: int = 0,
    ) -> tuple[FileData, dict]:
        """Dress the person in the garment. Returns a PNG the size of the person's photo, and a report."""
        result = wait_for_result("photo", locals())
        return _serialize_file(result.path), result.report

    def dress_video(  # type: ignore[misc]  # Gradio reads the outputs from the return annotation
        request: gr.Request,
        person: FileData,
        garment: FileData | None,
        category: str = "auto",
        back: FileData | None = None,
        who: int = 0,
        chart: FileData | str | None = None,
        size: str | None = None,
        worn: str | None = None,
        height: float | None = None,
        unit: str | None = None,
        extra_garments: list[FileData] | None = None,
        tuck: str = "auto",
        layering: str = "auto",
        keep_mask: FileData | None = None,
        seed: int = 0,
        start: float | None = None,
        end: float | None = None,
    ) -> tuple[FileData, dict]:
        """Dress the person in a clip, optionally in a size from a chart. Returns an MP4, and a report."""
        for event in stream_events("video", locals()):
            if isinstance(event, ProgressEvent):
                yield None, {"done": event.completed_frames, "frames": event.total_frames}
            elif isinstance(event, JobResult):
                yield _serialize_file(event.path), event.report

    def compare_sizes(
        request: gr.Request,
        person: FileData | None,
        chart: FileData | str,
        worn: str | None = None,
        height: float | None = None,
        garment: FileData | None = None,
        chest: float | None = None,
        unit: str | None = None,
        category: str = "auto",
        who: int = 0,
        extra_garments: list[FileData] | None = None,
        tuck: str = "auto",
        layering: str = "auto",
        keep_mask: FileData | None = None,
        seed: int = 0,
        waist: float | None = None,
        hip: float | None = None,
        inseam: float | None = None,
        neck: float | None = None,
        fit: str = "regular",
        stretch: float | None = None,
    ) -> tuple[FileData, list[FileData], dict]:
        """Show every size of a chart, a file or text. Returns them side by side, each alone, and the fit report.

        With no person, it returns only the report, from the measurements that are given.
        """
        result = wait_for_result("size", locals())
        return _serialize_file(result.path), [_serialize_file(size.path) for size in result.sizes], result.report

    gr.api(dress_video, api_name="video", **VIDEO_QUEUE)
    gr.api(dress_photo, api_name="photo", **IMAGE_QUEUE)
    gr.api(compare_sizes, api_name="size", **IMAGE_QUEUE)


def _serialize_file(path: Path | None) -> Any:
    return path and FileData(path=str(path), orig_name=path.name).model_dump()
