"""The mean class accuracy for each value of a column, such as each site or season."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from visctx.metrics.intervals import accuracy_interval

_LONGEST_NAME = 60  # characters


def accuracy_by_value(
    column: str,
    cells: np.ndarray,
    *,
    hits: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    resample: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> dict[str, Any]:
    """Return each value's accuracy and 95% interval in percent, lowest first, and the worst value.

    Of equally accurate values, the one with more rows comes first.

    Parameters
    ----------
    cells, hits, labels, groups : arrays of shape (rows,)
        Each row's text in the column, whether its answer is right, its class and its group.
    resample
        ``resample(values, rows)`` bootstraps the mean over classes of these rows' values.
    """
    code, names = pd.factorize(cells)
    group, sizes = pd.factorize(groups)[0], np.bincount(code)
    rows_of = np.split(np.argsort(code, kind="stable"), sizes.cumsum()[:-1])
    values = []
    for name, rows in zip(names, rows_of, strict=True):
        label = np.unique(labels[rows], return_inverse=True)[1]
        recall = np.bincount(label, hits[rows]) / np.bincount(label)
        accuracy = float(100 * recall.mean())
        # Where all answers are right or all wrong, as for most small values, resamples are alike.
        means = resample(100.0 * hits[rows], rows) if 0 < accuracy < 100 else np.array([accuracy])
        low, high = accuracy_interval(hits[rows], label, group[rows], means)
        figures = {"accuracy": accuracy, "low": low, "high": high}
        values.append({"value": name, **figures, "rows": len(rows), "classes": len(recall)})
    values.sort(key=lambda own: (round(own["accuracy"], 9), -own["rows"], own["value"]))
    return {"column": column, "values": values, "worst": values[0]["value"]}


def value_name(value: str) -> str:
    """Return a value as one short line, for tables and sentences."""
    line = " ".join(value.split()) or "(empty)"
    half = _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[:half]}...{line[3 - half :]}"


def breakdown_in_words(summary: dict[str, Any]) -> str:
    """Name the worst value in an evaluation's summary, and say what limits the comparison."""
    column, values = summary["by"]["column"], summary["by"]["values"]
    worst, overall = values[0], summary["mean_class_accuracy"]
    if len(values) == 1:
        return f"All scored rows have the same {column}: {value_name(worst['value'])}."
    if worst["accuracy"] == 100:
        return f"No {column} has a mistake."
    classes = sum(bool(own["rows"]) for own in summary["classes"])
    sentences = [
        f"The worst {column} is {value_name(worst['value'])}, at {worst['accuracy']:.1f}% (95% "
        f"interval {worst['low']:.1f} to {worst['high']:.1f}) on {worst['rows']:,} "
        f"{'row' if worst['rows'] == 1 else 'rows'}, with {worst['classes']} of the "
        f"{classes} classes."
    ]
    if ties := sum(bool(np.isclose(own["accuracy"], worst["accuracy"])) for own in values[1:]):
        sentences.append(f"It ties with {ties:,} more.")
    if worst["high"] >= overall:
        sentences.append(f"Its interval reaches the overall {overall:.1f}%, so this may be chance.")
    elif len(values) > 20:
        sentences.append(f"Among {len(values):,} values, some are low by chance.")
    if any(own["classes"] < classes for own in values):
        sentences.append(
            "The values have different classes, and each figure is a mean over its own, so a low "
            "one may only mean harder classes."
        )
    return " ".join(sentences)
