"""Learned grading: the mask deformation network predicts the new outline, which corrects the geometric grade."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, SIDE_SIGNS, TORSO_COLUMNS_CM, TORSO_ROWS_CM
from hf_tryon.garment.grade import Grade
from hf_tryon.models.size import MEASUREMENTS, SizeModel
from hf_tryon.ops.curve_fitting import compute_weighted_mean, fit_smooth_curve
from hf_tryon.ops.resampling import sample_array
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.grading import compute_geometric_grade
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.sizing.top_outline import get_arm_points

MAX_CORRECTION_CM = 5
SCAN_STEP_CM = 0.5
SCAN_OFFSETS_CM = np.arange(-MAX_CORRECTION_CM - 1, MAX_CORRECTION_CM + 1.1, SCAN_STEP_CM)
MAX_TRAINED_CHANGES_CM = (16, 9, 14, 22, 9)  # by MEASUREMENTS; the network is given no larger change
SOLID_TOLERANCE = 0.25  # a mask value this close to 0 or 1 counts as empty or full
HEM_CORNER_CM = 1.5  # the sides are not measured this close to the hem
CUFF_OFFSETS = np.linspace(-0.6, 1, 7)  # in arm radii; the inner edge may touch the torso


def encode_size(size: GarmentSize) -> Tensor:
    """Return (len(MEASUREMENTS),) in cm, with NaN for a missing measurement."""
    return torch.from_numpy(np.array([getattr(size, name) for name in MEASUREMENTS], np.float32))


def decode_size(values_cm: np.ndarray) -> GarmentSize:
    """Invert `encode_size`."""
    pairs = zip(MEASUREMENTS, values_cm, strict=True)
    return GarmentSize(**{name: value for name, value in pairs if not np.isnan(value)})


def sample_mask(mask: np.ndarray, points_px: np.ndarray) -> np.ndarray:
    """Sample `mask` (H, W) bilinearly at `points_px` (h, w, 2). Borders are replicated."""
    return sample_array(mask.astype(np.float32), points_px.clip(0, np.array(mask.shape[::-1]) - 1), mode="bilinear")


@torch.inference_mode()
def predict_grade(model: SizeModel, frame: MaskFrame, worn: GarmentSize, target: GarmentSize) -> Grade:
    """Return the geometric grade from `worn` to `target`, as `model` corrects it."""
    grade = compute_geometric_grade(frame, worn, target)
    worn_cm, target_cm = (encode_size(size)[None].to(model.device) for size in (worn, target))
    change = (target_cm - worn_cm).nan_to_num()
    if not change.any():
        return grade
    limits = change.new_tensor(MAX_TRAINED_CHANGES_CM)
    target_cm = worn_cm + change.clamp(-limits, limits)
    graded_mask = frame.create_mask(grade)[None]
    predicted_mask = model(frame.worn_mask[None], worn_cm, target_cm, graded_mask, frame.person_planes[None]).mask
    return correct_grade(grade, frame, *(mask[0, 0].cpu().numpy() for mask in (graded_mask, predicted_mask)))


def correct_grade(grade: Grade, frame: MaskFrame, graded_mask: np.ndarray, predicted_mask: np.ndarray) -> Grade:
    """Move the hem, sides and cuffs of `grade` from their positions in `graded_mask` to those in `predicted_mask`.

    The sleeves keep their geometric width, because simulated sleeves collapse through the torso.
    """

    def measure_displacements(edge: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the displacements of the points `edge` (N, 2) along `normals`, and weights that are 0 if occluded."""
        lines = frame.to_px(edge[:, None] + SCAN_OFFSETS_CM[:, None] * normals.reshape(-1, 1, 2))
        before, after = sample_mask(graded_mask, lines), sample_mask(predicted_mask, lines)
        # A scan runs from where both masks are full to where both are empty, so it does not cross a gap to a sleeve.
        is_empty = (np.maximum(before, after) < SOLID_TOLERANCE) & (SCAN_OFFSETS_CM > -MAX_CORRECTION_CM)
        end = np.where(is_empty.any(1), SCAN_OFFSETS_CM[is_empty.argmax(1)] + SCAN_STEP_CM, -np.inf)[:, None]
        is_full = (np.minimum(before, after) > 1 - SOLID_TOLERANCE) & (end > SCAN_OFFSETS_CM)
        start = np.where(is_full, SCAN_OFFSETS_CM, -np.inf).max(1, keepdims=True) - 2 * SCAN_STEP_CM
        displacements = ((after - before) * (start <= SCAN_OFFSETS_CM) * (end >= SCAN_OFFSETS_CM)).sum(1) * SCAN_STEP_CM
        return displacements.clip(-MAX_CORRECTION_CM, MAX_CORRECTION_CM), 1.0 * is_full.any(1)

    body = frame.body
    outline = frame.outline
    hem, sides, cuffs = grade.hem.copy(), grade.sides.copy(), grade.cuffs.copy()
    if outline.is_hem_visible:
        edge = np.c_[TORSO_COLUMNS_CM, outline.hem.line + hem]
        displacements, weights = measure_displacements(edge, np.array([0, 1]))
        mean = compute_weighted_mean(displacements, weights, prior=0, prior_weight=0.1)
        hem += mean + fit_smooth_curve(displacements - mean, weights, stiffness=2)
    highest_hem = outline.hem.line + np.minimum(hem, grade.hem)
    for side, sign in enumerate(SIDE_SIGNS):
        edge = np.c_[body.torso.sides[side] + sign * sides[side], TORSO_ROWS_CM]
        displacements, weights = measure_displacements(edge, np.array([sign, 0]))
        weights *= highest_hem[-side] - HEM_CORNER_CM > TORSO_ROWS_CM
        sides[side] += fit_smooth_curve(displacements, weights, stiffness=4, shrinkage=0.02)
        if outline.cuffs[side]:
            cuff = outline.cuffs[side] + cuffs[side]
            offsets = CUFF_OFFSETS * np.interp(cuff, ARM_POSITIONS_CM, body.arms[side].radius)
            above, edge, below = get_arm_points(body, side, cuff + np.array([-1, 0, 1]), offsets)
            displacements, weights = measure_displacements(edge, (below - above).mean(0) / 2)
            cuffs[side] += compute_weighted_mean(displacements, weights, prior=0, prior_weight=0.1)
    return replace(grade, hem=hem, sides=sides, cuffs=cuffs)
