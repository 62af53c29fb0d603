"""Times a photo, all the sizes of a chart and a clip through the app's API, from upload to download, on loopback.

Run from the checkout: python -m benchmarks.app_speed [--person FILE] [--garment FILE] [--clip FILE]
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

from gradio_client import Client, handle_file

from benchmarks.app_process import connect_client, run_app_process
from hf_tryon import SizeChart
from hf_tryon.examples import CHART, CLIP, GARMENT, PERSON

POLL_INTERVAL_S = 0.01


def time_endpoint(client: Client, endpoint: str, paths: list[Path], run_count: int) -> tuple[float, float, dict]:
    """Return the median seconds to the first output and to the result, after a warm-up run, and the last report."""
    first_output_times_s = []
    total_times_s = []
    for _ in range(run_count + 1):
        start_s = time.perf_counter()
        job = client.submit(*map(handle_file, paths), api_name=endpoint)
        while not job.outputs() and not job.done():
            time.sleep(POLL_INTERVAL_S)
        first_output_times_s.append(time.perf_counter() - start_s)
        report = job.result()[-1]
        total_times_s.append(time.perf_counter() - start_s)
    return median(first_output_times_s[1:]), median(total_times_s[1:]), report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("person", PERSON), ("garment", GARMENT), ("clip", CLIP)):
        parser.add_argument(f"--{name}", type=Path, default=default)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        run_app_process(Path(directory)) as (url, _),
        connect_client(url, Path(directory)) as client,
    ):
        _, total_s, _ = time_endpoint(client, "/photo", [options.person, options.garment], options.runs)
        print(f"photo: {total_s:.2f} s")
        _, total_s, _ = time_endpoint(client, "/size", [options.person, CHART], options.runs)
        print(f"{len(SizeChart.read(CHART))} sizes: {total_s:.2f} s")
        first_s, total_s, report = time_endpoint(client, "/video", [options.clip, options.garment], options.runs)
        frame_rate = report["frames"] / total_s
        print(f"clip: first frame {first_s:.2f} s; {report['frames']} frames {total_s:.2f} s, {frame_rate:.1f} fps")


if __name__ == "__main__":
    main()
