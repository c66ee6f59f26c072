"""Matching the paths in MegaDetector's output with image files on this machine.

Every camera numbers its images alike, often in folders of one name such as ``100RECNX``. So a file
must end with all of a written path, except for folders that all the written paths start with.
"""

import logging
import os
import unicodedata
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.images import list_images

logger = logging.getLogger(__name__)

_Parts = tuple[str, ...]


def match_files(boxes: Boxes, files: Sequence[Path]) -> dict[int, Path]:
    """Return the file of each image of `boxes` that is among `files`, in the order of `files`."""
    unmatched = {Path(os.path.normpath(file.absolute())): file for file in files}
    position = {file: index for index, file in enumerate(files)}
    found: dict[int, Path] = {}
    for absolute in (False, True):
        images = [k for k, name in enumerate(boxes.image_names) if _is_absolute(name) == absolute]
        if not (images and unmatched):
            continue
        for image, paths in _match_ends(boxes, images, list(unmatched), absolute=absolute).items():
            if len(paths) > 1:
                raise InputError(
                    f"{some((unmatched[path] for path in paths), 3)} all fit the image "
                    f"{boxes.image_names[image]} of {boxes.origin}. Give only the folder that "
                    "MegaDetector ran on, or run it on the folder above."
                )
            found[image] = unmatched.pop(paths[0])
    return dict(sorted(found.items(), key=lambda item: position[item[1]]))


def find_files(boxes: Boxes, root: Path, *, here_first: bool) -> dict[int, Path]:
    """Find below `root` the file of each image that has boxes.

    With `here_first`, an absolute path that exists on this machine is taken as it is.
    """
    names = {image: boxes.image_names[image] for image in np.unique(boxes.image).tolist()}
    found = {
        image: root / name
        for image, name in names.items()
        if (here_first or not _is_absolute(name)) and (root / name).is_file()
    }
    if len(found) < len(names):
        found = match_files(boxes, list_images(root)) | found
    if missing := [name for image, name in names.items() if image not in found]:
        raise InputError(
            f"{boxes.origin}: the image {missing[0]} is not in {root} ({len(missing):,} missing in "
            "all). Give the folder that MegaDetector ran on with --images, or restore them."
        )
    return {image: found[image] for image in names}


def shared_depth(paths: Sequence[_Parts]) -> int:
    """Count the parts that all of these paths start with."""
    return len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))))


def _match_ends(
    boxes: Boxes, images: list[int], paths: list[Path], *, absolute: bool
) -> dict[int, list[Path]]:
    """Return the paths that fit each image, once as few shared folders as possible are dropped."""
    written = [_parts(boxes.image_names[image]) for image in images]
    actual = [_parts(path.as_posix()) for path in paths]
    droppable = shared_depth([parts[:-1] for parts in written])
    if not absolute:  # the only folder of a relative path may be all that tells the camera
        droppable = min(droppable, max(min(map(len, written)) - 2, 0))
    fitting: dict[int, list[Path]] = {}
    for dropped in range(droppable + 1):
        by_end = {parts[dropped:]: image for parts, image in zip(written, images, strict=True)}
        for path, parts in zip(paths, actual, strict=True):
            ends = (parts[start:] for start in range(len(parts)))
            if longest := next((end for end in ends if end in by_end), None):
                fitting.setdefault(by_end[longest], []).append(path)
        if fitting and dropped:
            image, (path, *_) = next(iter(fitting.items()))
            logger.warning(
                f"The paths in {boxes.origin} start in another folder. {boxes.image_names[image]} "
                f"is taken to be {path}, and the others likewise."
            )
        if fitting:
            break
    return fitting


def _is_absolute(name: str) -> bool:
    """Whether a path is absolute on any operating system."""
    return bool(PureWindowsPath(name).root)


def _parts(name: str) -> _Parts:
    parts = unicodedata.normalize("NFC", name).casefold().split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))
