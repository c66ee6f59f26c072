"""Accuracies and confusions of outcomes, each with its bootstrap resamples."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse, special

from visctx.experiments.design import Design, TestCondition, TrainingCondition
from visctx.experiments.plan import Pair
from visctx.experiments.runner import Outcome
from visctx.metrics.accuracy import confusion_matrix, mean_class_accuracy
from visctx.metrics.intervals import CrossedBootstrap, accuracy_interval, interval, resampled_means


class NotRunError(LookupError):
    """A result was asked for whose conditions are not among those that the study ran."""


@dataclass(frozen=True)
class Estimate:
    """A statistic and its resamples. Arithmetic on estimates keeps the resamples paired."""

    value: float
    resamples: np.ndarray
    rests_on: frozenset[Pair]  # the conditions whose results it is computed from

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate):
            both = self.rests_on | other.rests_on
            return Estimate(self.value + other.value, self.resamples + other.resamples, both)
        return Estimate(self.value + other, self.resamples + other, self.rests_on)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.resamples * factor, self.rests_on)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    @staticmethod
    def mean(estimates: "list[Estimate]") -> "Estimate":
        return sum(estimates[1:], estimates[0]) * (1 / len(estimates))

    def summary(self, name: str) -> dict[str, float]:
        """Return the value under `name`, and its 95% interval under "low" and "high"."""
        low, high = interval(self.resamples)
        return {name: self.value, "low": low, "high": high}


class Scores:
    """The statistics of a study's outcomes."""

    def __init__(self, design: Design, outcomes: Mapping[Pair, Outcome]) -> None:
        self.design, self.outcomes = design, outcomes
        tests = {test.unaltered for _, test in outcomes}
        self._rows = {test: design.rows(test) for test in tests}
        self._crossed = {
            test: CrossedBootstrap(
                design.labels[rows],
                design.groups[rows],
                design.background_groups[rows],
                design.seed,
            )
            for test, rows in self._rows.items()
            if design.dataset.is_study
        }
        self.draws, self.accuracy = cache(self._draws), cache(self._accuracy)

    def _predicted(self, training: TrainingCondition, test: TestCondition) -> list[np.ndarray]:
        if (training, test) not in self.outcomes:
            raise NotRunError(training, test)
        return self.outcomes[training, test].predicted

    def labels(self, test: TestCondition) -> np.ndarray:
        return self.design.labels[self._rows[test.unaltered]]

    def _draws(self, training: TrainingCondition, test: TestCondition) -> list[float]:
        """Return the mean class accuracy of each draw."""
        return [mean_class_accuracy(self.labels(test), p) for p in self._predicted(training, test)]

    def _accuracy(self, training: TrainingCondition, test: TestCondition) -> Estimate:
        """Return the mean class accuracy, averaged over draws."""
        hits = 100 * (np.array(self._predicted(training, test)) == self.labels(test)).mean(axis=0)
        if self._crossed:
            resamples = self._crossed[test.unaltered].means(hits)
        else:
            groups = self.design.groups[self._rows[test.unaltered]]
            resamples = resampled_means(hits, self.labels(test), groups, self.design.seed)
        return Estimate(
            float(np.mean(self.draws(training, test))), resamples, frozenset([(training, test)])
        )

    def accuracy_summary(
        self, training: TrainingCondition, test: TestCondition
    ) -> dict[str, float]:
        """Return the accuracy, and an interval that allows for classes with few groups."""
        estimate, labels = self.accuracy(training, test), self.labels(test)
        hits = (np.array(self._predicted(training, test)) == labels).mean(axis=0)
        groups = self.design.groups[self._rows[test.unaltered]]
        low, high = accuracy_interval(hits, labels, groups, estimate.resamples)
        return {"accuracy": estimate.value, "low": low, "high": high}

    def commonest_share(self, training: TrainingCondition, test: TestCondition) -> float:
        """Return the percentage of a balanced test set that gets one class, in the worst draw."""
        labels = self.labels(test)
        weights = 1 / np.bincount(labels)[labels]
        shares = [np.bincount(p, weights).max() for p in self._predicted(training, test)]
        return float(100 * max(shares) / weights.sum())

    def matrix(self, training: TrainingCondition, test: TestCondition) -> np.ndarray:
        """Return counts with the true class in rows, averaged over draws."""
        labels, classes = self.labels(test), len(self.design.classes)
        predictions = self._predicted(training, test)
        return np.mean([confusion_matrix(labels, p, classes) for p in predictions], axis=0)

    def errors(self, training: TrainingCondition, test: TestCondition) -> int:
        """Count the first draw's mistakes."""
        return int((self._predicted(training, test)[0] != self.labels(test)).sum())

    def error_entropy(self, training: TrainingCondition, test: TestCondition) -> Estimate:
        """Return the entropy, in bits, of the first draw's off-diagonal confusion counts."""
        predicted, cells = self._predicted(training, test)[0], self._crossed[test.unaltered]
        rests_on = frozenset([(training, test)])
        wrong = np.flatnonzero(predicted != self.labels(test))
        if not len(wrong):
            return Estimate(0.0, np.zeros(len(cells.weights)), rests_on)
        confusions = self.labels(test)[wrong] * len(self.design.classes) + predicted[wrong]
        kind = pd.factorize(confusions)[0]
        errors = sparse.csr_array(
            (np.ones(len(wrong)), (cells.of_row[wrong], kind)), (len(cells.labels), kind.max() + 1)
        )
        value, resamples = float(_bits(errors.sum(axis=0))), _bits(cells.weights @ errors)
        # A resample lacks some items' confusions, so its entropy is lower. Only its spread counts.
        return Estimate(value, resamples - resamples.mean() + value, rests_on)


def _bits(counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    return special.entr(shares).sum(axis=-1) / np.log(2)
