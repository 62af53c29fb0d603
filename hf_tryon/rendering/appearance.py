"""The properties of a photo that everything rendered into it must share: light, skin tone, blur and grain."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.illumination import Light
from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import estimate_blur_and_noise, gaussian_blur
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.skin import SkinTone

RENDERED_BLUR_PX = (4, 9), (0.85, 1.05)  # what a rendering already has, by its pixels per cm
RENDERED_GRAIN = 0.003
BLUR_VARIANCE_RANGE = -0.15, 4
GRAIN_RANGE = 1 / 255, 0.02
GRAIN_SIGMA_PX = 0.55
GRAIN_GAIN = 1.7  # compensates for the variance that this blur removes


@dataclass(frozen=True)
class Camera:
    """What a rendering lacks to match a photo.

    Attributes:
        blur_variance: Of a Gaussian, in pixels of the body's image. It is negative if the photo is sharper.
        grain: The standard deviation of the noise.
    """

    blur_variance: float = 0
    grain: float = 0

    @classmethod
    def from_body(cls, body: Body) -> Self:
        blur_px, noise = estimate_blur_and_noise(compute_luminance(body.image))
        grain = max(noise**2 - RENDERED_GRAIN**2, 0) ** 0.5
        variance = blur_px**2 - np.interp(body.px_per_cm, *RENDERED_BLUR_PX) ** 2
        return cls(float(np.clip(variance, *BLUR_VARIANCE_RANGE)), min(grain, GRAIN_RANGE[1]))

    def degrade_rendering(self, rendering: RenderOutput) -> RenderOutput:
        """Blur or sharpen the new cloth and skin of `rendering`, and add grain to its whole edit."""
        image = rendering.image
        if self.blur_variance:
            sigma_px = max(self.blur_variance, 1) ** 0.5
            weight = linear_step(gaussian_blur(rendering.cloth + rendering.skin, sigma_px), 0.02, 0.3)
            image = image.lerp(gaussian_blur(image, sigma_px), weight * min(self.blur_variance, 1)).clamp_(0, 1)
        if self.grain > GRAIN_RANGE[0]:
            generator = torch.Generator().manual_seed(int(1e6 * rendering.body.image[:, ::16, ::16].mean()))
            noise = gaussian_blur(
                torch.randn(rendering.edited.shape, generator=generator).to(image.device), GRAIN_SIGMA_PX
            )
            image = image.addcmul(noise, rendering.edited.clamp(0, 1), value=GRAIN_GAIN * self.grain).clamp_(0, 1)
        return replace(rendering, image=image)


@dataclass(frozen=True)
class SceneAppearance:
    """What a video smooths from frame to frame, and with `is_video`, the `background` from a `BackgroundModel`."""

    light: Light
    skin: SkinTone
    camera: Camera
    background: Tensor | None = None
    is_video: bool = False

    @classmethod
    def from_image(cls, image: np.ndarray, body: Body) -> Self:
        """Estimate the appearance of the uint8 `image` (H, W, 3) that shows `body`."""
        skin = SkinTone.from_body(body)
        light = Light.from_image(image, body).correct_with_skin(skin.color, skin.face_scores[0], body)
        return cls(light, skin, Camera.from_body(body))

    def to_video(self, background: Tensor | None) -> Self:
        """Return this appearance for a keyframe, which is not sharpened because that doubles a print's flicker."""
        camera = replace(self.camera, blur_variance=max(0, self.camera.blur_variance))
        return replace(self, camera=camera, background=background, is_video=True)
