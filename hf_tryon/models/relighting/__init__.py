"""Relighting: the color of generated skin and the form of new cloth, predicted from the silhouette and the pose."""

from hf_tryon.models.relighting.configuration_relighting import RelightingConfig
from hf_tryon.models.relighting.modeling_relighting import RelightingModel, RelightingOutput
