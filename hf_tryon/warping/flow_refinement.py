"""The flow model's correction to the geometric torso warp, on a fixed grid in body coordinates."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import TORSO_ROWS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.garment.outline import compute_lateral_position
from hf_tryon.garment.structures import UpperGarment, create_panel_grid
from hf_tryon.models.flow import FlowModel
from hf_tryon.models.flow.modeling_flow import LATERAL_OFFSET_SCALE
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.resampling import sample_image
from hf_tryon.warping.torso_warp import TorsoWarp

GRID_ORIGIN_CM = -24.0, -12.0
GRID_SIZE_CM = 48.0, 72.0
GRID_STEP_CM = 1.5
# The fraction of its distance to a side seam that the flow may move a point. Any more smears the fabric at the seam.
MAX_SEAM_APPROACH = 0.5

# The correction fades in over each of these ranges.
YAW_DIFFERENCE_RANGE = 0.04, 0.2  # between the sines of the two yaws; less is landmark noise
SOURCE_FACING_RANGE = 0.3, 0.6  # cosine of the source yaw; the model was trained on front views
TARGET_FACING_RANGE = -0.4, 0
INSIDE_RANGE_CM = 0, 4  # from the outline, which the geometry has measured
COLLAR_RANGE_CM = -10, 2  # y; the collar must stay on the neck
HEM_RANGE_CM = 34, 22  # y, for the vertical component; the hem must not move
HIDDEN_RANGE_CM = 8, 14  # y, for the back panel, which has another neckline

# The normalization of the inputs.
HEIGHT_CENTER_CM, HEIGHT_SCALE_CM = 24, 30
NECK_OFFSET_SCALE_CM = 5


def compute_correction_weight(garment: UpperGarment, body: Body) -> float:
    """Return the weight of the correction in 0..1. It is 0 for equal yaws, and for a size, which must stay exact."""
    if garment.size_edit:
        return 0.0
    yaw, source_yaw = body.skeleton.yaw, garment.source_yaw
    weight = np.interp(abs(math.sin(yaw) - math.sin(source_yaw)), YAW_DIFFERENCE_RANGE, [0, 1])
    return float(
        weight
        * np.interp(math.cos(source_yaw), SOURCE_FACING_RANGE, [0, 1])
        * np.interp(math.cos(yaw), TARGET_FACING_RANGE, [0, 1])
    )


def refine_warp(model: FlowModel, garment: UpperGarment, body: Body, warp: TorsoWarp) -> TorsoWarp:
    if not compute_correction_weight(garment, body):
        return warp
    inputs = create_flow_inputs(garment, body, warp)
    output = model(**{name: values[None] for name, values in inputs.items()})
    grid = _create_grid(warp.points.device)
    origin, size = grid.new_tensor([GRID_ORIGIN_CM, GRID_SIZE_CM])[..., None, None]
    source = origin + (inputs["source"] + 1) * size / 2
    flow = output.flow[0] * size / 2
    for sign, side in zip((-1, 1), garment.source_torso.body_sides, strict=True):
        seam_distance_cm = sign * (interpolate_1d(source[1], TORSO_ROWS_CM, side) - source[0])
        limit = MAX_SEAM_APPROACH * seam_distance_cm.clamp(min=1e-3)
        flow[0] = torch.where(sign * flow[0] > 0, limit * (flow[0] / limit).tanh(), flow[0])
    flow[1] *= linear_step(grid[1], *HEM_RANGE_CM)
    gain = output.gain[0] - 1
    gain -= inputs["reach"] * gain.sum() / (inputs["reach"].sum() + 1e-3)  # the torso keeps the sleeves' brightness
    maps = torch.cat([flow, output.hidden[0] * linear_step(grid[1:], *HIDDEN_RANGE_CM), gain])
    maps = sample_image(maps, normalize_grid_points(body.grid_cm), padding_mode="zeros")
    flow, back_weight, gain = maps.split([2, 1, 1])
    refined = replace(warp, points=warp.points + flow, gain=gain + 1)
    if warp.back_weight is None:
        return refined
    return replace(refined, back_weight=(back_weight + warp.back_weight).clamp(0, 1))


def create_flow_inputs(garment: UpperGarment, body: Body, warp: TorsoWarp) -> dict[str, Tensor]:
    """Return the unbatched arguments of `FlowModel.forward`. Lateral positions are normalized by the torso's width."""
    torso, skeleton = body.torso, body.skeleton
    grid = _create_grid(warp.points.device)
    image_points = get_grid_image_points(body)
    source = grid + sample_image(warp.points, image_points) - sample_image(body.grid_cm, image_points)
    back_weight = (
        torch.zeros_like(grid[:1]) if warp.back_weight is None else sample_image(warp.back_weight, image_points)
    )
    lateral = compute_lateral_position(grid[:1], grid[1:], torso.sides).clamp(-2, 2)
    lateral_shift = compute_lateral_position(source[:1], source[1:], garment.source_torso.sides).clamp(-2, 2) - lateral
    angles = [function(yaw) for yaw in (skeleton.yaw, garment.source_yaw) for function in (math.sin, math.cos)]
    shoulder_ratio = float(np.ptp(skeleton.arm_joints[:, 0, 0]) / np.ptp(garment.source_torso.shoulders[:, 0]).clip(10))
    neck_offset = torso.neck[:, 0].mean() / NECK_OFFSET_SCALE_CM
    constants = grid.new_tensor([*angles, shoulder_ratio - 1, neck_offset])[:, None, None]
    maps = [
        lateral,
        (grid[1:] - HEIGHT_CENTER_CM) / HEIGHT_SCALE_CM,
        LATERAL_OFFSET_SCALE * lateral_shift.clamp(-1, 1),
        back_weight,
        constants.expand(-1, *grid.shape[1:]),
    ]
    inside = linear_step(torso.compute_inside_distance(grid, torso.sides), *INSIDE_RANGE_CM)
    spatial_weight = inside * (2 - inside) * linear_step(grid[1:], *COLLAR_RANGE_CM)
    return {
        "pixel_values": garment.front_panel.sample(grid, 1 / GRID_STEP_CM)[:3],
        "poses": torch.cat(maps),
        "source": 2 * normalize_grid_points(source) - 1,
        "backness": back_weight,
        "reach": compute_correction_weight(garment, body) * spatial_weight,
    }


def normalize_grid_points(points_cm: Tensor) -> Tensor:
    """Convert `points_cm` (2, H, W) to unit coordinates on the grid."""
    origin, size = points_cm.new_tensor([GRID_ORIGIN_CM, GRID_SIZE_CM])[..., None, None]
    return (points_cm - origin) / size


def get_grid_image_points(body: Body) -> Tensor:
    """Return the grid's (2, 48, 32) points in unit coordinates on `body.image`."""
    points = body.skeleton.to_px(_create_grid(torch.device("cpu")).permute(1, 2, 0).numpy())
    return body.image.new_tensor(points / body.segmentation.image_size).permute(2, 0, 1)


def _create_grid(device: torch.device) -> Tensor:
    return create_panel_grid(np.array(GRID_ORIGIN_CM), np.array(GRID_SIZE_CM), 1 / GRID_STEP_CM, device)
