"""Augmented crops with their encoder features. The encoder is the largest cost, so each view is cached on disk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from transformers import Dinov2Model

from hf_tryon.models.parser import CELL_SIZE_PX, LABELS, ParserConfig
from hf_tryon.models.parser.encoder import encode, group_background_cells
from hf_tryon.ops.morphology import dilate_array
from hf_tryon.training.disk_cache import load_or_compute
from hf_tryon.training.parser.augmentation import Augmenter
from hf_tryon.training.parser.dataset import ParserSample
from hf_tryon.training.parser.framing import FRAMINGS, Framing, crop_sample
from hf_tryon.training.parser.labels import LABEL_BITS, LABEL_IDS, SKIN_LABELS
from hf_tryon.training.trainer import Batch

RARE_GARMENT_WEIGHT = 1.6  # of a photo with a dress or a skirt
MIN_RARE_GARMENT_FRACTION = 0.05  # of the person
SKIN_WEIGHT = 4  # street photos are mostly of coats; a photo's weight grows by this times its skin fraction


@dataclass(frozen=True)
class View:
    """One crop of `sample`. `seed` determines its position and its augmentation."""

    sample: ParserSample
    framing: Framing
    seed: int
    is_augmented: bool = True


def draw_views(samples: Sequence[ParserSample], view_count: int, random: np.random.Generator) -> list[View]:
    """Distribute `view_count` views evenly over `samples`, favoring bare skin, dresses and skirts."""
    limits = np.cumsum([_compute_weight(sample) for sample in samples])
    views = []
    for index in np.searchsorted(limits, (np.arange(view_count) + 0.5) / view_count * limits[-1]):
        weights = np.array([framing.weight * framing.accepts_sample(samples[index]) for framing in FRAMINGS])
        framing = FRAMINGS[random.choice(len(FRAMINGS), p=weights / weights.sum())]
        views.append(View(samples[index], framing, int(random.integers(2**63))))
    return views


def plan_batches(views: Sequence[View], batch_size: int, random: np.random.Generator) -> list[list[View]]:
    """Shuffle `views` into the batches of one epoch. Each has one framing, and may repeat views to fill it."""
    batches = []
    for framing in FRAMINGS:
        indices = random.permutation([index for index, view in enumerate(views) if view.framing == framing])
        rows = np.resize(indices, (math.ceil(len(indices) / batch_size), batch_size))
        batches += [[views[index] for index in row.tolist()] for row in rows]
    return [batches[index] for index in random.permutation(len(batches))]


@dataclass(frozen=True)
class ViewCache:
    """Computes each view on first use. `donors` are those of `Augmenter`."""

    directory: Path
    encoder: Dinov2Model
    config: ParserConfig
    donors: Sequence[ParserSample]

    def load_batch(self, views: Sequence[View]) -> Batch:
        """Return `images` (B, 3, H, W) and `targets` (B, 1, H, W) in uint8, and float16 `encoder_features`."""
        records = [self._load_view(view) for view in views]
        features = torch.stack([record["tokens"][record["token_indices"]] for record in records])
        batch = {name: torch.stack([record[name] for record in records]) for name in ("images", "targets")}
        return batch | {"encoder_features": features.permute(0, 3, 1, 2)}

    def _load_view(self, view: View) -> Batch:
        name = f"{view.sample.path.stem}-{view.framing.rows}x{view.framing.columns}-{view.seed:x}"
        return load_or_compute(self.directory, name, lambda: self._compute_view(view))

    def _compute_view(self, view: View) -> Batch:
        random = np.random.default_rng(view.seed)
        crop = crop_sample(view.sample, view.framing, random)
        if view.is_augmented:
            crop = Augmenter(crop, self.donors, random).augment_crop()
        image = torch.from_numpy(crop.image).mul(255).round().byte()
        rows, columns = view.framing.rows, view.framing.columns
        near_person = dilate_array(crop.targets > 0, CELL_SIZE_PX // 2)
        is_foreground = near_person.reshape(rows, CELL_SIZE_PX, columns, CELL_SIZE_PX).any((1, 3))
        cell_groups = group_background_cells(is_foreground | (not view.framing.has_same_background))
        features = encode(self.encoder, self.config, image[None].to(self.encoder.device) / 255, cell_groups, math.inf)
        _, first_cells, token_indices = np.unique(cell_groups, return_index=True, return_inverse=True)
        return {
            "images": image,
            "targets": torch.from_numpy(crop.targets)[None],
            "tokens": features[0].flatten(1).T[torch.from_numpy(first_cells)].half(),
            "token_indices": torch.from_numpy(token_indices),
        }


def _compute_weight(sample: ParserSample) -> float:
    areas = np.bincount((sample.targets[::8, ::8] & LABEL_BITS).ravel(), minlength=len(LABELS))
    fractions = areas / max(int(areas[1:].sum()), 1)
    skin_fraction = sum(fractions[LABEL_IDS[name]] for name in SKIN_LABELS)
    is_rare = fractions[LABEL_IDS["dress"]] + fractions[LABEL_IDS["skirt"]] > MIN_RARE_GARMENT_FRACTION
    return (1 + SKIN_WEIGHT * skin_fraction) * (RARE_GARMENT_WEIGHT if is_rare else 1)
