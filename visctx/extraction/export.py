"""Features of a dataset or of a plain folder of images, and the files that hold them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from visctx import __version__
from visctx.datasets.dataset import CORNERS, HEADER, TRAIN, Dataset
from visctx.datasets.samples import Subjects
from visctx.errors import InputError
from visctx.extraction.compute import rows_by_picture
from visctx.extraction.engine import Engine
from visctx.extraction.feature import PAPER_FEATURES, Feature, pack, parse_features, unpack
from visctx.features.hmax import Hmax
from visctx.formats.images import images_in
from visctx.formats.tables import write_csv
from visctx.storage import archive
from visctx.storage.atomic import replacing, write_json

KIND = "dictionary"
_ROWS_PER_SHARE = 64  # shards take rows in runs, which suits the caches of drawn datasets


@dataclass(frozen=True, eq=False, repr=False)
class Extraction:
    """Unscaled feature values, with the table that says what each row is."""

    features: list[Feature]
    blocks: list[np.ndarray]
    table: pd.DataFrame  # `file`, and for a dataset its labels, boxes, groups and splits
    settings: dict[str, Any]

    @property
    def values(self) -> np.ndarray:
        return np.concatenate(self.blocks, axis=1)

    @property
    def columns(self) -> list[str]:
        widths = zip(self.features, (block.shape[1] for block in self.blocks), strict=True)
        return [f"{feature.name}_{k}" for feature, width in widths for k in range(width)]

    def to_pandas(self) -> pd.DataFrame:
        return pd.concat([self.table, pd.DataFrame(self.values, columns=self.columns)], axis=1)

    def save(self, path: Path | str) -> None:
        """Write ``.npz`` with `features`, `files`, `columns` and `settings`, or ``.csv``.

        The settings of ``x.csv`` go to ``x.visctx.json``.
        """
        path = check_output(Path(path))
        described = [feature.stored and feature.stored[0] for feature in self.features]
        settings = {"visctx_version": __version__, **self.settings, "features": described}
        if path.suffix.lower() == ".csv":
            write_csv(path, self.to_pandas())
            write_json(path.with_suffix(".visctx.json"), settings)
            return
        arrays: dict[str, Any] = {"features": self.values, "columns": np.array(self.columns)}
        arrays["settings"] = json.dumps(settings)
        for name in ("file", "label", "group", "split"):
            arrays |= {f"{name}s": self.table[name].to_numpy(str)} if name in self.table else {}
        arrays |= {"boxes": self.table[CORNERS].to_numpy()} if "xmin" in self.table else {}
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    def __repr__(self) -> str:
        return f"<Extraction: {len(self.table)} rows of {len(self.columns)} values>"

    def _repr_html_(self) -> str:
        return self.to_pandas().to_html(max_rows=10, max_cols=12)


def check_output(path: Path) -> Path:
    if path.suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"{path}: features are written as .npz or .csv. Change the ending.")
    return path


def extract(
    source: Dataset | Path | str,
    *,
    features: Any = None,
    dictionary: Path | str | None = None,
    patches: int = 1000,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    engine: Engine | None = None,
) -> Extraction:
    """Describe every row of a dataset, or every image below a folder.

    Parameters
    ----------
    dictionary
        A dictionary or a model whose fitted extractors are used. Without it, they are fitted on
        the ``train`` split, or on the whole of a plain folder.
    shard
        ``(i, n)`` does only part `i` of `n`, counted from 0.
    """
    engine, (index, count) = engine or Engine(), shard
    if not 0 <= index < count:
        raise InputError(f"There is no shard {index}/{count}. Shards count from 0: 0/4 to 3/4.")
    if not isinstance(source, Dataset) and (Path(source) / HEADER).exists():
        source = Dataset.open(source)
    labels = None
    if isinstance(source, Dataset):
        subjects = source.subjects
        table = source.table.drop(columns=["image", "mask"], errors="ignore")
        table.insert(0, "file", source.names())
        pool = source.rows(TRAIN if TRAIN in source.splits else "all")
        labels = np.unique(source.column("label")[pool], return_inverse=True)[1]
    else:
        root = Path(source)
        if not root.exists():
            raise InputError(f"{root} does not exist. Give a dataset or a folder of images.")
        paths, root = ([root], root.parent) if root.is_file() else (images_in(root), root)
        subjects, pool = Subjects.of_files(paths, None, "whole"), np.arange(len(paths))
        table = pd.DataFrame({"file": [path.relative_to(root).as_posix() for path in paths]})

    stored = read_dictionary(Path(dictionary)) if dictionary else []
    wanted = parse_features(features or stored or PAPER_FEATURES, seed=seed, patches=patches)
    if dictionary:
        fitted = [_fitted_like(feature, stored, Path(dictionary)) for feature in wanted]
    else:
        fitted = engine.fit(wanted, subjects.take(pool), labels)
    rows = _shard_rows(subjects, index, count)
    blocks = engine.extract(subjects.take(rows), fitted)
    sampled = {"patches": int(patches), "seed": int(seed)}
    settings: dict[str, Any] = {"framing": subjects.framing, "shard": [int(index), int(count)]}
    settings |= {"dictionary": str(dictionary)} if dictionary else sampled
    return Extraction(fitted, blocks, table.iloc[rows].reset_index(drop=True), settings)


def _shard_rows(subjects: Subjects, index: int, count: int) -> np.ndarray:
    """Runs of whole pictures, dealt to the shards in turn."""
    run = max(1, min(_ROWS_PER_SHARE, len(subjects) // (4 * count)))
    share, done = np.empty(len(subjects), int), 0
    for rows in rows_by_picture(subjects, np.arange(len(subjects))).values():
        share[rows], done = done // run % count, done + len(rows)
    return np.flatnonzero(share == index)


def learns(feature: Feature) -> bool:
    """Whether a feature's values depend on what it was fitted on."""
    if feature.is_built_in:
        return isinstance(feature.extractor, Hmax)
    return (
        not isinstance(feature.extractor, BaseEstimator) or get_tags(feature.extractor).requires_fit
    )


def _fitted_like(feature: Feature, stored: list[Feature], path: Path) -> Feature:
    alike = sorted(
        (f for f in stored if f.kind == feature.kind), key=lambda f: f.name != feature.name
    )
    if alike:
        return Feature(alike[0].extractor, feature.window)
    if learns(feature):
        raise InputError(f"{path} has no dictionary for {feature.name}. Give a file that has one.")
    return feature


def read_dictionary(path: Path) -> list[Feature]:
    """The fitted extractors of a dictionary file or a model."""
    meta, arrays = archive.load(path, "model" if archive.kind_of(path) == "model" else KIND)
    return unpack(meta["features"], arrays)


def write_dictionary(path: Path, features: list[Feature]) -> None:
    descriptions, arrays = pack(features)
    archive.save(path, KIND, {"features": descriptions}, arrays)
