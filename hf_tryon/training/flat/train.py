"""The flat-garment model's batches, loss and schedule."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from rich.console import Console
from torch import Tensor, nn
from torch.utils.data import default_collate
from transformers import Dinov2Model

from hf_tryon.models.flat import FlatConfig, FlatModel
from hf_tryon.models.loading import BUNDLED
from hf_tryon.models.parser import ParserConfig, ParserModel
from hf_tryon.models.parser.encoder import encode, load_encoder
from hf_tryon.ops.resampling import create_unit_grid
from hf_tryon.training.data_files import collect_in_threads, list_labelled_photos
from hf_tryon.training.flat.dataset import ViewGenerator, convert_photo_to_view
from hf_tryon.training.flat.sources import GarmentPhoto, load_catalog, load_snapshots
from hf_tryon.training.model_utils import TrainingOptions, initialize_model
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

ARCHITECTURE = {"depth": 3, "predicts_outerwear": True}
VALIDATION_INTERVAL = 8  # one snapshot in this many is held out
DEFAULT_VIEW_COUNT = 3000
VIEW_CHUNK_SIZE = 500
VIEW_TIME_FRACTION = 0.6  # of a time limit, after which no more views are created
FEATURE_DROPOUT = 0.2

KIND_WEIGHT = 0.5
OUTERWEAR_WEIGHT = 0.5
LABEL_SMOOTHING = 0.02
MASK_WEIGHTS = (12, 12, 36)  # the inside of the collar is small
OUTSIDE_COLLAR_WEIGHT = 0.2  # of "inside" pixels that are not on the garment
VOTE_WEIGHT = 0.3
VOTE_VARIANCE_CELLS = 0.8
KEYPOINT_WEIGHT = 0.5  # per cell of L1 error
MAX_KEYPOINT_ERROR = 0.2  # of the image's side

console = Console(stderr=True)


def train_flat(data_directory: Path, output_directory: Path, work_directory: Path, options: TrainingOptions) -> None:
    """Train the flat-garment model on `data_directory`, and write it to `output_directory`."""
    deadline = time.monotonic() + (options.time_limit_seconds or math.inf)
    device = Accelerator().device
    torch.manual_seed(options.seed)
    model = initialize_model(FlatModel, FlatConfig(), options.init_directory, ARCHITECTURE).to(device)
    street_paths = list_labelled_photos(data_directory / "street")
    encoder = load_encoder(ParserConfig()).to(device)
    snapshots = load_snapshots(data_directory / "garments", encoder)
    validation_photos = snapshots[::VALIDATION_INTERVAL] if len(snapshots) >= VALIDATION_INTERVAL else []
    if validation_photos:
        del snapshots[::VALIDATION_INTERVAL]
    parser = ParserModel.from_pretrained(BUNDLED / "parser").to(device)
    catalog = load_catalog(data_directory / "catalog", parser, encoder)
    console.log(f"{len(snapshots)} snapshots; catalog: { {name: len(photos) for name, photos in catalog.items()} }")

    generator = ViewGenerator(snapshots, catalog, street_paths, options.seed)
    view_count = min(options.view_count or DEFAULT_VIEW_COUNT, options.steps * options.batch_size)
    view_list: list[dict[str, np.ndarray]] = []
    for indices in batched(range(view_count), VIEW_CHUNK_SIZE):
        view_list += collect_in_threads(generator.create_view, indices)
        if deadline - time.monotonic() < (1 - VIEW_TIME_FRACTION) * (options.time_limit_seconds or 0):
            break
    views = {name: values.to(device) for name, values in default_collate(view_list).items()}
    console.log(f"{len(view_list)} views")
    view_list.clear()

    @cache
    def encode_view(index: int) -> Tensor:
        return encode(encoder, ParserConfig(), views["image"][index, None] / 255).half()

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        torch.manual_seed(random.integers(2**31))
        indices = random.integers(len(views["kind"]), size=options.batch_size).tolist()
        batch = {name: values[indices] for name, values in views.items()}
        # The encoder takes most of the time, so each view is encoded once, and a flip is applied to its features.
        features = torch.cat([encode_view(index) for index in indices]).float()
        batch["encoder_features"] = F.dropout2d(features, FEATURE_DROPOUT)
        batch = flip_batch(batch) if random.random() < 0.5 else batch
        return batch | {"pixel_values": batch["image"] / 255}

    config = TrainingConfig(
        options.steps,
        learning_rate=1.5e-3,
        seed=options.seed,
        weight_decay=0.1,
        decay_fraction=0.7,
        checkpoint_interval=500,
        time_limit_seconds=options.time_limit_seconds and max(deadline - time.monotonic(), 1),
    )
    model.config.save_pretrained(work_directory / "model")  # for `hf-tryon convert --config`
    if train_model(model, get_batch, compute_flat_loss, config, work_directory / "model"):
        deepcopy(model).cpu().save_pretrained(output_directory)
        _log_validation_accuracy(model, encoder, validation_photos)


def flip_batch(batch: Batch) -> Batch:
    """Flip the maps (B, C, H, W) and `keypoints` horizontally. The keypoints of each pair are exchanged."""
    x, y = batch["keypoints"].unflatten(1, (-1, 2)).flip(2).flatten(1, 2).unbind(2)
    keypoints = torch.stack([torch.where(x < 0, x, 1 - x), y], 2)
    flipped = {name: values.flip(3) for name, values in batch.items() if values.ndim == 4}
    return batch | flipped | {"keypoints": keypoints}


def compute_flat_loss(model: nn.Module, batch: Batch) -> Tensor:
    """Sum the losses of the kind, outerwear, masks and keypoints. Negative targets are ignored."""
    output = model(batch["pixel_values"], batch["encoder_features"])
    loss = KIND_WEIGHT * F.cross_entropy(output.kinds, batch["kind"], label_smoothing=LABEL_SMOOTHING)
    outerwear = batch["outerwear"]
    outerwear_weights = OUTERWEAR_WEIGHT * (outerwear >= 0)
    loss += F.binary_cross_entropy_with_logits(output.outerwear_logit, outerwear.clamp(min=0), outerwear_weights)

    masks = batch["masks"].float()
    mask_weights = masks.new_tensor(MASK_WEIGHTS)[:, None, None] * (masks >= 0)
    mask_weights[:, 2] *= OUTSIDE_COLLAR_WEIGHT + masks[:, 0].clamp(min=0)
    loss += F.binary_cross_entropy_with_logits(output.masks, masks.clamp(0, 1), mask_weights)

    keypoints = batch["keypoints"]
    row_count, column_count = batch["encoder_features"].shape[2:]
    cells = create_unit_grid(row_count, column_count, keypoints.device).flatten(1).T
    target_votes = (-((cells - keypoints[:, :, None]) * column_count).square().sum(3) / VOTE_VARIANCE_CELLS).softmax(2)
    errors = column_count * (output.marks - keypoints).abs().sum(2).clamp(max=MAX_KEYPOINT_ERROR)
    keypoint_losses = KEYPOINT_WEIGHT * errors - VOTE_WEIGHT * (target_votes * output.votes).sum(2)
    return loss + (keypoint_losses * (keypoints[..., 0] >= 0)).mean()


@torch.no_grad()
def _log_validation_accuracy(model: FlatModel, encoder: Dinov2Model, photos: Sequence[GarmentPhoto]) -> None:
    if not photos:
        return
    batch = default_collate([convert_photo_to_view(photo) for photo in photos])
    images = batch["image"].to(encoder.device) / 255
    output = model(images, encode(encoder, ParserConfig(), images))
    is_found = output.outerwear_logit.cpu() > 0
    is_outerwear = batch["outerwear"] > 0
    console.log(
        f"{len(photos)} held out: {int((output.kinds.argmax(1).cpu() == batch['kind']).sum())} kinds correct; "
        f"outerwear in {int(is_found[is_outerwear].sum())} of {int(is_outerwear.sum())} that are, "
        f"and {int(is_found[~is_outerwear].sum())} that are not"
    )
