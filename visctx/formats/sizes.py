"""Image sizes for annotations that lack them, from the image files or from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes, known_sizes
from visctx.errors import InputError, some
from visctx.formats.frames import FrameIndex, separate_frames
from visctx.formats.images import list_images, read_header
from visctx.formats.tables import read_table

Sizes = Mapping[str, Sequence[float]] | str | Path
#: Images' names, their sizes, and the columns that tell frames of one name apart.
_Listing = tuple[list[str], np.ndarray, dict[str, np.ndarray]]


def with_sizes(boxes: Boxes, images: str | Path | None = None, sizes: Sizes | None = None) -> Boxes:
    """Fill in image sizes, and add the listed images that have no label file.

    Parameters
    ----------
    images
        A folder of images. Without it or `sizes`, relative boxes use the images that their
        reader found.
    sizes
        A CSV file with the columns image, width and height, or a mapping from name to both.
    """
    if images is not None and sizes is not None:
        raise InputError("Give either --images or --sizes, not both.")
    if images is None and sizes is None:
        if not (boxes.relative and any(boxes.image_files)):
            return boxes
        found = [read_header(file)[:2] if file else (0, 0) for file in boxes.image_files]
        return replace(boxes, image_sizes=known_sizes(found))

    names, values, columns = _measure(Path(images)) if images is not None else _listed(sizes or {})
    index = FrameIndex(boxes).find_all(names, columns)
    if boxes.image_names and not (index >= 0).any():
        origin = "sizes" if isinstance(sizes, Mapping) else images or sizes
        raise InputError(
            f"{origin} has none of the annotated images ({some(boxes.image_names)}). "
            f"It has {some(names) or 'no images'}."
        )
    known = boxes.image_sizes.copy()
    known[index[index >= 0]] = values[index >= 0]
    clash = np.flatnonzero((index >= 0) & (known[index] != values).any(axis=1))
    if len(clash):
        both = some(names[i] for i in np.flatnonzero(index == index[clash[0]]))
        raise InputError(f"{both} give one image different sizes. Keep only the annotated one.")
    # COCO lists all its images, so any other image belongs to another split.
    new = np.flatnonzero(index < 0) if boxes.image_ids is None else index[:0]
    files = np.array([*boxes.image_files, *[None] * len(new)], dtype=object)
    if images is not None:
        listed = np.array([Path(images, name) for name in names], dtype=object)
        files[index[index >= 0]], files[len(known) :] = listed[index >= 0], listed[new]
    groups, unknown = boxes.image_groups, np.full(len(names), "", dtype=object)
    return replace(
        boxes,
        image_groups=None if groups is None else np.array([*groups, *[None] * len(new)]),
        image_columns={
            name: np.append(own, columns.get(name, unknown)[new])
            for name, own in boxes.image_columns.items()
        },
        image_names=boxes.image_names + tuple(names[i] for i in new),
        image_sizes=np.vstack([known, values[new]]),
        image_sources=boxes.image_sources + (None,) * len(new),
        image_files=tuple(files),
    )


def _measure(folder: Path) -> _Listing:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the images.")
    files = list_images(folder)
    names = [file.relative_to(folder).as_posix() for file in files]
    return names, known_sizes([read_header(file)[:2] for file in files]), {}


def _listed(sizes: Sizes) -> _Listing:
    columns: dict[str, np.ndarray] = {}
    if isinstance(sizes, Mapping):
        names, values = [str(name) for name in sizes], known_sizes(list(sizes.values()))
        places = [f"sizes[{name!r}]" for name in names]
    else:
        aliases = {side: (side[0], f"image_{side}", f"img_{side}") for side in ("width", "height")}
        table = read_table(Path(sizes), ["image", *aliases], aliases)
        image, distinct, of_image = separate_frames(
            table.text("image"), table.group_columns(), table.place
        )
        names, places = [distinct[i] for i in image], [table.place(i) for i in range(len(table))]
        columns = {name: cells[image] for name, cells in of_image.items()}
        values = known_sizes(np.column_stack([table.numbers(side) for side in aliases]))
    if np.isnan(values).any():
        raise InputError(f"{places[np.isnan(values[:, 0]).argmax()]}: sizes must be above 0.")
    return names, values, columns
