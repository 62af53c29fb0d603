"""Propagation of rendered keyframes to intermediate frames, along the optical flow of the input frames.

Only edited pixels are propagated. Where a frame differs from the warped keyframes near the edit, the keyframes are
shown too: they can be slightly misaligned, but they never contain the old garment.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.masks import get_mask_bounds
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.ops.optical_flow import (
    MATCH_RESIDUAL,
    MISMATCH_RESIDUAL,
    FlowField,
    compute_color_difference,
    compute_gradients,
    warp_backward,
)
from hf_tryon.video.keyframes import KeyframeCrop

RIGIDITY_RADII_CM = 9, 3.5  # over which the flow is averaged on the torso, and on the limbs
FLOW_NOISE_PX, MAX_UPDATE_PX = 0.6, 0.5  # in a thumbnail
TRANSLATION_DAMPING = 0.3  # a squared gradient, in gray levels
GARMENT_CONFIDENCE = 0.3  # of the garment's own flow, where the input's flow has none
EDIT_MARGIN_PX = 2  # in a thumbnail, for dilation and interpolation
RIGID_RESIDUAL = 6  # gray levels; a pixel with a larger residual has not moved with the torso
MAX_MISALIGNED_CM2_PER_FRAME = 60  # a turn gives 100 to 300, and a walk below 45
PATTERN_SIGMA_CM = 1  # finer patterns do not count toward that area
CONFLICT_FADE_FRACTION = 0.35  # of the interval between two keyframes, for the cross-fade of pixels that differ


def propagate_keyframe(keyframe: KeyframeCrop, frame: np.ndarray, motion: FlowField) -> np.ndarray:
    """Render `frame`, (H, W, 3) uint8 RGB, from one `keyframe`. `motion` is the flow from `frame` to it."""
    parts = warp_backward(keyframe.torso, motion.flow), warp_backward(keyframe.limbs, motion.flow)
    flow = _denoise_flow(motion, keyframe, parts[0] * motion.confidence)
    flow = _merge_flows(motion, keyframe, _regularize_flow(flow, parts, motion.confidence, keyframe.px_per_cm))[0]
    edit, guard = warp_backward(keyframe.edit, flow), warp_backward(keyframe.guard, flow)
    cells = _find_edited_cells(edit, guard)
    gain = motion.estimate_exposure_change(keyframe.thumbnail, edit == 0)
    image = cv2.transform(keyframe.rendered.warp_backward(flow, cells), gain[:3, :3])
    return _composite_edit(frame, motion, cells, image, edit, guard)


class KeyframePair:
    """Two consecutive keyframes of a shot, both cropped to the box of the `earlier` one."""

    def __init__(self, earlier: KeyframeCrop, later: KeyframeCrop) -> None:
        self.earlier = earlier
        self.later = later
        self._garment_flow = earlier.estimate_garment_flow(later)
        colors = earlier.colors, warp_backward(later.colors, self._garment_flow)
        self._conflict = dilate_array((compute_color_difference(*colors) / MISMATCH_RESIDUAL - 1).clip(0, 1), 1)
        shapes = (cv2.GaussianBlur(image, (0, 0), PATTERN_SIGMA_CM * earlier.px_per_cm) for image in colors)
        is_misaligned = compute_color_difference(*shapes) > MISMATCH_RESIDUAL
        self._misaligned_cm2 = earlier.edit[is_misaligned].sum() / earlier.px_per_cm**2

    def interpolate_frames(
        self, frames: Sequence[np.ndarray], motions: Sequence[FlowField], progresses: Sequence[float]
    ) -> Iterator[np.ndarray]:
        """Render all `frames` between the keyframes, given their `motions` to `earlier` and their times in 0..1.

        Keyframes that the garment's flow does not align, as in a turn, would blend into a double image. Each frame is
        then rendered from only the keyframe whose input it resembles more.
        """
        is_aligned = self._misaligned_cm2 < MAX_MISALIGNED_CM2_PER_FRAME * (len(frames) + 1)
        later_motions: list[FlowField] = []  # of the last frames; each is the prior of the one before
        for motion in reversed(motions):
            later_motion = FlowField.from_thumbnails(
                motion.thumbnail, self.later.thumbnail, motion.box, *later_motions[:1]
            )
            if not is_aligned and later_motion.residual.mean() > motion.residual.mean():
                break
            later_motions.insert(0, later_motion)
        if is_aligned:
            return map(self._blend_keyframes, frames, motions, later_motions, progresses)
        earlier_count = len(frames) - len(later_motions)
        keyframes = [self.earlier] * earlier_count + [self.later] * len(later_motions)
        return map(propagate_keyframe, keyframes, frames, [*motions[:earlier_count], *later_motions])

    def _blend_keyframes(
        self, frame: np.ndarray, motion: FlowField, later_motion: FlowField, progress: float
    ) -> np.ndarray:
        """The garment moves linearly between the keyframes, plus the input's deviation from linear motion."""
        earlier, later = self.earlier, self.later
        parts = warp_backward(earlier.torso, motion.flow), warp_backward(earlier.limbs, motion.flow)
        backward = _denoise_flow(motion, earlier, parts[0] * motion.confidence)
        forward = _denoise_flow(later_motion, later, parts[0] * later_motion.confidence)
        deviation = (1 - progress) * backward + progress * forward
        confidence = np.minimum(motion.confidence, later_motion.confidence)
        garment_flow = _regularize_flow(deviation, parts, confidence, earlier.px_per_cm)
        garment_flow -= progress * warp_backward(self._garment_flow, motion.flow)
        backward, earlier_weight = _merge_flows(motion, earlier, garment_flow)
        garment_flow = garment_flow + warp_backward(self._garment_flow, garment_flow)
        forward, later_weight = _merge_flows(later_motion, later, garment_flow)
        weight = cv2.blur(progress * later_weight / ((1 - progress) * earlier_weight + progress * later_weight), (3, 3))
        fast_weight = ((weight - 0.5) / CONFLICT_FADE_FRACTION + 0.5).clip(0, 1)
        weight += warp_backward(self._conflict, backward) * (fast_weight - weight)
        edit = np.maximum(warp_backward(earlier.edit, backward), warp_backward(later.edit, forward))
        guard = np.maximum(earlier.guard, later.guard)
        cells = _find_edited_cells(edit, guard)
        images = earlier.rendered.warp_backward(backward, cells), later.rendered.warp_backward(forward, cells)
        return _composite_edit(frame, motion, cells, _blend_images(*images, weight[cells.slices]), edit, guard)


def _denoise_flow(motion: FlowField, keyframe: KeyframeCrop, torso_weight: np.ndarray) -> np.ndarray:
    """Refine the torso's translation with one Lucas-Kanade step, and suppress deviations from it within noise."""
    translation = (np.tensordot(torso_weight, motion.flow) / (torso_weight.sum() + 1e-3)).astype(np.float32)
    source, target = (
        cv2.blur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (3, 3))
        for image in (motion.thumbnail, keyframe.thumbnail)
    )
    gradients = np.stack(compute_gradients(source)).reshape(2, -1)
    uniform_flow = cv2.merge([np.full_like(source, component) for component in translation])
    error = (source - warp_backward(target, uniform_flow)).ravel()
    weighted = gradients * (torso_weight.ravel() / (1 + (error / RIGID_RESIDUAL) ** 2))
    damping = TRANSLATION_DAMPING * (torso_weight.sum() + 1)
    update = np.linalg.solve(weighted @ gradients.T + damping * np.eye(2), weighted @ error)
    deviation = motion.flow - uniform_flow
    squared_norm = cv2.transform(deviation * deviation, np.ones((1, 2)))
    gain = squared_norm / (squared_norm + FLOW_NOISE_PX**2)
    return cv2.add(_scale_flow(deviation, gain), (translation + update.clip(-MAX_UPDATE_PX, MAX_UPDATE_PX))[None])


def _scale_flow(flow: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Multiply `flow` (h, w, 2) by `factor` (h, w). Broadcasting over so short an axis is several times slower."""
    return flow * cv2.merge([factor, factor])


def _regularize_flow(
    flow: np.ndarray, parts: tuple[np.ndarray, np.ndarray], confidence: np.ndarray, px_per_cm: float
) -> np.ndarray:
    """Average `flow` within the torso and within the limbs, so that neither a hand nor a crease drags a print."""
    total, total_weight = np.zeros_like(flow), np.full_like(confidence, 1e-4)
    for mask, radius_cm in zip(parts, RIGIDITY_RADII_CM, strict=True):
        window = (round(radius_cm * px_per_cm) * 2 + 1,) * 2
        weight = mask * confidence + 1e-4
        flow_sum, weight_sum = (cv2.blur(cv2.blur(x, window), window) for x in (_scale_flow(flow, weight), weight))
        total += _scale_flow(flow_sum, (mask + 1e-4) / weight_sum)
        total_weight += mask + 5e-5
    return _scale_flow(total, 1 / total_weight)


def _merge_flows(motion: FlowField, keyframe: KeyframeCrop, garment_flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow to `keyframe`, which is `garment_flow` on the new garment and `motion` elsewhere, and its weight."""
    garment = warp_backward(keyframe.torso + keyframe.limbs, motion.flow)
    visible = np.minimum(garment, warp_backward(keyframe.unoccluded, garment_flow))
    flow = motion.flow + _scale_flow(garment_flow - motion.flow, visible)
    return flow, motion.confidence + GARMENT_CONFIDENCE * visible + 1e-3


def _blend_images(first: np.ndarray, second: np.ndarray, second_weight: np.ndarray) -> np.ndarray:
    weight = cv2.resize(second_weight, first.shape[1::-1])
    return cv2.blendLinear(first, second, 1 - weight, weight)


def _find_edited_cells(edit: np.ndarray, guard: np.ndarray) -> BoundingBox:
    """The box of thumbnail pixels outside which a frame is unchanged."""
    left, top, width, height = get_mask_bounds(edit + guard > 0)
    corners = np.array([[left, top], [left + width, top + height]])
    return BoundingBox.from_points(corners, EDIT_MARGIN_PX, edit.shape, alignment_px=1)


def _composite_edit(
    frame: np.ndarray, motion: FlowField, cells: BoundingBox, image: np.ndarray, edit: np.ndarray, guard: np.ndarray
) -> np.ndarray:
    """Blend `image`, which covers the box `cells` of the thumbnail masks `edit` and `guard`, into a copy of `frame`."""
    result = frame.copy()
    crop = result[motion.box.slices][cells.scale(motion.pixel_size).slices]
    edit, guard = edit[cells.slices], guard[cells.slices]
    difference = np.mean(cv2.split(cv2.resize(cv2.absdiff(crop, image), edit.shape[::-1])), 0, np.float32) / 255 * guard
    mismatch = ((difference - 2 * MATCH_RESIDUAL) / (MISMATCH_RESIDUAL - 2 * MATCH_RESIDUAL)).clip(0, 1)
    crop[:] = _blend_images(crop, image, np.maximum(edit, dilate_array(mismatch, 1)))
    return result
