"""A dataset: a folder with ``dataset.json`` and ``manifest.csv``, one row per object."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx import __version__
from visctx.annotations.boxes import CORNERS, Boxes
from visctx.annotations.splits import STUDY_SPLITS, TEST, TRAIN
from visctx.datasets.crowds import CROWDS, read_crowds
from visctx.datasets.drawn import DrawnImage, Studio
from visctx.datasets.manifest import DETAILS, MANIFEST, OUTLINES, read_stored_manifest
from visctx.datasets.samples import ImageSource, Samples, file_images
from visctx.datasets.windows import check_framing
from visctx.errors import InputError, some
from visctx.formats.files import read_text, walk
from visctx.formats.images import IntensityRange, file_digest, find_intensity_range, list_images
from visctx.formats.tables import header_key, write_csv
from visctx.storage.archive import check_version
from visctx.storage.atomic import claim_folder, replacing, write_json
from visctx.storage.digests import digest

FORMAT_VERSION = 1
HEADER = "dataset.json"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Labelled objects in images, with their splits and groups.

    `import_dataset`, `render_dataset` and `compose_dataset` make one, and `Dataset.open` opens it
    again. Every function that takes a dataset also takes its folder.

    Attributes
    ----------
    folder : Path
    table : DataFrame
        The manifest, with one row per object. Boxes are in pixels. The source's further columns
        follow visctx's own, as text.
    framing : {"native", "box", "whole"}
        How windows are cut around the objects.
    recipe : dict
        How the dataset was made. Its "kind" is imported, rendered or composed.

    Examples
    --------
    >>> import visctx
    >>> _ = visctx.render_dataset("toys", classes=2, items=2, backgrounds=4, views=1)
    >>> dataset = visctx.Dataset.open("toys")
    >>> dataset
    <Dataset toys: 16 rows, 2 classes>
    >>> dataset.classes, dataset.splits["train"]
    (['car', 'plane'], 4)
    """

    folder: Path
    table: pd.DataFrame
    framing: str
    recipe: dict[str, Any]

    @classmethod
    def open(cls, folder: Path | str) -> "Dataset":
        """Open the dataset that is stored in a folder."""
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
        return cls(folder, read_stored_manifest(folder / MANIFEST, drawn=drawn), framing, recipe)

    def save(self, outlines: dict[str, Any] | None = None, crowds: Sequence[Any] = ()) -> "Dataset":
        claim_folder(self.folder, "dataset")
        header = {"format_version": FORMAT_VERSION, "visctx_version": __version__}
        # The header is written first and renamed last, so a full disk leaves the old dataset whole.
        with replacing(self.folder / HEADER) as scratch:
            write_json(scratch, {**header, "framing": self.framing, "recipe": self.recipe})
            with replacing(self.folder / MANIFEST) as manifest:
                write_csv(manifest, self.table)
                if outlines:
                    write_json(self.folder / OUTLINES, outlines)
                if crowds:
                    write_json(self.folder / CROWDS, crowds)
        return Dataset.open(self.folder)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return f"<Dataset {self.folder}: {len(self)} rows, {len(self.classes)} classes>"

    def _repr_html_(self) -> str:
        return self.counts().to_html()

    def column(self, name: str) -> np.ndarray:
        """Return a column of the manifest, of shape (rows,)."""
        return self.table[name].to_numpy(dtype=object)

    def find_column(self, name: str) -> str:
        """Return the manifest's spelling of a column's name, given in any case and spacing."""
        columns = [str(column) for column in self.table]
        for spell in (str, str.casefold, header_key):
            found = [column for column in columns if spell(column) == spell(str(name))]
            if len(found) == 1 and spell(str(name)):
                return found[0]
        raise InputError(
            f"{self.folder / MANIFEST} has no column '{name}'. Choose {some(columns, 130)}. "
            "If the source has that column, import it again."
        )

    @cached_property
    def classes(self) -> list[str]:
        """The class names, sorted."""
        return sorted(set(self.table["label"]))

    @cached_property
    def splits(self) -> dict[str, int]:
        """The number of rows in each split."""
        sizes = self.table["split"].value_counts()
        names = [name for name in (*STUDY_SPLITS, TEST, TRAIN) if name in sizes]
        return {name: int(sizes[name]) for name in dict.fromkeys([*names, *sorted(sizes.index)])}

    @property
    def is_study(self) -> bool:
        """Whether it crosses items with backgrounds, as Marat & Itti's database does."""
        return "background_kind" in self.table and set(self.splits) <= set(STUDY_SPLITS)

    def rows(self, split: str) -> np.ndarray:
        """Return the row numbers of a split, or of ``all``."""
        if split.lower() == "all":
            return np.arange(len(self))
        if split.lower() not in self.splits:
            raise InputError(
                f"{self.folder} has no split '{split}'. Choose {some(self.splits, 8)} or all."
            )
        return np.flatnonzero(self.column("split") == split.lower())

    def counts(self) -> pd.DataFrame:
        """Return the number of rows per class and split."""
        return pd.crosstab(self.table["label"], self.table["split"])[list(self.splits)]

    def to_pandas(self) -> pd.DataFrame:
        """Return a copy of the manifest."""
        return self.table.copy()

    def to_dict(self) -> dict[str, Any]:
        """Return what ``visctx dataset info --json`` prints."""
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
        """Return the full path of a file that the manifest names."""
        return Path(os.path.normpath(self._root / relative.replace("\\", "/")))

    def files(self) -> Iterator[Path]:
        """Yield every file that the dataset is made of."""
        yield from walk(self.folder)
        for column in ("image", "mask"):
            yield from map(self.path, set(self.table.get(column, ())) - {""})

    @cached_property
    def _root(self) -> Path:
        return self.folder.resolve()

    def names(self) -> np.ndarray:
        """Return each row's image file as the manifest has it, or else what is drawn."""
        if "image" in self.table:
            return self.column("image")
        return np.array([image.name for image in self.samples.images], dtype=object)

    @cached_property
    def studio(self) -> Studio | None:
        """What draws the images, or None if they are files."""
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
    def samples(self) -> Samples:
        """Every row with its image. `samples.boxes` has the classes, shapes and groups."""
        table = self.table
        images: Sequence[ImageSource]
        intensity_range = None
        if studio := self.studio:
            scenes = zip(table["item"], table["background"], table["view"], strict=True)
            images = [DrawnImage(studio, *scene) for scene in scenes]
        else:
            paths = {name: self.path(name) for name in set(table["image"])}
            files = [paths[name] for name in table["image"]]
            images, intensity_range = file_images(files), self.recipe.get("intensity_range")
            if "intensity_range" not in self.recipe:
                intensity_range = intensity_range_of(files, self.column("split"))
        samples = Samples.of(
            images,
            table.reindex(columns=CORNERS).to_numpy(float),
            framing=self.framing,
            labels=self.column("label"),
            groups=self.column("group"),
            path=self.folder / MANIFEST,
            masks=self._masks() if "mask" in table else None,
            columns={name: self.column(name) for name in DETAILS if name in table},
        )
        return samples.with_intensity_range(intensity_range)

    @cached_property
    def crowds(self) -> Boxes:
        """The source's crowd regions, which are not rows. The table is empty if there are none.

        It has the `image_names` and `class_names` of `samples.boxes`, and so the same indices.
        Boxes are in the upright image's pixels, and `masks` has the regions' outlines.
        """
        path = self.folder / CROWDS if self.recipe.get("crowds") else None
        return read_crowds(path, self.samples.boxes, list(self.table.get("image", ())))

    def _masks(self) -> tuple[Any, ...]:
        """Return each row's outline or the path of its mask image, as `Boxes.masks` has them."""
        cells, path = self.column("mask"), self.folder / OUTLINES
        try:
            stored = any(cell.startswith(f"{OUTLINES}#") for cell in cells)
            outlines = json.loads(read_text(path)) if stored else {}
            masks = {f"{OUTLINES}#{key}": outline for key, outline in outlines.items()}
        except (FileNotFoundError, json.JSONDecodeError, AttributeError) as error:
            raise InputError(f"{path} is missing or damaged. Import the dataset again.") from error
        return tuple(masks.get(cell) or (self.path(cell) if cell else None) for cell in cells)


def intensity_range_of(files: Sequence[Path], splits: np.ndarray) -> IntensityRange:
    """Return the range that the deep images of a dataset share, from its training rows."""
    training = list(compress(files, splits == TRAIN)) or files
    return find_intensity_range(file for file in dict.fromkeys(training) if file.exists())


def as_dataset(dataset: Dataset | Path | str) -> Dataset:
    """Open a dataset that is given as its folder."""
    return dataset if isinstance(dataset, Dataset) else Dataset.open(dataset)
