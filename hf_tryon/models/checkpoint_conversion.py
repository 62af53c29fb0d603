"""Strict conversion of a raw training checkpoint to a model directory."""

import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig

from hf_tryon.errors import TryOnError
from hf_tryon.media import create_decode_error, validate_input_file, write_directory_atomically
from hf_tryon.models.modeling_utils import LOAD_ERRORS, TryOnModel
from hf_tryon.models.serialization import (
    BUNDLED,
    CONFIG_NAME,
    get_model_classes,
    get_model_name,
    validate_output_directory,
)

MAX_CHECKPOINT_BYTES = 4_000_000_000  # far above the largest model with its optimizer state
MIN_NAME_OVERLAP = 0.5
MAX_DETAIL_LENGTH = 240  # of torch's list of mismatched tensors
RELOAD_TOLERANCE = 1e-4
COMPILE_PREFIX = "_orig_mod."  # torch.compile adds this to the names of every module that it wraps


def convert_checkpoint(
    checkpoint_path: Path, output_directory: Path, config_path: Path | None = None, prefix: str | None = None
) -> tuple[str, str]:
    """Write the model in a checkpoint to `output_directory`. The tensor names identify the model.

    Args:
        checkpoint_path: A file written by `torch.save`.
        output_directory: The model directory to write.
        config_path: The model's `config.json`. By default, that of the bundled weights.
        prefix: The key prefix to select, if the checkpoint holds several models or copies.

    Returns:
        The model's name, and its key prefix in the checkpoint.
    """
    tensors = dict(_iterate_tensors(_average_weights(_read_checkpoint(checkpoint_path))))
    models = _create_models(config_path)
    name, key_prefix = _find_model(tensors, checkpoint_path.name, models, prefix)
    model = models[name].eval()
    state_dict = _extract_state_dict(tensors, key_prefix, model)
    _load_state_dict(model, state_dict, f"{checkpoint_path.name} does not fit the {name} model")
    expected_output = model.sample_output()
    if not expected_output.isfinite().all():
        raise TryOnError(
            f"The model in {checkpoint_path.name} returns NaN or Inf for a sample input. Use an earlier checkpoint."
        )
    validate_output_directory(output_directory, type(model.config))
    with write_directory_atomically(output_directory) as temporary_directory:
        model.save_pretrained(temporary_directory)
        difference = (type(model).from_pretrained(temporary_directory).sample_output() - expected_output).abs().max()
        if not difference <= RELOAD_TOLERANCE:
            raise TryOnError(f"Outputs differ by {difference:.2e} after reloading; tolerance={RELOAD_TOLERANCE}.")
    return name, key_prefix.rstrip(".")


def _read_checkpoint(checkpoint_path: Path) -> Any:
    validate_input_file(checkpoint_path, MAX_CHECKPOINT_BYTES)
    try:
        return torch.load(checkpoint_path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise TryOnError(
            f"{checkpoint_path.name} is not a file of tensors and plain values, and nothing else is ever loaded. "
            "Save the model's state_dict() with torch.save."
        ) from error
    except (*LOAD_ERRORS, EOFError) as error:
        raise create_decode_error(checkpoint_path.name) from error


def _create_models(config_path: Path | None) -> dict[str, TryOnModel]:
    model_classes = get_model_classes()
    config_paths = {name: BUNDLED / name / CONFIG_NAME for name in model_classes}
    if config_path is not None:
        if (name := get_model_name(config_path)) is None:
            raise TryOnError(f"{config_path} is not the {CONFIG_NAME} of any of {', '.join(model_classes)}.")
        config_paths = {name: config_path}
    try:
        return {name: model_classes[name](AutoConfig.from_pretrained(path)) for name, path in config_paths.items()}
    except LOAD_ERRORS as error:
        raise TryOnError(f"No model can be built from {config_path}: {error}") from error


def _average_weights(checkpoint: Any) -> Any:
    """A version 0.1 checkpoint sums the last `count` state dicts in `total`, and their mean is the run's result."""
    if not (isinstance(checkpoint, Mapping) and {"model", "total", "count"} <= checkpoint.keys()):
        return checkpoint
    if not checkpoint["count"]:
        return {"model": checkpoint["model"]}
    return {"model": {name: tensor / checkpoint["count"] for name, tensor in checkpoint["total"].items()}}


def _iterate_tensors(value: Any, key_prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield each tensor of nested mappings under its dotted path, such as "state_dict.module.head.bias"."""
    if isinstance(value, Tensor):
        yield key_prefix.replace(COMPILE_PREFIX, "").rstrip("."), value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _iterate_tensors(item, f"{key_prefix}{key}.")


def _extract_state_dict(tensors: dict[str, Tensor], key_prefix: str, model: TryOnModel) -> dict[str, Tensor]:
    subset = {key.removeprefix(key_prefix): tensor for key, tensor in tensors.items() if key.startswith(key_prefix)}
    return model.rename_legacy_keys(subset)


def _find_model(
    tensors: dict[str, Tensor], file_name: str, models: dict[str, TryOnModel], prefix: str | None
) -> tuple[str, str]:
    """Return the model name and the key prefix whose tensor names have the highest intersection over union."""
    key_prefixes = {""} | {key[: index + 1] for key in tensors for index in range(len(key)) if key[index] == "."}
    key_prefixes = {path for path in key_prefixes if prefix is None or path.startswith(prefix.rstrip(".") + ".")}
    overlaps = {}
    for name, model in models.items():
        expected_names = model.state_dict().keys()
        for key_prefix in sorted(key_prefixes):
            actual_names = _extract_state_dict(tensors, key_prefix, model).keys()
            overlaps[name, key_prefix] = len(expected_names & actual_names) / len(expected_names | actual_names)
    max_overlap = max([MIN_NAME_OVERLAP, *overlaps.values()])
    matches = [match for match, overlap in overlaps.items() if overlap == max_overlap]
    if not matches:
        location = f" under prefix={prefix}" if prefix else ""
        raise TryOnError(f"{file_name} holds no {' or '.join(models)} model{location}. Check the file.")
    if len(matches) > 1:
        prefixes = ", ".join(key_prefix.rstrip(".") for _, key_prefix in matches)
        raise TryOnError(f"{file_name} holds several models, under {prefixes}. Choose one with --prefix.")
    return matches[0]


def _load_state_dict(model: TryOnModel, state_dict: dict[str, Tensor], message_prefix: str) -> None:
    try:
        model.load_state_dict(state_dict)
    except RuntimeError as error:
        details = shorten(str(error).partition("\n")[2], MAX_DETAIL_LENGTH)
        raise TryOnError(f"{message_prefix}. {details} Give the run's {CONFIG_NAME} with --config.") from error
    for name, tensor in state_dict.items():
        if not tensor.isfinite().all():
            raise TryOnError(f"{message_prefix}: {name} is not finite. Use an earlier checkpoint.")
