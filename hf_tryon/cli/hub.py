"""`hf-tryon convert` and `hf-tryon publish`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from hf_tryon.cli.shared import app


@app.command("convert")
def convert_checkpoint(
    checkpoint: Annotated[Path, typer.Argument(metavar="CHECKPOINT", help="A .pt file from a training run.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The output directory.")],
    config: Annotated[
        Path | None, typer.Option(help="The model's config.json.", show_default="that of the bundled weights")
    ] = None,
    prefix: Annotated[str | None, typer.Option(help="Which copy to take if there are several, such as ema.")] = None,
) -> None:
    """Turn a raw training checkpoint into a model directory, and check it on a sample."""
    from hf_tryon.models import checkpoint_conversion

    name, key_prefix = checkpoint_conversion.convert_checkpoint(checkpoint, output, config, prefix)
    typer.echo(f"Wrote {output}: the {name} model" + (f", from under {key_prefix}" if key_prefix else ""))


@app.command("publish")
def publish_repositories(
    namespace: Annotated[str, typer.Argument(metavar="NAMESPACE", help="Your Hub user or organization.")],
    dry_run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Stage in this directory and upload nothing.")
    ] = None,
    public: Annotated[bool, typer.Option("--public/--private", help="Who may see new repositories.")] = False,
    zero_gpu: Annotated[bool, typer.Option("--zero-gpu", help="Put a new Space on ZeroGPU.")] = False,
) -> None:
    """Upload each model, the whole pipeline and the app's Space to the Hugging Face Hub."""
    from hf_tryon.publishing import stage_repositories, upload_repository

    if dry_run is not None:
        for repository in stage_repositories(namespace, dry_run):
            directory = repository.get_directory(dry_run)
            typer.echo(f"Staged the {repository.repo_type} {repository.repo_id} in {directory}")
        return
    with TemporaryDirectory() as staging_directory:
        for repository in stage_repositories(namespace, Path(staging_directory)):
            typer.echo(f"Published {upload_repository(repository, Path(staging_directory), public, zero_gpu)}")
