"""Transfers a video's audio to the result as AAC, the only codec that every browser plays in MP4."""

import math
from collections.abc import Iterator
from itertools import chain

import av
from av.container import InputContainer, OutputContainer

from hf_tryon.media.video_reader import VideoReader, translate_read_errors

SAMPLE_RATE = 48_000
# At higher bit rates, FFmpeg's slower coders can loop forever on a tone that follows silence.
BIT_RATES = {"mono": "96k", "stereo": "192k"}


class AudioMuxer:
    """Muxes the main decodable audio stream of `source` into `output`, within the time range of `reader`.

    Attributes:
        warnings: Reports that `source` has audio, but none that can be decoded.
    """

    def __init__(self, reader: VideoReader, source: InputContainer, output: OutputContainer) -> None:
        self.warnings: tuple[str, ...] = ()
        self._reader = reader
        self._output = output
        self._packets: Iterator[av.Packet] = iter(())
        self._muxed_until_s = -math.inf
        candidates = (source.streams.best("audio"), *source.streams.audio)
        stream = next((item for item in candidates if isinstance(item, av.AudioStream) and item.codec_context), None)
        if stream is None:
            if source.streams.audio:
                self.warnings = (
                    f"The result is silent: the audio of {reader.path.name} cannot be decoded. Export it with AAC.",
                )
        elif stream.codec_context.name == "aac":
            self._packets = _copy_packets(self._demux_packets(source, stream), output.add_stream_from_template(stream))
        else:
            layout = "mono" if stream.codec_context.channels == 1 else "stereo"
            options = {"b": BIT_RATES[layout], "aac_coder": "fast"}
            output_stream = output.add_stream("aac", SAMPLE_RATE, options, layout=layout)
            self._packets = _transcode_packets(self._demux_packets(source, stream), stream, output_stream)

    def mux_until(self, time_s: float) -> None:
        """Mux the packets up to `time_s`. Interleaving them with the video keeps the muxer's buffer small."""
        while self._muxed_until_s < time_s:
            with translate_read_errors(self._reader.path):
                packet = next(self._packets, None)
            if packet is None:
                return
            self._muxed_until_s = float((packet.dts or 0) * packet.time_base)
            self._output.mux(packet)

    def _demux_packets(self, source: InputContainer, stream: av.AudioStream) -> Iterator[av.Packet]:
        """The packets that overlap the reader's time range, with timestamps relative to its start."""
        for packet in source.demux(stream):
            if packet.dts is None:  # the empty packet at the end of the stream
                continue
            if packet.dts * packet.time_base >= self._reader.end_s:
                return
            offset_ticks = round(self._reader.time_offset_s / packet.time_base)
            packet.pts = packet.dts = packet.dts - offset_ticks
            if offset_ticks == 0 or packet.dts + (packet.duration or 0) >= 0:
                yield packet


def _copy_packets(packets: Iterator[av.Packet], output_stream: av.AudioStream) -> Iterator[av.Packet]:
    ticks = None
    for packet in packets:
        assert packet.dts is not None
        ticks = packet.dts if ticks is None else max(packet.dts, ticks + 1)  # MP4 rejects a repeated timestamp
        packet.pts = packet.dts = ticks
        packet.stream = output_stream
        yield packet


def _transcode_packets(
    packets: Iterator[av.Packet], input_stream: av.AudioStream, output_stream: av.AudioStream
) -> Iterator[av.Packet]:
    for packet in chain(packets, [None]):  # None flushes the decoder
        for frame in input_stream.decode(packet):
            yield from output_stream.encode(frame)
    yield from output_stream.encode()
