"""Runs the app in a process of its own, so that a benchmark's clients do not share its memory or its GIL."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
from gradio_client import Client


def _serve_until_stopped(connection: Connection, storage_directory: Path, use_fake_pipeline: bool) -> None:
    import hf_tryon
    from spaces_app import serve_app
    from tests.app.fake_pipeline import FakePipeline

    os.environ["GRADIO_TEMP_DIR"] = str(storage_directory)
    pipeline = FakePipeline() if use_fake_pipeline else hf_tryon.TryOnPipeline.from_pretrained()
    with serve_app(pipeline, quiet=True) as app:
        connection.send(app.local_url)
        connection.recv()


@contextmanager
def run_app_process(storage_directory: Path, use_fake_pipeline: bool = False) -> Iterator[tuple[str, psutil.Process]]:
    """Serve the app during the block, with its files in `storage_directory`. Yields its URL and its process."""
    parent_connection, child_connection = multiprocessing.Pipe()
    arguments = (child_connection, storage_directory, use_fake_pipeline)
    process = multiprocessing.get_context("spawn").Process(target=_serve_until_stopped, args=arguments)
    process.start()
    child_connection.close()
    with parent_connection:
        url = parent_connection.recv()
        try:
            yield url, psutil.Process(process.pid)
        finally:
            parent_connection.send("stop")
            process.join()


def connect_client(url: str, download_directory: Path) -> closing[Client]:
    return closing(Client(url, download_files=download_directory, analytics_enabled=False, verbose=False))
