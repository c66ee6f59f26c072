"""Results on standard output. Names from users' files stay plain text."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would otherwise obey."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(_encodable(text))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


def print_result(value: Any, text: str, *, as_json: bool) -> None:
    """Print a result that takes one line of text."""
    print_json(value) if as_json else say(text)


def print_table(
    header: Sequence[str], rows: Iterable[Iterable[object]], *, left: Collection[int] = (0,)
) -> None:
    """Print aligned columns, those in `left` flush left. Floats get one decimal, None a dash."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(_encodable(name), justify="left" if index in left else "right")
    for row in rows:
        table.add_row(*(_cell(value) for value in row))
    width = None if sys.stdout.isatty() else 10_000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else _encodable(str(value))
