"""Runs eight concurrent API clients on loopback. Checks that each gets its own results, and prints memory and disk use.

Run from the checkout: python -m benchmarks.visitors SECONDS [--stand-in] [--pause SECONDS]
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count, islice
from pathlib import Path

import numpy as np
from gradio_client import Client, handle_file

from benchmarks.app_process import connect_client, run_app_process
from hf_tryon.examples import CLIP, GARMENT, PERSON
from hf_tryon.media import VideoReader, VideoWriter, read_photo, write_photo

VISITOR_COUNT = 8
SAMPLE_COUNT = 10  # of memory and disk use
REQUESTS_PER_VIDEO = 4
VIDEO_FRAME_COUNT = 8
BRIGHTNESS_STEP = 0.05  # between the visitors' garment photos, so that their results differ
PIXEL_STRIDE = 4
MAX_MEAN_ERROR = 1  # in 8-bit levels


def request_pixels(client: Client, person_path: Path, garment_path: Path) -> np.ndarray:
    """Return the subsampled pixels of a photo's result, or of the last frame of a video's."""
    is_video = person_path.suffix == ".mp4"
    inputs = map(handle_file, (person_path, garment_path))
    path = Path(client.predict(*inputs, api_name="/video" if is_video else "/photo")[0])
    if is_video:
        with VideoReader(path) as reader:
            image = list(reader)[-1].rgb
    else:
        image = read_photo(path)
    path.unlink()
    return image[::PIXEL_STRIDE, ::PIXEL_STRIDE].astype(int)


def write_inputs(directory: Path) -> tuple[Path, list[Path]]:
    """Write a short video, and a garment photo for each visitor."""
    video_path = directory / "clip.mp4"
    with VideoReader(CLIP) as reader, VideoWriter(video_path, reader) as writer:
        for frame in islice(reader, VIDEO_FRAME_COUNT):
            writer.write(frame)
    garment_paths = [directory / f"{index}.jpg" for index in range(VISITOR_COUNT)]
    for index, path in enumerate(garment_paths):
        write_photo((read_photo(GARMENT) * (1 - BRIGHTNESS_STEP * index)).astype(np.uint8), path)
    return video_path, garment_paths


def measure_disk_bytes(directory: Path) -> int:
    total_bytes = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):
            total_bytes += path.stat().st_size
    return total_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--stand-in", action="store_true", help="use a fake pipeline, to load the app alone")
    parser.add_argument("--pause", type=float, default=0, help="seconds that a visitor waits between requests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, run_app_process(Path(name, "app"), options.stand_in) as (url, server):
        directory = Path(name)
        video_path, garment_paths = write_inputs(directory)
        with connect_client(url, directory) as client:
            expected_pixels = {
                person_path: [request_pixels(client, person_path, garment_path) for garment_path in garment_paths]
                for person_path in (PERSON, video_path)
            }
        start_s = time.monotonic()

        def run_visitor(index: int) -> list[bool]:
            """Return whether each result matched this visitor's expected one, better than any other visitor's."""
            matches = []
            with connect_client(url, directory / str(index)) as client:
                for request_index in count(index):
                    if time.monotonic() - start_s > options.seconds:
                        break
                    person_path = PERSON if request_index % REQUESTS_PER_VIDEO else video_path
                    pixels = request_pixels(client, person_path, garment_paths[index])
                    errors = [np.abs(pixels - expected).mean() for expected in expected_pixels[person_path]]
                    matches.append(np.argmin(errors) == index and errors[index] < MAX_MEAN_ERROR)
                    time.sleep(options.pause)
            return matches

        with ThreadPoolExecutor(VISITOR_COUNT) as executor:
            visitor_matches = executor.map(run_visitor, range(VISITOR_COUNT))
            print("seconds  memory MB  disk MB")
            for _ in range(SAMPLE_COUNT):
                time.sleep(options.seconds / SAMPLE_COUNT)
                memory_mb = server.memory_info().rss / 1e6
                disk_mb = measure_disk_bytes(directory / "app") / 1e6
                print(f"{time.monotonic() - start_s:7.0f}  {memory_mb:9.0f}  {disk_mb:7.1f}", flush=True)
            matches = [match for each in visitor_matches for match in each]
    print(f"{sum(matches)} of {len(matches)} results were the visitor's own")
    sys.exit(not all(matches))


if __name__ == "__main__":
    main()
