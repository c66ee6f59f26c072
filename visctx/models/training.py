"""From labelled subjects to a trained model."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from visctx.backend import select
from visctx.classify import scaling
from visctx.classify.classifier import fit_classifier, search_rows
from visctx.classify.search import Folds
from visctx.classify.weighting import weigh_blocks
from visctx.datasets.dataset import Dataset
from visctx.datasets.samples import Subjects
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.extraction.feature import PAPER_FEATURES, Feature, parse_features
from visctx.models.model import Model

PRESETS = ("paper", "tuned")
DEFAULT_PRESET = "tuned"
MAX_CLASSES = 1000  # one-against-one needs a machine for every pair

_IN_CONTEXT = "hmax256,gist256,gist512,hog256,spin128,spin256,spin512,colour256,colour512"
#: What the preset `tuned` chooses from, by framing.
CANDIDATES = {
    "native": _IN_CONTEXT,
    "box": f"{_IN_CONTEXT},size",
    "whole": "hmax256,gist128,gist256,gist512,hog256,spin256,colour256",
}
_SAMPLE_ROWS = 3000


def train(dataset: Dataset, *, split: str = "train", **settings: Any) -> Model:
    """Train on a split of a dataset, or on ``all``. `settings` are those of `fit_model`."""
    rows = dataset.rows(split)
    labels, groups = dataset.column("label")[rows], dataset.column("group")[rows]
    return fit_model(dataset.subjects.take(rows), labels, groups, **settings)


def number_classes(labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The sorted classes and each row's number among them, if they can be learned."""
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
    subjects: Subjects,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    preset: str = DEFAULT_PRESET,
    features: str | Iterable[Any] | None = None,
    patches: int = 1000,
    seed: int = 0,
    engine: Engine | None = None,
) -> Model:
    """Fit the extractors, the scaling and the classifier, all on these rows and no others."""
    if preset not in PRESETS:
        raise InputError(f"The preset '{preset}' is unknown. Choose {' or '.join(PRESETS)}.")
    engine = engine or Engine()
    classes, numbers = number_classes(labels)
    default = PAPER_FEATURES if preset == "paper" else CANDIDATES[subjects.framing]
    wanted = parse_features(features or default, seed=seed, patches=patches)
    fitted = engine.fit(wanted, subjects, numbers)
    settings = {"preset": preset, "seed": seed, "rows": len(labels), "groups": len(set(groups))}
    settings |= {"patches": int(patches), "features_given": bool(features)}
    if preset == "paper":
        blocks = engine.extract(subjects, fitted)
        scalings = [scaling.standardise(block) for block in blocks]
    else:
        chosen = _choose_features(subjects, numbers, groups, fitted, bool(features), seed, engine)
        fitted, blocks = [c.feature for c in chosen], [c.block for c in chosen]
        scalings = [
            scaling.standardise(c.block, root=c.root).weighted(c.weight / c.block.shape[1])
            for c in chosen
        ]
        settings["weights"] = {c.feature.name: round(c.weight, 4) for c in chosen}
        settings["square_roots"] = [c.feature.name for c in chosen if c.root]
    classifier = fit_classifier(
        blocks,
        scaling.join(scalings),
        numbers,
        groups,
        seed=seed,
        jobs=engine.jobs,
        backend=select(engine.device),
    )
    sides = (subjects.boxes[:, 2:] - subjects.boxes[:, :2]).max(axis=1)
    return Model(
        classes=classes,
        framing=subjects.framing,
        features=fitted,
        widths=[block.shape[1] for block in blocks],
        classifier=classifier,
        object_size=float(np.nanmedian(sides)) if np.isfinite(sides).any() else None,
        seen=np.unique(np.array(subjects.digests(), dtype="S32")),
        settings=settings,
    )


class _Chosen(NamedTuple):
    feature: Feature
    block: np.ndarray
    weight: float
    root: bool


def _choose_features(
    subjects: Subjects,
    labels: np.ndarray,
    groups: np.ndarray,
    candidates: list[Feature],
    keep_all: bool,
    seed: int,
    engine: Engine,
) -> list[_Chosen]:
    """Weigh the candidates on a sample of the rows. Only the winners describe the other rows."""
    sample = search_rows(labels, seed, _SAMPLE_ROWS)
    rest = np.setdiff1d(np.arange(len(labels)), sample)
    blocks = engine.extract(subjects.take(sample), candidates)
    folds = Folds.over_groups(labels[sample], groups[sample], seed)
    weights, roots = weigh_blocks(
        blocks,
        labels[sample],
        folds,
        keep_all=keep_all,
        jobs=engine.jobs,
        backend=select(engine.device),
    )
    chosen = [
        _Chosen(*row)
        for row in zip(candidates, blocks, weights.tolist(), roots, strict=True)
        if row[2]
    ]
    if len(rest):
        others = engine.extract(subjects.take(rest), [c.feature for c in chosen])
        order = np.argsort(np.concatenate([sample, rest]))
        for k, block in enumerate(others):
            chosen[k] = chosen[k]._replace(block=np.concatenate([chosen[k].block, block])[order])
    return chosen
