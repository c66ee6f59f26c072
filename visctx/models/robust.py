"""Further training rows that put the objects on the backgrounds of other classes."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.classify.search import search_rows
from visctx.datasets.perturbations import on_backgrounds
from visctx.datasets.samples import Samples, joined
from visctx.datasets.scenes import Scenes, with_shapes
from visctx.errors import InputError

logger = logging.getLogger(__name__)

_MOST_SWAPS = 3000


def with_swapped_backgrounds(
    samples: Samples, classes: list[Any], labels: np.ndarray, crowds: Boxes | None, seed: int
) -> tuple[Samples, np.ndarray]:
    """Return the samples followed by their swaps, and the labels of all.

    `labels` are places in `classes`. Donors come from these samples alone. A swap stays in the
    group of its object.
    """
    boxes = replace(samples.boxes, label=labels, class_names=tuple(map(str, classes)))
    samples = replace(samples, boxes=boxes)
    scenes = Scenes(with_shapes(samples), crowds, seed=seed)
    rows = search_rows(labels, seed, _MOST_SWAPS).tolist()
    donors = {row: donor for row in rows if (donor := scenes.other_class_donor(row))}
    if not donors:
        raise InputError(
            "No training image can give its background to an object of another class. A donor must "
            "be in another group, and hold none of the object's class. Leave out --robust."
        )
    swapped = np.array(list(donors))
    logger.info(f"Also training on {len(swapped):,} objects over backgrounds of other classes.")
    swaps = on_backgrounds(scenes.stimuli(swapped), donors.values())
    return joined([samples, swaps]), np.concatenate([labels, labels[swapped]])
