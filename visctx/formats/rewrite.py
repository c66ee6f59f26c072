"""Writing detections again in the format that they came in, with only the scores changed."""

import gzip
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError
from visctx.formats.class_lists import lists_names
from visctx.formats.files import walk
from visctx.formats.lines import label_files
from visctx.formats.registry import format_of
from visctx.storage.atomic import claim_folder, refuse_overwriting, write_bytes, write_text


def write_scores(
    detections: Boxes, scores: ArrayLike, output: str | Path, *, force: bool = False
) -> None:
    """Copy the file or folder that detections were read from, with new scores.

    Parameters
    ----------
    detections : Boxes
        As `read_detections` returned them.
    scores : array of shape (n,)
        One finite score per detection, in the same order.
    output : str or Path
        The file or folder to write. It has the input's format, and must not be an input.
        A name that ends in ``.gz`` is compressed.
    force : bool
        Whether to write into a folder that holds other files.

    References
    ----------
    The manual's guide "Rescore a detector".

    Examples
    --------
    >>> import pathlib, visctx
    >>> _ = pathlib.Path("a.txt").write_text("cup 0.9 10 10 50 30")
    >>> visctx.write_scores(visctx.read_detections("a.txt"), [0.25], "rescored.txt")
    >>> pathlib.Path("rescored.txt").read_text()
    'cup 0.25 10 10 50 30'
    """
    source, target, new = detections.path, Path(output), np.asarray(scores, dtype=float)
    if source is None:
        raise InputError("These detections were not read from a file, so they have no format.")
    if new.shape != (len(detections),) or not np.isfinite(new).all():
        raise InputError(f"Give {len(detections)} finite scores, one per detection.")
    refuse_overwriting(target, [source, *detections.sources])
    if source.is_dir() and target.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{target} lies inside the detections' folder. Choose a place outside it.")
    changes: list[dict[int, float]] = [{} for _ in detections.sources]
    for row in np.flatnonzero(new != detections.scores):
        changes[detections.source[row]][int(detections.line[row])] = float(new[row])
    with_scores = format_of(detections).with_scores
    texts = map(with_scores, detections.sources, changes, repeat(detections))
    if source.is_file():
        _write(target, next(texts))
        return
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError(f"{target} holds the detections being read. Choose another folder.")
    claim_folder(target, "rescoring", force=force)
    targets = [target / file.relative_to(source) for file in detections.sources]
    if stale := sorted(set(label_files(target, walk(target))) - set(targets)):
        raise InputError(
            f"{stale[0]} is left from other detections, and would be read with these. "
            "Give a new or empty folder."
        )
    for file, text in zip(targets, texts, strict=True):
        _write(file, text)
    for file in filter(lists_names, source.iterdir()):
        write_bytes(target / file.name, file.read_bytes())


def _write(file: Path, text: str) -> None:
    if file.suffix.lower() == ".gz":
        write_bytes(file, gzip.compress(text.encode("utf-8"), mtime=0))
    else:
        write_text(file, text)
