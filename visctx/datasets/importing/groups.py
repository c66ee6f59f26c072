"""The groups of imported images: those that the user gives, and those that are found."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.frames import USERS_GROUP_COLUMNS
from visctx.formats.grouping.components import links_by_key
from visctx.formats.grouping.copies import make_thumbnails
from visctx.formats.grouping.find import NO_SEARCH, Grouping, find_groups
from visctx.formats.images import read_image
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.tables import locate_groups, read_groups

logger = logging.getLogger(__name__)


def group_imported_images(
    boxes: Boxes, groups: Path | str | None, *, source: Path, is_study: bool, jobs: int | None
) -> tuple[Boxes, Grouping]:
    """Set `image_groups`, and keep the names that the user gave in the column `group_name`.

    A study's design says what is new, so nothing is searched there.
    """
    search = groups is None or str(groups).lower() != NO_SEARCH or Path(groups).is_file()
    boxes = boxes.with_images(np.unique(boxes.image))
    files, columns = [file for file in boxes.image_files if file], boxes.image_columns
    own_groups = next(
        (columns[name] for name in USERS_GROUP_COLUMNS if name in columns and search), None
    )
    if not (groups and search):
        given = None
    elif str(groups).lower() in columns and not Path(groups).exists():
        given = columns[str(groups).lower()]
    else:
        given = _groups_from_table(*locate_groups(groups, source), files)

    images = boxes.image.tolist()
    known = {"identical files": links_by_key(boxes.columns["digest"], images)}
    if "item" in boxes.columns and (search or is_study):
        known["views of one item"] = links_by_key(boxes.columns["item"], images)
    if is_study and own_groups is not None:
        known["members of the same group"] = links_by_key(own_groups)
    search = search and not is_study
    grouping = find_groups(
        boxes,
        known=known,
        given=given,
        thumbnails=make_thumbnails(read_image, files, jobs) if search else None,
        search=search,
        jobs=jobs,
    )
    if not is_study:
        logger.info(grouping.describe())
    names = own_groups if given is None else given
    if names is not None and not is_study:
        boxes = replace(boxes, image_columns={**columns, "group_name": names})
    return replace(boxes, image_groups=grouping.of_image), grouping


def _groups_from_table(path: Path, column: str, files: Sequence[Path]) -> np.ndarray:
    """Return each file's group, or the empty text where the table does not list it."""
    listed, distinct = read_groups(path, column), list(dict.fromkeys(files))
    index, found = ImageIndex([file.absolute().as_posix() for file in distinct]), {}
    for name, group in listed.items():
        if (k := index.find(name)) >= 0 and folders_agree(name, distinct[k].absolute()):
            found[distinct[k]] = group
    if not found:
        raise InputError(
            f"{path} names none of the images. It has {some(listed, 3)}; the images are "
            f"{some((file.name for file in distinct), 3)}."
        )
    if unlisted := [file.name for file in distinct if file not in found]:
        logger.warning(
            f"{path} does not list {some(unlisted, 3)}. Each is joined only to its copies."
        )
    return np.array([found.get(file, "") for file in files], dtype=object)
