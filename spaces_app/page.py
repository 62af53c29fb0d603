"""The page, and the private endpoints that its scripts call.

The page is one `gr.HTML` component, and its state lives in the browser (web/scripts). It uses no Gradio event
listeners: those drop a click during a run, hide the queue position, and reload the page after a lost connection.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import gradio as gr

from hf_tryon import SizeChart, TryOnError
from hf_tryon.examples import CHART
from hf_tryon.sizing.chart import COLUMNS
from hf_tryon.sizing.lengths import format_length, parse_length
from spaces_app import storage
from spaces_app.chart_table import UNIT_NAMES, convert_table, import_chart
from spaces_app.examples import Example
from spaces_app.job_events import GarmentEvent, JobEvent, ProgressEvent
from spaces_app.jobs import IMAGE_QUEUE, VIDEO_QUEUE, JobRunner
from spaces_app.live_sessions import LiveSessions
from spaces_app.request_parsing import parse_request, require_input
from spaces_app.templates import bundle_scripts, render_template
from spaces_app.thumbnails import create_thumbnail
from spaces_app.zero_gpu import IS_ZERO_GPU

THEME = gr.themes.Default(
    primary_hue="teal",
    neutral_hue="stone",
    font=[gr.themes.LocalFont("IBM Plex Sans", (400, 700)), "system-ui", "sans-serif"],  # served by Gradio itself
)
# For each tab, the example file that fills each input.
EXAMPLE_INPUTS = {
    "video": {"person": "clip", "garment": "garment"},
    "photo": {"person": "person", "garment": "garment"},
    "size": {"person": "person", "chart": "chart"},
    "mirror": {"garment": "garment"},
}
MAX_CONCURRENT_THUMBNAILS = 2


def render_page(examples: list[Example], live_sessions: LiveSessions) -> None:
    """Add the page to the current `gr.Blocks`, with the functions that its scripts call outside the queue."""
    thumbnails = {
        path: create_thumbnail(path, is_video=stem == "clip")
        for example in examples
        for stem, path in example.items()
        if stem != "chart"
    }
    tab_examples = {
        tab: [
            {name: example[stem] for name, stem in inputs.items()}
            for example in examples
            if example.keys() >= set(inputs.values())
        ]
        for tab, inputs in EXAMPLE_INPUTS.items()
    }
    thumbnail_semaphore = threading.Semaphore(MAX_CONCURRENT_THUMBNAILS)

    def load_example(tab: str, index: int, name: str) -> dict:
        path = tab_examples[tab][index][name]
        return {"path": str(storage.copy_to_uploads(path)), "thumbnail": thumbnails.get(path)}

    def inspect_upload(path: str, is_video: bool) -> dict:
        upload_path = require_input(storage.resolve_upload({"path": path}), "a file")
        with thumbnail_semaphore:
            return {"path": path, "thumbnail": create_thumbnail(upload_path, is_video)}

    def describe_length(text: str, name: str, unit: str) -> str:
        return format_length(parse_length(text, name, unit), name)

    html = render_template(
        "page",
        examples=tab_examples,
        thumbnails=thumbnails,
        chart_rows=SizeChart.read(CHART).to_rows(),
        chart_columns=COLUMNS,
        unit_names=UNIT_NAMES,
        max_upload_mb=storage.MAX_UPLOAD_MB,
        retention_s=storage.RETENTION_S,
        has_mirror=not IS_ZERO_GPU,  # ZeroGPU keeps no state between calls
    )
    functions: list[Callable] = [load_example, inspect_upload, describe_length, import_chart, convert_table]
    functions += [live_sessions.render_frame, live_sessions.close_session]
    server_functions = [_create_server_function(function) for function in functions]
    gr.HTML(html, js_on_load=bundle_scripts(), apply_default_css=False, server_functions=server_functions)


def _create_server_function(function: Callable[..., Any]) -> Callable[[dict], dict]:
    """Adapt `function` to `callServer` in the scripts: keyword arguments in, and `value` or `error` out."""

    def call_function(arguments: dict) -> dict:
        try:
            return {"value": function(**arguments)}
        except TryOnError as error:
            return {"error": str(error)}

    call_function.__name__ = function.__name__
    return call_function


def register_page_endpoints(runner: JobRunner, live_sessions: LiveSessions) -> None:
    """Register the endpoints of `streamJob` in the scripts, which share the public endpoints' queues."""

    def create_job_endpoint(tab: str) -> Callable[[dict], Iterator[dict]]:
        def stream_job(form: dict) -> dict:  # type: ignore[misc]  # Gradio reads the outputs from the annotation
            try:
                request = parse_request(form)
                if tab == "mirror":
                    yield _serialize_event(live_sessions.set_garment(form["session_id"], request), tab)
                    return
                output_directory = storage.create_output_directory(storage.PAGE_RESULTS, form["visit_id"])
                for event in runner.run_job(tab, request, output_directory, for_page=True):
                    yield _serialize_event(event, tab)
            except TryOnError as error:
                yield {"type": "error", "message": str(error)}

        return stream_job  # type: ignore[return-value]

    for tab in EXAMPLE_INPUTS:
        if not (tab == "mirror" and IS_ZERO_GPU):
            queue = VIDEO_QUEUE if tab == "video" else IMAGE_QUEUE
            gr.api(create_job_endpoint(tab), api_name=f"page_{tab}", api_visibility="private", **queue)
    gr.api(storage.delete_visit_results, api_name="end_visit", api_visibility="private", queue=False)


def _serialize_event(event: JobEvent, tab: str) -> dict:
    if isinstance(event, GarmentEvent):
        return {"type": "garment", "html": render_template("garment_card", garments=event)}
    if isinstance(event, ProgressEvent):
        return {"type": "progress", **asdict(event)}
    paths = {"download": event.path, **event.previews}
    urls = {name: storage.get_file_url(path) for name, path in paths.items() if path}
    return {"type": "result", "html": render_template(f"{tab}_result", result=event), **urls}
