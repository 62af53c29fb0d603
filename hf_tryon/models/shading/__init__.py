"""Shading: a generative model of the folds of worn cloth and of the form of bare skin, in body coordinates."""

from hf_tryon.models.shading.configuration_shading import ShadingConfig
from hf_tryon.models.shading.modeling_shading import ShadingModel, ShadingOutput
