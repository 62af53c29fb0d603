"""How a size changes the drape: a small one rides up and creases from tension, and a large one hangs in folds."""

import numpy as np

from hf_tryon.garment.grade import Grade

# Strain is the fraction by which a body exceeds the largest that the size fits.
RIDE_UP_STRAINS = 0.05, 0.4  # a garment shortens over this range
RIDE_UP_PER_STRAIN = {"top": 0.6, "dress": 0.4, "bottom": 0.35}  # fraction of the length; only strained rows shorten
FULL_CREASE_STRAIN = 0.18
FULL_DRAPE_GROWTH_CM = 2.5  # of each side of the outline


def compute_ride_up(strain: float, category: str) -> float:
    """Return the fraction of its length that a garment loses, as fabric does when it is stretched across."""
    return RIDE_UP_PER_STRAIN[category] * float(np.clip(strain, *RIDE_UP_STRAINS) - RIDE_UP_STRAINS[0])


def compute_tightness(strain: float, grade: Grade | None) -> float:
    """Return `Outfit.tightness` for a size with `strain`, whose top has the `grade`."""
    if strain or grade is None:
        return min(strain / FULL_CREASE_STRAIN, 1)
    return -float(np.clip(grade.sides.max() / FULL_DRAPE_GROWTH_CM, 0, 1))
