"""The command's groups, and the options and helpers that its commands share."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from hf_tryon import options
from hf_tryon.errors import TryOnError
from hf_tryon.sizing.lengths import parse_length

if TYPE_CHECKING:
    from hf_tryon import TryOnPipeline

app = typer.Typer(
    help="Virtual try-on: dress a photo or a clip of a person in the garment from another photo, in any size.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
train = typer.Typer(help="Train one of the models.", no_args_is_help=True)
app.add_typer(train, name="train")
evaluate = typer.Typer(help="Measure quality or speed.", no_args_is_help=True)
app.add_typer(evaluate, name="eval")

Category = Annotated[options.Category, typer.Option(help="Which garment to take from the photo.")]
Unit = Annotated[str | None, typer.Option(help="cm or in, for a chart that does not say.")]
Model = Annotated[str | None, typer.Option(help="A model directory or Hub id.", show_default="the bundled weights")]
Device = Annotated[str, typer.Option(help="auto, or a torch device such as cpu or cuda.")]


def _parse_measurement(parameter: typer.CallbackParam, text: str | None) -> float | None:
    parse_text = options.parse_fraction if parameter.name == "stretch" else parse_length
    return None if text is None else parse_text(value=text, name=str(parameter.name))


measurement_option = partial(typer.Option, parser=str, callback=_parse_measurement, metavar="NUMBER")


def load_pipeline(model: str | None, device: str) -> "TryOnPipeline":
    gc.disable()  # the imports create a million permanent objects, and collecting among them takes 0.7 s
    try:
        from transformers.utils import logging

        from hf_tryon import TryOnPipeline

        logging.disable_progress_bar()
        return TryOnPipeline.from_pretrained(model, device=device)
    finally:
        gc.freeze()
        atexit.register(gc.unfreeze)  # extension modules report frozen objects as leaks
        gc.enable()


def validate_survey_directory(directory: Path) -> None:
    if not any(directory.glob("*.csv")):
        raise TryOnError(f"{directory} has no CSV files. Put ANSUR II's two public files there.")


def create_progress_bar(label: str, unit: str) -> Progress:
    console = Console(stderr=True)
    columns = (label, BarColumn(), MofNCompleteColumn(), unit, TimeRemainingColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Re-raise a ModuleNotFoundError as a TryOnError that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TryOnError(f'This needs {error.name}. In the checkout, run: pip install ".[{extra}]"') from error
