"""Signs that the detector and the ground truth have different names for one class."""

import shlex
from collections.abc import Collection

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.joining.evidence import objects_under

_MIN_OBJECTS = 3  # fewer covered objects count only if the two classes coincide entirely
_MIN_COVERED = 0.2  # the share of a class's objects that even a weak detector finds
_MIN_PRECISION = 0.3


def check(truth: Boxes, detections: Boxes, unknown: Collection[int], *, settled: bool) -> None:
    """Raise if classes without detections are covered by classes that the ground truth lacks.

    `unknown` has the labels of those. Unless a class map has `settled` it, this also raises if
    the two sides share no class at all.
    """
    if not unknown:
        return
    names, objects = truth.class_names, truth.select(~truth.crowd)
    counts = np.bincount(objects.label, minlength=len(names))
    missed = (counts > 0) & (np.bincount(detections.label, minlength=len(names)) == 0)
    candidates = unknown if missed.any() else ()
    covers = {
        k: _covered(objects, detections.select(detections.label == k), missed) for k in candidates
    }
    total = sum(covers.values(), np.zeros_like(counts))
    pairs, found = [], np.zeros_like(missed)
    for label, covered in covers.items():
        coincide = (covered == counts) & (covered == (detections.label == label).sum())
        enough = (total >= _MIN_OBJECTS) & (total >= _MIN_COVERED * counts)
        # A detector's confusions add a few objects of other classes to those of the synonym.
        main = (covered >= _MIN_COVERED * counts) | (covered == covered.max())
        targets = np.flatnonzero((covered > 0) & main & (enough | coincide))
        found[targets] = True
        if len(targets) == 1:
            pairs.append((names[label], names[targets[0]]))
        else:
            pairs += [(names[target], names[label]) for target in targets]
    if pairs:
        cover = [names[k] for k, covered in covers.items() if covered[found].any()]
        options = " ".join(f"--class-map {shlex.quote(f'{old}={new}')}" for old, new in pairs)
        raise InputError(
            f"{detections.origin} has no detections of "
            f"{some(names[k] for k in np.flatnonzero(found))}, but its {some(cover)}, which the "
            f"ground truth does not have, lie on {total[found].sum():,} of those "
            f"{counts[found].sum():,} objects. If they mean the same, give {options}. If not, give "
            f"--class-map {shlex.quote(f'{cover[0]}={cover[0]}')}, and likewise for any others."
        )
    numbered = all(name.isdecimal() for name in names)
    if len(truth) and set(unknown) == set(detections.label) != set() and not (settled or numbered):
        raise InputError(
            f"{detections.origin}: none of the detected classes "
            f"({some(names[k] for k in unknown)}) is in the ground truth "
            f"({some(names[k] for k in np.unique(truth.label))}). Join them with --class-map "
            "DETECTED=TRUE; --names or --detection-names gives names to class numbers."
        )


def _covered(objects: Boxes, detections: Boxes, missed: np.ndarray) -> np.ndarray:
    """Count, per `missed` class, the objects on which one unknown class's detections lie.

    All counts are 0 unless a fair share of its most confident detections lies there.
    """
    detections = detections.select(np.argsort(-detections.scores, kind="stable"))
    nearest = objects_under(detections, objects)
    on_missed = np.append(missed[objects.label], False)[nearest]
    covered = np.unique(nearest[on_missed])
    if not len(covered) or on_missed[: len(covered)].mean() < _MIN_PRECISION:
        covered = covered[:0]
    return np.bincount(objects.label[covered], minlength=len(missed))
