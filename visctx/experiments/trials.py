"""One draw of training rows: the machines of several feature sets, and their answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from visctx.backend import Backend
from visctx.backend.threads import ordered_map
from visctx.classify.classifier import search_rows
from visctx.classify.kernel import DistancesTo, by_rows, gaussian, pairwise_distances
from visctx.classify.probabilities import probabilities
from visctx.classify.scaling import Scaling
from visctx.classify.search import Choice, Folds, choose
from visctx.classify.svm import Svm, fit_svm
from visctx.experiments.settings import FeatureSet

_ROWS_FOR_THREADS = 6000  # above this, one machine trains at a time: each holds a kernel matrix


@dataclass(frozen=True)
class Machine:
    svm: Svm
    support: np.ndarray  # rows of the draw
    choice: Choice


class Draw:
    """Squared distances add over features, so each feature's are computed once for all its sets."""

    def __init__(
        self,
        blocks: Mapping[str, np.ndarray],
        scale: Callable[[np.ndarray], Scaling],
        jobs: int | None,
        backend: Backend,
    ) -> None:
        self.scalings = {name: scale(block) for name, block in blocks.items()}
        self.values = {name: self.scalings[name]([block]) for name, block in blocks.items()}
        self.jobs, self.backend = jobs, backend

    def fit(
        self,
        choices: Mapping[FeatureSet, Choice | None],
        labels: np.ndarray,
        groups: np.ndarray,
        seed: int,
    ) -> dict[FeatureSet, Machine]:
        """Train each set with its C and gamma; where these are None, cross-validate for them."""
        parts = {
            name: pairwise_distances(self.values[name], self.jobs, self.backend)
            for name in _names(list(choices))
        }

        def search(names: FeatureSet) -> Choice:
            some = search_rows(labels, seed)
            folds = Folds.over_groups(labels[some], groups[some], seed)
            return choose(_total(parts, names)[some].take(some, 1), labels[some], folds, self.jobs)

        def train(names: FeatureSet) -> Machine:
            kernel = gaussian(_total(parts, names), chosen[names].gamma, np.float64)
            return Machine(*fit_svm(kernel, labels, chosen[names].cost), chosen[names])

        chosen = {names: choice or search(names) for names, choice in choices.items()}
        jobs = self.jobs if len(labels) <= _ROWS_FOR_THREADS else 1
        return dict(zip(chosen, ordered_map(train, chosen, jobs), strict=True))

    def answer(
        self, machines: Mapping[FeatureSet, Machine], blocks: Mapping[str, np.ndarray]
    ) -> dict[FeatureSet, np.ndarray]:
        """Each machine's float32 probabilities for the rows of `blocks`."""
        targets = {
            name: DistancesTo(self.values[name], self.backend) for name in _names(list(machines))
        }

        def answer_rows(rows: slice) -> list[np.ndarray]:
            parts = {
                name: to(self.scalings[name]([blocks[name][rows]])) for name, to in targets.items()
            }
            answers = []
            for names, machine in machines.items():
                distances = _total(parts, names).take(machine.support, axis=1)
                scores = machine.svm.scores(gaussian(distances, machine.choice.gamma))
                answers.append(probabilities(scores, machine.choice.sharpness).astype(np.float32))
            return answers

        count = len(blocks[next(iter(targets))])
        chunks = zip(*by_rows(answer_rows, count, self.jobs), strict=True)
        return dict(zip(machines, map(np.concatenate, chunks), strict=True))


def _names(sets: Sequence[FeatureSet]) -> list[str]:
    return list(dict.fromkeys(name for names in sets for name in names))


def _total(parts: Mapping[str, np.ndarray], names: FeatureSet) -> np.ndarray:
    return reduce(np.add, (parts[name] for name in names))
