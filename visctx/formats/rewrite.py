"""Writing detections again in the format that they came in, with only the scores changed."""

import codecs
import csv
import io
import json
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError
from visctx.formats.class_lists import lists_names
from visctx.formats.coco import load_json
from visctx.formats.files import read_text, walk
from visctx.formats.lines import label_files, split_lines
from visctx.formats.tables import read_table, split_records
from visctx.storage.atomic import claim_folder, refuse_overwriting, write_bytes, write_text


def write_scores(detections: Boxes, scores: ArrayLike, output: str | Path) -> None:
    """Copy the file or folder that `detections` were read from to `output`, with new `scores`."""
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

    def rewritten(index: int) -> str:
        file = detections.sources[index]
        if detections.format == "coco":
            return _json(file, changes[index])
        with file.open("rb") as stream:
            mark = "\ufeff" if stream.read(3) == codecs.BOM_UTF8 else ""
        if detections.format == "csv":
            return mark + _csv(file, changes[index])
        return mark + _lines(file, changes[index], detections.score_column or -1)

    if source.is_file():
        write_text(target, rewritten(0))
        return
    if source.resolve().is_relative_to(target.resolve()):
        raise InputError(
            f"{target} holds the detections that are being read. Choose another folder."
        )
    claim_folder(target, "rescoring")
    targets = [target / file.relative_to(source) for file in detections.sources]
    if stale := sorted(set(label_files(walk(target), target)) - set(targets)):
        raise InputError(
            f"{stale[0]} is left from other detections, and would be read with these. "
            "Give a new or empty folder."
        )
    for index, file in enumerate(targets):
        write_text(file, rewritten(index))
    for file in filter(lists_names, source.iterdir()):
        write_bytes(target / file.name, file.read_bytes())


def _json(file: Path, changes: Mapping[int, float]) -> str:
    content, entries = load_json(file)
    for position, score in changes.items():
        entries[position - 1]["score"] = score
    return json.dumps(content, separators=(",", ":"))


def _csv(file: Path, changes: Mapping[int, float]) -> str:
    table, text, stream = read_table(file, ["image", "class"]), read_text(file), io.StringIO()
    end = "\r\n" if "\r\n" in text else "\n"
    writer = csv.writer(stream, delimiter=table.separator, lineterminator=end)
    column = table.index("score") if changes else -1
    for line, cells in split_records(file, text, table.separator):
        if line in changes:
            cells[column] = repr(changes[line]).replace(".", "," if table.decimal_commas else ".")
        writer.writerow(cells)
    return stream.getvalue()


def _lines(file: Path, changes: Mapping[int, float], column: int) -> str:
    parts = split_lines(read_text(file))
    for line, score in changes.items():
        text = parts[2 * (line - 1)]
        words = list(re.finditer(r"\S+", text))
        word = words[column - (words[-1][0] == "difficult")]
        parts[2 * (line - 1)] = f"{text[: word.start()]}{score!r}{text[word.end() :]}"
    return "".join(parts)
