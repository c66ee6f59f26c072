"""The whole model as a scikit-learn classifier of images."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from visctx.datasets.samples import ArrayPicture, FilePicture, Picture, Subjects
from visctx.datasets.windows import check_framing
from visctx.errors import InputError
from visctx.extraction.cache import Cache
from visctx.extraction.engine import Engine
from visctx.features.extractor import check_image
from visctx.metrics.groups import joined_groups
from visctx.models.model import Model
from visctx.models.training import DEFAULT_PRESET, fit_model


class ContextClassifier(ClassifierMixin, BaseEstimator):
    """Object and context features, concatenated into a Gaussian-kernel SVM (Marat & Itti 2012).

    Each sample is a uint8 image, an image's path, or a pair of either and a box
    ``(xmin, ymin, xmax, ymax)`` in pixels.

    Parameters
    ----------
    preset : {"paper", "tuned"}
    features : str or sequence, optional
        Names such as ``"hmax256"``, or ``(transformer, window)`` pairs. By default, the preset's.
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
    """

    def __init__(
        self,
        preset: str = DEFAULT_PRESET,
        *,
        features: str | Sequence[Any] | None = None,
        framing: str = "auto",
        patches: int = 1000,
        seed: int = 0,
        device: str = "auto",
        jobs: int | None = None,
        cache: bool = False,
    ) -> None:
        self.preset = preset
        self.features = features
        self.framing = framing
        self.patches = patches
        self.seed = seed
        self.device = device
        self.jobs = jobs
        self.cache = cache

    def fit(self, X: Iterable[Any], y: Any, groups: Any = None) -> "ContextClassifier":
        """Train. Inner folds keep together each of the `groups`, and samples of equal images."""
        subjects = as_subjects(X, self.framing)
        keys, y = [subjects.digests()], column_or_1d(y, warn=True)
        if type_of_target(y, input_name="y", raise_unknown=True) == "continuous":
            raise InputError("y holds continuous values. Give each sample's class.")
        for name, values in (("y", y), ("groups", groups if groups is not None else keys[0])):
            if np.shape(values) != (len(subjects),):
                raise InputError(
                    f"{name} has shape {np.shape(values)}, but there are {len(subjects)} samples. "
                    "Give one value per sample."
                )
        keys += [] if groups is None else [[str(group) for group in groups]]
        self.model_ = fit_model(
            subjects,
            y,
            joined_groups(keys) if len(subjects) else np.empty(0),
            preset=self.preset,
            features=self.features,
            patches=self.patches,
            seed=self.seed,
            engine=self._engine(),
        )
        self.classes_ = np.array(self.model_.classes)
        return self

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """Calibrated probabilities, (samples, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.probabilities(as_subjects(X, self.model_.framing), self._engine())

    def predict(self, X: Iterable[Any]) -> np.ndarray:
        """The most probable class of each sample."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, path: Path | str) -> None:
        """Write the model file that the command line reads."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: Path | str, **settings: Any) -> "ContextClassifier":
        """Open a model file. `settings` are `device`, `jobs` and `cache`."""
        model = Model.load(path)
        trained = model.settings
        # These let a clone train as the original did. Files of version 1 may lack the last two.
        stored = {"framing": model.framing, "seed": trained["seed"]}
        if "patches" in trained:
            stored["patches"] = trained["patches"]
        if trained.get("features_given"):
            # A stored dictionary does not say how it was sampled, so HMAX goes by its name.
            features = model.features
            stored["features"] = [
                f.name if f.kind == "hmax" else (f.extractor, f.window) for f in features
            ]
        loaded = cls(trained["preset"], **stored, **settings)
        loaded.model_, loaded.classes_ = model, np.array(model.classes)
        return loaded

    def _engine(self) -> Engine:
        return Engine(self.device, self.jobs, Cache() if self.cache else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def as_subjects(samples: Iterable[Any], framing: str) -> Subjects:
    shared: dict[Any, tuple[Any, Picture]] = {}  # keeps each image alive, so that its id is its own
    pictures, boxes = [], []
    for k, sample in enumerate(samples):
        paired = isinstance(sample, tuple | list) and len(sample) == 2
        image, box = sample if paired else (sample, None)
        key = Path(image) if isinstance(image, str | Path) else id(image)
        if key not in shared:
            shared[key] = image, _picture(key if isinstance(key, Path) else image, f"Image {k}")
        pictures.append(shared[key][1])
        boxes.append([np.nan] * 4 if box is None else _checked_box(box, k))
    corners = np.array(boxes, float).reshape(-1, 4)
    if framing == "auto":
        framing = "box" if np.isfinite(corners).any() else "whole"
    return Subjects(pictures, corners, check_framing(framing))


def _picture(image: Any, name: str) -> Picture:
    if isinstance(image, Path):
        return FilePicture(image)
    return ArrayPicture(check_image(image, 1, "a window", name), name)


def _checked_box(box: Any, sample: int) -> np.ndarray:
    corners = np.asarray(box, float)
    if corners.shape != (4,) or not (np.isfinite(corners).all() and all(corners[2:] > corners[:2])):
        raise InputError(
            f"Sample {sample} has the box {corners.tolist()}. Give (xmin, ymin, xmax, ymax) in "
            "pixels, with the maxima above the minima."
        )
    return corners
