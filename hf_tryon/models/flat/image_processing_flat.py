"""The flat-garment model's image processor."""

from collections.abc import Sequence
from typing import Any

from hf_tryon.models.flat.configuration_flat import KINDS, MARKS, MASKS
from hf_tryon.models.image_processing import ImageSize, TryOnImageProcessor


class FlatImageProcessor(TryOnImageProcessor):
    def post_process_garment_detection(
        self, outputs: Any, target_sizes: Sequence[ImageSize] | None = None
    ) -> list[dict[str, Any]]:
        """Convert a `FlatOutput` to one dict per image.

        Args:
            outputs: The model's output.
            target_sizes: The (height, width) of each original image. By default, the processor's size.

        Returns:
            "label", one of `KINDS`, and its probability "score"; "masks", a boolean (height, width) tensor for each of
            `MASKS`; and "keypoints", a (2, 2) tensor for each of `MARKS`: x and y in pixels, the image's left first.
        """
        results = []
        for index, size in enumerate(self._validate_target_sizes(target_sizes, len(outputs.kinds))):
            score, label_index = outputs.kinds[index].detach().float().softmax(0).max(0)
            masks = self._restore_maps(outputs.masks[index], size or (self.height, self.width)) > 0
            keypoints = self._restore_points(outputs.marks[index], size).unflatten(0, (len(MARKS), 2))
            results.append(
                {
                    "label": KINDS[label_index],
                    "score": score.item(),
                    "masks": dict(zip(MASKS, masks, strict=True)),
                    "keypoints": dict(zip(MARKS, keypoints, strict=True)),
                }
            )
        return results
