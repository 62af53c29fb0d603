"""Estimates the wearer's chest, waist and hip from a photo, and combines them with what the user gives.

The logarithms of the three circumferences are jointly normal. The photo gives their prior, and each given measurement
or worn size is an observation that updates all three.
"""

import math

import numpy as np

from hf_tryon.body.anthropometry import ARM_POSITIONS_CM
from hf_tryon.body.body_model import Body
from hf_tryon.sizing.ease import FitOptions, compute_fit_range
from hf_tryon.sizing.fit_report import TAPE_STD_FRACTION, Estimate, Wearer, create_wearer
from hf_tryon.sizing.measurements import BODY_LIMITS_CM, GIRTHS, BodyMeasurements, GarmentSize, infer_category
from hf_tryon.sizing.scale_calibration import ScaleCalibration
from hf_tryon.sizing.top_outline import CHEST_Y_RANGE_CM, measure_breadth, measure_shoulder_span

BREADTH_Y_RANGES_CM = CHEST_Y_RANGE_CM, (30, 36), (50, 56)  # rows of the chest, the waist and the hips
DELTOID_INDEX = ARM_POSITIONS_CM.searchsorted(6)
# From `extract_features` to the log circumferences, and the covariance of the residuals. Both are fitted to rendered
# ANSUR II bodies by `hf-tryon eval advice --fit`.
REGRESSION = np.array(
    [
        [0.2817, 0.2393, 0.0084],
        [0.2761, 0.2592, -0.0523],
        [0.2522, 0.4747, 0.4702],
        [0.5184, 0.7621, 0.686],
        [-0.1093, -0.3444, -0.0793],
        [0.4088, 0.0523, 1.0688],
    ]
)
RESIDUAL_COVARIANCE = np.array([[0.00281, 0.00235, 0.00026], [0.00235, 0.00358, 0.00052], [0.00026, 0.00052, 0.00081]])
# These standard deviations are assumed, because no photos of measured people were available.
REAL_PHOTO_STD = 0.03  # real clothes and cameras vary more than the rendered ones
PROFILE_STD = 0.1  # times the sine of the yaw
WORN_SIZE_STD = 0.07  # of a body around the one that its worn size fits best


def extract_features(body: Body, scale: ScaleCalibration) -> np.ndarray:
    """Return (6,): the logarithms of the shoulder, chest, waist and hip breadths and of the height in cm, and 1."""
    deltoids = sum(arm.radius[DELTOID_INDEX] for arm in body.arms)
    shoulders = measure_shoulder_span(body) + deltoids
    breadths = [shoulders, *(measure_breadth(body, body.torso.body_sides, rows) for rows in BREADTH_Y_RANGES_CM)]
    return np.append(np.log([*np.maximum(breadths, 1) * scale.cm_per_unit, scale.height_cm]), 1)


def estimate_wearer(body: Body, scale: ScaleCalibration, given: BodyMeasurements, worn: GarmentSize | None) -> Wearer:
    """Return the `given` measurements, and estimates of the chest, waist and hip where they are not given."""
    mean = extract_features(body, scale) @ REGRESSION
    shared_variance = scale.relative_std**2 + REAL_PHOTO_STD**2 + (PROFILE_STD * math.sin(body.skeleton.yaw)) ** 2
    covariance = RESIDUAL_COVARIANCE + shared_variance
    wearer = create_wearer(given)
    for index, name in enumerate(GIRTHS):
        if name in wearer:
            observed_cm, std = wearer[name].mean_cm, TAPE_STD_FRACTION
        elif worn and (fit_range := compute_fit_range(worn, name, infer_category([worn]), FitOptions())):
            observed_cm, std = fit_range.preferred.midpoint, WORN_SIZE_STD
        else:
            continue
        gain = covariance[index] / (covariance[index, index] + std**2)
        mean = mean + gain * (math.log(observed_cm) - mean[index])
        covariance = covariance - np.outer(gain, covariance[index])
    for name, value_cm, variance in zip(GIRTHS, np.exp(mean), covariance.diagonal(), strict=True):
        value_cm = float(np.clip(value_cm, *BODY_LIMITS_CM[name]))
        wearer.setdefault(name, Estimate(value_cm, value_cm * math.sqrt(variance), from_photo=True))
    return wearer
