"""What a study found, in a few plain sentences that open its page."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from visctx.experiments.design import TestCondition
from visctx.experiments.plan import Pair
from visctx.experiments.scoring import Scores
from visctx.experiments.testability import BACKGROUND_WORDS, obstacle

_SENTENCES = 3
_TEST_SETS = {
    "all-new": "new items on new {}",
    "learned-item": "learned items on new {}",
    "learned-background": "new items on learned {}",
}


def findings(scores: Scores, pairs: Mapping[str, list[Pair]], summary: dict[str, Any]) -> list[str]:
    """Return the first sentences of the experiments that say most about context."""
    sentences = chain(
        _of_shuffled_control(summary["parts_of_gain"]),
        _of_curves(scores, pairs.get("p-context", [])),
        _of_bridge(summary.get("bound")),
        _of_shift(scores, pairs.get("shift", [])),
        _of_feature_sets(scores, next(iter(pairs.values()))),
    )
    return list(islice(sentences, _SENTENCES))


def _points(figures: Mapping[str, Any]) -> str:
    return f"{figures['value']:+z.1f} points ({figures['low']:+z.1f} to {figures['high']:+z.1f})"


def _doubt(figures: Mapping[str, Any]) -> str:
    return ", which cannot be told from zero" if figures["low"] <= 0 <= figures["high"] else ""


def _place(test: TestCondition) -> str:
    return _TEST_SETS.get(test.test_set, "the test rows").format(BACKGROUND_WORDS[test.background])


def _of_shuffled_control(rows: list[dict[str, Any]]) -> Iterator[str]:
    if not rows:
        return
    main = rows[0]
    clutter, context = main["ignoring_clutter"], main["context_itself"]
    place = _place(TestCondition(main["test_set"], "context"))
    if reason := main["gain"]["not_testable"]:
        yield f"The gain of {main['features']} from training on maps is not testable."
        yield reason
        if context["not_testable"]:
            yield "Nor is the worth of context itself."
        else:
            yield f"On {place}, context itself gives {_points(context)}{_doubt(context)}."
        return
    yield (
        f"Training on maps, and not on flat colours, takes {main['features']} from "
        f"{main['trained_on_flat']:.1f}% to {main['trained_congruent']:.1f}% on {place}."
    )
    # The gain's two classifiers are sound, so any obstacle is the shuffled one's, or the design's.
    if reason := context["not_testable"] or clutter["not_testable"]:
        yield f"How much of that is context itself is not testable. {reason}"
        return
    yield (
        f"Learning to ignore clutter gives {_points(clutter)}, and context itself "
        f"{_points(context)}{_doubt(context)}."
    )
    for other in rows[1:]:
        if other["features"] == main["features"] and not other["context_itself"]["not_testable"]:
            worth = _points(other["context_itself"])
            yield f"On the very maps that were learned, context gives {worth}."


def _of_curves(scores: Scores, pairs: list[Pair]) -> Iterator[str]:
    if not pairs:
        return
    test, names = pairs[0][1], max((training.features for training, _ in pairs), key=len)
    curve = [training for training, other in pairs if (training.features, other) == (names, test)]
    if len(curve) < 2:
        return
    change = scores.accuracy(curve[-1], test) - scores.accuracy(curve[0], test)
    yield (
        f"From {curve[0].p_context}% to {curve[-1].p_context}% of training images in context, "
        f"{'+'.join(names)} changes by {_points(change.summary('value'))} on {_place(test)}."
    )
    if reason := obstacle(scores, [change]):
        yield f"That is not testable. {reason}"
    yield (
        "The change mixes learning to ignore clutter with learning what it means, which "
        "'visctx experiment shuffled' parts."
    )


def _of_bridge(bound: dict[str, Any] | None) -> Iterator[str]:
    if not bound:
        return
    from visctx.bounds.chance import FALSE_DISCOVERY_RATE  # only the bridge needs that package

    source = (
        "context" if bound["object_blanked"] else "the second feature, which sees the object too,"
    )
    if bound["chance"] is None:
        yield f"The bound for {source} is {bound['offered']:+z.1f} bin-AP, chance included."
        return
    classes = bound["classes"]
    untestable = sum(not row["testable"] for row in classes)
    limit = "even perfect context would not be significant"
    if untestable == len(classes):
        yield (
            f"What {source} can add is not testable: {limit}. There are too few independent "
            "backgrounds, errors or permutations."
        )
    else:
        significant = sum(row["q_value"] <= FALSE_DISCOVERY_RATE for row in classes)
        yield (
            f"Beyond chance, {source} can add {bound['gain_beyond_chance']:+z.1f} bin-AP to the "
            f"object's classifier, and {significant} of {len(classes)} classes are significant"
            + (f"; in {untestable}, {limit}." if untestable else ".")
        )
    chance = f"The bound offers {bound['offered']:z.1f}, where chance gives {bound['chance']:z.1f}"
    if bound["outline_gain"] is None:
        yield f"{chance}."
    else:
        yield f"{chance}, and the object's place and size alone {bound['outline_gain']:z.1f}."


def _of_shift(scores: Scores, pairs: list[Pair]) -> Iterator[str]:
    if moved := [(training, test) for training, test in pairs if test.shift]:
        training, test = moved[0]
        change = scores.accuracy(training, test) - scores.accuracy(training, test.unaltered)
        yield (
            f"A shift of {test.shift} pixels changes {'+'.join(training.features)} by "
            f"{_points(change.summary('value'))} on {_place(test)}."
        )
        if reason := obstacle(scores, [change]):
            yield f"That is not testable. {reason}"


def _of_feature_sets(scores: Scores, pairs: list[Pair]) -> Iterator[str]:
    """Name the most accurate feature set of the main test, its lead, and its commonest mistake."""
    test = pairs[0][1].unaltered
    trainings = [training for training, other in pairs if other == test]
    most = max(training.p_context for training in trainings)
    best, *others = sorted(
        (training for training in trainings if training.p_context == most),
        key=lambda training: -scores.accuracy(training, test).value,
    )
    figures, classes = scores.accuracy_summary(best, test), scores.design.classes
    yield (
        f"On {_place(test)}, {best.name} scores {figures['accuracy']:.1f}% "
        f"({figures['low']:.1f} to {figures['high']:.1f}), where chance is "
        f"{100 / len(classes):.1f}%."
    )
    if others:
        lead = (scores.accuracy(best, test) - scores.accuracy(others[0], test)).summary("value")
        yield f"Its lead over the next, {others[0].name}, is {_points(lead)}."
    mistakes = scores.matrix(best, test) * (1 - np.eye(len(classes)))
    true, taken = np.unravel_index(mistakes.argmax(), mistakes.shape)
    if mistakes.any():
        yield f"Its commonest mistake is to take {classes[true]} for {classes[taken]}."
    else:
        yield "It makes no mistake there."
