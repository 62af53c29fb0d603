"""Drawing guides, fit maps and a row of sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hf_tryon.body.body_model import Body
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.sizing.ease import FIT_WORDS
from hf_tryon.sizing.fit_map import FitMap

FONT_PATH = str(files("noto_cjk_sans_jp_regular") / "NotoSansCJKjp-Regular.otf")  # Latin, Chinese, Japanese, Korean
TEXT_COLOR = (30, 30, 30)
SUGGESTED_COLOR = (0, 120, 80)
# By FIT_WORDS. Red to blue through a light neutral stays ordered for color-blind readers.
FIT_COLORS = np.array([(190, 20, 35), (245, 120, 60), (252, 215, 125), (185, 228, 200), (95, 170, 220), (45, 80, 180)])
FIT_MAP_OPACITY = 0.8
BOX_WIDTH_PER_FONT_SIZE = 30
DASH_COUNT = 12
GUIDE_LENGTH_PER_WIDTH = 140
TILE_HEIGHT_PX = 640
CAPTION_HEIGHT_PX = 56


def to_image_px(body: Body, points: np.ndarray) -> np.ndarray:
    """Convert body coordinates (..., 2) to pixels of the whole image."""
    return body.box.origin + body.skeleton.to_px(points) * body.box.size / body.segmentation.image_size


def draw_guides(image: Image.Image, lines: Sequence[np.ndarray], dashed_lines: Sequence[np.ndarray]) -> Image.Image:
    """Return a copy of `image` with outlined lines, each (2, 2) in pixels."""
    result = image.copy()
    draw = ImageDraw.Draw(result)
    width = max(1, round(max(np.ptp(line, axis=0).max() for line in lines) / GUIDE_LENGTH_PER_WIDTH))
    dashes = [dash for line in dashed_lines for dash in np.linspace(line[0], line[1], 2 * DASH_COUNT).reshape(-1, 4)]
    for color, line_width in ((TEXT_COLOR, width + 2), ("white", width)):
        for line in [*dashes, *lines]:
            draw.line(line.ravel().tolist(), color, line_width)
    return result


def draw_fit_map(image: Image.Image, fit_map: FitMap) -> Image.Image:
    """Return a copy of `image` with the garment colored, a label on each zone, and a legend at the foot of the body."""
    body = fit_map.body
    pixels = np.array(image)
    if fit_map.zones:
        crop = pixels[body.box.slices]
        looseness, mask = fit_map.compute_looseness(crop.shape[:2])
        knots = np.arange(len(FIT_WORDS)) + 0.5
        colors = np.stack([np.interp(looseness, knots, channel) for channel in FIT_COLORS.T], -1)
        crop[:] = crop + FIT_MAP_OPACITY * mask[..., None].clip(0, 1) * (colors - crop)
    result = Image.fromarray(pixels)
    draw = ImageDraw.Draw(result)
    font = ImageFont.truetype(FONT_PATH, max(1, body.box.size[0] / BOX_WIDTH_PER_FONT_SIZE))
    for name, point in fit_map.get_label_points().items():
        zone = fit_map.zones[name]
        text = f"{name.title()}{'*' * zone.is_inferred}: {FIT_WORDS[int(zone.looseness)]}"
        center = tuple(to_image_px(body, point))
        left, top, right, bottom = draw.textbbox(center, text, font, "mm")
        padding = font.size / 4
        draw.rounded_rectangle((left - padding, top - padding, right + padding, bottom + padding), padding, "white")
        draw.text(center, text, TEXT_COLOR, font, "mm")
    _draw_legend(draw, body.box, fit_map)
    return result


def _draw_legend(draw: ImageDraw.ImageDraw, box: BoundingBox, fit_map: FitMap) -> None:
    cell_width = box.size[0] / len(FIT_WORDS)
    row_height = cell_width / 3.2
    font = ImageFont.truetype(FONT_PATH, max(1, box.size[0] / BOX_WIDTH_PER_FONT_SIZE))
    note = "* inferred: the chart does not give it" * any(zone.is_inferred for zone in fit_map.zones.values())
    note = note if fit_map.zones else "The size has no chest, waist or hip to compare"
    top = box.bottom - row_height * (2 if note else 1)
    draw.rectangle((box.left, top, box.right - 1, box.bottom - 1), "white")
    for index, (word, color) in enumerate(zip(FIT_WORDS, FIT_COLORS.tolist(), strict=True)):
        left = box.left + index * cell_width
        draw.rectangle((left, top, left + cell_width - 1, top + row_height - 1), tuple(color))
        text_color = "white" if index in (0, len(FIT_WORDS) - 1) else TEXT_COLOR
        draw.text((left + cell_width / 2, top + row_height / 2), word, text_color, font, "mm")
    draw.text((box.left + box.size[0] / 2, top + 1.5 * row_height), note, TEXT_COLOR, font, "mm")


def create_sheet(images: Mapping[str, Image.Image], box: BoundingBox, suggested_label: str | None) -> Image.Image:
    """Return `box` of each image in a row, captioned with its label."""
    width = round(TILE_HEIGHT_PX * box.size[0] / box.size[1])
    sheet = Image.new("RGB", (width * len(images), TILE_HEIGHT_PX + CAPTION_HEIGHT_PX), "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.truetype(FONT_PATH, CAPTION_HEIGHT_PX // 2)
    for index, (label, image) in enumerate(images.items()):
        tile = image.resize((width, TILE_HEIGHT_PX), Image.Resampling.LANCZOS, astuple(box))
        sheet.paste(tile, (index * width, 0))
        is_suggested = label == suggested_label
        caption = f"{label} (suggested)" if is_suggested else label
        caption_font = font.font_variant(size=font.size * min(1, 0.95 * width / max(font.getlength(caption), 1)))
        center = (index + 0.5) * width, TILE_HEIGHT_PX + CAPTION_HEIGHT_PX / 2
        draw.text(center, caption, SUGGESTED_COLOR if is_suggested else TEXT_COLOR, caption_font, "mm")
    return sheet
