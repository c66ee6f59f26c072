"""From labelled samples to a trained model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.backend import select
from visctx.classify.classifier import Block, fit_classifiers
from visctx.classify.limits import check_training_memory
from visctx.classify.scaling import SCALINGS, check_scaling
from visctx.classify.search import Folds, search_rows
from visctx.classify.weighting import Form, weigh_blocks
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.datasets.samples import Samples
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.extraction.feature import PAPER_FEATURES, Feature, parse_features
from visctx.formats.grouping.components import links_by_key
from visctx.formats.grouping.find import find_groups
from visctx.models.familiarity import Familiarity
from visctx.models.model import Model
from visctx.models.training_record import TrainingRecord

PRESETS = ("paper", "tuned")
DEFAULT_PRESET = "tuned"
MAX_CLASSES = 1000  # one-against-one needs an SVM for every pair

_IN_CONTEXT = "hmax256,gist256,gist512,hog256,spin128,spin256,spin512,colour256,colour512"
#: What the preset `tuned` chooses from, by framing.
CANDIDATES = {
    "native": _IN_CONTEXT,
    "box": f"{_IN_CONTEXT},size",
    "whole": "hmax256,gist128,gist256,gist512,hog256,spin256,colour256",
}
_SELECTION_ROWS = 3000


def train(
    dataset: Dataset | Path | str,
    *,
    split: str = "train",
    preset: str = DEFAULT_PRESET,
    features: str | Iterable[Any] | None = None,
    scaling: str | None = None,
    patches: int = 1000,
    seed: int = 0,
    engine: Engine | None = None,
) -> Model:
    """Train a classifier of objects in their context.

    Parameters
    ----------
    split
        The rows to learn from: a split's name, or ``all``.
    preset : {"tuned", "paper"}
        ``paper`` is the model of Marat & Itti (2012): HMAX on a window of 256 pixels and Gist on
        one of 512, concatenated into an RBF-SVM. ``tuned`` chooses features and their weights by
        cross-validation.
    features
        Names such as ``"hmax256,gist512"``, or ``(transformer, window)`` pairs, in place of the
        preset's. Windows are in pixels.
    scaling : {"block", "value"}, optional
        ``block`` divides all of a feature's values by one number, and ``value`` standardises each.
        By default, ``paper`` uses ``block``, and ``tuned`` chooses for each feature.
    patches
        The size of the HMAX dictionary.
    seed
        Decides the dictionary and the folds.
    engine
        The device, cores and cache to use.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=4, backgrounds=4, views=1)
    >>> visctx.train(toys, preset="paper", patches=40)
    <Model: 2 classes, hmax256 + gist512, native framing>
    """
    dataset = as_dataset(dataset)
    samples = dataset.samples.take(dataset.rows(split))
    named_by = ["group_name", *dataset.recipe.get("groups", {}).get("named_by", ())]
    return fit_model(
        samples,
        samples.boxes.labels,
        group_names=[name for c in named_by for name in samples.boxes.columns.get(c, ())],
        preset=preset,
        features=features,
        scaling=scaling,
        patches=patches,
        seed=seed,
        engine=engine or Engine(),
    )


def number_classes(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """Return the sorted classes and each row's number among them, if they can be learned."""
    classes, numbers = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        found = f"one class, {some(classes)}" if len(classes) else "no class"
        raise InputError(f"The training rows have {found}. A classifier needs at least two.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The training rows have {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes."
        )
    return classes.tolist(), numbers


def fit_model(
    samples: Samples,
    labels: np.ndarray,
    *,
    group_names: Iterable[Any] = (),
    join_copies: bool = False,
    preset: str,
    features: str | Iterable[Any] | None,
    scaling: str | None = None,
    patches: int,
    seed: int,
    engine: Engine,
) -> Model:
    """Fit the extractors, the scaling and the classifier, all on these samples and no others.

    `labels` may be of any sortable type. The model remembers `group_names`. With `join_copies`,
    the samples' groups are merged where they hold copies of one image. The other arguments are
    those of `train`.
    """
    if preset not in PRESETS:
        raise InputError(f"The preset '{preset}' is unknown. Choose {' or '.join(PRESETS)}.")
    allowed = list(SCALINGS) if scaling is None else [check_scaling(scaling)]
    classes, numbers = number_classes(labels)
    default = PAPER_FEATURES if preset == "paper" else CANDIDATES[samples.framing]
    wanted = parse_features(features or default, seed=seed, patches=patches)
    training = TrainingRecord.of(samples, group_names, engine)
    samples = _with_copies_joined(samples, training, engine.jobs) if join_copies else samples
    fitted, groups = engine.fit(wanted, samples, numbers), samples.boxes.groups
    widths = [getattr(feature.extractor, "n_features", 1) for feature in fitted]
    # The preset `tuned` may drop all candidates but one.
    check_training_memory(numbers, sum(widths) if preset == "paper" or features else min(widths))
    settings = {"preset": preset, "seed": seed, "rows": len(labels), "groups": len(set(groups))}
    settings |= {"patches": int(patches), "features_given": bool(features)}
    if preset == "paper":
        values = dict(zip(fitted, engine.extract(samples, fitted), strict=True))
        settings["scaling"] = name = scaling or "block"
        scalings = {feature: SCALINGS[name](block) for feature, block in values.items()}
    else:
        keep_all = bool(features)  # features that the user names are weighted, but never dropped
        values, weights, forms = _select(fitted, samples, numbers, allowed, keep_all, seed, engine)
        scalings = {f: forms[f].fit(block, weights[f]) for f, block in values.items()}
        settings["scaling"] = scaling
        settings["scalings"] = {feature.name: forms[feature].scaling for feature in values}
        settings["weights"] = {feature.name: round(weights[feature], 4) for feature in values}
        settings["square_roots"] = [feature.name for feature in values if forms[feature].root]
    inputs = [(Block.of(values, scalings),)]
    (classifier,) = fit_classifiers(
        inputs, numbers, groups, seed=seed, jobs=engine.jobs, backend=select(engine.device)
    )
    sides = samples.boxes.extent.max(axis=1)
    return Model(
        classes=classes,
        framing=samples.framing,
        fill=samples.fill,
        features=list(values),
        widths=[block.shape[1] for block in values.values()],
        classifier=classifier.with_support_only(),
        object_size=float(np.nanmedian(sides)) if np.isfinite(sides).any() else None,
        intensity_range=samples.intensity_range,
        training=training,
        familiarity=Familiarity.fit(samples, numbers, seed, engine),
        settings=settings,
    )


def _with_copies_joined(samples: Samples, training: TrainingRecord, jobs: int | None) -> Samples:
    boxes = samples.boxes
    entry = np.empty(len(boxes.image_names), int)  # each image's place in the record
    entry[boxes.image] = np.searchsorted(training.digests, np.array(samples.digests(), "S32"))
    known = {
        "identical images": links_by_key(entry.tolist()),
        "members of a given group": links_by_key(boxes.groups.tolist(), boxes.image.tolist()),
    }
    thumbnails = [training.thumbnails[k] for k in entry]
    grouping = find_groups(boxes, known=known, thumbnails=thumbnails, jobs=jobs)
    return replace(samples, boxes=replace(boxes, image_groups=grouping.of_image))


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
    subset = search_rows(labels, seed, _SELECTION_ROWS)
    rest = np.setdiff1d(np.arange(len(labels)), subset)
    blocks = engine.extract(samples.take(subset), candidates)
    folds = Folds.over_groups(labels[subset], samples.boxes.groups[subset], seed)
    backend = select(engine.device)
    weights, forms = weigh_blocks(
        blocks,
        labels[subset],
        folds,
        scalings=scalings,
        keep_all=keep_all,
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
