"""The stage of the rendered database."""

from collections.abc import Callable

import cv2
import numpy as np

from visctx.backend.recent import Recent
from visctx.datasets.design import FLAT_COLOURS
from visctx.datasets.rendered import camera
from visctx.datasets.rendered.maps import draw_map
from visctx.datasets.rendered.models import build_model
from visctx.datasets.rendered.recipe import CLASSES, ITEMS, MAPS, RenderRecipe, item_name, map_name
from visctx.datasets.rendered.shading import draw_sprite
from visctx.datasets.stage import HEIGHT, WIDTH, Sprite, flat_background, read_only
from visctx.errors import InputError, some

# Goes up whenever any pixel changes, since stored features are keyed by it.
VERSION = 1


class Renderer:
    """Draws any item and any background of the recipe's seed, on demand. It is a `Stage`."""

    def __init__(self, recipe: RenderRecipe) -> None:
        self.recipe = recipe
        self._items = _index(item_name, ITEMS)
        self._maps = _index(map_name, MAPS)
        self._model = Recent(lambda label, k: build_model(recipe.seed, label, k), 2 * ITEMS)
        self._map = Recent(lambda label, k: draw_map(recipe.seed, label, k), 3 * MAPS)
        self._sprite = Recent(lambda key, view: draw_sprite(self._model(*key), view), 4 * ITEMS)
        self._background = Recent(self._view_map, 4 * MAPS)

    def ground(self, background: str, view: int) -> np.ndarray:
        if background in FLAT_COLOURS:
            return flat_background(FLAT_COLOURS[background])
        return self._background(*_look_up(self._maps, "background", background, view))

    def sprite(self, item: str, view: int) -> Sprite:
        return self._sprite(*_look_up(self._items, "item", item, view))

    def _view_map(self, key: tuple[str, int], view: int) -> np.ndarray:
        flat_map = self._map(*key)
        matrix = camera.homography(view, len(flat_map), WIDTH, HEIGHT)
        return read_only(cv2.warpPerspective(flat_map, matrix, (WIDTH, HEIGHT)))


def _index(name: Callable[[str, int], str], count: int) -> dict[str, tuple[str, int]]:
    return {name(label, k): (label, k) for label in CLASSES for k in range(count)}


def _look_up(
    index: dict[str, tuple[str, int]], kind: str, name: str, view: int
) -> tuple[tuple[str, int], int]:
    if name not in index:
        raise InputError(f"The renderer has no {kind} {name!r}. It has {some(index, 3)}.")
    if view not in range(camera.VIEWS):
        raise InputError(f"The renderer has no view {view!r}. Give 0 to {camera.VIEWS - 1}.")
    return index[name], int(view)
