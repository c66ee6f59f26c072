"""A model's accuracy on a dataset, with its own training rows kept out or declared."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.datasets.dataset import CORNERS, TEST, Dataset
from visctx.datasets.design import ALL_NEW
from visctx.datasets.samples import Subjects
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.formats.names import find_classes
from visctx.metrics import accuracy as metrics
from visctx.metrics.intervals import interval, resampled_means
from visctx.models.model import Model

logger = logging.getLogger(__name__)

KIND = "evaluation"  # of the folder that holds one


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """Scored rows. `truth` numbers the model's classes, as do the columns of `probabilities`."""

    model: Model
    dataset: Dataset
    split: str
    rows: np.ndarray
    subjects: Subjects
    truth: np.ndarray
    probabilities: np.ndarray
    training_rows: int  # scored rows that the model has learned from
    left_out: dict[str, int]
    seed: int

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @property
    def mean_class_accuracy(self) -> float:
        return metrics.mean_class_accuracy(self.truth, self.predicted)

    def confusion(self) -> pd.DataFrame:
        """Counts, with the truth in rows."""
        classes = self.model.classes
        counts = metrics.confusion_matrix(self.truth, self.predicted, len(classes))
        return pd.DataFrame(counts, pd.Index(classes, name="truth"), classes)

    def to_pandas(self) -> pd.DataFrame:
        """One row per object: where it is, its truth, the prediction and the probabilities."""
        table, classes = self.dataset.table.iloc[self.rows], np.array(self.model.classes, object)
        return pd.DataFrame(
            {
                "image": self.dataset.names()[self.rows],
                **{name: table[name].to_numpy() for name in (*CORNERS, "group") if name in table},
                "truth": classes[self.truth],
                "prediction": classes[self.predicted],
                **{f"p({name})": p for name, p in zip(classes, self.probabilities.T, strict=True)},
            }
        )

    def summary(self) -> dict[str, Any]:
        hits, groups = self.predicted == self.truth, self.dataset.column("group")[self.rows]
        low = high = None
        if len(set(groups)) > 1:
            low, high = interval(resampled_means(100.0 * hits, self.truth, groups, self.seed))
        matrix = self.confusion().to_numpy()
        counted = zip(self.model.classes, matrix.sum(1).tolist(), matrix.diagonal(), strict=True)
        return {
            "mean_class_accuracy": self.mean_class_accuracy,
            "low": low,
            "high": high,
            "accuracy": float(100 * hits.mean()),
            "chance": 100 / len(self.model.classes),
            "calibration_error": metrics.calibration_error(self.probabilities, self.truth),
            "rows": len(self.rows),
            "groups": len(set(groups)),
            "split": self.split,
            "training_rows": self.training_rows,
            "left_out": self.left_out,
            "classes": [
                {"name": name, "rows": rows, "accuracy": float(100 * hit / rows) if rows else None}
                for name, rows, hit in counted
            ],
            "matrix": matrix.tolist(),
            "model": self.model.summary(),
            "dataset": str(self.dataset.folder),
            "seed": self.seed,
            "visctx_version": __version__,
        }

    def __repr__(self) -> str:
        return f"<Evaluation: {self.mean_class_accuracy:.1f}% on {len(self.rows)} rows>"

    def _repr_html_(self) -> str:
        heading = f"Mean class accuracy {self.mean_class_accuracy:.1f}%, {len(self.rows)} rows"
        return f"<p>{heading}</p>{self.confusion().to_html()}"


def evaluate(
    model: Model,
    dataset: Dataset,
    *,
    split: str | None = None,
    seed: int = 0,
    engine: Engine | None = None,
) -> Evaluation:
    """Score a model on a dataset whose classes have the model's names.

    By default the split is ``test``, ``all-new`` or else everything, and rows that share a
    picture or a group with the model's training rows are left out. A split that is asked for by
    name is scored whole, with a warning if it holds such rows.
    """
    name = split or next((s for s in (TEST, ALL_NEW) if s in dataset.splits), "all")
    rows = dataset.rows(name)
    labels = dataset.column("label")[rows]
    known = [str(label) for label in model.classes]
    numbers = dict(zip(dataset.classes, find_classes(dataset.classes, known), strict=True))
    truth = np.array([numbers[label] for label in labels])
    keep = truth >= 0
    if not keep.any():
        raise InputError(
            f"The model knows {some(known)}, but {dataset.folder} has {some(sorted(set(labels)))}. "
            "Classes are matched by name."
        )
    left_out = {"unknown_class": int((~keep).sum()), "training": 0}
    if not keep.all():
        unknown = some(sorted(set(labels[~keep])))
        logger.warning(f"The model does not know {unknown}. {(~keep).sum()} rows are left out.")

    learned = _learned_rows(model, dataset)[rows] & keep
    overlap = f"{learned.sum()} of the {keep.sum()} rows of '{name}' were the model's training rows"
    overlap += ", or share a picture or a group with them"
    if learned.any() and split:
        logger.warning(f"{overlap}. They are scored as asked, so the accuracy is too high.")
    elif learned.any():
        keep, left_out["training"] = keep & ~learned, int(learned.sum())
        if not keep.any():
            raise InputError(
                f"{overlap}. Use other images, or --split {name} to score them anyway."
            )
        logger.warning(f"{overlap}. They are left out.")
    if model.framing != dataset.framing:
        logger.info(
            f"Using the model's framing, {model.framing}, not the dataset's, {dataset.framing}."
        )
    subjects = dataset.subjects.take(rows[keep]).framed(model.framing)
    probabilities = model.probabilities(subjects, engine or Engine())
    return Evaluation(
        model=model,
        dataset=dataset,
        split=name,
        rows=rows[keep],
        subjects=subjects,
        truth=truth[keep],
        probabilities=probabilities,
        training_rows=int((learned & keep).sum()),
        left_out=left_out,
        seed=seed,
    )


def _learned_rows(model: Model, dataset: Dataset) -> np.ndarray:
    def digest_if_present(picture: Any) -> str:
        # A missing image of another split is no obstacle, and one of this split is reported later.
        try:
            return picture.digest()
        except InputError:
            return ""

    digests = np.array([digest_if_present(p) for p in dataset.subjects.pictures], dtype="S32")
    seen, groups = np.isin(digests, model.seen), dataset.table["group"]
    # The study tests learned items on new backgrounds on purpose, so its groups may recur.
    return seen if dataset.is_study else groups.isin(groups[seen]).to_numpy()
