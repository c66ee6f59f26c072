"""LabelMe (https://github.com/wkentaro/labelme): one JSON file of shapes per image."""

import base64
import io
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from visctx.annotations import shapes
from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats import drawings, notices, yolo
from visctx.formats.drawings import Mark, ShapeError
from visctx.formats.files import read_head
from visctx.formats.image_errors import DAMAGE, MAX_PIXELS
from visctx.formats.json_files import as_id, read_json
from visctx.formats.request import ReadRequest

FORMAT = "labelme"
_OWN_KEYS = re.compile(rb'"(?:shapes|imagePath|imageData)"\s*:')
_LEFT_OUT = {
    "point": "points",
    "points": "points",
    "line": "lines",
    "linestrip": "lines",
    "cuboid": "cuboids",
}
#: How many points each type of shape may have. X-AnyLabeling writes the same files, with
#: rectangles of four points and the types "rotation", "quadrilateral" and "cuboid".
_POINT_COUNTS = {
    "rectangle": (2, 4),
    "oriented_rectangle": (4,),
    "rotation": (4,),
    "circle": (2,),
    "mask": (2,),
}
_NOT_CLASSES = ("__ignore__", "_background_")  # LabelMe's converters reserve these labels


def is_annotation(file: Path) -> bool:
    return _sniffed_shapes(file) is not None


def find_files(request: ReadRequest) -> list[Path]:
    """A folder whose files have only flags, and no shapes, is left to be read as class folders."""
    files = [] if request.scored or request.is_data_yaml else request.files_with(".json")
    is_labelme = any(map(is_annotation, files[: request.SAMPLE]))
    return files if is_labelme and any(map(_sniffed_shapes, files)) else []


def _sniffed_shapes(file: Path) -> bool | None:
    """Return whether a file has any shape, or None if it is not LabelMe's."""
    if not _OWN_KEYS.search(read_head(file, 2**16)):
        return None
    try:
        content = read_json(file)
    except InputError:
        return True  # it is damaged, and reading will say how
    return bool(content["shapes"]) if isinstance(content, dict) and "shapes" in content else None


def read_labelme(files: Sequence[Path], request: ReadRequest) -> Boxes:
    drawn, written, others = drawings.Drawings(), [], []
    for file in files:
        content = read_json(file)
        if not (isinstance(content, dict) and {"shapes", "imagePath"} & content.keys()):
            others.append(file)
            continue
        if not isinstance(content.get("shapes"), list):
            raise InputError(f'{file}: "shapes" must be a list. Save the file again in LabelMe.')
        size = drawings.image_size(content.get("imageWidth"), content.get("imageHeight"))
        entries = enumerate(content["shapes"], 1)
        drawn.add_image(file, size, [_mark(entry, k, size, file) for k, entry in entries])
        written.append(_image_path(content.get("imagePath"), file))
    if others:
        notices.warn(f"JSON files that are not LabelMe's are passed over: {some(others, 3)}.")
    found = _image_files(drawn.sources, written)
    names = _image_names(drawn.sources, written, found)
    return drawn.to_boxes(request.path, names, image_files=tuple(found), format=FORMAT)


def embedded_image(file: Path) -> bytes | None:
    """Return the bytes of the image file that a LabelMe file holds, if it holds one."""
    try:
        return base64.b64decode(read_json(file).get("imageData") or "") or None
    except (ValueError, TypeError):
        raise InputError(
            f'{file}: "imageData" is not base64, and the image\'s file is missing. Restore the '
            "image, or give its folder with --images."
        ) from None


def _image_path(value: object, file: Path) -> Path:
    """Return `imagePath`, with either slash. Of another machine's path, only the name counts."""
    path = PureWindowsPath(value.strip() if isinstance(value, str) else "")
    # LabelMe's own tutorial has a file that holds its image, and names itself here.
    if path.name in ("", "..") or path.suffix.lower() == ".json":
        return Path(_stem(file))
    is_foreign = path.anchor and not drawings.first_file([Path(path.as_posix())])
    return Path(path.name if is_foreign else path.as_posix())


def _stem(file: Path) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def _image_files(files: Sequence[Path], written: Sequence[Path]) -> list[Path | None]:
    """Find each file's image. One that is named like the file overrules a stale `imagePath`."""
    found, stale = [], []
    for file, path, namesake in zip(files, written, yolo.find_images(files)[0], strict=True):
        named = drawings.first_file([file.parent / path])
        if namesake and path.stem.casefold() != namesake.stem.casefold():
            stale.append(f"{file} ({path.name})")
            named = None
        found.append(named or namesake or drawings.first_file([file.parent / path.name]))
    if stale:
        notices.warn(
            f'"imagePath" names another image in {some(stale, 3)}. The image that has the JSON '
            "file's own name is used, as when both were renamed."
        )
    return found


def _image_names(
    files: Sequence[Path], written: Sequence[Path], found: Sequence[Path | None]
) -> list[str]:
    """Name the images by their paths below the folder that all share.

    An image that was not found counts as lying beside its JSON file, since the folders of its
    `imagePath` may be another machine's. They are used only if names would otherwise repeat.
    """
    rows = list(zip(files, written, found, strict=True))
    repeats = Counter(file.parent / path.name for file, path, _ in rows)
    paths = [
        image or file.parent / (path if repeats[file.parent / path.name] > 1 else path.name)
        for file, path, image in rows
    ]
    parts = [Path(os.path.normpath(path.absolute())).parts for path in paths]
    levels = zip(*{own[:-1] for own in parts}, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return ["/".join(own[shared:]) for own in parts]


def _mark(entry: Any, position: int, size: tuple[int, int], file: Path) -> Mark:
    try:
        if not isinstance(entry, dict):
            raise ShapeError('a shape must be an object with "label" and "points"')
        shape = _shape(entry, size)
        label = "" if isinstance(shape, str) else drawings.class_name(entry.get("label"))
    except ShapeError as error:
        raise drawings.refusal(f"{file}, shape {position}", error) from None
    shape = f"shapes labelled {label}" if label in _NOT_CLASSES else shape
    return Mark(position=position, label=label, group=as_id(entry.get("group_id")), shape=shape)


def _shape(entry: dict[str, Any], size: tuple[int, int]) -> shapes.Shape | str:
    kind = str(entry.get("shape_type") or "polygon")  # early releases drew only polygons
    if kind in _LEFT_OUT:
        return _LEFT_OUT[kind]
    points = drawings.to_points(entry.get("points"))
    if kind in ("polygon", "quadrilateral"):
        return drawings.polygon_through(points)
    if kind not in _POINT_COUNTS:
        known = ", ".join(["polygon", *_POINT_COUNTS])
        raise ShapeError(f'the "shape_type" {json.dumps(kind[:40])} is not one of {known}')
    if len(points) not in _POINT_COUNTS[kind]:
        wanted = " or ".join(map(str, _POINT_COUNTS[kind]))
        raise ShapeError(f"a {kind} needs {wanted} points, and this has {len(points)}")
    if kind == "rectangle":
        return shapes.rectangle(points)
    if kind == "circle":  # its centre, and a point on its edge
        return shapes.ellipse(points[0], np.full(2, np.linalg.norm(points[1] - points[0])))
    if kind == "mask":
        left, top = map(round, points.min(axis=0).tolist())
        return drawings.mask_at(_patch(entry.get("mask")), left, top, size)
    return shapes.polygon(points, is_box=True)


def _patch(encoded: Any) -> np.ndarray:
    """Decode a mask, a PNG file of the pixels in its box. Any value but 0 is the object."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ShapeError(f"the mask has more than {MAX_PIXELS:,} pixels")
            return np.asarray(image if len(image.getbands()) == 1 else image.convert("L")) != 0
    except (*DAMAGE, Image.DecompressionBombError):
        raise ShapeError('"mask" must be a PNG file in base64') from None
