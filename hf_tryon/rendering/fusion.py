"""The fusion model's inputs, and its application to the edited part of a rendering."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.segmentation import Region
from hf_tryon.models.fusion import FusionModel
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.line_segments import project_onto_segments
from hf_tryon.ops.resampling import Size, create_unit_grid, sample_image
from hf_tryon.rendering.output import RenderOutput

CONTEXT_CM = 4
SKIN_REGIONS = [Region.SKIN, Region.ARM, Region.HAND]
SIZE_MULTIPLE = 4  # the model's finest cells must tile the guides
BONE_RADIUS_CM = 7
MAX_SPINE_DISTANCE_CM = 30
HEIGHT_RANGE_CM = -20, 55  # all heights below the hips are alike


def apply_fusion(model: FusionModel, rendering: RenderOutput, detail: bool) -> RenderOutput:
    if (box := rendering.find_edited_box(CONTEXT_CM)) is None:
        return rendering
    scale = model.config.px_per_cm * (1 + detail) / rendering.body.px_per_cm
    size = tuple(SIZE_MULTIPLE * max(1, round(side * scale / SIZE_MULTIPLE)) for side in box.size[::-1])
    window = box.window
    masks = torch.cat([mask[window] for mask in (rendering.cloth, rendering.skin, rendering.edited)]).clamp_(0, 1)
    guides = create_body_guides(rendering.body, size, box)
    fused = model(rendering.image[window][None], masks[None], guides[None], detail).image[0]
    # Real skin keeps its pixels, and a shadow on the background would look like a halo.
    mattes = rendering.mattes
    clothes = (mattes.person[window] - mattes.skin[window] - mattes.arms[window]) * (1 - masks[2:])
    image = rendering.image.clone()
    image[window].lerp_(fused, (masks[:1] + masks[1:2] + clothes).clamp_(0, 1))
    return replace(rendering, image=image)


def create_body_guides(body: Body, size: Size, box: BoundingBox | None = None) -> Tensor:
    """Describe the body, without its old garment, over `box` of `body.image` (by default all of it).

    Returns:
        (7, *size) in 0..1: bare skin, hair and bags, the face, the proximity of the upper arms' bones and of the
        forearms', the distance from the spine, and the height.
    """
    box = box or BoundingBox.from_shape(body.image.shape[1:])
    probabilities = body.segmentation.probabilities
    groups = SKIN_REGIONS, [Region.HAIR, Region.OCCLUDER], [Region.FACE]
    masks = torch.stack([probabilities[group].sum(0) for group in groups])
    origin, extent = masks.new_tensor(np.array([box.origin, box.size]) / body.segmentation.image_size)[..., None, None]
    masks = sample_image(masks, origin + extent * create_unit_grid(size[0], size[1], masks.device))

    grid = replace(body.skeleton, origin=body.skeleton.origin - box.origin).create_grid_cm(box.size, size, masks.device)
    joints = grid.new_tensor(body.arm_joints)
    bone_distance = project_onto_segments(grid, joints[:, :2], joints[:, 1:3])[1].amin(0)[:, 0]
    coordinates = linear_step(grid[:1].abs(), 0, MAX_SPINE_DISTANCE_CM), linear_step(grid[1:], *HEIGHT_RANGE_CM)
    return torch.cat([masks, linear_step(bone_distance, BONE_RADIUS_CM, 0), *coordinates])
