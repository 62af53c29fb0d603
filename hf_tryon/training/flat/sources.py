"""The real photos that the flat-garment model trains on. docs/training.md gives the file layout."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from transformers import Dinov2Model

from hf_tryon.errors import TryOnError
from hf_tryon.media import read_photo
from hf_tryon.models.flat import MARKS
from hf_tryon.models.parser import LABELS, ParserConfig, ParserModel
from hf_tryon.models.parser.encoder import encode
from hf_tryon.training.data_files import collect_in_threads, list_photos, read_catalog_kinds
from hf_tryon.training.flat.pseudo_labels import estimate_garment_probabilities, segment_garment
from hf_tryon.training.flat.synthetic_textures import (
    IMAGE_SHAPE,
    IMAGE_SIZE,
    blur_layer,
    rasterize_above,
    rasterize_shape,
)
from hf_tryon.training.parser.labels import OUTERWEAR_NAMES, SKIN_LABELS, select_labels

UNKNOWN = -1  # a mask value or a coordinate that has no label
KEYPOINTS_PATH = Path(__file__).with_name("keypoints.csv")  # model-labelled, in thousandths of each photo's sides
KEYPOINT_COUNT = 2 * len(MARKS)  # the file also has the two inner elbows and five points of the neckline
DIRECTORY_KINDS = {"dress": "dress", "skirt": "skirt"} | dict.fromkeys(("pants", "trousers", "shorts"), "trousers")
OUTERWEAR_DIRECTORIES = (*OUTERWEAR_NAMES, "outwear")
BATCH_SIZE = 32
MIN_SLEEVE_FRACTION = 0.75  # of a cell

MAX_PRODUCT_SKIN_FRACTION = 0.002  # of the image
MIN_WORN_SKIN_FRACTION = 0.02
MIN_GARMENT_FRACTION = 0.1
MAX_OCCLUDED_FRACTION = 0.12  # of a garment that is cut out of a worn photo
OCCLUSION_KERNEL_PX = 35


@dataclass(frozen=True)
class GarmentPhoto:
    """A labelled image of `IMAGE_SIZE`.

    Args:
        image: uint8 (H, W, 3).
        kind: One of `KINDS`.
        masks: float16 (H, W, 3), in the order of `MASKS`.
        aspect_scale: The factor on the width that restores the photo's aspect ratio.
        is_outerwear: None if it is not known.
        keypoints: (10, 2) in pixels.
    """

    image: np.ndarray
    kind: str
    masks: np.ndarray
    aspect_scale: float = 1
    is_outerwear: bool | None = None
    keypoints: np.ndarray | None = None


def create_masks(garment: np.ndarray | float) -> np.ndarray:
    """Return masks in which only `garment`, which broadcasts to (H, W), is labelled."""
    masks = np.full((*IMAGE_SHAPE, 3), UNKNOWN, np.float16)
    masks[..., 0] = garment
    return masks


def load_snapshots(directory: Path, encoder: Dinov2Model) -> list[GarmentPhoto]:
    """Load `directory/KIND/*`, with pseudo-labelled masks."""
    paths = [path for kind_directory in sorted(directory.glob("*")) for path in list_photos(kind_directory)]
    if not paths:
        raise TryOnError(f"{directory} has no photos in KIND subdirectories, such as t-shirt/. See docs/training.md.")
    with KEYPOINTS_PATH.open() as file:
        rows = list(csv.reader(file))[1:]
    keypoints = {name: np.array(values, float).reshape(-1, 2) / 1000 * IMAGE_SIZE for name, *values in rows}
    photos = collect_in_threads(_read_resized, paths)
    config = ParserConfig()
    batches = (_stack_images(batch, encoder.device) for batch in batched(photos, BATCH_SIZE))
    last_layers = [encode(encoder, config, images)[:, -config.encoder_width :] for images in batches]
    features = torch.cat(last_layers).cpu()
    sleeves = np.zeros((len(paths), *features.shape[2:]), np.float32)
    for cells, path in zip(sleeves, paths, strict=True):
        for side in (0, 1) if path.stem in keypoints else ():
            _, shoulder, armpit, outer_cuff, inner_cuff, elbow = keypoints[path.stem][side:12:2]
            sleeve = rasterize_shape(np.array([shoulder, outer_cuff, inner_cuff, elbow, armpit]))
            cells += cv2.resize(sleeve, cells.shape[::-1], interpolation=cv2.INTER_AREA)
    is_sleeve = torch.from_numpy(sleeves > MIN_SLEEVE_FRACTION)
    probabilities = estimate_garment_probabilities(features.permute(0, 2, 3, 1), is_sleeve)

    def label_snapshot(index: int) -> GarmentPhoto:
        name = paths[index].parent.name.lower()
        masks = create_masks(_smooth_mask(segment_garment(photos[index].image, probabilities[index])))
        kind = DIRECTORY_KINDS.get(name, "top")
        photo = replace(photos[index], kind=kind, masks=masks, is_outerwear=name in OUTERWEAR_DIRECTORIES)
        return _add_keypoints(photo, keypoints[paths[index].stem]) if paths[index].stem in keypoints else photo

    return collect_in_threads(label_snapshot, range(len(paths)))


@torch.no_grad()
def load_catalog(directory: Path, parser: ParserModel, encoder: Dinov2Model) -> dict[str, list[GarmentPhoto]]:
    """Sort the photos of `directory/index.csv` by the parser's labels.

    Returns:
        "product": photos with no wearer; "worn": the others; "cutout": the garments that were cut out of those.
    """
    kinds = read_catalog_kinds(directory)
    photos = collect_in_threads(_read_resized, kinds)
    label_maps = []
    for batch in batched(photos, BATCH_SIZE):
        images = _stack_images(batch, encoder.device)
        logits = parser(images, encode(encoder, parser.config, images)).logits
        label_maps += list(logits[:, : len(LABELS)].argmax(1).byte().cpu().numpy())
    groups: dict[str, list[GarmentPhoto]] = {"product": [], "worn": [], "cutout": []}
    cutout_inputs = []
    for photo, labels, kind in zip(photos, label_maps, kinds.values(), strict=True):
        garment = replace(photo, kind="dress" if kind == "dress" else "top", is_outerwear=kind == "outerwear")
        skin_fraction = select_labels(labels, *SKIN_LABELS).mean()
        if skin_fraction > MIN_WORN_SKIN_FRACTION:
            groups["worn"].append(photo)
            cutout_inputs.append((garment, labels))
        elif skin_fraction < MAX_PRODUCT_SKIN_FRACTION:
            groups["product"].append(garment)
    cutouts = collect_in_threads(lambda pair: _cut_out_garment(*pair), cutout_inputs)
    groups["cutout"] = [photo for photo in cutouts if photo]
    return groups


_UNKNOWN_MASKS = create_masks(UNKNOWN)


def _read_resized(path: Path) -> GarmentPhoto:
    image = read_photo(path)
    aspect_scale = image.shape[1] / image.shape[0] * IMAGE_SIZE[1] / IMAGE_SIZE[0]
    resized = cv2.resize(image, IMAGE_SIZE, interpolation=cv2.INTER_AREA)
    return GarmentPhoto(resized, "worn", _UNKNOWN_MASKS, aspect_scale)


def _stack_images(photos: Sequence[GarmentPhoto], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack([photo.image for photo in photos])).to(device).permute(0, 3, 1, 2) / 255


def _smooth_mask(mask: np.ndarray) -> np.ndarray:
    """Resize a boolean mask to `IMAGE_SIZE`, with an antialiased edge slightly inside the original one."""
    return (3 * blur_layer(cv2.resize(mask.astype(np.float32), IMAGE_SIZE), 1) - 1.2).clip(0, 1)


def _add_keypoints(photo: GarmentPhoto, points: np.ndarray) -> GarmentPhoto:
    """Label the sleeves, which lie outside the line from shoulder to armpit to inner cuff, and the neck opening."""
    sleeves = np.zeros((*IMAGE_SHAPE, 1), np.float32)
    for side, outward_px in enumerate((-IMAGE_SIZE[0], IMAGE_SIZE[0])):
        _, shoulder, armpit, outer_cuff, inner_cuff, elbow = points[side:12:2]
        if (outer_cuff != shoulder).any():
            outline = np.array([shoulder, armpit, elbow, inner_cuff, outer_cuff, outer_cuff, shoulder, shoulder])
            outline[3:] += [(0, 3), (0, 6), (outward_px, 6), (outward_px, -40), (0, -40)]
            sleeves += rasterize_shape(outline)
    halves = [
        np.vander(np.linspace(0, 2, 9), 3) @ np.polyfit(range(3), half, 2) for half in (points[12:15], points[14:])
    ]
    garment = photo.masks[..., :1]
    masks = np.dstack([garment, sleeves.clip(0, 1) * garment, rasterize_above(np.concatenate(halves))])
    return replace(photo, masks=masks.astype(np.float16), keypoints=points[:KEYPOINT_COUNT])


def _cut_out_garment(photo: GarmentPhoto, labels: np.ndarray) -> GarmentPhoto | None:
    """Simulate a ghost mannequin: keep the garment, and fill the neck opening and small occluders with its color."""
    visible = select_labels(labels, "top", "dress", "scarf", *(["skirt"] if photo.kind == "dress" else []))
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (OCCLUSION_KERNEL_PX,) * 2)
    closed = cv2.morphologyEx(visible.astype(np.uint8), cv2.MORPH_CLOSE, kernel) > 0
    occluded = closed & select_labels(labels, "hair", "neck", "hand", "carried")
    if visible.mean() < MIN_GARMENT_FRACTION or visible[-1].any():
        return None
    if occluded.sum() > MAX_OCCLUDED_FRACTION * visible.sum():
        return None
    inner = cv2.erode(cv2.resize(visible.astype(np.uint8), IMAGE_SIZE), np.ones((3, 3))) > 0
    image = np.where(inner[..., None], photo.image, (0.85 * np.median(photo.image[inner], 0)).astype(np.uint8))
    return replace(photo, image=image, masks=create_masks(_smooth_mask(visible | occluded)))
