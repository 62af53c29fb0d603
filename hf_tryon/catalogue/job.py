"""A catalogue job, from its manifest to its report."""

import os
from collections import defaultdict
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from hf_tryon.catalogue.input_digests import InputHasher
from hf_tryon.catalogue.local_executor import run_locally
from hf_tryon.catalogue.manifest import read_manifest
from hf_tryon.catalogue.output_store import OUTDATED_DIRECTORY_NAME, REPORT_NAME, OutputStore, Record
from hf_tryon.catalogue.planner import Entry, Planner, remove_name_digest
from hf_tryon.catalogue.task_runner import TaskError, TaskResults, TaskRunner
from hf_tryon.catalogue.tasks import Outcome, Task
from hf_tryon.errors import TryOnError
from hf_tryon.media import IMAGE_SUFFIXES, FilePath, validate_not_input

if TYPE_CHECKING:
    from hf_tryon.pipeline import TryOnPipeline


class Catalogue:
    """A context manager that renders the images of a manifest which the output directory lacks.

    Args:
        manifest: The CSV file.
        output_directory: Receives the images, and report.csv when the `with` block ends, even on an exception.
        suffix: The extension of the images.
        model: The directory or Hub id of the pipeline's weights. Images rendered with other weights are replaced.

    Attributes:
        outcomes: The lines of the report.
        ignored: The manifest's headings that match no column.
        report: The path of the report.
        edited_report: The path to which a report with the user's edits was moved, if any.
    """

    def __init__(
        self, manifest: FilePath, output_directory: FilePath, suffix: str = ".jpg", model: str | None = None
    ) -> None:
        if suffix not in IMAGE_SUFFIXES:
            raise TryOnError(f"Cannot write {suffix} images. Use one of {', '.join(IMAGE_SUFFIXES)}.")
        manifest = Path(os.path.abspath(manifest))
        rows, self.ignored = read_manifest(manifest)
        self.model = model
        self.report = Path(output_directory, REPORT_NAME)
        self.edited_report: Path | None = None
        self._hasher = InputHasher(model)
        self._pending: dict[Task, list[Entry]] = defaultdict(list)
        with ExitStack() as stack:
            self._store = stack.enter_context(closing(OutputStore(Path(output_directory))))
            planner = Planner(manifest, suffix, self._store.is_result)
            entries = planner.plan_entries(rows)
            validate_not_input(self.report, planner.input_paths)
            self._store.validate_report_path()
            self._input_ids = {_get_file_id(path) for path in planner.input_paths} - {None}
            self.outcomes = [entry.outcome for entry in entries]
            self._restore_names(entries)
            self._resume_entries(entries)
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with closing(self._store):
            self.edited_report = self._store.write_report(self.outcomes)

    def count(self, status: str) -> int:
        """The number of outcomes whose status is "done", "failed" or "waiting"."""
        return sum(outcome.status == status for outcome in self.outcomes)

    def make(self, pipe: "TryOnPipeline") -> Generator[Outcome, None, None]:
        """Render the waiting images, and yield each outcome once its file is written."""
        yield from self._save_results(run_locally(TaskRunner(pipe), list(self._pending), self._store.staging_directory))

    def make_on_ray(
        self, address: str = "auto", workers: int | None = None, device: str = "auto"
    ) -> Generator[Outcome, None, None]:
        """`make` on a running Ray cluster. `workers` defaults to one per GPU, or else one per two CPUs."""
        from hf_tryon.catalogue.ray_executor import connect_to_cluster, run_on_cluster

        if self._pending:
            with connect_to_cluster(address):
                yield from self._save_results(run_on_cluster(list(self._pending), workers, self.model, device))

    def _restore_names(self, entries: list[Entry]) -> None:
        """Keep the earlier name of an image whose name has a digest, which changes when its inputs are moved."""
        planned_names = {entry.outcome.file for entry in entries}
        for entry in entries:
            if entry.task and entry.base_name and not self._store.find_by_name(entry.outcome.file):
                for record in self._store.find_by_inputs(self._hasher.hash_contents(entry.task)):
                    if record.name not in planned_names and remove_name_digest(record.name) == entry.base_name:
                        entry.outcome.file = record.name
                        break

    def _resume_entries(self, entries: list[Entry]) -> None:
        """Mark each entry as done or failed, or queue its task."""
        self._store.add_row_images((entry.row_key, entry.outcome.file) for entry in entries if entry.task)
        valid_names = {entry.outcome.file for entry in entries}
        staged_records: dict[str, Record] = {}
        for entry in entries:
            outcome = entry.outcome
            if entry.task is None:
                old_names = [name for name in self._store.get_row_images(entry.row_key) if name not in valid_names]
                self._fail_outcome(outcome, outcome.message, old_names)
                continue
            try:
                record = self._find_or_stage_image(entry.task, outcome.file, staged_records)
            except TryOnError as error:
                self._fail_outcome(outcome, str(error), [])
                continue
            if record:
                _complete_outcome(outcome, record)
            else:
                self._pending[entry.task].append(entry)
        for record in staged_records.values():  # only now, because images may exchange their names
            self._store.publish_file(record)

    def _find_or_stage_image(self, task: Task, name: str, staged_records: dict[str, Record]) -> Record | None:
        """The record of an existing image for `task`. One under another name is added to `staged_records`."""
        if name in staged_records:
            return staged_records[name]
        input_digest = self._hasher.hash_contents(task)
        if record := self._store.find_current(name, (input_digest, self._hasher.hash_timestamps(task))):
            if not any(known.name == name for known in self._store.find_by_inputs(input_digest)):
                self._store.add_record(record._replace(input_digest=input_digest))  # migrates a version 0.1 key
            return record
        if self._is_input(name):
            raise TryOnError(f"{name} is one of the inputs. Give the image another name.")
        if record := self._store.stage_existing_image(name, input_digest):
            staged_records[name] = record
        return record

    def _save_results(self, results: TaskResults) -> Generator[Outcome, None, None]:
        with closing(results):
            for task, result in results:
                for entry in self._pending[task]:
                    outcome = entry.outcome
                    if isinstance(result, TaskError):
                        self._fail_outcome(outcome, result.message, [outcome.file])
                    else:
                        message = " ".join((*result.notes, *entry.chart_notes))
                        record = Record(outcome.file, self._hasher.hash_contents(task), "", result.fit, message)
                        self._store.publish_file(self._store.stage_image(result.image, record))
                        _complete_outcome(outcome, record)
                    yield outcome
                del self._pending[task]

    def _fail_outcome(self, outcome: Outcome, message: str, old_names: list[str]) -> None:
        """Mark `outcome` as failed, and move its earlier images, `old_names`, out of the catalogue."""
        outcome.status = "failed"
        outcome.file = ""
        outcome.message = message
        moved_names = [name for name in old_names if not self._is_input(name) and self._store.move_to_outdated(name)]
        if moved_names:
            outcome.message += f" The earlier images were moved to {OUTDATED_DIRECTORY_NAME}/."

    def _is_input(self, name: str) -> bool:
        return _get_file_id(self._store.directory / name) in self._input_ids


def _complete_outcome(outcome: Outcome, record: Record) -> None:
    outcome.status = "done"
    outcome.fit = record.fit
    outcome.message = record.message


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """The device and inode, which are equal for every name of a file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
