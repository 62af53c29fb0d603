"""Person detection in a photo that may have been saved sideways or upside down, without an EXIF orientation."""

from dataclasses import replace

import numpy as np

from hf_tryon.body.person import Person
from hf_tryon.body.person_detection import PersonDetector
from hf_tryon.ops.resampling import rotate_array

# Thresholds of `Pose.detection_score`.
CONCLUSIVE_SCORE = 0.85  # no other orientation is tried
MIN_ROTATED_SCORE = 0.6
MIN_SCORE_GAIN = 0.08  # over the orientation as saved


def detect_upright_person(detector: PersonDetector, image: np.ndarray, name: str, who: int = 0) -> Person | None:
    """Detect the person with rank `who`, in the rotation of `image` in which the largest person is upright."""
    best_person, score_to_exceed = None, -1.0
    for quarter_turns in (0, 1, 3, 2):
        person = detector.detect_person(rotate_array(image, quarter_turns), name)
        score = person.pose.detection_score if person else 0
        if score > score_to_exceed:
            best_person = person and replace(person, quarter_turns=quarter_turns)
            score_to_exceed = score if quarter_turns else max(score + MIN_SCORE_GAIN, MIN_ROTATED_SCORE)
            if score >= CONCLUSIVE_SCORE:
                break
    if best_person is None or who == 0:
        return best_person
    person = detector.detect_person(best_person.image, name, who)
    return person and replace(person, quarter_turns=best_person.quarter_turns)
