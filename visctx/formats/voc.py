"""PASCAL VOC annotations: one XML file per image."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml import ElementTree as GuardedTree

from visctx.annotations.boxes import Boxes, known_sizes, number
from visctx.errors import InputError
from visctx.formats.files import IMAGE_SUFFIXES, MAX_SMALL_BYTES, read_bytes
from visctx.formats.names import tidy
from visctx.formats.tables import to_flag, to_number

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(files: Sequence[Path], root: Path, others: Sequence[Path] = ()) -> Boxes:
    """Read XML `files` below `root`. Pictures are looked for among the `others` there.

    An image is named after its XML file, as in the VOC development kit: the ``<filename>``
    inside goes stale when files are renamed, so it gives only the suffix.
    """
    pictures = {(f.parent, f.stem): f for f in others if f.suffix.lower() in IMAGE_SUFFIXES}
    rows, names, sizes, found = [], [], [], []
    nested = len({file.parent for file in files}) > 1
    for index, file in enumerate(files):
        annotation = _parse(file)
        written = (annotation.findtext("filename") or "").strip().replace("\\", "/")
        stem, dot, suffix = written.rpartition("/")[2].rpartition(".")
        name = file.stem + (dot + suffix if stem == file.stem else "")
        names.append((file.parent.relative_to(root) / name).as_posix() if nested else name)
        found.append(_picture(file, pictures) if pictures else None)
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
        format="voc",
    )


def _picture(file: Path, pictures: dict[tuple[Path, str], Path]) -> Path | None:
    folders = (file.parent, file.parent.parent / "JPEGImages", file.parent.parent / "images")
    return next(filter(None, (pictures.get((folder, file.stem)) for folder in folders)), None)


def _parse(file: Path) -> ElementTree.Element:
    data = read_bytes(file, MAX_SMALL_BYTES).lstrip()
    # Entities need a "<!" declaration. Without one, the C parser is as safe and far faster.
    plain = b"<!" not in data and b"\0" not in data
    try:
        root = ElementTree.fromstring(data) if plain else GuardedTree.fromstring(data)
    except DefusedXmlException:
        raise InputError(
            f"{file} declares XML entities, which are not read. Remove them."
        ) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{file} is not valid UTF-8 XML ({error}). Export it again.") from None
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
