"""Wall-clock speed of a pipeline, and the time of each video stage."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import ResNetConfig, ResNetModel

from hf_tryon.catalogue.local_executor import RENDER_WORKER_COUNT
from hf_tryon.evaluation.call_counter import CallCounter
from hf_tryon.garment.structures import Outfit
from hf_tryon.live_session import LiveSession
from hf_tryon.media import Frame, VideoReader, VideoWriter
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.sizing.measurements import GarmentSize
from hf_tryon.video.prefetch import open_thread_pool
from hf_tryon.video.segments import propagate_keyframes
from hf_tryon.video.tracking import Tracker
from hf_tryon.video.video_predictor import VideoPredictor

BUFFERED_FRAME_COUNT = 48  # for the measurements without a codec
CATALOGUE_IMAGE_COUNT = 8
RESNET_RUN_COUNT = 7
MIRROR_SIZE = 1280, 720
SIZES = [GarmentSize(length=length, width=length - 18) for length in (70, 74, 78)]
# A child's peak memory starts at its parent's, so a small process launches the command.
MAX_RSS_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def time_photo(pipe: TryOnPipeline, person: Path, garment: Path, run_count: int = 3) -> dict[str, float]:
    """Each time is the median of `run_count` runs after one warm-up run."""
    measure_median = partial(_measure_median, run_count=run_count)
    outfit, prepared_person = pipe.garment(garment), pipe.person(person)
    targets = iter(SIZES[1:] * (run_count + 1))
    times = {
        "photo_s": measure_median(lambda: pipe.photo(person, garment)),
        "with_prepared_garment_s": measure_median(lambda: pipe.photo(person, outfit)),
        "with_both_prepared_s": measure_median(lambda: pipe.photo(prepared_person, outfit)),
        "further_size_s": measure_median(lambda: pipe.size(prepared_person, SIZES[0], next(targets))),
    }
    people = [prepared_person] * CATALOGUE_IMAGE_COUNT
    with open_thread_pool(RENDER_WORKER_COUNT) as executor:
        catalogue_s = _measure_seconds(lambda: list(executor.map(partial(pipe.photo, garment=outfit), people)))
    rate = round(CATALOGUE_IMAGE_COUNT / catalogue_s, 1)
    return {name: round(seconds, 3) for name, seconds in times.items()} | {"catalogue_images_per_s": rate}


def time_video(pipe: TryOnPipeline, video: Path, garment: Path) -> dict[str, object]:
    """File to file, including garment extraction."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.perf_counter()
        for step in pipe.video_steps(video, garment, Path(directory, "result.mp4")):
            if step.index == 0:
                first_frame_s = time.perf_counter() - start
        frame_s = (time.perf_counter() - start) / (step.index + 1)
    return {
        "size": "{1}x{0}".format(*step.image.shape),
        "frames": step.index + 1,
        "fps": round(1 / frame_s, 1),
        "resnet50_passes_a_frame": round(frame_s / _time_resnet50(), 2),
        "first_frame_s": round(first_frame_s, 2),
    }


def profile_video(pipe: TryOnPipeline, video: Path, garment: Path) -> dict[str, object]:
    """Time the codec, each stage and the live session on their own, and count a keyframe's calls to torch."""
    outfit = pipe.garment(garment)
    with tempfile.TemporaryDirectory() as directory:
        stage_times, keyframe_count = _time_stages(pipe, video, outfit, Path(directory, "result.mp4"))
    stage_times["extract"] = _measure_seconds(partial(pipe.garment, garment))
    frames, frame_count = _read_frames(video)
    session = LiveSession(pipe, outfit, clock=(frame.time_s for frame in frames).__next__)
    mirror_calls = (partial(session.dress, _letterbox_image(frame.rgb, MIRROR_SIZE)) for frame in frames)
    mirror_ms = 1000 * np.array([_measure_seconds(call) for call in mirror_calls])
    predictor = replace(pipe.video_predictor, tracker=Tracker(pipe.detector, max_intermediate_frame_count=0))
    every_frame_s = _measure_seconds(lambda: list(predictor.render_frames(predictor.init_state(outfit), frames)))
    return {
        "key_frames": keyframe_count,
        "codec_alone_fps": round(frame_count / (stage_times["decode"] + stage_times["encode"]), 1),
        "every_frame_rendered_fps": round(len(frames) / every_frame_s, 1),
        "mirror_720p_ms": {"mean": round(mirror_ms.mean(), 1), "p95": round(np.percentile(mirror_ms, 95), 1)},
        "stage_ms_a_frame": {name: round(1000 * seconds / frame_count, 1) for name, seconds in stage_times.items()},
        "calls_a_keyframe": _count_keyframe_calls(predictor, frames[:2], outfit),
    }


def time_command(command: str, source: Path, garment: Path, options: list[str]) -> dict[str, float]:
    """Seconds and peak memory of `hf-tryon COMMAND SOURCE GARMENT OPTIONS` in a new process. Needs POSIX."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "result.jpg" if command == "photo" else "result.mp4")
        arguments = [sys.executable, "-m", "hf_tryon.cli", command, str(source), str(garment), "-o", str(output)]
        start = time.perf_counter()
        max_rss = subprocess.check_output([sys.executable, "-c", MAX_RSS_SCRIPT, *arguments, *options])
        elapsed_s = time.perf_counter() - start
    peak_bytes = int(max_rss) * (1 if sys.platform == "darwin" else 1024)
    return {"cold_command_s": round(elapsed_s, 1), "peak_memory_gb": round(peak_bytes / 1e9, 2)}


def compare_devices(pipe: TryOnPipeline, reference: TryOnPipeline, video: Path, garment: Path) -> dict[str, float]:
    """Frame rates of both pipelines without a codec, and the largest mean difference between their frames."""
    frames, outputs, rates = _read_frames(video)[0], [], []
    for pipeline in (pipe, reference):
        predictor = pipeline.video_predictor
        state = predictor.init_state(pipeline.garment(garment))
        start = time.perf_counter()
        outputs.append([frame.rgb for frame, _ in predictor.render_frames(state, frames)])
        rates.append(round(len(frames) / (time.perf_counter() - start), 1))
    errors = [np.abs(actual.astype(np.int16) - expected).mean() for actual, expected in zip(*outputs, strict=True)]
    return {"fps_without_codec": rates[0], "cpu_fps_without_codec": rates[1], "grey_levels_apart": float(max(errors))}


def write_benchmark_video(source: Path, output: Path, size: tuple[int, int] | None, loop_count: int) -> None:
    """Write `source` `loop_count` times at 30 frames per second, scaled and padded to `size` (width, height) if any."""
    with av.open(str(output), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast", "crf": "16"})
        for _ in range(loop_count):
            with VideoReader(source) as reader:
                for frame in reader:
                    height, width = frame.rgb.shape[:2]
                    image = _letterbox_image(frame.rgb, size) if size else frame.rgb[height % 2 :, width % 2 :]
                    if not (codec := stream.codec_context).is_open:
                        codec.height, codec.width = image.shape[:2]
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")))
        container.mux(stream.encode())


@torch.inference_mode()
def _time_resnet50() -> float:
    """The seconds of one pass at 224x224 on the CPU: a unit that makes the figures of two machines comparable."""
    model = ResNetModel(ResNetConfig()).eval()
    return _measure_median(partial(model, torch.zeros(1, 3, 224, 224)), RESNET_RUN_COUNT)


def _count_keyframe_calls(predictor: VideoPredictor, frames: list[Frame], outfit: Outfit) -> dict[str, int]:
    """Count the calls for the last of `frames`. The earlier ones start the shot."""
    state = predictor.init_state(outfit)
    for frame in frames:
        with CallCounter() as counter:
            parsed = next(predictor.parse_frames(state, [frame]))
            predictor.refine_with_memory(state, predictor.fuse_content(predictor.warp_outfit(parsed)))
    return {"operators": counter.operator_count, "host_synchronizations": counter.synchronization_count}


def _time_stages(pipe: TryOnPipeline, video: Path, outfit: Outfit, output: Path) -> tuple[dict[str, float], int]:
    """The seconds of each stage when no stages overlap, and the number of keyframes."""
    cumulative_times = dict.fromkeys(["decode", "track", "render", "refine", "propagate", "encode"], 0.0)

    def time_items[T](name: str, items: Iterable[T]) -> Iterator[T]:
        start = time.perf_counter()
        for item in items:
            cumulative_times[name] += time.perf_counter() - start  # includes all earlier stages
            yield item
            start = time.perf_counter()

    predictor = pipe.video_predictor
    state = predictor.init_state(outfit)
    with VideoReader(video) as reader, VideoWriter(output, reader) as writer:
        parsed = time_items("track", predictor.parse_frames(state, time_items("decode", reader)))
        rendered = time_items("render", map(predictor.fuse_content, map(predictor.warp_outfit, parsed)))
        refined = time_items("refine", map(partial(predictor.refine_with_memory, state), rendered))
        outputs = time_items("propagate", propagate_keyframes(refined))
        list(time_items("encode", map(writer.write, (frame for frame, _ in outputs))))
    stage_times = np.diff([0, *cumulative_times.values()]).tolist()
    return dict(zip(cumulative_times, stage_times, strict=True)), state.tracking.keyframe_count


def _read_frames(video: Path) -> tuple[list[Frame], int]:
    """Frames from the middle of `video`, because many videos start without a person, and its frame count."""
    with VideoReader(video) as reader:
        start = max(0, (reader.frame_count - BUFFERED_FRAME_COUNT) // 2)
        return list(islice(reader, start, start + BUFFERED_FRAME_COUNT)), reader.frame_count


def _letterbox_image(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(ImageOps.pad(Image.fromarray(image), size, color="gray"))


def _measure_median(function: Callable[[], object], run_count: int) -> float:
    return statistics.median([_measure_seconds(function) for _ in range(run_count + 1)][1:])


def _measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
