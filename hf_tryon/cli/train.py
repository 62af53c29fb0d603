"""`hf-tryon train`."""

import json
from collections.abc import Callable
from functools import wraps
from os.path import abspath, getmtime
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_tryon.cli.pairs import PairDirectories
from hf_tryon.cli.shared import require_extra, train
from hf_tryon.errors import TryOnError

DataDirectory = Annotated[Path, typer.Argument(metavar="DATA", help="The training data; see docs/training.md.")]
MediaDirectory = Annotated[Path, typer.Argument(metavar="DATA", help="A directory of photos and videos, or VVT's.")]
SourceCount = Annotated[int, typer.Option("--takes", min=1, help="How many of the photos and videos to use.")]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", help="The directory for the trained model.")]
WorkDirectory = Annotated[Path, typer.Option("--work", help="The directory for caches, checkpoints and previews.")]
InitDirectory = Annotated[
    Path | None, typer.Option("--init", help="A model directory to fine-tune.", show_default="random weights")
]
Steps = Annotated[int, typer.Option(min=1, help="Optimizer steps.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Images per step and process.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds the data and the weights.")]
TimeLimit = Annotated[
    float | None, typer.Option("--time-limit", min=1, help="Seconds. Steps are skipped to finish within about this.")
]
RESUMABLE_CHANGES = {"output_directory", "work_directory", "steps", "time_limit_seconds"}


def _add_command(name: str, extras: str = "train") -> Callable[[Callable[..., None]], object]:
    """Add the command that trains the model `name`. Its directories are checked before anything is computed."""

    def decorate(train_model: Callable[..., None]) -> object:
        @wraps(train_model)
        def run_command(**arguments: Any) -> None:
            from hf_tryon.media import translate_write_errors
            from hf_tryon.models.serialization import get_model_classes, validate_output_directory

            validate_output_directory(arguments["output_directory"], get_model_classes()[name].config_class)
            with translate_write_errors(arguments["work_directory"]):
                _claim_work_directory(arguments["work_directory"], arguments.get("ablation", name), arguments)
            with require_extra(extras):
                train_model(**arguments)
            typer.echo(f"Wrote {arguments['output_directory']}")

        return train.command(name)(run_command)

    return decorate


def _claim_work_directory(directory: Path, run_name: str, arguments: dict[str, Any]) -> None:
    """Record a run's `arguments`. Raise TryOnError if it would resume the checkpoint of a run with other ones."""
    path = directory / f"{run_name}-arguments.json"
    text = json.dumps({key: arguments[key] for key in sorted(arguments.keys() - RESUMABLE_CHANGES)}, default=abspath)
    if path.exists() and path.read_text() == text:
        return
    if path.exists() and any(getmtime(other) >= getmtime(path) for other in directory.rglob("checkpoint.pt")):
        raise TryOnError(f"{directory} holds a run with other arguments, which {path.name} lists. Give a new --work.")
    directory.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@_add_command("parser")
def run_parser_training(
    data_directory: DataDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/parser"),
    init_directory: InitDirectory = None,
    steps: Steps = 1100,
    batch_size: BatchSize = 8,
    views: Annotated[int, typer.Option(min=1, help="Views to create.")] = 2800,
    seed: Seed = 0,
    time_limit_seconds: TimeLimit = None,
) -> None:
    """Train the parser, which labels hair, skin and clothes."""
    from hf_tryon.training.model_utils import TrainingOptions
    from hf_tryon.training.parser.train import train_parser

    options = TrainingOptions(steps, batch_size, seed, views, init_directory, time_limit_seconds)
    train_parser(data_directory, output_directory, work_directory, options)


@_add_command("flat")
def run_flat_training(
    data_directory: DataDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/flat"),
    init_directory: InitDirectory = None,
    steps: Steps = 2400,
    batch_size: BatchSize = 8,
    views: Annotated[int | None, typer.Option(min=1, help="Views to create.", show_default="3000")] = None,
    seed: Seed = 0,
    time_limit_seconds: TimeLimit = None,
) -> None:
    """Train the model that segments and classifies garment photos with no wearer."""
    from hf_tryon.training.flat.train import train_flat
    from hf_tryon.training.model_utils import TrainingOptions

    options = TrainingOptions(steps, batch_size, seed, views, init_directory, time_limit_seconds)
    train_flat(data_directory, output_directory, work_directory, options)


@_add_command("flow", "train,render")
def run_flow_training(
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/stages"),
    steps: Steps = 400,
    figures: Annotated[int, typer.Option(min=1, help="Bodies to render.")] = 15,
    seed: Seed = 0,
) -> None:
    """Train the flow model, which corrects the warp for a rotated body, on rendered bodies."""
    from hf_tryon.training.flow.train import train_flow

    train_flow(output_directory, work_directory, steps, figures, seed)


@_add_command("size")
def run_size_training(
    pair_directories: PairDirectories,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/size"),
    steps: Steps = 8000,
    ablation: Annotated[str, typer.Option(help="A part to leave out or change, such as no-refiner.")] = "none",
    seed: Seed = 0,
) -> None:
    """Train the mask deformation model, which corrects the outline of a top in another size."""
    from hf_tryon.training.size.train import train_size

    train_size(pair_directories, output_directory, work_directory, steps, seed, ablation)


@_add_command("fusion")
def run_fusion_training(
    data_directory: MediaDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/stages"),
    steps: Steps = 1900,
    source_count: SourceCount = 400,
    seed: Seed = 0,
    init_directory: InitDirectory = None,
) -> None:
    """Train the fusion model, which corrects seams, shadows and generated skin."""
    from hf_tryon.training.fusion.train import train_fusion

    train_fusion(data_directory, output_directory, work_directory, steps, source_count, seed, init_directory)


@_add_command("memory")
def run_memory_training(
    data_directory: MediaDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/stages"),
    steps: Steps = 500,
    source_count: SourceCount = 400,
    seed: Seed = 0,
    matching: Annotated[bool, typer.Option(help="Use the matching discriminator.")] = True,
    flow_loss: Annotated[bool, typer.Option(help="Use the flow consistency loss.")] = True,
) -> None:
    """Train the memory model, which reduces flicker in a video."""
    from hf_tryon.training.losses import MemoryWeights
    from hf_tryon.training.memory.train import train_memory

    disabled_losses = ([] if matching else ["matching"]) + ([] if flow_loss else ["flow", "unpaired_flow"])
    weights = MemoryWeights(**dict.fromkeys(disabled_losses, 0))
    train_memory(data_directory, output_directory, work_directory, steps, source_count, seed, weights)


@_add_command("shading")
def run_shading_training(
    data_directory: DataDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/shading"),
    photo_list: Annotated[
        Path | None,
        typer.Option("--photos", help="A CSV file with the columns file and parts.", show_default="the bundled list"),
    ] = None,
) -> None:
    """Fit the shading model, which adds folds to flat garments and detail to generated skin."""
    from hf_tryon.training.shading.train import train_shading

    train_shading(data_directory, output_directory, work_directory, photo_list)


@_add_command("relighting")
def run_relighting_training(
    data_directory: MediaDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/relighting"),
    steps: Steps = 10000,
    seed: Seed = 0,
) -> None:
    """Train the relighting model, which shades generated skin and new cloth."""
    from hf_tryon.training.relighting.train import train_relighting

    train_relighting(data_directory, output_directory, work_directory, steps, seed)


@_add_command("matting")
def run_matting_training(
    data_directory: MediaDirectory,
    output_directory: OutputDirectory,
    work_directory: WorkDirectory = Path("runs/matting"),
    steps: Steps = 6000,
    seed: Seed = 0,
) -> None:
    """Train the matting model, which finds the exact edges of clothes, skin and hair."""
    from hf_tryon.training.matting.train import train_matting

    train_matting(data_directory, output_directory, work_directory, steps, seed)
