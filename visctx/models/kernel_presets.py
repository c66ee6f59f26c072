"""The presets ``paper`` and ``tuned``: the two that classify with a Gaussian kernel."""

import logging
from typing import Any

import numpy as np

from visctx.backend import select
from visctx.classify.classifier import Block, Classifier, fit_classifiers
from visctx.classify.limits import check_training_memory
from visctx.classify.ridge_classifier import fit_ridge_classifier
from visctx.classify.scaling import SCALINGS
from visctx.classify.search import tuning_set
from visctx.classify.weighting import Form, weigh_blocks
from visctx.datasets.samples import Samples
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature
from visctx.features.hmax import Hmax

logger = logging.getLogger(__name__)

_IN_CONTEXT = "hmax256,gist256,gist512,hog256,spin128,spin256,spin512,colour256,colour512"
#: What the preset `tuned` chooses from, by framing.
CANDIDATES = {
    "native": _IN_CONTEXT,
    "box": f"{_IN_CONTEXT},size",
    "whole": "hmax256,gist128,gist256,gist512,hog256,spin256,colour256",
}
_POOR_ACCURACY = 85  # in the cross-validation of `tuned`; below it, `deep` is suggested


def fit_kernel_preset(
    features: list[Feature],
    samples: Samples,
    labels: np.ndarray,
    settings: dict[str, Any],
    engine: Engine,
) -> tuple[dict[Feature, np.ndarray], Classifier, dict[str, Any]]:
    """Return the values, the classifier and the choices of the preset `paper` or `tuned`."""
    is_paper, scaling, seed = settings["preset"] == "paper", settings["scaling"], settings["seed"]
    keep_all = is_paper or settings["features_given"]  # named features are weighted, never dropped
    widths = [getattr(feature.extractor, "n_features", 1) for feature in features]
    check_training_memory(labels, sum(widths) if keep_all else min(widths), ridge=not is_paper)
    chosen: dict[str, Any]
    if is_paper:
        values = dict(zip(features, engine.extract(samples, features), strict=True))
        chosen = {"scaling": scaling or "block"}
        scalings = {f: SCALINGS[chosen["scaling"]](block) for f, block in values.items()}
    else:
        allowed = [scaling] if scaling else list(SCALINGS)
        values, weights, forms = _select(features, samples, labels, allowed, keep_all, seed, engine)
        scalings = {f: forms[f].fit(block, weights[f]) for f, block in values.items()}
        chosen = {
            "scalings": {feature.name: forms[feature].scaling for feature in values},
            "weights": {feature.name: round(weights[feature], 4) for feature in values},
            "square_roots": [feature.name for feature in values if forms[feature].root],
        }
    block, groups = Block.of(values, scalings), samples.boxes.groups
    options: dict[str, Any] = {"seed": seed, "jobs": engine.jobs, "backend": select(engine.device)}
    if is_paper:
        (classifier,) = fit_classifiers([(block,)], labels, groups, **options)
    else:
        classifier = fit_ridge_classifier(block, labels, groups, **options)
    accuracy = classifier.hyperparameters.accuracy
    if not is_paper and accuracy is not None and accuracy < _POOR_ACCURACY:
        logger.info(
            "These features often miss in cross-validation. On photographs, a pretrained network "
            "is usually far more accurate: install the extra 'deep', and try --preset deep."
        )
    return values, classifier.with_support_only(), chosen


def _select(
    candidates: list[Feature],
    samples: Samples,
    labels: np.ndarray,
    scalings: list[str],
    keep_all: bool,
    seed: int,
    engine: Engine,
) -> tuple[dict[Feature, np.ndarray], dict[Feature, float], dict[Feature, Form]]:
    """Weigh the candidates on a subset of the rows. Extract only the selected for the rest.

    Returns the selected features' values for all rows, their shares of the distance, and each
    candidate's best form.
    """
    subset, numbers, folds = tuning_set(labels, samples.boxes.groups, seed)
    rest = np.setdiff1d(np.arange(len(labels)), subset)
    blocks = engine.extract(samples.take(subset), candidates)
    backend = select(engine.device)
    weights, forms = weigh_blocks(
        blocks,
        numbers,
        folds,
        scalings=scalings,
        keep_all=keep_all,
        costly=[k for k, own in enumerate(candidates) if isinstance(own.extractor, Hmax)],
        jobs=engine.jobs,
        backend=backend,
    )
    selected = np.flatnonzero(weights)
    if len(rest):
        others = engine.extract(samples.take(rest), [candidates[k] for k in selected])
        order = np.argsort(np.concatenate([subset, rest]))
        for k, block in zip(selected, others, strict=True):
            blocks[k] = np.concatenate([blocks[k], block])[order]
    values = {candidates[k]: blocks[k] for k in selected}
    shares = {candidates[k]: float(weights[k]) for k in selected}
    return values, shares, dict(zip(candidates, forms, strict=True))
