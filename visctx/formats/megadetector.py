"""MegaDetector's output JSON (https://lila.science/megadetector-output-format)."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Boxes, geometry, number
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.files import check_rows, read_bytes
from visctx.formats.frames import VIDEO_SUFFIXES
from visctx.formats.json_files import as_id, numbers_of, read_json, values_of
from visctx.formats.names import tidy
from visctx.formats.request import ReadRequest

FORMAT = "megadetector"
#: MegaDetector's typical thresholds: since version 5, and for versions 2 to 4.
TYPICAL_THRESHOLD, THRESHOLD_BEFORE_V5 = 0.2, 0.8
#: For a file that recommends no threshold, a classification must be more likely right than wrong.
CLASSIFICATION_THRESHOLD = 0.5
_BEFORE_V5 = re.compile(r"(md|megadetector)_?v[234](?!\d)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class DetectorOutput:
    """A file's detections, and the confidence from which it recommends to trust them.

    If the file has classifications, the column `species` holds each box's best one, or the empty
    text where there is none or it is not confident.
    """

    boxes: Boxes
    typical_threshold: float


def is_output(path: Path) -> bool:
    """Tell this format from COCO. The keys may come in any order, so the whole file is searched."""
    data = read_bytes(path)
    is_coco = b'"category_id"' in data
    return not is_coco and (b'"detection_categories"' in data or b'"detections"' in data)


def read_megadetector(files: Sequence[Path], request: ReadRequest) -> Boxes:
    if not request.scored:
        raise InputError(
            f"{files[0]} is MegaDetector's output, not ground truth. Give the ground truth first "
            "and the detections second."
        )
    return read_output(files[0]).boxes


def read_output(path: Path) -> DetectorOutput:
    """Read every detection in the still images that were processed, however low its confidence."""
    content, images = _load(path)
    categories = _categories(path, content, "detection_categories")
    per_image = [image.get("detections") or [] for image in images]
    entries = [entry for detections in per_image for entry in detections]
    check_rows(path, len(entries))
    place = f"{path}, detection"
    category_ids = values_of(place, entries, "category", "a category's id", as_id)
    confidence = numbers_of(place, entries, "conf", (), "a number")
    xywh = numbers_of(place, entries, "bbox", (4,), "a list of left, top, width and height")
    if (in_pixels := (xywh > MAX_RELATIVE).any(axis=-1)).any():
        row = int(in_pixels.argmax())
        raise InputError(
            f'{place} {row + 1}: "bbox" is {entries[row]["bbox"]}, but this format has shares of '
            "the image. Divide the box by the image's width and height."
        )
    # Several ids may have one name, and an id that is not listed means "no detection".
    label_of_id, class_names = number(categories.values())
    labels = dict(zip(categories, label_of_id.tolist(), strict=True))
    label = np.array([labels.get(key, -1) for key in category_ids], dtype=np.int64)
    if unlisted := int((label < 0).sum()):
        notices.warn(
            f'Detections whose category is not in the "detection_categories" of {path} are left '
            f"out: {unlisted:,}."
        )
    if repeats := int((confidence < 0).sum()):
        notices.note(
            f"Detections that {path} marks as false by a negative confidence are left out: "
            f"{repeats:,}."
        )
    boxes = Boxes(
        **geometry(xywh, "xywh"),
        image=np.repeat(np.arange(len(images)), [len(detections) for detections in per_image]),
        label=label.clip(min=0),
        score=confidence,
        columns=_species_column(path, content, entries),
        relative=True,
        image_names=tuple(image["file"].replace("\\", "/") for image in images),
        image_sources=(path,) * len(images),
        class_names=class_names,
        path=path,
        sources=(path,),
        line_unit="detection",
        format=FORMAT,
    )
    if twice := [name for name, count in Counter(boxes.image_names).items() if count > 1]:
        raise InputError(
            f'{path}: "images" lists {some(twice, 3)} more than once. Remove the repeats. If they '
            "are from different cameras, run MegaDetector on the folder above the cameras."
        )
    boxes = boxes.select((label >= 0) & (confidence >= 0))
    return DetectorOutput(
        boxes=boxes.only_images(_processed_stills(path, images)),
        typical_threshold=_typical_threshold(path, content),
    )


def with_scores(file: Path, scores: Mapping[int, float], _: Boxes) -> str:
    content, images = _load(file)
    detections = [(image, entry) for image in images for entry in image.get("detections") or ()]
    for position, score in scores.items():
        image, entry = detections[position - 1]
        entry["conf"] = min(max(score, 0.0), 1.0)  # a negative confidence would delete the box
        if "max_detection_conf" in image:
            image["max_detection_conf"] = max(float(each["conf"]) for each in image["detections"])
    return json.dumps(content, separators=(",", ":"))


def _load(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the file's whole content, and the entries of "images"."""
    content = read_json(path)
    images = content.get("images") if isinstance(content, dict) else None
    if not isinstance(images, list):
        raise InputError(
            f'{path} is neither COCO JSON nor MegaDetector\'s output, which has a list of "images" '
            'with a "file" and its "detections". Export it in one of these formats.'
        )

    def name(value: object) -> str | None:
        return value if isinstance(value, str) and value.strip() else None

    def detections(value: object) -> list[Any] | None:
        return [] if value is None else value if isinstance(value, list) else None

    place = f'{path}, "images" entry'
    values_of(place, images, "file", "the image's path", name)
    values_of(place, images, "detections", "a list, or null after a failure", detections)
    return content, images


def _categories(path: Path, content: dict[str, Any], key: str) -> dict[str, str]:
    listed = content.get(key)
    if not (listed and isinstance(listed, dict)):
        raise InputError(
            f'{path}: "{key}" must give the name of each id, as in {{"1": "animal"}}. Add it.'
        )
    return {as_id(own_id) or "": tidy(str(name)) or own_id for own_id, name in listed.items()}


def _processed_stills(path: Path, images: list[dict[str, Any]]) -> np.ndarray:
    """Return a mask of the entries that are neither failures nor videos."""
    names = np.array([image["file"] for image in images], dtype=object)
    failed = np.array(
        [bool(image.get("failure")) or image.get("detections") is None for image in images], bool
    )
    videos = np.array([name.lower().endswith(VIDEO_SUFFIXES) for name in names], bool) & ~failed
    for left_out, what in ((failed, "Files that MegaDetector failed on"), (videos, "Videos")):
        if left_out.any():
            notices.warn(
                f"{what} are left out of {path}: {left_out.sum():,} ({some(names[left_out], 3)})."
            )
    return ~(failed | videos)


def _species_column(path: Path, content: dict[str, Any], entries: list[Any]) -> dict[str, Any]:
    if not any(entry.get("classifications") for entry in entries):
        return {}
    names = _categories(path, content, "classification_categories")
    threshold = _recommended(
        path,
        content,
        section="classifier_metadata",
        key="typical_classification_threshold",
        default=CLASSIFICATION_THRESHOLD,
    )

    def best(pairs: Any) -> str | None:
        try:
            ranked = [(float(confidence), names[as_id(key) or ""]) for key, confidence in pairs]
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        confidence, name = max(ranked, key=lambda pair: pair[0])
        return name if confidence >= threshold else ""

    expected = 'pairs of an id in "classification_categories" and a confidence'
    species = values_of(
        f"{path}, detection",
        entries,
        "classifications",
        expected,
        lambda pairs: best(pairs) if pairs else "",
    )
    return {"species": np.array(species, dtype=object)}


def _typical_threshold(path: Path, content: dict[str, Any]) -> float:
    is_old = _BEFORE_V5.search(str(_section(content, "info").get("detector")))
    return _recommended(
        path,
        content,
        section="detector_metadata",
        key="typical_detection_threshold",
        default=THRESHOLD_BEFORE_V5 if is_old else TYPICAL_THRESHOLD,
    )


def _recommended(
    path: Path, content: dict[str, Any], *, section: str, key: str, default: float
) -> float:
    """Return a threshold from a section of "info", all of which are optional."""
    value = _section(_section(content, "info"), section).get(key)
    if value is None:
        return default
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise InputError(
            f'{path}, "{section}": "{key}" is {json.dumps(value)[:40]}. Write a number from 0 to '
            "1, or remove it."
        )
    return float(value)


def _section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return parent[key] if isinstance(parent.get(key), dict) else {}
