"""The two ends of a video try-on: decoding the input, and encoding the rendered frames."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from hf_tryon.errors import create_no_person_error
from hf_tryon.keep_mask import read_keep_mask, restore_pixels
from hf_tryon.media import FilePath, Frame, ImageInput, VideoReader, VideoWriter
from hf_tryon.outputs import VideoStep
from hf_tryon.video.inference_state import VideoInferenceState
from hf_tryon.video.segments import OutputFrame


class Transcoder(ExitStack):
    """Opens the `VideoReader` of `clip` and the `VideoWriter` of `output`. Its generators may run on two threads."""

    def __init__(
        self, clip: FilePath, output: FilePath, start: float | None, end: float | None, overwrite: bool
    ) -> None:
        super().__init__()
        with ExitStack() as stack:  # closes the reader if the writer cannot be opened
            self.reader = stack.enter_context(VideoReader(clip, start, end))
            self.writer = stack.enter_context(VideoWriter(output, self.reader, overwrite))
            self.push(stack.pop_all())
        self._originals: deque[np.ndarray] = deque()

    def decode_frames(self) -> Iterator[Frame]:
        """Yield the input's frames, and hold each one's pixels until it is encoded."""
        for frame in self.reader:
            self._originals.append(frame.rgb)
            yield frame

    def encode_frames(
        self, outputs: Generator[OutputFrame, None, None], state: VideoInferenceState, keep_mask: ImageInput | None
    ) -> Iterator[VideoStep]:
        """Apply `keep_mask` to each of `outputs`, write it and yield it. Raise TryOnError if none was dressed."""
        mask = None
        dressed_count = 0
        with closing(outputs):
            for index, (frame, dressed) in enumerate(outputs):
                mask = mask if index else read_keep_mask(keep_mask, frame.rgb.shape)
                image = restore_pixels(frame.rgb, self._originals.popleft(), mask)
                self.writer.write(replace(frame, rgb=image))
                dressed_count += dressed
                warnings = state.tracking.warnings + state.outfit.warnings + self.writer.warnings
                yield VideoStep(index, self.reader.frame_count, image, dressed, warnings, dressed_count)
        if not dressed_count:
            raise create_no_person_error(self.reader.path.name, state.tracking.identity.who)
