"""From labelled samples to a trained model."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.classify.classifier import Classifier
from visctx.classify.discriminant import ContextDiscriminant
from visctx.classify.scaling import check_scaling
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.datasets.samples import Samples
from visctx.errors import InputError, some
from visctx.extraction.engine import Engine
from visctx.extraction.feature import PAPER_FEATURES, Feature, parse_features, with_backbone
from visctx.features.backbone import Backbone, Pretrained
from visctx.formats.grouping.components import links_by_key
from visctx.formats.grouping.find import find_groups
from visctx.models.deep import DEEP_FEATURES, check_deep_features, fit_deep
from visctx.models.familiarity import Familiarity
from visctx.models.kernel_presets import CANDIDATES, fit_kernel_preset
from visctx.models.model import Model
from visctx.models.robust import with_swapped_backgrounds
from visctx.models.training_record import TrainingRecord

logger = logging.getLogger(__name__)

PRESETS = ("paper", "tuned", "deep")
DEFAULT_PRESET = "tuned"
MAX_CLASSES = 1000  # one-against-one needs an SVM for every pair
_FEW_GROUPS = 3


def train(
    dataset: Dataset | Path | str,
    *,
    split: str = "train",
    preset: str = DEFAULT_PRESET,
    features: str | Iterable[Any] | None = None,
    backbone: str | Path | Backbone | None = None,
    scaling: str | None = None,
    robust: bool = False,
    patches: int = 1000,
    seed: int = 0,
    engine: Engine | None = None,
) -> Model:
    """Train a classifier of objects in their context.

    Parameters
    ----------
    split
        The rows to learn from: a split's name, or ``all``.
    preset : {"tuned", "paper", "deep"}
        ``paper`` is the model of Marat & Itti (2012): HMAX on a window of 256 pixels and Gist on
        one of 512, concatenated into an RBF-SVM. ``tuned`` chooses features and their weights by
        cross-validation. ``deep`` pools the features of a pretrained network over the object, a
        ring around it and the scene; it needs the extra ``deep``.
    features
        Names such as ``"hmax256,gist512"``, or ``(transformer, window)`` pairs, in place of the
        preset's. Windows are in pixels.
    backbone
        That network, as a name on the Hugging Face hub, a folder or a `Backbone`. The default is
        DINOv2-small.
    scaling : {"block", "value"}, optional
        ``block`` divides all of a feature's values by one number, and ``value`` standardises each.
        By default, ``paper`` uses ``block``, and ``tuned`` chooses for each feature.
    robust
        Also train on the objects over backgrounds of other classes, so that the model leans less
        on them. The objects need boxes or masks.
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
        backbone=backbone,
        scaling=scaling,
        robust=robust,
        crowds=dataset.crowds if robust else None,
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
    backbone: str | Path | Backbone | None = None,
    scaling: str | None = None,
    robust: bool = False,
    crowds: Boxes | None = None,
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
        raise InputError(f"The preset '{preset}' is unknown. Choose {some(PRESETS)}.")
    if scaling is not None and check_scaling(scaling) != "block" and preset == "deep":
        raise InputError("The preset deep always scales by blocks. Leave out --scaling.")
    classes, numbers = number_classes(labels)
    default = {"paper": PAPER_FEATURES, "tuned": CANDIDATES[samples.framing], "deep": DEEP_FEATURES}
    wanted = parse_features(features or default[preset], seed=seed, patches=patches)
    wanted = with_backbone(wanted, backbone)
    if preset == "deep":
        check_deep_features(wanted)
    fitted = engine.fit(wanted, samples, numbers)
    training = TrainingRecord.of(samples, group_names, engine)
    samples = _with_copies_joined(samples, training, engine.jobs) if join_copies else samples
    _name_rare_classes(classes, numbers, samples.boxes.groups)
    settings = {"preset": preset, "seed": seed, "rows": len(labels), "scaling": scaling}
    settings |= {"groups": len(set(samples.boxes.groups)), "patches": int(patches)}
    settings |= {"features_given": bool(features), **_backbone_settings(fitted)}
    settings["robust"], rows = bool(robust), (samples, numbers)
    if robust:
        rows = with_swapped_backgrounds(samples, classes, numbers, crowds, seed)
    classifier: Classifier | ContextDiscriminant
    if preset == "deep":
        values = dict(zip(fitted, engine.extract(rows[0], fitted), strict=True))
        classifier, chosen = fit_deep(
            values, *rows, classes=classes, reported_rows=len(samples), seed=seed, jobs=engine.jobs
        )
    else:
        values, classifier, chosen = fit_kernel_preset(fitted, *rows, settings, engine)
    sides = samples.boxes.extent.max(axis=1)
    return Model(
        classes=classes,
        framing=samples.framing,
        fill=samples.fill,
        features=list(values),
        widths=[block.shape[1] for block in values.values()],
        classifier=classifier,
        object_size=float(np.nanmedian(sides)) if np.isfinite(sides).any() else None,
        intensity_range=samples.intensity_range,
        training=training,
        familiarity=Familiarity.fit(samples, numbers, seed, engine),
        settings=settings | chosen,
    )


def _name_rare_classes(classes: list[Any], numbers: np.ndarray, groups: np.ndarray) -> None:
    pairs = set(zip(numbers.tolist(), groups.tolist(), strict=True))
    counts = Counter(number for number, _ in pairs)
    if rare := [name for k, name in enumerate(classes) if counts[k] < _FEW_GROUPS]:
        logger.info(
            f"Fewer than {_FEW_GROUPS} independent images show {some(rare)}. Such a class is often "
            "missed, and the probabilities do not allow for that. Add images of it."
        )


def _backbone_settings(features: list[Feature]) -> dict[str, Any]:
    networks = [feature.extractor for feature in features]
    first = next((own for own in networks if isinstance(own, Pretrained)), None)
    return {"backbone": first.network, "backbone_hash": first.weights_} if first else {}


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
