"""Images of the intermediate results of a try-on."""

import torch
from PIL import Image

from hf_tryon.body.person import Person
from hf_tryon.garment.worn.source import fade_image
from hf_tryon.ops.conversion import to_array
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.output import RenderOutput

# In the order of `Region`.
REGION_COLORS = [
    (0.95, 0.95, 0.95), (0.9, 0.3, 0.25), (0.2, 0.4, 0.8), (0.95, 0.75, 0.3), (0.3, 0.75, 0.6),
    (0.1, 0.5, 0.35), (0.45, 0.3, 0.6), (0.95, 0.6, 0.65), (0.4, 0.4, 0.4),
]  # fmt: skip
CLOTH_COLOR = 0.3, 0.75, 0.45
SKIN_COLOR = 0.95, 0.65, 0.2
INPAINTED_COLOR = 0.3, 0.5, 0.9
OVERLAY_OPACITY = 0.6


def visualize_stages(person: Person, warped: RenderOutput, fused: RenderOutput) -> dict[str, Image.Image]:
    """Return `PhotoResult.stages`. "visibility" is green for cloth, orange for new skin and blue for infill."""
    image = warped.body.image
    regions = torch.einsum("khw,kc->chw", warped.body.segmentation.probabilities, image.new_tensor(REGION_COLORS))
    visibility = fade_image(image)
    for mask, color in ((warped.edited, INPAINTED_COLOR), (warped.skin, SKIN_COLOR), (warped.cloth, CLOTH_COLOR)):
        visibility = visibility.lerp(image.new_tensor(color)[:, None, None], mask.clamp(0, 1))
    stages = {
        "parsing": image.lerp(resize_image(regions, image.shape[1:]), OVERLAY_OPACITY),
        "warp": fade_image(image).lerp(warped.image, warped.cloth),
        "visibility": visibility,
        "fusion": fused.image,
    }
    return {name: Image.fromarray(person.restore_orientation(to_array(pixels))) for name, pixels in stages.items()}
