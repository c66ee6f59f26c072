"""Running the classes' searches in shuffled context, until each class is decided."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.bounds.chance import Draws, benjamini_hochberg, donors, is_significant
from visctx.bounds.class_searches import ClassSearches, SearchKey
from visctx.bounds.relations import Context

#: A search is known by its class's label and its key.
SearchId = tuple[int, SearchKey]

_ROUND = 50  # how many permutations run between two looks at which classes are undecided
# From this many permutations on, a class also stops once it is certain to be significant. Going on
# would only refine its p-value, and with the 1,203 classes of LVIS would take ten times as long.
_REFINED_UP_TO = 1999


def shuffled_values(
    classes: Mapping[int, ClassSearches],
    real: Mapping[SearchId, Sequence[float]],
    context: Context,
    *,
    units: np.ndarray,
    draws: Draws,
    seed: int,
    jobs: int | None,
) -> dict[SearchId, np.ndarray]:
    """Return each search's values in shuffled context, of shape (2, permutations).

    The two rows, like the two `real` values, are for all objects and for the other classes. All
    classes get the same permutations, and only searches for bin-AP go beyond the first ones.
    """

    def search_again(wanted: Mapping[int, list[SearchKey]], draw: int) -> list[list[float]]:
        shuffled = context.taken_from(donors(units, np.random.default_rng([seed, draw])))
        found = (classes[label].winners(shuffled, keys) for label, keys in wanted.items())
        return [[a.value, b.value] for winners in found for a, b in winners.values()]

    values = {search: np.empty((2, 0)) for search in real}
    running, done = list(real), 0
    with progress.task("Shuffling context", draws.limit) as advance:
        while running and done < draws.limit:
            stop = min(done + _ROUND, draws.limit) if done else draws.first
            wanted: dict[int, list[SearchKey]] = {}
            for label, key in running:
                wanted.setdefault(label, []).append(key)
            new = np.empty((len(running), 2, stop - done))
            results = ordered_map(partial(search_again, wanted), range(done, stop), jobs)
            for column, found in enumerate(results):
                new[..., column] = found
                advance(1)
            for search, more in zip(running, new, strict=True):
                values[search] = np.hstack([values[search], more])
            done = stop
            undecided = _undecided(real, values, draws, settle=done >= _REFINED_UP_TO)
            running = [search for search in running if search in undecided]
        advance(draws.limit - done)
    return values


def _undecided(
    real: Mapping[SearchId, Sequence[float]],
    values: Mapping[SearchId, np.ndarray],
    draws: Draws,
    *,
    settle: bool,
) -> set[SearchId]:
    """Return the searches that need more permutations. With `settle`, significant ones do not."""
    ious = {key for _, key in real if not isinstance(key, str)}
    undecided = set()
    for iou, row in product(ious, range(2)):
        tests = {s: (real[s][row], values[s][row]) for s in real if s[1] == iou}
        q_values = np.ones(len(tests))
        if settle:
            q_values = benjamini_hochberg(np.array([draws.test(*t)[1] for t in tests.values()]))
        for (search, test), q_value in zip(tests.items(), q_values, strict=True):
            if draws.is_undecided(*test) and not is_significant(q_value):
                undecided.add(search)
    return undecided
