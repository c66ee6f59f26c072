"""What a source says about its objects or images that visctx does not use, such as the season."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from visctx.formats import notices
from visctx.formats.names import plain_id, tidy

MAX_COLUMNS = 100
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")  # what a CSV file in UTF-8 cannot hold


def extra_columns(
    source: Path, columns: Iterable[tuple[str, Sequence[str]]]
) -> dict[str, np.ndarray]:
    """Return the named columns that are not empty. A repeated name gets a number."""
    kept: dict[str, np.ndarray] = {}
    for written, cells in columns:
        if not (name := tidy(written)) or not any(cells):
            continue
        if len(kept) == MAX_COLUMNS:
            notices.warn(
                f"{source} has more than {MAX_COLUMNS} further columns. Those from "
                f"'{name}' on are not kept."
            )
            break
        stored = {cell: _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", cell) for cell in set(cells)}
        kept[free_name(name, kept)] = np.array([stored[cell] for cell in cells], dtype=object)
    return kept


def free_name(name: str, taken: Collection[str]) -> str:
    """Return the first of ``name``, ``name_2`` and so on that is not `taken` in any case."""
    used = {other.casefold() for other in taken}
    numbered = (f"{name}_{k}" for k in range(2, len(used) + 2))
    return next(own for own in chain([name], numbered) if own.casefold() not in used)


def scalar_fields(
    source: Path, entries: Sequence[dict[str, Any]], used: Collection[str]
) -> dict[str, np.ndarray]:
    """Return the numbers, texts and flags of JSON objects as columns, except for `used` keys."""
    keys = dict.fromkeys(key for entry in entries for key in entry if key not in used)
    return extra_columns(source, ((key, [_text(e.get(key)) for e in entries]) for key in keys))


def _text(value: object) -> str:
    """Spell a scalar. A list, an object, null and NaN give the empty text."""
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return json.dumps(value)
    return plain_id(value) if isinstance(value, int | float) and value == value else ""
