"""The classifier of every model and experiment: a Gaussian-kernel SVM on scaled features.

A classifier's input is one or more blocks of columns. Squared distances add over blocks, so
classifiers that are fitted or scored together compute each block's distances once. The study
relies on this to try many feature sets; `visctx.train` is the case of one classifier and one block.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import zip_longest
from typing import Any

import numpy as np

from visctx.backend import Backend
from visctx.backend.threads import ordered_map
from visctx.classify.kernel import HOST, DistancesTo, by_rows, gaussian, pairwise_distances
from visctx.classify.probabilities import softmax
from visctx.classify.ridge import Ridge, fit_ridge
from visctx.classify.scaling import Scaling, join
from visctx.classify.search import Folds, Hyperparameters, grid_search, search_rows
from visctx.classify.svm import Svm, fit_svm

EXACT_ROWS = 20_000  # the exact SVM's kernel matrix takes 12 bytes per pair of rows
_ROWS_FOR_THREADS = 6000  # above this, SVMs train one at a time, since each holds a kernel matrix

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

    @property
    def route(self) -> str:
        return "exact SVM" if isinstance(self.solution, Svm) else "Nystrom kernel ridge"

    def with_support_only(self) -> "Classifier":
        """Drop the training rows that scoring does not need. The blocks are no longer shared."""
        blocks = tuple(replace(block, vectors=block.vectors[self.support]) for block in self.blocks)
        return replace(self, blocks=blocks, support=np.arange(len(self.support)))


def fit_classifiers(
    inputs: Sequence[tuple[Block, ...]],
    labels: np.ndarray,
    groups: np.ndarray,
    *,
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
    known
        Each classifier's hyperparameters. Where there are none, they are cross-validated.
    exact_rows
        With more rows than this, kernel ridge regression takes the place of the SVM.
    """
    searched = search_rows(labels, seed)

    @cache
    def block_distances(block: Block, *, all_rows: bool) -> np.ndarray:
        vectors = block.vectors if all_rows else block.vectors[searched]
        return pairwise_distances(vectors, jobs, backend)

    def distances(blocks: tuple[Block, ...], *, all_rows: bool = True) -> np.ndarray:
        return reduce(np.add, (block_distances(block, all_rows=all_rows) for block in blocks))

    def search(blocks: tuple[Block, ...]) -> Hyperparameters:
        folds = Folds.over_groups(labels[searched], groups[searched], seed)
        among_searched = distances(blocks, all_rows=len(searched) == len(labels))
        return grid_search(among_searched, labels[searched], folds, jobs)

    def fit_exact(blocks: tuple[Block, ...], chosen: Hyperparameters) -> Classifier:
        kernel = gaussian(distances(blocks), chosen.gamma, np.float64)
        svm, support = fit_svm(kernel, labels, chosen.cost)
        return Classifier(blocks, support, svm, chosen)

    def fit_approximate(blocks: tuple[Block, ...], chosen: Hyperparameters) -> Classifier:
        vectors = reduce(lambda *pair: np.hstack(pair), (block.vectors for block in blocks))
        folds = Folds.over_groups(labels, groups, seed)
        ridge, landmarks, chosen = fit_ridge(
            vectors, labels, folds, chosen, seed=seed, jobs=jobs, backend=backend
        )
        return Classifier(blocks, landmarks, ridge, chosen)

    tasks = [(blocks, chosen or search(blocks)) for blocks, chosen in zip_longest(inputs, known)]
    if len(labels) > exact_rows:
        return [fit_approximate(*task) for task in tasks]
    for block in {block for blocks in inputs for block in blocks}:
        block_distances(block, all_rows=True)  # now, on all cores, and not again in each thread
    threads = jobs if len(labels) <= _ROWS_FOR_THREADS and len(tasks) > 1 else 1
    return list(ordered_map(lambda task: fit_exact(*task), tasks, threads))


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
    to_vectors = {b: DistancesTo(b.vectors.astype(dtype, copy=False), backend) for b in blocks}

    def of_rows(rows: slice) -> list[np.ndarray]:
        parts = {b: to_vectors[b](b.scale(values, rows).astype(dtype, copy=False)) for b in blocks}
        results = list[np.ndarray]()
        for classifier in classifiers:
            chosen = classifier.hyperparameters
            distances = reduce(np.add, (parts[block] for block in classifier.blocks))
            kernel = gaussian(distances.take(classifier.support, axis=1), chosen.gamma, dtype)
            scores = classifier.solution.scores(kernel)
            results.append(softmax(scores, chosen.inverse_temperature).astype(dtype))
        return results

    chunks = by_rows(of_rows, len(next(iter(values.values()))), jobs)
    return [np.concatenate(own) for own in zip(*chunks, strict=True)]
