"""The design of Marat & Itti's database: items x backgrounds x views, in four splits."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

TRAIN = "train"
ALL_NEW = "all-new"
LEARNED_ITEM = "learned-item"
LEARNED_BACKGROUND = "learned-background"
SPLITS = (TRAIN, ALL_NEW, LEARNED_ITEM, LEARNED_BACKGROUND)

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


def split_of(item_learned: ArrayLike, background_learned: ArrayLike) -> np.ndarray:
    """Name the split of each row from two boolean arrays."""
    names = np.array([[ALL_NEW, LEARNED_BACKGROUND], [LEARNED_ITEM, TRAIN]], dtype=object)
    return names[np.asarray(item_learned, dtype=int), np.asarray(background_learned, dtype=int)]


@dataclass(frozen=True)
class Member:
    """An item or a background, the group it comes from and its side of the splits."""

    name: str
    group: str
    learned: bool


def flat_backgrounds(count: int) -> list[Member]:
    return [Member(name, name, k % 2 == 0) for k, name in enumerate(list(FLAT_COLOURS)[:count])]


def cross(
    label: str, items: Sequence[Member], backgrounds: Sequence[Member], views: Iterable[int]
) -> pd.DataFrame:
    """Return one class's rows, ordered by view, item and background to suit a stage's caches."""
    cells = [(view, i, b) for view in views for i in items for b in backgrounds]
    return pd.DataFrame(
        {
            "label": label,
            "item": [i.name for _, i, _ in cells],
            "background": [b.name for _, _, b in cells],
            "background_kind": [UNIFORM if b.name in FLAT_COLOURS else CONTEXT for *_, b in cells],
            "view": [view for view, _, _ in cells],
            "group": [i.group for _, i, _ in cells],
            "split": split_of([c[1].learned for c in cells], [c[2].learned for c in cells]),
            "background_group": [b.group for _, _, b in cells],
        }
    )


def stream(seed: int, *names: object) -> np.random.Generator:
    """Return a generator of its own for each thing, so that the order of drawing cannot matter."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])
