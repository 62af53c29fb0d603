"""Observation of the sleeves of a worn top."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM, ELBOW_CM, WRIST_CM
from hf_tryon.body.limb_coordinates import MAX_SLEEVE_RADIUS_CM
from hf_tryon.garment.outline import HEM_INSET_CM, antialias_edge, create_armhole_mask, create_sleeve_alpha, fit_arc
from hf_tryon.garment.shadows import remove_occluder_shadows
from hf_tryon.garment.source import (
    FRINGE_CM,
    MIN_CLOTH_ALPHA,
    MIN_SLEEVE_LENGTH_CM,
    SLEEVE_PANEL_ORIGIN_CM,
    SLEEVE_PANEL_SIZE_CM,
    PanelObservation,
    SampledLayers,
    SleeveObservation,
    get_arm_side_mask,
    get_pixel_centers,
    remove_fringe,
)
from hf_tryon.garment.stretching import stretch_to_outline
from hf_tryon.garment.worn.sampler import WornSampler
from hf_tryon.ops.color import compute_histogram_log_odds
from hf_tryon.ops.curve_fitting import find_boundary, find_nearest_run, fit_robust_curve, gather_columns
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_coverage
from hf_tryon.ops.morphology import dilate_mask, erode_mask

COMPARISON_PX_PER_CM = 5  # at which the arms are compared
MIN_RELATIVE_QUALITY = 0.92  # a sleeve of lower quality than this is replaced by the other's mirror image
MIN_OWN_RELATIVE_QUALITY = 0.2  # the same for a top that stays on its wearer
MAX_CUFF_DIFFERENCE_CM = 3.5  # greater differences between two sleeves are effects of the pose
MAX_OWN_CUFF_EXCESS_CM = 10  # any more is the torso in front of an arm
MAX_EASE_DIFFERENCE_CM = 1.5
HIGH_QUALITY = 0.75  # of 1 for a straight, unoccluded arm
EASE_RANGE_CM = 0.2, 7
MAX_CAP_EASE_CM = [0, 4, 14], [0.4, 1.8, EASE_RANGE_CM[1]]  # by axial position: the cap lies on the deltoid
PRIOR_EASE_CM = 0.6
HIDDEN_EASE_FRACTION = 0.4  # of the outer ease, for an inner edge that lies against the torso
EDGE_STIFFNESS = 6
EDGE_OUTLIER_CM = 1.5
EDGE_MARGIN_CM = 0.7
EDGE_WEIGHT_BY_CONTRAST = [0.15, 0.4], [0.02, 1]  # RGB distance across an edge; the matte misses a faint one
SHIFT_SIGMA_CM = 4
CREASE_WIDTH_CM = 2.5
CREASE_START_CM = 5
BARE_LENGTH_CM = 10
HIDDEN_WIDTH_FACTOR = 2  # at the chest, over the width that the torso hides of the bare arm
COLOR_BIN_COUNT = 10
MIN_TORSO_LOG_ODDS = 1.5
MAX_TORSO_OFFSET_FRACTION = 0.4  # of the radius of the arm, outward from its axis
MIN_REFERENCE_AREA_CM2 = 25
MAX_STRIPE_RADIUS_CM = 2
MIN_INNER_FRACTION = 0.5  # of the radius of the arm, within which there is no crease
CUFF_SEARCH_RADIUS_CM = 5
CUFF_OFFSET_RANGE_CM = -4, 1.5  # of its corners from its mean position
CUFF_HALF_WIDTH_RATIO = 2.2  # to the radius of the arm
CUFF_FIT_FRACTION = 0.85  # of that radius, within which the cuff is measured
CORE_FRACTION = 0.7  # of that radius, within which a pixel is on the arm
# Added to the vote of each pixel for being sleeve: anywhere, beyond the wrist, and on the cap.
SLEEVE_PRIOR_VOTES = 0.02, -0.3, -0.04
ARMPIT_POSITION_CM = 8
MAX_HAND_POSITION_CM = WRIST_CM - 12  # a hand above this is in front of the arm
MAX_FOLD_POSITION_CM = ELBOW_CM - 6  # likewise the arm's own forearm
MIN_SEGMENT_LENGTHS_CM = 24, 20  # of an upper arm and a forearm that are not foreshortened
BEND_PENALTY = 0.4  # of the quality, for a right angle
CONTACT_PENALTY = 0.6  # for an arm that touches the torso all along
FAR_ARM_QUALITY_BY_YAW = np.radians([20, 40]), [1, 0.45]  # the torso hides more of it than the parser reports
MIN_QUALITY = 0.05
MAX_OPENING_POSITION_CM = 13  # of a cold shoulder; below it, skin in a sleeve is a segmentation error


def observe_worn_sleeves(sampler: WornSampler, is_own: bool, yaw: float) -> tuple[SleeveObservation, SleeveObservation]:
    """Return the -x and the +x sleeve of a torso that is turned by `yaw` toward +x. For `is_own`, see `WornSource`."""
    arms = [_StraightenedArm(sampler, side, COMPARISON_PX_PER_CM) for side in (0, 1)]
    far = arms[int(yaw > 0)]
    far.quality = max(MIN_QUALITY, far.quality * float(np.interp(abs(yaw), *FAR_ARM_QUALITY_BY_YAW)))
    best = max(arms, key=lambda arm: arm.quality)
    other = arms[1 - best.side]
    has_sleeves = best.cuff_cm > MIN_SLEEVE_LENGTH_CM
    observations = [best.observe_sleeve(has_sleeves, is_own)] * 2
    if is_own:
        is_usable = other.quality >= MIN_OWN_RELATIVE_QUALITY * best.quality
        is_usable &= MIN_SLEEVE_LENGTH_CM < other.cuff_cm < best.cuff_cm + MAX_OWN_CUFF_EXCESS_CM
    else:
        is_usable = other.quality >= MIN_RELATIVE_QUALITY * best.quality and other.has_same_shape(best)
    if is_usable:
        observations[other.side] = other.observe_sleeve(has_sleeves, is_own)
    return observations[0], observations[1]


class _StraightenedArm:
    """An arm resampled onto the sleeve panel, around an axis that is moved outward by `shift_cm`."""

    def __init__(self, sampler: WornSampler, side: int, px_per_cm: float, shift_cm: np.ndarray | float = 0) -> None:
        self.sampler = sampler
        self.side = side
        self.px_per_cm = px_per_cm
        self.arm = sampler.body.arms[side]
        self.axis = sampler.body.arm_axes[side]
        self.offsets, self.positions = map(
            get_pixel_centers, SLEEVE_PANEL_ORIGIN_CM.tolist(), SLEEVE_PANEL_SIZE_CM.tolist(), [self.px_per_cm] * 2
        )
        self.radii = np.interp(self.positions, ARM_POSITIONS_CM, self.arm.radius)
        self.offset = sampler.body.image.new_tensor(self.offsets)[None, None]
        self.position = self.offset.new_tensor(self.positions)[None, :, None]
        self.radius = self.offset.new_tensor(self.radii)[None, :, None]
        self.is_core = self.offset.abs() < CORE_FRACTION * self.radius
        self.layers = layers = self._sample_layers(self.arm.center + shift_cm)
        self.visible = 1 - layers.occluded
        self.is_background = (layers.garment + layers.arms + layers.skin + layers.occluded < 0.5)[0].cpu().numpy()

        # Votes for being sleeve. Cloth that is not on the arm is the torso behind it.
        prior, hand_prior, cap_prior = SLEEVE_PRIOR_VOTES
        votes = self.visible * (layers.garment * layers.on_arm - layers.arms - layers.skin) + prior
        votes += hand_prior * (self.position > WRIST_CM + 1) + cap_prior * (self.position < MIN_SLEEVE_LENGTH_CM)
        self.votes = votes[0].cpu().numpy()
        totals = np.cumsum(np.average(self.votes, 1, self.is_core[0].cpu().numpy()))
        lengths_cm = (totals - np.minimum.accumulate(totals)) / self.px_per_cm  # a sleeve may start below the shoulder
        has_sleeve = lengths_cm.max() > MIN_SLEEVE_LENGTH_CM - 2
        self.cuff_cm = float(self.positions[lengths_cm.argmax()]) if has_sleeve else 0.0
        self.quality = self._estimate_quality()

    @property
    def reliability(self) -> float:
        """The weight of the shape that the image shows. On an arm of low quality, that is an effect of the pose."""
        return min(1, self.quality / HIGH_QUALITY)

    def observe_sleeve(self, has_sleeves: bool, is_own: bool) -> SleeveObservation:
        """Resample the sleeve at the full scale of the panels, and shift it where it misses a side of the arm."""
        if not has_sleeves:
            return SleeveObservation(None, self.arm.radius, self.side)
        inner, outer = (np.interp(ARM_POSITIONS_CM, self.positions, ease) for ease in self.ease)
        deficit_cm = (EASE_RANGE_CM[0] - np.minimum(inner, outer)).clip(0) * (MAX_CAP_EASE_CM[0][-1] < ARM_POSITIONS_CM)
        shift_cm = gaussian_filter1d(((outer - inner) / 2).clip(-deficit_cm, deficit_cm), SHIFT_SIGMA_CM)
        shift_cm *= 0 if is_own else self.reliability
        cloth = _StraightenedArm(self.sampler, self.side, self.sampler.px_per_cm, shift_cm)._observe_cloth(is_own)
        return SleeveObservation(cloth, self.arm.radius, self.side, self.cuff_cm)

    def has_same_shape(self, other: "_StraightenedArm") -> bool:
        """Whether the two sleeves have about the same length and outer ease."""
        ease_difference_cm = np.abs(self.ease[1] - other.ease[1])[self.positions < self.cuff_cm].mean()
        has_same_length = abs(self.cuff_cm - other.cuff_cm) < MAX_CUFF_DIFFERENCE_CM
        return has_same_length and ease_difference_cm < MAX_EASE_DIFFERENCE_CM

    def _sample_layers(self, center_cm: np.ndarray) -> SampledLayers:
        offsets = np.interp(self.positions, ARM_POSITIONS_CM, center_cm)[:, None] + self.offsets
        layers = self.sampler.sample(self.axis.get_points(self.positions, offsets))
        upper_is_behind, forearm_is_behind = (float(in_front < 0.5) for in_front in self.arm.in_front)
        behind_torso = torch.where(self.position < ELBOW_CM, upper_is_behind, forearm_is_behind)
        behind_torso *= self.position > ARMPIT_POSITION_CM
        occluded = layers.occluded + (behind_torso + layers.forearms[1 - self.side]) * layers.in_torso
        occluded += layers.hands * (self.position < MAX_HAND_POSITION_CM)
        occluded += layers.forearms[self.side] * (self.position < MAX_FOLD_POSITION_CM)
        return replace(layers, occluded=occluded.clamp(max=1))

    def _estimate_quality(self) -> float:
        """The product of how visible, straight, unforeshortened and clear of the torso the arm is."""
        limb = (self.offset.abs() < self.radius) & (self.position > ARMPIT_POSITION_CM) & (self.position < WRIST_CM)
        on_arm = self.layers.garment * self.layers.on_arm + self.layers.arms
        visible_fraction = float((limb * self.visible * on_arm).sum() / limb.sum())
        upper_arm, forearm = np.diff(self.axis.points[ARM_POSITIONS_CM.searchsorted([0, ELBOW_CM, WRIST_CM])], axis=0)
        bends = np.diff([0, math.atan2(*upper_arm), math.atan2(*forearm)])
        straightness = float(np.prod(1 - BEND_PENALTY * (1 - np.cos(bends))))
        length_fraction = np.prod((np.linalg.norm([upper_arm, forearm], axis=1) / MIN_SEGMENT_LENGTHS_CM).clip(max=1))
        clearance = float(self.arm.visibility[(ARM_POSITIONS_CM > 4) & (ARM_POSITIONS_CM < WRIST_CM)].mean())
        quality = visible_fraction * straightness * float(length_fraction) * (1 - CONTACT_PENALTY * (1 - clearance))
        return max(MIN_QUALITY, quality)

    def _observe_cloth(self, is_own: bool) -> PanelObservation:
        """Below the cap the outline is two fitted edges and a cuff, which excludes anything beside the arm."""
        layers, px_per_cm, offset, position = self.layers, self.px_per_cm, self.offset, self.position
        above_cuff = antialias_edge(offset.new_tensor(self.cuff) - position, px_per_cm)
        max_ease = np.interp(self.positions, *MAX_CAP_EASE_CM)
        inner, outer = (offset.new_tensor(ease.clip(EASE_RANGE_CM[0], max_ease))[:, None] for ease in self.ease)
        on_arm = (layers.garment + layers.arms + layers.skin).clamp(max=1) * self.visible * (offset.abs() < self.radius)
        coverage = inpaint_coverage(layers.garment, on_arm, px_per_cm)
        is_closed = linear_step(position - min(self.cuff_cm - 5, MAX_OPENING_POSITION_CM), -1, 1)
        coverage = (coverage + is_closed * (1 - coverage)) * above_cuff
        radius = self.radius + inner.where(offset < 0, outer)
        alpha = coverage * create_sleeve_alpha(offset, position, radius, px_per_cm)

        is_outer = offset > -MIN_INNER_FRACTION * self.radius
        # The parser takes white stripes and letters for a white background.
        radius_px = MAX_STRIPE_RADIUS_CM * px_per_cm
        closed = erode_mask(dilate_mask(layers.garment, radius_px), radius_px)
        garment = layers.garment.maximum((closed - layers.arms - layers.skin) * is_outer)
        cloth = remove_fringe((garment * self.visible > MIN_CLOTH_ALPHA).float(), px_per_cm)
        # The crease between the sleeve and the torso is not where the target's is, and its position is uncertain.
        torso = linear_step(layers.garment * (1 - layers.on_arm), 0.4, 0.6) * layers.in_torso.maximum(~self.is_core)
        torso *= (position > CREASE_START_CM) & (offset < 0)
        crease = torso.maximum(dilate_mask(torso, CREASE_WIDTH_CM * px_per_cm) * ~is_outer)
        crease = crease.maximum(self._find_torso_in_front())
        sleeve = cloth * (alpha > 0.5) * (offset + position > 0) * (1 - crease)
        not_torso = 1 - self._find_torso_colors(sleeve)
        sleeve *= not_torso
        yoke = cloth * linear_step(position, 4, 1) * not_torso  # the cap continues into it
        coverage = coverage * get_arm_side_mask(offset, position)
        outline = alpha if is_own else alpha * create_armhole_mask(offset, position, px_per_cm)
        observation = PanelObservation(layers.color, outline, coverage, sleeve, alpha, sleeve, yoke)
        if not is_own:  # the torso's shadow gives the sleeve its volume
            occluded = layers.occluded * (1 - layers.in_torso * (position > ARMPIT_POSITION_CM))
            observation = remove_occluder_shadows(observation, occluded, px_per_cm)
        return stretch_to_outline(observation, px_per_cm)

    def _find_torso_in_front(self) -> Tensor:
        """The parser extends an elbow-length sleeve over a torso that hides the arm. The bare arm shows how far."""
        is_bare = (self.position > self.cuff_cm) & (self.position < self.cuff_cm + BARE_LENGTH_CM)
        hidden_cm2 = (self.layers.garment * (self.offset.abs() < self.radius) * is_bare).sum() / self.px_per_cm**2
        end_cm = HIDDEN_WIDTH_FACTOR * hidden_cm2 / BARE_LENGTH_CM - self.radius
        is_hidden = (end_cm > 0) & (self.position > CREASE_START_CM) & (abs(self.cuff_cm - ELBOW_CM) < BARE_LENGTH_CM)
        return is_hidden & (self.offset < end_cm.minimum(CORE_FRACTION * self.radius))

    def _find_torso_colors(self, sleeve: Tensor) -> Tensor:
        """Return the inner strip of the mask `sleeve` that is near the torso and has colors that the rest lacks."""
        px_per_cm = self.px_per_cm
        near_torso = sleeve * dilate_mask(self.layers.in_torso, CREASE_WIDTH_CM * px_per_cm)
        near_torso *= self.offset < MAX_TORSO_OFFSET_FRACTION * self.radius
        near_torso *= self.position < self.cuff_cm - CUFF_SEARCH_RADIUS_CM
        reference = sleeve - near_torso
        if reference.sum() < MIN_REFERENCE_AREA_CM2 * px_per_cm**2:
            return torch.zeros_like(sleeve)
        log_odds = compute_histogram_log_odds(self.layers.color.sqrt(), COLOR_BIN_COUNT, near_torso, reference)
        is_torso = gaussian_blur(near_torso * (log_odds > MIN_TORSO_LOG_ODDS), FRINGE_CM * px_per_cm) > 0.5
        return dilate_mask(is_torso.flip(2).cummax(2).values.flip(2).float(), 2 * FRINGE_CM * px_per_cm)

    @cached_property
    def cuff(self) -> np.ndarray:
        """The axial position of the cuff in each column."""
        rows = np.abs(self.positions - self.cuff_cm) < CUFF_SEARCH_RADIUS_CM
        votes = self.votes[rows] - self.is_background[rows]
        residuals = self.positions[rows][find_boundary(votes)] - self.cuff_cm
        radius_cm = np.interp(self.cuff_cm, self.positions, self.radii)
        weights = (self.offsets > -CUFF_FIT_FRACTION * radius_cm) & (np.abs(residuals) < CUFF_SEARCH_RADIUS_CM - 1)
        arc = fit_arc(self.offsets / (CUFF_HALF_WIDTH_RATIO * radius_cm), residuals, 1.0 * weights)
        arc = arc.clip(*CUFF_OFFSET_RANGE_CM) * self.reliability
        return (self.cuff_cm - HEM_INSET_CM + arc).clip(max=self.positions[-1] - 1)

    @cached_property
    def ease(self) -> tuple[np.ndarray, np.ndarray]:
        """The distances of the inner and outer edges from the arm. Only edges against the background count."""
        layers, px_per_cm = self.layers, self.px_per_cm
        step = round(px_per_cm / 2)
        positions, radii = self.positions[::step], self.radii[::step]
        cloth = (layers.garment * self.visible > 0.5)[0, ::step].cpu().numpy()
        background, color = self.is_background[::step], layers.color[:, ::step].permute(1, 2, 0).cpu().numpy()
        start, end = find_nearest_run(cloth, np.full(len(positions), len(self.offsets) // 2))
        last_position = self.cuff.min() - 1  # a slanted cuff cuts into the edge
        is_usable = (end - start > px_per_cm * radii) & (positions > 0) & (positions < last_position)

        def fit_edge(columns: np.ndarray, sign: int, prior: np.ndarray | float) -> np.ndarray:
            ease = sign * (columns / px_per_cm - MAX_SLEEVE_RADIUS_CM) - radii - 0.1
            inside, outside = (columns + direction * round(EDGE_MARGIN_CM * px_per_cm) for direction in (-sign, sign))
            contrast = np.linalg.norm(gather_columns(color, inside) - gather_columns(color, outside), axis=1)
            weights = np.interp(contrast, *EDGE_WEIGHT_BY_CONTRAST) * is_usable * gather_columns(background, outside)
            weights *= (ease < EASE_RANGE_CM[1]) & (ease > -3)
            curve = prior + fit_robust_curve(ease - prior, weights, EDGE_STIFFNESS / self.quality**2, EDGE_OUTLIER_CM)
            return np.interp(np.minimum(positions, last_position), positions, curve)

        outer = fit_edge(end, 1, PRIOR_EASE_CM)
        hidden_ease = EASE_RANGE_CM[0] + HIDDEN_EASE_FRACTION * gaussian_filter1d(outer.clip(0), 6)
        inner = fit_edge(start, -1, hidden_ease)
        inner = np.minimum(inner, outer.clip(0) + 1)
        return np.interp(self.positions, positions, inner), np.interp(self.positions, positions, outer)
