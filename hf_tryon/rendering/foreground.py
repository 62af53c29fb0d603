"""Separation of what stays in front of a new garment (hair, bags, hands, shoes) from the old garment behind it."""

from typing import NamedTuple

import torch
from torch import Tensor

from hf_tryon.ops.color import compute_luminance
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import invert_symmetric_3x3
from hf_tryon.ops.inpainting import estimate_edge_direction, inpaint_push_pull
from hf_tryon.ops.resampling import create_unit_grid, sample_image
from hf_tryon.ops.tone_curve import apply_shading
from hf_tryon.rendering.canvas import Canvas
from hf_tryon.rendering.compositing import SHADOW_MARGIN_CM, Layer

CONTEXT_CM = 3
FRINGE_CM = 0.3
COLOR_NOISE = 0.012
MIXTURE_RANGE = 0.1, 0.85  # of a measured alpha; beyond it, the difference is shading
EDGE_GAIN_RANGE = 0.6, 1.5  # of an edge's luminance, over that of the foreground near it
GRAY_CHROMA_RANGE = 0.16, 0.08
USABLE_PRECISION_RANGE = 4, 25  # the inverse variance of a measured alpha
AMBIGUOUS_PRECISION_RANGE = 50, 20
BLURRED_EDGE_RANGE = 0.22, 0.4  # the local mean of 4 * alpha * (1 - alpha)
ROUNDING_RADIUS_CM = 0.7
SLIVER_DENSITY_RANGE = 0.2, 0.4  # of a blurred alpha, from the old garment's rim to a thin strap
ORIENTATION_SIGMA_CM = 1.2
VERTICAL_PRIOR = 0.08  # in the structure tensor, whose trace is at most 1
STRAND_WIDTH_CM = 0.25
STRAND_STEPS_CM = 0.15, 0.45, 1.0  # of a line integral convolution
STRAND_LENGTH_GAIN_CM = 2.5  # of the convolved noise, whose deviation is 0.2
STRAND_ALPHA_RANGE = 0.35, 0.9
NOISE = torch.randn(1, 384, 384, generator=torch.Generator().manual_seed(0))


class EdgePrior(NamedTuple):
    sigma_cm: float  # of the band in which a matte may be wrong
    shadow_deviation: float  # of the background's brightness beside the edge
    sample_weight: float  # below 1, colors are collected from farther away


HAIR_EDGE = EdgePrior(1.2, 0.05, 0.3)
OPAQUE_EDGE = EdgePrior(0.55, 0.3, 1)


def create_occluder_layer(
    canvas: Canvas, opaque: Tensor, shadow_receiver: Tensor | None = None, hair: Tensor | None = None
) -> tuple[Layer | None, Tensor]:
    """Return the layer of the photo's pixels in the mattes `opaque` and `hair` (1, H, W), and its alpha.

    Both are estimated again over the erased area and over the new surfaces in the mask `shadow_receiver`.
    """
    color, coverage = canvas.image.clone(), torch.zeros_like(opaque)
    replaced = canvas.erased if shadow_receiver is None else canvas.erased.maximum(shadow_receiver)
    for matte in (opaque,) if hair is None else (opaque, hair):
        coverage += matte
        if (crop := canvas.crop_around(matte * replaced, CONTEXT_CM)) is None:
            continue
        window = crop.window
        unmixed, alpha, precision = _unmix_colors(crop, matte[window], HAIR_EDGE if matte is hair else OPAQUE_EDGE)
        # Where colors cannot locate an edge, a matte is blurred, and a plausible edge looks better than a mean one.
        blur_weight = linear_step(crop.blur(4 * alpha * (1 - alpha), ROUNDING_RADIUS_CM), *BLURRED_EDGE_RANGE)
        blur_weight *= linear_step(precision, *AMBIGUOUS_PRECISION_RANGE)
        if matte is hair:
            alpha.lerp_(_draw_strands(crop, alpha), blur_weight)
        else:
            alpha = alpha.minimum(matte[window])  # a contact shadow resembles the foreground
            alpha.lerp_(crop.round_mask(alpha, ROUNDING_RADIUS_CM), blur_weight)
            alpha *= linear_step(crop.blur(alpha, FRINGE_CM), *SLIVER_DENSITY_RANGE)
        coverage[window] += replaced[window] * (alpha - matte[window])
        color[window].lerp_(unmixed, (replaced[window] * alpha / (coverage[window] + 1e-4)).clamp_(0, 1))
    coverage.clamp_(0, 1)
    if (crop := canvas.crop_around(coverage, SHADOW_MARGIN_CM)) is None:
        return None, coverage
    receiver = None if shadow_receiver is None else shadow_receiver[crop.window]
    return Layer(color[crop.window], coverage[crop.window], receiver, crop.window), coverage


def sample_noise(canvas: Canvas, size_cm: tuple[float, float]) -> Tensor:
    """Return noise (1, H, W) with features of `size_cm` (x, y). It is fixed to the body, for a steady clip."""
    period_cm = NOISE.shape[1] * canvas.grid_cm.new_tensor(size_cm)[:, None, None]
    return sample_image(NOISE.to(period_cm.device), (canvas.grid_cm / period_cm + 0.5) % 1)


def _unmix_colors(canvas: Canvas, matte: Tensor, prior: EdgePrior) -> tuple[Tensor, Tensor, Tensor]:
    """Solve image = alpha * foreground + (1 - alpha) * background near the edges of `matte`, which is the prior.

    Return the foreground, alpha, and the precision of Fisher's discriminant of the local colors, which measures it.
    """
    image, density = canvas.image, canvas.blur(matte, prior.sigma_cm)
    solid_weight = linear_step(matte, 0.9, 1) * (linear_step(density, 0.6, 1).square_() + 0.01)
    clear_weight = linear_step(canvas.blur(matte, FRINGE_CM), 0.1, 0)
    (foreground, background), inverse = _fit_local_gaussians(canvas, torch.stack([solid_weight, clear_weight]), prior)
    axis = (inverse * (foreground - background)).sum(1)
    precision = (axis * (foreground - background)).sum(0, keepdim=True) + 1e-6
    # Compression spreads the background's chroma beyond an edge, so chroma is unmixed only from plain gray.
    gray_weight = linear_step(background.amax(0) - background.amin(0), *GRAY_CHROMA_RANGE)
    chroma_weight = gray_weight * (1 - linear_step(precision, *AMBIGUOUS_PRECISION_RANGE))
    maps = canvas.upsample(torch.cat([axis / precision, foreground, background, precision, chroma_weight]))
    axis, foreground, background, precision, chroma_weight = maps.split([3, 3, 3, 1, 1])
    measured = linear_step((axis * (image - background)).sum(0, keepdim=True), *MIXTURE_RANGE)
    edge_weight = linear_step(density, 1, 0.75)
    confidence = (
        linear_step(precision, *USABLE_PRECISION_RANGE) * edge_weight * linear_step(density.maximum(matte), 0.15, 0.45)
    )
    alpha = matte.lerp(measured, confidence)

    residual = (image - background.lerp(foreground, alpha)) * (alpha / (alpha.square() + (1 - alpha).square()))
    luminance = compute_luminance(residual)
    gain = (1 + luminance / (compute_luminance(foreground) + COLOR_NOISE)).clamp_(*EDGE_GAIN_RANGE)
    gain = gain.where((gain < 1) | (compute_luminance(background - foreground) < 0), 1)  # a bright background leaks
    color = apply_shading(foreground, gain.log_()).addcmul_(residual - luminance, chroma_weight)
    return image.lerp(color, edge_weight.maximum(1 - alpha)).clamp_(0, 1), alpha, precision


def _fit_local_gaussians(canvas: Canvas, masks: Tensor, prior: EdgePrior) -> tuple[Tensor, Tensor]:
    """Return the coarse mean colors (2, 3, h, w) in `masks` (2, 1, H, W), and the inverse of their mean covariance."""
    rows, columns = torch.triu_indices(3, 3, device=masks.device)
    total, weight = canvas.downsample(canvas.image * masks, masks)
    color = total / (weight + 1e-9)
    moments = inpaint_push_pull(torch.cat([color, color[:, rows] * color[:, columns]], 1), prior.sample_weight * weight)
    means, products = moments.split([3, 6], 1)
    squares = means[:, rows] * means[:, columns]
    covariance = (products - squares).mean(0) + prior.shadow_deviation**2 * squares[1]
    inverse = invert_symmetric_3x3((covariance + COLOR_NOISE**2 * (rows == columns)[:, None, None]).unbind())
    return means, inverse[[0, 1, 2, 1, 3, 4, 2, 4, 5]].unflatten(0, (3, 3))


def _draw_strands(canvas: Canvas, alpha: Tensor) -> Tensor:
    """Return `alpha` with ends of random lengths along the hair."""
    gray, sigma = compute_luminance(canvas.image), ORIENTATION_SIGMA_CM * canvas.px_per_cm
    step = estimate_edge_direction(gray, alpha, sigma, COLOR_NOISE, -VERTICAL_PRIOR) * canvas.px_per_cm
    step *= step[1:].sign()  # downward, so that neighbors agree
    points = create_unit_grid(step.shape[1], step.shape[2], step.device)
    maps = torch.cat([sample_noise(canvas, (STRAND_WIDTH_CM, STRAND_WIDTH_CM)), alpha])
    for step_cm in STRAND_STEPS_CM:
        maps = (maps + sample_image(maps, points + step_cm * step) + sample_image(maps, points - step_cm * step)) / 3
    return linear_step(sample_image(maps[1:], points + STRAND_LENGTH_GAIN_CM * maps[0] * step), *STRAND_ALPHA_RANGE)
