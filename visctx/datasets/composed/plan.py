"""Choose the items and grounds of a composed database, and cross them."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from visctx import progress
from visctx.datasets.composed.backgrounds import Ground, Survey, sides_to_try
from visctx.datasets.composed.compositor import VIEWS, save_parts
from visctx.datasets.composed.cutouts import MIN_SIDE, Cutout, cut_out
from visctx.datasets.composed.sources import Photograph, by_turns
from visctx.datasets.design import (
    FLAT_COLOURS,
    Member,
    cross,
    flat_backgrounds,
    stream,
)
from visctx.datasets.stage import WIDTH
from visctx.datasets.windows import BOX_SIDE
from visctx.errors import InputError, check_count, some
from visctx.metrics.folds import assign_parts

logger = logging.getLogger(__name__)

_SURVEYED = 60  # photographs searched for ground, per class and side of the split
_CHOICE = 3  # the best grounds are taken from this many times as many
_OUT_OF_SCALE = 1.5

Part = TypeVar("Part", Cutout, Ground)
Sides = tuple[list[Photograph], list[Photograph]]  # learned, new


@dataclass(frozen=True)
class ComposeRecipe:
    seed: int = 0
    items: int = 24  # at most, per class; half of them learned
    backgrounds: int = 12  # per class: half flat colours and half real ground
    views: int = 2  # quarter turns
    leave_out: tuple[str, ...] = ()  # classes; ground still avoids their objects
    no_ground_from: tuple[str, ...] = ()  # names of photographs, whose groups then give no ground

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**32 - 1)
        check_count("items", self.items, 2, 1000, step=2)
        check_count("backgrounds", self.backgrounds, 4, 2 * len(FLAT_COLOURS), step=4)
        check_count("views", self.views, 1, VIEWS)
        for field in ("leave_out", "no_ground_from"):
            names = getattr(self, field)
            object.__setattr__(self, field, (names,) if isinstance(names, str) else tuple(names))


def compose(
    photographs: Iterable[Photograph], folder: Path | str, recipe: ComposeRecipe
) -> pd.DataFrame:
    """Write cut-outs and grounds into `folder`, for `Compositor`, and return the manifest.

    Each group of photographs is either learned or new, for its objects and its ground alike.
    """
    photographs = list(photographs)
    classes, barred = _divide(photographs, recipe), _groups_of(photographs, recipe.no_ground_from)
    with progress.task("Composing", 2 * len(classes)) as advance:
        items = _choose_items(classes, recipe, advance)
        grounds = _choose_grounds({c: classes[c] for c in items}, items, barred, recipe, advance)

    flats = flat_backgrounds(recipe.backgrounds // 2)
    tables, cutouts, squares = [], dict[str, Cutout](), dict[str, Ground]()
    for label in sorted(grounds or items):
        own = {f"{label}-{k:02d}": item for k, item in enumerate(items[label], 1)}
        real = {f"{label}-ground-{k}": g for k, g in enumerate(grounds.get(label, ()), 1)}
        tables.append(cross(label, _members(own), _members(real) + flats, range(recipe.views)))
        cutouts |= own
        squares |= real
    save_parts(Path(folder), cutouts, squares)
    return pd.concat(tables, ignore_index=True)


def _members(parts: Mapping[str, Part]) -> list[Member]:
    return [
        Member(name, str(part.photograph.group), learned=k % 2 == 0)
        for k, (name, part) in enumerate(parts.items())
    ]


def _alternate(learned: Sequence[Part], new: Sequence[Part]) -> list[Part]:
    return list(chain.from_iterable(zip(learned, new, strict=False)))


def _groups_of(photographs: list[Photograph], names: Sequence[str]) -> set[str]:
    """A name may leave out the folders before it."""
    groups = set()
    for name in names:
        found = {p.group for p in photographs if f"/{p.name}".endswith(f"/{name}")}
        if not found:
            known = some((p.name for p in photographs), 2)
            raise InputError(f"There is no photograph {name!r}. Their names are {known}.")
        groups |= found
    return groups


def _divide(photographs: list[Photograph], recipe: ComposeRecipe) -> dict[str, Sides]:
    """Return each class's learned and new photographs."""
    objects = [o for p in photographs for o in p.objects]
    if not any(o.mask for o in objects):
        raise InputError(
            "No object has a mask, so none can be cut out. Import a dataset with COCO "
            "segmentations or mask images."
        )
    labels = sorted({o.label for o in objects})
    if unknown := sorted(set(recipe.leave_out) - set(labels)):
        raise InputError(f"There is no class {some(unknown)} to leave out. Try {some(labels, 12)}.")

    # Classes that are left out take part, so that the others keep their sides either way.
    pairs = sorted({(o.label, str(p.group)) for p in photographs for o in p.objects})
    names, groups = zip(*pairs, strict=True)
    side = dict(zip(groups, assign_parts(names, groups, (0.5, 0.5), recipe.seed), strict=True))
    classes: dict[str, Sides] = {c: ([], []) for c in labels if c not in recipe.leave_out}
    for photograph in photographs:
        for label in {o.label for o in photograph.objects} & classes.keys():
            classes[label][side[str(photograph.group)]].append(photograph)
    return classes


def _choose_items(
    classes: Mapping[str, Sides], recipe: ComposeRecipe, advance: Callable[[int], None]
) -> dict[str, list[Cutout]]:
    items = {}
    for label, sides in classes.items():
        found = []
        for k, photographs in enumerate(sides):
            objects = (
                (p.group, (p, o)) for p in photographs for o in p.objects if o.label == label
            )
            cut = (cut_out(*pair) for pair in by_turns(objects, stream(recipe.seed, label, k)))
            found.append(list(islice(filter(None, cut), recipe.items // 2)))
        items[label] = _alternate(*found)
        advance(1)

    need = (
        f"masked objects in two or more groups of photographs, at least {MIN_SIDE} pixels long "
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


def _choose_grounds(
    classes: Mapping[str, Sides],
    items: Mapping[str, list[Cutout]],
    barred: set[str],
    recipe: ComposeRecipe,
    advance: Callable[[int], None],
) -> dict[str, list[Ground]]:
    """Return the grounds of the classes that have enough, or nothing if under two have."""
    survey, count = cache(Survey), recipe.backgrounds // 4
    grounds, enlarged, used = {}, [], set(barred)
    # A group gives one ground in all, so the classes with the fewest groups choose first.
    for label in sorted(classes, key=lambda c: len({p.group for p in chain(*classes[c])})):
        surveys = []
        for k, photographs in enumerate(classes[label]):
            free = ((p.group, p) for p in photographs if p.group not in used)
            chosen = islice(by_turns(free, stream(recipe.seed, "ground", label, k)), _SURVEYED)
            surveys.append([survey(p) for p in chosen])
        boxes = np.array([item.box for item in items[label]])
        size = float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)))
        for side in sides_to_try(size):
            found = _alternate(*(_best_grounds(s, label, side, count) for s in surveys))
            if len(found) == 2 * count:
                grounds[label] = found
                used |= {ground.photograph.group for ground in found}
                if (excess := (WIDTH / side) / (BOX_SIDE / size)) > _OUT_OF_SCALE:
                    enlarged.append(f"{label} ({excess:.1f} times)")
                break
        advance(1)

    need = f"ground clear of objects in {count} learned and {count} new groups of photographs"
    if len(grounds) < 2:
        logger.warning("Using flat colours only: fewer than two classes have %s.", need)
        return {}
    if lacking := sorted(classes.keys() - grounds.keys()):
        logger.warning(
            "Leaving out %s: a class needs %s. Fewer backgrounds need fewer.", some(lacking), need
        )
    if enlarged:
        logger.info(
            "Clear ground is scarce, so it is enlarged more than the objects for %s.",
            some(sorted(enlarged), 10),
        )
    return grounds


def _best_grounds(surveys: list[Survey], label: str, side: int, count: int) -> list[Ground]:
    roomy = [survey for survey in surveys if len(survey.clear_corners(side))]
    if len(roomy) < count:
        return []
    found: dict[str, Ground] = {}
    for survey in roomy:
        group = survey.photograph.group
        if group not in found and (ground := survey.ground(label, side)):
            found[group] = ground
            if len(found) == _CHOICE * count:
                break
    return sorted(found.values(), key=lambda ground: ground.cost)[:count]
