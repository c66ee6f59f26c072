"""One file of arrays and JSON with a kind and a format version. It never holds a pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.errors import InputError
from visctx.storage.atomic import replacing

#: The newest format of each kind of file. Other kinds are cache entries, which have version 1.
FORMAT_VERSIONS = {"model": 2, "dictionary": 2, "rescorer": 2}
_HEADER = "visctx.json"


def save(path: Path, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a zip of ``visctx.json`` and one ``.npy`` per array; `numpy.load` opens it too."""
    version = FORMAT_VERSIONS.get(kind, 1)
    header = {"kind": kind, "format_version": version, "visctx_version": __version__, **meta}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(header, indent=1, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the JSON and the arrays of a file. Another `kind` or a newer format is refused."""
    found = kind_of(path)
    if found != kind:
        what = f"a visctx {found}" if found else "not a visctx file, or is damaged"
        raise InputError(f"{path} is {what}. Give a {kind} that visctx wrote.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            meta = json.loads(archive[_HEADER])
            check_version(path, meta["format_version"], FORMAT_VERSIONS.get(kind, 1))
            return meta, {name: archive[name] for name in archive.files if name != _HEADER}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path} is damaged ({error}). Copy or make it again.") from error


def kind_of(path: Path) -> str | None:
    """Return the kind of a file that `save` wrote, and None for any other file."""
    try:
        with zipfile.ZipFile(path) as archive:
            return str(json.loads(archive.read(_HEADER))["kind"])
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, IsADirectoryError):
        return None


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise InputError(
            f"{path} has format version {found}, but visctx {__version__} reads up to {known}. "
            "Upgrade visctx to open it."
        )
