"""The `hf-tryon` command. Slow imports are deferred into the commands, so that help and usage errors are immediate."""

import atexit
import os
import signal
import sys
import warnings
from io import TextIOWrapper
from threading import Event

from hf_tryon.cli import batch, eval_speed, evaluation, hub, pairs, train, tryon  # each adds its commands
from hf_tryon.cli.shared import app
from hf_tryon.errors import TryOnError


def main() -> None:
    """Run the command, with a TryOnError as one plain line on stderr."""
    warnings.simplefilter("ignore")
    if isinstance(sys.stdout, TextIOWrapper):  # redirected on Windows, it cannot encode every label and file name
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind as on Ctrl-C, so that no temporary file is left
    has_succeeded = Event()
    atexit.register(_skip_teardown, has_succeeded)  # runs after the exit handlers that the command registers
    try:
        app()
    except TryOnError as error:
        sys.exit(" ".join(str(error).splitlines()))
    except SystemExit as request:
        if not request.code:
            has_succeeded.set()
        raise


def _skip_teardown(has_succeeded: Event) -> None:
    """Exit with status 0 without finalizing the modules, which takes over a second once torch is loaded."""
    if has_succeeded.is_set():
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(0)
