"""Text files with one box per line, split into a leading name and numbers."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError
from visctx.formats.files import byte_order_mark, check_rows, read_head, read_text
from visctx.formats.request import ReadRequest
from visctx.formats.tables import to_number
from visctx.formats.yolo import IMAGE_FOLDERS

# Splitting at this pattern gives lines at the even positions, and their ends at the odd ones.
_LINE_ENDS = re.compile(r"(\r\n|\r|\n)")
# The names of text files that often lie among labels: class lists, splits and notes.
_NOT_LABELS = re.compile(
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

    def quoted(self, row: int) -> str:
        """Return a line's text in quotes, for messages."""
        text = _LINE_ENDS.split(read_text(self.files[self.source[row]]))[2 * (self.line[row] - 1)]
        return f'"{text.strip()[:80]}"'

    def stacked(self, widths: Sequence[int], expected: str) -> np.ndarray:
        """Stack the numbers. Every line must have as many as the first, and one of `widths`."""
        width = len(self.numbers[0]) if self.numbers else widths[-1]
        for row, numbers in enumerate(self.numbers):
            if len(numbers) != width or width not in widths:
                unlike = f", but {self.place(0)} has {width + 1}" if row else ""
                found = f"{self.place(row)} has {len(numbers) + 1} columns{unlike}"
                raise InputError(f"{found}: {self.quoted(row)}. {expected}")
        return np.array(self.numbers, dtype=np.float64).reshape(-1, width)


def read_lines(files: Sequence[Path]) -> Lines:
    lines = Lines(files)
    for source, file in enumerate(files):
        for position, text in enumerate(_LINE_ENDS.split(read_text(file))[::2], 1):
            words = _words(text)
            if not words:
                continue
            difficult = len(words) > 1 and words[-1] == "difficult"
            name, numbers = _split(words[:-1] if difficult else words)
            if len(numbers) < 4:
                raise InputError(
                    f'{file}, line {position}: "{text.strip()[:80]}" is not a name followed by at '
                    "least four numbers. Separate them by spaces or commas, and use decimal points."
                )
            lines.source.append(source)
            lines.line.append(position)
            lines.name.append(name)
            lines.numbers.append(numbers)
            lines.difficult.append(difficult)
        check_rows(file.parent, len(lines.name))
    return lines


def _words(text: str) -> list[str]:
    """Split a line at its commas, or else at its spaces. A comment has no words."""
    words = text.split()
    if words[:1] == ["#"]:
        return []
    if text.count(",") >= 4:
        cells = [cell.strip() for cell in text.strip().removesuffix(",").split(",")]
        # Spaces between numbers mean that the commas are decimal marks.
        if all(len(cell.split()) == 1 for cell in cells[1:]) and cells[0]:
            return cells
    return words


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
    head = read_head(file, 2**16).decode("utf-8-sig", errors="replace")
    words = next(filter(None, map(_words, head.splitlines())), [])
    return sum(to_number(word) is not None for word in words[1:]) >= 4


def label_files(root: Path, files: Sequence[Path]) -> list[Path]:
    """Pick a folder's label files: those in label folders if any, and no lists or notes."""
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    depth = len(root.parts)
    texts = [file for file in texts if IMAGE_FOLDERS.keys() & file.parts[depth:-1]] or texts
    return [file for file in texts if not _NOT_LABELS.fullmatch(file.stem) or starts_with_box(file)]


def find_files(request: ReadRequest) -> list[Path]:
    files = label_files(*request.contents)
    filled = (file for file in files if file.stat().st_size)
    return files if any(map(starts_with_box, islice(filled, request.SAMPLE))) else []


def with_scores(file: Path, scores: Mapping[int, float], detections: Boxes) -> str:
    parts, column = _LINE_ENDS.split(read_text(file)), detections.score_column or -1
    for line, score in scores.items():
        text = parts[2 * (line - 1)]
        words = list(re.finditer(r"[^\s,]+", text))
        word = words[column - (words[-1][0] == "difficult")]
        parts[2 * (line - 1)] = f"{text[: word.start()]}{score!r}{text[word.end() :]}"
    return byte_order_mark(file) + "".join(parts)
