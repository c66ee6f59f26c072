"""CSV tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from visctx.annotations.boxes import GROUP_COLUMNS
from visctx.errors import InputError, some
from visctx.formats.files import read_text
from visctx.formats.frames import USERS_GROUP_COLUMNS, separate_frames
from visctx.formats.names import plain_id
from visctx.storage.atomic import replacing

if TYPE_CHECKING:
    import pandas as pd

#: Other headers that mean the same, best first. Case, spaces and punctuation never matter.
ALIASES: dict[str, tuple[str, ...]] = {
    "image": ("file_name", "image_path", "image_name", "image_file", "file_path", "file", "path",
              "img", "image_id", "frame", "frame_id"),
    "class": ("class_name", "label_name", "category_name", "label", "category", "name",
              "class_id", "category_id"),
    "group": ("group_id", "group_name", "video", "video_id", "sequence", "drive", "scene"),
    "score": ("confidence", "conf", "probability"),
    "xmin": ("x1", "left", "xtl"),
    "ymin": ("y1", "top", "ytl"),
    "xmax": ("x2", "right", "xbr"),
    "ymax": ("y2", "bottom", "ybr"),
    "x": ("bbox_x",),
    "y": ("bbox_y",),
    "cx": ("x_center", "x_centre", "center_x", "centre_x", "xc"),
    "cy": ("y_center", "y_centre", "center_y", "centre_y", "yc"),
    "width": ("w", "bbox_width", "bbox_w"),
    "height": ("h", "bbox_height", "bbox_h"),
    "image_width": ("img_width",),
    "image_height": ("img_height",),
    "crowd": ("iscrowd", "is_group_of"),
}  # fmt: skip

_Image = TypeVar("_Image", str, int)
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 30
# Text that a spreadsheet would run as a formula, or whose outer spaces reading would drop.
_NEEDS_GUARD = re.compile(r"'*(?:[=+\-@\s].*|.*\s)", re.DOTALL)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_FLAGS = {"": False, "false": False, "no": False, "true": True, "yes": True}


@dataclass(frozen=True)
class Table:
    """Cells as text. A column is found by its header, in any case and spacing, or an alias."""

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row starts in the file, from 1
    separator: str
    aliases: Mapping[str, Sequence[str]]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return bool(_find(self.header, column, self.aliases))

    def index(self, column: str) -> int:
        found = _find(self.header, column, self.aliases)
        if len(found) != 1:
            raise InputError(
                f'{self.path} needs one "{column}" column and has {len(found) or "none"}. '
                f"Its columns are {some(self.header, 12)}."
            )
        return found[0]

    def select(self, kept: np.ndarray) -> "Table":
        """Keep the rows that a mask picks."""
        rows, lines = list(compress(self.rows, kept)), list(compress(self.lines, kept))
        return replace(self, rows=rows, lines=lines)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def text(self, column: str, *, allow_empty: bool = False) -> list[str]:
        index = self.index(column)
        cells = [row[index] for row in self.rows]
        if not allow_empty and "" in cells:
            place = self.place(cells.index(""))
            raise InputError(f'{place}: "{column}" is empty. Fill it in, or remove the row.')
        return cells

    def group_columns(self) -> dict[str, list[str]]:
        """Return the cells of those `GROUP_COLUMNS` that the table has and fills."""
        found = {name: _find(self.header, name, {}) for name in GROUP_COLUMNS}
        cells = {name: [row[at[0]] for row in self.rows] for name, at in found.items() if at}
        return {name: values for name, values in cells.items() if any(values)}

    def other_columns(self, used: Collection[str]) -> Iterator[tuple[str, list[str]]]:
        """Yield the header and cells of each column that is neither `used` nor a group's."""
        found = [_find(self.header, name, self.aliases) for name in used]
        found += [_find(self.header, name, {}) for name in GROUP_COLUMNS]
        taken = {at[0] for at in found if at}
        for index, name in enumerate(self.header):
            if index not in taken:
                yield name, [row[index] for row in self.rows]

    def numbers(self, column: str, *, allow_empty: bool = False) -> np.ndarray:
        """Return a column as finite float64 values, and NaN for empty cells if they are allowed."""
        cells = self.text(column, allow_empty=allow_empty)
        commas = (self.separator != "," or "," in "".join(cells)) and self.decimal_commas
        no_points = commas or (self.separator == ";" and not self._decimal_points)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            if not cell:
                continue
            value = to_number(cell.replace(",", ".") if commas else cell)
            if value is None or (no_points and "." in cell):
                fix = "Write plain numbers, with one decimal mark and no thousands separator."
                cause = "is ambiguous" if value or _THOUSANDS.match(cell) else "is not a number"
                raise InputError(f'{self.place(row)}: {column} "{cell}" {cause}. {fix}')
            values[row] = value
        return values

    def flags(self, column: str) -> np.ndarray:
        """Return a column of 0 and 1, true and false, or yes and no. Empty or absent is false."""
        if column not in self:
            return np.zeros(len(self), dtype=bool)
        flags = [to_flag(cell) for cell in self.text(column, allow_empty=True)]
        if None in flags:
            raise InputError(f'{self.place(flags.index(None))}: "{column}" must be 0 or 1.')
        return np.array(flags, dtype=bool)

    @cached_property
    def _decimal_points(self) -> bool:
        """Whether some number's point cannot be a thousands separator, as that of 1.920 can."""
        cells = (cell for row in self.rows for cell in row if "." in cell)
        return any(to_number(c) is not None and not _THOUSANDS.fullmatch(c) for c in cells)

    @cached_property
    def decimal_commas(self) -> bool:
        cells = (cell for row in self.rows for cell in row if "," in cell)
        return any(_DECIMAL_COMMA.fullmatch(c) and not _THOUSANDS.fullmatch(c) for c in cells)


def to_number(text: str) -> float | None:
    """Return the finite number that `text` spells, or None."""
    try:
        value = float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return value if value - value == 0 and "_" not in text else None


def to_flag(value: object) -> bool | None:
    """Return what 0, 1, true, false, yes or no means, and None for anything else."""
    text = "" if value is None else str(value).strip().lower()
    return _FLAGS.get(text, {0.0: False, 1.0: True}.get(to_number(text)))  # type: ignore[arg-type]


def read_table(
    path: Path, required: Collection[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> Table:
    """Read a CSV file whose header has the `required` columns.

    The separator is whichever of comma, semicolon, tab and bar reveals that header. Rows above
    the header, blank rows and a closing "Total" row are skipped.
    `aliases` adds to, or replaces, entries of `ALIASES`.
    """
    known = {**ALIASES, **(aliases or {})}
    text = read_text(path)
    for separator in _SEPARATORS:
        records = split_records(path, text, separator)
        try:
            header = next(
                cells
                for _, cells in islice(records, _MAX_TITLE_ROWS)
                if all(_find(cells, column, known) for column in required)
            )
        except (StopIteration, InputError):
            continue
        header = [unguarded(cell) for cell in header]
        width = max(index for index, name in enumerate(header) if name) + 1
        table = Table(path, header[:width], [], [], separator, known)
        for line, record in records:
            cells = [unguarded(cell) for cell in record]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(header)} headers. "
                    f"Put quotes around cells that hold {separator!r}."
                )
            if any(cells):
                table.rows.append(cells[:width] + [""] * (width - len(cells)))
                table.lines.append(line)
        if table.rows and "image" in table and _is_total(table.rows[-1][table.index("image")]):
            del table.rows[-1], table.lines[-1]
        return table
    first = text.strip()[:80].splitlines()
    found = f'It starts with "{first[0]}"' if first else "It is empty"
    raise InputError(f"{path} needs a header row with the columns {', '.join(required)}. {found}.")


def split_records(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's first line number and its cells as written."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Look for an unclosed quote.") from None


def locate_groups(groups: Path | str, source: Path | None) -> tuple[Path, str]:
    """Return the table and column that ``--groups`` means: a file, or a column of the `source`."""
    if Path(groups).is_file():
        return Path(groups), "group"
    if source and source.is_file() and source.suffix.lower() in (".csv", ".tsv"):
        return source, str(groups)
    raise InputError(f"{groups} is not a file. Give --groups a CSV file, a column's name, or none.")


def read_group_table(path: Path, column: str = "group") -> tuple[Table, list[str]]:
    """Read a table of images and their groups. Return it, and each row's group."""
    table = read_table(path, ["image", column], {"group": (*ALIASES["group"], *GROUP_COLUMNS)})
    spellings: dict[str, str] = {}
    # A group spelt in two ways must not fall on two sides of a split.
    return table, [
        spellings.setdefault(
            unicodedata.normalize("NFKC", plain_id(name)).casefold().rstrip("."), name
        )
        for name in table.text(column)
    ]


def group_of_each(images: Sequence[_Image], groups: list[str], table: Table) -> dict[_Image, str]:
    """Map the image of each row of `read_group_table` to its group. It may have only one."""
    found: dict[_Image, str] = {}
    for row, (image, group) in enumerate(zip(images, groups, strict=True)):
        if found.setdefault(image, group) != group:
            raise InputError(
                f"{table.place(row)}: {table.text('image')[row]} is in the groups "
                f'"{found[image]}" and "{group}". Give each image one group.'
            )
    return found


def read_groups(path: Path, column: str = "group") -> dict[str, str]:
    """Read a table as a mapping from image name to group.

    Names are as written, but start with their video if the table has one name in several.
    """
    table, groups = read_group_table(path, column)
    columns = {
        k: cells for k, cells in table.group_columns().items() if k not in USERS_GROUP_COLUMNS
    }
    image, names, _ = separate_frames(table.text("image"), columns, table.place)
    return group_of_each([names[index] for index in image], groups, table)


def write_csv(path: Path, table: "pd.DataFrame | Iterator[pd.DataFrame]") -> None:
    """Write a table, or its parts in turn, without the index.

    Text that looks like a formula gets a leading apostrophe, which `read_table` removes again.
    """
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for part in table if isinstance(table, Iterator) else [table]:
            safe = part.rename(columns=_guarded)
            for index, dtype in enumerate(part.dtypes):
                if dtype.kind not in "biuf":
                    codes, distinct = part.iloc[:, index].factorize(use_na_sentinel=False)
                    safe.isetitem(index, np.array([*map(_guarded, distinct)], object)[codes])
            safe.to_csv(file, index=False, header=not file.tell(), lineterminator="\r\n")


def _is_total(cell: str) -> bool:
    return header_key(cell) in ("total", "totals", "grandtotal")


def _guarded(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    """Remove the apostrophe that `write_csv` put before a cell, or else its outer spaces."""
    return cell[1:] if cell[:1] == "'" and _NEEDS_GUARD.fullmatch(cell, 1) else cell.strip()


def _find(header: Sequence[str], column: str, aliases: Mapping[str, Sequence[str]]) -> list[int]:
    """Return the positions of the headers that are the best available name for `column`."""
    if header.count(column) == 1:
        return [header.index(column)]
    keys = [header_key(name) for name in header]
    for name in map(header_key, (column, *aliases.get(column, ()))):
        if name in keys:
            return [index for index, key in enumerate(keys) if key == name]
    return []


def header_key(header: str) -> str:
    """Reduce ``X min (px)`` to ``xmin``."""
    return re.sub(r"[(\[].*|[\W_]", "", unicodedata.normalize("NFKC", header).casefold())
