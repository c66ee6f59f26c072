"""Any predictor's accuracy on a dataset. Rows seen in training are excluded or reported."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.annotations.boxes import CORNERS
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.datasets.design import background_groups
from visctx.datasets.samples import Samples
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.formats.names import find_classes
from visctx.metrics.accuracy import calibration_error, confusion_matrix, mean_class_accuracy
from visctx.metrics.breakdown import accuracy_by_value
from visctx.metrics.context_gain import context_gain
from visctx.metrics.intervals import CrossedBootstrap, accuracy_interval, resampled_means
from visctx.metrics.paired import difference_interval
from visctx.models.adapters import as_predictor
from visctx.models.held_out import default_split, leave_out_training
from visctx.models.model import Model
from visctx.models.predictor import Predictor

logger = logging.getLogger(__name__)

KIND = "evaluation"  # marks an output folder as an evaluation


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation:
    """A predictor's scores on some rows of a dataset.

    Attributes
    ----------
    rows : int array of shape (n,)
        The rows of the dataset that were scored.
    true_class : int array of shape (n,)
        Each row's true class, as an index into `model.classes`.
    scores : float array of shape (n, classes)
    object_alone_scores : float array of shape (n, classes), or None
        For a model of the preset ``deep``, the scores from the object's block alone.
    training_rows : int
        How many of the scored rows the model has learned from.
    left_out : dict
        How many rows of the split were not scored, by cause.
    by : str or None
        The column of the manifest that `breakdown` goes by.
    """

    model: Predictor
    dataset: Dataset
    split: str
    rows: np.ndarray
    samples: Samples
    true_class: np.ndarray
    scores: np.ndarray
    object_alone_scores: np.ndarray | None = None
    training_rows: int
    left_out: dict[str, int]
    seed: int
    by: str | None = None

    @property
    def predicted(self) -> np.ndarray:
        """Each row's highest-scoring class, as an index into `model.classes`."""
        return self.scores.argmax(axis=1)

    @property
    def probabilities(self) -> np.ndarray | None:
        """The scores if they are probabilities, as those of visctx's models are, and else None."""
        normalised = self.scores.min() >= 0 and np.allclose(self.scores.sum(axis=1), 1, atol=0.01)
        return self.scores if normalised else None

    @property
    def mean_class_accuracy(self) -> float:
        """The mean over classes of the hit rate, in percent."""
        return mean_class_accuracy(self.true_class, self.predicted)

    @cached_property
    def breakdown(self) -> dict[str, Any] | None:
        """The mean class accuracy for each value of the column `by`, if one was given.

        The keys are `column`, `worst` and `values`, lowest first. Each of those has `value`,
        `accuracy`, `low`, `high`, `rows` and `classes`, and is a mean over its own classes.
        """
        if self.by is None:
            return None
        return accuracy_by_value(
            self.by,
            self.dataset.table[self.by].iloc[self.rows].astype(str).to_numpy(object),
            hits=self.predicted == self.true_class,
            labels=self.true_class,
            groups=self._groups,
            resample=self._resampled_means,
        )

    def confusion(self) -> pd.DataFrame:
        """Return the confusion matrix as counts, with the true class in rows."""
        classes = list(self.model.classes)
        counts = confusion_matrix(self.true_class, self.predicted, len(classes))
        return pd.DataFrame(counts, pd.Index(classes, name="truth"), classes)

    def to_pandas(self) -> pd.DataFrame:
        """Return one row per object: where it is, its true and predicted class, and its scores."""
        table, classes = self.dataset.table.iloc[self.rows], np.array(self.model.classes, object)
        kind = "score" if self.probabilities is None else "p"
        return pd.DataFrame(
            {
                "image": self.dataset.names()[self.rows],
                **{name: table[name].to_numpy() for name in (*CORNERS, "group") if name in table},
                "truth": classes[self.true_class],
                "prediction": classes[self.predicted],
                **{f"{kind}({name})": p for name, p in zip(classes, self.scores.T, strict=True)},
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Return what ``visctx evaluate --json`` prints. The interval counts groups."""
        hits, groups = self.predicted == self.true_class, self.samples.boxes.groups
        resampled = self._resampled_means(100.0 * hits, np.arange(len(hits)))
        low, high = accuracy_interval(hits, self.true_class, groups, resampled)
        calibration = None
        if self.probabilities is not None:
            calibration = calibration_error(self.scores, self.true_class)
        matrix = self.confusion().to_numpy()
        counted = zip(self.model.classes, matrix.sum(1).tolist(), matrix.diagonal(), strict=True)
        return {
            "mean_class_accuracy": self.mean_class_accuracy,
            "low": low,
            "high": high,
            "accuracy": float(100 * hits.mean()),
            "chance": 100 / len(self.model.classes),
            "calibration_error": calibration,
            "context_gain": self._context_gain(),
            "by": self.breakdown,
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
            "model": self.model.to_dict(),
            "dataset": str(self.dataset.folder),
            "seed": self.seed,
            "visctx_version": __version__,
        }

    def _context_gain(self) -> dict[str, Any] | None:
        if self.object_alone_scores is None:
            return None
        return context_gain(
            self.true_class,
            with_context=self.predicted,
            object_alone=self.object_alone_scores.argmax(axis=1),
            extent=self.samples.boxes.extent,
            groups=self._groups,
            resample=self._resampled_means,
        )

    def compare(self, other: "Evaluation") -> dict[str, Any]:
        """Return this mean class accuracy minus another model's, with a paired 95% interval.

        Both must be of one dataset, and only the rows that both scored count. The keys are `value`,
        `low`, `high` and `rows`.
        """
        common, mine, theirs = np.intersect1d(self.rows, other.rows, return_indices=True)
        if not (len(common) and self.dataset.table.equals(other.dataset.table)):
            raise InputError(
                "The two models were scored on different rows. Use one dataset and split."
            )
        hits = [own.predicted == own.true_class for own in (self, other)]
        leads, labels = 100.0 * hits[0][mine] - 100.0 * hits[1][theirs], self.true_class[mine]
        resampled = self._resampled_means(leads, mine)
        low, high = difference_interval(leads, labels, self._groups[mine], resampled)
        value = float(pd.Series(leads).groupby(labels).mean().mean())
        return {"value": value, "low": low, "high": high, "rows": len(common)}

    @cached_property
    def _groups(self) -> np.ndarray:
        return self.samples.boxes.groups

    def _resampled_means(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Bootstrap the mean over classes of `values`, which belong to these of the scored rows."""
        boxes = self.samples.boxes
        labels, groups = self.true_class[places], self._groups[places]
        if self.dataset.is_study and "background" in boxes.columns:
            backgrounds = background_groups(boxes)[places]
            return CrossedBootstrap(labels, groups, backgrounds, self.seed).means(values)
        return resampled_means(values, labels, groups, self.seed)

    def __repr__(self) -> str:
        accuracy = f"mean class accuracy {self.mean_class_accuracy:.1f}%"
        return f"<Evaluation: {accuracy} on {len(self.rows)} rows of '{self.split}'>"

    def _repr_html_(self) -> str:
        heading = f"Mean class accuracy {self.mean_class_accuracy:.1f}%, {len(self.rows)} rows"
        return f"<p>{heading}</p>{self.confusion().to_html()}"


def evaluate(
    model: Any,
    dataset: Dataset | Path | str,
    *,
    classes: Sequence[Any] | None = None,
    split: str | None = None,
    by: str | None = None,
    seed: int = 0,
    engine: Engine | None = None,
) -> Evaluation:
    """Score a model on a dataset. Classes are matched by name.

    Parameters
    ----------
    model
        A `Model` or its file, a fitted `ContextClassifier`, a `Predictor`, or any function
        ``model(images, boxes) -> scores`` as `Predictor.__call__` describes it.
    classes
        For a function, the name of each column of its scores.
    split
        A split's name, or ``all``. By default it is ``test``, ``all-new`` or else everything, and
        rows that share an image, even a copy, or a group with a visctx model's training rows are
        left out. A split that is named is scored whole, with a warning if it holds such rows.
    by
        A column of the manifest, such as ``site``. `Evaluation.breakdown` then has the accuracy
        for each of its values.
    seed
        Decides the bootstrap of the interval.
    engine
        The device, cores and cache on which a visctx model computes its features.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> def always_car(images, boxes):
    ...     return [[1, 0]] * len(images)
    >>> evaluation = visctx.evaluate(always_car, toys, classes=["car", "plane"])
    >>> evaluation
    <Evaluation: mean class accuracy 50.0% on 8 rows of 'all-new'>
    >>> evaluation.to_dict()["matrix"]
    [[4, 0], [4, 0]]
    >>> visctx.evaluate(always_car, toys, classes=["car", "plane"], by="label").breakdown["worst"]
    'plane'
    """
    predictor, dataset = as_predictor(model, classes), as_dataset(dataset)
    by = None if by is None else dataset.find_column(by)
    name = split or default_split(dataset)
    rows = dataset.rows(name)
    true_class = _class_numbers(predictor, dataset, rows)
    keep = true_class >= 0
    left_out = {"unknown_class": int((~keep).sum()), "training": 0}

    held_out = leave_out_training(
        predictor, dataset, rows[keep], split, engine.jobs if engine else None
    )
    keep[keep.copy()], left_out["training"] = held_out.is_kept, held_out.left_out_training_rows

    samples = predictor.adapted(dataset.samples.take(rows[keep]))
    if (framing := samples.framing) != dataset.framing:
        logger.info(f"Using the model's framing, {framing}, not the dataset's, {dataset.framing}.")
    if isinstance(predictor, Model):
        predictor.warn_of_missing_boxes(samples)
        scores, object_alone_scores = predictor.score_with_and_without_context(samples, engine)
    else:
        scores, object_alone_scores = predictor.score_samples(samples, engine), None
    return Evaluation(
        model=predictor,
        dataset=dataset,
        split=name,
        rows=rows[keep],
        samples=samples,
        true_class=true_class[keep],
        scores=scores,
        object_alone_scores=object_alone_scores,
        training_rows=held_out.scored_training_rows,
        left_out=left_out,
        seed=seed,
        by=by,
    )


def _class_numbers(predictor: Predictor, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """Return each row's class as an index into the predictor's, or -1 where it has none."""
    boxes, known = dataset.samples.boxes, [str(name) for name in predictor.classes]
    numbers = np.array(find_classes(boxes.class_names, known, distinct=True))[boxes.label[rows]]
    unknown = some(sorted(set(boxes.labels[rows][numbers < 0])))
    if (numbers < 0).all():
        raise InputError(
            f"The model knows {some(known)}, but {dataset.folder} has {unknown}. "
            "Classes are matched by name."
        )
    if count := (numbers < 0).sum():
        logger.warning(f"The model does not know {unknown}. {count} rows are left out.")
    return numbers
