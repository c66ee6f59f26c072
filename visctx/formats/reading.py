"""Reading truth and detections in any supported format, recognised from the content."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import LAYOUTS, Boxes, Layout
from visctx.errors import InputError, some
from visctx.formats import yolo
from visctx.formats.class_lists import YAML_SUFFIXES, numbers_of_results, read_names
from visctx.formats.coco import read_coco
from visctx.formats.csv_boxes import read_csv_boxes
from visctx.formats.files import IMAGE_SUFFIXES, read_bytes, walk
from visctx.formats.lines import label_files, starts_with_box
from visctx.formats.text import read_text_boxes
from visctx.formats.voc import read_voc

logger = logging.getLogger(__name__)

_BY_SUFFIX = {".json": "coco", ".xml": "voc", ".csv": "csv", ".tsv": "csv"}
_SAMPLE = 200  # files of a folder that are opened to recognise it


def annotation_format(path: str | Path) -> str | None:
    """Return "coco", "voc", "text" or "csv", or None for a picture or a folder without labels.

    "text" covers YOLO, KITTI and other files of lines; `Boxes.format` tells them apart.
    """
    return _recognise(Path(path), scored=False)[0]


def read_truth(
    path: str | Path, *, layout: Layout | None = None, names: str | Path | None = None
) -> Boxes:
    """Read true boxes from a file or a folder.

    Parameters
    ----------
    path
        COCO JSON, VOC XML, YOLO labels or their data.yaml, KITTI labels, text files or CSV.
    layout : {"xyxy", "xywh", "cxcywh"}, optional
        What a box's four numbers are, where that differs from the format's custom.
    names
        A data.yaml or names file for numbered classes. The default is the nearest one.
    """
    boxes = replace(_read(Path(path), False, layout, names), path=Path(path), given_layout=layout)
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
    """Read scored boxes from a file or a folder. `layout` and `names` are as in `read_truth`.

    Parameters
    ----------
    score_column : {2, 6}, optional
        Where a six-column text file has its score.
    classes
        Known class names, by which files such as ``dog.txt`` are seen to hold one class each.
    keypoints
        How many keypoint numbers follow a YOLO box, where no data.yaml says so.
    """
    boxes = _read(Path(path), True, layout, names, score_column, classes, keypoints)
    boxes = replace(boxes, path=Path(path), given_layout=layout)
    if not len(boxes):
        return replace(boxes, score=np.empty(0))
    if boxes.score is None:
        raise InputError(
            f"{boxes.place(0)}: the detection has no score. Give the truth first and the "
            "detections second, and save scores with them (in Ultralytics, save_conf=True)."
        )
    negative = (boxes.extent < 0).any(axis=1)
    if boxes.assumed_layout == "xyxy" and negative.sum() >= max(3, len(boxes) / 5):
        raise InputError(
            f'{boxes.place(int(negative.argmax()))}: read as "{LAYOUTS["xyxy"]}", this box and '
            f"{negative.sum() - 1:,} more have a negative size. If the last two numbers are "
            "sizes, give --detection-layout xywh (or cxcywh); if not, --detection-layout xyxy."
        )
    empty = (boxes.extent <= 0).any(axis=1)
    if empty.any():
        logger.warning(
            "Detections with no area or a negative size overlap nothing: %d (first: %s).",
            empty.sum(),
            boxes.place(int(empty.argmax())),
        )
    return boxes


def _read(
    path: Path,
    scored: bool,
    layout: Layout | None,
    names: str | Path | None,
    score_column: int | None = None,
    classes: Sequence[str] = (),
    keypoints: int = 0,
) -> Boxes:
    kind, root, files, others = _recognise(path, scored)
    if path.suffix.lower() in YAML_SUFFIXES:
        names = names or path
    if kind == "voc":
        return read_voc(files, root, others)
    if kind == "text":
        boxes = read_text_boxes(
            files,
            root,
            scored=scored,
            layout=layout,
            score_column=score_column,
            names=Path(names) if names else None,
            classes=classes,
            keypoints=keypoints,
        )
        # One label file says nothing about the other pictures of its folder.
        return boxes.with_images([0]) if files == [path] and not scored else boxes
    if kind is None:
        what, voc = ("detections", "VOC result") if scored else ("annotations", "VOC XML")
        raise InputError(
            f"{path} holds no {what}. Give COCO JSON, a CSV file, or a folder of {voc}, "
            "YOLO, KITTI or plain text files."
        )
    if len(files) > 1:
        raise InputError(f"{path} holds several COCO files: {some(files)}. Give one of them.")
    boxes = (
        read_coco(files[0], layout)
        if kind == "coco"
        else read_csv_boxes(files[0], layout, scored=scored)
    )
    return _named(boxes, Path(names)) if names and boxes.class_ids == boxes.class_names else boxes


def _named(boxes: Boxes, path: Path) -> Boxes:
    names = read_names(path).names
    from_ultralytics = path.suffix.lower() in YAML_SUFFIXES and "0" in names
    keys = (from_ultralytics and numbers_of_results(boxes)) or boxes.class_names
    if unknown := [key for key in keys if key not in names]:
        raise InputError(
            f"{boxes.origin} has the classes {some(unknown)}, which {path} does not name "
            f"(it has {len(names)}, counted from 0). Give the names file that goes with it."
        )
    return replace(boxes, class_names=tuple(names[key] for key in keys))


def _recognise(path: Path, scored: bool) -> tuple[str | None, Path, list[Path], list[Path]]:
    """Return the format, the root folder, the annotation files, and all files below the root."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    root = path
    if path.is_file():
        if path.suffix.lower() not in YAML_SUFFIXES:
            return _file_format(path), path.parent, [path], []
        root, files = yolo.dataset_files(path)
    else:
        files = walk(root)
    xml = [file for file in files if file.suffix.lower() == ".xml"]
    if not scored and root == path and any(b"<annotation" in _head(f) for f in xml[:_SAMPLE]):
        return "voc", root, xml, files
    texts = label_files(files, root)
    filled = (file for file in texts if file.stat().st_size)
    if any(starts_with_box(file) for file, _ in zip(filled, range(_SAMPLE), strict=False)):
        return "text", root, texts, files
    jsons = [file for file in files if file.suffix.lower() == ".json"][:_SAMPLE]
    if coco := [file for file in jsons if b'"category_id"' in read_bytes(file)]:
        return "coco", root, coco, files
    return "text" if scored and texts else None, root, texts, files


def _file_format(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return None
    head = _head(path).removeprefix(b"\xef\xbb\xbf").lstrip()
    by_content = {b"{": "coco", b"[": "coco", b"<": "voc"}.get(head[:1])
    if kind := _BY_SUFFIX.get(suffix, by_content):
        return kind
    return "text" if not head or starts_with_box(path) or b"xmin" not in head.lower() else "csv"


def _head(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4096)
