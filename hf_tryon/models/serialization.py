"""The saved pipeline format: `config.json`, and a subdirectory for each of this project's models."""

import json
import os
from collections.abc import Collection, Mapping
from functools import cache, partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.dataclasses import strict
from transformers import MODEL_MAPPING, AutoConfig, PreTrainedConfig

from hf_tryon.errors import TryOnError
from hf_tryon.media import FilePath, write_directory_atomically
from hf_tryon.models.hub_utils import call_hub
from hf_tryon.models.modeling_utils import LOAD_ERRORS, TryOnModel

BUNDLED = Path(__file__).parents[1] / "weights"
CONFIG_NAME = "config.json"
WEIGHTS_NAME = "model.safetensors"
OPTIONAL_MODELS = ("matting", "flow", "shading", "relighting", "fusion", "memory", "size")  # a result needs none
FORMAT_VERSION = 1
REPAIR_ADVICE = "Save or copy the directory again."


@strict
class TryOnConfig(PreTrainedConfig):
    """
    Args:
        format_version: The version of the directory layout.
        models: The names of the saved models.
        skipped: The names of the models that were skipped. A model in neither list is newer than the directory.
    """

    model_type = "tryon"

    format_version: int = FORMAT_VERSION
    models: list[str] | tuple[str, ...] = ()
    skipped: list[str] | tuple[str, ...] = ()


@cache
def get_model_classes() -> dict[str, type[TryOnModel]]:
    """Return the class of every model with bundled weights, by directory name."""
    model_classes: dict[str, Any] = {}
    for directory in sorted(path.parent for path in BUNDLED.glob(f"*/{WEIGHTS_NAME}")):
        import_module(f"hf_tryon.models.{directory.name}")
        model_classes[directory.name] = MODEL_MAPPING[type(AutoConfig.from_pretrained(directory))]
    return model_classes


def load_models(
    name_or_path: FilePath | None, skip: Collection[str] = (), subfolder: str = "", **hub_options: Any
) -> dict[str, TryOnModel]:
    """Load the models of a directory or Hub repository, and the bundled weights of those that it lacks.

    Args:
        name_or_path: A directory, a Hub repository id, or None for the bundled weights.
        skip: Names among `OPTIONAL_MODELS` to leave out.
        subfolder: The subdirectory that holds the pipeline or model.
        hub_options: Arguments for `snapshot_download`.
    """
    skipped_names = {skip} if isinstance(skip, str) else set(skip)
    if unknown_names := sorted(skipped_names.difference(OPTIONAL_MODELS), key=str):
        raise TryOnError(f"{unknown_names[0]!r} cannot be skipped. Choose among {', '.join(OPTIONAL_MODELS)}.")
    source = BUNDLED if name_or_path is None else name_or_path
    source_name = os.path.join(source, subfolder) if subfolder else os.fspath(source)
    directories = {name: BUNDLED / name for name in get_model_classes()}
    saved_directories = _find_model_directories(_resolve_directory(source, subfolder, hub_options), source_name)
    return {
        name: _load_model(name, directory, source_name)
        for name, directory in {**directories, **saved_directories}.items()
        if directory is not None and name not in skipped_names
    }


def save_models(models: Mapping[str, TryOnModel], output_directory: Path) -> None:
    """Write `models` as a pipeline directory, atomically."""
    validate_output_directory(output_directory, TryOnConfig)
    with write_directory_atomically(output_directory) as temporary_directory:
        for name, model in models.items():
            model.save_pretrained(temporary_directory / name)
        create_pipeline_config(models).save_pretrained(temporary_directory)


def create_pipeline_config(model_names: Collection[str]) -> TryOnConfig:
    """Return the configuration of a pipeline that has `model_names` and skips the other models."""
    skipped_names = [name for name in get_model_classes() if name not in model_names]
    return TryOnConfig(models=list(model_names), skipped=skipped_names)


def validate_output_directory(output_directory: Path, config_class: Any) -> None:
    """Raise if `output_directory` is a file, or has a `config.json` whose `model_type` is not `config_class`'s."""
    if output_directory.is_file():
        raise TryOnError(f"Cannot write {output_directory}: it is a file. Give a directory.")
    config_path = output_directory / CONFIG_NAME
    if config_path.exists() and _read_config_field(config_path, "model_type") != config_class.model_type:
        raise TryOnError(
            f"{config_path} exists and its model_type is not {config_class.model_type!r}. Choose another directory."
        )


def get_model_name(config_path: Path) -> str | None:
    """Return the name of the model that `config_path` describes, or None if it is not one of this project's."""
    names = {model_class.config_class.model_type: name for name, model_class in get_model_classes().items()}  # type: ignore[union-attr]
    return names.get(str(_read_config_field(config_path, "model_type")))


def _resolve_directory(source: FilePath, subfolder: str, hub_options: dict[str, Any]) -> Path:
    if os.path.isdir(source):
        return Path(source, subfolder)
    if os.path.exists(source):
        raise TryOnError(f"{source} is a file, not a model directory. For a checkpoint, run: hf-tryon convert")
    if not isinstance(source, str):
        raise TryOnError(f"The model directory {source} does not exist.")

    def download_files(paths: list[str], **options: Any) -> Path:
        patterns = [str(PurePosixPath(subfolder, path)) for path in paths]
        download = partial(snapshot_download, source, allow_patterns=patterns, **hub_options | options)
        return Path(call_hub(download, f"load {source}, which is not a local directory, from the Hub"))

    model_paths = [f"{name}/{file_name}" for name in get_model_classes() for file_name in (CONFIG_NAME, WEIGHTS_NAME)]
    snapshot_directory = download_files([CONFIG_NAME, *model_paths])
    if get_model_name(snapshot_directory / subfolder / CONFIG_NAME):  # another project's weights may be very large
        download_files([WEIGHTS_NAME], revision=snapshot_directory.name)
    return snapshot_directory / subfolder


def _find_model_directories(directory: Path, source_name: str) -> Mapping[str, Path | None]:
    """Return the directory of each model in `directory`, or None for a model that was skipped when it was saved."""
    config_path = directory / CONFIG_NAME
    if name := get_model_name(config_path):
        return {name: directory}
    subdirectories = {name: directory / name for name in get_model_classes() if (directory / name).is_dir()}
    if subdirectories and not config_path.exists():
        return subdirectories
    if _read_config_field(config_path, "model_type") != TryOnConfig.model_type:
        raise TryOnError(
            f"No model of hf-tryon is in {source_name}. Give a directory that save_pretrained or training wrote."
        )
    try:
        is_newer = _read_config_field(config_path, "format_version") > FORMAT_VERSION  # other fields may have changed
        config = TryOnConfig() if is_newer else TryOnConfig.from_pretrained(directory)
    except LOAD_ERRORS as error:
        raise TryOnError(f"{CONFIG_NAME} in {source_name} is corrupt. {REPAIR_ADVICE}") from error
    if is_newer or not set(config.models) <= get_model_classes().keys():
        raise TryOnError(f"{source_name} was saved by a newer hf-tryon. Upgrade to open it.")
    skipped: dict[str, Path | None] = {name: None for name in config.skipped if name in OPTIONAL_MODELS}
    return subdirectories | skipped | {name: directory / name for name in config.models}


def _read_config_field(config_path: Path, field_name: str) -> Any:
    try:
        return json.loads(config_path.read_bytes())[field_name]
    except LOAD_ERRORS:
        return None


def _load_model(name: str, directory: Path, source_name: str) -> TryOnModel:
    subject = f"The {name} model in {source_name}"
    for file_name in (CONFIG_NAME, WEIGHTS_NAME):
        if not (directory / file_name).is_file():
            raise TryOnError(f"{subject} has no {file_name}. {REPAIR_ADVICE}")
    if get_model_name(directory / CONFIG_NAME) != name:
        raise TryOnError(f"{subject} has a {CONFIG_NAME} that is corrupt or another model's. {REPAIR_ADVICE}")
    try:
        return get_model_classes()[name].from_pretrained(directory)
    except TryOnError as error:
        raise TryOnError(f"{subject} cannot be used. {error}") from error
    except LOAD_ERRORS as error:
        raise TryOnError(f"{subject} is corrupt or truncated. {REPAIR_ADVICE}") from error
