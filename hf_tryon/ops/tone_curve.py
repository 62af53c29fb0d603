"""The response of a photo's colors to a change of illumination.

A camera compresses highlights, and light that is reflected between the sides of a fold takes the surface's color. So
shading is not a common factor of R, G and B: a bright channel changes less than a dark one, shadows are more saturated
than highlights, and white cloth has little contrast. Shading is an offset in the *tone* of each channel, a logit.

The two levels are near those that best predict the shadows and highlights of training photos from their median color.
With a common factor instead, the error is about twice as large on skin and 1.4 times as large on plain cloth.
"""

import torch
from torch import Tensor

BLACK_LEVEL = 0.05  # minus this is the lower asymptote
WHITE_LEVEL = 1.2  # the upper asymptote
TONE_SCALE = 0.62  # makes a change of tone equal to a change of log intensity at mid-gray


def to_tone(color: Tensor) -> Tensor:
    """Convert intensities in 0..1 to tones."""
    return TONE_SCALE * ((color + BLACK_LEVEL) / (WHITE_LEVEL - color)).log()


def from_tone(tone: Tensor) -> Tensor:
    """Invert `to_tone`. The result is not clamped to 0..1."""
    return (WHITE_LEVEL + BLACK_LEVEL) * torch.sigmoid(tone / TONE_SCALE) - BLACK_LEVEL


def apply_shading(color: Tensor, shading: Tensor) -> Tensor:
    """Return the RGB `color` (..., 3, H, W) in 0..1 with the tone offset `shading` (..., 1 or 3, H, W)."""
    gain = (shading / TONE_SCALE).exp().sub(1).div_(WHITE_LEVEL + BLACK_LEVEL)
    change = (color + BLACK_LEVEL) * gain  # a closed form that is exact for no shading
    return torch.add(color, change, alpha=WHITE_LEVEL).div_(change.add_(1)).clamp_(0, 1)
