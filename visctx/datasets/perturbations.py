"""Perturbations: each maps samples to the same objects with their context or appearance changed.

To add one, write a function of the samples, a level and a seed, and name it in `PERTURBATIONS`.
Those here need rendered or composed images, whose objects can be lifted off their backgrounds.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from visctx.annotations.keys import rank_among_equals
from visctx.datasets.drawn import DrawnImage
from visctx.datasets.samples import Samples
from visctx.datasets.stage import Sprite


def without_object(samples: Samples, level: int, seed: int) -> Samples:
    """Show the background alone."""
    return _redrawn(samples, lambda image: replace(image, item=None))


def without_surround(samples: Samples, level: int, seed: int) -> Samples:
    """Show the object on grey."""
    return _redrawn(samples, lambda image: replace(image, background=None))


def on_incongruent_background(samples: Samples, level: int, seed: int) -> Samples:
    """Put each object on a background of another class, drawn anew for each view."""
    images: Any = samples.images
    owner = dict(zip((image.background for image in images), samples.boxes.label, strict=True))
    rng, swapped = np.random.default_rng(seed), {}
    for background, view in dict.fromkeys((image.background, image.view) for image in images):
        others = [other for other, label in owner.items() if label != owner[background]]
        swapped[background, view] = others[rng.integers(len(others))]
    moved = [replace(image, background=swapped[image.background, image.view]) for image in images]
    return replace(samples, images=moved)


def on_shuffled_backgrounds(samples: Samples, level: int, seed: int) -> Samples:
    """Put every class equally often on every background, so that none says anything of the class.

    All classes are dealt the same sequence of backgrounds, which takes the classes' own in turn.
    Their distributions are so the same even if the rows do not divide evenly.
    """
    images: Any = samples.images
    labels, rng = samples.boxes.label, np.random.default_rng(seed)
    owner = dict(zip((image.background for image in images), labels, strict=True))
    turn = rank_among_equals(np.array(list(owner.values())))
    sequence = [name for _, name in sorted(zip(turn.tolist(), owner, strict=True))]
    # Within a class, the rows go item by item, so each item gets its share of the backgrounds.
    order = np.lexsort((rng.random(len(images)), [image.item for image in images], labels))
    place = np.empty(len(images), int)
    place[order] = rank_among_equals(labels[order]) % len(sequence)
    moved = [replace(image, background=sequence[k]) for image, k in zip(images, place, strict=True)]
    return replace(samples, images=moved)


def with_blurred_object(samples: Samples, level: int, seed: int) -> Samples:
    """Blur the object alone, with a Gaussian whose standard deviation is `level` pixels."""
    return _redrawn(samples, lambda image: _Degraded(**vars(image) | {"blur": float(level)}))


def with_noisy_object(samples: Samples, level: int, seed: int) -> Samples:
    """Add Gaussian noise to the object alone, with a standard deviation of `level` grey levels."""
    return _redrawn(samples, lambda image: _Degraded(**vars(image) | {"noise": float(level)}))


PERTURBATIONS: dict[str, Callable[[Samples, int, int], Samples]] = {
    "incongruent": on_incongruent_background,
    "shuffled": on_shuffled_backgrounds,
    "no-object": without_object,
    "no-surround": without_surround,
    "blur": with_blurred_object,
    "noise": with_noisy_object,
}


def perturb(samples: Samples, name: str, *, level: int, seed: int) -> Samples:
    """Apply a perturbation. It is recorded, so that its features are cached under other keys."""
    return replace(PERTURBATIONS[name](samples, level, seed), perturbation=(name, level, seed))


def _redrawn(samples: Samples, change: Callable[[Any], DrawnImage]) -> Samples:
    return replace(samples, images=[change(image) for image in samples.images])


class _Degraded(DrawnImage):
    def sprite(self, item: str) -> Sprite:
        sprite = super().sprite(item)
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
