"""Importing this registers every model with transformers' `Auto` classes, and the task "virtual-try-on"."""

from collections.abc import Collection
from typing import Any

from transformers import AutoConfig, AutoImageProcessor, AutoModel, AutoProcessor, Pipeline, PreTrainedModel
from transformers.pipelines import PIPELINE_REGISTRY

import hf_tryon.processing  # noqa: F401 (each of its classes registers itself)
from hf_tryon.errors import TryOnError
from hf_tryon.media import FilePath
from hf_tryon.models.devices import select_device
from hf_tryon.models.flat import FlatConfig
from hf_tryon.models.flat.image_processing_flat import FlatImageProcessor
from hf_tryon.models.hub_utils import HubUploadMixin, pop_download_options, reject_unsupported_options
from hf_tryon.models.image_processing import TryOnImageProcessor
from hf_tryon.models.loading import Networks, PretrainedPipeline, resolve_device_map, validate_dtype
from hf_tryon.models.parser import ParserConfig
from hf_tryon.models.parser.image_processing_parser import ParserImageProcessor
from hf_tryon.models.pose import BlazePoseConfig
from hf_tryon.models.pose.image_processing_pose import BlazePoseImageProcessor
from hf_tryon.models.serialization import (
    BUNDLED,
    OPTIONAL_MODELS,
    TryOnConfig,
    create_pipeline_config,
    get_model_classes,
)
from hf_tryon.pipeline import TryOnPipeline

TASK = "virtual-try-on"
IMAGE_PROCESSORS = {
    BlazePoseConfig: BlazePoseImageProcessor,
    FlatConfig: FlatImageProcessor,
    ParserConfig: ParserImageProcessor,
}


class VirtualTryOnModel(HubUploadMixin, PreTrainedModel):
    """All the networks as one module, which is what `transformers.pipeline` loads and moves to a device."""

    config: TryOnConfig
    input_modalities = ["image", "video"]  # noqa: RUF012

    def __init__(self, networks: Networks) -> None:
        if not isinstance(networks, Networks):
            raise TryOnError("A whole pipeline cannot be built from a config alone. Use from_pretrained.")
        super().__init__(create_pipeline_config(networks.trained))
        self.networks = networks
        self.components = networks.to_module_dict()

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        name_or_path: FilePath,
        skip: Collection[str] = (),
        *,
        config: TryOnConfig | None = None,
        device_map: Any = None,
        output_loading_info: bool = False,
        **options: Any,
    ) -> Any:
        """Take the options of `TryOnPipeline.from_pretrained`, and reject those that cannot be applied."""
        validate_dtype(options.pop("dtype", None))
        validate_dtype(options.pop("torch_dtype", None))
        hub_options = pop_download_options(options)
        reject_unsupported_options(options, "A whole pipeline")
        device = select_device("cpu") if device_map is None else resolve_device_map(device_map)
        skip = {skip} if isinstance(skip, str) else set(skip)
        if config is not None:
            skip |= set(config.skipped).intersection(OPTIONAL_MODELS)
        model = cls(Networks.from_pretrained(name_or_path, skip, **hub_options)).to(device).eval()
        if not output_loading_info:
            return model
        # Loading raises for each of these problems, so they are always empty.
        return model, {"missing_keys": set(), "unexpected_keys": set(), "mismatched_keys": set(), "error_msgs": []}

    def save_pretrained(self, save_directory: FilePath, **options: Any) -> None:  # type: ignore[override]
        """Take the options of `TryOnPipeline.save_pretrained`."""
        PretrainedPipeline(self.networks).save_pretrained(save_directory, **options)


class VirtualTryOnPipeline(HubUploadMixin, Pipeline):
    """A sample is a dict of arguments for `TryOnPipeline.photo` or, if it has a "clip", for `TryOnPipeline.video`."""

    _load_processor = _load_image_processor = _load_video_processor = False  # type: ignore[assignment]
    _load_feature_extractor = _load_tokenizer = False  # type: ignore[assignment]

    def __init__(self, model: VirtualTryOnModel, device: Any = None, **kwargs: Any) -> None:
        if not isinstance(model, VirtualTryOnModel):
            raise TryOnError(f"{TASK} needs a whole pipeline, not a {type(model).__name__}. Leave `model` out.")
        validate_dtype(model.dtype)
        super().__init__(model, device=select_device("auto") if device is None else device, **kwargs)
        self.try_on = TryOnPipeline(model.networks.prepare_for_inference(self.device))

    def __call__(self, inputs: Any = None, garment: Any = None, **kwargs: Any) -> Any:  # type: ignore[override]
        """Take a sample, a list of samples, or `photo`'s own arguments. Keywords apply to every sample."""
        if garment is not None:
            kwargs["garment"] = garment
        return super().__call__({} if inputs is None else inputs, **kwargs | {"batch_size": 1})

    def save_pretrained(self, save_directory: FilePath, **kwargs: Any) -> None:
        """Save only the weights. The inherited method adds a copy of this file, to be run as remote code."""
        self.model.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        parameters.pop("local_files_only", None)  # `transformers.pipeline` passes on its own option
        return parameters, {}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        arguments = parameters | (input_ if isinstance(input_, dict) else {"person": input_})
        if not ({"person", "garment"} <= arguments.keys() or {"clip", "garment", "output"} <= arguments.keys()):
            raise TryOnError('Give a "person" and a "garment", or a "clip", a "garment" and an "output".')
        return arguments

    def _forward(self, input_tensors: dict[str, Any], **_: Any) -> Any:
        return (self.try_on.video if "clip" in input_tensors else self.try_on.photo)(**input_tensors)

    def postprocess(self, model_outputs: Any, **_: Any) -> dict[str, Any]:
        """Return the result's fields, such as "image"."""
        return dict(vars(model_outputs))


AutoConfig.register(TryOnConfig.model_type, TryOnConfig)
AutoModel.register(TryOnConfig, VirtualTryOnModel)
for _config_class in {*IMAGE_PROCESSORS, *(model_class.config_class for model_class in get_model_classes().values())}:
    _processor_class = IMAGE_PROCESSORS.get(_config_class, TryOnImageProcessor)  # type: ignore[arg-type]
    AutoImageProcessor.register(_config_class, image_processor_classes={"pil": _processor_class})
for _config_class, _processor_class in IMAGE_PROCESSORS.items():
    AutoProcessor.register(_config_class, _processor_class)
PIPELINE_REGISTRY.register_pipeline(
    TASK, VirtualTryOnPipeline, AutoModel, default={"model": (str(BUNDLED), "main")}, type="multimodal"
)
