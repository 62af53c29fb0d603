"""The shared training loop and the disk cache."""

import subprocess
import sys
from itertools import count

import pytest
import torch

from hf_tryon import TryOnError
from hf_tryon.models.memory import MemoryModel
from hf_tryon.training.disk_cache import load_or_compute_samples
from hf_tryon.training.trainer import TrainingConfig, train_model
from tests.testing_utils import FIXTURES_DIRECTORY

DISTRIBUTED_SCRIPT = """
import sys
from pathlib import Path
import torch
from hf_tryon.training.trainer import TrainingConfig, train_model

work_directory, model, discriminator = Path(sys.argv[1]), torch.nn.Linear(1, 1), torch.nn.Linear(1, 1, bias=False)


def get_batch(step, random):
    rank = torch.distributed.get_rank()
    real, fake = torch.tensor([[1.0, 1.0], [1.0, 0.0]])[rank].reshape(2, 1, 1)
    return {"target": torch.tensor([2.0 * rank]), "real": real, "fake": fake}


train_model(
    model,
    get_batch,
    lambda network, batch: (network(torch.zeros(1)) - batch["target"]).square().sum(),
    TrainingConfig(80, 0.1, weight_decay=0, warmup_steps=1),
    work_directory,
    discriminator,
)
results = f"{model.bias.item()} {discriminator.weight.sigmoid().item()}"
(work_directory.parent / f"{torch.distributed.get_rank()}.txt").write_text(results)
"""


def train_linear_model(work_directory, config, interrupted_step=None):
    """Fit y = 2x. Return the weight and the steps that were run."""
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    steps = []

    def get_batch(step, random):
        if step == interrupted_step:
            raise KeyboardInterrupt
        steps.append(step)
        return {"x": torch.from_numpy(random.normal(size=(8, 1))).float()}

    train_model(
        model, get_batch, lambda net, batch: (net(batch["x"]) - 2 * batch["x"]).square().mean(), config, work_directory
    )
    return model.weight.item(), steps


def test_an_interrupted_run_resumes_exactly(tmp_path):
    config = TrainingConfig(60, 0.2, checkpoint_interval=5)
    expected_weight, _ = train_linear_model(tmp_path / "uninterrupted", config)
    with pytest.raises(KeyboardInterrupt):
        train_linear_model(tmp_path / "interrupted", config, interrupted_step=42)
    assert train_linear_model(tmp_path / "interrupted", config) == (expected_weight, list(range(40, 60)))
    assert expected_weight == pytest.approx(2, abs=0.05)


def test_a_checkpoint_of_another_model_is_rejected(tmp_path):
    train_linear_model(tmp_path, TrainingConfig(1, 0.2))
    with pytest.raises(TryOnError, match="checkpoint of another model"):
        train_model(torch.nn.Linear(2, 2), None, None, TrainingConfig(2, 0.2), tmp_path)


def test_a_time_limit_skips_steps_and_completes_the_schedule(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.trainer.monotonic", count().__next__)  # one second per step
    _, steps = train_linear_model(tmp_path, TrainingConfig(1000, 0.2, time_limit_seconds=8))
    checkpoint = torch.load(tmp_path / "checkpoint.pt")
    assert steps == list(range(0, 1000, 125))
    assert (checkpoint["step"], checkpoint["model_optimizer"]["param_groups"][0]["lr"]) == (1000, 0)


def test_a_checkpoint_of_version_0_1_resumes(tmp_path):
    stored_directory = FIXTURES_DIRECTORY / "version_0_1"
    (tmp_path / "checkpoint.pt").write_bytes((stored_directory / "memory_checkpoint.pt").read_bytes())
    stored = torch.load(tmp_path / "checkpoint.pt")
    model = MemoryModel.from_pretrained(stored_directory / "pipeline/memory")
    config = TrainingConfig(stored["step"] + 1, 0.1)
    train_model(model, lambda *_: {}, lambda net, _: sum(map(torch.sum, net.parameters())), config, tmp_path)
    states = torch.load(tmp_path / "checkpoint.pt")["model_optimizer"]["state"].values()
    assert max(state["step"] for state in states) == stored["step"] + 1


def test_two_processes_average_their_gradients(tmp_path, monkeypatch):
    """The targets are 0 and 2, so the model must converge to 1. Two of the three inputs that are 1 are real."""
    (tmp_path / "run.py").write_text(DISTRIBUTED_SCRIPT)
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    subprocess.run([*launcher, "--nproc-per-node=2", tmp_path / "run.py", tmp_path / "work"], check=True)
    first, second = ((tmp_path / f"{rank}.txt").read_text() for rank in (0, 1))
    assert first == second
    assert [float(value) for value in first.split()] == pytest.approx([1, 2 / 3], abs=0.05)


def test_cached_samples_are_computed_once(tmp_path):
    computed_indices = []

    def compute_sample(index):
        computed_indices.append(index)
        return {"value": torch.tensor([index])}

    load_or_compute_samples(tmp_path, ["a"], compute_sample, "Testing")
    samples = load_or_compute_samples(tmp_path, ["a", "b"], compute_sample, "Testing")
    assert ([sample["value"].item() for sample in samples], computed_indices) == ([0, 1], [0, 1])
