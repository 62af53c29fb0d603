"""The fit of one size on one person, in centimeters and in words."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hf_tryon.body import anthropometry
from hf_tryon.sizing.ease import FIT_WORDS, FitOptions, FitRange, compute_fit_range
from hf_tryon.sizing.measurements import CIRCUMFERENCES, BodyMeasurements, GarmentSize, SizeCategory

TAPE_STD_FRACTION = 0.01  # assumed error of a measurement that the user took: 95% within 2 cm on a 100 cm chest
LANDMARK_TOLERANCE_CM = 2.0


@dataclass(frozen=True)
class Estimate:
    """A body measurement with a normally distributed error."""

    mean_cm: float
    std_cm: float
    from_photo: bool = False


Wearer = Mapping[str, Estimate]  # keyed by the field names of BodyMeasurements


def create_wearer(measurements: BodyMeasurements) -> dict[str, Estimate]:
    return {name: Estimate(value, TAPE_STD_FRACTION * value) for name, value in measurements.to_dict().items()}


def get_inseam_cm(wearer: Wearer) -> float | None:
    """Return the wearer's inseam, or an estimate from the height."""
    if "inseam" in wearer:
        return wearer["inseam"].mean_cm
    return anthropometry.INSEAM_PER_HEIGHT * wearer["height"].mean_cm if "height" in wearer else None


@dataclass(frozen=True)
class Fit:
    """One size on one person. An unknown number is None, and its words are empty. `str(fit)` is a few sentences.

    Args:
        ease: The garment's chest circumference less the wearer's, in cm.
        hem: The length of the garment in cm.
        cuff: The length of the sleeve in cm.
        looseness: A score by location, whose integer part is an index into `ease.FIT_WORDS`.
    """

    ease: float | None = None
    hem: float | None = None
    cuff: float | None = None
    chest_words: str = ""
    hem_words: str = ""
    cuff_words: str = ""
    waist_words: str = ""
    hip_words: str = ""
    neck_words: str = ""
    looseness: Mapping[str, float] = field(default_factory=dict, hash=False)

    def get_descriptions(self) -> dict[str, str]:
        """Return the words that are not empty, by heading."""
        descriptions = {name.title(): getattr(self, f"{name}_words") for name in CIRCUMFERENCES}
        descriptions |= {"Hem": self.hem_words, "Sleeve": self.cuff_words}
        return {heading: words for heading, words in descriptions.items() if words}

    def __str__(self) -> str:
        subjects = {"Hem": "The hem falls", "Sleeve": "The sleeve ends"}
        sentences = [
            f"{subjects.get(heading, f'At the {heading.lower()} it is')} {words}."
            for heading, words in self.get_descriptions().items()
        ]
        return " ".join(sentences) or "This size has no measurement to judge its fit by."


def describe_fit(wearer: Wearer, size: GarmentSize, category: SizeCategory, options: FitOptions) -> Fit:
    """Compare the chart's measurements of `size` with `wearer`. Hem and cuff words need a height or an inseam."""
    words = {}
    looseness = {}
    for name in CIRCUMFERENCES:
        if name in wearer and (fit_range := compute_fit_range(size, name, category, options)):
            looseness[name] = fit_range.compute_looseness(wearer[name].mean_cm)
            ease_words = _describe_ease(fit_range, wearer[name].mean_cm)
            words[f"{name}_words"] = f"{FIT_WORDS[int(looseness[name])]}, {ease_words}"
    height_cm = wearer["height"].mean_cm if "height" in wearer else None
    if size.inseam:
        hem_words = describe_position(size.inseam, anthropometry.LANDMARKS_PER_INSEAM, get_inseam_cm(wearer))
    else:
        landmarks = anthropometry.LANDMARKS_FROM_WAIST if category == "bottom" else anthropometry.LANDMARKS_FROM_NECK
        hem_words = describe_position(size.length, landmarks, height_cm)
    return Fit(
        ease=2 * size.width - wearer["chest"].mean_cm if size.width and "chest" in wearer else None,
        hem=size.length,
        cuff=size.sleeve,
        hem_words=hem_words,
        cuff_words=describe_position(size.sleeve, anthropometry.LANDMARKS_FROM_SHOULDER, height_cm),
        looseness=looseness,
        **words,
    )


def _describe_ease(fit_range: FitRange, body_cm: float) -> str:
    if fit_range.relaxed_cm is None:
        assert fit_range.shop_range is not None
        return f"made for {fit_range.shop_range.format()} cm"
    ease_cm = round(fit_range.relaxed_cm - body_cm)
    if ease_cm < 0:
        return f"with {-ease_cm} cm to stretch"
    return f"with {ease_cm} cm to spare" if ease_cm else "with nothing to spare"


def describe_position(position: float | None, landmarks: Mapping[str, float], scale_cm: float | None = 1) -> str:
    """Describe `position`, in cm, relative to the nearest of `landmarks`, which are in units of `scale_cm`."""
    if position is None or scale_cm is None:
        return ""
    offsets_cm = {name: position - landmark * scale_cm for name, landmark in landmarks.items()}
    name, offset_cm = min(offsets_cm.items(), key=lambda item: abs(item[1]))
    if abs(offset_cm) < LANDMARK_TOLERANCE_CM:
        return f"at the {name}"
    return f"{abs(offset_cm):.0f} cm {'below' if offset_cm > 0 else 'above'} the {name}"
