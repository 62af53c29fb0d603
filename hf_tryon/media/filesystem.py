"""Validation of input and output paths, and atomic writes."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from hf_tryon.errors import TryOnError

FilePath = str | os.PathLike[str]


def create_decode_error(file_name: str) -> TryOnError:
    return TryOnError(f"{file_name} is damaged or truncated. Copy or export it again.")


def validate_path_type(name: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike):
        raise TryOnError(f"`{name}` must be the path of a file, not {type(value).__name__}.")


def validate_input_file(path: Path, max_bytes: int) -> None:
    """Raise TryOnError unless `path` is a readable regular file of 1 to `max_bytes` bytes."""
    try:
        status = path.stat()
    except OSError as error:
        raise TryOnError(f"Cannot read {path}: {error.strerror}. Give the path of a file on this computer.") from error
    if not stat.S_ISREG(status.st_mode):
        raise TryOnError(f"{path} is not a file.")
    if not os.access(path, os.R_OK):
        raise TryOnError(f"Cannot read {path}: Permission denied.")
    if status.st_size == 0:
        raise TryOnError(f"{path.name} is empty. Copy or export it again.")
    if status.st_size > max_bytes:
        limit = f"{max_bytes // 10**6:,} MB" if max_bytes >= 10**6 else f"{max_bytes // 1000:,} kB"
        raise TryOnError(f"{path.name} is larger than the limit of {limit}. Export a smaller file.")


def list_files(directory: Path, suffixes: Sequence[str], recursive: bool = False) -> list[Path]:
    """Return the sorted files of `directory` that are not hidden and have one of the lower-case `suffixes`."""
    paths = directory.glob("**/[!.]*" if recursive else "[!.]*")
    return sorted(path for path in paths if path.suffix.lower() in suffixes and path.is_file())


def read_text(
    path: Path, max_bytes: int, extra_encodings: Sequence[str] = (), score: Callable[[str], float] = lambda text: 0
) -> str:
    """Decode a UTF-8, UTF-16 or Windows-1252 file. A file larger than `max_bytes` is rejected without being read.

    Unless the file is valid UTF-8, the decoding with the highest `score` is used, `extra_encodings` included.
    """
    validate_input_file(path, max_bytes)
    matches = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252", *extra_encodings], threshold=1)
    match = max(matches, key=lambda item: ("utf_8" in item.could_be_from_charset, score(str(item))), default=None)
    if match is None or "\0" in str(match):
        raise TryOnError(f"{path.name} is not a text file. Save it as CSV in UTF-8.")
    return str(match)


def validate_not_input(output_path: FilePath, inputs: Iterable[object]) -> None:
    """Raise TryOnError if `output_path` is, under any name, one of the paths in `inputs` or in its nested lists."""
    for source in inputs if os.path.exists(output_path) else ():
        if isinstance(source, list | tuple):
            validate_not_input(output_path, source)
        elif isinstance(source, str | os.PathLike) and os.path.exists(source) and os.path.samefile(source, output_path):
            raise TryOnError(f"{os.fspath(output_path)} is one of the inputs. Choose another name for the result.")


def validate_empty_directory(directory: Path) -> None:
    """Raise TryOnError unless `directory` is absent or empty."""
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise TryOnError(f"{directory} exists and is not an empty directory. Choose a new output directory.")


def validate_output_path(
    path: Path, suffixes: tuple[str, ...], is_result: Callable[[Path], bool], inputs: Iterable[object], overwrite: bool
) -> None:
    """Raise TryOnError unless a result can be written to `path` without losing data.

    Args:
        path: The output file. Its directory must exist.
        suffixes: The supported extensions, in lower case.
        is_result: Whether an existing file was written by hf-tryon.
        inputs: Files that are never replaced, even with `overwrite`.
        overwrite: Whether to replace a file that is read-only or was not written by hf-tryon.
    """
    validate_not_input(path, inputs)
    with translate_write_errors(path):
        if path.is_dir():
            raise TryOnError(f"Cannot write {path}: it is a directory. Give a file name.")
        if not path.parent.is_dir():
            raise TryOnError(f"Cannot write {path}: the directory {path.parent} does not exist.")
        if path.suffix.lower() not in suffixes:
            raise TryOnError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
        if overwrite or not os.path.lexists(path):
            return
        status = path.lstat()
        advice = "Choose another name, or replace it with --overwrite (overwrite=True in Python)."
        if not status.st_mode & stat.S_IWUSR:
            raise TryOnError(f"{path} is read-only. {advice}")
        # An empty file holds no data to lose: NamedTemporaryFile and mktemp create one.
        if not path.is_file() or (status.st_size > 0 and not is_result(path)):
            raise TryOnError(f"{path} exists and is not a result of hf-tryon. {advice}")


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an OSError, such as a full disk, as a TryOnError that names `path`."""
    try:
        yield
    except OSError as error:
        raise TryOnError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def write_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path`, with its permissions, on success and is deleted on failure."""
    temporary_path = path.absolute().with_name(_create_temporary_name())
    with translate_write_errors(path):
        temporary_path.touch(exist_ok=False)
    try:
        yield temporary_path
        with translate_write_errors(path):
            _sync_file(temporary_path)
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files are moved into `directory` on success. Other files there are kept."""
    with translate_write_errors(directory):
        if directory.exists() and not directory.is_dir():
            raise TryOnError(f"Cannot write {directory}: it is a file. Give a directory.")
        parent = directory if directory.exists() else directory.absolute().parent
        parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = parent / _create_temporary_name()
        try:
            temporary_directory.mkdir()
            yield temporary_directory
            paths = [path for path in temporary_directory.rglob("*") if path.is_file()]
            for path in paths:
                _sync_file(path)
            if not directory.exists():
                temporary_directory.rename(directory)
                return
            # Deepest first, so that a top-level index never lists files that are not there yet.
            for path in sorted(paths, key=lambda path: -len(path.parts)):
                destination = directory / path.relative_to(temporary_directory)
                destination.parent.mkdir(parents=True, exist_ok=True)
                path.replace(destination)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)


def _create_temporary_name() -> str:
    return f".hf-tryon-{secrets.token_hex(8)}.part"


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
