"""The images of rendered and composed datasets, which are drawn on demand."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from visctx.datasets.stage import Sprite, Stage, composite, flat_background
from visctx.datasets.windows import BLANK
from visctx.storage.digests import digest


@dataclass(frozen=True)
class Studio:
    """A description of the `Stage` that draws a dataset, small enough to send to a cluster."""

    kind: str  # "rendered" or "composed"
    source: str  # the recipe as JSON, or the folder of cut-outs and backgrounds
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
class DrawnImage:
    """An item on a background in one view."""

    studio: Studio
    item: str | None  # None leaves the background empty
    background: str | None  # None puts the object on grey
    view: int
    blur: float = 0.0  # of the object, in pixels
    noise: float = 0.0  # on the object, in grey levels

    @property
    def name(self) -> str:
        return f"{self.item} on {self.background}, view {self.view}"

    def digest(self) -> str:
        scene = self.item, self.background, self.view
        return digest(self.studio.identity, *scene, self.blur, self.noise)

    def load(self) -> np.ndarray:
        stage, name = self.studio.stage, self.background
        background = stage.ground(name, self.view) if name else flat_background(BLANK)
        return background if self.item is None else composite(background, self.sprite(self.item))

    def sprite(self, item: str) -> Sprite:
        sprite = self.studio.stage.sprite(item, self.view)
        if self.blur:
            layers = sprite.colour, sprite.alpha, sprite.shadow
            sprite = Sprite(*(cv2.GaussianBlur(layer, (0, 0), self.blur) for layer in layers))
        if self.noise:
            # The image's own hash seeds its noise, so that cached features stay true to it.
            alpha = sprite.alpha[..., None]
            grain = np.random.default_rng(int(self.digest(), 16)).standard_normal(alpha.shape, "f4")
            colour = np.clip(sprite.colour + self.noise * grain * alpha, 0, 255 * alpha)
            sprite = replace(sprite, colour=colour)
        return sprite
