"""The size-variable mask deformation network."""

from hf_tryon.models.size.configuration_size import MEASUREMENTS, SizeConfig
from hf_tryon.models.size.modeling_size import SizeModel, SizeOutput
