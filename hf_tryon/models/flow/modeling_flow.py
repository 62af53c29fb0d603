"""MV-TON's appearance flow: from two poses, the flow, visibility and shading of the garment on the target torso."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers.utils import ModelOutput

from hf_tryon.models.flow.configuration_flow import VISIBILITY_LABELS, FlowConfig
from hf_tryon.models.unet import CorrectionModel, Decoder, Encoder, ZeroInitConv2d, resize_bilinear
from hf_tryon.ops.elementwise import linear_step

POSE_CHANNEL_COUNT = 10
LATERAL_POSITION_CHANNEL = slice(0, 1)  # of `poses`, in torso half-widths from the axis
LATERAL_OFFSET_CHANNEL = slice(2, 3)  # the source position minus the target position, times LATERAL_OFFSET_SCALE
LATERAL_OFFSET_SCALE = 3


@dataclass
class FlowOutput(ModelOutput):
    """All maps are on the target person's torso grid.

    Args:
        flow: (B, 2, H, W), to add to `source`.
        visibility: (B, 3, H, W), logits over `VISIBILITY_LABELS`.
        hidden: (B, 1, H, W), to add to `backness`.
        gain: (B, 1, H, W), the factor for the garment's color.
    """

    flow: Tensor
    visibility: Tensor = None  # type: ignore[assignment]
    hidden: Tensor = None  # type: ignore[assignment]
    gain: Tensor = None  # type: ignore[assignment]


class FlowModel(CorrectionModel):
    config: FlowConfig
    legacy_module_names: ClassVar[Mapping[str, str]] = {
        **CorrectionModel.legacy_module_names,
        "joins": "fusion_layers",
        "paint_decoder": "shading_decoder",
        "paint_head": "shading_head",
    }

    def __init__(self, config: FlowConfig) -> None:
        super().__init__(config)
        self.pose_encoder = Encoder(POSE_CHANNEL_COUNT, config.widths, stride=2)
        self.flow_decoder = Decoder(config.widths)
        self.flow_head = ZeroInitConv2d(config.widths[0], 2 + len(VISIBILITY_LABELS), kernel_size=3, padding=1)
        self.appearance_encoder = Encoder(3, config.appearance_widths, stride=2)
        self.shading_decoder = Decoder(config.appearance_widths)
        self.fusion_layers = nn.ModuleList(
            nn.Conv2d(pose_width + 2 * appearance_width, appearance_width, kernel_size=1)
            for pose_width, appearance_width in zip(config.widths, config.appearance_widths, strict=True)
        )
        self.shading_head = ZeroInitConv2d(config.appearance_widths[0], 1, kernel_size=3, padding=1)
        self.post_init()

    def forward(
        self, pixel_values: Tensor, poses: Tensor, source: Tensor, backness: Tensor, reach: Tensor
    ) -> FlowOutput:
        """Predict the correction to the geometric warp.

        Args:
            pixel_values: (B, 3, H, W), the garment's front panel on the source torso grid, RGB in 0..1.
            poses: (B, 10, H, W), both poses. This and the following maps are on the target torso grid.
            source: (B, 2, H, W), the geometric warp, as `grid_sample` coordinates.
            backness: (B, 1, H, W), the geometric weight of the back panel, in 0..1.
            reach: (B, 1, H, W), the weight of every correction, in 0..1.
        """
        config = self.config
        pose_features = self.pose_encoder(poses)
        predictions = resize_bilinear(self.flow_head(self.flow_decoder(pose_features)), poses.shape[2:])
        free_flow, visibility_logits = predictions.split([2, len(VISIBILITY_LABELS)], 1)
        flow = self._constrain_flow(free_flow, poses) * reach

        prior = backness.clamp(1 - config.prior_confidence, config.prior_confidence)
        visibility = visibility_logits + torch.cat([torch.zeros_like(prior), (1 - prior).log(), prior.log()], 1)
        hidden_probability = visibility[:, 1:].softmax(1)[:, 1:]
        hidden = (linear_step(hidden_probability, *config.hidden_probability_range) - backness).relu()
        hidden = hidden * reach * linear_step(poses[:, LATERAL_POSITION_CHANNEL].abs(), *config.hidden_lateral_range)

        warp = torch.cat([source + flow, visibility.softmax(1)[:, 1:]], 1).detach()
        appearance_features = self.appearance_encoder(4 * pixel_values - 2)
        fused_features = [
            layer(torch.cat([pose, *_warp_and_split_features(appearance, warp)], 1)).relu()
            for layer, pose, appearance in zip(self.fusion_layers, pose_features, appearance_features, strict=True)
        ]
        shading = resize_bilinear(self.shading_head(self.shading_decoder(fused_features)), poses.shape[2:])
        gain = (config.max_log_gain * shading.tanh() * reach).exp()
        return FlowOutput(flow=flow, visibility=visibility, hidden=hidden, gain=gain)

    def sample_inputs(self) -> dict[str, Tensor]:
        channel_counts = {"pixel_values": 3, "poses": POSE_CHANNEL_COUNT, "source": 2, "backness": 1, "reach": 1}
        return {name: torch.rand(1, count, 48, 32) for name, count in channel_counts.items()}

    def _constrain_flow(self, flow: Tensor, poses: Tensor) -> Tensor:
        """Reduce `flow` to one shift per row that falls to zero at the torso's edges, so that prints stay intact."""
        config = self.config
        profile = (1 - poses[:, LATERAL_POSITION_CHANNEL].square()).clamp(min=0)
        offsets = torch.cat([flow, poses[:, LATERAL_OFFSET_CHANNEL] / LATERAL_OFFSET_SCALE], 1)
        row_shifts = (offsets * profile).sum(3, keepdim=True) / (profile.square().sum(3, keepdim=True) + 1)
        size = config.row_smoothing_size
        row_shifts = F.avg_pool2d(row_shifts, (size, 1), stride=1, padding=(size // 2, 0), count_include_pad=False)
        learned_shift, vertical_shift, geometric_shift = row_shifts.split(1, 1)
        limit = config.max_lateral_shift
        total_shift = geometric_shift + config.learned_shift_scale * learned_shift
        lateral_shift = limit * ((total_shift / limit).tanh() - (geometric_shift / limit).tanh())
        shifts = [config.torso_half_width * lateral_shift, config.max_vertical_shift * vertical_shift.tanh()]
        return torch.cat(shifts, 1) * profile


def _warp_and_split_features(features: Tensor, warp: Tensor) -> tuple[Tensor, Tensor]:
    """Warp `features` to the target pose, and weight them by the probabilities "visible" and "hidden"."""
    grid, visible, hidden = F.interpolate(warp, features.shape[2:], mode="area").split([2, 1, 1], 1)
    warped = F.grid_sample(features, grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)
    return warped * visible, warped * hidden
