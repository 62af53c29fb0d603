"""`hf-tryon pairs`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from hf_tryon.cli import shared
from hf_tryon.cli.shared import Device, Unit, app, measurement_option, require_extra
from hf_tryon.errors import TryOnError
from hf_tryon.options import Alignment

pairs = typer.Typer(help="Make pairs of one person in two sizes, for the size model.", no_args_is_help=True)
app.add_typer(pairs, name="pairs")

PairDirectories = Annotated[
    list[Path], typer.Argument(metavar="PAIRS", help="Directories that `hf-tryon pairs` wrote.")
]
OutputDirectory = Annotated[Path, typer.Option("--output", "-o", help="The directory to write.")]


@pairs.command("simulate")
def run_simulation(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="A directory that holds ansur2/.")],
    output_directory: OutputDirectory,
    wearers: Annotated[int, typer.Option(min=1, help="Simulated people; each gives 24 pairs.")] = 448,
    photos: Annotated[int, typer.Option(min=0, help="Real silhouettes to add, from DATA/street.")] = 48,
    retakes: Annotated[Alignment | None, typer.Option(help="Move between sizes, as if filmed, and align so.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Drape tops of several sizes on simulated people. An interrupted run resumes."""
    survey_directory = data_directory / "ansur2"
    street_directory = data_directory / "street"
    shared.validate_survey_directory(survey_directory)
    if photos and not (street_directory / "label_names.json").is_file():
        raise TryOnError(f"{street_directory} does not hold the labelled street photos. Add them, or give --photos 0.")
    with require_extra("render"):
        from hf_tryon.training.size import pair_format, real_silhouettes, simulation

        source = f"simulated, seed {seed}, retakes {retakes}"
        pair_format.initialize_pair_set(output_directory, source)
        created_pairs = simulation.simulate_pairs(survey_directory, output_directory, wearers, seed, retakes)
    if photos:
        pipe = shared.load_pipeline(None, "cpu")
        created_pairs += real_silhouettes.create_street_pairs(pipe, street_directory, output_directory, photos, seed)
    pair_format.write_pairs(output_directory, source, created_pairs)
    typer.echo(f"Wrote {len(created_pairs)} pairs to {output_directory}")


@pairs.command("film")
def run_pose_matching(
    clips: Annotated[list[str], typer.Argument(metavar="SIZE=CLIP", help="Such as M=m.mp4 XL=xl.mp4.")],
    chart: Annotated[Path, typer.Option(help="The top's size chart.")],
    height: Annotated[float, measurement_option(help="The person's, in cm or with a unit.")],
    output_directory: OutputDirectory,
    align: Annotated[Alignment, typer.Option(help="proj aligns each pair by its landmarks.")] = "proj",
    matches: Annotated[int, typer.Option(min=1, help="The most postures to keep from each two clips.")] = 8,
    held_out: Annotated[bool, typer.Option("--held-out", help="For measuring, and never for training.")] = False,
    unit: Unit = None,
    device: Device = "auto",
) -> None:
    """Match the postures in clips of one person in several sizes of one top."""
    from hf_tryon.sizing.chart import SizeChart

    sizes = SizeChart.read(chart, unit)
    arguments = [clip.partition("=") for clip in clips]
    video_sizes = {Path(path).expanduser(): sizes[label] for label, _, path in arguments if path}
    if len(video_sizes) < len(clips) or len(set(video_sizes.values())) < 2:
        raise TryOnError("Give a different clip for each of two or more sizes, such as M=m.mp4 XL=xl.mp4.")
    from hf_tryon import media
    from hf_tryon.training.size import pair_format, pose_matching

    media.validate_empty_directory(output_directory)
    with media.write_directory_atomically(output_directory) as staging_directory:
        pipe = shared.load_pipeline(None, device)
        created_pairs = pose_matching.create_filmed_pairs(pipe, video_sizes, height, staging_directory, align, matches)
        created_pairs = [replace(pair, held_out=held_out) for pair in created_pairs]
        pair_format.write_pairs(staging_directory, f"filmed, {align}", created_pairs)
    typer.echo(f"Wrote {len(created_pairs)} pairs to {output_directory}")
