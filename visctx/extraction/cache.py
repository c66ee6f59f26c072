"""Finished work on disk. Every file is written whole, never changed, and safe to delete."""

import contextlib
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from visctx.errors import InputError
from visctx.storage import archive
from visctx.storage.atomic import PARTIAL_PREFIX, write_bytes
from visctx.storage.digests import digest

logger = logging.getLogger(__name__)

SECTIONS = ("features", "extractors", "trials")
_OURS = re.compile(rf"([0-9a-f]{{32}}(-[0-9a-f]{{8}})?|{PARTIAL_PREFIX}\w+)\.np[yz]")


class Cache:
    """The folder named by ``VISCTX_CACHE``, or else the user's cache folder.

    A cache that cannot be written costs time and a warning, unless it is `required`.
    """

    def __init__(self, folder: Path | None = None, *, required: bool = False) -> None:
        named = folder or os.environ.get("VISCTX_CACHE")
        self.folder = Path(named).expanduser() if named else user_cache_path("visctx", False)
        self.required, self._writable = required, True

    def read_rows(self, table: str, keys: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
        """Return the values under these `keys`, or None, and which keys were found."""
        values = None
        wanted, places = np.unique(keys, return_inverse=True)
        have = np.zeros(len(wanted), bool)
        for at, rows in self._stored_rows(table, wanted, have):
            if values is None:
                values = np.zeros((len(wanted), rows.shape[1]), np.float32)
            values[at], have[at] = rows, True
        return None if values is None else values[places], have[places]

    def _stored_rows(
        self, table: str, wanted: np.ndarray, have: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield places among the sorted keys with their values, until the caller has them all."""
        for path in sorted((self.folder / "features" / table).glob("[0-9a-f]*.npy")):
            if have.all():
                return
            with self._unless_damaged(path):
                shard_keys = np.array(np.load(path, mmap_mode="r")["keys"][0])
                at = np.searchsorted(wanted, shard_keys).clip(max=len(wanted) - 1)
                useful = (wanted[at] == shard_keys) & ~have[at]
                if useful.any():
                    yield at[useful], _verified(path)["values"][0][useful]
        if os.path.isdir(self._folder_of_rows(table)):  # noqa: PTH112 (never raises)
            for place in np.flatnonzero(~have):
                path = self._folder_of_rows(table) / f"{wanted[place].decode()}.npy"
                with self._unless_damaged(path):
                    (row,) = np.load(path)
                    if row["checksum"] != zlib.crc32(row["values"].tobytes()):
                        raise ValueError("wrong checksum")
                    yield np.array([place]), row["values"][None]

    def write_each_row(self, table: str, keys: np.ndarray, values: np.ndarray) -> None:
        """Add a file per row, named by its key. Unlike shards, such files slow no later look-up."""
        with self._if_writable():
            for key, own in zip(keys.tolist(), values.astype("<f4"), strict=True):
                fields = [("checksum", "<u4"), ("values", "<f4", own.shape)]
                content = io.BytesIO()
                np.save(content, np.array([(zlib.crc32(own.tobytes()), own)], fields))
                write_bytes(
                    self._folder_of_rows(table) / f"{key.decode()}.npy", content.getbuffer()
                )

    def _folder_of_rows(self, table: str) -> Path:
        return self.folder / "features" / f"rows-{table}"

    def write_rows(self, table: str, keys: np.ndarray, values: np.ndarray) -> None:
        """Add a shard: one record of all the keys and then all the values, named by a checksum."""
        shard = np.empty(1, [("keys", "S32", keys.shape), ("values", "<f4", values.shape)])
        shard["keys"], shard["values"] = keys, values
        content = io.BytesIO()
        np.save(content, shard)
        name = f"{digest(keys.tobytes())}-{zlib.crc32(content.getbuffer()):08x}.npy"
        with self._if_writable():
            write_bytes(self.folder / "features" / table / name, content.getbuffer())

    def has(self, section: str, key: str) -> bool:
        return os.path.exists(self.folder / section / f"{key}.npz")  # noqa: PTH110 (never raises)

    def read(self, section: str, key: str) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        path = self.folder / section / f"{key}.npz"
        with self._unless_damaged(path):
            return archive.load(path, section)
        return None

    def write(
        self, section: str, key: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        with self._if_writable():
            archive.save(self.folder / section / f"{key}.npz", section, meta, arrays)

    def remove(self, section: str, key: str) -> None:
        with contextlib.suppress(OSError):
            (self.folder / section / f"{key}.npz").unlink()

    def files(self, section: str) -> list[Path]:
        """List the files that visctx wrote. Anything else in the folder is left alone."""
        return [path for path in (self.folder / section).rglob("*") if _OURS.fullmatch(path.name)]

    def usage(self) -> dict[str, Any]:
        """Return the folder, and the files and bytes that it holds in all and per section."""
        sizes = {name: [path.stat().st_size for path in self.files(name)] for name in SECTIONS}
        sections = {name: {"files": len(own), "bytes": sum(own)} for name, own in sizes.items()}
        total = sum(map(sum, sizes.values()))
        return {"folder": str(self.folder), "bytes": total, "sections": sections}

    def clear(self) -> None:
        for section in SECTIONS:
            for path in self.files(section):
                path.unlink(missing_ok=True)
            for folder in (self.folder / section).glob("*-" + "[0-9a-f]" * 32):
                with contextlib.suppress(OSError):
                    folder.rmdir()

    @contextlib.contextmanager
    def _unless_damaged(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            pass
        except Exception:  # NumPy parses a damaged header as Python, which can fail in many ways
            logger.warning(f"{path} is damaged. Its part of the work will be done again.")
            with contextlib.suppress(OSError):
                path.unlink()

    @contextlib.contextmanager
    def _if_writable(self) -> Iterator[None]:
        try:
            yield
        except (OSError, InputError) as error:
            cause = getattr(error, "strerror", None) or error
            problem = f"The cache {self.folder} cannot be written: {cause}."
            fix = "Free some space, or set VISCTX_CACHE to another folder."
            if self.required:
                raise InputError(f"{problem} {fix}") from error
            if self._writable:
                logger.warning(f"{problem} The run goes on without it. {fix}")
            self._writable = False


def _verified(path: Path) -> np.ndarray:
    content = path.read_bytes()
    if not path.stem.endswith(f"-{zlib.crc32(content):08x}"):
        raise ValueError("wrong checksum")
    return np.load(io.BytesIO(content))
