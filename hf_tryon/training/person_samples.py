"""Training samples that are computed from the person in each photo of a directory."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from hf_tryon.body.person import Person
from hf_tryon.errors import TryOnError
from hf_tryon.models.serialization import OPTIONAL_MODELS
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.media_dataset import find_media_sources
from hf_tryon.training.trainer import Batch


def load_person_samples(
    data_directory: Path, cache_directory: Path, create_sample: Callable[[Person], Batch]
) -> list[Batch]:
    """Apply `create_sample` to each photo, or first frame of a video, that shows a person. Omit empty samples."""
    sources = find_media_sources(data_directory)
    load_pipeline = cache(lambda: TryOnPipeline.from_pretrained(skip=OPTIONAL_MODELS))

    def compute_sample(index: int) -> Batch:
        pipeline = load_pipeline()
        with suppress(TryOnError):  # no person
            return create_sample(pipeline.person(sources[index].read_frames()[0]))
        return {}

    names = ["-".join(source.path.relative_to(data_directory).parts) for source in sources]
    return [*filter(None, load_or_compute_samples(cache_directory, names, compute_sample, "Parsing the photos"))]
