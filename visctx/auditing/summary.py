"""An audit's accuracies and contrasts, with their intervals: overall, per class and by size."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import false_discovery_control

from visctx.auditing.conditions import (
    CONDITIONS,
    CONTRASTS,
    OBJECT_ONLY,
    ORIGINAL,
    SWEEPS,
    Condition,
)
from visctx.metrics.intervals import accuracy_interval, resampled_means
from visctx.metrics.paired import difference_interval, sign_flip_p_value

FALSE_DISCOVERY_RATE = 0.05
_UNKNOWN = {"low": None, "high": None, "rows": 0}


@dataclass(frozen=True)
class Hits:
    """For each condition, 100 where an object was right, 0 where wrong, and NaN if not shown."""

    of: dict[Condition, np.ndarray]
    labels: np.ndarray
    groups: np.ndarray
    seed: int

    def take(self, rows: np.ndarray) -> "Hits":
        own = {condition: hits[rows] for condition, hits in self.of.items()}
        return Hits(own, self.labels[rows], self.groups[rows], self.seed)

    def mean(self, values: np.ndarray) -> float | None:
        """Return the mean over classes of the mean of the values that are not NaN."""
        is_known = ~np.isnan(values)
        label = np.unique(self.labels[is_known], return_inverse=True)[1]
        means = np.bincount(label, values[is_known]) / np.bincount(label)
        return float(means.mean()) if len(means) else None

    def accuracy(self, condition: Condition) -> dict[str, Any]:
        hits = self.of[condition]
        figures = {"name": condition.name, "accuracy": self.mean(hits)}
        if not len(rows := np.flatnonzero(~np.isnan(hits))):
            return figures | _UNKNOWN
        hits, labels, groups = hits[rows], self.labels[rows], self.groups[rows]
        is_one_class = labels.min() == labels.max()  # the binomial interval then suffices
        resampled = (
            hits.mean() if is_one_class else resampled_means(hits, labels, groups, self.seed)
        )
        low, high = accuracy_interval(hits / 100, labels, groups, np.atleast_1d(resampled))
        return figures | {"low": low, "high": high, "rows": len(rows)}

    def difference(self, values: np.ndarray) -> dict[str, Any]:
        """Summarise each object's difference between two conditions."""
        figures = {"value": self.mean(values)}
        if not len(rows := np.flatnonzero(~np.isnan(values))):
            return figures | _UNKNOWN
        values, labels, groups = values[rows], self.labels[rows], self.groups[rows]
        resampled = resampled_means(values, labels, groups, self.seed)
        low, high = difference_interval(values, labels, groups, resampled)
        return figures | {"low": low, "high": high, "rows": len(rows)}

    def contrast(self, name: str) -> np.ndarray:
        first, second = CONTRASTS[name]
        return self.of[first] - self.of[second]

    def summary(self) -> dict[str, Any]:
        return {
            "rows": len(self.labels),
            "conditions": [self.accuracy(condition) for condition in CONDITIONS],
            **{name: self.difference(self.contrast(name)) for name in CONTRASTS},
        }


def class_summaries(hits: Hits, classes: list[str]) -> list[dict[str, Any]]:
    """Summarise each class. Its contrasts get p-values, and q-values over the classes."""
    of_class = {classes[k]: hits.take(hits.labels == k) for k in np.unique(hits.labels)}
    summaries = [{"name": name, **own.summary()} for name, own in of_class.items()]
    for name in CONTRASTS:
        tested = []
        for summary, own in zip(summaries, of_class.values(), strict=True):
            values, figures = own.contrast(name), summary[name]
            figures |= {"p_value": None, "q_value": None, "significant": False}
            if (is_known := ~np.isnan(values)).any():
                groups = own.groups[is_known]
                figures["p_value"] = sign_flip_p_value(values[is_known], groups, hits.seed)
                tested.append(figures)
        adjusted = false_discovery_control([figures["p_value"] for figures in tested] or [1])
        for figures, q_value in zip(tested, np.atleast_1d(adjusted).tolist(), strict=False):
            figures |= {"q_value": q_value, "significant": q_value <= FALSE_DISCOVERY_RATE}
    return summaries


def sweep_summaries(
    hits: Hits, classes: list[str], sizes: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Summarise each level of each sweep, after the two conditions that anchor the curves.

    All are of the swept objects alone. `change` is the paired difference from the original.
    """
    if SWEEPS[0] not in hits.of:
        return []
    is_swept, summaries = ~np.isnan(hits.of[SWEEPS[0]]), []
    swept = hits.take(is_swept)
    parts = {
        "by_class": {classes[k]: swept.take(swept.labels == k) for k in np.unique(swept.labels)},
        "by_size": {size: hits.take(rows[is_swept[rows]]) for size, rows in sizes.items()},
    }
    for condition in (ORIGINAL, OBJECT_ONLY, *SWEEPS):
        summary = {**swept.accuracy(condition), "level": condition.level}
        summary["change"] = swept.difference(swept.of[condition] - swept.of[ORIGINAL])
        for key, subsets in parts.items():
            summary[key] = {name: own.mean(own.of[condition]) for name, own in subsets.items()}
        summaries.append(summary)
    return summaries
