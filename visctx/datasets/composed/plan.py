"""Choose the items and backgrounds of a composed database, and cross them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from visctx import progress
from visctx.annotations.boxes import Boxes
from visctx.backend.threads import ordered_map
from visctx.datasets.composed.backgrounds import Background, FreeSpace, sides_to_try
from visctx.datasets.composed.compositor import VIEWS, save_parts
from visctx.datasets.composed.cutouts import MIN_SIDE, Cutout, cut_out
from visctx.datasets.decoding import most_decoding_bytes
from visctx.datasets.design import FLAT_COLOURS, Member, cross, flat_backgrounds, stream
from visctx.datasets.samples import Samples
from visctx.datasets.stage import WIDTH
from visctx.datasets.windows import BOX_SIDE
from visctx.errors import InputError, check_count, some
from visctx.metrics.folds import assign_parts

logger = logging.getLogger(__name__)

_IMAGES_SEARCHED = 60  # for backgrounds, per class and half of the split
_CANDIDATES_PER_BACKGROUND = 3
_COPIES_OF_AN_IMAGE = 5  # in memory while a background is sought in it
_OUT_OF_SCALE = 1.5  # a background that is enlarged this much more than its objects gets a notice
_USABLE_OBJECTS = (
    f"masked objects in two or more groups of images, at least {MIN_SIDE} pixels long and clear "
    "of the image's edge"
)

Part = TypeVar("Part", Cutout, Background)


@dataclass(frozen=True)
class ComposeRecipe:
    seed: int = 0
    items: int = 24  # at most, per class; half of them learned
    backgrounds: int = 12  # per class: half flat colours and half real ones
    views: int = 2  # quarter turns, and from the fifth on mirrored
    leave_out: tuple[str, ...] = ()  # classes; backgrounds still avoid their objects
    no_ground_from: tuple[str, ...] = ()  # names of images, whose groups give no background

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**32 - 1)
        check_count("items", self.items, 2, 1000, step=2)
        check_count("backgrounds", self.backgrounds, 4, 2 * len(FLAT_COLOURS), step=4)
        check_count("views", self.views, 1, VIEWS)
        for field in ("leave_out", "no_ground_from"):
            names = getattr(self, field)
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(names))


def compose(
    samples: Samples, folder: Path | str, recipe: ComposeRecipe, jobs: int | None = None
) -> pd.DataFrame:
    """Write cut-outs and backgrounds into `folder`, for `Compositor`, and return the manifest.

    Each group of images is either learned or new, for its objects and its backgrounds alike.
    """
    chooser = _Chooser(samples.take(np.argsort(samples.boxes.image, kind="stable")), recipe, jobs)
    with progress.task("Composing", 2 * len(chooser.classes)) as advance:
        items = chooser.items(advance)
        real = chooser.backgrounds(items, advance)

    def members(parts: Mapping[str, Part]) -> list[Member]:
        groups = [chooser.group_of[part.image] for part in parts.values()]
        return [Member(name, groups[k], learned=k % 2 == 0) for k, name in enumerate(parts)]

    flats = flat_backgrounds(recipe.backgrounds // 2)
    tables, all_items, all_backgrounds = [], dict[str, Cutout](), dict[str, Background]()
    for label in sorted(real or items):
        own = {f"{label}-{k:02d}": item for k, item in enumerate(items[label], 1)}
        backgrounds = {f"{label}-ground-{k}": b for k, b in enumerate(real.get(label, ()), 1)}
        tables.append(cross(label, members(own), members(backgrounds) + flats, range(recipe.views)))
        all_items |= own
        all_backgrounds |= backgrounds
    save_parts(Path(folder), all_items, all_backgrounds, chooser.image_names, jobs)
    return pd.concat(tables, ignore_index=True)


class _Chooser:
    """Chooses each class's parts. Its lists hold learned and new parts by turns."""

    def __init__(self, samples: Samples, recipe: ComposeRecipe, jobs: int | None) -> None:
        self.samples, self.recipe, boxes = samples, recipe, samples.boxes
        each = _COPIES_OF_AN_IMAGE * most_decoding_bytes(set(samples.images))
        self._map: Callable[..., Iterator] = partial(ordered_map, jobs=jobs, bytes_each=each)
        # Only the last folder is named, so that the record holds no path of this machine.
        self.image_names = [f"{p.parent.name}/{p.name}" for p in map(Path, boxes.image_names)]
        self.group_of = dict(zip(boxes.image.tolist(), map(str, boxes.groups), strict=True))
        self.classes = _learned_and_new(boxes, recipe)
        self.barred_groups: set[str] = set()
        for name in recipe.no_ground_from:
            named = [k for k, own in enumerate(self.image_names) if f"/{own}".endswith(f"/{name}")]
            if not named:
                known = some(self.image_names, 2)
                raise InputError(f"There is no image {name!r}. Their names are {known}.")
            self.barred_groups |= {self.group_of[image] for image in named}

    def items(self, advance: Callable[[int], None]) -> dict[str, list[Cutout]]:
        """Return the cut-outs of each class that has usable objects."""
        items, wanted = {}, self.recipe.items
        for label, own in zip(self.classes, self._map(self._items_of, self.classes), strict=True):
            items[label] = own
            advance(1)

        lacking = [label for label in items if not items[label]]
        if len(items) - len(lacking) < 2:
            detail = f" These have too few: {some(lacking)}." if lacking else ""
            raise InputError(f"Composing needs two classes, each with {_USABLE_OBJECTS}.{detail}")
        if lacking:
            logger.warning(f"Leaving out {some(lacking)}: a class needs {_USABLE_OBJECTS}.")
        if few := [f"{name} ({len(own)})" for name, own in items.items() if 0 < len(own) < wanted]:
            logger.info(f"Fewer than {wanted} items are usable for {some(few)}.")
        return {label: own for label, own in items.items() if own}

    def _items_of(self, label: str) -> list[Cutout]:
        found = []
        for half, rows in enumerate(self.classes[label]):
            objects = [(self.group_of[self.samples.boxes.image[row]], row) for row in rows]
            shuffled = _by_turns(objects, stream(self.recipe.seed, label, half))
            cutouts = filter(None, (cut_out(self.samples, row) for row in shuffled))
            found.append(list(islice(cutouts, self.recipe.items // 2)))
        return _alternate(*found)

    def backgrounds(
        self, items: Mapping[str, list[Cutout]], advance: Callable[[int], None]
    ) -> dict[str, list[Background]]:
        """Return the backgrounds of the classes that have enough, or nothing if under two have."""
        free_space, count = cache(partial(FreeSpace, self.samples)), self.recipe.backgrounds // 4
        chosen, enlarged, used = {}, [], set(self.barred_groups)
        boxes, group_of = self.samples.boxes, self.group_of
        # A group gives one background in all, so the classes with the fewest groups choose first.
        for label in sorted(items, key=lambda name: len(set(boxes.groups[boxes.labels == name]))):
            spaces = []
            for half, rows in enumerate(self.classes[label]):
                images = np.unique(boxes.image[rows]).tolist()
                unused = [(group_of[k], k) for k in images if group_of[k] not in used]
                shuffled = _by_turns(unused, stream(self.recipe.seed, "ground", label, half))
                spaces.append(list(self._map(free_space, islice(shuffled, _IMAGES_SEARCHED))))
            corners = np.array([item.box for item in items[label]])
            size = float(np.median((corners[:, 2:] - corners[:, :2]).max(axis=1)))
            for side in sides_to_try(size):
                best_of = partial(self._best_of, label=label, side=side, n=count)
                found = _alternate(*self._map(best_of, spaces))
                if len(found) == 2 * count:
                    chosen[label] = found
                    used |= {group_of[background.image] for background in found}
                    if (excess := (WIDTH / side) / (BOX_SIDE / size)) > _OUT_OF_SCALE:
                        enlarged.append(f"{label} ({excess:.1f} times)")
                    break
            advance(1)

        need = f"a background clear of objects in {count} learned and {count} new groups of images"
        if len(chosen) < 2:
            logger.warning(f"Using flat colours only: fewer than two classes have {need}.")
            return {}
        if lacking := sorted(items.keys() - chosen.keys()):
            fix = " A lower --backgrounds needs fewer groups." if count > 1 else ""
            logger.warning(f"Leaving out {some(lacking)}: a class needs {need}.{fix}")
        if enlarged:
            names = some(sorted(enlarged), 10)
            logger.info(f"Backgrounds are scarce, and enlarged more than the objects, for {names}.")
        return chosen

    def _best_of(self, spaces: list[FreeSpace], label: str, side: int, n: int) -> list[Background]:
        """Return up to `n` backgrounds of `side` pixels for a class, each from another group."""
        roomy = [space for space in spaces if len(space.clear_corners(side))]
        found: dict[str, Background] = {}
        for space in roomy if len(roomy) >= n else ():
            group = self.group_of[space.image]
            if group not in found and (background := space.best_background(label, side)):
                found[group] = background
                if len(found) == _CANDIDATES_PER_BACKGROUND * n:
                    break
        return sorted(found.values(), key=lambda background: background.cost)[:n]


def _learned_and_new(boxes: Boxes, recipe: ComposeRecipe) -> dict[str, list[np.ndarray]]:
    """Split the groups in two. Return each class's rows of learned objects, and of new ones."""
    labels, groups = boxes.labels, boxes.groups.astype(str)
    known = sorted(set(labels))
    if unknown := sorted(set(recipe.leave_out) - set(known)):
        raise InputError(f"There is no class {some(unknown)} to leave out. Try {some(known, 12)}.")
    # A class counts once per group. Classes that are left out take part, so that the others are
    # split in the same way with and without them.
    pair_labels, pair_groups = zip(*sorted(set(zip(labels, groups, strict=True))), strict=True)
    halves = assign_parts(pair_labels, pair_groups, (0.5, 0.5), recipe.seed)
    learned = np.isin(groups, np.array(pair_groups)[halves == 0])
    kept = [name for name in known if name not in recipe.leave_out]
    return {c: [np.flatnonzero((labels == c) & half) for half in (learned, ~learned)] for c in kept}


def _alternate(learned: Sequence[Part], new: Sequence[Part]) -> list[Part]:
    return list(chain.from_iterable(zip(learned, new, strict=False)))


def _by_turns(pairs: Sequence[tuple[str, int]], rng: np.random.Generator) -> Iterator[int]:
    """Shuffle (group, number) pairs so that every group has a turn before any has a second."""
    groups: dict[str, list[int]] = {}
    for k in rng.permutation(len(pairs)):
        groups.setdefault(pairs[k][0], []).append(pairs[k][1])
    queues = list(groups.values())
    for turn in zip_longest(*(queues[k] for k in rng.permutation(len(queues)))):
        yield from (number for number in turn if number is not None)
