"""The fusion model: MV-TON's region replacing block, which harmonizes a composite image."""

from hf_tryon.models.fusion.configuration_fusion import FusionConfig
from hf_tryon.models.fusion.modeling_fusion import FusionModel, FusionOutput
