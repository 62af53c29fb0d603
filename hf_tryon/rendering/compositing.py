"""The compositor: depth-ordered layers, each of which casts a contact shadow on those behind it."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.tone_curve import apply_shading
from hf_tryon.rendering.canvas import FULL_WINDOW, Canvas, Window

# The blur and the downward offset in cm, and the depth in tone, of the contact shadow and of the ambient one.
SHADOWS = (0.18, 0.15, 0.4), (1.3, 0.9, 0.36)
MIN_SHADOW_COVERAGE = 0.05
SHADOW_MARGIN_CM = 3.3


@dataclass(frozen=True)
class Layer:
    """An image over `window` of the canvas.

    Attributes:
        color: (3, h, w) RGB.
        alpha: (1, h, w).
        shadow_receiver: (1, h, w) weight of its shadow on the surfaces right behind it, or None if it casts none.
    """

    color: Tensor
    alpha: Tensor
    shadow_receiver: Tensor | None = None
    window: Window = FULL_WINDOW


def composite_layers(canvas: Canvas, background: Tensor, layers: Iterable[Layer | None]) -> Tensor:
    """Return `layers`, from back to front, over the image `background` (3, H, W)."""
    result = background.clone()
    for layer in filter(None, layers):
        target = result[layer.window]
        if layer.shadow_receiver is not None:
            target.copy_(apply_shading(target, _compute_shadow(canvas, layer.alpha).mul_(layer.shadow_receiver)))
        target.lerp_(layer.color, layer.alpha)
    return result


def _compute_shadow(canvas: Canvas, alpha: Tensor) -> Tensor:
    """Return the tone offset (1, H, W) around a layer with `alpha`."""
    shadow = torch.zeros_like(alpha)
    for sigma_cm, drop_cm, depth in SHADOWS:
        drop_px = min(round(drop_cm * canvas.px_per_cm), alpha.shape[1] - 1)
        caster = canvas.blur(F.pad(alpha, (0, 0, drop_px, -drop_px)), sigma_cm)
        shadow.sub_(linear_step(caster, MIN_SHADOW_COVERAGE, 1), alpha=depth)
    return shadow


def create_foreground_layer(canvas: Canvas, color: Tensor, alpha: Tensor, cloth: Tensor) -> Layer | None:
    """Return the layer of a body part, `color` with `alpha`, where it overlaps the new `cloth`. All span the canvas."""
    if (crop := canvas.crop_around(alpha * cloth, SHADOW_MARGIN_CM)) is None:
        return None
    alpha, cloth = alpha[crop.window], cloth[crop.window]
    return Layer(color[crop.window], alpha * linear_step(cloth, 0, 0.005), cloth * (1 - alpha), crop.window)
