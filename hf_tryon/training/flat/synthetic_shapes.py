"""Random outlines of tops and dresses, in centimeters from the middle of the neck, with y downward.

The literals are the ranges of the random dimensions, in centimeters unless they multiply a length.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

MIRROR_X = np.array([-1, 1])
DRESS_PROBABILITY = 0.12
BODYSUIT_PROBABILITY = 0.06  # of tops
FLARE_PROBABILITY = 0.2  # of tops
SLEEVE_LENGTH_WEIGHTS = {(0, 0): 3.5, (5, 11): 1.5, (13, 26): 3, (30, 46): 1.2, (53, 63): 3.5}
TOP_LENGTH_WEIGHTS = {(34, 50): 0.2, (54, 72): 0.7, (72, 78): 0.1}
DRESS_LENGTH_RANGE_CM = (90, 125)
MIN_OUTERWEAR_SLEEVE_CM = 30


@dataclass(frozen=True)
class NecklineStyle:
    """The sampling weight and the ranges of a neckline. An `exponent` of 1 is a V, and 2 is an ellipse."""

    weight: float
    half_width_cm: tuple[float, float]
    depth_cm: tuple[float, float]
    exponent: tuple[float, float] = (1.8, 2.5)
    collar_height_cm: tuple[float, float] = (0, 0)


NECKLINE_STYLES = {
    "crew": NecklineStyle(4, (6, 8.5), (4, 8)),
    "scoop": NecklineStyle(3, (8, 11.5), (9, 18)),
    "vee": NecklineStyle(3, (6.5, 11), (11, 25), (1, 1.4)),
    "boat": NecklineStyle(1, (10.5, 13), (3, 7)),
    "square": NecklineStyle(0.7, (9, 12), (10, 17), (6, 6)),
    "halter": NecklineStyle(1.2, (4, 7), (2, 9)),
    "off_shoulder": NecklineStyle(1.5, (0, 0), (10, 14)),  # as wide as the chest
    "turtleneck": NecklineStyle(1.5, (5.5, 7), (0.5, 3), collar_height_cm=(2.5, 8)),
    "stand_collar": NecklineStyle(1, (5.5, 7.5), (1, 12), (1, 1.6), (2.5, 6)),
    "collar": NecklineStyle(1.5, (5.5, 7), (4, 11), (1.1, 1.7), (2.5, 4)),
    "lapel": NecklineStyle(1.2, (6, 7.5), (18, 40), (1.2, 1.2), (1.5, 3)),
}


@dataclass(frozen=True)
class GarmentShape:
    """Polylines (N, 2).

    Args:
        is_outerwear: None if the outline does not decide it.
        neckline: From left to right.
        sleeves: Each sleeve's outer and inner edge.
        keypoints: (10, 2), in the order of `MARKS`.
    """

    kind: str
    is_outerwear: bool | None
    front: np.ndarray
    back: np.ndarray
    collar: np.ndarray | None
    neckline: np.ndarray
    armhole: np.ndarray
    sleeves: list[tuple[np.ndarray, np.ndarray]]
    keypoints: np.ndarray


def interpolate_curve(*points: tuple[float, float] | np.ndarray) -> np.ndarray:
    """Return 16 points of a smooth curve through `points`."""
    return PchipInterpolator(np.linspace(0, 1, len(points)), np.array(points, float))(np.linspace(0, 1, 16))


def choose_uniform[T](random: np.random.Generator, items: Sequence[T]) -> T:
    return items[int(random.integers(len(items)))]


def choose_weighted[T](random: np.random.Generator, weights: Mapping[T, float]) -> T:
    return list(weights)[random.choice(len(weights), p=np.divide(list(weights.values()), sum(weights.values())))]


def draw_garment_shape(random: np.random.Generator, on_mannequin: bool) -> GarmentShape:
    """Draw a random garment. On a ghost mannequin it is narrower, and its sleeves hang closer to the torso."""
    uniform = random.uniform
    style_name = choose_weighted(random, {name: style.weight for name, style in NECKLINE_STYLES.items()})
    style = NECKLINE_STYLES[style_name]
    sleeve_cm = uniform(*choose_weighted(random, SLEEVE_LENGTH_WEIGHTS))
    sleeve_cm = {"halter": 0, "lapel": uniform(53, 63)}.get(style_name, sleeve_cm)
    is_dress = style_name != "lapel" and random.random() < DRESS_PROBABILITY
    length_cm = uniform(*(DRESS_LENGTH_RANGE_CM if is_dress else choose_weighted(random, TOP_LENGTH_WEIGHTS)))
    chest_x = uniform(14, 18.5) if on_mannequin else uniform(19, 28)
    armpit = np.array([chest_x, uniform(19, 25)])

    neck_point = np.array([uniform(*style.half_width_cm), 0])
    shoulder_x = chest_x * (uniform(1, 1.15) if on_mannequin else uniform(0.85, 1))
    if not sleeve_cm:
        strap_cm = random.choice([uniform(0.6, 1.5), uniform(2, 6), uniform(5, 11)])
        shoulder_x = min(shoulder_x, neck_point[0] + (uniform(0.6, 3) if style_name == "halter" else strap_cm))
    shoulder = np.array([max(shoulder_x, neck_point[0] + 0.6), (shoulder_x - neck_point[0]) * uniform(0.25, 0.48)])
    if style_name == "off_shoulder":
        neck_point = np.array([chest_x - 1.5, 10])
        shoulder = np.array([chest_x + (2.5 if sleeve_cm else 0), 10])

    collar_cm = uniform(*style.collar_height_cm)
    collar_top = neck_point - (bool(collar_cm), collar_cm)
    throat_y = uniform(*style.depth_cm) - (collar_cm if style_name == "turtleneck" else 0)
    fractions = np.linspace(0, 1, 14)
    exponent = uniform(*style.exponent)
    neckline_y = collar_top[1] + (throat_y - collar_top[1]) * (1 - fractions**exponent) ** (1 / exponent)
    neckline = np.stack([collar_top[0] * fractions, neckline_y], 1)

    armhole_x: float = shoulder[0] + (chest_x - shoulder[0]) * (uniform(0.3, 0.6) if style_name == "halter" else 0)
    armhole_x = min(armhole_x, chest_x) - uniform(0, 3 if not sleeve_cm and style_name != "halter" else 1.5)
    armhole = interpolate_curve(shoulder, (armhole_x, 0.4 * shoulder[1] + 0.6 * armpit[1]), armpit)
    lower_outline = _draw_side_and_hem(random, armpit, length_cm, is_dress, on_mannequin)
    outline = np.concatenate([[collar_top, neck_point + np.array([bool(collar_cm), 0])], armhole, lower_outline])
    has_high_back = sleeve_cm or collar_cm or random.random() < 0.6
    nape_y = collar_top[1] + (uniform(-0.7, 2.5) if has_high_back else throat_y * uniform(0.5, 1))
    back_neckline = interpolate_curve((0, nape_y), collar_top * (0.7, 0.3) + (0, 0.7 * nape_y), collar_top)
    collar_edges = {
        "collar": np.array([(2, 0.7), (uniform(-2, 2), throat_y + uniform(1, 4))]),
        "lapel": np.array([(2, 0.7), (3, 7), (1, 8), (4, 10)]),
    }
    collar = np.concatenate([neckline, neck_point + collar_edges[style_name]]) if style_name in collar_edges else None

    sleeves = _draw_sleeves(random, shoulder, armpit, sleeve_cm, on_mannequin) if sleeve_cm else []
    cuffs = [(outer[-1], inner[-1]) for outer, inner in sleeves] or [(shoulder, armpit)] * 2
    neck_keypoint = neck_point + np.array([shoulder[0] > neck_point[0] + 3, 0])
    keypoints = np.array([[neck_keypoint, shoulder, armpit, *cuff] for cuff in cuffs])
    keypoints[0] *= MIRROR_X
    if sleeves:
        sleeves[0] = sleeves[0][0] * MIRROR_X, sleeves[0][1] * MIRROR_X
    is_ambiguous = "collar" in style_name and sleeve_cm > MIN_OUTERWEAR_SLEEVE_CM
    return GarmentShape(
        kind="dress" if is_dress else "top",
        is_outerwear=None if is_ambiguous else style_name == "lapel",
        front=_append_mirror_image(np.concatenate([neckline, outline])),
        back=_append_mirror_image(np.concatenate([back_neckline, outline])),
        collar=collar,
        neckline=_append_mirror_image(neckline[::-1])[::-1],
        armhole=armhole,
        sleeves=sleeves,
        keypoints=keypoints.swapaxes(0, 1).reshape(-1, 2),
    )


def _append_mirror_image(right_half: np.ndarray) -> np.ndarray:
    return np.concatenate([right_half, right_half[::-1] * MIRROR_X])


def _draw_side_and_hem(
    random: np.random.Generator, armpit: np.ndarray, length_cm: float, is_dress: bool, on_mannequin: bool
) -> np.ndarray:
    """Return the right outline from the armpit to the middle of the hem."""
    uniform = random.uniform
    waist_x = armpit[0] * (uniform(0.8, 1.03) if on_mannequin else uniform(0.9, 1.05))
    hip_x = armpit[0] * (uniform(1, 2.1) if is_dress else uniform(0.92, 1.22))
    if not is_dress and random.random() < BODYSUIT_PROBABILITY:
        hip = armpit[0] * uniform(0.9, 1.05), uniform(48, 58)
        crotch = uniform(2, 4), uniform(68, 78)
        hem = np.vstack([interpolate_curve(hip, (0.45 * hip[0], 0.5 * (hip[1] + crotch[1])), crotch), (0, crotch[1])])
    else:
        if not is_dress and random.random() < FLARE_PROBABILITY:
            hip_x = armpit[0] * uniform(1.2, 1.55)
            waist_x = (armpit[0] + hip_x) / 2
        hip = hip_x, length_cm
        dip_cm = random.choice([uniform(-1, 2), uniform(2, 7)], p=[0.75, 0.25])
        hem = interpolate_curve(hip, (hip_x / 2, length_cm + 0.75 * dip_cm), (0, length_cm + dip_cm))
    return np.concatenate([interpolate_curve(armpit, (waist_x, min(38, (armpit[1] + hip[1]) / 2)), hip), hem])


def _draw_sleeves(
    random: np.random.Generator, shoulder: np.ndarray, armpit: np.ndarray, length_cm: float, on_mannequin: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the outer and inner edges of two right sleeves at slightly different angles."""
    angle_degrees = random.uniform(2, 14) if on_mannequin or random.random() < 0.3 else random.uniform(12, 60)
    if on_mannequin:
        angle_degrees += np.interp(length_cm, [10, 40], [random.uniform(5, 22), 0])
    width_cm = random.uniform(8, 14) if on_mannequin else random.uniform(13, 20)
    taper = random.uniform(0.55, 0.85)
    positions_cm = np.linspace(0, length_cm, 20)
    sleeves = []
    for angle in np.radians(random.normal(angle_degrees, 1.5 if on_mannequin else 5, 2)):
        axis = np.array([np.sin(angle), np.cos(angle)])
        normal = axis[::-1] * (1, -1)
        armpit_position_cm = (armpit - shoulder) @ axis
        cap_cm = np.clip(width_cm - (shoulder - armpit) @ normal, 0.5, 6) * (1 - np.exp(-positions_cm / 6))
        narrowing_cm = width_cm * (1 - taper) * np.clip((positions_cm - armpit_position_cm) / 45, 0, 1)
        outer = shoulder + np.outer(positions_cm, axis) + np.outer(cap_cm - 0.7 * narrowing_cm, normal)
        inner_cuff = outer[-1] - (width_cm - narrowing_cm[-1]) * normal
        sleeves.append(
            (outer, np.linspace(armpit, armpit + 0.3 * normal if length_cm < armpit_position_cm else inner_cuff, 20))
        )
    return sleeves
