"""Joining a CSV file of a user's own quantities to the detections."""

from pathlib import Path

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, geometry
from visctx.annotations.keys import rank_among_equals
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.csv_boxes import box_columns
from visctx.formats.joining.join import UNSCORED, Joined
from visctx.formats.names import find_classes
from visctx.formats.tables import Table, header_key, read_table

_PIXEL_TOLERANCE, _RELATIVE_TOLERANCE = 1.0, 0.006  # what rounding a box may move a corner by


def read_quantities(path: Path, joined: Joined) -> dict[str, np.ndarray]:
    """Return each quantity's value for every detection, from rows per image or per box."""
    table, detections = read_table(path, ["image"]), joined.detections
    origins = table.group_columns()
    image = joined.find_images(table.text("image"), origins)
    videos = joined.find_images.index.key_columns(table.text("image"), origins)
    table, image = table.select(image != UNSCORED), image[image != UNSCORED]
    known = some(detections.image_names, 3)
    _refuse_rows(table, image < 0, f"the image is not in the ground truth ({known})")
    box = box_columns(table) if "class" in table else None
    keys = ["image", "class", *box[0]] if box else ["image"]
    if box:
        values = np.column_stack([table.numbers(column) for column in box[0]])
        row_of = _rows_of_boxes(table, joined, image, geometry(values, box[1])["xyxy"])
    else:
        cause = "the image has a row already; values per detection need its class and box too"
        _refuse_rows(table, rank_among_equals(image) > 0, cause)
        row_of_image = np.full(len(detections.image_names), -1)
        row_of_image[image] = np.arange(len(table))
        row_of = row_of_image[detections.image]
    if (row_of < 0).any():
        first = int((row_of < 0).argmax())
        name = detections.image_names[detections.image[first]]
        raise InputError(
            f"{path} has no row for {(row_of < 0).sum():,} detections, first for "
            f"{detections.place(first)} (image {name}). Add them."
        )
    key_columns = {table.index(key) for key in keys}
    names = [name for index, name in enumerate(table.header) if name and index not in key_columns]
    # A column that tells frames of one name apart is part of the key, unless it is all there is.
    names = [n for n in names if header_key(n) not in map(header_key, videos)] or names
    if len(names) > 1 and "score" in table:
        names.remove(table.header[table.index("score")])
    columns = {name: _values(table, name) for name in names}
    usable = {name: values[row_of] for name, values in columns.items() if values is not None}
    if not usable:
        raise InputError(
            f"{path} needs a column of numbers or of two words beside {some(keys, 6)}."
        )
    if skipped := [name for name in names if name not in usable]:
        notices.note(f"{path}: neither numbers nor two words, and so not used: {some(skipped)}.")
    return usable


def _values(table: Table, column: str) -> np.ndarray | None:
    """Read numbers, or two words such as "day" and "night". Any other text gives None."""
    cells = [cell.casefold() for cell in table.text(column, allow_empty=True)]
    words = set(cells)
    if any(word and not word[0].isalpha() for word in words):
        return table.numbers(column)
    if len(words) == 2 and "" not in words:
        return np.unique(cells, return_inverse=True)[1].astype(float)
    return None


def _rows_of_boxes(table: Table, joined: Joined, image: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Give each detection the nearest row of its image and class. Equal boxes join in order."""
    from scipy.spatial import KDTree

    detections = joined.detections
    written = table.text("class")
    names = dict(zip(joined.as_read.class_names, joined.label_of_read_class, strict=True))
    names |= {name: label for label, name in enumerate(detections.class_names)}
    label = np.array([*names.values(), -1])[find_classes(written, list(names))]
    _refuse_rows(table, label < 0, f"the class is not one of {some(detections.class_names)}")
    relative = not (np.abs(xyxy) > MAX_RELATIVE).any()
    boxes = joined.as_read.xyxy if relative == joined.as_read.relative else detections.xyxy
    tolerance = _RELATIVE_TOLERANCE if relative else _PIXEL_TOLERANCE

    def points(image: np.ndarray, label: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        """Spread boxes out, so that only those of one image and class lie within the radius."""
        rows = np.column_stack([image, label, xyxy])
        repeat = rank_among_equals(np.unique(rows, axis=0, return_inverse=True)[1].ravel())
        return np.column_stack([4 * image, 4 * label, repeat * tolerance * 1e-6, xyxy])

    detected = points(detections.image, detections.label, boxes)
    listed = points(image, label, xyxy)
    radius = 2 * tolerance  # four corners, each off by up to the tolerance
    unmatched = np.isinf(KDTree(detected).query(listed, distance_upper_bound=radius)[0])
    _refuse_rows(table, unmatched, "no detection has this image, class and box")
    distance, row = KDTree(listed).query(detected, distance_upper_bound=radius)
    return np.where(np.isinf(distance), -1, row)


def _refuse_rows(table: Table, bad: np.ndarray, cause: str) -> None:
    if bad.any():
        raise InputError(
            f"{table.place(int(bad.argmax()))}: {cause}. Correct or remove such rows "
            f"({bad.sum():,} in all)."
        )
