"""The target's arms under the new sleeves: which skin is covered, which is generated, and the depth order."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import minimum_filter1d
from torch import Tensor

from hf_tryon.body.anthropometry import ARM_RADIUS_CM, DELTOID_HEIGHT_CM, ELBOW_CM, TRAPEZIUS_SLOPE, WRIST_CM
from hf_tryon.body.arm_fitting import Arm
from hf_tryon.body.body_model import Body
from hf_tryon.body.limb_coordinates import ArmSegmentCoordinates, compute_arm_coordinates
from hf_tryon.body.matting import Mattes, find_specks
from hf_tryon.garment.structures import OutfitShading, UpperGarment
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.rendering.arm_sleeves import WarpedSleeve, place_sleeve
from hf_tryon.rendering.canvas import EDGE_HALF_WIDTH_PX, accumulate_mask
from hf_tryon.rendering.hands import IS_HAND, MIN_VISIBLE_HAND_CM, get_hand_opacity, sample_hand
from hf_tryon.warping.sleeve_warp import find_occluded_side

ARMPIT_POSITION_CM = 10  # above this an arm is part of the shoulder, and lies under the torso panel
SLEEVE_ARMHOLE_SLOPE = 0.9  # axial cm for each cm inward
ARMHOLE_TOP_CM, ARMHOLE_CURVATURE_CM = 3, 4.5  # of a sleeveless top that covers the shoulder joint
CHEST_FADE_SLOPE, CHEST_FADE_RANGE_CM = 0.6, (-4.5, 0)  # where the deltoid fades into the chest
MIN_COVERAGE = 0.98  # real skin continues under the antialiased edge of a cuff, and stays behind it
OVERLAP_SHADING = 0.3  # that a limb casts on the one behind it
MIN_ELBOW_VISIBILITY = 0.05  # the pose of an arm behind the torso is unreliable below this
MIN_PROFILE_YAW_SINE = 0.9
MIN_HIDDEN_HAND_FRACTION, MIN_POCKETED_HAND_AREA_CM2 = 0.35, 15

# Arguments of `ArmSegmentCoordinates.get_mask`: a margin around the fitted arm and the width of the edge, in cm.
SKIN_MARGIN_CM = 3  # how far outside the fitted arm its real skin may be
CORE_EDGE_CM = -0.6, 0.4
OUTLINE_EDGE_CM = 0.2, 0.3
SHADED_EDGE_CM = 0.5, 0.5
OCCLUDING_EDGE_CM = 1, 0.5
CONTACT_EDGE_CM = 0.5, 3

# Ranges of the fraction of an arm that is bare in the photo.
REAL_OUTLINE_RANGE = 0.95, 0.8
OLD_CUFF_RANGE = 0.9, 0.7
OLD_SLEEVE_RANGE = 0.3, 0.1
BARE_WINDOW_CM = 5  # in which that fraction is the minimum

# Ranges of axial positions.
SHOULDER_RANGE_CM = -4, -3
OLD_SLEEVE_RANGE_CM = 7, 8
CAP_FADE_RANGE_CM = 14, 12
FOREARM_RANGE_CM = ELBOW_CM + 3, ELBOW_CM + 5  # from here on a forearm may pass in front of the upper arm
ARM_END_RANGE_CM = WRIST_CM + 4, WRIST_CM + 12  # of a generated arm

# Ranges relative to the wrist.
SLEEVE_END_RANGE_CM = -14, -12
GENERATED_HAND_RANGE_CM = -8, -6
HAND_CENTER_CM = 8
HAND_BLEND_RANGE_CM = -4, 1  # from the generated arm to the hand template
WRIST_RANGE_CM = -2, 0
PALM_RANGE_CM = 0, 2
FOREARM_END_RANGE_CM = 3, 1


@dataclass(frozen=True)
class ArmLayout:
    """The masks are (1, H, W).

    Attributes:
        sleeves: From back to front.
        covered: Real skin that a sleeve replaces.
        generated: The part of the arms that the photo does not show.
        hidden: The arms inside the new sleeves.
        generated_hands: The part of `generated` that is a whole hand, which may lie outside the old silhouette.
        was_sleeved: Forearms from a sleeve to a visible hand. The sleeve may be parsed as background.
        log_shading: The shading of `generated`.
        before_torso: Where an arm or a hand, if there is one, is in front of the torso panel.
        before_sleeves: Where it is in front of the sleeves.
        sleeve_coverage: Where the arms are inside a new sleeve, and everything that is too far from them to tell.
    """

    sleeves: list[WarpedSleeve]
    covered: Tensor
    generated: Tensor
    hidden: Tensor
    generated_hands: Tensor
    was_sleeved: Tensor
    log_shading: Tensor
    before_torso: Tensor
    before_sleeves: Tensor
    sleeve_coverage: Tensor

    @property
    def sleeve_alpha(self) -> Tensor:
        alpha = torch.zeros_like(self.covered)
        for limb, pixels in self.sleeves:
            accumulate_mask(alpha, limb.window, pixels[3:4])
        return alpha


def compute_arm_layout(
    body: Body,
    mattes: Mattes,
    garment: UpperGarment,
    shading: OutfitShading,
    cloth_alpha: Tensor,
    old_clothes: Tensor | None = None,
) -> ArmLayout:
    """Lay out the arms of `body` in `garment`.

    The masks (1, H, W) are the new cloth but for the sleeves, and all removed clothes. An arm whose hand `old_clothes`
    hid is moved in front of the hip. Pass None for a video, where it would jump.
    """
    growth_cm = max(0, garment.size_edit.grade.sleeves.max() + 1) if garment.size_edit else 0
    margin_cm = max(SKIN_MARGIN_CM, *(sleeve.max_ease_cm + growth_cm for sleeve in garment.sleeves))
    limbs = [limb for limb in compute_arm_coordinates(body, 1 + margin_cm) if not _is_hidden_in_profile(body, limb)]
    uncovered_sides = []
    if shading.hand and old_clothes is not None:
        uncovered_sides = [limb.side for limb in limbs if _is_hand_uncovered(body, limb, old_clothes, cloth_alpha)]
    limbs = [replace(limb, in_front=1) if limb.side in uncovered_sides else limb for limb in limbs]
    builder = _ArmLayoutBuilder(body, mattes, garment, shading, limbs, cloth_alpha)
    for limb in limbs:
        hand_opacity = get_hand_opacity(body, limb, cloth_alpha) if limb.is_forearm and shading.hand else 0
        builder.add_limb(limb, 1 if limb.is_forearm and limb.side in uncovered_sides else hand_opacity)
    return builder.build_layout()


@dataclass
class _ArmLayoutBuilder:
    """Accumulates the masks of an `ArmLayout` from back to front, because in profile one arm lies over the other."""

    body: Body
    mattes: Mattes
    garment: UpperGarment
    shading: OutfitShading
    limbs: list[ArmSegmentCoordinates]
    cloth_alpha: Tensor

    def __post_init__(self) -> None:
        def create_masks(count: int) -> Tensor:
            return self.mattes.garment.new_zeros(count, *self.mattes.garment.shape)

        self.sleeves: list[WarpedSleeve] = []
        self.covered, self.generated, self.hidden, self.generated_hands = create_masks(4)
        self.was_sleeved, self.log_shading, self.sleeve_coverage, self.replaced_hands = create_masks(4)
        self.near_old_sleeves, self.fitted_arms, self.sleeve_extent = create_masks(3)
        # Under the torso panel above the armhole; behind the torso; bare and in front; the end of a sleeve.
        self.shoulders, self.behind_torso, self.forearms, self.cuffs = create_masks(4)
        self.palms = create_masks(2)
        for limb in self.limbs:
            if limb.is_forearm:
                is_near = limb.get_mask(SKIN_MARGIN_CM, 1) * limb.in_front
                self.palms[limb.side][limb.window] = is_near * linear_step(limb.from_wrist_cm, *PALM_RANGE_CM)

    def add_limb(self, limb: ArmSegmentCoordinates, hand_opacity: float) -> None:
        """Add `limb` over the earlier ones. `hand_opacity` is that of a generated hand at its end."""
        window = limb.window
        is_near = limb.get_mask(SKIN_MARGIN_CM, 1)
        hands = self.mattes.hands[window]
        if limb.is_forearm:  # a cuff may cover its own hand
            is_other_palm = self.palms[1 - limb.side][window] * linear_step(limb.from_wrist_cm, *FOREARM_END_RANGE_CM)
            hands = hands * linear_step(limb.from_wrist_cm, *SLEEVE_END_RANGE_CM[::-1]).maximum(is_other_palm)
        is_coverable = is_near * (1 - hands)
        if self.garment.sleeves[limb.side].cloth is not None:
            accumulate_mask(self.sleeve_extent, window, limb.weight)
        sleeve = place_sleeve(self.body, self.garment, limb, self.shading.sleeves[limb.side], hand_opacity)
        bare = visible = torch.ones_like(is_near)
        if sleeve is not None:
            is_occluded = find_occluded_side(self.body, limb, self.garment.sleeves[limb.side].cuff_cm)
            is_occluded *= linear_step(self.cloth_alpha[window], 0.8, 1)
            self.sleeves.append(sleeve)
            alpha, coverage = sleeve.pixels[3:].split(1)
            alpha *= 1 - is_occluded
            accumulate_mask(self.covered, window, (coverage > MIN_COVERAGE) * is_coverable)
            accumulate_mask(self.sleeve_coverage, window, coverage)
            bare = 1 - coverage
            if limb.is_forearm:  # the generated skin of the other forearm is behind this sleeve
                self.forearms[window] *= 1 - alpha * self.generated[window].ceil() * (1 - self.mattes.arms[window])
            is_translucent = linear_step((alpha - 0.5).abs_(), 0.5, 0.4)
            visible = bare.maximum(is_translucent * (coverage <= MIN_COVERAGE))

        arm = torch.zeros_like(is_near)
        if _shows_skin(self.body, limb, visible):
            if sleeve is not None:
                if not limb.is_forearm:  # below a bare shoulder, the cap may fade out
                    visible = visible.maximum(alpha * linear_step(limb.axial_position, *CAP_FADE_RANGE_CM))
                visible = visible * (1 - is_occluded.ceil() * (1 - bare))
            arm = self._add_skin(limb, is_near, visible, hand_opacity)
            accumulate_mask(self.hidden, window, arm * (1 - bare))
            accumulate_mask(self.generated, window, arm.mul_(visible))
        self._add_depth_order(limb, arm, (bare > MIN_COVERAGE).float(), is_coverable)
        if sleeve is not None:
            accumulate_mask(self.shoulders, window, is_occluded * coverage)

    def build_layout(self) -> ArmLayout:
        body, mattes = self.body, self.mattes
        # The shaded inside of an old sleeve is segmented as skin.
        old_cuffs = self.near_old_sleeves * (1 - self.fitted_arms) * (1 - mattes.hands)
        covered = (self.covered.maximum(old_cuffs) * (1 - self.forearms)).maximum(self.replaced_hands) * mattes.arms
        covered += find_specks(mattes.arms - covered, mattes.garment + covered, body.px_per_cm) * (1 - mattes.hands)
        foreground = self.forearms.maximum(mattes.hands * (1 - self.replaced_hands))
        return ArmLayout(
            sleeves=self.sleeves,
            covered=covered,
            generated=self.generated,
            hidden=self.hidden.maximum(covered * self.sleeve_coverage),
            generated_hands=self.generated_hands,
            was_sleeved=self.was_sleeved,
            log_shading=self.log_shading,
            before_torso=foreground.maximum((1 - self.shoulders) * (1 - self.behind_torso)),
            before_sleeves=foreground * (1 - self.cuffs),
            sleeve_coverage=(self.sleeve_coverage + 1 - self.sleeve_extent).clamp_(max=1),
        )

    def _add_skin(self, limb: ArmSegmentCoordinates, is_near: Tensor, visible: Tensor, hand_opacity: float) -> Tensor:
        """Add the shading and the generated hand of `limb`, and return the alpha of its generated skin."""
        body, window, position = self.body, limb.window, limb.axial_position
        skin_fraction = body.arms[limb.side].skin_fraction
        was_bare = limb.sample_profile(minimum_filter1d(skin_fraction, BARE_WINDOW_CM))
        alpha = _compute_arm_alpha(body, limb, was_bare, self.mattes.garment[window])
        points = torch.cat([limb.lateral_offset / limb.radius, position])
        log_shading = self.shading.arm.sample(points, ARM_RADIUS_CM.mean() * body.px_per_cm)
        near_cuff = linear_step(was_bare, *OLD_CUFF_RANGE).mul_(is_near)
        accumulate_mask(self.fitted_arms, window, limb.get_mask(*OUTLINE_EDGE_CM))
        if not limb.is_forearm:
            accumulate_mask(self.near_old_sleeves, window, near_cuff * linear_step(position, *OLD_SLEEVE_RANGE_CM))
            self.log_shading[window].lerp_(log_shading, is_near)
            return alpha

        is_above_palm = linear_step(limb.from_wrist_cm, *PALM_RANGE_CM[::-1])
        accumulate_mask(self.near_old_sleeves, window, near_cuff * is_above_palm)
        if skin_fraction[IS_HAND].sum() > MIN_VISIBLE_HAND_CM:
            in_sleeve = linear_step(was_bare, *OLD_SLEEVE_RANGE).mul_(is_near)
            accumulate_mask(
                self.was_sleeved, window, in_sleeve * linear_step(limb.from_wrist_cm, *FOREARM_END_RANGE_CM)
            )
        is_shaded = limb.get_mask(*SHADED_EDGE_CM)
        if self.shading.hand and hand_opacity:
            hand_shading, hand_alpha = sample_hand(body, self.shading.hand, limb).split(1)
            weight = hand_opacity * linear_step(limb.from_wrist_cm, *HAND_BLEND_RANGE_CM)
            alpha = alpha.lerp_(hand_alpha * limb.weight, weight)
            log_shading = log_shading.lerp(hand_shading, weight)
            is_shaded *= is_above_palm
            accumulate_mask(self.replaced_hands, window, weight * limb.get_mask(2 * SKIN_MARGIN_CM, 1))
            hand = alpha * visible * linear_step(limb.from_wrist_cm, *GENERATED_HAND_RANGE_CM)
            accumulate_mask(self.generated_hands, window, hand)
        contact = limb.get_mask(*CONTACT_EDGE_CM) * (1 - alpha) * linear_step(position, *FOREARM_RANGE_CM)
        self.log_shading[window].lerp_(log_shading, alpha.maximum(is_shaded))
        self.log_shading[window].addcmul_(contact, self.generated[window], value=-OVERLAP_SHADING)
        return alpha

    def _add_depth_order(self, limb: ArmSegmentCoordinates, arm: Tensor, bare: Tensor, is_coverable: Tensor) -> None:
        window, position = limb.window, limb.axial_position
        if limb.in_front < 1:
            accumulate_mask(self.behind_torso, window, limb.get_mask(*OCCLUDING_EDGE_CM) * (1 - limb.in_front))
        is_outside = 1 - limb.get_mask(*SHADED_EDGE_CM) * limb.in_front * linear_step(position, 0, ARMPIT_POSITION_CM)
        self.behind_torso[window] *= is_outside
        if limb.is_forearm:
            past_elbow = limb.get_mask(*OCCLUDING_EDGE_CM) * linear_step(position, *FOREARM_RANGE_CM)
            outline = limb.get_mask(*OUTLINE_EDGE_CM) * linear_step(limb.from_wrist_cm, *FOREARM_END_RANGE_CM)
            past_elbow *= outline.maximum(self.mattes.arms[window])
            hand = arm * linear_step(limb.from_wrist_cm, *WRIST_RANGE_CM)
            accumulate_mask(self.forearms, window, past_elbow.maximum(hand) * bare * limb.in_front)
            near_wrist = linear_step(limb.from_wrist_cm, *SLEEVE_END_RANGE_CM)
            near_wrist *= self.mattes.hands[window].ceil().clamp_(min=limb.in_front)
            accumulate_mask(self.cuffs, window, (1 - bare) * is_coverable * near_wrist)
        else:
            self.shoulders[window] *= is_outside
            above_armhole_px = (_get_armhole_position(self.garment, limb) - position) * self.body.px_per_cm
            accumulate_mask(self.shoulders, window, linear_step(above_armhole_px, -1, 1) * limb.weight)


def _is_hand_uncovered(body: Body, limb: ArmSegmentCoordinates, old_clothes: Tensor, cloth_alpha: Tensor) -> bool:
    """Whether `limb` hangs behind the hip, with a hand that `old_clothes` hid or whose remainder is on new cloth."""
    if not (limb.is_forearm and body.has_hand_behind_hip(limb.side)):
        return False
    fitted_hand = limb.get_mask(0, 1) * linear_step((limb.from_wrist_cm - HAND_CENTER_CM).abs(), HAND_CENTER_CM, 0)
    real_hand = limb.get_mask(SKIN_MARGIN_CM, 1) * body.mattes.hands[limb.window]
    if body.arms[limb.side].hand_area_cm2 > MIN_POCKETED_HAND_AREA_CM2:  # it may as well end in the new lower garment
        old_clothes = old_clothes * (1 - body.mattes.below_garment)
    pairs = (fitted_hand, old_clothes[limb.window]), (real_hand, cloth_alpha[limb.window])
    return any((hand * (mask - MIN_HIDDEN_HAND_FRACTION)).sum() > body.px_per_cm**2 for hand, mask in pairs)


def _is_hidden_in_profile(body: Body, limb: ArmSegmentCoordinates) -> bool:
    """Whether `limb` belongs to the far arm of a side view, whose pose is a guess."""
    is_profile = abs(math.sin(body.skeleton.yaw)) > MIN_PROFILE_YAW_SINE
    return is_profile and not limb.in_front and bool(body.skeleton.elbow_visibility[limb.side] < MIN_ELBOW_VISIBILITY)


def _shows_skin(body: Body, limb: ArmSegmentCoordinates, visible: Tensor) -> bool:
    """Whether any of `limb` is `visible` outside its sleeve."""
    if limb.is_forearm and not limb.in_front and not body.contains_point(body.arm_joints[limb.side, 1]):
        return False  # neither of its joints is in view
    return bool((visible * limb.get_mask(0, 0.2) * linear_step(limb.axial_position, *SHOULDER_RANGE_CM)).max() > 0.5)


def _get_armhole_position(garment: UpperGarment, limb: ArmSegmentCoordinates) -> Tensor:
    """Return the axial position from which the arm is in front of the torso panel: near 0 on a bare shoulder."""
    if garment.sleeves[limb.side].cloth is not None:
        return ARMPIT_POSITION_CM - SLEEVE_ARMHOLE_SLOPE * limb.lateral_offset.clamp(max=2)
    joint = limb.lateral_offset.new_tensor(garment.source_torso.shoulders[limb.side])[:, None, None]
    inward = -limb.lateral_offset / limb.radius
    if garment.torso_panels.front.sample(joint, 4)[3] < 0.5:
        return ARMPIT_POSITION_CM * inward.clamp(min=0).square()
    return ARMHOLE_TOP_CM + ARMHOLE_CURVATURE_CM * (inward + 1).clamp(min=0).square()


def _compute_arm_alpha(body: Body, limb: ArmSegmentCoordinates, was_bare: Tensor, old_top: Tensor) -> Tensor:
    """Return the mask of the fitted arm, with a dome at each end.

    Where the arm `was_bare`, and the mask `old_top` does not hide it, its real outline is kept.
    """
    offset, position = limb.lateral_offset, limb.axial_position
    if limb.is_forearm:
        dome_cm = position - _find_old_cuff_position(body.arms[limb.side])
        weight = limb.weight
    else:
        dome_cm = (TRAPEZIUS_SLOPE * offset - position) * limb.radius / DELTOID_HEIGHT_CM
        weight = limb.weight * linear_step(offset + CHEST_FADE_SLOPE * position.clamp(min=0), *CHEST_FADE_RANGE_CM)
    outside_px = (torch.hypot(offset, dome_cm.clamp_(min=0)) - limb.radius) * body.px_per_cm
    core = limb.get_mask(*CORE_EDGE_CM) * linear_step(limb.from_wrist_cm, *WRIST_RANGE_CM[::-1])
    weight = weight * core.maximum(linear_step(was_bare, *REAL_OUTLINE_RANGE)).maximum(2 * old_top).clamp_(max=1)
    return linear_step(outside_px, EDGE_HALF_WIDTH_PX, -EDGE_HALF_WIDTH_PX).mul_(weight)


def _find_old_cuff_position(arm: Arm) -> float:
    """Return the axial position that a generated arm must reach to meet the real hand, or else the pocket."""
    start_cm, end_cm = ARM_END_RANGE_CM
    is_hidden = 1 - np.maximum.accumulate(arm.skin_fraction[IS_HAND])
    return float(np.clip(start_cm + is_hidden.sum() - 1, start_cm, end_cm))
