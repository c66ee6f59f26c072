"""Whether a contrast can be trusted to measure what it is meant to."""

from collections.abc import Collection

import numpy as np

from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import some
from visctx.experiments.design import Design, TestCondition
from visctx.experiments.plan import Pair
from visctx.experiments.scoring import Estimate, Scores

COLLAPSED_SHARE = 90  # percent of a balanced test set that gets one class
# The bootstrap sees the differences between a class's items. With fewer of those in all, its 95%
# interval covers the truth in under nine cases out of ten.
_FEWEST_DEGREES_OF_FREEDOM = 8
_SHARE_TOLERANCE = 2.5  # points by which a drawn p_context may miss the one that was asked for
_ROUNDING = 1e-3  # points; the resamples' weights are float32

BACKGROUND_WORDS = {CONTEXT: "maps", UNIFORM: "flat colours"}


def obstacle(scores: Scores, estimates: Collection[Estimate]) -> str | None:
    """Return why these estimates cannot settle anything, or None if they can."""
    pairs = {pair for estimate in estimates for pair in estimate.rests_on}
    collapsed = {_in_words(pair) for pair in pairs if is_collapsed(scores, pair)}
    if collapsed:
        return f"One class is the answer to nearly everything for {some(sorted(collapsed), 2)}."
    tests = sorted({test.unaltered for _, test in pairs}, key=repr)
    if shortage := next(filter(None, (_shortage(scores, test) for test in tests)), None):
        return shortage
    is_shuffled = any(training.variant == "shuffled" for training, _ in pairs)
    if is_shuffled and (dropped := _dropped_maps(scores.design)):
        return dropped
    # Rounding matters little to a mean over p_context, so only a draw of one kind alone counts.
    shares = {training.p_context for training, _ in pairs}
    unmixed = {p for p in shares - {0, 100} if _drawn_share(scores.design, p) in (0, 100)}
    if rounded := rounded_share(scores.design, unmixed):
        return rounded
    if any(np.ptp(estimate.resamples) < _ROUNDING for estimate in estimates):
        return (
            "Every item gives the same difference, as when both classifiers are always right, so "
            "the bootstrap has no interval."
        )
    return None


def too_few_errors(scores: Scores, estimates: Collection[Estimate]) -> str | None:
    """Say if the entropy of a classifier's errors is capped by their number."""
    classes = len(scores.design.classes)
    confusions = classes * (classes - 1)
    for training, test in {pair for estimate in estimates for pair in estimate.rests_on}:
        if scores.errors(training, test) < confusions:
            return (
                f"A classifier makes fewer errors than there are pairs of classes to confuse, "
                f"{confusions}, so their number caps their entropy."
            )
    return None


def rounded_share(design: Design, p_contexts: set[int]) -> str | None:
    """Say if the classes have too few training rows to draw these shares in context."""
    for p_context in sorted(p_contexts - {0, 100}):
        if abs((share := _drawn_share(design, p_context)) - p_context) > _SHARE_TOLERANCE:
            return (
                f"The classes have too few training rows for every p_context: {p_context} is "
                f"really {share:.0f}. More items or views make the steps finer."
            )
    return None


def _drawn_share(design: Design, p_context: int) -> float:
    return float(100 * np.mean(design.background_kinds[design.draw(p_context, 0)] == CONTEXT))


def is_collapsed(scores: Scores, pair: Pair) -> bool:
    return round(scores.commonest_share(*pair), 6) > COLLAPSED_SHARE


def _in_words(pair: Pair) -> str:
    training, test = pair
    trained = {0: "on flat colours", 100: "on maps"}.get(
        training.p_context, f"at p_context {training.p_context}"
    )
    return f"{training.name} trained {trained} and tested on {BACKGROUND_WORDS[test.background]}"


def _dropped_maps(design: Design) -> str | None:
    rows = design.halves[CONTEXT]
    maps = len(set(design.dataset.column("background")[rows]))
    if (fewest := np.bincount(design.labels[rows]).min()) >= maps:
        return None
    return (
        f"A class has {fewest} training rows on maps, and there are {maps} learned maps, so "
        "shuffling leaves maps out. Add items or views."
    )


def _shortage(scores: Scores, test: TestCondition) -> str | None:
    """Say if a test set has too few items or maps for an interval."""
    design, rows = scores.design, scores.design.rows(test)
    items = design.distinct_per_class(rows, design.groups)
    tested = items > 0
    if items[tested].min() < 2 or (items[tested] - 1).sum() < _FEWEST_DEGREES_OF_FREEDOM:
        return (
            f"'{test.test_set}' has too few items for an interval. Each class needs two, and "
            f"there must be {_FEWEST_DEGREES_OF_FREEDOM} more items than classes."
        )
    is_on_maps = design.dataset.is_study and test.background == CONTEXT
    if is_on_maps and design.distinct_per_class(rows, design.background_groups)[tested].min() < 2:
        return f"'{test.test_set}' has too few maps for an interval. Each class needs two."
    return None
