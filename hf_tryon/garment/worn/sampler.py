"""Resampling of the image of a person, and of its masks, onto panels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.body.anthropometry import ELBOW_CM, WRIST_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import compute_arm_coordinates
from hf_tryon.body.matting import Mattes
from hf_tryon.garment.source import FRINGE_CM, OCCLUDER_SHADOW_CM, SampledLayers, get_panel_scale, remove_fringe
from hf_tryon.ops.bounding_box import find_mask_box
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask, erode_mask, label_components
from hf_tryon.ops.resampling import resize_image, sample_image

MIN_HAIR_ALPHA = 0.1
REFERENCE_DEPTH_CM = 8  # of the fabric below the strands, which gives its color and contrast
HAIR_SHADOW_CM = 0.9
MAX_STRAND_DISTANCE_CM = 12  # of a loose strand from the segmented hair
MAX_STRAND_AREA_CM2 = 60  # a larger mark is a print
MAX_STRAND_WIDTH_CM = 2
MAX_STRAND_GAP_CM = 0.7
STRAND_THRESHOLD_FACTORS = 1, 2.5  # the higher one separates a strand from the folds that it crosses
FABRIC_SCALE_CM = 2.5  # a strand averages out over this
STRAND_CONTRAST_RATIO = 6  # to the median contrast of the fabric that is far from the hair
MAX_STRAND_RESIDUAL = 0.2  # RGB distance
MIN_MIXTURE_FRACTION = 0.7  # of the pixels of a strand
MIN_STRAND_CONTRAST = 0.07  # RGB distance
MAX_BUTTON_AREA_CM2 = 5
COLLAR_WIDTH_CM = 4  # beside the skin, where a shadow or a trim may have the color of the hair


class WornSampler:
    """A `GarmentSampler` of `body`."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.px_per_cm = get_panel_scale(body.px_per_cm)
        mattes = body.mattes
        occluded = _find_hair(body, mattes).maximum(dilate_mask(mattes.occluder, OCCLUDER_SHADOW_CM * body.px_per_cm))
        forearms = torch.zeros_like(body.image[:2])
        for limb in compute_arm_coordinates(body, 3):
            if limb.is_forearm:
                past_elbow = linear_step(limb.axial_position, ELBOW_CM, ELBOW_CM + 3) * (limb.axial_position < WRIST_CM)
                forearms[limb.side, *limb.box.slices] = (limb.get_mask(1.5, 0.5) * past_elbow * limb.in_front)[0]
        on_arm = linear_step(resize_image(body.segmentation.on_arm, body.image.shape[1:]), 0.4, 0.6)
        in_torso = linear_step(body.torso.compute_inside_distance(body.grid_cm, body.torso.sides), -0.1, 0.1)
        # The matting takes a button of the skin's color for skin.
        holes, areas = label_components((mattes.garment[0] < 0.9).cpu().numpy())
        skin = mattes.skin * mattes.skin.new_tensor((areas > MAX_BUTTON_AREA_CM2 * body.px_per_cm**2)[holes])
        regions = mattes.garment + mattes.skin - skin, mattes.below_garment, skin, mattes.arms, mattes.hands
        self._masks = torch.cat([*regions, 1 - occluded, on_arm, in_torso, forearms])

    def sample(self, points_cm: np.ndarray) -> SampledLayers:
        skeleton, size = self.body.skeleton, self.body.segmentation.image_size
        axes, origin = (self._masks.new_tensor(values / size) for values in (skeleton.axes, skeleton.origin))
        grid = torch.tensordot(axes.T, self._masks.new_tensor(np.moveaxis(points_cm, -1, 0)), 1) + origin[:, None, None]
        masks = sample_image(self._masks, grid, padding_mode="zeros")
        garment, below_garment, skin, arms, hands, visible, on_arm, in_torso = masks[:8].split(1)
        color = sample_image(self.body.image, grid, "bicubic").clamp(0, 1)
        occluded = linear_step(visible, 0.95, 0.6)
        return SampledLayers(color, garment, below_garment, skin, arms, hands, occluded, on_arm, in_torso, masks[8:])

    def sample_labels(self, points_cm: np.ndarray) -> np.ndarray:
        return self.body.sample_labels(points_cm)[0]


def _find_hair(body: Body, mattes: Mattes) -> Tensor:
    """Find the hair, its shadow, and small marks that touch it and differ from the fabric toward its color."""
    hair = torch.zeros_like(mattes.hair)
    margin_px = (MAX_STRAND_DISTANCE_CM + REFERENCE_DEPTH_CM) * body.px_per_cm
    if box := find_mask_box(mattes.hair > MIN_HAIR_ALPHA, margin_px):
        window = box.window
        image, alpha, garment, skin = (x[window] for x in (body.image, mattes.hair, mattes.garment, mattes.skin))
        hair[window] = _find_hair_and_strands(image, alpha, garment, skin, body.px_per_cm)
    return hair


def _find_hair_and_strands(image: Tensor, alpha: Tensor, garment: Tensor, skin: Tensor, px_per_cm: float) -> Tensor:
    hair = linear_step(alpha, MIN_HAIR_ALPHA, 3 * MIN_HAIR_ALPHA)
    near_hair = dilate_mask(hair, MAX_STRAND_DISTANCE_CM * px_per_cm)
    cloth = remove_fringe(garment, px_per_cm)
    reference = cloth * (1 - near_hair) > 0.5
    halo = dilate_mask(hair, HAIR_SHADOW_CM * px_per_cm)
    if not reference.any():
        return halo
    fabric = inpaint_push_pull(image, cloth, round(FABRIC_SCALE_CM * px_per_cm))
    hair_color = compute_mean_color(image, alpha**4)
    direction = hair_color - fabric
    contrast = ((image - fabric) * direction).sum(0, keepdim=True) / (compute_magnitude(direction) + 1e-3)
    # A mark with other colors than mixtures of these two is a print.
    residual = (compute_magnitude(image - fabric).square() - contrast.square()).clamp_(min=0).sqrt_()
    is_mixture = (residual < MAX_STRAND_RESIDUAL) & (contrast < compute_magnitude(direction) + MAX_STRAND_RESIDUAL)
    typical_contrast = contrast[reference][::16].abs().median()
    # Between pale letters, the fabric itself differs from the local mean.
    median = image[:, reference[0]][:, ::16].median(1).values[:, None, None]
    toward_hair = F.normalize(hair_color - median, dim=0)
    level = ((image - median) * toward_hair).sum(0, keepdim=True)
    radius_px = MAX_STRAND_WIDTH_CM / 2 * px_per_cm  # the edge of a color block has no top-hat response
    contrast = contrast.minimum(level - dilate_mask(erode_mask(level, radius_px), radius_px).clamp(min=0))
    threshold = (STRAND_CONTRAST_RATIO * typical_contrast).clamp(min=MIN_STRAND_CONTRAST)
    near_skin = dilate_mask(linear_step(skin, 0.4, 0.6), COLLAR_WIDTH_CM * px_per_cm)
    contrast *= remove_fringe(garment + halo, px_per_cm) * near_hair * (1 - near_skin) * (halo < 0.5)
    is_seed = halo[0].cpu().numpy() > 0.5
    strands = torch.zeros_like(hair)
    for factor in STRAND_THRESHOLD_FACTORS:
        is_mark = contrast > factor * threshold
        if not is_mark.any():
            break
        marks = dilate_mask(is_mark.float(), MAX_STRAND_GAP_CM * px_per_cm / 2)
        components, areas = label_components(marks[0].cpu().numpy() > 0)
        is_strand = np.isin(np.arange(len(areas)), components[is_seed]) & (areas < MAX_STRAND_AREA_CM2 * px_per_cm**2)
        votes = (is_mark * (is_mixture.float() - MIN_MIXTURE_FRACTION)).flatten().cpu().numpy()
        is_strand &= np.bincount(components.ravel(), votes) > 0
        strands = strands.maximum(marks * marks.new_tensor(is_strand[components]))
    is_print = (garment > 0.9) & ~is_mixture
    return (halo * ~is_print).maximum(dilate_mask(strands, FRINGE_CM * px_per_cm))
