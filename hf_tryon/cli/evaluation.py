"""`hf-tryon eval`."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from hf_tryon.cli import shared
from hf_tryon.cli.pairs import PairDirectories
from hf_tryon.cli.shared import Category, Device, Model, create_progress_bar, evaluate, require_extra
from hf_tryon.errors import TryOnError

if TYPE_CHECKING:
    from hf_tryon.media import Frame

MIN_PARSER_PHOTO_COUNT = 3  # one for each tercile
FEATURE_DESCRIPTIONS = {"inception": "timm's inception_v3.tv_in1k", "resnet": "microsoft/resnet-50, third stage"}
GalleryDirectory = Annotated[Path, typer.Option("--output", "-o", help="A new or empty directory.")]


@evaluate.command("video")
def run_video_evaluation(
    clips: Annotated[list[Path], typer.Argument(metavar="CLIP", help="Clips of one person in one top.")],
    garment: Annotated[Path | None, typer.Option(help="The top to swap in.", show_default="the example's")] = None,
    start: Annotated[int, typer.Option(min=0, help="The first frame to use of each clip.")] = 0,
    frames: Annotated[int, typer.Option(min=2, help="How many to use. The middle one must show the top's front.")] = 96,
    cycles: Annotated[int, typer.Option(min=0, help="Frames of each clip for the Cycle Transfer Score.")] = 3,
    features: Annotated[Literal["inception", "resnet"], typer.Option(help="That score's features.")] = "inception",
    ablate: Annotated[bool, typer.Option(help="Also measure without each learned stage.")] = False,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Swap each clip's top, put it back from one frame, and print as JSON how close and how steady the result is."""
    with require_extra("eval"):
        from hf_tryon.evaluation.image_metrics import (
            extract_inception_features,
            extract_resnet_features,
            load_inception,
        )
        from hf_tryon.evaluation.video import create_ablations, evaluate_video
    from hf_tryon.examples import GARMENT
    from hf_tryon.media import VideoReader

    for path in clips:
        with VideoReader(path) as reader:
            if reader.frame_count < start + 2:
                raise TryOnError(f"{path.name} has only {reader.frame_count} frames. Give a lower --start.")
    if cycles and features == "inception":
        with require_extra("eval"):
            load_inception()
    extract_features = extract_inception_features if features == "inception" else extract_resnet_features

    def read_excerpts() -> Iterator[list["Frame"]]:
        with create_progress_bar("Measuring", "clips") as progress:
            for path in progress.track(clips):
                with VideoReader(path) as reader:
                    yield list(islice(reader, start, start + frames))

    pipe = shared.load_pipeline(model, device)
    variants = create_ablations(pipe.learned_stages) if ablate else {"all stages": pipe.learned_stages}
    scores = evaluate_video(pipe, read_excerpts(), garment or GARMENT, variants, extract_features, cycles=cycles)
    typer.echo(json.dumps({"cts_features": FEATURE_DESCRIPTIONS[features], **scores}, indent=2))


@evaluate.command("gallery")
def run_gallery_evaluation(
    input_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A directory of photos or clips of people.")],
    output_directory: GalleryDirectory = Path("gallery"),
    garments: Annotated[
        list[Path] | None, typer.Option(help="A garment photo or a directory of them; may repeat.", show_default="DIR")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Pairings.")] = 12,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the pairings.")] = 0,
    category: Category = "auto",
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Write contact sheets of random pairings, and each result at full size."""
    from hf_tryon import media
    from hf_tryon.evaluation.gallery import list_media_files, sample_pairings, write_gallery

    person_paths = list_media_files([input_directory], media.INPUT_IMAGE_SUFFIXES + media.INPUT_VIDEO_SUFFIXES)
    garment_paths = list_media_files(garments or [input_directory], media.INPUT_IMAGE_SUFFIXES)
    pairings = sample_pairings(person_paths, garment_paths, count, seed)
    with media.translate_write_errors(output_directory):
        media.validate_empty_directory(output_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
    for line in write_gallery(shared.load_pipeline(model, device), pairings, category, output_directory):
        typer.echo(line)
    typer.echo(f"Wrote {output_directory}")


@evaluate.command("parser")
def run_parser_evaluation(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="The directory that holds train/ and eval/.")],
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Print as JSON the parser's IoU on the labelled street photos, overall and by skin tone and build."""
    from hf_tryon.evaluation.parser import score_photo, summarize_scores
    from hf_tryon.media import read_photo
    from hf_tryon.training.data_files import list_photos, read_label_map, read_label_names

    photo_directory = data_directory / "eval/street"
    paths = [path for path in list_photos(photo_directory) if path.suffix.lower() != ".png"]
    if len(paths) < MIN_PARSER_PHOTO_COUNT:
        raise TryOnError(f"{photo_directory} has {len(paths)} photos, and the minimum is {MIN_PARSER_PHOTO_COUNT}.")
    names = read_label_names(data_directory / "train/street")
    pipe = shared.load_pipeline(model, device)
    scores = []
    with create_progress_bar("Parsing", "photos") as progress:
        for path in progress.track(paths):
            image = read_photo(path)
            scores.append(score_photo(image, read_label_map(path, image.shape[:2]), names, pipe.parse(path).mask))
    typer.echo(json.dumps(summarize_scores(scores), indent=2))


@evaluate.command("size")
def run_size_evaluation(directories: PairDirectories, model: Model = None) -> None:
    """Measure the size model on held-out pairs: SEM, and the errors of hem, cuff, width and outline in cm."""
    from hf_tryon.evaluation import size
    from hf_tryon.models.serialization import load_models
    from hf_tryon.models.size import SizeModel

    network = load_models(model).get("size")
    if not isinstance(network, SizeModel):
        raise TryOnError(f"{model} was saved without the size model. Give another directory.")
    for group, scores in size.evaluate_size(network, directories).items():
        table = Table("mask", "SEM x 100", "hem", "cuff", "width", "outline", title=group)
        for method, errors in scores.items():
            table.add_row(method, f"{100 * errors.pop('sem'):.3f}", *(f"{cm:.2f}" for cm in errors.values()))
        Console().print(table)


@evaluate.command("advice")
def run_advice_evaluation(
    data_directory: Annotated[Path, typer.Argument(metavar="DATA", help="A directory that holds ansur2/.")],
    count: Annotated[int, typer.Option(min=10, help="How many bodies to render.")] = 80,
    fit: Annotated[bool, typer.Option(help="Fit the estimator on other bodies, and print its constants.")] = False,
    work: Annotated[Path, typer.Option(help="The directory for the renders.")] = Path("runs/advice"),
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Measure the estimated chest, waist and hip, and the confidence of advice, on rendered ANSUR II bodies."""
    shared.validate_survey_directory(data_directory / "ansur2")
    with require_extra("render"):
        from hf_tryon.evaluation import size_advice

        pipe = shared.load_pipeline(model, device)
        samples = size_advice.generate_samples(pipe, data_directory / "ansur2", work, count, held_out=not fit)
        report = size_advice.fit_samples(samples) if fit else size_advice.evaluate_advice(pipe, samples)
    typer.echo(json.dumps(report))
