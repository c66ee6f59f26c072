"""Compiled kernels on disk, in place of Numba's own cache.

Numba's cache checks only the file that defines a kernel, although it compiles in functions and
constants from other files. It also numbers a kernel's versions in an index that has no lock, so
two machines that compile at once can leave one's entry pointing at the other's machine code. And
it raises an error if it finds no folder to write to.

Here each version is one file, written whole, whose name is a hash of all that decides its content.
"""

import hashlib
import logging
import os
import pickle
import stat
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from visctx.backend.sources import source_digest

logger = logging.getLogger(__name__)

_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_KEPT_SECONDS = 7 * 24 * 3600  # for which the kernels of other source code are left alone


class KernelCache(NullCache):
    """The stored versions of one kernel. Numba calls the two public methods.

    A file that cannot be read or written costs a compilation, and is never an error.
    """

    def __init__(self, function: Callable) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__name__}"
        self._digest = source_digest(self._source)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Machine code needs only the runtime. Numba's own cache also loads all that compiling
        # needs, which takes half a second.
        rtsys.initialize(target_context)
        for folder in self._folders():
            with suppress(Exception):
                stored = (folder / self._file_name(sig, target_context.codegen())).read_bytes()
                checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(content).digest() == checksum:
                    return CompileResult._rebuild(target_context, *pickle.loads(content))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        try:
            if not self._digest or cres.library.has_dynamic_globals:
                return  # such code holds addresses, which are valid only in this process
            content, name = dumps(cres._reduce()), self._file_name(sig, cres.codegen)
        except Exception as error:
            report_unstored(f"Numba {numba.__version__} gave {type(error).__name__}")
            return
        for folder in self._folders():
            with suppress(OSError):
                _write_whole(folder / name, hashlib.sha256(content).digest() + content)
                self._remove_outdated(folder)
                return
        report_unstored("no folder can be written; name one in NUMBA_CACHE_DIR")

    def _file_name(self, signature: Any, codegen: Any) -> str:
        processor = codegen.magic_tuple()  # the platform, the CPU's model and its instruction sets
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = [getattr(numba.config, name, None) for name in _SETTINGS]
        variant = hashlib.sha256(repr((signature, processor, versions, settings)).encode())
        return f"{self._name}-{self._digest}-{variant.hexdigest()[:16]}.nbc"

    def _folders(self) -> Iterator[Path]:
        """Yield the folders to read from. The first that allows it is also written to."""
        if not self._digest:
            return
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            yield Path(chosen, "visctx")
        else:
            yield self._source.parent / "__pycache__"
            from platformdirs import user_cache_path

            yield user_cache_path("visctx-kernels", appauthor=False)
        if private := _private_temporary_folder():
            yield private

    def _remove_outdated(self, folder: Path) -> None:
        for path in folder.glob(f"{self._name}-*.nbc"):
            with suppress(OSError):
                old = time.time() - path.stat().st_mtime > _KEPT_SECONDS
                if old and f"-{self._digest}-" not in path.name:
                    path.unlink()


@cache
def report_unstored(cause: str) -> None:
    logger.info(f"Compiled kernels cannot be stored ({cause}), so each run compiles them again.")


def _write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{uuid.uuid4().hex}.partial")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def _private_temporary_folder() -> Path | None:
    """Return a temporary folder that no other user can write to, since its files are code."""
    if sys.platform == "win32":
        return Path(tempfile.gettempdir(), "visctx-kernels")  # each user has a temporary folder
    try:
        folder = Path(tempfile.gettempdir(), f"visctx-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    is_own = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return folder if is_own and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) else None
