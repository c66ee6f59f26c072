"""A notice when Numba compiles this package's kernels, which otherwise looks like a hang."""

import logging
from functools import cache

from numba.core import event

logger = logging.getLogger(__name__)


class _Listener(event.Listener):
    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("visctx."):
            self.told = True
            logger.info("Compiling for this processor. This takes some seconds, and only once.")

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def announce_compiling() -> None:
    event.register("numba:compile", _Listener())
