"""What a database is composed from."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TypeVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Annotation:
    label: str
    box: Sequence[float]  # xmin, ymin, xmax, ymax; NaN stands for the whole image
    mask: Callable[[], np.ndarray] | None = None  # gives a boolean array of the image's size


@dataclass(frozen=True, eq=False)
class Photograph:
    load: Callable[[], np.ndarray]  # gives uint8 RGB
    group: str
    objects: Sequence[Annotation]  # all of them, with a mask or not: ground must avoid each one
    name: str = "a photograph"  # for messages, and the record of where each part comes from


T = TypeVar("T")


def by_turns(things: Iterable[tuple[str, T]], rng: np.random.Generator) -> Iterator[T]:
    """Shuffle (group, thing) pairs so that every group has a turn before any has a second."""
    pairs = list(things)
    groups: dict[str, list[T]] = {}
    for k in rng.permutation(len(pairs)):
        groups.setdefault(pairs[k][0], []).append(pairs[k][1])
    queues = list(groups.values())
    for turn in zip_longest(*(queues[k] for k in rng.permutation(len(queues)))):
        yield from (thing for thing in turn if thing is not None)
