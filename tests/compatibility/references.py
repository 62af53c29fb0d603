"""Computes reference outputs on the bundled examples.

After an intended change to pixels or weights, inspect the comparison that the failing test names, and then run
`python -m tests.compatibility.references [NAME...]` to replace those references (all of them by default).
"""

import inspect
import sys
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from transformers import AutoModel

import hf_tryon.auto  # noqa: F401
from hf_tryon import SizeChart, TryOnPipeline
from hf_tryon.examples import CHART, CLIP, GARMENT, PERSON
from hf_tryon.models.loading import BUNDLED
from tests.testing_utils import FIXTURES_DIRECTORY

REFERENCE_DIRECTORY = FIXTURES_DIRECTORY / "references"
MODEL_OUTPUT_FIELDS = {
    "parser": ("logits",),
    "flat": ("kinds", "masks", "marks"),
    "flow": ("flow", "visibility"),
    "fusion": ("image",),
    "memory": ("image", "shift"),
    "size": ("mask",),
    "shading": ("torso", "sleeve", "chest", "arm", "leg"),
    "relighting": ("skin", "cloth_log_shading"),
    "matting": ("logits",),
}
SAMPLE_COUNT = 200  # values kept of each output tensor


def compute_model_outputs(name, model):
    """Evenly spaced values of each documented output. The inputs depend only on their shapes and positions."""
    inputs = model.sample_inputs()
    parameter_names = [key for key in inspect.signature(model.forward).parameters if key in inputs]
    for index, key in enumerate(parameter_names):
        if key == "target":
            inputs[key] = inputs["worn"] + 3
        elif key != "worn":
            values = np.random.RandomState(index).random_sample(inputs[key].shape)
            inputs[key] = torch.from_numpy(values).to(inputs[key].dtype)
    if name == "fusion":
        inputs["guides"][:, 2] = 0  # the face mask, which would disable every correction
    with torch.no_grad():
        output = model(**inputs)
    values = {field: output[field].flatten().numpy() for field in MODEL_OUTPUT_FIELDS[name]}
    return {field: array[:: max(1, array.size // SAMPLE_COUNT)] for field, array in values.items()}


def compute_bundled_outputs(name):
    return compute_model_outputs(name, AutoModel.from_pretrained(BUNDLED / name))


def render_photo(pipe):
    return pipe.photo(PERSON, GARMENT).image.reduce(3)


def render_size(pipe):
    chart = SizeChart.read(CHART)
    return pipe.size(PERSON, chart["M"], chart["XL"], 178).image.reduce(3)


def render_video(pipe):
    """Frames 0, 3 and 6, side by side."""
    with TemporaryDirectory() as directory, closing(pipe.video_steps(CLIP, GARMENT, Path(directory, "a.mp4"))) as steps:
        return Image.fromarray(np.hstack([step.image for step in islice(steps, 0, 7, 3)])).reduce(2)


RENDERERS = {"photo": render_photo, "size_xl": render_size, "video": render_video}


def write_references(names):
    REFERENCE_DIRECTORY.mkdir(exist_ok=True)
    pipe = TryOnPipeline.from_pretrained(device="cpu")
    for name in names:
        if name in RENDERERS:
            RENDERERS[name](pipe).save(REFERENCE_DIRECTORY / f"{name}.png", optimize=True)
        else:
            np.savez(REFERENCE_DIRECTORY / f"{name}.npz", **compute_bundled_outputs(name))


if __name__ == "__main__":
    write_references(sys.argv[1:] or [*RENDERERS, *MODEL_OUTPUT_FIELDS])
