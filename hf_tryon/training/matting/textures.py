"""Square textures of background, cloth, skin and hair, cut from photos of people."""

from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from hf_tryon.body.person import Person
from hf_tryon.body.segmentation import compute_labels
from hf_tryon.errors import TryOnError
from hf_tryon.models.parser import LABELS
from hf_tryon.ops.resampling import resize_image
from hf_tryon.training.person_samples import load_person_samples
from hf_tryon.training.trainer import Batch

TEXTURE_PX = 96
TEXTURE_LABELS: dict[str, list[tuple[str, ...]]] = {
    "background": [("background",)] * 2,
    "cloth": [("top", "dress"), ("top", "dress"), ("trousers", "skirt")],
    "skin": [("arm", "hand", "leg"), ("neck",)],
    "hair": [("hair",)],
}
MARGIN_PX = 4  # the labels are not reliable this near their edges
MIN_DEPTH_PX = {"background": 25, "cloth": 18, "skin": 7, "hair": 8}  # of a texture's center inside its region

type Textures = dict[str, list[np.ndarray]]  # uint8 (TEXTURE_PX, TEXTURE_PX, 3), by the keys of `TEXTURE_LABELS`


def load_textures(data_directory: Path, cache_directory: Path) -> Textures:
    """Return the textures of each photo, or first frame of a video, under `data_directory`."""
    samples = load_person_samples(data_directory, cache_directory, _cut_person_textures)
    textures = {
        kind: [image.numpy() for sample in samples for image in sample.get(kind, ())] for kind in TEXTURE_LABELS
    }
    if missing_kinds := [kind for kind, images in textures.items() if not images]:
        raise TryOnError(f"No photo in {data_directory} shows enough {missing_kinds[0]} on or around a person.")
    return textures


def cut_textures(image: np.ndarray, labels: np.ndarray, seed: int) -> Batch:
    """Cut textures (N, TEXTURE_PX, TEXTURE_PX, 3) of each kind from `image`, whose `labels` (H, W) index `LABELS`."""
    random = np.random.default_rng(seed)
    textures: dict[str, list[np.ndarray]] = {}
    for kind, groups in TEXTURE_LABELS.items():
        for names in groups:
            depth = ndimage.distance_transform_cdt(np.pad(np.isin(labels, [*map(LABELS.index, names)]), 1))[1:-1, 1:-1]
            if len(centers := np.argwhere(depth > MARGIN_PX + MIN_DEPTH_PX[kind])):
                top, left = (random.choice(centers) - TEXTURE_PX // 2).clip(0)
                window = np.s_[top : top + TEXTURE_PX, left : left + TEXTURE_PX]
                textures.setdefault(kind, []).append(_fill_by_reflection(image[window], depth[window] > MARGIN_PX))
    return {kind: torch.from_numpy(np.stack(images)) for kind, images in textures.items()}


def _cut_person_textures(person: Person) -> Batch:
    body = person.get_body(include_legs=True)
    image = person.image[body.box.slices]
    labels = compute_labels(resize_image(body.segmentation.class_probabilities[: len(LABELS)], image.shape[:2]))
    return cut_textures(image, labels, seed=int(image.sum()))


def _fill_by_reflection(image: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Extend the known pixels to a whole texture, by reflecting them about the edge of the known region repeatedly."""
    padding = [(0, TEXTURE_PX - side) for side in is_known.shape]
    image, is_known = np.pad(image, [*padding, (0, 0)]), np.pad(is_known, padding)
    while not is_known.all():
        nearest = ndimage.distance_transform_edt(~is_known, return_distances=False, return_indices=True)
        source = tuple((2 * nearest - np.indices(is_known.shape)).clip(0, TEXTURE_PX - 1))
        if is_known[source].sum() == is_known.sum():
            source = tuple(nearest)
        image, is_known = image[source], is_known[source]
    return image
