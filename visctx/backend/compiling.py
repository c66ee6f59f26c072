"""How Numba compiles this package's kernels, with a notice so that it does not look like a hang."""

import logging
from functools import cache
from typing import Any

from numba import njit
from numba.core import event

logger = logging.getLogger(__name__)

_compile: Any = njit  # type checkers cannot follow what it does to a function
# Kernels release the interpreter lock, so that threads can run them on all cores.
kernel = _compile(nogil=True, cache=True, error_model="numpy")
# Small helpers of kernels are inlined. They allocate nothing, so they need no reference counts.
inlined = _compile(error_model="numpy", forceinline=True, _nrt=False)


class _Listener(event.Listener):
    announced = False

    def on_start(self, started: event.Event) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith(
            "visctx."
        ):
            self.announced = True
            logger.info("Compiling for this processor. This takes some seconds, and only once.")

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def announce_compiling() -> None:
    """Log one notice when the first kernel of visctx starts to compile."""
    event.register("numba:compile", _Listener())
