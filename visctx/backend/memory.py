"""How much memory this process may use, and keeping work within it.

The amount decides only how much runs at once, and whether work is refused. It never decides a
result.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from visctx.errors import InputError

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")
_SMALL = 2**24  # bytes; a need below this is not worth asking the system about
# The address space that a thread reserves for its stack, its malloc arena and BLAS's buffer.
_THREAD_ADDRESSES = 2**27


class Limit(NamedTuple):
    """A limit on this process's memory, in bytes."""

    name: str
    total: int
    used: int

    @property
    def spare(self) -> int:
        return max(self.total - self.used, 0)


def tightest_limit() -> Limit:
    """Return the limit that leaves this process the least memory."""
    resident = _bytes_in(_PROC / "self/status", "RssAnon") or 0
    limits = [
        Limit("the machine's memory", _physical_memory(), resident),
        *(Limit("the container's or job's limit", total, resident) for total in _cgroup_limits()),
        *_address_limits(),
    ]
    return min(limits, key=lambda limit: limit.spare)


def require(need: int, *, task: str, fix: str) -> None:
    """Refuse a `task` that needs more bytes than this process may still take.

    `task` starts the message's first sentence, and `fix` completes "Allow more memory, or ...".
    """
    if need > _SMALL and need > (limit := tightest_limit()).spare:
        raise InputError(
            f"{task} needs about {in_words(need)} of memory, but {limit.name} of "
            f"{in_words(limit.total)} leaves {in_words(limit.spare)}. Allow more memory, or {fix}."
        )


def in_words(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def allowance() -> int:
    """Return the bytes that work may take in order to be faster: half of what is free now."""
    spare = tightest_limit().spare
    return min(spare, _bytes_in(_PROC / "meminfo", "MemAvailable") or spare) // 2


def threads_that_fit(threads: int, bytes_each: int) -> int:
    """Return `threads`, or fewer if that many would not fit in memory. There is at least one."""
    if threads > 1:
        for limit in _address_limits():
            threads = min(threads, limit.spare // 2 // (bytes_each + _THREAD_ADDRESSES))
        if bytes_each > _SMALL:
            threads = min(threads, allowance() // bytes_each)
    return max(threads, 1)


class Budget:
    """Makes threads take turns with work that would not fit in memory side by side.

    A thread must not wait, while it holds a reservation, for another one from the same budget.
    """

    def __init__(self) -> None:
        self._queue, self._released = threading.Lock(), threading.Condition()
        self._size = self._reserved = 0

    @contextmanager
    def reserve(self, need: int, *, task: str, fix: str) -> Iterator[None]:
        """Wait until `need` bytes fit beside the other threads'. Refuse what cannot fit alone."""
        if need <= _SMALL:
            yield
            return
        # The queue keeps small needs from overtaking a large one for ever.
        with self._queue, self._released:
            while self._reserved and self._reserved + need > self._size:
                self._released.wait()
            if not self._reserved:
                require(need, task=task, fix=fix)
                self._size = allowance()
            self._reserved += need
        try:
            yield
        finally:
            with self._released:
                self._reserved -= need
                self._released.notify()


def _physical_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX is eight 64-bit words: its own size first, and the physical memory second.
        status = (ctypes.c_uint64 * 8)(64)
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else sys.maxsize
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _address_limits() -> Iterator[Limit]:
    """Yield the limits of ``ulimit``, which count all that is mapped, whether touched or not."""
    if sys.platform != "linux":
        return
    import resource

    for name, kind, field in (
        ("the address-space limit (ulimit -v)", resource.RLIMIT_AS, "VmSize"),
        ("the data limit (ulimit -d)", resource.RLIMIT_DATA, "VmData"),
    ):
        if (total := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield Limit(name, total, _bytes_in(_PROC / "self/status", field) or 0)


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control group and of those above it, in v1 or v2."""
    for line in _lines(_PROC / "self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root, name = _CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _CGROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            yield from (int(value) for value in _lines(root / folder / name) if value.isdigit())


def _bytes_in(path: Path, field: str) -> int | None:
    """Read a line such as ``VmSize:  1024 kB``."""
    values = (line.split()[1] for line in _lines(path) if line.startswith(f"{field}:"))
    return next((1024 * int(value) for value in values), None)


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace").splitlines()
    return []
