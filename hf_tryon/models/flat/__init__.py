"""The model for photos of unworn garments."""

from hf_tryon.models.flat.configuration_flat import KINDS, MARKS, MASKS, FlatConfig
from hf_tryon.models.flat.modeling_flat import FlatModel, FlatOutput
