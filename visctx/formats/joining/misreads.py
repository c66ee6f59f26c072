"""Signs that two well-formed files do not mean the same by their numbers.

Another box layout or class numbering gives an AP near 0 and no error. Both show in how the most
confident detections lie on the ground truth. These checks refuse, and never change a reading.
"""

import logging
from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import LAYOUTS, Boxes, Layout, geometry
from visctx.annotations.keys import class_keys
from visctx.annotations.overlap import best_overlap, packed
from visctx.errors import InputError

logger = logging.getLogger(__name__)

_MAX_SAMPLE = 5000  # how many of the most confident detections are examined
_MIN_EVIDENCE = 20  # how many boxes it takes to doubt a format's own convention


def check(truth: Boxes, detections: Boxes, *, numbered: bool) -> None:
    """Raise if the detections fit the objects far better in another layout or numbering."""
    if not len(truth) or not len(detections):
        return
    rows = np.argsort(-detections.scores, kind="stable")[: min(len(truth), _MAX_SAMPLE)]
    sample = detections.select(rows)
    nearest = _objects_under(sample, truth)
    hits = int((nearest >= 0).sum())
    if hits < len(sample) / 2:
        _check_layouts(truth, sample, hits)
    if len(sample) >= _MIN_EVIDENCE and hits < len(sample) / 20:
        logger.warning(
            "Only %d of the %d most confident detections lie on an object. Check that both sides "
            "mean the same images, at the same size.",
            hits,
            len(sample),
        )
    if numbered:
        _check_numbering(truth, sample.select(nearest >= 0), truth.label[nearest[nearest >= 0]])


def _objects_under(detections: Boxes, truth: Boxes, *, by_class: bool = False) -> np.ndarray:
    """Return the ground-truth box that each detection covers at IoU 0.5, or -1."""
    keys, truth_keys = (class_keys(b) if by_class else b.image for b in (detections, truth))
    iou, found = best_overlap(packed(detections, 0.0), keys, truth, truth_keys)
    return np.where(iou >= 0.5, found, -1)


def _check_layouts(truth: Boxes, sample: Boxes, hits: int) -> None:
    readings = [(sample, n, _objects_under(_reread(sample, n), truth)) for n in _others(sample)]
    readings += [(truth, n, _objects_under(sample, _reread(truth, n))) for n in _others(truth)]
    for boxes, layout, found in readings:
        better = int((found >= 0).sum())
        # Plain text files have no convention, so one box is evidence enough.
        least = 1 if boxes.format == "text" else _MIN_EVIDENCE
        if better >= max(least, 3 * hits, len(sample) / 4):
            option = "--truth-layout" if boxes is truth else "--detection-layout"
            assumed = boxes.assumed_layout or "xyxy"
            raise InputError(
                f'{boxes.origin}: with its boxes read as "{LAYOUTS[assumed]}", {hits} of the '
                f"{len(sample)} most confident detections lie on an object; as "
                f'"{LAYOUTS[layout]}", {better} do. Give {option} {layout}, or {option} {assumed} '
                "to keep the first reading."
            )


def _others(boxes: Boxes) -> list[Layout]:
    """Return the other layouts that the file could have meant. None could if it was stated."""
    return [name for name in LAYOUTS if boxes.assumed_layout not in (None, name)]


def _reread(boxes: Boxes, layout: Layout) -> Boxes:
    """Recover the four numbers as they were written, and read them in another layout."""
    corner, extent = boxes.xyxy[:, :2], boxes.extent
    written = {
        "xyxy": boxes.xyxy,
        "xywh": np.hstack([corner, extent]),
        "cxcywh": np.hstack([corner + extent / 2, extent]),
    }[boxes.assumed_layout or "xyxy"]
    return replace(boxes, **geometry(written, layout))


def _check_numbering(truth: Boxes, on_objects: Boxes, true_label: np.ndarray) -> None:
    """Refuse when each detected class lies on one class of objects, but mostly on another."""
    n = len(on_objects)
    if (
        n < _MIN_EVIDENCE / 2
        or (_objects_under(on_objects, truth, by_class=True) >= 0).mean() > 0.6
    ):
        return
    pairs, counts = np.unique(np.c_[on_objects.label, true_label], axis=0, return_counts=True)
    pairs, counts = pairs[np.argsort(-counts)], np.sort(counts)[::-1]
    # For each detected class, its commonest pair of (detected, ground-truth) classes.
    commonest = np.sort(np.unique(pairs[:, 0], return_index=True)[1])
    wrong = commonest[(pairs[commonest, 0] != pairs[commonest, 1]) & (counts[commonest] > 1)]
    if counts[commonest].sum() < 0.8 * n or counts[wrong].sum() <= 0.4 * n:
        return
    # One class taken for another is a detector's own mistake, if both are annotated.
    if len(set(pairs[wrong, 1])) == 1 and pairs[wrong[0], 0] in truth.label:
        return
    detected, actual = (on_objects.class_names[k] for k in pairs[wrong[0]])
    raise InputError(
        f'{on_objects.origin}: detections read as "{detected}" mostly lie on objects of class '
        f'"{actual}", and {counts[wrong].sum()} of {n} confident ones are off in this way, so the '
        "two sides probably differ in their class numbering. Renumber, or give the detector's own "
        "list with --detection-names."
    )
