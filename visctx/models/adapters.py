"""Whatever users call a model, as a `Predictor`.

To support another kind of model, write a subclass of `Predictor` here and give it a branch in
`as_predictor`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from visctx.errors import InputError, some
from visctx.models.estimator import ContextClassifier
from visctx.models.model import Model
from visctx.models.predictor import Predictor

OwnModel = Model | ContextClassifier | Path | str


def as_predictor(model: Any, classes: Iterable[Any] | None = None) -> Predictor:
    """Adapt a model. `classes` names the columns of its scores, if it does not know them."""
    names = None if classes is None else np.asarray(list(classes), dtype=object).tolist()
    if isinstance(model, OwnModel | Predictor):
        predictor = model if isinstance(model, Predictor) else as_model(model)
    elif callable(model) and names is not None:
        predictor = FunctionPredictor(model, names)
    else:
        raise InputError(
            f"A {type(model).__name__} cannot be evaluated as it is. Give a visctx model, or a "
            "function of images and boxes together with classes=[...], the names of its scores."
        )
    own = list(predictor.classes)
    if names is not None and names != own:
        raise InputError(f"The model has its own classes, {some(own)}. Leave out classes=.")
    if isinstance(classes, str) or len(own) < 2 or len(set(map(str, own))) < len(own):
        raise InputError(f"The model's classes are {some(own)}. List two or more, and none twice.")
    return predictor


def as_model(model: OwnModel) -> Model:
    """Return the `Model` of a model file or of a fitted `ContextClassifier`."""
    if isinstance(model, ContextClassifier):
        return model.to_model()
    if not isinstance(model, OwnModel):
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
