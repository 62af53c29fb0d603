"""Pairs of a real image and the pipeline's rendering of it, cached on disk.

Each person is dressed in another top, parsed again, and dressed in their own top. The result has the pipeline's real
artifacts, and the original image is the target.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.body.illumination import Light, estimate_garment_shading
from hf_tryon.body.matting import Mattes
from hf_tryon.body.person_boxes import get_upper_body_box
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.body.segmentation import Region
from hf_tryon.errors import TryOnError
from hf_tryon.examples import GARMENT
from hf_tryon.garment.extraction import extract_worn_top
from hf_tryon.garment.structures import Outfit, UpperGarment
from hf_tryon.media import read_photo
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.conversion import to_array, to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.optical_flow import estimate_optical_flow, warp_backward
from hf_tryon.ops.resampling import create_unit_grid, resize_image
from hf_tryon.ops.tone_curve import apply_shading
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.fusion import create_body_guides
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.media_dataset import MediaSource, find_media_sources

# A pair is one uint8 tensor [16, H, W] with these channels.
TARGET_CHANNELS = slice(0, 3)
INPUT_CHANNELS = slice(3, 6)
MASK_CHANNELS = slice(6, 9)
GUIDE_CHANNELS = slice(9, 16)
PAIR_PX_PER_CM = 4.3  # finer images are reduced to this
PATCH_COUNT = 400  # of the parser
# The probability of each augmentation.
DARK_SKIN_PROBABILITY = 0.3
PLAIN_WALL_PROBABILITY = 0.15
LOW_RESOLUTION_PROBABILITY = 0.25
SHADING_REMOVAL_PROBABILITY = 0.4
WAISTBAND_OFFSET_CM = 2.5  # raises the waistband; otherwise the top is extended and no longer matches the target
ALIGNMENT_SIGMA_PX = 2
FRAMES_PER_PAIR = 30  # a video is sampled once per this many frames


class PairDataset:
    """Up to two pairs from each of `source_count` photos or video frames in `data_directory`."""

    def __init__(self, data_directory: Path, work_directory: Path, source_count: int, seed: int) -> None:
        self.sources = find_media_sources(data_directory)
        self.work_directory = work_directory
        self.source_count = source_count
        self.seed = seed
        self.data_directory = data_directory

    def load_pairs(self) -> list[Tensor]:
        """Return the pairs, computing those that `work_directory` lacks."""
        sources = self._select_sources()

        def compute_pairs(index: int) -> dict[str, Tensor]:
            with suppress(TryOnError):  # no person, or no top
                return dict(self._create_pairs(sources[index], np.random.default_rng([self.seed, index])))
            return {}

        names = [f"{self.seed}-{index}-{source.path.stem}" for index, source in enumerate(sources)]
        pairs = [
            pair
            for sample in load_or_compute_samples(self.work_directory, names, compute_pairs, "Making pairs")
            for _, pair in sorted(sample.items())
        ]
        if not pairs:
            raise TryOnError(
                f"No one in a top was found in {self.data_directory}. Give photos or clips of upright people."
            )
        return pairs

    @cached_property
    def pipe(self) -> TryOnPipeline:
        return TryOnPipeline.from_pretrained(skip=("flow", "fusion", "memory"))

    def _select_sources(self) -> list[MediaSource]:
        sources = [source for source in self.sources for _ in range(max(1, len(source) // FRAMES_PER_PAIR))]
        return [sources[i] for i in np.random.default_rng(self.seed).permutation(len(sources))[: self.source_count]]

    @cached_property
    def _covering_tops(self) -> list[UpperGarment]:
        """Long-sleeved tops to swap in: the bundled example's, in several colors."""
        pixels, _, body = self._parse_person(read_photo(GARMENT))
        images = body.image, body.image.flip(0) ** 0.7, body.image.mean(0).expand(3, -1, -1) ** 1.6, 1 - body.image / 2
        return [extract_worn_top(pixels, replace(body, image=image), GARMENT.name) for image in images]

    def _parse_person(self, pixels: np.ndarray) -> tuple[np.ndarray, Pose, Body]:
        pose = self.pipe.person(pixels).pose
        if (scale_factor := PAIR_PX_PER_CM / pose.px_per_cm) < 0.85:
            pixels = BoundingBox.from_shape(pixels.shape).crop_and_resize(
                pixels, round(scale_factor * pixels.shape[1]), round(scale_factor * pixels.shape[0])
            )
            pose = replace(pose, points=pose.points * scale_factor)
        return pixels, pose, self._parse_body(pixels, pose, get_upper_body_box(pose, pixels.shape))

    def _parse_body(self, pixels: np.ndarray, pose: Pose, box: BoundingBox) -> Body:
        return Body.from_class_probabilities(pixels, pose, box, self.pipe.parser(pixels, box, PATCH_COUNT, pose))

    def _create_pairs(self, source: MediaSource, random: np.random.Generator) -> Iterator[tuple[str, Tensor]]:
        """For a video, the top is extracted from another frame, as in the paper."""
        pixels, pose, body = self._parse_person(source.read_frames(int(random.integers(len(source))))[0])
        if len(source) > 1:
            source_pixels, _, source_body = self._parse_person(source.read_frames(int(random.integers(len(source))))[0])
        else:
            source_pixels, source_body = pixels, body = _replace_image(pixels, body, _augment_appearance(body, random))
        if random.random() < SHADING_REMOVAL_PROBABILITY:
            source_body = _remove_cloth_shading(source_pixels, source_body)
        own_top = extract_worn_top(source_pixels, source_body, source.path.name, keeps_pose=len(source) == 1)
        if random.random() < LOW_RESOLUTION_PROBABILITY:
            pixels, body = _replace_image(pixels, body, _reduce_resolution(body.image, random))
        covering_tops = self._covering_tops
        swapped = self._render_top(pixels, body, covering_tops[random.integers(len(covering_tops))]).paste_into(pixels)
        measured_body = self._parse_body(swapped, pose, body.box)
        waistband = np.minimum(measured_body.torso.waistband, body.torso.waistband - WAISTBAND_OFFSET_CM)
        measured_body = replace(measured_body, torso=replace(measured_body.torso, waistband=waistband))
        for name, target_body in (("measured", measured_body), ("aligned", _copy_body_shape(body, measured_body))):
            top = replace(
                own_top, light=replace(own_top.light, gradient=own_top.light.gradient + random.normal(0, 0.1))
            )
            rendering = self._render_top(swapped, target_body, top)
            yield name, pack_layers(_align_target(body.image, rendering.image), rendering)

    def _render_top(self, pixels: np.ndarray, body: Body, top: UpperGarment) -> RenderOutput:
        appearance = SceneAppearance.from_image(pixels, body)
        return render_outfit(body, Outfit("top", top), appearance, self.pipe.learned_stages)


def pack_layers(ground_truth: Tensor, rendering: RenderOutput) -> Tensor:
    masks = rendering.cloth, rendering.skin, rendering.edited
    layers = torch.cat(
        [ground_truth, rendering.image, *masks, create_body_guides(rendering.body, ground_truth.shape[1:])]
    )
    return (255 * layers.clamp(0, 1)).round().byte().cpu()


def _align_target(target: Tensor, rendered: Tensor) -> Tensor:
    """Warp `target` onto `rendered`. The model cannot move an outline, so it would learn to blur a displaced one."""
    pixels = to_array(target)
    flow = cv2.GaussianBlur(estimate_optical_flow(to_array(rendered), pixels), (0, 0), ALIGNMENT_SIGMA_PX)
    return to_tensor(warp_backward(pixels, flow, cv2.INTER_LANCZOS4), target.device)


def _replace_image(pixels: np.ndarray, body: Body, image: Tensor) -> tuple[np.ndarray, Body]:
    pixels = pixels.copy()
    pixels[body.box.slices] = to_array(image)
    return pixels, replace(body, image=to_tensor(pixels[body.box.slices], image.device))


def _augment_appearance(body: Body, random: np.random.Generator) -> Tensor:
    """Add dark skin and plain walls, which are rare in the street photos."""
    image, mattes = body.image, Mattes.from_body(body)
    if random.random() < DARK_SKIN_PROBABILITY:
        skin = (mattes.skin + mattes.arms + create_body_guides(body, image.shape[1:])[2:3]).clamp(max=1)
        darker = image ** random.uniform(1.1, 1.4) * random.uniform(0.45, 0.8)
        image = image.lerp(darker * image.new_tensor([1, 0.93, 0.88])[:, None, None], skin)
    if random.random() < PLAIN_WALL_PROBABILITY:
        slope = (
            (create_unit_grid(image.shape[1], image.shape[2], image.device) - 0.5).mul(random.normal(0, 0.06)).sum(0)
        )
        wall = image.new_tensor(random.uniform(0.6, 0.95) + random.normal(0, 0.015, 3))[:, None, None] + slope
        image = wall.clamp(0, 1).lerp(image, linear_step(gaussian_blur(mattes.person, 2), 0.5, 0.8))
    return image


def _remove_cloth_shading(pixels: np.ndarray, body: Body) -> Body:
    """Flatten a plain top, so that the model has to infer its shading from the pose."""
    broad_shading, fold_shading = estimate_garment_shading(body, Light.from_image(pixels, body))
    top = resize_image(body.segmentation.probabilities[None, Region.GARMENT], body.image.shape[1:])
    return replace(body, image=apply_shading(body.image, -top * (broad_shading + fold_shading)))


def _reduce_resolution(image: Tensor, random: np.random.Generator) -> Tensor:
    """Simulate a video that is less sharp than the garment photo."""
    scale_factor = random.uniform(0.5, 0.9)
    return resize_image(
        resize_image(image, (round(scale_factor * image.shape[1]), round(scale_factor * image.shape[2]))),
        image.shape[1:],
    )


def _copy_body_shape(true_body: Body, measured_body: Body) -> Body:
    """Return `measured_body` with the outline of `true_body`, so that the rendering aligns with the target."""
    first_arm, second_arm = (
        replace(arm, skin_fraction=measured_arm.skin_fraction, hand_in_top=measured_arm.hand_in_top)
        for arm, measured_arm in zip(true_body.arms, measured_body.arms, strict=True)
    )
    torso = replace(true_body.torso, waistband=measured_body.torso.waistband)
    return replace(measured_body, skeleton=true_body.skeleton, torso=torso, arms=(first_arm, second_arm))
