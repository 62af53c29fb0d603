"""The layers of a top, from back to front: background, lower clothes, skin, torso panel, arms, sleeves and hair."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.anthropometry import ELBOW_CM, NECK_LENGTH_CM, TORSO_COLUMNS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.body.human_parsing import sum_probabilities
from hf_tryon.body.illumination import estimate_garment_shading, relight_color
from hf_tryon.body.matting import Mattes
from hf_tryon.body.skeleton import measure_abduction_degrees
from hf_tryon.garment.structures import OutfitShading, UpperGarment
from hf_tryon.ops.elementwise import interpolate_1d, linear_step
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.resampling import resize_image
from hf_tryon.rendering.agnostic_mask import erase_garment, remove_thin_straps
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.arms import ARMPIT_POSITION_CM, compute_arm_layout
from hf_tryon.rendering.background_infill import inpaint_background
from hf_tryon.rendering.canvas import FULL_WINDOW, Canvas, Window, accumulate_mask
from hf_tryon.rendering.clothes_infill import cut_between_legs, inpaint_lower_clothes
from hf_tryon.rendering.compositing import Layer, composite_layers, create_foreground_layer
from hf_tryon.rendering.foreground import create_occluder_layer
from hf_tryon.rendering.legs import compute_lap_mask
from hf_tryon.rendering.lower_body import Underlayer
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.seams import SHOULDER_Y_RANGE_CM, close_torso_gaps, compute_cap_weight, smooth_shoulders
from hf_tryon.rendering.skin import CONTEXT_CM, SkinLayer, blend_skin, join_limbs
from hf_tryon.warping.drape import WAISTBAND_SAG_CM
from hf_tryon.warping.torso_warp import TorsoWarp, sample_torso_panels

# The weights of the shading on the old top.
CLOTH_SHADING_WEIGHT = 0.6
OLD_FOLD_WEIGHT = 0.45  # in a clip, where they move with the body; in a photo they look like stains
SKIN_SHADING_WEIGHT = 0.6
LEARNED_SHADOW_FRACTION = 0.3  # of the contact shadows on generated skin, which the relighting model adds

MIN_RAISED_DEGREES, ARMPIT_RADIUS_CM = 40, 2.2  # of a bare arm, and of its bend into the torso
SHOULDER_LINE_RADIUS_CM = 1.4  # the tightest bend where generated skin meets that of a real neck or shoulder
NEAR_OLD_TOP_RANGE = 0.03, 0.15  # of the erased mask, blurred by that radius
SILHOUETTE_MARGIN_CM = 2
SILHOUETTE_RADIUS_CM, SILHOUETTE_LEVEL = 0.7, 0.55  # removes an old sleeve's wrinkles from it
YOKE_RANGE_CM = -4, -3  # from the base of the neck; skin above it is the jaw or an ear
MID_RISE_Y_CM = 39.5  # of a waistband that the old top hid, under a cropped top
LOW_RISE_Y_CM = 44
MAX_WAISTBAND_Y_CM = 51  # of low-rise trousers; the hips are never bared below it
MAX_MIDRIFF_CM = 4  # between a hem and a waistband below mid-rise
OPENING_HALF_WIDTH_CM = 11
WAISTBAND_ABOVE_HEM_CM = 6  # under any other top
BESIDE_NECK_RANGE_CM = 1, 2
BELOW_THROAT_Y_RANGE_CM = -4, -3
SHOULDER_LINE_Y_RANGE_CM = 5, 2
UPPER_CHEST_Y_RANGE_CM = 12, 11
ARMPIT_JOIN_Y_RANGE_CM = 16, 11
ARMPIT_JOIN_RANGE_CM = 4, 6  # from the neck
INNER_TOP_INSET_RANGE_CM = 1.5, 2.5  # from the torso's outline
MAX_INNER_OUTERWEAR_FRACTION = 0.5  # of an old top whose cuffs, hem and hood may show around new outerwear
ARM_SHADOW_Y_RANGE_CM = 14, 20  # above this, an arm and the chest are one surface
SLEEVE_ON_TORSO_SHADOW = 1.7  # the gap between two layers of cloth is the deepest shadow
SLEEVE_SHADOW_RANGE_CM = 2, 10  # below a joint, over which a sleeve's contact shadow fades in


class UpperBodyPass:
    """One rendering of `garment`, positioned by `warp`, on `body`. An `underlayer` replaces the lower clothes."""

    def __init__(
        self,
        body: Body,
        garment: UpperGarment,
        warp: TorsoWarp,
        shading: OutfitShading,
        appearance: SceneAppearance,
        underlayer: Underlayer | None = None,
    ) -> None:
        self.body = body
        self.garment = garment
        self.warp = warp
        self.shading = shading
        self.appearance = appearance
        self.underlayer = underlayer
        self.x, self.y = body.grid_cm.split(1)
        self.panel = sample_torso_panels(garment, warp, body.px_per_cm, shading.torso, shading.gathers)
        broad, folds = estimate_garment_shading(body, appearance.light)
        cloth_weight = 0 if garment.is_own else CLOTH_SHADING_WEIGHT
        self.cloth_shading = cloth_weight * (broad + OLD_FOLD_WEIGHT * appearance.is_video * folds)
        self.skin_shading = SKIN_SHADING_WEIGHT * broad
        canvas = Canvas.from_body(body, body.mattes)
        canvas = canvas if garment.is_outerwear or appearance.is_video else remove_thin_straps(canvas)
        mattes = canvas.mattes
        cloth_alpha = self.panel[3:4]
        if underlayer and underlayer.is_one_piece:  # a dress has no pocket for a hand
            cloth_alpha = cloth_alpha.maximum(underlayer.alpha)
        self.old_clothes = mattes.garment.maximum(underlayer.erased) if underlayer else mattes.garment
        old_clothes = None if appearance.is_video else self.old_clothes
        self.arms = compute_arm_layout(body, mattes, garment, shading, cloth_alpha, old_clothes)

        left, right = body.torso.neck[:, 0]
        self.neck_distance_cm = torch.maximum(left - self.x, self.x - right)
        beside_neck = linear_step(self.neck_distance_cm, *BESIDE_NECK_RANGE_CM)
        yoke = self.panel[4:] * beside_neck.maximum(linear_step(self.y, *BELOW_THROAT_Y_RANGE_CM))
        yoke *= linear_step(self.y - float(body.torso.neck[:, 1].mean()), *YOKE_RANGE_CM)
        shoulders = mattes.arms * yoke * (1 - self.arms.before_torso) * linear_step(self.y, 0, -1)
        shoulders *= bool(self.arms.sleeves)
        self.inner_top = self._find_inner_top(mattes) if garment.is_outerwear else None
        surfaces = self.panel[3:4] + self.arms.sleeve_alpha + self.arms.generated
        surfaces += 0 if self.inner_top is None else self.inner_top
        covered_arms = self.arms.covered.maximum(shoulders)
        self.canvas = erase_garment(canvas, surfaces, skin=mattes.skin * yoke, arms=covered_arms)
        if self.inner_top is not None:  # keeps the inner top's color spill
            self.canvas = replace(self.canvas, image=body.image)
        self.torso = self._compute_torso_mask()
        self._smooth_shoulder_line()

    def render_layers(self) -> RenderOutput:
        canvas, mattes, arms = self.canvas, self.canvas.mattes, self.arms
        layers, torso, chest, flat_chest = self._create_base_layers()
        arm_color, arm_alpha, arm_flatness = self._create_bare_arms(torso)
        layers.append(Layer(arm_color, arm_alpha, chest * linear_step(self.y, *ARM_SHADOW_Y_RANGE_CM)))
        flat_skin = flat_chest.lerp(arm_flatness, arm_alpha)
        shadow_receiver = (torso + arm_alpha + mattes.below_garment + mattes.skin).clamp_(max=1)
        shadow_receiver *= 1 - LEARNED_SHADOW_FRACTION * flat_skin
        if self.inner_top is not None:
            inner_color = inpaint_push_pull(canvas.image, linear_step(self.inner_top, 0.9, 1), canvas.stride)
            layers.append(Layer(inner_color.lerp_(canvas.image, linear_step(self.inner_top, 0, 0.5)), self.inner_top))
            shadow_receiver = shadow_receiver.maximum(self.inner_top)

        garment_layers, cloth = self._create_garment_layers(torso, arm_color, arm_alpha, shadow_receiver)
        occluder_layer, occluder = create_occluder_layer(canvas, mattes.occluder, cloth.maximum(chest), mattes.hair)
        layers += [*garment_layers, occluder_layer]

        cloth *= (1 - occluder) * (1 - arm_alpha * arms.before_sleeves)
        skin = flat_skin * (1 - cloth) * (1 - occluder)
        edited = canvas.erased * (1 - occluder)
        if self.inner_top is not None:
            skin, edited = (mask * (1 - self.inner_top) for mask in (skin, edited))
        image = composite_layers(canvas, canvas.image, layers)
        edited = edited.maximum(cloth + skin)
        rendering = RenderOutput(self.body, image, cloth, skin, edited, torch.zeros_like(cloth), mattes)
        return rendering if self.garment.is_own else self.appearance.camera.degrade_rendering(rendering)

    def _create_garment_layers(
        self, torso: Tensor, arm_color: Tensor, arm_alpha: Tensor, shadow_receiver: Tensor
    ) -> tuple[list[Layer | None], Tensor]:
        """Return the layers of the torso panel, the sleeves and the arms in front of each, and the mask of cloth."""
        canvas, arms = self.canvas, self.arms
        arms_in_front = arm_alpha * arms.before_torso
        arms_behind = arm_alpha - arms_in_front
        shoulders = torso * self.panel[4:].maximum(self.neck_distance_cm > 0)  # in profile, a cap is over the neck
        alpha = close_torso_gaps(canvas, self.panel[3:], arms.sleeves, shoulders, arm_alpha, arms_behind)
        if arms.sleeves:
            skin_behind = torso.maximum(arms_behind) * linear_step(self.y, *SHOULDER_Y_RANGE_CM)
        else:
            skin_behind = torso.maximum(arm_alpha)
        alpha, cap_alpha = smooth_shoulders(canvas, alpha, arms.sleeves, skin_behind, self.neck_distance_cm)
        torso_receiver = shadow_receiver * (1 - arms_in_front)
        if self.underlayer and self.underlayer.is_one_piece:
            torso_receiver *= 1 - self.underlayer.alpha
        layers = [
            self._create_cloth_layer(self.panel[:3], alpha, torso_receiver, FULL_WINDOW),
            create_foreground_layer(canvas, arm_color, arms_in_front, alpha),
        ]
        cloth = alpha * (1 - arms_in_front)
        for layer in self._create_sleeve_layers(torso, alpha, cap_alpha, shadow_receiver):
            layers.append(layer)
            accumulate_mask(cloth, layer.window, layer.alpha)
        if arms.sleeves:
            layers.append(create_foreground_layer(canvas, arm_color, arm_alpha * arms.before_sleeves, cloth))
        return layers, cloth

    def _find_inner_top(self, mattes: Mattes) -> Tensor:
        """Return the mask of the person's own top where outerwear leaves it visible: openings, and beyond its ends."""
        on_arm = linear_step(resize_image(self.body.segmentation.on_arm, self.x.shape[1:]), 0.4, 0.6)
        on_arm *= self.arms.before_torso
        torso_coverage = self.panel[4:]
        if not self.arms.sleeves:
            return mattes.garment * (1 - torso_coverage * self.panel[3:4] * (1 - on_arm))
        # Beside the torso and on the arms, the top would protrude around the outerwear's own outline.
        inside_cm = self.body.torso.compute_inside_distance(self.body.grid_cm, self.body.torso.sides)
        is_under_panel = self.panel[3:4] * linear_step(inside_cm, *INNER_TOP_INSET_RANGE_CM)
        coverage = (torso_coverage * (1 - is_under_panel)).lerp(self.arms.sleeve_coverage, on_arm)
        if self.body.segmentation.outerwear_fraction > MAX_INNER_OUTERWEAR_FRACTION:  # the new one replaces it
            coverage = coverage.maximum(on_arm + linear_step(inside_cm.minimum(self.warp.hem_cm - self.y), 0.5, 0))
        return mattes.garment * (1 - coverage.maximum(self.arms.generated_hands).clamp_(max=1))

    def _create_base_layers(self) -> tuple[list[Layer | None], Tensor, Tensor, Tensor]:
        """Replace the old top by the background, skin above the waistband and lower clothes below it.

        Returns:
            The layers, and three masks: the torso where the old top was, its bare part, and all flat skin.
        """
        canvas, mattes = self.canvas, self.canvas.mattes
        below_waistband_cm = self.y - interpolate_1d(self.x, TORSO_COLUMNS_CM, self._get_waistband())
        is_lower = canvas.threshold_distance(below_waistband_cm)
        chest = self.torso * (1 - is_lower)
        inside = cut_between_legs(canvas, self.body, self.torso)
        hips = (inside * is_lower).maximum(compute_lap_mask(self.body) * (1 - chest))
        clothes = (mattes.below_garment + hips).clamp_(max=1)
        uncovered = canvas.erased * (1 - self.panel[3:4])

        skin_layer, flat_skin = self._create_chest_layer(chest, clothes, uncovered)
        clothes_layer, hem_layer = self._create_clothes_layers(hips, clothes, uncovered, below_waistband_cm)
        exposed = uncovered * (1 - inside) * (1 - self.arms.generated) * (1 - self.arms.sleeve_alpha)
        background, shadow = inpaint_background(canvas, exposed, self.appearance)
        infill = Layer(composite_layers(canvas, background, [skin_layer, clothes_layer]), canvas.erased)
        real_skin = skin_layer and replace(skin_layer, alpha=mattes.skin[skin_layer.window])
        layers = [Layer(background, shadow), hem_layer, real_skin, infill]
        return layers, inside * canvas.erased, chest * canvas.erased, flat_skin

    def _compute_torso_mask(self) -> Tensor:
        """Return the mask of the unclothed torso and neck, where the new top may leave them visible."""
        canvas, mattes, torso = self.canvas, self.canvas.mattes, self.body.torso
        alpha, coverage = self.panel[3:].split(1)
        was_person = linear_step(canvas.blur(mattes.person, 0.5), 0.3, 0.5)
        above_armpits = linear_step(self.y, *UPPER_CHEST_Y_RANGE_CM)
        may_show = (was_person * (1 - coverage * (1 - alpha))).lerp_(torch.ones_like(alpha), above_armpits)
        inside = canvas.threshold_distance(torso.compute_inside_distance(canvas.grid_cm, torso.body_sides)) * may_show
        return inside * (self.y > min(self.body.skeleton.head_center[1], torso.neck[:, 1].min() - NECK_LENGTH_CM))

    def _smooth_shoulder_line(self) -> None:
        """Give the real and the generated skin of the neck and the shoulders one outline, without steps."""
        canvas, arms = self.canvas, self.arms
        if (crop := canvas.crop_around(self.y < SHOULDER_LINE_Y_RANGE_CM[0], 2 * SHOULDER_LINE_RADIUS_CM)) is None:
            return
        window, mattes = crop.window, crop.mattes
        generated = (self.torso + arms.generated + arms.hidden)[window] * crop.erased
        forearms = (arms.before_sleeves * (canvas.mattes.arms + arms.generated))[window]
        skin = (generated + mattes.skin + mattes.arms).clamp_(max=1) * (1 - forearms.clamp_(max=1))
        in_front = mattes.occluder + mattes.hair + forearms
        masks = torch.cat([skin, (skin + in_front).clamp_(max=1)])
        lower_bound, upper_bound = crop.round_mask(masks, SHOULDER_LINE_RADIUS_CM).split(1)
        weight = linear_step(crop.blur(crop.erased, SHOULDER_LINE_RADIUS_CM), *NEAR_OLD_TOP_RANGE)
        weight *= linear_step(crop.grid_cm[1:], *SHOULDER_LINE_Y_RANGE_CM) * linear_step(in_front, 0.1, 0)
        limit = 1 - weight * (1 - upper_bound)
        for mask in self.torso, arms.generated, canvas.mattes.skin, canvas.mattes.arms:
            mask[window] = mask[window].minimum(limit)
        accumulate_mask(self.torso, window, weight * lower_bound * (1 - self.panel[4:][window]))
        change = weight * (skin.clamp(lower_bound, upper_bound) - skin).abs_()
        accumulate_mask(canvas.erased, window, linear_step(crop.blur(change, 0.15), 0.02, 0.15))

    def _create_chest_layer(self, chest: Tensor, clothes: Tensor, uncovered: Tensor) -> tuple[Layer | None, Tensor]:
        """Return the layer of the real skin and the generated `chest`, and the mask of its flat skin."""
        skin = (self.canvas.mattes.skin + chest).clamp_(max=1)
        flat_skin = torch.zeros_like(skin)
        if (crop := self.canvas.crop_around(skin * uncovered, CONTEXT_CM)) is None:
            return None, flat_skin
        window = crop.window
        detail = self.shading.chest.sample(self.warp.points[window], crop.px_per_cm) + self.skin_shading[window]
        generated = chest[window] * uncovered[window]
        color, flatness = blend_skin(crop, crop.mattes.skin, generated, detail, self.appearance.skin)
        flat_skin[window] = flatness * crop.mattes.skin.lerp(skin[window] * (1 - clothes[window]), crop.erased)
        return Layer(color, skin[window], window=window), flat_skin

    def _create_clothes_layers(
        self, hips: Tensor, clothes: Tensor, uncovered: Tensor, below_waistband_cm: Tensor
    ) -> tuple[Layer | None, Layer | None]:
        """Return the layer of the lower `clothes`, extended over `hips`, and one that replaces the old hem's shadow."""
        if under := self.underlayer:  # its upper edge sags, so its color continues up to the hem
            gap = hips * linear_step(below_waistband_cm, 2 * WAISTBAND_SAG_CM, 1.8 * WAISTBAND_SAG_CM)
            color = inpaint_push_pull(under.color, linear_step(under.alpha, 0.9, 1), self.canvas.stride)
            return Layer(color.lerp_(under.color, under.alpha.maximum(1 - gap)), under.alpha.maximum(gap)), None
        if (crop := self.canvas.crop_around(clothes * uncovered, 3 * CONTEXT_CM)) is None:
            return None, None
        window = crop.window
        exposed = (hips * uncovered * self.canvas.mattes.garment)[window]
        color, shadow = inpaint_lower_clothes(
            crop, self.body, exposed, below_waistband_cm[window], self.shading.hips, self.appearance
        )
        return Layer(color, clothes[window], window=window), Layer(color, shadow, window=window)

    def _get_waistband(self) -> np.ndarray:
        """Return the y of the lower clothes' upper edge at `TORSO_COLUMNS_CM`."""
        waistband = self.body.torso.waistband
        if self.underlayer:
            return waistband
        midriff_cm = self.garment.torso_panels.hem.midriff_cm * (self.body.skeleton.seated_weight < 0.5)
        level = min(self.warp.hem_cm - WAISTBAND_ABOVE_HEM_CM, LOW_RISE_Y_CM)  # a slit must not bare the hips
        if midriff_cm:
            level = max(MID_RISE_Y_CM, self.warp.hem_cm + min(midriff_cm, MAX_MIDRIFF_CM))
        if self.garment.size_edit:  # a size that is too short must expose the midriff
            level = max(level, LOW_RISE_Y_CM - 2)
        if midriff_cm and np.median(waistband) > LOW_RISE_Y_CM:  # an open jacket hides the waistband only at the sides
            is_visible = (self.body.mattes.below_garment > 0.9) & (self.x.abs() < OPENING_HALF_WIDTH_CM)
            level = min(level, float(self.y.where(is_visible, level + WAISTBAND_SAG_CM).min()) - WAISTBAND_SAG_CM)
        if midriff_cm:  # the waistband is below any real midriff
            is_midriff = (self.body.mattes.skin > 0.9) & (self.x.abs() < OPENING_HALF_WIDTH_CM)
            level = max(level, min(float(self.y.where(is_midriff, level).max()), MAX_WAISTBAND_Y_CM))
        return np.minimum(waistband, level + WAISTBAND_SAG_CM * (1 - (TORSO_COLUMNS_CM / TORSO_COLUMNS_CM[-1]) ** 2))

    def _create_bare_arms(self, torso: Tensor) -> SkinLayer:
        """Return the real arms, joined to the generated ones."""
        canvas, mattes = self.canvas, self.canvas.mattes
        in_front = mattes.below_garment  # of the arm, or else the photo would show the arm there
        if self.underlayer:  # which may be wider than the lower garment in the photo
            old_clothes = sum_probabilities(self.body.segmentation.class_probabilities, "trousers", "skirt")
            in_front = in_front * resize_image(old_clothes, in_front.shape[1:]).maximum(1 - self.arms.before_torso)
        in_front = in_front.maximum(torso * (1 - self.arms.before_torso) * linear_step(self.y, *ARM_SHADOW_Y_RANGE_CM))
        generated = self.arms.generated * (1 - in_front) * (1 - mattes.skin * (1 - canvas.erased))
        is_raised = [measure_abduction_degrees(self.body.arm_joints[i], i) > MIN_RAISED_DEGREES for i in (0, 1)]
        if any(is_raised) and not self.arms.sleeves:  # such an arm joins the torso without a notch
            weight = linear_step(self.y, *ARMPIT_JOIN_Y_RANGE_CM) * torch.where(self.x < 0, is_raised[0], is_raised[1])
            weight *= linear_step(self.neck_distance_cm, *ARMPIT_JOIN_RANGE_CM)
            skin = (generated + mattes.arms + torso + mattes.skin).clamp_(max=1)
            armpit = canvas.round_mask(skin, ARMPIT_RADIUS_CM, 1.1 - 0.6 * weight)  # no fill at weight 0
            armpit *= linear_step(mattes.garment, 0, 0.5) * linear_step(self.panel[3:4], 1, 0.5)
            generated = generated.maximum(armpit * linear_step(torso, 1, 0.9))
        # An arm lies within the old silhouette. Only an old sleeve's outline, which is not the arm's, may be crossed.
        near_garment, near_arms = canvas.blur(torch.cat([mattes.garment, mattes.arms]), SILHOUETTE_MARGIN_CM).split(1)
        may_cross = linear_step(near_garment - near_arms, 0.02, 0.1).maximum(self.arms.was_sleeved)
        silhouette = mattes.person.maximum(self.old_clothes).maximum(may_cross)
        generated *= canvas.round_mask(silhouette, SILHOUETTE_RADIUS_CM, SILHOUETTE_LEVEL)
        generated = generated.maximum(self.arms.generated_hands)
        detail = self.arms.log_shading + self.skin_shading
        occluded = self.arms.generated * in_front * (1 - self.arms.generated_hands)
        arms = join_limbs(canvas, mattes.arms, generated, self.arms.hidden + occluded, detail, self.appearance.skin)
        return arms._replace(alpha=arms.alpha.minimum(1 - occluded * (1 - canvas.erased) + mattes.arms))

    def _create_sleeve_layers(
        self, torso: Tensor, torso_alpha: Tensor, cap_alpha: Tensor, shadow_receiver: Tensor
    ) -> list[Layer]:
        layers = []
        torso = (torso + self.canvas.mattes.skin) * linear_step(self.y, *ARM_SHADOW_Y_RANGE_CM)
        torso = (torso + self.canvas.mattes.below_garment + linear_step(self.panel[3:4], 0.8, 1)).clamp_(max=1)
        torso = torso.maximum(self.underlayer.alpha) if self.underlayer else torso
        for limb, pixels in self.arms.sleeves:
            window, alpha = limb.window, pixels[3:4]
            if limb.in_front < 1:
                is_behind = (1 - limb.in_front) * linear_step(limb.axial_position, 0, ARMPIT_POSITION_CM)
                alpha = alpha * (1 - torso[window] * is_behind)
            if not limb.is_forearm:
                cap_weight = compute_cap_weight(limb, torso_alpha[window], self.panel[4:][window])
                alpha = alpha * cap_weight * cap_alpha[window]
            joint_cm = ELBOW_CM if limb.is_forearm else 4  # no shadow where it continues the cloth above
            receiver = shadow_receiver[window].maximum(SLEEVE_ON_TORSO_SHADOW * torso_alpha[window])
            receiver *= linear_step(limb.axial_position - joint_cm, *SLEEVE_SHADOW_RANGE_CM)
            if not limb.is_forearm:  # a bare forearm in front of it is not in its shadow
                receiver *= 1 - self.arms.before_sleeves[window]
            layers.append(self._create_cloth_layer(pixels[:3], alpha, receiver, window))
        return layers

    def _create_cloth_layer(self, color: Tensor, alpha: Tensor, shadow_receiver: Tensor, window: Window) -> Layer:
        color = relight_color(
            color, self.cloth_shading[window], self.x[window], self.garment.light, self.appearance.light
        )
        return Layer(color, alpha, shadow_receiver, window)
