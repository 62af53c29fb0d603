"""Runs jobs on a ZeroGPU Space, which schedules a GPU for one call at a time and runs the call in a forked process."""

import math
import os
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

from markupsafe import Markup

from hf_tryon import TryOnError
from hf_tryon.media import VideoReader
from spaces_app.request_parsing import TryOnRequest, require_input

IS_ZERO_GPU = os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
if IS_ZERO_GPU:
    import spaces  # patches torch, so it must be imported before the pipeline is loaded

# Estimates, from the CPU timings in docs/speed.md.
STARTUP_S = 10  # moving the weights to the GPU, the first kernels, and extracting one garment
SECONDS_PER_IMAGE = 2
SECONDS_PER_FRAME = 0.05
SECONDS_PER_FRAME_MEGAPIXEL = 0.02
MAX_DURATION_S = 80  # ZeroGPU multiplies a request by 1.5, and an anonymous visitor's daily quota is 120 s


def estimate_photo_duration(request: TryOnRequest) -> float:
    return STARTUP_S + SECONDS_PER_IMAGE * len(request.garments)


def estimate_sizes_duration(request: TryOnRequest) -> float:
    size_count = len(require_input(request.chart, "a size chart"))
    return min(STARTUP_S + SECONDS_PER_IMAGE * size_count, MAX_DURATION_S)


def estimate_video_duration(request: TryOnRequest) -> float:
    """Return the GPU time in seconds, or raise TryOnError if it exceeds MAX_DURATION_S."""
    with VideoReader(require_input(request.person, "a clip of yourself"), request.start, request.end) as reader:
        height, width = next(iter(reader)).rgb.shape[:2]
    frame_cost_s = SECONDS_PER_FRAME + SECONDS_PER_FRAME_MEGAPIXEL * height * width / 1e6
    max_frame_count = (MAX_DURATION_S - STARTUP_S) / frame_cost_s
    if reader.frame_count > max_frame_count:
        raise TryOnError(
            f"This clip is {float(reader.frame_count / reader.rate):.0f} seconds long. At its size and frame rate, "
            f"this server can dress {math.floor(max_frame_count / reader.rate)} seconds. "
            "Set a start and an end, or scale it down."
        )
    return STARTUP_S + frame_cost_s * reader.frame_count


def schedule_on_zero_gpu[Event](
    run_job: Callable[..., Generator[Event]], estimate_duration: Callable[[TryOnRequest], float]
) -> Callable[..., Generator[Event]]:
    """Wrap `run_job(request, ...)` in `spaces.GPU`. Its arguments and events must be picklable.

    Args:
        run_job: A generator function.
        estimate_duration: Returns the seconds to request. It runs before scheduling, so its errors cost no quota.

    Returns:
        A generator function that raises TryOnError for the job's own errors and for ZeroGPU's, such as a spent quota.
    """

    @spaces.GPU(duration=lambda request, *_: math.ceil(estimate_duration(request)))
    def run_in_worker(*arguments: Any) -> Generator[Event | TryOnError]:
        try:
            yield from run_job(*arguments)
        except TryOnError as error:
            yield error  # an exception that is raised makes ZeroGPU discard the worker

    def run_scheduled(*arguments: Any) -> Generator[Event]:
        try:
            with closing(run_in_worker(*arguments)) as events:
                for event in events:
                    if isinstance(event, TryOnError):
                        raise event
                    yield event
        except (spaces.zero.ZeroGPUClientError, spaces.zero.ZeroGPUTaskAborted) as error:
            raise TryOnError(Markup(str(error)).striptags()) from error  # some messages contain an HTML link

    return run_scheduled
