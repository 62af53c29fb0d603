"""The parser's image processor."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from hf_tryon.models.image_processing import ImageSize, TryOnImageProcessor
from hf_tryon.models.parser.configuration_parser import LABELS


class ParserImageProcessor(TryOnImageProcessor):
    def post_process_semantic_segmentation(
        self, outputs: Any, target_sizes: Sequence[ImageSize] | None = None
    ) -> list[Tensor]:
        """Convert a `ParserOutput` to one map (height, width) of `config.id2label` indices per image.

        Args:
            outputs: The model's output.
            target_sizes: The (height, width) of each original image. By default, the maps keep the logits' size.
        """
        sizes = self._validate_target_sizes(target_sizes, len(outputs.logits))
        class_logits = outputs.logits[:, : len(LABELS)]
        return [self._restore_maps(logits, size).argmax(0) for logits, size in zip(class_logits, sizes, strict=True)]
