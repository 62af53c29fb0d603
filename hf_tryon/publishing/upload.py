"""Uploading a staged repository to the Hub."""

from pathlib import Path

from huggingface_hub import HfApi, SpaceHardware, get_token

from hf_tryon.errors import TryOnError
from hf_tryon.models.hub_utils import call_hub
from hf_tryon.publishing.staging import Repository


def upload_repository(
    repository: Repository, staging_directory: Path, public: bool = False, zero_gpu: bool = False
) -> str:
    """Upload `repository` and return its URL.

    Each staged subdirectory replaces the one on the Hub, so that no deleted module stays importable. Other files on
    the Hub are kept. `public` and `zero_gpu` apply only to a new repository.
    """
    if get_token() is None:
        raise TryOnError("Publishing needs a Hub token with write access. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi()
    is_space = repository.repo_type == "space"
    directory = repository.get_directory(staging_directory)

    def upload_files() -> str:
        url = api.create_repo(
            repository.repo_id,
            repo_type=repository.repo_type,
            private=not public,
            exist_ok=True,
            space_sdk="gradio" if is_space else None,
            space_hardware=SpaceHardware.ZERO_A10G if is_space and zero_gpu else None,
        )
        api.upload_folder(
            repo_id=repository.repo_id,
            repo_type=repository.repo_type,
            folder_path=directory,
            commit_message="Publish from hf-tryon",
            delete_patterns=[f"{path.name}/*" for path in directory.iterdir() if path.is_dir()] or None,
        )
        return str(url)

    plan_advice = "A free account's Space needs --zero-gpu." if is_space and not zero_gpu else ""
    return call_hub(upload_files, f"publish the {repository.repo_type} {repository.repo_id}", plan_advice)
