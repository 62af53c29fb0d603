"""The memory model's hybrid batches, losses and schedule."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import default_collate

from hf_tryon.models.memory import MemoryConfig, MemoryModel
from hf_tryon.models.unet import resize_bilinear
from hf_tryon.ops.bounding_box import BoundingBox
from hf_tryon.ops.resampling import create_unit_grid, sample_image
from hf_tryon.training.discriminators import MatchingDiscriminator, PatchDiscriminator, compute_adversarial_loss
from hf_tryon.training.fusion.dataset import INPUT_CHANNELS, MASK_CHANNELS, PAIR_PX_PER_CM, TARGET_CHANNELS, PairDataset
from hf_tryon.training.losses import MemoryWeights, PerceptualLoss
from hf_tryon.training.memory.dataset import CROP_SIZE_PX, ORIGINAL_CHANNELS, SequenceSampler
from hf_tryon.training.muon import MuonAdamW
from hf_tryon.training.trainer import Batch, TrainingConfig, train_model
from hf_tryon.video.memory_bank import MemoryBank

BATCH_SIZE = 2
LEARNING_RATE = 2e-3
UNPAIRED_INTERVAL = 4  # steps
MAX_FRAME_SKIP = 10  # frames, by the end of training; key frames are no farther apart
MAX_BLEND_WEIGHT = 0.85
CHANGE_RANGE = 0.2, 0.06


def train_memory(
    data_directory: Path,
    output_directory: Path,
    work_directory: Path,
    steps: int,
    source_count: int,
    seed: int,
    weights: MemoryWeights,
) -> None:
    """Train on sequences from `source_count` photos and videos."""
    pairs = PairDataset(data_directory, work_directory / "pairs", source_count, seed)
    samples = SequenceSampler(pairs, work_directory / "clips")
    torch.manual_seed(seed)
    model = MemoryModel(MemoryConfig(max_blend_weight=MAX_BLEND_WEIGHT, change_range=CHANGE_RANGE))
    loss = MemoryLoss(model, PerceptualLoss(), MemoryDiscriminators(), weights)

    def get_batch(step: int, random: np.random.Generator) -> Batch:
        max_skip = 1 + MAX_FRAME_SKIP * step // steps
        if (step + 1) % UNPAIRED_INTERVAL:
            return {"frames": torch.stack([samples.draw_paired(max_skip, random) for _ in range(BATCH_SIZE)])}
        frames, clothes = zip(*(samples.draw_unpaired(max_skip, random) for _ in range(BATCH_SIZE)), strict=True)
        return {"frames": torch.stack(frames), "clothes": torch.stack(clothes)}

    def get_previews(batch: Batch) -> list[Tensor]:
        frames = batch["frames"][:, 1:].flatten(0, 1)
        return [frames[:, INPUT_CHANNELS], batch["prediction"].flatten(0, 1), frames[:, TARGET_CHANNELS]]

    config = TrainingConfig(steps, LEARNING_RATE, seed, decay_fraction=0.7, warmup_steps=30, optimizer_class=MuonAdamW)
    if train_model(model, get_batch, loss, config, work_directory / "memory", loss.discriminators, get_previews):
        model.save_pretrained(output_directory)


class MemoryDiscriminators(nn.Module):
    """The multi-scale discriminator for paired batches, and the matching discriminator for unpaired ones."""

    def __init__(self) -> None:
        super().__init__()
        self.multi_scale = PatchDiscriminator(3, 8, scales=2)
        self.matching = MatchingDiscriminator(8)

    def forward(self, images: Tensor) -> list[Tensor]:
        """`images` are frames (B, 3, H, W), or clothes followed by their references (B, 6, H, W)."""
        return self.multi_scale(images) if images.shape[1] == 3 else self.matching(*images.split(3, 1))


@dataclass(frozen=True)
class MemoryLoss:
    """Equation 10 for a paired batch and equation 12 for an unpaired one. The costly terms see the last frame only."""

    model: MemoryModel
    perceptual: PerceptualLoss
    discriminators: MemoryDiscriminators
    weights: MemoryWeights

    def __call__(self, network: nn.Module, batch: Batch) -> Tensor:
        frames, weights = batch["frames"], self.weights
        prediction, inconsistency = self._refine_frames(network, frames)
        target = frames[:, 1:, TARGET_CHANNELS]
        batch |= {"prediction": prediction, "real": target[:, -1], "fake": prediction[:, -1]}
        if "clothes" in batch:
            cloth = frames[:, [-1, 0], MASK_CHANNELS.start, None]
            batch["real"] = (frames[:, [-1, 0], ORIGINAL_CHANNELS] * cloth).flatten(1, 2)
            batch["fake"] = (torch.stack([prediction[:, -1], batch["clothes"]], 1) * cloth).flatten(1, 2)
        adversarial = compute_adversarial_loss(self.discriminators(batch["fake"]), real=True)
        if "clothes" in batch:
            return weights.unpaired_flow * inconsistency + weights.matching * adversarial
        return (
            weights.l1 * F.l1_loss(2 * prediction, 2 * target)  # the paper's images span -1..1
            + weights.l2 * F.mse_loss(2 * prediction, 2 * target)
            + weights.perceptual * self.perceptual(prediction[:, -1], target[:, -1])
            + weights.flow * inconsistency
            + weights.multi_scale * adversarial
        )

    def _refine_frames(self, network: nn.Module, frames: Tensor) -> tuple[Tensor, Tensor]:
        """All frames but the first [B, 4, 3, H, W], each refined by the results before it, and the mean flow loss."""
        size = CROP_SIZE_PX, CROP_SIZE_PX
        box, grid = BoundingBox.from_shape(size), create_unit_grid(*size, frames.device)
        banks = [MemoryBank(self.model) for _ in frames]
        predictions, losses = [], []
        for frame in frames.unbind(1):
            images, masks = frame[:, INPUT_CHANNELS], frame[:, MASK_CHANNELS][:, ::2]
            thumbnails = [banks[0].create_thumbnail(image, PAIR_PX_PER_CM) for image in frame[:, ORIGINAL_CHANNELS]]
            memories = [bank.warp_memory(box, thumbnails[i], images[i], masks[i]) for i, bank in enumerate(banks)]
            if inputs := [memory.to_model_inputs(images.device) for memory in memories if memory]:
                output = network(images, masks, **default_collate(inputs))
                images = sample_image(output.image, grid + resize_bilinear(output.shift, size), "bicubic")
                predictions.append(images)
                losses.append(compute_flow_consistency_loss(self.model, output.key_maps, masks[:, 1:]))
            for i, bank in enumerate(banks):
                bank.store_frame(box, thumbnails[i], images[i].detach(), masks[i], memories[i])
        return torch.stack(predictions, 1), torch.stack(losses).mean()


def compute_flow_consistency_loss(model: MemoryModel, keys: Tensor, foreground: Tensor) -> Tensor:
    """Equation 9: the flow to the previous frame and the flow back from its destination must sum to zero."""
    backward_flow, forward_flow = (
        model.read_memory(keys[:, i], keys[:, j, None], keys[:, j, None, :1])[1] for i, j in ((0, 1), (1, 0))
    )
    rows, columns = backward_flow.shape[2:]
    offsets = backward_flow / backward_flow.new_tensor([columns, rows])[:, None, None]
    forward_flow = sample_image(forward_flow, create_unit_grid(rows, columns, offsets.device) + offsets)
    foreground = F.adaptive_avg_pool2d(foreground, (rows, columns))
    return ((backward_flow + forward_flow) * foreground).square().sum() / (foreground.sum() + 1)
