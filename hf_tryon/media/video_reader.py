"""Decodes a video file into upright RGB frames."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, Interpolation, VideoReformatter

from hf_tryon.errors import TryOnError
from hf_tryon.media.filesystem import FilePath, create_decode_error, validate_input_file
from hf_tryon.media.image_io import INPUT_IMAGE_SUFFIXES

INPUT_VIDEO_SUFFIXES = (".mp4", ".mov", ".webm", ".mkv", ".gif")
MAX_FRAME_PIXELS = 8192 * 4320  # 8K
MAX_DURATION_S = 3600
MAX_VIDEO_BYTES = 8_000_000_000
DURATION_TOLERANCE_S = 0.5  # the duration in the header of a complete file may exceed that of its packets
DEFAULT_FRAME_RATE = 30

# Unlike a playlist, none of these containers can refer to another file or to a URL.
CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,gif", "protocol_whitelist": "file"}
# Opening a file decodes its first frame, and the frame size may change later. The margin is for decoder padding.
DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS * 5 // 4)}
GIF_TRAILER = b"\x00;"
STILL_IMAGE_BRANDS = ("heic", "heix", "mif1", "avif")  # image formats that use the MP4 container

HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
WIDE_GAMUT_PRIMARIES = (ColorPrimaries.SMPTE432, ColorPrimaries.BT2020)  # SMPTE 432 is Display P3
UNSPECIFIED_COLORSPACE = 2  # ITU-T H.273
MAX_SD_LINES = 576  # players decode larger untagged frames as BT.709

# FFmpeg's default conversion rounds down, which darkens a round trip.
ACCURATE_INTERPOLATION = (
    Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
)


@dataclass(frozen=True)
class Frame:
    """An (H, W, 3) uint8 image that is displayed from `time_s` for `duration_s`.

    `rgb` is rotated counterclockwise by `quarter_turns` from how a player displays it.
    """

    rgb: np.ndarray
    time_s: float
    duration_s: float
    quarter_turns: int = 0

    def rotate_to(self, quarter_turns: int) -> Self:
        if quarter_turns == self.quarter_turns:
            return self
        rgb = np.rot90(self.rgb, quarter_turns - self.quarter_turns).copy()
        return replace(self, rgb=rgb, quarter_turns=quarter_turns)


def open_container(path: Path) -> InputContainer:
    """Open a local file. FFmpeg never interprets an absolute path as a URL."""
    return av.open(str(path.absolute()), options=DECODER_OPTIONS, container_options=CONTAINER_OPTIONS)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Re-raise an FFmpeg error as a TryOnError that names `path`."""
    try:
        yield
    except av.FFmpegError as error:
        raise create_decode_error(path.name) from error


class VideoReader:
    """Iterates over the frames of a video. The constructor validates the file without decoding it.

    Args:
        path: An MP4, MOV, WebM, MKV or GIF file.
        start: Skip the frames that begin before this time, in seconds. The first remaining frame then has time_s=0.
        end: Skip the frames that begin at or after this time, in seconds.

    Attributes:
        frame_count: The number of selected frames.
        time_offset_s: The time in the file that corresponds to time_s=0.
        end_s: The time in the file at which the selection ends, or infinity if no frame follows it.
        time_base: The unit of the file's timestamps, in seconds.
        rate: The mean number of frames per second.
        pixel_aspect: The width of an upright pixel over its height. Valid once a frame has been read.
    """

    def __init__(self, path: FilePath, start: float | None = None, end: float | None = None) -> None:
        self.path = Path(path)
        _validate_time_range(start, end)
        validate_input_file(self.path, MAX_VIDEO_BYTES)
        with _open_video_file(self.path) as container, translate_read_errors(self.path):
            stream = _select_video_stream(container, self.path.name)
            self.time_base = Fraction(1) * (stream.time_base or 1)
            self.rate = Fraction(1) * (stream.average_rate or stream.guessed_rate or DEFAULT_FRAME_RATE)
            self.pixel_aspect = Fraction(1) * (stream.sample_aspect_ratio or 1)
            self._scan_packets(container, stream, start or -math.inf, end or math.inf)
            self._frames = self._decode_frames(stream.index)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.close()

    def __iter__(self) -> Iterator[Frame]:
        return self._frames

    def _scan_packets(self, container: InputContainer, stream: av.VideoStream, start_s: float, end_s: float) -> None:
        """Select frames by their packets, because a header may omit the duration or overstate it."""
        name = self.path.name
        frame_times_s = []
        duration_s = 0.0
        packet_index = 0
        self._first_packet_index = 0  # the last keyframe at or before start_s
        for packet in container.demux():
            if packet.is_corrupt:
                raise create_decode_error(name)
            is_video = packet.stream_index == stream.index
            if packet.pts is not None:
                time_s = float(packet.pts * packet.time_base)
                duration_s = max(duration_s, time_s + float((packet.duration or 0) * packet.time_base))
                if is_video and packet.is_keyframe and time_s <= start_s:
                    self._first_packet_index = packet_index
                if is_video and not packet.is_discard:
                    frame_times_s.append(time_s)
                    last_packet = packet
            packet_index += is_video
            if min(duration_s, end_s) - max(start_s, 0) > MAX_DURATION_S:
                raise TryOnError(f"{name} is longer than the limit of {MAX_DURATION_S // 60} minutes. Trim it.")
        if not frame_times_s or duration_s < (container.duration or 0) / av.time_base - DURATION_TOLERANCE_S:
            raise create_decode_error(name)
        # FFmpeg decodes an incomplete last frame of a GIF without an error.
        if container.format.name == "gif" and not bytes(last_packet).rstrip(b"\0\r\n").endswith(GIF_TRAILER):
            raise create_decode_error(name)
        selected_times_s = [time_s for time_s in frame_times_s if start_s <= time_s < end_s]
        if not selected_times_s:
            end_text = "its end" if end_s == math.inf else f"the end, {end_s:g} s"
            raise TryOnError(
                f"{name} has no frame from the start, {max(start_s, 0):g} s, to {end_text}. "
                f"It lasts {duration_s:.2f} s."
            )
        self.frame_count = len(selected_times_s)
        self._start_s = start_s
        self.time_offset_s = min(selected_times_s) if start_s > 0 else 0.0
        self.end_s = min((time_s for time_s in frame_times_s if time_s >= end_s), default=math.inf)

    def _decode_frames(self, stream_index: int) -> Generator[Frame, None, None]:
        with translate_read_errors(self.path), open_container(self.path) as container:
            stream = container.streams[stream_index]
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            codec.options = dict(DECODER_OPTIONS)
            container_color_tags = codec.colorspace, codec.color_range
            reformatter = VideoReformatter()
            offset_ticks = round(self.time_offset_s / self.time_base)
            ticks = None
            for frame in self._decode_selection(container, stream):
                if ticks is None:
                    size = frame.width, frame.height
                    display_matrix = _get_display_matrix(frame)
                    if _is_transposed(display_matrix):
                        self.pixel_aspect = 1 / self.pixel_aspect
                assert frame.pts is not None
                ticks = frame.pts if ticks is None else max(frame.pts, ticks + 1)  # browsers repeat timestamps
                if codec.name == "vp8":  # the bitstream has no color tags, so browsers put them in the container
                    frame.colorspace, frame.color_range = container_color_tags
                elif frame.colorspace == UNSPECIFIED_COLORSPACE and min(size) > MAX_SD_LINES:
                    frame.colorspace = Colorspace.ITU709
                rgb = _apply_display_matrix(_convert_to_rgb(reformatter, frame, *size), display_matrix)
                duration_s = frame.duration * self.time_base if frame.duration else 1 / self.rate
                yield Frame(rgb, float((ticks - offset_ticks) * self.time_base), float(duration_s))
            if ticks is None:
                raise create_decode_error(self.path.name)

    def _decode_selection(self, container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        for packet in islice(container.demux(stream), self._first_packet_index, None):
            for frame in stream.decode(packet):
                if frame.pts is None:
                    raise create_decode_error(self.path.name)
                time_s = float(frame.pts * self.time_base)
                if time_s >= self.end_s:
                    return
                if time_s < self._start_s:
                    continue
                if frame.is_corrupt:
                    raise create_decode_error(self.path.name)
                yield frame


def _validate_time_range(start: object, end: object) -> None:
    for name, value in (("start", start), ("end", end)):
        if value is not None and not (isinstance(value, Real) and float(value) >= 0):
            raise TryOnError(f"{name}={value!r} is invalid. Give a number of seconds from the beginning of the video.")
    if end is not None and end <= (start or 0):  # type: ignore[operator]
        raise TryOnError(f"The end, {end} s, must be later than the start, {start or 0} s.")


def _open_video_file(path: Path) -> InputContainer:
    photo_error = TryOnError(f"{path.name} is a photo, not a video. Use the photo try-on for it.")
    try:
        container = open_container(path)
    except av.FFmpegError as error:
        if path.suffix.lower() in INPUT_IMAGE_SUFFIXES and path.suffix.lower() != ".gif":
            raise photo_error from error
        raise TryOnError(
            f"{path.name} is not an MP4, MOV, WebM, MKV or GIF video, or is truncated. Export it as one."
        ) from error
    if container.metadata.get("major_brand") in STILL_IMAGE_BRANDS:
        container.close()
        raise photo_error
    return container


def _select_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    """The first video stream that is not cover art."""
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        raise TryOnError(f"{name} has no video stream that can be decoded. Export it as H.264 MP4.")
    width, height = streams[0].codec_context.width, streams[0].codec_context.height
    if width * height == 0:  # FFmpeg reports 0 for a size that it rejects
        raise TryOnError(f"{name} is damaged or truncated, or above the limit of 8K. Export it again.")
    if width * height > MAX_FRAME_PIXELS:
        raise TryOnError(f"{name} is {width}x{height}, above the limit of 8K. Scale it down.")
    return streams[0]


def _convert_to_rgb(reformatter: VideoReformatter, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
    is_hdr = frame.color_trc in HDR_TRANSFERS
    is_wide_gamut = is_hdr or frame.color_primaries in WIDE_GAMUT_PRIMARIES
    return reformatter.reformat(
        frame,
        width,
        height,
        "gbrp",  # FFmpeg computes the same values as for rgb24, in a third of the time; `to_ndarray` interleaves them
        interpolation=ACCURATE_INTERPOLATION,
        dst_color_trc=ColorTrc.BT709 if is_hdr else None,
        dst_color_primaries=ColorPrimaries.BT709 if is_wide_gamut else None,
        threads=1,
    ).to_ndarray()


def _get_display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """The (2, 2) rotation and flip that a player applies: displayed (x, y) = stored (x, y) @ matrix, up to scale."""
    data = frame.side_data.get("DISPLAYMATRIX")
    return np.eye(2) if data is None else np.frombuffer(bytes(data), np.int32).reshape(3, 3)[:2, :2]


def _is_transposed(matrix: np.ndarray) -> bool:
    return bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))


def _apply_display_matrix(rgb: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    if _is_transposed(matrix):
        rgb = rgb.swapaxes(0, 1)
        matrix = matrix[::-1]
    return np.ascontiguousarray(rgb[:: -1 if matrix[1, 1] < 0 else 1, :: -1 if matrix[0, 0] < 0 else 1])
