"""Progress bars on standard error. They are silent until `show` is called."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown = ContextVar("shown", default=False)


def show(enabled: bool = True) -> None:
    """Turn progress bars on or off. The command line turns them on."""
    _shown.set(enabled)


@contextmanager
def hidden() -> Iterator[None]:
    token = _shown.set(False)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def task(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar by a number of steps. Inner tasks draw nothing."""
    if not _shown.get() or total == 0:
        yield lambda steps: None
        return

    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
        refresh_per_second=2,
    )
    with hidden(), bar:
        row = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(row, steps)
