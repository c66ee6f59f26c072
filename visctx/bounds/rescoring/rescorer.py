"""A fitted rescorer, and applying it to a file or to one image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from visctx import __version__
from visctx.annotations.boxes import MAX_COORDINATE, MAX_RELATIVE, Boxes
from visctx.bounds.rescoring import features, guards, storing
from visctx.bounds.rescoring.network import Network
from visctx.bounds.rescoring.priors import Priors
from visctx.bounds.rescoring.scenes import Scenes
from visctx.bounds.rescoring.scores import Blend, ScoreScale
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.names import find_classes
from visctx.formats.reading import read_alike
from visctx.metrics.tabular import Tabular

_UNITS = ("pixels", "shares of the image")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rescorer(Tabular):
    """Gives one detector's output new scores, without ground truth. `fit_rescorer` makes one.

    `to_pandas` gives one row per class, with whether it is rescored.

    Attributes
    ----------
    classes : list of dict
        Per class: its `name`, its `written` name and `id` in the detector's files, and
        `inner_gain`, the AP (0 to 100) that it gained on held-out images during fitting.
    reading : dict
        How the detector's files were read, and so will be read again.
    settings : dict
        The inputs and options of the fit.
    notes : list of str
        The notices of the fit. They are not stored.

    References
    ----------
    The manual's guide "Rescore a detector" shows how to store and apply one.

    Examples
    --------
    >>> import visctx
    >>> truth, detections = visctx.simulate(images=30)
    >>> visctx.fit_rescorer(truth, detections).save("detector.rescorer")
    >>> scores = visctx.Rescorer.load("detector.rescorer").apply(detections)
    >>> scores.shape == detections.scores.shape
    True
    >>> visctx.Rescorer.load("detector.rescorer").rescore([[10, 10, 60, 70]], [0.5], ["cup"]).shape
    (1,)
    """

    classes: list[dict[str, Any]]
    reading: dict[str, Any]
    settings: dict[str, Any]
    scale: ScoreScale
    frequent_classes: np.ndarray
    centre: np.ndarray  # with `spread`, what standardises each feature
    spread: np.ndarray
    priors: Priors
    network: Network
    blend: Blend
    notes: list[str] = field(default_factory=list)

    def read(self, path: str | Path, **options: Any) -> Boxes:
        """Read detections as those of the fit were, unless `read_detections` options differ."""
        classes = [entry["written"] for entry in self.classes]
        return read_alike(path, self.reading, classes=classes, **options)

    def apply(
        self, detections: Boxes | str | Path, *, box_scale: float | None = None
    ) -> np.ndarray:
        """Return new scores of shape (n,), in the detections' order and on their scale.

        Detections whose units, sizes or class numbers are plainly not those of the fit are
        refused. `box_scale` multiplies the boxes first, and is trusted to bring them to the size
        of the fit's.
        """
        boxes = detections if isinstance(detections, Boxes) else self.read(detections)
        notices.keep(boxes.notices)
        if not len(boxes):
            return np.empty(0)
        label = self._labels(boxes)
        if (label >= len(self.classes)).all():
            raise InputError(
                f"{boxes.origin} has the classes {some(dict.fromkeys(boxes.labels))}, and the "
                f"rescorer knows {some(entry['written'] for entry in self.classes)}. Use the "
                "detector that it was fitted on, or name numbered classes with --detection-names."
            )
        self._check_scores(boxes)
        weights, boxes = expit(self.scale.to_logits(boxes.scores)), self._in_fitted_units(boxes)
        if box_scale is None:
            guards.check_scale(
                boxes, weights, self._moments, self.settings.get("largest_coordinates")
            )
        self._check_classes(boxes, weights, label)
        xyxy = _scaled(boxes.xyxy, box_scale)
        return self._new_scores(xyxy, boxes.scores, image=boxes.image, label=label)

    def rescore(
        self,
        xyxy: ArrayLike,
        scores: ArrayLike,
        classes: Sequence[object] | ArrayLike,
        *,
        box_scale: float | None = None,
    ) -> np.ndarray:
        """Return new scores for one image: those that `apply` gives it within a file.

        One image says too little about its detector, so no size of box is refused. Each
        array may also be a tensor, of any type and on any device.

        Parameters
        ----------
        xyxy : array of shape (n, 4)
            Left, top, right and bottom, in the units of the fit's detections.
        scores : array of shape (n,)
        classes : n names
            A class that the fit never saw keeps its scores.
        box_scale : float, optional
            As in `apply`.
        """
        names = [str(name) for name in np.ravel(_on_host(classes)).tolist()]
        corners, old = np.asarray(_on_host(xyxy), float), np.asarray(_on_host(scores), float)
        image, known = np.zeros(len(names), np.int64), self._label_of_name
        if not (corners.shape == (len(names), 4) and self._is_ordinary(corners, old, names)):
            # This takes longer than the scores do, so it is left to input that is new or odd.
            boxes = Boxes.from_arrays(["image"] * len(names), names, corners, old)
            if not names:
                return np.empty(0)
            self._check_scores(boxes)
            label = self._labels(boxes)
            self._check_classes(boxes, expit(self.scale.to_logits(old)), label)
            for name, own in zip(names, label.tolist(), strict=True):
                is_known = own < len(self.classes)
                known.setdefault(name, own if is_known else len(self.classes) + len(known))
        corners = _scaled(corners, box_scale)
        if (corners.max() <= MAX_RELATIVE) != self._wants_relative:
            self._warn_once(
                f"These boxes seem to be in {_UNITS[not self._wants_relative]}, but the rescorer "
                f"was fitted on {_UNITS[self._wants_relative]}. If so, its scores mean nothing."
            )
        if (corners[:, 2:] < corners[:, :2]).any():
            self._warn_once("A box has a negative size. Give left, top, right and bottom.")
        return self._new_scores(
            corners, old, image=image, label=np.array([known[n] for n in names])
        )

    def _is_ordinary(self, corners: np.ndarray, scores: np.ndarray, names: list[str]) -> bool:
        """Whether one image's arrays are sound, and have only classes that were met before."""
        if not (names and scores.shape == (len(names),) and self._label_of_name.keys() >= {*names}):
            return False
        least, most = (0, self.scale.top) if self.scale.top else (-1e100, 1e100)
        is_in_range = least <= scores.min() and scores.max() <= most
        return bool(is_in_range and np.abs(corners).max() <= MAX_COORDINATE)

    @cached_property
    def _label_of_name(self) -> dict[str, int]:
        """The class names that `rescore` has met, and those that need no checking."""
        names = [entry["written"] for entry in self.classes if not entry["written"].isdecimal()]
        return dict(zip(names, self._find(names, numbered=False).tolist(), strict=True))

    def _warn_once(self, text: str) -> None:
        if text not in (warned := vars(self).setdefault("_warned", set())):
            warned.add(text)
            notices.warn(text)

    def _new_scores(
        self, xyxy: np.ndarray, scores: np.ndarray, *, image: np.ndarray, label: np.ndarray
    ) -> np.ndarray:
        logits, relative = self.scale.to_logits(scores), bool(self.reading["relative"])
        scenes = Scenes.of(xyxy, image=image, label=label, logits=logits, relative=relative)
        values = features.compute(scenes, self.frequent_classes)
        values[:, features.PRIOR_COLUMNS] = self.priors.features(scenes)
        features.standardise(values, self.centre, self.spread)
        is_known = label < len(self.classes)
        label = np.where(is_known, label, 0)
        new = self.blend.scores(scores, label, self.network.logits(values, label), self.scale)
        return np.where(is_known, new, scores)

    def _check_classes(self, boxes: Boxes, weights: np.ndarray, label: np.ndarray) -> None:
        guards.check_numbering(
            boxes,
            weights,
            lambda numbers: self._find(numbers, numbered=_is_numbered(boxes)),
            frequent=self.frequent_classes,
            n_undetected=sum(not _has_number(entry) for entry in self.classes),
        )
        if unknown := dict.fromkeys(boxes.labels[label >= len(self.classes)]):
            notices.warn(f"Classes that the fit never saw keep their scores: {some(unknown)}.")

    @cached_property
    def _wants_relative(self) -> bool:
        # Some files of format version 1 were fitted on relative boxes that were taken for pixels.
        return bool(self.reading["relative"]) or self._moments["right"][0] <= MAX_RELATIVE

    @property
    def _moments(self) -> guards.Moments:
        moments = zip(self.centre.tolist(), self.spread.tolist(), strict=True)
        return dict(zip(features.feature_names(self.frequent_classes), moments, strict=True))

    def _in_fitted_units(self, boxes: Boxes) -> Boxes:
        """Convert between pixels and shares of the image, which needs the images' sizes."""
        flagged, wanted = bool(self.reading["relative"]), self._wants_relative
        relative, sizes = boxes.relative or boxes.looks_relative, boxes.image_sizes[boxes.image]
        if relative == wanted:
            return replace(boxes, relative=flagged)
        if np.isnan(sizes).any() or relative != boxes.looks_relative:
            raise InputError(
                f"{boxes.origin} has boxes in {_UNITS[relative]}, but the rescorer was fitted on "
                f"{_UNITS[wanted]}. Convert them, or fit it on detections saved in the same way."
            )
        scale = np.tile(sizes if relative else 1 / sizes, 2)
        return replace(boxes, xyxy=boxes.xyxy * scale, relative=flagged)

    def _check_scores(self, boxes: Boxes) -> None:
        top, scores = self.scale.top, boxes.scores
        shrunk = top > 1 >= scores.max() and len(np.unique(boxes.image)) >= guards.MANY_IMAGES
        if shrunk or (top and not (scores.min() >= 0 and scores.max() <= top)):
            raise InputError(
                f"{boxes.origin} has scores from {scores.min():.9g} to {scores.max():.9g}, but the "
                f"rescorer was fitted on scores from 0 to {top:g}. Fit one for this detector."
            )

    def _labels(self, boxes: Boxes) -> np.ndarray:
        """Number classes as the rescorer does. Unknown ones follow its own."""
        found = self._find(boxes.class_names, numbered=_is_numbered(boxes))
        return np.where(found < 0, len(self.classes) + np.arange(len(found)), found)[boxes.label]

    def _find(self, names: Sequence[str], *, numbered: bool) -> np.ndarray:
        """Return the rescorer's label for each class name or id, or -1."""
        # A class map may have joined several detected classes, and `classes` has one of them.
        class_map = self.settings.get("class_map") or {}
        found = np.full(len(names), -1)
        for key in ("id",) if numbered else ("written", "name", "id"):
            labels = [k for k, entry in enumerate(self.classes) if entry[key] is not None]
            known = [str(self.classes[k][key]) for k in labels]
            more = np.array([*labels, -1])[find_classes(names, known)]
            found = np.where(found < 0, more, found)
        targets = [class_map.get(name, "") for name in names]
        mapped = find_classes(targets, [entry["name"] for entry in self.classes])
        return np.where(found < 0, mapped, found)

    def save(self, path: str | Path) -> None:
        """Write the rescorer as one zip file of arrays and JSON."""
        storing.save({name: getattr(self, name) for name in storing.FIELDS}, Path(path))

    @classmethod
    def load(cls, path: str | Path) -> "Rescorer":
        """Open a file that `save` wrote. This runs no code from the file."""
        return cls(**storing.load(Path(path)))

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of ``visctx rescore fit --json``."""
        return {
            "classes": self._rows(),
            "notes": self.notes,
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"name": entry["name"], "rescored": bool(weight), "inner_gain": entry["inner_gain"]}
            for entry, weight in zip(self.classes, self.blend.weight, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Rescorer: {np.count_nonzero(self.blend.weight)} of {len(self.classes)} classes>"


def _on_host(values: Any) -> Any:
    """Turn a tensor into lists. NumPy refuses one with gradients, in bfloat16 or on a GPU."""
    return values.tolist() if hasattr(values, "detach") else values


def _scaled(xyxy: np.ndarray, factor: float | None) -> np.ndarray:
    if factor is not None and not 0 < factor < np.inf:
        raise InputError(f"--box-scale is {factor}. Give a number above 0.")
    return xyxy if factor is None else xyxy * factor


def _is_numbered(boxes: Boxes) -> bool:
    return boxes.class_ids == boxes.class_names


def _has_number(entry: dict[str, Any]) -> bool:
    return entry["id"] is not None or entry["written"].isdecimal()
