"""Staging the Space: the app's source, with the front matter and requirements from which the Hub builds it."""

import shutil
import tomllib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import SpaceCardData
from packaging.requirements import Requirement

from hf_tryon.models.parser.encoder import ENCODER_REVISIONS

# The newest versions that ZeroGPU offers. A Space's default Python is too old for transformers.
PYTHON_VERSION = "3.12"
TORCH_VERSION = "2.13.0"
PROJECT_FILE_PATTERNS = (
    "app.py", "pyproject.toml", "LICENSE", "NOTICE", "CHANGELOG.md", "model_cards/*.md",
    "docs/**/*.md", "docs/**/*.jpg", "docs/**/*.png", "docs/**/*.svg",
)  # fmt: skip
README_TEXT = """
# Virtual try-on

See yourself in a garment from any photo, or in another size of the one you wear. Uploads and results are deleted
within the hour.

These files are also the Python package: `pip install .` in a copy gives `hf-tryon` and `hf-tryon-app`. The manual
starts at [docs/python.md](docs/python.md).
"""


def stage_space(checkout_directory: Path, output_directory: Path, model_ids: Sequence[str]) -> None:
    """Write the Space's files to `output_directory`. Its card links to the repositories `model_ids`."""
    pyproject = tomllib.loads((checkout_directory / "pyproject.toml").read_text("utf-8"))
    for pattern in (*PROJECT_FILE_PATTERNS, *_iterate_package_patterns(pyproject)):
        for source_path in checkout_directory.glob(pattern):
            relative_path = source_path.relative_to(checkout_directory)
            if source_path.is_file() and _is_publishable(relative_path):
                (output_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source_path, output_directory / relative_path)

    pins = {"gradio": f"gradio=={version('gradio')}", "torch": f"torch=={TORCH_VERSION}"}
    requirements = [pins.get(Requirement(line).name, line) for line in pyproject["project"]["dependencies"]]
    (output_directory / "requirements.txt").write_text("\n".join([*requirements, "spaces", ""]), "utf-8")
    front_matter = SpaceCardData(
        title="Virtual try-on",
        emoji="👕",
        colorFrom="indigo",
        colorTo="pink",
        sdk="gradio",
        sdk_version=version("gradio"),
        python_version=PYTHON_VERSION,
        app_file="app.py",
        short_description="Try on clothes and sizes, in photos and clips",
        license="apache-2.0",
        models=list(model_ids),
        tags=["virtual-try-on"],
        preload_from_hub=[
            f"{repo_id} config.json,model.safetensors {revision}" for repo_id, revision in ENCODER_REVISIONS.items()
        ],
    )
    (output_directory / "README.md").write_text(f"---\n{front_matter.to_yaml()}\n---\n{README_TEXT}", "utf-8")


def _is_publishable(path: Path) -> bool:
    """Exclude hidden files, and anything else that a training run left beside the weights."""
    if "weights" in path.parts and path.suffix not in (".json", ".safetensors"):
        return False
    return not any(part.startswith((".", "__pycache__")) for part in path.parts)


def _iterate_package_patterns(pyproject: dict[str, Any]) -> Iterator[str]:
    """Yield glob patterns for the files of the wheel."""
    setuptools = pyproject["tool"]["setuptools"]
    for package in setuptools["packages"]["find"]["include"]:
        yield f"{package.rstrip('*')}/**/*.py"
    for package, patterns in setuptools["package-data"].items():
        for pattern in patterns:
            yield f"{package.replace('.', '/')}/{pattern}" + ("/*" if pattern.endswith("**") else "")
