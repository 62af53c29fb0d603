"""The flat-garment model's training views. The literals are the ranges of the random parameters."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from hf_tryon.media import read_photo
from hf_tryon.models.flat import KINDS
from hf_tryon.models.flat.modeling_flat import STRIDE
from hf_tryon.training.data_files import read_label_map
from hf_tryon.training.flat.sources import KEYPOINT_COUNT, UNKNOWN, GarmentPhoto, create_masks
from hf_tryon.training.flat.synthetic_shapes import choose_uniform, choose_weighted, draw_garment_shape
from hf_tryon.training.flat.synthetic_textures import (
    IMAGE_SHAPE,
    IMAGE_SIZE,
    GarmentPainter,
    add_drop_shadow,
    blur_layer,
    draw_noise,
    draw_studio_backdrop,
    draw_texture,
)

Random = np.random.Generator

SHADOW_PROBABILITY = 0.3
SWATCH_SIDES_PX = np.linspace(120, 40, 30).astype(int)
MAX_SWATCH_IMPURITY = 0.003
BODY_SPANS = ((0, 1), (0, 0.6), (0.1, 0.6), (0.14, 0.55), (0.35, 1))  # of a person's height, as shops crop it


class ViewGenerator:
    """Creates views: real garments as they are and restaged, synthetic garments, people, and scenes with neither.

    Args:
        snapshots: From `load_snapshots`.
        catalog: From `load_catalog`.
        street_paths: Photos of people, each with a label map beside it.
    """

    def __init__(
        self,
        snapshots: Sequence[GarmentPhoto],
        catalog: dict[str, list[GarmentPhoto]],
        street_paths: Sequence[Path],
        seed: int,
    ) -> None:
        self.street_paths = street_paths
        self.seed = seed
        self.cloth_swatches, self.floor_swatches = (_find_swatches(snapshots, value, seed) for value in (1, 0))
        photo_groups: list[tuple[float, Callable[[GarmentPhoto, Random], GarmentPhoto], Sequence[GarmentPhoto]]] = [
            (0.11, lambda photo, _: photo, snapshots),
            (0.17, self._restage_garment, [photo for photo in snapshots if photo.keypoints is not None]),
            (0.06, self._restage_garment, snapshots),
            (0.05, self._restage_garment, [photo for photo in snapshots if photo.is_outerwear]),
            (0.02, self._restage_garment, [photo for photo in snapshots if photo.kind == "dress"]),
            (0.08, self._restage_garment, [photo for photo in snapshots if photo.kind in ("trousers", "skirt")]),
            (0.07, self._restage_cutout, [photo for photo in catalog["cutout"] if photo.kind == "top"]),
            (0.02, self._restage_cutout, [photo for photo in catalog["cutout"] if photo.kind == "dress"]),
            (0.04, self._crop_product, catalog["product"]),
            (0.03, self._crop_worn, catalog["worn"]),
        ]
        self.generator_weights: dict[Callable[[Random], GarmentPhoto], float] = {
            self._synthesize_garment: 0.28,
            self._crop_person: 0.04,
            self._crop_bystander: 0.015,
            self._create_empty_scene: 0.025,
        } | {partial(_edit_random_photo, edit, photos): weight for weight, edit, photos in photo_groups if photos}

    def create_view(self, index: int) -> dict[str, np.ndarray]:
        """Return `image` (3, H, W), `kind`, `outerwear`, `masks` (3, H/4, W/4) and `keypoints` (10, 2) in 0..1."""
        random = np.random.default_rng([self.seed, index])
        return convert_photo_to_view(choose_weighted(random, self.generator_weights)(random))

    def _synthesize_garment(self, random: Random) -> GarmentPhoto:
        on_mannequin = random.random() < 0.6
        in_studio = on_mannequin or random.random() < 0.45
        shape = draw_garment_shape(random, on_mannequin)
        matrix = _draw_framing(np.concatenate([shape.front, shape.keypoints]), random, 1 if in_studio else 5)
        frequencies = random.normal(0, 0.13, (2, 6))
        phases = random.uniform(0, 2 * np.pi, 6)
        amplitudes_cm = random.normal(0, 0.15 if on_mannequin else 0.4, (6, 2))

        def to_pixels(points: np.ndarray) -> np.ndarray:
            return (points + np.sin(points @ frequencies + phases) @ amplitudes_cm) @ matrix[:, :2].T + matrix[:, 2]

        painter = GarmentPainter(random, self.cloth_swatches, to_pixels, self._draw_backdrop(random, in_studio))
        painter.paint_garment(shape, not on_mannequin and random.random() < 0.4, casts_shadow=not on_mannequin)
        image = painter.image
        if random.random() < SHADOW_PROBABILITY:
            image = add_drop_shadow(random, image, painter.masks[..., :1])
        keypoints = to_pixels(shape.keypoints)
        return GarmentPhoto(_to_uint8(image), shape.kind, painter.masks, 1, shape.is_outerwear, keypoints)

    def _restage_garment(self, photo: GarmentPhoto, random: Random, studio_probability: float = 0.75) -> GarmentPhoto:
        """Reframe, narrow and recolor a garment, and usually move it to a studio backdrop."""
        points = np.argwhere(photo.masks[::2, ::2, 0] > 0.5)[:, ::-1] * 2
        if not len(points):
            return photo
        min_width = {"trousers": 0.45, "skirt": 0.6}.get(photo.kind, 0.7) if studio_probability < 1 else 0.9
        scale = np.array([photo.aspect_scale * random.uniform(min_width, 1), 1])
        matrix = _draw_framing(points * scale, random, 3) * [*scale, 1]
        image = _warp_layer(photo.image[..., random.permutation(3)] / np.float32(255), matrix, cv2.INTER_CUBIC)
        image = image.clip(0, 1) ** random.uniform(0.6, 1.2)
        masks = _warp_layer(photo.masks.astype(np.float32), matrix)
        alpha = masks[..., :1].copy()
        if random.random() < studio_probability:
            if random.random() < 0.25 and (alpha > 0.5).any():  # white on white
                gray = image.mean(2, keepdims=True) + 0.1
                image = random.uniform(0.88, 0.97) * (gray / np.percentile(gray[alpha > 0.5], 70)) ** 0.25
            image = alpha * image + (1 - alpha) * draw_studio_backdrop(random)
            if random.random() < 1.5 * SHADOW_PROBABILITY:
                image = add_drop_shadow(random, image, alpha)
        keypoints = None if photo.keypoints is None else photo.keypoints @ matrix[:, :2].T + matrix[:, 2]
        return replace(photo, image=_to_uint8(image), masks=masks, keypoints=keypoints)

    def _restage_cutout(self, photo: GarmentPhoto, random: Random) -> GarmentPhoto:
        return self._restage_garment(photo, random, studio_probability=1)

    def _crop_product(self, photo: GarmentPhoto, random: Random) -> GarmentPhoto:
        corners = np.array([[0.08, 0.08], [0.92, 0.92]]) * IMAGE_SIZE
        image = _warp_layer(photo.image[..., random.permutation(3)], _draw_framing(corners, random, 1))
        return replace(photo, image=_to_uint8(image * (random.uniform(0.88, 1) / 255)))

    def _crop_worn(self, photo: GarmentPhoto, random: Random) -> GarmentPhoto:
        """Crop a catalog photo, often below the head."""
        corners = np.array([[0.15, random.uniform(0, 0.28)], [0.85, 1]]) * IMAGE_SIZE
        return replace(photo, image=_warp_layer(photo.image, _draw_framing(corners, random, 2, max_margin=1.1)))

    def _crop_person(self, random: Random) -> GarmentPhoto:
        image, person = self._read_street_photo(random)
        points = np.argwhere(person)[:, ::-1]
        top, bottom = points[:, 1].min() + np.ptp(points[:, 1]) * random.choice(BODY_SPANS)
        matrix = _draw_framing(points[(points[:, 1] >= top) & (points[:, 1] <= bottom)], random, 2, max_margin=1.1)
        image = _warp_layer(image, matrix)
        if random.random() < 0.6:
            alpha = _warp_layer(blur_layer(person.astype(np.float32), 1.5), matrix)[..., None]
            image = alpha * image + (1 - alpha) * draw_studio_backdrop(random)
        return GarmentPhoto(_to_uint8(image), "worn", create_masks(UNKNOWN))

    def _crop_bystander(self, random: Random) -> GarmentPhoto:
        """Crop a wide strip, in which the person is small or close to the camera."""
        image, person = self._read_street_photo(random)
        top = max(0, int(person.any(1).argmax() - random.integers(40)))
        image = image[top : top + int(len(image) * random.uniform(0.22, 0.6))]
        return GarmentPhoto(_to_uint8(cv2.resize(image, IMAGE_SIZE)), "worn", create_masks(UNKNOWN))

    def _create_empty_scene(self, random: Random) -> GarmentPhoto:
        """Return the scene beside a person, or a backdrop that may have blobs of another texture on it."""
        photo, person = self._read_street_photo(random)
        if random.random() < 0.67:
            width = max(40, int(person.any(0).argmax()))
            top = random.integers(max(1, len(photo) - 2 * width))
            image = cv2.resize(photo[top : top + 2 * width, :width], IMAGE_SIZE)
        else:
            image = self._draw_backdrop(random, in_studio=random.random() < 0.5)
            if random.random() < 0.25:
                image = np.where(draw_noise(random, 4, 4) > 0.6, cv2.resize(photo[:90], IMAGE_SIZE), image)
        return GarmentPhoto(_to_uint8(image), "nothing", np.zeros((*IMAGE_SHAPE, 3), np.float32))

    def _draw_backdrop(self, random: Random, in_studio: bool) -> np.ndarray:
        return draw_studio_backdrop(random) if in_studio else draw_texture(random, self.floor_swatches, min_scale=1)

    def _read_street_photo(self, random: Random) -> tuple[np.ndarray, np.ndarray]:
        """Return a photo in 0..1 and its person mask. A blank label map gives a mask of the whole photo."""
        path = choose_uniform(random, self.street_paths)
        image = read_photo(path)
        person = read_label_map(path, image.shape[:2]) > 0
        return image / np.float32(255), person | ~person.any()


def convert_photo_to_view(photo: GarmentPhoto) -> dict[str, np.ndarray]:
    """See `ViewGenerator.create_view`. Values with no label are `UNKNOWN`."""
    masks = cv2.resize(photo.masks.astype(np.float32), None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA)
    keypoints = np.full((KEYPOINT_COUNT, 2), UNKNOWN, float)
    if photo.keypoints is not None:
        keypoints = (photo.keypoints / IMAGE_SIZE).clip(0, 1)
    return {
        "image": photo.image.transpose(2, 0, 1),
        "kind": np.array(KINDS.index(photo.kind)),
        "outerwear": np.array(UNKNOWN if photo.is_outerwear is None else photo.is_outerwear, np.float32),
        "masks": masks.transpose(2, 0, 1).astype(np.float16),
        "keypoints": keypoints.astype(np.float32),
    }


def _edit_random_photo(
    edit: Callable[[GarmentPhoto, Random], GarmentPhoto], photos: Sequence[GarmentPhoto], random: Random
) -> GarmentPhoto:
    return edit(choose_uniform(random, photos), random)


def _find_swatches(snapshots: Sequence[GarmentPhoto], mask_value: int, seed: int) -> list[np.ndarray]:
    """Return up to one square of each snapshot in which the garment mask is `mask_value`, and one plain gray square."""
    random = np.random.default_rng(seed)
    swatches = [np.full((8, 8, 3), 128, np.uint8)]
    for photo in snapshots:
        for side in SWATCH_SIDES_PX:
            top, left = random.integers(np.subtract(IMAGE_SHAPE, side))
            window = np.s_[top : top + side, left : left + side]
            if abs(photo.masks[window][::4, ::4, 0].mean() - mask_value) < MAX_SWATCH_IMPURITY:
                swatches.append(photo.image[window])
                break
    return swatches


def _draw_framing(points: np.ndarray, random: Random, rotation_degrees: float, max_margin: float = 1.7) -> np.ndarray:
    """Return an affine map (2, 3) that fits `points` into the image, usually with a small margin."""
    low, high = points.min(0), points.max(0)
    margin = random.uniform(1.05, min(max_margin, 1.25) if random.random() < 0.8 else max_margin)
    scale = np.divide(IMAGE_SIZE, (high - low + 1) * margin)
    scale = np.minimum(scale, scale.min() * random.uniform(1, 1.35))
    matrix = cv2.getRotationMatrix2D((0, 0), random.normal(0, rotation_degrees), 1) * scale[:, None]
    matrix[:, 2] = np.divide(IMAGE_SIZE, 2) + random.normal(0, 4, 2) - matrix[:, :2] @ (low + high) / 2
    return matrix


def _warp_layer(layer: np.ndarray, matrix: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    return cv2.warpAffine(layer, matrix, IMAGE_SIZE, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)


def _to_uint8(image: np.ndarray) -> np.ndarray:
    return (255 * image.clip(0, 1)).round().astype(np.uint8)
