"""The boundary between the front of a flat top and the inside of its back."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, minimum_filter1d
from torch import Tensor

from hf_tryon.garment.flat.detection import FlatDetection
from hf_tryon.ops.active_contour import ContourBand, find_largest_contour, rasterize_contour
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.masks import select_largest_component
from hf_tryon.ops.resampling import create_unit_grid, resize_image, sample_array, sample_image

WORKING_PX_PER_CM = 6
SEARCH_RADIUS_CM = 1.6  # around the model's boundary
BOUNDARY_DEVIATION_CM = 1.1
SYMMETRY_WEIGHT = 0.7
TRIM_SEARCH_CM = 1.2  # inside the model's boundary
EDGE_WIDTH_PX = 3
CROSSING_COST = 1.0
# The model rounds the tip of a V. These are its candidate offsets (x, y) from the bottom of the opening.
TIP_OFFSETS_CM = np.stack(np.meshgrid(np.arange(-1, 1.1, 0.5), np.arange(1, 7.1, 0.5)), -1).reshape(-1, 2)
MIN_V_DEPTH_CM = 10  # below the neck's keypoints
TIP_EDGE_SIGMA_PX = 1.2
MIN_TIP_EDGE_STRENGTH = 0.001
MIN_TIP_EDGE_RATIO = 1.3
OUTSET_CM = 0.15  # losing a little of the collar is less visible than showing its lining


def find_neck_opening(detection: FlatDetection, px_per_cm: float) -> Tensor:
    """Return the (1, H, W) mask of what the wearer's neck and chest replace: the model's, snapped to an image edge."""
    scale = WORKING_PX_PER_CM / px_per_cm
    height, width = (max(8, round(side * scale)) for side in detection.image.shape[1:])
    image, alpha = (resize_image(layer, (height, width)).cpu().numpy() for layer in (detection.image, detection.alpha))
    logits = resize_image(detection.inside_logits, (height, width))
    grid = create_unit_grid(height, width, logits.device)
    size, x_axis, center = grid.new_tensor(
        np.array([detection.size, detection.axes[0], detection.keypoints["neck"].mean(0)])
    )[..., None, None]
    mirrored = sample_image(logits, grid - 2 * x_axis * ((grid * size - center) * x_axis).sum(0) / size)
    logits = logits.clamp(-4, 4) + SYMMETRY_WEIGHT * mirrored.clamp(-4, 4)
    neck_width = np.ptp(detection.keypoints["neck"][:, 0]) * scale
    smoothed = gaussian_filter1d(logits[0].cpu().numpy(), 0.4 * WORKING_PX_PER_CM, axis=0)
    smoothed = gaussian_filter1d(smoothed, neck_width / 25 + 0.01, axis=1)
    contour = find_largest_contour(np.maximum.accumulate(select_largest_component(smoothed > 0)[::-1])[::-1])
    if len(contour) < 20:
        return torch.zeros_like(detection.alpha)

    radius = round(SEARCH_RADIUS_CM * WORKING_PX_PER_CM)
    band = ContourBand(contour, np.arange(-radius, radius + 1))
    gradient = band.compute_normal_gradient(image)
    on_cloth = minimum_filter1d(band.sample_layers(alpha)[0], 7, axis=1) > 0.5
    # The inside is in the shadow of the front, so the true boundary gets brighter outward.
    edges = on_cloth * (np.linalg.norm(gradient, axis=0) + 0.5 * gradient.mean(0))
    edges = np.tanh(edges / (np.percentile(np.r_[edges[on_cloth], 0], 92) + 0.003))
    costs = 0.5 * (band.offsets / WORKING_PX_PER_CM / BOUNDARY_DEVIATION_CM) ** 2 - 1.5 * edges
    # A trim has several parallel edges, of which the innermost is the boundary.
    inner_edges = np.roll(edges * (band.offsets > -TRIM_SEARCH_CM * WORKING_PX_PER_CM), EDGE_WIDTH_PX, 1)
    costs += CROSSING_COST * np.maximum.accumulate(inner_edges * (band.offsets >= EDGE_WIDTH_PX - radius), 1)
    contour = band.find_min_cost_contour(costs, OUTSET_CM * WORKING_PX_PER_CM)
    if contour[:, 1].max() - scale * float(center[1]) > MIN_V_DEPTH_CM * WORKING_PX_PER_CM:
        contour = _sharpen_tip(contour, image)
    contour = (contour + 0.5) * detection.size / (width, height) - 0.5
    return grid.new_tensor(rasterize_contour(contour, detection.image.shape[1:]))[None]


def _sharpen_tip(contour: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Extend `contour` (N, 2) to the tip of a V, if two tangents follow stronger edges of `image` than its bottom."""
    gray = gaussian_blur(torch.from_numpy(image).sqrt().mean(0, keepdim=True), TIP_EDGE_SIGMA_PX)[0].numpy()
    gradients = np.stack(np.gradient(gray), -1)

    def measure_edge(points: np.ndarray) -> float:
        """The mean gradient across the polyline `points`, in which a pattern's edges cancel."""
        steps = np.diff(points, axis=0)
        along_y, along_x = sample_array(gradients, points[None, 1:], mode="bilinear")[0].T
        return abs(along_x @ steps[:, 1] - along_y @ steps[:, 0]) / (np.linalg.norm(steps, axis=1).sum() + 1)

    contour = np.roll(contour, -contour[:, 1].argmin(), 0)
    bottom = contour[contour[:, 1].argmax()]
    best, best_strength = contour, MIN_TIP_EDGE_STRENGTH
    for tip in bottom + TIP_OFFSETS_CM * WORKING_PX_PER_CM:
        angles = np.arctan2(contour[:, 0] - tip[0], tip[1] - contour[:, 1])
        first, last = sorted((angles.argmin(), angles.argmax()))
        strength = min(measure_edge(np.linspace(contour[index], tip, 40)) for index in (first, last))
        if first < last and strength > max(best_strength, MIN_TIP_EDGE_RATIO * measure_edge(contour[first : last + 1])):
            best, best_strength = np.concatenate([contour[: first + 1], [tip], contour[last:]]), strength
    return best
