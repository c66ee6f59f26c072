"""An extractor's parameters and learned attributes as JSON and arrays, with no pickle."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from visctx.errors import InputError
from visctx.extraction.registry import build
from visctx.features.dictionary import check_patches
from visctx.features.hmax import Hmax

_RUNTIME = ("device", "jobs", "n_jobs")  # parameters that do not change the values


def split_state(extractor: Any) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return JSON, and the arrays that it names. Other state raises TypeError or ValueError."""
    arrays = {}

    def split(name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[name] = value
            return {"array": name}
        if isinstance(value, list | tuple) and any(isinstance(v, np.ndarray) for v in value):
            return {"list": [split(f"{name}.{k}", item) for k, item in enumerate(value)]}
        return {"value": value}

    parameters = {k: v for k, v in extractor.get_params(deep=False).items() if k not in _RUNTIME}
    if isinstance(extractor, Hmax) and hasattr(extractor, "patches_"):
        # Once there is a dictionary, it makes no difference where it came from.
        parameters = {name: parameters[name] for name in ("filter_sizes", "strides")}
    elif isinstance(extractor, Hmax) and extractor.patches is not None:
        parameters["patches"] = check_patches(extractor.patches)  # a file counts by its content
    learned = {k: v for k, v in vars(extractor).items() if _is_learned(k)}
    description = {
        "parameters": {name: split(name, value) for name, value in parameters.items()},
        "learned": {name: split(name, value) for name, value in learned.items()},
    }
    return json.loads(json.dumps(description, allow_nan=False, default=_plain)), arrays


def restore_extractor(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild an extractor from `Feature.stored`. Only built-in and installed ones can be named."""

    def join(part: Mapping[str, Any]) -> Any:
        if "list" in part:
            return [join(item) for item in part["list"]]
        return arrays[part["array"]] if "array" in part else part["value"]

    parameters = {name: join(part) for name, part in description["parameters"].items()}
    learned = {k: join(part) for k, part in description["learned"].items() if _is_learned(k)}
    extractor = build(description["kind"], parameters)
    vars(extractor).update(learned)
    if getattr(extractor, "version", description["version"]) != description["version"]:
        raise InputError(
            f"The extractor '{description['kind']}' is at version {extractor.version}, but this "
            f"file was made with version {description['version']}. Train again."
        )
    return extractor


def _is_learned(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | range):
        return np.asarray(value).tolist()
    raise TypeError(f"{type(value).__name__} is not JSON")
