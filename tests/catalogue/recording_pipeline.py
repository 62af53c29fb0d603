"""A fake pipeline for catalogue tests, and helpers that run a job with it."""

import csv
import weakref
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

from PIL import Image

from hf_tryon.catalogue import Catalogue
from hf_tryon.media import read_photo


class PreparedInput:
    def __init__(self, gray_level):
        self.gray_level = gray_level


class RecordingPipeline:
    """Renders one color, whose red, green and blue encode the person, the garment and the size's length."""

    def __init__(self):
        self.calls = Counter()
        self.live_inputs = weakref.WeakSet()
        self.max_live_input_count = 0

    def person(self, path, *options):
        self.calls[Path(path).name] += 1
        if Path(path).stem == "bug":
            raise IndexError("out of range")
        return PreparedInput(int(read_photo(path)[0, 0, 0]))

    def garment(self, source, *options):
        if isinstance(source, list):
            return PreparedInput(source[0].gray_level + sum(10 * self.person(path).gray_level for path in source[1:]))
        return self.person(source)

    def recommend_size(self, person, chart, worn, **options):
        return chart.recommend_size(**options)

    def photo(self, person, garment, **options):
        return self.size(person, None, SimpleNamespace(length=0), None, garment, None, **options)

    def size(self, person, worn, target, height, garment, chest, **options):
        self.calls["images"] += 1
        self.options = options
        self.live_inputs.update(filter(None, (person, garment)))
        self.max_live_input_count = max(self.max_live_input_count, len(self.live_inputs))
        image = Image.new("RGB", (4, 4), (person.gray_level, garment.gray_level if garment else 0, int(target.length)))
        return SimpleNamespace(image=image, fit=f"{height} {chest} {worn and worn.length}", warnings=(), assumptions=())


def write_gray_image(path, gray_level):
    path.parent.mkdir(exist_ok=True)
    Image.new("L", (4, 4), gray_level).save(path)


def read_report(output_directory):
    with (output_directory / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_colors(directory):
    return {path.stem: tuple(read_photo(path)[0, 0]) for path in directory.glob("*.png")}


def run_job(directory, manifest=None, output_name="out"):
    """Run `directory`/manifest.csv, after replacing it by `manifest` if given. Returns the report and the pipeline."""
    if manifest:
        (directory / "manifest.csv").write_bytes(manifest if isinstance(manifest, bytes) else manifest.encode())
    pipe = RecordingPipeline()
    with Catalogue(directory / "manifest.csv", directory / output_name, ".png") as catalogue:
        list(catalogue.make(pipe))
    return read_report(directory / output_name), pipe
