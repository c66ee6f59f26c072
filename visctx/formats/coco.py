"""COCO JSON: a data set, with or without scores, or a list of results.

LVIS and COCO Camera Traps (https://lila.science/coco-camera-traps) are forms of it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import GROUP_COLUMNS, Boxes, Layout, geometry, known_sizes, number
from visctx.annotations.oriented import enclosing_boxes
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.class_lists import distinct_names
from visctx.formats.extra_columns import scalar_fields
from visctx.formats.files import check_rows, read_bytes
from visctx.formats.frames import separate_frames
from visctx.formats.json_files import (
    as_id,
    coded_values_of,
    column,
    numbers_of,
    read_json,
    values_of,
    without_garbage_collection,
)
from visctx.formats.names import plain_id, tidy
from visctx.formats.request import ReadRequest
from visctx.formats.tables import header_key, to_flag, to_number

_GROUP_KEYS = {header_key(name): name for name in GROUP_COLUMNS}
_VIDEO_COLUMNS = ("video", "clip", "seq")  # how the names start that cannot describe an object
_IMAGE_KEYS = ("id", "file_name", "width", "height", "coco_url", "flickr_url")
_EMPTY = "empty"  # COCO Camera Traps' class for an image without animals
_LVIS_LISTS = {
    "absent_classes": "neg_category_ids",
    "incomplete_classes": "not_exhaustive_category_ids",
}


def find_files(request: ReadRequest) -> list[Path]:
    files = request.files_with(".json")[: request.SAMPLE]
    return [file for file in files if b'"category_id"' in read_bytes(file)]


def read_coco(files: Sequence[Path], request: ReadRequest) -> Boxes:
    with without_garbage_collection():
        return _read_coco(files, request)


def _read_coco(files: Sequence[Path], request: ReadRequest) -> Boxes:
    if len(files) > 1:
        raise InputError(f"{request.path} holds several COCO files: {some(files)}. Give one.")
    path = files[0]
    content, entries = _load_json(path)
    sections = content if isinstance(content, dict) else {}
    images, categories = sections.get("images") or [], sections.get("categories") or []
    image, image_ids = _number_ids(path, entries, "image_id", images, "images")
    label, class_ids = _number_ids(path, entries, "category_id", categories, "categories")

    named = {key: _class_name(entry) for key, entry in zip(class_ids, categories, strict=False)}
    # Roboflow lists an unused parent category, which may have the name of a real one.
    class_names = distinct_names(named, preferred={class_ids[k] for k in np.unique(label)})
    keys = set[str]().union(*entries)
    scored = "score" in keys or not (entries or sections)
    lvis = _lvis_lists(path, images, class_names)
    ignored = _flags(path, entries, "ignore") if lvis else np.zeros(len(entries), dtype=bool)
    flagged = column(entries, "ignore") if "ignore" in keys and not lvis else ()
    if count := sum(bool(to_flag(flag)) for flag in flagged if flag):
        notices.warn(
            f'{path} sets "ignore" on {count:,} annotations. Neither pycocotools nor visctx uses '
            'that key; both go by "iscrowd" alone. Set that to leave an annotation out.'
        )
    if images:
        fields = _listed_images(path, images, sections.get("videos"), image_ids)
        fields["image"] = image
    else:
        fields = _images_of_results(path, entries, keys, image, image_ids)
    unboxed = _unboxed(entries) if images else np.zeros(len(entries), dtype=bool)
    if not request.whole_images:  # only "empty" says all that ground truth must say without a box
        unboxed &= np.isin(
            label, [k for k, name in enumerate(class_names.values()) if name == _EMPTY]
        )
    boxes = Boxes(
        **fields,
        **_shapes(path, entries, keys, request.layout, unboxed),
        **lvis,
        label=label,
        score=numbers_of(f"{path}, entry", entries, "score", (), "a number") if scored else None,
        stated_area=_stated_areas(entries) if "area" in keys and not scored else None,
        difficult=ignored,
        crowd=_flags(path, entries, "iscrowd") if "iscrowd" in keys else np.empty(0),
        image_sources=(path,) * len(fields["image_names"]),
        class_names=tuple(class_names.values()) or class_ids,
        class_ids=class_ids,
        sources=(path,),
        line_unit="entry",
        whole_images=bool(unboxed.any()),
        format="coco",
    )
    if request.whole_images:
        return _with_camera_trap_flags(_with_image_fields(boxes, images), entries, images)
    return replace(boxes.select(~unboxed), whole_images=False) if unboxed.any() else boxes


def _stated_areas(entries: list[Any]) -> np.ndarray:
    """Return each `area`, or NaN where it is no number."""
    areas = column(entries, "area")
    try:
        return np.fromiter(areas, float)
    except (TypeError, ValueError, OverflowError):
        return np.array([to_number(str(area)) for area in areas], float)


def _unboxed(entries: list[Any]) -> np.ndarray:
    """Return a mask of the annotations that have no shape at all."""
    if all(column(entries, "bbox")):
        return np.zeros(len(entries), dtype=bool)
    shapeless = [not (e.get("bbox") or e.get("segmentation") or e.get("poly")) for e in entries]
    return np.array(shapeless, dtype=bool)


def _with_image_fields(boxes: Boxes, images: list[Any]) -> Boxes:
    """Give each box the fields of its image that are read for no other purpose."""
    keys = set().union(*images)
    used = {key for key in keys if _GROUP_KEYS.get(header_key(key)) in boxes.image_columns}
    fields = scalar_fields(boxes.sources[0], images, used.union(_IMAGE_KEYS))
    return replace(boxes, extra_columns={key: own[boxes.image] for key, own in fields.items()})


def _with_camera_trap_flags(boxes: Boxes, entries: list[Any], images: list[Any]) -> Boxes:
    """Add the column `sequence_level` beside image labels, and drop the corrupt images."""
    if boxes.whole_images:
        flags = [entry.get("sequence_level_annotation") is True for entry in entries]
        boxes = boxes.with_columns(sequence_level=flags)
    corrupt = np.array([image.get("corrupt") is True for image in images], dtype=bool)
    if corrupt.any():
        notices.note(
            f"Images that {boxes.origin} marks as corrupt are left out: {corrupt.sum():,}."
        )
    return boxes.only_images(~corrupt)


def _shapes(
    path: Path, entries: list[Any], keys: set[str], layout: Layout | None, unboxed: np.ndarray
) -> dict[str, Any]:
    """Return the fields of `Boxes` for `bbox`, or for `poly`, Ultralytics' oriented box.

    The `unboxed` entries get NaN, which stands for the whole image.
    """
    if entries and all("poly" in entry for entry in entries):
        rings = numbers_of(
            f"{path}, entry", entries, "poly", (8,), "a list of the x and y of four corners"
        )
        polygons = tuple([ring] for ring in rings.tolist())
        xyxy = enclosing_boxes(rings.reshape(-1, 4, 2))
        return {"xyxy": xyxy, "masks": polygons, "oriented": True}
    outlines = column(entries, "segmentation") if "segmentation" in keys else ()
    masks = tuple(outline or None for outline in outlines)
    if unboxed.any():
        whole = {"bbox": [np.nan] * 4}
        entries = [whole if none else entry for entry, none in zip(entries, unboxed, strict=True)]
    boxes = numbers_of(
        f"{path}, entry", entries, "bbox", (4,), "a list of left, top, width and height"
    )
    return {
        **geometry(boxes, layout or "xywh"),
        "masks": masks if any(masks) else None,
        "assumed_layout": None if layout else "xywh",
    }


def _flags(path: Path, entries: list[Any], key: str) -> np.ndarray:
    if not any(column(entries, key)):
        return np.zeros(len(entries), dtype=bool)
    codes, flags = coded_values_of(f"{path}, entry", entries, key, "0 or 1", to_flag)
    return np.array(flags)[codes]


def _listed_images(
    path: Path, images: list[Any], videos: Any, ids: tuple[str, ...]
) -> dict[str, Any]:
    """Return the per-image fields of `Boxes` for the entries of "images"."""
    written = (entry.get("file_name") or entry.get("coco_url") for entry in images)
    names = [str(name or key) for name, key in zip(written, ids, strict=True)]
    columns = _group_columns(images)
    if isinstance(videos, list) and "video_id" in columns and "video_name" not in columns:
        listed = (video for video in videos if isinstance(video, dict))
        titles = {as_id(v.get("id")): as_id(v.get("name") or v.get("file_name")) for v in listed}
        if all(found := [titles.get(key) or "" for key in columns["video_id"]]):
            columns = {"video_name": found} | columns
    # Ids keep these images apart, so an entry without a video is no problem.
    complete = {name: cells for name, cells in columns.items() if all(cells)}
    frame, distinct, _ = separate_frames(names, complete, lambda row: str(path))
    sides = (values_of("", images, side, "", _side) for side in ("width", "height"))
    sizes = np.column_stack(list(sides))
    return {
        "image_names": tuple(distinct[index] for index in frame.tolist()),
        "image_ids": ids,
        "image_sizes": known_sizes(sizes),
        "image_columns": columns,
    }


def _side(value: object) -> float:
    return to_number(str(value)) or 0.0


def _images_of_results(
    path: Path, entries: list[Any], keys: set[str], image: np.ndarray, ids: tuple[str, ...]
) -> dict[str, Any]:
    """Return the image fields of `Boxes` for a file that names images only in its results."""
    if not any(key == "file_name" or header_key(key) in _GROUP_KEYS for key in keys):
        return {"image": image, "image_names": ids, "image_ids": ids}
    # Ultralytics adds each result's file name, and invents its image id.
    files = dict(zip(image.tolist(), (entry.get("file_name") for entry in entries), strict=True))
    names = tuple(str(files[index] or key) for index, key in enumerate(ids))
    videos = {k: v for k, v in _group_columns(entries).items() if k.startswith(_VIDEO_COLUMNS)}
    if videos or any(files.values()):
        written = [str(e.get("file_name") or names[i]) for e, i in zip(entries, image, strict=True)]
        frame, distinct, columns = separate_frames(
            written, videos, lambda row: f"{path}, entry {row + 1}"
        )
        if len(distinct) >= len(ids):
            id_of_frame = dict(zip(frame.tolist(), image.tolist(), strict=True))
            own_ids = tuple(ids[id_of_frame[index]] for index in range(len(distinct)))
            fields = {"image": frame, "image_names": distinct, "image_columns": columns}
            return fields | {"image_ids": own_ids}
    return {"image": image, "image_names": names, "image_ids": ids}


def _group_columns(entries: list[Any]) -> dict[str, list[str]]:
    """Return the entries' values under those `GROUP_COLUMNS` that any of them has."""
    keys = {_GROUP_KEYS.get(header_key(key)): key for key in sorted(set().union(*entries))}
    found = {n: [as_id(e.get(keys[n])) or "" for e in entries] for n in GROUP_COLUMNS if n in keys}
    return {name: values for name, values in found.items() if any(values)}


def _lvis_lists(path: Path, images: list[Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields of `Boxes` that only an LVIS file fills, or nothing for COCO."""
    if not any(key in entry for entry in images for key in _LVIS_LISTS.values()):
        return {}

    def classes(ids: Any) -> frozenset[str] | None:
        if not isinstance(ids or [], list):
            return None
        keys = (as_id(key) or "" for key in ids or ())
        return frozenset(names.get(key, key) for key in keys)

    place, expected = f'{path}, "images" entry', "a list of category ids"
    return {
        field: tuple(values_of(place, images, key, expected, classes))
        for field, key in _LVIS_LISTS.items()
    }


def with_scores(file: Path, scores: Mapping[int, float], _: Boxes) -> str:
    content, entries = _load_json(file)
    for position, score in scores.items():
        entries[position - 1]["score"] = score
    return json.dumps(content, separators=(",", ":"))


def _load_json(path: Path) -> tuple[Any, list[dict[str, Any]]]:
    """Return a COCO file's whole content, and the list of its annotations or results."""
    content = read_json(path)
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


def _number_ids(
    path: Path, entries: list[Any], key: str, listed: Any, title: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Number the ids under `key` by their place in `listed`, or as they come if none are listed."""
    codes, used = coded_values_of(f"{path}, entry", entries, key, "a number or text", as_id)
    if not isinstance(listed, list):
        raise InputError(f'{path}: "{title}" must be a list. Export the file again as COCO.')
    ids = values_of(f'{path}, "{title}" entry', listed, "id", "a number or text", as_id)
    numbers, distinct = number(ids + used)
    repeats = np.flatnonzero(numbers[: len(ids)] != np.arange(len(ids)))
    if len(repeats):
        pair = (listed[numbers[repeats[0]]], listed[repeats[0]])
        both = [f"{e['id']!r} ({e.get('file_name') or e.get('name') or 'unnamed'})" for e in pair]
        raise InputError(f'{path}: two "{title}" share an id: {" and ".join(both)}. Renumber one.')
    if ids and len(distinct) > len(ids):
        first = int(np.argmax(numbers[len(ids) :][codes] == len(ids)))
        raise InputError(
            f'{path}, entry {first + 1}: {key} {distinct[len(ids)]} is not in "{title}", whose '
            f"ids are {some(ids)}. List it there, or remove the entry."
        )
    return numbers[len(ids) :][codes], distinct
