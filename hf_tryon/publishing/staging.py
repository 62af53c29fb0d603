"""Writing every repository to a directory, exactly as it will be on the Hub."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hf_tryon.errors import TryOnError
from hf_tryon.media import validate_empty_directory, write_directory_atomically
from hf_tryon.models.serialization import load_models, save_models
from hf_tryon.publishing.model_cards import PIPELINE_NAME, adapt_card_to_hub, get_repo_id
from hf_tryon.publishing.space import stage_space


@dataclass(frozen=True)
class Repository:
    repo_type: Literal["model", "space"]
    repo_id: str

    def get_directory(self, staging_directory: Path) -> Path:
        return staging_directory / f"{self.repo_type}s" / self.repo_id.partition("/")[2]


def stage_repositories(namespace: str, staging_directory: Path) -> list[Repository]:
    """Stage a repository for each of this project's models, one for the whole pipeline, and the Space.

    Args:
        namespace: A Hub user or organization.
        staging_directory: A new or empty directory.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+([-_.][A-Za-z0-9]+)*", namespace):
        raise TryOnError(f"{namespace!r} is not the name of a Hub user or organization. Give that name alone.")
    validate_empty_directory(staging_directory)
    checkout_directory = _find_checkout()
    models = load_models(checkout_directory / "hf_tryon" / "weights")
    repositories = {name: Repository("model", get_repo_id(namespace, name)) for name in (*models, PIPELINE_NAME)}
    space = Repository("space", get_repo_id(namespace))
    with write_directory_atomically(staging_directory) as temporary_directory:
        for name, repository in repositories.items():
            directory = repository.get_directory(temporary_directory)
            card_path = checkout_directory / "model_cards" / f"{name}.md"
            if not card_path.is_file():
                raise TryOnError(f"The {name} model has no card. Write {card_path}.")
            if name == PIPELINE_NAME:
                save_models(models, directory)
            else:
                models[name].save_pretrained(directory)
            (directory / "README.md").write_text(adapt_card_to_hub(card_path.read_text("utf-8"), namespace), "utf-8")
            for file_name in ("LICENSE", "NOTICE"):
                shutil.copyfile(checkout_directory / file_name, directory / file_name)
        model_ids = [repository.repo_id for repository in repositories.values()]
        stage_space(checkout_directory, space.get_directory(temporary_directory), model_ids)
    return [*repositories.values(), space]


def _find_checkout() -> Path:
    """The cards and `app.py` are not in the wheel."""
    for directory in (Path(__file__).parents[2], Path.cwd()):
        if (directory / "model_cards" / f"{PIPELINE_NAME}.md").is_file() and (directory / "hf_tryon").is_dir():
            return directory
    raise TryOnError("Publishing needs the model cards. Run it in a checkout of hf-tryon.")
