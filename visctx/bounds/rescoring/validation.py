"""What rescoring gains on images that it has not seen."""

from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from visctx import __version__
from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring.features import OWN_CUES
from visctx.bounds.rescoring.fitting import INNER_FOLDS, Lesson, Plan
from visctx.bounds.rescoring.network import Network, training
from visctx.formats.joining.pairing import Groups, Rule, Source, pair_up
from visctx.formats.sizes import Sizes
from visctx.metrics.intervals import interval
from visctx.metrics.matching import check_iou

if TYPE_CHECKING:
    import pandas as pd

_RESAMPLES = 500


@dataclass(frozen=True, kw_only=True)
class Change:
    """AP before and after rescoring, with paired 95 percent intervals over images or groups.

    `context_gain` is the gain minus that of a rescorer that sees only score and geometry.
    """

    name: str
    ap_before: float
    ap_after: float
    gain: float
    low: float
    high: float
    context_gain: float
    context_low: float
    context_high: float
    folds_rescored: int  # in the other folds, the inner folds chose to leave it alone


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation:
    """The cross-validated effect of rescoring. `scores` has each detection's held-out score."""

    mean: Change
    classes: list[Change]
    scores: np.ndarray
    settings: dict[str, Any]

    @property
    def map_before(self) -> float:
        return self.mean.ap_before

    @property
    def map_after(self) -> float:
        return self.mean.ap_after

    def to_dict(self) -> dict[str, Any]:
        """The JSON of ``visctx rescore validate --json``."""
        gains = {k: v for k, v in asdict(self.mean).items() if k.endswith(("gain", "low", "high"))}
        return {
            "map_before": self.map_before,
            "map_after": self.map_after,
            **gains,
            "classes": [asdict(change) for change in self.classes],
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def to_pandas(self) -> "pd.DataFrame":
        """One row per class, and a last one for their mean."""
        import pandas as pd

        return pd.DataFrame([asdict(change) for change in (*self.classes, self.mean)])

    def __repr__(self) -> str:
        return self.to_pandas().round(2).to_string(index=False)

    def _repr_html_(self) -> str:
        return self.to_pandas().round(2).to_html(index=False)


def validate_rescorer(
    truth: Source,
    detections: Source,
    *,
    rule: Rule | None = None,
    iou: float = 0.5,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Validation:
    """Cross-validate `fit_rescorer` in five folds of images, or of `groups`.

    Each fold is rescored by a rescorer that the other four fitted, its choice of classes included.
    """
    pair = pair_up(
        truth, detections, rule=rule, images=images, sizes=sizes, groups=groups, split=split
    )
    lesson = Lesson(pair, check_iou(iou), INNER_FOLDS + 1, 3, seed)
    widths = (lesson.cues.shape[1], OWN_CUES)
    # The network that saw neither fold a nor b serves twice: as inner to a, and as inner to b.
    unseen = list(combinations(range(lesson.n_folds), 2))
    networks = lesson.train([(width, folds) for width in widths for folds in unseen], jobs)
    with training():
        outcomes = list(ordered_map(lambda w: _held_out(lesson, networks, w), widths, jobs))
    rankings = [lesson.ranking(scores) for scores, _ in outcomes]
    everywhere = np.ones(len(lesson.fold), dtype=bool)
    resampled = lesson.resampled_gains(rankings, everywhere, _RESAMPLES)
    aps = np.array([ranking.aps() for ranking in (lesson.before, *rankings)])
    scores, touched = outcomes[0]

    def change(name: str, labels: np.ndarray) -> Change:
        before, after, plain = aps[:, labels].mean(axis=1).tolist()
        draws = resampled[..., labels]
        full, own = np.nanmean(draws[:, ~np.isnan(draws[0]).all(axis=1)], axis=2)
        (low, high), (context_low, context_high) = interval(full), interval(full - own)
        return Change(
            name=name,
            ap_before=before,
            ap_after=after,
            gain=after - before,
            low=low,
            high=high,
            context_gain=after - plain,
            context_low=context_low,
            context_high=context_high,
            folds_rescored=int(touched[:, labels].any(axis=1).sum()),
        )

    scored = np.flatnonzero(pair.positives)
    classes = [change(pair.truth.class_names[k], np.array([k])) for k in scored]
    mean = change("mean", scored)
    return Validation(mean=mean, classes=classes, scores=scores, settings=lesson.settings)


def _held_out(
    lesson: Lesson, networks: dict[Plan, Network], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out scores, and per fold which classes were rescored."""
    found = lesson.pair.detections
    scores, touched = found.scores.copy(), []
    for fold in range(lesson.n_folds):
        others = [k for k in range(lesson.n_folds) if k != fold]
        inner = {k: networks[width, (min(k, fold), max(k, fold))] for k in others}
        blend, rows = lesson.choose(inner)[0], lesson.rows_of(fold)
        logits = Network.mean(list(inner.values())).logits(lesson.cues[rows], found.label[rows])
        scores[rows] = blend.scores(scores[rows], found.label[rows], logits, lesson.scale)
        touched.append(blend.weight > 0)
    return scores, np.array(touched)
