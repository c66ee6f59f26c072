"""Whether a contrast can be trusted to measure what it is meant to."""

from collections.abc import Iterable

from visctx.datasets.design import CONTEXT
from visctx.errors import some
from visctx.experiments.design import TestCondition
from visctx.experiments.plan import Pair
from visctx.experiments.scoring import Estimate, Scores

COLLAPSED_SHARE = 90  # percent of a balanced test set that gets one class
# The bootstrap sees the differences between a class's items. With fewer of those in all, its 95%
# interval covers the truth in under nine cases out of ten.
_FEWEST_DEGREES_OF_FREEDOM = 8


def obstacle(scores: Scores, estimates: Iterable[Estimate]) -> str | None:
    """Return why these estimates cannot settle anything, or None if they can."""
    pairs = {pair for estimate in estimates for pair in estimate.rests_on}
    collapsed = {_in_words(pair) for pair in pairs if is_collapsed(scores, pair)}
    if collapsed:
        return f"A classifier names one class for nearly everything: {some(sorted(collapsed), 2)}."
    tests = sorted({test.unaltered for _, test in pairs}, key=repr)
    return next(filter(None, (_shortage(scores, test) for test in tests)), None)


def is_collapsed(scores: Scores, pair: Pair) -> bool:
    return round(scores.commonest_share(*pair), 6) > COLLAPSED_SHARE


def _in_words(pair: Pair) -> str:
    training, test = pair
    variant = "" if training.variant == "standard" else f" ({training.variant})"
    features = "+".join(training.features)
    return f"{features}{variant} from p_context {training.p_context} on {test.background}"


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
