"""The memory model: MV-TON's temporal refinement of each keyframe."""

from hf_tryon.models.memory.configuration_memory import MemoryConfig
from hf_tryon.models.memory.modeling_memory import MemoryModel, MemoryOutput
