"""What a drawn database supplies: backgrounds, and sprites of objects that go on any of them."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import cv2
import numpy as np

HEIGHT, WIDTH = 720, 960
SPRITE_SIZE = 256
CENTRE = np.s_[
    (HEIGHT - SPRITE_SIZE) // 2 : (HEIGHT + SPRITE_SIZE) // 2,
    (WIDTH - SPRITE_SIZE) // 2 : (WIDTH + SPRITE_SIZE) // 2,
]


@dataclass(frozen=True, eq=False)
class Sprite:
    """An object as it appears in the central 256 x 256 of an image.

    Attributes
    ----------
    colour : float32 array of shape (256, 256, 3), in [0, 255]
        RGB, already multiplied by `alpha`. To blur a sprite, blur all three arrays alike; to add
        noise, multiply it by `alpha` first.
    alpha : float32 array of shape (256, 256), in [0, 1]
        The share of each pixel that the object covers.
    shadow : float32 array of shape (256, 256), in [0, 1]
        The share of the background's light that the object takes away.
    """

    colour: np.ndarray
    alpha: np.ndarray
    shadow: np.ndarray


class Stage(Protocol):
    """A source of drawn images. Both methods are thread-safe and return read-only arrays."""

    def ground(self, background: str, view: int) -> np.ndarray:
        """Return the empty scene: uint8 RGB of shape (720, 960, 3)."""

    def sprite(self, item: str, view: int) -> Sprite:
        """Return the object, which is the same on every background."""


def composite(ground: np.ndarray, sprite: Sprite) -> np.ndarray:
    """Return a new uint8 image: the background `ground`, with `sprite` in its centre."""
    image = ground.copy()
    showing = cv2.cvtColor((1 - sprite.alpha) * (1 - sprite.shadow), cv2.COLOR_GRAY2RGB)
    showing *= image[CENTRE]
    image[CENTRE] = cv2.add(showing, np.asarray(sprite.colour, np.float32), dtype=cv2.CV_8U)
    return image


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


@cache
def flat_background(colour: tuple[int, int, int]) -> np.ndarray:
    return read_only(np.tile(np.array(colour, np.uint8), (HEIGHT, WIDTH, 1)))
