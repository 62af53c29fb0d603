"""Serves the app on the real `spaces` package until stdin closes. Run by test_zero_gpu, with SPACES_ZERO_GPU set."""

import os
import sys
import time
from pathlib import Path

sys.modules["torch"] = None  # with no torch, `spaces` forks its worker without initializing CUDA

from spaces_app import serve_app  # noqa: E402
from tests.app.fake_pipeline import FakePipeline  # noqa: E402


class SlowClosingPipeline(FakePipeline):
    """With `who=1`, a video runs until it is cancelled, and then blocks while the file `lock_path` exists."""

    def __init__(self, lock_path):
        super().__init__()
        self.lock_path = lock_path

    def video_steps(self, *arguments, who, **options):
        steps = super().video_steps(*arguments, **options)
        if who != 1:
            yield from steps
            return
        step = next(steps)
        try:
            while True:
                yield step
                time.sleep(0.1)
        finally:
            self.lock_path.touch()
            while self.lock_path.exists():
                time.sleep(0.1)


if __name__ == "__main__":
    with serve_app(SlowClosingPipeline(Path(sys.argv[1])), quiet=True) as app:
        print(app.local_url, flush=True)
        os.read(0, 1)  # `sys.stdin.read` would hold a lock that the forked worker needs
