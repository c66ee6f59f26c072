"""Telling a detector that ran on part of the images from one that finds little.

Most formats cannot say that an image was looked at in vain, so the evidence is in which images
lack results. A weak detector misses mostly images with few objects, here and there, and leaves
many others with a single detection. A partial run does neither.
"""

import numpy as np

from visctx.formats.joining.coverage import MAX_EMPTY_SHARE
from visctx.formats.joining.evidence import objects_under
from visctx.formats.joining.join import Joined
from visctx.formats.registry import format_of

_MIN_IMAGES, _MIN_SHARE = 5, 0.05  # fewer images without results are never called a partial run
_MIN_HITS = 5  # how many objects of a class show that the detector can find it
_MIN_RUN_SHARE = 0.02  # how much of the images a stretch without results must span
_MAX_RUN_CHANCE = 1e-6  # how likely it may be for a detector to miss such a stretch by chance
_MARGIN = 4  # how many times more images must be empty than a weak detector would leave


def sign_of_partial_run(joined: Joined) -> str | None:
    """Return why the detector plainly skipped images, or None if it may have seen them all."""
    detections, objects, reported = joined.detections, joined.objects, joined.reported
    if not len(detections) or reported[objects.image].all():
        return None
    if format_of(detections).file_even_if_empty and (~reported).mean() > MAX_EMPTY_SHARE:
        return "its format asks for a result file for every image"
    has_objects = np.bincount(objects.image, minlength=len(reported)) > 0
    least = max(_MIN_IMAGES, _MIN_SHARE * has_objects.sum())
    if (has_objects & ~reported).sum() < least:
        return None
    found = np.bincount(detections.image, minlength=len(reported))
    # An image proves nothing if it only has objects of classes that the detector may not find.
    hit = objects_under(detections, objects, by_class=True)
    hits = np.bincount(objects.label[np.unique(hit[hit >= 0])], minlength=len(joined.positives))
    known = hits >= _MIN_HITS
    n_objects = np.bincount(objects.image[known[objects.label]], minlength=len(reported))
    telling = np.flatnonzero(n_objects)
    missing = ~reported[telling]
    if missing.sum() < least:
        return None
    if (reported & (found == 0)).any():
        return "it lists other images in which it found nothing"
    by_id = np.argsort(joined.id_rank[telling])
    if _are_in_stretches(missing) or _are_in_stretches(missing[by_id]):
        return "they follow each other"
    if _are_too_many(found[telling], n_objects[telling]):
        return "it has several detections in nearly all the others"
    return None


def _are_in_stretches(missing: np.ndarray) -> bool:
    """Whether results lack in long stretches of images, and seldom elsewhere."""
    edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    long = lengths[lengths >= max(_MIN_IMAGES, _MIN_RUN_SHARE * len(missing))]
    share = long.sum() / len(missing)
    elsewhere = (missing.sum() - long.sum() + 1) / (len(missing) - long.sum() + 2)
    longest = long.max(initial=0)
    # A very weak detector leaves only long stretches, so the others count towards its rate.
    rate = (missing.sum() - longest + 1) / (len(missing) - longest + 2)
    by_chance = len(missing) * rate**longest
    return bool(share >= _MIN_SHARE and elsewhere <= share / 2 and by_chance <= _MAX_RUN_CHANCE)


def _are_too_many(found: np.ndarray, n_objects: np.ndarray) -> bool:
    """Whether more of the fuller images are empty than the counts in the others can explain.

    If `f1` images have one detection and `f2` have two, about ``f1**2 / f2`` or fewer have none.
    That is exact for counts that fall geometrically, and twice the figure for Poisson counts.
    """
    found = found[n_objects >= np.quantile(n_objects, 0.75, method="lower")]
    none, one, two = np.bincount(found, minlength=3)[:3]
    some = len(found) - none
    expected = (one + 1) ** 2 / (two + 1)
    unexplained = none - _MARGIN * expected
    return bool(
        some >= max(_MIN_IMAGES, 4 * one) and unexplained >= max(1, _MIN_SHARE * len(found))
    )
