"""The first stages of the pipeline: from images to a detected `Person` and an extracted `Outfit`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, cast

import torch

from hf_tryon.body.human_parsing import HumanParser, ParsingResult
from hf_tryon.body.instance_separation import remove_neighbors
from hf_tryon.body.orientation import detect_upright_person
from hf_tryon.body.person import PHOTO_PATCH_COUNT, Person
from hf_tryon.body.person_boxes import get_full_body_box
from hf_tryon.body.person_detection import PersonDetector
from hf_tryon.body.quality_checks import select_best_view
from hf_tryon.errors import TryOnError, create_no_person_error
from hf_tryon.garment.composition import apply_styling, combine_outfits, replace_back_panel
from hf_tryon.garment.loading import DetectedGarment, detect_garment
from hf_tryon.garment.structures import Outfit
from hf_tryon.media import FilePath, ImageInput, VideoReader, get_source_name, read_photo
from hf_tryon.models.loading import Networks, PretrainedPipeline
from hf_tryon.options import CATEGORIES, LAYERING_MODES, Layering, parse_person_index, validate_option
from hf_tryon.video.prefetch import call_concurrently

VIEW_INTERVAL_S = 0.7  # between the frames of a video that are candidates for measuring a size

type PersonInput = ImageInput | Person
type GarmentInput = ImageInput | Outfit | Sequence[ImageInput | Outfit]


class PreprocessingPipeline(PretrainedPipeline):
    """Reads, validates and analyzes the inputs of `TryOnPipeline`. A prepared input is returned as it is."""

    def __init__(self, networks: Networks) -> None:
        super().__init__(networks)
        self.pose_model = networks.pose
        self.parser = HumanParser(networks.parser, networks.encoder, cast(Any, networks.trained.get("matting")))

    @property
    def detector(self) -> PersonDetector:
        return PersonDetector(self.pose_model, self.parser)

    def person(self, picture: PersonInput, who: int = 0) -> Person:
        """Detect a person once, for any number of garments and sizes."""
        if isinstance(picture, Person):
            return picture
        image_name = get_source_name(picture, "person")
        who = parse_person_index(who)
        if person := detect_upright_person(self.detector, read_photo(picture), image_name, who):
            return person
        raise create_no_person_error(image_name, who)

    def garment(self, picture: GarmentInput, category: str = "auto", back: ImageInput | None = None) -> Outfit:
        """Extract a garment once, for any number of people. `back` is an image of the back of a top or a dress."""
        validate_option("category", category, CATEGORIES)
        if isinstance(picture, list | tuple):
            if len(picture) > 1 and (category != "auto" or back is not None):
                raise TryOnError(
                    "category and back apply to one garment, not to a list. "
                    "Pass them to pipe.garment for that garment, and list its result."
                )
            return combine_outfits([self.garment(item, category, back) for item in picture])
        outfit = picture if isinstance(picture, Outfit) else self._detect_garment(picture, category).extract_outfit()
        if back is None:
            return outfit
        if outfit.top is None:
            raise TryOnError("A photo of the back can be used only with a top or a dress. Leave it out.")
        back_category = "dress" if outfit.category == "dress" else "top"
        back_view = self._detect_garment(back, back_category, "back").extract_outfit()
        assert back_view.top is not None
        return replace(outfit, top=replace_back_panel(outfit.top, back_view.top))

    def parse(self, picture: ImageInput) -> ParsingResult:
        """Segment the body parts and clothes of the most prominent person."""
        person = self.person(picture)
        box = get_full_body_box(person.pose, person.image.shape)
        probabilities = self.parser.predict_with_flip(person.image, box, PHOTO_PATCH_COUNT)
        probabilities = remove_neighbors(probabilities, person.image, box, person.pose, "background")
        return ParsingResult.from_probabilities(person.image, person.pose, box, probabilities, person.quarter_turns)

    def _detect_garment(self, picture: Any, category: str, role: str = "garment") -> DetectedGarment:
        validate_option("category", category, CATEGORIES)
        return detect_garment(self.networks, self.parser, picture, category, role)

    def _prepare_inputs(self, person: PersonInput, garment: GarmentInput, category: str) -> tuple[Person, Outfit]:
        """Fit and matte the person while the garment's panels are completed, which leaves all cores but one idle."""
        if isinstance(garment, Outfit | list | tuple) or (isinstance(person, Person) and person.has_fitted_body):
            return self.person(person), self.garment(garment, category)
        detected = self._detect_garment(garment, category)

        @torch.inference_mode()
        def fit_person() -> Person:
            detected_person = self.person(person)
            body = detected_person.get_body(include_legs=detected.source.category != "top")  # cached, like its mattes
            if detected.source.category == "top":
                _ = body.mattes
            return detected_person

        return call_concurrently(fit_person, detected.extract_outfit)

    def _prepare_outfit(
        self, garment: GarmentInput | None, layering: Layering, seed: int, category: str = "auto"
    ) -> Outfit | None:
        """Extract `garment`, where None stands for the person's own. A tuck is applied later, after grading."""
        validate_option("layering", layering, LAYERING_MODES)
        return None if garment is None else apply_styling(self.garment(garment, category), layering=layering, seed=seed)

    def _find_frontal_view(self, clip: FilePath, who: int, start: float | None, end: float | None) -> Person:
        """Return the person in the frame of `clip` in which they are best measured."""
        with VideoReader(clip, start, end) as reader:
            frames = (next(group) for _, group in groupby(reader, lambda frame: frame.time_s // VIEW_INTERVAL_S))
            views = (detect_upright_person(self.detector, frame.rgb, reader.path.name, who) for frame in frames)
            if person := select_best_view(filter(None, views)):
                return person
        raise create_no_person_error(reader.path.name, who)
