"""A fitted rescorer: applying it, and its file."""

import logging
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.annotations.boxes import Boxes
from visctx.bounds.rescoring import features
from visctx.bounds.rescoring.network import Network
from visctx.bounds.rescoring.scores import Blend, ScoreScale
from visctx.errors import InputError, some
from visctx.formats.names import find_classes
from visctx.formats.reading import read_alike
from visctx.metrics.tabular import Tabular
from visctx.storage import archive

logger = logging.getLogger(__name__)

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

    def read(self, path: str | Path, **options: Any) -> Boxes:
        """Read detections as those of the fit were, unless `read_detections` options differ."""
        classes = [entry["written"] for entry in self.classes]
        return read_alike(path, self.reading, classes=classes, **options)

    def apply(self, detections: Boxes | str | Path) -> np.ndarray:
        """Return new scores of shape (n,), in the detections' order and on their scale."""
        boxes = detections if isinstance(detections, Boxes) else self.read(detections)
        if not len(boxes):
            return np.empty(0)
        self._check_units(boxes)
        label = self._labels(boxes)
        known = label < len(self.classes)
        scores, logits = boxes.scores.copy(), self.scale.to_logits(boxes.scores)
        raw = features.compute(boxes, label, logits, self.frequent_classes)[known]
        standardised = features.standardise(raw, self.centre, self.spread)
        logits = self.network.logits(standardised, label[known])
        scores[known] = self.blend.scores(scores[known], label[known], logits, self.scale)
        return scores

    def _check_units(self, boxes: Boxes) -> None:
        if boxes.relative != self.reading["relative"]:
            units = ("pixels", "shares of the image")
            raise InputError(
                f"{boxes.origin} has boxes in {units[boxes.relative]}, but the rescorer was fitted "
                f"on {units[not boxes.relative]}. Fit it on detections saved in the same way."
            )
        top, scores = self.scale.top, boxes.scores
        if top and not (scores.min() >= 0 and scores.max() <= top):
            raise InputError(
                f"{boxes.origin} has scores from {scores.min():g} to {scores.max():g}, but the "
                f"rescorer was fitted on scores from 0 to {top:g}. Fit one for this detector."
            )

    def _labels(self, boxes: Boxes) -> np.ndarray:
        """Number classes as the rescorer does. Unknown ones follow its own."""
        keys = ["id"] if boxes.class_ids == boxes.class_names else ["written", "name"]
        found = np.full(len(boxes.class_names), -1)
        for key in keys:
            more = find_classes(boxes.class_names, [str(entry[key]) for entry in self.classes])
            found = np.where(found < 0, more, found)
        used = np.unique(boxes.label)
        unknown = [boxes.class_names[k] for k in used[found[used] < 0]]
        if len(unknown) == len(used):
            raise InputError(
                f"{boxes.origin} has the classes {some(unknown)}, and the rescorer knows "
                f"{some(entry['written'] for entry in self.classes)}. Use the detector that it "
                "was fitted on, or name numbered classes with --detection-names."
            )
        if unknown:
            logger.warning("Classes that the fit never saw keep their scores: %s.", some(unknown))
        return np.where(found < 0, len(self.classes) + np.arange(len(found)), found)[boxes.label]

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
        return {"classes": self._rows(), "settings": self.settings, "visctx_version": __version__}

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"name": entry["name"], "rescored": bool(weight), "inner_gain": entry["inner_gain"]}
            for entry, weight in zip(self.classes, self.blend.weight, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Rescorer: {np.count_nonzero(self.blend.weight)} of {len(self.classes)} classes>"
