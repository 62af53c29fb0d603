"""Videos keep their orientation, colors, timing and audio sync, and are written atomically."""

import dataclasses
import resource
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from hf_tryon import TryOnError
from hf_tryon.media import VideoReader, VideoWriter
from tests.media.color_profiles import convert_to_display_p3

COLOR_CHART = (
    np.array([[(200, 30, 30), (30, 160, 60)], [(40, 60, 200), (235, 235, 235)]], np.uint8).repeat(24, 0).repeat(32, 1)
)
TIME_BASE = Fraction(1, 1000)
FRAME_TIMES_MS = range(0, 2000, 100)
BEEP_S = 1.0
X265_OPTIONS = {"x265-params": "log-level=none:bframes=0"}  # without B-frames, dts equals pts


def create_video(
    path, codec="libx264", rgb=COLOR_CHART, times_ms=FRAME_TIMES_MS, audio_codec=None, options=None, prepare=None
):
    """A still image whose last frame lasts 100 ms, with a beep at BEEP_S if `audio_codec` names a codec."""
    with av.open(str(path), "w", container_options=options or {}) as container:
        container.metadata["location"] = "+48.8577+002.2950/"
        video = container.add_stream(
            codec, rate=10, options={"crf": "10"} | (X265_OPTIONS if codec == "libx265" else {})
        )
        video.codec_context.height, video.codec_context.width = rgb.shape[:2]
        video.codec_context.time_base = TIME_BASE
        if prepare:
            prepare(video)
        packets = []
        if audio_codec:
            audio = container.add_stream(
                audio_codec, rate=48_000 if audio_codec == "libopus" else 44_100, layout="mono"
            )
            seconds = np.arange(2 * audio.codec_context.rate) / audio.codec_context.rate
            samples = np.where(seconds >= BEEP_S, 0.5 * np.sin(seconds * 6000), 0).astype(np.float32)
            beep = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            beep.sample_rate, beep.pts = audio.codec_context.rate, 0
            packets += audio.encode(beep) + audio.encode()
        video_packets = []
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts, frame.time_base = time_ms, TIME_BASE
            video_packets += video.encode(frame)
        for packet in video_packets + video.encode():
            packet.duration = 100
            if codec == "libx265":  # it may leave the decode time of a very short video unset
                packet.dts = packet.pts
            packets.append(packet)
        container.mux(packets)
    return path


def read_frames(path):
    with VideoReader(path) as reader:
        return list(reader)


def transcode_video(source, edit=lambda rgb: rgb, **time_range):
    output_path = source.with_name("result.mp4")
    with VideoReader(source, **time_range) as reader, VideoWriter(output_path, reader) as writer:
        for frame in reader:
            writer.write(dataclasses.replace(frame, rgb=edit(frame.rgb)))
    return output_path


def read_first_frame(path):
    with av.open(str(path)) as container:
        return next(container.decode(video=0)).to_ndarray(format="rgb24")


def get_color_error(a, b):
    """The largest difference at the middles of the four quarters."""
    assert a.shape == b.shape
    height, width = a.shape[:2]
    return np.abs(a.astype(int) - b)[height // 4 :: height // 2, width // 4 :: width // 2].max()


def find_beep_time(path):
    with av.open(str(path)) as container:
        for frame in container.decode(audio=0):
            samples = frame.to_ndarray()[0]
            loud = np.flatnonzero(np.abs(samples) > (0.2 if samples.dtype.kind == "f" else 6000))
            if loud.size:
                return frame.time + loud[0] / frame.sample_rate


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("Ma vidéo: 100%d.MP4", "libx264", None),
        ("phone.mov", "libx265", None),
        ("webcam.mkv", "libx264", None),
        ("browser.webm", "libvpx", {"live": "1"}),
    ],
)
def test_every_container_comes_back_as_mp4_for_browsers(tmp_path, name, codec, options):
    source = create_video(tmp_path / name, codec, options=options)
    assert VideoReader(source).frame_count == len(FRAME_TIMES_MS)
    result = transcode_video(source)
    with av.open(str(result)) as container:
        video = container.streams.video[0]
        assert (video.codec_context.name, video.codec_context.pix_fmt, video.frames) == (
            "h264",
            "yuv420p",
            len(FRAME_TIMES_MS),
        )
        assert not container.streams.audio
        assert "altered" in container.metadata["comment"] and "location" not in container.metadata
    assert result.read_bytes().index(b"moov") < result.read_bytes().index(b"mdat")
    assert get_color_error(read_first_frame(result), read_first_frame(source)) <= 3


def test_the_edited_pixels_are_written(tmp_path):
    result = transcode_video(create_video(tmp_path / "a.mp4"), edit=lambda rgb: COLOR_CHART[::-1])
    assert get_color_error(read_first_frame(result), COLOR_CHART[::-1]) <= 2


def test_full_range_colors_are_kept(tmp_path):
    source = create_video(tmp_path / "a.mkv", prepare=create_tag_setter(pix_fmt="yuvj420p"))
    assert get_color_error(read_first_frame(transcode_video(source)), COLOR_CHART) <= 3


def create_tag_setter(**colors):
    def prepare(video):
        for name, value in colors.items():
            setattr(video.codec_context, name, value)

    return prepare


def test_a_browsers_vp8_has_the_colors_that_its_container_states(tmp_path):
    frame = av.VideoFrame.from_ndarray(COLOR_CHART, format="rgb24")
    with av.open(str(tmp_path / "a.webm"), "w") as container:
        video = container.add_stream("libvpx", rate=10, width=64, height=48)
        create_tag_setter(colorspace=1, color_range=2)(video)
        container.mux(
            video.encode(frame.reformat(format="yuv420p", dst_colorspace=1, dst_color_range=2)) + video.encode()
        )
    assert get_color_error(read_frames(tmp_path / "a.webm")[0].rgb, COLOR_CHART) <= 4


def test_display_p3_is_converted(tmp_path):
    terracotta = np.full_like(COLOR_CHART, (200, 110, 80))
    as_p3 = create_tag_setter(color_primaries=12, color_trc=13, colorspace=5)
    source = create_video(tmp_path / "a.mov", rgb=convert_to_display_p3(terracotta), times_ms=[0], prepare=as_p3)
    assert get_color_error(read_frames(source)[0].rgb, terracotta) <= 4


def test_4k_keeps_its_size(tmp_path):
    large = COLOR_CHART.repeat(45, 0).repeat(60, 1)
    source = create_video(tmp_path / "a.mp4", rgb=large, times_ms=[0], prepare=create_tag_setter(colorspace=5))
    assert get_color_error(read_first_frame(transcode_video(source)), large) <= 4


def test_hdr_is_not_washed_out(tmp_path):
    as_hlg = create_tag_setter(pix_fmt="yuv420p10le", color_trc=18, color_primaries=9, colorspace=9)
    reference_white = np.full_like(COLOR_CHART, 191)  # HLG puts paper white at 75%
    assert (
        read_first_frame(
            transcode_video(create_video(tmp_path / "a.mov", "libx265", reference_white, [0], prepare=as_hlg))
        ).min()
        > 230
    )


@pytest.mark.parametrize("times_ms", [[0], [0, 33, 34, 100, 500, 517], [40, 140, 240]])
def test_timing_is_exact(tmp_path, times_ms):
    result = transcode_video(create_video(tmp_path / "a.mkv", times_ms=times_ms))
    frames = read_frames(result)
    assert [frame.time_s for frame in frames] == [time_ms / 1000 for time_ms in times_ms]
    assert frames[-1].duration_s == 0.1


def test_a_gif_keeps_its_frame_durations(tmp_path):
    first, *others = (Image.fromarray(np.roll(COLOR_CHART, shift, 1)) for shift in range(3))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=[50, 200, 900])
    frames = read_frames(transcode_video(tmp_path / "a.gif"))
    assert [(frame.time_s, frame.duration_s) for frame in frames] == [(0, 0.05), (0.05, 0.2), (0.25, 0.9)]
    assert get_color_error(frames[0].rgb, COLOR_CHART) <= 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_rotation_metadata_is_applied(tmp_path, degrees, mirrored):
    source = create_video(tmp_path / "a.mov", prepare=lambda video: video.set_display_rotation(degrees, hflip=mirrored))
    expected = np.rot90(COLOR_CHART, degrees // 90)[:, :: -1 if mirrored else 1]
    assert read_frames(source)[0].rgb.flags.c_contiguous
    assert get_color_error(read_frames(transcode_video(source))[0].rgb, expected) <= 4
    if not mirrored:
        assert get_color_error(cv2.VideoCapture(str(source)).read()[1][..., ::-1], expected) <= 4


def test_wide_pixels_keep_their_aspect_when_rotated(tmp_path):
    def set_anamorphic(video):
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)
        video.set_display_rotation(90)

    with av.open(str(transcode_video(create_video(tmp_path / "a.mov", prepare=set_anamorphic)))) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(3, 4)


def test_an_odd_size_gains_one_row_and_column(tmp_path):
    source = create_video(tmp_path / "a.webm", "libvpx", COLOR_CHART[:47, :63])
    assert read_frames(source)[0].rgb.shape == (47, 63, 3)
    assert get_color_error(read_first_frame(transcode_video(source)), COLOR_CHART) <= 4


@pytest.mark.parametrize(
    ("name", "codec", "audio_codec"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.mkv", "libx264", "aac"),
        ("a.mov", "libx264", "pcm_s16le"),
        ("a.mkv", "libx264", "mp3"),
        ("a.mp4", "libx264", "ac3"),
        ("a.mov", "libx264", "alac"),
        ("a.webm", "libvpx-vp9", "libopus"),
    ],
)
def test_audio_stays_in_sync(tmp_path, name, codec, audio_codec):
    source = create_video(tmp_path / name, codec, audio_codec=audio_codec)
    result = transcode_video(source)
    with av.open(str(result)) as container:
        audio = container.streams.audio[0]
        assert audio.codec_context.name == "aac"
        assert float(audio.duration * audio.time_base) == pytest.approx(2, abs=0.06)
    assert find_beep_time(result) - read_frames(result)[0].time_s == pytest.approx(
        find_beep_time(source) - read_frames(source)[0].time_s, abs=0.005
    )


def test_audio_with_a_repeated_timestamp_is_kept(tmp_path):
    source = tmp_path / "browser.mkv"
    with (
        av.open(str(create_video(tmp_path / "a.mkv", audio_codec="aac"))) as clean,
        av.open(str(source), "w") as container,
    ):
        streams = [container.add_stream_from_template(stream) for stream in clean.streams]
        for packet in clean.demux():
            if packet.size:
                if packet.stream.type == "audio" and 400 < packet.pts < 460:
                    packet.pts = packet.dts = 400
                packet.stream = streams[packet.stream.index]
                container.mux(packet)
    assert find_beep_time(transcode_video(source)) == pytest.approx(find_beep_time(source), abs=0.005)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_a_photo_is_not_a_video(tmp_path, suffix):
    Image.fromarray(COLOR_CHART).save(tmp_path / f"me.{suffix}")
    with pytest.raises(TryOnError, match=rf"me\.{suffix} is a photo"):
        VideoReader(tmp_path / f"me.{suffix}")


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.mp4", "", "is empty"),
        ("a.mp4", "some words", "is not an MP4"),
        ("a.txt", "some words", "is not an MP4"),
        ("a.ffconcat", "ffconcat version 1.0\nfile private.mp4\n", "is not an MP4"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nprivate.mp4\n#EXT-X-ENDLIST\n", "is not an MP4"),
    ],
)
def test_other_files_and_playlists_are_rejected(tmp_path, name, content, expected_message):
    create_video(tmp_path / "private.mp4")
    (tmp_path / name).write_text(content)
    with pytest.raises(TryOnError, match=f"{name} {expected_message}"):
        VideoReader(tmp_path / name)


@pytest.mark.parametrize("scheme", ["file:", "concat:", "cache:"])
def test_a_string_is_only_ever_a_path(tmp_path, scheme):
    with pytest.raises(TryOnError, match="No such file"):
        VideoReader(scheme + str(create_video(tmp_path / "a.mp4")))


def create_moving_video(path, options=None):
    """20 frames at 10 per second, with B-frames and a keyframe every 6. The top left pixel is 10 times the index."""
    frames = np.random.default_rng(0).integers(0, 256, (20, *COLOR_CHART.shape), np.uint8)
    frames[:, :32, :32] = np.arange(0, 200, 10)[:, None, None, None]
    if path.suffix == ".gif":
        first, *others = map(Image.fromarray, frames)
        first.save(path, save_all=True, append_images=others, duration=100)
        return path
    with av.open(str(path), "w", container_options=options or {}) as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48, options={"g": "6", "crf": "10"})
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
        container.mux(stream.encode())
    return path


def get_frame_indices(frames):
    return [round(frame.rgb[4:12, 4:12].mean() / 10) for frame in frames]


@pytest.mark.parametrize(
    ("name", "options", "kept_fraction"),
    [
        *(("a.mp4", options, kept) for options in (None, {"movflags": "+faststart"}) for kept in (0.02, 0.6, 0.97)),
        *(("a.gif", None, kept) for kept in (0.02, 0.6, 0.97)),
        *(("a.mkv", None, kept) for kept in (0.02, 0.6)),
    ],
)
def test_a_truncated_video_is_rejected(tmp_path, name, options, kept_fraction):
    source = create_moving_video(tmp_path / name, options)
    assert len(read_frames(source)) == 20
    source.write_bytes(source.read_bytes()[: int(kept_fraction * source.stat().st_size)])
    with pytest.raises(TryOnError, match=f"{name} is .*truncated"):
        transcode_video(source)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(("options", "kept_fraction"), [({"live": "1"}, 0.6), (None, 0.97)])
def test_a_matroska_file_whose_header_shows_no_truncation_is_read_to_its_end(tmp_path, options, kept_fraction):
    source = create_moving_video(tmp_path / "a.mkv", options)
    source.write_bytes(source.read_bytes()[: int(kept_fraction * source.stat().st_size)])
    indices = get_frame_indices(read_frames(source))
    assert indices[:8] == list(range(8)) and len(indices) < 20


@pytest.mark.parametrize(
    ("time_range", "expected_indices"),
    [
        ({"start": 0.8, "end": 1.5}, range(8, 15)),
        ({"start": 1.25}, range(13, 20)),
        ({"end": 0.25}, range(3)),
        ({"start": 0, "end": 60}, range(20)),
    ],
)
@pytest.mark.parametrize(("name", "options"), [("a.mp4", None), ("a.mkv", {"live": "1"}), ("a.gif", None)])
def test_start_and_end_select_frames(tmp_path, name, options, time_range, expected_indices):
    source = create_moving_video(tmp_path / name, options)
    assert VideoReader(source, **time_range).frame_count == len(expected_indices)
    frames = read_frames(transcode_video(source, **time_range))
    assert get_frame_indices(frames) == list(expected_indices)
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(len(frames)) / 10)


@pytest.mark.parametrize(("name", "audio_codec"), [("a.mp4", "aac"), ("a.mov", "pcm_s16le"), ("a.mkv", "libopus")])
def test_audio_is_trimmed_with_the_frames(tmp_path, name, audio_codec):
    source = create_video(tmp_path / name, audio_codec=audio_codec)
    expected_beep_s = find_beep_time(source) - read_frames(source)[7].time_s
    result = transcode_video(source, start=0.65, end=1.45)
    assert find_beep_time(result) - read_frames(result)[0].time_s == pytest.approx(expected_beep_s, abs=0.005)
    with av.open(str(result)) as container:
        assert container.duration / av.time_base == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("time_range", "expected_message"),
    [
        ({"start": 5}, "no frame from the start, 5 s, to its end. It lasts 2.00 s"),
        ({"start": 1, "end": 1}, "end, 1 s, must be later than the start, 1 s"),
        ({"end": 0}, "end, 0 s, must be later"),
        ({"start": -1}, "start=-1 is invalid"),
        ({"end": "1:30"}, "end='1:30' is invalid"),
        ({"start": float("nan")}, "start=nan is invalid"),
    ],
)
def test_an_invalid_time_range_is_rejected(tmp_path, time_range, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        VideoReader(create_video(tmp_path / "a.mp4"), **time_range)


@pytest.mark.parametrize(
    ("name", "codec", "height", "colorspace"),
    [("a.mp4", "libx264", 720, "ITU709"), ("a.mp4", "libx264", 576, "ITU601"), ("a.webm", "libvpx", 720, "ITU601")],
)
def test_an_untagged_video_is_decoded_as_players_do(tmp_path, name, codec, height, colorspace):
    expected = cv2.resize(COLOR_CHART, (height * 16 // 9, height), interpolation=cv2.INTER_NEAREST)
    planes = av.VideoFrame.from_ndarray(expected, "rgb24").reformat(format="yuv420p", dst_colorspace=colorspace)
    with av.open(str(tmp_path / name), "w") as container:
        stream = container.add_stream(codec, rate=10, width=planes.width, height=height)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.to_ndarray(), "yuv420p")) + stream.encode())
    assert get_color_error(read_frames(tmp_path / name)[0].rgb, expected) <= 4


@pytest.mark.parametrize("has_aac_stream", [False, True])
def test_an_audio_stream_without_a_decoder_is_skipped(tmp_path, has_aac_stream):
    source = tmp_path / "spatial.mov"
    with (
        av.open(str(create_video(tmp_path / "alac.mov", audio_codec="alac"))) as alac,
        av.open(str(create_video(tmp_path / "aac.mov", audio_codec="aac"))) as aac,
        av.open(str(source), "w") as container,
    ):
        inputs = [*alac.streams, *aac.streams.audio[:has_aac_stream]]
        outputs = {stream: container.add_stream_from_template(stream) for stream in inputs}
        for packet in [*alac.demux(), *aac.demux()]:
            if packet.size and packet.stream in outputs:
                packet.stream = outputs[packet.stream]
                container.mux(packet)
    source.write_bytes(source.read_bytes().replace(b"alac", b"apac"))  # Apple's spatial audio
    with VideoReader(source) as reader, VideoWriter(tmp_path / "result.mp4", reader) as writer:
        for frame in reader:
            writer.write(frame)
    assert len(read_frames(writer.path)) == len(FRAME_TIMES_MS)
    if has_aac_stream:
        assert not writer.warnings and find_beep_time(writer.path) == pytest.approx(BEEP_S, abs=0.03)
    else:
        assert "audio of spatial.mov cannot be decoded" in writer.warnings[0]


def test_only_an_earlier_result_is_replaced_by_default(tmp_path):
    source = create_video(tmp_path / "a.mp4")
    original = create_video(tmp_path / "result.mp4").read_bytes()
    with pytest.raises(TryOnError, match=r"result\.mp4 exists and is not a result"):
        transcode_video(source)
    assert (tmp_path / "result.mp4").read_bytes() == original
    (tmp_path / "result.mp4").unlink()
    transcode_video(source)
    assert len(read_frames(transcode_video(source, end=0.5))) == 5


@pytest.mark.parametrize("options", [None, {"live": "1"}])
def test_too_long_a_video_is_rejected_on_opening(tmp_path, options):
    with pytest.raises(TryOnError, match="limit of 60 minutes"):
        VideoReader(create_video(tmp_path / "a.webm", "libvpx", times_ms=[0, 3_700_000], options=options))


@pytest.mark.parametrize("size", [(8000, 5000), (60_000, 60_000)])
def test_too_large_a_frame_is_rejected_on_opening(tmp_path, size):
    Image.new("P", (8, 8)).save(tmp_path / "a.gif")
    small = (tmp_path / "a.gif").read_bytes()
    (tmp_path / "a.gif").write_bytes(small[:6] + struct.pack("<HH", *size) + small[10:])
    with pytest.raises(TryOnError, match="limit of 8K"):
        VideoReader(tmp_path / "a.gif")


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, GeneratorExit, RuntimeError])
def test_an_interruption_keeps_the_earlier_result(tmp_path, interruption):
    source, output_path = create_video(tmp_path / "a.mp4", audio_codec="aac"), tmp_path / "result.mp4"
    output_path.write_bytes(b"earlier")
    with pytest.raises(interruption), VideoReader(source) as reader, VideoWriter(output_path, reader, True) as writer:
        for frame in reader:
            writer.write(frame)
        raise interruption
    assert set(tmp_path.iterdir()) == {source, output_path} and output_path.read_bytes() == b"earlier"


@pytest.mark.parametrize("max_bytes", [0, 2000])
def test_a_full_disk_leaves_nothing(tmp_path, max_bytes):
    source = create_video(tmp_path / "a.mp4", audio_codec="aac")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        with pytest.raises(TryOnError, match=r"Cannot write .*result\.mp4: File too large"):
            transcode_video(source)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("a.mp4", "one of the inputs"), ("missing/b.mp4", "does not exist"), ("b.webm", "must end in")],
)
def test_a_bad_output_name_is_rejected(tmp_path, name, expected_message):
    with VideoReader(create_video(tmp_path / "a.mp4")) as reader, pytest.raises(TryOnError, match=expected_message):
        VideoWriter(tmp_path / name, reader)
