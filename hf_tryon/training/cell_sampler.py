"""Weighted sampling of where to crop a set of training images."""

from collections.abc import Sequence

import numpy as np


class CellSampler:
    """Draws an image, and then a cell of it, in proportion to `weight_maps`: one (rows, columns) map for each image."""

    def __init__(self, weight_maps: Sequence[np.ndarray]) -> None:
        self.weight_maps = weight_maps
        totals = np.array([weights.sum() for weights in weight_maps])
        self.probabilities = totals / totals.sum()

    def draw_indices(self, count: int, random: np.random.Generator) -> list[int]:
        return random.choice(len(self.weight_maps), count, p=self.probabilities).tolist()

    def draw_cell(self, index: int, random: np.random.Generator) -> tuple[int, int]:
        """Return a row and a column of the weight map of the image `index`."""
        weights = self.weight_maps[index]
        return divmod(int(random.choice(weights.size, p=weights.ravel() / weights.sum())), weights.shape[1])
