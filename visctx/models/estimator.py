"""The whole model as a scikit-learn classifier of images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from visctx.errors import InputError
from visctx.extraction.cache import Cache
from visctx.extraction.engine import Engine
from visctx.features.backbone import Backbone
from visctx.formats.grouping.components import components, links_by_key
from visctx.models.inputs import as_samples
from visctx.models.model import Model
from visctx.models.training import DEFAULT_PRESET, fit_model


class ContextClassifier(ClassifierMixin, BaseEstimator):
    """Object and context features, concatenated into one classifier (Marat & Itti 2012).

    Each sample is a uint8 array, a PIL image, an image's path, or a pair of one of these and a
    box ``(xmin, ymin, xmax, ymax)`` in pixels.

    Parameters
    ----------
    preset : {"paper", "tuned", "deep"}
        See `train`.
    features : str or sequence, optional
        Names such as ``"hmax256"``, or ``(transformer, window)`` pairs. By default, the preset's.
    backbone : str or Backbone, optional
        The network of the preset ``deep``: a name on the Hugging Face hub, or a folder.
    scaling : {"block", "value"}, optional
        By default, ``paper`` scales each feature as one block, and ``tuned`` chooses.
    robust : bool
        Also train on the objects over backgrounds of other classes. The samples need boxes.
    framing : {"auto", "native", "box", "whole"}
        ``auto`` is ``box`` if the training samples have boxes, and else ``whole``.
    patches : int
        The size of the HMAX dictionary.
    seed : int
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.
    cache : bool
        Keep features in the disk cache that the command line uses.

    Attributes
    ----------
    classes_ : array
    model_ : Model

    Examples
    --------
    >>> import numpy as np
    >>> import visctx
    >>> rng = np.random.default_rng(0)
    >>> rows = [np.tile(rng.integers(256, size=(64, 1), dtype="uint8"), 64) for _ in range(6)]
    >>> images = rows[:5] + [image.T for image in rows[:5]]
    >>> classifier = visctx.ContextClassifier("paper", features="gist64")
    >>> _ = classifier.fit(images, ["horizontal"] * 5 + ["vertical"] * 5)
    >>> classifier.predict([rows[5], rows[5].T]).tolist()
    ['horizontal', 'vertical']
    """

    def __init__(
        self,
        preset: str = DEFAULT_PRESET,
        *,
        features: str | Sequence[Any] | None = None,
        backbone: str | Path | Backbone | None = None,
        scaling: str | None = None,
        robust: bool = False,
        framing: str = "auto",
        patches: int = 1000,
        seed: int = 0,
        device: str = "auto",
        jobs: int | None = None,
        cache: bool = False,
    ) -> None:
        self.preset = preset
        self.features = features
        self.backbone = backbone
        self.scaling = scaling
        self.robust = robust
        self.framing = framing
        self.patches = patches
        self.seed = seed
        self.device = device
        self.jobs = jobs
        self.cache = cache

    def fit(self, X: Iterable[Any], y: Any, groups: Any = None) -> "ContextClassifier":
        """Train. Inner folds keep together each of the `groups`, and copies of one image."""
        samples, y = as_samples(X, self.framing), column_or_1d(y, warn=True)
        if type_of_target(y, input_name="y", raise_unknown=True) == "continuous":
            raise InputError("y holds continuous values. Give each sample's class.")
        for name, values in (("y", y), ("groups", y if groups is None else groups)):
            if np.shape(values) != (len(samples),):
                raise InputError(
                    f"{name} has shape {np.shape(values)}, but there are {len(samples)} samples. "
                    "Give one value per sample."
                )
        boxes, names = samples.boxes, [] if groups is None else [str(group) for group in groups]
        if names:
            links = links_by_key(names, boxes.image.tolist())
            boxes = replace(boxes, image_groups=components(len(boxes.image_names), links))
        self.model_ = fit_model(
            replace(samples, boxes=boxes).with_own_intensity_range(),
            y,
            group_names=names,
            join_copies=True,
            preset=self.preset,
            features=self.features,
            backbone=self.backbone,
            scaling=self.scaling,
            robust=self.robust,
            patches=self.patches,
            seed=self.seed,
            engine=self._engine(),
        )
        self.classes_ = np.array(self.model_.classes)
        return self

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """Return calibrated probabilities, (samples, classes), in the order of `classes_`."""
        model = self.to_model()
        samples = as_samples(X, model.framing)
        model.warn_of_missing_boxes(samples)
        return model.score_samples(samples)

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """Return the most probable class of each sample."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def to_model(self) -> Model:
        """Return the trained `Model`, set to this classifier's device, cores and cache."""
        check_is_fitted(self)
        return replace(self.model_, engine=self._engine())

    def save(self, path: Path | str, *, thumbnails: bool = True) -> None:
        """Write the model file that the command line reads, as `Model.save` does."""
        check_is_fitted(self)
        self.model_.save(path, thumbnails=thumbnails)

    @classmethod
    def load(cls, path: Path | str, **settings: Any) -> "ContextClassifier":
        """Open a model file. `settings` are `device`, `jobs`, `cache` and a moved `backbone`."""
        model = Model.load(path, backbone=settings.get("backbone"))
        trained = model.settings
        # These let a clone train as the original did. Files of version 1 may lack some.
        stored = {"framing": model.framing, "seed": trained["seed"], "scaling": trained["scaling"]}
        stored |= {key: trained[key] for key in ("patches", "robust") if key in trained}
        if trained.get("features_given"):
            # A stored dictionary does not say how it was sampled, so HMAX goes by its name.
            features = model.features
            stored["features"] = [
                f.name if f.kind == "hmax" else (f.extractor, f.window) for f in features
            ]
        elif "backbone" in trained:
            stored["backbone"] = trained["backbone"]
        loaded = cls(trained["preset"], **stored | settings)
        loaded.model_, loaded.classes_ = model, np.array(model.classes)
        return loaded

    def _engine(self) -> Engine:
        return Engine(self.device, self.jobs, Cache() if self.cache else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags
