"""The groups of a detector's images: those that the user gives, and those that are found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.grouping.adjacent import adjacent_frame_links
from visctx.formats.grouping.components import NO_LINKS, links_by_key
from visctx.formats.grouping.find import NO_SEARCH, find_groups
from visctx.formats.grouping.named import ENOUGH_GROUPS
from visctx.formats.images import file_digest, read_image
from visctx.formats.tables import group_of_each, locate_groups, read_group_table

if TYPE_CHECKING:
    from visctx.formats.grouping.thumbnails import Thumbnail
    from visctx.formats.joining.join import ImageFinder

Groups = Mapping[str, object] | str | Path

_FEWEST_FOR_A_TEST = 4  # three groups have six orders, so no p-value could fall below 1/6


def group_scored_images(
    truth: Boxes,
    detections: Boxes,
    groups: Groups | None,
    find_images: "ImageFinder",
    jobs: int | None,
) -> Boxes:
    """Number `image_groups` in the order of the images. They stay None if each stands alone."""
    search = not _is_word(groups, NO_SEARCH)
    given = _given_groups(truth, groups, find_images) if search else None
    grouping = find_groups(
        _with_folders(truth),
        known={} if search else {"identical files": _identical_files(truth.image_files)},
        given=given,
        thumbnails=_thumbnails(truth.image_files, jobs) if search else None,
        search=search,
        adjacent_frames=partial(adjacent_frame_links, truth, detections),
        jobs=jobs,
    )
    if len(grouping) == len(truth.image_names) and given is None:
        return replace(truth, image_groups=None)
    notices.note(grouping.describe())
    if len(grouping) < _FEWEST_FOR_A_TEST and given is None and search:
        notices.warn(
            "So few groups cannot show that context helps. If these images are independent, "
            "give --groups none."
        )
    return replace(truth, image_groups=number(grouping.of_image.tolist())[0])


def _is_word(groups: Groups | None, word: str) -> bool:
    """Whether `groups` is this word, and not a file of that name."""
    is_text = isinstance(groups, str | Path)
    return is_text and str(groups).lower() == word and not Path(str(groups)).is_file()


def _given_groups(
    truth: Boxes, groups: Groups | None, find_images: "ImageFinder"
) -> np.ndarray | None:
    """Return the names from `groups`, or else from the table's own `image_groups`."""
    names: list[object]
    if groups is None:
        if truth.image_groups is None:
            return None
        names = truth.image_groups.tolist()
    elif column := next((name for name in truth.image_columns if _is_word(groups, name)), None):
        names = [name or None for name in truth.image_columns[column]]
    else:
        by_image = _listed_groups(groups, truth.path, find_images)
        names = [by_image.get(image) for image in range(len(truth.image_names))]
    origin = groups if isinstance(groups, str | Path) else "groups"
    if missing := [truth.image_names[i] for i, name in enumerate(names) if name is None]:
        raise InputError(f"{origin} gives no group for {some(missing)}. List every image.")
    numbers, distinct = number(names)
    if len(distinct) < 2:
        raise InputError(f"{origin} puts every image in one group. At least two are needed.")
    return numbers.astype(str)


def _listed_groups(
    groups: Groups, source: Path | None, find_images: "ImageFinder"
) -> dict[int, str]:
    """Return the group of each scored image that a mapping or a CSV file lists."""
    if isinstance(groups, Mapping):
        images = find_images([str(name) for name in groups]).tolist()
        return dict(zip(images, map(str, groups.values()), strict=True))
    table, names = read_group_table(*locate_groups(groups, source))
    image = find_images(table.text("image"), table.group_columns())
    scored = image >= 0
    return group_of_each(image[scored].tolist(), [*compress(names, scored)], table.select(scored))


def _with_folders(truth: Boxes) -> Boxes:
    """Take folders for videos or places, unless they are few enough to be splits or conditions."""
    folders = [name.replace("\\", "/").rpartition("/")[0] for name in truth.image_names]
    if truth.image_columns or len(set(folders)) < ENOUGH_GROUPS:
        return truth
    return replace(truth, image_columns={"folder": np.array(folders, dtype=object)})


def _thumbnails(files: Sequence[Path | None], jobs: int | None) -> "list[Thumbnail | None]":
    """Shrink the images that are at hand. A blank one only stands for a size, and gives None."""
    distinct = [file for file in dict.fromkeys(files) if file]
    if not distinct:
        return []
    from visctx.formats.grouping.copies import make_thumbnails

    made = zip(distinct, make_thumbnails(read_image, distinct, jobs), strict=True)
    of_file = {file: thumbnail for file, thumbnail in made if not thumbnail.is_blank()}
    return [of_file.get(file) if file else None for file in files]


def _identical_files(files: Sequence[Path | None]) -> np.ndarray:
    """Link identical files. Their thumbnails tell those that are blank, which stay apart."""
    links = links_by_key(file_digest(file) if file else "" for file in files)
    if not len(links):
        return NO_LINKS
    shown = _thumbnails([files[first] for first in links[:, 0]], jobs=None)
    return links[[thumbnail is not None for thumbnail in shown]]
