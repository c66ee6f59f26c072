"""Reading annotation files within stated limits, and listing them."""

import codecs
import os
from pathlib import Path

from visctx.errors import InputError

MAX_BYTES = 2**31  # one JSON or CSV file; the largest LVIS file has half of this
MAX_SMALL_BYTES = 2**24  # one image's XML, a data.yaml or a names file
MAX_ROWS = 20_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".mpo", ".avif", ".heic", ".heif"}
)


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    if (size := path.stat().st_size) > limit:
        raise InputError(
            f"{path} has {size >> 20:,} MiB, and the limit for such a file is {limit >> 20:,} MiB. "
            "Check that it is the right file, or split it."
        )
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return UTF-8 text without its byte-order mark, and with its line ends as they are."""
    data = read_bytes(path, limit)
    check_rows(path, data.count(b"\n"))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, which are enough to recognise its format."""
    with path.open("rb") as stream:
        return stream.read(4096)


def byte_order_mark(path: Path) -> str:
    """Return the mark that `read_text` drops, or an empty string if the file has none."""
    return "\ufeff" if read_head(path).startswith(codecs.BOM_UTF8) else ""


def check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{path} has more than {MAX_ROWS:,} rows, the limit. Use a part of it.")


def is_hidden(name: str) -> bool:
    """Whether a file or folder is an operating system's bookkeeping, such as ``._x.jpg``."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def walk(folder: Path) -> list[Path]:
    """List the files below `folder` in name order, without those that `is_hidden` names."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        base = Path(parent)
        if base.resolve() in seen:
            folders.clear()
            continue
        seen.add(base.resolve())
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        found += [base / name for name in sorted(names) if not is_hidden(name)]
    return found
