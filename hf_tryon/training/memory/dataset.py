"""Five-frame sequences (5, 12, H, W): target, rendered frame, masks (cloth, skin, edit) and original frame."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from hf_tryon.errors import TryOnError
from hf_tryon.examples import CLIP
from hf_tryon.media import Frame
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.resampling import create_unit_grid, resize_image, sample_image
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.fusion.crop_sampler import CropSampler
from hf_tryon.training.fusion.dataset import INPUT_CHANNELS, MASK_CHANNELS, PAIR_PX_PER_CM, TARGET_CHANNELS, PairDataset
from hf_tryon.training.media_dataset import MediaSource
from hf_tryon.training.trainer import Batch
from hf_tryon.video.tracking import Tracker, TrackingState

SEQUENCE_LENGTH, CROP_SIZE_PX, MARGIN_PX = 5, 96, 16
ORIGINAL_CHANNELS = slice(9, 12)
VIDEO_FRAME_COUNT, FRAME_RATE = 48, 24
VIDEO_FRACTION = 0.2  # of the paired samples
SOURCES_PER_VIDEO = 10  # limits the videos, which are slow to render
# The motion per frame, and the maximum displacement of the cloth between renderings.
SHIFT_PX, BEND_PX, SLIDE_PX = 0.6, 0.25, 2.4
FLUTTER_PX = 0.7  # of the original top, which moves independently of the body
CLOTH_FLICKER, SKIN_FLICKER = 0.015, 0.08  # standard deviations of the gain; the second applies to infill too


class SequenceSampler:
    """Draws from the animated stills of `pairs`, and from its videos and the bundled one after a real try-on."""

    def __init__(self, pairs: PairDataset, work_directory: Path) -> None:
        self.crops = CropSampler(pairs.load_pairs())
        user_videos = [source for source in pairs.sources if len(source) >= SEQUENCE_LENGTH]
        sources = [MediaSource(CLIP), *user_videos[: pairs.source_count // SOURCES_PER_VIDEO]]
        names = [f"{index}-{source.path.stem}" for index, source in enumerate(sources)]
        videos = load_or_compute_samples(
            work_directory, names, lambda index: _render_video(pairs, sources[index]), "Rendering videos"
        )
        self.videos = [video["frames"] for video in videos if video]

    def draw_paired(self, max_skip: int, random: np.random.Generator) -> Tensor:
        skips = random.integers(1, max_skip + 1, SEQUENCE_LENGTH)
        if self.videos and random.random() < VIDEO_FRACTION:
            return _crop_video(self.videos[random.integers(len(self.videos))], skips, random)
        return _animate_still(self.crops.draw_crop(CROP_SIZE_PX + 2 * MARGIN_PX, random), skips, random)

    def draw_unpaired(self, max_skip: int, random: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Return a sequence with another person's cloth, which has no target, and that cloth (3, H, W)."""
        target, garment_source = (self.crops.draw_crop(CROP_SIZE_PX + 2 * MARGIN_PX, random) for _ in range(2))
        original = target[TARGET_CHANNELS].clone()
        garment = garment_source[TARGET_CHANNELS] * garment_source[MASK_CHANNELS][:1]
        target[MASK_CHANNELS][:1] *= garment_source[MASK_CHANNELS][:1]
        target[TARGET_CHANNELS] = target[INPUT_CHANNELS] = target[INPUT_CHANNELS].lerp(
            garment_source[TARGET_CHANNELS], target[MASK_CHANNELS][:1]
        )
        sample = _animate_still(target, random.integers(1, max_skip + 1, SEQUENCE_LENGTH), random, original)
        return sample, garment[:, MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


def _animate_still(
    still: Tensor, skips: np.ndarray, random: np.random.Generator, original: Tensor | None = None
) -> Tensor:
    """Translate and bend the image over time.

    Within the edited region, each frame also gets a displacement, a brightness change and some rendering artifacts.
    """

    def draw_noise(channels: int, cells: int, deviation: float) -> Tensor:
        values = torch.from_numpy(random.normal(0, deviation, (SEQUENCE_LENGTH, channels, cells, cells))).float()
        return F.interpolate(values, (CROP_SIZE_PX, CROP_SIZE_PX), mode="bilinear", align_corners=True)

    def sample_at(layers: Tensor, offsets_px: Tensor) -> Tensor:
        pixels = create_unit_grid(CROP_SIZE_PX, CROP_SIZE_PX, layers.device) * CROP_SIZE_PX + MARGIN_PX + offsets_px
        points = pixels / layers.shape[2]
        return sample_image(layers.expand(SEQUENCE_LENGTH, -1, -1, -1), points, "bicubic").clamp_(0, 1)

    step_scales = torch.from_numpy(skips**0.7).float()[:, None, None, None]
    motion = (step_scales * (draw_noise(2, 1, SHIFT_PX) + draw_noise(2, 4, BEND_PX))).cumsum(0)
    motion -= motion.mean(0)
    steady = sample_at(torch.cat([still[TARGET_CHANNELS], F.avg_pool2d(still[MASK_CHANNELS][2:], 9, 1, 4)]), motion)
    target, edit_weight = steady[:, :3], linear_step(steady[:, 3:], 0.3, 0.9)
    slide = edit_weight * draw_noise(2, 3, random.uniform(0, SLIDE_PX))
    displaced = sample_at(still[: MASK_CHANNELS.stop], motion + slide)
    cloth, _, edited = displaced[:, MASK_CHANNELS].split(1, 1)
    artifacts = linear_step(draw_noise(1, 5, 1), 0.2, 0.8) * (1 - linear_step(F.avg_pool2d(cloth, 7, 1, 3), 0.7, 1))
    gain = 1 + edited * draw_noise(1, 5, SKIN_FLICKER).lerp(draw_noise(1, 2, CLOTH_FLICKER), cloth)
    rendered = (displaced[:, TARGET_CHANNELS].lerp(displaced[:, INPUT_CHANNELS], artifacts) * gain).clamp_(0, 1)
    rendered = target.lerp(rendered, linear_step(edited, 0, 0.2))
    flutter = edit_weight * draw_noise(2, 4, random.choice([0, FLUTTER_PX]))
    original_frames = sample_at(still[TARGET_CHANNELS] if original is None else original, motion + flutter)
    return torch.cat([target, rendered, displaced[:, MASK_CHANNELS], original_frames], 1)


def _crop_video(frames: Tensor, skips: np.ndarray, random: np.random.Generator) -> Tensor:
    times = (random.integers(len(frames)) + skips.cumsum()) % (2 * len(frames) - 2)
    selected = frames[np.minimum(times, 2 * len(frames) - 2 - times)]  # at its end a video plays backward
    edited_pixels = selected[0, MASK_CHANNELS][2].nonzero()
    center = (
        edited_pixels[random.integers(len(edited_pixels))] if len(edited_pixels) else torch.zeros(2, dtype=torch.long)
    )
    rows, columns = (
        (position + torch.arange(CROP_SIZE_PX) - CROP_SIZE_PX // 2).clamp(0, count - 1)
        for position, count in zip(center, frames.shape[2:], strict=True)
    )
    crop = selected[:, :, rows][..., columns] / 255
    return torch.cat([crop, crop[:, TARGET_CHANNELS]], 1)


def _render_video(pairs: PairDataset, source: MediaSource) -> Batch:
    """Dress the middle frames of a video in its own top, extracted from the middle frame."""
    pipe = pairs.pipe
    images = source.read_frames(max(0, (len(source) - VIDEO_FRAME_COUNT) // 2), VIDEO_FRAME_COUNT)
    frames = []
    tracker = Tracker(pipe.detector, max_intermediate_frame_count=0)
    state, size = TrackingState(), None
    with suppress(TryOnError):  # no person, or no top
        outfit = pipe.garment(images[len(images) // 2], "top")
        for index, pixels in enumerate(images):
            body = tracker.track_frame(state, Frame(pixels, index / FRAME_RATE, 1 / FRAME_RATE)).body
            if body is None:
                break
            rendering = render_outfit(body, outfit, SceneAppearance.from_image(pixels, body), pipe.learned_stages)
            masks, slices = torch.zeros(3, *pixels.shape[:2]), body.box.slices
            box_masks = torch.cat([rendering.cloth, rendering.skin, rendering.edited]).cpu()
            masks[:, *slices] = resize_image(box_masks, pixels[slices].shape[:2])
            result = rendering.paste_into(pixels)
            size = size or tuple(round(n * min(1, PAIR_PX_PER_CM / body.px_per_cm)) for n in pixels.shape[:2])
            layers = resize_image(torch.cat([to_tensor(pixels), to_tensor(result), masks]), size)
            frames.append((255 * layers.clamp(0, 1)).round().byte())
    return {"frames": torch.stack(frames)} if len(frames) >= SEQUENCE_LENGTH else {}
