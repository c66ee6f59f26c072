"""Features of many rows on one machine: each image decoded once, and every core busy."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from visctx.backend import select
from visctx.backend.recent import Recent
from visctx.backend.threads import core_count, ordered_map, process_wide
from visctx.datasets.samples import Samples, load_checked
from visctx.errors import InputError
from visctx.extraction.feature import Feature
from visctx.features.extractor import Extractor

_ROWS_PER_TASK = 16
_PIXELS_PER_TASK = 2**26

Task = list[tuple[Callable[[], np.ndarray], list[int]]]  # an image's loader, and some of its rows


@dataclass(frozen=True)
class Batch:
    """The result of one task."""

    rows: list[np.ndarray]  # for each feature, the rows that were computed
    values: list[np.ndarray | None]  # for each feature, their values, or None if there are none
    problems: list[InputError]  # images that could not be used; the other rows are done


def compute(
    samples: Samples,
    features: Sequence[Feature],
    needed: np.ndarray,
    device: str,
    jobs: int | None,
) -> Iterator[Batch]:
    """Yield the values that `needed`, a boolean (features, rows) array, asks for, task by task."""
    extractors = [feature.running_on(device, 1) for feature in features]
    # Nothing says that someone else's transformer may be called from two threads.
    guards = [nullcontext() if isinstance(e, Extractor) else threading.Lock() for e in extractors]
    sizes = np.array([feature.window for feature in features])

    def run(task: Task) -> Batch:
        windows, problems = {}, []
        for load, rows in task:
            try:
                pixels = load()
                for row in rows:
                    windows[row] = {
                        size: np.ascontiguousarray(samples.window(row, pixels, size))
                        for size in set(sizes[needed[:, row]].tolist())
                    }
            except InputError as error:
                problems.append(error)
        done = np.array(list(windows), int)
        result = Batch([done[wanted[done]] for wanted in needed], [], problems)
        for k, (feature, own) in enumerate(zip(features, result.rows, strict=True)):
            images = [windows[row][feature.window] for row in own]
            with guards[k]:
                result.values.append(_transform(extractors[k], images, feature) if images else None)
        return result

    rows = np.flatnonzero(needed.any(axis=0))
    pixels = max(int((np.unique(sizes) ** 2).sum()), 256**2)
    rows_per_task = min(
        max(_ROWS_PER_TASK, select(device).batch_size(pixels)),
        _PIXELS_PER_TASK // pixels,
        math.ceil(len(rows) / core_count(jobs)),
    )
    with _one_opencv_thread():
        yield from ordered_map(run, _tasks(samples, rows, max(rows_per_task, 1)), jobs)


@process_wide
def _one_opencv_thread() -> Iterator[None]:
    """Stop OpenCV from starting threads, since ours fill the cores."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _tasks(samples: Samples, rows: np.ndarray, size: int) -> Iterator[Task]:
    """Divide the rows into tasks of about `size`, so that each image is decoded once."""
    task: Task = []
    for image, own in samples.rows_by_image(rows).items():
        load: Callable[[], np.ndarray] = partial(load_checked, image)
        if len(own) > size:
            load = Recent(load, 1)  # several tasks share the decoded image
        for start in range(0, len(own), size):
            task.append((load, own[start : start + size]))
            if sum(len(some) for _, some in task) >= size:
                yield task
                task = []
    if task:
        yield task


def _transform(extractor: Any, images: list[np.ndarray], feature: Feature) -> np.ndarray:
    values = np.asarray(extractor.transform(images), np.float32)
    if values.ndim != 2 or len(values) != len(images) or not np.isfinite(values).all():
        raise InputError(
            f"{feature.name} gave an array of shape {values.shape} for {len(images)} windows, or "
            "values that are not finite. An extractor must give one row of numbers per window."
        )
    return values
