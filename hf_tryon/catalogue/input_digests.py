"""The journal keys that identify everything that an image was rendered from."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from hf_tryon.catalogue.output_store import hash_file
from hf_tryon.catalogue.tasks import Task


class InputHasher:
    """Hashes tasks together with `model`, which is a directory, a Hub id, or None for the bundled weights."""

    def __init__(self, model: str | None) -> None:
        weight_paths = sorted(Path(model).rglob("*.safetensors")) if model else []
        self._hash_file = cache(hash_file)
        self._model_contents = [hash_file(path) for path in weight_paths] or model
        self._model_timestamps = [model, *map(_get_size_and_mtime, weight_paths)]

    def hash_contents(self, task: Task) -> str:
        """Depends on file contents only, so it survives renaming, moving and copying."""
        return _hash_text(f"({task.serialize(self._hash_file)}, {self._model_contents!a})")

    def hash_timestamps(self, task: Task) -> str:
        """The key in journals of version 0.1, which depends on absolute paths, sizes and modification times."""
        timestamps = [_get_size_and_mtime(path) for path in task.paths]
        return _hash_text(f"({task.serialize(Path)}, {timestamps!a}, {self._model_timestamps!a})")


def _get_size_and_mtime(path: str | Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
