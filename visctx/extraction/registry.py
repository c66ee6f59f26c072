"""The extractors that a name can mean: the built-in ones, and installed plug-ins.

To add an extractor, write its class in `visctx.features` and name it in `BUILT_IN`.
"""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from visctx.errors import InputError

ENTRY_POINTS = "visctx.extractors"
BUILT_IN = {
    "colour": "visctx.features.colour:Colour",
    "spin": "visctx.features.spin:Spin",
    "gist": "visctx.features.gist:Gist",
    "salgist": "visctx.features.salgist:SalGist",
    "hmax": "visctx.features.hmax:Hmax",
    "hog": "visctx.features.hog:Hog",
    "statistics": "visctx.features.statistics:Statistics",
    "size": "visctx.features.box_size:BoxSize",
    "backbone": "visctx.features.backbone:Backbone",
    "dinov2": "visctx.features.backbone:Dinov2",
    "pooled": "visctx.features.pooled:Pooled",
}


@cache
def plug_ins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=ENTRY_POINTS)}


def entry_point(kind: str) -> EntryPoint | None:
    if kind in BUILT_IN:
        return EntryPoint(kind, BUILT_IN[kind], ENTRY_POINTS)
    return plug_ins().get(kind)


def class_of(extractor: Any) -> type:
    """Return an extractor's class, looking through the wrappers of `features.estimators`."""
    return vars(type(extractor)).get("extractor_class", type(extractor))


def kind_of(cls: type) -> str:
    """Return the name under which a class is registered, or else the class's own name."""
    built_in = {target: kind for kind, target in BUILT_IN.items()}
    if kind := built_in.get(f"{cls.__module__}:{cls.__name__}"):
        return kind
    candidates = (kind for kind, point in plug_ins().items() if point.attr == cls.__name__)
    return next((kind for kind in candidates if plug_ins()[kind].load() is cls), cls.__name__)


def build(kind: str, parameters: Mapping[str, Any]) -> Any:
    """Make the extractor that is registered as `kind`."""
    point = entry_point(kind)
    if point is None:
        raise InputError(f"The extractor '{kind}' is a plug-in. Install the package that has it.")
    try:
        return point.load()(**parameters)
    except ImportError as error:
        raise InputError(f"The plug-in '{kind}' cannot be loaded: {error}. Install it.") from error
