"""Device selection, and limits on the threads and the memory of the CPU."""

import ctypes
import logging
import math
import os
import platform
from contextlib import suppress
from pathlib import Path

import cv2  # noqa: TID251
import torch

from hf_tryon.errors import TryOnError

logger = logging.getLogger(__name__)

CGROUP_CPU_LIMIT_PATH = Path("/sys/fs/cgroup/cpu.max")  # "QUOTA PERIOD" in microseconds, or "max PERIOD"
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # from malloc.h
MALLOC_OPTIONS = {M_ARENA_MAX: 1, M_MMAP_THRESHOLD: 32 * 2**20, M_TRIM_THRESHOLD: 128 * 2**20}


def select_device(device: str | int | torch.device) -> torch.device:
    """Resolve `device` to one on which torch can run a kernel.

    Args:
        device: A torch device, or "auto" for CUDA if it is usable and the CPU otherwise.
    """
    if device != "auto":
        return _probe_device(device)
    if torch.cuda.is_available():  # also true for a GPU whose architecture this torch build has no kernels for
        try:
            return _probe_device("cuda")
        except TryOnError as error:
            logger.warning("Using the CPU, because torch cannot run on the GPU: %s", get_first_line(error.__cause__))
    return torch.device("cpu")


def limit_threads() -> None:
    """Lower torch's thread count, which follows the host's cores, to the container's CPU quota, and OpenCV's to 1."""
    cpu_quota = _get_cpu_quota()
    if cpu_quota < torch.get_num_threads() and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, math.ceil(cpu_quota)))
    if "OPENCV_FOR_THREADS_NUM" not in os.environ:  # its workers busy-wait for the cores that other stages occupy
        cv2.setNumThreads(1)


def configure_malloc() -> None:
    """Make all threads share one glibc heap, which keeps freed pages: faulting them in again is slow."""
    if platform.libc_ver()[0] == "glibc" and "MALLOC_ARENA_MAX" not in os.environ:
        for option, value in MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def get_first_line(error: object) -> str:
    """Return the first line of the message of `error`, or its type if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _probe_device(device: str | int | torch.device) -> torch.device:
    try:
        return torch.ones(1, device=device).add_(1).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise TryOnError(f"device={device} is not available: {get_first_line(error)}. Use auto or cpu.") from error


def _get_cpu_quota() -> float:
    """Return the number of cores that the container may use, or infinity without a quota."""
    with suppress(OSError, ValueError):
        quota_us, period_us = map(int, CGROUP_CPU_LIMIT_PATH.read_text().split())
        return quota_us / period_us
    with suppress(KeyError, ValueError):
        return float(os.environ["CPU_CORES"])  # set by Hugging Face Spaces
    return math.inf
