"""The frozen DINOv2 that the parser reads. It comes from the Hub on first use."""

from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from huggingface_hub import is_offline_mode
from torch import Tensor
from transformers import Dinov2Model

from hf_tryon.errors import TryOnError
from hf_tryon.models.backbone_utils import Dinov2LayerStack
from hf_tryon.models.hub_utils import call_hub
from hf_tryon.models.modeling_utils import hide_weight_progress_bars
from hf_tryon.models.onnx_runtime import get_torch_module
from hf_tryon.models.parser.configuration_parser import ParserConfig
from hf_tryon.models.parser.modeling_parser import CELL_SIZE_PX, normalize_pixels

# Person detection and video stay below this. A photo's full-resolution pass runs in float32, because int8 can change
# the label of an ambiguous garment.
MAX_INT8_CELL_COUNT = 370
BACKGROUND_BLOCK_SIDE = 3  # in cells; the background cells of a block share one token
PATCH = 14  # DINOv2's, in pixels
ENCODER_REVISIONS = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}  # used in training


def load_encoder(config: ParserConfig, **hub_options: Any) -> Dinov2Model:
    """Load `config.encoder`. A cached copy is used without a network request.

    Args:
        config: The parser's configuration.
        hub_options: `cache_dir`, `local_files_only`, `force_download` and `token`, as in transformers.
    """
    with hide_weight_progress_bars():
        encoder = _load_checkpoint(
            config.encoder, revision=ENCODER_REVISIONS.get(config.encoder, "main"), **hub_options
        )
    encoder.encoder = cast(Any, Dinov2LayerStack(encoder.encoder.layer))
    return encoder.eval()


def _load_checkpoint(repo_id: str, **hub_options: Any) -> Dinov2Model:
    load_model = partial(Dinov2Model.from_pretrained, repo_id, use_safetensors=True, **hub_options)
    if not hub_options.get("force_download"):
        with suppress(OSError):
            return load_model(local_files_only=True)
    if hub_options.get("local_files_only") or is_offline_mode():
        setting = "local_files_only=True" if hub_options.get("local_files_only") else "HF_HUB_OFFLINE"
        raise TryOnError(f"{repo_id} must be downloaded, which {setting} forbids. Run once without it.")
    return call_hub(load_model, f"download {repo_id}, which the first run needs")


def group_background_cells(is_foreground: np.ndarray) -> np.ndarray:
    """Return `cell_groups` for `encode`, in which each cell of `is_foreground` (rows, columns) is its own group."""
    block_rows, block_columns = np.indices(is_foreground.shape) // BACKGROUND_BLOCK_SIDE
    block_groups = is_foreground.size + block_rows * is_foreground.shape[1] + block_columns
    return np.where(is_foreground, np.arange(is_foreground.size).reshape(is_foreground.shape), block_groups)


@torch.no_grad()
def encode(
    encoder: Dinov2Model,
    config: ParserConfig,
    pixel_values: Tensor,
    cell_groups: np.ndarray | None = None,
    max_int8_cell_count: float = MAX_INT8_CELL_COUNT,
) -> Tensor:
    """[B, 3, H, W] in 0..1 to [B, C, H/16, W/16], one DINOv2 patch to a cell.

    Cells with equal integers in `cell_groups` [H/16, W/16] share the token of the first, which saves time.
    """
    rows, columns = (side // CELL_SIZE_PX for side in pixel_values.shape[2:])
    size = rows * PATCH, columns * PATCH
    pixels = normalize_pixels(F.interpolate(pixel_values, size, mode="bilinear", antialias=True))
    groups = np.arange(rows * columns) if cell_groups is None else cell_groups.ravel()
    _, first_cells, token_indices = np.unique(groups, return_index=True, return_inverse=True)
    embeddings = encoder.embeddings(pixels)[:, np.r_[0, 1 + first_cells]]  # the class token comes first
    layers = encoder.encoder if rows * columns <= max_int8_cell_count else get_torch_module(encoder.encoder)
    states = layers(embeddings, attention_mask=None, output_hidden_states=True).hidden_states
    tokens = torch.cat([F.layer_norm(states[i][:, 1:], (config.encoder_width,)) for i in config.encoder_layers], -1)
    return tokens[:, token_indices].unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
