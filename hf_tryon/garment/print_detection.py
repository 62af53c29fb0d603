"""Separation of a print from the fabric under it."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.garment.panel_inpainting import inpaint_panel
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.filters import blur_weighted, gaussian_blur
from hf_tryon.ops.morphology import dilate_mask, label_components
from hf_tryon.ops.resampling import downsample_image, upsample_image

PATTERN_SCALE_CM = 1.5  # stripes and checks average out over this
BAND_BORDER_CELLS = 3  # half the depth of a slanted border between two color blocks
MIN_SHADING = 0.7  # of the sides of the torso
MIN_MOTIF_COUNT = 5
PATCH_SIZE_CM = 7
PATTERN_EDGE_DENSITY = 0.15  # above this, one motif may differ from the next without being a print
THRESHOLD_RANGE = 0.08, 0.14  # feature distance that folds cause on smooth fabric: typical, and at worst
THRESHOLD_PER_DEVIATION = 4.8
MIN_PATTERN_CONTRAST = 0.09  # mean RGB distance from the local mean
MIN_DENSE_FRACTION = 0.55
MIN_MOTIF_CONTRAST = 0.22
MOTIF_RADIUS_CM = 3
MIN_SPARSE_FRACTION = 0.84  # of the fabric that is within that radius of a motif
MARK_WIDTH_CM = 0.6
MARK_CONTRAST_RATIO = 3.5  # to the mean contrast of the fabric over that width
FEATURE_WEIGHTS = 0.5, 2.5, 3  # luminance, chroma, edge density
WEAVE_SIGMA_CM = 0.4
FOLD_QUANTILE = 0.3  # of the distances in the margins
# Multiples of the threshold: on a pattern, at the center of a motif, at the edge of a print, and within a color block.
PATTERN_FACTOR, MOTIF_FACTOR, EDGE_FACTOR, BLOCK_FACTOR = 1.5, 1.3, 0.8, 0.7
MIN_CLOTH_WEIGHT = 0.6  # of a cell whose features are reliable
MAX_BLOCK_OUTLIER_FRACTION = 0.06  # of a row
MIN_MOTIF_CELL_COUNT = 12
MIN_MOTIF_AREA_RATIO = 0.15  # to the largest
MIN_MOTIF_SPREAD = 0.3  # of the height of the panel


def detect_print(color: Tensor, cloth: Tensor, margins: Tensor, px_per_cm: float) -> Tensor:
    """Return the (1, H, W) mask of where `cloth` differs from its `margins`. An all-over pattern is not a print.

    Args:
        color: (3, H, W) panel.
        cloth: (1, H, W) mask of the known pixels.
        margins: (1, H, W) mask of the area that prints avoid.
    """
    stride = max(1, round(px_per_cm / 2))
    sigma = PATTERN_SCALE_CM * px_per_cm / stride
    gray = compute_luminance(color)
    local_mean = blur_weighted(gray, cloth, WEAVE_SIGMA_CM * px_per_cm)
    channels = gray, color[::2] - gray, (gray - local_mean).abs()
    features = torch.cat([weight * channel for weight, channel in zip(FEATURE_WEIGHTS, channels, strict=True)])
    features = downsample_image(torch.cat([features * cloth, cloth]), stride)
    is_reference = (features[-1] > 0.9) & (downsample_image(margins, stride)[0] > 0.5)
    if not is_reference.any():
        return torch.zeros_like(cloth)

    features, weight = gaussian_blur(features, sigma).split([4, 1])
    features = features / (weight + 1e-3)
    reference = features[:, is_reference].median(1).values[:, None, None]
    shading = ((features * reference)[:3].sum(0) / (reference[:3].square().sum() + 1e-6)).clamp(MIN_SHADING, 1)
    distance = compute_magnitude(features - shading * reference)
    threshold = max(
        THRESHOLD_RANGE[0], THRESHOLD_PER_DEVIATION * float(distance[0, is_reference].quantile(FOLD_QUANTILE))
    )
    is_patterned = features[3, is_reference].median() > PATTERN_EDGE_DENSITY
    threshold = PATTERN_FACTOR * threshold if is_patterned else min(threshold, THRESHOLD_RANGE[1])
    distance *= ~_find_color_blocks(features, weight > MIN_CLOTH_WEIGHT, threshold)
    if _is_scattered((distance > MOTIF_FACTOR * threshold) & (weight > MIN_CLOTH_WEIGHT)):
        return torch.zeros_like(cloth)
    print_mask = dilate_mask(linear_step(distance, EDGE_FACTOR * threshold, threshold) * (weight > 0.1), sigma)
    return upsample_image(gaussian_blur(print_mask, 1), stride, cloth.shape[1:])


def find_marks(color: Tensor, cloth: Tensor, min_contrast: float, px_per_cm: float) -> Tensor:
    """Return the (1, H, W) mask of the edges in `cloth` that exceed `min_contrast` and are atypical of the fabric.

    Horizontal edges are exempt, because the border of a color block continues across the garment.
    """
    shift = round(MARK_WIDTH_CM * px_per_cm)
    color = gaussian_blur(color, shift / 3)
    is_valid = (cloth * cloth.roll(shift, 2) > 0.9).float()
    contrast = compute_magnitude(color - color.roll(shift, 2)) * is_valid
    return (contrast > (MARK_CONTRAST_RATIO * compute_mean_color(contrast, is_valid)).clamp(min=min_contrast)).float()


def measure_pattern_coverage(color: Tensor, cloth: Tensor, px_per_cm: float) -> float:
    """Return how much of `cloth` (1, H, W) is near an edge of `color` (3, H, W). Above 1 it is an all-over pattern."""
    stride = max(1, round(px_per_cm / 3))
    color, cloth = downsample_image(color, stride), (downsample_image(cloth, stride) > 0.95).float()
    sigma = PATTERN_SCALE_CM * px_per_cm / stride
    contrast = compute_magnitude(color - blur_weighted(color, cloth, sigma)) * cloth
    is_dense = blur_weighted(contrast, cloth, sigma) > MIN_PATTERN_CONTRAST
    near_motif = dilate_mask((contrast > MIN_MOTIF_CONTRAST).float(), MOTIF_RADIUS_CM * px_per_cm / stride)
    dense_fraction, sparse_fraction = compute_mean_color(torch.cat([is_dense, near_motif]), cloth).flatten().tolist()
    return max(dense_fraction / MIN_DENSE_FRACTION, sparse_fraction / MIN_SPARSE_FRACTION)


def remove_print(color: Tensor, cloth: Tensor, print_mask: Tensor, px_per_cm: float) -> Tensor:
    """Inpaint `print_mask` (1, H, W) in `color` (3, H, W) with patches of the rest of `cloth`, to keep its pattern."""
    if not print_mask.any():
        return color
    known = cloth * linear_step(print_mask, 0.3, 0)
    return color.lerp(inpaint_panel(color, known, print_mask, px_per_cm, PATCH_SIZE_CM, known, known), print_mask)


def _find_color_blocks(features: Tensor, cloth: Tensor, threshold: float) -> Tensor:
    """Return the (1, h, 1) mask of the rows that are uniform from side to side, and of the borders between them."""
    count = cloth.sum(2, keepdim=True)
    mean = (features * cloth).sum(2, keepdim=True) / (count + 1e-3)
    outlier_count = ((compute_magnitude(features - mean) > BLOCK_FACTOR * threshold) & cloth).sum(2, keepdim=True)
    is_uniform = (outlier_count < MAX_BLOCK_OUTLIER_FRACTION * count).float()
    return dilate_mask(1 - dilate_mask(is_uniform, BAND_BORDER_CELLS), BAND_BORDER_CELLS) < 0.5


def _is_scattered(mask: Tensor) -> bool:
    """Whether `mask` consists of many distant motifs of similar size, which form a pattern."""
    labels, areas = label_components(mask[0].byte().cpu().numpy())
    motifs = np.flatnonzero(areas > max(MIN_MOTIF_CELL_COUNT, MIN_MOTIF_AREA_RATIO * areas.max()))
    center_rows = [np.nonzero(labels == motif)[0].mean() for motif in motifs]
    return len(motifs) >= MIN_MOTIF_COUNT and float(np.ptp(center_rows)) > MIN_MOTIF_SPREAD * mask.shape[1]
