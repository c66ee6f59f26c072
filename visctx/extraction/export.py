"""Features of a dataset or of a plain folder of images, and the files that hold them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from visctx import __version__
from visctx.annotations.boxes import CORNERS
from visctx.annotations.splits import TRAIN
from visctx.datasets.dataset import HEADER, Dataset
from visctx.datasets.manifest import COLUMNS
from visctx.datasets.samples import Samples, file_images
from visctx.errors import InputError
from visctx.extraction.dictionary import read_dictionary
from visctx.extraction.engine import Engine
from visctx.extraction.feature import PAPER_FEATURES, Feature, parse_features, with_backbone
from visctx.features.backbone import Backbone, Pretrained
from visctx.features.hmax import Hmax
from visctx.formats.images import images_in
from visctx.formats.matlab_patches import is_matlab_file
from visctx.formats.tables import write_csv
from visctx.storage.atomic import replacing, write_json

_ROWS_PER_SHARE = 64  # shards take rows in runs, which suits the caches of drawn datasets


@dataclass(frozen=True, eq=False, repr=False)
class Extraction:
    """Unscaled feature values, with the table that says what each row is.

    Attributes
    ----------
    blocks : list of float32 arrays of shape (rows, values)
        One per entry of `features`.
    table : DataFrame
        Each row's `file`, and for a dataset its label, box, group and split.
    """

    features: list[Feature]
    blocks: list[np.ndarray]
    table: pd.DataFrame
    settings: dict[str, Any]

    @property
    def values(self) -> np.ndarray:
        """The blocks side by side."""
        return np.concatenate(self.blocks, axis=1)

    @property
    def columns(self) -> list[str]:
        """A name for each column of `values`, as in ``gist512_0``."""
        widths = zip(self.features, (block.shape[1] for block in self.blocks), strict=True)
        return [f"{feature.name}_{k}" for feature, width in widths for k in range(width)]

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers of rows and values and the features' names, without the values."""
        names = [feature.name for feature in self.features]
        sizes = {"rows": len(self.table), "values": len(self.columns), "features": names}
        return {**sizes, "visctx_version": __version__}

    def to_pandas(self) -> pd.DataFrame:
        """Return `table`, followed by one column per value."""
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
    backbone: str | Path | Backbone | None = None,
    dictionary: Path | str | None = None,
    patches: int = 1000,
    seed: int = 0,
    shard: tuple[int, int] = (0, 1),
    engine: Engine | None = None,
) -> Extraction:
    """Describe every row of a dataset, or every image below a folder.

    Parameters
    ----------
    source
        A dataset, or any folder of images, each of which is stretched to the window.
    features
        Names such as ``"hmax256,gist512"``, which is the default (Marat & Itti 2012), or
        ``(transformer, window)`` pairs. Windows are in pixels.
    backbone
        The network of features such as ``backbone256``, which is then the default: a name on the
        Hugging Face hub, or a folder.
    dictionary
        A dictionary or a model whose fitted extractors are used, or a MATLAB file of HMAX
        patches. Without it, they are fitted on the ``train`` split,
        or on the whole of a plain folder.
    patches, seed
        The size of a new HMAX dictionary, and the seed that samples it.
    shard
        ``(i, n)`` does only part `i` of `n`, counted from 0.

    Examples
    --------
    >>> import visctx
    >>> toys = visctx.render_dataset("toys", classes=2, items=2, backgrounds=4, views=1)
    >>> extraction = visctx.extract(toys, features="gist512")
    >>> extraction
    <Extraction: 16 rows of 544 values>
    >>> extraction.save("gist.npz")
    """
    engine, (index, count) = engine or Engine(), shard
    if not 0 <= index < count:
        raise InputError(f"There is no shard {index}/{count}. Shards count from 0: 0/4 to 3/4.")
    if not isinstance(source, Dataset) and (Path(source) / HEADER).exists():
        source = Dataset.open(source)
    labels = None
    if isinstance(source, Dataset):
        samples = source.samples
        table = source.table.filter([name for name in COLUMNS if name not in ("image", "mask")])
        table.insert(0, "file", source.names())
        pool = source.rows(TRAIN if TRAIN in source.splits else "all")
        labels = np.unique(source.column("label")[pool], return_inverse=True)[1]
    else:
        root = Path(source)
        if not root.exists():
            raise InputError(f"{root} does not exist. Give a dataset or a folder of images.")
        paths, root = ([root], root.parent) if root.is_file() else (images_in(root), root)
        samples, pool = Samples.of(file_images(paths), framing="whole"), np.arange(len(paths))
        table = pd.DataFrame({"file": [path.relative_to(root).as_posix() for path in paths]})

    stored: list[Feature] = []
    if dictionary and not is_matlab_file(Path(dictionary)):
        stored, samples = read_dictionary(Path(dictionary), samples)
    else:
        samples = samples if isinstance(source, Dataset) else samples.with_own_intensity_range()
        if dictionary:
            stored = parse_features([(Hmax(dictionary).fit([]), 256), "gist512"])
    default = stored or ("backbone256" if backbone else PAPER_FEATURES)
    wanted = parse_features(features or default, seed=seed, patches=patches)
    if dictionary:
        fitted = [_fitted_like(feature, stored, Path(dictionary)) for feature in wanted]
        fitted = [_with_weights_noted(feature) for feature in with_backbone(fitted, backbone)]
    else:
        fitted = engine.fit(with_backbone(wanted, backbone), samples.take(pool), labels)
    rows = _shard_rows(samples, index, count)
    blocks = engine.extract(samples.take(rows), fitted)
    sampled = {"patches": int(patches), "seed": int(seed)}
    settings: dict[str, Any] = {"framing": samples.framing, "shard": [int(index), int(count)]}
    settings |= {"intensity_range": samples.intensity_range, "fill": samples.fill}
    settings |= {"dictionary": str(dictionary)} if dictionary else sampled
    return Extraction(fitted, blocks, table.iloc[rows].reset_index(drop=True), settings)


def _shard_rows(samples: Samples, index: int, count: int) -> np.ndarray:
    """Return the rows of one shard. Runs of whole images are dealt to the shards in turn."""
    run = max(1, min(_ROWS_PER_SHARE, len(samples) // (4 * count)))
    share, done = np.empty(len(samples), int), 0
    for rows in samples.rows_by_image().values():
        share[rows], done = done // run % count, done + len(rows)
    return np.flatnonzero(share == index)


def _fitted_like(feature: Feature, stored: list[Feature], path: Path) -> Feature:
    """Take the stored extractor of the feature's kind, if possible from the same window."""
    if alike := [other for other in stored if other.kind == feature.kind]:
        nearest = max(alike, key=lambda other: other.window == feature.window)
        return Feature(nearest.extractor, feature.window)
    if feature.learns:
        raise InputError(f"{path} has no dictionary for {feature.name}. Give a file that has one.")
    return feature


def _with_weights_noted(feature: Feature) -> Feature:
    """Give a network that no dictionary has the hash of its weights, on which the cache depends."""
    if isinstance(feature.extractor, Pretrained) and not hasattr(feature.extractor, "weights_"):
        return Feature(clone(feature.extractor).fit(), feature.window)
    return feature
