"""The parser's training, on labelled photos and on tagged photos that the initial model labels."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from rich.console import Console
from torch import Tensor, nn

from hf_tryon.body.human_parsing import HumanParser
from hf_tryon.errors import TryOnError
from hf_tryon.models.onnx_runtime import accelerate_networks
from hf_tryon.models.parser import LABELS, ParserConfig, ParserModel
from hf_tryon.models.parser.encoder import load_encoder
from hf_tryon.models.pose.fetch import load_pose_model
from hf_tryon.training.data_files import list_labelled_photos, read_catalog_kinds, read_label_names, read_street_tags
from hf_tryon.training.model_utils import TrainingOptions, initialize_model
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.parser.dataset import MIN_PERSON_FRACTION, ParserSample, create_labelled_sample, load_samples
from hf_tryon.training.parser.labels import GARMENT_LABELS, LABEL_BITS, LABEL_IDS, OUTERWEAR_FLAG, UNKNOWN_LAYER_FLAG
from hf_tryon.training.parser.loss import ParserLoss
from hf_tryon.training.parser.pseudo_labels import CATALOG_TAGS, create_tagged_sample
from hf_tryon.training.parser.views import View, ViewCache, draw_views, plan_batches
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

ARCHITECTURE = {"depth": 3, "predicts_outerwear": True}
LEARNING_RATE = 7e-4
DEFAULT_VIEW_COUNT = 2800
SOURCE_WEIGHTS = {"labelled": 0.47, "street": 0.33, "catalog": 0.2}
# A pseudo-label costs as much as two views, so common kinds of photo are limited. These are the limits for
# `DEFAULT_VIEW_COUNT`, and they grow in proportion with more views.
MAX_CATALOG_PHOTO_COUNTS = {"top": 260, "outerwear": 100, "dress": 60}
MAX_TROUSERS_PHOTO_COUNT = 330  # of the tagged street photos that show no dress or skirt
VALIDATION_INTERVAL = 12  # one photo in this many is held out

type PhotoTags = dict[Path, tuple[str, ...]]

console = Console(stderr=True)


def train_parser(data_directory: Path, output_directory: Path, work_directory: Path, options: TrainingOptions) -> None:
    """Train the parser on `data_directory`. Tagged photos are used only with `options.init_directory`."""
    torch.manual_seed(options.seed)
    accelerator = Accelerator()
    device, process_index = accelerator.device, accelerator.process_index
    model = initialize_model(ParserModel, ParserConfig(), options.init_directory, ARCHITECTURE).to(device).eval()
    parser = HumanParser(model, load_encoder(model.config).to(device))
    view_count = options.view_count or DEFAULT_VIEW_COUNT
    tagged_sources = _select_tagged_photos(data_directory, max(view_count / DEFAULT_VIEW_COUNT, 1))
    sources = _load_sources(data_directory, work_directory, parser, tagged_sources if options.init_directory else {})
    random = np.random.default_rng(options.seed)
    views, validation_views = [], {}
    for name, samples in sources.items():
        held_out = samples[VALIDATION_INTERVAL - 1 :: VALIDATION_INTERVAL]
        del samples[VALIDATION_INTERVAL - 1 :: VALIDATION_INTERVAL]
        fraction = SOURCE_WEIGHTS[name] / sum(map(SOURCE_WEIGHTS.__getitem__, sources))
        views += draw_views(samples, max(round(fraction * view_count), 1), random)
        if held_out:
            validation_views[name] = draw_views(held_out, len(held_out), random)
        console.log(f"{name}: {len(samples)} photos, and {len(held_out)} held out")
    view_cache = ViewCache(work_directory / "views", parser.encoder, model.config, sources["labelled"])

    @cache
    def get_epoch(epoch: int) -> list[list[View]]:
        return plan_batches(views, options.batch_size, np.random.default_rng([options.seed, epoch, process_index]))

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        epoch, index = divmod(step, len(get_epoch(0)))
        torch.manual_seed(random.integers(2**31))
        return view_cache.load_batch(get_epoch(epoch)[index])

    config = TrainingConfig(
        options.steps,
        LEARNING_RATE,
        options.seed,
        decay_fraction=0.7,
        time_limit_seconds=options.time_limit_seconds,
        optimizer_class=MuonAdamW,
    )
    model.config.save_pretrained(work_directory)  # for `hf-tryon convert --config`
    loss = ParserLoss(model, freeze_statistics=options.init_directory is not None)
    if train_model(loss, get_batch, nn.Module.__call__, config, work_directory, None, _get_previews):
        deepcopy(model).cpu().save_pretrained(output_directory)
        for name, held_out_views in validation_views.items():
            console.log(f"Held-out IoU, {name}: {compute_validation_iou(model, view_cache, held_out_views)}")


def _select_tagged_photos(data_directory: Path, limit_factor: float) -> dict[str, PhotoTags]:
    """Return the photos of the "street" and "catalog" sources, within `limit_factor` times the limits."""
    street_tags = read_street_tags(data_directory / "street")
    trousers_paths = [path for path, tags in street_tags.items() if not {"dress", "skirt"} & set(tags)]
    for path in trousers_paths[round(limit_factor * MAX_TROUSERS_PHOTO_COUNT) :]:
        del street_tags[path]
    catalog_kinds, catalog_tags = read_catalog_kinds(data_directory / "catalog"), {}
    for kind, max_count in MAX_CATALOG_PHOTO_COUNTS.items():
        paths = [path for path in catalog_kinds if catalog_kinds[path] == kind]
        for index in np.random.default_rng(0).permutation(len(paths))[: round(limit_factor * max_count)]:
            catalog_tags[paths[index]] = CATALOG_TAGS[kind]
    return {"street": street_tags, "catalog": catalog_tags}


def _load_sources(
    data_directory: Path, work_directory: Path, parser: HumanParser, tagged_sources: dict[str, PhotoTags]
) -> dict[str, list[ParserSample]]:
    """Return the samples of each source that has any. `parser` labels the photos of `tagged_sources`."""
    street_directory = data_directory / "street"
    paths, source_names = list_labelled_photos(street_directory), read_label_names(street_directory)
    create_sample = partial(
        create_labelled_sample, accelerate_networks(load_pose_model(), parser.encoder), source_names
    )
    sources = {"labelled": load_samples(paths, create_sample, work_directory / "labelled")}
    if not sources["labelled"]:
        raise TryOnError(f"No label map in {paths[0].parent} marks at least {MIN_PERSON_FRACTION:.0%} of its pixels.")
    for name, tags in tagged_sources.items():
        sources[name] = load_samples(list(tags), partial(create_tagged_sample, parser, tags), work_directory / name)
    return {name: samples for name, samples in sources.items() if samples}


@torch.no_grad()
def compute_validation_iou(model: ParserModel, view_cache: ViewCache, views: Sequence[View]) -> dict[str, float]:
    """Return the IoU of the garments, the hair and the outerwear flag, on `views` without augmentation."""
    names = (*GARMENT_LABELS, "hair")
    overlaps = torch.zeros(len(names) + 1, 2)
    for view in views:
        batch = view_cache.load_batch([replace(view, is_augmented=False)])
        inputs = batch["images"] / 255, batch["encoder_features"].float()
        logits = model(*(tensor.to(model.device) for tensor in inputs)).logits[0].cpu()
        targets = batch["targets"][0, 0, ::2, ::2]
        labels = logits[: len(LABELS)].argmax(0)
        pairs = [(labels == LABEL_IDS[name], targets & LABEL_BITS == LABEL_IDS[name]) for name in names]
        is_outerwear = (labels == LABEL_IDS["top"]) & (logits[-1] > 0) & (targets & UNKNOWN_LAYER_FLAG == 0)
        pairs.append((is_outerwear, targets & OUTERWEAR_FLAG > 0))
        overlaps += torch.tensor([[(first & second).sum(), (first | second).sum()] for first, second in pairs])
    ious = (overlaps[:, 0] / overlaps[:, 1].clamp(min=1)).tolist()
    return {name: round(iou, 3) for name, iou in zip((*names, "outerwear"), ious, strict=True)}


def _get_previews(batch: Batch) -> list[Tensor]:
    targets = batch["targets"].float()
    return [
        batch["images"] / 255,
        torch.cat([(targets * frequency).sin() for frequency in (1.3, 2.9, 4.7)], 1) / 2 + 0.5,
    ]
