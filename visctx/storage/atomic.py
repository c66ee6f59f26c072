"""Writes that leave either the old file or the whole new one."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from visctx.errors import InputError

PARTIAL_PREFIX = ".visctx-partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the suffix of `path`; on success it becomes `path`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def refuse_overwriting(output: Path, inputs: Iterable[Path | None]) -> None:
    """Raise if `output` is one of the `inputs`."""
    if output.exists() and any(p and p.exists() and output.samefile(p) for p in inputs):
        raise InputError(f"{output} is an input of this command. Choose another output name.")


def claim_folder(folder: Path, kind: str, *, force: bool = False) -> None:
    """Create an output folder, or accept an empty one or one that an earlier `kind` of run made.

    With `force`, any folder is accepted, and from then on counts as such a run's. Call this
    before the work starts, so that a refusal costs no time.
    """
    check_folder(folder, kind, force=force)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f".visctx-{kind}").touch()


def check_folder(folder: Path, kind: str, *, force: bool = False) -> None:
    """Raise where `claim_folder` would, and create nothing."""
    marker = folder / f".visctx-{kind}"
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a new or empty folder.")
    if folder.is_dir() and not marker.exists() and not force:
        visible = sorted(p.name for p in folder.iterdir() if not p.name.startswith("."))
        if visible:
            raise InputError(
                f"{folder} holds files that are not a visctx {kind} (such as {visible[0]}). "
                "Give a new or empty folder, or --force to write among them."
            )
