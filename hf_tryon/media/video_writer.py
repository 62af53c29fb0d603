"""Encodes frames as an H.264 MP4 that browsers play, with the timing and audio of the source video."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import Self

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from hf_tryon.errors import TryOnError
from hf_tryon.media.audio import AudioMuxer
from hf_tryon.media.filesystem import FilePath, translate_write_errors, validate_output_path, write_file_atomically
from hf_tryon.media.video_reader import (
    ACCURATE_INTERPOLATION,
    Frame,
    VideoReader,
    open_container,
    translate_read_errors,
)

VIDEO_SUFFIXES = (".mp4",)
# Stored results are recognized by this comment, so it must not change.
SYNTHETIC_COMMENT = "Digitally altered: virtual try-on by hf-tryon"

# With B-frames, MP4 reports the wrong duration for a variable frame rate.
X264_OPTIONS = {"crf": "16", "preset": "veryfast", "bf": "0"}
ENCODER_THREAD_COUNT = 3  # each buffers frames, and the default follows the host's cores, not a container's quota


def validate_video_output(path: FilePath, inputs: Iterable[object] = (), overwrite: bool = False) -> None:
    """Raise TryOnError if `VideoWriter` would reject `path`, or if `path` is one of `inputs`."""
    validate_output_path(Path(path), VIDEO_SUFFIXES, _is_result_video, inputs, overwrite)


def _is_result_video(path: Path) -> bool:
    with suppress(av.FFmpegError), open_container(path) as container:
        return container.metadata.get("comment") == SYNTHETIC_COMMENT
    return False


class VideoWriter:
    """A context manager that writes a video. The file appears only if the block ends without an exception.

    Args:
        path: The output file, ending in .mp4.
        reader: The source of the frames, which provides the time base and the audio.
        overwrite: Whether to replace a file that is read-only or is not a result of hf-tryon.
    """

    def __init__(self, path: FilePath, reader: VideoReader, overwrite: bool = False) -> None:
        self.path = Path(path)
        validate_video_output(self.path, [reader.path], overwrite)
        self._reader = reader
        self._reformatter = VideoReformatter()
        self._pending_durations: deque[int] = deque()  # in ticks, of the frames in the encoder's buffer
        self._context = self._open_output()

    def __enter__(self) -> Self:
        self._context.__enter__()
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._context.__exit__(error_type, error, traceback)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences that name what the result lacks. Valid inside the `with` block."""
        return self._audio.warnings

    def write(self, frame: Frame) -> None:
        """Append `frame`. An odd width or height is padded by one replicated pixel, as 4:2:0 requires."""
        height, width = frame.rgb.shape[:2]
        padding = (0, height % 2), (0, width % 2), (0, 0)
        rgb = np.pad(frame.rgb, padding, "edge") if np.any(padding) else frame.rgb
        if not (codec := self._stream.codec_context).is_open:
            codec.height, codec.width = rgb.shape[:2]
            codec.sample_aspect_ratio = self._reader.pixel_aspect
        yuv_frame = self._reformatter.reformat(
            av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(rgb), format="rgb24"),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=ACCURATE_INTERPOLATION,
            threads=1,
        )
        time_base = self._reader.time_base
        yuv_frame.pts = round(frame.time_s / time_base)
        yuv_frame.time_base = time_base
        self._pending_durations.append(max(1, round(frame.duration_s / time_base)))
        with self._translate_errors():
            self._encode_frame(yuv_frame)
            self._audio.mux_until(frame.time_s)

    @contextmanager
    def _open_output(self) -> Iterator[None]:
        with translate_read_errors(self._reader.path):
            source = open_container(self._reader.path)
        with source, write_file_atomically(self.path) as temporary_path:
            self._output = av.open(str(temporary_path), "w", format="mp4", container_options={"movflags": "+faststart"})
            try:
                self._output.metadata["comment"] = SYNTHETIC_COMMENT
                self._stream = self._add_video_stream()
                self._audio = AudioMuxer(self._reader, source, self._output)
                yield
                if not self._stream.codec_context.is_open:
                    raise TryOnError(f"Cannot write {self.path}: there are no frames.")
                with self._translate_errors():
                    self._encode_frame(None)
                    self._audio.mux_until(math.inf)
                    self._output.close()
            finally:
                with suppress(av.FFmpegError):  # must not mask the exception that is propagating
                    self._output.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with translate_write_errors(self.path):
            try:
                yield
            except av.FFmpegError as error:  # only some subclasses are OSErrors
                raise OSError(error.errno, error.strerror) from error

    def _add_video_stream(self) -> av.VideoStream:
        stream = self._output.add_stream("libx264", rate=self._reader.rate, options=X264_OPTIONS)
        codec = stream.codec_context
        stream.time_base = codec.time_base = self._reader.time_base
        codec.pix_fmt = "yuv420p"
        codec.thread_type = "FRAME"
        codec.thread_count = ENCODER_THREAD_COUNT
        codec.colorspace = Colorspace.ITU709
        codec.color_range = ColorRange.MPEG
        codec.color_primaries = ColorPrimaries.BT709
        codec.color_trc = ColorTrc.BT709
        return stream

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        """Encode and mux `frame`. None flushes the encoder."""
        for packet in self._stream.encode(frame):
            packet.duration = self._pending_durations.popleft()
            self._output.mux(packet)
