"""Rendering of a simulated tube of cloth as a tone offset and a displacement."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.resampling import downsample_image
from hf_tryon.rendering.part_frames import FOLD_MARGIN, FOLD_Y_RANGES_CM
from hf_tryon.training.rendering.mesh import smooth_step
from hf_tryon.training.rendering.rasterizer import rasterize_triangles
from hf_tryon.training.rendering.scene import compute_concavity, compute_horizon_slopes
from hf_tryon.training.rendering.sewing_pattern import PatternPiece
from hf_tryon.training.shading.tube_simulation import Tube, simulate_tube

SAMPLES_PER_CELL = 2.4
SUPERSAMPLING = 2
BROAD_SIGMA_CM = 4  # broader shading and displacement come from the relighting model and the warp
AMBIENT_LIGHT = 0.3
OCCLUSION_WEIGHT = 0.5  # per radian of concavity
TONE_PER_LOG_LIGHT = 0.55
FACING_RANGE = 0.1, 0.5  # of the depth; at the outline, the light depends on which fold is in front
VALLEY_SIGMA_CM, VALLEY_SUPPRESSION = 1.5, 0.5
SHADOW_SIGMA_CM = 0.45
MAX_SHADOW, MAX_HIGHLIGHT = 0.4, 0.14  # a brighter ridge looks like satin
# A displacement that the shading does not explain looks like a tear, or makes stripes wavy.
LATERAL_DAMPING, VERTICAL_WEIGHT, DISPLACEMENT_SIGMA_CM = 0.6, 0.7, 0.3
FADE_CM = 8  # from the upper end, which is held


def render_tube(tube: Tube, name: str, seed: int) -> Tensor:
    """Return the tone offset and the displacement in cm (3, H, W) over the area of the template `name`."""
    y_range_cm, light = FOLD_Y_RANGES_CM[name], np.array(tube.light)
    points, smooth = simulate_tube(tube, seed)
    smooth += ndimage.gaussian_filter(points - smooth, BROAD_SIGMA_CM / tube.cell_cm, axes=(1, 2))
    points, smooth = (ndimage.zoom(mesh, (1, 2, 2), mode="nearest") for mesh in (points, smooth))
    points[1] += tube.sag_ratio * (points[2] - smooth[2])
    x, y, z = points - smooth
    shading = np.log(_compute_light(points, light) / _compute_light(smooth, light))
    fade = smooth_step(smooth[1] - tube.knots_cm[0], 0, FADE_CM)
    if tube.knots_cm[-1] > y_range_cm[1]:  # a longer garment repeats the last row
        fade *= smooth_step(y_range_cm[1] - smooth[1], 0, FADE_CM / 2)
    facing = smooth_step(smooth[2] / smooth[2].max(1, keepdims=True), *FACING_RANGE)
    displacement = -x * (1 - LATERAL_DAMPING * facing), -VERTICAL_WEIGHT * y
    values = np.stack([shading, *displacement, -z, facing, fade, np.ones_like(x)], -1)
    half_widths_cm = np.ptp(smooth[0], axis=1, keepdims=True) / 2
    unit_x = 0.5 + 0.5 * points[0] / half_widths_cm / FOLD_MARGIN
    unit_y = (points[1] - y_range_cm[0]) / np.ptp(y_range_cm)
    size_cm = 2 * FOLD_MARGIN * np.mean(tube.cloth_radii_cm), np.ptp(y_range_cm)
    width, height = (SUPERSAMPLING * round(side * SAMPLES_PER_CELL / tube.cell_cm) for side in size_cm)
    planes = _rasterize_grid(np.stack([width * unit_x, height * unit_y, -points[2]], -1) - 0.5, values, width, height)
    return downsample_image(_compose_maps(planes, height / size_cm[1]), SUPERSAMPLING)


def _rasterize_grid(points: np.ndarray, values: np.ndarray, width: int, height: int) -> Tensor:
    """Return the image (C, height, width) of a mesh with `points` (h, w, 3) and `values` (h, w, C)."""
    indices = np.arange(points[..., 0].size)
    faces = PatternPiece(indices.reshape(points.shape[:2]), points).faces
    fragments = rasterize_triangles(points.reshape(-1, 3), faces, width, height)
    planes = np.zeros((height * width, values.shape[2]), np.float32)
    planes[fragments.pixels] = fragments.interpolate_values(values.reshape(len(indices), -1))
    return torch.tensor(planes.T).unflatten(1, (height, width)).contiguous()


def _compose_maps(planes: Tensor, px_per_cm: float) -> Tensor:
    """Add ambient occlusion to the rasterized `planes` of `render_tube`, and extend the maps past the outline."""
    log_light, displacement, depth, facing, fade, mask = planes.split([1, 2, 1, 1, 1, 1])
    slopes = compute_horizon_slopes(depth[0].numpy(), px_per_cm)
    concavity = gaussian_blur(torch.tensor(compute_concavity(slopes))[None], 1)
    shading = TONE_PER_LOG_LIGHT * facing * (log_light - OCCLUSION_WEIGHT * concavity)
    maps = torch.cat([_accentuate_creases(shading, px_per_cm), displacement]) * fade
    maps = inpaint_push_pull(maps, mask).lerp(maps, mask)
    return torch.cat([maps[:1], gaussian_blur(maps[1:], DISPLACEMENT_SIGMA_CM * px_per_cm)])


def _accentuate_creases(shading: Tensor, px_per_cm: float) -> Tensor:
    """Matte cloth shows thin shadows. Light bounces in a wide valley, which would otherwise look like a stain."""
    shading = shading - VALLEY_SUPPRESSION * gaussian_blur(shading, VALLEY_SIGMA_CM * px_per_cm)
    shading += (shading - gaussian_blur(shading, SHADOW_SIGMA_CM * px_per_cm)).clamp(max=0)
    limit = torch.where(shading > 0, MAX_HIGHLIGHT, MAX_SHADOW)
    return limit * (shading / limit).tanh()


def _compute_light(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    normals = np.cross(np.gradient(points, axis=2), np.gradient(points, axis=1), axis=0)
    diffuse = np.tensordot(direction, normals / np.linalg.norm(normals, axis=0), 1).clip(0)
    return AMBIENT_LIGHT + (1 - AMBIENT_LIGHT) * diffuse
