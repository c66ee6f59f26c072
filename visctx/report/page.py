"""Self-contained HTML pages. Everything that a template prints is escaped."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from visctx import __version__
from visctx.storage.atomic import write_text


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template that extends ``base.html``, which needs a `title`, and write it.

    Templates have two filters: ``<img src="{{ figure | embed }}">`` takes the bytes of a PNG, and
    ``{{ value | fixed(2) }}`` rounds a number, or gives a dash for None and NaN.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("visctx.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(embed=_embed, fixed=_fixed)
    # A page's policy lets only the script with this hash run.
    script = files("visctx.report").joinpath("templates/tables.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(table_script=Markup(script), table_script_hash=script_hash)
    write_text(path, environment.get_template(template).render(version=__version__, **values))


def _embed(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode('ascii')}"


def _fixed(value: float | None, decimals: int = 1) -> str:
    return "\N{EN DASH}" if value is None or value != value else f"{value:z.{decimals}f}"
