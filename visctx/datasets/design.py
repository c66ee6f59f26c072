"""The design of Marat & Itti's database: items x backgrounds x views, in four splits."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import ALL_NEW, LEARNED_BACKGROUND, LEARNED_ITEM, TRAIN
from visctx.errors import InputError, some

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


def check_study(boxes: Boxes) -> None:
    """Refuse four splits in which a new item or a new background also occurs in training."""
    splits, columns = boxes.columns["split"], {**boxes.columns, "group": boxes.groups}
    new_in = {"item": LEARNED_BACKGROUND, "background": LEARNED_ITEM, "group": LEARNED_BACKGROUND}
    for column, split in new_in.items():
        learned = set(columns[column][splits == TRAIN])
        tested = set(columns[column][(splits == split) | (splits == ALL_NEW)])
        if both := sorted(learned & tested):
            raise InputError(
                f"{boxes.origin}: the {column} {some(both, 3)} is in 'train', and also in "
                f"'{split}' or '{ALL_NEW}', where it must be new. Correct or remove the splits."
            )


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
            "split": split_of(item.learned, background.learned),
            "background_group": background.group,
        }
        for view, item, background in product(views, items, backgrounds)
    ]
    return pd.DataFrame(rows)


def stream(seed: int, *names: object) -> np.random.Generator:
    """Return a random generator of its own for each name, so that the order of draws is free."""
    return np.random.default_rng([seed, *(zlib.crc32(str(name).encode()) for name in names)])


def background_groups(boxes: Boxes) -> np.ndarray:
    """Return each row's background in a study, or the group of images that it was cut from."""
    return boxes.columns.get("background_group", boxes.columns["background"])
