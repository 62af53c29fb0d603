"""The shading of the skin that a worn top leaves bare: the neck, the collarbones and a midriff."""

import torch
from torch import Tensor

from hf_tryon.garment.source import TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, remove_fringe
from hf_tryon.garment.structures import Panel
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import downsample_image
from hf_tryon.ops.tone_curve import to_tone

RELIEF_PX_PER_CM = 5
MIN_SKIN_AREA_CM2 = 15
BROAD_SIGMA_CM = 3  # broader shading is the source's light
MARK_SIGMA_CM = 0.4
MARK_MARGIN_CM = 0.7
MAX_MARK_CONTRAST = 0.14  # in tone; a necklace, a tattoo, a mole or a strand of hair has more than a crease
MAX_CHROMA_ERROR = 0.16
MAX_DEVIATION = 0.11  # of the relief; glossy skin or hard light gives more than suits other people
MAX_RELIEF = 0.16
FEATHER_SIGMA_CM = 0.6


def extract_skin_relief(color: Tensor, skin: Tensor, px_per_cm: float) -> Panel | None:
    """Return the tone offset of the skin and its weight, as a torso panel, or None if too little skin is visible.

    The result has neither the source person's skin color nor their marks.

    Args:
        color: (3, H, W) RGB over the torso panel.
        skin: (1, H, W) mask of the visible skin of the neck and the torso.
        px_per_cm: The resolution of both.
    """
    stride = max(1, round(px_per_cm / RELIEF_PX_PER_CM))
    color, skin, px_per_cm = downsample_image(color, stride), downsample_image(skin, stride), px_per_cm / stride
    skin = remove_fringe((skin > 0.9).float(), px_per_cm)
    if skin.sum() < MIN_SKIN_AREA_CM2 * px_per_cm**2:
        return None
    tones = to_tone(color)
    level = tones.mean(0, keepdim=True)
    chroma_error = compute_magnitude(tones - level - compute_mean_color(tones - level, skin))
    filled = inpaint_push_pull(level, skin)
    contrast = (filled - gaussian_blur(filled, MARK_SIGMA_CM * px_per_cm)).abs()
    is_mark = skin * ((contrast > MAX_MARK_CONTRAST) | (chroma_error > MAX_CHROMA_ERROR))
    known = skin * (1 - dilate_mask(is_mark, MARK_MARGIN_CM * px_per_cm))

    filled = inpaint_push_pull(level, known)
    relief = filled - gaussian_blur(filled, BROAD_SIGMA_CM * px_per_cm)
    gain = (MAX_DEVIATION / (compute_mean_color(relief.square(), known).sqrt() + 1e-3)).clamp(max=1)
    relief = MAX_RELIEF * torch.tanh(gain * relief / MAX_RELIEF)
    weight = linear_step(gaussian_blur(known, FEATHER_SIGMA_CM * px_per_cm), 0.6, 0.95)
    return Panel(torch.cat([relief, weight]), TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM)
