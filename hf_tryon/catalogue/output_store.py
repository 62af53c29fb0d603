"""The output directory. Its journal records each file's inputs and content, to resume jobs and protect other files."""

import csv
import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, fields
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from hf_tryon.catalogue.tasks import Outcome
from hf_tryon.errors import TryOnError
from hf_tryon.media import IMAGE_SUFFIXES, translate_write_errors, write_photo

REPORT_NAME = "report.csv"
EDITED_REPORT_NAME = "report-edited.csv"
STAGING_DIRECTORY_NAME = ".hf-tryon-batch"  # holds the journal, and each file until it is complete
OUTDATED_DIRECTORY_NAME = "outdated"
JOURNAL_NAME = "journal.sqlite"
FORMULA_PREFIXES = ("=", "+", "-", "@")

# A stored format. The columns of `made` are the fields of Record. Tables and indices may be added.
JOURNAL_SCHEMA = """
CREATE TABLE IF NOT EXISTS made (name, recipe, content, fit, message);
CREATE INDEX IF NOT EXISTS names ON made (name);
CREATE INDEX IF NOT EXISTS recipes ON made (recipe);
CREATE TABLE IF NOT EXISTS row_images (row_key, name, PRIMARY KEY (row_key, name));
"""


class Record(NamedTuple):
    """One version of a file that a job wrote."""

    name: str
    input_digest: str = ""
    content_digest: str = ""
    fit: str = ""
    message: str = ""


class OutputStore:
    """Locks `directory` against other jobs until `close`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.staging_directory = directory / STAGING_DIRECTORY_NAME
        self._outdated_directory = directory / OUTDATED_DIRECTORY_NAME
        with translate_write_errors(directory):
            self.staging_directory.mkdir(parents=True, exist_ok=True)
        with self._translate_journal_errors():
            self._journal = sqlite3.connect(self.staging_directory / JOURNAL_NAME, timeout=0, isolation_level=None)
            self._journal.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {JOURNAL_SCHEMA} COMMIT")
        for path in self.staging_directory.iterdir():  # left by a killed job
            if not path.name.startswith(JOURNAL_NAME):
                path.unlink()

    def close(self) -> None:
        self._journal.close()

    def is_result(self, path: Path) -> bool:
        with suppress(OSError):
            if path.parent.name == OUTDATED_DIRECTORY_NAME and path.parent.parent.samefile(self.directory):
                return True
            return path.parent.samefile(self.directory) and bool(self.find_by_name(path.name))
        return False

    def find_by_name(self, name: str) -> list[Record]:
        """The records of the file `name`, newest first."""
        rows = self._journal.execute("SELECT * FROM made WHERE name = ? ORDER BY rowid DESC", [sanitize_text(name)])
        return [Record(*row) for row in rows]

    def find_by_inputs(self, input_digest: str) -> list[Record]:
        """The records of the images rendered from `input_digest`, newest first."""
        rows = self._journal.execute("SELECT * FROM made WHERE recipe = ? ORDER BY rowid DESC", [input_digest])
        return [Record(*row) for row in rows]

    def find_current(self, name: str, input_digests: Iterable[str]) -> Record | None:
        """The record of the existing image `name`, if it was rendered from one of `input_digests`.

        Raises:
            TryOnError: The file needs to be replaced, but another program wrote or edited it.
        """
        path = self.directory / name
        if not os.path.lexists(path):
            return None
        if unedited_records := self._find_unedited(name):
            return next((record for record in unedited_records if record.input_digest in input_digests), None)
        if not (path.is_file() and (records := self.find_by_name(name))):
            raise TryOnError(f"{path} was not written by this command, so it was not replaced. Move it away.")
        if records[0].input_digest not in input_digests:
            raise TryOnError(f"{path} is out of date, but has been edited, so it was not replaced. Move it away.")
        return records[0]

    def stage_image(self, image: Image.Image, record: Record) -> Record:
        """Write `image` to the staging directory, and return the record for `publish_file`."""
        write_photo(image, self.staging_directory / record.name)
        return record._replace(content_digest=hash_file(self.staging_directory / record.name))

    def stage_existing_image(self, name: str, input_digest: str) -> Record | None:
        """Stage an image that was rendered from `input_digest` and now has another name, if there is one."""
        for record in self.find_by_inputs(input_digest):
            path = self._paths_by_digest.get(record.content_digest)
            if path and path.exists() and path.suffix.lower() == Path(name).suffix.lower():
                with translate_write_errors(self.directory / name):
                    transfer_file = shutil.move if path.parent == self._outdated_directory else shutil.copy
                    transfer_file(path, self.staging_directory / name)
                return record._replace(name=name)
        return None

    def publish_file(self, record: Record) -> None:
        """Move a staged file into place. It is recorded first, so that a kill leaves no file unknown to the journal."""
        self.add_record(record)
        with translate_write_errors(self.directory / record.name):
            (self.staging_directory / record.name).replace(self.directory / record.name)

    def add_record(self, record: Record) -> None:
        with self._translate_journal_errors():
            self._journal.execute("INSERT INTO made VALUES (?, ?, ?, ?, ?)", [sanitize_text(text) for text in record])

    def add_row_images(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Record (row key, file name) pairs, for `get_row_images`."""
        with self._translate_journal_errors():
            self._journal.execute("BEGIN")
            self._journal.executemany("INSERT OR IGNORE INTO row_images VALUES (?, ?)", pairs)
            self._journal.execute("COMMIT")

    def get_row_images(self, row_key: str) -> list[str]:
        return [name for (name,) in self._journal.execute("SELECT name FROM row_images WHERE row_key = ?", [row_key])]

    def move_to_outdated(self, name: str) -> bool:
        """Move the image `name` to the directory of outdated images, unless it is absent or has been edited."""
        if not self._find_unedited(name):
            return False
        with translate_write_errors(self._outdated_directory):
            self._outdated_directory.mkdir(exist_ok=True)
            (self.directory / name).rename(_find_unused_path(self._outdated_directory / name))
        return True

    def validate_report_path(self) -> None:
        path = self.directory / REPORT_NAME
        if os.path.lexists(path) and not self.find_by_name(REPORT_NAME):
            raise TryOnError(f"{path} was not written by this command. Move it, or choose another directory.")

    def write_report(self, outcomes: Iterable[Outcome]) -> Path | None:
        """Write the report. If it replaces one that has been edited, return the new path of that one."""
        path = self.directory / REPORT_NAME
        staged_path = self.staging_directory / REPORT_NAME
        with (
            translate_write_errors(path),
            staged_path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
        ):
            writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
            writer.writerow(field.name for field in fields(Outcome))
            writer.writerows(map(_escape_cell, astuple(outcome)) for outcome in outcomes)
        record = Record(REPORT_NAME, content_digest=hash_file(staged_path))
        edited_path = None
        if os.path.lexists(path) and hash_file(path) != record.content_digest and not self._find_unedited(REPORT_NAME):
            if self.find_by_name(REPORT_NAME)[:1] == [record]:  # no change since the user's copy was written
                staged_path.unlink()
                return None
            with translate_write_errors(path):
                edited_path = path.rename(_find_unused_path(self.directory / EDITED_REPORT_NAME))
        self.publish_file(record)
        return edited_path

    def _find_unedited(self, name: str) -> list[Record]:
        """The records that match the present content of the file `name`."""
        records = self.find_by_name(name)
        content_digest = hash_file(self.directory / name) if records else ""
        return [record for record in records if content_digest and record.content_digest == content_digest]

    @cached_property
    def _paths_by_digest(self) -> dict[str, Path]:
        paths = [*self._outdated_directory.glob("*"), *self.directory.iterdir()]
        return {hash_file(path): path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES}

    @contextmanager
    def _translate_journal_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                message = f"Another batch is writing to {self.directory}. Wait for it, or choose another directory."
                raise TryOnError(message) from error
            raise TryOnError(f"Cannot write the journal in {self.staging_directory}: {error}.") from error


def hash_file(path: str | Path) -> str:
    """The SHA-256 of a file's content, or "" if `path` is not a readable regular file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return ""


def sanitize_text(text: str) -> str:
    """Replace line breaks and control characters by spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _find_unused_path(path: Path) -> Path:
    """`path`, or else the first of `stem-2`, `stem-3`... that does not exist."""
    candidates = (path if number == 1 else path.with_stem(f"{path.stem}-{number}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _escape_cell(cell: str | int) -> str | int:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(cell, int):
        return cell
    text = sanitize_text(cell)
    return f"'{text}" if text.lstrip().startswith(FORMULA_PREFIXES) else text
