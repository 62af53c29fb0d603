"""Images in any supported form decode to the same pixels; results are atomic, marked and free of camera metadata."""

import errno
import io
import pickle
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from hf_tryon import TryOnError
from hf_tryon.media import (
    IMAGE_SUFFIXES,
    SyntheticImage,
    get_source_name,
    read_cutout,
    read_photo,
    validate_image_output,
    write_photo,
)
from tests.media.color_profiles import DISPLAY_P3, convert_to_display_p3, create_cmyk_profile
from tests.media.sample_images import GRADIENT, HEIC_DIRECTORY, LARGE_GRADIENT


def get_mean_error(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()


def encode_gradient(image_format):
    data = io.BytesIO()
    Image.fromarray(GRADIENT).save(data, image_format)
    return data.getvalue()


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "avif", "tiff", "bmp"])
def test_every_format_gives_a_writable_rgb_array(tmp_path, suffix):
    path = tmp_path / f"Été à la plage.{suffix}"
    Image.fromarray(GRADIENT).save(path, **({} if suffix == "tiff" else {"quality": 95}))
    rgb = read_photo(str(path))
    assert rgb.dtype == np.uint8 and rgb.flags.writeable
    assert get_mean_error(rgb, GRADIENT) < 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tiff"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(
        enumerate(
            [
                GRADIENT,
                GRADIENT[:, ::-1],
                GRADIENT[::-1, ::-1],
                GRADIENT[::-1],
                GRADIENT.swapaxes(0, 1),
                np.rot90(GRADIENT),
                GRADIENT[::-1, ::-1].swapaxes(0, 1),
                np.rot90(GRADIENT, -1),
            ],
            start=1,
        )
    ),
)
def test_every_exif_orientation_is_decoded_upright(tmp_path, orientation, stored, suffix):
    path, exif = tmp_path / f"turned.{suffix}", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored).save(path, exif=exif, **({} if suffix == "tiff" else {"quality": 95}))
    assert get_mean_error(read_photo(path), GRADIENT) < 2
    with Image.open(path) as image:
        assert get_mean_error(read_photo(image), GRADIENT) < 2


def test_faulty_exif_does_not_prevent_decoding(tmp_path):
    tags = struct.pack("<HHI4sHHI4s", 274, 3, 1, b"\6", 282, 2, 4, b"dpi")  # the second should be a number
    Image.fromarray(np.rot90(GRADIENT)).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    Image.fromarray(GRADIENT).save(tmp_path / "a.png", exif=b"Exif\0\0and then junk")
    assert get_mean_error(read_photo(tmp_path / "a.jpg"), GRADIENT) < 2
    assert get_mean_error(read_photo(tmp_path / "a.png"), GRADIENT) == 0


@pytest.mark.parametrize("name", ["portrait.heic", "mirrored.heic"])
def test_heic_is_decoded_upright_and_in_srgb(name):
    assert get_mean_error(read_photo(HEIC_DIRECTORY / name), LARGE_GRADIENT) < 2
    with Image.open(HEIC_DIRECTORY / name) as image:  # as the app's upload does
        assert get_mean_error(read_photo(image), LARGE_GRADIENT) < 2


@pytest.mark.parametrize("byte_count", [100, -400], ids=["header", "last tiles"])
def test_a_truncated_heic_is_rejected(tmp_path, byte_count):
    (tmp_path / "IMG_1.HEIC").write_bytes((HEIC_DIRECTORY / "portrait.heic").read_bytes()[:byte_count])
    with pytest.raises(TryOnError, match=r"IMG_1\.HEIC is .*truncated"):
        read_photo(tmp_path / "IMG_1.HEIC")


def test_a_heic_with_an_invalid_metadata_type_is_decoded(tmp_path):
    data = (HEIC_DIRECTORY / "portrait.heic").read_bytes()
    (tmp_path / "a.heic").write_bytes(data.replace(b"Exif", b"\xff\xfe\xfd\xfc", 1))
    assert get_mean_error(read_photo(tmp_path / "a.heic"), LARGE_GRADIENT) < 2


def test_too_large_a_heic_is_rejected_from_the_header(tmp_path):
    data = (HEIC_DIRECTORY / "portrait.heic").read_bytes()
    size = b"ispe" + struct.pack(">III", 0, *LARGE_GRADIENT.shape[:2])
    (tmp_path / "a.heic").write_bytes(data.replace(size, b"ispe" + struct.pack(">III", 0, 12_000, 16_000)))
    with pytest.raises(TryOnError, match="80 megapixels"):
        read_photo(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif"])
def test_display_p3_becomes_srgb(tmp_path, suffix):
    Image.fromarray(convert_to_display_p3(LARGE_GRADIENT)).save(
        tmp_path / f"a.{suffix}", icc_profile=DISPLAY_P3, quality=100
    )
    assert (
        get_mean_error(read_photo(tmp_path / f"a.{suffix}"), LARGE_GRADIENT)
        < 2
        < get_mean_error(convert_to_display_p3(LARGE_GRADIENT), LARGE_GRADIENT) / 2
    )


def test_a_cmyk_profile_is_applied(tmp_path):
    ink = 90, 160, 210
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "a.jpg", icc_profile=create_cmyk_profile(cyan=ink))
    assert np.abs(read_photo(tmp_path / "a.jpg") - np.array(ink)).max() <= 3


def test_a_broken_color_profile_is_ignored(tmp_path):
    Image.fromarray(GRADIENT).save(tmp_path / "a.png", icc_profile=b"not a profile")
    assert get_mean_error(read_photo(tmp_path / "a.png"), GRADIENT) == 0


@pytest.mark.parametrize(("mode", "suffix"), [("L", "png"), ("1", "png"), ("P", "gif"), ("CMYK", "tiff")])
def test_other_color_modes(tmp_path, mode, suffix):
    image = Image.fromarray(GRADIENT).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    assert get_mean_error(read_photo(tmp_path / f"a.{suffix}"), np.asarray(image.convert("RGB"))) == 0


@pytest.mark.parametrize("channels", [[0], [2, 1, 0]], ids=["gray", "color"])
@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_sixteen_bits_are_scaled_not_clipped(tmp_path, suffix, channels):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), GRADIENT[..., channels].astype(np.uint16) * 257)
    assert (read_photo(tmp_path / f"a.{suffix}") == GRADIENT[..., channels[::-1]]).all()


def test_floats_run_from_zero_to_one(tmp_path):
    Image.fromarray(GRADIENT[..., 0] / np.float32(255)).save(tmp_path / "a.tiff")
    assert (read_photo(tmp_path / "a.tiff") == GRADIENT[..., :1]).all()


def test_48_megapixels(tmp_path):
    Image.new("L", (8064, 6048), 90).save(tmp_path / "a.jpg")
    assert read_photo(tmp_path / "a.jpg").shape == (6048, 8064, 3)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_becomes_white(tmp_path, mode):
    black = np.zeros((4, 4, 4), np.uint8)
    black[2:, :, 3] = 255
    Image.fromarray(black).convert(mode).save(tmp_path / "cutout.png")
    rgb = read_photo(tmp_path / "cutout.png")
    assert (rgb[:2] == 255).all() and (rgb[2:] == 0).all()
    assert np.array_equal(read_cutout(tmp_path / "cutout.png")[1], black[..., 3])


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_an_opaque_image_has_no_alpha(mode):
    rgb, alpha = read_cutout(Image.fromarray(GRADIENT).convert(mode))
    assert np.array_equal(rgb, GRADIENT) and alpha is None


def test_an_array_is_copied():
    rgb = read_photo(GRADIENT[:, ::-1])
    assert np.array_equal(rgb, GRADIENT[:, ::-1]) and not np.shares_memory(rgb, GRADIENT)


@pytest.mark.parametrize(
    "image", [GRADIENT / 255, GRADIENT.transpose(2, 0, 1), GRADIENT[0, 0], GRADIENT[:0], None, b"bytes"]
)
def test_other_objects_are_rejected(image):
    with pytest.raises(TryOnError):
        read_photo(image)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is empty"),
        (b"some words", "is not a JPEG"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "is not a JPEG"),
        (encode_gradient("JPEG")[:-100], "truncated"),
        (encode_gradient("PNG")[:-60], "truncated"),
        (encode_gradient("WEBP")[:-60], "truncated"),
        (encode_gradient("AVIF")[:-60], "truncated"),
        (encode_gradient("PNG")[:20], "truncated"),
    ],
    ids=["empty", "text", "postscript", "jpeg", "png", "webp", "avif", "header"],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, expected_message):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(TryOnError, match=rf"bad\.jpg .*{expected_message}"):
        read_photo(tmp_path / "bad.jpg")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_too_many_pixels_are_rejected_from_the_header(tmp_path, side):
    png = encode_gradient("PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "huge.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(TryOnError, match=r"huge\.png .*80 megapixels"):
        read_photo(tmp_path / "huge.png")


def test_a_string_is_only_ever_a_path(tmp_path):
    Image.fromarray(GRADIENT).save(tmp_path / "a.png")
    with pytest.raises(TryOnError, match="No such file"):
        read_photo((tmp_path / "a.png").as_uri())
    with pytest.raises(TryOnError, match="not a file"):
        read_photo(str(tmp_path))


def test_get_source_name():
    assert get_source_name("shop/Blue shirt.jpg", "garment") == "Blue shirt.jpg"
    assert get_source_name(GRADIENT, "garment") == "the garment photo"


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_a_result_is_marked_as_altered_and_has_no_camera_metadata(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Snapper"
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    Image.fromarray(GRADIENT).save(tmp_path / "camera.jpg", exif=exif, comment="Snapper", quality=100, subsampling=0)
    output_path = tmp_path / f"result{suffix}"
    with Image.open(tmp_path / "camera.jpg") as image:
        write_photo(image, output_path)
    with Image.open(output_path) as result:
        assert not result.getexif()
        assert b"compositeWithTrainedAlgorithmicMedia" in result.info["xmp"]
    assert b"Snapper" not in output_path.read_bytes()
    assert get_mean_error(read_photo(output_path), GRADIENT) < 2


@pytest.mark.parametrize(("name", "expected_message"), [("missing/a.png", "does not exist"), ("a.txt", "must end in")])
def test_a_bad_output_name_is_rejected(tmp_path, name, expected_message):
    with pytest.raises(TryOnError, match=expected_message):
        write_photo(GRADIENT, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_keeps_the_earlier_result(tmp_path, monkeypatch):
    def fill_disk(image, path, format, **options):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    output_path = tmp_path / "a.png"
    output_path.write_bytes(b"earlier")
    monkeypatch.setattr(Image.Image, "save", fill_disk)
    with pytest.raises(TryOnError, match=r"a\.png: No space left"):
        write_photo(GRADIENT, output_path, overwrite=True)
    assert list(tmp_path.iterdir()) == [output_path] and output_path.read_bytes() == b"earlier"


def test_a_private_result_stays_private_when_replaced(tmp_path):
    (tmp_path / "a.png").touch(0o600)
    write_photo(GRADIENT, tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_mode & 0o777 == 0o600


def test_a_panorama_too_wide_for_its_format_is_explained(tmp_path):
    with pytest.raises(TryOnError, match=r"a\.webp: .*Save it as \.png"):
        write_photo(np.zeros((1, 17_000, 3), np.uint8), tmp_path / "a.webp")
    assert not list(tmp_path.iterdir())


def test_an_input_is_recognized_under_another_name(tmp_path):
    source, link, other = tmp_path / "me.png", tmp_path / "link.png", tmp_path / "other.png"
    source.touch()
    other.touch()
    link.symlink_to(source)
    validate_image_output(other, [source, GRADIENT, tmp_path / "missing.png"])
    with pytest.raises(TryOnError, match="one of the inputs"):
        validate_image_output(link, [GRADIENT, str(source)], overwrite=True)


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_only_an_earlier_result_is_replaced_by_default(tmp_path, suffix):
    path = tmp_path / f"holiday{suffix}"
    # Other editors write the same IPTC source type, in their own XMP packet.
    Image.fromarray(GRADIENT).save(path, xmp=b"<x>compositeWithTrainedAlgorithmicMedia</x>")
    original = path.read_bytes()
    with pytest.raises(TryOnError, match=rf"holiday\{suffix} exists and is not a result.*--overwrite"):
        write_photo(LARGE_GRADIENT, path)
    assert path.read_bytes() == original
    write_photo(GRADIENT, path, overwrite=True)
    write_photo(LARGE_GRADIENT, path)
    assert get_mean_error(read_photo(path), LARGE_GRADIENT) < 2


def test_a_read_only_result_is_replaced_only_with_overwrite(tmp_path):
    write_photo(GRADIENT, tmp_path / "a.png")
    (tmp_path / "a.png").chmod(0o444)
    with pytest.raises(TryOnError, match=r"a\.png is read-only"):
        write_photo(LARGE_GRADIENT, tmp_path / "a.png")
    write_photo(LARGE_GRADIENT, tmp_path / "a.png", overwrite=True)
    assert np.array_equal(read_photo(tmp_path / "a.png"), LARGE_GRADIENT)


@pytest.mark.parametrize("suffix", [*IMAGE_SUFFIXES, ".tiff", ".heic"])
def test_saving_a_synthetic_image_writes_the_mark(tmp_path, suffix):
    image = pickle.loads(pickle.dumps(SyntheticImage.from_pixels(GRADIENT)))
    assert np.array_equal(image, GRADIENT)
    image.save(tmp_path / f"a{suffix}")
    with Image.open(tmp_path / f"a{suffix}") as saved:
        assert b"compositeWithTrainedAlgorithmicMedia" in saved.info["xmp"]


def test_the_callers_png_text_is_saved_with_the_mark():
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("sku", "1234")
    buffer = io.BytesIO()
    SyntheticImage.from_pixels(GRADIENT).save(buffer, "PNG", pnginfo=png_info)
    with Image.open(buffer) as saved:
        assert saved.info["sku"] == "1234" and b"compositeWithTrainedAlgorithmicMedia" in saved.info["xmp"]
