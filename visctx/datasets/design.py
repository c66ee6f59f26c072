"""The design of Marat & Itti's database: items x backgrounds x views, in four splits."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from visctx.annotations.splits import ALL_NEW, LEARNED_BACKGROUND, LEARNED_ITEM, TRAIN

CONTEXT, UNIFORM = "context", "uniform"

# Learned and new colours alternate. Each side has a light, a middling and a dark one.
FLAT_COLOURS = {
    "flat-green": (88, 150, 92),
    "flat-blue": (84, 128, 190),
    "flat-white": (226, 224, 218),
    "flat-yellow": (226, 204, 110),
    "flat-red": (156, 62, 58),
    "flat-grey": (88, 90, 94),
}

COLUMNS = ("label", "item", "background", "background_kind", "view", "group", "split")

# The split of a row, by whether its item and its background are learned.
_SPLIT_BY_LEARNED = {
    (True, True): TRAIN,
    (True, False): LEARNED_ITEM,
    (False, True): LEARNED_BACKGROUND,
    (False, False): ALL_NEW,
}


def split_of(item_learned: Iterable[bool], background_learned: Iterable[bool]) -> list[str]:
    """Name the split of each row."""
    return [_SPLIT_BY_LEARNED[row] for row in zip(item_learned, background_learned, strict=True)]


@dataclass(frozen=True)
class Member:
    """An item or a background, with the group that it comes from and whether it is learned."""

    name: str
    group: str
    learned: bool


def flat_backgrounds(count: int) -> list[Member]:
    return [Member(name, name, k % 2 == 0) for k, name in enumerate(list(FLAT_COLOURS)[:count])]


def cross(
    label: str, items: Sequence[Member], backgrounds: Sequence[Member], views: Iterable[int]
) -> pd.DataFrame:
    """Return one class's rows, ordered by view, item and background to suit a stage's caches."""
    rows = [
        {
            "label": label,
            "item": item.name,
            "background": background.name,
            "background_kind": UNIFORM if background.name in FLAT_COLOURS else CONTEXT,
            "view": view,
            "group": item.group,
            "split": _SPLIT_BY_LEARNED[item.learned, background.learned],
            "background_group": background.group,
        }
        for view, item, background in product(views, items, backgrounds)
    ]
    return pd.DataFrame(rows)


def stream(seed: int, *names: object) -> np.random.Generator:
    """Return a random generator of its own for each name, so that the order of draws is free."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])
