"""Signs that detections are not of the kind that a rescorer was fitted on.

The evidence is the mean and the spread of each feature, which every stored rescorer has. A file is
judged as a whole, so an odd image among ordinary ones is never refused.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.class_lists import other_numberings

#: The mean and the standard deviation of each feature during the fit, by name.
Moments = Mapping[str, tuple[float, float]]

MANY_IMAGES = 20  # from this many on, a file shows what its detector's output is like
_MAX_STANDARD_ERRORS = 4
_OTHER_IMAGE_SIZE = 1.5  # by this factor, positions must differ to show images of another size
_OTHER_BOX_SIZE = 3.0  # by this factor, sizes must differ if the positions do not
_MIN_CLASSES = 10  # how many classes it takes to judge a numbering by which are common


def check_scale(
    boxes: Boxes, weights: np.ndarray, fitted: Moments, largest: Sequence[float] | None
) -> None:
    """Refuse boxes that are plainly larger or smaller than those of the fit.

    `weights` has each detection's score from 0 to 1, and `largest` the fit's largest x and y.
    """
    n_images = len(np.unique(boxes.image))
    # Each image counts once, however many detections it has.
    left_top, right_bottom = np.average(
        boxes.xyxy, axis=0, weights=1 / np.bincount(boxes.image)[boxes.image]
    ).reshape(2, 2)
    centre = np.maximum((left_top + right_bottom) / 2, 1e-9)
    fitted_centre = np.maximum([fitted["centre_x"][0], fitted["centre_y"][0]], 1e-9)
    position = float(np.sqrt(np.prod(centre / fitted_centre)))
    mean, spread = np.array([fitted["right"], fitted["bottom"]]).T
    shift = float(np.mean(np.abs(right_bottom - mean) / spread))  # in standard deviations
    # The fit saw all confident boxes and part of the others, so its mean lies between these two.
    log_area = np.log(np.maximum(boxes.extent, 1e-3 if boxes.relative else 1.0)).sum(axis=1)
    means = np.array([log_area.mean(), np.average(log_area, weights=weights + 1e-9)])
    smallest, greatest = np.sort(np.exp((means - fitted["log_area"][0]) / 2))

    certain = shift >= max(0.9, _MAX_STANDARD_ERRORS / np.sqrt(n_images))
    inside = largest is not None and bool((boxes.xyxy[:, 2:] <= largest).all())
    many = n_images >= MANY_IMAGES
    larger = position >= _OTHER_IMAGE_SIZE and greatest > 1.25 and not inside
    smaller = position <= 1 / _OTHER_IMAGE_SIZE and smallest < 0.8
    if certain and (larger or smaller) and not boxes.relative:
        raise InputError(
            f"{boxes.origin} seems to come from images {position:.2g} times as large as those that "
            "the rescorer was fitted on, judging by the boxes' positions and sizes. Fit one on "
            "images of this size. If these are the same scenes resized, give --box-scale with the "
            f"factor that undoes it, about {1 / position:.2g}; 1 takes the boxes as they are."
        )
    if many and (smallest >= _OTHER_BOX_SIZE or greatest <= 1 / _OTHER_BOX_SIZE):
        raise InputError(
            f"{boxes.origin} has boxes {np.sqrt(smallest * greatest):.2g} times as large as those "
            "that the rescorer was fitted on. Check their layout (--detection-layout), or fit one "
            "on such boxes. --box-scale 1 takes them as they are."
        )


def check_numbering(
    boxes: Boxes,
    weights: np.ndarray,
    find: Callable[[Sequence[str]], np.ndarray],
    *,
    frequent: np.ndarray,
    n_undetected: int,
) -> None:
    """Refuse class numbers that fit the rescorer far better in another usual numbering.

    `find` maps numbers to the rescorer's labels, or -1. `frequent` has its commonest labels, and
    `n_undetected` says how many of its classes had no detections, and so have no known number.
    """
    used = np.unique(boxes.label)
    ids = [boxes.class_names[k] for k in used]
    if not all(key.isascii() and key.isdecimal() and len(key) < 10 for key in ids):
        return
    mass = np.bincount(boxes.label, weights)[used]
    commonest = np.argsort(-mass, kind="stable")[: min(len(frequent), len(ids) // 2)]
    many = len(np.unique(boxes.image)) >= MANY_IMAGES

    def misfit(numbers: Sequence[str]) -> tuple[int, float]:
        """Count the unknown classes, and the share of the commonest that were rare in the fit."""
        label = find(numbers)
        rare = ~np.isin(label[commonest], frequent)
        return int((label < 0).sum()), float(rare.sum() / max(len(rare), 1))

    unknown, rare = misfit(ids)
    others = {how: misfit(numbers) for how, numbers in other_numberings(ids).items()}
    how = min(others, key=lambda how: others[how][0] / len(ids) + others[how][1])
    still_unknown, still_rare = others[how]
    strangers = [key for key, label in zip(ids, find(ids), strict=True) if label < 0]
    explained = still_unknown <= min(unknown / 4, n_undetected) and still_rare <= rare + 0.1
    by_unknown = explained and (unknown > n_undetected or "0" in strangers)
    by_frequency = many and len(ids) >= _MIN_CLASSES and still_rare <= min(rare - 0.3, rare / 2)
    if by_unknown or (by_frequency and still_unknown <= unknown):
        sign = "its commonest classes were rare in the fit"
        if strangers:
            sign = f"the rescorer knows no class {some(strangers)}"
        raise InputError(
            f"{boxes.origin} seems to number its classes differently from the detections that the "
            f"rescorer was fitted on: {sign}, and all is explained if the numbers {how}. "
            "Renumber them, or name them with --detection-names."
        )
