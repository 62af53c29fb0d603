"""The post-processing stage of a segmentation: corrections of the parser's errors from topology and the skeleton."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from hf_tryon.body.segmentation import Region, Segmentation, compute_labels, select_regions
from hf_tryon.body.skeleton import Skeleton
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.morphology import dilate_array, dilate_mask, label_components

MAX_ARM_DISTANCE_CM = 12  # from the bones; skin that is farther away is part of a print
MIN_LOWER_GARMENT_AREA_CM2 = 80  # any less, above the image's edge, is the hem of a long top
MAX_PRINT_AREA_RATIO = 0.3  # to the top
MAX_PRINT_OFFSET_CM = 10  # from the spine; background that is farther out is a gap beside an arm
COLLAR_Y_CM = -6
MIDRIFF_Y_CM = 18  # skin below this is not part of a neckline
LOWER_GARMENT_PROBABILITY = 0.3
TATTOO_SIGMA_CM = 2
TATTOO_DENSITY_RANGE = 0.5, 0.4  # the peak of the blurred top class; that of a sleeve is higher
TATTOO_SURROUNDING_RANGE = 0.2, 0.3  # the fraction of arm around a tattoo
MIN_BAG_AREA_CM2 = 40


def refine_segmentation(segmentation: Segmentation, skeleton: Skeleton) -> Segmentation:
    """Remove detached components, fill prints, and correct small regions that were given the wrong class."""
    shape = segmentation.probabilities.shape[1:]
    grid_cm = skeleton.create_grid_cm(segmentation.image_size, shape, segmentation.probabilities.device)
    cell_cm = segmentation.image_size[0] / shape[1] / skeleton.px_per_cm
    points_cm = grid_cm.permute(1, 2, 0).cpu().numpy()
    probabilities = segmentation.probabilities.clone()
    labels = compute_labels(probabilities)
    is_arm = select_regions(labels, Region.ARM, Region.HAND)
    is_arm[is_arm] = cdist(points_cm[is_arm], skeleton.sample_arm_bones(4)).min(1) < MAX_ARM_DISTANCE_CM
    is_lower_garment = (segmentation.lower_garment[0] > LOWER_GARMENT_PROBABILITY).cpu().numpy()
    is_lower_garment &= labels == Region.BELOW_GARMENT
    upper_trim, lower_trim = _find_false_occluder_pixels(labels, is_lower_garment, cell_cm)
    is_top = upper_trim | _find_print_pixels(labels, is_arm, points_cm)
    is_top |= _find_hem_pixels(labels, is_lower_garment, cell_cm)
    overrides = {
        Region.BACKGROUND: _find_detached_pixels(labels, is_arm),
        Region.BELOW_GARMENT: lower_trim,
        Region.GARMENT: is_top,
    }
    one_hot = torch.eye(len(probabilities), device=probabilities.device)[..., None]
    for region, mask in overrides.items():
        probabilities[:, *np.nonzero(mask)] = one_hot[region]
    tattoos = _find_tattoos(probabilities, cell_cm) * (grid_cm[1] > MIDRIFF_Y_CM)  # higher up, it may be a strap
    probabilities[Region.ARM] += tattoos
    probabilities[Region.GARMENT] -= tattoos
    lower_garment = segmentation.lower_garment.maximum(grid_cm.new_tensor(lower_trim & ~is_top))
    return replace(segmentation, probabilities=probabilities, lower_garment=lower_garment)


def _find_detached_pixels(labels: np.ndarray, is_arm: np.ndarray) -> np.ndarray:
    """Components that are not connected to the person."""
    components, areas = label_components(dilate_array(labels != Region.BACKGROUND, 2))
    # An arm can leave the frame and enter it again.
    is_attached = areas == areas.max()
    is_attached[0] = is_attached[components[is_arm]] = True
    return ~is_attached[components]


def _find_hem_pixels(labels: np.ndarray, is_lower_garment: np.ndarray, cell_cm: float) -> np.ndarray:
    """Components of a lower garment that is too small to be one, where they touch the top."""
    if is_lower_garment[-1].any() or not 0 < is_lower_garment.sum() * cell_cm**2 < MIN_LOWER_GARMENT_AREA_CM2:
        return np.zeros_like(is_lower_garment)
    components = label_components(is_lower_garment)[0]
    near_top = dilate_array(labels == Region.GARMENT, 1)
    return dilate_array(is_lower_garment & np.isin(components, components[near_top]), 1)


def _find_false_occluder_pixels(
    labels: np.ndarray, is_lower_garment: np.ndarray, cell_cm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Occluders that are smaller than a bag and that nothing holds, such as buttons: on the top, and below it."""
    is_occluder = labels == Region.OCCLUDER
    if not is_occluder.any():
        return is_occluder, is_occluder
    components, areas = label_components(is_occluder)

    def select_adjacent(mask: np.ndarray) -> np.ndarray:
        return np.bincount(components[dilate_array(mask, 1)], minlength=len(areas)) > 0

    is_held = select_adjacent(select_regions(labels, Region.HAND, Region.FACE, Region.HAIR))
    is_false = (areas > 0) & (areas * cell_cm**2 < MIN_BAG_AREA_CM2) & ~is_held
    on_top, on_lower_garment = (
        is_false & select_adjacent(mask) for mask in (labels == Region.GARMENT, is_lower_garment)
    )
    return on_top[components], on_lower_garment[components]


def _find_print_pixels(labels: np.ndarray, is_arm: np.ndarray, points_cm: np.ndarray) -> np.ndarray:
    """Holes in the top, which are misclassified prints."""
    x_cm, y_cm = np.moveaxis(points_cm, -1, 0)
    holes, areas = label_components(labels != Region.GARMENT)
    is_real = is_arm | (labels == Region.BACKGROUND) & (np.abs(x_cm) > MAX_PRINT_OFFSET_CM) | (y_cm < COLLAR_Y_CM)
    is_real[[0, -1]] = is_real[:, [0, -1]] = True
    is_print = areas < MAX_PRINT_AREA_RATIO * (holes == 0).sum()
    is_print[0] = is_print[holes[is_real]] = False
    return dilate_array(is_print[holes], 1)


def _find_tattoos(probabilities: Tensor, cell_cm: float) -> Tensor:
    """(h, w): weak responses of the top class on a bare arm, far from any sleeve."""
    sigma = TATTOO_SIGMA_CM / cell_cm
    arm, garment = gaussian_blur(probabilities[[Region.ARM, Region.GARMENT]], sigma).split(1)
    is_isolated = linear_step(dilate_mask(garment, sigma), *TATTOO_DENSITY_RANGE)
    return probabilities[Region.GARMENT] * (is_isolated * linear_step(arm, *TATTOO_SURROUNDING_RANGE))[0]
