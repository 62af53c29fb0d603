"""Size recommendation: the smallest size that no circumference rules out.

Each size has an upper bound for each circumference, between the body that it fits best and the body that the next size
fits best. A larger body can only rule out more sizes, so the recommendation is monotonic.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Literal

from hf_tryon.sizing.ease import OVERSIZED, FitOptions, FitRange, compute_fit_range
from hf_tryon.sizing.fit_report import Fit, Wearer, describe_fit, get_inseam_cm
from hf_tryon.sizing.measurements import CIRCUMFERENCES, GarmentSize, Interval, SizeCategory

Confidence = Literal["high", "medium", "low"]
MIN_HIGH_PROBABILITY = 0.9
MIN_MEDIUM_PROBABILITY = 0.55
MIN_ALTERNATIVE_PROBABILITY = 0.15
BOUNDARY_FRACTION = 0.45  # of the gap between two sizes: a body midway gets the larger one
PETITE_HEIGHT_CM = 160
TALL_HEIGHT_CM = 186
LENGTH_TOLERANCE_CM = 2
MIN_FULL_INSEAM_CM = 60  # a shorter inseam is not meant to match the leg
INFERRED_STRETCH_NOTE = "The sizes are far smaller than their labels suggest, so the fabric was taken to stretch."


@dataclass(frozen=True)
class Advice:
    """A size recommendation. `str(advice)` is the whole report.

    Args:
        suggested: A label of the chart, or None if no size fits or no measurement can be compared.
        chance: The probability that the wearer's true measurements lead to `suggested`.
        reason: Sentences for the shopper.
        fits: The fit of every size, by label.
        alternative: The other label, if the wearer is between two sizes.
    """

    suggested: str | None
    confidence: Confidence
    chance: float
    reason: str
    fits: Mapping[str, Fit]
    alternative: str | None = None

    @property
    def summary(self) -> str:
        prefix = f"Suggested size: {self.suggested} ({self.confidence} confidence). " if self.suggested else ""
        return prefix + self.reason

    @property
    def columns(self) -> tuple[str, ...]:
        """Size, Chest, Hem and Sleeve, followed by Waist, Hip and Neck where any size describes them."""
        headings = [heading for fit in self.fits.values() for heading in fit.get_descriptions()]
        return tuple(dict.fromkeys(["Size", "Chest", "Hem", "Sleeve", *headings]))

    def rows(self) -> list[list[str]]:
        """Return one row per size, under `columns`."""
        headings = self.columns[1:]
        return [
            [label, *(fit.get_descriptions().get(heading, "") for heading in headings)]
            for label, fit in self.fits.items()
        ]

    def __str__(self) -> str:
        columns = [column for column in zip(self.columns, *self.rows(), strict=True) if any(column[1:])]
        widths = [max(map(len, column)) for column in columns]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([*lines, "", self.summary])


@dataclass
class _Candidate:
    """A size to choose from. `variants` are the labels that share its circumferences, such as L and L tall."""

    label: str
    variants: list[str]
    ranges: dict[str, FitRange]
    upper_bounds_cm: dict[str, float] = field(default_factory=dict)

    def find_tightest(self, wearer: Wearer) -> tuple[str, float]:
        """Return the circumference that uses the largest fraction of its upper bound, and that fraction."""
        fractions = {name: wearer[name].mean_cm / bound for name, bound in self.upper_bounds_cm.items()}
        return max(fractions.items(), key=lambda item: item[1])


def recommend_size(
    sizes: Mapping[str, GarmentSize], wearer: Wearer, category: SizeCategory, options: FitOptions
) -> Advice:
    """Choose one of `sizes`, by label, for `wearer`."""
    options = options.resolve_stretch(sizes)
    advice = _choose_size(sizes, wearer, category, options)
    if options.is_stretch_inferred:
        advice = replace(advice, confidence="low", reason=f"{advice.reason} {INFERRED_STRETCH_NOTE}")
    described = {name for fit in advice.fits.values() for name in fit.looseness}
    main_name = min(described, key=CIRCUMFERENCES.index, default=None)
    if main_name and (skipped := [label for label, fit in advice.fits.items() if main_name not in fit.looseness]):
        reason = f"{advice.reason} The chart gives no {main_name} for {_join_words(skipped, 'or')}, which was left out."
        advice = replace(advice, confidence="low", reason=reason)
    return advice


def _choose_size(
    sizes: Mapping[str, GarmentSize], wearer: Wearer, category: SizeCategory, options: FitOptions
) -> Advice:
    fits = {label: describe_fit(wearer, size, category, options) for label, size in sizes.items()}
    ranges = {
        label: {name: value for name in CIRCUMFERENCES if (value := compute_fit_range(size, name, category, options))}
        for label, size in sizes.items()
    }
    listed = [name for name in CIRCUMFERENCES if any(name in by_name for by_name in ranges.values())]
    compared = [name for name in listed if name in wearer]
    if not compared:
        reason = (
            f"Give your {_join_words(listed, 'or')} measurement" if listed else "The chart needs a chest, waist or hip"
        )
        return Advice(None, "low", 0.0, f"{reason} for a size to be suggested.", fits)

    candidates = _create_candidates(sizes, ranges, compared, wearer)
    index = next((index for index, size in enumerate(candidates) if size.find_tightest(wearer)[1] <= 1), None)
    if index is None:
        largest = candidates[-1]
        return Advice(None, "low", 0.0, _explain_no_fit(largest, largest.find_tightest(wearer)[0], wearer), fits)
    chosen = candidates[index]
    if index == 0 and all(wearer[name].mean_cm < value.wearable.low for name, value in chosen.ranges.items()):
        return Advice(None, "low", 0.0, _explain_no_fit(chosen, next(iter(chosen.ranges)), wearer), fits)

    probabilities = _compute_probabilities(candidates, wearer)
    deciding_name, _ = candidates[max(index - 1, 0)].find_tightest(wearer)
    sentences = _explain_choice(chosen, deciding_name, wearer, fits[chosen.label])
    alternative = None
    neighbors = [other for other in (index + 1, index - 1) if 0 <= other < len(candidates)]
    runner_up = max(neighbors, key=probabilities.__getitem__, default=None)
    if runner_up is not None and probabilities[runner_up] >= MIN_ALTERNATIVE_PROBABILITY:
        alternative = candidates[runner_up].label
        direction = "looser" if runner_up > index else "tighter"
        sentences.append(f"You are between {chosen.label} and {alternative}; {alternative} is {direction}.")
    sentences += _explain_length(chosen, sizes[chosen.label], wearer)

    # An unknown circumference could rule the size out, which the probability does not account for.
    unknown = [name for name in listed if name not in wearer and name != "neck"]
    chance = probabilities[index]
    confidence: Confidence = "high" if chance >= MIN_HIGH_PROBABILITY and not unknown else "medium"
    # The first circumference holds the garment up: the chest of a top, or the waistband of trousers.
    main_range = chosen.ranges[compared[0]]
    is_oversized = main_range.compute_looseness(wearer[compared[0]].mean_cm) >= OVERSIZED and not main_range.shop_range
    is_too_large = is_oversized or wearer[compared[0]].mean_cm < main_range.wearable.low
    if chance < MIN_MEDIUM_PROBABILITY or listed[0] in unknown or is_too_large:
        confidence = "low"
    if confidence != "high" and (missing := unknown + [name for name in compared if wearer[name].from_photo]):
        sentences.append(f"Give your {_join_words(missing, 'and')} measurement{'s' * (len(missing) > 1)} to be surer.")
    return Advice(chosen.label, confidence, chance, " ".join(sentences), fits, alternative)


def _create_candidates(
    sizes: Mapping[str, GarmentSize], ranges: Mapping[str, dict[str, FitRange]], names: list[str], wearer: Wearer
) -> list[_Candidate]:
    """Return the sizes that list `names[0]`, smallest first, with an upper bound for each of `names`."""
    groups = defaultdict(list)
    for label, by_name in ranges.items():
        if names[0] in by_name:
            groups[tuple((name, by_name[name].preferred) for name in names if name in by_name)].append(label)
    candidates = []
    inherited: dict[str, FitRange] = {}  # an empty cell is taken to be no larger than that of the previous size
    for key, labels in sorted(groups.items()):
        inherited = inherited | {name: ranges[labels[0]][name] for name, _ in key}
        label = _select_length({label: sizes[label] for label in labels}, wearer)
        candidates.append(_Candidate(label, labels, inherited))
    for index, candidate in enumerate(candidates):
        for name, fit_range in candidate.ranges.items():
            low, high = fit_range.preferred
            later_lows = (later.ranges[name].preferred.low for later in candidates[index + 1 :])
            next_low = next((later_low for later_low in later_lows if later_low > low), math.inf)
            boundary_cm = high + BOUNDARY_FRACTION * (next_low - high)
            candidate.upper_bounds_cm[name] = min(boundary_cm, fit_range.wearable.high)
    return candidates


def _select_length(variants: Mapping[str, GarmentSize], wearer: Wearer) -> str:
    """Choose among sizes that differ only in length: by inseam, by the shop's height range, or by height."""
    height_cm = wearer["height"].mean_cm if "height" in wearer else None
    for name, body_cm in (("inseam", get_inseam_cm(wearer)), ("height", height_cm)):
        values = {label: _get_length_cm(size, name) for label, size in variants.items()}
        errors = {label: abs(value - body_cm) for label, value in values.items() if value and body_cm}
        if len(errors) == len(variants):
            return min(errors, key=errors.__getitem__)
    lengths_cm = {label: size.length or _get_length_cm(size, "inseam") or 0 for label, size in variants.items()}
    labels = sorted(variants, key=lengths_cm.__getitem__)
    if height_cm and not PETITE_HEIGHT_CM < height_cm < TALL_HEIGHT_CM:
        return labels[0 if height_cm <= PETITE_HEIGHT_CM else -1]
    unmarked = [label for label in labels if len(label) == min(map(len, labels))]  # "L", not "LT" or "L petite"
    return unmarked[(len(unmarked) - 1) // 2]


def _get_length_cm(size: GarmentSize, name: str) -> float | None:
    return size.body_ranges[name].midpoint if name in size.body_ranges else size.measurements().get(name)


def _compute_probabilities(candidates: Sequence[_Candidate], wearer: Wearer) -> list[float]:
    """Return the probability that each candidate is the choice for the true measurements, with independent errors."""
    distributions = {name: NormalDist(estimate.mean_cm, estimate.std_cm) for name, estimate in wearer.items()}
    cumulative = math.prod(distributions[name].cdf(value.wearable.low) for name, value in candidates[0].ranges.items())
    probabilities = []
    for candidate in candidates:
        large_enough = math.prod(distributions[name].cdf(bound) for name, bound in candidate.upper_bounds_cm.items())
        probabilities.append(max(large_enough - cumulative, 0.0))
        cumulative = max(large_enough, cumulative)
    return probabilities


def _describe_measurement(name: str, wearer: Wearer) -> str:
    estimate = wearer[name]
    if estimate.from_photo:
        return f"From the photo, your {name} is about {estimate.mean_cm:.0f} cm, give or take {estimate.std_cm:.0f}."
    return f"You gave your {name} as {round(estimate.mean_cm, 1):g} cm."


def _explain_no_fit(nearest: _Candidate, name: str, wearer: Wearer) -> str:
    fit_range = nearest.ranges[name]
    body_cm = wearer[name].mean_cm
    low, high = fit_range.shop_range or fit_range.wearable
    if body_cm > high:
        difference = f"{max(body_cm - high, 1):.0f} cm too small at the {name}: it takes up to {high:.0f} cm"
    else:
        difference = f"{max(low - body_cm, 1):.0f} cm too large at the {name}: it takes {low:.0f} cm or more"
    sentences = ["No size fits.", _describe_measurement(name, wearer), f"The nearest is {nearest.label}, {difference}."]
    if wearer[name].from_photo:
        sentences.append(f"Give your {name} measurement to be sure.")
    return " ".join(sentences)


def _explain_choice(chosen: _Candidate, name: str, wearer: Wearer, fit: Fit) -> list[str]:
    sentences = [_describe_measurement(name, wearer)]
    if len(chosen.ranges) > 1:
        sentences.append(f"The {name} is the tightest measurement, so it decides.")
    if shop_range := chosen.ranges[name].shop_range:
        sentences.append(f"The shop makes {chosen.label} for a {name} of {shop_range.format()} cm.")
    elif words := getattr(fit, f"{name}_words"):
        sentences.append(f"At the {name}, {chosen.label} is {words}.")
    for other, fit_range in chosen.ranges.items():
        if other != name and other in fit.looseness and wearer[other].mean_cm < fit_range.wearable.low:
            sentences.append(f"At the {other} it is {getattr(fit, f'{other}_words')}.")
    return sentences


def _explain_length(chosen: _Candidate, size: GarmentSize, wearer: Wearer) -> list[str]:
    sentences = []
    if others := [label for label in chosen.variants if label != chosen.label]:
        sentences.append(f"{_join_words(others, 'and')} {'are' if others[1:] else 'is'} as wide.")
    for name in ("inseam", "height"):
        size_cm = _get_length_cm(size, name)
        if name in wearer and size_cm and size_cm >= MIN_FULL_INSEAM_CM:
            interval = size.body_ranges.get(name, Interval(size_cm, size_cm))
            body_cm = wearer[name].mean_cm
            if max(interval.low - body_cm, body_cm - interval.high) > LENGTH_TOLERANCE_CM:
                sentences.append(f"Its {name} is {interval.format()} cm, and yours is {body_cm:.0f} cm.")
    return sentences


def _join_words(words: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
