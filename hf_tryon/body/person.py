"""A person who has been detected in a photo, with cached results."""

from dataclasses import dataclass, field
from typing import cast

import numpy as np

from hf_tryon.body.body_model import Body
from hf_tryon.body.cuff_parsing import refine_cuffs
from hf_tryon.body.human_parsing import HumanParser
from hf_tryon.body.instance_separation import remove_neighbors
from hf_tryon.body.person_boxes import get_full_body_box, get_upper_body_box
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.resampling import rotate_array

PHOTO_PATCH_COUNT = 600


@dataclass(frozen=True, eq=False)
class Person:
    """`image` is (H, W, 3) uint8 RGB, and `name` identifies it in error messages.

    `image` is upright: it is the input after `quarter_turns` counterclockwise rotations by 90 degrees.
    """

    image: np.ndarray = field(repr=False)
    name: str
    pose: Pose = field(repr=False)
    parser: HumanParser = field(repr=False)
    quarter_turns: int = 0
    _bodies: dict[BoundingBox, Body] = field(default_factory=dict, init=False, repr=False)
    _caches: dict[type, object] = field(default_factory=dict, init=False, repr=False)

    def get_body(self, include_legs: bool = False) -> Body:
        """Fit the body down to the thighs, or to the feet with `include_legs`. The result is cached."""
        box = (get_full_body_box if include_legs else get_upper_body_box)(self.pose, self.image.shape)
        if box not in self._bodies:
            probabilities = self.parser(self.image, box, PHOTO_PATCH_COUNT, self.pose)
            probabilities = refine_cuffs(self.parser, self.image, box, self.pose, probabilities)
            probabilities = remove_neighbors(probabilities, self.image, box, self.pose)
            self._bodies[box] = Body.from_class_probabilities(
                self.image, self.pose, box, probabilities, self.parser.matting_model
            )
        return self._bodies[box]

    @property
    def has_fitted_body(self) -> bool:
        return bool(self._bodies)

    def restore_orientation(self, array: np.ndarray) -> np.ndarray:
        """Rotate an array (H, W, ...) from the orientation of `image` back to that of the input."""
        return rotate_array(array, -self.quarter_turns)

    def get_cache[T](self, cache_type: type[T]) -> T:
        """This person's instance of `cache_type`, created on first use, in which a later stage stores its results."""
        return cast(T, self._caches.setdefault(cache_type, cache_type()))
