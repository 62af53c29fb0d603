"""The pose model's image processor."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from hf_tryon.models.image_processing import ImageSize, TryOnImageProcessor

BODY_LANDMARK_COUNT = 33  # the remaining landmarks only position the crop


class BlazePoseImageProcessor(TryOnImageProcessor):
    def post_process_pose_estimation(
        self, outputs: Any, target_sizes: Sequence[ImageSize] | None = None
    ) -> list[dict[str, Tensor]]:
        """Convert a `BlazePoseOutput` to one dict per image.

        Args:
            outputs: The model's output.
            target_sizes: The (height, width) of each original image. By default, coordinates are in input pixels.

        Returns:
            "keypoints" (33, 2), x and y in pixels, in MediaPipe's order; "scores" (33,), the probability that each is
            visible; and "presence", the probability that the image shows a person.
        """
        sizes = self._validate_target_sizes(target_sizes, len(outputs.landmarks))
        body_landmarks = outputs.landmarks[:, :BODY_LANDMARK_COUNT].detach().float()
        input_extent = body_landmarks.new_tensor([self.width, self.height])
        return [
            {
                "keypoints": self._restore_points(landmarks[:, :2] / input_extent, size),
                "scores": landmarks[:, 3].sigmoid(),
                "presence": presence,
            }
            for landmarks, presence, size in zip(body_landmarks, outputs.presence.detach().float(), sizes, strict=True)
        ]
