"""What a detector's errors cost, how far context could separate them, and what rescoring gains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from visctx.errors import InputError
from visctx.formats import notices
from visctx.metrics.matching import Matcher
from visctx.metrics.tide import TIDE_TYPES, TideErrors

if TYPE_CHECKING:
    from visctx.bounds.results import Capacity

_LARGEST_ERROR = 10  # percentage points; a share with a larger standard error is not given


@dataclass(frozen=True, kw_only=True)
class ErrorCost:
    """One of TIDE's types of error.

    `separable` is the percentage of them that the best relation tells from true positives, beyond
    chance. It is None if it was not measured or rests on too few errors, and for missed objects.
    """

    name: str
    count: int
    ap_lost: float
    separable: float | None
    separable_by_other_classes: float | None


@dataclass(frozen=True, kw_only=True)
class RealisedGain:
    """What `validate_rescorer` finds, in the AP that it fits for, with a 95% interval."""

    iou: str  # one threshold, or "0.50:0.95"
    ap_before: float
    ap_after: float
    gain: float
    low: float
    high: float
    class_gains: dict[str, float]


def error_costs(
    errors: TideErrors, capacities: Mapping[str, Sequence["Capacity"]]
) -> list[ErrorCost]:
    """`capacities` has, for a type, the capacity against it of each class that has such errors."""
    return [
        ErrorCost(
            name=name,
            count=count,
            ap_lost=lost,
            separable=_separable(own := capacities.get(name, ())),
            separable_by_other_classes=_separable(
                [c.other_classes for c in own if c.other_classes]
            ),
        )
        for name, count, lost in zip(TIDE_TYPES, errors.counts, errors.ap_lost, strict=True)
    ]


def _separable(capacities: Sequence["Capacity"]) -> float | None:
    """Return how much of the way from chance to a perfect split the classes go, pooled by count."""
    tested = [(own.n, own.accuracy, own.chance) for own in capacities if own.chance is not None]
    n, accuracy, chance = np.reshape(tested, (-1, 3)).T
    room, standard_error = n @ (100 - chance), 50 * np.sqrt(n.sum() / 2)  # of a binomial, at most
    is_precise = 100 * standard_error < _LARGEST_ERROR * room
    return float(100 * n @ (accuracy - chance) / room) if is_precise else None


def realised_gain(matcher: Matcher, iou: float, seed: int, jobs: int | None) -> RealisedGain | None:
    """Cross-validate rescoring, if there is enough to do so. IoU 0.5 stands for the rule's AP."""
    from visctx.bounds.rescoring.gains import Gains
    from visctx.bounds.rescoring.training_set import EVERYTHING
    from visctx.bounds.rescoring.validation import held_out_scores, outer_folds

    try:
        data = outer_folds(matcher, iou=None if iou == 0.5 else iou, seed=seed)
    except InputError as error:
        notices.note(f"What rescoring gains is not measured. {error}")
        return None
    ((scores, _),) = held_out_scores(data, [EVERYTHING], jobs)
    gains = Gains(data, data.ious, [scores], jobs)
    before, after = gains.aps[:, gains.scored]
    low, high = gains.interval(gains.scored)
    names = [data.detections.class_names[k] for k in gains.scored]
    return RealisedGain(
        iou="0.50:0.95" if len(data.ious) > 1 else f"{iou:g}",
        ap_before=float(before.mean()),
        ap_after=float(after.mean()),
        gain=float((after - before).mean()),
        low=low,
        high=high,
        class_gains=dict(zip(names, (after - before).tolist(), strict=True)),
    )
