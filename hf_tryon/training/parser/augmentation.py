"""Augmentation of one crop.

It adds what the photos lack: plain and printed tops, trims, high collars, thin straps, midriffs, beards, strands of
hair, phones, dark skin, other backgrounds and low-quality cameras. Painted regions have exact edges, whatever the
error of the original labels.
"""

import math
import string
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hf_tryon.ops.filters import box_blur_array
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.training.parser.dataset import ParserSample
from hf_tryon.training.parser.framing import Crop, resample_sample
from hf_tryon.training.parser.labels import (
    GARMENT_LABELS,
    LABEL_BITS,
    LABEL_IDS,
    ON_ARM_FLAG,
    OUTERWEAR_FLAG,
    SKIN_LABELS,
    UNKNOWN_LAYER_FLAG,
    select_labels,
)
from hf_tryon.training.parser.phones import draw_phone

UNEDITED_PROBABILITY = 0.15  # these images get only the camera augmentation
STENCIL_SIZE_PX = 96
SKIN_DARKENING = np.array([0.42, 0.5, 0.54], np.float32)[:, None, None]  # the largest reduction of each channel
SKIN_LIKE_COLOR = np.array([1.0, 0.78, 0.66], np.float32)[:, None, None]
MIN_REGION_AREA_PX = 150
LABEL_ERROR_PX = 5
MIN_HAND_AREA_CM2 = 45
PHONE_CENTER_RANGE_CM = (-13, -22), (13, 22)


class Augmenter:
    """Edits one `crop`. Fabrics, prints and scenes are copied from `donors`."""

    def __init__(self, crop: Crop, donors: Sequence[ParserSample], random: np.random.Generator) -> None:
        self.image = crop.image.copy()
        self.targets = crop.targets.copy()
        self.x_cm, self.y_cm = crop.grid_cm
        self.px_per_cm = 1 / abs(float(self.y_cm[1, 0] - self.y_cm[0, 0]))
        self.donors = donors
        self.random = random

    def augment_crop(self) -> Crop:
        edits = [
            (0.3, self._shift_garment_colors),
            (0.12, self._split_dress),
            (0.15, self._join_top_and_skirt),
            (0.25, self._repaint_top),
            (0.12, self._repaint_outerwear),
            (0.2, self._repaint_bottom),
            (0.15, self._add_print),
            (0.16, self._add_trim),
            (0.1, self._expose_midriff),
            (0.7, self._expose_shoulders),
            (0.1, self._add_beard),
            (0.3, self._darken_skin),
            (0.25, self._recolor_hair),
            (0.15, self._add_hair_strands),
            (0.5, self._replace_background),
            (0.25, self._add_phone),
        ]
        if not self._draw_flag(UNEDITED_PROBABILITY):
            for probability, edit in edits:
                if self._draw_flag(probability):
                    edit()
        self._simulate_camera()
        return Crop(self.image, self.targets, np.stack([self.x_cm, self.y_cm]))

    def _shift_garment_colors(self) -> None:
        """Change the hue and brightness of the upper and the lower garments, keeping their texture."""
        for mask in (self._select_labels("top", "dress"), self._select_labels("trousers", "skirt")):
            colors = self.image + self.random.random() * (self.image[self.random.permutation(3)] - self.image)
            self._blend_colors(colors.clip(0) ** self._draw_channels(0.7, 1.3), mask)

    def _split_dress(self) -> None:
        if self._select_labels("top", "trousers").any():
            return
        dress = self._select_labels("dress")
        bodice = dress & (self._select_flag(ON_ARM_FLAG) | ~self._select_below(self.random.uniform(32, 48)))
        self._set_label(dress, "skirt")
        self._set_label(bodice, "top")
        self._repaint_region(bodice, self._draw_fabric())

    def _join_top_and_skirt(self) -> None:
        top, skirt = self._select_inner_top(), self._select_labels("skirt")
        if skirt.any() and (top & (self.y_cm < 15)).any() and not self._select_flag(UNKNOWN_LAYER_FLAG).any():
            fabric = self._draw_fabric()
            for mask in (top, skirt):
                self._repaint_region(mask, fabric)
                self._set_label(mask, "dress")

    def _repaint_top(self) -> None:
        """Repaint the inner top or else the dress, and sometimes extend the top over the neck as a high collar."""
        top, fabric = self._select_inner_top(), self._draw_fabric()
        self._repaint_region(top if top.any() else self._select_labels("dress"), fabric)
        if top.any() and self._draw_flag(0.35):
            collar = self._select_labels("neck") & self._select_below(self.random.uniform(-11, -7))
            self._repaint_region(collar, fabric)
            self._set_label(collar, "top")

    def _repaint_outerwear(self) -> None:
        if not self._select_flag(UNKNOWN_LAYER_FLAG).any():
            self._repaint_region(self._select_flag(OUTERWEAR_FLAG), self._draw_fabric())

    def _repaint_bottom(self) -> None:
        """Some trousers get the color of the top, so that the boundary is not learned from color alone."""
        top = self._select_labels("top")
        if top.any() and self._draw_flag(0.5):
            self._repaint_region(self._select_labels("trousers"), self._get_mean_color(top))
        else:
            self._repaint_region(self._select_labels("trousers", "skirt"), self._draw_fabric())

    def _add_print(self) -> None:
        """The print is of one color, or shows the head and chest of a donor."""
        x = (self.x_cm - self.random.uniform(-3, 3)) / self.random.uniform(5, 15)
        y = (self.y_cm - self.random.uniform(8, 22)) / self.random.uniform(4, 14)
        columns, rows = ((values + 1) * (STENCIL_SIZE_PX / 2) for values in (x, y))
        stencil = cv2.remap(self._draw_stencil(), columns, rows, cv2.INTER_LINEAR)
        ink = self._draw_color() if self._draw_flag(0.5) else self._sample_donor(20 * x, 25 * y - 8).image
        self._blend_colors(ink, stencil * (self._select_labels("top", "dress") & ~self._select_flag(ON_ARM_FLAG)))

    def _add_trim(self) -> None:
        """Paint a contrasting band at the neckline and the cuffs, or contrasting sleeves."""
        skin = self._select_labels("neck", "arm", "hand").astype(np.float32)
        band = box_blur_array(box_blur_array(skin, 9), 9) > self.random.uniform(0.001, 0.15)
        mask = band if self._draw_flag(0.75) else self._select_flag(ON_ARM_FLAG)
        self._repaint_region(mask & (self._select_inner_top() | self._select_labels("dress")), self._draw_color())

    def _expose_midriff(self) -> None:
        top, bottom = (
            self._select_inner_top() & ~self._select_flag(ON_ARM_FLAG),
            self._select_labels("trousers", "skirt"),
        )
        face = self._select_labels("face")
        if not (top.any() and bottom.any() and face.any()):
            return
        waistband_cm = float(self.y_cm[bottom].min())
        if waistband_cm < 48 and self.y_cm[top].max() < waistband_cm + 7:
            midriff = top & self._select_below(waistband_cm - self.random.uniform(3, 14))
            shading = 1.2 - 0.3 * np.square(self.x_cm / 16).clip(max=1)
            self._blend_colors(self._get_mean_color(face) * shading, midriff)
            self._set_label(midriff, "neck")

    def _expose_shoulders(self) -> None:
        """Turn a sleeveless top or dress into one with thin straps."""
        garment, is_high = self._select_labels("top", "dress"), self.y_cm < 14
        skin = self._select_labels("neck", "arm") & is_high
        upper_arms = self._select_flag(ON_ARM_FLAG) & is_high
        is_sleeveless = (upper_arms & skin).sum() > max((upper_arms & garment).sum(), MIN_REGION_AREA_PX)
        if not is_sleeveless or not garment.any() or self._select_flag(OUTERWEAR_FLAG | UNKNOWN_LAYER_FLAG).any():
            return
        label = "top" if self._select_labels("top").any() else "dress"
        offset_cm = np.abs(self.x_cm) - self.random.uniform(7, 11) + self.random.uniform(-0.15, 0.25) * self.y_cm
        neckline_cm = self.random.uniform(4, 11) + self.random.uniform(0, 0.9) * np.abs(offset_cm).clip(max=8)
        shoulders = garment & (self.y_cm < neckline_cm)
        color = self._get_mean_color(garment) if self._draw_flag(0.8) else self._draw_color()
        # The old garment's edge, which the labels miss by a few pixels, must not remain as a line on the skin.
        rim = dilate_array(shoulders, LABEL_ERROR_PX) & skin
        skin_colors = self._extend_colors(skin & ~rim) * (1 + 0.04 * self._draw_noise(24))
        self._blend_colors(skin_colors, shoulders | rim)
        self._set_label(shoulders, "neck")
        coverage = (self.random.uniform(0.2, 0.8) - np.abs(offset_cm)) * self.px_per_cm + 0.5
        straps = coverage.clip(0, 1) * ((shoulders | skin) & (self.y_cm < neckline_cm) & (self.y_cm > -7))
        self._paint_foreground(color, straps, label)

    def _add_beard(self) -> None:
        """A goatee or a full beard. It is face where it lies on the face, and hair below the chin."""
        face = self._select_labels("face")
        if face.sum() < MIN_REGION_AREA_PX:
            return
        chin_cm = float(np.percentile(self.y_cm[face], 98))
        center_cm = float(self.x_cm[face & (self.y_cm > chin_cm - 5)].mean())
        top_cm, bottom_cm = chin_cm - self.random.uniform(2, 5), chin_cm + 9 * self.random.random() ** 2
        x = (self.x_cm - center_cm) / self.random.uniform(2, 7)
        y = (self.y_cm - top_cm + 2 * x**2) / (bottom_cm - top_cm)
        alpha = (5 * (1 - np.hypot(x, y)) + 0.5 + 0.3 * self._draw_noise(120)).clip(0, 1) * (6 * y).clip(0, 1)
        alpha *= self.random.uniform(0.65, 1)
        color = SKIN_LIKE_COLOR ** self.random.uniform(0, 1.5) * (0.06 + 0.45 * self.random.random() ** 2)
        color = color * (1 + 0.15 * self._draw_noise(200) + 0.15 * self._draw_noise(50))
        self._paint_foreground(color, alpha * self._select_labels("face", "neck", "top", "dress", "scarf"), "hair")
        self._set_label(face, "face")

    def _darken_skin(self) -> None:
        """A negative strength lightens the skin."""
        strength = self.random.uniform(-0.3, 1)
        colors = self.image ** (1 + 0.5 * strength) * (1 - strength * SKIN_DARKENING)
        self._blend_colors(colors, self._select_labels(*SKIN_LABELS))

    def _recolor_hair(self) -> None:
        """Most hair in the photos is dark, so most edits lighten it towards blond."""
        gamma = self.random.uniform(0.25, 1.2) * SKIN_LIKE_COLOR ** -self.random.uniform(0, 1.2)
        self._blend_colors(self.image**gamma, self._select_labels("hair"))

    def _add_hair_strands(self) -> None:
        """Extend hair that reaches the shoulders by tapered strands."""
        hair = self._select_labels("hair")
        roots = np.argwhere(hair & (self.y_cm > -7))
        if len(roots) < MIN_REGION_AREA_PX:
            return
        rows, columns = (np.arange(length, dtype=np.float32) for length in hair.shape)
        alpha = np.zeros(hair.shape, np.float32)
        for row, column in self.random.choice(roots, self.random.integers(4, 14)):
            y_cm = (rows - row) / self.px_per_cm
            wave_cm = np.sin(y_cm / self.random.uniform(2, 6)) * self.random.normal(0, 0.8)
            centers = column + self.px_per_cm * (self.random.normal(0, 0.25) * y_cm + wave_cm)
            radii = self.px_per_cm * self.random.uniform(0.25, 0.9) * (1 - y_cm / self.random.uniform(6, 20))
            coverage = np.minimum(radii[:, None] + 0.5 - np.abs(columns - centers[:, None]), 2 * radii[:, None])
            np.maximum(alpha, coverage.clip(0, 1) * (y_cm > 0)[:, None], out=alpha)
        color = self._extend_colors(hair) * (1 + 0.15 * self._draw_noise(120))
        self._paint_foreground(color, alpha * self._select_labels("top", "dress", "neck", "arm", "scarf"), "hair")

    def _add_phone(self) -> None:
        """Put a phone before the chest or the face, with a copy of one of the person's hands across its lower half."""
        hands = self._select_labels("hand").astype(np.uint8)
        _, components, statistics, centers = cv2.connectedComponentsWithStats(hands)
        areas = statistics[:, cv2.CC_STAT_AREA] * (np.arange(len(centers)) > 0)
        if areas.max() < MIN_HAND_AREA_CM2 * self.px_per_cm**2:
            return
        hand = np.concatenate([self.image, components[None] == areas.argmax()], dtype=np.float32)
        scale = self.random.uniform(0.85, 1.45)  # it is nearer to the mirror than the body is
        rotation = cv2.getRotationMatrix2D((0, 0), self.random.normal(0, 14), 1 / scale)[:, :2]
        offsets_cm = np.stack([self.x_cm, self.y_cm]) - self.random.uniform(*PHONE_CENTER_RANGE_CM)[:, None, None]
        grid_cm = np.tensordot(rotation, offsets_cm, 1)
        case = self._draw_fabric() if self._draw_flag(0.15) else self._draw_color()
        colors, alpha = draw_phone(grid_cm, case, scale * self.px_per_cm, self.random)
        self.image *= 1 - self.random.uniform(0, 0.35) * np.roll(box_blur_array(alpha.astype(np.float32), 9), 3, 0)
        self._paint_foreground(colors.astype(np.float32), alpha, "carried")

        side = int(self.random.choice([-1, 1]))
        rotation = cv2.getRotationMatrix2D((0, 0), side * self.random.uniform(70, 140), self.px_per_cm)[:, :2]
        grip_cm = self.random.uniform((1, 3), (4, 7)) * (side, 1)
        points = np.tensordot(rotation, grid_cm - grip_cm[:, None, None], 1) + centers[areas.argmax(), :, None, None]
        columns, rows = points.astype(np.float32)
        hand = np.stack([cv2.remap(plane, columns, rows, cv2.INTER_LINEAR) for plane in hand])
        alpha = (2 * box_blur_array(hand[3], 3) - 0.8).clip(0, 1)
        self._paint_foreground(hand[:3], alpha, "hand")
        self.targets[alpha > 0.5] |= ON_ARM_FLAG

    def _replace_background(self) -> None:
        """Use a studio backdrop, a colored wall or a donor's scene, with a soft shadow of the person."""
        person = (self.targets > 0).astype(np.float32)
        if self._draw_flag(0.45):
            side_cm = 42 + self._reflect_values(self.x_cm * self.random.uniform(0.5, 1.2), 14)
            scene = self._sample_donor(side_cm, self.y_cm * self.random.uniform(0.6, 1.2) + self.random.uniform(0, 20))
            colors = np.where(scene.targets > 0, 0.5, scene.image) ** self.random.uniform(0.8, 2.2)
        else:
            studio = self.random.uniform(0.76, 1) + self._draw_channels(-0.015, 0.015)
            shadow = 0.3 * self.random.random() ** 3 * np.roll(box_blur_array(person, 25), 20, 1)
            colors = (studio if self._draw_flag(0.7) else self._draw_color()) * (
                1 + 0.025 * self._draw_noise(3) - shadow
            )
        # The gain covers the person's outermost pixels, which hold some of the old background.
        self._blend_colors(colors, (box_blur_array(1 - person, 3) * self.random.uniform(1, 2)).clip(max=1))

    def _simulate_camera(self) -> None:
        image = self.image ** self.random.uniform(0.7, 1.3) * self._draw_channels(0.95, 1.05)
        image += self.random.uniform(-0.15, 0.3) * (image.mean(0) - image)
        if self._draw_flag(0.25):
            image *= self.random.uniform(0.4, 1) * self._draw_channels(0.82, 1.18) * (1 + 0.1 * self._draw_noise(3))
            sigma = 0.3 + 2 * self.random.random() ** 2
            image = np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in image]) + self.random.uniform(0, 0.08)
            image += self.random.uniform(0, 0.02) * self.random.standard_normal(image.shape, np.float32)
        self.image = image.clip(0, 1)

    def _draw_flag(self, probability: float) -> bool:
        return self.random.random() < probability

    def _draw_channels(self, low: float, high: float) -> np.ndarray:
        """Return uniform values (3, 1, 1)."""
        return self.random.uniform(low, high, (3, 1, 1)).astype(np.float32)

    def _draw_noise(self, knot_count: int) -> np.ndarray:
        """Return smooth noise (H, W) with a standard deviation of about 1."""
        return cv2.resize(self.random.standard_normal((knot_count, knot_count), np.float32), self.targets.shape[::-1])

    def _draw_color(self) -> np.ndarray:
        """Return (3, 1, 1). White, black and skin-like colors are frequent, because they are the hard cases."""
        tint = self._draw_channels(-0.015, 0.015)
        white, black = tint + self.random.uniform(0.82, 0.97), tint + self.random.uniform(0.05, 0.2)
        skin_like = tint + SKIN_LIKE_COLOR ** self.random.uniform(0.3, 1.3) * self.random.uniform(0.55, 0.95)
        return self.random.choice([white, black, skin_like, self._draw_channels(0.05, 0.95)], p=[0.25, 0.15, 0.2, 0.4])

    def _draw_fabric(self) -> np.ndarray:
        """Return a tiled patch of a donor's clothing, stripes or a plain color, which broadcast to (3, H, W)."""
        if self._draw_flag(0.5):
            x_cm, y_cm = (self._reflect_values(values, 8) for values in (self.x_cm, self.y_cm))
            patch = self._sample_donor(x_cm, y_cm + self.random.uniform(15, 62))
            if select_labels(patch.targets & LABEL_BITS, *GARMENT_LABELS).mean() > 0.97:
                return patch.image
        if self._draw_flag(0.3):
            phase = math.tau * (self.y_cm / math.exp(self.random.uniform(0.5, 3.6)) + self.random.random())
            return np.where(np.sin(phase) > self.random.uniform(0, 0.6), self._draw_color(), self._draw_color())
        return self._draw_color()

    def _draw_stencil(self) -> np.ndarray:
        """Return a mask (96, 96) of lettering, a rectangle or an ellipse."""
        stencil = Image.new("L", (STENCIL_SIZE_PX, STENCIL_SIZE_PX))
        draw = ImageDraw.Draw(stencil)
        if self._draw_flag(0.5):
            lines = self.random.choice(list(string.ascii_uppercase), self.random.integers((1, 3), (4, 8)))
            font = ImageFont.load_default(1.3 * STENCIL_SIZE_PX / lines.shape[1])
            draw.text((0, 0), "\n".join(map("".join, lines)), 255, font, stroke_width=int(self.random.integers(3)))
        else:
            draw_shape = draw.rectangle if self._draw_flag(0.5) else draw.ellipse
            draw_shape((1, 1, STENCIL_SIZE_PX - 2, STENCIL_SIZE_PX - 2), 255)
        return np.asarray(stencil, np.float32) / 255

    def _sample_donor(self, x_cm: np.ndarray, y_cm: np.ndarray) -> Crop:
        return resample_sample(self.donors[int(self.random.integers(len(self.donors)))], np.stack([x_cm, y_cm]))

    @staticmethod
    def _reflect_values(values: np.ndarray, limit: float) -> np.ndarray:
        """Fold `values` into -limit..limit as a triangle wave, which tiles a patch by reflection."""
        return np.abs((values - limit) % (4 * limit) - 2 * limit) - limit

    def _select_labels(self, *names: str) -> np.ndarray:
        return select_labels(self.targets & LABEL_BITS, *names)

    def _select_flag(self, flag: int) -> np.ndarray:
        return (self.targets & flag) > 0

    def _select_inner_top(self) -> np.ndarray:
        return self._select_labels("top") & ~self._select_flag(OUTERWEAR_FLAG | UNKNOWN_LAYER_FLAG)

    def _select_below(self, y_cm: float) -> np.ndarray:
        """Select the pixels below a slightly wavy line at `y_cm`."""
        return self.y_cm > y_cm + np.sin(self.x_cm / self.random.uniform(5, 14) + self.random.uniform(0, math.tau))

    def _set_label(self, mask: np.ndarray, name: str) -> None:
        """Only a garment keeps `ON_ARM_FLAG`."""
        self.targets[mask] = self.targets[mask] & (ON_ARM_FLAG if name in GARMENT_LABELS else 0) | LABEL_IDS[name]

    def _get_mean_color(self, mask: np.ndarray) -> np.ndarray:
        return self.image[:, mask].sum(1)[:, None, None] / max(int(mask.sum()), 1)

    def _extend_colors(self, mask: np.ndarray) -> np.ndarray:
        """Return the local mean color (3, H, W) of `mask`, which tends to its global mean far from it."""
        planes = np.concatenate([self.image * mask, mask[None]])
        sums = np.stack([box_blur_array(box_blur_array(plane, 25), 25) for plane in planes])
        return (sums[:3] + 0.02 * self._get_mean_color(mask)) / (sums[3] + 0.02)

    def _repaint_region(self, mask: np.ndarray, fabric: np.ndarray) -> None:
        """Replace the color within `mask` by `fabric`, keeping the shading at reduced contrast."""
        if mask.any():
            shading = np.log(self.image.mean(0) + 0.08)
            gain = min(self.random.uniform(0.05, 0.2) / (shading[mask].std() + 1e-3), 1)
            self._blend_colors(fabric * np.exp((gain * (shading - shading[mask].mean())).clip(-0.8, 0.3)), mask)

    def _paint_foreground(self, colors: np.ndarray, alpha: np.ndarray, label: str) -> None:
        self.image = (self.image + alpha.astype(np.float32) * (colors - self.image)).clip(0, 1)
        self._set_label(alpha > 0.5, label)

    def _blend_colors(self, colors: np.ndarray, mask: np.ndarray) -> None:
        alpha = mask.astype(np.float32)
        self.image += (0.25 * alpha + 0.75 * box_blur_array(alpha, 3)) * (colors.clip(0, 1) - self.image)
        self.image.clip(0, 1, out=self.image)
