"""The size model on held-out pairs, beside the unchanged mask and geometric grading."""

from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from hf_tryon.errors import TryOnError
from hf_tryon.evaluation.mask_metrics import MaskScorer, compute_torso_zone
from hf_tryon.models.size import SizeModel
from hf_tryon.sizing.mask_deformation import predict_grade
from hf_tryon.training.size.dataset import PairSample
from hf_tryon.training.size.pair_format import read_pairs

Scores = dict[str, dict[str, float]]  # by method, then by measure
BUILDS = {"chest under 95 cm": (0, 95), "chest 95 to 110 cm": (95, 110), "chest over 110 cm": (110, np.inf)}


@torch.inference_mode()
def measure_errors(model: SizeModel, sample: PairSample) -> Scores:
    """Score four masks. "network" is the model's output, and "product" is the worn mask warped to follow it."""
    assert sample.target
    inputs = dict(sample.tensors)
    frame = sample.reference.mask_frame
    torso = sample.align_to_reference(compute_torso_zone(sample.target.mask_frame.person_planes.numpy()))
    scorer = MaskScorer(frame, inputs.pop("target_mask")[0].numpy(), torso)
    masks = {
        "unchanged": inputs["pixel_values"],
        "geometry": inputs["graded"],
        "network": model(**{name: values[None] for name, values in inputs.items()}).mask[0],
        "product": frame.create_mask(predict_grade(model, frame, *sample.sizes)),
    }
    return {method: scorer(mask[0].numpy()) for method, mask in masks.items()}


def evaluate_size(model: SizeModel, directories: list[Path]) -> dict[str, Scores]:
    """Mean absolute errors over all pairs, and by the wearer's build where that is known."""
    pairs = [(path, pair) for path in directories for pair in read_pairs(path) if pair.held_out and pair.target]
    if not pairs:
        raise TryOnError("None of these pairs is held out. Simulate some, or film some with --held-out.")
    readers = {directory: PairSample.create_reader(directory) for directory in directories}
    groups: dict[str, list[Scores]] = {name: [] for name in ("all", *BUILDS)}
    for directory, pair in track(pairs, "Measuring", console=Console(stderr=True), transient=True):
        sample = readers[directory](pair)
        scores = measure_errors(model, sample)
        builds = [name for name, (low, high) in BUILDS.items() if low <= sample.reference.chest_cm < high]
        for name in ("all", *builds):
            groups[name].append(scores)
    return {f"{name} ({len(group)} pairs)": _average_errors(group) for name, group in groups.items() if group}


def _average_errors(group: list[Scores]) -> Scores:
    return {
        method: {name: float(np.nanmean([abs(scores[method][name]) for scores in group])) for name in measures}
        for method, measures in group[0].items()
    }
