"""The smooth outline of one piece of a lower garment in its source."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from hf_tryon.body.anthropometry import ANKLE_CM, CROTCH_CM, LEG_POSITIONS_CM, SIDE_SIGNS
from hf_tryon.body.leg_fitting import LabelSampler, LegScan, get_seam_weights
from hf_tryon.body.segmentation import Region
from hf_tryon.garment.limb_profile import MIN_COVERED_POSITION_CM, LimbProfile
from hf_tryon.ops.curve_fitting import find_boundary, fit_robust_curve

HEM_RANGE_CM = 8, ANKLE_CM + 8
LEG_CONTACT_OFFSET_CM = 1.3  # where the legs touch, the boundary between them is about this far from halfway
CROTCH_DROP_RANGE_CM = 2, 8  # of the garment's crotch below the body's
MIN_PIECE_WIDTH_CM = 4
SKIRT_SCAN_SCALE = 2.5
SKIRT_CORNER_CM = 5  # above the hem, where its curve narrows the rows
PRIOR_EASE_CM = 0.5
EASE_OUTLIER_SCALES_CM = 1.5, 3  # a slanted hem cuts into the edge; a fold juts out of it
EASE_STIFFNESS = 25
EASE_SHRINKAGE = 0.002
CROTCH_DROP_PER_EASE = 2.5
HEM_SCAN_FRACTION = 0.8  # of the limb's width
MAX_OUT_OF_FRAME_FRACTION = 0.4  # just below a real hem
CONTACT_WEIGHT = 0.2  # of an edge against the other leg


def _fit_ease(residuals_cm: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return fit_robust_curve(residuals_cm, weights, EASE_STIFFNESS, EASE_OUTLIER_SCALES_CM, 3, EASE_SHRINKAGE)


def find_crotch(sample_labels: LabelSampler, profiles: list[LimbProfile]) -> float:
    """Return the axial position at which the legs first separate, limited by the ease of the trousers."""
    if len(profiles) == 1:
        return CROTCH_CM
    axes = [profile.axis for profile in profiles]
    between_legs = np.linspace(axes[0].points, axes[1].points, 30, axis=1)[:, 8:-8]
    is_separated = np.isin(sample_labels(between_legs), [Region.BACKGROUND, Region.SKIN]).any(1)
    scans = [LegScan.from_axes(axes, side, sample_labels, [Region.GARMENT]) for side in (0, 1)]
    outer_ease = SIDE_SIGNS[:, None] * [(scans[side].edges - profiles[side].edges)[side] for side in (0, 1)]
    thigh_ease = np.median(outer_ease[:, np.abs(LEG_POSITIONS_CM - 2 * CROTCH_CM) < 5])
    max_drop_cm = np.clip(3 + CROTCH_DROP_PER_EASE * thigh_ease, *CROTCH_DROP_RANGE_CM)
    return float(LEG_POSITIONS_CM[is_separated & (LEG_POSITIONS_CM > 4)].min(initial=CROTCH_CM + max_drop_cm))


class PieceOutline:
    """The outline of the piece around `profiles[index]`, below the axial position `first_position`.

    Attributes:
        hem: Axial position of the hem.
        last_position: Last visible position: `hem`, unless the image ends above it.
        edges: (2, len(LEG_POSITIONS_CM)) lateral offsets from the profile's axis.
        borders_background: Same shape, in 0..1.
        seam_side: Index of the edge that is joined to the other leg; None for a skirt.
        visible_length: Approximate length in cm over which the piece is unoccluded.
    """

    def __init__(
        self, sample_labels: LabelSampler, profiles: list[LimbProfile], index: int, first_position: float, crotch: float
    ) -> None:
        profile = profiles[index]
        is_divided = len(profiles) > 1
        inner = 1 - index
        self.first_position = first_position
        self.seam_side = inner if is_divided else None
        self.seam_weights = get_seam_weights(crotch)
        axes = [profile.axis for profile in profiles]
        scan = LegScan.from_axes(axes, index, sample_labels, [Region.GARMENT], 1 if is_divided else SKIRT_SCAN_SCALE)

        offsets = HEM_SCAN_FRACTION * np.linspace(profile.edges[0], profile.edges[1], 15).T
        labels = sample_labels(profile.axis.get_points(LEG_POSITIONS_CM, offsets))
        garment_fraction = (labels == Region.GARMENT).mean(1)
        is_past_hem = np.isin(labels, [Region.BACKGROUND, Region.SKIN, Region.BELOW_GARMENT, Region.OUT_OF_FRAME])
        votes = (1.5 * garment_fraction - is_past_hem.mean(1) + 0.01) * (LEG_POSITIONS_CM > 0)
        self.last_position = self.hem = float(np.clip(LEG_POSITIONS_CM[find_boundary(votes)], *HEM_RANGE_CM))
        below_hem = labels[np.abs(LEG_POSITIONS_CM - self.hem - 2) < 1]
        if (below_hem == Region.OUT_OF_FRAME).mean() > MAX_OUT_OF_FRAME_FRACTION:
            self.last_position -= 2
            self.hem = max(self.hem + 2, ANKLE_CM if is_divided else MIN_COVERED_POSITION_CM + 10)

        is_visible = (first_position + 1 < LEG_POSITIONS_CM) & (self.last_position - 1 > LEG_POSITIONS_CM)
        weights = 1.0 * scan.borders_background * is_visible
        if not is_divided:
            weights *= self.last_position - SKIRT_CORNER_CM > LEG_POSITIONS_CM
        if is_divided:  # where the legs touch, each ends halfway
            contact_weights = CONTACT_WEIGHT * is_visible * (scan.half_width > 3)
            weights[inner] = (1 - self.seam_weights) * np.maximum(weights[inner], contact_weights)
        body_edges = gaussian_filter1d(profile.edges, 3, mode="nearest")
        residuals = SIDE_SIGNS[:, None] * (scan.edges - body_edges) - PRIOR_EASE_CM
        ease = PRIOR_EASE_CM + np.array(list(map(_fit_ease, residuals, weights)))
        self.edges = body_edges + SIDE_SIGNS[:, None] * ease
        self.edges[1] = np.maximum(self.edges[1], self.edges[0] + MIN_PIECE_WIDTH_CM)
        is_free = scan.borders_background | (not is_divided)
        self.borders_background = gaussian_filter1d(minimum_filter1d(1.0 * is_free, 3), 1)
        if is_divided:
            contact = 1 - gaussian_filter1d(self.borders_background[inner], 5)
            self.edges[inner] += SIDE_SIGNS[index] * LEG_CONTACT_OFFSET_CM * contact
            self.borders_background[inner] = 0  # the other leg is too close to separate their folds
            ease[inner] += self.seam_weights * (ease[index] - ease[inner])
        self.width = (body_edges[1] - body_edges[0] + ease.sum(0)).clip(MIN_PIECE_WIDTH_CM)
        self.confidence = gaussian_filter1d(weights.prod(0), 8) + 0.1
        self.visible_length = float((garment_fraction * (0.8 + 0.2 * scan.borders_background[index]))[is_visible].sum())
