"""The HTTP server, which is private by default, and the `hf-tryon-app` command."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import gradio as gr
import typer
from fastapi import Depends, HTTPException, Request
from gradio_client.utils import is_file_obj, is_http_url_like, traverse

from hf_tryon import TryOnError
from spaces_app import storage
from spaces_app.api import register_api
from spaces_app.examples import find_examples
from spaces_app.jobs import JobRunner
from spaces_app.live_sessions import LiveSessions
from spaces_app.page import THEME, register_page_endpoints, render_page

if TYPE_CHECKING:
    from hf_tryon import TryOnPipeline

MAX_QUEUE_LENGTH = 16
MAX_GRADIO_SESSIONS = 100  # Gradio keeps a copy of the page's configuration for each; the app stores nothing in them
GRADIO_SESSION_TIMEOUT = timedelta(minutes=10)
CLEANUP_INTERVAL_S = 10


async def reject_remote_urls(request: Request) -> None:
    """Reject a URL in place of an upload or of a file to serve, which Gradio would download."""

    def reject_url(_: object = None) -> NoReturn:
        message = "Upload the file itself: the app does not fetch web addresses."
        # gradio_client shows the message of a rejection only in this format.
        raise HTTPException(422, [gr.validate(False, message) | {"parameter_name": "file"}])

    if any(map(is_http_url_like, request.path_params.values())):
        reject_url()
    if request.method == "POST" and not request.headers.get("content-type", "").startswith("multipart/form-data"):
        with suppress(ValueError):  # not JSON, so Gradio does not read it either
            body = await request.json()
            traverse(body, reject_url, lambda item: is_file_obj(item) and is_http_url_like(item["path"]))


@contextmanager
def serve_app(pipeline: TryOnPipeline, **launch_options: Any) -> Iterator[gr.Blocks]:
    """Serve the app during the block, on loopback unless GRADIO_SERVER_NAME is set."""
    runner = JobRunner(pipeline)
    live_sessions = LiveSessions(pipeline)
    with storage.use_private_directory() as root:
        with gr.Blocks(title="Virtual try-on", analytics_enabled=False) as app:
            render_page(find_examples(), live_sessions)
            register_page_endpoints(runner, live_sessions)
            register_api(runner)
        app.queue(max_size=MAX_QUEUE_LENGTH).launch(
            theme=THEME,
            max_file_size=f"{storage.MAX_UPLOAD_MB}mb",
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,  # its Node server would answer some requests before `reject_remote_urls` sees them
            footer_links=["api"],
            state_session_capacity=MAX_GRADIO_SESSIONS,
            app_kwargs={"dependencies": [Depends(reject_remote_urls)]},
            prevent_thread_lock=True,
            **launch_options,
        )
        stop_event = threading.Event()
        threading.Thread(target=_run_cleanup_loop, args=(app, root, live_sessions, stop_event), daemon=True).start()
        try:
            yield app
        finally:
            stop_event.set()
            app.close(verbose=False)


def evict_idle_sessions(app: gr.Blocks, now: datetime) -> None:
    """Gradio keeps each session's last output, which can hold a preview image, and has no API to expire it."""
    holder = app.state_holder
    for session_hash, last_used in list(holder.time_last_used.items()):
        if now - last_used > GRADIO_SESSION_TIMEOUT:
            holder.time_last_used.pop(session_hash, None)
            holder.session_data.pop(session_hash, None)


def _run_cleanup_loop(app: gr.Blocks, root: Path, live_sessions: LiveSessions, stop_event: threading.Event) -> None:
    while not stop_event.wait(CLEANUP_INTERVAL_S):
        storage.delete_expired_files(root, time.time())
        live_sessions.close_idle_sessions(time.monotonic())
        evict_idle_sessions(app, datetime.now())


def run_server(
    device: Annotated[str, typer.Option(envvar="HF_TRYON_DEVICE", help="auto, cpu, cuda, cuda:1, mps...")] = "auto",
) -> None:
    """Serve the virtual try-on page and its API."""
    from hf_tryon import TryOnPipeline  # imports torch, which --help does not need

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # shut down as on Ctrl-C, which deletes the uploads
    try:
        with serve_app(TryOnPipeline.from_pretrained(device=device)) as app:
            app.block_thread()
    except TryOnError as error:
        sys.exit(str(error))


def main() -> None:
    """Run the `hf-tryon-app` command."""
    typer.run(run_server)
