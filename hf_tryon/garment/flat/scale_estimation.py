"""The scale of a flat image, estimated by comparing the garment's proportions with a typical garment's."""

import numpy as np

from hf_tryon.garment.flat.detection import FlatDetection

# For each measurement: cm on a mannequin, cm laid flat, and the standard deviation of its logarithm.
MEASUREMENT_PRIORS = {
    "chest": (30.5, 50, 0.08),
    "shoulders": (36, 44, 0.1),
    "neck": (20, 21, 0.3),
    "armhole": (22, 24.5, 0.13),
    "length": (60, 66, 0.1),
    "span": (76, 80, 0.06),  # from the center of the neck to the cuff of a long sleeve
}
DRESS_LENGTH_PRIOR = 96, 96, 0.15
SLEEVELESS_PRIORS = {"chest": (31.5, 46, 0.06), "armhole": (20, 22, 0.2)}
# The negative log prior by flatness, which is 0 on a mannequin and 1 when spread out. A studio that lays a garment
# down also folds its sides under.
FLATNESS = np.linspace(0, 1, 11)
MANNEQUIN_COSTS = 2 * FLATNESS * (1 - FLATNESS) + 2.5 * FLATNESS
STYLED_COSTS = 0.5 * ((FLATNESS - 0.5) / 0.25) ** 2
SNAPSHOT_COSTS = 2 * FLATNESS * (1 - FLATNESS) - 1.5 * FLATNESS
CHEST_RANGE_CM = 26, 66
SIDE_FRACTION = 0.75  # of the half width of the chest
MIN_LONG_SLEEVE_SPAN = 1.6  # over the chest
MIN_STRAPLESS_NECK_RATIO = 0.75  # to the chest
MAX_STRAPLESS_ARMHOLE_RATIO = 0.48
STRAPLESS_LENGTH_FACTOR = 1.25  # restores the missing height of the shoulders
# By flat length in cm, the fraction of it that a worn top spans vertically: it passes over the chest.
WORN_LENGTH_FRACTIONS = [55, 75], [1, 0.93]
FLAT_WAIST_CM = 35
FLAT_SEAT_CM = 47
TROUSER_LENGTHS_CM = [0, 68, 80, 120], [0, 68, 96, 99]  # estimated and worn: nearly full length means full length
SKIRT_LENGTH_RANGE_CM = 36, 92


def measure_top(detection: FlatDetection) -> dict[str, float]:
    """Return the measurements that `MEASUREMENT_PRIORS` lists, in pixels."""
    origin = detection.keypoints["neck"].mean(0)
    neck, shoulder, armpit, cuff, _ = ((pair - origin) @ detection.axes.T for pair in detection.keypoints.values())
    measurements = {
        "chest": np.ptp(armpit[:, 0]),
        "shoulders": np.ptp(shoulder[:, 0]),
        "neck": np.ptp(neck[:, 0]),
        "armhole": armpit[:, 1].mean(),
        "length": np.percentile((detection.torso_points - origin) @ detection.axes[1], 98),
        "span": np.ptp(shoulder[:, 0]) / 2 + np.linalg.norm(cuff - shoulder, axis=1).max(),
    }
    return {name: max(float(value), 1) for name, value in measurements.items()}


def measure_side_length(detection: FlatDetection) -> float:
    """Return the length in pixels toward the sides, which excludes a tail, a gusset or a tie."""
    x, y = detection.axes @ (detection.torso_points - detection.keypoints["neck"].mean(0)).T
    is_outer = np.abs(x - np.median(x)) > SIDE_FRACTION * measure_top(detection)["chest"] / 2
    return float(np.percentile(y[is_outer] if is_outer.any() else y, 98))


def rests_on_shoulders(detection: FlatDetection) -> bool:
    """False for a strapless or off-shoulder top: its neckline is as wide as its chest, and close to its armpits."""
    measurements = measure_top(detection)
    neck, armhole = (measurements[name] / measurements["chest"] for name in ("neck", "armhole"))
    return neck < MIN_STRAPLESS_NECK_RATIO or armhole > MAX_STRAPLESS_ARMHOLE_RATIO


def estimate_top_scale(detection: FlatDetection, kind: str | None) -> float:
    """Return pixels per cm. `kind` is "top", "dress", or None to ignore the length.

    The likelihood is heavy-tailed, so an atypical measurement, such as a cropped length, has little effect.
    """
    measurements = measure_top(detection)
    is_informative = {
        "shoulders": detection.has_sleeves,
        "neck": detection.has_sleeves,
        "span": detection.has_sleeves and measurements["span"] >= MIN_LONG_SLEEVE_SPAN * measurements["chest"],
        "length": kind is not None,
    }
    if not rests_on_shoulders(detection):
        is_informative |= dict.fromkeys(("shoulders", "neck", "armhole", "span"), False)
        measurements["length"] *= STRAPLESS_LENGTH_FACTOR
    priors = MEASUREMENT_PRIORS | ({} if detection.has_sleeves else SLEEVELESS_PRIORS)
    priors |= {"length": DRESS_LENGTH_PRIOR} if kind == "dress" else {}
    flatness = FLATNESS[:, None]
    scales = measurements["chest"] / np.geomspace(*CHEST_RANGE_CM, 90)
    studio_costs = STYLED_COSTS if detection.casts_shadow else MANNEQUIN_COSTS
    cost = (studio_costs if detection.has_studio_background else SNAPSHOT_COSTS)[:, None]
    for name, pixels in measurements.items():
        if is_informative.get(name, True):
            mannequin_cm, flat_cm, deviation = priors[name]
            z_scores = np.log(pixels / scales / (mannequin_cm + flatness * (flat_cm - mannequin_cm))) / deviation
            cost = cost + 1.5 * np.log1p(z_scores**2 / 3)
    weights = np.exp(cost.min() - cost).sum(0) ** 2
    return float(np.exp(np.average(np.log(scales), weights=weights)))


def estimate_worn_length_fraction(detection: FlatDetection, px_per_cm: float) -> float:
    """Return the height that the top spans when it is worn, over its flat length."""
    return float(np.interp(measure_top(detection)["length"] / px_per_cm, *WORN_LENGTH_FRACTIONS))


def measure_waistband(mask: np.ndarray) -> float:
    """Return the width in pixels of the top of an upright garment, whose `mask` (H, W) is cropped to it."""
    widths = mask.sum(1)
    return max(float(np.percentile(widths[: max(1, round(0.2 * widths.max()))], 70)), 1)


def estimate_lower_scale(mask: np.ndarray, is_divided: bool) -> float:
    """Return pixels per cm along upright trousers or a skirt, whose `mask` (H, W) is cropped to them."""
    widths = mask.sum(1)
    waist = measure_waistband(mask)
    if not is_divided:
        return len(mask) / float(np.clip(len(mask) * FLAT_WAIST_CM / waist, *SKIRT_LENGTH_RANGE_CM))
    seat = max(widths[min(len(mask) - 1, round(0.5 * waist))], 1)
    length_cm = len(mask) / np.sqrt(waist * seat / FLAT_WAIST_CM / FLAT_SEAT_CM)
    return len(mask) / float(np.interp(length_cm, *TROUSER_LENGTHS_CM))
