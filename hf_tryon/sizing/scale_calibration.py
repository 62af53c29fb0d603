"""The scale from body coordinates, which are an average adult's centimeters, to true centimeters."""

from dataclasses import dataclass
from math import hypot
from typing import Self

import numpy as np

from hf_tryon.body.anthropometry import CROWN_ABOVE_EARS_CM, DEFAULT_HEIGHT_CM, STATURE_IN_UNITS, STATURE_RATIOS
from hf_tryon.body.body_model import Body
from hf_tryon.body.landmarks import EARS, HEELS, HIPS, KNEES, TOES
from hf_tryon.body.pose_estimation import Pose
from hf_tryon.body.segmentation import Region

MIN_VISIBILITY = 0.6
FRAME_TOLERANCE = 0.01  # of the image's height; toes at its lower edge are still in frame
MAX_STATURE_DEVIATION = 0.2  # from STATURE_IN_UNITS; beyond it the person is not standing
PARTIAL_VIEW_STD = 0.05
DEFAULT_HEIGHT_STD = 0.055  # of adults' heights


@dataclass(frozen=True)
class ScaleCalibration:
    """One unit of body coordinates is `cm_per_unit` true centimeters.

    Attributes:
        assumptions: Sentences on what the scale rests on.
        relative_std: Its error beyond that of a full-length photo with a known height.
    """

    height_cm: float
    cm_per_unit: float
    assumptions: tuple[str, ...] = ()
    relative_std: float = 0

    @classmethod
    def from_pose(cls, pose: Pose, body: Body, image_shape: tuple[int, ...], height_cm: float | None) -> Self:
        """Compare `height_cm` with the distance from the crown to the lowest landmark that is in the image."""
        crown_y = _find_crown_y(pose, body)
        max_y = (1 + FRAME_TOLERANCE) * image_shape[0]
        statures = {
            name: STATURE_RATIOS[name] * (pose.points[indices, 1].max() - crown_y) / pose.px_per_cm
            for name, indices in (("feet", HEELS + TOES), ("knees", KNEES))
            if pose.points[indices, 1].max() < max_y and pose.visibility[indices].max() > MIN_VISIBILITY
        }
        hip_stature = STATURE_RATIOS["hips"] * (pose.get_midpoint(HIPS)[1] - crown_y) / pose.px_per_cm
        statures["hips"] = (hip_stature + STATURE_IN_UNITS) / 2
        plausible = (item for item in statures.items() if abs(item[1] / STATURE_IN_UNITS - 1) < MAX_STATURE_DEVIATION)
        landmark, stature = next(plausible, ("torso", STATURE_IN_UNITS))
        std_by_assumption = {}
        if height_cm is None:
            height_cm = DEFAULT_HEIGHT_CM
            std_by_assumption[f"No height was given, so {height_cm} cm was assumed."] = DEFAULT_HEIGHT_STD
        if landmark != "feet":
            sentence = "The picture does not show a whole standing figure, so its scale is good to about 5%."
            std_by_assumption[sentence] = PARTIAL_VIEW_STD
        return cls(height_cm, height_cm / float(stature), tuple(std_by_assumption), hypot(*std_by_assumption.values()))


def _find_crown_y(pose: Pose, body: Body) -> float:
    """Return the image row of the top of the head. A hat or a bun does not count."""
    heights_cm = np.arange(CROWN_ABOVE_EARS_CM + 3, 0, -0.25)
    offsets = np.stack(np.broadcast_arrays(np.arange(-5.0, 6), -heights_cm[:, None]), -1)
    labels = body.sample_labels(body.skeleton.head_center + offsets)[0]
    index = np.isin(labels, [Region.HAIR, Region.FACE]).any(1).argmax()
    is_visible = index and (labels[index - 1] == Region.BACKGROUND).all()
    crown_height_cm = heights_cm[index] if is_visible else CROWN_ABOVE_EARS_CM
    return float(pose.get_midpoint(EARS)[1] - crown_height_cm * pose.px_per_cm)
