from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from visctx.bounds import ap_bound, bin_ap
from visctx.bounds.cells import confidence_bins, split_aps
from visctx.bounds.chance import benjamini_hochberg, donors
from visctx.errors import InputError


def test_the_papers_three_bins():
    true, false = [277, 371, 69], [16, 955, 178]
    assert bin_ap(true, false, 717) == pytest.approx(60.93, abs=0.005)
    assert ap_bound(true, false, 717) == pytest.approx(62.57, abs=0.005)


COUNT = st.integers(0, 4) | st.integers(0, 400)


@settings(max_examples=150)
@given(st.lists(st.tuples(COUNT, COUNT), min_size=1, max_size=6))
def test_the_exact_order_equals_brute_force(cells):
    positives = sum(true for true, _ in cells) + 1
    best = max(bin_ap(*zip(*order, strict=True), positives) for order in permutations(cells))
    assert ap_bound(*zip(*cells, strict=True), positives) == pytest.approx(best, abs=1e-9)


def test_beyond_24_cells_swaps_improve_on_the_ratio_order_and_a_notice_says_so(caplog):
    true, false = [12] * 23 + [371, 69], [0] * 23 + [955, 178]
    swapped = bin_ap([12] * 23 + [69, 371], [0] * 23 + [178, 955], 716)
    assert ap_bound(true, false, 716) == pytest.approx(swapped)
    assert swapped > bin_ap(true, false, 716)
    assert "not proven best" in caplog.text


def test_the_ratio_order_takes_the_smaller_of_equal_cells_first():
    totals, holds = np.array([4, 0, 6, 6], np.int32), np.array([[0, 0, 5, 5]], np.int32)
    assert split_aps(holds, totals, 10)[0] == pytest.approx(bin_ap([4, 1, 5], [0, 1, 5], 10))


def test_equal_scores_share_the_bin_of_their_last_true_positive():
    scores, true = np.array([0.9, 0.8, 0.8, 0.8, 0.1]), np.array([0, 1, 0, 1, 1], bool)
    assert confidence_bins(scores, true, 3, 10).tolist() == [0, 6, 6, 6, 9]


@pytest.mark.parametrize("bad", [([1], [1, 2], 1), ([-1], [1], 1), ([3], [1], 2), ([0], [1], 0)])
def test_impossible_counts_are_refused(bad):
    with pytest.raises(InputError):
        ap_bound(*bad)


def test_adjusted_p_values_equal_scipys():
    p_values = np.random.default_rng(0).integers(1, 21, 30) / 20
    np.testing.assert_allclose(benjamini_hochberg(p_values), false_discovery_control(p_values))


def test_whole_groups_exchange_their_context():
    group = np.array([0, 1, 1, 2, 0, 2, 2, 2, 3])
    donor = donors(group, np.random.default_rng(0))
    exchanges = set(zip(group, group[donor], strict=True))
    assert len(exchanges) == len({other for _, other in exchanges}) == 4
    assert any(own != other for own, other in exchanges)
