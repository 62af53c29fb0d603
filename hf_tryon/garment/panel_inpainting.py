"""Texture inpainting of the part of a panel that a garment occupies, which is often less than half."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import compute_magnitude
from hf_tryon.ops.inpainting import inpaint_texture
from hf_tryon.ops.masks import get_mask_bounds
from hf_tryon.ops.morphology import dilate_mask

MARGIN_CM = 2
BORDER_WIDTH_CM = 1.5
MAX_FABRIC_DISTANCE = 0.15  # RGB distance from the median color of that border


def inpaint_panel(
    color: Tensor,
    known: Tensor,
    fill_mask: Tensor,
    px_per_cm: float,
    patch_size_cm: float,
    source_mask: Tensor,
    print_mask: Tensor | None = None,
) -> Tensor:
    """Run `inpaint_texture` in the box around `known` and `fill_mask`, and replicate its border outside.

    Nothing is copied from `print_mask`, except where that has the color of the fabric around `fill_mask`.
    """
    corners = np.reshape(get_mask_bounds((known + fill_mask > 0)[0].cpu().numpy()), (2, 2)).cumsum(0)
    _, height, width = color.shape
    box = BoundingBox.from_points(corners, MARGIN_CM * px_per_cm, (height, width))
    window = box.window
    color, known, fill_mask = color[window], known[window], fill_mask[window]
    is_border = (known * dilate_mask(fill_mask, BORDER_WIDTH_CM * px_per_cm))[0] > 0.5
    prints = None
    if print_mask is not None and is_border.any():
        distance = compute_magnitude(color - color[:, is_border].median(1).values[:, None, None]) * known
        prints = print_mask[window] * dilate_mask((distance > MAX_FABRIC_DISTANCE).float(), BORDER_WIDTH_CM * px_per_cm)
    color = inpaint_texture(color, known, fill_mask, px_per_cm, patch_size_cm, source_mask[window], prints)
    return F.pad(color, (box.left, width - box.right, box.top, height - box.bottom), "replicate")
