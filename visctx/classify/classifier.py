"""A classifier with a Gaussian kernel on scaled features, and its training as an SVM.

A classifier's input is one or more blocks of columns. Squared distances add over blocks, so
classifiers that are fitted or scored together compute each block's distances once. The study
relies on this to try many feature sets; `visctx.train` is the case of one classifier and one block.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from visctx.backend import Backend, memory
from visctx.backend.recent import Recent
from visctx.backend.threads import ordered_map
from visctx.classify.decomposition import fit_svm_in_parts
from visctx.classify.kernel import (
    HOST,
    ROWS_AT_ONCE,
    DistancesTo,
    by_rows,
    gaussian,
    pairwise_distances,
)
from visctx.classify.limits import (
    EXACT_ROWS,
    WHOLE_ROWS,
    fitting_bytes,
    fold_threads,
    require_training,
)
from visctx.classify.nystrom import fit_nystrom
from visctx.classify.probabilities import softmax
from visctx.classify.ridge import Ridge
from visctx.classify.scaling import Scaling, join
from visctx.classify.search import Folds, Hyperparameters, grid_search, search_rows
from visctx.classify.svm import Svm, fit_svm, svm_bytes

FeatureValues = Mapping[Any, np.ndarray]  # a (rows, values) array for each feature, under any key


@dataclass(frozen=True, eq=False)
class Block:
    """Some features side by side, with their scaling and their scaled training rows."""

    features: tuple[Any, ...]  # their keys in `FeatureValues`
    scaling: Scaling
    vectors: np.ndarray  # (training rows, values)

    @classmethod
    def of(cls, training: FeatureValues, scalings: Mapping[Any, Scaling]) -> "Block":
        """Concatenate the features that `scalings` names, in its order."""
        scaling = join(list(scalings.values()))
        return cls(tuple(scalings), scaling, scaling([training[key] for key in scalings]))

    def scale(self, values: FeatureValues, rows: slice = slice(None)) -> np.ndarray:
        """Concatenate and scale other rows in the way of the training rows."""
        return self.scaling([values[key][rows] for key in self.features])


@dataclass(frozen=True, eq=False)
class Classifier:
    blocks: tuple[Block, ...]
    support: np.ndarray  # the blocks' rows that are support vectors, or the ridge's landmarks
    solution: Svm | Ridge
    hyperparameters: Hyperparameters
    weights: tuple[float, ...] = ()  # on each block's squared distances, if they are not all 1

    @property
    def route(self) -> str:
        return "exact SVM" if isinstance(self.solution, Svm) else "kernel ridge regression"

    def with_support_only(self) -> "Classifier":
        """Drop the training rows that scoring does not need. The blocks are no longer shared."""
        blocks = tuple(replace(block, vectors=block.vectors[self.support]) for block in self.blocks)
        return replace(self, blocks=blocks, support=np.arange(len(self.support)))

    def on_pool(self, pool: tuple[Block, ...], rows: np.ndarray) -> "Classifier":
        """Return the same classifier in terms of blocks whose `rows` are its training rows.

        Classifiers of different rows can then share their distances. Both kinds of block must have
        block scaling, under which their distances differ only by a factor.
        """
        weights = tuple(
            float(own.scaling.gain[0] / (shared.scaling.gain[0] or 1)) ** 2
            for own, shared in zip(self.blocks, pool, strict=True)
        )
        return replace(self, blocks=pool, support=rows[self.support], weights=weights)

    def kernel(self, distances: Mapping[Block, np.ndarray]) -> np.ndarray:
        """Return the kernel with the support vectors, from the distances to each block's rows."""
        terms = [distances[block].take(self.support, axis=1) for block in self.blocks]
        for term, weight in zip(terms, self.weights, strict=False):
            term *= weight
        total = reduce(np.add, terms)
        return gaussian(total, self.hyperparameters.gamma, total.dtype.type, out=total)


class _SharedDistances:
    """Squared distances among some training rows, for classifiers that have blocks in common.

    It keeps as many blocks' matrices as fit beside the `reserved` bytes. Any other is computed
    again when it is needed, to the same bits.
    """

    def __init__(self, rows: np.ndarray, reserved: int, jobs: int | None, backend: Backend) -> None:
        self._kept = max((memory.allowance() - reserved) // (4 * len(rows) ** 2), 1)
        self._of_block = Recent(
            lambda block: pairwise_distances(block.vectors[rows], jobs, backend), self._kept
        )

    def prepare(self, blocks: set[Block]) -> None:
        """Compute the matrices now, so that the classifiers' threads do not each start a pool."""
        if len(blocks) <= self._kept:
            for block in blocks:
                self._of_block(block)

    def of(self, blocks: tuple[Block, ...]) -> np.ndarray:
        return reduce(np.add, map(self._of_block, blocks))


def fit_classifiers(
    inputs: Sequence[tuple[Block, ...]],
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    background_fold: np.ndarray | None = None,
    known: Sequence[Hyperparameters | None] = (),
    seed: int = 0,
    jobs: int | None = None,
    backend: Backend = HOST,
    exact_rows: int = EXACT_ROWS,
) -> list[Classifier]:
    """Train one classifier on each of the `inputs`, which all describe the same rows.

    Parameters
    ----------
    labels : int array of shape (rows,)
        Classes numbered from 0, with none left out.
    groups : array of shape (rows,)
        Cross-validation keeps the rows of a group in one fold.
    background_fold : int array of shape (rows,), optional
        With it, cross-validation also holds out backgrounds; see `Folds.crossed`.
    known
        Each classifier's hyperparameters. Where there are none, they are cross-validated.
    exact_rows
        With more rows than this, kernel ridge regression takes the place of the SVM.
    """
    width = max(sum(block.vectors.shape[1] for block in blocks) for blocks in inputs)
    need = fitting_bytes(labels, width, exact_rows)
    require_training(labels, width, need)
    searched = search_rows(labels, seed)
    shared = _SharedDistances(searched, need, jobs, backend)

    def search(blocks: tuple[Block, ...]) -> Hyperparameters:
        if background_fold is None or background_fold[searched].max() < 1:
            folds = Folds.over_groups(labels[searched], groups[searched], seed)
        else:
            held = groups[searched], background_fold[searched]
            folds = Folds.crossed(labels[searched], *held, seed)
        distances = shared.of(blocks)
        return grid_search(distances, labels[searched], folds, fold_threads(labels[searched], jobs))

    def fit_whole(blocks: tuple[Block, ...], chosen: Hyperparameters) -> Classifier:
        kernel = gaussian(shared.of(blocks), chosen.gamma, np.float64)
        svm, support = fit_svm(kernel, labels, chosen.cost)
        return Classifier(blocks, support, svm, chosen)

    def fit_in_parts(blocks: tuple[Block, ...], chosen: Hyperparameters) -> Classifier:
        svm, support = fit_svm_in_parts(_joined(blocks), labels, chosen, jobs=jobs, backend=backend)
        return Classifier(blocks, support, svm, chosen)

    tasks = [(blocks, chosen or search(blocks)) for blocks, chosen in zip_longest(inputs, known)]
    if len(searched) < len(labels):  # this frees the search's distances
        shared = _SharedDistances(np.arange(len(labels)), need, jobs, backend)
    if len(labels) > exact_rows:
        folds = Folds.over_groups(labels, groups, seed)
        return [
            fit_on_landmarks(blocks, labels, folds, chosen, seed=seed, jobs=jobs, backend=backend)
            for blocks, chosen in tasks
        ]
    if len(labels) > WHOLE_ROWS:
        return [fit_in_parts(*task) for task in tasks]
    shared.prepare({block for blocks in inputs for block in blocks})
    each = 4 * len(labels) ** 2 + svm_bytes(len(labels), int(labels.max()) + 1)
    threads = jobs if len(tasks) > 1 else 1
    return list(ordered_map(lambda task: fit_whole(*task), tasks, threads, bytes_each=each))


def fit_on_landmarks(
    blocks: tuple[Block, ...],
    labels: np.ndarray,
    folds: Folds,
    chosen: Hyperparameters,
    *,
    seed: int,
    jobs: int | None,
    backend: Backend,
) -> Classifier:
    """Train approximate kernel ridge regression, for more rows than can be solved exactly."""
    ridge, landmarks, chosen = fit_nystrom(
        _joined(blocks), labels, folds, chosen, seed=seed, jobs=jobs, backend=backend
    )
    return Classifier(blocks, landmarks, ridge, chosen)


def _joined(blocks: tuple[Block, ...]) -> np.ndarray:
    return np.hstack([block.vectors for block in blocks]) if blocks[1:] else blocks[0].vectors


def class_probabilities(
    classifiers: Sequence[Classifier],
    values: FeatureValues,
    *,
    jobs: int | None = None,
    backend: Backend = HOST,
    dtype: type = np.float64,
) -> list[np.ndarray]:
    """Return each classifier's probabilities for the rows of `values`, of shape (rows, classes).

    In float64, a row's result does not depend on the rows that come with it. float32 is faster.
    """
    blocks = {block for classifier in classifiers for block in classifier.blocks}
    count, size = len(next(iter(values.values()))), np.dtype(dtype).itemsize
    # A row has its distances to each block, and for one classifier their sum and its kernel.
    row_bytes = size * (len(blocks) + 2) * max(len(block.vectors) for block in blocks)
    shapes = [(count, classifier.solution.classes) for classifier in classifiers]
    cast = sum(size * block.vectors.size for block in blocks if block.vectors.dtype != dtype)
    memory.require(
        cast + min(count, ROWS_AT_ONCE) * row_bytes + size * sum(map(math.prod, shapes)),
        task=f"Scoring {count:,} rows",
        fix="score fewer rows at a time",
    )
    results: list[np.ndarray] = [np.empty(shape, dtype) for shape in shapes]
    to_vectors = {b: DistancesTo(b.vectors.astype(dtype, copy=False), backend) for b in blocks}

    def fill(rows: slice) -> None:
        parts = {b: to_vectors[b](b.scale(values, rows).astype(dtype, copy=False)) for b in blocks}
        for classifier, result in zip(classifiers, results, strict=True):
            scores = classifier.solution.scores(classifier.kernel(parts))
            result[rows] = softmax(scores, classifier.hyperparameters.inverse_temperature)

    list(by_rows(fill, count, jobs, row_bytes=row_bytes))
    return results
