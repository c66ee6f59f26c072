"""Verdicts and intervals, on planted outcomes."""

import numpy as np
import pytest
from scipy import stats

import visctx
from visctx import Settings
from visctx.experiments.anova import f_tests
from visctx.experiments.claims import Claims, verdict
from visctx.experiments.contrasts import parts_of_gain
from visctx.experiments.design import Design, TestCondition
from visctx.experiments.findings import findings
from visctx.experiments.plan import Plan
from visctx.experiments.runner import Outcome
from visctx.experiments.scoring import Scores
from visctx.metrics.intervals import crossed_weights, interval


def evenly_spread(count, rng):
    """Return numbers that cover 0 to 1 evenly, from a random start."""
    return (np.arange(count) * 0.6180339887 + rng.random()) % 1


@pytest.mark.parametrize(
    ("gain", "expected"), [(30, "holds"), (-30, "does not hold"), (0, "undecided")]
)
def test_planted_effects_get_their_verdicts(full, gain, expected):
    """Context adds `gain` points from 10 percent on, and so does each thing the paper favours."""
    settings, outcomes, rng = Settings(p_context=(0, 10, 100)), {}, np.random.default_rng(0)
    plan = Plan(full, settings)
    for training, test in {pair for name in settings.experiments for pair in plan.pairs(name)}:
        learned_map = (test.test_set, test.background) == ("learned-background", "context")
        favoured = {"hmax256": 0.3, "gist512": -0.3 if learned_map else 0.3, "hmax256+gist512": 0.6}
        effect = favoured.get("+".join(training.features), 0)
        effect += (training.p_context > 0) * (0.8 if test.background == "context" else -0.3)
        loss = 3 - gain / 12 if test.shift else 0
        truth = full.labels[full.rows(test)]
        wrong = (
            truth + rng.integers(1, 6 - gain // 10 * (len(training.features) - 1), len(truth))
        ) % 10
        hit = evenly_spread(len(truth), rng) < (50 + gain * effect - loss) / 100
        outcomes[training, test] = Outcome([np.where(hit, truth, wrong)])

    verdicts = [claim["verdict"] for claim in Claims(Scores(full, outcomes), settings).judge()]

    assert verdicts == [expected, "holds" if gain > 0 else "undecided", *[expected] * 6]


def planted_claims(design, *, collapsed_at=None):
    """Judge the claims where context adds 30 points, and one p_context may name a single class."""
    settings, outcomes, rng = Settings(p_context=(0, 10, 100)), {}, np.random.default_rng(0)
    for training, test in Plan(design, settings).pairs("p-context"):
        truth = design.labels[design.rows(test)]
        hit = evenly_spread(len(truth), rng) < 0.5 + 0.3 * (training.p_context > 0)
        predicted = np.where(hit, truth, (truth + 1) % len(design.classes))
        outcomes[training, test] = Outcome([predicted * (training.p_context != collapsed_at)])
    return Claims(Scores(design, outcomes), settings).judge()


def test_a_claim_that_rests_on_a_collapsed_classifier_is_not_testable(full):
    first, second, third, *_ = planted_claims(full, collapsed_at=0)

    assert planted_claims(full)[0]["verdict"] == "holds"
    assert first["verdict"] == second["verdict"] == "not testable"
    assert first["contrasts"][0]["low"] > 0 and "on flat colours" in first["reason"]
    assert third["verdict"] == "undecided"  # it uses only p_context 100


@pytest.mark.parametrize(
    ("size", "lacking"),
    [({"items": 2}, "items"), ({"classes": 3, "items": 6}, "items"), ({"backgrounds": 4}, "maps")],
)
def test_a_claim_on_too_few_items_is_not_testable(size, lacking, tmp_path):
    claim = planted_claims(Design(visctx.render_dataset(tmp_path, views=4, **size), 0))[0]

    assert claim["verdict"] == "not testable" and f"too few {lacking}" in claim["reason"]


def test_a_claim_on_a_share_that_cannot_be_drawn_is_not_testable(tmp_path):
    design = Design(visctx.render_dataset(tmp_path, items=4, backgrounds=8, views=1), 0)

    first, second, *_ = planted_claims(design)

    assert first["verdict"] != "not testable"
    assert second["verdict"] == "not testable" and "10 is really 0" in second["reason"]


def scores_with_hit_rates(design, experiment, settings, rate_of):
    """Plant outcomes in which each condition is right at its own rate, on rows drawn at random."""
    outcomes, rng = {}, np.random.default_rng(0)
    for training, test in Plan(design, settings).pairs(experiment):
        truth = design.labels[design.rows(test)]
        wrong = (truth + rng.integers(1, len(design.classes), len(truth))) % len(design.classes)
        hit = rng.random(len(truth)) < rate_of(training)
        outcomes[training, test] = Outcome([np.where(hit, truth, wrong)])
    return Scores(design, outcomes)


@pytest.mark.parametrize(
    ("rate", "claim", "reason"), [(1, 1, "no interval"), (0.99, 8, "fewer errors"), (0.8, 8, None)]
)
def test_a_claim_at_the_ceiling_is_not_testable(full, rate, claim, reason):
    scores = scores_with_hit_rates(full, "confusion", Settings(), lambda training: rate)

    judged = Claims(scores, Settings()).judge()[claim - 1]

    assert reason in judged["reason"] if reason else judged["verdict"] == "undecided"


@pytest.mark.parametrize(("views", "testable"), [(1, False), (2, True)])
def test_the_shuffled_control_needs_a_row_for_every_map(views, testable, tmp_path):
    design = Design(visctx.render_dataset(tmp_path, views=views), 0)
    scores = scores_with_hit_rates(design, "shuffled", Settings(), lambda training: 0.7)

    reason = parts_of_gain(scores, Settings())[0]["context_itself"]["not_testable"]

    assert reason is None if testable else "leaves maps out" in reason


def test_the_findings_state_no_gain_that_rests_on_a_collapsed_classifier(full):
    scores = scores_with_hit_rates(full, "shuffled", Settings(), lambda training: 0.7)
    for (training, _), outcome in scores.outcomes.items():
        outcome.predicted[0] *= training.p_context > 0
    parts = parts_of_gain(scores, Settings())

    said = findings(scores, {"shuffled": list(scores.outcomes)}, {"parts_of_gain": parts})

    assert parts[0]["collapsed"] == "trained_on_flat"
    assert "is not testable" in said[0] and "context itself gives" in said[2]


def test_equal_means_give_an_f_of_zero(full):
    settings, scores = Settings(features="gist256", p_context=(0, 100), draws=2), Scores(full, {})
    for seed in range(50):
        pair = np.random.default_rng(seed).integers(25, size=2) * 100 / 24 + [0, 100 / 3]
        scores.draws = lambda training, test, pair=pair: pair[:: 1 if training.p_context else -1]

        (row,) = f_tests(scores, settings, [TestCondition("all-new", "context")])

        assert row["F"] is None or (row["F"], row["p_value"]) == pytest.approx((0, 1), abs=1e-6)


def test_only_a_condition_that_was_not_run_leaves_a_claim_untested(full, monkeypatch):
    for features in ("gist256", "hmax256+gist512"):
        claims = Claims(Scores(full, {}), Settings(features=features))
        assert {claim["verdict"] for claim in claims.judge()} == {"not tested"}

    monkeypatch.setattr(claims.scores, "accuracy", lambda *_: {}["a fault in the code"])
    with pytest.raises(KeyError):
        claims.judge()


def test_one_failed_contrast_fails_a_claim():
    assert verdict([{"low": 1, "high": 2}, {"low": -2, "high": -1}]) == "does not hold"
    assert verdict([{"low": 1, "high": 2}, {"low": -2, "high": 1}]) == "undecided"


@pytest.mark.parametrize("spreads", [(1, 0, 0), (0, 1, 0), (1, 1, 0.5), (0, 0, 1)])
def test_intervals_cover_the_truth_with_five_items_and_three_backgrounds(spreads):
    """Items, backgrounds and their pairs vary in difficulty around a true accuracy of 50."""
    labels, items, backgrounds = np.indices((10, 5, 3)).reshape(3, -1)
    weights, rng, covered = (
        crossed_weights(labels, items, backgrounds, 0),
        np.random.default_rng(0),
        [],
    )
    for _ in range(1000):
        shapes = (10, 5, 1), (10, 1, 3), (10, 5, 3)
        ease = sum(
            spread * rng.normal(size=shape) for spread, shape in zip(spreads, shapes, strict=True)
        )
        low, high = interval(
            weights @ rng.binomial(24, stats.norm.cdf(ease.ravel())).astype("f4") / 36
        )
        covered.append(low <= 50 <= high)

    print(f"coverage {np.mean(covered):.1%} at {spreads}")
    assert np.mean(covered) >= 0.92
    assert np.mean(covered) < 0.99 or spreads == (0, 0, 1)
