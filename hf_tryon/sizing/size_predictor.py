"""Renders one person in any size of their own garment or of another one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from hf_tryon.body.body_model import Body
from hf_tryon.body.person import Person
from hf_tryon.body.quality_checks import get_quality_warnings
from hf_tryon.body.segmentation import Region
from hf_tryon.errors import TryOnError
from hf_tryon.garment.composition import apply_styling
from hf_tryon.garment.extraction import extract_worn_outfit, extract_worn_top
from hf_tryon.garment.grade import Grade, SizeEdit
from hf_tryon.garment.structures import Outfit
from hf_tryon.keep_mask import create_result_image
from hf_tryon.media import ImageInput
from hf_tryon.options import Tuck
from hf_tryon.rendering.appearance import SceneAppearance
from hf_tryon.rendering.output import RenderOutput
from hf_tryon.rendering.renderer import render_outfit
from hf_tryon.rendering.stages import Stages
from hf_tryon.sizing.chart import SizeChart
from hf_tryon.sizing.ease import FitOptions, compute_fit_range
from hf_tryon.sizing.fit_map import ZONE_Y_CM, FitMap, compute_zones
from hf_tryon.sizing.fit_report import Wearer, describe_fit
from hf_tryon.sizing.graded_mask import MaskFrame
from hf_tryon.sizing.lower_grading import describe_lower_hem, get_lower_hem_line, grade_lower, measure_lower
from hf_tryon.sizing.measurement_estimation import estimate_wearer
from hf_tryon.sizing.measurements import (
    GIRTHS,
    BodyMeasurements,
    GarmentSize,
    SizeCategory,
    infer_category,
    validate_size,
)
from hf_tryon.sizing.outputs import SizeComparison, SizeResult
from hf_tryon.sizing.recommendation import recommend_size
from hf_tryon.sizing.scale_calibration import ScaleCalibration
from hf_tryon.sizing.strain import compute_ride_up, compute_tightness
from hf_tryon.sizing.top_outline import measure_shoulder_cm
from hf_tryon.sizing.top_sizing import GUIDE_MARGIN_CM, TopEdges, TopSizer
from hf_tryon.sizing.visualization import to_image_px

# The growth of a top per cm of the chest that it is made for: a typical grade rule.
GRADE_RULES = {"width": 0.5, "shoulder": 0.27, "length": 0.25, "sleeve": 0.13}
BODY_CHART_NOTE = (
    "The chart measures bodies, so the garment was graded by its steps, from {reference}. "
    "The picture shows how sizes differ, not this garment's own ease."
)


@dataclass(frozen=True)
class SizeRequest:
    """What the user says besides the target size. `worn` is the size of the garment in their photo."""

    worn: GarmentSize | None = None
    body: BodyMeasurements = field(default_factory=BodyMeasurements)
    options: FitOptions = field(default_factory=FitOptions)

    def __post_init__(self) -> None:
        if self.worn is not None:
            validate_size(self.worn, "worn")

    @classmethod
    def from_chart(
        cls, chart: SizeChart, worn: GarmentSize | str | None, body: BodyMeasurements, options: FitOptions
    ) -> Self:
        """`worn` may be a label of `chart`, which may also imply a stretch."""
        if not isinstance(chart, SizeChart):
            raise TryOnError(f"`chart` must be a SizeChart, not {type(chart).__name__}. Use SizeChart.read.")
        return cls(chart[str(worn)] if isinstance(worn, str | int) else worn, body, options.resolve_stretch(chart))


@dataclass(frozen=True)
class GradedOutfit:
    """`outfit` in the size `target`. `grade` is None if the top is unchanged.

    `strain` is the fraction by which the body exceeds that size, beyond what it does in the photo.
    """

    outfit: Outfit
    target: GarmentSize
    grade: Grade | None
    strain: float
    is_unchanged: bool


@dataclass
class _PersonCache:
    worn_outfits: dict[str, Outfit] = field(default_factory=dict)
    dressed_body: tuple[Outfit, Body] | None = None  # the last garment that was measured on this person


def estimate_body(person: Person, request: SizeRequest) -> tuple[ScaleCalibration, Wearer]:
    """Return the scale of the photo, and the wearer's measurements with the missing ones estimated."""
    body = person.get_body()
    scale = ScaleCalibration.from_pose(person.pose, body, person.image.shape, request.body.height)
    return scale, estimate_wearer(body, scale, request.body, request.worn)


class SizePredictor:
    """Without a `garment`, the person's own is graded. `sizes` are those that will be shown."""

    def __init__(
        self, person: Person, garment: Outfit | None, request: SizeRequest, stages: Stages, sizes: Sequence[GarmentSize]
    ) -> None:
        self.person = person
        self.garment = garment
        self.request = request
        self.stages = stages
        self.category = _resolve_category([validate_size(size, "target") for size in sizes], garment)
        covers_legs = garment.covers_legs if garment else self.category != "top"
        self.body = person.get_body(include_legs=True).with_legs() if covers_legs else person.get_body()
        self.scale, self.wearer = estimate_body(person, request)
        self._worn = (request.worn if garment is None else None) or GarmentSize()  # of the garment that is graded

    def create_result(
        self, graded: GradedOutfit, rendering: RenderOutput | None, keep_mask: ImageInput | None
    ) -> SizeResult:
        """Describe the fit of `graded`, as its `rendering` shows it, or else the person's own photo."""
        target = graded.target
        if rendering:
            image, cloth_mask = rendering.paste_into(self.person.image), rendering.cloth
        else:
            segmentation = self.body.segmentation
            masks = {"top": segmentation.probabilities[Region.GARMENT, None], "bottom": segmentation.lower_garment}
            image, cloth_mask = self.person.image, masks.get(self.category, segmentation.clothing)
        fit = describe_fit(self.wearer, target, self.category, self.request.options)
        assumptions = list(self.scale.assumptions)
        guides = []
        original_guides = []
        edges = TopEdges(0, np.zeros(2))
        if self.category != "bottom":
            sizer = self._top_sizer
            original_edges = sizer.predict_edges(Grade.create_identity())
            edges = sizer.predict_edges(graded.grade) if graded.grade else original_edges
            if not graded.is_unchanged:
                edges = sizer.locate_edges(edges, cloth_mask, self.body, include_hem=graded.outfit.lower is None)
            fit = sizer.describe_edges(fit, edges)
            first_guide = int(self.category == "dress")  # a dress's hem is its skirt's
            guides += sizer.get_guides(edges)[first_guide:]
            original_guides += sizer.get_guides(original_edges)[first_guide:]
            assumptions += sizer.assumptions
            if target.sleeve and not edges.cuffs.any():
                assumptions.append("The top has no sleeves, so the sleeve length is not shown.")
        if self.category != "top" and (lower := graded.outfit.lower) and self._outfit.lower:
            length_cm = measure_lower(lower, self.body, self.scale)["length"]
            fit = replace(fit, hem=length_cm, hem_words=describe_lower_hem(lower, self.body, self.scale))
            guides.append(get_lower_hem_line(lower, self.body, GUIDE_MARGIN_CM))
            original_guides.append(get_lower_hem_line(self._outfit.lower, self.body, GUIDE_MARGIN_CM))

        shoulder_cm = measure_shoulder_cm(self.body, self.scale.cm_per_unit)
        has_sleeves = bool(edges.cuffs.any())
        zones = compute_zones(target, self.wearer, shoulder_cm, self.category, self.request.options, has_sleeves)
        if self.category == "top" and edges.hem < ZONE_Y_CM["hip"] - 2 * GUIDE_MARGIN_CM:
            zones.pop("hip", None)
        return SizeResult(
            create_result_image(self.person, image, keep_mask),
            fit,
            (*assumptions, *self._get_assumptions(target, graded.strain)),
            get_quality_warnings(self.body, "The person", graded.outfit.covers_legs, graded.outfit.replaces_top)
            + graded.outfit.warnings,
            [to_image_px(self.body, line) for line in guides],
            [to_image_px(self.body, line) for line in original_guides if self.garment is None],
            FitMap(self.body, cloth_mask > 0.5, zones, edges.cuffs.max()),
            self.person.quarter_turns,
        )

    def compare_results(self, chart: SizeChart, results: dict[str, SizeResult]) -> SizeComparison:
        """Recommend one size of `chart`, and report the fits of `results`, which has each of its labels."""
        advice = recommend_size(chart, self.wearer, self.category, self.request.options)
        fits = {label: result.fit for label, result in results.items()}
        box = self.body.box.rotate(-self.person.quarter_turns, self.person.image.shape)
        return SizeComparison(results, replace(advice, fits=fits), box)

    @cached_property
    def appearance(self) -> SceneAppearance:
        return SceneAppearance.from_image(self.person.image, self.body)

    @cached_property
    def _outfit(self) -> Outfit:
        person = self.person
        outfits = person.get_cache(_PersonCache).worn_outfits
        if self.garment is None and self.category not in outfits:
            if self.category == "top":
                outfits["top"] = Outfit("top", extract_worn_top(person.image, self.body, person.name, is_own=True))
            else:
                outfits[self.category] = extract_worn_outfit(person.image, self.body, person.name, self.category)
        return self.garment or outfits[self.category]

    @cached_property
    def _top_sizer(self) -> TopSizer:
        """Another garment is first rendered in its own size, and then measured in that image."""
        body = self.body
        extension = 0.0
        is_dress = self.category == "dress"
        if self.garment and (top := self.garment.top):
            hem = top.torso_panels.hem
            extension = 0 if is_dress else hem.compute_extension(body.torso)
            cache = self.person.get_cache(_PersonCache)
            if (dressed := cache.dressed_body) and dressed[0] is self.garment:
                body = dressed[1]
            else:
                edit = SizeEdit(extension, Grade.create_identity(), hem.line + extension, np.zeros(2))
                outfit = replace(self.garment, top=replace(top, tuck="auto", size_edit=edit))
                image = render_outfit(body, outfit, self.appearance, Stages()).paste_into(self.person.image)
                body = replace(self.person, image=image).get_body()
                cache.dressed_body = self.garment, body
        worn_cm = self._worn.measurements()
        chest_cm = self.wearer["chest"].mean_cm
        return TopSizer.from_frame(MaskFrame(body, self.scale.cm_per_unit), worn_cm, chest_cm, is_dress, extension)

    @cached_property
    def _lower_base_size(self) -> dict[str, float]:
        """A lower garment follows the wearer's body, so its waist and hip are theirs, unless it is visibly wider."""
        assert self._outfit.lower is not None
        values = measure_lower(self._outfit.lower, self.body, self.scale)
        values["waist"] = self.wearer["waist"].mean_cm
        values["hip"] = max(self.wearer["hip"].mean_cm, values["hip"])
        return values | self._worn.measurements()

    def deform_outfit(self, target: GarmentSize, tuck: Tuck = "auto") -> GradedOutfit:
        """Move the garment's outline to that of `target`. A size that is too small also creases and rides up."""
        top, lower = self._outfit.top, self._outfit.lower
        strain = max(self._compute_strain(target) - self._compute_strain(self._worn), 0)
        shortening = 1 - compute_ride_up(strain, self.category)
        steps_cm = self._get_body_steps(target)
        grade = None
        is_unchanged = self.garment is None and not strain and tuck != "in"
        if top and self.category != "bottom":
            base = self._top_sizer.base_size
            values = {
                name: base[name] + rule * steps_cm["chest"]
                for name, rule in GRADE_RULES.items()
                if name in base and "chest" in steps_cm
            }
            values = _scale_lengths(values | target.measurements(), base, shortening)
            if self.category == "dress":
                values.pop("length", None)
            grade = self._top_sizer.compute_grade(values, self.stages.models.get("size"))
            top = self._top_sizer.apply_grade(top, grade or Grade.create_identity())
            is_unchanged &= grade is None
        if lower and self.category != "top":
            base = self._lower_base_size
            values = {name: base[name] + step_cm for name, step_cm in steps_cm.items() if name in base}
            values = _scale_lengths(values | target.measurements(), base, shortening)
            changes_cm = {name: value - base[name] for name, value in values.items() if name in base}
            lower = grade_lower(lower, self.scale, changes_cm)
            is_unchanged &= not any(changes_cm.values())
        outfit = apply_styling(
            replace(self._outfit, top=top, lower=lower, tightness=compute_tightness(strain, grade)), tuck
        )
        return GradedOutfit(outfit, target, grade, strain, is_unchanged)

    def _compute_strain(self, size: GarmentSize) -> float:
        """Return the largest fraction by which the wearer exceeds the bodies that `size` fits."""
        excesses = [self.wearer[name].mean_cm / high - 1 for name, (_, high) in self._get_wearable_ranges(size).items()]
        return max([0, *excesses])

    def _get_wearable_ranges(self, size: GarmentSize) -> dict[str, tuple[float, float]]:
        ranges = {name: compute_fit_range(size, name, self.category, self.request.options) for name in GIRTHS}
        return {name: value.wearable for name, value in ranges.items() if value}

    def _get_body_steps(self, target: GarmentSize) -> dict[str, float]:
        """Return how much larger the body for `target` is, in cm, where the chart has no garment measurement."""
        references_cm = {name: self.wearer[name].mean_cm for name in GIRTHS}
        references_cm |= {name: interval.midpoint for name, interval in self._worn.body_ranges.items()}
        return {
            name: interval.midpoint - references_cm[name]
            for name, interval in target.body_ranges.items()
            if name in references_cm and not (name in GIRTHS and target.get_circumference(name))
        }

    def _get_assumptions(self, target: GarmentSize, strain: float) -> list[str]:
        assumptions = []
        estimated = [name for name in self._get_wearable_ranges(target) if self.wearer[name].from_photo]
        if estimates := [f"{name} {self.wearer[name].mean_cm:.0f} cm" for name in estimated]:
            assumptions.append(f"The wearer was measured from the picture: {', '.join(estimates)}.")
        if self._get_body_steps(target).keys() & GIRTHS:
            reference = "the size worn" if self._worn.body_ranges else "a size that fits the wearer"
            assumptions.append(BODY_CHART_NOTE.format(reference=reference))
        if compute_ride_up(strain, self.category):
            assumptions.append("A size that is too small is shown creased and riding up. It may not go on at all.")
        return assumptions


def _resolve_category(sizes: Sequence[GarmentSize], garment: Outfit | None) -> SizeCategory:
    """Return which part of the outfit the sizes describe. A body chart with a waist or hip also suits trousers."""
    category = infer_category(sizes)
    if garment is None:
        return category
    if garment.category == "dress":
        return "dress"
    suits_any = all(not size.measurements() and size.body_ranges.keys() & {"waist", "hip"} for size in sizes)
    if garment.top is None and category != "bottom" and not suits_any:
        raise TryOnError("These measurements are those of a top, but the garment is trousers or a skirt.")
    if garment.lower is None and category == "bottom":
        raise TryOnError("These measurements are those of trousers or a skirt, but the garment is a top.")
    return "bottom" if garment.top is None or category == "bottom" else "top"


def _scale_lengths(values_cm: dict[str, float], base_cm: dict[str, float], factor: float) -> dict[str, float]:
    """Scale the lengths in `values_cm` by `factor`. If it has no length, those of `base_cm` are scaled."""
    if factor == 1:
        return values_cm
    names = {"length", "inseam"} & values_cm.keys() or {"length", "inseam"} & base_cm.keys()
    return values_cm | {name: factor * (base_cm | values_cm)[name] for name in names}
