"""Barnea & Ben-Shahar's bound, applied to Marat & Itti's classifiers.

For each class, every test image is a detection. Its score is the object classifier's probability
for that class, and its context is the context classifier's. That one has the wide feature with the
object blanked, so it sees nothing but the surround.
"""

from functools import partial
from typing import Any

import numpy as np

from visctx.bounds import quantity_bound
from visctx.bounds.chance import benjamini_hochberg
from visctx.experiments.plan import Pair
from visctx.experiments.scoring import Scores
from visctx.experiments.settings import Settings

_FIGURES = ("baseline", "bound", "search_gain", "chance", "gain_beyond_chance")


def bound_of_context(scores: Scores, pairs: list[Pair], settings: Settings) -> dict[str, Any]:
    """`pairs` are those of the combination, the tight feature and the wide one, in order."""
    design, test = scores.design, pairs[0][1]
    both, alone, context = (scores.outcomes[pair].probabilities[0].T for pair in pairs)
    context = context.astype(float).round(4)  # or rounding error would split equal scores
    labels, rows = scores.labels(test), design.rows(test)
    # Context goes with the background, so in the study those are the independent units.
    groups = design.dataset.column("background" if design.dataset.is_study else "group")[rows]
    bound = partial(quantity_bound, permutations=settings.permutations, seed=settings.seed)
    no_context = np.zeros(len(rows))
    classes: list[dict[str, Any]] = []
    for label in np.unique(labels):
        is_true, positives = labels == label, int((labels == label).sum())
        found = bound(alone[label], is_true, positives, context[label], groups=groups)
        joined = bound(both[label], is_true, positives, no_context, permutations=0).baseline
        figures = {name: getattr(found, name) for name in (*_FIGURES, "p_value")}
        gains = {"offered": found.bound - found.baseline, "achieved": joined - found.baseline}
        classes.append({"name": design.classes[label], **figures, "concatenated": joined, **gains})

    tested = settings.permutations > 0
    adjusted = benjamini_hochberg(np.array([row["p_value"] if tested else 1.0 for row in classes]))
    for row, q_value in zip(classes, adjusted.tolist(), strict=True):
        row["q_value"] = q_value if tested else None
    means: dict[str, Any] = {
        key: None if classes[0][key] is None else float(np.mean([row[key] for row in classes]))
        for key in (*_FIGURES, "concatenated", "offered", "achieved")
    }
    share = 100 * means["achieved"] / means["offered"] if means["offered"] > 0 else None
    blanked = pairs[2][0].variant == "object-blanked"
    return {**means, "share_achieved": share, "object_blanked": blanked, "classes": classes}
