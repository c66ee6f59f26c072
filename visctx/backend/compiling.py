"""How Numba compiles this package's kernels, and what runs if it cannot.

Every compiled function of visctx is decorated here. `kernel` is for loops in ordinary Python,
which the interpreter runs if they do not compile. `tuned` and `inlined` are for the primitives in
`visctx.backend.cpu`, whose plain forms take over in that case.
"""

import logging
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

import numpy as np

from visctx.backend.interruption import is_interruption

logger = logging.getLogger(__name__)

# What happens when the kernels fail, in the words of the warning.
PLAIN_FORMS = "Features are computed by plain NumPy instead, which is much slower."
_NOT_STORED = "They cannot be stored, so each run compiles them again."
_INTERPRETED = "Loops run as plain Python instead, which is much slower."

_reported: set[str] = set()


class CompileError(Exception):
    """Numba could not be loaded, or could not build a kernel."""


def kernel(function: Callable | None = None, *, inline: bool = False) -> Any:
    """Compile a function at its first call, and keep the machine code on disk.

    The kernel releases the interpreter lock, so that threads can run it on all cores, and divides
    by zero as NumPy does. With `inline`, its body is copied into the kernels that call it.
    """
    if function is None:
        return partial(kernel, inline=inline)

    @wraps(function)
    def interpreted(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*arguments, **named)

    def fall_back(error: Exception) -> Callable:
        report_failure(error, outcome=_INTERPRETED)
        return interpreted

    try:
        return _compiled(function, fall_back, inline="always" if inline else "never")
    except Exception as error:
        return fall_back(error)


def tuned(function: Callable) -> Any:
    """Like `kernel`, but raise `CompileError` if the function does not compile."""

    def give_up(error: Exception) -> Callable:
        raise CompileError from error

    return _compiled(function, give_up)


def inlined(function: Callable) -> Any:
    """Compile a small helper into the `tuned` kernels that call it. It may allocate nothing."""
    return _njit(error_model="numpy", forceinline=True, _nrt=False)(function)


def report_failure(error: BaseException, *, outcome: str) -> None:
    """Warn that Numba failed, once for each `outcome`. Ctrl-C is no failure, and is raised."""
    if is_interruption(error):
        raise error
    if outcome not in _reported:
        _reported.add(outcome)
        cause = (error.__cause__ or error) if isinstance(error, CompileError) else error
        summary = f"{type(cause).__name__}: {cause}".splitlines()[0][:200]
        logger.warning(
            f"Numba fails on visctx's kernels ({summary}). {outcome} For full speed, "
            "install another release of numba, or upgrade visctx."
        )


def _njit(**options: Any) -> Any:
    import numba

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise CompileError("NUMBA_DISABLE_JIT is set")
    return numba.njit(**options)


def _compiled(
    function: Callable, fall_back: Callable[[Exception], Callable], **options: Any
) -> Any:
    """Return Numba's dispatcher. A call that does not compile runs ``fall_back(error)``.

    The cache and the fallback each replace a private attribute of the dispatcher. If a release of
    Numba drops one, the kernel still compiles.
    """
    dispatcher = _njit(nogil=True, error_model="numpy", **options)(function)
    announce_compiling()
    try:
        from visctx.backend.kernel_cache import KernelCache

        dispatcher._cache = KernelCache(function)
    except Exception as error:
        report_failure(error, outcome=_NOT_STORED)
    compile_for, failures = getattr(dispatcher, "_compile_for_args", None), list[Exception]()

    def compile_or_fall_back(*arguments: Any) -> Callable:
        if compile_for and not failures:
            try:
                return compile_for(*arguments)
            except MemoryError:
                raise
            except Exception as error:
                if is_interruption(error):
                    raise
                failures.append(error)
        return fall_back(failures[0])

    dispatcher._compile_for_args = compile_or_fall_back
    return dispatcher


@cache
def announce_compiling() -> None:
    """Log one notice when the first kernel starts to compile, which could look like a hang."""
    try:
        from numba.core import event
    except ImportError:
        return

    class Listener(event.Listener):
        announced = False

        def on_start(self, started: event.Event) -> None:
            module = started.data["dispatcher"].py_func.__module__
            if not self.announced and module.startswith("visctx."):
                self.announced = True
                logger.info("Compiling for this processor. This takes some seconds, and only once.")

        def on_end(self, ended: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())
