"""The learned stages of a pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from hf_tryon.body.body_model import Body
from hf_tryon.garment.structures import UpperGarment
from hf_tryon.rendering.fusion import apply_fusion
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.warping.flow_refinement import refine_warp
from hf_tryon.warping.torso_warp import TorsoWarp, compute_torso_warp

STAGES = ("flow", "shading", "relighting", "fusion", "memory")


@dataclass(frozen=True)
class Stages:
    """The `models` by name. A stage whose model is absent is skipped."""

    models: Mapping[str, Any] = field(default_factory=dict)

    @torch.inference_mode()
    def compute_warp(self, garment: UpperGarment, body: Body) -> TorsoWarp:
        """Return the geometric warp of the torso panels, corrected by the flow model."""
        warp = compute_torso_warp(garment, body)
        return refine_warp(self.models["flow"], garment, body, warp) if "flow" in self.models else warp

    @torch.inference_mode()
    def apply_fusion(self, rendering: RenderOutput, detail: bool) -> RenderOutput:
        """Apply the fusion model. With `detail`, as for a photo, it makes a second pass at twice the resolution."""
        return apply_fusion(self.models["fusion"], rendering, detail) if "fusion" in self.models else rendering
