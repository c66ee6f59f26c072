"""A fitted rescorer: applying it, and its file."""

import logging
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx import __version__
from visctx.annotations.boxes import Boxes
from visctx.bounds.rescoring.features import Scale, cue_count, cues, standardised
from visctx.bounds.rescoring.network import Network
from visctx.errors import InputError, some
from visctx.formats.names import find_classes
from visctx.formats.reading import read_detections
from visctx.storage import archive

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

KIND = "rescorer"
_CLASS_KEYS = ("name", "written", "id", "inner_gain")
_READING_KEYS = ("format", "relative", "layout", "score_column")


@dataclass(frozen=True, eq=False)
class Blend:
    """How far each class's scores move towards the network's.

    The network's logit is about ``offset + slope * the score's logit``. What it says beyond that
    moves the score, so new scores stay on the detector's own scale.
    """

    offset: np.ndarray
    slope: np.ndarray
    weight: np.ndarray  # 0 leaves a class alone

    def scores(
        self, old: np.ndarray, label: np.ndarray, network_logits: np.ndarray, scale: Scale
    ) -> np.ndarray:
        logits, weight = scale.to_logits(old), self.weight[label]
        implied = (network_logits - self.offset[label]) / self.slope[label]
        return np.where(weight > 0, scale.to_scores(logits + weight * (implied - logits)), old)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Rescorer:
    """Gives one detector's output new scores, with no truth at hand. See `fit_rescorer`.

    Attributes
    ----------
    classes : list of dict
        Per class: its `name`, its `written` name and `id` in the detector's files, and
        `inner_gain`, the AP that it gained on held-out images during fitting.
    reading : dict
        How the detector's files were read, and so will be read again.
    """

    classes: list[dict[str, Any]]
    reading: dict[str, Any]
    settings: dict[str, Any]
    scale: Scale
    watched: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    network: Network
    blend: Blend

    def read(self, path: str | Path, **options: Any) -> Boxes:
        """Read detections as those of the fit were, unless `read_detections` options differ."""
        given = {key: value for key, value in options.items() if value is not None}
        classes = [entry["written"] for entry in self.classes]
        habits = {key: self.reading[key] for key in ("layout", "score_column", "keypoints")}
        boxes = read_detections(path, classes=classes, **{**habits, **given})
        if boxes.format != self.reading["format"] and any(habits.values()):
            return read_detections(path, classes=classes, **given)
        return boxes

    def apply(self, detections: Boxes | str | Path) -> np.ndarray:
        """Return the new score of each detection, in the order in which they were read."""
        boxes = detections if isinstance(detections, Boxes) else self.read(detections)
        if not len(boxes):
            return np.empty(0)
        self._check_units(boxes)
        label = self._labels(boxes)
        known = label < len(self.classes)
        table = cues(boxes, label, self.scale.to_logits(boxes.scores), self.watched)
        table = standardised(table[known], self.centre, self.spread)
        logits, scores = self.network.logits(table, label[known]), boxes.scores.copy()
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
        meta = {"classes": self.classes, "reading": self.reading, "settings": self.settings}
        arrays = {name: getattr(self, name) for name in ("watched", "centre", "spread")}
        arrays |= asdict(self.network) | asdict(self.blend)
        archive.save(Path(path), KIND, meta | {"scale": asdict(self.scale)}, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Rescorer":
        meta, arrays = archive.load(Path(path), KIND)
        try:
            keypoints = int(meta["reading"].get("keypoints", 0))  # version 1 may lack it
            rescorer = cls(
                classes=[{k: e[k] for k in _CLASS_KEYS} for e in meta["classes"]],
                reading={key: meta["reading"][key] for key in _READING_KEYS}
                | {"keypoints": keypoints},
                settings=meta["settings"],
                scale=Scale(**{key: float(value) for key, value in meta["scale"].items()}),
                watched=arrays["watched"].astype(np.int64),
                centre=arrays["centre"],
                spread=arrays["spread"],
                network=Network(*(arrays[item.name] for item in fields(Network))),
                blend=Blend(*(arrays[item.name] for item in fields(Blend))),
            )
            rescorer._check_arrays(arrays)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}). Copy or fit it again.") from None
        return rescorer

    def _check_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        n, width, hidden = len(self.classes), cue_count(self.watched), arrays["out_weights"].size
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys(("offset", "slope", "weight"), (n,))
        shapes |= {"centre": (width,), "spread": (width,), "out_weights": (hidden,)}
        shapes |= {"cue_weights": (width, hidden), "class_weights": (n, hidden), "out_bias": (1,)}
        for name, shape in shapes.items():
            if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
                raise ValueError(f"{name} is not {shape} finite numbers")
        if not np.isin(self.watched, np.arange(n)).all():
            raise ValueError("it watches a class that it does not have")

    def to_dict(self) -> dict[str, Any]:
        """The JSON of ``visctx rescore fit --json``."""
        classes = [
            {"name": entry["name"], "rescored": bool(weight), "inner_gain": entry["inner_gain"]}
            for entry, weight in zip(self.classes, self.blend.weight, strict=True)
        ]
        return {"classes": classes, "settings": self.settings, "visctx_version": __version__}

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.to_dict()["classes"])

    def __repr__(self) -> str:
        return f"<Rescorer: {np.count_nonzero(self.blend.weight)} of {len(self.classes)} classes>"

    def _repr_html_(self) -> str:
        return self.to_pandas().round(2).to_html(index=False)
