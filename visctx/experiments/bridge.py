"""Barnea & Ben-Shahar's bound, applied to Marat & Itti's classifiers.

For each class, every test image is a detection. Its score is the object classifier's probability
for that class, and its context is the context classifier's. That one has the wide feature with the
object blanked, so it sees nothing of the object.
"""

from typing import Any

import numpy as np

from visctx import progress
from visctx.bounds.chance import FALSE_DISCOVERY_RATE, Draws, benjamini_hochberg, donors
from visctx.bounds.results import Finding
from visctx.bounds.shuffles import choose_shuffle
from visctx.bounds.thresholds import ThresholdSearch
from visctx.experiments.plan import Pair
from visctx.experiments.scoring import Scores
from visctx.experiments.settings import Settings

_FIGURES = ("baseline", "bound", "search_gain", "chance", "gain_beyond_chance")
_DECIMALS = 6  # of a probability as context; with all, rounding error would split equal values
_BLOCK = 4  # neighbours in score that exchange their values, where the object is not blanked


def bound_of_context(
    scores: Scores, pairs: list[Pair], settings: Settings, by_outline: np.ndarray | None
) -> dict[str, Any]:
    """Return the bound for each class, and its means.

    `pairs` are those of the combination, the tight feature and the wide one, in order.
    `by_outline` has the answers of `outline_probabilities`.
    """
    design, test = scores.design, pairs[0][1]
    both, alone, context = (scores.outcomes[pair].probabilities[0] for pair in pairs)
    blanked = pairs[2][0].variant == "object-blanked"
    # Context goes with the background, so in the study those are the independent units.
    units = design.background_groups if design.dataset.is_study else design.groups
    groups = np.unique(units[design.rows(test)], return_inverse=True)[1]
    labels, classes = scores.labels(test), list[dict[str, Any]]()
    with progress.task("Shuffling context", len(np.unique(labels))) as advance:
        for label in np.unique(labels):
            row = _class_bound(
                alone[:, label],
                labels == label,
                context[:, label],
                outline=None if by_outline is None else by_outline[:, label],
                groups=groups,
                blanked=blanked,
                settings=settings,
            )
            joined = ThresholdSearch(both[:, label], labels == label).baseline.ap
            gains = {"concatenated": joined, "achieved": joined - row["baseline"]}
            classes.append({"name": design.classes[label], **row, **gains})
            advance(1)

    tested = settings.permutations > 0
    adjusted = benjamini_hochberg(np.array([row["p_value"] if tested else 1.0 for row in classes]))
    for row, q_value in zip(classes, adjusted.tolist(), strict=True):
        row["q_value"] = q_value if tested else None
    means: dict[str, Any] = {
        key: None if classes[0][key] is None else float(np.mean([row[key] for row in classes]))
        for key in (*_FIGURES, "outline_gain", "concatenated", "offered", "achieved")
    }
    share = 100 * means["achieved"] / means["offered"] if means["offered"] > 0 else None
    return {**means, "share_achieved": share, "object_blanked": blanked, "classes": classes}


def _class_bound(
    scores: np.ndarray,
    is_true: np.ndarray,
    context: np.ndarray,
    *,
    outline: np.ndarray | None,
    groups: np.ndarray,
    blanked: bool,
    settings: Settings,
) -> dict[str, Any]:
    """Search one class's context, and test its gain against shuffled context."""
    order = np.argsort(-scores, kind="stable")
    scores, is_true, groups = scores[order], is_true[order], groups[order]
    search, draws = ThresholdSearch(scores, is_true), Draws.of(settings.permutations)

    def shuffled_gains(levels: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(settings.seed)
        if blanked:
            return np.array([search.gain(levels[donors(groups, rng)]) for _ in range(draws.limit)])
        # A second feature of the same pixels follows the score, which the shuffle must preserve.
        shuffle = choose_shuffle(
            scores, search.bin_of, levels, block_size=_BLOCK, image=None, group=groups
        )
        return np.array([search.gain(shuffle(rng)) for _ in range(draws.limit)])

    levels = _levels(context[order])
    gain, by_chance = search.gain(levels), shuffled_gains(levels)
    outline_gain = None if outline is None else search.gain(_levels(outline[order]))
    if outline_gain and draws.limit:
        # What the outline gives is not context, so chance is raised to it.
        by_chance += max(min(outline_gain, gain) - by_chance.mean(), 0)
    gains = np.append(gain, by_chance)
    found = Finding.of(None, search.baseline, search.best_cells(levels), gains, draws)

    def is_significant(p_value: float | None) -> bool:
        return p_value is not None and p_value <= FALSE_DISCOVERY_RATE

    def p_value_of_perfect_context() -> float | None:
        perfect = is_true.astype(int)
        return draws.test(search.gain(perfect), shuffled_gains(perfect))[1]

    return {
        **{name: getattr(found, name) for name in (*_FIGURES, "p_value")},
        "outline_gain": outline_gain,
        "offered": found.bound - found.baseline,
        "testable": is_significant(found.p_value) or is_significant(p_value_of_perfect_context()),
    }


def _levels(probabilities: np.ndarray) -> np.ndarray:
    """Number the distinct values upwards."""
    return np.unique(probabilities.round(_DECIMALS), return_inverse=True)[1]
