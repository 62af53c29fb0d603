"""The training loop that all models share: resumable, and distributed when launched by Accelerate."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list, send_to_device
from PIL import Image
from rich.console import Console
from torch import Tensor, nn
from transformers import get_wsd_schedule

from hf_tryon.errors import TryOnError
from hf_tryon.media import write_file_atomically
from hf_tryon.ops.conversion import to_array
from hf_tryon.training.discriminators import compute_discriminator_loss

Batch = dict[str, Tensor]
LossFunction = Callable[[nn.Module, Batch], Tensor]

ADAM_BETAS = 0.9, 0.99
MAX_GRADIENT_NORM = 2.0
MAX_WARMUP_FRACTION = 0.1  # of the steps, so that a short run reaches its learning rate


@dataclass(frozen=True)
class TrainingConfig:
    """AdamW with a warmup-stable-decay schedule.

    Args:
        decay_fraction: The last fraction of `steps`, over which the learning rate falls to 0 along a cosine.
        checkpoint_interval: Steps between checkpoints.
        time_limit_seconds: A run that falls behind this limit skips steps, so that its schedule still completes.
            Such a run is not reproducible.
    """

    steps: int
    learning_rate: float
    seed: int = 0
    weight_decay: float = 0.05
    decay_fraction: float = 0.4
    warmup_steps: int = 100
    checkpoint_interval: int = 100
    time_limit_seconds: float | None = None
    optimizer_class: type[torch.optim.AdamW] = torch.optim.AdamW


def train_model(
    model: nn.Module,
    get_batch: Callable[[int, np.random.Generator], Batch],
    compute_loss: LossFunction,
    config: TrainingConfig,
    work_directory: Path,
    discriminator: nn.Module | None = None,
    get_previews: Callable[[Batch], list[Tensor]] | None = None,
) -> bool:
    """Train `model` in place, resuming from `work_directory/checkpoint.pt` if that exists.

    Args:
        get_batch: Called with the step, and a generator seeded by `config.seed`, the step and the process index. If
            it depends on nothing else, a resumed run equals an uninterrupted one.
        discriminator: Is frozen during the model's step, and then takes one step on the inputs that `compute_loss`
            has stored in the batch as "real" and "fake".
        get_previews: Returns images (B, 1 or 3, H, W) of a batch. Each is one row of a PNG that is written to
            `work_directory/samples` with each checkpoint.

    Returns:
        Whether this is the main process, which alone must write the result.
    """
    accelerator = Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])
    learners = {"model": _Learner(model, compute_loss, config, accelerator)}  # the keys are stored in checkpoints
    if discriminator:
        learners["critic"] = _Learner(discriminator, compute_discriminator_loss, config, accelerator)
    checkpoint_path = work_directory / "checkpoint.pt"
    step = _load_checkpoint(checkpoint_path, learners) if checkpoint_path.exists() else 0
    accelerator.wait_for_everyone()

    losses: dict[str, list[Tensor]] = defaultdict(list)
    start_time = monotonic()
    start_step = step
    while step < config.steps:
        random = np.random.default_rng([config.seed, step, accelerator.process_index])
        batch = send_to_device(get_batch(step, random), accelerator.device)
        previous_step = step
        step += 1
        if config.time_limit_seconds is not None:
            [elapsed_fraction] = broadcast_object_list([(monotonic() - start_time) / config.time_limit_seconds])
            step = max(step, start_step + int((config.steps - start_step) * min(elapsed_fraction, 1)))
        for name, learner in learners.items():
            if discriminator:
                discriminator.requires_grad_(name == "critic")
            losses[name].append(learner.update_weights(batch, step))
            batch = {key: value.detach() for key, value in batch.items()}
        if step // config.checkpoint_interval > previous_step // config.checkpoint_interval or step == config.steps:
            if accelerator.is_main_process:
                _save_checkpoint(checkpoint_path, learners, step)
                if get_previews:
                    _save_preview(get_previews(batch), work_directory / "samples" / f"{step:06}.png")
                means = ", ".join(f"{name} loss {torch.stack(values).mean():.4f}" for name, values in losses.items())
                Console(stderr=True).log(f"step {step}/{config.steps}: {means} ({len(losses['model'])} batches)")
            losses.clear()
    model.eval()
    return accelerator.is_main_process


class _Learner:
    """One network with its loss function, optimizer and scheduler."""

    def __init__(
        self, network: nn.Module, compute_loss: LossFunction, config: TrainingConfig, accelerator: Accelerator
    ) -> None:
        self.network = network.to(accelerator.device).train()
        self.compute_loss = compute_loss
        self.accelerator = accelerator
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in network.parameters() if parameter.ndim > 1]},
            {"params": [parameter for parameter in network.parameters() if parameter.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = config.optimizer_class(
            groups, config.learning_rate, ADAM_BETAS, weight_decay=config.weight_decay, fused=True
        )
        self.scheduler = get_wsd_schedule(
            optimizer,
            num_warmup_steps=min(config.warmup_steps, int(MAX_WARMUP_FRACTION * config.steps)),
            num_decay_steps=int(config.decay_fraction * config.steps),
            num_training_steps=config.steps,
        )
        self.prepared_network, self.optimizer = accelerator.prepare(network, optimizer)

    def update_weights(self, batch: Batch, next_step: int) -> Tensor:
        """Take one optimizer step, set the learning rate to that of `next_step`, and return the loss."""
        loss = self.compute_loss(self.prepared_network, batch)
        self.accelerator.backward(loss)
        self.accelerator.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.scheduler.last_epoch = next_step - 1
        self.scheduler.step()
        return loss.detach()


def _load_checkpoint(path: Path, learners: dict[str, _Learner]) -> int:
    """Restore `learners`, and return the number of completed steps."""
    state = torch.load(path, map_location="cpu", weights_only=True)
    try:
        for name, learner in learners.items():
            learner.network.load_state_dict(state[name])
            learner.optimizer.load_state_dict(state[f"{name}_optimizer"])
    except (KeyError, RuntimeError, ValueError) as error:
        raise TryOnError(f"{path} is the checkpoint of another model. Give a new --work.") from error
    Console(stderr=True).log(f"Resuming from step {state['step']} in {path}. For a new run, give a new --work.")
    return state["step"]


def _save_checkpoint(path: Path, learners: dict[str, _Learner], step: int) -> None:
    """Write one file atomically. `Accelerator.save_state` writes several, which a kill can leave inconsistent."""
    state: dict[str, object] = {"step": step}
    for name, learner in learners.items():
        state |= {name: learner.network.state_dict(), f"{name}_optimizer": learner.optimizer.state_dict()}
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_file_atomically(path) as temporary_path:
        torch.save(state, temporary_path)


def _save_preview(rows: list[Tensor], path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    sheet = torch.cat([torch.cat(list(row.expand(-1, 3, -1, -1)), 2) for row in rows], 1)
    Image.fromarray(to_array(sheet)).save(path)
