"""The descriptions of vehicles and maps."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def catalogue(name: str) -> dict[str, Any]:
    """Return the contents of `maps.toml` or `vehicles.toml`, named without the suffix."""
    file = resources.files("visctx.datasets.rendered") / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))
