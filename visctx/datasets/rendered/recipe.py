"""The rows of a rendered database."""

from dataclasses import dataclass

import pandas as pd

from visctx.datasets.design import COLUMNS, Member, cross, flat_backgrounds
from visctx.datasets.rendered.camera import CAMERAS, ROTATIONS, VIEWS
from visctx.errors import check_count

CLASSES = (
    "car",
    "plane",
    "boat",
    "helicopter",
    "train",
    "bus",
    "equipment",
    "tank",
    "formula-1",
    "military",
)
ITEMS = 10
MAPS = 6


@dataclass(frozen=True)
class RenderRecipe:
    """The size of the database; the defaults are the paper's.

    A smaller database is a subset of the full one of its seed, with the same pixels and splits.
    """

    seed: int = 0
    classes: int = len(CLASSES)
    items: int = ITEMS  # per class, half of them learned
    backgrounds: int = 2 * MAPS  # per class: half flat colours and half maps, half of each learned
    views: int = VIEWS

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0, 2**32 - 1)
        check_count("classes", self.classes, 2, len(CLASSES))
        check_count("items", self.items, 2, ITEMS, step=2)
        check_count("backgrounds", self.backgrounds, 4, 2 * MAPS, step=4)
        check_count("views", self.views, 1, VIEWS)


def item_name(label: str, index: int) -> str:
    return f"{label}-{index + 1:02d}"


def map_name(label: str, index: int) -> str:
    return f"{label}-map-{index + 1}"


def manifest(recipe: RenderRecipe) -> pd.DataFrame:
    """Return one row per image. Items and maps with odd numbers are the learned ones."""
    views = sorted(
        k % len(CAMERAS) * ROTATIONS + k * ROTATIONS // recipe.views for k in range(recipe.views)
    )
    half = recipe.backgrounds // 2
    tables = []
    for label in CLASSES[: recipe.classes]:
        items = _alternate([item_name(label, k) for k in range(recipe.items)])
        maps = _alternate([map_name(label, k) for k in range(half)])
        tables.append(cross(label, items, maps + flat_backgrounds(half), views))
    return pd.concat(tables, ignore_index=True)[list(COLUMNS)]


def _alternate(names: list[str]) -> list[Member]:
    return [Member(name, name, k % 2 == 0) for k, name in enumerate(names)]
