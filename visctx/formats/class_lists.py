"""What YOLO's class numbers stand for: data.yaml, names files, and Ultralytics' category ids."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.files import MAX_SMALL_BYTES, is_hidden, read_text
from visctx.formats.names import same_stem, tidy

YAML_SUFFIXES = (".yaml", ".yml")
#: The ids of COCO's 80 categories. YOLO numbers them from 0 in this order.
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]*)?([eE][-+][0-9]{1,2})?")
_MAX_YAML_BYTES = 2**20
_LEVELS_UP = 2  # from labels/val to the root of a data set


@dataclass(frozen=True)
class ClassList:
    """The class that each number of a label file stands for."""

    path: Path
    names: dict[str, str]
    keypoints: int = 0  # how many numbers after a line's box are keypoints, and not a polygon


def class_number(text: str) -> str:
    """Return "1" for ``1``, ``1.0`` or ``1.000e+00``, and an empty string for a name."""
    whole = _NUMBER.fullmatch(text) and float(text).is_integer()
    return str(int(float(text))) if whole else ""


def distinct_names(names: Mapping[str, str], preferred: Container[str] = ()) -> dict[str, str]:
    """Keep ids that share a name apart, by adding the id to the name: ``crane (517)``.

    The first id keeps the plain name, or the first of the `preferred` ones.
    """
    owner: dict[str, str] = {}
    for key in sorted(names, key=lambda key: key not in preferred):
        owner.setdefault(names[key], key)
    return {key: name if owner[name] == key else f"{name} ({key})" for key, name in names.items()}


def read_names(path: Path) -> ClassList:
    """Read `names` from a data.yaml, or a text file with one name per line."""
    listed: Any
    if path.suffix.lower() in YAML_SUFFIXES:
        config = load_yaml(path)
        listed = config.get("names") or [str(k) for k in range(_count(path, config, "nc"))]
    else:
        config, listed = {}, read_text(path, MAX_SMALL_BYTES).rstrip().splitlines()
    names = dict(enumerate(listed)) if isinstance(listed, list) else listed
    if not names or not isinstance(names, dict):
        raise InputError(f'{path} lists no class names. Give "names", or one name per line.')
    for key, name in names.items():
        if not str(key).isdecimal() or not isinstance(name, str) or not name.strip():
            raise InputError(f"{path}: class {key} needs a whole number and a name. Correct it.")
    cleaned = distinct_names({str(k): tidy(name) for k, name in names.items()})
    return ClassList(path, cleaned, _count(path, config, "kpt_shape"))


def with_class_names(boxes: Boxes, path: Path) -> Boxes:
    """Give numbered classes the names that a data.yaml or a names file lists."""
    names = read_names(path).names
    from_ultralytics = path.suffix.lower() in YAML_SUFFIXES and "0" in names
    keys = boxes.class_names
    if from_ultralytics and is_from_ultralytics(boxes):
        keys = counted_from_zero(keys) or keys
    if unknown := [key for key in keys if key not in names]:
        raise InputError(
            f"{boxes.origin} has the classes {some(unknown)}, which {path} does not name "
            f"(it has {len(names)}, counted from 0). Give the names file that goes with it."
        )
    return replace(boxes, class_names=tuple(names[key] for key in keys))


def _count(path: Path, config: dict[str, Any], key: str) -> int:
    """Return the number under `key`, the product of a list of numbers, or 0 if it is absent."""
    given = config.get(key) or "0"
    factors = given if isinstance(given, list) else [given]
    whole = all(isinstance(text, str) and re.fullmatch("[0-9]{1,4}", text) for text in factors)
    if not whole or (count := math.prod(map(int, factors))) >= 10_000:
        raise InputError(f'{path}: "{key}" must come to a whole number below 10,000. Correct it.')
    return count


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


def lists_names(file: Path) -> bool:
    """Whether a file is a names file, or a data.yaml with class names."""
    name = file.name.lower()
    if is_hidden(name):
        return False
    if not name.endswith(YAML_SUFFIXES):
        return name.endswith((".names", ".labels")) or name == "classes.txt"
    try:
        return "names" in load_yaml(file)
    except (InputError, OSError):
        return file.stem.lower() in ("data", "dataset")  # other YAML files may be anything


def load_yaml(path: Path) -> dict[str, Any]:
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


def is_from_ultralytics(results: Boxes) -> bool:
    """Recognise Ultralytics' ``predictions.json``, as it was read.

    It has a file name beside each image id, and the id repeats the name's stem.
    """
    if results.format != "coco" or results.score is None or not results.image_ids:
        return False
    images = zip(results.image_names, results.image_ids, strict=True)
    return all(name != key and same_stem(name, key) for name, key in images)


def counted_from_zero(ids: Sequence[str]) -> tuple[str, ...] | None:
    """Return the YOLO class of categories that count from 1 or have COCO's ids, if they can."""
    if not all(re.fullmatch("[1-9][0-9]{0,8}", key) for key in ids):
        return None
    numbers = [int(key) for key in ids]
    if set(numbers) <= set(COCO_IDS) and max(numbers, default=0) > len(COCO_IDS):
        return tuple(str(COCO_IDS.index(number)) for number in numbers)
    return tuple(str(number - 1) for number in numbers)


def other_numberings(ids: Sequence[str]) -> dict[str, list[str]]:
    """Return what whole-numbered `ids` become if they follow another usual numbering.

    Each key says how that numbering differs. An id that it lacks becomes an empty string.
    """
    numbers = [int(key) for key in ids]
    by_place = {place: str(key) for place, key in enumerate(COCO_IDS)}
    by_id = {key: str(place) for place, key in enumerate(COCO_IDS)}
    return {
        "are 1 too high": [str(number - 1) if number else "" for number in numbers],
        "are 1 too low": [str(number + 1) for number in numbers],
        "are COCO's ids from 1 to 90, not 0 to 79": [by_id.get(n, "") for n in numbers],
        "run from 0 to 79, not by COCO's ids from 1 to 90": [by_place.get(n, "") for n in numbers],
        "run from 1 to 80, not by COCO's ids from 1 to 90": [
            by_place.get(number - 1, "") for number in numbers
        ],
    }
