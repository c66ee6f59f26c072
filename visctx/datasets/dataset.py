"""A dataset: a folder with ``dataset.json`` and ``manifest.csv``, one row per object."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.datasets import design
from visctx.datasets.drawn import DrawnPicture, Studio
from visctx.datasets.samples import Subjects
from visctx.datasets.windows import check_framing
from visctx.errors import InputError, some
from visctx.formats.files import read_text, walk
from visctx.formats.images import file_digest, list_images
from visctx.formats.tables import read_table, write_csv
from visctx.storage.archive import check_version
from visctx.storage.atomic import claim_folder, replacing, write_json
from visctx.storage.digests import digest

FORMAT_VERSION = 1
HEADER, MANIFEST, OUTLINES = "dataset.json", "manifest.csv", "outlines.json"
TRAIN, TEST = design.TRAIN, "test"
CORNERS = ["xmin", "ymin", "xmax", "ymax"]
_REQUIRED = ("label", "group", "split")
_OPTIONAL = ("image", "item", "background", "background_kind", "view", "background_group", "mask")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled objects, with their splits and groups. `table` is the manifest."""

    folder: Path
    table: pd.DataFrame
    framing: str
    recipe: dict[str, Any]  # how it was made; "kind" is imported, rendered or composed

    @classmethod
    def open(cls, folder: Path | str) -> "Dataset":
        folder = Path(folder)
        path = folder / HEADER
        if not path.is_file():
            raise InputError(
                f"{folder} is not a dataset: it has no {HEADER}. Make one with "
                "'visctx dataset import' or 'visctx dataset render'."
            )
        try:
            header = json.loads(read_text(path))
            check_version(path, header["format_version"], FORMAT_VERSION)
            framing, recipe = check_framing(header["framing"]), header["recipe"]
            drawn = recipe["kind"] != "imported"
        except (json.JSONDecodeError, RecursionError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Make the dataset again.") from error
        required = _REQUIRED + (("item", "background", "view") if drawn else ("image",))
        cells = read_table(folder / MANIFEST, required, {"image": (), "group": ()})
        if not len(cells):
            raise InputError(f"{cells.path} has no rows. Make the dataset again.")
        table = pd.DataFrame(
            {
                name: cells.text(name, allow_empty=name not in required)
                for name in (*_REQUIRED, *_OPTIONAL)
                if name in cells
            }
        )
        for name in {"split", "background_kind"} & set(table):
            table[name] = table[name].str.lower()
        if drawn:
            table["view"] = cells.numbers("view").astype(int)
        if "xmin" in cells:
            table[CORNERS] = np.stack([cells.numbers(c, allow_empty=True) for c in CORNERS], axis=1)
        return cls(folder, table, framing, recipe)

    def save(self, outlines: dict[str, Any] | None = None) -> "Dataset":
        claim_folder(self.folder, "dataset")
        header = {"format_version": FORMAT_VERSION, "visctx_version": __version__}
        # The header is written first and renamed last, so a full disk leaves the old dataset whole.
        with replacing(self.folder / HEADER) as scratch:
            write_json(scratch, {**header, "framing": self.framing, "recipe": self.recipe})
            with replacing(self.folder / MANIFEST) as manifest:
                write_csv(manifest, self.table)
                if outlines:
                    write_json(self.folder / OUTLINES, outlines)
        return Dataset.open(self.folder)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Dataset {self.folder}: {len(self)} rows, {len(self.classes)} classes>"

    def _repr_html_(self) -> str:
        return self.counts().to_html()

    def column(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy(dtype=object)

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.table["label"]))

    @cached_property
    def splits(self) -> dict[str, int]:
        sizes = self.table["split"].value_counts()
        names = [name for name in (*design.SPLITS, TEST) if name in sizes]
        return {name: int(sizes[name]) for name in dict.fromkeys([*names, *sorted(sizes.index)])}

    @property
    def is_study(self) -> bool:
        """Whether it crosses items with backgrounds, as Marat & Itti's database does."""
        return "background_kind" in self.table and set(self.splits) <= set(design.SPLITS)

    def rows(self, split: str) -> np.ndarray:
        """The row numbers of a split, or of ``all``."""
        if split.lower() == "all":
            return np.arange(len(self))
        if split.lower() not in self.splits:
            raise InputError(
                f"{self.folder} has no split '{split}'. Choose {some(self.splits, 8)} or all."
            )
        return np.flatnonzero(self.column("split") == split.lower())

    def counts(self) -> pd.DataFrame:
        """Rows per class and split."""
        return pd.crosstab(self.table["label"], self.table["split"])[list(self.splits)]

    def info(self) -> dict[str, Any]:
        return {
            "rows": len(self),
            "classes": self.classes,
            "splits": self.splits,
            "groups": int(self.table["group"].nunique()),
            "framing": self.framing,
            "counts": self.counts().to_dict("index"),
            "recipe": self.recipe,
            "visctx_version": __version__,
        }

    def path(self, relative: str) -> Path:
        """Where a file that the manifest names is."""
        return Path(os.path.normpath(self._root / relative.replace("\\", "/")))

    def files(self) -> Iterator[Path]:
        """Every file that the dataset is made of."""
        yield from walk(self.folder)
        for column in ("image", "mask"):
            yield from map(self.path, set(self.table.get(column, ())) - {""})

    @cached_property
    def _root(self) -> Path:
        return self.folder.resolve()

    def names(self) -> np.ndarray:
        """Each row's image file as the manifest has it, or else what is drawn."""
        if "image" in self.table:
            return self.column("image")
        return np.array([picture.name for picture in self.subjects.pictures], dtype=object)

    @cached_property
    def studio(self) -> Studio | None:
        """What draws the pictures, or None if they are files."""
        kind, version = self.recipe["kind"], self.recipe.get("version")
        if kind == "imported":
            return None
        if kind == "rendered":
            from visctx.datasets.rendered import VERSION

            seed = {"seed": self.recipe["seed"]}
            studio = Studio(kind, json.dumps(seed), digest(kind, version, seed))
        else:
            from visctx.datasets.composed import PARTS, VERSION

            parts = [file_digest(path) for path in list_images(self._root / PARTS)]
            studio = Studio(kind, str(self._root), digest(kind, version, self.recipe, parts))
        if version == VERSION:
            return studio
        if "image" in self.table:
            return None
        raise InputError(
            f"{self.folder} was {kind} at version {version}, and this visctx draws version "
            f"{VERSION}, whose pixels differ. Use the visctx that made it, or make it again."
        )

    @cached_property
    def subjects(self) -> Subjects:
        boxes = self.table.reindex(columns=CORNERS).to_numpy(float)
        if studio := self.studio:
            places = zip(*(self.table[c] for c in ("item", "background", "view")), strict=True)
            return Subjects([DrawnPicture(studio, *place) for place in places], boxes, self.framing)
        paths = {name: self.path(name) for name in set(self.table["image"])}
        return Subjects.of_files([paths[name] for name in self.table["image"]], boxes, self.framing)


def relative_path(file: Path, folder: Path) -> str:
    """How the manifest of the dataset in `folder` names a file."""
    target = file.parent.resolve() / file.name
    same_drive = target.drive == folder.resolve().drive
    return Path(os.path.relpath(target, folder.resolve()) if same_drive else target).as_posix()
