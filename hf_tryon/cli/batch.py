"""`hf-tryon batch`."""

import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hf_tryon.cli import shared
from hf_tryon.cli.shared import Device, Model, app
from hf_tryon.errors import TryOnError

if TYPE_CHECKING:
    from hf_tryon.catalogue import Outcome


@app.command("batch")
def render_catalogue(
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="A CSV file with the columns person, garment, chart and size.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The directory for the images and report.csv.")],
    image_format: Annotated[str, typer.Option("--format", help="jpg, png, webp or avif.")] = "jpg",
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A running Ray cluster, or auto.")] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="The number of Ray workers.", show_default="one per GPU or two CPUs")
    ] = None,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Make a catalogue: people x garments x sizes. Run it again to resume."""
    from hf_tryon.catalogue import Catalogue

    if workers and ray is None:
        raise TryOnError("--workers counts the workers of a Ray cluster. Give --ray too.")
    if ray is not None:
        _import_ray()
    with Catalogue(manifest, output, f".{image_format.lower().lstrip('.')}", model) as catalogue:
        if catalogue.ignored:
            _print_to_stderr(f"These columns are not used: {', '.join(catalogue.ignored)}")
        printed_failures: set[tuple[int, str]] = set()
        for outcome in catalogue.outcomes:
            _print_failure(outcome, printed_failures)
        reused_count = catalogue.count("done")
        if waiting_count := catalogue.count("waiting"):
            if ray is None:
                outcomes = catalogue.make(shared.load_pipeline(model, device))
            else:
                outcomes = catalogue.make_on_ray(ray, workers, device)
            with closing(outcomes), shared.create_progress_bar("Dressing", "images") as progress:
                for outcome in progress.track(outcomes, waiting_count):
                    _print_failure(outcome, printed_failures)
    if catalogue.edited_report:
        _print_to_stderr(f"The previous report may contain edits, so it was kept as {catalogue.edited_report}")
    rendered_count = catalogue.count("done") - reused_count
    failed_count = catalogue.count("failed")
    typer.echo(f"{rendered_count} made, {reused_count} already there, {failed_count} failed. Wrote {catalogue.report}")
    if failed_count:
        raise typer.Exit(1)


def _import_ray() -> None:
    with shared.require_extra("ray"):
        try:
            import_module("ray")
        except ModuleNotFoundError as error:
            if sys.version_info >= (3, 15):
                raise TryOnError("Ray has no build for Python 3.15 yet. Use Python 3.14 for --ray.") from error
            raise


def _print_failure(outcome: "Outcome", printed_failures: set[tuple[int, str]]) -> None:
    """Print each message once per manifest line, because one invalid photo fails many images."""
    if outcome.status == "failed" and (outcome.line, outcome.message) not in printed_failures:
        printed_failures.add((outcome.line, outcome.message))
        _print_to_stderr(f"Line {outcome.line}: {outcome.message}")


def _print_to_stderr(text: str) -> None:
    from hf_tryon.catalogue.output_store import sanitize_text

    typer.echo(sanitize_text(text), err=True)
