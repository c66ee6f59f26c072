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
from visctx.datasets.composed.backgrounds import Background, FreeSpace, sides_to_try
from visctx.datasets.composed.compositor import VIEWS, save_parts
from visctx.datasets.composed.cutouts import MIN_SIDE, Cutout, cut_out
from visctx.datasets.design import FLAT_COLOURS, Member, cross, flat_backgrounds, stream
from visctx.datasets.samples import Samples
from visctx.datasets.stage import WIDTH
from visctx.datasets.windows import BOX_SIDE
from visctx.errors import InputError, check_count, some
from visctx.metrics.folds import assign_parts

logger = logging.getLogger(__name__)

_IMAGES_SEARCHED = 60  # for backgrounds, per class and half of the split
_CANDIDATES_PER_BACKGROUND = 3
_OUT_OF_SCALE = 1.5  # a background that is enlarged this much more than its objects gets a notice

Part = TypeVar("Part", Cutout, Background)
Halves = tuple[np.ndarray, np.ndarray]  # the rows of a class's learned objects, and of its new ones


@dataclass(frozen=True)
class ComposeRecipe:
    seed: int = 0
    items: int = 24  # at most, per class; half of them learned
    backgrounds: int = 12  # per class: half flat colours and half real ones
    views: int = 2  # quarter turns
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


def compose(samples: Samples, folder: Path | str, recipe: ComposeRecipe) -> pd.DataFrame:
    """Write cut-outs and backgrounds into `folder`, for `Compositor`, and return the manifest.

    Each group of images is either learned or new, for its objects and its backgrounds alike.
    """
    samples = samples.take(np.argsort(samples.boxes.image, kind="stable"))
    boxes = samples.boxes
    # Only the last folder is named, so that the record holds no path of this machine.
    names = [f"{path.parent.name}/{path.name}" for path in map(Path, boxes.image_names)]
    group_of = dict(zip(boxes.image.tolist(), map(str, boxes.groups), strict=True))
    classes = _learned_and_new(boxes, recipe)
    barred = {group_of[k] for name in recipe.no_ground_from for k in _images_named(name, names)}
    with progress.task("Composing", 2 * len(classes)) as advance:
        items = _choose_items(samples, classes, group_of, recipe, advance)
        classes = {label: classes[label] for label in items}
        real = _choose_backgrounds(samples, classes, items, group_of, barred, recipe, advance)

    def members(parts: Mapping[str, Part]) -> list[Member]:
        return [
            Member(name, group_of[part.image], learned=k % 2 == 0)
            for k, (name, part) in enumerate(parts.items())
        ]

    flats = flat_backgrounds(recipe.backgrounds // 2)
    tables, all_items, all_backgrounds = [], dict[str, Cutout](), dict[str, Background]()
    for label in sorted(real or items):
        own = {f"{label}-{k:02d}": item for k, item in enumerate(items[label], 1)}
        backgrounds = {f"{label}-ground-{k}": b for k, b in enumerate(real.get(label, ()), 1)}
        tables.append(cross(label, members(own), members(backgrounds) + flats, range(recipe.views)))
        all_items |= own
        all_backgrounds |= backgrounds
    save_parts(Path(folder), all_items, all_backgrounds, names)
    return pd.concat(tables, ignore_index=True)


def _images_named(name: str, image_names: Sequence[str]) -> list[int]:
    """Return the numbers of the images that have this name, with or without their folder."""
    found = [k for k, known in enumerate(image_names) if f"/{known}".endswith(f"/{name}")]
    if not found:
        raise InputError(f"There is no image {name!r}. Their names are {some(image_names, 2)}.")
    return found


def _learned_and_new(boxes: Boxes, recipe: ComposeRecipe) -> dict[str, Halves]:
    """Split the groups in two, and return each class's rows in either half."""
    labels, groups = boxes.labels, boxes.groups.astype(str)
    classes = sorted(set(labels))
    if unknown := sorted(set(recipe.leave_out) - set(classes)):
        raise InputError(
            f"There is no class {some(unknown)} to leave out. Try {some(classes, 12)}."
        )
    # A class counts once per group. Classes that are left out take part, so that the others are
    # split in the same way with and without them.
    pair_labels, pair_groups = zip(*sorted(set(zip(labels, groups, strict=True))), strict=True)
    halves = assign_parts(pair_labels, pair_groups, (0.5, 0.5), recipe.seed)
    learned = np.isin(groups, np.array(pair_groups)[halves == 0])
    return {
        name: (
            np.flatnonzero((labels == name) & learned),
            np.flatnonzero((labels == name) & ~learned),
        )
        for name in classes
        if name not in recipe.leave_out
    }


def _choose_items(
    samples: Samples,
    classes: Mapping[str, Halves],
    group_of: Mapping[int, str],
    recipe: ComposeRecipe,
    advance: Callable[[int], None],
) -> dict[str, list[Cutout]]:
    """Return the cut-outs of each class that has usable objects, learned and new by turns."""
    items = {}
    for label, halves in classes.items():
        found = []
        for half, rows in enumerate(halves):
            objects = [(group_of[samples.boxes.image[row]], row) for row in rows]
            shuffled = _by_turns(objects, stream(recipe.seed, label, half))
            cutouts = filter(None, (cut_out(samples, row) for row in shuffled))
            found.append(list(islice(cutouts, recipe.items // 2)))
        items[label] = _alternate(*found)
        advance(1)

    need = (
        f"masked objects in two or more groups of images, at least {MIN_SIDE} pixels long "
        "and clear of the image's edge"
    )
    lacking = [label for label in items if not items[label]]
    if len(items) - len(lacking) < 2:
        detail = f" These have too few: {some(lacking)}." if lacking else ""
        raise InputError(f"Composing needs two classes, each with {need}.{detail}")
    if lacking:
        logger.warning("Leaving out %s: a class needs %s.", some(lacking), need)
    if few := [f"{c} ({len(own)})" for c, own in items.items() if 0 < len(own) < recipe.items]:
        logger.info("Fewer than %d items are usable for %s.", recipe.items, some(few))
    return {label: own for label, own in items.items() if own}


def _choose_backgrounds(
    samples: Samples,
    classes: Mapping[str, Halves],
    items: Mapping[str, list[Cutout]],
    group_of: Mapping[int, str],
    barred: set[str],
    recipe: ComposeRecipe,
    advance: Callable[[int], None],
) -> dict[str, list[Background]]:
    """Return the backgrounds of the classes that have enough, or nothing if under two have."""
    free_space, count = cache(partial(FreeSpace, samples)), recipe.backgrounds // 4
    backgrounds, enlarged, used = {}, [], set(barred)
    groups = samples.boxes.groups
    # A group gives one background in all, so the classes with the fewest groups choose first.
    for label in sorted(classes, key=lambda name: len(set(groups[np.concatenate(classes[name])]))):
        spaces = []
        for half, rows in enumerate(classes[label]):
            images = np.unique(samples.boxes.image[rows]).tolist()
            unused = [(group_of[image], image) for image in images if group_of[image] not in used]
            shuffled = _by_turns(unused, stream(recipe.seed, "ground", label, half))
            spaces.append([free_space(image) for image in islice(shuffled, _IMAGES_SEARCHED)])
        boxes = np.array([item.box for item in items[label]])
        size = float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)))
        for side in sides_to_try(size):
            found = _alternate(*(_best_of(own, group_of, label, side, count) for own in spaces))
            if len(found) == 2 * count:
                backgrounds[label] = found
                used |= {group_of[background.image] for background in found}
                if (excess := (WIDTH / side) / (BOX_SIDE / size)) > _OUT_OF_SCALE:
                    enlarged.append(f"{label} ({excess:.1f} times)")
                break
        advance(1)

    need = f"a background clear of objects in {count} learned and {count} new groups of images"
    if len(backgrounds) < 2:
        logger.warning("Using flat colours only: fewer than two classes have %s.", need)
        return {}
    if lacking := sorted(classes.keys() - backgrounds.keys()):
        logger.warning(
            "Leaving out %s: a class needs %s. Fewer backgrounds need fewer.", some(lacking), need
        )
    if enlarged:
        logger.info(
            "Clear background is scarce, so it is enlarged more than the objects for %s.",
            some(sorted(enlarged), 10),
        )
    return backgrounds


def _best_of(
    spaces: list[FreeSpace], group_of: Mapping[int, str], label: str, side: int, count: int
) -> list[Background]:
    """Return up to `count` backgrounds of `side` pixels for a class, each from another group."""
    roomy = [space for space in spaces if len(space.clear_corners(side))]
    if len(roomy) < count:
        return []
    found: dict[str, Background] = {}
    for space in roomy:
        group = group_of[space.image]
        if group not in found and (background := space.best_background(label, side)):
            found[group] = background
            if len(found) == _CANDIDATES_PER_BACKGROUND * count:
                break
    return sorted(found.values(), key=lambda background: background.cost)[:count]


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
