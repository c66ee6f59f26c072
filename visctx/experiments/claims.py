"""The eight claims of Marat & Itti (2012), each as contrasts that it says are positive.

A claim holds if every contrast's whole 95% interval is above zero, does not hold if any is wholly
below, and is otherwise undecided. It is not testable if it rests on a collapsed classifier or on
too few items, and not tested if its conditions were not run.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from visctx.annotations.splits import ALL_NEW, LEARNED_BACKGROUND, STUDY_SPLITS
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.experiments.design import TestCondition, TrainingCondition, Variant
from visctx.experiments.scoring import Estimate, NotRunError, Scores
from visctx.experiments.settings import FeatureSet, Settings
from visctx.experiments.testability import obstacle, too_few_errors

HOLDS, FAILS, UNDECIDED, UNTESTED = "holds", "does not hold", "undecided", "not tested"
UNTESTABLE = "not testable"
_ALL_NEW = TestCondition(ALL_NEW, CONTEXT)  # where claims are tested unless they say otherwise
_SIX_SETS = [TestCondition(name, kind) for kind in (CONTEXT, UNIFORM) for name in STUDY_SPLITS[1:]]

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
        # Without a combination the features have no roles. No condition has an empty feature set,
        # so every claim is then "not tested".
        trio: list[FeatureSet] = settings.trio if settings.combined else [()] * 3
        self.both, self.tight, self.wide = trio

    def judge(self) -> list[dict[str, Any]]:
        claims = {
            "Learning context raises accuracy on new items in new context.": self._gain,
            "Ten percent of context images gives over half of that gain.": self._early_gain,
            "The tight feature does best on its tightest window.": self._window_of_tight,
            "The wide feature does best on its tightest window, except on learned "
            "backgrounds.": self._window_of_wide,
            "Averaged over p_context, both features beat either alone.": self._combination,
            "Learned context costs accuracy on uniform backgrounds, but less than unlearned "
            "context costs on maps.": self._costs,
            "A 20-pixel shift costs under 3 points.": self._shift,
            "With context, errors fall into fewer, stronger confusions.": self._confusions,
        }
        judged = [
            {"number": k, **self._judged(*claim)} for k, claim in enumerate(claims.items(), 1)
        ]
        gain, early_gain, *_ = judged
        if early_gain["verdict"] in (HOLDS, FAILS) and gain["verdict"] != HOLDS:
            early_gain["verdict"] = UNDECIDED  # there is no established gain to take half of
        return judged

    def repeats(self) -> list[dict[str, Any]]:
        """Judge claim 1 under two other choices that the paper leaves open."""
        variants: dict[str, Variant] = {
            "Claim 1, with a dictionary from uniform backgrounds only.": "uniform-dictionary",
            "Claim 1, with LIBSVM's min-max scaling.": "min-max",
        }
        judged = [
            self._judged(text, partial(self._gain, variant)) for text, variant in variants.items()
        ]
        return [claim for claim in judged if claim["contrasts"]]

    def _accuracy(self, names: FeatureSet, p_context: int, test: TestCondition) -> Estimate:
        return self.scores.accuracy(TrainingCondition(names, p_context), test)

    def _lead(self, first: FeatureSet, second: FeatureSet, tests: list[TestCondition]) -> Estimate:
        """Return the mean lead of one feature set over another, both trained in context."""
        leads = [self._accuracy(first, 100, t) - self._accuracy(second, 100, t) for t in tests]
        return Estimate.mean(leads)

    def _against_wider(self, single: FeatureSet) -> list[tuple[FeatureSet, FeatureSet]]:
        """Pair an extractor's tightest window with each wider one."""
        family = self.settings.family(single) if single else []
        return [(family[0], wider) for wider in family[1:]]

    def _gain(self, variant: Variant = "standard") -> Contrasts:
        trainings = (TrainingCondition(self.both, p_context, variant) for p_context in (100, 0))
        full, none = (self.scores.accuracy(training, _ALL_NEW) for training in trainings)
        return {"p_context 100 minus 0, all-new in context": full - none}

    def _early_gain(self) -> Contrasts:
        none, little, full = (self._accuracy(self.both, p, _ALL_NEW) for p in (0, 10, 100))
        return {"Gain at 10 minus half the gain at 100": little - none - (full - none) * 0.5}

    def _window_of_tight(self) -> Contrasts:
        return {
            f"{small[0]} minus {large[0]}, mean of six test sets": self._lead(
                small, large, _SIX_SETS
            )
            for small, large in self._against_wider(self.tight)
        }

    def _window_of_wide(self) -> Contrasts:
        maps = [TestCondition(LEARNED_BACKGROUND, CONTEXT)]
        rest = [test for test in _SIX_SETS if test not in maps]
        contrasts: Contrasts = {}
        for small, large in self._against_wider(self.wide):
            elsewhere, on_maps = self._lead(small, large, rest), self._lead(large, small, maps)
            contrasts[f"{small[0]} minus {large[0]}, five other test sets"] = elsewhere
            contrasts[f"{large[0]} minus {small[0]}, learned maps"] = on_maps
        return contrasts

    def _combination(self) -> Contrasts:
        accuracy, contrasts = partial(self._accuracy, test=_ALL_NEW), {}
        for alone in (self.tight, self.wide):
            name = f"Combination minus {'+'.join(alone)}, all-new in context"
            leads = [accuracy(self.both, p) - accuracy(alone, p) for p in self.settings.p_context]
            contrasts[name] = Estimate.mean(leads)
        return contrasts

    def _costs(self) -> Contrasts:
        accuracy, uniform = partial(self._accuracy, self.both), TestCondition(ALL_NEW, UNIFORM)
        on_uniform = accuracy(0, uniform) - accuracy(100, uniform)
        on_maps = accuracy(100, _ALL_NEW) - accuracy(0, _ALL_NEW)
        return {
            "Cost of learned context on uniform, all-new": on_uniform,
            "Cost of unlearned context on maps, minus that": on_maps - on_uniform,
        }

    def _shift(self) -> Contrasts:
        accuracy = partial(self._accuracy, self.both, 100)
        changes = [accuracy(replace(test, shift=20)) - accuracy(test) for test in _SIX_SETS]
        return {"3 minus the loss, mean of six test sets": Estimate.mean(changes) + 3}

    def _confusions(self) -> Contrasts:
        trainings = (TrainingCondition(names, 100) for names in (self.tight, self.both))
        alone, both = (self.scores.error_entropy(training, _ALL_NEW) for training in trainings)
        return {f"Entropy of errors in bits: {self.tight[0]} minus combination": alone - both}

    def _judged(self, text: str, contrasts: Callable[[], Contrasts]) -> dict[str, Any]:
        try:
            found = contrasts()
        except NotRunError:
            found = {}
        rows = [{"name": name, **estimate.summary("value")} for name, estimate in found.items()]
        reason = obstacle(self.scores, found.values())
        if contrasts == self._confusions:
            reason = reason or too_few_errors(self.scores, found.values())
        judged = UNTESTABLE if reason else verdict(rows)
        return {"claim": text, "verdict": judged, "reason": reason, "contrasts": rows}
