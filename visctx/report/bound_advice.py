"""What the bound's page tells an engineer to do, in plain sentences."""

from collections.abc import Iterator

from visctx.bounds.results import BoundResult

_REMEDIES = {
    "classification": "boxes on an object with the wrong class. Look for classes that are confused",
    "localisation": "boxes that fit their object too loosely. That is work for the box regression",
    "both": "loose boxes with the wrong class. They go with the other errors of both kinds",
    "duplicate": "second boxes on one object. Try a stricter non-maximum suppression",
    "background": "boxes on nothing. Check them for missing labels, and train on such backgrounds",
    "missed": "objects with no box at all, which no rescoring can find",
}


def advice(result: BoundResult) -> Iterator[str]:
    worst = max(result.error_types, key=lambda own: own.ap_lost)
    if worst.ap_lost > 0:
        yield f"The largest loss, {worst.ap_lost:.1f} AP, is to {_REMEDIES[worst.name]}."
    if real := result.rescoring:
        interval = f"{real.low:+z.2f} to {real.high:+z.2f}"
        figures = f"{real.gain:+z.2f} AP at IoU {real.iou} (95% interval {interval})"
        if real.low > 0:
            yield (
                f"Rescoring from the detections alone gains {figures} on images that it has not "
                "seen. To keep that gain, run visctx rescore fit."
            )
        else:
            yield f"Rescoring is not shown to help here: it gains {figures}."
