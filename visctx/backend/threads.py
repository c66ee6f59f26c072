"""Work spread over the CPU cores by threads."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

from visctx.backend.memory import threads_that_fit
from visctx.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count(jobs: int | None) -> int:
    """Return the number of threads for `jobs`.

    None means every core available. Negative numbers count back from there, as scikit-learn's
    ``n_jobs`` does: -1 is every core, -2 all but one, and there is always at least one thread.
    """
    if jobs == 0:
        raise InputError(
            "jobs is 0. Give a number of cores, -1 for all of them, or -2 for all but one."
        )
    if jobs is None or jobs < 0:
        from joblib import cpu_count

        return max(cpu_count() + 1 + (jobs or -1), 1)
    return jobs


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    jobs: int | None,
    *,
    bytes_each: int = 0,
) -> Iterator[Result]:
    """Like `map`, on a pool of threads. It reads only a few items ahead, so memory is bounded.

    There are fewer threads than `jobs` if that many calls of `bytes_each` would not fit in memory.
    """
    threads = threads_that_fit(core_count(jobs), bytes_each)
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


def process_wide(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager]:
    """Like `contextmanager`, for a setting that all threads share.

    The first thread to enter changes the setting, and the last to leave restores it. If each thread
    did both, one that left early would restore the setting while the others still relied on it,
    and the last would "restore" the changed value.
    """
    lock, stack, users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def held() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                stack.enter_context(contextmanager(change)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    stack.close()

    return held


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@process_wide
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread per caller, so that rounding does not depend on the core count."""
    with _blas().limit(limits=1):
        yield
