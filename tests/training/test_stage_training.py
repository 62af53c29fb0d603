"""Training the learned stages, on the bundled example."""

import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from hf_tryon import TryOnError
from hf_tryon.cli import app
from hf_tryon.examples import CLIP, GARMENT, PERSON
from hf_tryon.media import read_photo
from hf_tryon.models.fusion import FusionModel
from hf_tryon.models.memory import MemoryConfig, MemoryModel
from hf_tryon.ops.conversion import to_tensor
from hf_tryon.training.discriminators import MatchingDiscriminator
from hf_tryon.training.losses import PerceptualLoss
from hf_tryon.training.media_dataset import find_media_sources
from hf_tryon.training.memory.train import compute_flow_consistency_loss


def test_fusion_and_memory_train_on_a_users_directory(pipe, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_tryon.training.fusion.dataset.TryOnPipeline.from_pretrained", lambda **_: pipe)
    monkeypatch.setattr("hf_tryon.training.memory.dataset.VIDEO_FRAME_COUNT", 5)
    (tmp_path / "photos").mkdir()
    Image.open(PERSON).reduce(2).save(tmp_path / "photos/me.JPG")
    for name, model_class, steps in (("fusion", FusionModel, 3), ("memory", MemoryModel, 4)):
        arguments = ["train", name, tmp_path / "photos", "-o", tmp_path / name, "--work", tmp_path / "work"]
        CliRunner().invoke(app, [*map(str, arguments), "--steps", str(steps)], catch_exceptions=False)
        optimizer_state = torch.load(tmp_path / "work" / name / "checkpoint.pt")["model_optimizer"]["state"]
        moments = [state.get("momentum", state.get("exp_avg")) for state in optimizer_state.values()]
        assert sum(moment.any() for moment in moments) > 0.9 * len(
            list(model_class.from_pretrained(tmp_path / name).parameters())
        )
        assert all(moment.isfinite().all() for moment in moments)
        assert (tmp_path / "work" / name / "samples" / f"{steps:06}.png").exists()


def test_sources_are_found_in_plain_and_vvt_directories(tmp_path):
    with pytest.raises(TryOnError, match="no photos or clips"):
        find_media_sources(tmp_path)
    for name in ("a.webp", "a.png", "more/b.png", "more/._b.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (64, 64)).save(tmp_path / name)
    (tmp_path / "c.mp4").symlink_to(CLIP)
    assert [(source.path.name, len(source)) for source in find_media_sources(tmp_path)] == [
        ("a.webp", 1),
        ("c.mp4", 48),
        ("b.png", 1),
    ]

    (tmp_path / "lip_train_frames/one").mkdir(parents=True)
    for index in range(3):
        Image.new("RGB", (64, 64), (index, 0, 0)).save(tmp_path / f"lip_train_frames/one/frame_{index:03}.png")
    (source,) = find_media_sources(tmp_path)
    assert [frame[0, 0, 0] for frame in source.read_frames(1, 5)] == [1, 2]


def test_the_perceptual_loss_ranks_a_shift_below_another_image():
    person, other = (to_tensor(read_photo(path)[256:512:2, 256:512:2])[None] for path in (PERSON, GARMENT))
    same, shifted, different = (float(PerceptualLoss()(image, person)) for image in (person, person.roll(1, 3), other))
    assert same < 1e-4 < shifted < different / 2


def test_the_flow_loss_is_low_only_if_the_flows_cancel():
    torch.manual_seed(0)
    keys = torch.nn.functional.normalize(torch.randn(3, 32, 12, 12), dim=1)
    model, inside = MemoryModel(MemoryConfig()), torch.nn.functional.pad(torch.ones(1, 1, 8, 8), (2,) * 4)
    shifted, unrelated = (torch.stack([keys[0], past])[None] for past in (keys[0].roll(1, 2), keys[1]))
    assert (
        compute_flow_consistency_loss(model, shifted, inside)
        < 0.01
        < 0.1
        < compute_flow_consistency_loss(model, unrelated, inside)
    )


def test_the_matching_discriminator_finds_the_same_cloth_anywhere():
    torch.manual_seed(0)
    discriminator, (cloth, other) = MatchingDiscriminator(), torch.rand(2, 1, 3, 64, 64)
    assert discriminator(cloth, cloth.roll(16, 3))[0].mean() > discriminator(cloth, other)[0].mean()
