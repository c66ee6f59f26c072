"""What surrounds YOLO labels: data.yaml, names files, and the twin folder of pictures."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from visctx.errors import InputError, some
from visctx.formats.files import IMAGE_SUFFIXES, MAX_SMALL_BYTES, is_hidden, read_text
from visctx.formats.names import tidy

YAML_SUFFIXES = (".yaml", ".yml")
_MAX_YAML_BYTES = 2**20
_LEVELS_UP = 2  # from labels/val to the root of a data set


@dataclass(frozen=True)
class ClassList:
    """The class that each number of a label file stands for."""

    path: Path
    names: dict[str, str]
    keypoints: bool = False  # a line's numbers after the box are keypoints, not a polygon


def read_names(path: Path) -> ClassList:
    """Read `names` from a data.yaml, or a text file with one name per line."""
    config = _load_yaml(path) if path.suffix.lower() in YAML_SUFFIXES else None
    listed: Any = (
        read_text(path, MAX_SMALL_BYTES).rstrip().splitlines()
        if config is None
        else config.get("names")
    )
    pairs = enumerate(listed) if isinstance(listed, list) else None
    names = dict(pairs) if pairs else listed
    if not names or not isinstance(names, dict):
        raise InputError(f'{path} lists no class names. Give "names", or one name per line.')
    for key, name in names.items():
        if not str(key).isdecimal() or not isinstance(name, str) or not name.strip():
            raise InputError(f"{path}: class {key} needs a whole number and a name. Correct it.")
    cleaned = {str(k): tidy(name) for k, name in names.items()}
    return ClassList(path, cleaned, "kpt_shape" in (config or {}))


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


def dataset_root(yaml_file: Path) -> Path:
    """Return the folder that a data.yaml describes: its `path` if that exists, else its own."""
    root = yaml_file.parent / str(_load_yaml(yaml_file).get("path") or "")
    return root if root.is_dir() else yaml_file.parent


def find_pictures(labels: Sequence[Path]) -> tuple[list[Path | None], list[Path]]:
    """Return each label file's picture, and the pictures among those that have no label file.

    Pictures lie beside their labels, or where ``images`` replaces the last ``labels`` of the path.
    """
    pictures: dict[tuple[Path, str], Path] = {}
    for folder in dict.fromkeys(label.parent for label in labels):
        for place in (folder, *_twins(folder)):
            for file in sorted(place.iterdir()) if place.is_dir() else ():
                if file.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(file.name):
                    pictures.setdefault((folder, unicodedata.normalize("NFC", file.stem)), file)
    keys = [(label.parent, unicodedata.normalize("NFC", label.stem)) for label in labels]
    return [pictures.pop(key, None) for key in keys], list(pictures.values())


def _twins(folder: Path) -> list[Path]:
    parts = folder.absolute().parts
    twins = {"labels": "images", "label_2": "image_2"}  # YOLO, KITTI
    last = max((i for i, part in enumerate(parts) if part in twins), default=None)
    return [] if last is None else [Path(*parts[:last], twins[parts[last]], *parts[last + 1 :])]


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
