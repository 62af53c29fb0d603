"""HTML rendering from web/templates. Every value is escaped, so a visitor's text stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from spaces_app.storage import get_file_url

WEB_DIRECTORY = Path(__file__).with_name("web")

_ENVIRONMENT = Environment(
    loader=FileSystemLoader([WEB_DIRECTORY / "templates", WEB_DIRECTORY]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["file_url"] = get_file_url


def render_template(name: str, **context: Any) -> str:
    return _ENVIRONMENT.get_template(f"{name}.html").render(context)


def bundle_scripts() -> str:
    """Concatenate web/scripts, each of which only declares classes, functions and constants, and call `startApp`."""
    sources = [path.read_text(encoding="utf-8") for path in sorted(WEB_DIRECTORY.glob("scripts/*.js"))]
    return "\n".join([*sources, "startApp();"])
