"""Losses that several models share."""

import re
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import ResNetConfig, ResNetModel

from hf_tryon.models.parser.modeling_parser import normalize_pixels

# The lambdas of MV-TON's equation 8. Those of its perceptual and L1 terms are 1.
ADVERSARIAL_WEIGHT = 0.01
CROSS_ENTROPY_WEIGHT = 0.01
RESNET_REPOSITORY = "timm/resnet18.a1_in1k"
RESNET_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
TIMM_KEY_MAPPING: dict[str, Any] = {
    r"^(?=conv1|bn1)": "embedder.embedder.",
    r"^layer(\d)": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers",
    r"(?<=\d\.)(conv|bn)(\d)": lambda match: f"layer.{int(match[2]) - 1}.{match[1]}1",
    r"downsample\.0": "shortcut.conv1",
    r"downsample\.1": "shortcut.bn1",
    "conv1": "convolution",
    "bn1": "normalization",
}


@dataclass(frozen=True)
class MemoryWeights:
    """The gammas of MV-TON's equation 10, and the betas of its equation 12."""

    l1: float = 1
    l2: float = 1
    perceptual: float = 0.1
    flow: float = 0.1
    multi_scale: float = 1
    unpaired_flow: float = 0.1
    matching: float = 1


class PerceptualLoss(nn.Module):
    """The mean cosine distance between the features of two images after ResNet-18's first three stages."""

    def __init__(self) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(RESNET_REPOSITORY, "model.safetensors", revision=RESNET_REVISION))
        for pattern, name in TIMM_KEY_MAPPING.items():
            weights = {re.sub(pattern, name, key): tensor for key, tensor in weights.items()}
        config = ResNetConfig(layer_type="basic", hidden_sizes=[64, 128, 256], depths=[2, 2, 2])
        self.resnet = ResNetModel(config).eval().requires_grad_(False)
        self.resnet.load_state_dict({key: weights[key] for key in self.resnet.state_dict()})

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Both images are RGB (B, 3, H, W) in 0..1."""
        self.to(prediction.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        first, second = (
            self.resnet(normalize_pixels(image), output_hidden_states=True).hidden_states[1:]
            for image in (prediction, target)
        )
        return 1 - torch.stack([F.cosine_similarity(*pair).mean() for pair in zip(first, second, strict=True)]).mean()
