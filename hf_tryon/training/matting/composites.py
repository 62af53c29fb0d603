"""Training samples: layers of real textures with known alphas, and masks with errors like the parser's."""

import cv2
import numpy as np
import torch

from hf_tryon.models.matting import Material
from hf_tryon.training.matting import shapes
from hf_tryon.training.matting.shapes import create_noise
from hf_tryon.training.matting.textures import TEXTURE_PX, Textures
from hf_tryon.training.trainer import Batch

CLOTH_MATERIALS = Material.GARMENT, Material.OTHER_CLOTHING, Material.OCCLUDER
SCENES = (  # the kinds of texture, from back to front
    ("background", "cloth"),
    ("background", "cloth", "cloth"),
    ("background", "skin", "cloth"),
    ("background", "cloth", "skin"),
    ("background", "cloth", "hair"),
    ("background", "skin", "cloth", "hair"),
    ("background", "cloth", "skin", "cloth"),
    ("skin", "cloth"),
    ("skin", "cloth", "hair"),
    ("cloth", "cloth"),
    ("cloth", "skin"),
    ("cloth", "skin", "cloth"),
    ("cloth", "hair"),
    ("cloth", "hair"),
)
CAMOUFLAGE_PROBABILITY = 0.15  # that cloth has nearly the color of what is behind it
STRAP_PROBABILITY = 0.2
TRIM_PROBABILITY = 0.25
HAND_PROBABILITY = 0.55
ZOOM_PROBABILITY = 0.6
CHANNEL_SHUFFLE_PROBABILITY = 0.3
EDGE_BLUR_RANGE_PX = 0.35, 1.0
LIMB_HALF_WIDTH_RANGE_PX = 9, 40
STRAP_HALF_WIDTH_RANGE_PX = 1, 8
TRIM_WIDTH_RANGE_PX = 2, 14
PARSER_BLUR_RANGE_PX = 1.2, 5.5
PARSER_LOGIT_BIASES = {Material.HAIR: 1.3, Material.SKIN: 0.3}
JPEG_QUALITY_RANGE = 65, 98


def create_batch(textures: Textures, batch_size: int, random: np.random.Generator) -> Batch:
    """Return the model's arguments, and the true "alphas" (B, 6, H, W)."""
    samples = [_create_sample(textures, random) for _ in range(batch_size)]
    images, masks, alphas = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True))
    return {"pixel_values": images.permute(0, 3, 1, 2).contiguous() / 255, "masks": masks, "alphas": alphas}


def _create_sample(textures: Textures, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    image: np.ndarray = np.zeros((TEXTURE_PX, TEXTURE_PX, 3), np.float32)
    alphas = np.zeros((len(Material), TEXTURE_PX, TEXTURE_PX), np.float32)
    cloth_materials = iter(random.permutation(CLOTH_MATERIALS))
    blur_px = random.uniform(*EDGE_BLUR_RANGE_PX)
    for index, kind in enumerate(SCENES[random.integers(len(SCENES))]):
        color = _draw_texture(textures, kind, random)
        alpha: np.ndarray = np.ones_like(alphas[0])
        if index:
            if kind == "cloth" and random.random() < CAMOUFLAGE_PROBABILITY:
                color = color * (image.mean((0, 1)) * random.lognormal(0, 0.08) / (color.mean((0, 1)) + 0.01))
            color, alpha = _create_layer(textures, kind, color.clip(0, 1), random)
            alpha = cv2.GaussianBlur(alpha.astype(np.float32), (0, 0), blur_px)
            image = _cast_shadow(image, alpha, color, random)
        image += alpha[..., None] * (color - image)
        alphas *= 1 - alpha
        alphas[next(cloth_materials) if kind == "cloth" else Material[kind.upper()]] += alpha
    return _simulate_camera(image, random), _simulate_parser(alphas, random), alphas


def _draw_texture(textures: Textures, kind: str, random: np.random.Generator) -> np.ndarray:
    """Return RGB in 0..1, with a random scale, color and illumination."""
    texture = textures[kind][random.integers(len(textures[kind]))]
    side = round(TEXTURE_PX * random.uniform(0.55, 1)) if random.random() < ZOOM_PROBABILITY else TEXTURE_PX
    color = cv2.resize(texture[:side, :side], (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_CUBIC) / np.float32(255)
    if kind == "cloth" and random.random() < CHANNEL_SHUFFLE_PROBABILITY:
        color = color[..., random.permutation(3)]
    if kind in ("skin", "hair"):  # the photos have few dark skins and little fair hair
        color = color ** float(random.lognormal(0.15 if kind == "skin" else -0.2, 0.35))
    gain = np.exp(random.uniform(0, 0.04 if kind == "background" else 0.12) * create_noise(random, 40))
    return color * gain[..., None] * random.lognormal(-0.03, 0.03, 3).astype(np.float32)


def _create_layer(
    textures: Textures, kind: str, color: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shaded `color`, and the alpha of a random shape."""
    if kind == "hair":
        alpha, brightness = shapes.draw_hair(random)
        return color * brightness[..., None], alpha
    if kind == "skin":
        is_hand = random.random() < HAND_PROBABILITY
        distance = (
            shapes.create_hand_distance(random)
            if is_hand
            else shapes.create_strip_distance(random, random.uniform(*LIMB_HALF_WIDTH_RANGE_PX))
        )
    elif random.random() < STRAP_PROBABILITY:
        distance = shapes.create_strip_distance(random, random.uniform(*STRAP_HALF_WIDTH_RANGE_PX))
        distance = np.maximum(distance, shapes.create_edge_distance(random) - 25)
    else:
        distance = shapes.create_edge_distance(random)
        if random.random() < TRIM_PROBABILITY:
            trim_px = random.uniform(*TRIM_WIDTH_RANGE_PX)
            is_trim = (trim_px - distance).clip(0, 1)[..., None]
            color = color + is_trim * (_draw_texture(textures, kind, random) - color)
    # A surface darkens, or sometimes brightens, where it curves away.
    rim = np.exp(-distance.clip(0) / random.uniform(1, 8)) * (
        random.normal(-0.25, 0.2) + 0.2 * create_noise(random, 35)
    )
    color = color * (1 + rim.clip(-0.8, 0.3)[..., None] * (1.5 - color))
    return color, (distance + 0.5).clip(0, 1)


def _cast_shadow(image: np.ndarray, alpha: np.ndarray, color: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Darken `image` beside a layer, and tint it with the light that the layer reflects."""
    shift = np.column_stack([np.eye(2), random.normal((0, 1.5), 2.5)])
    shadow = cv2.warpAffine(alpha, shift, alpha.shape, borderMode=cv2.BORDER_REPLICATE)
    shadow = cv2.GaussianBlur(shadow, (0, 0), random.uniform(1, 4)) * max(random.uniform(-0.3, 0.65), 0)
    mean_color = np.array(cv2.mean(color)[:3], np.float32)
    return image * (1 - shadow[..., None] * (1 - random.uniform(0, 1) * (mean_color - mean_color.mean())))


def _simulate_camera(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    image = image + random.uniform(-0.4, 0.8) * (image - cv2.GaussianBlur(image, (0, 0), 1))
    image = image * min(random.lognormal(0.1, 0.3), 1.05) + random.uniform(0, 0.012) * create_noise(random, 1.3, 3)
    image = (255 * image.clip(0, 1)).astype(np.uint8)
    encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(*JPEG_QUALITY_RANGE))])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))


def _simulate_parser(alphas: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return masks at half the resolution, with rounded corners, displaced edges and no thin parts."""
    sigma_px, sharpness = random.uniform(*PARSER_BLUR_RANGE_PX), random.uniform(1, 3)
    error = random.uniform(0.1, 1.0)
    logits = np.full((len(Material), TEXTURE_PX // 2, TEXTURE_PX // 2), -20, np.float32)
    for material in np.flatnonzero(alphas.max((1, 2)) > 0.5):
        mask = cv2.GaussianBlur(alphas[material, ::2, ::2] + alphas[material, 1::2, 1::2], (0, 0), sigma_px / 2) / 2
        mask = 0.9 * mask + 0.1 * cv2.GaussianBlur(mask, (0, 0), sigma_px)
        bias = random.normal(PARSER_LOGIT_BIASES.get(Material(int(material)), 0), 0.7)
        noise = 1.1 * create_noise(random, random.uniform(12, 30))[::2, ::2]
        logits[material] = sharpness * (np.log(mask + 1e-3) + error * (bias + noise))
    masks = np.exp(logits - logits.max(0))
    return masks / masks.sum(0)
