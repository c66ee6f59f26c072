"""The default permutation test, which goes on while a class is undecided."""

import numpy as np
import pytest

from visctx.bounds import context_bound, simulate
from visctx.bounds.chance import Draws, draws_needed


@pytest.fixture(scope="module")
def scene():
    return simulate(200, 12, objects=4, strays=4, planted=1)


def test_a_class_goes_on_until_it_can_be_significant_among_many(scene):
    default, fixed = (context_bound(*scene, permutations=n) for n in (None, 99))

    assert fixed.summary()["passing"] == 0
    assert {row.name for row in default.classes if row.best.is_significant} == {"cup", "plate"}
    assert default.settings["max_permutations"] == 239
    assert {row.best.permutations for row in fixed.classes} == {99}
    assert {99, 239} <= {row.best.permutations for row in default.classes}
    assert [row.best.chance for row in default.classes] == [r.best.chance for r in fixed.classes]
    assert default.to_dict() == context_bound(*scene, jobs=3).to_dict()


def test_a_quantity_goes_on_too(scene):
    truth, found = scene
    on_object = (np.abs(found.xyxy[:, None] - truth.xyxy).max(axis=2) < 12).any(axis=1)

    result = context_bound(truth, found, context={"hint": on_object & (found.label == 1)})

    significant = [row for row in result.classes if row.best.is_significant]
    assert [(row.name, row.best.p_value) for row in significant] == [("plate", 1 / 240)]


@pytest.mark.parametrize("broken_off_at", [149, 399])
def test_p_values_stay_valid_under_early_stopping(broken_off_at):
    draws, values = Draws.of(None, 20), np.random.default_rng(0).random((20_000, 1 + broken_off_at))

    p_values = np.array([draws.test(row[0], row[1:])[1] for row in values])

    for level in (0.01, 0.05, 0.1, 0.2, 0.5):
        error = 3 * np.sqrt(level * (1 - level) / len(values))
        assert level - 0.007 - error <= (p_values <= level).mean() <= level + error


def test_the_more_classes_are_significant_the_fewer_permutations_each_needs():
    assert draws_needed(np.ones(79)) > 1599
    assert draws_needed(np.repeat([0.01, 1], [47, 32])) == pytest.approx(400)
