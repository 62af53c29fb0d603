"""The closed-form fit of the shading model: normalization, principal components, and a kernel density estimate."""

import csv
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hf_tryon.errors import TryOnError
from hf_tryon.media import read_photo, read_text
from hf_tryon.models.shading import ShadingConfig, ShadingModel
from hf_tryon.models.shading.configuration_shading import PARTS
from hf_tryon.ops.color import compute_mean_color
from hf_tryon.ops.elementwise import linear_step
from hf_tryon.ops.filters import gaussian_blur
from hf_tryon.ops.inpainting import inpaint_push_pull
from hf_tryon.ops.morphology import dilate_mask
from hf_tryon.ops.resampling import create_unit_grid, sample_image
from hf_tryon.pipeline import TryOnPipeline
from hf_tryon.training.data_files import MAX_TEXT_BYTES
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.shading.dataset import extract_samples
from hf_tryon.training.shading.fold_templates import render_fold_templates
from hf_tryon.training.shading.hand_template import render_hand_template

BUNDLED_PHOTO_LIST = Path(__file__).with_name("photos.csv")
EXPLAINED_VARIANCE = 0.97
DENOISING_SIGMA_PX = 0.7  # removes the weave
MAX_CONTRAST_GAIN = 3
MAX_DETAIL = 0.35
BORDER_DETAIL_WEIGHT = 0.45
ORIENTATION_SIGMA_PX = 3
FOLD_OFFSETS_PX = np.linspace(-6, 6, 9)  # along a fold, over which it is averaged
COHERENCE_RANGE = 0.15, 0.5  # detail with no orientation is mottling
MOTTLING_SIGMA_PX = 3
OWN_BROAD_WEIGHT = 0.15  # the rest of a map's broad shading is its photo's light
LOG_SHADING_RANGE = -0.8, 0.3


@dataclass(frozen=True)
class Normalization:
    """How one part's maps are made independent of each photo's light.

    Attributes:
        sigma_px: Separates the broad shading from the detail.
        detail_deviation: The standard deviation to which each map's detail is scaled.
        mean_gain: Scales the mean over all maps. A product photo already has some of a body's form.
        margin_px: The erosion of each map's validity mask.
        is_cloth: Whether to remove the fabric's own gloss and mottling, and keep only its folds.
    """

    sigma_px: float
    detail_deviation: float
    mean_gain: float
    margin_px: float
    is_cloth: bool = False


NORMALIZATIONS = {
    "torso": Normalization(18, 0.105, 0.3, 2, is_cloth=True),
    "sleeve": Normalization(9, 0.125, 0.4, 0, is_cloth=True),
    "chest": Normalization(10, 0.075, 1.1, 1),
    "arm": Normalization(6, 0.022, 1.3, 1),
    "leg": Normalization(7, 0.06, 1.0, 2),
}


def train_shading(
    data_directory: Path, output_directory: Path, work_directory: Path, photo_list: Path | None = None
) -> None:
    """Fit a model to the photos that the CSV file `photo_list` names, and save it in `output_directory`."""
    rows = list(csv.DictReader(read_text(photo_list or BUNDLED_PHOTO_LIST, MAX_TEXT_BYTES).splitlines()))
    if not rows or not {"file", "parts"} <= rows[0].keys():
        raise TryOnError(f"The photo list {photo_list} needs the columns file and parts, and at least one row.")
    config = ShadingConfig()
    load_pipeline = cache(lambda: TryOnPipeline.from_pretrained(skip=("shading",)))

    def compute_sample(index: int) -> dict[str, Tensor]:
        image = read_photo(data_directory / rows[index]["file"])
        return extract_samples(load_pipeline(), image, set(rows[index]["parts"].split()), config)

    names = ["-".join([*Path(row["file"]).parts, *row["parts"].split()]) for row in rows]
    samples = load_or_compute_samples(work_directory, names, compute_sample, "Extracting shading")
    parameters = {}
    for part in PARTS:
        part_samples = [sample for sample in samples if f"{part}.maps" in sample]
        if not part_samples:
            raise TryOnError(f"No photo in the list gives the part {part!r}. Each of {', '.join(PARTS)} needs one.")
        maps, conditions = (
            torch.cat([sample[f"{part}.{key}"] for sample in part_samples]) for key in ("maps", "conditions")
        )
        parameters[part] = fit_mixture(normalize_maps(maps, NORMALIZATIONS[part]), conditions)
    component_counts, ranks = zip(*(values["component_latents"].shape for values in parameters.values()), strict=True)
    hand, hips = render_hand_template(), [sample["hips.maps"] for sample in samples if "hips.maps" in sample]
    hand_size, hip_size = tuple(hand.shape[1:]), tuple(hips[0].shape[2:]) if hips else None
    folds = render_fold_templates()
    fold_sizes = {name: [len(templates), *templates.shape[2:]] for name, templates in folds.items()}
    config = replace(config, hand_size=hand_size, hip_size=hip_size, fold_sizes=fold_sizes)
    model = ShadingModel(replace(config, component_counts=component_counts, ranks=ranks))
    model.fold_templates.update(folds)
    model.hand_template = torch.nn.Parameter(hand)
    if hips:
        model.hip_template = torch.nn.Parameter(torch.cat(hips).mean(0))
    for part, values in parameters.items():
        model.mixtures[part].load_state_dict(values)
    model.half().save_pretrained(output_directory)


def normalize_maps(maps: Tensor, normalization: Normalization) -> Tensor:
    """Convert (N, 2, H, W) log luminance and validity to complete log shading maps (N, H, W) with zero mean."""
    level, valid = maps.split(1, 1)
    # A mask's border has the shadows of whatever lay beside the part: a hem, a strap, an arm.
    valid = 1 - dilate_mask(1 - valid, normalization.margin_px)
    interior = linear_step(gaussian_blur(valid, 3), 0.6, 0.95)
    level = level - compute_mean_color(level, valid)
    mean = gaussian_blur(_extend_rows((level * valid).sum(0) / (valid.sum(0) + 1e-6), valid.mean(0) > 0.4), 1.5)
    residual = inpaint_push_pull(level - mean, valid)
    broad = gaussian_blur(residual, normalization.sigma_px)
    detail = gaussian_blur(residual - broad, DENOISING_SIGMA_PX)
    gain = normalization.detail_deviation / (compute_mean_color(detail.square(), interior).sqrt() + 1e-6)
    detail = MAX_DETAIL * torch.tanh(gain.clamp(max=MAX_CONTRAST_GAIN) * detail / MAX_DETAIL)
    if normalization.is_cloth:
        detail = _smooth_along_folds(detail)
    detail = detail * (BORDER_DETAIL_WEIGHT + (1 - BORDER_DETAIL_WEIGHT) * interior)
    shading = normalization.mean_gain * mean + OWN_BROAD_WEIGHT * broad + detail
    return (shading - compute_mean_color(shading, interior))[:, 0].clamp(*LOG_SHADING_RANGE)


def _smooth_along_folds(detail: Tensor) -> Tensor:
    """Average `detail` (N, 1, H, W) along the orientation of its structure tensor, and blur it where it has none."""
    dy, dx = torch.gradient(detail, dim=(2, 3))
    xx, xy, yy = (gaussian_blur(product, ORIENTATION_SIGMA_PX) for product in (dx * dx, dx * dy, dy * dy))
    angle = torch.atan2(2 * xy, xx - yy) / 2  # of the gradient
    height, width = detail.shape[2:]
    tangent = torch.cat([-angle.sin() / width, angle.cos() / height], 1)
    grid = create_unit_grid(height, width, detail.device)
    smoothed = torch.stack([sample_image(detail, grid + offset * tangent) for offset in FOLD_OFFSETS_PX]).mean(0)
    coherence = torch.hypot(2 * xy, xx - yy) / (xx + yy + 1e-9)
    return gaussian_blur(detail, MOTTLING_SIGMA_PX).lerp(smoothed, linear_step(coherence, *COHERENCE_RANGE))


def _extend_rows(image: Tensor, is_known: Tensor) -> Tensor:
    """Inpaint `image` (1, H, W), and repeat its first and last well-known rows, so that a limb stays round there."""
    known_counts = is_known[0].sum(1)
    known_rows = (known_counts >= 0.7 * known_counts.max()).nonzero()
    rows = torch.arange(image.shape[1]).clamp(int(known_rows[0]), int(known_rows[-1]))
    filled = inpaint_push_pull(image, is_known.float())
    return filled[:, rows].lerp(filled, linear_step(gaussian_blur(is_known.float(), 3), 0.1, 0.5))


def fit_mixture(maps: Tensor, conditions: Tensor) -> dict[str, Tensor]:
    """Return the parameters of a `PartMixture` with one component for each of `maps` (N, H, W)."""
    mean = maps.mean(0)
    latents, singular_values, directions = torch.linalg.svd((maps - mean).flatten(1), full_matrices=False)
    variances = singular_values.square()
    rank = 1 + int((variances.cumsum(0) < EXPLAINED_VARIANCE * variances.sum()).sum())
    scale = len(maps) ** 0.5
    return {
        "mean": mean,
        "basis": (directions * singular_values[:, None] / scale)[:rank].unflatten(1, mean.shape),
        "component_latents": scale * latents[:, :rank],
        "component_conditions": conditions,
    }
