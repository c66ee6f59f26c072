"""The preset ``deep``: a linear discriminant on a network's blocks of object and context."""

import logging
from typing import Any

import numpy as np

from visctx.classify.context_search import ContextFit, fit_with_context
from visctx.classify.discriminant import ContextDiscriminant
from visctx.datasets.samples import Samples
from visctx.errors import InputError, some
from visctx.extraction.feature import Feature
from visctx.features.pooled import PARTS, Pooled
from visctx.metrics.accuracy import mean_class_accuracy
from visctx.metrics.context_gain import context_gain
from visctx.metrics.intervals import resampled_means

logger = logging.getLogger(__name__)

DEEP_FEATURES = "pooled280"
_MOST_FEATURES = 3


def check_deep_features(features: list[Feature]) -> None:
    has_pooled = any(isinstance(feature.extractor, Pooled) for feature in features)
    if len(features) > (1 if has_pooled else _MOST_FEATURES):
        raise InputError(
            "The preset deep takes one pooled feature, or a feature of the object and up to two "
            "of its context. To combine more, use --preset tuned."
        )


def fit_deep(
    values: dict[Feature, np.ndarray],
    samples: Samples,
    labels: np.ndarray,
    *,
    classes: list[Any],
    reported_rows: int,
    seed: int,
    jobs: int | None,
) -> tuple[ContextDiscriminant, dict[str, Any]]:
    """Return the classifier, and what cross-validation chose and found.

    The figures are of the first `reported_rows`. Any others are made by `train(robust=True)`.
    """
    blocks = _blocks(values)
    fit = fit_with_context(
        list(blocks.values()), labels, samples.boxes.groups, seed=seed, jobs=jobs
    )
    found = {
        "weights": dict(zip(blocks, fit.setting.weights, strict=True)),
        "shrinkage": fit.setting.shrinkage,
        "cross_validated_accuracy": None,
        "context_gain": None,
    }
    unscored = np.setdiff1d(labels, labels[fit.held_out])
    if len(unscored) and len(fit.held_out):
        logger.warning(
            f"No fold can hold out {some(classes[k] for k in unscored)}, whose rows are all in one "
            "group. The accuracy leaves such classes out, and their probabilities are less sure."
        )
    if len(rows := fit.held_out[fit.held_out < reported_rows]):
        accuracy = mean_class_accuracy(labels[rows], fit.predicted_with_context[rows])
        found["cross_validated_accuracy"] = accuracy
        # A whole image has no object that could be told from its context.
        if len(blocks) > 1 and samples.framing != "whole":
            found["context_gain"] = _gain(fit, samples, rows, labels[rows], seed)
    return ContextDiscriminant(tuple(values), fit.with_context, fit.object_alone), found


def _blocks(values: dict[Feature, np.ndarray]) -> dict[str, np.ndarray]:
    """Name the object's block, and then those of its context."""
    feature, block = next(iter(values.items()))
    if not isinstance(feature.extractor, Pooled):
        return {feature.name: block for feature, block in values.items()}
    width = block.shape[1] // len(PARTS)
    parts = np.split(block, [width * PARTS.index(name) for name in ("ring", "scene")], axis=1)
    return dict(zip(("object", "ring", "scene"), parts, strict=True))


def _gain(
    fit: ContextFit, samples: Samples, rows: np.ndarray, labels: np.ndarray, seed: int
) -> dict[str, Any]:
    groups = samples.boxes.groups[rows]
    return context_gain(
        labels,
        with_context=fit.predicted_with_context[rows],
        object_alone=fit.predicted_alone[rows],
        extent=samples.boxes.extent[rows],
        groups=groups,
        resample=lambda values, own: resampled_means(values, labels[own], groups[own], seed),
    )
