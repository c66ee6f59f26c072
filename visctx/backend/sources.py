"""A hash of the source files that a module's compiled code can depend on."""

import hashlib
import re
import time
from functools import cache
from pathlib import Path

from visctx.backend import IMPORT_TIME

_IMPORT = re.compile(
    r"^[ \t]*(?:from (visctx[\w.]*) import (\([^)]*\)|.*)|import (visctx[\w.]*))", re.MULTILINE
)
_ROOT = Path(__file__).parents[2]


def source_digest(path: Path) -> str | None:
    """Return a hash of a module's file and of all its `dependencies`.

    Returns None if one of them has changed while this process ran. The process may then hold the
    earlier code, which must not be stored under the hash of the later.
    """
    files = dependencies(path)
    if any(IMPORT_TIME < _last_change(file) <= time.time() for file in files):
        return None
    return hashlib.sha256(b"".join(_read(file)[0] for file in files)).hexdigest()[:16]


@cache
def dependencies(path: Path) -> tuple[Path, ...]:
    """Return `path` and the files of visctx that it imports, directly or through others."""
    found = [path]
    for file in found:
        found += [imported for imported in _read(file)[1] if imported not in found]
    return tuple(found)


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a file, and the files of visctx that its import statements name."""
    content, modules = path.read_bytes(), []
    # A search of the text takes a small part of the time that parsing it would.
    for parent, names, module in _IMPORT.findall(content.decode()):
        modules += [parent or module, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    stems = [module.replace(".", "/") for module in modules]
    files = [_ROOT / f"{stem}{ending}" for stem in stems for ending in (".py", "/__init__.py")]
    return hashlib.sha256(content).digest(), [
        file for file in dict.fromkeys(files) if file.is_file()
    ]


def _last_change(path: Path) -> float:
    status = path.stat()
    return max(status.st_mtime, status.st_ctime)  # an installer may keep a file's old mtime
