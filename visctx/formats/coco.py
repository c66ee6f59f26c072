"""COCO JSON: a data set, with or without scores, or a list of results."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes, geometry, known_sizes, number
from visctx.errors import InputError, some
from visctx.formats.files import check_rows, read_bytes
from visctx.formats.names import plain_id, tidy
from visctx.formats.request import ReadRequest
from visctx.formats.tables import to_flag, to_number

logger = logging.getLogger(__name__)


def find_files(request: ReadRequest) -> list[Path]:
    files = request.files_with(".json")[: request.SAMPLE]
    return [file for file in files if b'"category_id"' in read_bytes(file)]


def read_coco(files: Sequence[Path], request: ReadRequest) -> Boxes:
    if len(files) > 1:
        raise InputError(f"{request.path} holds several COCO files: {some(files)}. Give one.")
    path, layout = files[0], request.layout
    content, entries = _load_json(path)
    sections = content if isinstance(content, dict) else {}
    images, categories = sections.get("images") or [], sections.get("categories") or []
    image, image_ids = _number_ids(path, entries, "image_id", images, "images")
    label, class_ids = _number_ids(path, entries, "category_id", categories, "categories")

    # Ultralytics adds each result's file name, and invents its image id.
    names = {} if images else {i: e.get("file_name") for i, e in zip(image, entries, strict=True)}
    names = names or {i: e.get("file_name") or e.get("coco_url") for i, e in enumerate(images)}
    class_names = [_class_name(entry) for entry in categories]
    if any("neg_category_ids" in entry for entry in images):
        logger.warning(
            "%s is an LVIS file, and is read as COCO: a class that was not checked in an image "
            "counts as absent there, so AP is lower than by the LVIS rule.",
            path,
        )
    sizes = [[to_number(str(e.get(side))) or 0 for side in ("width", "height")] for e in images]
    scored = any("score" in entry for entry in entries) or not (entries or sections)
    crowd = [entry.get("iscrowd", 0) for entry in entries]
    if any(crowd):
        crowd = _column(f"{path}, entry", entries, "iscrowd", "0 or 1", to_flag)
    masks = tuple(entry.get("segmentation") or None for entry in entries)
    boxes = _numbers(path, entries, "bbox", (4,), "a list of left, top, width and height")
    return Boxes(
        image=image,
        label=label,
        **geometry(boxes, layout or "xywh"),
        score=_numbers(path, entries, "score", (), "a number") if scored else None,
        crowd=np.array([bool(flag) for flag in crowd]),
        masks=masks if any(masks) else None,
        image_names=tuple(str(names.get(i) or key) for i, key in enumerate(image_ids)),
        image_ids=image_ids,
        image_sizes=known_sizes(sizes),
        image_sources=(path,) * len(image_ids),
        class_names=tuple(class_names) or class_ids,
        class_ids=class_ids,
        sources=(path,),
        line_unit="entry",
        format="coco",
        assumed_layout=None if layout else "xywh",
    )


def with_scores(file: Path, scores: Mapping[int, float], _: Boxes) -> str:
    content, entries = _load_json(file)
    for position, score in scores.items():
        entries[position - 1]["score"] = score
    return json.dumps(content, separators=(",", ":"))


def _load_json(path: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Return a COCO file's whole content, and the list of its annotations or results."""
    data = read_bytes(path)
    try:
        content = json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Export the file again."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a COCO file.") from None
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 JSON ({error}). Save it as UTF-8.") from None
    entries = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(entries, list):
        raise InputError(
            f'{path} is not COCO JSON, which is a list of results or an object with "images", '
            '"annotations" and "categories". Export it as COCO.'
        )
    check_rows(path, len(entries))
    return content, entries


def _class_name(category: dict[str, Any]) -> str:
    return tidy(str(category.get("name") or "")) or plain_id(category["id"])


def _id(value: object) -> str | None:
    return (plain_id(value) or None) if type(value) in (int, str, float) else None


def _column(
    place: str, entries: list[Any], key: str, expected: str, convert: Callable[[Any], Any]
) -> list[Any]:
    """Convert one key of every entry. `convert` gives None for a value that it refuses."""
    values = [convert(entry.get(key)) if isinstance(entry, dict) else None for entry in entries]
    if any(refused := [value is None for value in values]):
        index = refused.index(True)
        found = json.dumps(entries[index], ensure_ascii=False)[:120]
        raise InputError(f'{place} {index + 1}: "{key}" must be {expected}, in {found}.')
    return values


def _numbers(
    path: Path, entries: list[Any], key: str, shape: tuple[int, ...], expected: str
) -> np.ndarray:
    """Stack one key of every entry into a float64 array of shape (n, *shape)."""

    def convert(values: Any, wanted: tuple[int, ...] = shape) -> np.ndarray | None:
        try:
            array = np.array(values, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            return None
        return array if array.shape == wanted else None

    array = convert([entry.get(key) for entry in entries], (len(entries), *shape))
    if array is None:
        # Either there are no entries, or converting them one by one raises for the first bad one.
        array = np.array(_column(f"{path}, entry", entries, key, expected, convert))
    return array


def _number_ids(
    path: Path, entries: list[Any], key: str, listed: Any, title: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Number the ids under `key` by their place in `listed`, or as they come if none are listed."""
    used = _column(f"{path}, entry", entries, key, "a number or text", _id)
    if not isinstance(listed, list):
        raise InputError(f'{path}: "{title}" must be a list. Export the file again as COCO.')
    ids = _column(f'{path}, "{title}" entry', listed, "id", "a number or text", _id)
    numbers, distinct = number(ids + used)
    repeats = np.flatnonzero(numbers[: len(ids)] != np.arange(len(ids)))
    if len(repeats):
        pair = (listed[numbers[repeats[0]]], listed[repeats[0]])
        both = [f"{e['id']!r} ({e.get('file_name') or e.get('name') or 'unnamed'})" for e in pair]
        raise InputError(f'{path}: two "{title}" share an id: {" and ".join(both)}. Renumber one.')
    if ids and len(distinct) > len(ids):
        first = used.index(distinct[len(ids)])
        raise InputError(
            f'{path}, entry {first + 1}: {key} {used[first]} is not in "{title}", whose ids are '
            f"{some(ids)}. List it there, or remove the entry."
        )
    return numbers[len(ids) :], distinct
