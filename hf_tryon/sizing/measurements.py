"""Validated measurements of garments and bodies. All values are in centimeters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Literal, NamedTuple

from hf_tryon.errors import TryOnError
from hf_tryon.options import validate_option

CM_PER_INCH = 2.54
GIRTHS = ("chest", "waist", "hip")
CIRCUMFERENCES = (*GIRTHS, "neck")
BODY_LIMITS_CM = {
    "chest": (60, 200),
    "waist": (45, 200),
    "hip": (60, 220),
    "neck": (25, 70),
    "inseam": (50, 115),
    "height": (120, 230),
}
GARMENT_LIMITS_CM = {  # from a stretch crop top or hot pants in XXS to a gown in 8XL
    "length": (20, 180),
    "sleeve": (0, 90),
    "shoulder": (22, 90),
    "width": (25, 110),
    "neck": (25, 110),
    "waist": (44, 220),
    "hip": (56, 240),
    "inseam": (2, 110),
}
MAX_TOP_LENGTH_CM = 90
MAX_STRETCHED_CM = 300
SizeCategory = Literal["top", "dress", "bottom"]


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    def format(self, separator: str = " to ", decimals: int = 0) -> str:
        """Return both ends, or one if they round to the same number."""
        return separator.join(dict.fromkeys(f"{round(end, decimals):g}" for end in self))


def _validate_cm(name: str, value: object, limits: tuple[int, int], subject: str) -> float:
    low, high = limits
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TryOnError(f"The {name} must be a number of centimetres, not {value!r}.")
    value_cm = float(value)
    if low <= value_cm <= high:
        return value_cm
    hint = ""
    if name == "width" and value_cm > high:
        hint = " Width is flat, armpit to armpit: halve a circumference."
    for unit, cm_per_unit in (("inches", CM_PER_INCH), ("metres", 100)):
        if low <= value_cm * cm_per_unit <= high:
            hint = f" If that is {unit}, give {value_cm * cm_per_unit:.0f}."
    raise TryOnError(f"No {subject}'s {name} is {value_cm:g} cm: it must be from {low} to {high} cm.{hint}")


def validate_body_measurement(name: str, value_cm: float) -> float:
    """Return `value_cm` as a float, or raise TryOnError if it is outside `BODY_LIMITS_CM[name]`."""
    return _validate_cm(name, value_cm, BODY_LIMITS_CM[name], "adult")


@dataclass(frozen=True, kw_only=True)
class BodyMeasurements:
    """The measurements that a user gives. `chest`, `waist`, `hip` and `neck` are circumferences."""

    chest: float | None = None
    waist: float | None = None
    hip: float | None = None
    neck: float | None = None
    inseam: float | None = None
    height: float | None = None

    def __post_init__(self) -> None:
        for name, value_cm in self.to_dict().items():
            object.__setattr__(self, name, validate_body_measurement(name, value_cm))

    def to_dict(self) -> dict[str, float]:
        """Return the measurements that are not None."""
        return {name: value for name in BODY_LIMITS_CM if (value := getattr(self, name)) is not None}


@dataclass(frozen=True, kw_only=True)
class GarmentSize:
    """One size of one garment. Every field is optional, and a value outside `GARMENT_LIMITS_CM` raises TryOnError.

    Args:
        length: Down the back from the neck, or from the waistband of trousers or a skirt.
        sleeve: From the shoulder seam.
        shoulder: From seam to seam.
        width: Flat, from armpit to armpit.
        neck: A circumference, as are `waist` and `hip`.
        inseam: From the crotch to the hem.
        body_ranges: The body measurements that the shop makes this size for, by name in `BodyMeasurements`.
        stretched: The "chest", "waist" or "hip" circumference of the stretched garment.
    """

    length: float | None = None
    sleeve: float | None = None
    shoulder: float | None = None
    width: float | None = None
    neck: float | None = None
    waist: float | None = None
    hip: float | None = None
    inseam: float | None = None
    body_ranges: Mapping[str, Interval] = field(default_factory=dict, hash=False)
    stretched: Mapping[str, float] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for name, value_cm in self.measurements().items():
            object.__setattr__(self, name, _validate_cm(name, value_cm, GARMENT_LIMITS_CM[name], "garment"))
        body_ranges = {}
        for name, interval in self.body_ranges.items():
            validate_option("body_ranges key", name, tuple(BODY_LIMITS_CM))
            body_ranges[name] = Interval(*sorted(validate_body_measurement(name, end) for end in interval))
        object.__setattr__(self, "body_ranges", body_ranges)
        for name, stretched_cm in self.stretched.items():
            validate_option("stretched key", name, GIRTHS)
            if not (self.get_circumference(name) or 0) <= stretched_cm <= MAX_STRETCHED_CM:
                raise TryOnError(f"The stretched {name} must be from the relaxed {name} to {MAX_STRETCHED_CM} cm.")

    def __repr__(self) -> str:
        """Omit empty mappings: batch journals store a hash of this text."""
        return f"GarmentSize({', '.join(f'{name}={value!r}' for name, value in vars(self).items() if value != {})})"

    def measurements(self) -> dict[str, float]:
        """Return the garment's own measurements that are not None."""
        return {name: value for name in GARMENT_LIMITS_CM if (value := getattr(self, name)) is not None}

    def get_circumference(self, name: str) -> float | None:
        """Return the relaxed circumference at `name`, one of `CIRCUMFERENCES`."""
        return self.width and 2 * self.width if name == "chest" else getattr(self, name)


def validate_size(size: object, argument_name: str) -> GarmentSize:
    if not isinstance(size, GarmentSize):
        raise TryOnError(f'`{argument_name}` must be a GarmentSize, such as chart["M"], and not {size!r}.')
    if not size.measurements() and not size.body_ranges:
        raise TryOnError(f"`{argument_name}` has no measurements. Give at least one, such as length or width.")
    return size


def infer_category(sizes: Iterable[GarmentSize]) -> SizeCategory:
    """Classify a garment from the measurements that its `sizes` list and from its median length."""
    sizes = list(sizes)
    names = {name for size in sizes for name in (*size.measurements(), *size.body_ranges)}
    if names & {"waist", "hip", "inseam"} and not names & {"chest", "width", "shoulder", "sleeve", "neck"}:
        return "bottom"
    return "dress" if (sizes[len(sizes) // 2].length or 0) > MAX_TOP_LENGTH_CM else "top"
