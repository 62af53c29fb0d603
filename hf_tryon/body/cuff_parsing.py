"""A second parse of an ambiguous cuff in a photo. The first parse takes fur, lace and ties for the hand."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.human_parsing import ON_ARM_CHANNEL, HumanParser, sum_probabilities
from hf_tryon.body.landmarks import WRISTS
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.resampling import create_unit_grid, sample_image

CROP_RADIUS_CM = 15
CROP_PATCH_COUNT = 144  # 2.5 cm each; those of the first parse have 4 cm, or 6 cm with the legs
FADE_RANGE_CM = 14, 11  # from the wrist
MIN_TOP_PROBABILITY = 0.1  # of ambiguous skin
MIN_AMBIGUOUS_AREA_CM2 = 7  # near a wrist; the edge of a plain cuff has less, and a close-up does not change it
MIN_SLEEVE_AREA_CM2 = 10
CUFF_PROBABILITY_RANGE = 0.35, 0.65
SKIN_LABELS = "arm", "hand"
TOP_LABELS = "top", "dress"


@torch.inference_mode()
def refine_cuffs(parser: HumanParser, image: np.ndarray, box: BoundingBox, pose: Pose, probabilities: Tensor) -> Tensor:
    """Return the class `probabilities` (C, h, w) of `box`, in which skin that is a cuff in a close-up is "top".

    The close-up decides nothing else, because it lacks the context to separate garments and bags.
    """
    grid = create_unit_grid(probabilities.shape[1], probabilities.shape[2], probabilities.device)

    def to_column(point: np.ndarray) -> Tensor:
        return grid.new_tensor(point)[:, None, None]

    points = to_column(box.origin) + grid * to_column(box.size)
    cell_cm2 = box.size.prod() / grid[0].numel() / pose.px_per_cm**2
    skin = sum_probabilities(probabilities, *SKIN_LABELS)
    top = sum_probabilities(probabilities, *TOP_LABELS)
    masks = torch.cat([(skin > 0.5) & (top > MIN_TOP_PROBABILITY), top * probabilities[ON_ARM_CHANNEL] > 0.5])
    cuffs = torch.zeros_like(skin)
    for wrist in pose.points[WRISTS]:
        weight = linear_step(compute_magnitude(points - to_column(wrist)) / pose.px_per_cm, *FADE_RANGE_CM)
        ambiguous_cm2, sleeve_cm2 = (weight * masks).sum((1, 2)) * cell_cm2
        if ambiguous_cm2 > MIN_AMBIGUOUS_AREA_CM2 and sleeve_cm2 > MIN_SLEEVE_AREA_CM2:
            crop = BoundingBox.from_points(wrist[None], CROP_RADIUS_CM * pose.px_per_cm, image.shape)
            top = sum_probabilities(parser(image, crop, CROP_PATCH_COUNT), *TOP_LABELS)
            top = sample_image(top, (points - to_column(crop.origin)) / to_column(crop.size))
            cuffs = cuffs.maximum(weight * linear_step(top, *CUFF_PROBABILITY_RANGE))
    result = probabilities.clone()
    result[[LABELS.index(label) for label in SKIN_LABELS]] *= 1 - cuffs
    result[LABELS.index("top")] += (skin * cuffs)[0]
    return result
