"""Runs catalogue tasks on a pipeline. Failures are returned as values, so that the other tasks continue."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from hf_tryon.catalogue.tasks import GarmentSpec, PersonSpec, Task
from hf_tryon.errors import TryOnError
from hf_tryon.media import read_cutout
from hf_tryon.sizing.chart import SizeChart
from hf_tryon.sizing.ease import FitOptions

if TYPE_CHECKING:
    from hf_tryon.pipeline import TryOnPipeline

RECOMMENDATION_OPTIONS = ("waist", "hip", "inseam", "neck", "fit", "stretch")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskResult:
    image: Image.Image
    fit: str
    notes: tuple[str, ...]


@dataclass(frozen=True)
class TaskError:
    """Returned in place of a prepared person, a prepared garment or a TaskResult."""

    message: str


TaskResults = Generator[tuple[Task, TaskResult | TaskError], None, None]


def call_or_error[T](function: Callable[..., T], *arguments: Any) -> T | TaskError:
    """Return the first TaskError in `arguments`, or else `function(*arguments)` with exceptions as a TaskError."""
    input_error = next((argument for argument in arguments if isinstance(argument, TaskError)), None)
    try:
        return input_error or function(*arguments)
    except TryOnError as error:
        return TaskError(str(error))
    except Exception as error:  # a bug that one input triggers must not abort the whole job
        logger.info("A catalogue task failed", exc_info=True)
        return TaskError(f"This input caused an internal error in hf-tryon: {error!r}")


@dataclass(frozen=True)
class PreparedPerson:
    person: Any
    keep_mask: np.ndarray | None


@dataclass(frozen=True)
class TaskRunner:
    """The `prepare_` methods read all the input files, so `render_task` can run after those are deleted."""

    pipe: "TryOnPipeline"

    def prepare_person(self, source: PersonSpec) -> PreparedPerson:
        keep_mask = None
        if source.keep_mask_path:
            rgb, alpha = read_cutout(source.keep_mask_path)
            keep_mask = rgb if alpha is None else np.dstack([rgb, alpha])
        return PreparedPerson(self.pipe.person(source.path, source.who), keep_mask)

    def prepare_garment(self, source: GarmentSpec) -> Any:
        garment = self.pipe.garment(source.path, source.category, source.back_path)
        return self.pipe.garment([garment, *source.extra_paths]) if source.extra_paths else garment

    def render_task(self, task: Task, prepared: PreparedPerson, garment: Any) -> TaskResult:
        options = dict(task.options)
        if prepared.keep_mask is not None:
            options["keep_mask"] = prepared.keep_mask
        target = task.target
        advice_notes: tuple[str, ...] = ()
        if task.candidate_sizes:
            chart = SizeChart(dict(task.candidate_sizes))
            body = {name: options[name] for name in RECOMMENDATION_OPTIONS if name in options}
            body |= {"height": task.height, "chest": task.chest}
            advice = self.pipe.recommend_size(prepared.person, chart, task.worn, **body)
            if advice.suggested is None:
                raise TryOnError(advice.reason)
            target = chart[advice.suggested]
            advice_notes = (advice.summary,)
            options.pop("fit", None)
            options.setdefault("stretch", FitOptions().resolve_stretch(chart).stretch)
        if target is None:
            photo = self.pipe.photo(prepared.person, garment, **options)
            return TaskResult(photo.image, "", tuple(photo.warnings))
        result = self.pipe.size(prepared.person, task.worn, target, task.height, garment, task.chest, **options)
        return TaskResult(result.image, str(result.fit), (*advice_notes, *result.warnings, *result.assumptions))
