"""Text files with one box per line, split into a leading name and numbers."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from visctx.errors import InputError
from visctx.formats.files import check_rows, read_text
from visctx.formats.tables import to_number
from visctx.formats.yolo import PICTURE_FOLDERS

_LINE_ENDS = re.compile(r"(\r\n|\r|\n)")
_COMPANIONS = re.compile(
    r"classes|labels|names|train|val|valid|test|trainval|notes|requirements|(readme|licen[cs]e).*",
    re.IGNORECASE,
)


@dataclass
class Lines:
    """Parallel lists with one item per line that holds a box."""

    files: Sequence[Path]
    source: list[int] = field(default_factory=list)
    line: list[int] = field(default_factory=list)
    name: list[str] = field(default_factory=list)
    numbers: list[list[float]] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)

    def place(self, row: int) -> str:
        return f"{self.files[self.source[row]]}, line {self.line[row]}"


def split_lines(text: str) -> list[str]:
    """Return lines at the even positions and their ends at the odd ones."""
    return _LINE_ENDS.split(text)


def read_lines(files: Sequence[Path]) -> Lines:
    lines = Lines(files)
    for source, file in enumerate(files):
        for position, text in enumerate(split_lines(read_text(file))[::2], 1):
            words = text.split()
            if not words or words[0] == "#":
                continue
            difficult = len(words) > 1 and words[-1] == "difficult"
            name, numbers = _split(words[:-1] if difficult else words)
            if len(numbers) < 4:
                raise InputError(
                    f'{file}, line {position}: "{text.strip()[:80]}" is not a name followed by at '
                    "least four numbers. Separate them by spaces, and use decimal points."
                )
            lines.source.append(source)
            lines.line.append(position)
            lines.name.append(name)
            lines.numbers.append(numbers)
            lines.difficult.append(difficult)
        check_rows(file.parent, len(lines.name))
    return lines


def _split(words: list[str]) -> tuple[str, list[float]]:
    """Split off the numbers that end a line. A name may hold spaces, but no number after one."""
    try:
        name, numbers = words[0], list(map(float, words[1:]))
    except ValueError:
        values = [to_number(word) for word in words[1:]]
        numbers = [value for value in values if value is not None]
        extra = len(values) - len(numbers)
        if None in values[extra:] or (extra and re.search(r"\d", words[0][0] + words[1][0])):
            return "", []
        name = " ".join(words[: extra + 1])
    return unicodedata.normalize("NFC", name), numbers


def starts_with_box(file: Path) -> bool:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        rows = [line.split() for line in stream.read(65536).splitlines()]
    words = next((row for row in rows if row and row[0] != "#"), [])
    return sum(to_number(word) is not None for word in words[1:]) >= 4


def label_files(files: Sequence[Path], root: Path) -> list[Path]:
    """Pick a folder's label files: those in label folders if any, and no lists or notes."""
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    depth = len(root.parts)
    texts = [file for file in texts if PICTURE_FOLDERS.keys() & file.parts[depth:-1]] or texts
    return [file for file in texts if not _COMPANIONS.fullmatch(file.stem) or starts_with_box(file)]
