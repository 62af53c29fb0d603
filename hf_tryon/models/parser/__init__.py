"""The human parser: the papers' segmentation estimator and RoI network."""

from hf_tryon.models.parser.configuration_parser import LABELS, ParserConfig
from hf_tryon.models.parser.modeling_parser import CELL_SIZE_PX, ParserModel, ParserOutput
