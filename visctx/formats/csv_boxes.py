"""Boxes in a CSV file, one per row, with named columns."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Boxes, Layout, geometry, known_sizes, number
from visctx.errors import InputError, some
from visctx.formats.class_lists import class_number
from visctx.formats.files import byte_order_mark, read_text
from visctx.formats.frames import separate_frames
from visctx.formats.names import tidy
from visctx.formats.request import ReadRequest
from visctx.formats.tables import Table, read_table, split_records, write_csv

_BOX_COLUMNS: list[tuple[tuple[str, ...], Layout]] = [
    (("xmin", "ymin", "xmax", "ymax"), "xyxy"),
    (("cx", "cy", "width", "height"), "cxcywh"),
    (("xmin", "ymin", "width", "height"), "xywh"),
    (("x", "y", "width", "height"), "xywh"),
]


def box_columns(table: Table) -> tuple[tuple[str, ...], Layout] | None:
    """Return the four columns that hold a table's boxes and their layout, if it has boxes."""
    return next((entry for entry in _BOX_COLUMNS if all(c in table for c in entry[0])), None)


def read_csv_boxes(files: Sequence[Path], request: ReadRequest) -> Boxes:
    """Read boxes. A row with an image and nothing else lists an image without objects."""
    path, layout = files[0], request.layout
    table = read_table(path, ["image", "class"])
    found = box_columns(table)
    if found is None:
        raise InputError(
            f"{path} needs the columns xmin, ymin, xmax, ymax, or x, y, width, height. "
            f"Its columns are {some(table.header, 12)}."
        )
    columns, named_layout = found
    values = np.column_stack([table.numbers(column, allow_empty=True) for column in columns])
    classes = table.text("class", allow_empty=True)
    unnamed = np.array([not name for name in classes], dtype=bool)
    kept = ~(unnamed & np.isnan(values).all(axis=1))
    if (unnamed & kept).any():
        place = table.place(int((unnamed & kept).argmax()))
        raise InputError(f"{place}: the box has no class. Fill it in, or remove the row.")
    relative = bool(kept.any()) and not (np.abs(values) > MAX_RELATIVE).any()
    if columns[0] == "x" and relative and not layout:
        raise InputError(
            f"{path}: relative x and y can be a box's top left corner or its centre. "
            f"Give {request.layout_option} xywh or cxcywh."
        )
    image, image_names, image_columns = separate_frames(
        table.text("image"), table.group_columns(), table.place
    )
    # Tables of floats write class 1 as 1.0. A number with leading zeros stays as it is.
    spelt = {n: tidy(n if n.isdecimal() else class_number(n) or n) for n in set(classes)}
    label, class_names = number(spelt[name] for name in classes if name)
    # Beside corners, as in TensorFlow's object detection CSV, width and height are the image's
    # unless they repeat the box's own.
    sides = ["image_width", "image_height"]
    if sides[0] not in table and named_layout == "xyxy":
        sides = ["width", "height"]
    sizes = np.zeros((len(image_names), 2))
    if all(side in table for side in sides):
        given = np.column_stack([table.numbers(side, allow_empty=True) for side in sides])
        sizes[image] = given
        if sides[0] == "width" and (np.abs(given - values[:, 2:] + values[:, :2]) <= 1)[kept].all():
            sizes[:] = 0
    score = table.numbers("score", allow_empty=True)[kept] if "score" in table else None
    return Boxes(
        image=image[kept],
        label=label,
        **geometry(values[kept], layout or named_layout),
        score=score if request.scored else None,
        difficult=table.flags("difficult")[kept],
        crowd=table.flags("crowd")[kept],
        relative=relative,
        image_names=image_names,
        image_sizes=known_sizes(sizes),
        image_columns=image_columns,
        image_sources=(path,) * len(image_names),
        class_names=class_names,
        class_ids=class_names if all(name.isdecimal() for name in class_names) else None,
        sources=(path,),
        line=np.array(table.lines)[kept],
        format="csv",
        assumed_layout=None if layout else named_layout,
    )


def with_scores(file: Path, scores: Mapping[int, float], _: Boxes) -> str:
    table, text, stream = read_table(file, ["image", "class"]), read_text(file), io.StringIO()
    line_end = "\r\n" if "\r\n" in text else "\n"
    writer = csv.writer(stream, delimiter=table.separator, lineterminator=line_end)
    column = table.index("score") if scores else -1
    for line, cells in split_records(file, text, table.separator):
        if line in scores:
            cells[column] = repr(scores[line]).replace(".", "," if table.decimal_commas else ".")
        writer.writerow(cells)
    return byte_order_mark(file) + stream.getvalue()


def write_boxes(boxes: Boxes, path: str | Path) -> None:
    """Write boxes as a CSV file, which `read_truth` or `read_detections` reads back.

    Parameters
    ----------
    boxes : Boxes
        Corners are written in their own units. Each row also gets its image's size in pixels and
        its `image_columns`, and an image without boxes gets a row with only those.
    path : str or Path

    References
    ----------
    The manual's page "Annotation formats" lists the columns.

    Examples
    --------
    >>> import visctx
    >>> visctx.write_boxes(visctx.Boxes.from_arrays(["a.jpg"], ["cup"], [[0, 0, 9, 9]]), "a.csv")
    >>> visctx.read_truth("a.csv")
    <Boxes: 1 boxes, 1 images, 1 classes, csv>
    """
    import pandas as pd

    without_boxes = np.setdiff1d(np.arange(len(boxes.image_names)), boxes.image)
    table = boxes.to_pandas().astype({"difficult": "Int8", "crowd": "Int8"})
    table = table.reindex(pd.RangeIndex(len(boxes) + len(without_boxes)))
    image = np.append(boxes.image, without_boxes)
    table["image"] = [boxes.image_names[index] for index in image]
    table[["image_width", "image_height"]] = boxes.image_sizes[image]
    for name, values in boxes.image_columns.items():
        table[name] = values[image]
    write_csv(Path(path), table)
