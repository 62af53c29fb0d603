"""Processors for the models whose inputs come from the pipeline's earlier stages. `AutoProcessor` returns them."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, BatchFeature

from hf_tryon.errors import TryOnError
from hf_tryon.media import FilePath, ImageInput, SyntheticImage
from hf_tryon.models.hub_utils import pop_download_options, reject_unsupported_options
from hf_tryon.models.matting import Material
from hf_tryon.models.serialization import get_model_classes
from hf_tryon.ops.conversion import to_array
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.warping.flow_refinement import GRID_SIZE_CM, create_flow_inputs
from hf_tryon.warping.torso_warp import compute_torso_warp

MASK_THRESHOLD = 0.5


class StageProcessor:
    """Runs a pipeline up to one model, and returns that model's arguments for one person."""

    model_name: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "model_name"):
            AutoProcessor.register(get_model_classes()[cls.model_name].config_class, cls)

    def __init__(self, pipeline: TryOnPipeline) -> None:
        self.pipeline = pipeline

    @classmethod
    def from_pretrained(cls, name_or_path: FilePath, **options: Any) -> Self:
        """Load the model at `name_or_path` and the bundled weights of the other stages, on the CPU."""
        download_options = pop_download_options(options)
        reject_unsupported_options(options, cls.__name__)
        return cls(TryOnPipeline.from_pretrained(name_or_path, device="cpu", **download_options))

    def _record_inputs(self, run_pipeline: Callable[[TryOnPipeline], object], requirement: str) -> BatchFeature:
        """Return the arguments of the model's last call in `run_pipeline`. `requirement` explains a missing call."""
        signature = inspect.signature(get_model_classes()[self.model_name].forward)
        inputs: dict[str, Any] = {}

        def record_call(module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            _, *arguments = signature.bind(module, *args, **kwargs).arguments.items()
            inputs.update(copy.deepcopy(dict(arguments)))  # the caller may overwrite its tensors

        networks = self.pipeline.networks
        model = copy.deepcopy(networks.trained[self.model_name])  # other threads must not trigger the hook
        model.register_forward_pre_hook(record_call, with_kwargs=True)
        run_pipeline(TryOnPipeline(replace(networks, trained=networks.trained | {self.model_name: model})))
        if not inputs:
            raise TryOnError(f"The {self.model_name} model needs {requirement}.")
        # A clone of an inference tensor is a normal tensor, which autograd accepts.
        return BatchFeature(
            {name: value.clone() if torch.is_tensor(value) else value for name, value in inputs.items()}
        )


class MattingProcessor(StageProcessor):
    model_name = "matting"

    def __call__(self, person: ImageInput) -> BatchFeature:
        """Return the inputs for the upper body of `person`."""
        return self._record_inputs(lambda pipeline: pipeline.person(person).get_body().mattes, "a person")

    def post_process_alphas(self, outputs: Any) -> list[dict[str, Tensor]]:
        """Return each material's alpha matte (H, W), by the material's name, for each sample."""
        names = [material.name.lower() for material in Material]
        return [dict(zip(names, alphas, strict=True)) for alphas in outputs.logits.detach().float().softmax(1)]


class FlowProcessor(StageProcessor):
    model_name = "flow"

    def __call__(self, person: ImageInput, garment: ImageInput) -> BatchFeature:
        """Return the inputs for warping the top in `garment` onto `person`."""
        body = self.pipeline.person(person).get_body(False)
        top = self.pipeline.garment(garment, "top").top
        assert top is not None
        inputs = create_flow_inputs(top, body, compute_torso_warp(top, body))
        return BatchFeature({name: tensor[None].clone() for name, tensor in inputs.items()})

    def post_process_flow(self, outputs: Any) -> list[dict[str, Tensor]]:
        """Return "flow_cm" (2, H, W), x and y, and "visibility" (H, W), indices of `VISIBILITY_LABELS`, per sample."""
        flows_cm = outputs.flow.detach().float() * outputs.flow.new_tensor(GRID_SIZE_CM).float()[:, None, None] / 2
        return [
            {"flow_cm": flow_cm, "visibility": logits.argmax(0)}
            for flow_cm, logits in zip(flows_cm, outputs.visibility, strict=True)
        ]


class SizeProcessor(StageProcessor):
    model_name = "size"

    def __call__(
        self, person: ImageInput, worn: GarmentSize, target: GarmentSize, height: float | None = None
    ) -> BatchFeature:
        """Return the inputs for changing the top of `person` from `worn` to `target`, as `TryOnPipeline.size` does."""
        return self._record_inputs(
            lambda pipeline: pipeline.size(person, worn, target, height),
            "a top, and a `target` that differs from `worn`",
        )

    def post_process_masks(self, outputs: Any) -> list[Tensor]:
        """Return a boolean mask (H, W) for each sample, upright along the spine, at one pixel per centimeter."""
        return list(outputs.mask[:, 0] > MASK_THRESHOLD)


class ImageStageProcessor(StageProcessor):
    def post_process_images(self, outputs: Any) -> list[Image.Image]:
        """Return the edited region of each sample as an image."""
        return [SyntheticImage.from_pixels(to_array(image.detach().float())) for image in outputs.image]


class FusionProcessor(ImageStageProcessor):
    model_name = "fusion"

    def __call__(self, person: ImageInput, garment: ImageInput, category: str = "auto") -> BatchFeature:
        """Return the inputs for dressing `person` in `garment`, as `TryOnPipeline.photo` does."""
        return self._record_inputs(lambda pipeline: pipeline.photo(person, garment, category), "a visible garment")


class MemoryProcessor(ImageStageProcessor):
    model_name = "memory"

    def __call__(
        self, video: FilePath, garment: ImageInput, category: str = "auto", end: float | None = None
    ) -> BatchFeature:
        """Dress `video` in `garment` up to `end` seconds, and return the inputs for the last keyframe."""
        with TemporaryDirectory() as directory:
            return self._record_inputs(
                lambda pipeline: pipeline.video(video, garment, Path(directory, "result.mp4"), category, end=end),
                "at least two keyframes that show the person. Give a longer video",
            )


class ShadingProcessor(StageProcessor):
    model_name = "shading"

    def __call__(self, person: ImageInput, garment: ImageInput, seed: int = 0) -> BatchFeature:
        """Return the inputs for shading `garment` on `person`. The batch has a sample for each side of the body."""
        return self._record_inputs(lambda pipeline: pipeline.photo(person, garment, seed=seed), "a garment")

    def post_process_gains(self, outputs: Any) -> list[dict[str, Tensor]]:
        """Return each part's brightness factor (H, W), by the part's name, for each sample."""
        gains = {part: log_shading.detach().float().exp()[:, 0] for part, log_shading in outputs.items()}
        return [dict(zip(gains, sample, strict=True)) for sample in zip(*gains.values(), strict=True)]


class RelightingProcessor(StageProcessor):
    model_name = "relighting"

    def __call__(self, person: ImageInput, garment: ImageInput, category: str = "auto") -> BatchFeature:
        """Return the inputs for dressing `person` in `garment`, as `TryOnPipeline.photo` does."""
        return self._record_inputs(lambda pipeline: pipeline.photo(person, garment, category), "a garment")

    def post_process_skin(self, outputs: Any) -> list[Image.Image]:
        """Return each sample's skin layer, which is valid within the skin mask of its `layout`."""
        return [SyntheticImage.from_pixels(to_array(skin.detach().float())) for skin in outputs.skin]
