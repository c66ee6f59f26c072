"""What new scores gain in AP, with paired intervals from a bootstrap over images or groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring.training_set import TrainingSet
from visctx.metrics.intervals import interval
from visctx.metrics.ranking import Ranking

_RESAMPLES = 500


@dataclass(frozen=True, kw_only=True)
class Change:
    """AP before and after rescoring, with paired 95 percent intervals over images or groups.

    The gain has three sources. `geometry_gain` is that of a rescorer that sees only the score and
    the box. `duplicates_gain` is what the other detections of the class add to it, and
    `other_classes_gain` what the rest add. `context_gain` is the sum of those two.
    """

    name: str
    ap_before: float
    ap_after: float
    gain: float
    low: float
    high: float
    geometry_gain: float
    duplicates_gain: float
    other_classes_gain: float
    context_gain: float
    context_low: float
    context_high: float
    folds_rescored: int  # in the other folds, the fit chose to keep the scores


class Gains:
    """The mean AP over `ious` of the detector's scores, which are run 0, and of other runs'."""

    def __init__(
        self,
        data: TrainingSet,
        ious: Sequence[float],
        runs: Sequence[np.ndarray],
        jobs: int | None,
    ) -> None:
        def measure(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            ranking = Ranking(data.matcher.reranked(scores), ious)
            return ranking.aps(), data.resampled_aps(ranking, data.fold >= 0, _RESAMPLES)

        measured = ordered_map(measure, [data.detections.scores, *runs], jobs)
        self.aps, self._resampled = map(np.array, zip(*measured, strict=True))
        self.scored = np.flatnonzero(data.matcher.joined.positives)
        self._names = data.detections.class_names

    def interval(self, labels: np.ndarray, *, over: int = 0) -> tuple[float, float]:
        """Return the interval of the last run's gain `over` another, in these classes' mean AP."""
        gains = self._resampled[-1][:, labels] - self._resampled[over][:, labels]
        # A resample in which these classes have no objects is left out.
        return interval(np.nanmean(gains[~np.isnan(gains).all(axis=1)], axis=1))

    def changes(self, rescored: np.ndarray) -> tuple[Change, list[Change]]:
        """Describe the mean and each class, given runs with geometry, duplicates and everything."""

        def change(name: str, labels: np.ndarray) -> Change:
            before, by_geometry, with_duplicates, after = self.aps[:, labels].mean(axis=1).tolist()
            low, high = self.interval(labels)
            context_low, context_high = self.interval(labels, over=1)
            return Change(
                name=name,
                ap_before=before,
                ap_after=after,
                gain=after - before,
                low=low,
                high=high,
                geometry_gain=by_geometry - before,
                duplicates_gain=with_duplicates - by_geometry,
                other_classes_gain=after - with_duplicates,
                context_gain=after - by_geometry,
                context_low=context_low,
                context_high=context_high,
                folds_rescored=int(rescored[:, labels].any(axis=1).sum()),
            )

        classes = [change(self._names[k], np.array([k])) for k in self.scored]
        return change("mean", self.scored), classes
