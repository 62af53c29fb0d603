"""Painting of synthetic garments, backdrops and hangers. Images are float32 (H, W, C) in 0..1, of `IMAGE_SIZE`.

The literals are the ranges of the random parameters.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from hf_tryon.models.flat import FlatConfig
from hf_tryon.models.parser import CELL_SIZE_PX
from hf_tryon.training.flat.synthetic_shapes import MIRROR_X, GarmentShape, choose_uniform, interpolate_curve

IMAGE_SIZE = FlatConfig().columns * CELL_SIZE_PX, FlatConfig().rows * CELL_SIZE_PX  # width and height
IMAGE_SHAPE = IMAGE_SIZE[::-1]
SUBPIXEL_BITS = 4
# Values of the masks "garment", "sleeve" and "inside".
BACKGROUND, TORSO, SLEEVE, BACK_PANEL = (0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 0, 1)


def blur_layer(layer: np.ndarray, sigma_px: float) -> np.ndarray:
    return cv2.GaussianBlur(layer, (0, 0), sigma_px).reshape(layer.shape)


def rasterize_shape(points: np.ndarray, line_width_px: float = 0) -> np.ndarray:
    """Return the mask (H, W, 1) of the polygon through `points`, or with `line_width_px` of the polyline."""
    mask = np.zeros(IMAGE_SHAPE, np.uint8)
    contours = [np.round(2**SUBPIXEL_BITS * (points - 0.5)).astype(np.int32)]
    if line_width_px:
        cv2.polylines(mask, contours, False, 255, max(1, round(line_width_px)), cv2.LINE_AA, SUBPIXEL_BITS)
    else:
        cv2.fillPoly(mask, contours, 255, cv2.LINE_AA, SUBPIXEL_BITS)
    return mask[..., None] / np.float32(255)


def rasterize_above(polyline: np.ndarray) -> np.ndarray:
    return rasterize_shape(np.concatenate([polyline, polyline[[-1, 0]] - (0, 2 * IMAGE_SIZE[1])]))


def draw_noise(random: np.random.Generator, row_count: int, column_count: int) -> np.ndarray:
    """Return smooth noise (H, W, 1), interpolated from a grid of normal samples."""
    noise = random.standard_normal((row_count, column_count), np.float32)
    return cv2.resize(noise, IMAGE_SIZE, interpolation=cv2.INTER_CUBIC)[..., None]


def draw_texture(random: np.random.Generator, swatches: Sequence[np.ndarray], min_scale: float) -> np.ndarray:
    """Tile one of the uint8 `swatches` by reflection."""
    matrix = random.uniform(min_scale, 2.5) * np.eye(2, 3)
    swatch = choose_uniform(random, swatches)
    return cv2.warpAffine(swatch, matrix, IMAGE_SIZE, borderMode=cv2.BORDER_REFLECT) / np.float32(255)


def draw_studio_backdrop(random: np.random.Generator) -> np.ndarray:
    level = random.choice([1, 0.965, random.uniform(0.82, 0.96)])
    return np.repeat(level + random.choice([0, 0, 0.02]) * draw_noise(random, 2, 2), 3, 2).astype(np.float32)


def add_drop_shadow(random: np.random.Generator, image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Darken the background with a hard or soft, displaced copy of `alpha` (H, W, 1)."""
    shadow = blur_layer(alpha, np.exp(random.uniform(-0.3, 2.2)))
    shadow = np.roll(shadow, (random.integers(2, 14), random.integers(-7, 8)), (0, 1))
    return image * (1 - random.uniform(0.1, 0.7) * shadow * (1 - alpha))


class GarmentPainter:
    """Paints one garment over `image`, and records its `masks` (H, W, 3).

    Args:
        swatches: Patches of real cloth.
        to_pixels: Maps a shape's points (N, 2) from centimeters to pixels.
    """

    def __init__(
        self,
        random: np.random.Generator,
        swatches: Sequence[np.ndarray],
        to_pixels: Callable[[np.ndarray], np.ndarray],
        image: np.ndarray,
    ) -> None:
        self.random = random
        self.swatches = swatches
        self.to_pixels = to_pixels
        self.image = image
        self.masks = np.zeros((*IMAGE_SHAPE, 3), np.float32)
        self.px_per_cm = float(np.linalg.norm(np.diff(to_pixels(np.array([[0.0, 0], [0, 10]])), axis=0)) / 10)
        self.edge_darkening = random.uniform(0.05, 0.5)
        self.shadow_strength = random.uniform(0.08, 0.45)

    def paint_garment(self, shape: GarmentShape, has_hanger: bool, casts_shadow: bool) -> None:
        random = self.random
        background = self.image.copy()
        cloth = self._draw_cloth()
        trim, sleeve_cloth, lining = (self._draw_cloth() if random.random() < p else cloth for p in (0.3, 0.15, 0.15))
        lining = (lining + random.choice([0, 0, 0.4]) * (0.8 - lining)) * random.uniform(0.55, 1)
        self._paint_shape(shape.back, lining, BACK_PANEL)
        self._paint_shape(shape.back[:16], 0.9 * trim, line_width_cm=2.5, is_mirrored=True)
        nape_y = shape.back[0, 1]
        if shape.neckline[:, 1].max() > nape_y + 3:
            label = np.array([[-1, 0], [1, 0], [1, 1], [-1, 1]]) * random.uniform(1, 2.5, 2) + (0, nape_y + 1.5)
            self._paint_shape(label, np.float32(random.choice([0.08, 0.9])) + 0.15 * draw_noise(random, 160, 128))
        if has_hanger:
            self._paint_hanger(shape.keypoints[3], min(nape_y, 0))
        steps = [lambda: self._paint_front(shape, cloth, trim), lambda: self._paint_sleeves(shape, sleeve_cloth, trim)]
        for index in random.permutation(2):
            steps[index]()
        if not casts_shadow:
            self.image = background + self.masks[..., :1] * (self.image - background)
        self.masks[..., 2:] = rasterize_above(self.to_pixels(shape.neckline))

    def _paint_front(self, shape: GarmentShape, cloth: np.ndarray, trim: np.ndarray) -> None:
        random = self.random
        throat_y = shape.neckline[:, 1].max()
        hem_y = shape.front[:, 1].max()
        front = rasterize_shape(self.to_pixels(shape.front))
        self._paint_shape(shape.front, cloth, TORSO)
        if random.random() < 0.3:  # a print
            box = np.array([[-1, 0], [1, 0], [1, 2], [-1, 2]]) * random.uniform(4, 11, 2) + (0, throat_y + 6)
            self._paint_shape(box, self._draw_cloth(), clip=front * (draw_noise(random, 30, 30) > random.normal(-1, 1)))
        if shape.collar is not None or random.random() < 0.15:  # a placket with buttons
            self._paint_shape(np.array([[0, throat_y], [0, hem_y]]), cloth, line_width_cm=2.5, clip=front)
            for y in np.arange(throat_y + 2, hem_y - 3, 8):
                self._paint_shape(np.array([[0, y], [0, y + 0.1]]), 0.4 * trim + 0.4, line_width_cm=1)
        if shape.collar is not None:
            self._paint_shape(shape.collar, 1.03 * trim, TORSO, is_mirrored=True)
        elif random.random() < 0.75:  # a neckband, sometimes with a stripe
            width_cm = random.uniform(1.5, 4.5) * random.choice([1, 2], p=[0.7, 0.3])
            self._paint_shape(shape.neckline, trim * random.uniform(0.9, 1.05), line_width_cm=width_cm, clip=front)
            if random.random() < 0.25:
                self._paint_shape(shape.neckline, self._draw_cloth(), line_width_cm=width_cm / 2, clip=front)

    def _paint_sleeves(self, shape: GarmentShape, cloth: np.ndarray, trim: np.ndarray) -> None:
        for outer, inner in shape.sleeves:
            outline = np.concatenate([outer, inner[::-1], shape.armhole[::-1] * (np.sign(outer[0, 0]), 1)])
            self._paint_shape(outline, cloth * self.random.uniform(0.92, 1.03), SLEEVE)
            self._paint_shape(np.array([outer[-1], inner[-1]]), 0.93 * trim, line_width_cm=self.random.uniform(2, 8))

    def _paint_hanger(self, shoulder: np.ndarray, top_y: float) -> None:
        color = self.random.random(3, np.float32) ** 2
        arm = np.array([(0, top_y - 3), shoulder * (1.05, 1) + (0, 1.5)])
        self._paint_shape(arm, color, BACKGROUND, self.random.uniform(0.5, 2.5), is_mirrored=True)
        hook = interpolate_curve((0, -3), (0, -7), (2.5, -10), (0, -12.5), (-2.3, -10)) + np.array([0, top_y])
        self._paint_shape(hook, color, BACKGROUND, line_width_cm=0.5)

    def _paint_shape(
        self,
        outline: np.ndarray,
        color: np.ndarray,
        mask_values: tuple[int, int, int] | None = None,
        line_width_cm: float = 0,
        is_mirrored: bool = False,
        clip: np.ndarray | None = None,
    ) -> None:
        """Without `mask_values` the shape is a trim, clipped to `clip` or else to the garment painted so far."""
        outlines = [outline, outline * MIRROR_X] if is_mirrored else [outline]
        alpha = np.max([rasterize_shape(self.to_pixels(each), line_width_cm * self.px_per_cm) for each in outlines], 0)
        if mask_values is None:
            alpha *= self.masks[..., :1] if clip is None else clip
        else:
            self.masks += alpha * (np.array(mask_values, np.float32) - self.masks)
            color = color * (1 - self.edge_darkening * (1 - blur_layer(alpha, 1.5 * self.px_per_cm)))
        shadow_strength = self.shadow_strength * (0.5 if mask_values is None else 1)
        self.image *= 1 - shadow_strength * blur_layer(alpha, 0.5 * self.px_per_cm)
        self.image += alpha * (color - self.image)

    def _draw_cloth(self) -> np.ndarray:
        """Return real cloth with permuted channels, or a plain, striped or spotted color with the weave of one."""
        random = self.random
        texture = draw_texture(random, self.swatches, min_scale=0.5)
        folds = 1 + random.uniform(0, 0.07) * draw_noise(random, 5, 22) + 0.02 * draw_noise(random, 14, 9)
        if random.random() < 0.4:
            return texture[..., random.permutation(3)] * folds
        color, second_color = (
            np.full(3, [random.random(3), random.uniform(0.88, 0.99), random.uniform(0.05, 0.2)][index], np.float32)
            for index in random.choice(3, 2, p=[0.55, 0.25, 0.2])
        )
        pattern = random.choice(["stripes", "spots", "plain"], p=[0.15, 0.15, 0.7])
        if pattern == "stripes":
            positions = np.indices(IMAGE_SHAPE)[int(random.random() < 0.3)][..., None] + 1.5 * draw_noise(random, 5, 5)
            stripes = (np.sin(positions * random.uniform(0.2, 1.1)) > 0.2).astype(np.float32)
            color = color + (second_color - color) * blur_layer(stripes, 0.6)
        elif pattern == "spots":
            spot_count = int(random.integers(20, 110))
            for spot_color in (second_color, random.random(3, np.float32)):
                color = color + (spot_color - color) * np.clip(4 * draw_noise(random, spot_count, spot_count) - 3, 0, 1)
        gray = texture.mean(2, keepdims=True) + 0.1
        return color * folds * (gray / blur_layer(gray, 6)) ** random.uniform(0, 0.5)
