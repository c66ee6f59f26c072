"""Paired differences beyond the paper's claims: the parts of the gain, and between feature sets."""

from itertools import product
from typing import Any

from visctx.experiments.plan import Pair, three_trainings
from visctx.experiments.scoring import Estimate, Scores
from visctx.experiments.settings import Settings
from visctx.experiments.testability import is_collapsed, obstacle

_TRAININGS = ("trained_on_flat", "trained_shuffled", "trained_congruent")


def parts_of_gain(scores: Scores, settings: Settings) -> list[dict[str, Any]]:
    """Split the gain from training on maps, for each test set of the shuffled control.

    Shuffled maps teach a classifier to ignore clutter. What congruent maps add to that is the worth
    of context itself.
    """
    tests = dict.fromkeys(test for own, test in scores.outcomes if own.variant == "shuffled")
    rows = []
    for test, names in product(tests, settings.trio):
        trainings = dict(zip(_TRAININGS, three_trainings(names), strict=True))
        flat, shuffled, congruent = (scores.accuracy(own, test) for own in trainings.values())
        parts = {
            "gain": congruent - flat,
            "ignoring_clutter": shuffled - flat,
            "context_itself": congruent - shuffled,
        }
        rows.append(
            {
                "features": "+".join(names),
                "test_set": test.test_set,
                **{name: scores.accuracy(own, test).value for name, own in trainings.items()},
                "collapsed": ", ".join(
                    name for name, own in trainings.items() if is_collapsed(scores, (own, test))
                ),
                **{name: _summary(scores, part) for name, part in parts.items()},
            }
        )
    return rows


def differences(scores: Scores, pairs: list[Pair], settings: Settings) -> list[dict[str, Any]]:
    """Compare each feature set of these pairs with the combination, or else with the first set."""
    reference = settings.combined or settings.sets[0]
    baseline = {
        test: scores.accuracy(own, test) for own, test in pairs if own.features == reference
    }
    return [
        {
            "features": "+".join(training.features),
            "minus": "+".join(reference),
            "test_set": test.test_set,
            "test_background": test.background,
            **_summary(scores, scores.accuracy(training, test) - baseline[test]),
        }
        for training, test in pairs
        if training.features != reference
    ]


def _summary(scores: Scores, estimate: Estimate) -> dict[str, Any]:
    return {**estimate.summary("value"), "not_testable": obstacle(scores, [estimate])}
