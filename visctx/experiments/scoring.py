"""Accuracies and confusions of outcomes, each with its bootstrap resamples."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from visctx.experiments.design import Design, Probe, Training
from visctx.experiments.plan import Pair
from visctx.experiments.runner import Outcome
from visctx.metrics.accuracy import confusion_matrix, mean_class_accuracy
from visctx.metrics.intervals import crossed_weights, interval, resampled_means


@dataclass(frozen=True)
class Estimate:
    """A statistic and its resamples. Arithmetic on estimates keeps the resamples paired."""

    value: float
    resamples: np.ndarray

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate):
            return Estimate(self.value + other.value, self.resamples + other.resamples)
        return Estimate(self.value + other, self.resamples + other)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.resamples * factor)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1

    @staticmethod
    def mean(estimates: "list[Estimate]") -> "Estimate":
        return sum(estimates[1:], estimates[0]) * (1 / len(estimates))

    def summary(self, name: str) -> dict[str, float]:
        low, high = interval(self.resamples)
        return {name: self.value, "low": low, "high": high}


class Cells:
    """A test set's rows, pooled over views into (class, item, background) cells."""

    def __init__(self, design: Design, rows: np.ndarray) -> None:
        table = design.dataset.table.iloc[rows]
        ground = table["background_group" if "background_group" in table else "background"]
        index = pd.MultiIndex.from_arrays([design.labels[rows], table["group"], ground])
        self.of_row, cells = index.factorize()
        self.labels, items, backgrounds = (cells.get_level_values(k).to_numpy() for k in range(3))
        self.weights = crossed_weights(self.labels, items, backgrounds, design.seed)
        self._classes = sparse.csr_array(
            (np.ones(len(cells)), (np.arange(len(cells)), self.labels))
        )
        self._rows = self._class_sums(np.ones(len(rows)))

    def _class_sums(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ (self._classes * np.bincount(self.of_row, values)[:, None])

    def means(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.nanmean(self._class_sums(values) / self._rows, axis=1)


class Scores:
    def __init__(self, design: Design, outcomes: Mapping[Pair, Outcome]) -> None:
        self.design, self.outcomes = design, outcomes
        probes = {probe.unaltered for _, probe in outcomes}
        self._rows = {probe: design.rows(probe) for probe in probes}
        study = design.dataset.is_study
        self._cells = {probe: Cells(design, self._rows[probe]) for probe in probes if study}
        self._accuracies: dict[Pair, Estimate] = {}

    def truth(self, probe: Probe) -> np.ndarray:
        return self.design.labels[self._rows[probe.unaltered]]

    def draws(self, training: Training, probe: Probe) -> list[float]:
        """The mean class accuracy of each draw."""
        truth = self.truth(probe)
        return [mean_class_accuracy(truth, p) for p in self.outcomes[training, probe].predicted]

    def accuracy(self, training: Training, probe: Probe) -> Estimate:
        """The mean over draws. Raises KeyError for a pair that was not run."""
        if (pair := (training, probe)) not in self._accuracies:
            hits = 100 * (np.array(self.outcomes[pair].predicted) == self.truth(probe)).mean(axis=0)
            if self._cells:
                resamples = self._cells[probe.unaltered].means(hits)
            else:
                groups = self.design.groups[self._rows[probe.unaltered]]
                resamples = resampled_means(hits, self.truth(probe), groups, self.design.seed)
            self._accuracies[pair] = Estimate(float(np.mean(self.draws(*pair))), resamples)
        return self._accuracies[pair]

    def commonest_share(self, training: Training, probe: Probe) -> float:
        """Percent of the answers that name one class. Near 100, the classifier has collapsed."""
        predictions = self.outcomes[training, probe].predicted
        return float(np.mean([100 * np.bincount(p).max() / len(p) for p in predictions]))

    def matrix(self, training: Training, probe: Probe) -> np.ndarray:
        """Counts with the truth in rows, averaged over draws."""
        truth, classes = self.truth(probe), len(self.design.classes)
        predictions = self.outcomes[training, probe].predicted
        return np.mean([confusion_matrix(truth, p, classes) for p in predictions], axis=0)

    def error_entropy(self, training: Training, probe: Probe) -> Estimate:
        """Bits of entropy in the off-diagonal counts of the first draw's confusion matrix."""
        predicted, cells = self.outcomes[training, probe].predicted[0], self._cells[probe.unaltered]
        wrong = np.flatnonzero(predicted != self.truth(probe))
        if not len(wrong):
            return Estimate(0.0, np.zeros(len(cells.weights)))
        confusions = self.truth(probe)[wrong] * len(self.design.classes) + predicted[wrong]
        kind = pd.factorize(confusions)[0]
        errors = sparse.csr_array(
            (np.ones(len(wrong)), (cells.of_row[wrong], kind)), (len(cells.labels), kind.max() + 1)
        )
        value, resamples = float(_bits(errors.sum(axis=0))), _bits(cells.weights @ errors)
        # A resample lacks some items' confusions, so its entropy is lower. Only its spread counts.
        return Estimate(value, resamples - resamples.mean() + value)


def _bits(counts: np.ndarray) -> np.ndarray:
    shares = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)
    return special.entr(shares).sum(axis=-1) / np.log(2)
