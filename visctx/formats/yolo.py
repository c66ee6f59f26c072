"""What surrounds YOLO labels: data.yaml, names files, and the twin folder of pictures."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from visctx.errors import InputError, some
from visctx.formats.boxes import Boxes
from visctx.formats.files import IMAGE_SUFFIXES, MAX_SMALL_BYTES, is_hidden, read_text, walk
from visctx.formats.names import same_stem, tidy

YAML_SUFFIXES = (".yaml", ".yml")
PICTURE_FOLDERS = {"labels": "images", "label_2": "image_2"}  # by label folder: YOLO, KITTI
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_MAX_YAML_BYTES = 2**20
_LEVELS_UP = 2  # from labels/val to the root of a data set


@dataclass(frozen=True)
class ClassList:
    """The class that each number of a label file stands for."""

    path: Path
    names: dict[str, str]
    keypoints: int = 0  # how many numbers after a line's box are keypoints, and not a polygon


def read_names(path: Path) -> ClassList:
    """Read `names` from a data.yaml, or a text file with one name per line."""
    listed: Any
    if path.suffix.lower() in YAML_SUFFIXES:
        config = _load_yaml(path)
        listed = config.get("names") or [str(k) for k in range(_count(path, config, "nc"))]
    else:
        config, listed = {}, read_text(path, MAX_SMALL_BYTES).rstrip().splitlines()
    pairs = enumerate(listed) if isinstance(listed, list) else None
    names = dict(pairs) if pairs else listed
    if not names or not isinstance(names, dict):
        raise InputError(f'{path} lists no class names. Give "names", or one name per line.')
    for key, name in names.items():
        if not str(key).isdecimal() or not isinstance(name, str) or not name.strip():
            raise InputError(f"{path}: class {key} needs a whole number and a name. Correct it.")
    cleaned = {str(k): tidy(name) for k, name in names.items()}
    return ClassList(path, cleaned, _count(path, config, "kpt_shape"))


def _count(path: Path, config: dict[str, Any], key: str) -> int:
    """A number, or the product of a list of numbers. It is 0 if the key is absent."""
    given = config.get(key) or "0"
    factors = given if isinstance(given, list) else [given]
    if not all(isinstance(text, str) and re.fullmatch("[0-9]{1,4}", text) for text in factors):
        raise InputError(f'{path}: "{key}" takes whole numbers below 10,000. Correct it.')
    return math.prod(map(int, factors))


def find_names(folder: Path) -> ClassList | None:
    """Read the nearest names file in `folder` or the two folders above it."""
    folder = folder.resolve()
    for level in [folder, *folder.parents][: _LEVELS_UP + 1]:
        try:
            files = sorted(level.iterdir())
        except PermissionError:
            break
        lists = [read_names(file) for file in files if lists_names(file)]
        if any(other.names != lists[0].names for other in lists):
            raise InputError(
                f"{level} has names files that differ: {some(n.path.name for n in lists)}. "
                "Choose one with --names."
            )
        if lists:
            return max(lists, key=lambda found: found.keypoints)
    return None


def find_config(source: Path) -> Path | None:
    """The data.yaml that was read, or the only one that describes the folder that was read."""
    if source.suffix.lower() in YAML_SUFFIXES:
        return source
    files = source.iterdir() if source.is_dir() else ()
    configs = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and lists_names(file)]
    return configs[0] if len(configs) == 1 else None


def dataset_root(yaml_file: Path) -> Path:
    """Return the folder that a data.yaml describes: its `path` if that exists, else its own."""
    root = yaml_file.parent / str(_load_yaml(yaml_file).get("path") or "")
    return root if _exists(root) else yaml_file.parent


def dataset_files(yaml_file: Path) -> tuple[Path, list[Path]]:
    """The root of the data set that a data.yaml describes, and the files in it."""
    root = dataset_root(yaml_file)
    entries = [entry for _, entry in split_entries(yaml_file) if not entry.is_file()]
    base = os.path.normpath(root.absolute())
    if all(Path(os.path.normpath(entry.absolute())).is_relative_to(base) for entry in entries):
        return root, walk(root)
    folders = {folder.resolve() for entry in entries for folder in (entry, label_folder(entry))}
    files = dict.fromkeys(file for folder in sorted(folders) for file in walk(folder))
    one_drive = len({folder.anchor for folder in folders}) == 1
    return Path(os.path.commonpath(folders) if one_drive else ""), list(files)


def split_entries(yaml_file: Path) -> list[tuple[str, Path]]:
    """The folders of pictures, and the lists of them, that a data.yaml gives under each key."""
    config, root, entries = _load_yaml(yaml_file), dataset_root(yaml_file), []
    for key in ("train", "val", "validation", "test"):
        given = config.get(key) or []
        for text in given if isinstance(given, list) else [given]:
            # Roboflow writes "../train/images" for a folder beside the file.
            written = str(text).replace("\\", "/")
            places = (root / written.removeprefix("../"), root / written)
            found = (place for place in places if _exists(place) or _exists(label_folder(place)))
            entries += [(key, place) for place in islice(found, 1)]
    return entries


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this never raises for a path from another machine."""
    return os.path.exists(path)  # noqa: PTH110


def label_folder(pictures: Path) -> Path:
    """Where the labels of a folder of pictures lie, unless they lie beside them."""
    return _twin(pictures, {"images": "labels"}) or pictures


def numbers_of_results(results: Boxes) -> tuple[str, ...] | None:
    """The YOLO class of each category of Ultralytics' ``predictions.json``; None for other files.

    It counts categories from 1, or on COCO itself uses COCO's ids. Its mark is a file name beside
    an image id that repeats the name's stem.
    """
    ids = results.class_ids or ()
    images = zip(results.image_names, results.image_ids or (), strict=False)
    marked = all(name != key and same_stem(name, key) for name, key in images)
    numbered = ids == results.class_names and all(re.fullmatch("[1-9][0-9]{0,8}", k) for k in ids)
    if not (results.format == "coco" and results.score is not None and marked and numbered):
        return None
    numbers = [int(key) for key in ids]
    if set(numbers) <= set(_COCO_IDS) and max(numbers, default=0) > len(_COCO_IDS):
        return tuple(str(_COCO_IDS.index(number)) for number in numbers)
    return tuple(str(number - 1) for number in numbers)


def find_pictures(labels: Sequence[Path]) -> tuple[list[Path | None], list[Path]]:
    """Return each label file's picture, and the pictures among those that have no label file.

    Pictures lie beside their labels, or where ``images`` replaces the last ``labels`` of the path.
    """
    pictures: dict[tuple[Path, str], Path] = {}
    for folder in dict.fromkeys(label.parent for label in labels):
        for place in filter(None, (folder, _twin(folder, PICTURE_FOLDERS))):
            for file in sorted(place.iterdir()) if place.is_dir() else ():
                if file.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(file.name):
                    pictures.setdefault((folder, unicodedata.normalize("NFC", file.stem)), file)
    keys = [(label.parent, unicodedata.normalize("NFC", label.stem)) for label in labels]
    return [pictures.pop(key, None) for key in keys], list(pictures.values())


def _twin(folder: Path, twins: dict[str, str]) -> Path | None:
    """The path in which the last part that has a twin is replaced by it."""
    parts = folder.absolute().parts
    last = max((i for i, part in enumerate(parts) if part in twins), default=None)
    return None if last is None else Path(*parts[:last], twins[parts[last]], *parts[last + 1 :])


def lists_names(file: Path) -> bool:
    name = file.name.lower()
    if is_hidden(name):
        return False
    if not name.endswith(YAML_SUFFIXES):
        return name.endswith((".names", ".labels")) or name == "classes.txt"
    try:
        return "names" in _load_yaml(file)
    except (InputError, OSError):
        return file.stem.lower() in ("data", "dataset")  # any other file is someone else's


def _load_yaml(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # BaseLoader builds only text, lists and mappings, so a class named "no" stays text.
        config = yaml.load(read_text(path, _MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not valid YAML ({cause}). Correct it.") from None
    if not isinstance(config, dict):
        raise InputError(f'{path} is not a data.yaml, which has the key "names".')
    return config
