"""The parser's loss. The context is supervised on the whole view, and the costlier mask decoder on one window of it."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from hf_tryon.models.parser import CELL_SIZE_PX, LABELS, ParserModel
from hf_tryon.ops.resampling import create_unit_grid, sample_image
from hf_tryon.training.parser.labels import LABEL_BITS, LABEL_IDS, ON_ARM_FLAG, OUTERWEAR_FLAG, UNKNOWN_LAYER_FLAG
from hf_tryon.training.trainer import Batch

CLASS_COUNT = len(LABELS)
WINDOW_CELLS = 10
OUTLINE_WINDOW_WEIGHT = 0.25  # as a window's center, of the outline, relative to an edge between two parts
FEATURE_DROPOUT = 0.15
CONTEXT_JITTER_PROBABILITY = 0.15  # between a video's keyframes, the context is slightly misaligned
CONTEXT_JITTER_CELLS = 0.35
CONTEXT_TARGET_STRIDE_PX = 4

EDGE_WEIGHT = 3
DICE_WEIGHT = 0.5
DICE_SMOOTHING_PX = 100
CONTEXT_WEIGHT = 0.6
OUTERWEAR_WEIGHT = 0.7


class ParserLoss(nn.Module):
    """Maps a batch of `ViewCache` to the loss of `model`, drawing from torch's global generator.

    Args:
        freeze_statistics: Whether batch normalization keeps its statistics, which suits fine-tuning on small batches.
    """

    def __init__(self, model: ParserModel, freeze_statistics: bool) -> None:
        super().__init__()
        self.model = model
        self.freeze_statistics = freeze_statistics

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.freeze_statistics)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """Checkpoints have the parameter names of `model`, so that `hf-tryon convert` reads them."""
        return self.model.state_dict(*args, **kwargs)

    def load_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        return self.model.load_state_dict(*args, **kwargs)

    def forward(self, batch: Batch) -> Tensor:
        features = batch["encoder_features"].float()
        features *= F.dropout(features.new_ones(*features.shape[:2], 1, 1), FEATURE_DROPOUT)
        context = self.model.encode_context(features)
        offset = CONTEXT_TARGET_STRIDE_PX // 2
        coarse_targets = batch["targets"][..., offset::CONTEXT_TARGET_STRIDE_PX, offset::CONTEXT_TARGET_STRIDE_PX]
        context_loss = _compute_mask_loss(context[:, : CLASS_COUNT + 2], coarse_targets, 1)

        if torch.rand(()) < CONTEXT_JITTER_PROBABILITY:
            context = _jitter_context(context)
        corners = _draw_window_corners(coarse_targets & LABEL_BITS, context.shape[2:])
        images, targets = (_crop_windows(batch[name], corners, CELL_SIZE_PX) for name in ("images", "targets"))
        logits = self.model.decode_masks(images / 255, _crop_windows(context, corners, 1))
        labels = (targets & LABEL_BITS).float()
        is_edge = F.max_pool2d(labels, 6, 2, 2) + F.max_pool2d(-labels, 6, 2, 2) > 0
        return CONTEXT_WEIGHT * context_loss + _compute_mask_loss(logits, targets, 1 + EDGE_WEIGHT * is_edge)


def _compute_mask_loss(logits: Tensor, targets: Tensor, weights: Tensor | int) -> Tensor:
    """Sum weighted cross entropy, Dice and the two binary losses. `targets` (B, 1, H, W) are finer than `logits`."""
    logits = logits.contiguous()
    labels = targets & LABEL_BITS
    is_known_top = (labels == LABEL_IDS["top"]) & (targets & UNKNOWN_LAYER_FLAG == 0)
    flag_masks = [targets & ON_ARM_FLAG > 0, (targets & OUTERWEAR_FLAG > 0) & is_known_top]
    masks = torch.cat([*(labels == index for index in range(CLASS_COUNT)), *flag_masks, labels > 0, is_known_top], 1)
    fractions = F.avg_pool2d(masks.float(), targets.shape[2] // logits.shape[2])
    classes, flags, flag_weights = fractions.split([CLASS_COUNT, 2, 2], 1)

    log_probabilities = logits[:, :CLASS_COUNT].log_softmax(1)
    loss = -((log_probabilities * classes).sum(1, keepdim=True) * weights).mean()
    probabilities = log_probabilities.exp()
    smoothing = DICE_SMOOTHING_PX * logits[0, 0].numel() / (WINDOW_CELLS * CELL_SIZE_PX / 2) ** 2
    intersection = (probabilities * classes).sum((0, 2, 3))
    dice = (2 * intersection + smoothing) / ((probabilities + classes).sum((0, 2, 3)) + smoothing)
    flag_losses = F.binary_cross_entropy_with_logits(
        logits[:, CLASS_COUNT:], (flags / flag_weights.clamp(min=1e-3)).clamp(max=1), flag_weights, reduction="none"
    )
    return (
        loss + DICE_WEIGHT * (1 - dice.mean()) + flag_losses[:, 0].mean() + OUTERWEAR_WEIGHT * flag_losses[:, 1].mean()
    )


def _jitter_context(context: Tensor) -> Tensor:
    rows, columns = context.shape[2:]
    offsets = F.interpolate(context.new_empty(len(context), 2, 5, 4).normal_(), (rows, columns), mode="bilinear")
    offsets *= CONTEXT_JITTER_CELLS / context.new_tensor([columns, rows])[:, None, None]
    return sample_image(context, create_unit_grid(rows, columns, context.device) + offsets)


def _draw_window_corners(labels: Tensor, grid_size: torch.Size) -> list[list[int]]:
    """Return the first row and column, in cells, of one window for each of `labels` (B, 1, h, w), around an edge."""
    first, second = labels[..., :-1, :-1], labels[..., 1:, 1:]
    weights = (first != second) * torch.where((first > 0) & (second > 0), 1, OUTLINE_WINDOW_WEIGHT)
    cells = torch.multinomial(F.adaptive_avg_pool2d(weights, (grid_size[0], grid_size[1])).flatten(1) + 1e-3, 1)[
        :, 0
    ].cpu()
    corners = torch.stack(torch.unravel_index(cells, grid_size), 1) - WINDOW_CELLS // 2
    return corners.clamp(min=0).minimum(torch.tensor(grid_size) - WINDOW_CELLS).tolist()


def _crop_windows(maps: Tensor, corners: list[list[int]], cell_size: int) -> Tensor:
    side = WINDOW_CELLS * cell_size
    return torch.stack(
        [
            planes.narrow(1, row * cell_size, side).narrow(2, column * cell_size, side)
            for planes, (row, column) in zip(maps, corners, strict=True)
        ]
    )
