"""visctx's own models, and functions of images and boxes, as a `Predictor`."""

import inspect
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from visctx.errors import InputError, some
from visctx.models.model import Model
from visctx.models.predictor import Predictor


@runtime_checkable
class HoldsModel(Protocol):
    """A `ContextClassifier`, whose import would make a prediction wait for scikit-learn."""

    def to_model(self) -> Model: ...


VisctxModel = Model | HoldsModel | Path | str


def as_predictor(model: Any, classes: Sequence[Any] | None = None) -> Predictor:
    """Adapt a model. `classes` names the columns of its scores, if it does not know them."""
    if isinstance(classes, str | Set | Mapping):
        raise InputError(f"classes is a {type(classes).__name__}. Give a list, in column order.")
    names = [] if classes is None else np.asarray(list(classes), dtype=object).tolist()
    if isinstance(model, VisctxModel | Predictor):
        predictor = model if isinstance(model, Predictor) else as_model(model)
    elif callable(model):  # this comes last, since many kinds of model are callable
        _check_signature(model)
        predictor = FunctionPredictor(model, names)
    else:
        raise InputError(f"A {type(model).__name__} is neither a visctx model nor a function.")
    known = list(getattr(predictor, "classes", ()))
    if len(known) < 2 or len(set(map(str, known))) < len(known):
        fix = "Give classes=[...], or set a Predictor's `classes`: one name per score, none twice."
        raise InputError(f"The model's classes are {some(known)}. {fix}")
    if names and names != known:
        raise InputError(f"The model has the classes {some(known)}. To rename them, fit again.")
    return predictor


def _check_signature(function: Callable) -> None:
    try:
        inspect.signature(function).bind("images", "boxes")
    except TypeError as error:
        raise InputError(f"The model must be a function of (images, boxes): {error}.") from None
    except ValueError:
        pass  # a compiled function may have no signature to read


def as_model(model: VisctxModel) -> Model:
    """Return the `Model` of a model file or of a fitted `ContextClassifier`."""
    if isinstance(model, HoldsModel):
        return model.to_model()
    if not isinstance(model, VisctxModel):
        raise InputError(f"A {type(model).__name__} is not a visctx model. Give one, or its file.")
    return model if isinstance(model, Model) else Model.load(model)


@dataclass(frozen=True)
class FunctionPredictor(Predictor):
    """A user's ``function(images, boxes) -> scores``."""

    function: Callable[[Sequence[np.ndarray], np.ndarray], ArrayLike]
    classes: Sequence[Any]

    def __call__(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> ArrayLike:
        return self.function(images, boxes)

    def to_dict(self) -> dict[str, Any]:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return {**super().to_dict(), "name": name}
