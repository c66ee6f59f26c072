"""Notices that bear on a figure. Each is logged, and also kept for the result's `notes`.

Code that reads, joins or scores calls `note` or `warn`, and never a logger. A reader's notices
travel in `Boxes.notices`, so they reach the result even if the file was read long before.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger(__name__)

_open_lists: ContextVar[tuple[list[str], ...]] = ContextVar("open_lists", default=())


def note(text: str) -> None:
    """Say how the input was understood."""
    logger.info("%s", text)
    keep([text])


def warn(text: str) -> None:
    """Say that the input may not be what the user meant."""
    logger.warning("%s", text)
    keep([text])


def keep(texts: Iterable[str]) -> None:
    """Collect notices that have been logged already."""
    for text in texts:
        for kept in _open_lists.get():
            if text not in kept:
                kept.append(text)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Yield a list that receives this thread's notices, each once. Blocks may be nested."""
    kept: list[str] = []
    token = _open_lists.set((*_open_lists.get(), kept))
    try:
        yield kept
    finally:
        _open_lists.reset(token)
