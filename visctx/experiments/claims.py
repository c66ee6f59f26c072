"""The eight claims of Marat & Itti (2012), each as contrasts that it says are positive.

A claim holds if every contrast's whole 95% interval is above zero, does not hold if any is wholly
below, and is otherwise undecided. A claim whose conditions were not run is not tested.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from visctx.annotations.splits import ALL_NEW, LEARNED_BACKGROUND, STUDY_SPLITS
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.experiments.design import (
    MIN_MAX,
    STANDARD,
    UNIFORM_DICTIONARY,
    TestCondition,
    TrainingCondition,
)
from visctx.experiments.scoring import Estimate, NotRunError, Scores
from visctx.experiments.settings import FeatureSet, Settings

HOLDS, FAILS, UNDECIDED, UNTESTED = "holds", "does not hold", "undecided", "not tested"
_NEW_IN_CONTEXT, _NEW_ON_UNIFORM = TestCondition(ALL_NEW, CONTEXT), TestCondition(ALL_NEW, UNIFORM)
_SIX_TEST_SETS = [
    TestCondition(name, kind) for kind in (CONTEXT, UNIFORM) for name in STUDY_SPLITS[1:]
]

Contrasts = dict[str, Estimate]


def verdict(contrasts: list[dict[str, Any]]) -> str:
    if not contrasts:
        return UNTESTED
    if any(contrast["high"] < 0 for contrast in contrasts):
        return FAILS
    return HOLDS if all(contrast["low"] > 0 for contrast in contrasts) else UNDECIDED


class Claims:
    """Each method that returns `Contrasts` is one claim; `judge` has their wording."""

    def __init__(self, scores: Scores, settings: Settings) -> None:
        self.scores, self.settings = scores, settings
        # Without a combination the features have no roles, and no claim finds its conditions.
        trio: list[FeatureSet] = settings.trio if settings.combined else [()] * 3
        self.both, self.object, self.context = trio

    def judge(self) -> list[dict[str, Any]]:
        claims = {
            "Learning context raises accuracy on new items in new context.": self._gain,
            "Ten percent of context images gives over half of that gain.": self._early_gain,
            "The object feature does best on its tightest window.": self._tight_object,
            "The context feature does best on its tightest window, except on learned "
            "backgrounds.": self._tight_context,
            "Averaged over p_context, both features beat either alone.": self._combination,
            "Learned context costs accuracy on uniform backgrounds, but less than unlearned "
            "context costs on maps.": self._costs,
            "A 20-pixel shift costs under 3 points.": self._shift,
            "With context, errors fall into fewer, stronger confusions.": self._confusions,
        }
        judged = [{"number": k, **_judged(*claim)} for k, claim in enumerate(claims.items(), 1)]
        if judged[1]["contrasts"] and judged[0]["verdict"] != HOLDS:
            judged[1]["verdict"] = UNDECIDED  # there is no established gain to take half of
        return judged

    def repeats(self) -> list[dict[str, Any]]:
        """Judge claim 1 under two other hyperparameters that the paper leaves open."""
        variants = {
            "Claim 1, with a dictionary from uniform backgrounds only.": UNIFORM_DICTIONARY,
            "Claim 1, with LIBSVM's min-max scaling.": MIN_MAX,
        }
        judged = [_judged(text, partial(self._gain, variant)) for text, variant in variants.items()]
        return [claim for claim in judged if claim["contrasts"]]

    def _accuracy(
        self,
        names: FeatureSet,
        p_context: int,
        test: TestCondition = _NEW_IN_CONTEXT,
        variant: str = STANDARD,
    ) -> Estimate:
        return self.scores.accuracy(TrainingCondition(names, p_context, variant), test)

    def _lead(self, first: FeatureSet, second: FeatureSet, tests: list[TestCondition]) -> Estimate:
        """Return the mean lead of one feature set over another, both trained in context."""
        return Estimate.mean(
            [self._accuracy(first, 100, test) - self._accuracy(second, 100, test) for test in tests]
        )

    def _gain(self, variant: str = STANDARD) -> Contrasts:
        full, none = (
            self._accuracy(self.both, p_context, _NEW_IN_CONTEXT, variant) for p_context in (100, 0)
        )
        return {"p_context 100 minus 0, all-new in context": full - none}

    def _early_gain(self) -> Contrasts:
        none, little, full = (self._accuracy(self.both, p_context) for p_context in (0, 10, 100))
        return {"Gain at 10 minus half the gain at 100": little - none - (full - none) * 0.5}

    def _against_wider(self, single: FeatureSet) -> list[tuple[FeatureSet, FeatureSet]]:
        """Pair an extractor's tightest window with each wider one."""
        family = self.settings.family(single) if single else []
        return [(family[0], wide) for wide in family[1:]]

    def _tight_object(self) -> Contrasts:
        return {
            f"{tight[0]} minus {wide[0]}, mean of six test sets": self._lead(
                tight, wide, _SIX_TEST_SETS
            )
            for tight, wide in self._against_wider(self.object)
        }

    def _tight_context(self) -> Contrasts:
        maps = [TestCondition(LEARNED_BACKGROUND, CONTEXT)]
        rest = [test for test in _SIX_TEST_SETS if test not in maps]
        contrasts: Contrasts = {}
        for tight, wide in self._against_wider(self.context):
            contrasts |= {
                f"{tight[0]} minus {wide[0]}, five other test sets": self._lead(tight, wide, rest),
                f"{wide[0]} minus {tight[0]}, learned maps": self._lead(wide, tight, maps),
            }
        return contrasts

    def _combination(self) -> Contrasts:
        return {
            f"Combination minus {'+'.join(alone)}, all-new in context": Estimate.mean(
                [
                    self._accuracy(self.both, p_context) - self._accuracy(alone, p_context)
                    for p_context in self.settings.p_context
                ]
            )
            for alone in (self.object, self.context)
        }

    def _costs(self) -> Contrasts:
        on_flat = self._accuracy(self.both, 0, _NEW_ON_UNIFORM) - self._accuracy(
            self.both, 100, _NEW_ON_UNIFORM
        )
        on_maps = self._accuracy(self.both, 100) - self._accuracy(self.both, 0)
        return {
            "Cost of learned context on uniform, all-new": on_flat,
            "Cost of unlearned context on maps, minus that": on_maps - on_flat,
        }

    def _shift(self) -> Contrasts:
        changes = [
            self._accuracy(self.both, 100, replace(test, shift=20))
            - self._accuracy(self.both, 100, test)
            for test in _SIX_TEST_SETS
        ]
        return {"3 minus the loss, mean of six test sets": Estimate.mean(changes) + 3}

    def _confusions(self) -> Contrasts:
        alone, both = (
            self.scores.error_entropy(TrainingCondition(s, 100), _NEW_IN_CONTEXT)
            for s in (self.object, self.both)
        )
        return {f"Entropy of errors in bits: {self.object[0]} minus combination": alone - both}


def _judged(text: str, contrasts: Callable[[], Contrasts]) -> dict[str, Any]:
    try:
        rows = [{"name": name, **found.summary("value")} for name, found in contrasts().items()]
    except NotRunError:
        rows = []
    return {"claim": text, "verdict": verdict(rows), "contrasts": rows}
