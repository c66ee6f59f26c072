"""From a model and a dataset to an audit: choose the objects, plan their trials, and score them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visctx.auditing.conditions import CONDITIONS, SAME_BACKGROUND, SWEEPS, Condition, Trials
from visctx.auditing.result import Audit
from visctx.auditing.scoring import answer_trials
from visctx.classify.search import search_rows
from visctx.datasets.dataset import Dataset, as_dataset
from visctx.datasets.scenes import Scenes, with_shapes
from visctx.errors import InputError, check_count, some
from visctx.extraction.engine import Engine
from visctx.formats.files import MAX_ROWS
from visctx.models.any_model import open_predictor
from visctx.models.class_matching import ClassMatch, match_classes
from visctx.models.held_out import default_split, leave_out_training
from visctx.models.predictor import Predictor

logger = logging.getLogger(__name__)


def audit(
    model: Any,
    dataset: Dataset | Path | str,
    *,
    classes: Sequence[Any] | None = None,
    class_map: Mapping[Any, str] | None = None,
    transform: Callable[[Any], Any] | None = None,
    window: float | str | None = None,
    split: str | None = None,
    sample: int | None = 1000,
    sweep_sample: int | None = 200,
    seed: int = 0,
    engine: Engine | None = None,
) -> Audit:
    """Measure how much a trained model leans on context, by changing the context of each object.

    The conditions follow ImageNet-9 (Xiao, Engstrom, Ilyas and Madry 2021).

    Parameters
    ----------
    model
        Anything that `evaluate` takes; a hub name or a folder of an image classifier or a detector
        of transformers; ``"module:function"``; a `torch.nn.Module`; or a fitted scikit-learn
        classifier of images.
    dataset
        Its objects need boxes. Masks are used where it has them.
    classes
        For a function or a torch module, the name of each column of its scores.
    class_map
        ``{model's class: dataset's class}``, for those whose names differ. Many may map to one.
    transform
        For a torch module, the function from a PIL image to its input tensor.
    window
        What a classifier that takes no boxes sees: a square of this many times the object's longer
        side, 2 by default, or ``"image"`` for the whole image.
    split
        As in `evaluate`.
    sample, sweep_sample
        The most objects to audit, drawn evenly from the classes, and the most of those to put
        through the sweeps. None means all.
    seed
        Decides the samples, the donors and the intervals.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=3, items=4, backgrounds=4, views=1)
    >>> def by_corner(images, boxes):
    ...     return [image[0, 0] for image in images]  # red is a car, green a plane, blue a boat
    >>> result = visctx.audit(by_corner, toys, classes=["car", "plane", "boat"], sweep_sample=0)
    >>> [condition["name"] for condition in result.to_dict()["conditions"]]
    ['original', 'object-only', 'context-only', 'same-background', 'other-background']
    """
    check_count("sample", MAX_ROWS if sample is None else sample, 2, MAX_ROWS)
    check_count("sweep_sample", sweep_sample or 0, 0, MAX_ROWS)
    dataset, engine = as_dataset(dataset), engine or Engine()
    with_shapes(dataset.samples.take(dataset.rows(split or default_split(dataset))))  # refuse early
    predictor = open_predictor(
        model, classes=classes, transform=transform, window=window, engine=engine
    )
    return run_audit(
        predictor,
        dataset,
        match_classes(predictor.classes, dataset.classes, class_map or {}),
        conditions=CONDITIONS if sweep_sample == 0 else CONDITIONS + SWEEPS,
        split=split,
        sample=sample,
        sweep_sample=sweep_sample,
        seed=seed,
        engine=engine,
    )


def run_audit(
    predictor: Predictor,
    dataset: Dataset,
    match: ClassMatch,
    *,
    conditions: Sequence[Condition],
    split: str | None,
    sample: int | None,
    sweep_sample: int | None,
    seed: int,
    engine: Engine,
) -> Audit:
    name = split or default_split(dataset)
    rows = dataset.rows(name)
    if dataset.is_study:  # its flat colours are no context
        rows = rows[dataset.column("background_kind")[rows] == "context"]
    is_matched = np.isin(dataset.column("label")[rows], match.classes)
    if len(set(dataset.column("label")[rows[is_matched]])) < 2:
        raise InputError(
            f"'{name}' of {dataset.folder} has objects in context of fewer than two of the model's "
            "classes. Give another --split, or join names with --class-map MODEL=DATASET."
        )
    held_out = leave_out_training(predictor, dataset, rows[is_matched], split, engine.jobs)
    pool = with_shapes(predictor.adapted(dataset.samples.take(rows[is_matched][held_out.is_kept])))
    number = {label: k for k, label in enumerate(match.classes)}
    labels = np.array([number[label] for label in pool.boxes.labels])

    chosen = search_rows(labels, seed, sample or len(pool))
    chosen = chosen[np.argsort(pool.boxes.image[chosen], kind="stable")]
    is_swept = np.zeros(len(chosen), bool)
    is_swept[search_rows(labels[chosen], seed, sweep_sample or len(chosen))] = True
    scenes = Scenes(pool, dataset.crowds, seed=seed)
    trials = Trials.plan(scenes, chosen, conditions, is_swept, seed)

    swapped = set(pool.boxes.labels[chosen[trials.shown(SAME_BACKGROUND)]])
    has_masks = dataset.studio is not None or any(pool.boxes.masks or ())
    about: dict[str, Any] = {
        "model": predictor.to_dict(),
        "split": name,
        "available_rows": len(pool),
        "training_rows": held_out.scored_training_rows,
        "left_out": {
            "unknown_class": int((~is_matched).sum()),
            "training": held_out.left_out_training_rows,
            "no_donor": len(chosen) - len(trials.shown(SAME_BACKGROUND)),
        },
        "unmatched_classes": match.unmatched_in_dataset,
        "unmatched_model_classes": match.unmatched_in_model,
        "classes_without_donors": sorted(set(pool.boxes.labels[chosen]) - swapped),
        "shapes": "masks" if has_masks else "boxes",
    }
    about["notes"] = _notes(about, len(chosen))
    for note in about["notes"]:
        logger.info(note)
    return Audit(
        dataset=dataset,
        classes=match.classes,
        true_class=labels[chosen],
        trials=trials,
        answers=answer_trials(predictor, match, trials, labels[chosen], engine),
        about=about,
    )


def _notes(about: dict[str, Any], audited: int) -> list[str]:
    notes, left_out = [], about["left_out"]
    if audited < about["available_rows"]:
        notes.append(
            f"The audit takes {audited:,} of the {about['available_rows']:,} objects, drawn evenly "
            "from the classes. --all takes every one."
        )
    if names := about["unmatched_classes"]:
        notes.append(
            f"The model has no class for {some(names, 10)}, so {left_out['unknown_class']:,} "
            "objects are left out. --class-map MODEL=DATASET joins names that differ."
        )
    if names := about["unmatched_model_classes"]:
        short = some((name.partition(",")[0] for name in names), 3)
        notes.append(f"The dataset lacks the model's {short}, whose scores are ignored.")
    if left_out["no_donor"]:
        classes = about["classes_without_donors"]
        notes.append(
            f"{left_out['no_donor']:,} objects have no donor in another group, and are left out of "
            f"both swaps{f'. Among them are all of {some(classes, 20)}' if classes else ''}."
        )
    if about["shapes"] == "boxes":
        notes.append(
            "The objects have boxes but no masks, so part of the background stays with each, and "
            "both contrasts understate the model's use of it."
        )
    return notes
