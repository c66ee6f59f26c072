"""What training on swapped backgrounds gains on other backgrounds, and costs on the originals."""

import logging
from collections.abc import Callable
from typing import Any

from visctx.auditing.auditor import run_audit
from visctx.auditing.conditions import ORIGINAL, SWAPS
from visctx.datasets.dataset import Dataset
from visctx.extraction.engine import Engine
from visctx.models.class_matching import match_classes
from visctx.models.held_out import default_split
from visctx.models.model import Model

logger = logging.getLogger(__name__)

_OBJECTS = 500


def compare_robust(
    train_plain: Callable[[], Model],
    robust: Model,
    dataset: Dataset,
    trained_split: str,
    *,
    seed: int,
    engine: Engine,
) -> dict[str, Any] | None:
    """Show both models the same stimuli of held-out rows, if any, and pair the answers."""
    if default_split(dataset) == "all" or trained_split.lower() in ("all", default_split(dataset)):
        logger.info("No rows are held out, so what --robust gains is not measured.")
        return None
    logger.info("Training without --robust too, to compare the two.")
    before, after = (
        run_audit(
            model,
            dataset,
            match_classes(model.classes, dataset.classes, {}),
            conditions=(ORIGINAL, *SWAPS),
            split=None,
            sample=_OBJECTS,
            sweep_sample=0,
            seed=seed,
            engine=engine,
        ).hits
        for model in (train_plain(), robust)
    )
    measures = {own.name: (before.of[own], after.of[own]) for own in (ORIGINAL, *SWAPS)}
    measures["background_gap"] = before.contrast("background_gap"), after.contrast("background_gap")
    return {
        name: {"plain": before.mean(old), "robust": after.mean(new), **after.difference(new - old)}
        for name, (old, new) in measures.items()
    }
