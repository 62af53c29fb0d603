"""Validation of a try-on request, from the raw values of the page's form or of an API call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hf_tryon import SizeChart, TryOnError
from hf_tryon.options import parse_fraction, parse_number, parse_person_index, parse_whole_number
from hf_tryon.sizing.lengths import parse_length
from hf_tryon.sizing.measurements import BODY_LIMITS_CM
from spaces_app.storage import resolve_upload
from spaces_app.thumbnails import DATA_URI_PREFIX, UPLOAD_THUMBNAIL_PX, decode_data_uri

MAX_GARMENTS = 3


@dataclass(frozen=True)
class TryOnRequest:
    """The inputs of one job.

    Attributes:
        person: A photo or a video.
        garments: Garment photos. `category` and `back` describe the first.
        size: A label in `chart`, for a video or a live session. So is `worn`, the size in the person's photo.
        height: In cm.
        keep_mask: An image of the person's size; or, from the page, (H, W, 3) uint8 at the size of its thumbnail.
        start: With `end`, the part of a video to dress, in seconds.
        style_options: Keyword arguments of every try-on: `tuck`, `layering` and `seed`.
        advice_options: Keyword arguments of size advice: body measurements in cm, `fit` and `stretch`.
    """

    person: Path | None = None
    garments: tuple[Path, ...] = ()
    back: Path | None = None
    category: str = "auto"
    who: int = 0
    chart: SizeChart | None = None
    size: str | None = None
    worn: str | None = None
    height: float | None = None
    keep_mask: Path | np.ndarray | None = None
    start: float | None = None
    end: float | None = None
    style_options: dict[str, Any] = field(default_factory=dict)
    advice_options: dict[str, Any] = field(default_factory=dict)

    def get_size_arguments(self) -> dict[str, Any]:
        """Return the size arguments of `TryOnPipeline.video_steps` and of a live session's `wear`."""
        if self.size is None:
            return {}
        chart = require_input(self.chart, "a size chart")
        return {"target": chart[self.size], "worn": chart[self.worn] if self.worn else None, "height": self.height}


def parse_request(raw_values: Mapping[str, Any]) -> TryOnRequest:
    """Validate `raw_values`, in which None and "" select the default.

    `unit` is that of the chart's numbers. `selected_unit`, which only the page sends, is that of body measurements.
    """
    values = {key: value for key, value in raw_values.items() if value not in (None, "")}
    advice_options: dict[str, Any] = {
        name: parse_length(values[name], name, values.get("selected_unit")) for name in BODY_LIMITS_CM if name in values
    }
    if "fit" in values:
        advice_options["fit"] = str(values["fit"])
    if "stretch" in values:
        advice_options["stretch"] = parse_fraction("stretch", values["stretch"])
    start, end = (parse_number(name, values[name]) if name in values else None for name in ("start", "end"))
    if end is not None and end <= (start or 0):
        raise TryOnError(f"The end, {end:g} s, must be later than the start, {start or 0:g} s.")
    uses_chart = "size" in values or "size" not in raw_values  # a video with no size ignores the chart
    return TryOnRequest(
        person=resolve_upload(values.get("person")),
        garments=_resolve_garments(values.get("garment"), values.get("extra_garments", [])),
        back=resolve_upload(values.get("back")),
        category=str(values.get("category", "auto")),
        who=parse_person_index(values.get("who", 0)),
        chart=read_chart(values["chart"], values.get("unit")) if uses_chart and "chart" in values else None,
        size=str(values["size"]) if "size" in values else None,
        worn=str(values["worn"]) if "worn" in values else None,
        height=advice_options.pop("height", None),
        keep_mask=_parse_keep_mask(values.get("keep_mask")),
        start=start,
        end=end,
        style_options={
            "tuck": str(values.get("tuck", "auto")),
            "layering": str(values.get("layering", "auto")),
            "seed": parse_whole_number("seed", values.get("seed", 0)),
        },
        advice_options=advice_options,
    )


def _resolve_garments(garment: Any, extra_garments: Any) -> tuple[Path, ...]:
    if not isinstance(extra_garments, list) or len(extra_garments) >= MAX_GARMENTS:
        raise TryOnError(f"extra_garments must be a list of at most {MAX_GARMENTS - 1} uploads.")
    return tuple(filter(None, map(resolve_upload, [garment, *extra_garments])))


def _parse_keep_mask(value: Any) -> Path | np.ndarray | None:
    if isinstance(value, str) and value.startswith(DATA_URI_PREFIX):
        return decode_data_uri(value, UPLOAD_THUMBNAIL_PX)
    return resolve_upload(value)


def require_input[Value](value: Value | None, description: str) -> Value:
    if not value:
        raise TryOnError(f"Add {description} first.")
    return value


def read_chart(value: Any, unit: str | None) -> SizeChart:
    """Read a chart from text, from the rows of the page's table or from an upload. Text is never taken for a path."""
    if isinstance(value, str):
        return SizeChart.parse(value, unit)
    if isinstance(value, list):
        return SizeChart.from_rows(value, unit or "cm")
    return SizeChart.read(require_input(resolve_upload(value), "a size chart"), unit)
