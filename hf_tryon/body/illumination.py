"""The illumination of a person's photo, and the transfer of cloth between two illuminations."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.tone_curve import apply_shading, to_tone

SAMPLE_COUNT = 96  # along the image's longer side
BLACK_PERCENTILE = 0.05  # a crease or a pupil is black even if no surface is
NEUTRAL_PRIOR_WEIGHT = 0.0015  # per sample
FULL_EXPOSURE_WHITE = 0.9  # a brighter scene has a paler wall, not more light
SURFACE_TINT_RANGE = 0.81, 1.2
MIN_WHITE_OVER_SKIN = 1.1
SKIN_CHROMA_RANGES = (0.1, 0.04), (0.6, 0.5)  # the lower and the upper limits of log(R / G) and log(G / B)
FACE_GRADIENT = 0.17  # per standard score and unit of contrast
CAST_GAIN = 2  # most skin is well inside those limits
MAX_CAST = 0.3  # the garment's own color must stay recognizable
BACKGROUND_LEVEL_RANGE, CONTRAST_RANGE = (0.4, 0.8), (1.7, 1)  # from street photos to catalog photos
CHEST_ROW_COUNT = 12
LATERAL_SAMPLES = np.linspace(0.2, 0.8, 5)  # in half widths of the torso
GRADIENT_HALF_WIDTH_CM = 16
MAX_GRADIENT = 0.4

SHADING_CELL_CM = 0.6
BROAD_SIGMA_CM = 4.0
FOLD_SIGMA_CM = 0.7
BROAD_SHADING_RANGE = -0.45, 0.2
MIN_SLOPE_COUNT = 8
SLOPE_SPREAD_SCALE = 0.15  # the median absolute deviation that halves the gradient
MIN_GARMENT_CELL_COUNT = 50

# From patterned to plain cloth.
PLAIN_CHROMA_RANGE = 0.2, 0.1  # of the difference from the median
PLAIN_LOG_LEVEL_RANGE = 0.7, 0.5
PLAIN_LOG_DETAIL_RANGE = 0.16, 0.08
FOLD_PLAIN_FRACTION_RANGE = 0.75, 0.9  # of the garment, over which its folds are used
BROAD_PLAIN_FRACTION_RANGE = 0.4, 0.7

# The transfer between two lights.
EXPOSURE_EXPONENT = 0.85
EXPOSURE_RANGE = 0.5, 1.12
TINT_EXPONENT = 0.6
MAX_TINT = 1.5
HAZE_WEIGHT = 0.65  # the slope of dark tops against the black level, in 1,132 training photos
MAX_BLACK_LEVEL = 0.12  # a photo may simply contain nothing black
GRADIENT_WEIGHT = 0.6


@dataclass(frozen=True)
class Light:
    """A scene's illumination.

    Attributes:
        white: RGB of the brightest surfaces.
        black: Gray level of the darkest.
        gradient: The tone of the torso's +x edge, relative to its center.
        contrast: Of shading, relative to that in a white studio.
    """

    white: np.ndarray
    black: float
    gradient: float
    contrast: float = 1

    @classmethod
    def from_image(cls, image: np.ndarray, body: Body) -> Self:
        """Estimate the light of the uint8 `image` (H, W, 3) that shows `body`."""
        stride = max(1, max(image.shape) // SAMPLE_COUNT)
        pixels = image[::stride, ::stride].reshape(-1, 3) / 255
        gray = pixels.mean(1)
        bright, brightest = np.percentile(gray, [85, 99])

        # The color of a bright, pale surface is mostly the light's. The person counts only if that lessens the tint.
        points = np.moveaxis(np.mgrid[: image.shape[0] : stride, : image.shape[1] : stride][::-1], 0, -1)
        points = (points - body.box.origin) * body.segmentation.image_size / body.box.size
        is_scene = np.isin(body.segmentation.sample_labels(points)[0], [Region.BACKGROUND, Region.OUT_OF_FRAME]).ravel()

        tint = min((_estimate_tint(pixels[mask], len(pixels)) for mask in (is_scene, slice(None))), key=np.ptp)
        level = max(brightest, 0.1) ** 0.6 * max(bright, 0.35 * brightest, 0.1) ** 0.4
        black = float(np.percentile(body.image[:, ::2, ::2].mean(0).cpu().numpy(), BLACK_PERCENTILE))
        return cls(min(level, FULL_EXPOSURE_WHITE) * tint, black, _estimate_gradient(body), estimate_contrast(body))

    def correct_with_skin(self, skin_color: np.ndarray, face_slope: float, body: Body) -> Self:
        """Use the RGB `skin_color` of `body` as a light probe, as far as it holds for every skin tone.

        White cloth is brighter than skin, even under a flash that leaves the scene dark. A hue that no skin has is
        the light's, to the extent that the background shares it. Where shadows are not filled, the torso is lit from
        the same side as the face, whose tone has the standard score `face_slope` along x.
        """
        skin, scene = (-np.diff(np.log(color + 0.02)) for color in (skin_color, _compute_background_color(body)))
        excess = skin - skin.clip(*SKIN_CHROMA_RANGES)
        cast = (CAST_GAIN * excess).clip(-MAX_CAST, MAX_CAST).clip(np.minimum(scene, 0), np.maximum(scene, 0))
        log_tint = -np.cumsum([0, *cast])
        min_level = min(MIN_WHITE_OVER_SKIN * skin_color.max(), FULL_EXPOSURE_WHITE)
        white = self.white * max(1, min_level / self.white.mean()) * np.exp(log_tint - log_tint.max())
        gradient = self.gradient + FACE_GRADIENT * face_slope * (self.contrast - 1)
        return replace(self, white=white, gradient=float(np.clip(gradient, -MAX_GRADIENT, MAX_GRADIENT)))

    def compute_lateral_shading(self, x_cm: Tensor) -> Tensor:
        """Return the tone offset that `gradient` gives at the body coordinates `x_cm`."""
        return self.gradient * (x_cm / GRADIENT_HALF_WIDTH_CM).clamp_(-1.3, 1.3)


def _estimate_tint(pixels: np.ndarray, sample_count: int) -> np.ndarray:
    """Return the RGB gains of the bright, pale ones of `pixels` (N, 3), which are part of `sample_count` samples."""
    gray = pixels.mean(1)
    threshold = np.percentile(gray, 85) if len(gray) else 1
    weights = (gray >= threshold) * (pixels.min(1) / (pixels.max(1) + 0.01)) ** 6
    prior = NEUTRAL_PRIOR_WEIGHT * sample_count
    return ((weights @ pixels + prior) / (weights @ gray + prior)).clip(*SURFACE_TINT_RANGE)


def estimate_contrast(body: Body) -> float:
    """Return `Light.contrast`. Bright surroundings fill shadows, and dark ones do not."""
    return float(np.interp(_compute_background_color(body).mean(), BACKGROUND_LEVEL_RANGE, CONTRAST_RANGE))


def _compute_background_color(body: Body) -> np.ndarray:
    background = body.segmentation.probabilities[None, Region.BACKGROUND, ::4, ::4]
    return compute_mean_color(resize_image(body.image, background.shape[1:]), background).flatten().cpu().numpy()


def relight_color(color: Tensor, shading: Tensor, x_cm: Tensor, source: Light, target: Light) -> Tensor:
    """Convert the RGB `color` (3, H, W) at the body coordinates `x_cm` from the light `source` to `target`.

    The tone offset `shading` (1, H, W) is applied too. Each estimate confuses some surface color with illumination,
    so each is applied only in part.
    """
    ratio = target.white / source.white
    exposure = np.clip(ratio.mean() ** EXPOSURE_EXPONENT, *EXPOSURE_RANGE)
    tint = ((ratio / ratio.mean()) ** TINT_EXPONENT).clip(max=MAX_TINT)
    haze = HAZE_WEIGHT * max(min(target.black, MAX_BLACK_LEVEL) - source.black, 0)
    lateral = target.compute_lateral_shading(x_cm) - source.compute_lateral_shading(x_cm)
    color = (color * color.new_tensor((exposure - haze) * tint)[:, None, None] + haze).clamp_(0, 1)
    return apply_shading(color, shading + GRADIENT_WEIGHT * lateral)


def estimate_garment_shading(body: Body, light: Light) -> tuple[Tensor, Tensor]:
    """Estimate the shading on `Region.GARMENT` that the gradient of `light` does not explain.

    Returns:
        The broad shading and the folds, as tone offsets (1, H, W). Both are zero on a patterned garment.
    """
    full_size = body.image.shape[1:]
    size = tuple(max(2, round(side / max(1, body.px_per_cm * SHADING_CELL_CM))) for side in full_size)
    image = resize_image(body.image, size)
    garment = linear_step(resize_image(body.segmentation.probabilities[None, Region.GARMENT], size), 0.9, 0.99)
    garment = linear_step(gaussian_blur(garment, 1), 0.8, 0.95)
    if garment.sum() < MIN_GARMENT_CELL_COUNT:
        return torch.zeros_like(body.image[:1]), torch.zeros_like(body.image[:1])
    gray = compute_luminance(image)
    x_cm = body.skeleton.create_grid_cm(body.segmentation.image_size, size, image.device)[:1]
    level = to_tone(gray) - light.compute_lateral_shading(x_cm)
    chroma = (image - gray) / (gray + 0.15)
    level, chroma = (values - values[:, garment[0] > 0].median(1).values[:, None, None] for values in (level, chroma))

    # Illumination changes brightness gradually and chroma hardly at all. Any other change is a print or a pattern.
    detail = (level - blur_weighted(level, garment, 1.5)).abs()
    is_similar = linear_step(compute_magnitude(chroma), *PLAIN_CHROMA_RANGE) * linear_step(
        level.abs(), *PLAIN_LOG_LEVEL_RANGE
    )
    is_similar *= linear_step(detail, *PLAIN_LOG_DETAIL_RANGE)
    plain = garment * is_similar * linear_step(gaussian_blur(garment * (1 - is_similar), 2), 0.25, 0.05)
    plain_fraction = plain.sum() / garment.sum()
    broad = gaussian_blur(inpaint_push_pull(level, plain), BROAD_SIGMA_CM / SHADING_CELL_CM)
    folds = gaussian_blur((level - broad) * plain, FOLD_SIGMA_CM / SHADING_CELL_CM)
    folds *= linear_step(plain_fraction, *FOLD_PLAIN_FRACTION_RANGE)
    broad = (broad * linear_step(plain_fraction, *BROAD_PLAIN_FRACTION_RANGE)).clamp_(*BROAD_SHADING_RANGE)
    return resize_image(broad, full_size), resize_image(folds, full_size)


def _estimate_gradient(body: Body) -> float:
    """Compare symmetric points on the top. The estimate shrinks as far as its rows disagree, as a print's do."""
    left, right = body.torso.sides[:, :CHEST_ROW_COUNT, None]
    levels, is_cloth = [], np.ones((CHEST_ROW_COUNT, len(LATERAL_SAMPLES)), bool)
    for sign in (-1, 1):
        x = (left + right) / 2 + sign * LATERAL_SAMPLES * (right - left) / 2
        points_cm = np.stack(np.broadcast_arrays(x, TORSO_ROWS_CM[:CHEST_ROW_COUNT, None]), -1)
        points = body.skeleton.to_px(points_cm)
        columns, rows = np.moveaxis(points.clip(0, body.segmentation.image_size - 1).astype(int), -1, 0)
        levels.append(to_tone(body.image[:, rows, columns]).mean(0).cpu().numpy())
        labels, on_arm = body.sample_labels(points_cm)
        is_cloth &= (labels == Region.GARMENT) & ~on_arm
    slopes = ((levels[1] - levels[0]) / (2 * LATERAL_SAMPLES))[is_cloth]
    if len(slopes) < MIN_SLOPE_COUNT:
        return 0.0
    gradient = np.median(slopes)
    spread = np.median(np.abs(slopes - gradient))
    return float(np.clip(gradient / (1 + (spread / SLOPE_SPREAD_SCALE) ** 2), -MAX_GRADIENT, MAX_GRADIENT))
