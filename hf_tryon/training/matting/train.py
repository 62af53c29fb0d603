"""The matting model's loss and schedule."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from hf_tryon.models.matting import Material, MattingConfig, MattingModel
from hf_tryon.training.matting.composites import create_batch
from hf_tryon.training.matting.textures import load_textures
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model

BATCH_SIZE = 16
LEARNING_RATE = 6e-3


def train_matting(data_directory: Path, output_directory: Path, work_directory: Path, steps: int, seed: int) -> None:
    """Train on textures from the photos of people under `data_directory`, and save the model in `output_directory`."""
    textures = load_textures(data_directory, work_directory / "textures")
    torch.manual_seed(seed)
    model = MattingModel(MattingConfig())

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        return create_batch(textures, BATCH_SIZE, random)

    config = TrainingConfig(
        steps, LEARNING_RATE, seed, decay_fraction=0.6, checkpoint_interval=200, optimizer_class=MuonAdamW
    )
    if train_model(model, get_batch, compute_matting_loss, config, work_directory, None, _get_previews):
        model.save_pretrained(output_directory)


def compute_matting_loss(model: nn.Module, batch: Batch) -> Tensor:
    """The cross entropy of the predicted alphas, in percent."""
    batch["logits"] = model(batch["pixel_values"], batch["masks"]).logits
    return -100 * (batch["alphas"] * batch["logits"].log_softmax(1)).sum(1).mean()


def _get_previews(batch: Batch) -> list[Tensor]:
    masks = nn.functional.interpolate(batch["masks"], scale_factor=2.0), batch["logits"].softmax(1), batch["alphas"]
    channels = [Material.GARMENT, Material.SKIN, Material.HAIR]
    return [batch["pixel_values"], *(mask[:, channels] + mask[:, 2:3] / 3 + mask[:, 3:4] / 2 for mask in masks)]
