"""`hf-tryon eval speed`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from hf_tryon import examples
from hf_tryon.cli import shared
from hf_tryon.cli.shared import Device, Model, evaluate
from hf_tryon.errors import TryOnError

MAX_DEVICE_DIFFERENCE = 2.0  # mean gray levels in the worst frame; the CPU's encoder runs in int8
FULL_HD_SIZE = 1920, 1080


@evaluate.command("speed")
def run_speed_evaluation(
    inputs: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Photos and clips.", show_default="the examples")
    ] = None,
    garment: Annotated[Path, typer.Option(help="The garment's photo.", show_default="the example")] = examples.GARMENT,
    model: Model = None,
    device: Device = "auto",
    cold: Annotated[bool, typer.Option(help="Also time the command in a new process, with its peak memory.")] = False,
    full_hd: Annotated[bool, typer.Option(help="Scale and pad each clip to 1920x1080 first.")] = False,
    loops: Annotated[int, typer.Option(min=1, help="Repeat each clip this many times first.")] = 1,
    profile: Annotated[bool, typer.Option(help="Also time a clip's stages and the live mirror.")] = True,
    compare: Annotated[bool, typer.Option(help="Check a GPU's frames against the CPU's.")] = True,
) -> None:
    """Print as JSON how fast photos and clips are rendered, stage by stage."""
    from hf_tryon.evaluation import speed
    from hf_tryon.media import INPUT_IMAGE_SUFFIXES, INPUT_VIDEO_SUFFIXES

    pipe = shared.load_pipeline(model, device)
    pipe.photo(examples.PERSON, garment)  # warm-up
    device_name = str(pipe.pose_model.device)
    options = ["--device", device_name, *(["--model", str(model)] if model else [])]
    for path in inputs or [examples.PERSON, examples.CLIP]:
        is_photo = path.suffix.lower() in set(INPUT_IMAGE_SUFFIXES).difference(INPUT_VIDEO_SUFFIXES)
        with tempfile.TemporaryDirectory() as directory:
            source = path
            if not is_photo and (full_hd or loops > 1):
                source = Path(directory, "input.mp4")
                speed.write_benchmark_video(path, source, FULL_HD_SIZE if full_hd else None, loops)
            figures = {"file": path.name, **(speed.time_photo if is_photo else speed.time_video)(pipe, source, garment)}
            if profile and not is_photo:
                figures |= speed.profile_video(pipe, source, garment)
            if cold:
                figures |= speed.time_command("photo" if is_photo else "video", source, garment, options)
        typer.echo(json.dumps(figures))
        if compare and not is_photo and pipe.pose_model.device.type != "cpu":
            comparison = speed.compare_devices(pipe, shared.load_pipeline(model, "cpu"), path, garment)
            typer.echo(json.dumps({"file": path.name, **comparison}))
            if comparison["grey_levels_apart"] > MAX_DEVICE_DIFFERENCE:
                raise TryOnError(f"{device_name} and the CPU render {path.name} differently. Use --device cpu.")
