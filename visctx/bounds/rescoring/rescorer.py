"""A fitted rescorer: applying it, and its file."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from visctx import __version__
from visctx.annotations.boxes import MAX_RELATIVE, Boxes
from visctx.bounds.rescoring import features, guards
from visctx.bounds.rescoring.network import Network
from visctx.bounds.rescoring.scores import Blend, ScoreScale
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.names import find_classes
from visctx.formats.reading import read_alike
from visctx.metrics.tabular import Tabular
from visctx.storage import archive

KIND = "rescorer"
_CLASS_KEYS = ("name", "written", "id", "inner_gain")
_READING_KEYS = ("format", "relative", "layout", "score_column", "keypoints")
# The names of the network's arrays in the file, in the order of its fields.
_NETWORK_KEYS = ("cue_weights", "class_weights", "out_weights", "out_bias")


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
        return self._new_scores(boxes, label, box_scale)

    def rescore(
        self,
        xyxy: ArrayLike,
        scores: ArrayLike,
        classes: Iterable[object],
        *,
        box_scale: float | None = None,
    ) -> np.ndarray:
        """Return new scores for one image's boxes of shape (n, 4), scores and class names."""
        names = list(classes.tolist() if hasattr(classes, "tolist") else classes)
        boxes = Boxes.from_arrays(["image"] * len(names), names, xyxy, scores)
        return self._new_scores(boxes, self._labels(boxes), box_scale) if names else np.empty(0)

    def _new_scores(self, boxes: Boxes, label: np.ndarray, box_scale: float | None) -> np.ndarray:
        self._check_scores(boxes)
        scores, logits = boxes.scores.copy(), self.scale.to_logits(boxes.scores)
        boxes = self._in_fitted_units(boxes)
        if box_scale is None:
            largest = self.settings.get("largest_coordinates")
            guards.check_scale(boxes, expit(logits), self._moments, largest)
        elif 0 < box_scale < np.inf:
            boxes = replace(boxes, xyxy=boxes.xyxy * box_scale)
        else:
            raise InputError(f"--box-scale is {box_scale}. Give a number above 0.")
        guards.check_numbering(
            boxes,
            expit(logits),
            lambda numbers: self._find(numbers, numbered=_is_numbered(boxes)),
            frequent=self.frequent_classes,
            n_undetected=sum(not _has_number(entry) for entry in self.classes),
        )
        known = label < len(self.classes)
        if not known.all():
            unknown = some(dict.fromkeys(boxes.labels[~known]))
            notices.warn(f"Classes that the fit never saw keep their scores: {unknown}.")
        raw = features.compute(boxes, label, logits, self.frequent_classes)[known]
        standardised = features.standardise(raw, self.centre, self.spread)
        logits = self.network.logits(standardised, label[known])
        scores[known] = self.blend.scores(scores[known], label[known], logits, self.scale)
        return scores

    @property
    def _moments(self) -> guards.Moments:
        moments = zip(self.centre.tolist(), self.spread.tolist(), strict=True)
        return dict(zip(features.feature_names(self.frequent_classes), moments, strict=True))

    def _in_fitted_units(self, boxes: Boxes) -> Boxes:
        """Convert between pixels and shares of the image, which needs the images' sizes."""
        flagged = bool(self.reading["relative"])
        # Earlier releases took relative boxes in arrays for pixels, also when they fitted.
        wanted = flagged or self._moments["right"][0] <= MAX_RELATIVE
        relative, sizes = boxes.relative or boxes.looks_relative, boxes.image_sizes[boxes.image]
        if relative == wanted:
            return replace(boxes, relative=flagged)
        if np.isnan(sizes).any() or relative != boxes.looks_relative:
            units = ("pixels", "shares of the image")
            raise InputError(
                f"{boxes.origin} has boxes in {units[relative]}, but the rescorer was fitted on "
                f"{units[wanted]}. Convert them, or fit it on detections saved in the same way."
            )
        scale = np.tile(sizes if relative else 1 / sizes, 2)
        return replace(boxes, xyxy=boxes.xyxy * scale, relative=flagged)

    def _check_scores(self, boxes: Boxes) -> None:
        top, scores = self.scale.top, boxes.scores
        shrunk = top > 1 >= scores.max() and len(np.unique(boxes.image)) >= guards.MANY_IMAGES
        if shrunk or (top and not (scores.min() >= 0 and scores.max() <= top)):
            raise InputError(
                f"{boxes.origin} has scores from {scores.min():g} to {scores.max():g}, but the "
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
        meta = {"classes": self.classes, "reading": self.reading, "settings": self.settings}
        arrays = {"watched": self.frequent_classes, "centre": self.centre, "spread": self.spread}
        arrays |= dict(zip(_NETWORK_KEYS, astuple(self.network), strict=True)) | asdict(self.blend)
        archive.save(Path(path), KIND, meta | {"scale": asdict(self.scale)}, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Rescorer":
        """Open a file that `save` wrote. This runs no code from the file."""
        meta, arrays = archive.load(Path(path), KIND)
        try:
            # Early files of format version 1 do not record keypoints.
            reading = meta["reading"] | {"keypoints": int(meta["reading"].get("keypoints", 0))}
            rescorer = cls(
                classes=[{key: entry[key] for key in _CLASS_KEYS} for entry in meta["classes"]],
                reading={key: reading[key] for key in _READING_KEYS},
                settings=meta["settings"],
                scale=ScoreScale(**{key: float(value) for key, value in meta["scale"].items()}),
                frequent_classes=arrays["watched"].astype(np.int64),
                centre=arrays["centre"],
                spread=arrays["spread"],
                network=Network(*(arrays[key] for key in _NETWORK_KEYS)),
                blend=Blend(*(arrays[item.name] for item in fields(Blend))),
            )
            rescorer._check_arrays(arrays)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy or fit it again.") from None
        return rescorer

    def _check_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        n, hidden = len(self.classes), arrays["out_weights"].size
        width = len(features.feature_names(self.frequent_classes))
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("offset", "slope", "weight"), (n,))
        shapes |= {"centre": (width,), "spread": (width,), "out_weights": (hidden,)}
        shapes |= {"cue_weights": (width, hidden), "class_weights": (n, hidden), "out_bias": (1,)}
        for name, shape in shapes.items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} is not {shape} finite numbers")
        if not np.isin(self.frequent_classes, np.arange(n)).all():
            raise ValueError("its features name a class that it does not have")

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


def _is_numbered(boxes: Boxes) -> bool:
    return boxes.class_ids == boxes.class_names


def _has_number(entry: dict[str, Any]) -> bool:
    return entry["id"] is not None or entry["written"].isdecimal()
