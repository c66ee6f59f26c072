"""The paired gain of a classifier with context over one without, overall and by object size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from visctx.metrics.paired import difference_interval

#: COCO's sizes, each with the least root of a box's area, in pixels.
SIZES = {"small": 0, "medium": 32, "large": 96}


def rows_by_size(extent: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows of each size that occurs, from the boxes' widths and heights, (rows, 2)."""
    side = np.sqrt(extent.prod(axis=1))
    size = np.where(np.isnan(side), -1, np.digitize(side, list(SIZES.values())) - 1)
    return {name: rows for k, name in enumerate(SIZES) if len(rows := np.flatnonzero(size == k))}


def context_gain(
    labels: np.ndarray,
    *,
    with_context: np.ndarray,
    object_alone: np.ndarray,
    extent: np.ndarray,
    groups: np.ndarray,
    resample: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> dict[str, Any]:
    """Return both mean class accuracies, and their difference `value` with its 95% interval.

    `with_context` and `object_alone` are the predicted classes. ``resample(values, rows)``
    bootstraps the mean over classes of values that belong to these rows. The same figures for each
    size are under `by_size`.
    """
    hits = pd.DataFrame({"with_context": with_context, "object_alone": object_alone})
    hits = 100.0 * hits.eq(labels, axis=0)
    hits["value"] = hits["with_context"] - hits["object_alone"]

    def summary(rows: np.ndarray) -> dict[str, Any]:
        means = hits.iloc[rows].groupby(labels[rows]).mean().mean().to_dict()
        values = hits["value"].to_numpy()[rows]
        low, high = difference_interval(values, labels[rows], groups[rows], resample(values, rows))
        return {"rows": len(rows), **means, "low": low, "high": high}

    by_size = [{"size": name, **summary(rows)} for name, rows in rows_by_size(extent).items()]
    return {**summary(np.arange(len(labels))), "by_size": by_size}


def gain_in_words(gain: dict[str, Any]) -> str:
    value, low, high = (f"{gain[key]:+z.1f}" for key in ("value", "low", "high"))
    verdict = (
        "which may be chance" if gain["low"] <= 0 <= gain["high"] else "which is beyond chance"
    )
    return (
        f"Context changes the {gain['object_alone']:.1f}% of the object's block alone by {value} "
        f"points (paired 95% interval {low} to {high}), {verdict}."
    )
