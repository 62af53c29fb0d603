"""Random alpha mattes (TEXTURE_PX, TEXTURE_PX) in the shapes of cloth, limbs and hair."""

import cv2
import numpy as np

from hf_tryon.training.matting.textures import TEXTURE_PX

GRID = np.indices((TEXTURE_PX, TEXTURE_PX), np.float32)[::-1] - TEXTURE_PX / 2  # x and y from the center
SUPERSAMPLING = 2
SUBPIXEL_BITS = 4
STRAND_GROUP_COUNT = 6  # the strands of a group have one brightness


def create_noise(random: np.random.Generator, cell_px: float, channel_count: int = 1) -> np.ndarray:
    """Smooth noise (TEXTURE_PX, TEXTURE_PX), or (..., channel_count), with a deviation of about 1."""
    side = round(TEXTURE_PX / cell_px) + 2
    values = random.standard_normal((side, side, channel_count), np.float32)
    return cv2.resize(values, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_CUBIC)


def create_edge_distance(random: np.random.Generator) -> np.ndarray:
    """The signed distance in pixels inside a curved edge, which may be ruffled or have a corner."""
    distances = []
    for _ in range(random.choice([1, 1, 2])):
        along, across = _rotate_grid(random)
        distance = across + random.normal(0, 16) + random.normal(0, 0.005) * along**2
        distance += random.uniform(0, 4) * create_noise(random, 40)
        distances.append(distance + random.choice([0, 0.3, 0.8, 2]) * create_noise(random, random.uniform(7, 18)))
    return np.min(distances, 0) if random.random() < 0.6 else np.max(distances, 0)


def create_strip_distance(random: np.random.Generator, half_width_px: float) -> np.ndarray:
    """The signed distance in pixels inside a strap or a limb."""
    along, across = _rotate_grid(random)
    center = random.normal(0, 16) + random.normal(0, 0.002) * along**2
    return half_width_px * (1 + 0.08 * create_noise(random, 50)) - np.abs(across - center)


def create_hand_distance(random: np.random.Generator) -> np.ndarray:
    """The signed distance in pixels inside a palm with four fingers and a thumb."""
    along, across = _rotate_grid(random)
    radius = random.uniform(3, 8)
    along = along + random.normal(3 * radius, 10)
    across = across + random.normal(0, 10) + random.normal(0, 0.02 / radius) * along**2
    distance = np.minimum(3.8 * radius - np.abs(across), radius - along)
    spread = random.uniform(-0.02, 0.1)
    for offset, start in ((-3, 0), (-1, 0), (1, 0), (3, 0), (4.5, -6)):
        position = (along - start * radius).clip(0, random.uniform(4, 9) * radius)
        center = offset * 0.95 * radius + (offset * spread + random.normal(0, 0.06)) * position
        distance = np.maximum(distance, radius - np.hypot(across - center, along - start * radius - position))
    return distance


def draw_hair(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the alpha and the relative brightness of hair that hangs in locks and ends in loose strands."""
    lock_count, strand_count = int(random.integers(3, 22)), 4 * STRAND_GROUP_COUNT
    progress = np.linspace(0, 1, 14)

    def create_waves(*shape: int) -> np.ndarray:
        frequency, phase = random.uniform(1, 14, (*shape, 1)), random.uniform(0, 7, (*shape, 1))
        return np.sin(frequency * progress + phase) * random.exponential(1, (*shape, 1))

    lock_lengths = random.uniform(60, 190) * random.uniform(0.65, 1.15, (lock_count, 1, 1))
    y = lock_lengths * random.uniform(0.6, 1, (lock_count, strand_count, 1)) * progress - 15
    roots = random.normal(0, lock_count, (lock_count, 1, 1)) + random.uniform(5, TEXTURE_PX - 5)
    widths = random.uniform(2, 5, (lock_count, 1, 1)) * (1 - random.uniform(-0.2, 0.8) * progress)
    x = roots + widths * random.normal(0, 1, (lock_count, strand_count, 1)) + random.normal(0, 0.25) * y
    x += random.uniform(0, 5) * create_waves(lock_count, 1) * progress + random.uniform(0, 8) * np.sin(y / 25)
    x += random.uniform(0.2, 2) * create_waves(lock_count, strand_count) * progress
    points = (np.stack([x, y], -1) * SUPERSAMPLING * 2**SUBPIXEL_BITS).astype(np.int32)
    image = np.zeros((SUPERSAMPLING * TEXTURE_PX,) * 2 + (2,), np.uint8)
    contrast = random.uniform(0.05, 0.3)
    for group, strands in enumerate(points.swapaxes(0, 1).reshape(STRAND_GROUP_COUNT, -1, len(progress), 2)):
        is_core = group < STRAND_GROUP_COUNT // 2  # thick and short, so that the middle of a lock is opaque
        strands = np.ascontiguousarray(strands[:, : 10 - group if is_core else None])
        color = 255, float(np.clip(128 * random.lognormal(0, contrast), 0, 255))
        cv2.polylines(image, list(strands), False, color, 4 - group if is_core else 1, cv2.LINE_8, SUBPIXEL_BITS)
    blurred = cv2.GaussianBlur(image, (3, 3), 0).astype(np.float32)
    alpha, brightness = cv2.split(cv2.resize(blurred, (TEXTURE_PX, TEXTURE_PX), interpolation=cv2.INTER_AREA))
    return alpha / 255, (2 * brightness + 1) / (alpha + 1)


def _rotate_grid(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    angle = random.uniform(0, 2 * np.pi)
    cosine, sine = float(np.cos(angle)), float(np.sin(angle))
    return cosine * GRID[0] + sine * GRID[1], cosine * GRID[1] - sine * GRID[0]
