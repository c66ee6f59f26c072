"""A rescorer's file, and the migration of format version 1."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from visctx.bounds.rescoring import features
from visctx.bounds.rescoring.network import Network
from visctx.bounds.rescoring.priors import PAIR_VALUES, Priors
from visctx.bounds.rescoring.scores import Blend, ScoreScale
from visctx.errors import InputError
from visctx.storage import archive

KIND = "rescorer"
_AS_JSON = ("classes", "reading", "settings")
_AS_ARRAYS = ("frequent_classes", "centre", "spread")
#: The attributes of a `Rescorer` that are stored.
FIELDS = (*_AS_JSON, *_AS_ARRAYS, "scale", "priors", "network", "blend")

_CLASS_KEYS = ("name", "written", "id", "inner_gain")
_READING_KEYS = ("format", "relative", "layout", "score_column", "keypoints")
_OVERLAPS_1 = ("iou", "weighted_iou", "inside", "around", "weighted_iou_sum")
# The features of format version 1, in its order. Those of its frequent classes followed.
_FEATURES_1 = (
    *("logit", "log_width", "log_height", "log_aspect", "centre_x", "centre_y"),
    *("left", "top", "right", "bottom", "log_area"),
    *("log_rank_in_class", "log_rank_in_image", "log_count_in_class", "log_count_in_image"),
    *("logit_below_class_best", "logit_below_image_best"),
    *("log_area_over_class_best", "bottom_below_class_best", "relative_width", "relative_height"),
    *("rival_max", "rival_sum", "other_inside", "other_around", "other_score"),
    *(f"{rank}_{name}" for rank in ("stronger", "weaker") for name in _OVERLAPS_1),
    *("apart_score", "apart_size_ratio", "apart_soft_count"),
    *("other_left", "other_right", "other_above", "other_below"),
    *("same_left", "same_right", "same_above", "same_below"),
)


def save(parts: Mapping[str, Any], path: Path) -> None:
    meta = {name: parts[name] for name in _AS_JSON} | {"scale": asdict(parts["scale"])}
    arrays = {name: parts[name] for name in _AS_ARRAYS} | parts["priors"]._asdict()
    archive.save(path, KIND, meta, arrays | asdict(parts["network"]) | asdict(parts["blend"]))


def load(path: Path) -> dict[str, Any]:
    """Return the `FIELDS` of a stored rescorer."""
    meta, arrays = archive.load(path, KIND)
    try:
        if meta["format_version"] == 1:
            meta["reading"].setdefault("keypoints", 0)
            arrays = _from_version_1(arrays)
        _check_arrays(arrays, len(meta["classes"]))
        return {
            "classes": [{key: entry[key] for key in _CLASS_KEYS} for entry in meta["classes"]],
            "reading": {key: meta["reading"][key] for key in _READING_KEYS},
            "settings": meta["settings"],
            "scale": ScoreScale(**{key: float(value) for key, value in meta["scale"].items()}),
            **{name: arrays[name] for name in _AS_ARRAYS},
            "priors": Priors(*(arrays[name] for name in Priors._fields)),
            "network": Network(*(arrays[item.name] for item in fields(Network))),
            "blend": Blend(*(arrays[item.name] for item in fields(Blend))),
        }
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or fit it again.") from None


def _from_version_1(old: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Give the features that version 1 lacks no weight, and its single output an axis."""
    frequent, classes = old["watched"].astype(np.int64), len(old["class_weights"])
    names = features.feature_names(frequent)
    columns = [*map(names.index, _FEATURES_1), *range(features.PRIOR_COLUMNS.stop, len(names))]

    def widened(values: np.ndarray, fill: float) -> np.ndarray:
        wide = np.full((len(names), *values.shape[1:]), fill, values.dtype)
        wide[columns] = values
        return wide

    nothing = np.empty(0, np.int64), np.empty((classes, 0, PAIR_VALUES), "f4"), np.zeros(classes)
    return old | {
        "frequent_classes": frequent,
        "centre": widened(old["centre"], 0),
        "spread": widened(old["spread"], 1),
        "feature_weights": widened(old["cue_weights"], 0),
        "out_weights": old["out_weights"][:, None],
        **Priors(*nothing)._asdict(),
    }


def _check_arrays(arrays: dict[str, np.ndarray], classes: int) -> None:
    """The kernels check no bounds, so a damaged file must not reach them."""
    (hidden, outputs), context = arrays["out_weights"].shape, len(arrays["context_classes"])
    width = len(features.feature_names(arrays["frequent_classes"]))
    shapes = {
        **dict.fromkeys(("offset", "slope", "weight", "presence_offset"), (classes,)),
        **dict.fromkeys(("centre", "spread"), (width,)),
        "pairs": (classes, context, PAIR_VALUES),
        "feature_weights": (width, hidden),
        "class_weights": (classes, hidden),
        "out_weights": (hidden, outputs),
        "out_bias": (outputs,),
    }
    for name, shape in shapes.items():
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} is not {shape} finite numbers")
    for labels in arrays["frequent_classes"], arrays["context_classes"]:
        if (
            labels.dtype.kind != "i"
            or labels.ndim != 1
            or not np.isin(labels, range(classes)).all()
        ):
            raise ValueError("its features name a class that it does not have")
