"""Boxes in text files: YOLO, KITTI, VOC results per class, and plain files per image."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Boxes, Layout, geometry, number
from visctx.errors import InputError, some
from visctx.formats import kitti, yolo
from visctx.formats.class_lists import ClassList, find_names, read_names
from visctx.formats.lines import Lines, read_lines
from visctx.formats.names import find_classes, plain_id
from visctx.formats.request import ReadRequest

logger = logging.getLogger(__name__)

_VOC_RESULT = re.compile(r"(?:comp\d.*?[_-])?det_[a-z]+\d*_(.+)")
_CLASS_NUMBER = re.compile(r"[0-9]{1,9}(\.0*)?")


def read_text_boxes(files: Sequence[Path], request: ReadRequest) -> Boxes:
    """Read text files with one box per line, in whichever of these formats they are."""
    lines = read_lines(files)
    classes = _classes_of_result_files(files, request.classes) if request.scored else None
    boxes = Boxes(
        **(_per_class(lines, classes, request) if classes else _per_image(lines, request)),
        difficult=np.array(lines.difficult),
        sources=tuple(files),
        source=np.array(lines.source),
        line=np.array(lines.line),
    )
    # One label file says nothing about the other images of its folder.
    return boxes.with_images([0]) if files == [request.path] and not request.scored else boxes


def _per_class(lines: Lines, classes: tuple[str, ...], request: ReadRequest) -> dict[str, Any]:
    """Return the fields of `Boxes` for VOC results, whose lines start with the image."""
    image, image_names = number(lines.name)
    request_as_read = replace(request, layout=request.layout or "xyxy")
    return {
        **_box_and_score(lines, request_as_read, request.score_column or 2, numbered=False),
        "image": image,
        "image_names": image_names,
        "label": np.array(lines.source),
        "class_names": classes,
        "format": "voc-results",
        "assumed_layout": None if request.layout else "xyxy",
    }


def _per_image(lines: Lines, request: ReadRequest) -> dict[str, Any]:
    """Return the fields of `Boxes` for one file per image, whose lines start with the class."""
    root, (label, names) = request.contents[0], number(lines.name)
    if all(_CLASS_NUMBER.fullmatch(name) for name in names):
        listed = read_names(request.names_file) if request.names_file else find_names(root)
        keypoints = (listed.keypoints if listed else 0) or request.keypoints
        if all(len(numbers) <= 5 for numbers in lines.numbers):
            keypoints = 0  # these are plain boxes
        masks = _reduce_to_boxes(lines, keypoints)
        score_column = request.score_column or (6 if masks or keypoints else None)
        fields = _box_and_score(lines, request, score_column, numbered=True)
        fields |= {"masks": masks, "keypoints": keypoints}
        fields |= _numbered_classes(lines, label, names, listed)
    elif len(lines.numbers[0]) in kitti.NUMBERS_PER_LINE:
        fields = kitti.box_fields(lines)
    else:
        fields = _box_and_score(lines, request, request.score_column, numbered=False)
    images = _images(lines, root, find_files=not request.scored)
    return {"label": label, "class_names": names} | fields | images


def _classes_of_result_files(files: Sequence[Path], known: Sequence[str]) -> tuple[str, ...] | None:
    """Return each file's class if these are VOC results, named by the kit's rule or by class."""
    matches = [_VOC_RESULT.fullmatch(file.stem) for file in files]
    classes = tuple(m[1] if m else file.stem for m, file in zip(matches, files, strict=True))
    worded = [name for name in known if not _CLASS_NUMBER.fullmatch(name)]
    by_kit = [bool(match and not match[1].isdecimal()) for match in matches]
    by_class = np.array(find_classes(classes, worded)) >= 0
    if np.mean(by_kit | by_class) <= 0.5:
        return None
    if len(set(classes)) < len(classes):
        twice = next(name for name in classes if classes.count(name) > 1)
        both = some(file for file, name in zip(files, classes, strict=True) if name == twice)
        raise InputError(f"{both} hold the same class. Give one detector's folder.")
    return classes


def _reduce_to_boxes(lines: Lines, keypoints: int) -> tuple[Any, ...] | None:
    """Replace YOLO polygons by their enclosing boxes and drop keypoints. Return the polygons."""
    masks: list[Any] = [None] * len(lines.numbers)
    for row, numbers in enumerate(lines.numbers):
        if len(numbers) <= 5:
            continue
        if keypoints:
            if len(numbers) - keypoints not in (4, 5):
                raise InputError(
                    f"{lines.place(row)} has {len(numbers) + 1} columns, but a class, a box and "
                    f"the keypoints of kpt_shape make {keypoints + 5}, and a score one more. Give "
                    "the data.yaml that goes with it, and save results without tracking."
                )
            lines.numbers[row] = numbers[:4] + numbers[4 + keypoints :]
            continue
        ring = numbers[: len(numbers) // 2 * 2]
        if not all(abs(value) < MAX_RELATIVE for value in ring):
            raise InputError(
                f"{lines.place(row)} has {len(numbers) + 1} columns, like a YOLO polygon, but "
                "not all lie between 0 and 1. Write a box or a polygon, in shares of the image; "
                "for keypoints, give a data.yaml with kpt_shape; save results without tracking."
            )
        left, top, right, bottom = min(ring[::2]), min(ring[1::2]), max(ring[::2]), max(ring[1::2])
        box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        lines.numbers[row], masks[row] = box + numbers[len(ring) :], [ring]
    return tuple(masks) if any(masks) else None


def _box_and_score(
    lines: Lines, request: ReadRequest, score_column: int | None, *, numbered: bool
) -> dict[str, Any]:
    """Read four coordinates, and a score before or after them."""
    expected = (
        'Lines are "class cx cy w h [score]" (YOLO), "class [score] left top right bottom", '
        "or KITTI's 15 or 16 columns."
    )
    values, score, column = lines.stacked((4, 5), expected), None, None
    if values.shape[1] == 5:
        column = score_column or _score_column(values, lines)
        if column not in (2, 6):
            raise InputError(f"--score-column is {column}, but a score stands in column 2 or 6.")
        index = column - 2  # the class is column 1, and is not among the values
        score, values = values[:, index], np.delete(values, index, axis=1)
    large = (np.abs(values) > MAX_RELATIVE).any(axis=1)
    relative = bool(large.sum() <= len(large) / 2)
    if large.any() and (relative or (numbered and column != 2 and not request.layout)):
        raise InputError(
            f"{lines.place(int(large.argmax()))}: these values are pixels, but YOLO boxes are "
            "shares of the image, from 0 to 1. Divide them by the image's size, or, if all lines "
            f"hold pixels, say what they are with {request.layout_option} xyxy, xywh or cxcywh."
        )
    read_as: Layout = request.layout or ("cxcywh" if relative else "xyxy")
    return {
        **geometry(values, read_as),
        "score": score,
        "score_column": column and column - 7,  # counted from the end of the line
        "relative": relative,
        "format": "yolo" if relative else "text",
        "assumed_layout": None if request.layout else read_as,
    }


def _score_column(values: np.ndarray, lines: Lines) -> int:
    """Tell a score in column 2 from one in column 6."""
    if not len(values):
        return 6
    if (np.abs(values) > MAX_RELATIVE).any(axis=1).mean() > 0.5:
        first, last = (not (np.abs(values[:, c]) > 1).any() for c in (0, 4))
        return 6 if last and not first else 2

    def outside(boxes: np.ndarray) -> int:
        return int((np.abs(geometry(boxes, "cxcywh")["xyxy"] - 0.5) > 0.6).any(axis=1).sum())

    if outside(values[:, :4]) >= max(3, len(values) / 10, 10 * outside(values[:, 1:])):
        logger.info(
            "%s: the score is read from column 2, since only then do the boxes fit their images.",
            lines.files[0].parent,
        )
        return 2
    return 6


def _numbered_classes(
    lines: Lines, label: np.ndarray, keys: Sequence[str], listed: ClassList | None
) -> dict[str, Any]:
    """Return the class fields of `Boxes`. Without a list of names, the numbers are the names."""
    used = [str(int(plain_id(key))) for key in keys]
    names = listed.names if listed else {key: key for key in sorted(set(used), key=int)}
    position = {key: index for index, key in enumerate(names)}
    for index, key in enumerate(used):
        if listed and key not in names:
            raise InputError(
                f"{lines.place(int(np.argmax(label == index)))}: class {key} is not in "
                f"{listed.path}, which names {len(names)} classes. Give the right one with --names."
            )
    if listed and used:
        logger.info("Class names for %s come from %s.", lines.files[0].parent, listed.path)
    label = np.array([position[key] for key in used], dtype=np.int64)[label]
    return {"label": label, "class_names": tuple(names.values()), "class_ids": tuple(names)}


def _images(lines: Lines, root: Path, *, find_files: bool) -> dict[str, Any]:
    """Name the images. With `find_files`, those without a label file count as empty images."""
    files, depth = lines.files, len(root.parts)
    names = ["/".join((*file.parts[depth:-1], file.stem)) for file in files]
    image_files: list[Path | None] = [None] * len(files)
    if find_files:
        image_files, unlabelled = yolo.find_images(files)
        image_files += unlabelled
        names += [file.name for file in unlabelled]
        base = root.absolute()
        for index, file in enumerate(image_files):
            if file and file.absolute().is_relative_to(base):
                names[index] = file.absolute().relative_to(base).as_posix()
    return {
        "image": np.array(lines.source),
        "image_names": tuple(names),
        "image_sources": (*files, *[None] * (len(names) - len(files))),
        "image_files": tuple(image_files),
    }
