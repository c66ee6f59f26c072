"""The error that users are meant to read."""

from collections.abc import Iterable, Sequence
from numbers import Integral


class InputError(ValueError):
    """Bad input. The message names the file, the place, the cause and the fix.

    Examples
    --------
    >>> import visctx
    >>> try:
    ...     visctx.read_image("absent.jpg")
    ... except visctx.InputError as error:
    ...     print(error)
    absent.jpg does not exist. Restore it, or correct its name.
    """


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


def check_count(name: str, value: object, low: int, high: int, step: int = 1) -> None:
    """Refuse `value` unless it is one of ``low, low + step, ... high``."""
    whole = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None
    if whole is None or whole not in range(low, high + 1, step):
        what = "a whole number" if step == 1 else f"a multiple of {step}"
        raise InputError(f"{name} is {value!r}. Give {what} from {low:,} to {high:,}.")
