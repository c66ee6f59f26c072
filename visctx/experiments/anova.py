"""The paper's one-way F tests over draws, for comparison with its own.

Draws share their test images, so these overstate certainty. As the paper's degrees of freedom
imply, the one possible draw at p_context 0 and at 100 counts as often as there are draws.
"""

from itertools import product
from typing import Any

import numpy as np
from scipy import stats

from visctx.experiments.design import TestCondition, TrainingCondition
from visctx.experiments.scoring import Scores
from visctx.experiments.settings import FeatureSet, Settings

Level = tuple[list[FeatureSet], list[int]]  # the draws of these sets at these p_context, pooled


def _contrasts(settings: Settings) -> dict[str, list[Level]]:
    """Name the comparisons that the paper tests, as far as the settings have their levels."""
    every = list(settings.p_context)
    families = {tuple(settings.family(names)) for names in settings.sets if len(names) == 1}
    contrasts: dict[str, list[Level]] = {}
    for family in sorted(families, key=lambda family: settings.sets.index(family[0])):
        names = [single[0] for single in family]
        if len(family) > 1:
            contrasts[" against ".join(names)] = [([single], every) for single in family]
        for low, high in ((0, 100), (0, 10), (10, 100)):
            if low in every and high in every:
                label = f"p_context {low} against {high}: {', '.join(names)}"
                contrasts[label] = [(list(family), [low]), (list(family), [high])]
    if settings.combined:
        both, *singles = settings.trio
        for alone in (names for names in singles if names in settings.sets):
            label = f"{'+'.join(both)} against {'+'.join(alone)}"
            contrasts[label] = [([both], every), ([alone], every)]
    return contrasts


def f_tests(scores: Scores, settings: Settings, tests: list[TestCondition]) -> list[dict[str, Any]]:
    def pooled(level: Level, test: TestCondition) -> np.ndarray:
        draws = [scores.draws(TrainingCondition(*point), test) for point in product(*level)]
        values = np.concatenate([np.resize(accuracies, settings.draws) for accuracies in draws])
        return values.round(9)  # or rounding error would count as variance

    rows = []
    for name, levels in _contrasts(settings).items():
        for test in tests:
            samples = [pooled(level, test) for level in levels]
            between, within = len(samples) - 1, sum(map(len, samples)) - len(samples)
            ratio = p_value = None
            if any(np.ptp(sample) > 0 for sample in samples):
                # Where the means are equal, rounding can make SciPy's F negative and its p NaN.
                ratio = max(float(stats.f_oneway(*samples).statistic), 0.0)
                p_value = float(stats.f.sf(ratio, between, within))
            rows.append(
                {
                    "contrast": name,
                    "test_set": test.test_set,
                    "test_background": test.background,
                    "df_between": between,
                    "df_within": within,
                    "F": ratio,
                    "p_value": p_value,
                }
            )
    return rows
