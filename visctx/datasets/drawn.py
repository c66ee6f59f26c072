"""Pictures that are drawn on demand, as they are or altered for a control experiment."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from visctx.datasets.stage import Sprite, Stage, composite, flat_ground
from visctx.storage.digests import digest

BLANK = (128, 128, 128)


@dataclass(frozen=True)
class Studio:
    """Which stage draws a dataset. Unlike the stage, it can be sent to another machine."""

    kind: str  # "rendered" or "composed"
    source: str  # the recipe as JSON, or the folder of cut-outs and grounds
    identity: str  # changes whenever the pixels do

    @property
    def stage(self) -> Stage:
        return _open_stage(self)


@lru_cache(maxsize=2)
def _open_stage(studio: Studio) -> Stage:
    if studio.kind == "composed":
        from visctx.datasets.composed import Compositor

        return Compositor(Path(studio.source))
    from visctx.datasets.rendered import Renderer, RenderRecipe

    return Renderer(RenderRecipe(**json.loads(studio.source)))


@dataclass(frozen=True)
class DrawnPicture:
    studio: Studio
    item: str | None  # None leaves the ground empty
    background: str | None  # None puts the object on grey
    view: int
    blur: float = 0  # deviation in pixels, of the object alone
    noise: float = 0  # deviation in grey levels, on the object alone

    @property
    def name(self) -> str:
        return f"{self.item} on {self.background}, view {self.view}"

    def digest(self) -> str:
        place = self.item, self.background, self.view
        return digest(self.studio.identity, *place, float(self.blur), float(self.noise))

    def load(self) -> np.ndarray:
        stage = self.studio.stage
        ground = stage.ground(self.background, self.view) if self.background else flat_ground(BLANK)
        if self.item is None:
            return ground
        sprite = stage.sprite(self.item, self.view)
        if self.blur:
            layers = sprite.colour, sprite.alpha, sprite.shadow
            sprite = Sprite(*(cv2.GaussianBlur(layer, (0, 0), self.blur) for layer in layers))
        if self.noise:
            alpha = sprite.alpha[..., None]
            grain = np.random.default_rng(int(self.digest(), 16)).standard_normal(alpha.shape, "f4")
            colour = np.clip(sprite.colour + self.noise * grain * alpha, 0, 255 * alpha)
            sprite = Sprite(colour, sprite.alpha, sprite.shadow)
        return composite(ground, sprite)
