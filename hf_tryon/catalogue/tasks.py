"""The inputs of one catalogue image, and its line in the report."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from hf_tryon.sizing.measurements import GarmentSize

MAX_PEOPLE_PER_BATCH = 8


# Paths are strings, because a WindowsPath cannot be unpickled on a Linux worker.
@dataclass(frozen=True)
class PersonSpec:
    path: str
    who: int = 0
    keep_mask_path: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.path, self.keep_mask_path) if path]

    def map_paths(self, function: Callable[[str], str]) -> Self:
        keep_mask_path = self.keep_mask_path and function(self.keep_mask_path)
        return replace(self, path=function(self.path), keep_mask_path=keep_mask_path)


@dataclass(frozen=True)
class GarmentSpec:
    """The garment at `path`, worn together with those at `extra_paths`."""

    path: str
    category: str = "auto"
    back_path: str | None = None
    extra_paths: tuple[str, ...] = ()

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.path, self.back_path, *self.extra_paths) if path]

    def map_paths(self, function: Callable[[str], str]) -> Self:
        back_path = self.back_path and function(self.back_path)
        extra_paths = tuple(map(function, self.extra_paths))
        return replace(self, path=function(self.path), back_path=back_path, extra_paths=extra_paths)


@dataclass(frozen=True)
class Task:
    """One image. Without a `garment`, it shows the person's own top in the `target` size.

    Attributes:
        options: Further keyword arguments of the pipeline, as (name, value) pairs.
        candidate_sizes: The (label, size) pairs from which the size is recommended, in place of a `target`.
    """

    person: PersonSpec
    garment: GarmentSpec | None = None
    target: GarmentSize | None = None
    worn: GarmentSize | None = None
    height: float | None = None
    chest: float | None = None
    options: tuple[tuple[str, Any], ...] = ()
    candidate_sizes: tuple[tuple[str, GarmentSize], ...] = ()

    @property
    def paths(self) -> list[str]:
        return self.person.paths + (self.garment.paths if self.garment else [])

    def serialize(self, identify_file: Callable[[str], object]) -> str:
        """A stored format: its hash is part of journal keys and file names. New fields may only be appended, when set.

        Args:
            identify_file: Maps an input path to the value that represents the file.
        """
        person = f"PersonSource(photo={identify_file(self.person.path)!a}, who={self.person.who})"
        garment = None
        if source := self.garment:
            back = source.back_path and identify_file(source.back_path)
            photo = identify_file(source.path)
            garment = f"GarmentSource(photo={photo!a}, category={source.category!a}, back={back!a})"
        size = f"target={self.target!a}, worn={self.worn!a}, height={self.height!a}, chest={self.chest!a}"
        optional_fields = {
            "keep_mask": self.person.keep_mask_path and identify_file(self.person.keep_mask_path),
            "extra_garments": self.garment and [identify_file(path) for path in self.garment.extra_paths],
            "candidate_sizes": self.candidate_sizes,
        }
        pairs = [*self.options, *((name, value) for name, value in optional_fields.items() if value)]
        options = "".join(f", {name}={value!a}" for name, value in pairs)
        return f"Task(person={person}, garment={garment}, {size}{options})"


@dataclass
class Outcome:
    """A line of report.csv, whose header is these field names. An invalid manifest row has a single line."""

    line: int
    person: str
    garment: str
    size: str
    status: Literal["waiting", "done", "failed"] = "waiting"
    file: str = ""
    fit: str = ""
    message: str = ""


def batch_tasks(tasks: list[Task], worker_count: int = 1) -> list[list[Task]]:
    """Group `tasks` into batches of a few people, each sorted by garment so that a garment is loaded once per batch."""
    person_indices = {person: index for index, person in enumerate(dict.fromkeys(task.person for task in tasks))}
    garment_indices = {garment: index for index, garment in enumerate(dict.fromkeys(task.garment for task in tasks))}
    people_per_batch = max(1, min(MAX_PEOPLE_PER_BATCH, len(person_indices) // worker_count))
    batches = defaultdict(list)
    for task in sorted(tasks, key=lambda task: (garment_indices[task.garment], person_indices[task.person])):
        batches[person_indices[task.person] // people_per_batch].append(task)
    return list(batches.values())
