"""CVAT for images 1.1: one XML file with an ``<image>`` element per image.

See https://docs.cvat.ai/docs/other/xml_format.
"""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from visctx.annotations import shapes
from visctx.annotations.boxes import MAX_COORDINATE, Boxes
from visctx.errors import InputError
from visctx.formats import drawings
from visctx.formats.drawings import Mark, ShapeError
from visctx.formats.image_errors import MAX_PIXELS
from visctx.formats.request import ReadRequest
from visctx.formats.tables import to_number
from visctx.formats.xml_files import first_tag, read_xml

FORMAT = "cvat"
MAX_BYTES = 2**29
_LEFT_OUT = {
    "points": "points",
    "polyline": "lines",
    "skeleton": "skeletons",
    "cuboid": "cuboids",
    "tag": "tags",
}
_EXPORT = 'In CVAT, export the task or project in the format "CVAT for images 1.1"'


def is_export(file: Path) -> bool:
    return first_tag(file) == "annotations"


def find_files(request: ReadRequest) -> list[Path]:
    files = [] if request.scored or request.is_data_yaml else request.files_with(".xml")
    return list(filter(is_export, files)) if any(map(is_export, files[: request.SAMPLE])) else []


def read_cvat(files: Sequence[Path], request: ReadRequest) -> Boxes:
    """Read one export or several. An image's name starts with whatever folders tell them apart."""
    drawn, names, found, videos = drawings.Drawings(), [], [], []
    nested = len({file.parent for file in files}) > 1
    for file in files:
        root, positions = read_xml(file, MAX_BYTES), count(1)
        images, video_of_task = _images(root, file), _video_tasks(root)
        has_subsets = len({image.get("subset") for image in images}) > 1
        folder = file.parent.relative_to(request.contents[0]).as_posix() if nested else ""
        for image in images:
            name, subset = image.get("name", "").replace("\\", "/"), image.get("subset", "")
            size = drawings.image_size(image.get("width"), image.get("height"))
            marks = [_mark(element, next(positions), size, file, name) for element in image]
            drawn.add_image(file, size, marks)
            names.append("/".join(filter(None, [folder, subset if has_subsets else "", name])))
            found.append(_image_file(file.parent, subset, name))
            videos.append(video_of_task.get(image.get("task_id"), ""))
    columns = {"video": videos} if len(set(videos)) > 1 else {}
    return drawn.to_boxes(
        request.path, names, image_files=tuple(found), image_columns=columns, format=FORMAT
    )


def _images(root: Element, file: Path) -> list[Element]:
    if root.find("track") is not None:
        raise InputError(
            f'{file} is in the format "CVAT for video", whose tracks are not read. {_EXPORT}, '
            'which lists the shapes of each frame. "Save images" adds the frames themselves.'
        )
    images = root.findall("image")
    if not images:
        raise InputError(f"{file} has no <image> elements. {_EXPORT}.")
    for position, image in enumerate(images, 1):
        if not image.get("name", "").strip():
            raise InputError(f'{file}, image {position}: "name" is missing or empty. {_EXPORT}.')
    return images


def _video_tasks(root: Element) -> dict[str | None, str]:
    """Name the tasks that are videos, by id. The images of a lone task give no id."""
    tasks = {task.findtext("id"): task for task in root.iterfind("meta/project/tasks/task")}
    if (lone := root.find("meta/task")) is not None:
        tasks[None] = lone
    return {
        key: (task.findtext("name") or task.findtext("id") or "").strip()
        for key, task in tasks.items()
        if task.findtext("mode") == "interpolation"
    }


def _image_file(folder: Path, subset: str, name: str) -> Path | None:
    """Look where an export keeps its images, and beside the XML file."""
    return drawings.first_file([folder / "images" / subset / name, folder / name])


def _mark(element: Element, position: int, size: tuple[int, int], file: Path, image: str) -> Mark:
    group = element.get("group_id", "").strip()
    try:
        shape = _shape(element, size)
        label = "" if isinstance(shape, str) else drawings.class_name(element.get("label"))
    except ShapeError as error:
        place = f"{file}, shape {position} (<{element.tag}> in {image})"
        raise drawings.refusal(place, error) from None
    # CVAT's group 0 holds the shapes that are in no group.
    return Mark(
        position=position, label=label, group=None if group in ("", "0") else group, shape=shape
    )


def _shape(element: Element, size: tuple[int, int]) -> shapes.Shape | str:
    if element.tag in _LEFT_OUT:
        return _LEFT_OUT[element.tag]
    if element.get("outside") == "1":
        return "shapes marked as outside"
    degrees = _numbers(element, "rotation")[0] if element.get("rotation") else 0.0
    match element.tag:
        case "box":
            corners = _numbers(element, "xtl", "ytl", "xbr", "ybr").reshape(2, 2)
            return shapes.rectangle(corners, degrees)
        case "ellipse":
            centre, radii = _numbers(element, "cx", "cy"), _numbers(element, "rx", "ry")
            return shapes.ellipse(centre, radii, degrees)
        case "polygon":
            pairs = element.get("points", "").strip().removesuffix(";").split(";")
            return drawings.polygon_through(drawings.to_points([p.split(",") for p in pairs]))
        case "mask":
            left, top = map(round, _numbers(element, "left", "top").tolist())
            return drawings.mask_at(_patch(element), left, top, size)
    raise ShapeError("this is not a box, polygon, ellipse or mask, nor another of CVAT's shapes")


def _numbers(element: Element, *keys: str) -> np.ndarray:
    values = [to_number(element.get(key, "")) for key in keys]
    for key, value in zip(keys, values, strict=True):
        if value is None or abs(value) > MAX_COORDINATE:
            raise ShapeError(
                f'"{key}" must be a plain number, and is "{element.get(key, "")[:20]}"'
            )
    return np.array(values, dtype=np.float64)


def _patch(element: Element) -> np.ndarray:
    """Decode a mask. Its runs go along the rows of its own box, and start with the background."""
    width, height = map(round, _numbers(element, "width", "height").tolist())
    try:
        runs = [int(run) for run in element.get("rle", "").split(",")]
    except ValueError:
        raise ShapeError('"rle" must be whole numbers with commas between them') from None
    if sum(runs) == (width + 1) * (height + 1):  # early releases wrote each side one pixel short
        width, height = width + 1, height + 1
    if min(width, height, *runs) < 0 or sum(runs) != width * height:
        raise ShapeError(f'the runs in "rle" do not fill the mask\'s {width} x {height} pixels')
    if sum(runs) > MAX_PIXELS:
        raise ShapeError(f"the mask has more than {MAX_PIXELS:,} pixels")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
