"""The descriptions of vehicles and maps, and the random streams that vary them."""

import tomllib
import zlib
from functools import cache
from importlib import resources
from typing import Any

import numpy as np


@cache
def catalogue(name: str) -> dict[str, Any]:
    file = resources.files("visctx.datasets.rendered") / f"{name}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


def stream(seed: int, *names: object) -> np.random.Generator:
    """Return a generator of its own for each thing, so that the order of drawing cannot matter."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])
