"""From a user's files and options to a `Matcher`, for every function that scores a detector."""

from pathlib import Path

import numpy as np

from visctx.errors import InputError, some
from visctx.formats.joining import coverage
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Groups, Source, join
from visctx.formats.joining.partial_runs import sign_of_partial_run
from visctx.formats.sizes import Sizes
from visctx.metrics.matching import Matcher, rule_named
from visctx.metrics.ranking import Ranking


def match_inputs(
    truth: Source,
    detections: Source,
    *,
    iou: float,
    rule: str | None,
    max_detections: int | None,
    images: str | Path | None,
    sizes: Sizes | None,
    groups: Groups | None,
    split: str | Path | None,
    class_map: ClassMap | None,
    needs_groups: bool = True,
    jobs: int | None = None,
) -> Matcher:
    """Read, join and rank. The arguments are those of `context_bound` and of `join`."""
    joined = join(
        truth,
        detections,
        images=images,
        sizes=sizes,
        groups=groups,
        split=split,
        class_map=class_map,
        special_classes_of=None if rule is None else rule_named(rule).special_classes_of,
        needs_groups=needs_groups,
        jobs=jobs,
    )
    matcher = Matcher(joined, rule, max_detections=max_detections)
    if split is None and (sign := sign_of_partial_run(joined)):
        raise _partial_run_error(matcher, iou, sign)
    coverage.warn_of_images_without_detections(joined.truth, joined.detections)
    return matcher


def _partial_run_error(matcher: Matcher, iou: float, sign: str) -> InputError:
    joined, ranking = matcher.joined, Ranking(matcher, [iou])
    reported, names = joined.reported, joined.truth.image_names
    on_all, on_reported = (
        np.nansum(aps) / max(np.isfinite(aps).sum(), 1)
        for aps in (ranking.aps(), ranking.aps(reported))
    )
    return InputError(
        f"{joined.detections.origin} has results for {reported.sum():,} of the {len(names):,} "
        f"images in {joined.truth.origin}, and none for "
        f"{some((names[i] for i in np.flatnonzero(~reported)), 3)}. The detector seems not to have "
        f"run on those, since {sign}. At IoU {iou:g}, mAP is {on_reported:.2f} on the images with "
        f"results, and {on_all:.2f} if the others' objects count as missed. Give --split "
        f"{coverage.DETECTED} for the first, --split {joined.whole_split} for the second, or "
        "--split FILE with a list of the images that it ran on."
    )
