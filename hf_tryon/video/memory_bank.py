"""MV-TON's memory refinement: the earlier results of a shot, warped to the current frame for the memory model."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.models.memory import MemoryModel
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_array, to_tensor
from hf_tryon.ops.optical_flow import MATCH_RESIDUAL, MISMATCH_RESIDUAL, FlowField, estimate_optical_flow, warp_backward
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.output import RenderOutput

CONTEXT_MARGIN_CM = 2
MIN_THUMBNAIL_SIDE = 32  # for optical flow
MAX_DRIFT_PX = 3  # in a thumbnail; a larger displacement of the garment is intended


@dataclass(frozen=True)
class WarpedMemory:
    """A `MemoryState` in the current frame. `drift` (h, w, 2) is in fractions of the width and the height."""

    last_result: np.ndarray
    thumbnails: list[np.ndarray]
    drift: np.ndarray

    def to_model_inputs(self, device: torch.device) -> dict[str, Tensor]:
        """Arguments of `MemoryModel.forward`, without the batch dimension."""
        memory = to_tensor(np.stack(self.thumbnails), device)
        drift = memory.new_tensor(self.drift).permute(2, 0, 1)
        return {"last": to_tensor(self.last_result, device), "memory": memory, "drift": drift}


@dataclass(frozen=True)
class MemoryState:
    """uint8 images over `box`. `thumbnails` are the last results, newest first, with the edit mask as alpha."""

    box: BoundingBox
    last_result: np.ndarray
    input_thumbnail: np.ndarray
    thumbnails: list[np.ndarray]

    def warp_to_frame(
        self, box: BoundingBox, input_thumbnail: np.ndarray, rendered_thumbnail: np.ndarray, size: tuple[int, ...]
    ) -> WarpedMemory:
        """Warp to the frame with these thumbnails of `box`, which is rendered at `size` (height, width).

        The input frames give the body's motion. The flow that remains between the results is the garment's drift.
        """
        thumbnail_size = input_thumbnail.shape[:2]
        last_input, *thumbnails = (
            box.resample_from(self.box, image, thumbnail_size) for image in (self.input_thumbnail, *self.thumbnails)
        )
        motion = FlowField.from_thumbnails(input_thumbnail, last_input, box)
        drift = estimate_optical_flow(rendered_thumbnail[..., :3], warp_backward(thumbnails[0], motion.flow)[..., :3])
        near_edit = (cv2.blur(rendered_thumbnail[..., 3], (5, 5)) / np.float32(100)).clip(0, 1)
        drift = drift.clip(-MAX_DRIFT_PX, MAX_DRIFT_PX) * near_edit[..., None]
        flow = drift + warp_backward(motion.flow, drift)
        confidence = (2 * MISMATCH_RESIDUAL - motion.residual) / (2 * MISMATCH_RESIDUAL - 2 * MATCH_RESIDUAL)
        gain = motion.estimate_exposure_change(last_input, rendered_thumbnail[..., 3] == 0)
        thumbnails = [cv2.transform(warp_backward(thumbnail, flow), gain) for thumbnail in thumbnails]
        for thumbnail in thumbnails:
            thumbnail[..., 3] = thumbnail[..., 3] * confidence.clip(0, 1)
        full_flow = cv2.resize(flow * np.float32(np.divide(size, thumbnail_size)[::-1]), size[::-1])
        last_result = warp_backward(box.resample_from(self.box, self.last_result, size), full_flow, cv2.INTER_CUBIC)
        return WarpedMemory(cv2.transform(last_result, gain[:3, :3]), thumbnails, -drift / thumbnail_size[::-1])


@dataclass
class MemoryBank:
    """Refines the keyframes of one shot, in order. It holds one result and `model.config.frames` thumbnails.

    In the methods, `image` (3, H, W) is a rendering of `box`, and `masks` (2, H, W) are its garment and its whole edit.
    """

    model: MemoryModel | None
    state: MemoryState | None = None

    @torch.inference_mode()
    def refine_rendering(self, rendering: RenderOutput) -> RenderOutput:
        region = rendering.find_edited_box(CONTEXT_MARGIN_CM) if self.model else None
        if self.model is None or region is None:
            return rendering
        body = rendering.body
        window = region.window
        refined = rendering.image.clone()
        image = refined[window]
        masks = torch.cat([rendering.cloth[window], rendering.edited[window]]).clamp_(0, 1)
        corners = np.array([region.origin, region.origin + region.size]) * body.box.size / body.segmentation.image_size
        box = BoundingBox(*map(round, (corners + body.box.origin).flat))
        input_thumbnail = self.create_thumbnail(body.image[window], body.px_per_cm)
        if memory := self.warp_memory(box, input_thumbnail, image, masks):
            inputs = memory.to_model_inputs(image.device) | {"pixel_values": image, "masks": masks}
            output = self.model(**{name: tensor[None] for name, tensor in inputs.items()})
            shift = output.shift[0].permute(1, 2, 0).cpu().numpy() * region.size.astype(np.float32)
            shifted = warp_backward(to_array(output.image[0]), cv2.resize(shift, image.shape[:0:-1]), cv2.INTER_CUBIC)
            image.lerp_(to_tensor(shifted, image.device), (masks[1:] > 0.02).float())
        self.store_frame(box, input_thumbnail, image, masks, memory)
        return replace(rendering, image=refined)

    def create_thumbnail(self, image: Tensor, px_per_cm: float) -> np.ndarray:
        """Resize to the model's resolution, with even sides for its cells of 2 x 2 pixels."""
        assert self.model is not None
        scale = self.model.config.px_per_cm / px_per_cm
        size = tuple(max(MIN_THUMBNAIL_SIDE, 2 * round(length * scale / 2)) for length in image.shape[1:])
        return to_array(resize_image(image, size))

    def warp_memory(
        self, box: BoundingBox, input_thumbnail: np.ndarray, image: Tensor, masks: Tensor
    ) -> WarpedMemory | None:
        if self.state is None:
            return None
        thumbnail = _create_rgba_thumbnail(image, masks, input_thumbnail.shape[:2])
        return self.state.warp_to_frame(box, input_thumbnail, thumbnail, tuple(image.shape[1:]))

    def store_frame(
        self, box: BoundingBox, input_thumbnail: np.ndarray, image: Tensor, masks: Tensor, memory: WarpedMemory | None
    ) -> None:
        assert self.model is not None
        newest = _create_rgba_thumbnail(image, masks, input_thumbnail.shape[:2])
        thumbnails = [newest, *(memory.thumbnails if memory else [])][: self.model.config.frames]
        self.state = MemoryState(box, to_array(image), input_thumbnail, thumbnails)


def _create_rgba_thumbnail(image: Tensor, masks: Tensor, size: tuple[int, ...]) -> np.ndarray:
    return to_array(resize_image(torch.cat([image, masks[1:]]), size))
