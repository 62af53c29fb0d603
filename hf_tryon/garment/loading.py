"""Extraction of an outfit from an image of any kind."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hf_tryon.body.human_parsing import HumanParser
from hf_tryon.body.orientation import detect_upright_person
from hf_tryon.body.person_detection import PersonDetector
from hf_tryon.body.quality_checks import get_source_warnings
from hf_tryon.errors import TryOnError
from hf_tryon.garment.extraction import extract_outfit
from hf_tryon.garment.flat.detection import (
    detect_flat_garment,
    encode_image,
    find_upright_rotation,
    get_class_probabilities,
)
from hf_tryon.garment.flat.source import FlatSource
from hf_tryon.garment.source import GarmentSource
from hf_tryon.garment.structures import Outfit
from hf_tryon.garment.worn.source import WornSource
from hf_tryon.media import ImageInput, get_source_name, read_cutout
from hf_tryon.models.flat import FlatOutput
from hf_tryon.models.loading import Networks
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.resampling import rotate_array

MAX_SHARED_DISTORTION = 1.1  # of an image on the flat model's grid; more changes the pose of a partly visible person
MAX_NOT_FLAT_PROBABILITY = 0.3  # of a worn garment or of none; above it, the person detector decides


@dataclass(frozen=True)
class DetectedGarment:
    """A classified garment image. The `view_warnings` about its wearer's pose replace those about filling in a top."""

    source: GarmentSource
    view_warnings: tuple[str, ...] = ()

    def extract_outfit(self) -> Outfit:
        """Complete the panels of `source`."""
        outfit = extract_outfit(self.source)
        return replace(outfit, warnings=self.view_warnings or outfit.warnings) if outfit.top else outfit


@dataclass(frozen=True)
class _FeatureSharingDetector(PersonDetector):
    """Parses on the flat model's grid, so that the `features` of `image` are computed once for both models."""

    networks: Networks
    image: np.ndarray
    features: Tensor

    def parse_image(self, image: np.ndarray) -> Tensor:
        distortion = image.shape[0] / image.shape[1] * self.features.shape[3] / self.features.shape[2]
        if max(distortion, 1 / distortion) > MAX_SHARED_DISTORTION:
            return super().parse_image(image)
        features = self.features if np.array_equal(image, self.image) else encode_image(self.networks, image)[1]
        context = self.parser.model.encode_context(features)[0]
        return self.parser.decode_probabilities(image, BoundingBox.from_shape(image.shape), context)


@torch.inference_mode()
def detect_garment(
    networks: Networks, parser: HumanParser, source: ImageInput, category: str, role: str
) -> DetectedGarment:
    """Read the image `source` and find `category` in it. Errors refer to an unnamed image by `role`."""
    image, alpha = read_cutout(source)
    image_name = get_source_name(source, role)
    pixel_values, features = encode_image(networks, image)
    coarse_output = networks.trained["flat"](pixel_values, features)
    rotation = None if _may_be_worn(coarse_output) else find_upright_rotation(networks, image, coarse_output)
    may_be_worn = rotation is None or _may_be_worn(rotation[1])  # a rotated person can look like a flat garment
    detector = _FeatureSharingDetector(networks.pose, parser, networks, image, features)
    if may_be_worn and (person := detect_upright_person(detector, image, image_name)):
        body = person.get_body(include_legs=category != "top")
        return DetectedGarment(WornSource(person.image, body, image_name, category), get_source_warnings(body))

    quarter_turns, coarse_output = rotation or find_upright_rotation(networks, image, coarse_output)
    image = rotate_array(image, quarter_turns)
    alpha = None if alpha is None else rotate_array(alpha, quarter_turns)
    detection = detect_flat_garment(networks, image, alpha, coarse_output)
    if detection is None or _get_not_flat_probability(detection.probabilities) > 0.5:
        raise TryOnError(
            f"No garment was found in {image_name}. "
            "Use a photo of one garment: laid flat, on a hanger, or worn by someone upright."
        )
    return DetectedGarment(FlatSource(detection, image_name, category, "flat" if alpha is None else "cutout"))


def _may_be_worn(output: FlatOutput) -> bool:
    return _get_not_flat_probability(get_class_probabilities(output)) >= MAX_NOT_FLAT_PROBABILITY


def _get_not_flat_probability(probabilities: dict[str, float]) -> float:
    return probabilities["worn"] + probabilities["nothing"]
