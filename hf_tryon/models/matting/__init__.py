"""Matting: exact alpha mattes, including single strands of hair, from the parser's coarse masks."""

from hf_tryon.models.matting.configuration_matting import MattingConfig
from hf_tryon.models.matting.modeling_matting import Material, MattingModel, MattingOutput

__all__ = ["Material", "MattingConfig", "MattingModel", "MattingOutput"]
