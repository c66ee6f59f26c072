"""Features of many rows on one machine: each image decoded once, and every core busy."""

import math
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from visctx.backend import Backend, select
from visctx.backend.recent import Recent
from visctx.backend.threads import core_count, ordered_map, process_wide
from visctx.datasets.decoding import check_decodable, most_decoding_bytes, room_to_decode
from visctx.datasets.drawn import DrawnImage
from visctx.datasets.samples import ImageSource, Samples, load_checked
from visctx.errors import InputError
from visctx.extraction.cutting import Cutter
from visctx.extraction.feature import Feature
from visctx.features.backbone import Pretrained
from visctx.features.box_size import BoxSize
from visctx.features.extractor import Extractor

_ROWS_PER_TASK = 30
_ROWS_FOR_A_NETWORK = {"cpu": 48, "cuda": 256}  # so that few images are split between tasks
_PIXELS_PER_TASK = 2**26
_ROWS_FOR_A_NOTICE = 10  # fewer are done before a notice that the CPU is in use could be read

# Each entry is an image, its loader, and some of its rows.
Task = list[tuple[ImageSource, Callable[[], np.ndarray], list[int]]]
_Windows = dict[int, Any]  # what each feature sees of one row, by the feature's number


@dataclass(frozen=True)
class Batch:
    """The result of one task, or of a part of it."""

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
    is_ours = [isinstance(extractor, Extractor | Pretrained) for extractor in extractors]
    guards = [nullcontext() if ours else threading.Lock() for ours in is_ours]
    sizes = np.array([feature.window for feature in features])
    # Windows of size 0 are as large as their boxes, so the number of rows does not bound them.
    unbounded = {
        k for k, own in enumerate(extractors) if not (sizes[k] or isinstance(own, BoxSize))
    }
    networks = {
        k: extractor.open()
        for k, extractor in enumerate(extractors)
        if isinstance(extractor, Pretrained) and needed[k].any()
    }
    strides = {k: network.stride for k, network in networks.items()}

    def windows_of(
        task: Task, problems: list[InputError]
    ) -> Generator[tuple[int, _Windows], None, None]:
        while task:
            image, load, rows = task.pop(0)  # a loader that is shared holds its image
            try:
                with room_to_decode(image):
                    cutter = Cutter(samples, load(), features, strides)
                    for row in rows:
                        yield row, cutter.inputs(row, needed[:, row])
                    del cutter
            except InputError as error:
                problems.append(InputError(str(error)))  # a traceback would hold the image

    def run(task: Task) -> list[Batch]:
        batches, windows, problems, held = [], {}, list[InputError](), 0
        with closing(windows_of(task, problems)) as stream:
            for row, own in stream:
                windows[row] = own
                held += max((own[k].size for k in unbounded & own.keys()), default=0)
                if held > 3 * _PIXELS_PER_TASK:
                    batches.append(describe(windows, []))
                    windows, held = {}, 0
        return [*batches, describe(windows, problems)]

    def describe(windows: dict[int, _Windows], problems: list[InputError]) -> Batch:
        done = np.array(list(windows), int)
        result = Batch([done[wanted[done]] for wanted in needed], [], problems)
        for k, (feature, own) in enumerate(zip(features, result.rows, strict=True)):
            images = [windows[row][k] for row in own]
            with guards[k]:
                result.values.append(_transform(extractors[k], images, feature) if images else None)
        return result

    rows = np.flatnonzero(needed.any(axis=0))
    rows_of = samples.rows_by_image(_by_background(samples, rows))
    check_decodable(rows_of)
    backend = backend_in_use(features, device)
    if backend and not networks and len(rows) >= _ROWS_FOR_A_NOTICE:
        backend.announce()  # a GPU announces itself for any number of rows, and so does a network
    pixels = max(int((np.unique(sizes) ** 2).sum()), 256**2)
    batch_sizes = [_ROWS_FOR_A_NETWORK[network.device] for network in networks.values()]
    rows_per_task = min(
        max(_ROWS_PER_TASK, backend.batch_size(pixels) if backend else 0, *batch_sizes),
        _PIXELS_PER_TASK // pixels,
        math.ceil(len(rows) / core_count(jobs)),
    )
    rows_per_task = max(rows_per_task, 1)
    # An image that several tasks share stays in memory between their turns.
    shared = (image for image, own in rows_of.items() if len(own) > rows_per_task)
    bytes_each = 3 * pixels * rows_per_task + most_decoding_bytes(shared)
    with _one_opencv_thread():
        for batches in ordered_map(
            run, _tasks(rows_of, rows_per_task), jobs, bytes_each=bytes_each
        ):
            yield from batches


def backend_in_use(features: Sequence[Feature], device: str) -> Backend | None:
    """Return the backend that computes the features, or None if all are networks or plug-ins.

    Some extractors always use the CPU. If only some use a GPU, this is the GPU.
    """
    extractors = (feature.running_on(device, 1) for feature in features)
    backends = [select(own.device) for own in extractors if isinstance(own, Extractor)]
    return max(backends, key=lambda backend: backend.name == "cuda", default=None)


@process_wide
def _one_opencv_thread() -> Iterator[None]:
    """Stop OpenCV from starting threads, since ours fill the cores."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


def _by_background(samples: Samples, rows: np.ndarray) -> np.ndarray:
    """Bring together a class's drawn images of one background, for which HMAX shares work."""
    images: list[Any] = [samples.images[row] for row in rows]
    if not all(isinstance(image, DrawnImage) for image in images):
        return rows
    scenes = zip(samples.boxes.label[rows].tolist(), images, strict=True)
    order: dict[tuple, int] = {}
    turns = [
        order.setdefault((label, own.view, own.background), len(order)) for label, own in scenes
    ]
    return rows[np.argsort(turns, kind="stable")]


def _tasks(rows_of: dict[ImageSource, list[int]], size: int) -> Iterator[Task]:
    """Divide the rows into tasks of about `size`, so that each image is decoded once."""
    task: Task = []
    for image, own in rows_of.items():
        load: Callable[[], np.ndarray] = partial(load_checked, image)
        if len(own) > size:
            load = Recent(load, 1)  # several tasks share the decoded image
        for start in range(0, len(own), size):
            task.append((image, load, own[start : start + size]))
            if sum(len(some) for *_, some in task) >= size:
                yield task
                task = []
    if task:
        yield task


def _transform(extractor: Any, images: list[Any], feature: Feature) -> np.ndarray:
    values = np.asarray(extractor.transform(images), np.float32)
    if values.ndim != 2 or len(values) != len(images) or not np.isfinite(values).all():
        raise InputError(
            f"{feature.name} gave an array of shape {values.shape} for {len(images)} windows, or "
            "values that are not finite. An extractor must give one row of numbers per window."
        )
    return values
