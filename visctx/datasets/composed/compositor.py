"""The stored parts of a composed database, and the stage that reads them back.

``parts.json`` lists the cut-outs and backgrounds with their origins. Their images lie in
``parts/``, named by content, so that an interrupted run leaves an earlier database whole.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from visctx.backend.recent import Recent
from visctx.backend.threads import ordered_map
from visctx.datasets.composed.backgrounds import Background
from visctx.datasets.composed.cutouts import Cutout
from visctx.datasets.design import FLAT_COLOURS
from visctx.datasets.stage import HEIGHT, SPRITE_SIZE, WIDTH, Sprite, flat_background, read_only
from visctx.errors import InputError, some
from visctx.formats.images import read_image, write_image
from visctx.storage.archive import check_version
from visctx.storage.atomic import write_json

# Goes up whenever the same parts would give other pixels, since stored features are keyed by it.
VERSION = 1
VIEWS = 8  # the four quarter turns of the whole scene, and then those of its mirror image
INDEX, PARTS = "parts.json", "parts"
_FILE_NAME = re.compile(r"[0-9a-f]{20}\.png")
_NO_SHADOW = read_only(np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32))


def save_parts(
    folder: Path,
    items: dict[str, Cutout],
    backgrounds: dict[str, Background],
    sources: list[str],
    jobs: int | None,
) -> None:
    """Write the parts and their index, and delete an earlier run's. `sources` names the images."""
    images: dict[str, np.ndarray] = {}

    def entry(part: Cutout | Background, pixels: np.ndarray) -> dict[str, Any]:
        name = hashlib.sha256(pixels.tobytes()).hexdigest()[:20] + ".png"
        images[name] = pixels
        return {"file": name, "photograph": sources[part.image], "box": part.box}

    def with_alpha_beside(item: Cutout) -> np.ndarray:
        return np.hstack([item.colour, cv2.cvtColor(item.alpha, cv2.COLOR_GRAY2RGB)])

    index = {
        "format_version": VERSION,
        "item": {name: entry(item, with_alpha_beside(item)) for name, item in items.items()},
        "background": {name: entry(part, part.pixels) for name, part in backgrounds.items()},
    }
    list(ordered_map(lambda name: write_image(folder / PARTS / name, images[name]), images, jobs))
    write_json(folder / INDEX, index)
    for path in (folder / PARTS).iterdir():
        if _FILE_NAME.fullmatch(path.name) and path.name not in images:
            path.unlink()


class Compositor:
    """Draws the items and backgrounds that `compose` wrote to a folder."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        try:
            index = json.loads((self.folder / INDEX).read_bytes())
            version = int(index["format_version"])
            self._files = {
                kind: {name: Path(part["file"]).name for name, part in index[kind].items()}
                for kind in ("item", "background")
            }
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self.folder / INDEX} is missing or damaged. Compose the dataset again."
            ) from error
        check_version(self.folder / INDEX, version, VERSION)
        self._sprite = Recent(self._draw_sprite, 48)
        self._background = Recent(self._draw_background, 24)

    def ground(self, background: str, view: int) -> np.ndarray:
        if background in FLAT_COLOURS:
            return flat_background(FLAT_COLOURS[background])
        return self._background(background, view)

    def sprite(self, item: str, view: int) -> Sprite:
        return self._sprite(item, view)

    def _draw_background(self, background: str, view: int) -> np.ndarray:
        square = _turned(self._read("background", background, view), view).copy()
        square = cv2.resize(square, (WIDTH, WIDTH), interpolation=cv2.INTER_CUBIC)
        return read_only(square[(WIDTH - HEIGHT) // 2 : (WIDTH + HEIGHT) // 2])

    def _draw_sprite(self, item: str, view: int) -> Sprite:
        stored = self._read("item", item, view)
        if stored.shape[:2] != (SPRITE_SIZE, 2 * SPRITE_SIZE):
            raise InputError(f"The image of {item} in {self.folder} is altered. Compose it again.")
        halves = np.hsplit(stored, 2)
        colour, alpha = (_turned(half, view).astype(np.float32, order="C") for half in halves)
        alpha /= 255
        return Sprite(read_only(colour * alpha), read_only(alpha[..., 0].copy()), _NO_SHADOW)

    def _read(self, kind: str, name: str, view: int) -> np.ndarray:
        files = self._files[kind]
        if name not in files:
            raise InputError(f"{self.folder} has no {kind} {name!r}. It has {some(files, 3)}.")
        if view not in range(VIEWS):
            raise InputError(f"{self.folder} has no view {view!r}. Give 0 to {VIEWS - 1}.")
        return read_image(self.folder / PARTS / files[name])


def _turned(square: np.ndarray, view: int) -> np.ndarray:
    return np.rot90(square if view < 4 else square[:, ::-1], view)
