"""Runs catalogue tasks in this process, preparing each person and each garment once."""

import os
import pickle
from collections import Counter
from functools import cache, lru_cache, partial
from itertools import groupby, repeat
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hf_tryon.catalogue.task_runner import TaskError, TaskResults, TaskRunner, call_or_error
from hf_tryon.catalogue.tasks import GarmentSpec, Task, batch_tasks
from hf_tryon.media import translate_write_errors

RENDER_WORKER_COUNT = 2  # one image's tensors are too small for torch to parallelize well


def run_locally(runner: TaskRunner, tasks: list[Task], cache_directory: Path) -> TaskResults:
    """Yield each task's result, holding the people of one batch and one garment in memory at a time.

    Garments that a later batch needs are pickled to an unlinked file in `cache_directory`, which the operating system
    frees even if the process is killed.
    """
    batches = batch_tasks(tasks)
    batch_counts = Counter(garment for batch in batches for garment in {task.garment for task in batch})
    cache_offsets: dict[GarmentSpec, int] = {}
    with TemporaryFile(dir=cache_directory) as cache_file:

        @lru_cache(1)
        def get_garment(source: GarmentSpec) -> Any:
            if source in cache_offsets:
                cache_file.seek(cache_offsets[source])
                return pickle.load(cache_file)
            garment = call_or_error(runner.prepare_garment, source)
            if batch_counts[source] > 1:
                with translate_write_errors(cache_directory):
                    cache_offsets[source] = cache_file.seek(0, os.SEEK_END)
                    pickle.dump(garment, cache_file)
                    cache_file.flush()
            return garment

        for batch in batches:
            get_person = cache(partial(call_or_error, runner.prepare_person))
            for source, group in groupby(batch, attrgetter("garment")):
                group_tasks = list(group)
                people = [get_person(task.person) for task in group_tasks]
                has_person = not all(isinstance(person, TaskError) for person in people)
                garment = get_garment(source) if source and has_person else None
                yield from _render_tasks(runner, group_tasks, people, garment)


def _render_tasks(runner: TaskRunner, tasks: list[Task], people: list[Any], garment: Any) -> TaskResults:
    """Render one garment. A single task keeps all of torch's threads."""
    from hf_tryon.video.prefetch import open_thread_pool  # imports torch

    with open_thread_pool(RENDER_WORKER_COUNT) as executor:
        map_tasks: Any = executor.map if len(tasks) > 1 else map
        results = map_tasks(partial(call_or_error, runner.render_task), tasks, people, repeat(garment))
        yield from zip(tasks, results, strict=True)
