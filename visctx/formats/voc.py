"""PASCAL VOC annotations: one XML file per image."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from visctx.annotations.boxes import Boxes, known_sizes, number
from visctx.errors import InputError
from visctx.formats.files import IMAGE_SUFFIXES, MAX_SMALL_BYTES
from visctx.formats.names import tidy
from visctx.formats.request import ReadRequest
from visctx.formats.tables import to_flag, to_number
from visctx.formats.xml_files import first_tag, read_xml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_files(request: ReadRequest) -> list[Path]:
    files = [] if request.scored or request.is_data_yaml else request.files_with(".xml")
    return files if any(map(_is_annotation, files[: request.SAMPLE])) else []


def _is_annotation(file: Path) -> bool:
    try:
        return _parse(file) is not None
    except InputError:
        return first_tag(file) == "annotation"  # it is damaged, and reading will say how


def read_voc(files: Sequence[Path], request: ReadRequest) -> Boxes:
    """Read XML files, and look for their images among the other files of the data set.

    An image is named after its XML file, as in the VOC development kit: the ``<filename>``
    inside goes stale when files are renamed, so it gives only the suffix.
    """
    root, others = request.contents
    images = {(f.parent, f.stem): f for f in others if f.suffix.lower() in IMAGE_SUFFIXES}
    rows, names, sizes, found = [], [], [], []
    nested = len({file.parent for file in files}) > 1
    for index, file in enumerate(files):
        annotation = _parse(file)
        written = (annotation.findtext("filename") or "").strip().replace("\\", "/")
        stem, dot, suffix = written.rpartition("/")[2].rpartition(".")
        name = file.stem + (dot + suffix if stem == file.stem else "")
        names.append((file.parent.relative_to(root) / name).as_posix() if nested else name)
        found.append(_image_file(file, images) if images else None)
        size = annotation.find("size")
        sides = [None if size is None else size.findtext(side) for side in ("width", "height")]
        sizes.append([to_number(side or "") or 0 for side in sides])
        for position, element in enumerate(annotation.findall("object"), 1):
            rows.append((index, position, *_object(element, file, position)))
    image, line, classes, difficult, corners = zip(*rows, strict=True) if rows else [()] * 5
    label, class_names = number(classes)
    return Boxes(
        image=np.array(image),
        label=label,
        xyxy=np.array(corners),
        difficult=np.array(difficult),
        image_names=tuple(names),
        image_sizes=known_sizes(sizes),
        image_sources=tuple(files),
        image_files=tuple(found),
        class_names=class_names,
        sources=tuple(files),
        source=np.array(image),
        line=np.array(line),
        line_unit="object",
        format="voc",
    )


def _image_file(file: Path, images: dict[tuple[Path, str], Path]) -> Path | None:
    folders = (file.parent, file.parent.parent / "JPEGImages", file.parent.parent / "images")
    return next(filter(None, (images.get((folder, file.stem)) for folder in folders)), None)


def _parse(file: Path) -> ElementTree.Element:
    root = read_xml(file, MAX_SMALL_BYTES)
    if root.tag != "annotation":
        raise InputError(
            f"{file} starts with <{root.tag}>, and a VOC file with <annotation>. "
            "Export the labels as PASCAL VOC, COCO or YOLO, or move this file away."
        )
    return root


def _object(element: ElementTree.Element, file: Path, position: int) -> tuple[str, bool, list]:
    name = tidy(element.findtext("name") or "")
    box = element.find("bndbox")
    corners = [None if box is None else to_number(box.findtext(tag) or "") for tag in _CORNERS]
    difficult = to_flag(element.findtext("difficult"))
    if not name:
        cause = "<name> is missing or empty"
    elif None in corners:
        cause = f"<bndbox> needs a plain number in <{_CORNERS[corners.index(None)]}>"
    elif difficult is None:
        cause = "<difficult> must be 0 or 1"
    else:
        return name, difficult, corners
    raise InputError(f"{file}, object {position}: {cause}. Correct or remove the object.")
