"""Publishing to a fake Hub, and loading what it then holds."""

import re
import shutil
import subprocess

import pytest
import torch
from huggingface_hub import ModelCard, SpaceCard
from packaging.requirements import Requirement
from transformers import AutoImageProcessor, AutoModel
from typer.testing import CliRunner

import hf_tryon.auto  # noqa: F401
from hf_tryon import TryOnError, cli
from hf_tryon.models.serialization import get_model_classes, load_models
from hf_tryon.publishing import Repository, staging, upload, upload_repository
from tests.publishing.fake_hub import read_directory
from tests.testing_utils import REPOSITORY_ROOT

SPACE = Repository("space", "acme/app")


def run_publish(*arguments):
    return CliRunner().invoke(cli.app, ["publish", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def staging_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("staging")
    assert "Staged the space acme/hf-tryon" in run_publish("acme", "--dry-run", directory).output
    return directory


@pytest.fixture
def small_staging_directory(tmp_path):
    space_directory = SPACE.get_directory(tmp_path)
    (space_directory / "hf_tryon").mkdir(parents=True)
    (space_directory / "hf_tryon/kept.py").write_text("new")
    (space_directory / "README.md").write_text("---\nsdk: gradio\n---\n")
    return tmp_path


def test_exactly_the_staged_files_are_uploaded_and_load_by_id(hub, staging_directory):
    assert run_publish("acme", "--zero-gpu").output.count("Published") == len(get_model_classes()) + 2
    assert hub.files == {
        (directory.parent.name.removesuffix("s"), f"acme/{directory.name}"): read_directory(directory)
        for directory in staging_directory.glob("*/*")
    }
    assert {settings["visibility"] for settings in hub.settings.values()} == {"private"}
    assert hub.settings["space", "acme/hf-tryon"]["hardware"] == "zero-a10g"

    pipeline_models = load_models("acme/hf-tryon")
    for name, model in load_models(None).items():
        assert pipeline_models[name].name_or_path != model.name_or_path
        expected = model.sample_output()
        for loaded in (pipeline_models[name], AutoModel.from_pretrained(f"acme/hf-tryon-{name}")):
            assert torch.equal(loaded.sample_output(), expected)
        assert AutoImageProcessor.from_pretrained(f"acme/hf-tryon-{name}").height == model.image_processor().height
    assert "acme--hf-tryon-parser" in load_models("acme/hf-tryon-parser")["parser"].name_or_path


def test_public_space_runs_on_cpu_by_default(hub, small_staging_directory):
    upload_repository(SPACE, small_staging_directory, public=True)
    settings = hub.settings["space", "acme/app"]
    assert (settings["visibility"], settings["sdk"], settings.get("hardware")) == ("public", "gradio", None)


def test_republishing_deletes_removed_modules_and_keeps_other_files(hub, small_staging_directory):
    other_files = {".gitattributes": b"lfs", "notes.txt": b"mine", "assets/logo.svg": b"mine"}
    hub.files["space", "acme/app"] = other_files | {"hf_tryon/kept.py": b"old", "hf_tryon/cli/removed.py": b"old"}
    upload_repository(SPACE, small_staging_directory)
    assert hub.files["space", "acme/app"] == other_files | read_directory(SPACE.get_directory(small_staging_directory))


def test_transient_errors_are_retried(hub, small_staging_directory):
    hub.failures = {
        "/api/repos/create": [(429, {}, {"Retry-After": 7})],
        "/api/validate-yaml": [(502, b"<html>Bad gateway</html>", {})],
        "/api/spaces/acme/app/commit": [(500, {}, {})],
    }
    upload_repository(SPACE, small_staging_directory)
    assert hub.retry_delays == [7, 3, 9]
    assert hub.files["space", "acme/app"]["hf_tryon/kept.py"] == b"new"


@pytest.mark.parametrize(
    ("status", "zero_gpu", "expected_ending", "expected_retry_count"),
    [
        (401, False, "set HF_TOKEN.", 0),
        (402, False, "needs --zero-gpu.", 0),
        (402, True, "plan does not cover this.", 0),
        (403, True, "permission for this repository.", 0),
        (429, False, "Wait a few minutes and try again.", 3),
        (503, False, "Try again later.", 3),
    ],
)
def test_advice_follows_the_status(
    hub, small_staging_directory, status, zero_gpu, expected_ending, expected_retry_count
):
    hub.failures = {"/api/repos/create": [(status, {"error": "Reason from the server"}, {})] * 9}
    with pytest.raises(TryOnError, match=rf"space acme/app: .* {status} \(Reason from the server\)") as error:
        upload_repository(SPACE, small_staging_directory, zero_gpu=zero_gpu)
    assert str(error.value).endswith(expected_ending)
    assert len(hub.retry_delays) == expected_retry_count


def test_invalid_card_error_names_the_field(hub, small_staging_directory):
    hub.failures = {"/api/validate-yaml": [(400, {"errors": [{"message": '"emoji" is invalid'}]}, {})]}
    with pytest.raises(TryOnError, match='"emoji" is invalid'):
        upload_repository(SPACE, small_staging_directory)


def test_missing_token_is_explained(hub, small_staging_directory, monkeypatch):
    monkeypatch.setattr(upload, "get_token", lambda: None)
    with pytest.raises(TryOnError, match="hf auth login"):
        upload_repository(SPACE, small_staging_directory)


def test_only_this_projects_weights_are_staged(staging_directory):
    paths = staging_directory.rglob("*.safetensors")
    assert {type(AutoModel.from_pretrained(path.parent)) for path in paths} == set(get_model_classes().values())


def test_staged_cards_use_hub_ids_and_valid_links(staging_directory):
    cards = {path.parent.name: ModelCard.load(path).text for path in staging_directory.glob("models/*/README.md")}
    assert len(cards) == len(get_model_classes()) + 1
    for name, text in cards.items():
        assert "BUNDLED" not in text and f'"acme/{name}"' in text
    links = re.findall(r"\]\(([^)#]+)", "".join(cards.values()))
    assert all(link.startswith("https://") for link in links)
    paths = re.findall(r"acme/hf-tryon/(?:blob|resolve)/main/(\S+)", " ".join(links))
    assert paths
    assert [path for path in paths if not (staging_directory / "spaces/hf-tryon" / path).exists()] == []


def test_space_suits_zero_gpu_and_holds_the_packages(staging_directory):
    space_directory = staging_directory / "spaces/hf-tryon"
    card_data = SpaceCard.load(space_directory / "README.md").data
    requirements = (space_directory / "requirements.txt").read_text().splitlines()
    assert (card_data.sdk, card_data.python_version) == ("gradio", "3.12")
    assert len(card_data.short_description) <= 60
    assert card_data.preload_from_hub[0].startswith("facebook/dinov2-small config.json,model.safetensors ")
    assert {f"gradio=={card_data.sdk_version}", "torch==2.13.0", "spaces"} <= set(requirements)
    (runtime,) = (item for item in map(Requirement, requirements) if item.name == "onnxruntime")
    assert runtime.marker.evaluate({"python_version": card_data.python_version})
    assert sorted(card_data.models) == sorted(f"acme/{path.name}" for path in staging_directory.glob("models/*"))
    assert (space_directory / card_data.app_file).is_file()
    if (REPOSITORY_ROOT / ".git").exists():
        tracked = subprocess.check_output(["git", "ls-files", "hf_tryon", "spaces_app"], cwd=REPOSITORY_ROOT, text=True)
        assert [name for name in tracked.splitlines() if not (space_directory / name).is_file()] == []


def test_unrelated_files_in_the_checkout_are_not_staged(staging_directory, tmp_path, monkeypatch):
    checkout_directory = shutil.copytree(staging_directory / "spaces/hf-tryon", tmp_path / "checkout")
    for name in (".env", "me.jpg", "hf_tryon/.venv/site.py", "spaces_app/token.txt", "hf_tryon/weights/parser/run.pt"):
        (checkout_directory / name).parent.mkdir(exist_ok=True)
        (checkout_directory / name).write_text("private")
    monkeypatch.setattr(staging, "_find_checkout", lambda: checkout_directory)
    run_publish("acme", "--dry-run", tmp_path / "staging")
    assert read_directory(tmp_path / "staging") == read_directory(staging_directory)


def test_invalid_namespace_or_nonempty_directory_is_rejected(staging_directory, tmp_path):
    with pytest.raises(TryOnError, match="not the name of a Hub user"):
        run_publish("acme/../shop", "--dry-run", tmp_path)
    with pytest.raises(TryOnError, match="not an empty directory"):
        run_publish("acme", "--dry-run", staging_directory)
