"""`hf-tryon photo`, `hf-tryon video` and `hf-tryon size`."""

from collections import deque
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hf_tryon import options
from hf_tryon.cli import shared
from hf_tryon.cli.shared import Category, Device, Model, Unit, app, measurement_option
from hf_tryon.errors import TryOnError

if TYPE_CHECKING:
    from hf_tryon import GarmentSize, SizeChart, TryOnPipeline
    from hf_tryon.garment.structures import Outfit

GARMENTS = typer.Argument(metavar="GARMENT", help="A photo of each garment, worn or laid flat.", show_default=False)
Who = Annotated[int, typer.Option(min=0, help="Which person to dress, counting from 0, the most prominent.")]
Back = Annotated[Path | None, typer.Option(help="A photo of the garment's back, for when the person turns.")]
Tuck = Annotated[options.Tuck, typer.Option(help="Whether the top is tucked in. auto follows the person's own top.")]
Layering = Annotated[
    options.Layering, typer.Option(help="Over the person's top, or in place of it. auto puts outerwear over it.")
]
KeepMask = Annotated[Path | None, typer.Option(help="An image whose white or opaque pixels stay unchanged.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Selects the folds of a garment from a product photo.")]
CHART = typer.Option(help="A size chart, as the shop publishes it.")
Worn = Annotated[str | None, typer.Option(help="The size worn in the picture.", show_default="estimated")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that is not an earlier result.")]
IMAGE_OUTPUT = typer.Option("--output", "-o", help="The result: .png, .jpg, .webp or .avif.")
Height = Annotated[float | None, measurement_option(help="In cm, or with a unit: 5ft10.", show_default="170")]
Length = Annotated[float | None, measurement_option(help="The person's, in cm or with a unit: 40in.")]


@app.command("photo")
def dress_photo(
    person: Annotated[Path, typer.Argument(metavar="PERSON", help="A photo of the person to dress.")],
    garments: Annotated[list[Path], GARMENTS],
    output: Annotated[Path, IMAGE_OUTPUT],
    category: Category = "auto",
    back: Back = None,
    who: Who = 0,
    tuck: Tuck = "auto",
    layering: Layering = "auto",
    keep_mask: KeepMask = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Dress a photo."""
    from hf_tryon import media

    media.validate_image_output(output, [person, *garments, back, keep_mask], overwrite)
    _validate_images(person, *garments, back, keep_mask)
    pipe = shared.load_pipeline(model, device)
    detected_person = pipe.person(person, who)
    outfit = _get_garment_input(pipe, garments, category, back)
    result = pipe.photo(detected_person, outfit, category, tuck=tuck, layering=layering, keep_mask=keep_mask, seed=seed)
    media.write_photo(result.image, output, overwrite)
    typer.echo("\n".join([*result.warnings, f"Wrote {output}"]))


@app.command("video")
def dress_video(
    clip: Annotated[Path, typer.Argument(metavar="CLIP", help="A clip of the person to dress.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The result: .mp4.")],
    garments: Annotated[list[Path], GARMENTS] = [],  # noqa: B006
    category: Category = "auto",
    back: Back = None,
    who: Who = 0,
    tuck: Tuck = "auto",
    layering: Layering = "auto",
    keep_mask: KeepMask = None,
    seed: Seed = 0,
    start: Annotated[float | None, typer.Option(help="Omit the frames before this time, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(help="Omit the frames from this time on, in seconds.")] = None,
    chart: Annotated[Path | None, CHART] = None,
    to: Annotated[str | None, typer.Option(help="The size of --chart to show.")] = None,
    worn: Worn = None,
    height: Height = None,
    unit: Unit = None,
    overwrite: Overwrite = False,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Dress a clip, keeping its timing and sound. With --to and no GARMENT, the person's own top changes size."""
    from hf_tryon import media

    media.validate_video_output(output, [clip, *garments, back, keep_mask, chart], overwrite)
    if (chart is None) != (to is None):
        raise TryOnError("To show a size, give both --chart and --to.")
    if not (garments or chart):
        raise typer.BadParameter("Give a GARMENT, or --chart and --to.")
    _, target, worn_size = _read_sizes(chart, unit, to, worn) if chart else (None, None, None)
    _validate_images(*garments, back, keep_mask)
    with media.VideoReader(clip, start, end) as reader:
        expected_frame_count = reader.frame_count
    pipe = shared.load_pipeline(model, device)
    outfit = _get_garment_input(pipe, garments, category, back) if garments else None
    arguments: dict[str, Any] = {"tuck": tuck, "layering": layering, "keep_mask": keep_mask, "seed": seed}
    arguments |= {"start": start, "end": end, "overwrite": overwrite}
    steps = pipe.video_steps(clip, outfit, output, category, target, worn_size, height, who, **arguments)
    with closing(steps), shared.create_progress_bar("Dressing", "frames") as progress:
        [step] = deque(progress.track(steps, expected_frame_count), maxlen=1)
    typer.echo("\n".join([*step.warnings, f"Wrote {output}: {step.dressed_frames} of {step.index + 1} frames dressed"]))


@app.command("size")
def show_sizes(
    chart: Annotated[Path, CHART],
    photo: Annotated[Path | None, typer.Argument(metavar="[PHOTO]", help="A photo of the person, standing.")] = None,
    output: Annotated[Path | None, IMAGE_OUTPUT] = None,
    to: Annotated[str | None, typer.Option(help="The size to show.", show_default="all, side by side")] = None,
    worn: Worn = None,
    height: Height = None,
    chest: Length = None,
    waist: Length = None,
    hip: Length = None,
    neck: Length = None,
    inseam: Length = None,
    fit: Annotated[str, typer.Option(help="slim, regular or loose.")] = "regular",
    stretch: Annotated[float | None, measurement_option(help="How far the fabric stretches: 0.2 or 20%.")] = None,
    garment: Annotated[list[Path] | None, typer.Option(help="A photo of another garment. Repeat for several.")] = None,
    guides: Annotated[bool, typer.Option(help="Draw lines at the hem and the cuffs.")] = False,
    fit_map: Annotated[bool, typer.Option(help="Color the garment from too small to oversized.")] = False,
    unit: Unit = None,
    category: Category = "auto",
    tuck: Tuck = "auto",
    layering: Layering = "auto",
    keep_mask: KeepMask = None,
    seed: Seed = 0,
    who: Who = 0,
    overwrite: Overwrite = False,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Suggest a size. With a photo, also show one size or all the sizes of the chart."""
    from hf_tryon import media
    from hf_tryon.sizing.ease import FitOptions

    sizes, target, worn_size = _read_sizes(chart, unit, to, worn)
    arguments: dict[str, Any] = {"chest": chest, "waist": waist, "hip": hip, "neck": neck, "inseam": inseam}
    arguments |= {"height": height, "stretch": stretch}
    advice = sizes.recommend_size(**arguments, fit=fit)  # validates the arguments before the models load
    if photo is None and output is None and not (to or garment):
        typer.echo("\n".join([str(advice), *sizes.notes]))
        return
    if photo is None or output is None:
        raise typer.BadParameter("A picture needs both PHOTO and --output. For advice alone, give neither.")

    images = [photo, *(garment or [])]
    media.validate_image_output(output, [*images, chart, keep_mask], overwrite)
    _validate_images(*images, keep_mask)
    pipe = shared.load_pipeline(model, device)
    person = pipe.person(photo, who)
    outfit = _extract_outfit(pipe, garment, category, None) if garment else None
    arguments |= {"garment": outfit, "tuck": tuck, "layering": layering, "keep_mask": keep_mask, "seed": seed}
    if target is None:
        comparison = pipe.sizes(person, sizes, worn_size, fit=fit, **arguments)
        results = list(comparison.results.values())
        image = comparison.sheet(guides, fit_map)
        report = str(comparison.advice)
    else:
        arguments["stretch"] = FitOptions(fit, stretch).resolve_stretch(sizes).stretch
        results = [result := pipe.size(person, worn_size, target, **arguments)]
        image = result.with_fit_map() if fit_map else result.with_guides() if guides else result.image
        report = str(result.fit)
    media.write_photo(image, output, overwrite)
    notes = dict.fromkeys(note for result in results for note in (*result.assumptions, *result.warnings))
    typer.echo("\n".join([report, *sizes.notes, *notes, f"Wrote {output}"]))


def _read_sizes(
    path: Path, unit: str | None, to: str | None, worn: str | None
) -> tuple["SizeChart", "GarmentSize | None", "GarmentSize | None"]:
    """Return the chart and its sizes `to` and `worn`, so that invalid options fail before the models load."""
    from hf_tryon.sizing.chart import SizeChart

    chart = SizeChart.read(path, unit)
    return chart, None if to is None else chart[to], None if worn is None else chart[worn]


def _get_garment_input(pipe: "TryOnPipeline", paths: list[Path], category: str, back: Path | None) -> "Outfit | Path":
    """A single image is left to the pipeline, which extracts it while it processes the person."""
    return _extract_outfit(pipe, paths, category, back) if paths[1:] or back else paths[0]


def _extract_outfit(pipe: "TryOnPipeline", paths: list[Path], category: str, back: Path | None) -> "Outfit":
    """`category` and `back` apply to the first garment."""
    garment = pipe.garment(paths[0], category, back)
    return pipe.garment([garment, *paths[1:]]) if paths[1:] else garment


def _validate_images(*paths: Path | None) -> None:
    """Report an unreadable image before the models take seconds to load."""
    from hf_tryon.media import read_photo

    for path in filter(None, paths):
        read_photo(path)
