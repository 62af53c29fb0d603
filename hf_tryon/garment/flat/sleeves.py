"""Observation of the sleeves of a flat top, straightened around an average arm."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.distance import cdist
from torch import Tensor

from hf_tryon.body.anthropometry import (
    ARM_POSITIONS_CM,
    ARM_RADIUS_CM,
    DELTOID_HEIGHT_CM,
    ELBOW_CM,
    SIDE_SIGNS,
    WRIST_CM,
)
from hf_tryon.body.torso_fitting import IS_CHEST_ROW
from hf_tryon.garment.flat.body_mapping import MANNEQUIN_COMPRESSION, SHOULDER_JOINT_CM, FlatToBodyMapping
from hf_tryon.garment.flat.layout import FlatLayout, get_lace_mask
from hf_tryon.garment.outline import CAP_CORNER_RADIUS_CM, antialias_edge, create_armhole_mask, create_sleeve_alpha
from hf_tryon.garment.source import (
    SLEEVE_PANEL_ORIGIN_CM,
    SLEEVE_PANEL_SIZE_CM,
    PanelObservation,
    SleeveObservation,
    get_arm_side_mask,
)
from hf_tryon.garment.structures import create_panel_grid
from hf_tryon.ops.active_contour import find_largest_contour
from hf_tryon.ops.curve_fitting import count_leading_true, interpolate_points
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import resize_image
from hf_tryon.ops.thin_plate_spline import evaluate_thin_plate_spline

BARE_ARM_RADIUS_CM = 0.94 * ARM_RADIUS_CM
SEAM_POSITION_CM = -4.0  # where the outer edge starts
ARMPIT_POSITION_CM = 11.0  # where the inner edge starts
CORNER_RADII_CM = [0, 2], [CAP_CORNER_RADIUS_CM, 1.3]  # by the drop of the seam, without which a shoulder is round
MIN_MEAN_WIDTH_CM = 6
SEAM_UNCERTAINTY_CM = 0.7
MIN_RELATIVE_AREA = 0.7  # a smaller sleeve is folded or occluded, and replaced by the other's mirror image
MAX_SHORT_SLEEVE_CM = 21
FRAME_MARGIN_CM = 1.5  # a cuff this close to the edge of the image is not the real one
DELTOID_ARC_CM = (np.pi / 2 - 1) * DELTOID_HEIGHT_CM  # the outer edge is this much longer than the axis
# A sleeve whose estimated length exceeds this ends at the wrist. The first value is for a garment on a mannequin. The
# second, for one laid flat, is lower because its scale is less certain.
MIN_LONG_SLEEVE_CM = 51, 43
MAX_SLEEVE_CM = WRIST_CM + 4
FULLNESS = [20, 40, WRIST_CM], [1.05, 0.95, 0.72]  # by axial position: an arm fills the top, and the rest collapses
FLARED_CUFF_RANGE = 0.93, 0.99  # of the sleeve's greatest width
FLARE_FULLNESS = 0.6  # added for the width that such a sleeve gains along the forearm
FLAT_TO_ROUND = 0.82  # width of a worn sleeve over its flat width; 2 / pi if it were circular
STRAIGHT_CAP_CM = 18
CUFF_BAND_CM = 4  # not copied by inpainting
EASE_RANGE_CM = 0.2, 5.5
EASE_PER_CHEST_EASE = 0.55
RING_SAG = 0.22  # of a ring around the sleeve, from its edges to its center, over its radius
SHORT_SLEEVE_RANGE_CM = 28, 20  # end positions over which a sleeve becomes short enough to stand off the arm
SHORT_SLEEVE_FLARE = 0.12  # outward distance of its outer edge per unit length
SHORT_SLEEVE_SLANT = 0.2  # rise of its cuff toward the outer edge
EDGE_INSET_CM = 0.55  # of the outline in the layout, so that it excludes the pixels that mix with the backdrop
SCAN_STEP_CM = 0.3
SCAN_DEPTHS_CM = np.arange(0.6, 30, SCAN_STEP_CM)
CAP_POINTS_CM = np.array([[-5.0, -6], [0, -5], [-5, 0], [-4.5, 6]])  # where the cap must match the yoke


def observe_flat_sleeves(mapping: FlatToBodyMapping, px_per_cm: float) -> tuple[SleeveObservation, SleeveObservation]:
    if not mapping.layout.detection.has_sleeves:
        return (SleeveObservation(None, BARE_ARM_RADIUS_CM),) * 2
    sleeves = [_FlatSleeve(mapping, side) for side in (0, 1)]
    largest = max(sleeves, key=lambda sleeve: sleeve.area_cm2)
    sleeves = [
        sleeve for sleeve in sleeves if sleeve is largest or sleeve.area_cm2 >= MIN_RELATIVE_AREA * largest.area_cm2
    ]
    end_position = float(np.mean([sleeve.start_position + sleeve.arc_lengths[-1] for sleeve in sleeves]))
    if end_position > MAX_SHORT_SLEEVE_CM and _are_truncated(sleeves, mapping.layout):
        end_position = WRIST_CM
    end_position += 0.3 * mapping.flatness * max(end_position - MAX_SHORT_SLEEVE_CM - 1, 0)
    long_cm = np.interp(mapping.flatness, [0, 1], MIN_LONG_SLEEVE_CM)
    if end_position > long_cm:
        end_position = min(WRIST_CM + (end_position - long_cm) / 3, MAX_SLEEVE_CM)
    else:
        end_position -= DELTOID_ARC_CM * min(1, end_position / MAX_SHORT_SLEEVE_CM)
    observations = [
        SleeveObservation(sleeve.observe_cloth(end_position, px_per_cm), BARE_ARM_RADIUS_CM, sleeve.side)
        for sleeve in sleeves
    ]
    return observations[0], observations[-1]


class _FlatSleeve:
    """A sleeve in layout coordinates: `edge` (N, 2) is its outer edge, and `widths` (N,) extend along `normals`."""

    def __init__(self, mapping: FlatToBodyMapping, side: int) -> None:
        self.mapping = mapping
        self.side = side
        layout = mapping.layout
        self.edge = _trace_outer_edge(layout, side)
        self.arc_lengths = _compute_arc_lengths(self.edge)
        tangents = gaussian_filter1d(np.gradient(self.edge, axis=0), 5, axis=0, mode="nearest")
        tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-6
        self.normals = SIDE_SIGNS[side] * tangents[:, ::-1] * (-1, 1)
        front, _, sleeve, _ = layout.sample_masks(self.edge[:, None] + SCAN_DEPTHS_CM[:, None] * self.normals[:, None])
        widths = SCAN_DEPTHS_CM[0] + SCAN_STEP_CM * count_leading_true(front & sleeve | (SCAN_DEPTHS_CM < 2.5))
        cuff_width = np.linalg.norm(layout.keypoints["inner_cuff"][side] - layout.keypoints["outer_cuff"][side])
        is_cuff = self.arc_lengths > self.arc_lengths[-1] - 3
        widths[is_cuff] = widths[is_cuff].clip(min(cuff_width, widths.max()))
        self.widths = gaussian_filter1d(median_filter(widths, 7, mode="nearest"), 1.5, mode="nearest")
        self.area_cm2 = float(np.trapezoid(self.widths, self.arc_lengths))
        dropped_seam = SEAM_POSITION_CM + mapping.shoulder_x[side] - SHOULDER_JOINT_CM[0] - 1.5
        self.start_position = max(SEAM_POSITION_CM, dropped_seam if mapping.rests_on_shoulders else mapping.origin_y)

    def observe_cloth(self, end_position: float, px_per_cm: float) -> PanelObservation:
        mapping = self.mapping
        length_cm = max(end_position - self.start_position, 1)
        positions = self.start_position + self.arc_lengths / (self.arc_lengths[-1] + 1e-3) * length_cm
        diameter_per_width = np.interp(mapping.flatness, [0, 1], [1 / MANNEQUIN_COMPRESSION, FLAT_TO_ROUND])
        is_flared = np.interp(self.widths[-1] / self.widths.max(), FLARED_CUFF_RANGE, [0, 1])
        flare = is_flared * (self.widths - np.interp(ELBOW_CM, positions, self.widths)).clip(0) * (positions > ELBOW_CM)
        radii = (self.widths * np.interp(positions, *FULLNESS) + FLARE_FULLNESS * flare) / 2 * diameter_per_width
        arm_radii = np.interp(positions, ARM_POSITIONS_CM, BARE_ARM_RADIUS_CM)
        ease = np.interp(ARM_POSITIONS_CM, positions, radii - arm_radii)
        # The torso hides part of a sleeve, which has at least the ease of its elbow, and some of the chest's.
        chest_ease = mapping.torso.ease[IS_CHEST_ROW].mean()
        min_ease = max(np.interp(ELBOW_CM, ARM_POSITIONS_CM, ease), EASE_PER_CHEST_EASE * chest_ease)
        ease = np.maximum(ease, min_ease * np.interp(ARM_POSITIONS_CM, [FULLNESS[0][1], WRIST_CM], [1, 0]))
        # The cap lies on the deltoid, and the cloth hangs straight from there.
        widest = min(end_position, STRAIGHT_CAP_CM)
        widest_ease = np.clip(np.interp(widest, ARM_POSITIONS_CM, ease), *EASE_RANGE_CM)
        knots = [1, widest + 1, widest + 8]
        max_ease = np.interp(ARM_POSITIONS_CM, knots, [EASE_RANGE_CM[0], widest_ease, EASE_RANGE_CM[1]])
        radii = BARE_ARM_RADIUS_CM + gaussian_filter1d(ease.clip(EASE_RANGE_CM[0], max_ease), 1, mode="nearest")

        device = mapping.layout.detection.image.device
        grid = create_panel_grid(SLEEVE_PANEL_ORIGIN_CM, SLEEVE_PANEL_SIZE_CM, px_per_cm, device)
        grid = _undo_drape(grid, radii, end_position)
        offset, position = grid.split(1)
        coarse_grid = resize_image(grid, tuple(side // 6 for side in grid.shape[1:])).permute(1, 2, 0)
        layout_points = evaluate_thin_plate_spline(*self._match_points(positions, radii), coarse_grid, smoothing=8)
        sample = mapping.layout.sample(resize_image(layout_points.permute(2, 0, 1), grid.shape[1:]))

        radius = interpolate_1d(position, ARM_POSITIONS_CM, radii)
        lateral = (offset / radius).clamp(-1, 1)
        slant_cm = float(np.clip(ARMPIT_POSITION_CM + 1 - end_position, 0, 7))  # a cap sleeve descends to the armpit
        above_cuff = antialias_edge(end_position + slant_cm * (1 - lateral) / 2 - position, px_per_cm)
        if not mapping.rests_on_shoulders:
            above_cuff *= antialias_edge(position - self.start_position, px_per_cm)
        corner_radius_cm = float(np.interp(self.start_position - SEAM_POSITION_CM, *CORNER_RADII_CM))
        alpha = create_sleeve_alpha(offset, position, radius, px_per_cm, corner_radius_cm) * above_cuff

        # Little is visible of a sleeve that hangs behind the torso, so it includes the fabric beside it.
        torso = dilate_mask(linear_step(sample.sleeve, 0.65, 0.4) * sample.front, SEAM_UNCERTAINTY_CM * px_per_cm)
        sleeve = 1 - torso * float(np.median(self.widths) >= MIN_MEAN_WIDTH_CM)
        known = sample.known * sleeve
        lace = get_lace_mask(sample.transparency, px_per_cm)
        alpha *= create_armhole_mask(offset, position, px_per_cm).maximum(lace)
        source_mask = known * (offset > -2.5) * (position > 2)
        source_mask *= position < max(end_position - CUFF_BAND_CM, ARMPIT_POSITION_CM)
        coverage = above_cuff * get_arm_side_mask(offset, position) * (1 - lace)
        return PanelObservation(sample.color, alpha * (1 - sample.transparency), coverage, known, alpha, source_mask)

    def _match_points(self, positions: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return corresponding (N, 2) points on the sleeve panel and in the layout."""
        cap_cm = (CAP_POINTS_CM + SHOULDER_JOINT_CM * (1, 0)) * (SIDE_SIGNS[self.side], 1)
        cap_on_torso = torch.tensor(cap_cm).T[:, None].float()
        panel_points = [CAP_POINTS_CM]
        layout_points = [self.mapping.to_layout(cap_on_torso)[:, 0].T.numpy()]
        rows = np.unique(np.linspace(0, len(positions) - 1, 2 + len(positions) // 3).round().astype(int))
        radii = np.interp(positions, ARM_POSITIONS_CM, radii)
        widths = gaussian_filter1d(np.clip(self.widths, 1.5 * radii, 2.5 * radii), 4, mode="nearest")
        for fraction, first_position in ((0.0, 2), (0.5, 7), (1.0, ARMPIT_POSITION_CM + 2)):
            selected = rows[(positions[rows] > first_position) | (rows == rows[-1]) & (fraction == 0)]
            panel_points.append(np.stack([(1 - 2 * fraction) * radii, positions], 1)[selected])
            depths_cm = EDGE_INSET_CM + fraction * (widths - 2 * EDGE_INSET_CM)
            layout_points.append((self.edge + depths_cm[:, None] * self.normals)[selected])
        return np.concatenate(panel_points), np.concatenate(layout_points)


def _undo_drape(grid: Tensor, radii: np.ndarray, end_position: float) -> Tensor:
    """Map the points `grid` (2, H, W) of a sleeve that hangs around an arm to those of a straight, flat one."""
    offset, position = grid
    radius = interpolate_1d(position, ARM_POSITIONS_CM, radii)
    shortness = float(np.interp(end_position, SHORT_SLEEVE_RANGE_CM[::-1], [1, 0]))
    flare_cm = shortness * SHORT_SLEEVE_FLARE * position.clamp(min=0)
    offset = offset - flare_cm * (offset / (radius + flare_cm)).clamp(0, 1)
    lateral = (offset / radius).clamp(-1, 1)
    rise_cm = radius * (RING_SAG * lateral**2 + shortness * SHORT_SLEEVE_SLANT * lateral)
    return torch.stack([offset, position + rise_cm * linear_step(position, 0, 10)])


def _are_truncated(sleeves: list[_FlatSleeve], layout: FlatLayout) -> bool:
    frame = layout.to_cm(find_largest_contour(layout.detection.frame_mask[0].cpu().numpy() > 0.5))
    return all(cdist(frame, sleeve.edge[-3:]).min() < FRAME_MARGIN_CM for sleeve in sleeves)


def _trace_outer_edge(layout: FlatLayout, side: int) -> np.ndarray:
    """Return the (N, 2) contour from a shoulder to its cuff, in steps of about 1 cm."""
    contour = find_largest_contour(layout.detection.alpha[0].cpu().numpy() > 0.5)[:: -int(SIDE_SIGNS[side])]
    contour = layout.to_cm(contour + 0.5)
    shoulder, cuff = layout.keypoints["shoulder"][side], layout.keypoints["outer_cuff"][side]
    contour = np.roll(contour, -np.linalg.norm(contour - shoulder, axis=1).argmin(), 0)[: len(contour) // 3]
    direction = (cuff - shoulder) / (np.linalg.norm(cuff - shoulder) + 1e-6)
    # The cuff's corner is the point near its keypoint that extends farthest down the sleeve and outward.
    extent = contour @ (direction + SIDE_SIGNS[side] * direction[::-1] * (1, -1))
    edge = contour[: 1 + (np.linalg.norm(contour - cuff, axis=1).clip(2) - 0.5 * extent).argmin()]
    if len(edge) < 4 or np.linalg.norm(edge[-1] - cuff) > 7:  # the cuff lies on the torso
        edge = np.concatenate([edge, np.linspace(edge[-1], cuff, 8)])
    edge = gaussian_filter1d(edge, 0.3 * layout.px_per_cm, axis=0, mode="nearest")
    arc_lengths = _compute_arc_lengths(edge)
    return interpolate_points(np.linspace(0, arc_lengths[-1], max(4, round(arc_lengths[-1]))), arc_lengths, edge)


def _compute_arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
