"""The rows of a dataset on which a predictor is scored: a split, less what it has learned from."""

import logging
from typing import NamedTuple

import numpy as np

from visctx.annotations.splits import ALL_NEW, TEST
from visctx.datasets.dataset import Dataset
from visctx.errors import InputError
from visctx.models.predictor import Predictor

logger = logging.getLogger(__name__)


def default_split(dataset: Dataset) -> str:
    return next((name for name in (TEST, ALL_NEW) if name in dataset.splits), "all")


class HeldOut(NamedTuple):
    is_kept: np.ndarray  # per row that was offered
    scored_training_rows: int
    left_out_training_rows: int


def leave_out_training(
    predictor: Predictor, dataset: Dataset, rows: np.ndarray, split: str | None, jobs: int | None
) -> HeldOut:
    """Leave out the rows that the predictor has learned from, unless the user named the `split`."""
    seen, name = np.zeros(len(rows), bool), split or default_split(dataset)
    if predictor.training:
        seen = predictor.training.seen(dataset, rows, jobs)
    count = int(seen.sum())
    overlap = (
        f"{count} of the {len(rows)} rows of '{name}' are the model's training rows, or "
        "share an image, a group or a group's name with them"
    )
    if count and split:
        logger.warning(f"{overlap}. They are scored as asked, so the accuracy is too high.")
        return HeldOut(np.ones(len(rows), bool), count, 0)
    if seen.all():
        raise InputError(f"{overlap}. Use other images, or --split {name} to score them.")
    if count:
        logger.warning(f"{overlap}. They are left out; --split {name} scores them too.")
    return HeldOut(~seen, 0, count)
