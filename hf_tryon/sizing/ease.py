"""Ease allowances: which bodies one size fits at one circumference.

Ease is the garment's circumference less the body's. Allowances are fractions of the body's circumference. They follow
pattern makers' conventions and have not been fitted to wearers' choices.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from statistics import median

import numpy as np

from hf_tryon.errors import TryOnError
from hf_tryon.sizing.chart_parser.size_labels import get_size_rank
from hf_tryon.sizing.measurements import GarmentSize, Interval, SizeCategory

FIT_PREFERENCES = ("slim", "regular", "loose")
# The integer part of a looseness score is an index into FIT_WORDS.
FIT_WORDS = ("too small", "tight", "close", "regular", "loose", "oversized")
TIGHT, CLOSE, OVERSIZED = map(FIT_WORDS.index, ("tight", "close", "oversized"))
RANGE_TOLERANCE = 0.01  # a body this far outside a shop's range is within the error of a tape
POINT_TOLERANCE = 0.02  # around a shop's single value: half of a typical step between sizes
SIZE_STEP_FRACTION = 0.05  # the typical growth of a circumference from one size to the next
WORN_STRETCH_FRACTION = 0.5  # of the fabric's stretch, the part that the preferred size may use
MAX_SHORT_SLEEVE_CM = 35
# The chest of a typical women's M and its growth per size. Men's sizes are larger.
MEDIUM_CHEST_CM = 91
LETTERED_SIZE_RATIO = 1.07
MIN_UNSTRETCHED_RATIO = 0.87  # East Asian sizes are about 8% smaller


@dataclass(frozen=True)
class EaseAllowance:
    """The ease conventions of one circumference.

    Args:
        thresholds: The ease at which each of `FIT_WORDS[1:]` starts.
        preferred: The ease for each of `FIT_PREFERENCES`.
        maximum: The ease above which the garment does not fit.
    """

    thresholds: tuple[float, float, float, float, float]
    preferred: tuple[float, float, float]
    maximum: float

    def get_preferred(self, fit: str = "regular") -> float:
        return self.preferred[FIT_PREFERENCES.index(fit)]


EASE_ALLOWANCES = {
    "chest": EaseAllowance((-0.06, 0.0, 0.06, 0.16, 0.28), (0.04, 0.10, 0.16), 0.45),
    "waist": EaseAllowance((-0.06, 0.0, 0.03, 0.25, 0.60), (0.02, 0.05, 0.10), 0.70),
    "waistband": EaseAllowance((-0.04, -0.015, 0.0, 0.05, 0.10), (0.0, 0.01, 0.02), 0.10),
    "hip": EaseAllowance((-0.05, 0.0, 0.02, 0.12, 0.35), (0.02, 0.05, 0.09), 0.45),
    "neck": EaseAllowance((-0.04, -0.01, 0.0, 0.07, 0.20), (0.01, 0.01, 0.02), 0.20),
}


@dataclass(frozen=True)
class FitOptions:
    """`fit` is one of FIT_PREFERENCES. `stretch` is the fabric's elongation as a fraction, 0.2 for 20%."""

    fit: str = "regular"
    stretch: float | None = None
    is_stretch_inferred: bool = False

    def __post_init__(self) -> None:
        if self.fit not in FIT_PREFERENCES:
            raise TryOnError(f"The fit must be slim, regular or loose, not {self.fit!r}.")
        stretch = 0 if self.stretch is None else self.stretch
        if isinstance(stretch, bool) or not isinstance(stretch, Real) or not 0 <= float(stretch) <= 1:
            raise TryOnError(f"The stretch must be a fraction from 0 to 1, such as 0.2 for 20%, not {stretch!r}.")

    def resolve_stretch(self, sizes: Mapping[str, GarmentSize]) -> "FitOptions":
        """Return these options, with the stretch that the chart `sizes` implies unless one was given."""
        inferred_stretch = _infer_stretch(sizes) if self.stretch is None else None
        return FitOptions(self.fit, inferred_stretch, is_stretch_inferred=True) if inferred_stretch else self


@dataclass(frozen=True)
class FitRange:
    """The body circumferences, in cm, that one size fits at one location.

    Args:
        preferred: The bodies that get the requested fit.
        wearable: The bodies that can wear the size.
        shop_range: The bodies that the shop makes the size for, if it says.
        relaxed_cm: The garment's circumference, if the chart has it.
    """

    preferred: Interval
    wearable: Interval
    shop_range: Interval | None
    relaxed_cm: float | None
    allowance: EaseAllowance

    def compute_looseness(self, body_cm: float) -> float:
        """Return a score from TIGHT - 0.5 to OVERSIZED + 0.5 that decreases with `body_cm`."""
        if self.relaxed_cm is None:
            assert self.shop_range is not None
            high = self.wearable.high
            low = self.shop_range.low - (high - self.shop_range.high)
            too_small_cm = high * (1 + SIZE_STEP_FRACTION)
            oversized_cm = low * (1 - 2 * SIZE_STEP_FRACTION)
            return score_looseness(-body_cm, (-too_small_cm, -high, -self.shop_range.high, -low, -oversized_cm))
        thresholds = self.allowance.thresholds
        relaxed_score = score_looseness(self.relaxed_cm / body_cm - 1, thresholds)
        stretched_ease = self.wearable.high * (1 + thresholds[CLOSE - 1]) / body_cm - 1
        return max(relaxed_score, min(score_looseness(stretched_ease, thresholds), CLOSE + 0.5))


def score_looseness(value: float, thresholds: tuple[float, ...]) -> float:
    """Map `thresholds` to 1, 2, ... linearly, and extrapolate by half a step at each end."""
    first, second, *_, penultimate, last = thresholds
    knots = (first - (second - first) / 2, *thresholds, last + (last - penultimate) / 2)
    return float(np.interp(value, knots, (TIGHT - 0.5, *range(TIGHT, OVERSIZED + 1), OVERSIZED + 0.5)))


def compute_fit_range(size: GarmentSize, name: str, category: SizeCategory, options: FitOptions) -> FitRange | None:
    """Return the bodies that `size` fits at circumference `name`, or None if the chart does not constrain it.

    The shop's own range takes precedence over ease, since it accounts for the cut and the fabric.
    """
    if category == "bottom" and name in ("chest", "neck"):
        return None
    allowance = EASE_ALLOWANCES["waistband" if (name, category) == ("waist", "bottom") else name]
    preferred_ease = allowance.get_preferred(options.fit)
    relaxed_cm = size.get_circumference(name)
    if shop_range := size.body_ranges.get(name):
        scale = (1 + allowance.get_preferred()) / (1 + preferred_ease)
        tolerance = RANGE_TOLERANCE if shop_range.high > shop_range.low else POINT_TOLERANCE
        preferred = Interval(shop_range.low * scale, shop_range.high * scale)
        wearable = Interval(shop_range.low * (1 - SIZE_STEP_FRACTION), shop_range.high * (1 + tolerance))
        return FitRange(preferred, wearable, shop_range, relaxed_cm, allowance)
    has_open_neck = size.sleeve is not None and size.sleeve < MAX_SHORT_SLEEVE_CM  # a T-shirt's rib, not a collar
    if relaxed_cm is None or (name == "neck" and has_open_neck):
        return None
    stretch = options.stretch or 0
    stretched_cm = size.stretched.get(name, relaxed_cm * (1 + stretch))
    worn_cm = size.stretched.get(name, relaxed_cm * (1 + WORN_STRETCH_FRACTION * stretch))
    preferred_cm = min(worn_cm / (1 + preferred_ease), (relaxed_cm + stretched_cm) / 2)
    wearable = Interval(relaxed_cm / (1 + allowance.maximum), stretched_cm / (1 + allowance.thresholds[CLOSE - 1]))
    return FitRange(Interval(preferred_cm, preferred_cm), wearable, None, relaxed_cm, allowance)


def _infer_stretch(sizes: Mapping[str, GarmentSize]) -> float | None:
    """Return the stretch that a chart implies if its garments are far smaller than any body with their labels."""
    ratios = [
        2 * size.width / (MEDIUM_CHEST_CM * LETTERED_SIZE_RATIO ** rank[1])
        for label, size in sizes.items()
        if size.width and not size.stretched and not size.body_ranges
        if (rank := get_size_rank(label)) and rank[0] == "lettered"
    ]
    if not ratios or median(ratios) >= MIN_UNSTRETCHED_RATIO:
        return None
    worn_stretch = (1 + EASE_ALLOWANCES["chest"].get_preferred()) / median(ratios) - 1
    return min(worn_stretch / WORN_STRETCH_FRACTION, 1.0)
