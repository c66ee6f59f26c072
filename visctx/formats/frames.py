"""Frames that have one name in several videos, and are different images.

A table says which video, camera or site an image comes from in one of `GROUP_COLUMNS`, or by the
folders in its name. Both are called *levels* here.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import PurePosixPath

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats.class_lists import class_number
from visctx.formats.names import ImageIndex, _split, _stem_key, plain_id

Columns = Mapping[str, Sequence[str] | np.ndarray]
#: A level is a column's name, or a folder's depth, counted from 0 at the image's own folder.
_Level = str | int
_Pair = tuple[_Level, _Level]

#: Columns of groups that the user chose. In LabelMe they may also group the objects of one image.
USERS_GROUP_COLUMNS = ("group", "group_id", "group_name")
_FOLDER_DEPTH = 3
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".webm", ".wmv")


def origin_key(value: str) -> str:
    """Spell a video or a site so that ``Clip7.mp4`` equals ``clip7``, and ``007`` equals 7."""
    text = unicodedata.normalize("NFKC", plain_id(value)).casefold()
    if text.endswith(VIDEO_SUFFIXES):
        text = PurePosixPath(text.replace("\\", "/")).stem
    return class_number(text) or text


def separate_frames(
    names: Sequence[str], columns: Columns, place: Callable[[int], str]
) -> tuple[np.ndarray, tuple[str, ...], dict[str, np.ndarray]]:
    """Number the images of a table's rows, of which `place` describes each for messages.

    Returns
    -------
    image : int array of shape (n_rows,)
    image_names : tuple of str
        If a column tells images of one name apart, each name starts with its value: ``A/1.jpg``.
    image_columns : dict of arrays of shape (len(image_names),)
    """
    image, distinct = number(names)
    prefixes, kept = [], {}
    for column, cells in columns.items():
        values, code = _spelt_once(cells)
        filled = np.flatnonzero(values != "")
        _, first = np.unique(image[filled] * len(values) + code[filled], return_index=True)
        variants = np.bincount(image[filled[first]], minlength=image.max(initial=0) + 1)
        if (variants > 1).any() and len(filled) < len(values):
            if column == "group_id":
                continue  # LabelMe fills it only for the parts of one object
            raise InputError(
                f'{place(int((values == "").argmax()))}: "{column}" is empty, and the table has '
                "images of one name that only this column tells apart. Fill it in."
            )
        of_image = np.full(len(variants), "", dtype=object)
        of_image[image[filled]] = values[filled]
        kept[column] = np.where(values == "", of_image[image], values)
        if (variants > 1).any():
            prefixes.append(kept[column])
            image = number(zip(image.tolist(), kept[column], strict=True))[0]
    first = np.unique(image, return_index=True)[1]
    if prefixes:
        distinct = tuple("/".join([*(p[i] for p in prefixes if p[i]), names[i]]) for i in first)
    return image, distinct, {column: values[first] for column, values in kept.items()}


def _spelt_once(cells: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give values that differ only in spelling the first one's. Also return a number for each."""
    code, written = number(cells)
    first: dict[str, int] = {}
    same = np.array([first.setdefault(origin_key(w), k) for k, w in enumerate(written)], dtype=int)
    return np.array(written, dtype=object)[same[code]], same[code]


class _Frames:
    """Each image's stem, and its value at every level. An unknown value is empty."""

    def __init__(self, names: Sequence[str], columns: Columns) -> None:
        parts = {name: _split(name) for name in dict.fromkeys(names)}
        self.stems = [_stem_key(parts[name][1]) for name in names]
        given: dict[_Level, Sequence[str] | np.ndarray] = {**columns}  # type: ignore[dict-item]
        for depth in range(_FOLDER_DEPTH):
            given[depth] = ["".join(parts[name][0][::-1][depth : depth + 1]) for name in names]
        self.levels: dict[_Level, list[str]] = {}
        for level, values in given.items():
            keys = {value: origin_key(value) for value in set(values)}
            if any(keys.values()):
                self.levels[level] = [keys[value] for value in values]

    def keys(self, levels: Sequence[_Level]) -> list[tuple[str, ...]]:
        """Return each image's stem, followed by its values at these levels."""
        return list(zip(self.stems, *(self.levels[level] for level in levels), strict=True))

    @cached_property
    def has_repeats(self) -> bool:
        """Whether some level tells two images of one stem apart."""
        return len(set(self.keys(list(self.levels)))) > len(set(self.stems))


class FrameIndex:
    """Finds images as `ImageIndex` does, but never gives one video's frame for another's."""

    def __init__(self, boxes: Boxes) -> None:
        self._names, self._origin = boxes.image_names, boxes.origin
        self._by_id = {key: index for index, key in enumerate(boxes.image_ids or ())}
        self._columns = boxes.image_columns

    @cached_property
    def _frames(self) -> _Frames:
        return _Frames(self._names, self._columns)

    def find_all(self, keys: Sequence[str], columns: Columns | None = None) -> np.ndarray:
        """Find `keys` that are all COCO ids or all names, whichever leaves fewer unknown (-1)."""
        by_id = self.by_id(keys, columns)
        if (by_id >= 0).all():
            return by_id
        by_name = self.by_name(keys, columns)
        return by_id if (by_id < 0).sum() < (by_name < 0).sum() else by_name

    def by_id(self, keys: Sequence[str], columns: Columns | None = None) -> np.ndarray:
        """Return the image that has each id, or -1 if there is none or it is in another video."""
        ids = self._by_id
        found = np.array([ids.get(key) or ids.get(plain_id(key), -1) for key in keys], np.int64)
        for column in self._shared_columns(columns or {}) if self._by_id else ():
            own = np.array(self._frames.levels[column], dtype=object)[found]
            asked = np.array([origin_key(value) for value in (columns or {})[column]], dtype=object)
            found[(own != asked) & (own != "") & (asked != "")] = -1
        return found

    def by_name(self, names: Sequence[str], columns: Columns | None = None) -> np.ndarray:
        """Return the image that has each name and comes from the same video, or -1."""
        asked = _Frames(names, columns or {})
        pairs = self._paired_levels(asked)
        exact, by_stem = defaultdict(list), defaultdict(list)
        for image, key in enumerate(self._frames.keys([own for _, own in pairs])):
            exact[key].append(image)
            by_stem[key[0]].append((image, key))
        queries = list(zip(names, asked.keys([theirs for theirs, _ in pairs]), strict=True))
        found = {
            (name, key): self._choose(
                name, exact.get(key) or [i for i, own in by_stem[key[0]] if _agree(key, own)]
            )
            for name, key in dict.fromkeys(queries)
        }
        return np.array([found[query] for query in queries], dtype=np.int64)

    def key_columns(self, names: Sequence[str], columns: Columns) -> list[str]:
        """Return those of a table's `columns` that serve to tell frames of one name apart."""
        pairs = self._paired_levels(_Frames(names, columns)) if self._frames.has_repeats else []
        return [theirs for theirs, _ in pairs if isinstance(theirs, str)]

    def _choose(self, name: str, candidates: Sequence[int]) -> int:
        if len(candidates) <= 1:
            return candidates[0] if candidates else -1
        names = [self._names[image] for image in candidates]
        try:
            return candidates[ImageIndex(names).find(name)]
        except InputError:
            if not (columns := [level for level in self._frames.levels if isinstance(level, str)]):
                raise
        raise InputError(
            f'The image name "{name}" could mean {some(names)} in {self._origin}, which tells '
            f"images apart by {some(columns)}. Give the other files such a column too, or names "
            "such as these. If the column describes objects and not images, rename it."
        )

    def _shared_columns(self, columns: Mapping[_Level, object] | Columns) -> list[str]:
        """Return the columns that both tables have, and that must therefore agree."""
        named = [column for column in columns if isinstance(column, str)]
        return [c for c in named if c in self._frames.levels and c not in USERS_GROUP_COLUMNS]

    def _paired_levels(self, asked: _Frames) -> list[_Pair]:
        """Pair the levels of another table with those of this one that mean the same.

        Columns of one name do. Other levels do if they agree for most of the shared stems.
        """
        own = self._frames
        pairs: list[_Pair] = [(column, column) for column in self._shared_columns(asked.levels)]

        def shared(pairs: Sequence[_Pair]) -> set[tuple[str, ...]]:
            theirs, ours = [a for a, _ in pairs], [b for _, b in pairs]
            return set(asked.keys(theirs)).intersection(own.keys(ours))

        def stems(pairs: Sequence[_Pair]) -> int:
            return len({key[0] for key in shared(pairs)})

        # Where stems are unique, a column of another name may agree by chance, and is not needed.
        repeats = own.has_repeats or asked.has_repeats
        candidates = [
            (a, b)
            for a, b in product(asked.levels, own.levels)
            if repeats or isinstance(a, int) or isinstance(b, int)
            if set(asked.levels[a]).intersection(own.levels[b]) - {""}
        ]
        for a, b in sorted(candidates, key=lambda pair: -len(shared([pair]))):
            free = all(a != theirs and b != ours for theirs, ours in pairs)
            if free and stems([*pairs, (a, b)]) > stems(pairs) / 2:
                pairs.append((a, b))
        return pairs


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two images have the same value at every level that both know."""
    return all(a == b or not a or not b for a, b in zip(first, second, strict=True))


def confused_frames(names: Sequence[str], image: np.ndarray) -> list[str]:
    """Return names from different folders that were all taken for one `image`, if there are any."""
    by_image = defaultdict(list)
    for name, index in zip(names, image.tolist(), strict=True):
        by_image[index].append(name)
    for index, same in by_image.items():
        if index >= 0 and len(same) > 1:
            paths = sorted((_split(name)[0][::-1] for name in same), key=len)
            if any(path != paths[-1][: len(path)] for path in paths):
                return same
    return []
