"""Reading JSON files, and the same key of many entries, with messages that name a bad entry."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from visctx.annotations.boxes import number
from visctx.backend.threads import process_wide
from visctx.errors import InputError
from visctx.formats.files import read_bytes
from visctx.formats.names import plain_id


@process_wide
def without_garbage_collection() -> Iterator[None]:
    """Keep Python from searching a large file's entries for cycles, which doubles reading time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_json(path: Path) -> Any:
    data = read_bytes(path)
    with without_garbage_collection(), suppress(ValueError, RecursionError):
        return msgspec.json.decode(data)
    try:
        # This is slower, but it knows the line of an error, and reads the NaN that Python writes.
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). "
            "Export the file again."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a file of boxes.") from None
    except ValueError as error:
        raise InputError(f"{path} is not UTF-8 JSON ({error}). Save it as UTF-8.") from None


def as_id(value: object) -> str | None:
    """Spell a number or a text as an id. Any other value gives None."""
    if type(value) is int:
        return str(value)
    return (plain_id(value) or None) if type(value) in (str, float) else None


def column(entries: list[Any], key: str) -> list[Any]:
    """Return one key of every entry, with None where it is missing or the entry is no object."""
    try:
        return list(map(dict.get, entries, repeat(key)))
    except TypeError:
        return [entry.get(key) if isinstance(entry, dict) else None for entry in entries]


def values_of(
    place: str, entries: list[Any], key: str, expected: str, convert: Callable[[Any], Any]
) -> list[Any]:
    """Convert one key of every entry. `convert` gives None for a value that it refuses."""
    codes, values = coded_values_of(place, entries, key, expected, convert)
    return [values[code] for code in codes.tolist()]


def coded_values_of(
    place: str, entries: list[Any], key: str, expected: str, convert: Callable[[Any], Any]
) -> tuple[np.ndarray, list[Any]]:
    """Like `values_of`, but convert repeated values once. Return each entry's place among them."""
    given: Sequence[Any] = column(entries, key)
    codes = np.arange(len(given))
    if set(map(type, given)) <= {int, str}:
        codes, given = number(given)
    values = list(map(convert, given))
    if any(refused := [value is None for value in values]):
        index = int(np.argmax(np.array(refused)[codes]))
        found = json.dumps(entries[index], ensure_ascii=False)[:120]
        raise InputError(f'{place} {index + 1}: "{key}" must be {expected}, in {found}.')
    return codes, values


def numbers_of(
    place: str, entries: list[Any], key: str, shape: tuple[int, ...], expected: str
) -> np.ndarray:
    """Stack one key of every entry into a float64 array of shape (n, *shape)."""

    def convert(values: Any) -> np.ndarray | None:
        try:
            array = np.array(values, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            return None
        return array if array.shape == shape else None

    given, array = column(entries, key), None
    if not shape or (set(map(type, given)) == {list} and set(map(len, given)) == set(shape)):
        # NumPy converts one long run of numbers much faster than many short lists.
        with suppress(TypeError, ValueError, OverflowError):
            flat = np.fromiter(chain.from_iterable(given) if shape else given, np.float64)
            array = flat.reshape(len(given), *shape)
    if array is None:
        # Either there are no entries, or converting them one by one raises for the first bad one.
        array = np.array(values_of(place, entries, key, expected, convert))
    return array
