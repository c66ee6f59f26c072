"""How much does context help recognition, and how do you get that gain?"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that importing the package, and `visctx --help`, stay instant.
_HOMES = {
    "Gist": "features.gist",
    "Hmax": "features.hmax",
    "InputError": "errors",
    "fixations": "features.attention",
    "saliency": "features.attention",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'visctx' has no attribute {name!r}")
    return getattr(import_module(f"visctx.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
