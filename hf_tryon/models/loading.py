"""Loading, device placement and saving of a pipeline's networks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch
from transformers import Dinov2Model

from hf_tryon.errors import TryOnError
from hf_tryon.media import FilePath
from hf_tryon.models.devices import configure_malloc, limit_threads, select_device
from hf_tryon.models.hub_utils import HubUploadMixin, reject_unsupported_options
from hf_tryon.models.modeling_utils import LOAD_ERRORS, TryOnModel
from hf_tryon.models.onnx_runtime import accelerate_networks
from hf_tryon.models.parser import ParserModel
from hf_tryon.models.parser.encoder import load_encoder
from hf_tryon.models.pose import BlazePoseModel
from hf_tryon.models.pose.fetch import load_pose_model
from hf_tryon.models.serialization import BUNDLED, load_models, save_models

__all__ = ["BUNDLED", "Networks", "PretrainedPipeline", "resolve_device_map", "validate_dtype"]

Device = str | int | torch.device


@dataclass(frozen=True)
class Networks:
    """All networks of a pipeline. `trained` holds this project's own models, by directory name."""

    pose: BlazePoseModel
    encoder: Dinov2Model
    parser: ParserModel
    trained: dict[str, TryOnModel]

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: FilePath | None = None,
        skip: Collection[str] = (),
        revision: str | None = None,
        token: str | bool | None = None,
        subfolder: str = "",
        **cache_options: Any,
    ) -> Self:
        """Load on the CPU. `cache_options` are `cache_dir`, `local_files_only` and `force_download`."""
        trained = load_models(name_or_path, skip, subfolder, revision=revision, token=token, **cache_options)
        parser = trained["parser"]
        assert isinstance(parser, ParserModel)
        pose_model = load_pose_model(**cache_options)
        try:
            encoder = load_encoder(parser.config, token=token, **cache_options)
        except TryOnError:
            raise
        except LOAD_ERRORS as error:
            name = parser.config.encoder
            raise TryOnError(f"The cached copy of {name} is corrupt. Run: hf cache rm model/{name}") from error
        return cls(pose_model, encoder, parser, trained)

    def to_module_dict(self) -> torch.nn.ModuleDict:
        return torch.nn.ModuleDict({"pose": self.pose, "encoder": self.encoder, **self.trained})

    def prepare_for_inference(self, device: torch.device) -> Self:
        """Move and freeze the networks in place, and return them with ONNX Runtime where it applies."""
        self.to_module_dict().to(device).requires_grad_(False)
        limit_threads()
        configure_malloc()
        return replace(self, pose=accelerate_networks(self.pose, self.encoder))


class PretrainedPipeline(HubUploadMixin):
    """Loading, saving and uploading for `TryOnPipeline`."""

    def __init__(self, networks: Networks) -> None:
        self.networks = networks

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: FilePath | None = None,
        device: Device = "auto",
        skip: Collection[str] = (),
        revision: str | None = None,
        token: str | bool | None = None,
        *,
        subfolder: str = "",
        cache_dir: FilePath | None = None,
        local_files_only: bool = False,
        force_download: bool = False,
        dtype: str | torch.dtype | None = None,
        device_map: Device | Mapping[str, Device] | None = None,
    ) -> Self:
        """Load a pipeline. The first call on a machine downloads BlazePose and DINOv2.

        Args:
            name_or_path: A directory or a Hub repository id. By default, the bundled weights.
            device: A torch device, or "auto" for CUDA if it is usable and the CPU otherwise.
            skip: Any of "matting", "flow", "shading", "relighting", "fusion", "memory" and "size", to leave out.
            revision: The repository's branch, tag or commit.
            token: The Hub token. By default, that of the login.
            subfolder: The subdirectory that holds the pipeline.
            cache_dir: The directory for all downloads.
            local_files_only: Whether to forbid downloads.
            force_download: Whether to download cached files again.
            dtype: Only float32 and "auto" are supported.
            device_map: transformers' name for `device`. All networks are placed on one device.
        """
        validate_dtype(dtype)
        if device_map is not None and device != "auto":
            raise TryOnError(f"Give either device={device} or device_map={device_map}, not both.")
        selected_device = select_device(device) if device_map is None else resolve_device_map(device_map)
        networks = Networks.from_pretrained(
            name_or_path,
            skip,
            revision,
            token,
            subfolder,
            cache_dir=cache_dir,
            local_files_only=local_files_only,
            force_download=force_download,
        )
        return cls(networks.prepare_for_inference(selected_device))

    def save_pretrained(self, folder: FilePath, push_to_hub: bool = False, **upload_options: Any) -> None:
        """Write this project's own models atomically. BlazePose and DINOv2 stay in their caches.

        Args:
            folder: The output directory.
            push_to_hub: Whether to upload the models too.
            upload_options: Arguments for `push_to_hub`. `repo_id` defaults to the directory's name.
        """
        push_options = self._pop_upload_options(folder, upload_options)
        reject_unsupported_options(upload_options, "Saving a whole pipeline")
        save_models(self.networks.trained, Path(folder))
        if push_to_hub:
            self.push_to_hub(**push_options)


def validate_dtype(dtype: str | torch.dtype | None) -> None:
    """Raise unless `dtype` means float32."""
    if dtype not in (None, "auto", "float32", torch.float32):
        raise TryOnError(
            f"dtype={dtype} is not supported for a whole pipeline, whose landmarks and warps need float32. "
            "Remove the option. A single model accepts it."
        )


def resolve_device_map(device_map: Device | Mapping[str, Device]) -> torch.device:
    """Return the one device that a transformers `device_map` names."""
    if isinstance(device_map, Mapping):
        if device_map.keys() != {""}:
            raise TryOnError(f"device_map={device_map} is not supported: a pipeline runs on one device. Name it alone.")
        device_map = device_map[""]
    return select_device("auto" if device_map in ("balanced", "balanced_low_0", "sequential") else device_map)
