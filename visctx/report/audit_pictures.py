"""Small copies of an audit's stimuli, for its page."""

from typing import Any

import numpy as np

from visctx.annotations.keys import rank_among_equals
from visctx.auditing.conditions import (
    CONDITIONS,
    ORIGINAL,
    OTHER_BACKGROUND,
    SAME_BACKGROUND,
    Condition,
)
from visctx.auditing.result import Audit
from visctx.datasets.samples import load_checked
from visctx.report.photographs import small_jpeg

_EXAMPLES, _CHANGED = 3, 12


def examples(audit: Audit) -> list[dict[str, Any]]:
    """Show a few objects under all five conditions. They are not chosen by the model's answers."""
    places = audit.trials.shown(SAME_BACKGROUND)
    places = places if len(places) else audit.trials.shown(ORIGINAL)
    # Objects that are a little larger than most are easy to see, and leave room for a background.
    sizes = audit.samples.boxes.area[places]
    places = places[np.argsort(np.abs(sizes - np.quantile(sizes, 0.7)), kind="stable")]
    return [_row(audit, place, CONDITIONS) for place in _varied(audit, places)[:_EXAMPLES]]


def changed_answers(audit: Audit) -> dict[str, Any]:
    """Show objects that are right on a background of their class, and wrong on another's."""
    places = np.flatnonzero(audit.hits.contrast("background_gap") > 0)
    places = places[np.argsort(-audit.samples.boxes.area[places], kind="stable")]
    rows = []
    for place in _varied(audit, places)[:_CHANGED]:
        donor = audit.trials.donors[OTHER_BACKGROUND][place]
        assert donor is not None
        row = _row(audit, place, (ORIGINAL, SAME_BACKGROUND, OTHER_BACKGROUND))
        rows.append(row | {"donor": small_jpeg(load_checked(donor.photograph)), "of": donor.label})
    return {"rows": rows, "count": len(places)}


def _varied(audit: Audit, places: np.ndarray) -> np.ndarray:
    """Put the first of every class before any second."""
    return places[np.argsort(rank_among_equals(audit.true_class[places]), kind="stable")]


def _row(audit: Audit, place: int, conditions: tuple[Condition, ...]) -> dict[str, Any]:
    stimuli, pictures = audit.trials.stimuli(np.array([place])), []
    for condition in filter(stimuli.__contains__, conditions):
        sample = stimuli[condition][1]
        answer = audit.answers.predicted[place, audit.trials.conditions.index(condition)]
        pictures.append(
            {
                "condition": condition.name,
                "jpeg": small_jpeg(load_checked(sample.images[0]), sample.boxes.xyxy[0]),
                "answer": audit.classes[answer] if answer >= 0 else "nothing",
                "is_right": answer == audit.true_class[place],
            }
        )
    return {"truth": audit.classes[audit.true_class[place]], "pictures": pictures}
