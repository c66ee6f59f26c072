"""The notes that tell a reader what limits the figures of one run."""

from collections.abc import Iterator

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.bounds.cells import MAX_EXACT_CELLS
from visctx.bounds.chance import Draws
from visctx.bounds.results import BoundResult
from visctx.formats import notices
from visctx.metrics.matching import Matcher

_HIGH_CUT, _ENOUGH_SCORES = 0.1, 50
_MANY_TIES = 0.25  # the share of detections that have their class's commonest score


def notes_on(result: BoundResult, matcher: Matcher) -> Iterator[str]:
    rows, permutations = result.classes, result.settings["max_permutations"]
    if matcher.joined.truth.relative and not result.settings["context"]:
        yield (
            "Only co-occurrence was searched: spatial relations need pixels, and the boxes "
            "are relative. Give --images or --sizes."
        )
    if (share := _tied_share(matcher)) >= _MANY_TIES:
        order = "image id, then file order" if matcher.rule.ties_by_image_id else "file order"
        yield (
            f"{share:.0%} of the detections share their class's commonest score. Standard AP "
            f"ranks equal scores by {order}; in bin-AP they share a bin, so any split of them "
            "gains much. Save scores with more digits if you can."
        )
    if not all(row.best.proven and row.baseline_cells.proven for row in rows):
        yield (
            f"With more than {MAX_EXACT_CELLS} cells, the bound is the best order found, "
            "and is not proven best."
        )
    findings = [finding for row in rows for finding in (row.best, row.other_classes)]
    if any(f.p_value == 1 / (1 + permutations) and not f.is_significant for f in findings):
        yield (
            f"Some classes beat all {permutations} shuffles and are still not significant, since "
            f"{len(rows)} classes are tested. Without --permutations, such classes go on for up "
            f"to {Draws.of(None, len(rows)).limit:,}."
        )


def note_score_cut(detections: Boxes) -> None:
    """Say if the detector's weak boxes were left out of its file."""
    scores = detections.scores
    if len(scores) < _ENOUGH_SCORES or scores.max() > 100:
        return
    top = 100 if scores.max() >= 50 else 1
    if scores.max() <= top and _HIGH_CUT * top <= scores.min() < scores.max():
        notices.note(
            f"{detections.origin} has no score below {scores.min():.2g}, so it was probably cut "
            "there. Objects that only weaker boxes found count as missed, and no context can bring "
            "them back. That limits both the bound and rescoring. If you can, save the detections "
            f"down to a score of {0.001 * top:g}."
        )


def _tied_share(matcher: Matcher) -> float:
    scores = matcher.joined.detections.scores
    counts = [np.unique(scores[rows], return_counts=True)[1] for rows in matcher.ranked]
    largest = np.array([count.max(initial=0) for count in counts])
    return float(largest[largest > 1].sum() / max(len(scores), 1))
