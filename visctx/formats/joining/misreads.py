"""Signs that two well-formed files do not mean the same by their numbers.

Another column order or class numbering gives an AP near 0 and no error. Both show in how the most
confident detections lie on the ground truth. These checks never change a reading.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from visctx.annotations.boxes import LAYOUTS, MAX_COORDINATE, Boxes, Layout, geometry
from visctx.errors import InputError
from visctx.formats import notices
from visctx.formats.joining.evidence import confident_rows, objects_under

_MIN_EVIDENCE = 20  # how many boxes it takes to doubt a format's own convention


@dataclass(frozen=True, kw_only=True, eq=False)
class _Reading:
    """Another way to read one side's columns."""

    boxes: Boxes
    of_truth: bool
    assumed: str
    order: str
    fix: str
    conventional: bool  # whether it goes against the format's own convention


def check_columns(truth: Boxes, detections: Boxes, as_read: Boxes) -> None:
    """Raise if the detections fit the objects far better with their columns in another order."""
    if not len(truth) or not len(detections):
        return
    rows = confident_rows(detections, truth)
    sample = detections.select(rows)
    hits = int((objects_under(sample, truth) >= 0).sum())
    if hits >= len(sample) / 2:
        return
    # Relative boxes have been scaled to pixels, but a score in their place must not be.
    scaled = as_read.relative and not sample.relative
    scale = np.tile(sample.image_sizes[sample.image], 2) if scaled else np.ones(4)
    readings = [*_layouts(sample, of_truth=False), *_layouts(truth, of_truth=True)]
    readings += [*_score_columns(sample, scale), *_swapped_axes(sample, scale)]
    pairs = ((sample, r.boxes) if r.of_truth else (r.boxes, truth) for r in readings)
    counts = [int((objects_under(*pair) >= 0).sum()) for pair in pairs]
    better = max(counts, default=0)
    if better >= max(1, 3 * hits, len(sample) / 4):
        reading = readings[counts.index(better)]
        message = (
            f'{reading.boxes.origin}: with its boxes read as "{reading.assumed}", {hits} of the '
            f"{len(sample)} most confident detections lie on an object; as "
            f'"{reading.order}", {better} do. {reading.fix}.'
        )
        if better >= _MIN_EVIDENCE or not reading.conventional:
            raise InputError(message)
        notices.warn(message)
    elif len(sample) >= _MIN_EVIDENCE and hits < len(sample) / 20:
        notices.warn(
            f"Only {hits} of the {len(sample)} most confident detections lie on an object. Check "
            "that both sides mean the same images, at the same size."
        )


def _layout(boxes: Boxes) -> Layout:
    return boxes.given_layout or boxes.assumed_layout or "xyxy"


def _written(boxes: Boxes) -> np.ndarray:
    """Recover the four numbers of each box as they were written."""
    corner, extent = boxes.xyxy[:, :2], boxes.extent
    return {
        "xyxy": boxes.xyxy,
        "xywh": np.hstack([corner, extent]),
        "cxcywh": np.hstack([corner + extent / 2, extent]),
    }[_layout(boxes)]


def _reread(boxes: Boxes, numbers: np.ndarray, layout: Layout) -> Boxes:
    limited = np.clip(numbers, -MAX_COORDINATE / 2, MAX_COORDINATE / 2)
    return replace(boxes, **geometry(limited, layout))


def _layouts(boxes: Boxes, *, of_truth: bool) -> Iterator[_Reading]:
    """Yield the other layouts that the file could have meant. None could if it was stated."""
    option, assumed = "--truth-layout" if of_truth else "--detection-layout", boxes.assumed_layout
    for layout in LAYOUTS:
        if assumed and layout != assumed and not boxes.oriented:
            yield _Reading(
                boxes=_reread(boxes, _written(boxes), layout),
                of_truth=of_truth,
                assumed=LAYOUTS[assumed],
                order=LAYOUTS[layout],
                fix=f"Give {option} {layout}, or {option} {assumed} to keep the first reading",
                # Plain text files have no convention, so one box is evidence enough.
                conventional=boxes.format != "text",
            )


def _score_columns(sample: Boxes, scale: np.ndarray) -> Iterator[_Reading]:
    """Yield the readings of a six-column file with its score at the other end."""
    if not sample.assumed_score_column:
        return
    box, last = _written(sample) / scale, sample.score_column == -1
    if last:
        numbers = np.column_stack([box[:, 1:], sample.scores])
    else:
        numbers = np.column_stack([sample.scores, box[:, :3]])
    now, other = (6, 2) if last else (2, 6)
    usual = _layout(sample)
    for layout in dict.fromkeys([usual, *(LAYOUTS if sample.assumed_layout else ())]):
        also = f" --detection-layout {layout}" * (layout != usual)
        yield _Reading(
            boxes=_reread(sample, numbers * scale, layout),
            of_truth=False,
            assumed=f"{LAYOUTS[usual]} score" if last else f"score {LAYOUTS[usual]}",
            order=f"score {LAYOUTS[layout]}" if last else f"{LAYOUTS[layout]} score",
            fix=f"Give --score-column {other}{also}, or --score-column {now} to keep the first "
            "reading",
            conventional=layout != usual and sample.format != "text",
        )


def _swapped_axes(sample: Boxes, scale: np.ndarray) -> Iterator[_Reading]:
    """Yield the readings with y before x, as TensorFlow's detectors write boxes."""
    if not sample.assumed_layout or sample.oriented:
        return
    numbers = (_written(sample) / scale)[:, [1, 0, 3, 2]] * scale
    layouts: list[Layout] = [sample.assumed_layout, "xyxy"]
    for layout in dict.fromkeys(layouts):
        words = LAYOUTS[layout].split()
        yield _Reading(
            boxes=_reread(sample, numbers, layout),
            of_truth=False,
            assumed=LAYOUTS[sample.assumed_layout],
            order=" ".join(words[k] for k in (1, 0, 3, 2)),
            fix=f"Write x before y, or give --detection-layout {sample.assumed_layout} to keep "
            "the first reading",
            conventional=True,
        )


def check_numbering(truth: Boxes, detections: Boxes) -> None:
    """Refuse when each detected class lies on one class of objects, but mostly on another."""
    sample = detections.select(confident_rows(detections, truth))
    nearest = objects_under(sample, truth)
    on_objects, true_label = sample.select(nearest >= 0), truth.label[nearest[nearest >= 0]]
    n = len(on_objects)
    if n < _MIN_EVIDENCE / 2 or (objects_under(on_objects, truth, by_class=True) >= 0).mean() > 0.6:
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
        "list with --detection-names, or --class-map DETECTED=TRUE for each class."
    )
