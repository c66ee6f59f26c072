"""From whatever a user calls a model to a `Predictor`.

To support another kind of model, write a subclass of `Predictor` and give it a branch here.
"""

import importlib
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from visctx.errors import InputError
from visctx.extraction.engine import Engine
from visctx.models.adapters import as_predictor
from visctx.models.estimator import ContextClassifier
from visctx.models.hub_models import open_hub_model
from visctx.models.image_classifiers import (
    ImageClassifier,
    ScikitLearnClassifier,
    TorchClassifier,
    WholeImageModel,
    check_window,
)
from visctx.models.model import Model
from visctx.models.predictor import Predictor
from visctx.storage.digests import digest

_FUNCTION = re.compile(r"(?P<module>.*\w):(?P<name>[A-Za-z_]\w*)")


def open_predictor(
    model: Any,
    *,
    classes: Sequence[Any] | None,
    transform: Callable[[Any], Any] | None,
    window: float | str | None,
    engine: Engine,
) -> Predictor:
    """Adapt any model that `visctx.audit` describes."""
    side = check_window(window)
    if isinstance(model, str | Path) and not Path(model).is_file():
        if named := _FUNCTION.fullmatch(str(model)):
            model, classes, beside = _imported(named["module"], named["name"], classes)
            transform = transform or beside
        elif Path(model).is_dir() or re.fullmatch(r"[\w-]+/[\w.-]+(?<!\.model)", str(model)):
            model = open_hub_model(str(model), window=side, engine=engine)
        else:
            raise InputError(
                f"{model} does not exist. Give a visctx model's file, a network's folder, a hub "
                "name such as microsoft/resnet-50, or module:function."
            )
    common: dict[str, Any] = {"name": type(model).__name__, "window": side}
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        if transform is None:
            raise InputError("A torch module needs its transform, from a PIL image to a tensor.")
        names = [] if classes is None else classes
        model = TorchClassifier(module=model, transform=transform, classes=names, **common)
    elif isinstance(model, BaseEstimator) and not isinstance(model, ContextClassifier):
        if not hasattr(model, "classes_"):
            raise InputError(
                f"The {type(model).__name__} is not a fitted classifier. Fit it first."
            )
        names = np.asarray(model.classes_).tolist()
        model = ScikitLearnClassifier(estimator=model, classes=names, **common)
    predictor = as_predictor(model, classes)
    if isinstance(predictor, Model) and predictor.framing == "whole":
        return WholeImageModel(
            model=replace(predictor, engine=engine),
            training=predictor.training,
            classes=predictor.classes,
            name=predictor.to_dict()["name"],
            window=side,
        )
    if window is not None and not isinstance(predictor, ImageClassifier):
        raise InputError("This model takes the objects' boxes, so it needs no --window.")
    return predictor


def _imported(path: str, name: str, classes: Sequence[Any] | None) -> tuple[Any, Any, Any]:
    """Return an object of the user's module, and the `classes` and `transform` beside it."""
    file = Path(path).resolve()
    sys.path.insert(0, str(file.parent if file.suffix == ".py" else Path.cwd()))
    try:
        module = _run_file(file) if file.suffix == ".py" else importlib.import_module(path)
    except (FileNotFoundError, ImportError, SyntaxError) as error:
        raise InputError(f"{path} cannot be imported: {error}.") from error
    if not hasattr(module, name):
        raise InputError(f"{path} has nothing named {name}. Give module:function.")
    model = getattr(module, name)
    if classes is None and not isinstance(model, Predictor | BaseEstimator):
        classes = getattr(model, "classes", getattr(module, "classes", None))
        if classes is None:
            raise InputError(
                f"The classes of {path}:{name} are unknown. Give --classes, or a list named "
                "`classes` in its module: one name per score, in their order."
            )
    return model, classes, getattr(module, "transform", None)


def _run_file(file: Path) -> ModuleType:
    """Import a file by its path, since another of the same name may have been imported before."""
    module = ModuleType(f"{file.stem}_{digest(str(file))}".replace(".", "_"))
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module
