"""Work spread over the CPU cores by threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from visctx.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count(jobs: int | None) -> int:
    """The number of threads for `jobs`; None and -1 mean every core that this process may use."""
    if jobs is None or jobs == -1:
        from joblib import cpu_count

        return cpu_count()
    if jobs < 1:
        raise InputError(f"jobs is {jobs}. Give a number from 1 up, or None for all cores.")
    return jobs


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None
) -> Iterator[Result]:
    """Like `map`, on a pool of threads. It reads only a few items ahead, so memory is bounded."""
    threads = core_count(jobs)
    if threads == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
