"""The panels of a lower garment: each piece resampled between its edges and completed."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import CROTCH_CM, KNEE_CM, LEG_POSITIONS_CM, SIDE_SIGNS
from hf_tryon.garment.limb_profile import MIN_COVERED_POSITION_CM, compute_piece_outlines
from hf_tryon.garment.lower_outline import PieceOutline, find_crotch
from hf_tryon.garment.outline import HEM_INSET_CM, antialias_edge, fit_hem_curve, smooth_outline
from hf_tryon.garment.print_detection import detect_print, remove_print
from hf_tryon.garment.shadows import remove_occluder_shadows
from hf_tryon.garment.source import (
    ARM_MARGIN_CM,
    MIN_CLOTH_ALPHA,
    GarmentSampler,
    LowerObservation,
    PanelObservation,
    get_pixel_centers,
    remove_fringe,
)
from hf_tryon.garment.stretching import stretch_to_outline
from hf_tryon.garment.structures import LOWER_PANEL_MARGIN, LowerPiece, Panel
from hf_tryon.ops.curve_fitting import find_boundary, interpolate_points
from hf_tryon.ops.elementwise import compute_magnitude, linear_step
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask

PATCH_SIZE_CM = 5
REFLECTION_DEPTH_CM = 16  # of the fabric that is repeated where the image ends above the hem
SEAT_SOURCE_DEPTH_CM = 8  # of the plain fabric that is repeated over the back of trousers
PANEL_END_MARGIN_CM = 12  # below the hem
HEM_SEARCH_RADIUS_CM = 11
MAX_PRINT_FRACTION = 0.25  # of the fabric; more is a pattern
MIN_SLIT_LATERAL = 0.4  # a slit nearer the center is closed, because no leg of the target would be behind it
SLIT_SIGMA_CM = 1.5
SLIT_MARGIN_CM = 3  # beside a closed slit, where its shadow and its hems are
INSEAM_SHADING = 0.18
FOLD_TOLERANCE_CM = 1.3  # distance between the real outline and the smooth edge
OUTLINE_SIGMA_CM = 0.8  # smaller bumps are segmentation errors
# A leg is replaced by the other's mirror image if less of it is visible, or if its hem is farther from the other's.
MIN_RELATIVE_VISIBILITY = 0.65
MAX_HEM_DIFFERENCE_CM = 8
SEAM_OVERLAP_CM = 0.4  # of the two legs
RIM_WIDTH_CM = 0.8
MIN_BACKGROUND_DISTANCE = 0.12  # RGB distance from the cloth
MAX_HEM_LATERAL = 0.9
MIN_HEM_VISIBILITY = 0.6  # of a column


def build_lower_pieces(observation: LowerObservation) -> tuple[LowerPiece, ...]:
    """Return a piece for each of the observation's profiles. Two legs get the same width, whatever the pose."""
    sampler, profiles = observation.sampler, observation.profiles
    crotch = find_crotch(sampler.sample_labels, profiles)
    outlines = [
        PieceOutline(sampler.sample_labels, profiles, index, observation.first_position, crotch)
        for index in range(len(profiles))
    ]
    edges = compute_piece_outlines(profiles, [outline.edges for outline in outlines], crotch, observation.source_yaw)
    width = np.average([outline.width for outline in outlines], 0, [outline.confidence for outline in outlines])
    body_width = np.mean([profile.width for profile in profiles], 0)
    width = np.minimum(width, body_width + observation.ease_fraction * (width - body_width))
    best = max(outlines, key=lambda outline: outline.visible_length)
    pieces = {}
    for outline, piece_edges in zip(outlines, edges, strict=True):
        is_visible = outline.visible_length >= MIN_RELATIVE_VISIBILITY * best.visible_length
        if is_visible and abs(outline.hem - best.hem) < MAX_HEM_DIFFERENCE_CM:
            front = _StraightenedPiece(sampler, outline, piece_edges).build_panel()
            back = _build_back_panel(front, outline)
            pieces[outline] = LowerPiece(front, back, width, body_width, outline.hem, crotch)
    return tuple(pieces.get(outline) or _mirror_piece(pieces[best]) for outline in outlines)


def _mirror_piece(piece: LowerPiece) -> LowerPiece:
    front, back = (replace(panel, pixels=panel.pixels.flip(2)) for panel in (piece.front, piece.back))
    return replace(piece, front=front, back=back)


def _build_back_panel(front: Panel, outline: PieceOutline) -> Panel:
    """The front without its print. On trousers, the plainest part of the leg replaces the fly and the hip pockets."""
    color, px_per_cm = front.pixels[:3], front.px_per_cm
    row_positions = front.create_grid()[1, :, :1]
    cloth = front.pixels[3:4] * (front.pixels[4:] > 0.5) * (row_positions > outline.first_position)
    print_mask = detect_print(color, cloth, cloth, px_per_cm)
    if (print_mask * cloth).sum() < MAX_PRINT_FRACTION * cloth.sum():
        color = remove_print(color, cloth, print_mask, px_per_cm)
    positions = row_positions[:, 0].cpu().numpy()
    seat_end = CROTCH_CM + 4
    depth_cm = min(SEAT_SOURCE_DEPTH_CM, outline.last_position - seat_end - 3)
    if outline.seam_side is not None and depth_cm > 2:
        edge_energy = (color.diff(dim=1).square() * cloth[:, 1:]).sum((0, 2)).cpu().numpy()
        starts = np.arange(seat_end, min(KNEE_CM + 10, outline.last_position - depth_cm - 2))
        energies = [edge_energy[slice(*positions.searchsorted([start, start + depth_cm]))].mean() for start in starts]
        source_positions = _reflect_positions(positions, seat_end, depth_cm) + starts[np.argmin(energies)] - seat_end
        seat = color[:, positions.searchsorted(source_positions).clip(max=len(positions) - 1)]
        color = color.lerp(seat, linear_step(row_positions, seat_end + 3, seat_end))
    return replace(front, pixels=torch.cat([color, front.pixels[3:]]))


class _StraightenedPiece:
    """A piece sampled between `edges` (2, len(LEG_POSITIONS_CM), 2). `lateral` is -1 and 1 on them."""

    def __init__(self, sampler: GarmentSampler, outline: PieceOutline, edges: np.ndarray) -> None:
        self.outline = outline
        self.px_per_cm = sampler.px_per_cm
        half_widths = np.linalg.norm(edges[1] - edges[0], axis=1) / 2
        is_visible = (outline.first_position < LEG_POSITIONS_CM) & (outline.last_position > LEG_POSITIONS_CM)
        half_width = float(half_widths[is_visible].mean())
        self.origin_cm = np.array([-LOWER_PANEL_MARGIN * half_width, LEG_POSITIONS_CM[0]])
        self.size_cm = np.array([LOWER_PANEL_MARGIN * half_width, outline.hem + PANEL_END_MARGIN_CM]) - self.origin_cm
        lateral = get_pixel_centers(self.origin_cm[0], self.size_cm[0], self.px_per_cm) / half_width
        self.source_positions = positions = get_pixel_centers(self.origin_cm[1], self.size_cm[1], self.px_per_cm)
        is_truncated = outline.hem > outline.last_position
        if is_truncated:
            depth_cm = np.clip(outline.last_position - CROTCH_CM, 5, REFLECTION_DEPTH_CM)
            self.source_positions = _reflect_positions(positions, outline.last_position, -depth_cm)

        left, right = (interpolate_points(self.source_positions, LEG_POSITIONS_CM, edge)[:, None] for edge in edges)
        self.layers = layers = sampler.sample(left + (right - left) * (lateral[:, None] + 1) / 2)
        self.lateral = layers.color.new_tensor(lateral)[None, None]
        self.position = layers.color.new_tensor(positions)[None, :, None]
        self.outside_cm = (self.lateral.abs() - 1) * self._sample_profile(half_widths)
        self.inner_half = (0 if outline.seam_side is None else SIDE_SIGNS[outline.seam_side]) * self.lateral > 0
        arms = dilate_mask(linear_step(layers.arms, 0.2, 0.6), ARM_MARGIN_CM * self.px_per_cm)
        self.occluded = torch.maximum(layers.occluded, arms)
        hem = np.full(len(lateral), outline.hem) if is_truncated else self._fit_hem(positions, lateral, half_width)
        self.above_hem_cm = layers.color.new_tensor(hem.clip(MIN_COVERED_POSITION_CM)) - self.position

    def build_panel(self) -> Panel:
        """The outline is the real one where it borders the background, and the smooth edges elsewhere."""
        outline, position, px_per_cm = self.outline, self.position, self.px_per_cm
        is_skirt = outline.seam_side is None
        cloth = self.layers.garment * (1 - self.occluded)
        left, right = map(self._sample_profile, outline.borders_background)
        below_waistband = linear_step(position - outline.first_position, 2, 6)
        tolerance_cm = FOLD_TOLERANCE_CM * left.where(self.lateral < 0, right) * below_waistband
        seam_weights = self._sample_profile(outline.seam_weights)
        at_seam = seam_weights * self.inner_half
        outside_cm = self.outside_cm - SEAM_OVERLAP_CM * at_seam
        skin = self.layers.skin * (1 - self.occluded) * (self.above_hem_cm > 0)
        # A slit continues to the hem, over a sock or a boot.
        opening = smooth_outline(skin, SLIT_SIGMA_CM, px_per_cm) * (position > MIN_COVERED_POSITION_CM) * is_skirt
        is_central = self.lateral.abs() < MIN_SLIT_LATERAL
        slit = opening * ~is_central
        cloth *= 1 - dilate_mask((opening * is_central).cummax(1).values, SLIT_MARGIN_CM * px_per_cm)
        inferred = torch.maximum(dilate_mask(self.occluded, 0.4 * px_per_cm), (outside_cm < -tolerance_cm) * (1 - slit))
        inferred *= (outside_cm < 0) * (self.above_hem_cm > -2)
        observed = cloth * (outside_cm < tolerance_cm) * (self.above_hem_cm > -1)
        alpha = smooth_outline(observed.maximum(inferred), OUTLINE_SIGMA_CM, px_per_cm)
        alpha *= linear_step(LOWER_PANEL_MARGIN - self.lateral.abs(), 0.02, 0.06)
        alpha *= antialias_edge(self.above_hem_cm, px_per_cm)
        coverage = linear_step(self.above_hem_cm, 0.8, 1.2) * (1 - dilate_mask(slit, px_per_cm))

        is_joined = (at_seam > 0.5) & (position < CROTCH_CM)  # the fabric continues on the other piece, past any zipper
        cloth *= is_joined | ~self._find_background(cloth)
        known = remove_fringe((cloth > MIN_CLOTH_ALPHA).float(), px_per_cm) * (position > outline.first_position)
        known *= (is_joined | (outside_cm < tolerance_cm + 1)) & (self.above_hem_cm > -1)
        fill_mask = dilate_mask(alpha, 0.3 * px_per_cm) * (position > outline.first_position - 1)
        # With the waist as a part of the outline, stretching levels a tilted waistband.
        below_waist = alpha * (position > outline.first_position)
        observation = PanelObservation(self.layers.color, below_waist, coverage, known, fill_mask, known)
        observation = remove_occluder_shadows(observation, self.occluded, px_per_cm)
        observation = replace(stretch_to_outline(observation, px_per_cm), alpha=alpha)
        pixels = observation.complete_pixels(px_per_cm, PATCH_SIZE_CM)
        # The inner edge is cut short of its own shading.
        near_inseam = self.inner_half * (1 - seam_weights) * linear_step(outside_cm, -3, 0).square()
        pixels[:3] *= 1 - INSEAM_SHADING * near_inseam
        return Panel(pixels, self.origin_cm, self.size_cm)

    def _sample_profile(self, profile: np.ndarray) -> Tensor:
        return self.layers.color.new_tensor(np.interp(self.source_positions, LEG_POSITIONS_CM, profile))[None, :, None]

    def _find_background(self, cloth: Tensor) -> Tensor:
        """Find background that is labeled as cloth: the parser closes a narrow gap between the legs."""
        layers = self.layers
        is_rim = self.outside_cm > -RIM_WIDTH_CM - 2 * self.inner_half
        background = linear_step(layers.garment + layers.below_garment + layers.skin + self.occluded, 0.1, 0)
        cloth_distance, background_distance = (
            compute_magnitude(layers.color - inpaint_push_pull(layers.color, known, round(self.px_per_cm)))
            for known in (cloth * ~is_rim, background)
        )
        return is_rim & (cloth_distance > MIN_BACKGROUND_DISTANCE) & (background_distance < cloth_distance)

    def _fit_hem(self, positions: np.ndarray, lateral: np.ndarray, half_width_cm: float) -> np.ndarray:
        """Return the axial position of the hem in each column."""
        level = self.outline.hem
        step = round(self.px_per_cm / 2)
        rows = np.abs(positions - level) < HEM_SEARCH_RADIUS_CM
        votes = ((2 * self.layers.garment - 1) * (1 - self.occluded))[0].cpu().numpy()[rows, ::step]
        offsets = positions[rows][find_boundary(votes)] - level
        is_valid = (np.abs(lateral[::step]) < MAX_HEM_LATERAL) & (np.abs(offsets) < HEM_SEARCH_RADIUS_CM - 1)
        is_valid &= np.abs(votes).mean(0) > MIN_HEM_VISIBILITY
        curve = fit_hem_curve(half_width_cm * lateral[::step], half_width_cm, offsets, 1.0 * is_valid)
        return level - HEM_INSET_CM + np.interp(lateral, lateral[::step], curve)


def _reflect_positions(positions: np.ndarray, edge: float, depth_cm: float) -> np.ndarray:
    """Map the `positions` beyond `edge` periodically into the interval from `edge` to `edge + depth_cm`."""
    periods = (edge - positions) / depth_cm
    return np.where(periods > 0, edge + depth_cm * (1 - np.abs(periods % 2 - 1)), positions)
