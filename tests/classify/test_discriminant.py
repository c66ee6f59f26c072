"""The classifier of the preset `deep`, on planted features."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from visctx.classify.context_search import fit_with_context
from visctx.classify.discriminant import Moments, Sums, solve
from visctx.metrics.accuracy import calibration_error


def block(labels, strength, seed, width=20):
    """Noise around a mean that depends on the label. The means are the same for every seed."""
    means = np.random.default_rng(width).normal(size=(10, width))
    noise = np.random.default_rng([seed, width]).normal(size=(len(labels), width))
    return (5 + strength * means[labels] + noise).astype(np.float32)


def test_two_classes_get_fishers_direction_from_sums_of_parts():
    labels, weights = np.arange(200) % 2, np.ones(2)
    values = block(labels, 0.3, 0) @ np.tril(np.ones((20, 20), np.float32))
    values -= values.mean(axis=0)
    parts = [Sums.of(values[rows], labels[rows], weights) for rows in (slice(70), slice(70, None))]

    coefficients, _ = solve(Moments.of(parts, weights), np.zeros(20))

    fisher = LinearDiscriminantAnalysis().fit(values, labels).coef_[0]
    np.testing.assert_allclose(
        coefficients[:, 1] / np.linalg.norm(coefficients[:, 1]),
        fisher / np.linalg.norm(fisher),
        atol=1e-3,
    )


def test_context_that_decides_between_look_alikes_is_used_and_noise_is_not():
    labels = np.arange(400) % 4

    def blocks(seed):
        noise = block(labels, 0, seed, width=200)
        return [block(labels // 2, 1, seed), block(labels % 2, 1, seed, width=21), noise]

    fit = fit_with_context(blocks(0), labels, np.arange(400) // 4)

    assert fit.setting.weights[1] > 0 and fit.setting.weights[2] == 0
    new = np.hstack(blocks(1))
    assert (fit.with_context.probabilities(new).argmax(axis=1) == labels).mean() > 0.95
    assert (fit.object_alone.probabilities(new).argmax(axis=1) == labels).mean() < 0.6
    assert (fit.predicted_with_context == labels).mean() > 0.95
    assert (fit.predicted_alone == labels).mean() < 0.6


def test_the_nested_estimate_is_at_chance_when_only_groups_can_be_recognised():
    accuracies = []
    for seed in range(12):
        groups = np.arange(60) // 2
        rng, labels = np.random.default_rng(seed), groups % 2
        blocks = [rng.normal(size=(30, 15)).astype("f4")[groups] for _ in range(2)]
        fit = fit_with_context(blocks, labels, groups, seed=seed)
        accuracies.append((fit.predicted_with_context == labels).mean())

    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.06)


def test_probabilities_are_calibrated_for_unequal_classes():
    rng, shares = np.random.default_rng(0), [0.6, 0.1, 0.1, 0.1, 0.1]
    labels, new = (rng.choice(5, count, p=shares) for count in (2000, 10_000))

    fit = fit_with_context([block(labels, 0.45, 0)], labels, np.arange(2000))

    probabilities = fit.with_context.probabilities(block(new, 0.45, 1))
    assert 0.6 < (probabilities.argmax(axis=1) == new).mean() < 0.85
    assert calibration_error(probabilities, new) < 3


@pytest.mark.parametrize("groups", [[0] * 6, [0, 1, 2] * 2, [0, 0, 0, 1, 1, 1], range(6)])
def test_very_few_rows_and_groups_of_wide_blocks_are_learned(groups):
    labels = np.arange(6) % 3
    blocks = [block(labels, 2, 0, width=900), np.ones((6, 10), np.float32)]

    fit = fit_with_context(blocks, labels, np.array(groups))

    assert (fit.with_context.probabilities(np.hstack(blocks)).argmax(axis=1) == labels).all()
