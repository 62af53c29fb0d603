"""Small ICC profiles, since the standard ones may not be redistributed."""

import itertools
import struct

import numpy as np
from PIL import Image, ImageCms

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
P3_COLORANTS = {b"rXYZ": (0.5151, 0.2412, -0.001), b"gXYZ": (0.292, 0.6922, 0.0419), b"bXYZ": (0.1571, 0.0666, 0.7841)}
SRGB_TO_P3 = np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]])  # in linear light


def encode_fixed_point(*values):
    return b"".join(struct.pack(">i", round(value * 65536)) for value in values)


def create_display_p3_profile():
    profile = bytearray(SRGB)
    for tag, colorant in P3_COLORANTS.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        profile[offset + 8 : offset + 20] = encode_fixed_point(*colorant)
    return bytes(profile)


def convert_to_display_p3(rgb):
    """Convert sRGB to Display P3 by matrix multiplication, independently of any ICC profile."""
    values = rgb / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4) @ SRGB_TO_P3.T
    values = np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
    return (values * 255).round().astype(np.uint8)


def create_cmyk_profile(cyan):
    """A CMYK profile whose cyan ink prints as the RGB color `cyan`, and whose other inks print black."""
    corners = itertools.product((0, 1), repeat=4)
    colors = [(0, 0, 0) if any(others) else cyan if ink else (255, 255, 255) for ink, *others in corners]
    lab = Image.fromarray(np.array([colors], np.uint8)).convert("LAB")
    table = np.dstack([np.asarray(band) for band in lab.split()]).tobytes()
    identity_curve = bytes(range(256))
    lut = (
        b"mft1\0\0\0\0\4\3\2\0"
        + encode_fixed_point(*np.eye(3).ravel())
        + identity_curve * 4
        + table
        + identity_curve * 3
    )
    header = struct.pack(">I4xI", 144 + len(lut), 0x02100000) + b"prtrCMYKLab " + SRGB[24:128]
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(lut)) + lut


DISPLAY_P3 = create_display_p3_profile()
