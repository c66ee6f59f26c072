"""A model's classifier as the JSON and the arrays of its file."""

from collections.abc import Mapping
from dataclasses import astuple, fields, is_dataclass
from typing import Any

import numpy as np

from visctx.classify.classifier import Block, Classifier
from visctx.classify.discriminant import ContextDiscriminant, Discriminant
from visctx.classify.ridge import Ridge
from visctx.classify.scaling import Scaling
from visctx.classify.search import Hyperparameters
from visctx.classify.svm import Svm
from visctx.extraction.feature import Feature

Arrays = Mapping[str, np.ndarray]

_SOLUTIONS = {"svm": Svm, "ridge": Ridge}
_DISCRIMINANT = "discriminant"
_CHOICE_KEYS = ("cost", "gamma", "sharpness", "accuracy")  # `Hyperparameters` in the file


def named_arrays(prefix: str, part: Any) -> dict[str, np.ndarray]:
    """Name the fields of a dataclass of arrays, and those of any such dataclass within it."""
    arrays: dict[str, np.ndarray] = {}
    for field, value in vars(part).items():
        name = f"{prefix}/{field}"
        arrays |= named_arrays(name, value) if is_dataclass(value) else {name: value}
    return arrays


def from_named_arrays(kind: Any, prefix: str, arrays: Arrays) -> Any:
    def part(name: str, own_kind: Any) -> Any:
        return from_named_arrays(own_kind, name, arrays) if is_dataclass(own_kind) else arrays[name]

    return kind(*(part(f"{prefix}/{field.name}", field.type) for field in fields(kind)))


def pack_classifier(classifier: Classifier | ContextDiscriminant) -> tuple[dict[str, Any], Arrays]:
    if isinstance(classifier, ContextDiscriminant):
        arrays = named_arrays("with_context", classifier.with_context)
        arrays |= named_arrays("object_alone", classifier.object_alone)
        return {"machine": _DISCRIMINANT}, arrays
    (block,) = classifier.blocks
    kind = next(name for name, cls in _SOLUTIONS.items() if isinstance(classifier.solution, cls))
    arrays = named_arrays("scaling", block.scaling) | named_arrays(kind, classifier.solution)
    choice = dict(zip(_CHOICE_KEYS, astuple(classifier.hyperparameters), strict=True))
    return {"machine": kind, "choice": choice}, arrays | {"vectors": block.vectors}


def unpack_classifier(
    meta: Mapping[str, Any], arrays: Arrays, features: list[Feature]
) -> Classifier | ContextDiscriminant:
    if (kind := meta["machine"]) == _DISCRIMINANT:
        return ContextDiscriminant(
            features=tuple(features),
            with_context=from_named_arrays(Discriminant, "with_context", arrays),
            object_alone=from_named_arrays(Discriminant, "object_alone", arrays),
        )
    scaling, vectors = from_named_arrays(Scaling, "scaling", arrays), arrays["vectors"]
    return Classifier(
        blocks=(Block(tuple(features), scaling, vectors),),
        support=np.arange(len(vectors)),
        solution=from_named_arrays(_SOLUTIONS[kind], kind, arrays),
        hyperparameters=Hyperparameters(*(meta["choice"][key] for key in _CHOICE_KEYS)),
    )
