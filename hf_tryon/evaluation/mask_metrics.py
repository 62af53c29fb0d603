"""Errors of a top's mask against the ground truth. Masks are (H, W) in 0..1, at one pixel per centimeter."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.mask_deformation import sample_mask
from hf_tryon.sizing.top_outline import get_arm_points

HEM_HALF_WIDTH_CM = 10  # the hem is measured this far to either side of the spine
ARMPIT_Y_CM = 16  # below the shoulder joints
HEM_MARGIN_CM = 4  # the width is not measured this close to the hem
MIN_SILHOUETTE_LEVEL = 0.9  # the part labels of softer pixels are unreliable
CUFF_OFFSETS_CM = np.arange(-14, 14, 0.5)  # along the arm, from the worn cuff


def compute_sem(mask: np.ndarray, ground_truth: np.ndarray, torso: np.ndarray) -> float:
    """Return the size evaluation metric (equations 2 to 4): the harmonic mean of the torso and sleeve area errors."""
    hem, sleeves = (abs(float(((mask - ground_truth) * part).mean())) for part in (torso, 1 - torso))
    return 2 * hem * sleeves / (hem + sleeves) if hem + sleeves else 0.0


def compute_torso_zone(person: np.ndarray) -> np.ndarray:
    """In place of DensePose's parts: 1 wherever the nearest pixel of the person planes is not on an arm."""
    nearest = distance_transform_edt(person[0] < MIN_SILHOUETTE_LEVEL, return_distances=False, return_indices=True)
    return 1.0 * (person[2] < 0.5)[tuple(nearest)]


@dataclass(frozen=True)
class MaskScorer:
    """Measures masks in one `frame` against the `ground_truth`."""

    frame: MaskFrame
    ground_truth: np.ndarray
    torso: np.ndarray

    def __call__(self, mask: np.ndarray) -> dict[str, float]:
        """SEM, and signed errors in cm: of the hem's level, each cuff, and the mean width from armpit to hem.
        `outline` is the area that differs over the length of the true outline."""
        x, y = np.moveaxis(self.frame.points * self.frame.cm_per_unit, -1, 0)
        is_central = (np.abs(x) < HEM_HALF_WIDTH_CM) & (y > ARMPIT_Y_CM)
        areas = ((plane * is_central).sum() for plane in (mask, self.ground_truth))
        hems = [ARMPIT_Y_CM + float(area) / (2 * HEM_HALF_WIDTH_CM) for area in areas]
        rows = (y[:, 0] > ARMPIT_Y_CM) & (y[:, 0] < max(min(hems) - HEM_MARGIN_CM, ARMPIT_Y_CM + 2))
        excess = mask - self.ground_truth
        worn_cuffs = self.frame.outline.cuffs
        cuffs = [self._measure_cuff_error(excess, side, cuff) for side, cuff in enumerate(worn_cuffs) if cuff]
        return {
            "sem": compute_sem(mask, self.ground_truth, self.torso),
            "hem": hems[0] - hems[1],
            "cuff": float(np.mean(np.abs(cuffs)) * np.sign(sum(cuffs))) if cuffs else np.nan,
            "width": float((excess * self.torso)[rows].sum(1).mean()),
            "outline": float(np.abs(excess).sum() / np.hypot(*np.gradient(self.ground_truth)).sum()),
        }

    def _measure_cuff_error(self, excess: np.ndarray, side: int, worn_cuff_cm: float) -> float:
        """Integrate `excess` along the outer half of the arm, which does not overlap the torso."""
        body = self.frame.body
        positions_cm = (worn_cuff_cm + CUFF_OFFSETS_CM).clip(2)
        radius = np.interp(positions_cm, ARM_POSITIONS_CM, body.arms[side].radius)
        lines = self.frame.to_px(get_arm_points(body, side, positions_cm, np.outer(radius, [0, 0.25, 0.5])))
        return float((sample_mask(excess, lines) * np.linalg.norm(np.gradient(lines, axis=0), axis=-1)).sum(0).mean())
