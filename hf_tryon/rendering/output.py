"""The result of rendering, before it is pasted into the photo."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.matting import Mattes
from hf_tryon.ops.bounding_box import BoundingBox, find_mask_box
from hf_tryon.ops.conversion import to_array
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.resampling import enlarge_edit

EDIT_ALPHA_RANGE = 0.02, 0.5  # a pixel that is half edited has an edge of the old garment


@dataclass(frozen=True)
class RenderOutput:
    """A dressed person. The masks are (1, H, W).

    Attributes:
        image: (3, H, W), the rendered version of `body.image`.
        cloth: The visible part of the new garment.
        skin: Generated skin, which fades into the real skin next to it.
        edited: Both, and the infill where the old garment was. Other pixels are real, apart from shadows.
        lower_cloth: The part of `cloth` that is trousers or a separate skirt.
        mattes: Of the photo, from the first pass.
    """

    body: Body
    image: Tensor
    cloth: Tensor
    skin: Tensor
    edited: Tensor
    lower_cloth: Tensor
    mattes: Mattes

    def find_edited_box(self, margin_cm: float) -> BoundingBox | None:
        """Return the box around `edited` in the pixels of `image`, or None if nothing was edited."""
        return find_mask_box(self.edited, margin_cm * self.body.px_per_cm)

    @torch.inference_mode()
    def paste_into(self, photo: np.ndarray) -> np.ndarray:
        """Return a copy of the uint8 `photo` (H, W, 3) with the edit. Pixels that no layer touches are unchanged."""
        result, slices = photo.copy(), self.body.box.slices
        size = photo[slices].shape[:2]
        if self.image.shape[1:] == size:
            result[slices] = to_array(self.image)
        else:
            alpha = linear_step(self.edited, *EDIT_ALPHA_RANGE)
            result[slices] = enlarge_edit(photo[slices], self.body.image, self.image, alpha)
        return result
