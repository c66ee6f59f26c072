"""Reading annotation files within stated limits, and listing them."""

import codecs
import gzip
import os
import zlib
from pathlib import Path

from visctx.errors import InputError

MAX_BYTES = 2**31  # one JSON or CSV file; the largest LVIS file has half of this
MAX_SMALL_BYTES = 2**24  # one image's XML, a data.yaml or a names file
MAX_ROWS = 20_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".mpo", ".avif", ".heic", ".heif"}
)
_GZIP_MARK = b"\x1f\x8b"
_HEAD_BYTES, _PIECE_BYTES = 2**12, 2**24


def plain_suffix(path: Path) -> str:
    """Return a file's suffix in lower case: ".json" for ``a.JSON`` and for ``a.json.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """Return a file's content, unpacked if gzip compressed it. `limit` applies to both sizes."""
    if (size := path.stat().st_size) > limit:
        raise InputError(
            f"{path} has {size >> 20:,} MiB, and the limit for such a file is {limit >> 20:,} MiB. "
            "Check that it is the right file, or split it."
        )
    data = path.read_bytes()
    if data.startswith(_GZIP_MARK) and len(data := _unpacked(path, limit + 1)) > limit:
        raise InputError(
            f"{path} unpacks to more than {limit >> 20:,} MiB, the limit for such a file. "
            "Check that it is the right file, or split it."
        )
    return data


def _unpacked(path: Path, size: int) -> bytes:
    """Return up to `size` bytes of a gzip file's content."""
    pieces = []
    try:
        with gzip.open(path) as stream:
            while piece := stream.read(min(size, _PIECE_BYTES)):
                pieces.append(piece)
                size -= len(piece)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None
    return b"".join(pieces)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Return UTF-8 text without its byte-order mark, and with its line ends as they are."""
    data = read_bytes(path, limit)
    check_rows(path, data.count(b"\n"))
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    """Return the first bytes of a file's content, which are enough to recognise its format."""
    with path.open("rb") as stream:
        head = stream.read(size)
    return _unpacked(path, size) if head.startswith(_GZIP_MARK) else head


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
