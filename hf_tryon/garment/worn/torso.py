"""Observation of the torso of a worn top."""

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ARMPIT_Y_CM, ELBOW_CM, TORSO_COLUMNS_CM
from hf_tryon.garment.frontalization import FrontalView
from hf_tryon.garment.hem import CENTRAL_HALF_WIDTH_CM, TAIL_END_Y_CM, Hem
from hf_tryon.garment.neckline import fit_neckline
from hf_tryon.garment.outline import antialias_edge, compute_inside_distance, smooth_outline, trace_edge
from hf_tryon.garment.shadows import remove_occluder_shadows
from hf_tryon.garment.source import (
    ARM_MARGIN_CM,
    FRINGE_CM,
    MAX_COLLAR_HEIGHT_CM,
    MIN_CLOTH_ALPHA,
    MIN_OUTERWEAR_PROBABILITY,
    OCCLUDER_SHADOW_CM,
    TORSO_PANEL_ORIGIN_CM,
    TORSO_PANEL_SIZE_CM,
    PanelObservation,
    TorsoObservation,
    remove_fringe,
)
from hf_tryon.garment.straps import THIN_STRAP_WIDTH_CM, complete_straps
from hf_tryon.garment.stretching import stretch_to_outline
from hf_tryon.garment.structures import create_panel_grid, split_grid
from hf_tryon.garment.worn.sampler import COLLAR_WIDTH_CM, WornSampler
from hf_tryon.garment.worn.skin_relief import extract_skin_relief
from hf_tryon.ops.color import compute_histogram_log_odds
from hf_tryon.ops.elementwise import compute_magnitude, interpolate_1d, linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_coverage
from hf_tryon.ops.morphology import dilate_mask, erode_mask, label_components

ARM_OCCLUSION_Y_CM = 10  # an arm that touches the torso below this is in front of it
SLEEVE_OCCLUSION_Y_CM = 18  # likewise a sleeve
MIN_FOREARM_CUFF_CM = ELBOW_CM + 3  # with a shorter sleeve, cloth around a forearm is the torso's
CUFF_MARGIN_CM = 4  # farther below a cuff, cloth that is labeled as a sleeve is the torso's
ARMHOLE_RANGE_CM = 12, 15  # over which the outline becomes the fitted torso's
OUTLINE_SIGMA_CM = 0.8  # smaller features are segmentation errors
# How far the cloth may extend beyond the fitted torso: at a sleeve's seam, at a collar, and as a cap sleeve.
SEAM_ALLOWANCE_CM = 0.8
COLLAR_ALLOWANCE_CM = 4
CAP_ALLOWANCE_CM = 8
COLLAR_HALF_WIDTHS_CM = 13, 10  # between which a collar ends
FOREIGN_MARGIN_CM = 1
# Under an occluder, a top is assumed to cover what is outside these limits.
BUST_CM = 7, 15  # distance from the center line, and y
MAX_NECKLINE_Y_CM = 22
MAX_NECKLINE_HALF_WIDTH_CM = 11
HEM_COVERAGE_CM = 6.5  # above the hem, where a label other than cloth is an error
RIDGE_CONTRAST_RANGE = 0.04, 0.1  # RGB distance of a thin strap from the skin on both sides
FOREARM_SHADOW_CM = 2  # below a forearm in front of the torso
WRIST_RADIUS_CM = 10  # skin this close to a hand is its wrist, however high on the chest
NECKLINE_MARGIN_CM = 3  # around the fitted opening, where it replaces the segmentation
SYMMETRIC_YOKE_Y_RANGE_CM = 22, 18
SYMMETRIC_YOKE_X_RANGE_CM = 3.5, 7  # a slit is seldom exactly on the center line
MAX_TWO_SIDED_YAW = np.radians(15)  # beyond it, the neck and the bust hide the far half of a neckline
NEAR_HALF_OVERLAP_CM = 2  # beyond the center line
MIN_HIDDEN_YOKE_CM2 = 15
MAX_SYMMETRIC_EXCESS_CM2 = 60  # of cloth whose mirror image is skin; a one-shoulder top has more
BARE_SIGMA_CM = 2.5  # beyond the body, the nearer of skin and cloth decides the coverage
BARE_BALANCE_RANGE = 0.005, 0.02
SKIN_SEARCH_RADIUS_CM = 1.5
MAX_SLIT_HALF_WIDTH_CM = 4
KEYHOLE_AXIS_TOLERANCE_CM = 1
SKIN_BIN_COUNT = 24
SKIN_LOG_ODDS_RANGE = 0.5, 1.5
HEM_BAND_CM = 3  # not copied by inpainting
SIDE_SHADING_CM = 4  # inside the outline, where a shadow gives the torso its volume
BUCKLE_RADIUS_CM = 1.5
MIN_HOLE_AREA_CM2 = 8
MIN_COMPONENT_FRACTION = 0.15  # of the largest component's area


class WornTorso:
    """The torso of the source person, resampled onto the torso panel.

    Without a `view`, the panel has the source's own body coordinates. `cuff_cm` is 0 without sleeves.
    With `traces_hem`, the hem keeps its scallops and ruffles.
    """

    def __init__(
        self,
        sampler: WornSampler,
        view: FrontalView | None,
        cuff_cm: float,
        traces_hem: bool,
        outerwear_probability: float,
    ) -> None:
        self.has_sleeves = has_sleeves = cuff_cm > 0
        self.is_frontal = view is not None
        self.is_turned = view is not None and abs(view.yaw) > MAX_TWO_SIDED_YAW
        self.px_per_cm = px_per_cm = sampler.px_per_cm
        self.torso = torso = view.torso if view else sampler.body.torso
        grid = create_panel_grid(TORSO_PANEL_ORIGIN_CM, TORSO_PANEL_SIZE_CM, px_per_cm, sampler.body.image.device)
        self.x, self.y = x, y = split_grid(grid)
        columns_cm, rows_cm = x[0, 0].cpu().numpy(), y[0, :, 0].cpu().numpy()
        points = view.to_source(grid) if view else grid
        self.layers = layers = sampler.sample(points.permute(1, 2, 0).cpu().numpy())
        self.inside_cm = compute_inside_distance(torso, grid)
        self.inside = linear_step(self.inside_cm, -0.1, 0.1)
        self.above_neck_cm = float(torso.neck[:, 1].mean()) - y

        # Beside the chest a sleeve can substitute for the torso panel under it. Elsewhere an arm is an occluder.
        forearms = layers.forearms.amax(0)
        hands = linear_step(gaussian_blur(layers.hands, px_per_cm), 0.3, 0.4)
        near_hands = dilate_mask(hands, WRIST_RADIUS_CM * px_per_cm)
        arms = layers.arms * (near_hands + (y > ARM_OCCLUSION_Y_CM) + forearms) + layers.hands + layers.skin * forearms
        sleeves = (forearms * (cuff_cm > MIN_FOREARM_CUFF_CM)).maximum(layers.on_arm * (y > SLEEVE_OCCLUSION_Y_CM))
        sleeves *= layers.garment * has_sleeves * (y < cuff_cm + CUFF_MARGIN_CM)
        self.occluded = layers.occluded
        shadows = ((arms + sleeves) * forearms * self.inside).roll(round(FOREARM_SHADOW_CM * px_per_cm), 1)
        for mask, margin_cm in ((arms, ARM_MARGIN_CM), (sleeves.maximum(shadows), OCCLUDER_SHADOW_CM)):
            self.occluded = self.occluded.maximum(dilate_mask(linear_step(mask, 0.2, 0.6), margin_cm * px_per_cm))
        is_in_reach = (self.inside_cm > -CAP_ALLOWANCE_CM) & (self.above_neck_cm < MAX_COLLAR_HEIGHT_CM)
        self.cloth = layers.garment * (1 - self.occluded) * is_in_reach
        self.skin = (layers.skin + layers.arms) * (1 - self.occluded)
        self._relabel_skin()
        self.opening = self.near_opening = torch.zeros_like(self.skin)
        self.is_near = is_near = (np.sign(view.yaw) if view and self.is_turned else 0) * x < NEAR_HALF_OVERLAP_CM
        if has_sleeves:  # without them, the skin around the straps is not a neck opening
            neckline = fit_neckline(self.skin * is_near, self.cloth * is_near, x, y, torso, is_symmetric=False)
            self.opening = neckline.create_opening(x, y, px_per_cm)
            near_opening = dilate_mask(self.opening, NECKLINE_MARGIN_CM * px_per_cm).maximum(self.skin * ~is_near)
            self.near_opening = dilate_mask(near_opening, 1) * (self.above_neck_cm < 1)
        columns = columns_cm.searchsorted(TORSO_COLUMNS_CM)
        cloth, skin, lower = torch.cat([self.cloth, self.skin, layers.below_garment]).mT[:, columns].cpu().numpy()
        self.hem = Hem.from_masks(cloth, skin, lower, rows_cm, outerwear_probability > MIN_OUTERWEAR_PROBABILITY)
        if self.hem.is_open:
            gap = (self.skin + layers.below_garment) * (x.abs() < CENTRAL_HALF_WIDTH_CM) * (y > 0)
            self.opening = self.opening.maximum(smooth_outline(gap, OUTLINE_SIGMA_CM, px_per_cm))
        self.below_hem_cm = y - interpolate_1d(x, TORSO_COLUMNS_CM, self.hem.line)
        if traces_hem and not (self.hem.is_tucked or self.hem.is_open):
            outside = (1 - self.cloth) * (1 - self.occluded) * self.inside
            self.below_hem_cm -= trace_edge(layers.color, self.cloth, outside, self.below_hem_cm, px_per_cm)

    def observe_torso(self) -> TorsoObservation:
        """Complete the outline, and stretch the visible fabric to it."""
        px_per_cm = self.px_per_cm
        end_cm = TAIL_END_Y_CM + 2 - self.y if self.hem.is_tucked else -self.below_hem_cm
        between_edges = antialias_edge(end_cm, px_per_cm) * (1 - self.opening)
        coverage = self._estimate_coverage()
        alpha = self._estimate_alpha(coverage)
        if self.has_sleeves:  # a bare shoulder must stay bare on a wider target
            skin, cloth_mask = (mask.where(self.is_near, mask.flip(2)) for mask in (self.skin, self.cloth))
            balance = gaussian_blur(skin * (self.y < ARM_OCCLUSION_Y_CM) - cloth_mask, BARE_SIGMA_CM * px_per_cm)
            is_bare = linear_step(balance, *BARE_BALANCE_RANGE) * (1 - cloth_mask)
            coverage = coverage.minimum(alpha.maximum(1 - is_bare.maximum(skin)))
        else:
            coverage = coverage.minimum(alpha.maximum(1 - dilate_mask(self.skin, 0.5 * px_per_cm)))
            skin = dilate_mask(self.skin, THIN_STRAP_WIDTH_CM * px_per_cm) * (1 - self.occluded)
            coverage, ridges, skin = self._symmetrize_yoke(torch.cat([coverage, self._find_ridges(), skin])).split(1)
        alpha, coverage = alpha * between_edges, coverage * between_edges

        # Inside the outline, anything but cloth is a foreign object, such as a necklace, and partly labeled as cloth.
        margin_px = FOREIGN_MARGIN_CM * px_per_cm
        interior = erode_mask(alpha, margin_px) * (self.below_hem_cm < -HEM_BAND_CM)
        foreign = dilate_mask(interior * (self.layers.garment + self.cloth + self.skin < 0.5), margin_px)
        known = remove_fringe((self.cloth * (1 - foreign) > MIN_CLOTH_ALPHA).float(), px_per_cm)
        known *= self.below_hem_cm < (-0.5 if self.hem.is_tucked else 0.5)
        fill_mask = dilate_mask(alpha, 0.5 * px_per_cm) * (self.below_hem_cm < (-0.5 if self.hem.is_tucked else 2))
        source_mask = known * (self.below_hem_cm < -HEM_BAND_CM) * (self.inside_cm > 0)
        cloth = PanelObservation(self.layers.color, alpha, coverage, known, fill_mask, source_mask)
        occluded = self.layers.occluded.maximum(self.occluded * (self.inside_cm > SIDE_SHADING_CM))
        cloth = remove_occluder_shadows(cloth, occluded, px_per_cm)
        cloth = stretch_to_outline(cloth, px_per_cm, occluded=self.layers.occluded * (self.y < ARM_OCCLUSION_Y_CM))
        if not self.has_sleeves:
            below_neck = self.inside * (self.above_neck_cm < 0)
            x, y = torch.broadcast_tensors(self.x, self.y)
            cloth = complete_straps(cloth, ridges, skin, x, y, below_neck, px_per_cm)
        relief = extract_skin_relief(self.layers.color, self.skin * self.inside, px_per_cm)
        return TorsoObservation(cloth, self.opening * self.inside, self.hem, relief)

    def _symmetrize_yoke(self, masks: Tensor) -> Tensor:
        """Mirror the more visible half of `masks` (K, H, W) onto the other, unless the top is cut asymmetrically."""
        yoke = self.inside * (self.above_neck_cm < 0) * linear_step(self.y, *SYMMETRIC_YOKE_Y_RANGE_CM)
        sides = self.x.sign() / self.px_per_cm**2
        cloth_excess_cm2 = (yoke * sides * self.cloth * self.skin.flip(2)).sum()
        is_hidden = self.is_turned or (yoke * self.layers.occluded).sum() > MIN_HIDDEN_YOKE_CM2 * self.px_per_cm**2
        if not (self.is_frontal and is_hidden) or cloth_excess_cm2.abs() > MAX_SYMMETRIC_EXCESS_CM2:
            return masks
        is_mirrored = sides * (yoke * sides * self.occluded).sum() > 0
        weight = linear_step(self.y, *SYMMETRIC_YOKE_Y_RANGE_CM) * linear_step(self.x.abs(), *SYMMETRIC_YOKE_X_RANGE_CM)
        return masks.lerp(masks.flip(2), is_mirrored * weight)

    def _relabel_skin(self) -> None:
        """The parser rounds the tip of a V and closes a slit or a keyhole. Recover the skin there by its color."""
        px_per_cm = self.px_per_cm
        rows = np.s_[:, : round((MAX_NECKLINE_Y_CM - TORSO_PANEL_ORIGIN_CM[1]) * px_per_cm)]
        skin, cloth = self.skin[rows], self.cloth[rows]
        is_central = self.x.abs() < MAX_SLIT_HALF_WIDTH_CM
        is_searched = dilate_mask(skin, SKIN_SEARCH_RADIUS_CM * px_per_cm).maximum(is_central)
        references = erode_mask(torch.cat([skin, cloth * self.inside[rows]]), FRINGE_CM * px_per_cm).split(1)
        log_odds = compute_histogram_log_odds(self.layers.color[rows].sqrt(), SKIN_BIN_COUNT, *references)
        is_skin = linear_step(gaussian_blur(log_odds, FRINGE_CM / 2 * px_per_cm), *SKIN_LOG_ODDS_RANGE) * is_searched
        seeds = skin + dilate_mask(skin, COLLAR_WIDTH_CM * px_per_cm) * (self.x.abs() < KEYHOLE_AXIS_TOLERANCE_CM)
        components, _ = label_components(((is_skin * cloth + skin) > 0.5)[0].cpu().numpy())
        is_connected = np.isin(components, components[seeds[0].cpu().numpy() > 0.5]) & (components > 0)
        relabeled = cloth * is_skin * cloth.new_tensor(is_connected)
        skin += relabeled
        cloth -= relabeled

    def _estimate_coverage(self) -> Tensor:
        """On the yoke the visible coverage is inpainted and mirrored. Below the yoke it is 1 to the hem."""
        x, y, px_per_cm = self.x, self.y, self.px_per_cm
        lateral_cm = x.abs()
        is_always_covered = (y > BUST_CM[1]) & (lateral_cm > BUST_CM[0]) | (y > MAX_NECKLINE_Y_CM)
        is_always_covered |= (lateral_cm > MAX_NECKLINE_HALF_WIDTH_CM) & (y > 0) & self.has_sleeves
        cloth = self.cloth + self.occluded * is_always_covered
        known = (cloth + self.skin).clamp(max=1)
        coverage = inpaint_coverage(cloth, known, px_per_cm, ((cloth / (known + 1e-6)).flip(2), known.flip(2)))
        coverage = coverage.maximum(self.near_opening)
        coverage = coverage.maximum((self.below_hem_cm > -HEM_COVERAGE_CM) * (y > ARMPIT_Y_CM))
        if self.has_sleeves and not self.hem.midriff_cm:  # a gap that is not part of the neckline is closed
            coverage = coverage.maximum((y > BUST_CM[1]).float())
        # A collar is extrapolated only a little beyond where it is visible.
        near_cloth = linear_step(gaussian_blur(self.cloth, px_per_cm), 0.1, 0.16)
        return coverage * near_cloth.maximum(linear_step(self.above_neck_cm, 0.6, 0.3))

    def _estimate_alpha(self, coverage: Tensor) -> Tensor:
        """The outline is the fitted torso's, except on a collar and around bare shoulders, where it is the cloth's."""
        x, y, px_per_cm = self.x, self.y, self.px_per_cm
        unknown = dilate_mask(self.occluded, FRINGE_CM * px_per_cm).maximum(self.near_opening)
        unknown = unknown.maximum(linear_step(y, *ARMHOLE_RANGE_CM))
        if self.has_sleeves:
            unknown = unknown.maximum(linear_step(self.above_neck_cm, 0, -1))
            collar = COLLAR_ALLOWANCE_CM * linear_step(x.abs(), *COLLAR_HALF_WIDTHS_CM) * (y < 0)
            allowance_cm = collar + SEAM_ALLOWANCE_CM * linear_step(y, ARMPIT_Y_CM, 4)
        else:
            allowance_cm = CAP_ALLOWANCE_CM * linear_step(y, ARMPIT_Y_CM, ARMPIT_Y_CM - 4)
        mask = (self.cloth * (self.inside_cm > -allowance_cm)).maximum(coverage * self.inside * unknown)
        if not self.has_sleeves:  # a ring or a buckle interrupts a strap
            closed = erode_mask(dilate_mask(mask, BUCKLE_RADIUS_CM * px_per_cm), BUCKLE_RADIUS_CM * px_per_cm)
            mask = self._symmetrize_yoke(mask.where(x.abs() < BUST_CM[0], closed))
        alpha = smooth_outline(mask, OUTLINE_SIGMA_CM, px_per_cm)
        holes, areas = label_components((alpha[0] < 1).cpu().numpy())
        alpha = alpha.maximum(alpha.new_tensor((areas < MIN_HOLE_AREA_CM2 * px_per_cm**2)[holes] & (holes > 0)))
        components, areas = label_components((alpha[0] > 0).cpu().numpy())
        return alpha * alpha.new_tensor((areas > MIN_COMPONENT_FRACTION * areas.max())[components])

    def _find_ridges(self) -> Tensor:
        """Return the mask of the cloth, and of lines on the skin that are too thin for the parser."""
        color, shift = self.layers.color, round(THIN_STRAP_WIDTH_CM * self.px_per_cm)
        contrast = torch.minimum(*(compute_magnitude(color - color.roll(step, 2)) for step in (-shift, shift)))
        return linear_step(contrast, *RIDGE_CONTRAST_RANGE).maximum(self.layers.garment)
