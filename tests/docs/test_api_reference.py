"""docs/api.md matches the code: parameter names, order and defaults, result attributes, and no method is missing."""

import inspect
import re
from dataclasses import fields
from functools import reduce

import pytest

from hf_tryon import GarmentSize, SizeChart, TryOnPipeline
from hf_tryon.body.human_parsing import ParsingResult
from hf_tryon.catalogue import Catalogue, Outcome
from hf_tryon.garment.structures import Outfit
from hf_tryon.live_session import LiveSession
from hf_tryon.media import read_cutout, read_photo, write_photo
from hf_tryon.outputs import PhotoResult, VideoResult, VideoStep
from hf_tryon.sizing.fit_report import Fit
from hf_tryon.sizing.outputs import SizeComparison, SizeResult
from hf_tryon.sizing.recommendation import Advice
from tests.testing_utils import REPOSITORY_ROOT

DOCUMENTED_OBJECTS = {
    item.__name__: item
    for item in (
        Advice, Catalogue, Fit, GarmentSize, LiveSession, Outcome, Outfit, ParsingResult, PhotoResult, SizeChart,
        SizeComparison, SizeResult, TryOnPipeline, VideoResult, VideoStep, read_cutout, read_photo, write_photo,
    )
}  # fmt: skip
PAGE = (REPOSITORY_ROOT / "docs/api.md").read_text("utf-8")
SIGNATURES = dict(re.findall(r"^([\w.]+)(\(.*?\)) -> ", PAGE, re.MULTILINE | re.DOTALL))
ATTRIBUTES = dict(re.findall(r"^\| `([A-Z]\w+)` \| (.*?) \|", PAGE, re.MULTILINE))


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    root, *attributes = name.split(".")
    parameters = inspect.signature(reduce(getattr, attributes, DOCUMENTED_OBJECTS[root])).parameters.values()
    actual = inspect.Signature([item.replace(annotation=item.empty) for item in parameters if item.name != "self"])
    assert " ".join(SIGNATURES[name].split()) == str(actual).replace("'", '"')


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attributes(name):
    result_class = DOCUMENTED_OBJECTS[name]
    available = {field.name for field in fields(result_class)} | set(dir(result_class))
    assert set(re.findall(r"\w+", ATTRIBUTES[name])) <= available


def test_every_public_method_of_the_pipeline_is_documented():
    methods = {f"TryOnPipeline.{name}" for name, _ in inspect.getmembers(TryOnPipeline, callable) if name[0] != "_"}
    assert methods == {name for name in SIGNATURES if name.startswith("TryOnPipeline.")} and ATTRIBUTES
