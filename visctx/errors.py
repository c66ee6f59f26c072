"""The error that users are meant to read."""

from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad input. The message names the file, the place, the cause and the fix."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few of `names` for a message: ``a, b, c and 7 more``."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return (", ".join(listed[:limit]) or "none") + rest


def and_more(problems: Sequence[Exception], things: str, limit: int = 5) -> InputError:
    """One error that gives the first few of several problems, a line each."""
    lines = list(dict.fromkeys(map(str, problems)))
    rest = [f"... and {len(lines) - limit} more {things}."] if len(lines) > limit else []
    return InputError("\n".join(lines[:limit] + rest))
