"""Recognising one image or class under the names that different files give it."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visctx.errors import InputError, some
from visctx.formats.files import IMAGE_SUFFIXES

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PLAIN_FOLDERS = (".", "labels", "images", "annotations", "jpegimages")
_DIGITS_AS_ZEROS = str.maketrans("123456789", "0" * 9)
_WHOLE = re.compile(r"(-?)0*([0-9]+)(?:\.0*)?")


def plain_id(value: object) -> str:
    """Spell an id so that 42, 42.0 and "42" are equal. Leading zeros stay."""
    text = str(value).strip()
    return text.partition(".")[0] if "." in text and _WHOLE.fullmatch(text) else text


def natural_key(name: str) -> list[tuple[int, str]]:
    """Sort key that puts ``frame2`` before ``frame10``."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


def name_order(names: Sequence[str]) -> np.ndarray:
    """Return the indices that sort `names` by `natural_key`."""
    # Plain numbers, and names that differ only in digits, need no splitting into parts.
    patterns = set("\n".join(names).translate(_DIGITS_AS_ZEROS).split("\n"))
    keys: Sequence[Any] = names
    if all(set(pattern) == {"0"} for pattern in patterns):
        longest = max(map(len, patterns))
        keys = [name.zfill(longest) for name in names]
    elif len(patterns) > 1:
        keys = list(map(natural_key, names))
    return np.array(sorted(range(len(names)), key=keys.__getitem__), dtype=np.int64)


def tidy(name: str) -> str:
    """Give a class name one spelling of its accents, single spaces and no control characters."""
    return " ".join(_UNPRINTABLE.sub(" ", unicodedata.normalize("NFC", name)).split())


def class_key(name: str) -> str:
    """Reduce ``Traffic_Light`` and ``traffic light`` to the same text.

    A gap between digits stays, so that ``1_11`` differs from ``11_1`` and from ``111``.
    """
    text = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", plain_id(name)).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def find_classes(
    names: Iterable[str], known: Sequence[str], *, distinct: bool = False
) -> list[int]:
    """Return each name's index in `known`, or -1. Spelling counts only to settle a tie.

    If the `names` are `distinct` classes, two that are spelt alike must each match exactly.
    """
    names, exact = list(names), {name: index for index, name in enumerate(known)}
    if all(name in exact for name in names):
        return [exact[name] for name in names]
    loose = defaultdict(list)
    for index, name in enumerate(known):
        loose[class_key(name)].append(index)
    rivals = Counter(map(class_key, set(names) if distinct else ()))
    unique = {key: found[0] for key, found in loose.items() if len(found) == 1 and rivals[key] < 2}
    return [exact.get(name, unique.get(class_key(name), -1)) for name in names]


class ImageIndex:
    """Finds images by name, with or without folders and suffix, and by number without zeros."""

    def __init__(self, names: Sequence[str], ids: Sequence[str] | None = None) -> None:
        self._names = names
        self._by_id = {key: index for index, key in enumerate(ids or ())}
        self._parts = [_split(name) for name in names]
        self._by_stem = defaultdict(list)
        for index, (_, stem, _) in enumerate(self._parts):
            self._by_stem[_stem_key(stem)].append(index)

    def find_all(self, keys: Sequence[str], *, ids_first: bool = True) -> list[int]:
        """Find `keys` that are all COCO ids or all names, whichever leaves fewer unknown (-1)."""
        by_id = [self._by_id.get(plain_id(key), -1) for key in keys if ids_first]
        if ids_first and -1 not in by_id:
            return by_id
        known = {key: self.find(key) for key in dict.fromkeys(keys)}
        by_name = [known[key] for key in keys]
        return by_id if ids_first and by_id.count(-1) < by_name.count(-1) else by_name

    def find(self, name: str) -> int:
        """Return the index of the image that `name` means, or -1 if there is none."""
        folders, stem, suffix = _split(name)
        found = self._by_stem.get(_stem_key(stem), [])
        if len(found) <= 1:
            return found[0] if found else -1

        def similarity(index: int) -> tuple[bool, int, bool, bool]:
            theirs, their_stem, their_suffix = self._parts[index]
            pairs = [*zip(reversed(folders), reversed(theirs), strict=False), (0, 1)]
            shared = next(depth for depth, (a, b) in enumerate(pairs) if a != b)
            same_folder = bool(folders) and folders == theirs
            return stem == their_stem, shared, same_folder, suffix == their_suffix

        exact = [index for index in found if self._names[index] == name]
        similarities = [similarity(index) for index in found]
        top = max(similarities)
        best = exact or [i for i, value in zip(found, similarities, strict=True) if value == top]
        if len(best) > 1:
            raise InputError(
                f'The image name "{name}" could mean {some(self._names[i] for i in best)}. '
                "Give names with their folders, or use one folder at a time."
            )
        return best[0]


def same_stem(first: str, second: str) -> bool:
    """Whether two image names agree but for folders, suffix, case and leading zeros."""
    return _stem_key(_split(first)[1]) == _stem_key(_split(second)[1])


def folders_agree(name: str, path: Path) -> bool:
    """Whether a name may mean a path: a missing ``cat/1.jpg`` is not ``dog/1.jpg``."""
    texts = (unicodedata.normalize("NFC", t) for t in (name.replace("\\", "/"), path.as_posix()))
    folders = (text.casefold().split("/")[:-1] for text in texts)
    written, actual = ([part for part in parts if part not in _PLAIN_FOLDERS] for parts in folders)
    return not written or not actual or written[-1] == actual[-1]


def _split(name: str) -> tuple[list[str], str, str]:
    """Return an image name's folders, stem and suffix."""
    *folders, file = unicodedata.normalize("NFC", name.strip()).replace("\\", "/").split("/")
    stem, dot, suffix = file.rpartition(".")
    if dot + suffix.lower() not in IMAGE_SUFFIXES:
        stem, suffix = file, ""
    # YOLO keeps an image and its label file in parallel folders.
    return [f for f in folders if f not in ("", ".", "images", "labels")], stem, suffix.lower()


def _stem_key(stem: str) -> str:
    """Drop what does not distinguish images: case, and the leading zeros of a number."""
    whole = _WHOLE.fullmatch(stem)
    return whole[1] + whole[2] if whole else stem.casefold()
