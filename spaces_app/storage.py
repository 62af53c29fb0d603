"""The private directory that holds uploads and results, and its retention rules.

Gradio's own cleanup misses some files, keeps their directories and has no size limit, so the app does not use it.
"""

import hashlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from gradio.processing_utils import save_file_to_cache
from gradio.utils import get_upload_folder
from gradio_client.utils import encode_file_path

from hf_tryon import TryOnError

DIRECTORY_PREFIX = "hf-tryon-app-"
API_RESULTS = "results"  # an API client's result expires when its next job starts
PAGE_RESULTS = "visits"  # a page's results expire together, when the visit ends
MAX_UPLOAD_MB = 200
RETENTION_S = 55 * 60
REPLACED_RESULT_RETENTION_S = 60  # time for an API client to download a result after its next job has started
MAX_TOTAL_BYTES = 4_000_000_000  # a full queue of the largest uploads


@contextmanager
def use_private_directory() -> Iterator[Path]:
    """Point Gradio at a new directory that only this user can read, and delete it after the block."""
    setting = os.environ.get("GRADIO_TEMP_DIR")
    parent = Path(setting or tempfile.gettempdir()).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=DIRECTORY_PREFIX, dir=parent, ignore_cleanup_errors=True) as directory:
        os.environ["GRADIO_TEMP_DIR"] = directory
        try:
            yield Path(directory)
        finally:
            del os.environ["GRADIO_TEMP_DIR"]
            if setting:
                os.environ["GRADIO_TEMP_DIR"] = setting


def delete_expired_files(root: Path, now_s: float) -> None:
    """Apply the retention rules to `root`, and to its siblings that killed servers of the same user left behind."""
    for directory in root.parent.glob(DIRECTORY_PREFIX + "*"):
        with suppress(OSError):  # a file disappeared during the scan; the next call continues
            if not directory.is_symlink() and directory.stat().st_uid == root.stat().st_uid:
                _delete_replaced_results(directory, now_s)
                _delete_oldest_files(directory, now_s)


def _delete_replaced_results(root: Path, now_s: float) -> None:
    for owner_directory in root.glob(f"{API_RESULTS}/*"):
        for job_directory, successor in pairwise(sorted(owner_directory.iterdir(), key=_get_modified_time)):
            if now_s - _get_modified_time(successor) > REPLACED_RESULT_RETENTION_S:
                shutil.rmtree(job_directory, ignore_errors=True)


def _delete_oldest_files(root: Path, now_s: float) -> None:
    """Delete what is older than RETENTION_S, and the oldest files beyond MAX_TOTAL_BYTES."""
    total_bytes = 0
    for path in sorted(root.rglob("*"), key=_get_modified_time, reverse=True):
        with suppress(OSError):  # a directory that is not empty, or on Windows a file that is open
            is_expired = now_s - _get_modified_time(path) > RETENTION_S
            if path.is_file():
                total_bytes += path.stat().st_size
                if is_expired or total_bytes > MAX_TOTAL_BYTES:
                    path.unlink()
            elif is_expired:
                path.rmdir()


def _get_modified_time(path: Path) -> float:
    return path.lstat().st_mtime


def create_output_directory(group: str, owner_id: str) -> Path:
    """Create a directory with an unguessable name for one job. `group` is API_RESULTS or PAGE_RESULTS."""
    directory = _get_owner_directory(group, owner_id) / secrets.token_hex(16)
    directory.mkdir(parents=True)
    return directory


def delete_visit_results(visit_id: str) -> None:
    shutil.rmtree(_get_owner_directory(PAGE_RESULTS, visit_id), ignore_errors=True)


def _get_owner_directory(group: str, owner_id: str) -> Path:
    return Path(get_upload_folder(), group, hashlib.sha256(owner_id.encode()).hexdigest()[:32])


def copy_to_uploads(path: Path) -> Path:
    """Copy one of the app's own files into the private directory, as if it had just been uploaded."""
    copy = Path(save_file_to_cache(path, get_upload_folder()))
    copy.touch()  # the copy has the modification time of `path`, and would count as expired
    return copy


def resolve_upload(value: Any) -> Path | None:
    """Return the file that a client's `{"path": ...}` names, or None for no value. Any other file is refused."""
    if not value:
        return None
    name = value.get("path") if isinstance(value, dict) else None
    path = Path(name).resolve() if isinstance(name, str) else None
    if path is None or not path.is_relative_to(get_upload_folder()):
        raise TryOnError("Upload the file itself: a path or a web address is not accepted in its place.")
    if not path.is_file():
        raise TryOnError(f"{path.name} has been deleted, as all uploads are within the hour. Add it again.")
    return path


def get_file_url(path: Path) -> str:
    """Return the URL of an upload or a result, relative to the page."""
    return f"gradio_api/file={encode_file_path(str(path))}"
