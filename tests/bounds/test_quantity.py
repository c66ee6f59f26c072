import numpy as np
import pandas as pd
import pytest

from visctx.bounds import context_bound, quantity_bound, simulate
from visctx.errors import InputError

SITE = np.repeat(np.arange(20), 15)
QUANTITIES = {
    "score": lambda scores, rng: (scores, None),
    "score and noise": lambda scores, rng: (scores + rng.normal(0, 0.3, 300), None),
    "coin": lambda scores, rng: (rng.random(300) < 0.3, None),
    "per site": lambda scores, rng: (rng.random(20)[SITE], SITE),
    "alike in a site": lambda scores, rng: (rng.random(20)[SITE] + rng.random(300) / 5, SITE),
}


@pytest.mark.parametrize("name", QUANTITIES)
def test_an_uninformative_quantity_is_significant_no_more_often_than_chance(name):
    significant = []
    for seed in range(120):
        rng = np.random.default_rng([7, seed])
        is_tp = rng.random(300) < (rng.beta(1, 2, 20)[SITE] if "site" in name else 0.3)
        scores = 2.5 * is_tp + rng.normal(size=300)
        values, groups = QUANTITIES[name](scores, rng)
        found = quantity_bound(
            scores, is_tp, is_tp.sum(), values, groups=groups, permutations=19, seed=seed
        )
        significant.append(found.p_value <= 0.05)
    assert np.mean(significant) <= 0.1


@pytest.mark.parametrize("groups", [None, np.arange(900) // 3])
def test_an_informative_quantity_is_significant_whatever_its_sign(groups):
    rng = np.random.default_rng(0)
    is_tp = rng.random(900) < 0.4
    scores, values = is_tp + rng.normal(size=(2, 900))
    up, down = (quantity_bound(scores, is_tp, 400, v, groups=groups) for v in (values, -values))
    assert up.p_value == down.p_value == 0.01
    assert up.bound == pytest.approx(down.bound, abs=0.3)
    assert up.gain_beyond_chance > 2


def test_cells_hold_equally_many_true_positives_and_the_tp_labels_are_perfect():
    is_tp = np.arange(60) % 2 == 0
    options = {"bins": 1, "permutations": 0}
    split = quantity_bound(np.ones(60), is_tp, 30, np.arange(60), context_bins=3, **options)
    assert split.cells.tp.ravel().tolist() == [10, 10, 10]
    perfect = quantity_bound(np.ones(60), is_tp, 30, is_tp, **options)
    assert (perfect.baseline, perfect.bound, perfect.chance) == (50, 100, None)
    assert quantity_bound(np.ones(60), is_tp, 30, np.ones(60)).search_gain == 0


@pytest.fixture
def scene():
    return simulate(60, 2)


def bounds(scene, context):
    rows = context_bound(*scene, context=context, permutations=3).classes
    return [(row.best.relation, row.best.bound, row.best.chance) for row in rows]


def test_a_table_per_detection_joins_in_any_order_and_with_rounded_boxes(scene, tmp_path):
    values = np.random.default_rng(0).random(len(scene[1]))
    table = (
        scene[1].to_pandas().iloc[:, :7].round().assign(blur=values).sample(frac=1, random_state=0)
    )
    table.to_csv(tmp_path / "c.csv")
    assert bounds(scene, tmp_path / "c.csv") == bounds(scene, {"blur": values})

    for broken, message in ((table[1:], "no row for 1"), (table.assign(xmin=-9), "line 2: no det")):
        broken.to_csv(tmp_path / "c.csv")
        with pytest.raises(InputError, match=message):
            bounds(scene, tmp_path / "c.csv")


def test_a_table_per_image_may_hold_two_words(scene, tmp_path):
    night = np.arange(60) % 3 == 0
    table = pd.DataFrame({"image": range(60), "light": np.where(night, "night", "day")})
    table["remarks"] = ["checked"] + [""] * 59
    table.to_csv(tmp_path / "c.csv", index=False)
    assert bounds(scene, tmp_path / "c.csv") == bounds(scene, {"light": night[scene[1].image]})

    table.assign(image=range(1, 61)).to_csv(tmp_path / "c.csv", index=False)
    with pytest.raises(InputError, match="line 61: the image is not in the ground truth"):
        bounds(scene, tmp_path / "c.csv")


def test_size_is_built_in_and_the_best_of_several_quantities_wins():
    truth, found = simulate(300, 1)
    small = truth.select(truth.area < np.median(truth.area))
    row = context_bound(small, found, context=["aspect", "size"], permutations=19).classes[0]
    assert (row.best.relation, row.best.p_value) == ("size", 0.05)
    assert row.best.chance >= max(finding.chance for finding in row.quantities.values())
