"""Boxes in text files: YOLO, KITTI, VOC results per class, and plain files per image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Boxes, Layout, geometry, number
from visctx.annotations.oriented import are_rectangles, four_corners
from visctx.errors import InputError, some
from visctx.formats import kitti, notices, yolo
from visctx.formats.class_lists import ClassList, class_number, find_names, read_names
from visctx.formats.lines import Lines, read_lines
from visctx.formats.names import find_classes
from visctx.formats.request import ReadRequest
from visctx.formats.score_columns import are_track_ids, find_score_column

_VOC_RESULT = re.compile(r"(?:comp\d.*?[_-])?det_[a-z]+\d*_(.+)")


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
        **_box_and_score(lines, request_as_read, request.score_column or 2, image=image),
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
    image = np.array(lines.source)
    if all(map(class_number, names)):
        listed = read_names(request.names_file) if request.names_file else find_names(root)
        keypoints = (listed.keypoints if listed else 0) or request.keypoints
        if all(len(numbers) <= 5 for numbers in lines.numbers):
            keypoints = 0  # these are plain boxes
        masks = _reduce_to_boxes(lines, keypoints)
        score_column = request.score_column or (6 if masks or keypoints else None)
        fields = _box_and_score(lines, request, score_column, image=image, numbered=True)
        fields |= {"masks": masks, "keypoints": keypoints}
        if (corners := four_corners(masks)) is not None and are_rectangles(corners):
            fields |= {"oriented": True, "assumed_layout": None}
        fields |= _numbered_classes(lines, label, names, listed)
    elif len(lines.numbers[0]) in kitti.NUMBERS_PER_LINE:
        fields = kitti.box_fields(lines)
    else:
        fields = _box_and_score(lines, request, request.score_column, image=image)
    images = _images(lines, root, find_files=not request.scored)
    return {"label": label, "class_names": names} | fields | images


def _classes_of_result_files(files: Sequence[Path], known: Sequence[str]) -> tuple[str, ...] | None:
    """Return each file's class if these are VOC results, named by the kit's rule or by class."""
    matches = [_VOC_RESULT.fullmatch(file.stem) for file in files]
    classes = tuple(m[1] if m else file.stem for m, file in zip(matches, files, strict=True))
    worded = [name for name in known if not class_number(name)]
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
                f"{lines.place(row)} has {len(numbers) + 1} columns, {lines.quoted(row)}, in a "
                "layout that is not read: a YOLO polygon lies between 0 and 1. Write "
                '"class cx cy w h [score]" or a polygon in shares of the image, or a CSV file with '
                "a header; for keypoints, give a data.yaml with kpt_shape; save results without "
                "tracking."
            )
        left, top, right, bottom = min(ring[::2]), min(ring[1::2]), max(ring[::2]), max(ring[1::2])
        box = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        lines.numbers[row], masks[row] = box + numbers[len(ring) :], [ring]
    return tuple(masks) if any(masks) else None


def _box_and_score(
    lines: Lines,
    request: ReadRequest,
    score_column: int | None,
    *,
    image: np.ndarray,
    numbered: bool = False,
) -> dict[str, Any]:
    """Read four coordinates, and a score before or after them."""
    expected = (
        'Lines are "class cx cy w h [score]" (YOLO), "class [score] left top right bottom", '
        "or KITTI's 15 or 16 columns."
    )
    values, score, column = lines.stacked((4, 5), expected), None, None
    if values.shape[1] == 5:
        column = score_column or find_score_column(values, request.layout)
        if column not in (2, 6):
            raise InputError(f"--score-column is {column}, but a score stands in column 2 or 6.")
        index = column - 2  # the class is column 1, and is not among the values
        score, values = values[:, index], np.delete(values, index, axis=1)
    large = (np.abs(values) > MAX_RELATIVE).any(axis=1)
    relative = bool(large.sum() <= len(large) / 2)
    if large.any() and (relative or (numbered and column != 2 and not request.layout)):
        row = int(large.argmax())
        raise InputError(
            f"{lines.place(row)}: these values are pixels, {lines.quoted(row)}, but YOLO boxes are "
            "shares of the image, from 0 to 1. Divide them by the image's size, or, if all lines "
            f"hold pixels, say what they are with {request.layout_option} xyxy, xywh or cxcywh."
        )
    if score is not None and column:
        if are_track_ids(score, image=image, boxes=values, relative=relative, column=column):
            if request.scored:
                raise _track_id_error(lines, score)
            score = None
        elif relative and column == 2 and not score_column:
            notices.note(
                f"{lines.files[0].parent}: the score is read from column 2, since only then do "
                "the boxes fit their images."
            )
    read_as: Layout = request.layout or ("cxcywh" if relative else "xyxy")
    return {
        **geometry(values, read_as),
        "score": score,
        "score_column": column and column - 7,  # counted from the end of the line
        "assumed_score_column": score is not None and not score_column,
        "relative": relative,
        "format": "yolo" if relative else "text",
        "assumed_layout": None if request.layout else read_as,
    }


def _track_id_error(lines: Lines, ids: np.ndarray) -> InputError:
    row = int(ids.argmax())
    return InputError(
        f"{lines.place(row)}: {lines.quoted(row)} has {ids[row]:g} in the score's place. All lines "
        "have whole numbers there, which are track ids and not scores. Save the results with "
        "scores and without tracking (in Ultralytics, predict with save_conf=True). If they are "
        "scores, scale them to run from 0 to 1."
    )


def _numbered_classes(
    lines: Lines, label: np.ndarray, keys: Sequence[str], listed: ClassList | None
) -> dict[str, Any]:
    """Return the class fields of `Boxes`. Without a list of names, the numbers are the names."""
    used = [class_number(key) for key in keys]
    names = listed.names if listed else {key: key for key in sorted(set(used), key=int)}
    position = {key: index for index, key in enumerate(names)}
    for index, key in enumerate(used):
        if listed and key not in names:
            raise InputError(
                f"{lines.place(int(np.argmax(label == index)))}: class {key} is not in "
                f"{listed.path}, which names {len(names)} classes. Give the right one with --names."
            )
    if listed and used:
        notices.note(f"Class names for {lines.files[0].parent} come from {listed.path}.")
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
