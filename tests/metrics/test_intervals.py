"""The interval of the mean class accuracy covers the truth, however few groups a class has."""

import numpy as np
import pytest

from visctx.metrics import intervals

SCENARIOS = {
    "a rare class": lambda groups: [(0.98, 20), (0.6, groups)],
    "one of ten": lambda groups: [(0.97, 15)] * 9 + [(0.4, groups)],
    "all classes": lambda groups: [(0.9, groups)] * 5,
}


def interval_of(hits, labels, groups):
    resampled = intervals.resampled_means(100.0 * hits, labels, groups, seed=0)
    return intervals.accuracy_interval(hits, labels, groups, resampled)


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("groups", [1, 3, 10])
def test_coverage(scenario, groups, monkeypatch):
    """Groups have one to eight rows, which go together. Prints the coverage and the mean width."""
    monkeypatch.setattr(intervals, "RESAMPLES", 100)
    accuracy, counts = np.transpose(SCENARIOS[scenario](groups))
    label = np.repeat(np.arange(len(counts)), counts.astype(int))
    rng, ends = np.random.default_rng(groups), []
    for _ in range(300):
        group = np.repeat(np.arange(len(label)), rng.integers(1, 9, len(label)))
        ease = rng.beta(accuracy[label] / 2, (1 - accuracy[label]) / 2)
        ends.append(interval_of(rng.random(len(group)) < ease[group], label[group], group))

    low, high = np.transpose(ends)
    coverage = np.mean((low <= 100 * accuracy.mean()) & (100 * accuracy.mean() <= high))
    print(f"{scenario}, {groups} groups: {coverage:.1%}, width {np.mean(high - low):.0f}")
    assert coverage >= 0.93


def test_many_groups_give_the_binomial_width():
    hits, labels = np.arange(2000) % 10 < 7, np.arange(2000) // 500

    low, high = interval_of(hits, labels, np.arange(2000))

    assert high - low == pytest.approx(100 * 2 * 1.96 * np.sqrt(0.21 / 2000), rel=0.08)


def test_an_interval_is_wide_when_the_only_row_of_a_class_is_right():
    labels = np.repeat([0, 1], [20, 1])

    low, high = interval_of(np.ones(21, bool), labels, np.arange(21))

    assert low < 55 and high == pytest.approx(100)
