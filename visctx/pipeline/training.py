"""From labelled subjects to a trained model."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from visctx.backend import select
from visctx.classify import scaling
from visctx.classify.classifier import fit_classifier
from visctx.datasets.dataset import Dataset
from visctx.datasets.subjects import Subjects
from visctx.errors import InputError, some
from visctx.pipeline.engine import Engine
from visctx.pipeline.feature import PAPER_FEATURES, parse_features
from visctx.pipeline.model import Model

PRESETS = ("paper", "tuned")
DEFAULT_PRESET = "paper"
MAX_CLASSES = 1000  # one-against-one needs a machine for every pair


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
    wanted = parse_features(features or PAPER_FEATURES, seed=seed, patches=patches)
    fitted = engine.fit(wanted, subjects, numbers)
    blocks = engine.extract(subjects, fitted)
    scalings = [scaling.standardise(block) for block in blocks]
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
        settings={"preset": preset, "seed": seed, "rows": len(labels), "groups": len(set(groups))},
    )
