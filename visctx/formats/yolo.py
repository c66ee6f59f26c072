"""Where a YOLO data set keeps things: the folders of its data.yaml, and each label's image."""

import os
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from visctx.formats.class_lists import YAML_SUFFIXES, lists_names, load_yaml
from visctx.formats.files import IMAGE_SUFFIXES, is_hidden, walk

IMAGE_FOLDERS = {"labels": "images", "label_2": "image_2"}  # by label folder: YOLO, KITTI


def find_config(source: Path) -> Path | None:
    """Return the data.yaml that was read, or the only one in the folder that was read."""
    if source.suffix.lower() in YAML_SUFFIXES:
        return source
    files = source.iterdir() if source.is_dir() else ()
    configs = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and lists_names(file)]
    return configs[0] if len(configs) == 1 else None


def dataset_files(yaml_file: Path) -> tuple[Path, list[Path]]:
    """Return the root of the data set that a data.yaml describes, and the files in it."""
    root, declared = read_config(yaml_file)
    entries = [entry for _, entry in declared if not entry.is_file()]
    base = os.path.normpath(root.absolute())
    if all(Path(os.path.normpath(entry.absolute())).is_relative_to(base) for entry in entries):
        return root, walk(root)
    folders = {folder.resolve() for entry in entries for folder in (entry, label_folder(entry))}
    files = dict.fromkeys(file for folder in sorted(folders) for file in walk(folder))
    one_drive = len({folder.anchor for folder in folders}) == 1
    return Path(os.path.commonpath(folders) if one_drive else ""), list(files)


def read_config(yaml_file: Path) -> tuple[Path, list[tuple[str, Path]]]:
    """Return a data.yaml's root, and each split's folders of images or lists of images.

    The root is its `path` if that exists, and else its own folder.
    """
    config, entries = load_yaml(yaml_file), []
    root = yaml_file.parent / str(config.get("path") or "")
    root = root if _exists(root) else yaml_file.parent
    for key in ("train", "val", "validation", "test"):
        given = config.get(key) or []
        for text in given if isinstance(given, list) else [given]:
            # Roboflow writes "../train/images" for a folder beside the file.
            written = str(text).replace("\\", "/")
            places = (root / written.removeprefix("../"), root / written)
            found = (place for place in places if _exists(place) or _exists(label_folder(place)))
            entries += [(key, place) for place in islice(found, 1)]
    return root, entries


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, this never raises for a path from another machine."""
    return os.path.exists(path)  # noqa: PTH110


def label_folder(images: Path) -> Path:
    """Return where the labels of a folder of images lie, unless they lie beside them."""
    return _parallel_folder(images, {"images": "labels"}) or images


def find_images(labels: Sequence[Path]) -> tuple[list[Path | None], list[Path]]:
    """Return each label file's image, and the images among those that have no label file.

    Images lie beside their labels, or where ``images`` replaces the last ``labels`` of the path.
    """
    images: dict[tuple[Path, str], Path] = {}
    for folder in dict.fromkeys(label.parent for label in labels):
        for place in filter(None, (folder, _parallel_folder(folder, IMAGE_FOLDERS))):
            for file in sorted(place.iterdir()) if place.is_dir() else ():
                if file.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(file.name):
                    images.setdefault((folder, unicodedata.normalize("NFC", file.stem)), file)
    keys = [(label.parent, unicodedata.normalize("NFC", label.stem)) for label in labels]
    return [images.pop(key, None) for key in keys], list(images.values())


def _parallel_folder(folder: Path, renamed: dict[str, str]) -> Path | None:
    """Return the path in which the last part that is a key of `renamed` is replaced."""
    parts = folder.absolute().parts
    last = max((i for i, part in enumerate(parts) if part in renamed), default=None)
    return None if last is None else Path(*parts[:last], renamed[parts[last]], *parts[last + 1 :])
