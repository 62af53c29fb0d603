"""The base class of all models."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from threading import RLock
from typing import Any, ClassVar

import torch
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoConfig, AutoModel, PreTrainedModel
from transformers.utils.logging import set_tqdm_hook

from hf_tryon.errors import TryOnError
from hf_tryon.models.batching import defer_call
from hf_tryon.models.hub_utils import DOWNLOAD_OPTIONS, HubUploadMixin
from hf_tryon.models.image_processing import TryOnImageProcessor

# What transformers raises for a directory whose files are missing, truncated or edited.
LOAD_ERRORS = (
    OSError, ValueError, TypeError, LookupError, RuntimeError, SafetensorError, StrictDataclassError, UnpicklingError,
)  # fmt: skip
MAX_REPORTED_TENSOR_NAMES = 3

_PROGRESS_HOOK_LOCK = RLock()


@contextmanager
def hide_weight_progress_bars() -> Iterator[None]:
    """Hide transformers' progress bars for reading and writing weights. Downloads keep theirs."""
    with _PROGRESS_HOOK_LOCK:
        previous_hook = set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
        try:
            yield
        finally:
            set_tqdm_hook(previous_hook)


class TryOnModel(HubUploadMixin, PreTrainedModel):
    """Loads in float32 by default, and rejects a checkpoint that would leave a layer randomly initialized.

    Attributes:
        legacy_module_names: Maps a submodule's name in earlier checkpoints (a regular expression) to its current one.
        download_options: The options given to `from_pretrained` that also apply to a pretrained backbone.
    """

    main_input_name = "pixel_values"
    legacy_module_names: ClassVar[Mapping[str, str]] = {}
    download_options: Mapping[str, Any] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Register a subclass that introduces a `config` type with `AutoConfig` and `AutoModel`."""
        inherited_config_class = cls.config_class
        super().__init_subclass__(**kwargs)
        if cls.config_class and not inherited_config_class:
            AutoConfig.register(cls.config_class.model_type, cls.config_class)
            AutoModel.register(cls.config_class, cls)

    @classmethod
    def from_pretrained(cls, *args: Any, output_loading_info: bool = False, **kwargs: Any) -> Any:
        if kwargs.get("dtype") in (None, "auto"):
            kwargs["dtype"] = kwargs.pop("torch_dtype", None) or torch.float32
        kwargs.setdefault("disable_mmap", True)  # Windows cannot replace a file that is memory-mapped
        kwargs["key_mapping"] = cls._get_legacy_key_mapping() | (kwargs.get("key_mapping") or {})
        kwargs |= {"use_safetensors": True, "ignore_mismatched_sizes": True}  # mismatches are reported below
        with hide_weight_progress_bars():
            loaded: Any = super().from_pretrained(*args, output_loading_info=True, **kwargs)
        model, loading_info = loaded
        problems = {kind: sorted(names)[:MAX_REPORTED_TENSOR_NAMES] for kind, names in loading_info.items() if names}
        if problems:
            raise TryOnError(f"The weights do not fit {cls.__name__}: {problems}. Use a directory saved from it.")
        model.download_options = {name: kwargs[name] for name in DOWNLOAD_OPTIONS if name in kwargs}
        return (model, loading_info) if output_loading_info else model

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], *args: Any, push_to_hub: bool = False, **kwargs: Any
    ) -> None:
        """Save the model and its image processor. The options are those of transformers."""
        upload_options = self._pop_upload_options(save_directory, kwargs)
        kwargs.setdefault("save_original_format", False)  # write the current tensor names
        self.image_processor().save_pretrained(save_directory)
        try:
            with hide_weight_progress_bars():
                super().save_pretrained(save_directory, *args, **kwargs)
        except SafetensorError as error:  # raised for a full disk
            raise OSError(str(error)) from error
        for weights_path in Path(save_directory).glob("*.safetensors"):  # created readable by the owner only
            shutil.copymode(weights_path.with_name("config.json"), weights_path)
        if push_to_hub:
            self.push_to_hub(**upload_options, **kwargs)

    @classmethod
    def rename_legacy_keys(cls, state_dict: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return `state_dict` with the tensor names of earlier checkpoints replaced by the current ones."""
        renamed = dict(state_dict)
        for pattern, name in cls._get_legacy_key_mapping().items():
            renamed = {re.sub(pattern, name, key): tensor for key, tensor in renamed.items()}
        return renamed

    def image_processor(self) -> TryOnImageProcessor:
        """Return the processor that `save_pretrained` writes."""
        return TryOnImageProcessor()

    def sample_inputs(self) -> dict[str, Tensor]:
        """Return small, random and valid keyword arguments for `forward`."""
        processor = self.image_processor()
        return {"pixel_values": torch.rand(1, 1 if processor.grey else 3, processor.height, processor.width)}

    def sample_output(self) -> Tensor:
        """Return all outputs for seeded `sample_inputs`, concatenated: equal weights give an equal vector."""
        with torch.random.fork_rng([]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            outputs = self(**{name: value.to(self.device) for name, value in self.sample_inputs().items()})
        return torch.cat([value.flatten().float() for value in outputs.values() if isinstance(value, Tensor)])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run half-precision weights under autocast, so that coordinates and image operations stay in float32."""
        if deferred_output := defer_call(self, args, kwargs):
            return deferred_output.result()
        if self.dtype not in (torch.float16, torch.bfloat16):
            return super().__call__(*args, **kwargs)
        with torch.autocast(self.device.type, self.dtype):
            return super().__call__(
                *map(_upcast_tensor, args), **{name: _upcast_tensor(value) for name, value in kwargs.items()}
            )

    @classmethod
    def _get_legacy_key_mapping(cls) -> dict[str, str]:
        return {rf"(?<!\w){old}(?!\w)": new for old, new in cls.legacy_module_names.items()}

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        """Make `load_state_dict` accept legacy tensor names. Torch passes a copy of the caller's dict."""
        tensors = {key.removeprefix(prefix): state_dict.pop(key) for key in list(state_dict) if key.startswith(prefix)}
        state_dict.update({prefix + key: tensor for key, tensor in self.rename_legacy_keys(tensors).items()})
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _init_weights(self, module: torch.nn.Module) -> None:
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()  # type: ignore[operator]


def _upcast_tensor(value: Any) -> Any:
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value
