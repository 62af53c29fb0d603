"""Removal of uneven room lighting from a flat image."""

from dataclasses import replace

import torch

from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.ops.color import compute_luminance, compute_mean_color
from hf_tryon.ops.resampling import create_unit_grid, downsample_image

STUDIO_WHITE_LEVEL = 0.93
CELL_COUNT = 40  # along the longer side
CELL_DISTANCE = 4  # between two cells that are compared
MAX_LOG_SLOPE = 0.7  # across the whole image
MAX_GAIN = 1.25
BLACK_LEVEL = 0.05


def normalize_illumination(detection: FlatDetection) -> FlatDetection:
    """Remove the median gradient of the garment's log luminance, and brighten an image that contains no white.

    Lighting varies gradually everywhere and a print sharply in a few places, so the median gradient is the light's.
    """
    if detection.has_studio_background:
        return detection
    image, alpha = detection.image, detection.alpha
    gray, coarse_alpha = downsample_image(torch.cat([compute_luminance(image), alpha]), max(image.shape) // CELL_COUNT)
    level = (gray + BLACK_LEVEL).log()
    is_cloth = coarse_alpha > 0.99
    grid = create_unit_grid(image.shape[1], image.shape[2], image.device)
    log_light = torch.zeros_like(alpha)
    for axis, coordinate in zip((1, 0), grid - compute_mean_color(grid, alpha), strict=True):
        differences = (level.roll(-CELL_DISTANCE, axis) - level)[is_cloth & is_cloth.roll(-CELL_DISTANCE, axis)]
        if len(differences):
            slope = differences.median() * level.shape[axis] / CELL_DISTANCE
            log_light += slope.clamp(-MAX_LOG_SLOPE, MAX_LOG_SLOPE) * coordinate
    gain = (STUDIO_WHITE_LEVEL / image[:, ::8, ::8].amax(0).quantile(0.99).clamp(min=0.1)).clamp(1, MAX_GAIN)
    return replace(detection, image=(image * gain * (-log_light).exp()).clamp(0, 1))
