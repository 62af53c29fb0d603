import gc
import os
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

from hf_tryon import TryOnPipeline
from hf_tryon.examples import CLIP, GARMENT, PERSON
from hf_tryon.media import VideoReader, VideoWriter, read_photo
from tests.encoder_cache import cache_encoder_features

SHARED_FIXTURE_DIRECTORIES = ("app", "training")

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share fixtures in one xdist worker. Small groups let the workers finish together."""
    for item in items:
        directory_name = item.path.parent.name
        group_name = directory_name if directory_name in SHARED_FIXTURE_DIRECTORIES else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group_name))


def pytest_collection_finish():
    gc.freeze()  # a full collection among the imported libraries' objects takes half a second


def pytest_sessionfinish():
    gc.unfreeze()  # extension modules report frozen objects as leaks


@pytest.fixture(scope="session")
def pipe():
    pipe = TryOnPipeline.from_pretrained(device="cpu")
    with cache_encoder_features(pipe.networks.encoder):
        yield pipe


@pytest.fixture
def shared_backbones(pipe, monkeypatch):
    """Makes each pipeline that a test loads use the session's BlazePose and DINOv2, which no saved directory holds."""
    monkeypatch.setattr("hf_tryon.models.loading.load_pose_model", lambda **_: pipe.networks.pose)
    monkeypatch.setattr("hf_tryon.models.loading.load_encoder", lambda *_, **__: pipe.networks.encoder)


@pytest.fixture(scope="session")
def example_person(pipe):
    return pipe.person(PERSON)


@pytest.fixture(scope="session")
def small_person(pipe):
    """The example person at half size."""
    return pipe.person(read_photo(PERSON)[::2, ::2].copy())


@pytest.fixture(scope="session")
def example_garment(pipe):
    return pipe.garment(GARMENT)


@pytest.fixture(scope="session")
def small_photos(tmp_path_factory):
    """The paths of the example person and garment at half size. Equal pixels let tests share the encoder's cache."""
    paths = [tmp_path_factory.mktemp("photos") / f"{source.stem}.png" for source in (PERSON, GARMENT)]
    for source, path in zip((PERSON, GARMENT), paths, strict=True):
        Image.open(source).reduce(2).save(path)
    return paths


@pytest.fixture(scope="session")
def short_clip(tmp_path_factory):
    """The example's first eight frames."""
    path = tmp_path_factory.mktemp("clips") / "short.mp4"
    with VideoReader(CLIP) as reader, VideoWriter(path, reader) as writer:
        for frame in islice(reader, 8):
            writer.write(frame)
    return path


@pytest.fixture(scope="session")
def data():
    if "HF_TRYON_DATA" not in os.environ:
        pytest.skip("set HF_TRYON_DATA to the directory of real photos")
    return Path(os.environ["HF_TRYON_DATA"])
