"""Reading ground truth and detections in any supported format, recognised from the content."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import LAYOUTS, Boxes, Layout
from visctx.errors import InputError
from visctx.formats import notices
from visctx.formats.class_lists import lists_names, with_class_names
from visctx.formats.files import IMAGE_SUFFIXES, plain_suffix, read_head
from visctx.formats.lines import label_files, starts_with_box
from visctx.formats.registry import FORMATS
from visctx.formats.request import ReadRequest

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")


def annotation_format(path: str | Path) -> str | None:
    """Return a key of `FORMATS`, or None for an image or a folder without labels.

    "text" covers YOLO, KITTI and other files of lines; `Boxes.format` tells them apart.
    """
    return _recognise(ReadRequest(path=Path(path)))[0]


def read_truth(
    path: str | Path, *, layout: Layout | None = None, names: str | Path | None = None
) -> Boxes:
    """Read ground-truth boxes from a file or a folder.

    Parameters
    ----------
    path : str or Path
        COCO JSON, VOC XML, YOLO labels or their data.yaml, KITTI labels, LabelMe JSON, CVAT XML,
        text files or CSV. A file may be compressed with gzip.
    layout : {"xyxy", "xywh", "cxcywh"}, optional
        What a box's four numbers mean, if that differs from the format's convention.
    names : str or Path, optional
        A data.yaml or names file for numbered classes. The default is the nearest one.

    Returns
    -------
    Boxes
        Its `xyxy` has shape (n, 4): in pixels, or in shares of the image if the file has those.

    References
    ----------
    The manual's page "Annotation formats" defines each format.

    Examples
    --------
    >>> import pathlib, visctx
    >>> _ = pathlib.Path("a.txt").write_text("cup 10 10 50 30")
    >>> visctx.read_truth("a.txt").xyxy.tolist()
    [[10.0, 10.0, 50.0, 30.0]]
    """
    boxes = _read(ReadRequest(path=Path(path), layout=layout, names=names))
    boxes.check_sizes()
    return boxes


def read_labels(path: Path) -> Boxes:
    """Like `read_truth`, but a COCO annotation without a box labels its whole image."""
    boxes = _read(ReadRequest(path=path, whole_images=True))
    boxes.check_sizes()
    return boxes


def read_detections(
    path: str | Path,
    *,
    layout: Layout | None = None,
    names: str | Path | None = None,
    score_column: int | None = None,
    classes: Sequence[str] = (),
    keypoints: int = 0,
) -> Boxes:
    """Read a detector's scored boxes from a file or a folder.

    Parameters
    ----------
    path, layout, names
        As in `read_truth`. A folder may also hold VOC results, with one file per class, and a
        file may be MegaDetector's output.
    score_column : {2, 6}, optional
        The column in which a six-column text file has its score.
    classes : sequence of str
        Known class names. They show that a file such as ``dog.txt`` holds one class.
    keypoints : int
        How many keypoint numbers follow a YOLO box, if no data.yaml says so.

    Returns
    -------
    Boxes
        In file order, with `xyxy` of shape (n, 4) in the file's units and `score` of shape (n,).

    References
    ----------
    The manual's page "Annotation formats" says where each format has its score.

    Examples
    --------
    >>> import pathlib, visctx
    >>> _ = pathlib.Path("a.txt").write_text("cup 0.9 10 10 40 20")
    >>> detections = visctx.read_detections("a.txt", layout="xywh")
    >>> detections.xyxy.tolist(), detections.scores.tolist()
    ([[10.0, 10.0, 50.0, 30.0]], [0.9])
    """
    request = ReadRequest(
        path=Path(path),
        scored=True,
        layout=layout,
        names=names,
        score_column=score_column,
        classes=classes,
        keypoints=keypoints,
    )
    boxes = _read(request)
    if not len(boxes):
        return replace(boxes, score=np.empty(0))
    if boxes.score is None:
        raise InputError(
            f"{boxes.place(0)}: the detection has no score. Give the ground truth first and the "
            "detections second, and save scores with them (in Ultralytics, save_conf=True)."
        )
    negative = (boxes.extent < 0).any(axis=1)
    # A table's header names its columns, so there such boxes are the detector's own fault.
    doubtful = boxes.assumed_layout == "xyxy" and boxes.format != "csv"
    if doubtful and negative.sum() >= max(3, len(boxes) / 5):
        raise InputError(
            f'{boxes.place(int(negative.argmax()))}: read as "{LAYOUTS["xyxy"]}", this box and '
            f"{negative.sum() - 1:,} more have a negative size. If the last two numbers are "
            "sizes, give --detection-layout xywh (or cxcywh); if not, --detection-layout xyxy."
        )
    empty = (boxes.extent <= 0).any(axis=1)
    with notices.collected() as said:
        if empty.any():
            notices.warn(
                f"Detections with no area or a negative size overlap nothing: {empty.sum()} "
                f"(first: {boxes.place(int(empty.argmax()))})."
            )
    return replace(boxes, notices=(*boxes.notices, *said))


def describe_reading(detections: Boxes) -> dict[str, Any]:
    """Record how detections were read, as JSON, so that `read_alike` can repeat it."""
    return {
        "format": detections.format,
        "relative": detections.relative,
        "layout": detections.given_layout,
        # `Boxes.score_column` counts from the end of the line.
        "score_column": 2 if detections.score_column == -5 else None,
        "keypoints": detections.keypoints,
    }


def read_alike(path: str | Path, reading: Mapping[str, Any], **options: Any) -> Boxes:
    """Call `read_detections` with a recorded reading's options, if the file has its format."""
    given = {key: value for key, value in options.items() if value is not None}
    recorded = {key: reading[key] for key in ("layout", "score_column", "keypoints")}
    boxes = read_detections(path, **{**recorded, **given})
    if boxes.format != reading["format"] and any(recorded.values()):
        return read_detections(path, **given)
    return boxes


def _read(request: ReadRequest) -> Boxes:
    name, files = _recognise(request)
    if name is None:
        raise _unrecognised(request)
    if request.path.is_file() and plain_suffix(request.path) in _ARCHIVE_SUFFIXES:
        raise InputError(f"{request.path} is an archive. Unpack it; only gzip is read as it is.")
    with notices.collected() as said:
        boxes = FORMATS[name].read(files, request)
    if request.names_file and boxes.class_ids == boxes.class_names:
        boxes = with_class_names(boxes, request.names_file)
    return replace(boxes, path=request.path, given_layout=request.layout, notices=tuple(said))


def _unrecognised(request: ReadRequest) -> InputError:
    """Show the first file that may hold annotations, or say that there is none."""
    what = "detections" if request.scored else "annotations"
    own = "VOC result" if request.scored else "VOC XML, CVAT, LabelMe"
    fix = f"Give COCO JSON, a CSV file, or a folder of {own}, YOLO, KITTI or plain text files."
    others = (request.files_with(suffix) for suffix in (".csv", ".tsv", ".json", ".xml", ".txt"))
    files = [*label_files(*request.contents), *(file for group in others for file in group)]
    for file in files:
        lines = read_head(file).decode("utf-8-sig", errors="replace").strip().splitlines()
        if lines and not lists_names(file):
            return InputError(
                f'{file} starts with "{lines[0][:80]}", which is not a layout that is read from a '
                f"folder. {fix}"
            )
    return InputError(f"{request.path} holds no {what}. {fix}")


def _recognise(request: ReadRequest) -> tuple[str | None, list[Path]]:
    """Return the name of the format, or None, and the annotation files."""
    if not request.path.exists():
        raise InputError(f"{request.path} does not exist.")
    if request.path.is_file() and not request.is_data_yaml:
        return _format_of_file(request.path), [request.path]
    for name, candidate in FORMATS.items():
        if candidate.find_files and (files := candidate.find_files(request)):
            return name, files
    # A detector that found nothing leaves empty text files.
    files = label_files(*request.contents)
    return "text" if request.scored and files else None, files


def _format_of_file(path: Path) -> str | None:
    suffix = plain_suffix(path)
    if suffix in IMAGE_SUFFIXES:
        return None
    head = read_head(path).removeprefix(codecs.BOM_UTF8).lstrip()
    fitting = [name for name, candidate in FORMATS.items() if suffix in candidate.suffixes]
    fitting += [name for name, candidate in FORMATS.items() if head[:1] in candidate.first_bytes]
    if confirmed := next((name for name in fitting if FORMATS[name].confirm(path)), None):
        return confirmed
    return "csv" if b"xmin" in head.lower() and not starts_with_box(path) else "text"
