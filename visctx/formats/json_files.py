"""Reading JSON files, and the same key of many entries, with messages that name a bad entry."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from visctx.errors import InputError
from visctx.formats.files import read_bytes
from visctx.formats.names import plain_id


def read_json(path: Path) -> Any:
    data = read_bytes(path)
    try:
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
    return (plain_id(value) or None) if type(value) in (int, str, float) else None


def values_of(
    place: str, entries: list[Any], key: str, expected: str, convert: Callable[[Any], Any]
) -> list[Any]:
    """Convert one key of every entry. `convert` gives None for a value that it refuses."""
    values = [convert(entry.get(key)) if isinstance(entry, dict) else None for entry in entries]
    if any(refused := [value is None for value in values]):
        index = refused.index(True)
        found = json.dumps(entries[index], ensure_ascii=False)[:120]
        raise InputError(f'{place} {index + 1}: "{key}" must be {expected}, in {found}.')
    return values


def numbers_of(
    place: str, entries: list[Any], key: str, shape: tuple[int, ...], expected: str
) -> np.ndarray:
    """Stack one key of every entry into a float64 array of shape (n, *shape)."""

    def convert(values: Any, wanted: tuple[int, ...] = shape) -> np.ndarray | None:
        try:
            array = np.array(values, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            return None
        return array if array.shape == wanted else None

    array = convert([entry.get(key) for entry in entries], (len(entries), *shape))
    if array is None:
        # Either there are no entries, or converting them one by one raises for the first bad one.
        array = np.array(values_of(place, entries, key, expected, convert))
    return array
