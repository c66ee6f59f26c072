import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from visctx.backend.recent import Recent
from visctx.datasets.design import split_of
from visctx.datasets.stage import Sprite, composite, flat_background


def test_splits_are_named_as_in_the_paper():
    names = split_of([True, True, False, False], [True, False, True, False])

    assert names.tolist() == ["train", "learned-item", "learned-background", "all-new"]


def test_a_sprite_covers_and_shades_only_the_centre_of_a_copy():
    alpha, shadow = np.full((256, 256), 0.5, "f4"), np.full((256, 256), 0.2, "f4")
    sprite = Sprite(alpha[..., None] * np.float32([200, 0, 40]), alpha, shadow)

    frame = composite(flat_background((100, 100, 100)), sprite)

    assert (frame[232:488, 352:608] == (140, 40, 60)).all()
    frame[232:488, 352:608] = 100
    assert (frame == 100).all()
    assert (flat_background((100, 100, 100)) == 100).all()


def test_threads_that_ask_together_compute_once():
    calls, together = [], threading.Barrier(4)

    def slow(key):
        calls.append(key)
        threading.Event().wait(0.05)
        return key * 2

    def ask(_):
        together.wait()
        return recent(21)

    recent = Recent(slow, 2)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [42] * 4
    assert calls == [21]


def test_the_least_recent_result_is_dropped():
    calls = []
    recent = Recent(calls.append, 2)

    for key in "abacab":
        recent(key)

    assert calls == list("abcb")


def test_a_failure_is_not_remembered():
    divisors = [2, 0]
    recent = Recent(lambda key: key / divisors.pop(), 2)

    with pytest.raises(ZeroDivisionError):
        recent(8)
    assert recent(8) == 4
