"""A command replaces only files that visctx wrote, unless it is given ``--force``.

A file is recognised by its content, so that the output of any release counts. Rescored detections
look like any others, so they also get a receipt in the cache. Python's writers have no such guard:
they replace the path that they are given.
"""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from visctx.errors import InputError
from visctx.storage.atomic import refuse_overwriting, write_text

if TYPE_CHECKING:
    import numpy as np

    from visctx.annotations.boxes import Boxes


def check_output(
    path: Path,
    what: str,
    is_ours: Callable[[Path], bool],
    *,
    force: bool,
    inputs: Iterable[Path | None] = (),
) -> None:
    """Refuse, before any work, to replace an input, or a file that is not `what` visctx writes."""
    refuse_overwriting(path, inputs)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if force or not path.exists() or not path.stat().st_size:
        return
    try:
        if is_ours(path):
            return
    except (ValueError, KeyError, TypeError, csv.Error, zipfile.BadZipFile):
        pass  # it cannot be read as ours
    raise InputError(
        f"{path} exists and is not {what}. Choose another name, or give --force to replace it."
    )


def check_archive(
    path: Path, kind: str, *, force: bool, inputs: Iterable[Path | None] = ()
) -> None:
    """Guard a model, a dictionary or a rescorer."""
    from visctx.storage.archive import kind_of

    what = f"a visctx {kind}"
    check_output(path, what, lambda file: kind_of(file) == kind, force=force, inputs=inputs)


def is_settings(path: Path) -> bool:
    """Recognise the JSON file beside a table of features."""
    return "visctx_version" in json.loads(path.read_bytes())


def is_features(path: Path) -> bool:
    """Recognise what ``extract --out`` writes."""
    from visctx.datasets.manifest import COLUMNS

    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {"features.npy", "files.npy", "settings.npy"} <= set(archive.namelist())
    with path.open(encoding="utf-8", newline="") as file:
        header = next(csv.reader(file))
    # A column that the user has added makes the table theirs.
    values = [name for name in header if name not in ("file", *COLUMNS)]
    are_features = all(re.fullmatch(r"[a-z].*\d_\d+|size_\d", name) for name in values)
    return header[:1] == ["file"] and bool(values) and are_features


def same_detections(found: "Boxes", boxes: "Boxes", scores: "np.ndarray") -> bool:
    """Whether `found` already holds these boxes with these scores."""
    if len(found) != len(boxes) or (found.xyxy != boxes.xyxy).any():
        return False
    return bool((abs(found.scores - scores) < 1e-5).all())


def keep_receipt(path: Path) -> None:
    """Remember that visctx wrote this file, if the cache can be written."""
    if path.is_file():
        with suppress(OSError):
            write_text(*_receipt(path))


def has_receipt(path: Path) -> bool:
    """Whether visctx wrote this file, and nothing has changed it since."""
    receipt, content = _receipt(path)
    return receipt.is_file() and receipt.read_text(encoding="utf-8") == content


def _receipt(path: Path) -> tuple[Path, str]:
    from visctx.extraction.cache import Cache
    from visctx.formats.images import file_digest
    from visctx.storage.digests import digest

    return Cache().folder / "receipts" / digest(str(path.resolve())), file_digest(path)
