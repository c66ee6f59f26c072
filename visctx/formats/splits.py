"""The split that a data set declares for each image: in data.yaml, in lists or by its folders."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import TEST, TRAIN, VALIDATION
from visctx.errors import InputError
from visctx.formats import yolo
from visctx.formats.files import read_text
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.registry import format_of

_NAMES = {
    **dict.fromkeys(("train", "training", "trainval"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_FOLDER_NAMES = {
    **_NAMES,
    **dict.fromkeys(("dev", "development", "validate"), VALIDATION),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), TEST),
}
_FILLER = re.compile(
    r"([^a-z]*(data|sets?|images?|imgs?|pics?|photos?|frames|files|samples|splits?|folder|dir))+"
    r"[^a-z]*$"
)
# An image that is listed twice goes to the earlier of these: "trainval" repeats "val".
_PRECEDENCE = (VALIDATION, TRAIN, TEST)
_LIST_FOLDERS = ("ImageSets/Main", "ImageSets", "")  # VOC, KITTI, Darknet
_INNER_FOLDERS = ("labels", "training")  # as in labels/val and training/label_2

_Stems = dict[Path, dict[int, str]]  # per folder, each image's number and its file's stem


def split_named(folder_name: str) -> str | None:
    """Return the split that ``Train``, ``val2017``, ``seg_test`` or ``TestImages`` stands for."""
    words = re.findall(r"[a-z]+", _FILLER.sub("", folder_name.lower()))
    return _FOLDER_NAMES.get("".join(words[-1:]))


def read_list(path: Path) -> list[str]:
    """Return the image names in a text file, one per line."""
    lines = (line.strip().strip('"') for line in read_text(path).splitlines())
    return [line for line in lines if line]


def declared_splits(boxes: Boxes) -> list[str]:
    """Return "train", "val", "test" or an empty string for each image.

    A data.yaml counts first, then the lists nearest to the label files, then names of folders.
    """
    splits = [""] * len(boxes.image_names)
    for split, images in _declarations(boxes):
        for image in images:
            splits[image] = splits[image] or split
    return [a or b for a, b in zip(splits, _by_folders(boxes.image_names), strict=True)]


def _by_folders(names: Sequence[str]) -> list[str]:
    """Return the split that each path's outermost folder names. Shared folders do not count."""
    paths = [name.replace("\\", "/").rpartition("/")[0] for name in names]
    folders = {path: path.split("/") for path in set(paths)}
    levels = zip(*folders.values(), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    named = {
        path: next(filter(None, map(split_named, own[shared:])), "")
        for path, own in folders.items()
    }
    return [named[path] for path in paths]


def _declarations(boxes: Boxes) -> Iterator[tuple[str, list[int]]]:
    """Yield splits and their images, in order of precedence."""
    if boxes.path is None or format_of(boxes).single_table:
        return
    by_folder: _Stems = defaultdict(dict)
    for image, files in enumerate(zip(boxes.image_sources, boxes.image_files, strict=True)):
        if file := files[0] or files[1]:
            by_folder[file.parent][image] = file.stem
    stems = {folder.resolve(): own for folder, own in by_folder.items()}

    config = yolo.find_config(boxes.path) if boxes.format == "yolo" else None
    entries = yolo.read_config(config)[1] if config else []
    for split, entry in _in_precedence([(_NAMES[key], entry) for key, entry in entries]):
        if entry.is_file():
            yield from _listed([(split, entry)], stems)
        else:
            both = entry.resolve(), yolo.label_folder(entry).resolve()
            inside = (folder for folder in stems if any(map(folder.is_relative_to, both)))
            yield split, [image for folder in inside for image in stems[folder]]

    scopes: dict[Path, _Stems] = defaultdict(dict)
    for folder, own in stems.items():
        for root in (folder, *folder.parents[: 1 + (folder.parent.name in _INNER_FOLDERS)]):
            scopes[root][folder] = own
    for root in sorted(scopes, key=lambda root: -len(root.parts)):
        # KITTI's test images have no labels, and the same names as its training images.
        skipped = TEST if boxes.format == "kitti" else None
        lists = [(split, file) for split, file in _lists_in(root) if split != skipped]
        if lists:
            yield from _listed(_in_precedence(lists), scopes[root])


def _in_precedence(entries: Sequence[tuple[str, Path]]) -> list[tuple[str, Path]]:
    return sorted(entries, key=lambda entry: _PRECEDENCE.index(entry[0]))


def _lists_in(root: Path) -> Iterator[tuple[str, Path]]:
    for folder in _LIST_FOLDERS:
        for file in sorted((root / folder).glob("[tTvV]*.[tT][xX][tT]")):
            if split := _NAMES.get(file.stem.lower().rstrip("0123456789")):
                yield split, file


def _listed(lists: Sequence[tuple[str, Path]], stems: _Stems) -> Iterator[tuple[str, list[int]]]:
    """Yield the images that each list names. It may name others too, or have outdated paths."""
    images = [image for own in stems.values() for image in own]
    paths = [folder / stem for folder, own in stems.items() for stem in own.values()]
    index = ImageIndex([path.as_posix() for path in paths])
    for split, file in lists:
        found = []
        for name in read_list(file):
            with suppress(InputError):  # a name that fits several images declares nothing
                if (k := index.find(name)) >= 0 and folders_agree(name, paths[k]):
                    found.append(images[k])
        yield split, found
