"""The flow model: MV-TON's intrinsic 3D appearance flow, which corrects the warp for a rotated torso."""

from hf_tryon.models.flow.configuration_flow import VISIBILITY_LABELS, FlowConfig
from hf_tryon.models.flow.modeling_flow import FlowModel, FlowOutput
