"""A dataset from labelled images in any of the supported layouts."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from visctx import progress
from visctx.datasets import design
from visctx.datasets.dataset import CORNERS, MANIFEST, OUTLINES, TEST, TRAIN, Dataset, relative_path
from visctx.datasets.importing import annotated, sources, splits
from visctx.datasets.masks import find_masks
from visctx.datasets.samples import check_size
from visctx.datasets.windows import check_framing
from visctx.errors import InputError, and_more, some
from visctx.formats.images import file_digest, read_header
from visctx.formats.reading import annotation_format
from visctx.metrics.groups import joined_groups
from visctx.storage.atomic import claim_folder, refuse_overwriting

logger = logging.getLogger(__name__)

TEST_FRACTION = 0.2
_KEPT = ["image", "label", *CORNERS, *design.COLUMNS[1:], "mask"]


def import_dataset(
    source: Path | str,
    folder: Path | str,
    *,
    images: Path | str | None = None,
    groups: Path | str | None = None,
    masks: Path | str | None = None,
    pattern: str | None = None,
    uniform: Sequence[str] | None = None,
    framing: str | None = None,
    test_fraction: float | None = None,
    seed: int = 0,
) -> Dataset:
    """Write a dataset that refers to the images of `source`, and return it.

    Parameters
    ----------
    source
        A folder per class (also under ``train`` and ``test``), COCO JSON, a VOC or YOLO folder,
        a data.yaml, or a CSV manifest.
    images
        Where the images are, if not beside the annotations.
    groups
        A CSV of `image` and `group`. A group never straddles a split or a fold, and nor do the
        objects of one photograph or byte-identical files.
    masks
        A folder of mask images, laid out like the folder `source`.
    pattern
        Reads the labels from file names, as in ``{class}-i{item}-b{background}-{view}.png``.
    uniform
        The backgrounds that are flat colours, if the rows have items and backgrounds.
    framing : {"native", "box", "whole"}, optional
    test_fraction
        By default the source's own split is kept, and without one a fifth is held out.
    """
    source, folder = Path(source), Path(folder)
    for given in (source, images, groups, masks):
        if given and not Path(given).exists():
            raise InputError(f"{given} does not exist. Check the path.")
    refuse_overwriting(folder / MANIFEST, [source, Path(groups) if groups else None])
    images, masks = Path(images) if images else None, Path(masks) if masks else None
    table = _read(source, images, masks, pattern, own_split=test_fraction is None)
    table["label"] = sources.one_spelling(table["label"])
    table, sizes = _inspect(table)
    if "xmin" in table:
        table = annotated.usable_boxes(table, sizes)
    if "item" in table:
        table["item"] = table["label"] + "/" + table["item"]
    keys = [table[name].tolist() for name in ("digest", "group", "item") if name in table]
    keys += [splits.groups_from_file(Path(groups), table["path"].tolist())] if groups else []
    table["group"] = joined_groups(keys)

    own = set(table["split"]) if "split" in table and test_fraction is None else set()
    study = {"item", "background"} <= set(table) and test_fraction is None
    if study := study and own <= set(design.SPLITS):
        table["background_kind"] = splits.background_kinds(table, uniform)
        table["split"] = table["split"] if own else splits.study_split(table, seed)
        splits.check_study(table, source)
        table = _without_copies_of_training(table)
    else:
        table = table.drop(columns="background_kind", errors="ignore")
        if own - {TRAIN}:
            table["split"] = splits.given_split(table)
        else:
            test_fraction = TEST_FRACTION if test_fraction is None else test_fraction
            table["split"] = splits.random_split(table, test_fraction, seed)
        _note_absent_classes(table, test_fraction)

    framing = check_framing(
        framing or ("box" if "xmin" in table else "native" if study else "whole")
    )
    claim_folder(folder, "dataset")
    names = {path: relative_path(path, folder) for path in set(table["path"])}
    table["image"] = table["path"].map(names)
    if "mask" in table:
        table["mask"] = [relative_path(m, folder) if m else "" for m in table["mask"]]
    outlines = {str(row): o for row, o in enumerate(table.get("outline", ())) if o}
    if outlines:
        table["mask"] = [f"{OUTLINES}#{k}" if str(k) in outlines else "" for k in range(len(table))]
    recipe = {
        "kind": "imported",
        "source": relative_path(source.resolve(), folder),
        "pattern": pattern,
        "test_fraction": test_fraction,
        "seed": seed,
    }
    return Dataset(folder, table[[c for c in _KEPT if c in table]], framing, recipe).save(outlines)


def _read(
    source: Path, images: Path | None, masks: Path | None, pattern: str | None, *, own_split: bool
) -> pd.DataFrame:
    kind = None if pattern else annotation_format(source)
    if kind == "csv":
        return sources.from_manifest(source, images)
    if kind:
        return annotated.from_annotations(source, images, own_split=own_split)
    if not source.is_dir():
        raise InputError(f"{source} is a single file. Give a folder of images, or annotations.")
    if (source / "images").is_dir() and (source / "masks").is_dir():
        source, masks = source / "images", masks or source / "masks"
    table = sources.from_pattern(source, pattern) if pattern else sources.from_class_folders(source)
    if masks:
        table["mask"] = pd.Series(find_masks(table["path"].tolist(), source, masks), dtype=object)
    return table


def _inspect(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """Add each file's digest, and give each row's image size. Report all unusable files at once."""
    paths, digests, sizes, problems = list(dict.fromkeys(table["path"])), {}, {}, []
    with progress.task("Checking images", len(paths) if len(paths) > 2000 else 0) as advance:
        for path in paths:
            try:
                sizes[path], digests[path] = read_header(path)[:2], file_digest(path)
                check_size(str(path), *sizes[path])
            except InputError as error:
                problems.append(error)
            advance(1)
    if problems:
        raise and_more(problems, "images")
    per_row = np.array([sizes[path] for path in table["path"]])
    return table.assign(digest=table["path"].map(digests)), per_row


def _without_copies_of_training(table: pd.DataFrame) -> pd.DataFrame:
    training = table["split"] == TRAIN
    if (copies := table["digest"].isin(table["digest"][training]) & ~training).any():
        logger.warning(
            "Test images that repeat a training image are left out: "
            f"{some(table['path'][copies], 3)}."
        )
    return table[~copies].reset_index(drop=True)


def _note_absent_classes(table: pd.DataFrame, test_fraction: float | None) -> None:
    for split in (TRAIN, TEST) if test_fraction not in (0, 1) else ():
        if absent := sorted(set(table["label"]) - set(table["label"][table["split"] == split])):
            logger.warning(
                f"The split '{split}' has no rows of {some(absent)}. A class needs at least two "
                "photographs or groups to be both learned and tested."
            )
