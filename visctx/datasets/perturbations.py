"""Perturbations: each maps samples to the same objects with their context or appearance changed.

A perturbation changes the fields of each image, which is a `DrawnImage` in the study and a
`Stimulus` of a photograph in the audit. To add one, write a function of the samples, a level and a
seed, and name it in `PERTURBATIONS`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from visctx.annotations.keys import rank_among_equals
from visctx.datasets.samples import Samples
from visctx.storage.digests import digest


def without_object(samples: Samples, level: float, seed: int) -> Samples:
    """Show the background alone. In a photograph, the boxes of the object's class are filled."""
    return _changed(samples, item=None)


def without_surround(samples: Samples, level: float, seed: int) -> Samples:
    """Show the object on grey."""
    return _changed(samples, background=None)


def on_backgrounds(samples: Samples, backgrounds: Iterable[Any]) -> Samples:
    """Put each object on its own one of these drawn backgrounds, or donors."""
    images: Any = samples.images
    pairs = zip(images, backgrounds, strict=True)
    return replace(samples, images=[replace(image, background=own) for image, own in pairs])


def on_incongruent_background(samples: Samples, level: float, seed: int) -> Samples:
    """Put each object on a background of another class, drawn anew for each view."""
    images: Any = samples.images
    owner = dict(zip((image.background for image in images), samples.boxes.label, strict=True))
    rng, swapped = np.random.default_rng(seed), {}
    for background, view in dict.fromkeys((image.background, image.view) for image in images):
        others = [other for other, label in owner.items() if label != owner[background]]
        swapped[background, view] = others[rng.integers(len(others))]
    return on_backgrounds(samples, [swapped[image.background, image.view] for image in images])


def on_shuffled_backgrounds(samples: Samples, level: float, seed: int) -> Samples:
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
    return on_backgrounds(samples, [sequence[k] for k in place])


def with_blurred_object(samples: Samples, level: float, seed: int) -> Samples:
    """Blur the object alone, with a deviation of `level` pixels for an object of 200."""
    return _changed(samples, blur=float(level))


def with_noisy_object(samples: Samples, level: float, seed: int) -> Samples:
    """Add Gaussian noise to a drawn object, with a standard deviation of `level` grey levels."""
    return _changed(samples, noise=float(level))


def with_blurred_context(samples: Samples, level: float, seed: int) -> Samples:
    """Blur all but the object, with a deviation of `level` percent of the image's longer side."""
    return _changed(samples, context_blur=float(level))


def within_extent(samples: Samples, level: float, seed: int) -> Samples:
    """Show only `level` times the object's box of a photograph."""
    return _changed(samples, extent=float(level))


def with_shifted_box(samples: Samples, level: float, seed: int) -> Samples:
    """Move each box by `level` percent of its sides, in a seeded direction of its own."""
    boxes = samples.boxes
    angles = np.array([int(digest(seed, box), 16) % 360 for box in boxes.xyxy.tolist()])
    directions = np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    moves = level / 100 * boxes.extent * directions
    return replace(samples, boxes=replace(boxes, xyxy=boxes.xyxy + np.tile(moves, 2)))


PERTURBATIONS: dict[str, Callable[[Samples, float, int], Samples]] = {
    "incongruent": on_incongruent_background,
    "shuffled": on_shuffled_backgrounds,
    "no-object": without_object,
    "no-surround": without_surround,
    "blur": with_blurred_object,
    "noise": with_noisy_object,
    "context-blur": with_blurred_context,
    "extent": within_extent,
    "shift": with_shifted_box,
}


def perturb(samples: Samples, name: str, *, level: float, seed: int) -> Samples:
    """Apply a perturbation. It is recorded, so that its features are cached under other keys."""
    return replace(PERTURBATIONS[name](samples, level, seed), perturbation=(name, level, seed))


def _changed(samples: Samples, **fields: Any) -> Samples:
    images: Any = samples.images
    return replace(samples, images=[replace(image, **fields) for image in images])
