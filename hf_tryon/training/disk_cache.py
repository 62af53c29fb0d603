"""Training data that is computed once and stored on disk."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from filelock import FileLock
from rich.console import Console
from rich.progress import track
from safetensors.torch import load_file, save_file

from hf_tryon.media import write_file_atomically
from hf_tryon.training.trainer import Batch


def load_or_compute(cache_directory: Path, name: str, compute_sample: Callable[[], Batch]) -> Batch:
    """Load `<cache_directory>/<name>.safetensors`. If it is missing, create it atomically from `compute_sample()`.

    Several threads or processes can share `cache_directory`.
    """
    path = cache_directory / f"{name}.safetensors"
    cache_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")), torch.no_grad():
        if not path.exists():
            tensors = {key: value.contiguous() for key, value in compute_sample().items()}
            with write_file_atomically(path) as temporary_path:
                save_file(tensors, temporary_path)
    return load_file(path)


def load_or_compute_samples(
    cache_directory: Path, names: Sequence[str], compute_sample: Callable[[int], Batch], progress_label: str
) -> list[Batch]:
    """Apply `load_or_compute` to each of `names`. `compute_sample` takes the index of the name."""
    return [
        load_or_compute(cache_directory, name, partial(compute_sample, index))
        for index, name in enumerate(track(names, progress_label, console=Console(stderr=True), transient=True))
    ]
