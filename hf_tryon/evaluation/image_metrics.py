"""Image metrics. An image is a tensor (3, H, W) in 0..1, and a frame is a uint8 RGB array (H, W, 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.functional.image import structural_similarity_index_measure
from transformers import ResNetModel

from hf_tryon.models.parser.modeling_parser import normalize_pixels
from hf_tryon.ops.optical_flow import warp_backward
from hf_tryon.ops.resampling import resize_image

SSIM_BORDER_PX = 5  # the radius of the window
MAX_FLOW_INCONSISTENCY_PX = 1.0  # a pixel with a larger forward-backward error is occluded in one of the frames


def compute_ssim(first: Tensor, second: Tensor) -> float:
    """Structural similarity, over the pixels whose whole window is inside the image."""
    similarity = structural_similarity_index_measure(first[None], second[None], data_range=1, return_full_image=True)[1]
    return float(similarity[..., SSIM_BORDER_PX:-SSIM_BORDER_PX, SSIM_BORDER_PX:-SSIM_BORDER_PX].mean())


@torch.no_grad()
def compute_resnet_distance(first: Tensor, second: Tensor) -> float:
    """The mean cosine distance of ResNet-50's features after its second and third stages. It is not LPIPS."""
    stages = _extract_resnet_stages(torch.stack([first, second]))
    return 1 - float(np.mean([F.cosine_similarity(pair[0], pair[1], dim=0).mean().item() for pair in stages]))


@torch.no_grad()
def extract_resnet_features(image: Tensor) -> Tensor:
    """ResNet-50's 1,024 pooled features after its third stage, for a Fréchet distance without timm."""
    return _extract_resnet_stages(resize_image(image, (224, 224))[None])[-1][0].mean((1, 2))


@torch.no_grad()
def extract_inception_features(image: Tensor) -> Tensor:
    """Inception's 2,048 pooled features, for FID."""
    return load_inception()(2 * F.interpolate(image[None].cpu(), (299, 299), mode="bilinear", antialias=True) - 1)[0]


def compute_frechet_distance(first: Tensor, second: Tensor) -> float:
    """Return the Fréchet distance between Gaussians fitted to two sets of features (N, C), with N >= 2.

    The trace of the root of the covariances' product is the nuclear norm of the samples' cross products, which needs
    no matrix of C by C.
    """
    first_values, second_values = ((x - x.mean(0)).double() / (len(x) - 1) ** 0.5 for x in (first, second))
    trace = first_values.square().sum() + second_values.square().sum()
    cross_trace = torch.linalg.matrix_norm(first_values @ second_values.T, "nuc")
    return float((first.mean(0) - second.mean(0)).square().sum() + trace - 2 * cross_trace)


def measure_detail(frame: np.ndarray, mask: np.ndarray) -> float:
    """Return the sum of the absolute Laplacian within `mask`. Blur lowers it."""
    return float(np.abs(cv2.Laplacian(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), cv2.CV_32F))[mask].sum())


@dataclass(frozen=True)
class ReferenceMotion:
    """For each frame of a real video but the first, its flow to the previous frame and where that flow is valid."""

    flows: list[np.ndarray]
    valid_masks: list[np.ndarray]

    @classmethod
    def from_frames(cls, frames: Sequence[np.ndarray], regions: Sequence[np.ndarray]) -> "ReferenceMotion":
        """Only the pixels within the masks `regions` are valid."""
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        flows = []
        valid_masks = []
        gray_frames = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)
        for (previous, current), region in zip(pairwise(gray_frames), regions[1:], strict=True):
            backward_flow = estimator.calc(current, previous, None)  # type: ignore[call-overload]
            forward_flow = estimator.calc(previous, current, None)  # type: ignore[call-overload]
            inconsistency_px = np.linalg.norm(backward_flow + warp_backward(forward_flow, backward_flow), axis=2)
            flows.append(backward_flow)
            valid_masks.append(region & (inconsistency_px < MAX_FLOW_INCONSISTENCY_PX))
        return cls(flows, valid_masks)

    def compute_temporal_error(self, frames: Sequence[np.ndarray]) -> float:
        """Return the mean absolute difference, in gray levels, between each frame and the warped previous frame."""
        total = 0.0
        for (previous, current), flow, valid in zip(pairwise(frames), self.flows, self.valid_masks, strict=True):
            warped = warp_backward(previous.astype(np.float32), flow, cv2.INTER_CUBIC)
            total += float(np.abs(warped - current)[valid].sum())
        return total / max(3 * sum(int(valid.sum()) for valid in self.valid_masks), 1)


@cache
def load_inception() -> torch.nn.Module:
    import timm  # needs torchvision, which nothing else does

    return timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()


@cache
def _load_resnet() -> ResNetModel:
    return ResNetModel.from_pretrained("microsoft/resnet-50")


def _extract_resnet_stages(images: Tensor) -> tuple[Tensor, ...]:
    """Return the feature maps of `images` (B, 3, H, W) after the second and the third stage."""
    return _load_resnet()(normalize_pixels(images.cpu()), output_hidden_states=True).hidden_states[2:4]
