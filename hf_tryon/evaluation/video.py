"""Video quality, with and without each learned stage.

A video's top is swapped for another and then restored from its middle frame, so the video is its own ground truth.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.body_model import Body
from hf_tryon.errors import TryOnError
from hf_tryon.evaluation.image_metrics import (
    ReferenceMotion,
    compute_frechet_distance,
    compute_resnet_distance,
    compute_ssim,
    measure_detail,
)
from hf_tryon.garment.structures import Outfit
from hf_tryon.media import Frame, ImageInput
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.rendering.stages import STAGES, Stages
from hf_tryon.sizing.visualization import to_image_px
from hf_tryon.video.tracking import TrackingResult, TrackingState
from hf_tryon.video.video_predictor import VideoPredictor

FeatureExtractor = Callable[[Tensor], Tensor]
COMPARED_FRAME_COUNT = 6  # per video, for SSIM and the ResNet distance
MIN_TOP_DIFFERENCE = 12  # gray levels by which a pixel must have changed to count as part of the top
CHEST_GRID_CM = np.stack(np.meshgrid(np.arange(-9.0, 10), np.arange(8.0, 34)), -1)


def create_ablations(stages: Stages) -> dict[str, Stages]:
    """Return the variants to compare, by name: all of `stages`, each one omitted, and all omitted."""

    def omit_stages(*names: str) -> Stages:
        return Stages({name: model for name, model in stages.models.items() if name not in names})

    single_omissions = {f"no {name}": omit_stages(name) for name in STAGES}
    return {"all stages": stages, **single_omissions, "geometry": omit_stages(*STAGES)}


def evaluate_video(
    pipe: TryOnPipeline,
    videos: Iterable[Sequence[Frame]],
    garment: ImageInput,
    variants: Mapping[str, Stages],
    extract_features: FeatureExtractor,
    cycles: int = 3,
) -> dict[str, dict[str, float | None]]:
    """Return each variant's means over the videos, by JSON key of `hf-tryon eval video`.

    `cycles` frames of each video count toward "cts", the Cycle Transfer Score, which is None with fewer than two.
    """
    other_top = pipe.garment(garment, "top")
    scores = defaultdict(list)
    features = defaultdict(list)
    for frames in videos:
        case = _VideoCase(pipe, frames, other_top)
        for name, stages in variants.items():
            restored = case.restore_frames(stages)
            scores[name].append(case.compute_scores(restored))
            for cycled in case.run_cycles(restored, stages, cycles):
                features[name].append([extract_features(to_tensor(image)) for image in (case.person.image, cycled)])
    return {name: _summarize_scores(scores[name], features[name]) for name in variants}


def _summarize_scores(scores: list[dict[str, float]], feature_pairs: list[list[Tensor]]) -> dict[str, float | None]:
    means = {name: float(np.mean([values[name] for values in scores])) for name in scores[0]}
    feature_sets = [torch.stack(side) for side in zip(*feature_pairs, strict=True)]
    cts = compute_frechet_distance(*feature_sets) if len(feature_pairs) > 1 else None
    return {**means, "cts": cts, "cycles": len(feature_pairs)}


class _VideoCase:
    """One video with `other_top` swapped in. All images are uint8 RGB (H, W, 3)."""

    def __init__(self, pipe: TryOnPipeline, frames: Sequence[Frame], other_top: Outfit) -> None:
        self.pipe = pipe
        self.ground_truth = [frame.rgb for frame in frames]
        middle = self.ground_truth[len(frames) // 2]
        self.person = pipe.person(middle)
        self.top = pipe.garment(middle, "top")
        tracker = pipe.video_predictor.tracker
        results = list(tracker.track_frames(TrackingState(), frames))
        self.swapped = self._render_results(results, other_top, Stages())
        self.swapped_results = list(tracker.track_frames(TrackingState(), self.swapped))  # shared by all variants
        self.top_masks = list(map(_find_changed_pixels, [frame.rgb for frame in self.swapped], self.ground_truth))
        self.motion = ReferenceMotion.from_frames(self.ground_truth, self.top_masks)
        self.sampled_indices = _select_even_indices(len(frames), COMPARED_FRAME_COUNT)
        self.chests = {i: _locate_chest(result.body) for i, result in enumerate(results) if result.body}

    def restore_frames(self, stages: Stages) -> list[np.ndarray]:
        return [frame.rgb for frame in self._render_results(self.swapped_results, self.top, stages)]

    def _render_results(self, results: list[TrackingResult], outfit: Outfit, stages: Stages) -> list[Frame]:
        predictor = VideoPredictor(self.pipe.video_predictor.tracker, stages)
        state = predictor.init_state(outfit)
        state.tracking.queued_results += results
        return [frame for frame, _ in predictor.render_frames(state, [])]

    def compute_scores(self, restored: list[np.ndarray]) -> dict[str, Any]:
        """Compare `restored` with the ground truth.

        Returns:
            sharpness: The fine detail on the top, as a fraction of the ground truth's.
            temporal_error: In gray levels. `true_temporal_error` is the real video's, from noise and flow errors.
            arrival: 0 if the chest keeps the other top's colors, and 1 if it has the ground truth's.
        """
        pairs = [(to_tensor(restored[i]), to_tensor(self.ground_truth[i])) for i in self.sampled_indices]
        restored_detail = sum(map(measure_detail, restored, self.top_masks))
        true_detail = sum(map(measure_detail, self.ground_truth, self.top_masks))
        initial_error = self._measure_chest_error([frame.rgb for frame in self.swapped])
        return {
            "ssim": np.mean([compute_ssim(*pair) for pair in pairs]),
            "resnet_distance": np.mean([compute_resnet_distance(*pair) for pair in pairs]),
            "sharpness": restored_detail / max(true_detail, 1),
            "temporal_error": self.motion.compute_temporal_error(restored),
            "true_temporal_error": self.motion.compute_temporal_error(self.ground_truth),
            "arrival": 1 - self._measure_chest_error(restored) / max(initial_error, 1),
        }

    def run_cycles(self, restored: list[np.ndarray], stages: Stages, count: int) -> Iterator[np.ndarray]:
        """Dress the middle frame from `count` restored frames. Omit those in which no top is detected."""
        pipe = copy(self.pipe)
        pipe.learned_stages = stages
        for index in _select_even_indices(len(restored), count):
            with suppress(TryOnError):
                yield np.array(pipe.photo(self.person, restored[index], "top").image)

    def _measure_chest_error(self, frames: list[np.ndarray]) -> float:
        total = 0.0
        for index, (columns, rows) in self.chests.items():
            difference = cv2.absdiff(frames[index], self.ground_truth[index])
            total += float(cv2.remap(difference, columns, rows, cv2.INTER_LINEAR).sum())
        return total


def _find_changed_pixels(frame: np.ndarray, true_frame: np.ndarray) -> np.ndarray:
    is_changed = cv2.absdiff(frame, true_frame).max(2) > MIN_TOP_DIFFERENCE
    return cv2.dilate(is_changed.astype(np.uint8), np.ones((5, 5))) > 0


def _select_even_indices(length: int, count: int) -> list[int]:
    return sorted({int((index + 0.5) * length / count) for index in range(count)})


def _locate_chest(body: Body) -> np.ndarray:
    """Return the image columns and rows (2, h, w) of `CHEST_GRID_CM`."""
    return np.moveaxis(to_image_px(body, CHEST_GRID_CM), -1, 0).astype(np.float32)
