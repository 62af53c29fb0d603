"""Runs catalogue tasks on a Ray cluster. Inputs go through the object store, so workers need no shared disk."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ray
from ray._private import ray_constants

from hf_tryon.catalogue.task_runner import TaskError, TaskResult, TaskResults, TaskRunner, call_or_error
from hf_tryon.catalogue.tasks import MAX_PEOPLE_PER_BATCH, GarmentSpec, PersonSpec, Task, batch_tasks
from hf_tryon.errors import TryOnError
from hf_tryon.media import MAX_IMAGE_BYTES, validate_input_file

CPUS_PER_WORKER = 2
MAX_WORKER_RESTARTS = 3
STARTUP_WARNING_INTERVAL_S = 60

logger = logging.getLogger(__name__)


class InputFile(NamedTuple):
    name: str
    content: bytes


InputFiles = dict[str, InputFile]  # by the path on the driver


class Worker:
    """An actor that holds one pipeline and its most recently used people."""

    def __init__(self, model: str | None, device: str) -> None:
        from hf_tryon.pipeline import TryOnPipeline

        self._runner: Any = call_or_error(lambda: TaskRunner(TryOnPipeline.from_pretrained(model, device=device)))
        self._people: dict[PersonSpec, Any] = {}

    def get_startup_error(self) -> TaskError | None:
        return self._runner if isinstance(self._runner, TaskError) else None

    def prepare_garment(self, source: GarmentSpec, files: InputFiles | TaskError) -> Any:
        return call_or_error(_prepare_from_files, self._runner.prepare_garment, source, files)

    def render_task(self, task: Task, person_files: InputFiles | TaskError, garment: Any) -> TaskResult | TaskError:
        person = self._people.pop(task.person, None)
        if person is None:
            person = call_or_error(_prepare_from_files, self._runner.prepare_person, task.person, person_files)
        self._people = dict([*self._people.items(), (task.person, person)][-MAX_PEOPLE_PER_BATCH:])
        return call_or_error(self._runner.render_task, task, person, garment)


def _read_files(source: PersonSpec | GarmentSpec) -> InputFiles:
    for path in source.paths:
        validate_input_file(Path(path), MAX_IMAGE_BYTES)
    return {path: InputFile(Path(path).name, Path(path).read_bytes()) for path in source.paths}


def _prepare_from_files(prepare: Callable[[Any], Any], source: PersonSpec | GarmentSpec, files: InputFiles) -> Any:
    """Call `prepare` on temporary copies that keep their file names, which error messages quote."""
    with TemporaryDirectory(prefix="hf-tryon-") as directory:
        local_paths = {}
        for index, (driver_path, file) in enumerate(files.items()):
            path = Path(directory, str(index), file.name)
            path.parent.mkdir()
            path.write_bytes(file.content)
            local_paths[driver_path] = str(path)
        return prepare(source.map_paths(local_paths.__getitem__))


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Connect to a running cluster, unless this process is already connected. Never starts one."""
    if ray.is_initialized():
        yield
        return
    if address in ("", "local"):
        raise TryOnError("Give the address of a running Ray cluster, or auto for one on this machine.")
    # Under `uv run`, Ray would upload the whole working directory. It reads its environment variable only on import.
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise TryOnError(f"Cannot connect to the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def run_on_cluster(tasks: list[Task], worker_count: int | None, model: str | None, device: str) -> TaskResults:
    """Yield each task's result. A person's tasks go to one worker, unless they exceed the mean count per worker."""
    cluster_resources = ray.cluster_resources()
    gpu_count = 0 if device == "cpu" else int(cluster_resources.get("GPU", 0))
    cpu_count = int(cluster_resources.get("CPU", 0))
    worker_count = min(len(tasks), worker_count or gpu_count or max(1, cpu_count // CPUS_PER_WORKER))
    max_batch_size = math.ceil(len(tasks) / worker_count)
    queue = deque(part for batch in batch_tasks(tasks, worker_count) for part in _split_batch(batch, max_batch_size))
    resources = {"num_cpus": max(1, min(CPUS_PER_WORKER, cpu_count // worker_count)), "num_gpus": min(1, gpu_count)}
    actor_class: Any = ray.remote(Worker).options(max_restarts=MAX_WORKER_RESTARTS, max_task_retries=1, **resources)
    actors = [actor_class.remote(model, device) for _ in range(worker_count)]
    garment_refs: dict[GarmentSpec | None, Any] = {None: None}  # the object store spills to disk when it is full
    remaining_uses = Counter(task.garment for task in tasks)

    def submit_tasks(actor: Any) -> Iterator[tuple[Any, Task]]:
        while queue:
            get_person_ref = cache(lambda person: ray.put(call_or_error(_read_files, person)))
            for task in queue.popleft():
                if (source := task.garment) and source not in garment_refs:
                    garment_refs[source] = actor.prepare_garment.remote(source, call_or_error(_read_files, source))
                remaining_uses[source] -= 1
                garment_ref = garment_refs[source] if remaining_uses[source] else garment_refs.pop(source)
                yield actor.render_task.remote(task, get_person_ref(task.person), garment_ref), task

    # Each worker has one call in flight and takes tasks once it has started: a busy cluster may never schedule all.
    pending: dict[Any, tuple[Any, Task | None]] = {
        actor.get_startup_error.remote(): (submit_tasks(actor), None) for actor in actors
    }
    try:
        while not ray.wait(list(pending), timeout=STARTUP_WARNING_INTERVAL_S)[0]:
            logger.warning("No Ray worker has started yet. Each needs %s; `ray status` shows what is free.", resources)
        while queue or any(task for _, task in pending.values()):
            (result_ref,), _ = ray.wait(list(pending))
            submissions, task = pending.pop(result_ref)
            result = _get_result(result_ref)
            if task is None and result:
                raise TryOnError(f"A Ray worker could not start. {result.message}")
            if submission := next(submissions, None):
                pending[submission[0]] = submissions, submission[1]
            if task:
                yield task, result
    finally:
        for actor in actors:
            ray.kill(actor)


def _split_batch(batch: list[Task], max_size: int) -> list[list[Task]]:
    """Split a batch of more than `max_size` tasks by person, and then into chunks of `max_size`."""
    if len(batch) <= max_size:
        return [batch]
    by_person = batch_tasks(batch, worker_count=len(batch))
    return [tasks[start : start + max_size] for tasks in by_person for start in range(0, len(tasks), max_size)]


def _get_result(result_ref: Any) -> Any:
    try:
        return ray.get(result_ref)
    except ray.exceptions.RayError as error:
        return TaskError(f"Ray reports: {str(error).strip().splitlines()[-1]}")
