"""Running the classes' searches in shuffled context, until each class is decided."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.bounds.chance import Draws, donors, draws_needed
from visctx.bounds.class_searches import ClassSearches, SearchKey
from visctx.bounds.relations import Context

_ROUND = 50  # how many permutations run between two looks at which classes are undecided


class Run(NamedTuple):
    """One of a class's searches, with or without objects of that class as context."""

    label: int
    key: SearchKey
    own_class: bool


def shuffled_values(
    classes: Mapping[int, ClassSearches],
    real: Mapping[Run, float],
    context: Context,
    *,
    units: np.ndarray,
    draws: Draws,
    seed: int,
    jobs: int | None,
) -> dict[Run, np.ndarray]:
    """Return the winner's value in each shuffled context, for every run that has a `real` one.

    All classes get the same permutations. Only searches for bin-AP go beyond the first ones.
    """

    def search_again(runs: Sequence[Run], draw: int) -> list[float]:
        shuffled = context.taken_from(donors(units, np.random.default_rng([seed, draw])))
        wanted: dict[int, dict[SearchKey, list[bool]]] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            wanted[run.label][run.key].append(run.own_class)
        found = {label: classes[label].winners(shuffled, own) for label, own in wanted.items()}
        return [found[run.label][run.key].pop(0).value for run in runs]

    values = {run: np.empty(0) for run in real}
    running, done = list(real), 0
    with progress.task("Shuffling context", draws.limit) as advance:
        while running and done < draws.limit:
            stop = min(done + _ROUND, draws.limit) if done else draws.first
            new = np.empty((len(running), stop - done))
            results = ordered_map(partial(search_again, running), range(done, stop), jobs)
            for column, found in enumerate(results):
                new[:, column] = found
                advance(1)
            for run, more in zip(running, new, strict=True):
                values[run] = np.append(values[run], more)
            running, done = _undecided(running, real, values, draws), stop
        advance(draws.limit - done)
    return values


def _undecided(
    running: Sequence[Run],
    real: Mapping[Run, float],
    values: Mapping[Run, np.ndarray],
    draws: Draws,
) -> list[Run]:
    """Return those of the `running` searches for bin-AP that need more permutations."""
    # The p-values of one IoU threshold and one kind of run are adjusted together.
    families: dict[tuple[SearchKey, bool], list[Run]] = defaultdict(list)
    for run in real:
        if not isinstance(run.key, str):
            families[run.key, run.own_class].append(run)
    undecided = {run for run in running if draws.is_undecided(real[run], values[run])}
    kept = set()
    for family in families.values():
        p_values = np.array([draws.test(real[run], values[run])[1] for run in family])
        for index, run in enumerate(family):
            if run in undecided and 1 + len(values[run]) < draws_needed(np.delete(p_values, index)):
                kept.add(run)
    return [run for run in running if run in kept]
