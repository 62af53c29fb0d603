"""Options and initialization for the models that read DINOv2."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from torch import nn
from transformers import PreTrainedConfig

from hf_tryon.errors import TryOnError
from hf_tryon.models.modeling_utils import LOAD_ERRORS, TryOnModel
from hf_tryon.models.parser.modeling_parser import ContextBlock


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `hf-tryon train parser` and `hf-tryon train flat`."""

    steps: int
    batch_size: int
    seed: int = 0
    view_count: int | None = None
    init_directory: Path | None = None
    time_limit_seconds: float | None = None


def initialize_model[Model: TryOnModel](
    model_class: type[Model], config: PreTrainedConfig, init_directory: Path | None, architecture: Mapping[str, int]
) -> Model:
    """Create a model from `config`, or from the config and weights in `init_directory`.

    Args:
        architecture: Minimum values of config fields. Blocks that they add start as the identity, so that the
            outputs of the model in `init_directory` are unchanged.
    """
    weights = {}
    if init_directory is not None:
        if not (init_directory / "config.json").is_file():
            raise TryOnError(f"--init {init_directory} has no config.json. Give the directory of one saved model.")
        try:
            initial_model = model_class.from_pretrained(init_directory)
        except LOAD_ERRORS as error:
            raise TryOnError(f"--init {init_directory} cannot be loaded as {model_class.__name__}: {error}") from error
        config = initial_model.config
        weights = initial_model.state_dict()
    config = deepcopy(config)
    config.update({name: max(minimum, getattr(config, name)) for name, minimum in architecture.items()})
    model = model_class(config)
    for block in model.modules():
        if isinstance(block, ContextBlock):
            for layer in (block.local, block.merge, block.mlp[-1]):
                for parameter in layer.parameters():
                    nn.init.zeros_(parameter)
    state = model.state_dict()
    for name, tensor in weights.items():
        state[name][tuple(map(slice, tensor.shape))] = tensor
    return model
