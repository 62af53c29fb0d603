"""Support for the models that are heads on a frozen DINOv2."""

from contextlib import nullcontext
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from hf_tryon.models.modeling_utils import TryOnModel


class Dinov2LayerStack(nn.Module):
    """Replaces `Dinov2Encoder`, which collects hidden states with forward hooks that cannot be pickled."""

    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.layer = layers

    def forward(
        self, embeddings: Tensor, attention_mask: Tensor | None = None, output_hidden_states: bool = False
    ) -> BaseModelOutput:
        hidden_states: list[Any] = [embeddings]
        # The residual stream stays in float32. Only the matrix products are in half precision.
        with torch.autocast("cuda", torch.float16) if embeddings.is_cuda else nullcontext():
            for layer in self.layer:
                hidden_states.append(layer(hidden_states[-1], attention_mask))
        return BaseModelOutput(hidden_states[-1], tuple(hidden_states) if output_hidden_states else None)


class EncoderHeadModel(TryOnModel):
    """A model whose `forward` takes optional `encoder_features`.

    The pipeline computes them with one shared encoder. Called without them, the model loads its own on first use.
    That encoder is not a submodule, so it is neither trained nor saved.
    """

    def get_encoder_config(self) -> Any:
        """Return the `ParserConfig` that names the encoder and its layers."""
        return self.config

    def compute_encoder_features(self, pixel_values: Tensor) -> Tensor:
        """Map `pixel_values` (B, 3, H, W), RGB in 0..1, to features (B, C, H/16, W/16)."""
        from hf_tryon.models.parser.encoder import encode  # that package imports this module

        return encode(self._frozen_encoder.to(self.device), self.get_encoder_config(), pixel_values)

    @cached_property
    def _frozen_encoder(self) -> Any:
        from hf_tryon.models.parser.encoder import load_encoder

        return load_encoder(self.get_encoder_config(), **self.download_options)
